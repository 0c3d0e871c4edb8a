"""The digital numbers of one measurement TIFF, and the interface of a product's bands."""

import mmap
import sys
from abc import abstractmethod
from typing import Any

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from sarship.core.arrays import Array, Floats
from sarship.core.errors import BadInputError
from sarship.readers.image_file import (
    create_read_lock,
    get_block_extent,
    has_random_access,
    is_remote,
    open_archive_image,
    translate_read_errors,
)
from sarship.readers.scene import BandReader
from sarship.readers.sentinel1.product import Measurement, Product
from sarship.sources.archive import create_damaged_error

_CHUNK_BYTES, _CHECKED_STRIP_COUNT = 2**20, 500
_MAX_NARROW_COLUMNS = 1024
#: The data types that ESA writes. Complex samples are (I, Q).
_RAW_TYPES = {"uint16": np.dtype(np.uint16), "complex_int16": np.dtype((np.int16, 2))}


class ProductBand(BandReader):
    """One polarisation. Thermal noise stays in, since removing it distorts clutter statistics."""

    def __init__(self, product: Product, is_denoised: bool) -> None:
        #: `is_denoised` is true if ESA's processor already removed the thermal noise.
        self.product, self.is_denoised = product, is_denoised

    @property
    @abstractmethod
    def has_noise_table(self) -> bool:
        """Whether the noise table is usable."""

    @abstractmethod
    def compute_noise(self, rows: slice, columns: slice) -> Floats:
        """Return the noise-equivalent sigma nought."""


class MeasurementReader:
    """Complex samples have a last axis of (I, Q).

    Zip members are inflated here, because GDAL returns corrupted pixels without an error. An
    unzipped file is memory-mapped, since copying it would cost more than prescreening it.
    """

    def __init__(self, product: Product, measurement: Measurement, shape: tuple[int, int]) -> None:
        self._archive, self._name = product.archive, f"{product.name}: {measurement.image}"
        member = product.get_member_name(measurement.image)
        self._file = file = open_archive_image(self._archive, member, self._name)
        if file.shape != shape:
            file.close()
            raise BadInputError(
                f"{self._name} is not the {shape[1]:,} x {shape[0]:,} px that the product "
                "declares; download it again, or give the TIFF itself"
            )
        self.is_complex = file.dtypes[0].startswith("complex")
        self.has_random_access = has_random_access(file)
        self._is_direct = not (file.compression or self._archive.is_zip or is_remote(file))
        self._stream, self._lock = None, create_read_lock(file)
        if not is_remote(file) and _is_contiguous(file):
            self._stream = self._archive.open_large_member(member)
            with self._archive.translate_errors():
                self._is_swapped = (self._stream.read(2) == b"II") != (sys.byteorder == "little")
            self._data_offset = get_block_extent(file, 0, 0)[0]
        self.is_memory_mapped = bool(self._stream) and not self._archive.is_zip

    def set_read_region(self, region_px: Any) -> None:
        if is_remote(self._file):
            self._file.set_read_region(region_px)

    def read_window(self, rows: slice, columns: slice, out: Array | None = None) -> Array:
        # A narrow window would cost a page fault in every row.
        is_wide = len(range(self._file.width)[columns]) > _MAX_NARROW_COLUMNS
        with self._lock:
            if self._stream and (is_wide or self._archive.is_zip):
                read = self._map_window if self.is_memory_mapped else self._inflate_window
                samples = read(rows, columns, out)
                return samples.byteswap(inplace=True) if self._is_swapped else samples
            with translate_read_errors(self._name, is_direct=self._is_direct):
                window = Window.from_slices(rows, columns, width=self._file.width)
                samples = self._file.read(1, window=window, out=out)
        return samples[..., None].view(samples.real.dtype) if self.is_complex else samples

    def _map_window(self, rows: slice, columns: slice, out: Array | None) -> Array:
        """Return a copy-on-write view, whose pages are released with it."""
        stream: Any = self._stream
        row_dtype = np.dtype((_RAW_TYPES[self._file.dtypes[0]], self._file.width))
        first_byte, stop_byte = (
            self._data_offset + row * row_dtype.itemsize for row in (rows.start, rows.stop)
        )
        offset = first_byte - first_byte % mmap.ALLOCATIONGRANULARITY
        try:
            pages = mmap.mmap(
                stream.fileno(), stop_byte - offset, access=mmap.ACCESS_COPY, offset=offset
            )
        except ValueError:  # the file has been truncated since it was opened
            raise create_damaged_error(self._name) from None
        samples = np.frombuffer(pages, row_dtype, offset=first_byte - offset)[:, columns]
        if out is None:
            return samples
        out[:] = samples
        return out

    def _inflate_window(self, rows: slice, columns: slice, out: Array | None) -> Array:
        stream: Any = self._stream
        width, dtype = self._file.width, _RAW_TYPES[self._file.dtypes[0]]
        buffer = np.empty((_CHUNK_BYTES // (width * dtype.itemsize) + 1, width), dtype)
        if out is None:
            out = np.empty((rows.stop - rows.start, len(range(width)[columns])), dtype)
        with self._archive.translate_errors():
            stream.seek(self._data_offset + rows.start * buffer[0].nbytes)
            for top in range(0, len(out), len(buffer)):
                target = out[top : top + len(buffer)]
                chunk = target if out.shape[1] == width else buffer[: len(target)]
                if stream.readinto(chunk.data.cast("B")) < chunk.nbytes:
                    raise create_damaged_error(self._name)
                if chunk is not target:
                    target[:] = chunk[:, columns]
        if rows.stop == self._file.height:
            self.verify_checksum()
        return out

    def verify_checksum(self) -> None:
        """Read a zip member to its end, where its CRC is verified."""
        with self._archive.translate_errors():
            while self._stream and self._archive.is_zip and self._stream.read(_CHUNK_BYTES):
                pass

    def close(self) -> None:
        self._file.close()
        if self._stream:
            self._stream.close()


def _is_contiguous(tiff: DatasetReader) -> bool:
    """Whether the rows are uncompressed and stored consecutively, as ESA writes them."""
    (rows, columns), dtype = tiff.block_shapes[0], _RAW_TYPES.get(tiff.dtypes[0])
    if tiff.compression or tiff.count > 1 or dtype is None or columns != tiff.width:
        return False
    # Evenly spaced strips are checked, the first and the last included.
    tops = np.unique(
        np.linspace(0, tiff.height - 1, _CHECKED_STRIP_COUNT).astype(int) // rows * rows
    )
    offsets = np.array([get_block_extent(tiff, top, 0)[0] for top in tops.tolist()])
    return bool(offsets[0] and (offsets - offsets[0] == dtype.itemsize * columns * tops).all())
