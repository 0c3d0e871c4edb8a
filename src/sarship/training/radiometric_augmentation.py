"""Radiometric augmentation: the same crop as another sensor, processor or stretch would give it."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from sarship.core.arrays import Floats
from sarship.inference.preprocessing import estimate_clutter_level
from sarship.preparation.speckle import apply_lee_filter
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY, UINT8_RADIOMETRY, Radiometry
from sarship.simulation.fields import generate_smooth_noise, generate_speckle, sample_log_uniform
from sarship.simulation.targets import generate_impulse_response
from sarship.training.crop import Crop


class Sensor(NamedTuple):
    looks: int
    correlation_px: float
    #: Of ships, relative to 10 m pixels.
    scale: float
    #: The faintest ship that is distinguishable from the speckle.
    min_contrast_db: float


_SENSOR_PROBABILITIES = {
    Sensor(5, 0.8, 1.0, 8.0): 0.2,  # IW GRD
    Sensor(4, 0.9, 1.0, 8.5): 0.14,
    Sensor(4, 0.7, 1.0, 8.5): 0.12,
    Sensor(5, 1.0, 1.1, 8.0): 0.08,
    Sensor(3, 0.35, 0.8, 10.0): 0.12,  # multilooked SLC
    Sensor(2, 0.6, 0.85, 11.0): 0.06,
    Sensor(1, 0.5, 1.2, 14.0): 0.03,
    Sensor(12, 1.3, 1.0, 7.0): 0.06,  # speckle-filtered
    Sensor(7, 0.45, 0.5, 8.0): 0.08,  # 20 m
    Sensor(12, 0.4, 0.33, 7.5): 0.07,  # 30 m
    Sensor(16, 0.3, 0.25, 7.5): 0.04,  # 40 m
}
_SENSORS, _CUMULATIVE = list(_SENSOR_PROBABILITIES), np.cumsum([*_SENSOR_PROBABILITIES.values()])
#: Fraction of the saturation value from which a JPEG's pixels count as clipped.
_SATURATED_FRACTION = 0.92
_MIN_SIDELOBE_SOURCE_POWER = 100.0
_SIDELOBE_DISTANCES_PX = np.arange(-64, 65)


def sample_sensor(rng: np.random.Generator) -> Sensor:
    return _SENSORS[_CUMULATIVE.searchsorted(rng.random() * _CUMULATIVE[-1])]


def apply_gain_and_gamma(rng: np.random.Generator, crop: Crop, max_gain: float = 1.5) -> Crop:
    """Give an 8-bit crop another contrast stretch."""
    gain, gamma = sample_log_uniform(rng, 0.75, max_gain), sample_log_uniform(rng, 0.75, 1.3)
    if rng.random() < 0.05:  # as when a town sets the white point
        gain = sample_log_uniform(rng, 0.35, 0.75)
    saturation = crop.radiometry.saturation_value
    amplitude = np.minimum(saturation * gain * (crop.amplitude / saturation) ** gamma, saturation)
    level = saturation * min(gain * (crop.clutter_level / saturation) ** gamma, 1)
    return replace(crop, amplitude=amplitude, clutter_level=level)


def convert_to_backscatter(rng: np.random.Generator, crop: Crop, sensor: Sensor | None) -> Crop:
    """Show an 8-bit crop as calibrated data, or as an export of calibrated data.

    With `sensor`, its speckle and sidelobes are added, and ships that it hides are ignored.
    """
    is_no_data = np.isnan(crop.amplitude)
    power = _restore_dynamic_range(rng, crop)
    if sensor:
        corners_xyxy = crop.ships_xyxy.clip(0).astype(int)
        peaks = [power[y0:y1, x0:x1].max(initial=0) for x0, y0, x1, y1 in corners_xyxy]
        crop = crop.ignore_ships(np.array(peaks) < 10 ** (sensor.min_contrast_db / 10))
        power = add_sidelobes(rng, power)
        power *= generate_speckle(rng, power.shape, sensor.looks, sensor.correlation_px)
        power = apply_post_processing(rng, power, sensor.looks)
    amplitude, radiometry = encode_power(rng, power)
    amplitude[is_no_data] = np.nan
    level = estimate_clutter_level(amplitude)
    return replace(crop, amplitude=amplitude, clutter_level=level, radiometry=radiometry)


def _restore_dynamic_range(rng: np.random.Generator, crop: Crop) -> Floats:
    """Return power relative to the clutter, with a plausible black point and saturation undone."""
    values = cv2.patchNaNs(crop.amplitude / crop.radiometry.saturation_value, 0)
    level = crop.clutter_level / crop.radiometry.saturation_value
    # A min-max stretch subtracts the more, the brighter it leaves the clutter.
    offset = 0.01 + level * (rng.random() + 4 * level)
    log_power = np.log((values + offset) / (level + offset)) * (2 * rng.uniform(0.95, 1.3))
    is_saturated = (values > _SATURATED_FRACTION).view(np.uint8)
    if is_saturated.any():
        depth = np.minimum(cv2.distanceTransform(is_saturated, cv2.DIST_L2, 3) / 2.5, 1)
        # Compact targets exceed the white point by far more than extended land does.
        compactness = (1 - cv2.blur(is_saturated.astype(np.float32), (27, 27))) ** 2
        texture = 1 + 0.3 * generate_smooth_noise(rng, values.shape, 2).clip(-2, 2)
        log_power += depth * (0.12 + compactness) * texture * rng.uniform(0.5, 6)
    return np.exp(log_power)


def add_sidelobes(rng: np.random.Generator, power: Floats) -> Floats:
    """Spread bright targets along both axes, and sometimes defocus them along one."""
    excess = np.maximum(power - _MIN_SIDELOBE_SOURCE_POWER, 0)
    if rng.random() < 0.3 or not excess.any():
        return power
    distances_px = _SIDELOBE_DISTANCES_PX
    taper = np.hanning(len(distances_px)) ** 0.5
    kernels = [taper * generate_impulse_response(rng, distances_px, 0.2) for _ in range(2)]
    if rng.random() < 0.55:
        kernels[rng.integers(2)] += taper * _sample_azimuth_smear(rng)
    return power - excess + cv2.sepFilter2D(excess, -1, *kernels, borderType=cv2.BORDER_CONSTANT)


def _sample_azimuth_smear(rng: np.random.Generator) -> Floats:
    """Return a defocus around the target, or a long plume on one side, as ship motion causes."""
    if rng.random() < 0.65:
        offsets_px = np.abs(_SIDELOBE_DISTANCES_PX - rng.normal(0, 2))
        width_px, gain = sample_log_uniform(rng, 1.5, 9), sample_log_uniform(rng, 0.003, 0.3)
        return gain * np.exp(-offsets_px / width_px)
    half_length_px = rng.uniform(6, 22)
    offsets = _SIDELOBE_DISTANCES_PX / half_length_px + rng.choice((-1, 1))
    return sample_log_uniform(rng, 0.001, 0.04) * np.exp(-(offsets**4))


def apply_post_processing(rng: np.random.Generator, power: Floats, looks: int) -> Floats:
    """Sometimes apply a speckle filter, and the smoothing of geocoding."""
    if is_filtered := rng.random() < 0.18:
        power = apply_lee_filter(power, looks)
    if rng.random() < (0.7 if is_filtered else 0.15):
        sigma_x_px, sigma_y_px = rng.uniform(0.2, 0.9, 2)
        power = cv2.GaussianBlur(power, (5, 5), sigma_x_px, sigmaY=sigma_y_px)
    return np.maximum(power, 0)


def encode_power(rng: np.random.Generator, power: Floats) -> tuple[Floats, Radiometry]:
    """Return amplitude as it is, after noise removal, or in 8 bits. The clutter's power is 1."""
    choice = rng.random()
    if choice < 0.54:
        return np.sqrt(power), CALIBRATED_RADIOMETRY
    if choice < 0.68:
        denoised = power - rng.uniform(0.3, 1.1)
        denoised[denoised <= 0] = (
            np.nan if rng.random() < 0.3 else sample_log_uniform(rng, 1e-6, 0.01)
        )
        return np.sqrt(denoised), CALIBRATED_RADIOMETRY
    if choice < 0.92:
        black_db, white_db = rng.uniform(-14, 6), rng.uniform(16, 34)
        values = (10 * np.log10(power + 1e-6) - black_db) / (white_db - black_db)
    else:
        values = (np.sqrt(power) / sample_log_uniform(rng, 4, 30)) ** rng.uniform(0.8, 1.5)
    return np.rint(255 * values.clip(0, 1)), UINT8_RADIOMETRY
