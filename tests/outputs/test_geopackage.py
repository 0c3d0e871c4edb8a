import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pyogrio.raw
import pytest
import rasterio
import shapely

from sarship import Detections
from sarship.analysis.zones import Zone
from sarship.core.errors import OptionError
from sarship.geo.geodesy import WGS84
from sarship.outputs.formats import write_undetected


@pytest.fixture
def ships(create_scene, collect_results):
    scene = create_scene([(100, 100), (300, 200)])
    scene.update_rows({"length_m": 200.0, "heading_deg": 30.0, "ais_status": "dark"}, {})
    zones = [Zone("Reserve", scene.create_polygon(0, 0, 200, 200))]
    return collect_results(scene, zones=zones, settings={"model_sha256": "abc"})


def write_user_layer(path, name, **options):
    wkb = shapely.to_wkb([shapely.Point(1, 2)])
    options |= {"layer": name, "geometry_type": "Point", "crs": "EPSG:4326"}
    pyogrio.raw.write(path, wkb, [np.array(["kept"], object)], ["note"], **options)


def query_rows(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


def test_geopackage_holds_footprints_hulls_settings_and_styles(ships, tmp_path):
    ships.write(path := tmp_path / "a.gpkg")
    (footprint,) = shapely.from_wkb(pyogrio.raw.read(path, "sarship_footprints")[2])
    assert footprint.equals(shapely.from_wkb(ships.images[0].footprint_wkb))
    (hull,) = shapely.from_wkb(pyogrio.raw.read(path, "sarship_hulls")[2])
    stern, bow = shapely.get_coordinates(hull)[[0, 3]]
    assert WGS84.inv(*stern, *bow)[::2] == pytest.approx((30, 200), abs=0.1)
    assert hull.centroid.distance(shapely.Point(ships[0].lon, ships[0].lat)) < 1e-5
    assert query_rows(path, "SELECT name, value FROM sarship_settings") == [("model_sha256", "abc")]
    styles = dict(query_rows(path, "SELECT f_table_name, styleQML FROM layer_styles"))
    assert set(styles) == {"detections", "sarship_hulls", "sarship_footprints", "sarship_zones"}
    colour = ".//symbol[@name='dark']//Option[@name='outline_color']"
    assert ElementTree.fromstring(styles["detections"]).find(colour).get("value") == "#e69f00"


def test_overwrite_keeps_other_layers_metadata_and_styles(ships, tmp_path):
    path = tmp_path / "project.gpkg"
    grid = {"crs": 3857, "transform": rasterio.Affine.scale(10, -10), "width": 9, "height": 9}
    with rasterio.open(path, "w", driver="GPKG", count=1, dtype="uint8", **grid) as raster:
        raster.write(np.full((1, 9, 9), 7, np.uint8))
    ships.write(path, overwrite=True)
    write_user_layer(path, "zones", dataset_metadata={"author": "me"})
    query_rows(path, "UPDATE layer_styles SET styleQML = 'mine'")
    ships[:1].write(path, overwrite=True)
    write_undetected(ships, path, overwrite=True)
    assert query_rows(path, "SELECT note FROM zones") == [("kept",)]
    assert query_rows(path, "SELECT id FROM detections") == [(1,)]
    assert query_rows(path, "SELECT DISTINCT styleQML FROM layer_styles") == [("mine",)]
    assert pyogrio.read_info(path, "zones")["dataset_metadata"]["author"] == "me"
    with rasterio.open(path) as raster:
        assert (raster.read(1) == 7).all()


def test_overwrite_keeps_edits_of_a_program_that_has_the_file_open(ships, tmp_path):
    write_user_layer(path := tmp_path / "project.gpkg", "notes")
    with closing(sqlite3.connect(path, autocommit=True)) as editor:
        editor.execute("PRAGMA journal_mode = WAL")  # as QGIS does
        editor.execute("CREATE TABLE recent AS SELECT CAST(1 AS TEXT)")
        ships.write(path, overwrite=True)
        assert editor.execute("SELECT count(*) FROM detections, recent").fetchone() == (2,)
    assert query_rows(path, "PRAGMA integrity_check") == [("ok",)]


def test_overwrite_leaves_an_unreadable_database_unchanged(tmp_path):
    write_user_layer(path := tmp_path / "project.gpkg", "notes")
    path.write_bytes(content := path.read_bytes()[:20_000])
    with pytest.raises(OptionError, match=r"project\.gpkg .* unchanged"):
        Detections().write(path, overwrite=True)
    assert path.read_bytes() == content
