"""GeoPackage. GDAL writes the layers; SQLite adds the imagery and commits the file."""

import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from sarship.core.arrays import Array
from sarship.core.errors import OptionError
from sarship.core.files import write_atomically
from sarship.core.records import Detection, SearchedImage
from sarship.geo.geodesy import WGS84, wrap_longitude
from sarship.geo.polygons import extract_polygons
from sarship.outputs.imagery import SceneImagery
from sarship.outputs.layers import (
    FORMAT_VERSION,
    VERSION_KEY,
    Layer,
    ResultSet,
    build_detections_layer,
    build_summary_layer,
    build_undetected_layer,
    get_column_types,
    get_status,
    list_sources,
)
from sarship.outputs.qgis_style import build_styles

SQLITE_SIGNATURE = b"SQLite format 3\0"
#: The prefix keeps these apart from a user's own "zones" or "footprints" in the same file.
FOOTPRINTS, HULLS, ZONES = "sarship_footprints", "sarship_hulls", "sarship_zones"
SUMMARY, SETTINGS = "sarship_summary", "sarship_settings"
#: A plain SQLite table of `StoredScene` values, which GIS programs do not list.
SCENES_TABLE = "sarship_scenes"

_DTYPES = {bool: "bool", int: "int64", float: "float64", datetime: "M8[ms]", str: "object"}
_GDAL_UTC = 100
#: Older QGIS warns about later versions, whose additions are not used here.
_GEOPACKAGE_VERSION = "1.2"
#: A hull outline in units of (length, width), pointed at both ends since the bow is unknown.
_HULL_VERTICES = np.array([[-5, 0], [-4, 5], [4, 5], [5, 0], [4, -5], [-4, -5]]) / 10
#: For the outline only, where the width was not measured.
_TYPICAL_WIDTH_RATIO = 0.156


class StoredScene(msgspec.Struct):
    """What rebuilds a report, and shows which points of the detections layer were edited."""

    imagery: SceneImagery | None
    #: id, score, x_min, y_min, x_max, y_max of each detection as it was written.
    boxes: list[tuple[int, float, float, float, float, float]]


def write_geopackage(ships: ResultSet, path: Path) -> None:
    """Write sarship's layers, and keep any others that `path` holds."""
    detections = build_detections_layer(ships)
    optional_layers = [
        _locate_points(build_undetected_layer(ships)),
        (*_build_hulls(detections), "Polygon"),
        (*_build_footprints(ships.images), "MultiPolygon"),
        (*_build_zones(ships), "MultiPolygon"),
        (build_summary_layer(ships), None, None),
        (_build_settings(ships), None, None),
    ]
    with _edit_copy(path) as local_path:
        existing = _list_layers(local_path)
        _write_layer(local_path, *_locate_points(detections))
        for layer, geometries, geometry_type in optional_layers:
            if layer.rows or layer.name in existing:  # an earlier result's layer is emptied
                _write_layer(local_path, layer, geometries, geometry_type)
        _write_styles(local_path, has_style_table="layer_styles" in existing)
        _write_scenes(local_path, ships)


def write_point_layer(layer: Layer, path: Path) -> None:
    """Write one layer, and keep any others that `path` holds."""
    with _edit_copy(path) as local_path:
        _write_layer(local_path, *_locate_points(layer))


@contextmanager
def _edit_copy(path: Path) -> Iterator[Path]:
    """Yield a local copy of `path` if it exists, and commit it if the block succeeds.

    The copy avoids GDAL's parsing of characters in paths. An existing database is read and
    replaced through SQLite, which is atomic and safe while a GIS has it open.
    """
    is_database = False
    if path.exists():
        with path.open("rb") as file:
            is_database = file.read(len(SQLITE_SIGNATURE)) == SQLITE_SIGNATURE
    with tempfile.TemporaryDirectory() as directory:
        local_path = Path(directory, "layers.gpkg")
        try:
            if is_database:
                copy_database(path, local_path)
            layer_names = _list_layers(local_path)
            yield local_path
            if not layer_names <= _list_layers(local_path):  # pyogrio replaces what it cannot open
                raise DataSourceError("GDAL cannot update it")
            if is_database:
                copy_database(local_path, path)
        except (sqlite3.Error, DataSourceError, DataLayerError) as error:
            cause = str(error).replace(str(local_path), path.name)
            raise OptionError(f"cannot write {path} ({cause}); the file is unchanged") from None
        if not is_database:
            with write_atomically(path) as temporary_path:
                local_path.copy(temporary_path)


def _list_layers(path: Path) -> set[str]:
    """Return the names of the vector and raster layers."""
    if not path.exists():
        return set()
    with closing(sqlite3.connect(path)) as database:
        return {name for (name,) in database.execute("SELECT lower(table_name) FROM gpkg_contents")}


def copy_database(source_path: Path, target_path: Path) -> None:
    def raise_if_locked(status: int, *_: int) -> None:  # backup() would retry without limit
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("another program has locked it")

    with (
        closing(sqlite3.connect(source_path)) as source,
        closing(sqlite3.connect(target_path)) as target,
    ):
        source.backup(target, progress=raise_if_locked)


def _locate_points(layer: Layer) -> tuple[Layer, Array, str]:
    lonlat = np.array([(row["lon"], row["lat"]) for row in layer.rows], float).reshape(-1, 2)
    points = shapely.points(lonlat)
    points[np.isnan(lonlat[:, 0])] = None
    return layer, points, "Point"


