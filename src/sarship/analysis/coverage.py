"""The searched footprint of a scene, which distinguishes "no ships" from "not imaged"."""

import math
from collections.abc import Iterable
from functools import cached_property

import cv2
import numpy as np
import rasterio.features
import shapely

from sarship.core.arrays import Array, Bools, Floats
from sarship.geo.geodesy import wrap_longitude
from sarship.geo.georeference import Georeference
from sarship.geo.polygons import (
    compute_areas_m2,
    extract_polygons,
    merge_polygons,
    split_at_antimeridian,
)
from sarship.maritime.coastline import LandSpec, query_land
from sarship.readers.chips import Overview

_MAX_CELLS_PER_SIDE = 500
_MIN_ISLAND_FRACTION = 1e-6  # of a zone's area; smaller islands cost much time and change little


class SearchedArea:
    """The part of a scene that holds data and lies within `aoi_px`. Land is included."""

    def __init__(
        self, overview: Overview, georeference: Georeference, aoi_px: shapely.Geometry
    ) -> None:
        stride = math.ceil(max(overview.mean.shape) / _MAX_CELLS_PER_SIDE)
        rows, columns = (
            np.minimum(np.arange(0, size, stride) + stride // 2, size - 1)
            for size in overview.mean.shape
        )
        has_data = (overview.mean[np.ix_(rows, columns)] > 0).view(np.uint8)
        # Noise removal and 8-bit stretches leave scattered zeros in the sea, which was searched.
        has_data = cv2.morphologyEx(has_data, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        cell_px, origin_xy = stride * overview.step_px, (overview.left, overview.top)
        transform = rasterio.Affine(cell_px, 0, overview.left, 0, cell_px, overview.top)
        shapes = rasterio.features.shapes(has_data, has_data, transform=transform)
        parts = np.array([shapely.geometry.shape(shape) for shape, _ in shapes], object)
        self._polygon_px = (
            shapely.union_all(shapely.make_valid(shapely.simplify(parts, cell_px))) & aoi_px
        )
        origin_lon = float(georeference.convert_to_lonlat(*np.array([origin_xy], float).T)[0][0])

        def convert_to_degrees(x: Floats, y: Floats) -> tuple[Floats, Floats]:
            lon, lat = georeference.convert_to_lonlat(x, y)
            return wrap_longitude(lon, origin_lon), lat

        outlines_px = shapely.segmentize(extract_polygons(self._polygon_px), 30 * cell_px)
        #: Longitudes are unwrapped, and may exceed 180.
        self.polygon_deg = shapely.Polygon()
        if len(outlines_px):
            outlines = shapely.transform(outlines_px, convert_to_degrees, interleaved=False)
            self.polygon_deg = shapely.union_all(
                shapely.make_valid(outlines, method="structure", keep_collapsed=False)
            )

    def contains_pixels(self, xy: Floats) -> Bools:
        return shapely.contains_xy(self._polygon_px, *xy.T)


def decode_footprints(footprints_wkb: Iterable[bytes | None]) -> shapely.Geometry:
    """Return the prepared union of stored footprints, with longitudes from -180 to 180."""
    footprints = shapely.from_wkb(np.array(list(footprints_wkb), object))
    union = merge_polygons(shapely.make_valid(extract_polygons(footprints)))
    shapely.prepare(union)
    return union


class WaterArea:
    """The water within a zone or an AOI, whose longitudes are from -180 to 180."""

    def __init__(self, geometry_deg: shapely.Geometry, land: LandSpec) -> None:
        self._geometry_deg, self._land = geometry_deg, land

    def compute_coverage(self, footprints_wkb: Iterable[bytes | None]) -> float:
        """Return the fraction of the water that lies within the union of the footprints."""
        searched = self._geometry_deg & decode_footprints(footprints_wkb)
        if not searched.area:
            return 0.0
        searched_m2, total_m2 = compute_areas_m2(np.array([searched, self._geometry_deg]))
        if searched_m2 > (1 - 1e-9) * total_m2:
            return 1.0
        water_m2 = total_m2 - self._land_areas_m2.sum()
        if water_m2 < 1e-6 * total_m2:  # water that the map lacks, such as a canal
            return float(searched_m2 / total_m2)
        return float(np.clip((searched_m2 - self._measure_land_m2(searched)) / water_m2, 0, 1))

    @cached_property
    def _land_tree(self) -> shapely.STRtree:
        """Disjoint land polygons, clipped to the geometry."""
        parts = extract_polygons(self._geometry_deg)
        if self._land is None:
            return shapely.STRtree([])
        if isinstance(self._land, str):
            pieces = [
                _clip_polygons(
                    query_land(*part.bounds, min_area=_MIN_ISLAND_FRACTION * part.area), part
                )
                for part in parts
            ]
            return shapely.STRtree(np.concatenate(pieces))
        # A user's polygons may overlap, and may have unwrapped longitudes.
        land = np.array([split_at_antimeridian(polygon) for polygon in self._land])
        union = shapely.union_all(_clip_polygons(land, self._geometry_deg))
        return shapely.STRtree(extract_polygons(union))

    @cached_property
    def _land_areas_m2(self) -> Floats:
        return compute_areas_m2(self._land_tree.geometries)

    def _measure_land_m2(self, area: shapely.Geometry) -> float:
        indices = self._land_tree.query(area, "intersects")
        polygons = self._land_tree.geometries[indices]
        shapely.prepare(area)
        is_inside = shapely.contains_properly(area, polygons)
        clipped = shapely.intersection(polygons[~is_inside], area)
        return float(
            self._land_areas_m2[indices[is_inside]].sum() + compute_areas_m2(clipped).sum()
        )


def _clip_polygons(polygons: Array, area: shapely.Geometry) -> Array:
    shapely.prepare(area)
    polygons = shapely.make_valid(polygons[shapely.intersects(area, polygons)])
    crossing = ~shapely.contains_properly(area, polygons)
    polygons[crossing] = shapely.intersection(polygons[crossing], area)
    return extract_polygons(polygons)
