import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely

import fakes
from sarship import Detections
from sarship.analysis.summary import summarise_zones
from sarship.analysis.zones import Zone, assign_zones
from sarship.core.errors import BadInputError
from sarship.core.records import UndetectedVessel
from sarship.outputs.formats import write_undetected
from sarship.outputs.reading import read_results

STORED_DIRECTORY = Path(__file__).parents[1] / "stored/results"
SUFFIXES = [".csv", ".geojson", ".gpkg", ".kml", ".json"]


@pytest.fixture
def scene(create_scene):
    scene = create_scene([(100, 100), (300, 200), (500, 300)], "x/é.tif")
    time = scene.image.time
    matched = {"ais_status": "matched", "mmsi": 2, "ais_name": "=1+1", "ais_type": "70"}
    return scene.update_rows(
        matched | {"length_mismatch": False, "first_seen": time, "length_m": 100.0},
        {"ais_status": "dark", "length_mismatch": True},
        {"label": "ghost"},
    )


@pytest.fixture
def ships(scene, collect_results):
    zones = [Zone("West", scene.create_polygon(0, 0, 400, 400))]
    scene.rows = assign_zones(scene.rows, zones)
    summary = summarise_zones(scene.rows, [scene.image], zones, None, has_ais=True)
    vessel = UndetectedVessel(source="x/é.tif", mmsi=7, lon=1.0, lat=2.0, time=scene.image.time)
    return collect_results(
        scene, undetected=[vessel], zones=zones, summary=summary, settings={"model": "cfar"}
    )


def convert_to_dicts(rows):
    return [row.as_dict() for row in rows]


def execute_sql(path, *statements):
    with closing(sqlite3.connect(path)) as database, database:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            database.create_function(name, 1, lambda _: 0)  # the spatial index's triggers
        for statement in statements:
            database.execute(statement)


def append_point(path, lonlat, **fields):
    arrays = [
        np.array([value], object if isinstance(value, str) else None) for value in fields.values()
    ]
    wkb = shapely.to_wkb([shapely.Point(lonlat)])
    options = {"layer": "detections", "geometry_type": "Point", "crs": "EPSG:4326", "append": True}
    pyogrio.raw.write(path, wkb, arrays, list(fields), **options)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_round_trips(ships, create_scene, tmp_path, suffix):
    rows = [*ships, *create_scene([(100, 100)], "b.png", None).rows]
    Detections(rows).write(path := tmp_path / f"zip!;é{suffix}")
    assert convert_to_dicts(read_results(path)) == convert_to_dicts(rows)
    Detections().write(tmp_path / f"empty{suffix}")
    assert len(read_results(tmp_path / f"empty{suffix}")) == 0


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_of_release_0_5_0_are_read(suffix):
    features = json.loads((STORED_DIRECTORY / "ships.geojson").read_text())["features"]
    rows = convert_to_dicts(read_results(STORED_DIRECTORY / f"ships{suffix}"))
    for row, feature in zip(rows, features, strict=True):
        assert {name: row[name] for name in feature["properties"]} == feature["properties"]


def test_geopackage_round_trips_everything_else(ships, tmp_path):
    ships.write(tmp_path / "a.gpkg")
    result = read_results(tmp_path / "a.gpkg")
    for name in ("undetected", "settings", "imagery", "deleted"):
        assert getattr(result, name) == getattr(ships, name)
    assert convert_to_dicts(result.summary) == convert_to_dicts(ships.summary)
    assert result.zones[0].geometry.equals(ships.zones[0].geometry)
    footprints = shapely.from_wkb([each.images[0].footprint_wkb for each in (result, ships)])
    assert shapely.equals(*footprints)
    assert replace(result.images[0], footprint_wkb=None) == replace(
        ships.images[0], footprint_wkb=None
    )


def test_edited_labels_and_deleted_points(ships, tmp_path, caplog):
    ships.write(path := tmp_path / "a.gpkg")
    execute_sql(
        path,
        "UPDATE detections SET label = 'buoy' WHERE id = 1",
        "DELETE FROM detections WHERE id = 2",
        "UPDATE detections SET label = ' Ship' WHERE id = 3",
    )
    result = read_results(path)
    assert [(row.id, row.label) for row in result] == [(1, "rejected"), (3, "ship")]
    assert "'buoy' (1)" in caplog.text
    assert [(row.id, row.label, row.xyxy) for row in result.deleted] == [
        (2, "rejected", ships[1].xyxy)
    ]
    assert (ships.summary[0].ships, result.summary[0].ships) == (2, 0)
    result.write(path, overwrite=True)
    assert read_results(path).deleted == result.deleted


