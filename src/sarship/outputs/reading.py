"""`read_results`: result files of any format and release, as written or as edited in a GIS."""

import csv
import json
import math
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import pyogrio
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import Transformer
from pyproj.exceptions import ProjError

from sarship.analysis.summary import recount_summary
from sarship.analysis.zones import Zone
from sarship.core import delimited_text
from sarship.core.errors import BadInputError, MissingInputError, SarshipError
from sarship.core.records import Detection, SearchedImage, UndetectedVessel, ZoneSummary
from sarship.core.serialisation import check_format_version
from sarship.core.text import escape_spreadsheet_formula
from sarship.geo.vector_files import check_not_virtual
from sarship.outputs import geopackage
from sarship.outputs.corrections import Row, apply_corrections
from sarship.outputs.detections import Detections
from sarship.outputs.geopackage import StoredScene
from sarship.outputs.layers import FORMAT_VERSION, VERSION_KEY, get_column_types

_MAX_BYTES = 4 * 2**30
_LAYER_NAMES = (
    *("detections", "undetected", geopackage.FOOTPRINTS),
    *(geopackage.ZONES, geopackage.SUMMARY, geopackage.SETTINGS),
)
_BOOLEANS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}

#: Rows by layer name. A row's "geometry" is a WGS 84 shapely geometry, or None.
type _Layers = dict[str, list[Row]]


def read_results(path: str | os.PathLike[str]) -> Detections:
    """Read a result file, with any corrections that were made to it in a GIS.

    A label other than ship, ghost or fixed becomes "rejected". An added point becomes a row with
    a score of 1, and a moved point takes its box with it. Only a GeoPackage holds the footprints,
    zones, settings and chips, and shows which rows were deleted.

    Args:
        path: A .gpkg, .csv, .geojson, .kml or COCO .json file that sarship wrote.

    Raises:
        MissingInputError: `path` does not exist.
        BadInputError: The file is not a sarship result, is from a newer release, or has a value
            or an added point that cannot be interpreted.
    """
    path = Path(path)
    if not path.is_file():
        raise MissingInputError(f"{path} does not exist or is not a file; give a result file")
    if (read_layers := _READERS.get(path.suffix.lower())) is None:
        raise BadInputError(f"cannot read {path}: the suffix must be one of {', '.join(_READERS)}")
    if path.stat().st_size > _MAX_BYTES:
        raise BadInputError(f"{path} is over 4 GB; split it by date")
    try:
        layers = read_layers(path)
        scenes = _read_scenes(path) if path.suffix.lower() == ".gpkg" else {}
        return _build_detections(layers, scenes, path)
    except SarshipError:
        raise
    except _DECODING_ERRORS as error:
        raise BadInputError(f"{path} cannot be read as a sarship result ({error})") from None


def _build_detections(layers: _Layers, scenes: Mapping[str, StoredScene], path: Path) -> Detections:
    def parse_layer(name: str, record_type: type) -> list[Row]:
        rows = layers.get(name, [])
        return [
            _parse_row(row, record_type, f"{path}, {name} row {n}") for n, row in enumerate(rows, 1)
        ]

    def build_records[T](name: str, record_type: type[T]) -> list[T]:
        return [record_type(**row) for row in parse_layer(name, record_type)]

    features = layers.get("detections")
    if features is None or (features and not any("x_min" in row for row in features)):
        raise BadInputError(f"{path} holds no detections; give a file that `detect -o` wrote")
    for row in layers.get(geopackage.FOOTPRINTS, []):
        row["footprint_wkb"] = shapely.to_wkb(row.get("geometry"))
    images = build_records(geopackage.FOOTPRINTS, SearchedImage)
    zones = [Zone(row["name"], row["geometry"]) for row in layers.get(geopackage.ZONES, [])]
    settings = {row["name"]: row["value"] for row in layers.get(geopackage.SETTINGS, [])}
    geometries = [row.get("geometry") for row in features]
    rows, deleted = apply_corrections(
        parse_layer("detections", Detection), geometries, images, scenes, zones, path
    )
    summary = build_records(geopackage.SUMMARY, ZoneSummary)
    if "status" not in settings:  # a filtered file lacks some of the rows that were counted
        summary = recount_summary(summary, rows, zones)
    return Detections(
        rows,
        images,
        build_records("undetected", UndetectedVessel),
        summary=summary,
        zones=zones,
        settings=settings,
        deleted=deleted,
        imagery={source: scene.imagery for source, scene in scenes.items() if scene.imagery},
    )


_get_column_types = cache(get_column_types)


def _parse_row(row: Row, record_type: type, location: str) -> Row:
    """Convert the values of `record_type`'s fields to their types; absent ones become None."""
    parsed = {}
    for name, type_ in _get_column_types(record_type).items():
        try:
            parsed[name] = _parse_value(row.get(name), type_)
        except ValueError, KeyError, TypeError, OverflowError:
            expected = (
                "an ISO 8601 time" if type_ is datetime else f"a value of type {type_.__name__}"
            )
            raise BadInputError(
                f"{location}: expected {expected} in {name}, got {row[name]!r}"
            ) from None
    return parsed


def _parse_value(value: Any, type_: type) -> Any:
    if value is None or value == "" or value != value:  # GDAL's null number is NaN
        return None
    if type_ is str:
        return value if isinstance(value, bytes) else str(value)
    if type_ is bool:
        return _BOOLEANS[str(value).lower()]
    if type_ is datetime:
        time = datetime.fromisoformat(value.replace("/", "-"))  # GDAL's CSV has 2024/03/01
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    if not math.isfinite(number := float(value)):
        raise ValueError(value)
    return type_(number)


