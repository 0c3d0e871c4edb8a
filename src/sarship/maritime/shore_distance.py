"""Classification of detections as shoreline features, and distance to the nearest land."""

import numpy as np
import shapely
from pyproj import Transformer

from sarship.core import boxes
from sarship.core.arrays import Array, Bools, Floats
from sarship.geo.geodesy import WGS84, wrap_longitude
from sarship.maritime.coastline import query_land

# The coastline is simplified by up to about 55 m, so it can run through a ship at a quay.
_BERTH_TOLERANCE_M = 30
_MIN_BERTHED_LENGTH_M = 80  # a smaller detection on mapped land is usually a building or a rock
_MIN_QUAY_WIDTH_M = 70
_BREAKWATER_TOLERANCE_M = 10
_ISLET_MARGIN_M, _ISLET_IOU = 20, 0.25
_CONTEXT_MARGIN_M = 200
_DEGREE_M = 110_500  # a lower bound for one degree of latitude
_INITIAL_RADIUS_M, _MAX_RADIUS_M = 20e3, 4e6  # no sea is 2,700 km from land


def find_shoreline_features(xyxy: Floats, land_px: shapely.STRtree, pixel_m: float) -> Bools:
    """Return which boxes are on land, or are an islet, a pier or a breakwater."""
    is_shoreline = np.zeros(len(xyxy), bool)
    padded = shapely.box(*boxes.pad_boxes(xyxy, _ISLET_MARGIN_M / pixel_m).T)
    for index in np.unique(land_px.query(padded, "intersects")[0]):
        context_xyxy = boxes.pad_boxes(xyxy[index], _CONTEXT_MARGIN_M / pixel_m)
        polygons = land_px.geometries[land_px.query(shapely.box(*context_xyxy))]
        land = shapely.union_all(shapely.make_valid(shapely.clip_by_rect(polygons, *context_xyxy)))
        is_shoreline[index] = _is_shoreline_feature(
            xyxy[index] * pixel_m, shapely.transform(land, np.full(2, pixel_m).__mul__)
        )
    return is_shoreline


def _is_shoreline_feature(box_m: Floats, land_m: shapely.Geometry) -> bool:
    parts_xyxy = boxes.pad_boxes(shapely.bounds(shapely.get_parts(land_m)), _ISLET_MARGIN_M)
    matches_part = (boxes.compute_iou(parts_xyxy, box_m) > _ISLET_IOU).any()
    if matches_part and land_m.area < 4 * boxes.compute_areas(box_m):
        return True
    centre = shapely.points(boxes.get_centres_xy(box_m))
    if land_m.distance(centre) > _BREAKWATER_TOLERANCE_M:
        return False
    # A detection on narrow land is the breakwater itself; on a wide quay it may be a moored ship.
    core = land_m.buffer(-_MIN_QUAY_WIDTH_M / 2)
    if core.is_empty or core.distance(centre) > _MIN_QUAY_WIDTH_M:
        return True
    box = shapely.box(*box_m)
    is_long = boxes.get_sizes_wh(box_m).max() >= _MIN_BERTHED_LENGTH_M
    is_deep = land_m.buffer(-_BERTH_TOLERANCE_M * is_long).contains(centre)
    return bool(is_deep or box.intersection(land_m).area > 0.7 * box.area)


def compute_shore_distances_m(lon: Floats, lat: Floats, custom_land_deg: Array | None) -> Floats:
    """Return distances to the nearest of `custom_land_deg`, or else of the global coastline."""
    distances_m = np.full(len(lon), np.inf)
    lon = wrap_longitude(lon, lon[0])
    if custom_land_deg is not None:
        return _measure_distances_m(lon, lat, shapely.segmentize(custom_land_deg, 0.05))
    radius_m, unresolved = _INITIAL_RADIUS_M, np.ones(len(lon), bool)
    while unresolved.any() and radius_m < _MAX_RADIUS_M:
        radii_m = np.minimum(distances_m[unresolved] * 1.001, radius_m)
        land = query_land(*_compute_search_box(lon[unresolved], lat[unresolved], radii_m))
        if len(land):
            distances_m[unresolved] = _measure_distances_m(lon[unresolved], lat[unresolved], land)
        unresolved = distances_m > radius_m
        # The distances found so far bound the next search radius.
        radius_m = min(3 * radius_m, distances_m.max() * 1.001) if len(land) else 1.5 * radius_m
    return distances_m


def _compute_search_box(
    lon: Floats, lat: Floats, radius_m: Floats
) -> tuple[float, float, float, float]:
    radius_deg = radius_m / _DEGREE_M
    poleward_deg = np.minimum(np.abs(lat) + radius_deg, 89.9)
    across_deg = np.minimum(radius_deg / np.cos(np.radians(poleward_deg)), 180)
    west, south = (lon - across_deg).min(), float((lat - radius_deg).min())
    return west, south, (lon + across_deg).max(), float((lat + radius_deg).max())


def _measure_distances_m(lon: Floats, lat: Floats, land_deg: Array) -> Floats:
    """Find the nearest point on a local plane, and measure its distance on the ellipsoid."""
    plane = Transformer.from_pipeline(
        f"+proj=stere +lon_0={lon.mean()} +lat_0={lat.mean()} +ellps=WGS84"
    )
    land = shapely.transform(land_deg, plane.transform, interleaved=False)
    ships = shapely.points(*plane.transform(lon, lat))
    lines = shapely.shortest_line(
        ships, land[shapely.STRtree(land, node_capacity=4).nearest(ships)]
    )
    east, north = shapely.get_coordinates(lines)[1::2].T
    return WGS84.inv(lon, lat, *plane.transform(east, north, direction="INVERSE"))[2]
