"""Opening and reading image files through GDAL, with errors that name the cause."""

import math
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from sarship.core.errors import BadInputError
from sarship.sources.archive import Archive, create_damaged_error
from sarship.sources.urls import is_url

# Only formats that hold their own pixels: others, such as VRT, can point at the network.
_DRIVERS = ["GTiff", "PNG", "JPEG", "BMP", "ENVI", "JP2OpenJPEG", "netCDF"]
_MAX_BLOCK_BYTES = 2_500_000_000  # a whole scene of float32 in one compressed strip still passes
# Decoding allocates a whole block, so a large one must be backed by data in the file.
_LARGE_BLOCK_BYTES, _MAX_COMPRESSION_RATIO = 32 * 2**20, 100
_MAX_BAND_COUNT = 1000
_WARNING_FILTERS = threading.Lock()  # all threads share them
_SETTINGS = {
    "GDAL_CACHEMAX": 128 * 2**20,  # each block is read once, so a large cache only costs memory
    "GDAL_NUM_THREADS": "ALL_CPUS",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or the lost part of a JPEG is silently grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # which takes a truncated PNG for a whole one
    "GTIFF_DIRECT_IO": True,
}


def open_image(path: str, name: str, size_bytes: int) -> DatasetReader:
    """`path` is what GDAL opens, or a URL, and `name` is the name in error messages."""
    if is_url(path):
        from sarship.sources.remote_tiff import open_remote_tiff

        file = open_remote_tiff(path, name)
    else:
        file = _open_dataset(path, name)
    try:
        _check_declared_size(file, name, size_bytes)
    except BadInputError:
        file.close()
        raise
    return file


def open_archive_image(archive: Archive, member: str, name: str) -> DatasetReader:
    return open_image(archive.get_gdal_path(member), name, archive.member_sizes[member])


def open_variables(path: str, name: str, size_bytes: int) -> list[DatasetReader]:
    """Return the largest variables of a NetCDF file that has several, or else the one image."""
    if (file := open_image(path, name, size_bytes)).count:
        _check_single_page(file, name)
        return [file]
    with file:
        paths = [
            value for key, value in file.tags(ns="SUBDATASETS").items() if key.endswith("NAME")
        ]
    variables = [open_image(variable, name, size_bytes) for variable in paths[:_MAX_BAND_COUNT]]
    images = [v for v in variables if v.count and not re.search(r"[:/](lat|lon)\w*$", v.name)]
    if not images:
        raise BadInputError(f"{name} has no variable with two spatial dimensions")
    shape = max((image.shape for image in images), key=math.prod)
    if _starts_with(path, b"CDF") and sum(map(_compute_raw_bytes, variables)) > size_bytes:
        raise create_damaged_error(name)
    return [image for image in images if image.shape == shape]


def _check_single_page(file: DatasetReader, name: str) -> None:
    """GDAL reads only a TIFF's first page. Smaller pages are thumbnails."""
    if file.driver == "GTiff" and not is_remote(file):
        size, pages = f"({file.width}P x {file.height}L", file.tags(ns="SUBDATASETS").values()
        if (page_count := sum(size in description for description in pages)) > 1:
            file.close()
            raise BadInputError(f"{name} has {page_count} pages; save each as a file or a band")


def _open_dataset(path: str, name: str) -> DatasetReader:
    try:
        with rasterio.Env(**_SETTINGS), _WARNING_FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            return DatasetReader(path, driver=_DRIVERS)
    except RasterioError as error:
        if "not recognized" in str(error) and not _starts_with(path, b"\x89HDF"):
            raise BadInputError(
                f"{name} is not an image; give a TIFF, PNG, JPEG, JPEG 2000 or NetCDF file, "
                "or a Sentinel-1 product"
            ) from None
        raise create_damaged_error(name) from None