def _read_csv(path: Path) -> _Layers:
    with delimited_text.open_text(lambda: path.open("rb")) as file:
        lines = file.readlines()
    if (header := delimited_text.find_header(lines, "source", "label", "xmin")) is None:
        raise BadInputError(f"{path} lacks the source, label and x_min columns of a result file")
    types = _get_column_types(Detection)
    known_names = {delimited_text.normalise_column_name(name): name for name in types}
    names = [
        known_names.get(delimited_text.normalise_column_name(n), "") for n in header.column_names
    ]

    def parse_cell(name: str, text: str) -> str:
        if text == "NA":  # R's null
            return ""
        if types.get(name) is not str:  # decimal commas go with another delimiter
            return (text if header.delimiter == "," else text.replace(",", ".")).strip()
        return text[1:] if escape_spreadsheet_formula(text[1:]) == text else text

    rows = csv.reader(
        lines[header.line_index + 1 :], delimiter=header.delimiter, skipinitialspace=True
    )
    return {
        "detections": [
            {name: parse_cell(name, text) for name, text in zip(names, cells, strict=False)}
            for cells in rows
            if "".join(cells).strip() and cells[0].casefold() not in ("total", "sum")
        ]
    }


def _read_coco(path: Path) -> _Layers:
    """An annotation's category and box take precedence over the fields under "attributes"."""
    document = json.loads(path.read_bytes())
    check_format_version(document["info"][VERSION_KEY], FORMAT_VERSION, path)
    labels = {category["id"]: category["name"] for category in document["categories"]}
    images = {image["id"]: image for image in document["images"]}
    rows = []
    for annotation in document["annotations"]:
        row = annotation.get("attributes", {})
        row["source"] = images[annotation["image_id"]]["source"]
        row["label"] = labels[annotation["category_id"]]
        left, top, width, height = annotation["bbox"]
        row |= {"x_min": left, "y_min": top}
        rows.append(row | {"x_max": round(left + width, 2), "y_max": round(top + height, 2)})
    footprints = [
        {"source": image["source"], "width_px": image["width"], "height_px": image["height"]}
        for image in images.values()
        if "width" in image
    ]
    return {"detections": rows, geopackage.FOOTPRINTS: footprints}


def _read_geojson(path: Path) -> _Layers:
    """GDAL is not used: it takes `id`, which restarts for each input, as a unique feature id."""
    document = json.loads(path.read_bytes())
    check_format_version(document.get(VERSION_KEY, 1), FORMAT_VERSION, path)
    features = document["features"]
    geometries = [f["geometry"] and shapely.geometry.shape(f["geometry"]) for f in features]
    crs = (document.get("crs") or {}).get("properties", {}).get("name")
    rows = [dict(feature["properties"] or {}) for feature in features]
    return {"detections": _attach_geometries(rows, geometries, crs)}


def _read_kml(path: Path) -> _Layers:
    check_not_virtual(path)
    layers = _read_gdal_layers(path, shutil.copyfile)
    for row in layers.get("detections", []):
        row["id"] = row.get("id2")  # GDAL reserves "id" in KML
    return layers


def _read_gdal_layers(path: Path, copy_file: Callable[[Path, Path], object]) -> _Layers:
    """Read a copy: GDAL needs a UTF-8 path, and parses some characters in it."""
    layers: _Layers = {}
    with tempfile.TemporaryDirectory() as directory:
        copy_file(path, local_path := Path(directory, "result" + path.suffix.lower()))
        names = pyogrio.list_layers(local_path)[:, 0].tolist()
        for name in names:
            # A layer that a GIS exported on its own has the name of the file.
            key = "detections" if names == [name] != ["undetected"] else name
            if key in _LAYER_NAMES:
                info = pyogrio.read_info(local_path, name)
                metadata = (info["dataset_metadata"] or {}) | (info["layer_metadata"] or {})
                check_format_version(int(metadata.get(VERSION_KEY, 1)), FORMAT_VERSION, path)
                layers[key] = _read_gdal_rows(local_path, name)
    return layers


def _read_gdal_rows(path: Path, layer_name: str) -> list[Row]:
    meta, _, wkb, arrays = pyogrio.raw.read(path, layer_name, datetime_as_string=True)
    columns = [array.tolist() for array in arrays]
    rows = [dict(zip(meta["fields"], row, strict=True)) for row in zip(*columns, strict=True)]
    return rows if wkb is None else _attach_geometries(rows, shapely.from_wkb(wkb), meta["crs"])


def _attach_geometries(rows: list[Row], geometries: Any, crs: str | None) -> list[Row]:
    if rows and crs not in (None, "EPSG:4326"):
        transformer = Transformer.from_crs(crs, 4326, always_xy=True)
        geometries = shapely.transform(geometries, transformer.transform, interleaved=False)
    return [row | {"geometry": geometry} for row, geometry in zip(rows, geometries, strict=True)]


def _read_scenes(path: Path) -> dict[str, StoredScene]:
    table = geopackage.SCENES_TABLE
    with closing(sqlite3.connect(path)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
            return {}
        rows = database.execute(f"SELECT source, scene_msgpack FROM {table}")
        return {source: msgspec.msgpack.decode(blob, type=StoredScene) for source, blob in rows}


_READERS: dict[str, Callable[[Path], _Layers]] = {
    ".gpkg": partial(_read_gdal_layers, copy_file=geopackage.copy_database),
    ".csv": _read_csv,
    ".geojson": _read_geojson,
    ".kml": _read_kml,
    ".json": _read_coco,
}
_DECODING_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, RecursionError, csv.Error),
    *(sqlite3.Error, DataSourceError, DataLayerError, msgspec.DecodeError),
    *(shapely.errors.ShapelyError, ProjError),
)
