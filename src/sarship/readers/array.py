"""Images in memory as a scene: NumPy arrays and xarray objects, without importing xarray."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

from sarship.core.arrays import Array, Bools
from sarship.core.errors import BadInputError, OptionError
from sarship.geo.georeference import create_georeference
from sarship.readers.bands import MAX_BANDS
from sarship.readers.colour import select_rgb_conversion
from sarship.readers.exports import ExportInfo, validate_time
from sarship.readers.image import ImageBand, create_image_scene
from sarship.readers.scene import Scene
from sarship.readers.unit_inference import Units
from sarship.sources.file_names import parse_band_file_name, parse_polarisation

#: Names of the (row, column) dimensions of an xarray object.
_SPATIAL_DIMENSIONS = (("y", "x"), ("lat", "lon"), ("latitude", "longitude"))
_MAX_GRID_ERROR_PX = 0.25


@dataclass(frozen=True, eq=False)
class GeoreferencedArray:
    """An array with the affine transform from its pixel corners to `crs`.

    Raises:
        OptionError: If `transform` or `crs` is missing or invalid.
    """

    array: Array
    transform: Any
    crs: Any
    is_in_memory_image = True

    def __post_init__(self) -> None:
        if self.transform is None or self.crs is None:
            raise OptionError("transform= and crs= must be given together")
        try:
            terms = [float(term) for term in self.transform][:6]
            # In Affine's order, these zeros of a GDAL geotransform would make it singular.
            transform = Affine.from_gdal(*terms) if terms[2] == terms[4] == 0 else Affine(*terms)
        except TypeError, ValueError, IndexError:
            raise OptionError(f"transform= must be an Affine, not {self.transform!r}") from None
        object.__setattr__(self, "transform", transform)
        object.__setattr__(self, "crs", _parse_crs(self.crs))


def split_time_steps(image: Any) -> list[Any]:
    """Return one image per step of an xarray object's `time` dimension; `[image]` otherwise."""
    count = image.sizes.get("time", 1) if hasattr(image, "dims") else 1
    return [image.isel(time=index) for index in range(count)] if count > 1 else [image]


