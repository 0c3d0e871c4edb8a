import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import shapely

from sarship import Detection, Detections
from sarship.core.records import FIELDS, ZoneSummary
from sarship.outputs.formats import write_summary

COLUMNS = (
    "source,id,label,score,x_min,y_min,x_max,y_max,lon,lat,time,"
    "length_m,width_m,heading_deg,shore_distance_m,ais_status,mmsi,ais_name,ais_type,ais_distance_m"
)
LATER_CELLS = "," * (len(FIELDS) - len(COLUMNS.split(",")))
PIXELS_ONLY = Detection(
    source="a.png", id=1, score=0.87654, x_min=1.0, y_min=2.0, x_max=3.0, y_max=4.126
)
GEOREFERENCED = replace(
    PIXELS_ONLY, lon=-1.5, lat=45.1234567, time=datetime(2024, 3, 1, 6, 0, 1, 500000, UTC)
)


def test_csv(tmp_path):
    Detections([PIXELS_ONLY, GEOREFERENCED]).write(tmp_path / "new directory/a.CSV")
    assert (tmp_path / "new directory/a.CSV").read_text().splitlines() == [
        ",".join(FIELDS),
        "a.png,1,ship,0.8765,1.0,2.0,3.0,4.13,,,,,,,,,,,," + LATER_CELLS,
        "a.png,1,ship,0.8765,1.0,2.0,3.0,4.13,-1.5,45.123457,2024-03-01T06:00:01.500Z,,,,,,,,,"
        + LATER_CELLS,
    ]


def test_geojson(tmp_path):
    Detections([PIXELS_ONLY, GEOREFERENCED]).write(tmp_path / "a.geojson")
    document = json.loads((tmp_path / "a.geojson").read_text())
    pixels_only, georeferenced = document["features"]
    assert document["sarship_format_version"] == 1
    assert ",".join(georeferenced["properties"]).startswith(COLUMNS)
    assert pixels_only["geometry"] is None
    assert shapely.from_geojson(json.dumps(georeferenced)) == shapely.Point(-1.5, 45.123457)


def test_no_ships_is_a_valid_result(tmp_path):
    Detections().write(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().strip() == ",".join(FIELDS)
    assert Detections().__geo_interface__ == {"type": "FeatureCollection", "features": []}


def test_write_requires_overwrite_for_an_existing_file(tmp_path):
    Detections().write(tmp_path / "a.csv")
    with pytest.raises(FileExistsError):
        Detections([PIXELS_ONLY]).write(tmp_path / "a.csv")
    Detections([PIXELS_ONLY]).write(tmp_path / "a.csv", overwrite=True)
    assert "a.png" in (tmp_path / "a.csv").read_text()


def test_source_names_are_escaped(tmp_path, read_csv):
    ships = Detections(
        replace(PIXELS_ONLY, source=name) for name in ("=1+1", 'é, "x"\n', "\x1b[2J[b]")
    )
    ships.write(tmp_path / "a.csv")
    assert [row["source"] for row in read_csv(tmp_path / "a.csv")][:2] == ["'=1+1", 'é, "x"\n']


def test_write_rejects_an_unknown_suffix(tmp_path):
    with pytest.raises(ValueError, match=r"\.json, \.gpkg, \.kml, \.csv, \.geojson$"):
        Detections().write(tmp_path / "a.shp")


def test_formats_imports_no_heavy_library():
    code = "import sys, sarship.outputs.formats; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pyogrio", "shapely", "jinja2"} & set(loaded)


def test_summary_distinguishes_zero_from_not_imaged(tmp_path):
    counts = dict.fromkeys(["ships", "matched", "dark", "unknown", "fixed"])
    empty = ZoneSummary(
        source="a.tif", time=GEOREFERENCED.time, zone="=A", coverage=0.5, **dict.fromkeys(counts, 0)
    )
    not_imaged = replace(empty, zone="B", coverage=0.0, **counts)
    write_summary(Detections(summary=[empty, not_imaged]), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "source,time,zone,coverage,ships,matched,dark,unknown,fixed",
        "a.tif,2024-03-01T06:00:01.500Z,'=A,0.5,0,0,0,0,0",
        "a.tif,2024-03-01T06:00:01.500Z,B,0.0,,,,,",
    ]
