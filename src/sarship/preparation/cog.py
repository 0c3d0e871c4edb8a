"""Writing tiles, in any order, as a cloud-optimised GeoTIFF."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from sarship.core.arrays import Floats
from sarship.core.files import TEMPORARY_PREFIX, write_atomically
from sarship.core.progress import Progress
from sarship.preparation.grid import MapGrid

_BLOCK_PX = 512
_SETTINGS = {"GDAL_CACHEMAX": 256 * 2**20, "GDAL_NUM_THREADS": "ALL_CPUS"}
_DROPPED_BITS = 10  # of 23: this changes a value by 0.002 dB at most, and compresses far better


def write_cog(
    path: Path,
    grid: MapGrid,
    tiles: Iterable[tuple[Window, Floats]],
    band: tuple[str, str],
    create_tags: Callable[[], Mapping[str, str]],
    progress: Progress,
) -> None:
    """`band` is (name, unit). `create_tags` is called after the last tile is written."""
    layout = {"height": grid.height, "width": grid.width, "crs": grid.crs}
    layout |= {"transform": grid.transform, "count": 1, "dtype": "float32", "nodata": np.nan}
    layout |= {"tiled": True, "blockxsize": _BLOCK_PX, "blockysize": _BLOCK_PX, "sparse_ok": True}
    with (
        write_atomically(path) as temporary_path,
        # Beside the output, since the system's temporary directory may be in memory.
        tempfile.TemporaryDirectory(
            prefix=TEMPORARY_PREFIX, dir=temporary_path.parent
        ) as directory,
        rasterio.Env(**_SETTINGS),
    ):
        uncompressed_path = Path(directory, "uncompressed.tif")
        try:
            with rasterio.open(
                uncompressed_path, "w", "GTiff", bigtiff="yes", **layout
            ) as uncompressed:
                for window, values in tiles:
                    uncompressed.write(_round_mantissa(values), 1, window=window)
                uncompressed.descriptions, uncompressed.units = band[:1], band[1:]
                uncompressed.update_tags(**create_tags())
                progress("Compressing", 1.0)
                levels = range((max(grid.height, grid.width) // _BLOCK_PX).bit_length())
                uncompressed.build_overviews([2 << level for level in levels], Resampling.average)
            options = {"compress": "deflate", "level": 1, "bigtiff": "if_safer"}
            rasterio.shutil.copy(uncompressed_path, temporary_path, driver="COG", **options)
        except (RasterioError, CPLE_BaseError) as error:
            raise OSError(f"{error}; is the disk full?") from None  # becomes a WriteError


def _round_mantissa(values: Floats) -> Floats:
    bits = values.view(np.uint32) + np.uint32(1 << _DROPPED_BITS - 1)
    return (bits >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32)
