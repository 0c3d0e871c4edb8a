"""GDAL, and so QGIS and GeoPandas, must read back what was written."""

from dataclasses import replace
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pyogrio.raw
import pytest
import shapely

from sarship import Detection, Detections
from sarship.core.records import FIELDS, UndetectedVessel
from sarship.outputs.formats import write_undetected

TIME = datetime(2024, 3, 1, 6, 0, 1, 500000, UTC)
PIXELS_ONLY = Detection(source="é.png", id=1, score=0.5, x_min=1.0, y_min=2.0, x_max=3.0, y_max=4.5)
MATCHED = replace(
    PIXELS_ONLY,
    id=2,
    lon=-179.5,
    lat=0.00001,
    time=TIME,
    length_m=120.5,
    width_m=20.0,
    heading_deg=0.0,
    shore_distance_m=900.0,
    ais_status="matched",
    mmsi=992351000,
    ais_name="<script>",
    ais_type="=1+1",
    ais_distance_m=31.0,
    length_mismatch=True,
    first_seen=TIME,
)
UNDETECTED = UndetectedVessel(source="é.png", mmsi=7, ais_name="=1+1", lon=1.0, lat=2.0, time=TIME)
SHIPS = Detections([PIXELS_ONLY, MATCHED], undetected=[UNDETECTED])
parametrize_formats = pytest.mark.parametrize("suffix", [".gpkg", ".kml", ".geojson"])


def read_layer(path, template_row, layer=0):
    """Rows with the fields of `template_row`, and their points."""
    meta, _, wkb, arrays = pyogrio.raw.read(path, layer, datetime_as_string=True)
    columns = dict(zip(meta["fields"], arrays, strict=True))
    columns["id"] = columns.get("id2", columns.get("id"))  # in KML, GDAL keeps "id" for itself
    rows = [{name: columns[name][n] for name in template_row.as_dict()} for n in range(len(wkb))]
    rows = [{k: None if v != v else v for k, v in row.items()} for row in rows]  # NaN is null
    return rows, shapely.from_wkb(wkb).tolist()


@parametrize_formats
def test_gdal_reads_every_field(tmp_path, suffix):
    SHIPS.write(tmp_path / f"a{suffix}")
    rows, points = read_layer(tmp_path / f"a{suffix}", PIXELS_ONLY)
    assert rows == [PIXELS_ONLY.as_dict(), MATCHED.as_dict()]
    assert points == [None, shapely.Point(-179.5, 0.00001)]


@parametrize_formats
def test_write_undetected_round_trips(tmp_path, suffix):
    write_undetected(SHIPS, tmp_path / f"a{suffix}")
    assert read_layer(tmp_path / f"a{suffix}", UNDETECTED) == (
        [UNDETECTED.as_dict()],
        [shapely.Point(1, 2)],
    )


def test_undetected_vessels_as_csv(tmp_path, read_csv):
    write_undetected(SHIPS, tmp_path / "a.csv")
    assert [(r["mmsi"], r["ais_name"]) for r in read_csv(tmp_path / "a.csv")] == [("7", "'=1+1")]
    with pytest.raises(FileExistsError):
        write_undetected(SHIPS, tmp_path / "a.csv")
    with pytest.raises(ValueError, match=r"of \.gpkg, \.kml, \.csv, \.geojson$"):
        write_undetected(SHIPS, tmp_path / "a.json")


@pytest.mark.parametrize("suffix", [".gpkg", ".kml"])
def test_undetected_vessels_are_a_second_layer(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    SHIPS.write(path)
    assert pyogrio.list_layers(path)[:2, 0].tolist() == ["detections", "undetected"]
    assert read_layer(path, UNDETECTED, "undetected")[0] == [UNDETECTED.as_dict()]
    Detections().write(path, overwrite=True)
    for name in {"detections", "undetected"} & set(pyogrio.list_layers(path)[:, 0]):
        assert pyogrio.read_info(path, name, force_feature_count=True)["features"] == 0


@pytest.mark.parametrize("rows", [[], [PIXELS_ONLY], [MATCHED]])
def test_geopackage_columns_are_typed_even_when_empty(tmp_path, rows):
    Detections(rows).write(tmp_path / "a.gpkg")
    info = pyogrio.read_info(tmp_path / "a.gpkg", "detections")
    types = dict(zip(info["fields"], map(np.dtype, info["dtypes"]), strict=True))
    assert tuple(types) == FIELDS
    assert "".join(types[n].kind for n in ("mmsi", "length_m", "time", "ais_name")) == "ifMO"
    assert (info["crs"], info["geometry_type"]) == ("EPSG:4326", "Point")
    assert info["dataset_metadata"] == {"sarship_format_version": "1"}


def test_kml_shows_names_as_text_and_colours_by_status(tmp_path):
    SHIPS.write(tmp_path / "a.kml")
    root = ElementTree.parse(tmp_path / "a.kml")
    matched = root.findall(".//{*}Placemark")[1]
    assert "<" not in matched.findtext("{*}name")
    assert "<td>&lt;script&gt;</td>" in matched.findtext("{*}description")
    assert matched.findtext("{*}styleUrl") == "#matched"
    assert root.findtext(".//{*}Style[@id='matched']//{*}color") == "ffe9b456"  # alpha, then BGR
    assert root.findtext(".//{*}Data[@name='sarship_format_version']/{*}value") == "1"


@pytest.mark.parametrize("suffix", [".gpkg", ".kml"])
def test_file_names_with_special_characters(tmp_path, suffix):
    path = tmp_path / f"zip!;é{suffix}"
    Detections([replace(MATCHED, source="\udcff]]>\x1b")]).write(path)
    rows, _ = read_layer(path.rename(tmp_path / f"a{suffix}"), PIXELS_ONLY)
    assert rows[0]["source"].startswith(r"\udcff]]>")
