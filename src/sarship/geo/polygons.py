"""Polygon operations, and the projection of polygons between degrees and a scene's pixels."""

from typing import TYPE_CHECKING

import numpy as np
import shapely

from sarship.core.arrays import Array, Floats
from sarship.geo.neighbours import EARTH_RADIUS_M

if TYPE_CHECKING:  # the wheel's build hook imports this module without rasterio
    from sarship.geo.georeference import Georeference

#: Integer pixel coordinates: left, top, right, bottom.
Bounds = tuple[int, int, int, int]

_MARGIN_PX = 64
_MAX_SEGMENT_DEG = 0.02  # a longer edge is measurably curved in the image
_GLOBE = shapely.box(-180, -90, 180, 90)


def extract_polygons(geometries: Array) -> Array:
    """Return the non-empty polygons among `geometries`, including those in collections."""
    parts = shapely.get_parts(geometries)
    while (shapely.get_type_id(parts) > 3).any():
        parts = shapely.get_parts(parts)
    return parts[(shapely.get_type_id(parts) == 3) & ~shapely.is_empty(parts)]


def subtract_polygons(polygons: Array, holes: Array) -> Array:
    """Return the polygons that remain of `polygons` outside `holes`."""
    indices, hole_indices = shapely.STRtree(holes).query(polygons, "intersects")
    differences = []
    for index in np.unique(indices):
        union = shapely.union_all(shapely.make_valid(holes[hole_indices[indices == index]]))
        differences.append(shapely.make_valid(polygons[index]).difference(union))
    # `extract_polygons` copies its input, so the polygons without holes bypass it.
    remainders = extract_polygons(np.array(differences, object))
    return np.concatenate([np.delete(polygons, indices), remainders])


def shift_longitudes(geometries: Array, offset_deg: float) -> Array:
    offset = np.array([offset_deg, 0])
    return shapely.transform(geometries, offset.__add__) if offset_deg else geometries


def repair_polygons(geometries: Array) -> Array:
    """Return valid polygons in degrees. Overlaps are filled, and jumps across 180 are unwrapped."""
    polygons = extract_polygons(geometries)
    west, _, east, _ = shapely.bounds(polygons).T
    for index in np.flatnonzero(east - west > 270):
        shell, *holes = map(_unwrap_ring, shapely.get_rings(polygons[index]))
        polygons[index] = shell.difference(shapely.union_all(holes)) if holes else shell
    return extract_polygons(shapely.make_valid(polygons, method="structure"))


def _unwrap_ring(ring: shapely.Geometry) -> shapely.Geometry:
    """Return the area inside a ring, reading an edge from 179 to -179 as 2 degrees long."""
    lon, lat = shapely.get_coordinates(ring).T
    steps, on_antimeridian = np.diff(lon), np.abs(lon) > 179.999
    is_jump = (np.abs(steps) > 270) & ~(on_antimeridian[1:] & on_antimeridian[:-1])
    if len(lon) > 5 or np.ptp(lat) < 90:  # but a box around most of the globe means just that
        lon[1:] -= 360 * np.cumsum(np.sign(steps) * is_jump)
    if abs(lon[-1] - lon[0]) > 180:  # the ring encloses a pole
        lon, lat = np.r_[lon, lon[-1], lon[0]], np.r_[lat, np.full(2, np.copysign(90, lat.mean()))]
    polygon = shapely.polygons(np.column_stack([lon, lat]))
    return split_at_antimeridian(shapely.make_valid(polygon, method="structure"))


def split_at_antimeridian(area_deg: shapely.Geometry) -> shapely.Geometry:
    """Return a valid area with unwrapped longitudes as one with longitudes from -180 to 180."""
    west, _, east, _ = area_deg.bounds
    if not (west < -180 or east > 180):
        return area_deg
    parts = [shift_longitudes(area_deg, offset_deg) & _GLOBE for offset_deg in (-360, 0, 360)]
    return shapely.union_all(extract_polygons(np.array(parts)))


def merge_polygons(polygons_deg: Array) -> shapely.Geometry:
    """Return the union of valid polygons, with longitudes from -180 to 180."""
    return split_at_antimeridian(shapely.union_all(polygons_deg))


def compute_areas_m2(geometries_deg: Array) -> Floats:
    """Return areas on the sphere, for edges that are straight in longitude and latitude."""

    def project_to_equal_area(lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        return EARTH_RADIUS_M * np.radians(lon), EARTH_RADIUS_M * np.sin(np.radians(lat))

    dense = shapely.segmentize(geometries_deg, 0.5)
    return shapely.area(shapely.transform(dense, project_to_equal_area, interleaved=False))


def compute_footprint_deg(georeference: Georeference, bounds_xyxy: Bounds) -> shapely.Geometry:
    """Return the outline of `bounds_xyxy` plus a margin, with unwrapped longitudes."""
    frame = shapely.box(*bounds_xyxy).buffer(_MARGIN_PX, join_style="mitre")
    outline = shapely.get_coordinates(shapely.segmentize(frame, frame.length / 64))
    lon, lat = georeference.convert_to_lonlat(*outline.T)
    return shapely.make_valid(shapely.polygons(np.column_stack([np.unwrap(lon, period=360), lat])))


def project_polygons(polygons_deg: Array, georeference: Georeference, bounds_xyxy: Bounds) -> Array:
    """Clip polygons to the footprint of `bounds_xyxy` and convert them to pixels."""
    footprint = compute_footprint_deg(georeference, bounds_xyxy)
    west, _, east, _ = shapely.bounds(polygons_deg).T
    parts = []
    for offset_deg in (-360, 0, 360):
        shifted: shapely.Geometry = shift_longitudes(footprint, offset_deg)
        shapely.prepare(shifted)
        nearby = polygons_deg[(west <= shifted.bounds[2]) & (east >= shifted.bounds[0])]
        is_inside = shapely.contains_properly(shifted, nearby)
        others = nearby[~is_inside]
        # A georeference is invalid far outside its image.
        crossing = shapely.make_valid(others[shapely.intersects(shifted, others)])
        parts += [nearby[is_inside], extract_polygons(shapely.intersection(crossing, shifted))]
    clipped = np.concatenate(parts)
    is_large = shapely.length(clipped) > 2 * _MAX_SEGMENT_DEG
    densified = extract_polygons(shapely.segmentize(clipped[is_large], _MAX_SEGMENT_DEG))
    clipped = np.concatenate([clipped[~is_large], densified])
    if not len(clipped):
        return clipped
    return shapely.transform(clipped, georeference.convert_to_pixels, interleaved=False)