def _check_declared_size(file: DatasetReader, name: str, size_bytes: int) -> None:
    if not file.count:
        return
    if file.count > _MAX_BAND_COUNT:
        raise BadInputError(
            f"{name} has {file.count:,} bands, over the limit of {_MAX_BAND_COUNT:,}"
        )
    rows, columns = file.block_shapes[0]
    block_bytes = rows * columns * file.count * _get_sample_bytes(file)
    if block_bytes > _MAX_BLOCK_BYTES:
        raise BadInputError(
            f"{name} declares blocks of {block_bytes / 1e9:.1f} GB, over the limit of "
            f"{_MAX_BLOCK_BYTES / 1e9} GB; rewrite it in tiles"
        )
    backed_bytes = 0 if is_remote(file) else _MAX_COMPRESSION_RATIO * size_bytes
    if block_bytes > max(_LARGE_BLOCK_BYTES, backed_bytes):
        raise BadInputError(
            f"{name} declares blocks of {block_bytes / 1e6:,.0f} MB, too large for its size; "
            "rewrite it in tiles"
        )
    # GDAL silently fills what is missing of these formats with zeros.
    if file.driver == "GTiff" and not file.compression and not is_remote(file):
        if _find_last_byte(file) > size_bytes:
            raise create_damaged_error(name)
    elif (file.driver == "ENVI" or _is_classic_netcdf(file)) and _compute_raw_bytes(
        file
    ) > size_bytes:
        raise create_damaged_error(name)


def is_remote(file: DatasetReader) -> bool:
    return hasattr(file, "set_read_region")


def create_read_lock(file: DatasetReader) -> AbstractContextManager[object]:
    """A GDAL dataset is not thread-safe, whereas a remote one is, and fetches concurrently."""
    return nullcontext() if is_remote(file) else threading.Lock()


def get_file_path(file: DatasetReader) -> str:
    """Return the path or URL, without the variable of a NetCDF subdataset."""
    match = re.fullmatch(r'NETCDF:"?(.*?)"?:[^:]*', file.name, re.IGNORECASE)
    return match[1] if match else file.name


def has_random_access(file: DatasetReader) -> bool:
    """False if whole rows are compressed together, or the whole file is."""
    is_uncompressed = file.driver in ("GTiff", "ENVI") and not file.compression
    is_tiled = file.block_shapes[0][1] < file.width
    return (is_uncompressed or is_tiled) and not file.name.startswith("/vsizip/")


def _is_classic_netcdf(file: DatasetReader) -> bool:
    return file.driver == "netCDF" and _starts_with(get_file_path(file), b"CDF")


def _starts_with(path: str, magic: bytes) -> bool:
    with suppress(OSError), Path(path).open("rb") as stream:  # a zip member has no such path
        return stream.read(len(magic)) == magic
    return False


def _get_sample_bytes(file: DatasetReader) -> int:
    return 4 if file.dtypes[0] == "complex_int16" else np.dtype(file.dtypes[0]).itemsize


def _compute_raw_bytes(file: DatasetReader) -> int:
    return file.count * file.height * file.width * _get_sample_bytes(file)


def _find_last_byte(file: DatasetReader) -> int:
    corners = ((0, 0), (file.height - 1, file.width - 1))
    extents = [get_block_extent(file, y, x, band) for y, x in corners for band in (1, file.count)]
    return max(offset + size for offset, size in extents)


def get_block_extent(tiff: DatasetReader, row: int, column: int, band: int = 1) -> tuple[int, int]:
    """Return the offset and size, in bytes, of the strip or tile that holds a pixel."""
    rows, columns = tiff.block_shapes[0]
    offset, size = (
        int(tiff.get_tag_item(f"BLOCK_{item}_{column // columns}_{row // rows}", "TIFF", band) or 0)
        for item in ("OFFSET", "SIZE")
    )
    return offset, size


@contextmanager
def translate_read_errors(name: str, *, is_direct: bool = False) -> Iterator[None]:
    """Direct I/O needs no GDAL settings, which cost as much as reading a small window."""
    try:
        with nullcontext() if is_direct else rasterio.Env(**_SETTINGS):
            yield
    except RasterioError:
        raise create_damaged_error(name) from None