def test_renumbered_rows_are_not_deleted(ships, tmp_path):
    ships.write(path := tmp_path / "a.gpkg")
    execute_sql(path, "UPDATE detections SET id = id + 10")
    assert read_results(path).deleted == ()


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
def test_undetected_vessels_are_not_read_as_detections(ships, tmp_path, suffix):
    write_undetected(ships, path := tmp_path / f"a{suffix}")
    with pytest.raises(BadInputError, match="holds no detections"):
        read_results(path)


def test_added_and_copied_points_get_a_source_id_box_and_zone(scene, ships, tmp_path):
    ships.write(path := tmp_path / "a.gpkg")
    execute_sql(path, "DELETE FROM detections WHERE id = 3")
    append_point(path, scene.convert_to_lonlat(50, 350), length_m=200.0)
    original = {name: v for name, v in ships[0].as_dict().items() if isinstance(v, str | float)}
    append_point(path, scene.convert_to_lonlat(450, 50), **original, id=1)
    *_, added, copied = result = read_results(path)
    assert (added.source, added.id, added.label, added.score) == ("x/é.tif", 4, "ship", 1)
    assert (added.time, added.zone) == (scene.image.time, "West")
    assert added.xyxy == pytest.approx((40, 340, 60, 360), abs=0.1)
    assert (result[0].id, copied.id, copied.zone) == (1, 5, None)
    assert copied.xyxy == pytest.approx((442, 42, 458, 58), abs=0.1)
    assert result.summary[0].ships == 3


def test_added_point_needs_one_input(create_scene, collect_results, tmp_path):
    scenes = [create_scene([(100, 100)], f"x/{day}.tif", day=day) for day in (1, 13)]
    collect_results(*scenes).write(path := tmp_path / "a.gpkg")
    append_point(path, scenes[0].convert_to_lonlat(50, 50), label="ship")
    with pytest.raises(BadInputError, match=r"row 3: .* 2 inputs; set its source"):
        read_results(path)
    for source, time in (("'13.tif'", "NULL"), ("NULL", "'2024-03-13T00:00:00.000Z'")):
        execute_sql(
            path, f"UPDATE detections SET source = {source}, time = {time} WHERE id IS NULL"
        )
        assert read_results(path)[2].source == "x/13.tif"
    append_point(path, (0, 0), label="ship")
    with pytest.raises(BadInputError, match="no input's footprint"):
        read_results(path)
    execute_sql(path, "UPDATE detections SET source = 'x/1.tif' WHERE time IS NULL")
    with pytest.raises(BadInputError, match=r"row 4 lies outside x/1\.tif"):
        read_results(path)


def test_moved_point_is_located_through_the_input_file(create_scene, tmp_path):
    source = fakes.write_raster(tmp_path / "a.tif", np.ones((400, 600), "u1"), **fakes.OPEN_SEA)
    scene = create_scene([(100, 100)], str(source))
    document = Detections(scene.rows).__geo_interface__
    east, north = fakes.OPEN_SEA["transform"] @ (200, 150)
    document["features"][0]["geometry"]["coordinates"] = [east, north]
    document["crs"] = {"type": "name", "properties": {"name": "EPSG:32629"}}
    (tmp_path / "a.geojson").write_text(json.dumps(document))
    (row,) = read_results(tmp_path / "a.geojson")
    assert row.xyxy == pytest.approx((192, 142, 208, 158), abs=0.1)
    Path(source).unlink()
    with pytest.raises(BadInputError, match="needs the georeferenced input"):
        read_results(tmp_path / "a.geojson")


def test_csv_saved_by_a_european_spreadsheet(tmp_path):
    text = (
        "Ships\nSource;ID;Label;Score;X Min;y_min;x_max;y_max;mmsi\n\n"
        "a.tif;1; SHIP.;0,5;1,5;2;3;4;NA\n;;;\nTotal;1;;0,5;1,5;2;3;4\n"
    )
    (tmp_path / "a.csv").write_text(text, "utf-16")
    (row,) = read_results(tmp_path / "a.csv")
    assert (row.source, row.label, row.score, row.xyxy) == ("a.tif", "ship", 0.5, (1.5, 2, 3, 4))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gpkg", "text", "cannot be read"),
        ("a.json", "[" * 100_000, "cannot be read"),
        ("a.geojson", '{"sarship_format_version": 2}', "newer sarship"),
        ("a.csv", "lon,lat\n1,2", "lacks the source"),
        ("a.csv", "source,label,x_min\na,ship,wide", "row 1: .* in x_min, got 'wide'"),
        ("a.shp", "", "suffix"),
    ],
    ids=range(6),
)
def test_invalid_files_are_rejected(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInputError, match=message):
        read_results(tmp_path / name)
