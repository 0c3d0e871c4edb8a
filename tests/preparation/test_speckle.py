import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from sarship.preparation.speckle import (
    apply_lee_filter,
    apply_refined_lee_filter,
    apply_speckle_filter,
)

SPECKLE = np.random.default_rng(0).gamma(4, 1 / 4, (120, 120)).astype(np.float32)


def test_lee_filter_matches_its_equation():
    windows = sliding_window_view(SPECKLE.astype(float), (5, 5))
    mean, variance = windows.mean(axis=(2, 3)), windows.var(axis=(2, 3))
    weight = np.maximum((variance - mean**2 / 4) / (1 + 1 / 4), 0) / variance
    expected = mean + weight * (SPECKLE[2:-2, 2:-2] - mean)
    np.testing.assert_allclose(apply_lee_filter(SPECKLE, 4)[2:-2, 2:-2], expected, rtol=1e-4)


@pytest.mark.parametrize("speckle_filter", [apply_lee_filter, apply_refined_lee_filter])
def test_sea_is_smoothed_and_a_point_target_kept(speckle_filter):
    filtered = speckle_filter(SPECKLE, 4)
    assert filtered.std() < SPECKLE.std() / 3
    assert filtered.mean() == pytest.approx(SPECKLE.mean(), rel=0.03)
    with_ship = SPECKLE.copy()
    with_ship[60, 60] = 1000
    assert speckle_filter(with_ship, 4)[60, 60] > 750


@pytest.mark.parametrize("normal", [(0, 1), (1, 1), (1, 0), (1, -1)])
def test_refined_lee_smooths_right_up_to_an_edge(normal):
    distance = np.tensordot(normal, np.mgrid[-60:60, -60:60], 1)
    power = (SPECKLE * np.where(distance > 0, 10, 1)).astype(np.float32)
    near_edge = (distance <= 0) & (distance > -2)
    errors = [
        np.median(np.abs(f(power, 4)[near_edge] - 1))
        for f in (apply_refined_lee_filter, apply_lee_filter)
    ]
    assert errors[0] < 0.15 < errors[1] / 2


@pytest.mark.parametrize("name", ["lee", "refined-lee", "none"])
def test_no_data_neither_spreads_nor_darkens(name):
    power = np.ones((40, 40), np.float32)
    power[:, :15] = np.nan
    np.testing.assert_allclose(apply_speckle_filter(power, name, 4), power, rtol=1e-5)
