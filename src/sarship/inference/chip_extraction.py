"""Extraction of chips and an overview while a scene is streamed, so that it is read only once."""

import math

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Floats, Ints
from sarship.inference.pyramid import BLOCK_PX, Pyramid
from sarship.inference.tiling import Span, Window
from sarship.readers.chips import Chip, Overview
from sarship.readers.scene import BandReader, Strip

CHIP_MARGIN_PX = 24
_MAX_OVERVIEW_CELLS = 8 * 10**6


class OverviewBuilder:
    """Thread-safe, provided that each tile is added by one thread."""

    def __init__(self, left: int, top: int, right: int, bottom: int) -> None:
        pixels_per_cell = (bottom - top) * (right - left) / _MAX_OVERVIEW_CELLS
        step = 2 ** max(math.ceil(math.log2(pixels_per_cell) / 2), 0)
        shape = math.ceil((bottom - top) / step), math.ceil((right - left) / step)
        mean, peak = np.zeros((2, *shape), np.float32)
        self._overview = Overview(mean, peak, step, top, left)

    def scale_overview(self, factor: int) -> Overview:
        """Return the overview in the coordinates of a scene with pixels `factor` times as fine."""
        o = self._overview
        return Overview(o.mean, o.peak, factor * o.step_px, factor * o.top, factor * o.left)

    def add_tile(self, pyramid: Pyramid, tile: Window) -> None:
        """Fill the overview's cells that start in the tile's core."""
        overview, step = self._overview, self._overview.step_px
        rows, pixel_rows = _get_cell_slices(tile.rows, overview.top, step)
        columns, pixel_columns = _get_cell_slices(tile.columns, overview.left, step)
        pixels = pyramid.brightness[pixel_rows, pixel_columns]
        if not pixels.size:
            return
        if step == 1:
            mean, peak = pixels, cv2.blur(pixels, (2, 2))
        elif step == BLOCK_PX and pixel_rows.start % step == pixel_columns.start % step == 0:
            core = tuple(
                slice(s.start // step, s.stop // step) for s in (pixel_rows, pixel_columns)
            )
            mean, peak = (blocks[core] for blocks in pyramid.blocks)
        else:
            mean, peak = Pyramid(pixels, step).compute_blocks(step)
        overview.mean[rows, columns], overview.peak[rows, columns] = mean, peak


class ChipExtractor:
    def __init__(self, band: BandReader) -> None:
        self._band = band
        self._crops: list[tuple[tuple[int, int, int, int], Array]] = []

    def add_boxes(self, xyxy: Floats, strip: Strip) -> None:
        """Copy the samples around each box out of a strip. Thread-safe."""
        origin = np.tile((strip.left, strip.top), 2)
        local_xyxy = boxes.clip_boxes(_add_margin(xyxy) - origin, *strip.samples.shape).astype(int)
        for crop_xyxy in local_xyxy:
            left, top, right, bottom = crop_xyxy.tolist()
            samples = strip.samples[top:bottom, left:right].copy()
            self._crops.append((tuple((crop_xyxy + origin).tolist()), samples))

    def extract_chips(self, xyxy: Floats) -> list[Chip]:
        """Return, for each merged box, the stored crop that best covers it and its margin."""
        if not len(xyxy):
            return []
        crops = sorted(self._crops, key=lambda crop: crop[0])  # threads finish in any order
        crops_xyxy, padded_xyxy = np.array([crop[0] for crop in crops], float), _add_margin(xyxy)
        box, crop = boxes.find_overlapping_pairs(np.vstack([padded_xyxy, crops_xyxy]))
        is_mixed = (box < len(xyxy)) & (crop >= len(xyxy))
        box, crop = box[is_mixed], crop[is_mixed] - len(xyxy)
        order = np.argsort(boxes.compute_iou(padded_xyxy[box], crops_xyxy[crop]), kind="stable")
        best = dict(zip(box[order].tolist(), crop[order].tolist(), strict=True))
        return [
            Chip(self._band.convert_to_amplitude(samples, top, left), top, left)
            for (left, top, _, _), samples in (crops[best[index]] for index in range(len(xyxy)))
        ]


def _add_margin(xyxy: Floats) -> Ints:
    return boxes.round_boxes_outward(boxes.pad_boxes(xyxy, CHIP_MARGIN_PX))


def _get_cell_slices(span: Span, origin: int, step: int) -> tuple[slice, slice]:
    """Return the cells that start in a span's core, and their pixels within the span."""
    first, stop = (-((origin - edge) // step) for edge in (span.core_start, span.core_stop))
    offset = origin - span.start
    return slice(first, stop), slice(offset + first * step, offset + stop * step)
