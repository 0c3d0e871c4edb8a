"""Telling a decibel stretch of 8 bits from a linear one, by its speckle."""

import cv2
import numpy as np
import pytest

from sarship.readers.opening import open_scene
from sarship.simulation.fields import generate_speckle

SEA_DB, SHIP_CONTRAST_DB = -22, 15


def simulate_power(looks):
    power = generate_speckle(np.random.default_rng(0), (256, 256), looks, 0.8)
    power[100:104, 100:104] = 10 ** (SHIP_CONTRAST_DB / 10)
    return power * 10 ** (SEA_DB / 10)


def stretch_values(values, low, high):
    return np.rint(255 * ((values - low) / (high - low)).clip(0, 1)).astype(np.uint8)


@pytest.mark.parametrize("looks", [3, 5])
@pytest.mark.parametrize("range_db", [(-35, 5), (-27, 0), (-50, 10)])
def test_decibel_stretch_is_undone(looks, range_db):
    pixels = stretch_values(10 * np.log10(simulate_power(looks)), *range_db)
    with open_scene(pixels) as scene:
        amplitude = scene.metadata.radiometry.convert_to_amplitude(pixels)
    contrast_db = 20 * np.log10(amplitude[101, 101] / np.nanmedian(amplitude))
    assert contrast_db == pytest.approx(SHIP_CONTRAST_DB, rel=0.5)


def test_black_margin_of_a_decibel_stretch_is_no_data():
    pixels = stretch_values(10 * np.log10(simulate_power(5)), -35, 5)
    pixels[:, :75] = 0
    with open_scene(pixels) as scene:
        amplitude = scene.metadata.radiometry.convert_to_amplitude(pixels)
    assert np.array_equal(np.isnan(amplitude), pixels == 0)


@pytest.mark.parametrize("looks", [1, 5])
@pytest.mark.parametrize("is_filtered", [False, True])
@pytest.mark.parametrize("percentiles", [(0, 100), (2, 98), (10, 99.9), (0, 70)])
def test_linear_stretch_is_kept(looks, is_filtered, percentiles):
    amplitude = np.sqrt(simulate_power(looks))
    pixels = stretch_values(amplitude, *np.percentile(amplitude, percentiles))
    with open_scene(cv2.medianBlur(pixels, 3) if is_filtered else pixels) as scene:
        assert not scene.metadata.radiometry.is_calibrated
