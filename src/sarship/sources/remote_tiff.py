"""Windowed reading of a remote TIFF by concurrent range requests.

GDAL decodes the file through a Python file object, so it never sees a URL or a credential.
"""

import contextvars
import io
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from rasterio.errors import RasterioError
from rasterio.windows import Window

from sarship.core.arrays import Array, Bools
from sarship.core.errors import BadInputError, SarshipError
from sarship.sources.providers import DEFAULT_CONNECTIONS
from sarship.sources.transport import fetch_file_header, fetch_range
from sarship.sources.urls import redact_url

_GDAL_NAME = "remote.tif"
_MIN_REQUEST_BYTES = 2**16  # holds the whole header of a Sentinel-1 COG
_MAX_MERGED_BYTES = 2**21
_MAX_GAP_BYTES = 16  # a COG has 8 bytes between tiles
_CACHE_BYTES = 96 * 2**20  # over two rows of a whole scene's tiles
_READ_AHEAD_PX = 1024

type _Extent = tuple[int, int]
type _Indexes = int | Sequence[int] | None


class _Range(NamedTuple):
    start: int
    stop: int
    data: Future[bytes]


class _RangeCache:
    """A thread-safe LRU cache of the byte ranges of a remote file."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.status, header = fetch_file_header(url, _MIN_REQUEST_BYTES)
        self._pool = ThreadPoolExecutor(DEFAULT_CONNECTIONS)
        self._lock = threading.Lock()
        #: Most recently used first.
        self._ranges = [_Range(0, len(header), self._pool.submit(bytes, header))]

    def request_extents(self, extents: Iterable[_Extent]) -> list[_Range]:
        """Start fetching the extents that are not cached, adjacent ones in one request."""
        size_bytes = self.status.size_bytes
        clipped = {(start, min(stop, size_bytes)) for start, stop in extents}
        missing: list[_Extent] = []
        used: dict[_Range, None] = {}
        with self._lock:
            for start, stop in sorted(extent for extent in clipped if extent[0] < extent[1]):
                if cached := self._find_range(start, stop):
                    used[cached] = None
                elif (
                    missing
                    and start - missing[-1][1] <= _MAX_GAP_BYTES
                    and stop - missing[-1][0] <= _MAX_MERGED_BYTES
                ):
                    missing[-1] = missing[-1][0], max(stop, missing[-1][1])
                else:
                    missing.append((start, stop))
            for start, stop in missing:
                data = self._pool.submit(fetch_range, self._url, start, stop, self.status)
                used[_Range(start, stop, data)] = None
            self._ranges = list(dict.fromkeys([*used, *self._ranges]))
        return list(used)

    def _find_range(self, start: int, stop: int) -> _Range | None:
        return next((r for r in self._ranges if r.start <= start and stop <= r.stop), None)

    def evict_ranges(self) -> None:
        with self._lock:
            totals = accumulate(byte_range.stop - byte_range.start for byte_range in self._ranges)
            self._ranges = self._ranges[: sum(total <= _CACHE_BYTES for total in totals)]

    def read_extent(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.status.size_bytes)
        if start >= stop:
            return b""
        padded = start, max(stop, start + _MIN_REQUEST_BYTES)
        found = self._find_range(start, stop) or self.request_extents([padded])[0]
        return found.data.result()[start - found.start : stop - found.start]

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._ranges = []


class _GdalFile(io.RawIOBase):
    """An exception cannot pass through GDAL, so `read` appends it to `errors` and returns EOF."""

    def __init__(self, cache: _RangeCache, errors: list[BaseException]) -> None:
        self._cache, self._errors, self._position = cache, errors, 0

    def read(self, size: int = -1, /) -> bytes:
        try:
            data = (
                b""
                if self._errors
                else self._cache.read_extent(self._position, self._position + size)
            )
        except (SarshipError, KeyboardInterrupt) as error:
            self._errors.append(error)
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._cache.status.size_bytes)[whence]
        return self._position


class RemoteTiff:
    """A proxy for the rasterio dataset of a remote TIFF. No other driver is tried, so no VRT."""

    def __init__(self, url: str) -> None:
        self.name = redact_url(url)
        self._cache = _RangeCache(url)
        self._errors: list[BaseException] = []
        self._lock = threading.Lock()
        # rasterio registers the opener in a context variable, which other threads would not see.
        self._context = contextvars.copy_context()
        self._is_block_needed: Bools | None = None
        with rasterio.Env(GTIFF_DIRECT_IO=False):  # an opener has no multi-range read
            self._dataset = self._call_gdal(
                rasterio.open, _GDAL_NAME, driver="GTiff", opener=self._open_file
            )
        self._block_shape: tuple[int, int] = self._dataset.block_shapes[0]

    def _open_file(self, path: str, mode: str = "rb") -> _GdalFile:
        if path != _GDAL_NAME:  # GDAL probes for sidecar files
            raise FileNotFoundError(path)
        return _GdalFile(self._cache, self._errors)

    def _call_gdal(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            try:
                return self._context.run(function, *args, **kwargs)
            finally:
                if self._errors:
                    raise self._errors[0]

    def __getattr__(self, name: str) -> Any:
        value = self._call_gdal(getattr, self._dataset, name)
        return partial(self._call_gdal, value) if callable(value) else value

    def set_read_region(self, region_px: shapely.Geometry) -> None:
        """Read the blocks that overlap `region_px` ahead of time, and the others as no-data."""
        height, width = self._block_shape
        top, left = np.mgrid[: self.height : height, : self.width : width]
        # Shrunk, so that a block that only touches the region's boundary is excluded.
        blocks = shapely.box(left + 0.25, top + 0.25, left + width - 0.25, top + height - 0.25)
        shapely.prepare(region_px)
        self._is_block_needed = shapely.intersects(region_px, blocks)

    def read(self, indexes: _Indexes = None, **options: Any) -> Array:
        dtype = self.dtypes[0].replace("complex_int16", "complex64")
        return self._read_blocks(self._dataset.read, indexes, dtype, self.nodata or 0, **options)

    def read_masks(self, indexes: _Indexes = None, **options: Any) -> Array:
        return self._read_blocks(self._dataset.read_masks, indexes, "uint8", 0, **options)

    def _read_blocks(
        self,
        read: Callable[..., Array],
        indexes: _Indexes,
        dtype: str,
        fill_value: float,
        *,
        window: Window | None = None,
        out: Array | None = None,
        **options: Any,
    ) -> Array:
        """The read region applies only without further `options`, which alter the result's type."""
        bands = np.asarray(self.indexes if indexes is None else indexes)
        frame = Window(0, 0, self.width, self.height)
        (top, bottom), (left, right) = (
            map(int, r) for r in (window or frame).crop(*self.shape).toranges()
        )
        block_height, block_width = self._block_shape
        rows = range(top // block_height, math.ceil(bottom / block_height))
        columns = range(left // block_width, math.ceil(right / block_width))
        is_needed = None if options else self._is_block_needed
        if "out_shape" not in options:  # which GDAL serves from an overview
            self._fetch_blocks(bands.ravel().tolist(), rows, columns, is_needed)
        if is_needed is None or is_needed[np.ix_(rows, columns)].all():
            out = self._call_gdal(read, indexes, window=window, out=out, **options)
        else:
            out = (
                np.empty((*bands.shape, bottom - top, right - left), dtype) if out is None else out
            )
            out[:] = fill_value
            for row in rows:
                y0, y1 = max(top, row * block_height), min(bottom, (row + 1) * block_height)
                changes = np.diff(is_needed[row], prepend=False, append=False).nonzero()[0]
                for x0, x1 in (changes * block_width).clip(left, right).reshape(-1, 2).tolist():
                    if x0 < x1:
                        run = self._call_gdal(read, indexes, window=((y0, y1), (x0, x1)))
                        out[..., y0 - top : y1 - top, x0 - left : x1 - left] = run
        self._cache.evict_ranges()
        return out

    def _fetch_blocks(
        self, bands: list[int], rows: range, columns: range, is_needed: Bools | None
    ) -> None:
        """Wait for these blocks, and start fetching the needed blocks below them."""

        def request_rows(block_rows: range) -> list[_Range]:
            return self._cache.request_extents(
                [
                    self._get_block_extent(band, row, column)
                    for band, row, column in product(bands, block_rows, columns)
                    if is_needed is None or is_needed[row, column]
                ]
            )

        ranges = request_rows(rows)
        if is_needed is not None:
            row_count = math.ceil(_READ_AHEAD_PX / self._block_shape[0])
            request_rows(range(rows.stop, min(rows.stop + row_count, len(is_needed))))
        for byte_range in ranges:
            byte_range.data.result()

    def _get_block_extent(self, band: int, row: int, column: int) -> _Extent:
        offset, size = (
            int(self.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", band) or 0)
            for item in ("OFFSET", "SIZE")
        )
        return offset, offset + size

    def close(self) -> None:
        with self._lock:
            self._context.run(self._dataset.close)
        self._cache.close()


def open_remote_tiff(url: str, name: str) -> RemoteTiff:
    """Open `url`. `name` is its display name.

    Raises:
        BadInputError: If the file is not a TIFF.
        RemoteAccessError: If a request fails.
    """
    try:
        return RemoteTiff(url)
    except RasterioError:
        raise BadInputError(
            f"{name} is not a valid TIFF, but perhaps a login or error page; check the URL"
        ) from None
