"""Azimuth ambiguities: attenuated, defocused replicas of bright targets, displaced in azimuth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import cv2
import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Bools, Floats
from sarship.geo.acquisition import ViewingGeometry
from sarship.geo.geodesy import WGS84
from sarship.geo.georeference import Georeference
from sarship.geo.neighbours import NeighbourPairs, collect_neighbour_pairs
from sarship.geo.nominal_geometry import IW_SUBSWATHS, estimate_track_directions_deg
from sarship.inference.preprocessing import estimate_clutter_level
from sarship.maritime.dimensions import crop_chip
from sarship.readers.chips import Chip, Overview

_ORDERS = (-2, -1, 1, 2)
# Tolerances of the predicted source position. In range, TOPS beam steering shifts an ambiguity by
# up to three times its mean shift of 25 m, per order.
_ALONG_M, _ACROSS_M = 200.0, 75.0

# Minimum source-to-ambiguity ratio, and increments for cases with weaker evidence.
_MIN_RATIO_DB = 15.0
_SHARP_DB = 5.0
_UNDETECTED_SOURCE_DB = 5.0
_SECOND_ORDER_DB = 10.0

# A focused point has 1 to 2% of its peak power at these azimuth offsets; an ambiguity has more.
_DEFOCUS_OFFSETS_M = (-40.0, -30.0, 30.0, 40.0)
_DEFOCUS_POWER_RATIO = 0.1
# An ambiguity is no wider in range than its source, within this tolerance for box margins.
_WIDTH_TOLERANCE_M = 40.0
# Other scatterers within this distance of the source must have ambiguities too, within 6 dB.
_NEIGHBOUR_RADIUS_M = 600.0
_NEIGHBOUR_TOLERANCE = 2.0

# For inputs without an orbit, which are assumed to be Sentinel-1 IW unless their pixels are finer.
_MIN_IW_PIXEL_M = 4.5
_NOMINAL_MIN_RATIO_DB = 20.0
_NOMINAL_TRACK_ERROR_DEG, _SUBSWATH_HALF_WIDTH_DEG = 0.3, 0.4
_MIN_OFFSET_M, _MAX_OFFSET_M = IW_SUBSWATHS[1].min_ambiguity_m, IW_SUBSWATHS[2].max_ambiguity_m
_SAME_OFFSET_M = 150.0
_MAX_CHANCE_PROBABILITY = 0.1


def find_azimuth_ambiguities(
    xyxy: Floats, chips: Sequence[Chip], overview: Overview, georeference: Georeference
) -> Bools:
    """Return which detections are ambiguities of a ship, of land or of another scatterer.

    If `georeference` has no viewing geometry, only ambiguities of other detections are found.
    """
    ambiguities = np.zeros(len(xyxy), bool)
    if not len(xyxy):
        return ambiguities
    peaks_xy = np.array([_find_peak_xy(chip, box) for chip, box in zip(chips, xyxy, strict=True)])
    axes_m = georeference.compute_ground_axes_m(*peaks_xy.T)
    cells = _Raster(overview.peak, (overview.left, overview.top), overview.step_px)

    def build_targets(track_deg: Floats) -> list[_Target]:
        sin, cos = np.sin(np.radians(track_deg)), np.cos(np.radians(track_deg))
        frames = np.linalg.solve(axes_m, np.transpose([[sin, cos], [cos, -sin]], (2, 0, 1)))
        return [_Target(*row, cells) for row in zip(xyxy, chips, peaks_xy, frames, strict=True)]

    viewing = georeference.compute_viewing_geometry(*peaks_xy.T)
    if viewing is None:
        if np.abs(np.linalg.det(axes_m[0])) >= _MIN_IW_PIXEL_M**2:
            lonlat = np.column_stack(georeference.convert_to_lonlat(*peaks_xy.T))
            passes = enumerate(estimate_track_directions_deg(lonlat[:, 1]))
            matches = [_match_nominal_pass(build_targets(track), lonlat, n) for n, track in passes]
            ambiguities[max(matches, key=len)] = True
        return ambiguities
    candidates = build_targets(viewing.track_deg)
    for order in _ORDERS:
        sources_xy = _predict_sources_xy(georeference, viewing, peaks_xy, order)
        for n, (candidate, source_xy) in enumerate(zip(candidates, sources_xy, strict=True)):
            ambiguities[n] = ambiguities[n] or _is_ambiguity(
                candidate, source_xy, abs(order), candidates, xyxy
            )
    return ambiguities


@dataclass(frozen=True)
class _Raster:
    values: Array
    origin_xy: tuple[int, int]
    step_px: int = 1

    def sample_values(self, xy: Floats) -> Floats:
        """Return the values at scene coordinates; 0 outside the raster and for no-data."""
        cols, rows = np.moveaxis((xy - self.origin_xy) // self.step_px, -1, 0).astype(int)
        height, width = self.values.shape
        inside = (cols >= 0) & (cols < width) & (rows >= 0) & (rows < height)
        return np.fmax(self.values[rows % height, cols % width] * inside, 0)

    def get_local_maximum(self, xy: Floats, radius_px: float) -> float:
        """Return the maximum in an axis-aligned square."""
        x, y = xy[0] - self.origin_xy[0], xy[1] - self.origin_xy[1]
        left, right, top, bottom = (
            max(math.floor((middle + side * radius_px) / self.step_px) + (side > 0), 0)
            for middle in (x, y)
            for side in (-1, 1)
        )
        return float(self.values[top:bottom, left:right].max(initial=0))

    def build_grid(self, xy: Floats, frame: Floats, along_m: float, across_m: float) -> Floats:
        """Return points of shape (along, across, 2) in a rectangle, at least one per cell."""
        steps_per_m = 1.5 * np.hypot(*frame) / self.step_px
        along, across = (
            np.linspace(-radius_m, radius_m, 2 * math.ceil(radius_m * steps) + 1)[:, None]
            * direction
            for radius_m, steps, direction in zip(
                (along_m, across_m), steps_per_m, frame.T, strict=True
            )
        )
        return xy + along[:, None] + across


@dataclass
class _Target:
    xyxy: Floats
    chip: Chip
    peak_xy: Floats
    #: Maps metres (azimuth, ground range) to a pixel step (x, y).
    frame: Floats
    #: The overview's peaks, which are not calibrated like the chip.
    cells: _Raster

    @cached_property
    def pixels(self) -> _Raster:
        return _Raster(self.chip.amplitude, (self.chip.left, self.chip.top))

    @cached_property
    def px_per_m(self) -> float:
        return float(np.hypot(*self.frame).max())

    @cached_property
    def cell_peak(self) -> float:
        return self.cells.get_local_maximum(self.peak_xy, 1)

    @cached_property
    def across_m(self) -> float:
        return float(np.abs(np.linalg.inv(self.frame)[1]) @ boxes.get_sizes_wh(self.xyxy))

    @cached_property
    def peak(self) -> float:
        return float(self.pixels.sample_values(self.peak_xy))

    @cached_property
    def is_sharp(self) -> bool:
        # Scale the offsets for coarse pixels, where a point target spans more metres.
        offsets_m = np.multiply(_DEFOCUS_OFFSETS_M, max(1, 1 / (20 * self.px_per_m)))
        points_xy = self.peak_xy + np.outer([0, *offsets_m], self.frame[:, 0])
        excess = (
            self.pixels.sample_values(points_xy) ** 2
            - estimate_clutter_level(self.chip.amplitude) ** 2
        )
        return bool(excess[1:].mean() < _DEFOCUS_POWER_RATIO * excess[0])


def _find_peak_xy(chip: Chip, xyxy: Floats) -> tuple[float, float]:
    inside, top, left = crop_chip(chip, xyxy)
    row, col = divmod(int(np.fmax(inside, 0).argmax()), inside.shape[1])
    return left + col + 0.5, top + row + 0.5


def _predict_sources_xy(
    georeference: Georeference, viewing: ViewingGeometry, xy: Floats, order: int
) -> Floats:
    """Return the position of a source whose ambiguity of `order` falls on each of `xy`."""
    along_m = order * viewing.ambiguity_m
    # Ambiguous returns are squinted, so they appear at a slightly greater range than the source.
    beyond_m = along_m**2 / (2 * viewing.slant_range_m * np.sin(np.radians(viewing.incidence_deg)))
    bearing_deg = viewing.track_deg + np.degrees(np.arctan2(-beyond_m, along_m))
    lon, lat, _ = WGS84.fwd(*georeference.convert_to_lonlat(*xy.T), bearing_deg, np.abs(along_m))
    return np.column_stack(georeference.convert_to_pixels(lon, lat))


def _is_ambiguity(
    candidate: _Target, source_xy: Floats, order: int, ships: Sequence[_Target], ships_xyxy: Floats
) -> bool:
    cells, across_m = candidate.cells, order * _ACROSS_M
    min_ratio_db = _MIN_RATIO_DB + _SECOND_ORDER_DB * (order - 1)
    radius_px = math.hypot(_ALONG_M, across_m) * candidate.px_per_m
    if not _exceeds_ratio(
        cells.get_local_maximum(source_xy, radius_px), candidate.cell_peak, min_ratio_db
    ):
        return False  # the common case, hence this cheap test first
    points_xy = cells.build_grid(source_xy, candidate.frame, _ALONG_M, across_m).reshape(-1, 2)
    peaks = cells.sample_values(points_xy)
    peak_cell_xyxy = (
        np.tile(points_xy[peaks.argmax()], 2) + np.array([-1, -1, 1, 1]) * cells.step_px
    )
    sources = list(compress(ships, boxes.compute_intersections(ships_xyxy, peak_cell_xyxy) > 0))
    if sources:
        return any(
            _is_ship_ambiguity(candidate, ship, source_xy, across_m, min_ratio_db)
            for ship in sources
        )
    # Near a town, most ships have a much brighter scatterer at the ambiguity offset by chance.
    return (
        _exceeds_ratio(
            float(peaks.max()), candidate.cell_peak, min_ratio_db + _UNDETECTED_SOURCE_DB
        )
        and not candidate.is_sharp
        and _has_consistent_neighbours(
            candidate, source_xy, across_m, candidate.cell_peak / float(peaks.max())
        )
    )


def _is_ship_ambiguity(
    candidate: _Target, ship: _Target, source_xy: Floats, across_m: float, min_ratio_db: float
) -> bool:
    """Test against a detected source, whose chip is more precise than the overview."""
    in_line = ship.pixels.sample_values(
        ship.pixels.build_grid(source_xy, candidate.frame, _ALONG_M, across_m)
    )
    min_ratio_db += _SHARP_DB * candidate.is_sharp
    return candidate.across_m < ship.across_m + _WIDTH_TOLERANCE_M and _exceeds_ratio(
        float(in_line.max()), candidate.peak, min_ratio_db
    )


def _has_consistent_neighbours(
    candidate: _Target, source_xy: Floats, across_m: float, ratio: float
) -> bool:
    """Test that the source's neighbours have ambiguities at the same amplitude `ratio`."""
    cells = candidate.cells
    sources, ambiguities = (
        cells.sample_values(
            cells.build_grid(xy, candidate.frame, along_m, _NEIGHBOUR_RADIUS_M)
        ).max(axis=0)
        for xy, along_m in ((source_xy, _ALONG_M), (candidate.peak_xy, 2 * _ALONG_M))
    )
    shift = math.ceil(across_m / _NEIGHBOUR_RADIUS_M * len(ambiguities) / 2) + 1
    ambiguities = cv2.dilate(
        ambiguities[None].astype(np.float32), np.ones((1, 2 * shift + 1), np.uint8)
    )[0]
    return not ((ratio * sources > _NEIGHBOUR_TOLERANCE * ambiguities) & (ambiguities > 0)).any()


