import runpy
from pathlib import Path

import numpy as np
import pytest
import shapely

from sarship.maritime.coastline import query_inland_waters, query_land

HOOK = runpy.run_path(str(Path(__file__).parents[2] / "tools/build_coastline.py"))


def test_split_polygons_keeps_the_area_and_limits_the_vertices():
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    radii = 10 + np.sin(40 * angles) + np.random.default_rng(0).uniform(0, 0.1, len(angles))
    shell = shapely.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None])
    polygons = np.array([shell - shapely.box(-2, -2, 3, 3), shapely.box(20, 20, 21, 21)])
    parts = HOOK["split_polygons"](polygons)
    assert shapely.get_num_coordinates(parts).max() <= HOOK["MAX_VERTICES"]
    assert shapely.area(parts).sum() == pytest.approx(shapely.area(polygons).sum())
    assert (shapely.union_all(parts) ^ shapely.union_all(polygons)).area < 1e-9


@pytest.mark.slow
def test_installed_index_agrees_with_the_raster_mask_of_its_source():
    landmask = pytest.importorskip("roaring_landmask", reason="it has no wheel for this platform")
    mask = landmask.RoaringMask.new(landmask.LandmaskProvider.Osm)
    for box in (-85, 5, -60, 30), (100, -10, 130, 25), (-10, 35, 40, 45), (170, -48, 179, -35):
        lonlat = np.random.default_rng(0).uniform(box[:2], box[2:], (2000, 2))
        tree = shapely.STRtree(np.r_[query_land(*box), query_inland_waters(*box)])
        is_land = np.isin(np.arange(2000), tree.query(shapely.points(lonlat), "within")[0])
        assert np.mean(is_land != mask.contains_many(*lonlat.T.copy())) < 0.01
