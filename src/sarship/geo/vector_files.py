"""Readers of vector files, coordinate tables and geometry objects. All return WGS 84 degrees."""

import json
import os
import re
import shutil
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from shapely.errors import ShapelyError

from sarship.core import delimited_text
from sarship.core.arrays import Array, Floats
from sarship.core.errors import BadInputError, MissingInputError
from sarship.geo.geometry_tables import read_geometry_table
from sarship.geo.polygons import repair_polygons


class GeoInterface(Protocol):
    @property
    def __geo_interface__(self) -> Mapping[str, Any]: ...


#: A path, GeoJSON data, or an object such as a shapely geometry or a GeoDataFrame.
VectorSpec = str | os.PathLike[str] | Mapping[str, Any] | GeoInterface


class VectorLayer(NamedTuple):
    #: One per feature; None for a feature without geometry.
    geometries: Array
    attributes: Mapping[str, Sequence[Any]]
    crs: Any = None


_MAX_BYTES = 500 * 2**20
_MAX_PROJECTED_SEGMENT = 10_000  # in CRS units; a longer edge is measurably curved in degrees
_FORMATS = "GeoJSON, GeoPackage, KML, KMZ, FlatGeobuf, a shapefile or delimited text"
_BINARY_SIGNATURES = (b"SQLite format 3\0", b"fgb", b"\0\0\x27\x0a")  # the last is a shapefile's
_MEMBER_SUFFIXES = (".shp", ".kml", ".gpkg", ".fgb", ".geojson", ".json")
# GDAL selects its driver by content and not by suffix.
_VIRTUAL_SIGNATURES = (b"<ogr", b"wfs_capabilities", b"gdal_streamed_alg")


def read_polygons(spec: VectorSpec) -> Array:
    """Return valid polygons, which may overlap. Raise `BadInputError` if there are none."""
    polygons = repair_polygons(_read_geometries(spec))
    if not len(polygons):
        raise create_no_polygons_error(spec)
    return polygons


def read_positions(spec: VectorSpec) -> Floats:
    """Return a (lon, lat) row for each table row, or for the centroid of each geometry part."""
    lonlat = shapely.get_coordinates(shapely.centroid(shapely.get_parts(_read_geometries(spec))))
    if not len(lonlat):
        raise BadInputError(
            f"{_get_name(spec)} has no positions; give points, or lon and lat columns"
        )
    return lonlat


def create_no_polygons_error(spec: VectorSpec) -> BadInputError:
    return BadInputError(
        f"{_get_name(spec)} has no polygons; lines and points do not define an area"
    )


def read_layers(spec: VectorSpec) -> list[VectorLayer]:
    """Return all layers of a file or an object, with coordinates in degrees.

    Raises:
        MissingInputError: If the file does not exist.
        BadInputError: If it is invalid, is over 500 MB, or refers to other files.
    """
    name = _get_name(spec)
    if not isinstance(spec, str | os.PathLike):
        layers = [_convert_object(spec, name)]
    elif not (path := Path(spec)).is_file():
        raise MissingInputError(f"{path} does not exist or is not a file; give {_FORMATS}")
    else:
        _check_size(path.stat().st_size, name)
        with _provide_plain_path(path.absolute()) as path:
            layers = _read_file(path, str(path), name)
    return [_convert_to_degrees(layer, name) for layer in layers]


def check_not_virtual(path: Path | zipfile.Path, name: str = "") -> None:
    """Raise `BadInputError` for a file, such as a VRT, that makes GDAL open other files or URLs."""
    with path.open("rb") as file:
        head = file.read(4096).lower()
    if any(signature in head for signature in _VIRTUAL_SIGNATURES):
        raise BadInputError(f"{name or path} only refers to other files; give one of those")


def _get_name(spec: VectorSpec) -> str:
    return str(spec) if isinstance(spec, str | os.PathLike) else f"The {type(spec).__name__}"


