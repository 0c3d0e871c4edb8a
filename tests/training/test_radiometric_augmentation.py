import numpy as np
import pytest

from sarship.readers.radiometry import UINT8_RADIOMETRY
from sarship.training.crop import Crop
from sarship.training.radiometric_augmentation import Sensor, add_sidelobes, convert_to_backscatter

SATURATED_XYXY, INVISIBLE_XYXY = [60.0, 60, 66, 66], [20.0, 90, 26, 96]


@pytest.fixture(scope="module")
def converted():
    amplitude = np.full((128, 128), 30, np.float32)
    amplitude[60:66, 60:66], amplitude[90:96, 20:26], amplitude[:8] = 255, 40, np.nan
    crop = Crop(amplitude, 30, UINT8_RADIOMETRY, np.array([SATURATED_XYXY, INVISIBLE_XYXY]))
    sensor = Sensor(5, 0.8, 1.0, 8.0)
    return [convert_to_backscatter(np.random.default_rng(n), crop, sensor) for n in range(40)]


def test_conversion_undoes_saturation_and_restores_speckle(converted):
    calibrated = [crop for crop in converted if crop.radiometry.is_calibrated]
    assert 15 < len(calibrated) < len(converted)
    contrasts = [np.nanmax(crop.amplitude) / crop.clutter_level for crop in calibrated]
    assert np.median(contrasts) > 2 * 255 / 30
    variations = [np.nanstd(c.amplitude[100:, 90:]) / c.clutter_level for c in calibrated]
    assert 0.18 < np.median(variations) < 0.3  # five looks give 0.22


def test_conversion_keeps_no_data_and_ignores_ships_that_speckle_hides(converted):
    for crop in converted:
        assert np.isnan(crop.amplitude[:8]).all()
        assert crop.ships_xyxy.tolist() == [SATURATED_XYXY]
        assert crop.ignored_xyxy.tolist() == [INVISIBLE_XYXY]


def test_sidelobes_extend_along_the_axes_of_bright_targets_only():
    power = np.ones((129, 129), np.float32)
    power[64, 64], power[10, 10] = 1e5, 50
    mean = np.mean([add_sidelobes(np.random.default_rng(n), power) for n in range(10)], axis=0)
    assert min(mean[64, 80], mean[80, 64]) > 5
    assert max(mean[80, 80], mean[10, 14]) < 1.3


def test_some_smears_extend_far_on_one_side_only():
    power = np.ones((129, 129), np.float32)
    power[64, 64] = 1e5
    smeared = np.array([add_sidelobes(np.random.default_rng(n), power) for n in range(60)])
    above, below = smeared[:, 40:50, 64].mean(axis=1), smeared[:, 79:89, 64].mean(axis=1)
    assert (above > 10 * below).any()
    assert (below > 10 * above).any()
