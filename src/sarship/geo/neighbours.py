"""Neighbour search on a sphere, valid across the antimeridian and at the poles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from sarship.core.arrays import Array, Floats, Ints

#: The mean radius. Distances on this sphere are within 0.6% of the ellipsoid's.
EARTH_RADIUS_M = 6.371e6

_CHUNK_SIZE = 256


class NeighbourPairs(NamedTuple):
    """Index pairs, with the offset from the query point to the other point."""

    indices: Ints
    other_indices: Ints
    east_m: Floats
    north_m: Floats

    @property
    def distances_m(self) -> Floats:
        return np.hypot(self.east_m, self.north_m)

    def select_pairs(self, indices: Ints) -> NeighbourPairs:
        columns: list[Array] = [column[indices] for column in self]
        return NeighbourPairs(*columns)


def find_neighbour_pairs(
    lonlat: Floats, other_lonlat: Floats, radius_m: Floats | float
) -> Iterator[NeighbourPairs]:
    """Yield the pairs whose chord is at most `radius_m`, a scalar or one value per query point.

    Pairs come in chunks of ascending `indices`, since n coincident points make n squared pairs.
    """
    if not len(lonlat) or not len(other_lonlat):
        return
    points_m, others_m = _convert_to_cartesian_m(lonlat), _convert_to_cartesian_m(other_lonlat)
    radii_m = np.broadcast_to(radius_m, len(lonlat))
    # STRtree is 2-D. Orthogonal projection only shortens distances, least on the principal plane.
    plane = np.linalg.eigh(np.cov(np.vstack([points_m, others_m]).T))[1][:, 1:]
    tree = shapely.STRtree(shapely.points(others_m @ plane))
    lon = np.radians(lonlat[:, 0])
    east = np.column_stack([-np.sin(lon), np.cos(lon), np.zeros(len(lon))])
    axes = east, np.cross(points_m / EARTH_RADIUS_M, east)
    for start in range(0, len(lonlat), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        xy, radii = (points_m[chunk] @ plane).T, radii_m[chunk]
        indices, others = tree.query(shapely.box(*(xy - radii), *(xy + radii)))
        indices += start
        chords_m = others_m[others] - points_m[indices]
        is_near = np.vecdot(chords_m, chords_m) <= radii_m[indices] ** 2
        indices, others, chords_m = indices[is_near], others[is_near], chords_m[is_near]
        yield NeighbourPairs(indices, others, *(np.vecdot(chords_m, a[indices]) for a in axes))


def collect_neighbour_pairs(
    lonlat: Floats, other_lonlat: Floats, radius_m: Floats | float
) -> NeighbourPairs:
    """Return all pairs of `find_neighbour_pairs` at once, in ascending order of distance."""
    empty = NeighbourPairs(*np.zeros((2, 0), np.int64), *np.zeros((2, 0)))
    chunks = find_neighbour_pairs(lonlat, other_lonlat, radius_m)
    pairs = NeighbourPairs(*map(np.concatenate, zip(empty, *chunks, strict=True)))
    return pairs.select_pairs(np.argsort(pairs.distances_m, kind="stable"))


def find_neighbours(lonlat: Floats, other_lonlat: Floats, radius_m: Floats | float) -> list[Ints]:
    """For each query point, the ascending indices of `other_lonlat` within `radius_m` of it."""
    neighbours: list[Ints] = [np.zeros(0, np.int64)] * len(lonlat)
    for pairs in find_neighbour_pairs(lonlat, other_lonlat, radius_m):
        indices, starts = np.unique(pairs.indices, return_index=True)
        for index, others in zip(indices, np.split(pairs.other_indices, starts)[1:], strict=True):
            neighbours[index] = np.sort(others)
    return neighbours


def find_nearest_neighbours(lonlat: Floats) -> Ints:
    """For each of two or more points, the index of the nearest other one, at any distance."""
    points_m = _convert_to_cartesian_m(lonlat)
    nearest = np.zeros(len(lonlat), np.int64)
    for start in range(0, len(lonlat), _CHUNK_SIZE):
        products = points_m[start : start + _CHUNK_SIZE] @ points_m.T
        np.fill_diagonal(products[:, start:], -np.inf)
        nearest[start : start + _CHUNK_SIZE] = products.argmax(axis=1)
    return nearest


def _convert_to_cartesian_m(lonlat: Floats) -> Floats:
    lon, lat = np.radians(lonlat).T
    axes = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    return EARTH_RADIUS_M * np.column_stack(axes)