def _match_nominal_pass(targets: Sequence[_Target], lonlat: Floats, direction: int) -> list[int]:
    """Return the ambiguities of an ascending (0) or a descending (1) pass of unknown position.

    The offset is only known to 1.6 km, so a small ship may lie there by chance. The pairs at the
    same distance but at any bearing estimate how often, and a match must be significant.
    """
    pairs = _find_faint_bright_pairs(targets, lonlat)
    indices, offsets_m = pairs.indices, pairs.distances_m
    across_m, tolerances_m = _measure_track_deviations_m(pairs, lonlat[indices, 1], direction)
    tolerances_m += [targets[n].across_m / 4 for n in pairs.other_indices]
    in_line = across_m <= tolerances_m
    chances = 2 * tolerances_m / (np.pi * offsets_m)  # of a random bearing, ahead or behind
    is_sharp = np.array([targets[n].is_sharp for n in indices], bool)
    window_count = (_MAX_OFFSET_M - _MIN_OFFSET_M) / (2 * _SAME_OFFSET_M)
    ambiguities = set()
    for n in np.flatnonzero(in_line):
        is_similar = in_line & (np.abs(offsets_m - offsets_m[n]) <= _SAME_OFFSET_M)
        # A sharp target alone is never enough: it is far more often a boat than an ambiguity.
        for population, min_count in ((np.ones_like(is_sharp), 2), (~is_sharp, 1)):
            count = len(set(indices[is_similar & population]))
            if population[n] and count >= min_count:
                mean = chances[population].sum() / window_count
                log_probability = count * math.log(mean) - math.lgamma(count + 1)  # Poisson bound
                if log_probability < math.log(_MAX_CHANCE_PROBABILITY / (2 * window_count)):
                    ambiguities.add(int(indices[n]))
    return sorted(ambiguities)


