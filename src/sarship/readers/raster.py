"""Image files as a scene: one file, a file per polarisation, or the variables of a NetCDF file."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from sarship.core.arrays import Array, Bools
from sarship.core.errors import BadInputError
from sarship.geo.georeference import create_georeference
from sarship.readers.bands import check_single_date, parse_pol_option
from sarship.readers.colour import convert_palette, select_rgb_conversion
from sarship.readers.exports import ExportInfo
from sarship.readers.image import ImageBand, create_image_scene
from sarship.readers.image_file import (
    create_read_lock,
    get_file_path,
    has_random_access,
    is_remote,
    translate_read_errors,
)
from sarship.readers.scene import Scene, check_dimensions
from sarship.readers.unit_inference import Units
from sarship.sources.file_names import parse_band_file_name, parse_polarisation, qualify_file_name

_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_NETCDF_TIME_TAG = re.compile(r"NETCDF_DIM_(t|\w*(time|date))", re.IGNORECASE)
_COLOUR_SAMPLE_ROWS = 16
_MAX_PRELOADED_PIXELS = 2**22
_REMOTE_SAMPLE_STRIDE = 3


def create_raster_scene(
    files: Sequence[DatasetReader],
    name: str,
    pol: str | None,
    units: Units | None,
    time: datetime | None,
) -> Scene:
    """`files` hold the bands of one acquisition. The scene does not close them."""
    first = files[0]
    check_dimensions(name, *first.shape)
    if any(
        (f.shape, f.transform, f.crs) != (first.shape, first.transform, first.crs) for f in files
    ):
        raise BadInputError(
            f"{name} has bands that differ in size or georeference; select one with --pol"
        )
    bands = [band for file in files for band in _list_bands(file, name, pol, len(files) == 1)]
    # Each date of a time series has its own time.
    requested = [band for n, band in enumerate(bands, 1) if str(n) in parse_pol_option(pol)]
    tags, export = first.tags(), (requested or bands)[0].export
    properties = {
        "Product": f"{first.driver} image, {len(files) * first.count} x {first.dtypes[0]}"
    }
    if description := tags.get("TIFFTAG_IMAGEDESCRIPTION"):
        properties["Description"] = description[:200]
    # A CF NetCDF file on a longitude-latitude grid need not declare a CRS.
    crs = first.crs or ("EPSG:4326" if "degrees_east" in tags.values() else None)
    georeference = create_georeference(
        name, first.shape, first.transform, crs, first.gcps, export.acquisition, time or export.time
    )
    return create_image_scene(name, bands, georeference, properties, pol, units)


def _list_bands(
    file: DatasetReader, name: str, pol: str | None, is_only_file: bool
) -> list[RasterBand]:
    labels, path = list(file.descriptions), get_file_path(file)
    if file.driver == "netCDF":
        labels = [_get_netcdf_label(file, number) for number in file.indexes]
    check_single_date(name, labels, pol)
    named = parse_band_file_name(qualify_file_name(path))
    is_unnamed = not any(map(parse_polarisation, labels))
    if named and is_unnamed:  # further bands are copies, a mask, or Q
        labels[0] = f"{labels[0]} {named[1]}" if labels[0] else named[1]
    is_rgb = file.colorinterp[:3] == _RGB and file.dtypes[0] == "uint8" and is_unnamed
    lock = create_read_lock(file)
    if is_rgb and not (pol or "").isdecimal():
        return [RasterBand(file, name, lock, (1, 2, 3), labels[0])]
    count = file.count if is_only_file or file.driver == "netCDF" else 1
    return [
        RasterBand(file, name, lock, number, labels[number - 1]) for number in range(1, count + 1)
    ]


def _get_netcdf_label(file: DatasetReader, number: int) -> str | None:
    tags = file.tags(number)
    label = file.descriptions[number - 1] or tags.get("NETCDF_VARNAME")
    steps = [value for key, value in tags.items() if _NETCDF_TIME_TAG.fullmatch(key)]
    return f"{label} time={steps[0]}" if steps and file.count > 1 else label


class RasterBand(ImageBand):
    """The band of one number, or the RGB image of three."""

    def __init__(
        self,
        file: DatasetReader,
        name: str,
        lock: AbstractContextManager[object],
        numbers: int | tuple[int, ...],
        label: str | None,
    ) -> None:
        index = numbers - 1 if isinstance(numbers, int) else 0
        texts = file.units[index], label
        tags = file.tags() | file.tags(index + 1)
        export = ExportInfo.from_metadata(name, get_file_path(file), tags, texts)
        super().__init__(file.shape, label, export)
        self._file, self._name, self._lock = file, name, lock
        self._numbers, self._index = numbers, index
        self._has_mask = MaskFlags.per_dataset in file.mask_flag_enums[index]
        self._convert_colours: Callable[[Array], Array] | None = None
        self._preloaded: Array | None = None
        self.nodata = file.nodatavals[index]
        self.scale_and_offset = file.scales[index], file.offsets[index]
        self.has_random_access = has_random_access(file)
        self.sample_stride = _REMOTE_SAMPLE_STRIDE if is_remote(file) else 1
        if not isinstance(numbers, int):
            self._load_rgb()
        elif file.colorinterp[index] == ColorInterp.palette:
            self._load_palette()

    def _load_rgb(self) -> None:
        """A small image is decoded once and whole, which GDAL does twice as fast."""
        is_small = self.shape[0] * self.shape[1] <= _MAX_PRELOADED_PIXELS
        rgb = self.read_stored(slice(None), slice(None)) if is_small else self._sample_colours()
        self._convert_colours, self.assumption = select_rgb_conversion(rgb, self._name)
        if is_small:
            self._preloaded = self._convert_colours(rgb)
            self._preloaded.flags.writeable = False

    def _sample_colours(self) -> Array:
        top = min(self.shape[0] // 2, 512)  # JPEG and PNG are decoded from the top
        return self.read_stored(
            slice(top, min(top + _COLOUR_SAMPLE_ROWS, self.shape[0])), slice(None)
        )

    def _load_palette(self) -> None:
        colours = np.array(list(self._file.colormap(self._index + 1).values()), np.uint8)[:, :3]
        indices = self._sample_colours().ravel()
        values, self.assumption = convert_palette(colours, indices, self._name)
        table = np.zeros(2**16, np.uint8)
        table[: len(values)] = values
        if self.nodata is not None and table[int(self.nodata)] != self.nodata:
            table[int(self.nodata)], self.nodata = 0, None
        self._convert_colours = table.__getitem__

    def read_stored(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        if self._preloaded is not None:
            return self._preloaded[rows, columns]
        convert, window = self._convert_colours, self._get_window(rows, columns)
        if not isinstance(self._numbers, int):  # interleaved, as the file and OpenCV store it
            out = np.empty((int(window.height), int(window.width), 3), np.uint8).transpose(2, 0, 1)
        elif convert or (out is not None and out.dtype.name != self._file.dtypes[self._index]):
            out = None
        with self._lock, translate_read_errors(self._name):
            samples = self._file.read(self._numbers, window=window, out=out)
        return convert(samples) if convert else samples

    def read_no_data_mask(self, rows: slice, columns: slice) -> Bools | None:
        if not self._has_mask:
            return None
        with self._lock, translate_read_errors(self._name):
            return (
                self._file.read_masks(self._index + 1, window=self._get_window(rows, columns)) == 0
            )

    def _get_window(self, rows: slice, columns: slice) -> Window:
        return Window.from_slices(rows, columns, *self.shape)

    def set_read_region(self, region_px: Any) -> None:
        if is_remote(self._file):
            self._file.set_read_region(region_px)
