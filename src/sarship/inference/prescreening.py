"""Prescreening: a cheap local contrast test that selects the windows that the network runs on.

It is tuned for recall. On a rough sea it passes more cells, and at worst the whole tile.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Bools, Floats
from sarship.inference.preprocessing import CLUTTER_BLOCK_PX, estimate_clutter_level
from sarship.inference.pyramid import BLOCK_PX, Pyramid, pad_to_multiple, pool_maxima, pool_means
from sarship.inference.tiling import Span, Window
from sarship.readers.radiometry import Radiometry

CELL_PX, LAND_STEP_PX = 32, 2
_CELL_SAMPLES, _CELL_BLOCKS = CELL_PX // 2, CELL_PX // BLOCK_PX
# The waterline is 4 px to either side of the coastline: the blur of land, and berthed ships.
_WATERLINE_KERNEL = np.ones((5, 5), np.uint8)

# A cell's contrast is its highest 2 x 2 mean of amplitude over the clutter mean. It passes if its
# excess over 1 is this multiple of the excess in the tile's lower-quartile cell.
_CALIBRATED_FACTOR, _UNCALIBRATED_FACTOR = 2.1, 1.9
# Bounds of that threshold. The network detects no ships in speckle below 2.4 (7.6 dB).
# The lower one rejects the isolated spikes that a speckle filter leaves; it is near 1 for 8-bit
# images, whose stretch can flatten any contrast.
_CALIBRATED_BOUNDS, _UNCALIBRATED_BOUNDS = (1.8, 2.4), (1.1, 3.5)
# That higher bound is for the swell of dark 8-bit images. Above this fraction of saturation, a peak
# has the bound of calibrated images.
_BRIGHT_FRACTION = 0.4
# Swell, ice and unmapped land raise a calibrated cell's threshold, to this multiple of the median
# excess around it, but at most to 3.5. They do not where the means differ more, as at a shore.
_TEXTURE_FACTOR, _MAX_TEXTURE_THRESHOLD, _MAX_TEXTURE_MEAN_RATIO = 1.8, 3.5, 2
_TEXTURE_KERNEL = np.ones((5, 5), np.uint8)
# Saturation hides how much higher a contrast is.
_SATURATED_FRACTION = 0.95
# Small windows cost more per pixel, so above this fraction of its area one large window is faster.
_MAX_WINDOW_AREA_FRACTION, _MAX_UNMERGED_WINDOWS = 0.75, 4
# At this pixel size, half a ship fits in half a cell.
_COARSE_PIXEL_M = 8
# A component is split only if it is far longer than any ship, and if that reduces the area so far.
_MAX_UNSPLIT_CELLS, _MAX_SPLIT_AREA_FRACTION = 4, 0.9
_MIN_WINDOW_CELLS = 3
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class CellStatistics:
    """The peak and the mean of each cell of an image. Zeros are no-data if calibrated."""

    radiometry: Radiometry
    brightness: Array
    #: The 2 x 2 means of `brightness`.
    halved: Array
    peak: Array
    mean: Floats

    @classmethod
    def from_pyramid(cls, pyramid: Pyramid, radiometry: Radiometry) -> Self:
        halved, (block_means, block_peaks) = pyramid.halved, pyramid.blocks
        mean = pool_means(block_means.astype(np.float32), _CELL_BLOCKS)
        mean += radiometry.intensity_offset
        if radiometry.is_calibrated and cv2.countNonZero(halved) < halved.size:
            fraction = pool_means((halved > 0).view(np.uint8) * 255, _CELL_SAMPLES) / 255
            mean = np.divide(mean, fraction, out=np.full_like(mean, np.inf), where=fraction > 0)
        peak = pool_maxima(block_peaks, _CELL_BLOCKS)
        return cls(radiometry, pyramid.brightness, halved, peak, mean)

    def crop_columns(self, start_px: int, stop_px: int) -> Self:
        """Return the statistics of one tile of a row. `start_px` is a multiple of `CELL_PX`."""
        first, stop = start_px // CELL_PX, math.ceil(stop_px / CELL_PX)
        return replace(
            self,
            brightness=self.brightness[:, start_px:stop_px],
            halved=self.halved[:, first * _CELL_SAMPLES : stop * _CELL_SAMPLES],
            peak=self.peak[:, first:stop],
            mean=self.mean[:, first:stop],
        )

    @cached_property
    def _clutter(self) -> Floats:
        """The darkest neighbour's mean, since a ship can fill its own cell."""
        return cv2.erode(np.maximum(self.mean, 1e-30), _NEIGHBOURHOOD)

    @cached_property
    def _texture(self) -> Floats:
        """The contrast that the texture around each cell reaches, in a calibrated image."""
        median = cv2.medianBlur(self.peak / self._clutter, len(_TEXTURE_KERNEL))
        max_mean = cv2.dilate(self.mean, _TEXTURE_KERNEL)
        is_uniform = max_mean / _MAX_TEXTURE_MEAN_RATIO < cv2.erode(self.mean, _TEXTURE_KERNEL)
        return np.minimum(1 + _TEXTURE_FACTOR * (median - 1), _MAX_TEXTURE_THRESHOLD) * is_uniform

    def _compute_contrasts(self, peak: Array) -> Floats:
        return (peak + np.float32(self.radiometry.intensity_offset)) / self._clutter

    @cached_property
    def _threshold(self) -> float:
        contrasts = self._compute_contrasts(self.peak)[self.peak > 0]
        contrasts.sort()
        lower_quartile = float(contrasts[len(contrasts) // 4]) if len(contrasts) else 1
        is_calibrated = self.radiometry.is_calibrated
        low, high = _CALIBRATED_BOUNDS if is_calibrated else _UNCALIBRATED_BOUNDS
        factor = _CALIBRATED_FACTOR if is_calibrated else _UNCALIBRATED_FACTOR
        return min(max(1 + factor * (lower_quartile - 1), low), high)

    def find_candidates(self, land: Bools | None = None) -> Bools:
        """Flag the cells that may hold a ship.

        `land` is a mask with a cell per `LAND_STEP_PX` pixels. Without it, every shore cell passes.
        """
        peak = self.peak if land is None else self._compute_water_peaks(land)
        contrast = self._compute_contrasts(peak)
        is_candidate = contrast > self._threshold
        if self.radiometry.is_calibrated:
            if np.count_nonzero(is_candidate):
                is_candidate &= contrast > self._texture
        else:
            fraction = peak / self.radiometry.saturation_value
            is_candidate |= (fraction > _BRIGHT_FRACTION) & (contrast > _CALIBRATED_BOUNDS[1])
            is_candidate |= fraction > _SATURATED_FRACTION
            # Without the offset, which would let a peak of 1 pass on a black sea.
            is_candidate &= peak > _UNCALIBRATED_BOUNDS[0] * self._clutter
        return is_candidate

    def estimate_clutter_level(self) -> float:
        """Return the tile's clutter level, in the unit of its brightness."""
        if not self.radiometry.is_calibrated:  # rounding to 8 bits biases `halved`
            return estimate_clutter_level(self.brightness.astype(np.float32))
        halved = self.halved.astype(np.float32)
        halved[halved == 0] = np.nan
        return estimate_clutter_level(halved, CLUTTER_BLOCK_PX // 2)

    def _compute_water_peaks(self, land: Bools) -> Array:
        """Return each cell's peak on water, or on the waterline if it stands out from the land."""
        halved, mask = self.halved, pad_to_multiple(land.view(np.uint8), _CELL_SAMPLES)
        inland, coastal = cv2.erode(mask, _WATERLINE_KERNEL), cv2.dilate(mask, _WATERLINE_KERNEL)
        inland_values = cv2.copyTo(halved, inland)
        peak = pool_maxima(halved - inland_values, _CELL_SAMPLES)
        if not self.radiometry.is_calibrated:  # saturation can hide a ship's contrast with land
            return peak
        planes = (pool_means(p.astype(np.float32), _CELL_SAMPLES) for p in (inland_values, inland))
        total, area = (cv2.blur(plane, (3, 3)) for plane in planes)
        water_peak = pool_maxima(halved - cv2.copyTo(halved, coastal), _CELL_SAMPLES)
        return np.where(peak * area >= _CALIBRATED_BOUNDS[1] * total, peak, water_peak)


def has_core_cells(cells: Bools, tile: Window) -> bool:
    """Cells outside a tile's core belong to the adjacent tile."""
    return bool(np.count_nonzero(cells[_get_core_cells(tile)]))


def select_candidate_windows(cells: Bools, tile: Window, pixel_size_m: float = 0) -> list[Window]:
    """Return windows that cover each connected component of a tile's `cells`, with a margin.

    `pixel_size_m` is 0 if unknown, in which case a component of any size may be one ship.
    """
    is_coarse = pixel_size_m >= _COARSE_PIXEL_M
    return _cover_components(cells, tile, CELL_PX // 2 if is_coarse else CELL_PX, is_coarse)


def select_context_windows(xyxy: Floats, tile: Window, margin_px: int) -> list[Window]:
    """Return windows that cover the cells of boxes in a tile, with a margin."""
    cells = np.zeros([math.ceil(side / CELL_PX) for side in tile.shape], bool)
    cells_xyxy = boxes.round_boxes_outward((xyxy - np.tile(tile.xyxy[:2], 2)) / CELL_PX)
    for left, top, right, bottom in cells_xyxy.tolist():
        cells[top:bottom, left:right] = True
    return _cover_components(cells, tile, margin_px, is_coarse=False)


def _cover_components(cells: Bools, tile: Window, margin_px: int, is_coarse: bool) -> list[Window]:
    if not has_core_cells(cells, tile):
        return []
    core_cells, core = np.zeros_like(cells), _get_core_cells(tile)
    core_cells[core] = cells[core]
    # Dilation joins components one cell apart; the padding lets those at the edge dilate too.
    padded = cv2.copyMakeBorder(cells.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    dilated = cv2.dilate(padded, _NEIGHBOURHOOD[:2, :2])
    _, labels, stats, _ = cv2.connectedComponentsWithStats(dilated)
    labels, blocks = labels[1:-1, 1:-1], []
    for label in sorted(set(labels[core_cells].tolist())):
        left, top, width, height = stats[label, :4].tolist()
        if is_coarse and max(height, width) > _MAX_UNSPLIT_CELLS:
            blocks += _cover_cells(np.argwhere(core_cells & (labels == label)))
        else:
            blocks.append(_Block(top - 1, left - 1, height - 1, width - 1))

    def build_window(block: _Block) -> Window:
        rows = _build_span(block.row, block.height, tile.rows, margin_px)
        return Window(rows, _build_span(block.column, block.width, tile.columns, margin_px))

    windows = [build_window(block) for block in blocks]
    if is_coarse and len(windows) <= _MAX_UNMERGED_WINDOWS:
        return windows
    merged = build_window(_Block.enclose_cells(np.argwhere(core_cells))) if is_coarse else tile
    area_fraction = sum(math.prod(window.shape) for window in windows) / math.prod(merged.shape)
    return [merged] if area_fraction > _MAX_WINDOW_AREA_FRACTION else windows


class _Block(NamedTuple):
    """A rectangle of cells."""

    row: int
    column: int
    height: int
    width: int

    @classmethod
    def enclose_cells(cls, cells_row_column: Array) -> _Block:
        rows, columns = cells_row_column.T.tolist()
        top, left = min(rows), min(columns)
        return cls(top, left, max(rows) - top + 1, max(columns) - left + 1)

    @property
    def padded_area(self) -> int:
        return max(self.height + 1, _MIN_WINDOW_CELLS) * max(self.width + 1, _MIN_WINDOW_CELLS)


def _cover_cells(cells_row_column: Array) -> list[_Block]:
    """Return one block around the cells, or several if their area is smaller, as along a shore."""
    block = _Block.enclose_cells(cells_row_column)
    if max(block.height, block.width) <= _MAX_UNSPLIT_CELLS:
        return [block]
    if block.width > block.height:
        is_first = cells_row_column[:, 1] < block.column + block.width / 2
    else:
        is_first = cells_row_column[:, 0] < block.row + block.height / 2
    parts = _cover_cells(cells_row_column[is_first]) + _cover_cells(cells_row_column[~is_first])
    split_area = sum(part.padded_area for part in parts)
    return parts if split_area < _MAX_SPLIT_AREA_FRACTION * block.padded_area else [block]


def _get_core_cells(tile: Window) -> tuple[slice, ...]:
    return tuple(
        slice((core_start - start) // CELL_PX, math.ceil((core_stop - start) / CELL_PX))
        for start, _, core_start, core_stop in tile
    )


def _build_span(first_cell: int, cell_count: int, tile: Span, margin_px: int) -> Span:
    start = tile.start + first_cell * CELL_PX
    stop = start + cell_count * CELL_PX
    # At the tile's edge the window moves inward, so that it keeps its size and its context.
    size = max(stop - start + 2 * margin_px, _MIN_WINDOW_CELLS * CELL_PX)
    size = min(size, tile.stop - tile.start)
    outer = min(max((start + stop - size) // 2, tile.start), tile.stop - size)
    return Span(outer, outer + size, max(start, tile.core_start), min(stop, tile.core_stop))
