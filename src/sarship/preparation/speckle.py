"""Lee's minimum mean square error speckle filters, on intensity (J.-S. Lee, 1980 and 1981)."""

from collections.abc import Callable

import cv2
import numpy as np

from sarship.core.arrays import Array, Floats

FILTER_RADIUS_PX = 3
_SIDE_PX = 2 * FILTER_RADIUS_PX + 1
_LEE_SIDE_PX = 5
#: The normals (rows, columns) of the four edge directions of the refined filter.
_EDGE_NORMALS = ((0, 1), (1, 1), (1, 0), (1, -1))


def apply_lee_filter(power: Floats, looks: float) -> Floats:
    window = (_LEE_SIDE_PX, _LEE_SIDE_PX)
    return _compute_mmse_estimate(
        power, cv2.blur(power, window), cv2.sqrBoxFilter(power, cv2.CV_32F, window), looks
    )


def apply_refined_lee_filter(power: Floats, looks: float) -> Floats:
    """Filter with the half of a 7 x 7 window that lies on the pixel's side of the local edge."""
    half = _select_half_window(power)
    squares, mean, mean_square = power * power, np.empty_like(power), np.empty_like(power)
    offsets = np.mgrid[
        -FILTER_RADIUS_PX : FILTER_RADIUS_PX + 1, -FILTER_RADIUS_PX : FILTER_RADIUS_PX + 1
    ]
    for index in range(2 * len(_EDGE_NORMALS)):
        across = np.tensordot(_EDGE_NORMALS[index // 2], offsets, 1)
        inside = (across >= 0 if index % 2 else across <= 0).astype(np.float32)
        selected = (half == index).view(np.uint8)
        for plane, result in ((power, mean), (squares, mean_square)):
            cv2.copyTo(cv2.filter2D(plane, -1, inside / inside.sum()), selected, result)
    return _compute_mmse_estimate(power, mean, mean_square, looks)


def _select_half_window(power: Floats) -> Array:
    """Return twice the edge's index, plus 1 if the pixel resembles the side of its normal."""
    height, width = power.shape
    means = cv2.copyMakeBorder(cv2.blur(power, (3, 3)), 2, 2, 2, 2, cv2.BORDER_REFLECT)

    def get_block_mean(rows: int, columns: int) -> Floats:
        """Return the mean of one of the window's nine overlapping 3 x 3 blocks."""
        return means[2 + 2 * rows :, 2 + 2 * columns :][:height, :width]

    max_gradient, half = np.full_like(power, -1), np.zeros(power.shape, np.uint8)
    for index, (rows, columns) in enumerate(_EDGE_NORMALS):
        ahead = [(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r * rows + c * columns > 0]
        gradient = np.abs(sum(get_block_mean(r, c) - get_block_mean(-r, -c) for r, c in ahead))
        differences = [
            cv2.absdiff(get_block_mean(k * rows, k * columns), get_block_mean(0, 0))
            for k in (1, -1)
        ]
        side = (differences[0] < differences[1]).view(np.uint8) + np.uint8(2 * index)
        cv2.copyTo(side, (gradient > max_gradient).view(np.uint8), half)
        np.maximum(max_gradient, gradient, out=max_gradient)
    return half


def _compute_mmse_estimate(
    power: Floats, mean: Floats, mean_square: Floats, looks: float
) -> Floats:
    squared_mean = mean * mean
    variance = np.maximum(mean_square - squared_mean, np.float32(1e-30))
    weight = np.maximum(variance - squared_mean * np.float32(1 / looks), 0)
    weight /= variance * np.float32(1 + 1 / looks)
    return mean + weight * (power - mean)


FILTERS: dict[str, Callable[[Floats, float], Floats] | None] = {
    "lee": apply_lee_filter,
    "refined-lee": apply_refined_lee_filter,
    "none": None,
}


def apply_speckle_filter(power: Floats, name: str, looks: float) -> Floats:
    """No-data (NaN) is preserved, and does not darken its neighbours."""
    if (speckle_filter := FILTERS[name]) is None:
        return power
    missing = np.isnan(power)
    if not missing.any():
        return speckle_filter(power, looks)
    filled = np.where(missing, np.float32(0), power)
    total, count = (cv2.blur(p, (_SIDE_PX,) * 2) for p in (filled, (~missing).astype(np.float32)))
    filtered = speckle_filter(np.where(missing, total / np.maximum(count, 1e-3), power), looks)
    filtered[missing] = np.nan
    return filtered
