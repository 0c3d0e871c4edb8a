"""A scene's land polygons, simplified to a vertex budget for display."""

from itertools import compress, count, pairwise
from typing import NamedTuple

import numpy as np
import shapely

from sarship.core.arrays import Array
from sarship.geo.polygons import extract_polygons

_MIN_TOLERANCE_PX = 0.75
_MAX_EDGE_PX = 512  # the browser warps the vertices only, so long edges need subdividing


class CoastRing(NamedTuple):
    #: Alternating x and y of the vertices, delta-encoded to keep the JSON short.
    deltas_px: list[int]
    #: Indices of the edges that are not coastline: the scene border, and cuts between polygons.
    inland_edges: list[int]


def build_coast_rings(
    land_px: Array | None, height: int, width: int, max_vertices: int
) -> list[CoastRing]:
    if land_px is None:
        return []
    land = extract_polygons(shapely.clip_by_rect(land_px, 0, 0, width, height))
    land, tolerance_px = _simplify_land(land, max_vertices)
    if not len(land):
        return []
    land = shapely.orient_polygons(shapely.segmentize(land, _MAX_EDGE_PX))
    xy, ring_indices = shapely.get_coordinates(shapely.get_rings(land), return_index=True)
    inland = _find_inland_edges(xy, land, tolerance_px, (width, height))
    starts = np.flatnonzero(np.diff(ring_indices, prepend=-1))
    vertices = np.rint(xy).astype(int)
    deltas = np.diff(vertices, axis=0, prepend=0)
    deltas[starts] = vertices[starts]
    values, flags = deltas.ravel().tolist(), inland.tolist()
    return [
        CoastRing(values[2 * start : 2 * end], list(compress(count(), flags[start : end - 1])))
        for start, end in pairwise([*starts.tolist(), len(xy)])
    ]


def _simplify_land(land: Array, max_vertices: int) -> tuple[Array, float]:
    tolerance_px = _MIN_TOLERANCE_PX
    while True:
        land = extract_polygons(shapely.simplify(land, tolerance_px, preserve_topology=False))
        if shapely.get_num_coordinates(land).sum() <= max_vertices:
            return land, tolerance_px
        tolerance_px *= 2


def _find_inland_edges(
    xy: Array, land: Array, tolerance_px: float, size_px: tuple[int, int]
) -> Array:
    """Flag each edge with no water on its outer side. Much faster than a polygon union."""
    edges_xy = np.roll(xy, -1, axis=0) - xy
    length_px = np.maximum(np.hypot(*edges_xy.T), 1e-9)[:, None]
    # Simplification can move each side of a long cut by twice `tolerance_px`.
    offset_px = np.clip(length_px / 8, 2 * tolerance_px, 5 * tolerance_px)
    probes = xy + edges_xy / 2 + edges_xy[:, ::-1] * (1, -1) * offset_px / length_px
    inland = ((probes < 0) | (probes > size_px)).any(axis=1)
    inland[shapely.STRtree(shapely.points(probes)).query(land, "contains")[1]] = True
    return inland