class ArrayBand(ImageBand):
    """`pixels` is a (rows, columns) array, or an xarray variable, which is read lazily."""

    def __init__(self, pixels: Any, label: str | None, export: ExportInfo) -> None:
        super().__init__(pixels.shape, label, export)
        self._pixels = pixels
        self.has_random_access = not getattr(pixels, "chunks", None)  # Dask recomputes chunks

    def read_stored(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        window = np.asarray(self._pixels[rows, columns])
        window = np.ascontiguousarray(window, window.dtype.newbyteorder("=")).view()
        window.flags.writeable = False  # so that in-place strips spare the caller's array
        return window

    def read_no_data_mask(self, rows: slice, columns: slice) -> Bools | None:
        is_masked = np.ma.isMaskedArray(self._pixels) and self._pixels.mask.ndim
        return self._pixels.mask[rows, columns] if is_masked else None


def create_array_scene(
    image: Any, name: str, pol: str | None, units: Units | None, time: datetime | None
) -> Scene:
    """`image` is an array, a `GeoreferencedArray`, or an xarray `DataArray` or `Dataset`."""
    if hasattr(image, "dims"):
        return _create_xarray_scene(image, name, pol, units, time)
    array = image.array if isinstance(image, GeoreferencedArray) else image
    _check_image(array.dtype, array.shape, array.ndim in (2, 3))
    planes = array[None] if array.ndim == 2 else array
    if array.ndim == 3 and array.shape[2] <= MAX_BANDS:
        planes = np.moveaxis(array, -1, 0)
    if len(planes) > MAX_BANDS:
        raise BadInputError(f"an array shaped {array.shape} has over {MAX_BANDS} bands; pass fewer")
    bands = _merge_rgb(
        name, [ArrayBand(plane, None, ExportInfo()) for plane in planes], array.dtype, pol
    )
    georeference = None
    if array is not image:
        grid = image.transform, image.crs
        georeference = create_georeference(name, bands[0].shape, *grid, time=time)
    return create_image_scene(name, bands, georeference, {}, pol, units)


def _check_image(dtype: np.dtype[Any], shape: tuple[int, ...], has_image_shape: bool) -> None:
    if dtype.kind not in "uifc" or not has_image_shape or 0 in shape:
        raise BadInputError(
            f"an array of {dtype} shaped {shape} is not an image; "
            "pass numbers shaped (rows, columns) or (bands, rows, columns)"
        )


def _merge_rgb(
    name: str, bands: list[ArrayBand], dtype: np.dtype[Any], pol: str | None
) -> list[ArrayBand]:
    is_named = any(parse_polarisation(band.label) for band in bands[1:])
    if dtype != np.uint8 or len(bands) not in (3, 4) or is_named or (pol or "").isdecimal():
        return bands
    rgb = np.stack([band.read_window(slice(None), slice(None)) for band in bands[:3]])
    convert, assumption = select_rgb_conversion(rgb, name)
    band = ArrayBand(convert(rgb), bands[0].label, bands[0].export)
    band.assumption = assumption
    return [band]


def _create_xarray_scene(
    image: Any, name: str, pol: str | None, units: Units | None, time: datetime | None
) -> Scene:
    variables = list(image.data_vars.values()) if hasattr(image, "data_vars") else [image]
    largest = max(variables, key=lambda variable: variable.size, default=None)
    if largest is None or largest.ndim < 2:
        raise BadInputError(f"{name} has no variable with two spatial dimensions")
    dimensions = next(
        (pair for pair in _SPATIAL_DIMENSIONS if set(pair) <= set(largest.dims)),
        largest.dims[:2]
        if largest.ndim == 3 and largest.shape[2] <= MAX_BANDS
        else largest.dims[-2:],
    )
    if image.sizes.get("time", 1) > 1:
        raise BadInputError(
            f"{name} has {image.sizes['time']} times; select one with .isel(time=0)"
        )
    variables = [variable for variable in variables if set(dimensions) <= set(variable.dims)]
    bands = [
        band
        for variable in variables
        for band in _list_variable_bands(variable, dimensions, name, image.attrs)
    ]
    bands = _merge_rgb(name, bands, largest.dtype, pol) if len(variables) == 1 else bands
    export = bands[0].export
    georeference = create_georeference(
        name,
        bands[0].shape,
        *_read_grid(image, dimensions, name),
        acquisition=export.acquisition,
        time=time or _read_time(image) or export.time,
    )
    return create_image_scene(name, bands, georeference, {}, pol, units)


def _list_variable_bands(
    variable: Any, dimensions: tuple[str, str], name: str, tags: Mapping[str, Any]
) -> list[ArrayBand]:
    attributes, encoding = {**tags, **variable.attrs}, variable.encoding
    nodata = attributes.get("_FillValue", attributes.get("nodata"))
    if (
        str(encoding.get("dtype")) == "uint8" != variable.dtype
        and encoding.get("scale_factor", 1) == 1
    ):
        nodata = encoding.get("_FillValue")  # masking made floats of an 8-bit image
        variable = variable.fillna(nodata or 0).astype(np.uint8)
    others = [d for d in variable.dims if d not in dimensions]
    variable = variable.squeeze([d for d in others if variable.sizes[d] == 1]).transpose(
        ..., *dimensions
    )
    _check_image(variable.dtype, variable.shape, variable.ndim <= 3)
    planes = list(variable) if variable.ndim == 3 else [variable]
    path = str(encoding.get("source", ""))
    bands = []
    for index, plane in enumerate(planes):
        label = _get_label(plane, index, len(planes))
        if index == 0 and not parse_polarisation(label) and (named := parse_band_file_name(path)):
            label = named[1]
        unit = _get_band_attribute(plane, "units", index, len(planes))
        export = ExportInfo.from_metadata(name, path, attributes, (unit, label))
        band = ArrayBand(plane.variable, label, export)
        band.nodata = None if nodata is None else float(nodata)
        band.scale_and_offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
        bands.append(band)
    return bands


def _get_label(plane: Any, index: int, count: int) -> str | None:
    """Prefer a label with a polarisation: a coordinate, the band's description, or the name."""
    labels = [c.item() for c in plane.coords.values() if c.ndim == 0 and c.dtype.kind in "UO"]
    labels += [_get_band_attribute(plane, "long_name", index, count), plane.name]
    texts = [label for label in labels if isinstance(label, str)]
    return next(filter(parse_polarisation, texts), texts[0] if texts else None)


def _get_band_attribute(plane: Any, key: str, index: int, count: int) -> str | None:
    """rioxarray stores a tuple with one item per band, which selecting bands does not shorten."""
    value = plane.attrs.get(key)
    if isinstance(value, tuple | list):
        band = plane.coords.get("band")
        if band is not None and band.dtype.kind in "iu" and 1 <= band.item() <= len(value):
            index, count = band.item() - 1, len(value)
        value = value[index] if len(value) == count else None
    return value if isinstance(value, str) else None


def _read_grid(image: Any, dimensions: tuple[str, str], name: str) -> tuple[Affine, Any, Any]:
    """Return (transform, CRS, control points). Coordinates, unlike attributes, follow slicing."""
    holders = [*getattr(image, "variables", image.coords).values(), image]
    mapping: Mapping[str, Any] = next(
        (h.attrs for h in holders if {"crs_wkt", "spatial_ref", "crs"} & set(h.attrs)), {}
    )
    crs = mapping.get("crs_wkt") or mapping.get("spatial_ref") or mapping.get("crs")
    crs = _parse_crs(crs) if crs else "EPSG:4326" if dimensions in _SPATIAL_DIMENSIONS[1:] else None
    transform = Affine.identity()
    if all(dimension in image.coords for dimension in dimensions):
        (top, row_step), (left, column_step) = (
            _fit_axis(image[dimension].values, name) if crs else (0, 1) for dimension in dimensions
        )
        transform = Affine(column_step, 0, left, 0, row_step, top)
    elif "GeoTransform" in mapping:  # a rotated grid
        transform = Affine.from_gdal(*map(float, mapping["GeoTransform"].split()))
    if "gcps" not in mapping:
        return transform, crs, ([], None)
    # With control points, rioxarray's coordinates are the pixels of the file.
    collection = json.loads(text) if isinstance(text := mapping["gcps"], str) else text
    points = []
    for feature in collection["features"]:
        column, row = ~transform @ (feature["properties"]["col"], feature["properties"]["row"])
        points.append(GroundControlPoint(row, column, *feature["geometry"]["coordinates"][:2]))
    return transform, None, (points, crs)


def _fit_axis(centres: Array, name: str) -> tuple[float, float]:
    """Return the first pixel's outer edge and the step."""
    centres = centres.astype(float)
    step = (centres[-1] - centres[0]) / max(len(centres) - 1, 1) or 1.0
    if np.ptp(centres - step * np.arange(len(centres))) > _MAX_GRID_ERROR_PX * abs(step):
        raise BadInputError(
            f"{name} has unevenly spaced coordinates; resample it to a regular grid"
        )
    return centres[0] - step / 2, step


def _read_time(image: Any) -> datetime | None:
    coordinate = image.coords.get("time")
    if coordinate is None or coordinate.size != 1 or coordinate.dtype.kind != "M":
        return None
    time = coordinate.values.astype("datetime64[us]").item()
    return validate_time(time.replace(tzinfo=UTC)) if time else None


def _parse_crs(crs: Any) -> CRS:
    try:
        return CRS.from_user_input(crs)
    except ValueError as error:
        raise OptionError(f"Invalid crs {crs!r}: {error}") from None
