import numpy as np
import pytest
import rasterio
import shapely

from sarship.analysis.coverage import SearchedArea, WaterArea
from sarship.geo.geodesy import WGS84
from sarship.geo.georeference import MapGeoreference
from sarship.geo.polygons import split_at_antimeridian
from sarship.maritime.coastline import query_land
from sarship.readers.chips import Overview


def compute_footprint(cells, step_px=1, west=3):
    """The scene spans one degree in each direction."""
    height, width = np.multiply(cells.shape, step_px)
    transform = rasterio.Affine(1 / width, 0, west, 0, -1 / height, 1)
    georeference = MapGeoreference(transform, rasterio.CRS.from_epsg(4326), height, width)
    overview = Overview(cells, cells, step_px, 0, 0)
    return SearchedArea(overview, georeference, shapely.box(0, 0, width, height)).polygon_deg


@pytest.mark.parametrize(("size", "step_px", "west"), [(40, 1, 3), (1001, 8, 179.5)])
def test_footprint_excludes_nodata_borders_and_holes(size, step_px, west):
    cells = np.ones((size, size), np.float32)
    assert compute_footprint(cells, step_px, west).area == pytest.approx(1)
    cells[:, : size // 5] = cells[size // 4 : size // 2, size // 2 : 3 * size // 4] = 0
    footprint = compute_footprint(cells, step_px, west)
    assert footprint.area == pytest.approx(0.8 - 1 / 16, abs=0.01)
    assert footprint.bounds == pytest.approx((west + 0.2, 0, west + 1, 1), abs=0.01)


def test_scattered_zeros_are_searched_and_an_empty_image_is_not():
    cells = np.random.default_rng(0).integers(0, 2, (200, 200)).astype(np.float32)
    assert compute_footprint(cells).area > 0.99
    assert compute_footprint(0 * cells).is_empty


def test_coverage_is_a_fraction_of_true_area():
    zone, footprint = shapely.box(0, 40, 10, 80), shapely.box(-5, 60, 15, 85)
    areas = [
        WGS84.geometry_area_perimeter(g.normalize().segmentize(0.1))[0]
        for g in (zone & footprint, zone)
    ]
    coverage = WaterArea(zone, None).compute_coverage([footprint.wkb])
    assert coverage == pytest.approx(areas[0] / areas[1], abs=0.002)


def test_coverage_unites_footprints_and_excludes_overlapping_land_across_the_antimeridian():
    land = np.array([shapely.box(181, 0, 183, 1), shapely.box(-178.5, 0, -177, 1)])
    water = WaterArea(split_at_antimeridian(shapely.box(177, 0, 182, 1)), land)
    footprints = [shapely.box(179.5, -1, 184, 2).wkb, None, shapely.box(179, -1, 180.5, 2).wkb]
    assert water.compute_coverage(footprints[:1]) == pytest.approx(1.5 / 4)
    assert water.compute_coverage(footprints) == pytest.approx(2 / 4)
    assert water.compute_coverage([None]) == 0


def test_a_zone_without_mapped_water_is_covered_by_area():
    water = WaterArea(shapely.box(0, 0, 1, 1), np.array([shapely.box(-1, -1, 2, 2)]))
    assert water.compute_coverage([shapely.box(0, 0, 0.3, 1).wkb]) == pytest.approx(0.3)


def test_coverage_of_a_real_coast_matches_random_sampling():
    zone, footprint = shapely.Point(4, 51.7).buffer(0.5), shapely.box(3.8, 51.5, 5, 53)
    lon, lat = np.random.default_rng(0).uniform(zone.bounds[:2], zone.bounds[2:], (40_000, 2)).T
    land = shapely.union_all(shapely.make_valid(query_land(*zone.bounds)))
    is_water = shapely.contains_xy(zone, lon, lat) & ~shapely.contains_xy(land, lon, lat)
    expected = shapely.contains_xy(footprint, lon, lat)[is_water].mean()
    assert abs(expected - (zone & footprint).area / zone.area) > 0.05
    assert WaterArea(zone, "osm").compute_coverage([footprint.wkb]) == pytest.approx(
        expected, abs=0.015
    )
