import json

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.crs import CRS

import sarship
from fakes import (
    OPEN_SEA,
    assert_detections_match,
    convert_to_digital_numbers,
    simulate_sea_with_ships,
    write_raster,
)
from sarship.geo.georeference import MapGeoreference
from sarship.maritime.land_mask import LandMask

SHIPS = [(100, 100), (300, 100)]
PIXELS = convert_to_digital_numbers(simulate_sea_with_ships((200, 400), SHIPS))


def is_land(lon, lat):
    """Query the land mask of a 40 km scene centred on the position."""
    grid = rasterio.Affine(1e-4, 0, lon - 0.2, 0, -1e-4, lat + 0.2)
    mask = LandMask.from_scene(
        MapGeoreference(grid, CRS.from_epsg(4326), 4000, 4000), (0, 0, 4000, 4000)
    )
    covered = mask.contains_pixels(np.array([[2000.0, 2000.0]]))[0]
    assert covered or not mask.compute_inland_mask(np.array([2000]), np.array([2000]), PIXELS)[0, 0]
    return covered


@pytest.mark.parametrize(
    ("lon", "lat", "land"),
    [
        (2.35, 48.85, True),  # Paris
        (-118.25, 33.68, False),  # off Los Angeles
        (-118.30, 33.76, True),  # San Pedro, beside it
        (179.96, -16.90, True),  # Taveuni, which straddles 180 degrees
        (-179.95, -16.83, True),
        (-179.99, -17.20, False),
        (-87.0, 43.0, False),  # Lake Michigan
        (-88.9, 48.0, True),  # Isle Royale, in Lake Superior
        (116.0, 29.75, False),  # the Yangtze at Jiujiang
        (32.9, -1.0, False),  # Lake Victoria
    ],
)
def test_global_coastline_classifies_known_positions(lon, lat, land):
    assert is_land(lon, lat) == land


def test_may_contain_water_is_false_only_far_inland():
    land = np.array([shapely.box(1000, 0, 5000, 5000)])
    mask = LandMask(land, np.array([shapely.box(4000, 0, 4020, 5000)]), (500, 0, 4600, 900), 10)
    lefts = (0, 900, 1020, 1100, 3700, 4500)
    expected = [True, True, True, False, True, False]
    assert [mask.may_contain_water((x, 200, x + 200, 400)) for x in lefts] == expected


def test_rasterise_land_omits_lakes_and_uncertain_banks():
    land = np.array([shapely.box(1000, 0, 5000, 5000) - shapely.box(1040, 240, 1060, 260)])
    mask = LandMask(land, np.array([shapely.box(4000, 0, 4020, 5000)]), (500, 0, 4600, 900), 10)
    cells = mask.rasterise_land((900, 200, 1101, 300), 2)
    assert cells.shape == (50, 101)
    assert cells[25, [47, 52, 75, 100]].tolist() == [False, True, False, True]
    assert not mask.rasterise_land((3900, 200, 4100, 300), 2).any()
    assert mask.rasterise_land((600, 200, 800, 300), 2) is None


def test_land_is_masked_by_default_with_a_warning(tmp_path, sarship_command):
    sahara = rasterio.Affine(10, 0, 450_000, 0, -10, 2_600_000)
    path = write_raster(tmp_path / "a.tif", PIXELS, crs="EPSG:32631", transform=sahara)
    result = sarship_command("detect", path)
    assert "--land none" in result.err
    assert "Found 0 ships" in result.err
    assert_detections_match(sarship.detect(path, land="none"), SHIPS)


@pytest.mark.parametrize("form", ["geometry", "collection", "projected"])
def test_custom_land_file_masks_detections(tmp_path, form):
    path = write_raster(tmp_path / "a.tif", PIXELS, **OPEN_SEA)
    ships = sorted(sarship.detect(path), key=lambda ship: ship.x_min)
    geometry = shapely.Point(ships[0].lon, ships[0].lat).buffer(0.005).__geo_interface__
    if form == "projected":
        geometry = shapely.Point(381_000, 5_119_000).buffer(500).__geo_interface__
    features = [{"type": "Feature", "geometry": g, "properties": {}} for g in (geometry, None)]
    document = {"type": "FeatureCollection", "features": features}
    if form == "projected":
        document["crs"] = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32629"}}
    land = tmp_path / "land.geojson"
    land.write_text(json.dumps(geometry if form == "geometry" else document), "utf-8-sig")
    assert_detections_match(sarship.detect(path, land=land), SHIPS[1:])


def write_centred_raster(tmp_path, pixels, lon, lat):
    """Write a raster of 10 m pixels centred on the position."""
    height, width = pixels.shape
    crs = f"+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84"
    grid = rasterio.Affine(10, 0, -5 * width, 0, -10, 5 * height)
    return write_raster(tmp_path / "a.tif", pixels, crs=crs, transform=grid)


@pytest.mark.parametrize(
    "position",
    [(-87.0, 43.0), (118.74, 32.10), (114.30, 30.58), (106.59, 29.56), (-91.2, 30.45)],
    ids=["Lake Michigan", "Nanjing", "Wuhan", "Chongqing", "Baton Rouge"],
)
def test_ships_on_lakes_and_rivers_are_found(tmp_path, position):
    assert_detections_match(
        sarship.detect(write_centred_raster(tmp_path, PIXELS, *position)), SHIPS
    )


@pytest.mark.parametrize("slice_px", [800, 200], ids=["whole", "prescreened"])
def test_image_segmentation_overrides_the_map_near_rivers(tmp_path, slice_px):
    power = simulate_sea_with_ships((600, 600), [(300, 300), (250, 180)], contrast_db=28)
    fields = np.random.default_rng(0).uniform(5, 16, (20, 20)).repeat(30, 0).repeat(30, 1)
    power *= np.where(np.abs(np.arange(600) - 300)[:, None] < 30, 1, fields)
    path = write_centred_raster(tmp_path, convert_to_digital_numbers(power), 106.59, 29.56)
    assert len(sarship.detect(path, land="none", slice=slice_px)) >= 2
    assert_detections_match(sarship.detect(path, slice=slice_px), [(300, 300)])


def test_inland_image_has_no_ships_and_a_warning(real_data, sarship_command):
    result = sarship_command("detect", real_data / "geotiff/inland-db-nodata-99.tif")
    assert (result.status, len(result.out.splitlines())) == (0, 1)
    assert "--land none" in result.err
