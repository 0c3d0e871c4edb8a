"""The land mask in a scene's pixels: regions that inference skips, and detections on water."""

import math
from itertools import pairwise

import cv2
import numpy as np
import shapely

from sarship.core import boxes
from sarship.core.arrays import Array, Bools, Floats
from sarship.geo.georeference import Georeference
from sarship.geo.polygons import Bounds, compute_footprint_deg, extract_polygons, project_polygons
from sarship.maritime.coastline import query_inland_waters, query_land
from sarship.maritime.shore_distance import find_shoreline_features
from sarship.readers.chips import Overview

_CELL_PX, _MAX_CELLS = 8, 8 * 10**6
_INLAND_PX = 32
_SUBPIXEL_BITS = 4
# Inland water outlines are inaccurate. Within these distances of them, the image is segmented.
_BANK_M, _SHALLOWS_M = 2500, 1000
_CONTEXT_RADIUS_M = 3000
_SEGMENTATION_CELL_M = 80
_DARK_RATIO = 0.5  # 6 dB below the surrounding land; bare fields are up to 4 dB below
_HOMOGENEITY_CELLS, _MAX_VARIATION = 13, 0.07  # the variation of averaged speckle over 1 km


class LandMask:
    def __init__(
        self, polygons_px: Array, waters_px: Array, bounds_xyxy: Bounds, pixel_m: float
    ) -> None:
        self.polygons_px, self._pixel_m = polygons_px, pixel_m
        self._tree = shapely.STRtree(polygons_px)
        shapely.prepare(polygons_px)
        left, top, right, bottom = bounds_xyxy
        self._origin_xy = left, top
        min_cell_area = (right - left) * (bottom - top) / _MAX_CELLS
        self._cell_px = max(_CELL_PX, math.ceil(math.sqrt(min_cell_area)))
        self._shape = (bottom - top) // self._cell_px + 1, (right - left) // self._cell_px + 1
        land, waters = (
            _rasterise_polygons(polygons, (left, top), self._cell_px, self._shape)
            for polygons in (polygons_px, waters_px)
        )
        self.is_all_land = bool(land.all())
        self._banks, self._inland = np.zeros((2, *self._shape), bool)
        # Both masks are false in the open sea, which is most of a scene.
        x, y, width, height = cv2.boundingRect((land | waters).view(np.uint8))
        margin = math.ceil(max(_BANK_M / pixel_m, _INLAND_PX) / self._cell_px) + 4
        window = np.s_[
            max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin
        ]
        self._banks[window] = self._find_banks(land[window], waters[window])
        self._inland[window] = ~self._dilate_mask(~land[window], _INLAND_PX)

    def _find_banks(self, land: Bools, waters: Bools) -> Bools:
        """Return the cells near inland water, where the image overrides the map."""
        if not waters.any():
            return waters
        # The marine coastline is accurate, so segmentation does not override it.
        sea = ~land & ~self._dilate_mask(waters, 2 * self._cell_px)
        banks = self._dilate_mask(waters, _BANK_M / self._pixel_m)
        banks &= ~self._dilate_mask(sea, _INLAND_PX)
        return banks & (land | waters & self._dilate_mask(land, _SHALLOWS_M / self._pixel_m))

    @classmethod
    def from_scene(
        cls, georeference: Georeference, bounds_xyxy: Bounds, polygons_deg: Array | None = None
    ) -> LandMask:
        """Build the mask from `polygons_deg`, or else from the global coastline."""
        pixel_m = min(
            georeference.compute_pixel_size_m(*boxes.get_centres_xy(np.array(bounds_xyxy, float)))
        )
        waters_deg = np.empty(0, object)
        if polygons_deg is None:
            bounds_deg = compute_footprint_deg(georeference, bounds_xyxy).bounds
            polygons_deg, waters_deg = query_land(*bounds_deg), query_inland_waters(*bounds_deg)
        land, waters = (
            project_polygons(p, georeference, bounds_xyxy) for p in (polygons_deg, waters_deg)
        )
        return cls(land, waters, bounds_xyxy, pixel_m)

    def rasterise_land(self, xyxy: Bounds, step_px: int) -> Bools | None:
        """Return reliably mapped land on cells of `step_px`; None if no polygon reaches the box."""
        indices = self._tree.query(shapely.box(*xyxy))
        polygons = shapely.clip_by_rect(self.polygons_px[indices], *boxes.pad_boxes(xyxy, step_px))
        if not len(polygons := extract_polygons(polygons)):
            return None
        left, top, right, bottom = xyxy
        rows, columns = np.arange(top, bottom, step_px), np.arange(left, right, step_px)
        land = _rasterise_polygons(polygons, (left, top), step_px, (len(rows), len(columns)))
        return land & ~self._sample_mask(self._banks, rows, columns)

    def _dilate_mask(self, cells: Bools, radius_px: float) -> Bools:
        side = 2 * math.ceil(radius_px / self._cell_px) + 1
        kernel = np.ones((side, side), np.uint8)
        return cv2.dilate(cells.view(np.uint8), kernel).view(bool)

    def _sample_mask(self, cells: Bools, rows: Array, cols: Array) -> Bools:
        """Sample `cells` on a grid of ascending pixel coordinates, replicating the border."""
        left, top = self._origin_xy
        row_indices = np.minimum(np.maximum(rows - top, 0) // self._cell_px, len(cells) - 1)
        first, last = int(row_indices[0]), int(row_indices[-1])
        column_indices = (cols - left).astype(int) // self._cell_px
        selected = cells[first : last + 1].take(column_indices, axis=1, mode="clip")
        return selected[row_indices.astype(int) - first]

    def compute_inland_mask(
        self, rows: Array, cols: Array, brightness: Array, step_px: int = 1
    ) -> Bools:
        """Return which nodes of a grid over `brightness` have no water within about 32 px.

        `brightness` has a sample per `step_px` pixels.
        """
        inland = self._sample_mask(self._inland, rows, cols)
        if (
            inland.any()
            and (uncertain := inland & self._sample_mask(self._banks, rows, cols)).any()
        ):
            water = _segment_water(brightness, step_px * self._pixel_m).astype(np.float32)
            fraction = cv2.resize(water, inland.shape[::-1], interpolation=cv2.INTER_AREA)
            inland &= ~(uncertain & (cv2.blur(fraction, (3, 3)) > 0.15))
        return inland

    def may_contain_water(self, xyxy: Bounds) -> bool:
        """Return False only if `compute_inland_mask` is true throughout a box, for any pixels."""
        left, top, right, bottom = (
            min(max((edge - origin) // self._cell_px, 0), size - 1)
            for edge, origin, size in zip(
                xyxy, 2 * self._origin_xy, 2 * self._shape[::-1], strict=True
            )
        )
        window = np.s_[top : bottom + 1, left : right + 1]
        return bool(self._banks[window].any() or not self._inland[window].all())

    def contains_pixels(self, xy: Floats) -> Bools:
        point, polygon = self._tree.query(shapely.points(xy))
        inside = shapely.intersects_xy(self.polygons_px[polygon], *xy[point].T)
        return np.isin(np.arange(len(xy)), point[inside])

    def compute_water_mask(self, xyxy: Floats, overview: Overview) -> Bools:
        on_water = ~find_shoreline_features(xyxy, self._tree, self._pixel_m)
        for index, (x, y) in enumerate(boxes.get_centres_xy(xyxy)[:, :, None]):
            if self._sample_mask(self._banks, y, x).item():
                # Overriding the map requires stronger evidence than confirming it.
                min_fraction = 0.1 if on_water[index] else 0.5
                on_water[index] = self._compute_water_fraction(xyxy[index], overview) > min_fraction
        return on_water

    def _compute_water_fraction(self, xyxy: Floats, overview: Overview) -> float:
        origin, step = np.array([overview.left, overview.top]), overview.step_px
        centre = (boxes.get_centres_xy(xyxy) - origin) / step
        radius = _CONTEXT_RADIUS_M / self._pixel_m / step
        first, last = np.maximum(centre - radius, 0).astype(int), (centre + radius + 1).astype(int)
        means = overview.mean[first[1] : last[1], first[0] : last[0]]
        if not means.size:
            return 0.0
        water = _segment_water(means, step * self._pixel_m)
        col, row = ((centre - first) * water.shape[::-1] / means.shape[::-1]).astype(int)
        return float(water[max(row - 2, 0) : row + 3, max(col - 2, 0) : col + 3].mean())


def _rasterise_polygons(
    polygons_px: Array, origin_xy: tuple[int, int], cell_px: int, shape: tuple[int, int]
) -> Bools:
    cells = np.zeros(shape, np.uint8)
    polygons_px = polygons_px[shapely.area(polygons_px) > cell_px**2]
    if len(polygons_px):
        _, xy, (ring_offsets, polygon_offsets) = shapely.to_ragged_array(polygons_px)
        vertices = (((xy - origin_xy) / cell_px - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        rings = [vertices[start:stop] for start, stop in pairwise(ring_offsets.tolist())]
        # One call for all the rings would cancel out the overlaps of polygons.
        for start, stop in pairwise(polygon_offsets.tolist()):
            cv2.fillPoly(cells, rings[start:stop], 1, shift=_SUBPIXEL_BITS)
    return cells.view(bool)


def _segment_water(brightness: Array, pixel_m: float) -> Bools:
    """Return which cells of about 80 m are much darker than the land, or homogeneous."""
    size = [
        max(round(side * min(pixel_m / _SEGMENTATION_CELL_M, 1)), 1)
        for side in brightness.shape[::-1]
    ]
    means = cv2.resize(brightness, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    median = cv2.medianBlur(means, 3)  # removes ships
    has_data = median > 0
    if not has_data.any():
        return has_data
    values = np.sort(median[has_data])  # several times as fast as `np.quantile`
    dark = median < _DARK_RATIO * values[len(values) * 3 // 4]
    window = (_HOMOGENEITY_CELLS, _HOMOGENEITY_CELLS)
    mean = cv2.blur(median, window)
    homogeneous = cv2.sqrBoxFilter(median, -1, window) < mean**2 * (1 + _MAX_VARIATION**2)
    homogeneous = cv2.dilate(homogeneous.view(np.uint8), np.ones(window, np.uint8)).view(bool)
    return has_data & (dark | homogeneous)
