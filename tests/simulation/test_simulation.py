import numpy as np
import pytest

from sarship.core import boxes
from sarship.simulation.clutter import generate_land_mask
from sarship.simulation.fields import generate_speckle
from sarship.simulation.image import scatter_ships, simulate_sea


@pytest.mark.parametrize("looks", [1, 5])
def test_speckle_has_requested_equivalent_looks(looks):
    power = generate_speckle(np.random.default_rng(0), (600, 600), looks, 0.8)
    assert power.mean() == pytest.approx(1, abs=0.01)
    assert 1 / power.var() == pytest.approx(looks, rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_annotated_ships_are_bright_disjoint_and_on_water(seed):
    rng = np.random.default_rng(seed)
    image = simulate_sea(
        rng, (400, 400), land_mask=generate_land_mask(rng, (400, 400)) & (np.arange(400) < 250)
    )
    scatter_ships(rng, image, 30, contrast_db=(20, 25))
    assert len(image.ships_xyxy)
    assert not len(boxes.find_overlapping_pairs(image.ships_xyxy)[0])
    for left, top, right, bottom in image.ships_xyxy.clip(0).astype(int):
        window = np.s_[top:bottom, left:right]
        assert (image.power / image.clutter_power)[window].max() > 10
        assert not image.land_mask[window].any()


def test_writing_into_speckle_leaves_the_next_speckle_unchanged():
    generate_speckle(np.random.default_rng(0), (64, 64), 5, 0.8)[:] = 0
    assert generate_speckle(np.random.default_rng(0), (64, 64), 5, 0.8).min() > 0
