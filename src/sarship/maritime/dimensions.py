"""Length, width and heading of hulls, from the extent of their target signatures."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sarship.core.arrays import Floats
from sarship.inference.preprocessing import estimate_clutter_level
from sarship.readers.chips import Chip
from sarship.readers.radiometry import Radiometry

#: Weights of `compute_length_terms`, from `tools/fit_size.py`.
CALIBRATED_WEIGHTS = (-12.83, 0.92, -35.92, -0.39, 20.1)
UINT8_WEIGHTS = (29.6, 0.83, -45.78, -0.5)

# Pixels up to the first size resolve the hull. From the second, Sentinel-1's blur is corrected.
_RESOLVING_M = (4.0, 8.0)
_MIN_LENGTH_M = 10.0  # Sentinel-1 does not resolve shorter lengths
_FULL_SMEAR_M = 100.0  # the smear term is scaled down for shorter signatures

# Amplitude ratios. Foreground is 3 dB over the clutter; hull is within 6 dB of the signature's
# weighted mean, which, unlike the peak, is insensitive to one specular reflection.
_FOREGROUND_RATIO = 1.4
_HULL_RATIO = 0.5
# The hull lies in a band through the box centre, whose half width is a fraction of the diagonal.
_BAND_FRACTION = 0.2
_BAND_MIN_PX = 3
_BAND_BEARINGS = np.radians(np.arange(0, 180, 7.5))
_BAND_NORMALS = np.array([np.cos(_BAND_BEARINGS), -np.sin(_BAND_BEARINGS)])
# One bright pixel of at most this area is trimmed from each end, to reject outliers.
_TRIM_M2 = 100


class SignatureExtent(NamedTuple):
    """A target signature as imaged, including blur and azimuth smear."""

    length_m: float
    width_m: float
    #: Clockwise from north, 0 to 180.
    heading_deg: float
    #: Natural logarithm of the signature's mean amplitude over the clutter level.
    log_contrast: float
    pixel_m: float


def measure_ships(
    chips: Sequence[Chip],
    xyxy: Floats,
    ground_axes_m: Floats,
    radiometry: Radiometry,
    track_deg: Floats | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Return (length_m, width_m, heading_deg). The heading is the hull axis, 0 to 180 from north.

    `ground_axes_m` has a 2 x 2 matrix per ship. `track_deg` defaults to north, which approximates
    a near-polar orbit. The width is NaN where the pixels are too coarse to resolve the beam.
    """
    ships = zip(chips, xyxy, ground_axes_m, strict=True)
    extents = [measure_signature(chip, box, axes, radiometry) for chip, box, axes in ships]
    length_m, width_m, heading_deg, _, pixel_m = _stack_extents(extents)
    terms = compute_length_terms(extents, 0.0 if track_deg is None else track_deg, radiometry)
    weights = CALIBRATED_WEIGHTS if radiometry.is_calibrated else UINT8_WEIGHTS
    inferred_m = compute_hull_length_m(extents, terms @ weights)
    blurred = np.interp(pixel_m, _RESOLVING_M, (0, 1))
    width_m = np.where(pixel_m.round(1) <= _RESOLVING_M[0], width_m, np.nan)
    return length_m + blurred * (inferred_m - length_m), width_m, heading_deg


def measure_contrast_db(chips: Sequence[Chip], xyxy: Floats, radiometry: Radiometry) -> Floats:
    """Return each box's peak power over the surrounding clutter; NaN if the stretch is unknown."""
    if not radiometry.is_calibrated:
        return np.full(len(xyxy), np.nan)
    ratios = [
        np.fmax.reduce(crop_chip(chip, box)[0], axis=None) / estimate_clutter_level(chip.amplitude)
        for chip, box in zip(chips, xyxy, strict=True)
    ]
    return 20 * np.log10(np.maximum(ratios, 1e-6), dtype=float)


def compute_length_terms(
    extents: Sequence[SignatureExtent], track_deg: Floats | float, radiometry: Radiometry
) -> Floats:
    """Return the regressors of hull length, one row per ship.

    Ship motion smears a signature in azimuth, so one that is aligned with the track is too long.
    Higher contrast indicates less smear, but is only meaningful in calibrated images.
    """
    length_m, _, heading_deg, log_contrast, pixel_m = _stack_extents(extents)
    smear = np.cos(np.radians(heading_deg - track_deg)) ** 2 * np.fmin(length_m / _FULL_SMEAR_M, 1)
    shape = [np.ones(len(extents)), length_m, smear, pixel_m]
    return np.column_stack([*shape, log_contrast] if radiometry.is_calibrated else shape)


