"""The mapping from any SAR image to the network's input, shared by training and inference."""

import cv2
import numpy as np

from sarship.core.arrays import Floats
from sarship.inference.channels import CHANNEL_BUILDERS
from sarship.inference.model_config import ChannelMode
from sarship.readers.radiometry import Radiometry

CLUTTER_BLOCK_PX = 16
_CLUTTER_QUANTILE = 0.2
_ABSOLUTE_INTENSITY_AT_SATURATION = 1.5

# Gamma speckle of 4.4 looks, less a noise power that clips these fractions of it to zero. That
# power is the first factor times the remaining mean; clipped pixels held the second times it.
_ZERO_FRACTIONS = (0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_NOISE_FACTORS = (0, 0.29, 0.57, 0.83, 1.36, 2.01, 4.18, 9.96, 47)
_CLIPPED_FACTOR = 0.72
_MAX_CLIPPED_AMPLITUDE = 2e-6


def restore_thermal_noise(amplitude: Floats) -> Floats:
    """Undo a noise removal that has clipped clutter to zero, which exaggerates its contrast.

    `amplitude` is calibrated. It is returned as it is unless zeros are scattered through it.
    """
    is_clipped = amplitude <= _MAX_CLIPPED_AMPLITUDE
    if not is_clipped.any():
        return amplitude
    power = amplitude**2
    fractions, means = (
        _compute_block_means(is_clipped.astype(np.float32)),
        _compute_block_means(power),
    )
    is_usable = (fractions > 0) & (fractions < 1) & (means > 0)
    if is_usable.sum() <= np.count_nonzero(fractions < 1) / 4:
        return amplitude
    factors = np.interp(fractions[is_usable], _ZERO_FRACTIONS, _NOISE_FACTORS)
    noise = float(np.median(factors * means[is_usable]))
    return np.sqrt(np.where(is_clipped, _CLIPPED_FACTOR * noise, power + noise))


def _compute_block_means(image: Floats, block_px: int = CLUTTER_BLOCK_PX) -> Floats:
    block_px = min(block_px, *image.shape)
    rows, columns = (side // block_px for side in image.shape)
    cropped = image[: rows * block_px, : columns * block_px]
    return cv2.resize(cropped, (columns, rows), interpolation=cv2.INTER_AREA)


def estimate_clutter_level(amplitude: Floats, block_px: int = CLUTTER_BLOCK_PX) -> float:
    """Return the 20th percentile of block means: the sea's amplitude, if a fifth is sea.

    Blocks that hold no-data (NaN) or only zeros, as in an 8-bit image's margin, are excluded.
    """
    means = _compute_block_means(amplitude, block_px)
    means = means[means > 0]
    if not means.size:
        means = amplitude[amplitude > 0]
    if not means.size:
        return 1.0
    rank = int(_CLUTTER_QUANTILE * means.size)
    return float(np.partition(means, rank)[rank])


def compute_log_contrast(amplitude: Floats, clutter_level: float) -> Floats:
    """Return 0 at `clutter_level` and in no-data, and about 3 at 30 dB above it.

    The curve is linear below the clutter level, so that dark speckle is not amplified.
    """
    ratio = amplitude * np.float32(0.5 / clutter_level)
    ratio += np.float32(0.5)
    return np.log(cv2.patchNaNs(ratio, 1.0), out=ratio)


def build_network_input(
    amplitude: Floats, clutter_level: float, radiometry: Radiometry, mode: ChannelMode
) -> Floats:
    """Return the network's input of shape (3, rows, columns)."""
    contrast = compute_log_contrast(amplitude, clutter_level + radiometry.intensity_offset)
    if mode == "absolute_intensity" and not radiometry.is_calibrated:
        # By contrast alone, a dim target on black clutter resembles a ship, which would saturate.
        gain = np.float32(_ABSOLUTE_INTENSITY_AT_SATURATION / radiometry.saturation_value)
        intensity = cv2.patchNaNs(amplitude * gain, 0.0)
        channels = np.empty((3, *contrast.shape), contrast.dtype)
        channels[0] = contrast
        np.add(contrast, intensity, out=channels[1])
        np.subtract(contrast, intensity, out=channels[2])
        return channels
    return CHANNEL_BUILDERS[mode](contrast)
