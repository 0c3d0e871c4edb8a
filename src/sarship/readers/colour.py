"""Conversion of RGB and palette images to one 8-bit band."""

from collections.abc import Callable
from functools import cache, partial

import cv2
import numpy as np

from sarship.core.arrays import Array
from sarship.core.errors import BadInputError

_COLOUR_MAPS = ("jet", "turbo", "rainbow", "hsv", "viridis", "plasma", "parula")
#: Their luminance increases with the value.
_MONOTONIC_MAPS = ("hot", "bone", "inferno", "magma", "cividis")
_MIN_CHROMA, _MAX_EXACT_DISTANCE = 24, 14
_SAMPLE_COUNT, _SAMPLE_STRIDE = 500, 1_000_003  # a prime, which scatters the samples
_RAMP_SAMPLE_COUNT, _MIN_RAMP_COLOURS = 20_000, 32
_MAX_RAMP_STEP = 16  # between consecutive entries of a palette that is a colour ramp
_LUT_SHIFT = 3  # the inverse of a colour map is tabulated at 5 bits per channel


def convert_to_luminance(rgb_chw: Array) -> Array:
    return cv2.cvtColor(np.ascontiguousarray(np.moveaxis(rgb_chw[:3], 0, -1)), cv2.COLOR_RGB2GRAY)


def select_rgb_conversion(
    sample_chw: Array, name: str
) -> tuple[Callable[[Array], Array], str | None]:
    """Return the conversion from (3, rows, columns), and the assumption it makes, if any.

    A pseudo-colour image is inverted, since ships are darker than the sea in the luminance of jet.

    Raises:
        BadInputError: If the image, `name`, has an unknown colour map that luminance cannot order.
    """
    colours = _sample_colours(sample_chw, _SAMPLE_COUNT)
    if (np.ptp(colours, axis=1) < _MIN_CHROMA).mean() > 0.75:
        return convert_to_luminance, None
    colours = colours[np.ptp(colours, axis=1) >= _MIN_CHROMA]  # without margins
    matches = {name: _match_colours(colours, name) for name in _COLOUR_MAPS + _MONOTONIC_MAPS}
    map_name = min(matches, key=lambda name: matches[name][1].mean())
    levels, distances = matches[map_name]
    # JPEG compression moves colours off the map, but a composite does not span much of it.
    level_range = np.ptp(np.quantile(levels, (0.05, 0.95)))
    is_exact = np.quantile(distances, 0.75) < _MAX_EXACT_DISTANCE
    if not is_exact and _is_non_monotonic_ramp(_sample_colours(sample_chw, _RAMP_SAMPLE_COUNT)):
        raise BadInputError(f"{name} has an unknown colour map; export it in greyscale")
    if map_name in _COLOUR_MAPS and (is_exact or (np.median(distances) < 35 and level_range > 48)):
        return partial(_invert_colour_map, map_name), f"colours read as the colour map {map_name}"
    return convert_to_luminance, "colours read as luminance, in which ships must be bright"


def _sample_colours(rgb_chw: Array, count: int) -> Array:
    _, height, width = rgb_chw.shape
    indices = np.arange(count) * _SAMPLE_STRIDE % (height * width)
    return rgb_chw[:3, indices // width, indices % width].T


def _is_non_monotonic_ramp(colours: Array) -> bool:
    """Whether the colours are one map's, and some of equal luminance are far apart in it."""
    distinct = np.unique(colours[np.ptp(colours, axis=1) >= _MIN_CHROMA], axis=0)
    if not _MIN_RAMP_COLOURS <= len(distinct) <= 256:
        return False
    luminance = convert_to_luminance(distinct.T[:, None])[0]
    steps = np.abs(np.diff(distinct[luminance.argsort()].astype(int), axis=0)).max(axis=1)
    is_jump = (steps > 3 * _MAX_RAMP_STEP) & (np.diff(np.sort(luminance)) < 4)
    return bool(is_jump.sum() > 1)


def convert_palette(
    rgb_by_index: Array, sample_indices: Array, name: str
) -> tuple[Array, str | None]:
    """Return the 8-bit value of each index, and the assumption that this makes, if any."""
    rgb_chw = np.ascontiguousarray(rgb_by_index.T[:, None])
    is_grey = np.ptp(rgb_by_index, axis=1).max() < _MIN_CHROMA
    if is_grey and rgb_by_index[0, 0] > rgb_by_index[-1, 0]:  # a negative, for display or storage
        is_grey = np.median(sample_indices) >= len(rgb_by_index) / 2  # the sea must come out dark
    steps = np.abs(np.diff(rgb_by_index.astype(int), axis=0)).max(axis=1, initial=0)
    if not is_grey and len(steps) == 255 and 0 < np.quantile(steps, 0.9) <= _MAX_RAMP_STEP:
        return np.arange(256, dtype=np.uint8), "colour palette ignored; indices read as values"
    sample_chw = rgb_chw.take(sample_indices, axis=2, mode="clip")
    convert, assumption = select_rgb_conversion(sample_chw, name)
    return convert(rgb_chw)[0], assumption


def _match_colours(colours: Array, name: str) -> tuple[Array, Array]:
    """Return the nearest level of a colour map to each RGB row, and the distance to it."""
    code = getattr(cv2, f"COLORMAP_{name.upper()}")
    table = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], code)[0, :, ::-1]
    points, table = colours.astype(np.float32), table.astype(np.float32)
    squares = (table**2).sum(axis=1) - 2 * points @ table.T
    levels = squares.argmin(axis=1)
    return levels, np.linalg.norm(points - table[levels], axis=1)


@cache
def _tabulate_inverse(name: str) -> Array:
    axis = np.arange(1 << _LUT_SHIFT - 1, 256, 1 << _LUT_SHIFT)
    colours = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1)
    return (
        _match_colours(colours.reshape(-1, 3), name)[0].astype(np.uint8).reshape(colours.shape[:3])
    )


def _invert_colour_map(name: str, rgb_chw: Array) -> Array:
    levels = _tabulate_inverse(name)[tuple(rgb_chw[:3] >> _LUT_SHIFT)]
    levels[np.ptp(rgb_chw[:3], axis=0) < _MIN_CHROMA] = 0  # black or white margins
    return levels
