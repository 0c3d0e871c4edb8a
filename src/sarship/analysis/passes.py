"""Satellite passes: grouping of inputs, duplicates between frames, and distances between ships."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from sarship.analysis.coverage import decode_footprints
from sarship.core.arrays import Bools, Floats, Ints
from sarship.core.records import Detection, SearchedImage, UndetectedVessel
from sarship.geo.geodesy import WGS84
from sarship.geo.neighbours import collect_neighbour_pairs, find_nearest_neighbours

_SAME_PASS_S = 1800  # the next orbit is 98 minutes later
_ADJACENT_FRAME_S = 120  # a frame lasts 25 s in IW and 60 s in EW
_REPEAT_S, _REPEAT_IOU = 5, 0.9
_DUPLICATE_M = 50.0


@dataclass(frozen=True)
class Pass:
    time_s: float
    images: Sequence[SearchedImage]
    #: Of the rows from those images that have a position.
    row_indices: Ints

    @cached_property
    def _footprint(self) -> shapely.Geometry:
        return decode_footprints(image.footprint_wkb for image in self.images)

    def contains_positions(self, lonlat: Floats) -> Bools:
        return shapely.intersects_xy(self._footprint, *lonlat.T)


def get_columns(rows: Sequence[Detection], *names: str) -> Floats:
    """Return shape (rows, names). None becomes NaN, which fails every comparison."""
    return np.array([[getattr(row, name) for row in rows] for name in names], float).T


def group_passes(
    rows: Sequence[Detection], images: Sequence[SearchedImage], *, separates_repeats: bool = True
) -> list[Pass]:
    """Group the dated images into passes, in chronological order.

    With `separates_repeats`, an image with the time and footprint of another (the same scene in
    another polarisation or format) goes into a pass of its own, so that it keeps its own rows.
    """
    row_indices = defaultdict(list)
    for index, row in enumerate(rows):
        if row.lon is not None:
            row_indices[row.source].append(index)
    dated = [image for image in images if image.time]
    times_s = np.array([image.time.timestamp() for image in dated if image.time])
    order = np.argsort(times_s, kind="stable")
    passes = []
    for group in np.split(order, np.flatnonzero(np.diff(times_s[order]) > _SAME_PASS_S) + 1):
        ranks = np.zeros(len(group), int)
        if separates_repeats and len(group) > 1:
            ranks = _rank_repeats([dated[n] for n in group], times_s[group])
        for rank in sorted(set(ranks)):
            members = [dated[n] for n in group[ranks == rank]]
            indices = [index for image in members for index in row_indices[image.source]]
            passes.append(Pass(times_s[group[0]], members, np.array(indices, int)))
    return passes


def _rank_repeats(images: Sequence[SearchedImage], times_s: Floats) -> Ints:
    """Return how many earlier images have the time and the footprint of each."""
    footprints = np.array([decode_footprints([image.footprint_wkb]) for image in images])
    later, earlier = shapely.STRtree(footprints).query(footprints)
    selected = (earlier < later) & (np.abs(times_s[later] - times_s[earlier]) < _REPEAT_S)
    later, earlier = later[selected], earlier[selected]
    areas = shapely.area(footprints)
    shared = shapely.area(shapely.intersection(footprints[later], footprints[earlier]))
    is_repeat = shared > _REPEAT_IOU * (areas[later] + areas[earlier] - shared)
    return np.bincount(later[is_repeat], minlength=len(images))


def remove_duplicates(
    rows: Sequence[Detection], images: Sequence[SearchedImage]
) -> list[Detection]:
    """Keep one row of a target that adjacent frames of a pass both detect, or both detect part of.

    The row that is kept is the one matched to AIS, or else the longer, which is not truncated.
    """
    duplicates = set()
    for satellite_pass in group_passes(rows, images):
        if len(satellite_pass.images) > 1:
            indices = satellite_pass.row_indices
            duplicates.update(indices[_find_duplicates([rows[n] for n in indices])].tolist())
    return [row for index, row in enumerate(rows) if index not in duplicates]


def _find_duplicates(rows: Sequence[Detection]) -> Bools:
    lonlat = get_columns(rows, "lon", "lat")
    lengths_m = np.nan_to_num(get_columns(rows, "length_m")[:, 0])
    pairs = collect_neighbour_pairs(lonlat, lonlat, _DUPLICATE_M + lengths_m)
    is_duplicate = np.zeros(len(rows), bool)
    sources = [{row.source} for row in rows]  # that each row stands for

    def get_priority(index: int) -> tuple[bool, float, float]:
        return rows[index].ais_status == "matched", lengths_m[index], rows[index].score

    for first, second, distance_m in zip(*pairs[:2], pairs.distances_m, strict=True):
        a, b = rows[first], rows[second]
        if (
            sources[first].isdisjoint(sources[second])
            and not (is_duplicate[first] or is_duplicate[second])
            and distance_m <= _DUPLICATE_M + (lengths_m[first] + lengths_m[second]) / 2
            and not (a.mmsi and b.mmsi and a.mmsi != b.mmsi)
            and not (a.time and b.time and abs(a.time - b.time).total_seconds() > _ADJACENT_FRAME_S)
        ):
            kept, dropped = sorted((first, second), key=get_priority, reverse=True)
            is_duplicate[dropped] = True
            sources[kept] |= sources[dropped]
    return is_duplicate


def remove_duplicate_vessels(
    undetected: Sequence[UndetectedVessel], rows: Sequence[Detection]
) -> list[UndetectedVessel]:
    """Drop the vessels that an adjacent frame detected, or already lists as undetected."""
    records: dict[int, list[Detection | UndetectedVessel]] = defaultdict(list)
    for row in rows:
        if row.mmsi:
            records[row.mmsi].append(row)
    kept = []
    for vessel in undetected:
        if not any(
            other.source != vessel.source
            and other.time
            and abs(other.time - vessel.time).total_seconds() <= _ADJACENT_FRAME_S
            for other in records[vessel.mmsi]
        ):
            kept.append(vessel)
            records[vessel.mmsi].append(vessel)
    return kept


def assign_nearest_ship_distances(
    rows: Sequence[Detection], images: Sequence[SearchedImage]
) -> list[Detection]:
    """Set each ship's `nearest_ship_m`, within its pass, or within its input if that is undated."""
    group_keys: dict[str, int | str] = {
        image.source: index
        for index, satellite_pass in enumerate(group_passes([], images))
        for image in satellite_pass.images
    }
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        if row.label == "ship" and row.lon is not None:
            groups[group_keys.get(row.source, row.source)].append(index)
    lonlat = get_columns(rows, "lon", "lat")
    distances_m: dict[int, float] = {}
    for indices in groups.values():
        if len(indices) > 1:
            points = lonlat[indices]
            nearest = points[find_nearest_neighbours(points)]
            distances_m.update(
                zip(indices, WGS84.inv(*points.T, *nearest.T)[2].tolist(), strict=True)
            )
    return [
        row
        if row.nearest_ship_m == distances_m.get(n)
        else replace(row, nearest_ship_m=distances_m.get(n))
        for n, row in enumerate(rows)
    ]