def _find_faint_bright_pairs(targets: Sequence[_Target], lonlat: Floats) -> NeighbourPairs:
    """Return the (candidate, source) pairs that pass every test except that of the bearing."""
    pairs = collect_neighbour_pairs(lonlat, lonlat, _MAX_OFFSET_M)
    peaks = np.array([target.peak for target in targets])
    min_peaks = peaks[pairs.indices] * 10 ** (_NOMINAL_MIN_RATIO_DB / 20)
    is_possible = (peaks[pairs.other_indices] >= min_peaks) & (pairs.distances_m >= _MIN_OFFSET_M)
    pairs = pairs.select_pairs(np.flatnonzero(is_possible))
    excess_m = [targets[a].across_m - targets[b].across_m for a, b in zip(*pairs[:2], strict=True)]
    return pairs.select_pairs(np.flatnonzero(np.less(excess_m, _WIDTH_TOLERANCE_M)))


def _measure_track_deviations_m(
    pairs: NeighbourPairs, lat: Floats, direction: int
) -> tuple[Floats, Floats]:
    """Return each pair's distance from the track that its offset implies, and the tolerance."""
    offsets_m, track = pairs.distances_m, np.zeros(len(lat))
    for subswath in IW_SUBSWATHS:
        inside = (offsets_m >= subswath.min_ambiguity_m) & (offsets_m <= subswath.max_ambiguity_m)
        track_deg = estimate_track_directions_deg(lat[inside], subswath.offset_deg)[direction]
        track[inside] = np.radians(track_deg)
    convergence_deg = _SUBSWATH_HALF_WIDTH_DEG * np.abs(np.tan(np.radians(lat)))
    tolerances_m = _ACROSS_M + offsets_m * np.radians(_NOMINAL_TRACK_ERROR_DEG + convergence_deg)
    return np.abs(pairs.east_m * np.cos(track) - pairs.north_m * np.sin(track)), tolerances_m


def _exceeds_ratio(source: float, candidate: float, min_ratio_db: float) -> bool:
    return bool(source >= candidate * 10 ** (min_ratio_db / 20) > 0)