def _build_hulls(detections: Layer) -> tuple[Layer, Array]:
    names = ("lon", "lat", "length_m", "heading_deg", "width_m")
    values = np.array([[row[name] for name in names] for row in detections.rows], float)
    values = values.reshape(-1, len(names))
    is_measured = np.isfinite(values[:, :4]).all(axis=1)
    lon, lat, length_m, heading_deg, width_m = values[is_measured].T[..., None]
    width_m = np.where(np.isnan(width_m), length_m * _TYPICAL_WIDTH_RATIO, width_m)
    offsets_m = length_m * _HULL_VERTICES[:, 0] + 1j * width_m * _HULL_VERTICES[:, 1]
    azimuths_deg = heading_deg + np.angle(offsets_m, deg=True)
    lon, lat, _ = np.broadcast_arrays(lon, lat, offsets_m)
    vertex_lon, vertex_lat, _ = WGS84.fwd(lon, lat, azimuths_deg, abs(offsets_m))
    rows = [row | {"status": get_status(row)} for row in compress(detections.rows, is_measured)]
    layer = Layer(HULLS, {"source": str, "id": int, "status": str}, rows)
    return layer, shapely.polygons(np.dstack([wrap_longitude(vertex_lon, lon), vertex_lat]))


def _build_footprints(images: Sequence[SearchedImage]) -> tuple[Layer, Array]:
    columns = get_column_types(SearchedImage)
    del columns["footprint_wkb"]
    rows = [{name: getattr(image, name) for name in columns} for image in images]
    for row in rows:
        row["time"] = row["time"] and row["time"].replace(tzinfo=None).isoformat()
    footprints = shapely.from_wkb([image.footprint_wkb for image in images])
    return Layer(FOOTPRINTS, columns, rows), _convert_to_multipolygons(footprints)


def _build_zones(ships: ResultSet) -> tuple[Layer, Array]:
    layer = Layer(ZONES, {"name": str}, [{"name": zone.name} for zone in ships.zones])
    return layer, _convert_to_multipolygons([zone.geometry for zone in ships.zones])


def _build_settings(ships: ResultSet) -> Layer:
    rows = [{"name": name, "value": str(value)} for name, value in ships.settings.items()]
    return Layer(SETTINGS, {"name": str, "value": str}, rows)


def _convert_to_multipolygons(geometries: Any) -> Array:
    parts = [None if g is None else extract_polygons(np.array([g])) for g in geometries]
    return np.array([None if p is None else shapely.MultiPolygon(list(p)) for p in parts], object)


def _write_layer(
    path: Path, layer: Layer, geometries: Array | None, geometry_type: str | None
) -> None:
    columns = layer.columns.items()
    metadata = {VERSION_KEY: str(FORMAT_VERSION)}
    pyogrio.raw.write(
        str(path),
        geometry=None if geometries is None else shapely.to_wkb(geometries),
        field_data=[
            np.array([_convert_value(row[name], type_) for row in layer.rows], _DTYPES[type_])
            for name, type_ in columns
        ],
        fields=list(layer.columns),
        field_mask=[np.array([r[name] is None for r in layer.rows], bool) for name, _ in columns],
        layer=layer.name,
        driver="GPKG",
        geometry_type=geometry_type,
        crs="EPSG:4326" if geometry_type else None,
        layer_metadata=metadata,
        dataset_metadata=None if path.exists() else metadata,  # it would replace the user's
        dataset_options={"VERSION": _GEOPACKAGE_VERSION},
        gdal_tz_offsets={
            name: np.full(len(layer.rows), _GDAL_UTC)
            for name, type_ in columns
            if type_ is datetime
        },
    )


def _convert_value(value: Any, type_: type) -> Any:
    if value is None:
        return 0 if type_ in (int, bool) else None  # masked either way
    if type_ is datetime:
        return value.removesuffix("Z")
    # A file name need not be valid UTF-8.
    return value.encode(errors="backslashreplace").decode() if type_ is str else value


def _write_styles(path: Path, *, has_style_table: bool) -> None:
    """Add a default QGIS style for each of sarship's layers that has no style in the file yet."""
    names = ["f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column", "styleName"]
    columns: dict[str, type] = dict.fromkeys([*names, "styleQML"], str) | {"useAsDefault": bool}
    if not has_style_table:
        others = dict.fromkeys(["styleSLD", "description", "owner", "ui"], str)
        _write_layer(
            path,
            Layer("layer_styles", columns | others | {"update_time": datetime}, []),
            None,
            None,
        )
    with closing(sqlite3.connect(path)) as database, database:
        unstyled = database.execute(
            "SELECT table_name FROM gpkg_contents EXCEPT SELECT f_table_name FROM layer_styles"
        ).fetchall()
        database.executemany(
            f"INSERT INTO layer_styles ({', '.join(columns)}) "
            "VALUES ('', '', ?, 'geom', 'sarship', ?, 1)",
            [(name, qml) for name, qml in build_styles().items() if (name,) in unstyled],
        )


def _write_scenes(path: Path, ships: ResultSet) -> None:
    rows: dict[str, list[Detection]] = {source: [] for source in list_sources(ships)}
    for row in (*ships, *ships.deleted):
        rows.setdefault(row.source, []).append(row)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"DROP TABLE IF EXISTS {SCENES_TABLE}")
        database.execute(f"CREATE TABLE {SCENES_TABLE} (source TEXT, scene_msgpack BLOB)")
        for source, group in rows.items():
            if imagery := ships.imagery.get(source):
                chips = {row.id: imagery.chips[row.id] for row in group if row.id in imagery.chips}
                properties = {k: _convert_value(v, str) for k, v in imagery.properties.items()}
                imagery = replace(imagery, chips=chips, properties=properties)
            boxes: Any = [(row.id, *map(float, (row.score, *row.xyxy))) for row in group]
            values = (
                _convert_value(source, str),
                msgspec.msgpack.encode(StoredScene(imagery, boxes)),
            )
            database.execute(f"INSERT INTO {SCENES_TABLE} VALUES (?, ?)", values)