def compute_hull_length_m(extents: Sequence[SignatureExtent], weighted_sum_m: Floats) -> Floats:
    """Clamp the regression's output: a bright buoy is no longer than its signature."""
    length_m, *_, pixel_m = _stack_extents(extents)
    return np.maximum(np.minimum(weighted_sum_m, length_m + pixel_m), _MIN_LENGTH_M)


def _stack_extents(extents: Sequence[SignatureExtent]) -> Floats:
    return np.reshape(extents, (-1, len(SignatureExtent._fields))).T


def measure_signature(
    chip: Chip, xyxy: Floats, ground_axes_m: Floats, radiometry: Radiometry
) -> SignatureExtent:
    """Measure one signature. `ground_axes_m` maps a pixel step (x, y) to metres (east, north)."""
    (east_x, east_y), (north_x, north_y) = ground_axes_m.tolist()
    pixel_m = math.sqrt(abs(east_x * north_y - east_y * north_x))
    offsets_xy, contrast = _find_foreground(chip, xyxy, radiometry)
    points_m = offsets_xy @ ground_axes_m.T
    log_threshold = math.log(_FOREGROUND_RATIO)
    strength = contrast - log_threshold
    diagonal_px = math.hypot(xyxy[2] - xyxy[0], xyxy[3] - xyxy[1])
    in_band = _compute_band_weights(
        points_m / (pixel_m * max(_BAND_FRACTION * diagonal_px, _BAND_MIN_PX)), strength
    )
    strength *= in_band
    mean = float(strength @ contrast / strength.sum())
    weights = np.maximum(contrast - max(log_threshold, mean + math.log(_HULL_RATIO)), 0) * in_band

    points_m -= weights @ points_m / weights.sum()
    (east, mixed), (_, north) = ((points_m.T * weights) @ points_m / weights.sum()).tolist()
    heading = math.atan2(2 * mixed, north - east) / 2
    across_m2 = (east + north) / 2 - math.hypot((north - east) / 2, mixed)
    width_m = math.sqrt(12 * across_m2 + pixel_m**2)  # of a uniform strip of equal variance
    sin, cos = math.sin(heading), math.cos(heading)
    on_axis = np.abs(points_m @ (cos, -sin)) < max(width_m / 2, pixel_m) + pixel_m / 2
    trim = min(_TRIM_M2 / pixel_m**2, 1)
    length_m = max(_compute_trimmed_range(points_m @ (sin, cos), weights * on_axis, trim), width_m)
    return SignatureExtent(length_m, width_m, math.degrees(heading + math.pi) % 180, mean, pixel_m)


def _compute_band_weights(points: Floats, strength: Floats) -> Floats:
    """Return about 1 within unit distance of the strongest line through the origin, else 0."""
    squared_distances = (points @ _BAND_NORMALS) ** 2
    best = np.argmax(strength @ np.exp(-4 * squared_distances))
    return np.exp(-(np.minimum(squared_distances[:, best], 3) ** 3))


def _compute_trimmed_range(positions: Floats, weights: Floats, trim: float) -> float:
    """Return the range of `positions`, less `trim` of the weight (at most a fifth) per end."""
    order = np.argsort(positions)
    cumulative = np.cumsum(weights[order])
    total = float(cumulative[-1])
    trim = min(trim, total / 5)
    first, last = np.interp((trim, total - trim), cumulative - weights[order] / 2, positions[order])
    return float(last - first)


def _find_foreground(chip: Chip, xyxy: Floats, radiometry: Radiometry) -> tuple[Floats, Floats]:
    """Return foreground pixels' offsets (x, y) from the box centre, and their log contrast."""
    inside, top, left = crop_chip(chip, xyxy)
    offset = radiometry.intensity_offset
    contrast = (inside + offset) / (estimate_clutter_level(chip.amplitude) + offset)
    rows, cols = np.nonzero(contrast > _FOREGROUND_RATIO)
    if not len(rows):  # treat it as a point target just above the threshold
        return np.zeros((1, 2)), np.log([1.1 * _FOREGROUND_RATIO])
    first_xy = left + 0.5 - (xyxy[0] + xyxy[2]) / 2, top + 0.5 - (xyxy[1] + xyxy[3]) / 2
    return np.array([cols, rows]).T + first_xy, np.log(contrast[rows, cols], dtype=np.float64)


def crop_chip(chip: Chip, xyxy: Floats) -> tuple[Floats, int, int]:
    """Return the pixels (at least one) whose centres are in a box, and their (top, left)."""
    left, top, right, bottom = (math.floor(edge + 0.5) for edge in xyxy.tolist())
    height, width = chip.amplitude.shape
    row = min(max(top - chip.top, 0), height - 1)
    col = min(max(left - chip.left, 0), width - 1)
    rows = slice(row, max(bottom - chip.top, row + 1))
    cols = slice(col, max(right - chip.left, col + 1))
    return chip.amplitude[rows, cols], chip.top + row, chip.left + col
