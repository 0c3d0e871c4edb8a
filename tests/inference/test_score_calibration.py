import numpy as np
import pytest

from sarship.inference.score_calibration import MIN_SCORE, calibrate_scores, fit_calibration


@pytest.mark.parametrize(("slope", "midpoint"), [(6, 0.5), (12, 0.35), (25, 0.6)])
def test_calibrated_scores_equal_the_true_positive_fraction(slope, midpoint):
    rng = np.random.default_rng(slope)
    raw = rng.uniform(MIN_SCORE, 0.95, 40_000)
    is_true = rng.random(len(raw)) < 1 / (1 + np.exp(slope * (midpoint - raw)))
    scores = calibrate_scores(raw, fit_calibration(raw, is_true))
    for low in np.arange(0, 1, 0.2):
        in_bin = (scores >= low) & (scores < low + 0.2)
        assert is_true[in_bin].mean() == pytest.approx(scores[in_bin].mean(), abs=0.04)


@pytest.mark.parametrize("seed", range(20))
def test_few_or_separable_scores_keep_their_order_and_range(seed):
    rng = np.random.default_rng(seed)
    raw = rng.uniform(MIN_SCORE, 1, rng.integers(1, 30))
    grid = np.linspace(MIN_SCORE, 1, 200)
    scores = calibrate_scores(grid, fit_calibration(raw, raw > rng.uniform(-0.2, 1)))
    assert (np.diff(scores.round(4)) > 0).all()
    assert scores[0] >= MIN_SCORE
    assert scores[-1] <= 1


def test_anticorrelated_scores_are_not_calibrated():
    raw = np.linspace(MIN_SCORE, 1, 100)
    assert np.array_equal(calibrate_scores(raw, fit_calibration(raw, raw < 0.5)), raw)