@contextmanager
def _provide_plain_path(path: Path) -> Iterator[Path]:
    """Yield `path`, or a copy if it has URI delimiters or is not UTF-8, which pyogrio misreads."""
    if not re.search("[!;\udc80-\udcff]", str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        for file in path.parent.iterdir():
            if file == path or (path.suffix.lower() == ".shp" and file.stem == path.stem):
                shutil.copyfile(file, Path(directory, "layer" + file.suffix))
        yield Path(directory, "layer" + path.suffix)


def _check_size(byte_count: int, name: str) -> None:
    if byte_count > _MAX_BYTES:
        raise BadInputError(f"{name} is over 500 MB; clip it to the area of interest")


def _read_geometries(spec: VectorSpec) -> Array:
    return np.concatenate([np.empty(0, object), *(layer.geometries for layer in read_layers(spec))])


def _convert_to_degrees(layer: VectorLayer, name: str) -> VectorLayer:
    geometries = layer.geometries
    if layer.crs not in (None, "EPSG:4326"):
        try:
            crs = CRS.from_user_input(str(layer.crs))
            transformer = Transformer.from_crs(crs, 4326, always_xy=True)
        except ProjError:
            raise BadInputError(f"{name} has an unknown CRS; export it in EPSG:4326") from None
        if crs.is_projected and (np.abs(shapely.get_coordinates(geometries)) < 1e9).all():
            geometries = geometries.copy()
            is_valid = shapely.is_valid(geometries)  # segmentize would drop parts of the others
            geometries[is_valid] = shapely.segmentize(geometries[is_valid], _MAX_PROJECTED_SEGMENT)
        geometries = shapely.transform(geometries, transformer.transform, interleaved=False)
    if not (np.abs(shapely.get_coordinates(geometries)) <= (360, 90.001)).all():
        raise BadInputError(
            f"{name} is not in longitude and latitude, or has them swapped; export it in EPSG:4326"
        )
    return VectorLayer(geometries, layer.attributes)


def _convert_object(spec: Any, name: str) -> VectorLayer:
    """GeoPandas and odc-geo leave their CRS out of `__geo_interface__`, so `crs` is read too."""
    try:
        data = getattr(spec, "__geo_interface__", spec)
        features = data.get("features", [data])
        shapes = [feature.get("geometry", feature) for feature in features]
        geometries = [shapely.geometry.shape(shape) if shape else None for shape in shapes]
        properties = [feature.get("properties") or {} for feature in features]
        crs = getattr(spec, "crs", None) or data.get("crs", {}).get("properties", {}).get("name")
    except (AttributeError, LookupError, TypeError, ValueError, ShapelyError) as error:
        raise BadInputError(
            f"{name} is not GeoJSON data and has no valid __geo_interface__"
        ) from error
    keys = dict.fromkeys(key for row in properties for key in row)
    attributes = {str(key): [row.get(key) for row in properties] for key in keys}
    return VectorLayer(np.array(geometries, object), attributes, crs)


def _read_file(path: Path | zipfile.Path, gdal_path: str, name: str) -> list[VectorLayer]:
    """The format is detected by content, since a download may have no suffix."""
    with path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(b"PK\3\4") and isinstance(path, Path):
        return _read_zip(path, name)
    check_not_virtual(path, name)
    if head.startswith(_BINARY_SIGNATURES):
        return _read_with_gdal(gdal_path, f"{name} cannot be read")
    with delimited_text.open_text(lambda: path.open("rb")) as text_file:
        text = text_file.read()
    first_character = text.lstrip()[:1]
    if first_character in ("{", "[") or path.suffix.lower() in (".geojson", ".json"):
        return _read_geojson(text, name)
    if first_character == "<" and b"<kml" in head:
        return _read_with_gdal(gdal_path, f"{name} is not valid KML")
    if first_character == "<" or "\0" in text.partition("\n")[0]:
        raise BadInputError(f"{name} is not a supported vector file; give {_FORMATS}")
    return [VectorLayer(*read_geometry_table(text, name))]


def _read_zip(path: Path, name: str) -> list[VectorLayer]:
    layers = []
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), name)
            for member in archive.namelist():
                if member.lower().endswith(_MEMBER_SUFFIXES) and "__MACOSX/" not in member:
                    gdal_path = f"/vsizip/{{{path.absolute()}}}/{member}"
                    layers += _read_file(
                        zipfile.Path(archive, member), gdal_path, f"{name}: {member}"
                    )
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise BadInputError(f"{name} is a damaged or encrypted zip ({error})") from None
    if not layers:
        raise BadInputError(f"{name} contains no vector file; give {_FORMATS}")
    return layers


def _read_geojson(text: str, name: str) -> list[VectorLayer]:
    """Check the JSON too: GDAL drops invalid geometries silently, and downloads a linked CRS."""

    def check_crs(members: dict[str, Any]) -> dict[str, Any]:
        for key, crs in members.items():
            if key.lower() == "crs" and isinstance(crs, dict):
                kinds = [str(kind).lower() for key, kind in crs.items() if key.lower() == "type"]
                if any(kind.startswith(("link", "url")) for kind in kinds):
                    raise ValueError("it only links to its CRS")
        return members

    failure = f"{name} is not valid GeoJSON"
    try:
        expected_count = _count_positions(json.loads(text, object_hook=check_crs))
    except (ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else error
        raise BadInputError(f"{failure} ({cause}); export it again") from None
    layers = _read_with_gdal(text.encode(), failure)
    if sum(shapely.get_num_coordinates(each.geometries).sum() for each in layers) < expected_count:
        raise BadInputError(f"{failure} (a geometry has invalid coordinates); export it again")
    return layers


def _count_positions(node: Any) -> int:
    if isinstance(node, dict):
        node = [node.get(key) for key in ("features", "geometry", "geometries", "coordinates")]
    if not isinstance(node, list):
        return 0
    return (
        1 if node and isinstance(node[0], int | float | str) else sum(map(_count_positions, node))
    )


def _read_with_gdal(source: str | bytes, failure: str) -> list[VectorLayer]:
    from pyogrio import errors, list_layers, raw  # slow: it loads a second GDAL

    layers = []
    try:
        with warnings.catch_warnings(action="ignore"):  # of suffixes, measures and duplicate ids
            for index in range(1 if isinstance(source, bytes) else len(list_layers(source))):
                meta, _, wkb, columns = raw.read(
                    source, index, force_2d=True, datetime_as_string=True
                )
                if wkb is not None:
                    geometries = shapely.from_wkb(wkb, on_invalid="fix")
                    attributes = dict(zip(meta["fields"], columns, strict=True))
                    layers.append(VectorLayer(geometries, attributes, meta["crs"]))
    except (errors.DataSourceError, errors.DataLayerError, ValueError, ShapelyError) as error:
        cause = "unrecognised content" if "not recognized" in str(error) else error
        raise BadInputError(f"{failure} ({cause}); export it again") from None
    return layers
