from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio.windows import Window

from fakes import write_raster
from sarship.core.errors import BadInputError
from sarship.sources import remote_tiff
from sarship.sources.remote_tiff import open_remote_tiff
from sarship.sources.transport import RemoteAccessError

PIXELS = np.random.default_rng(0).integers(1, 2**16, (2, 900, 1000), np.uint16)
TILED = {"tiled": True, "blockxsize": 256, "blockysize": 256}
LAYOUTS = {
    "compressed tiles": TILED | {"compress": "zstd", "interleave": "band"},
    "uncompressed tiles": TILED,
    "uncompressed strips": {},
}
TILE_BYTES = 2 * 256**2


def open_served_tiff(server, layout="compressed tiles"):
    write_raster(server.directory / "a.tif", PIXELS, **LAYOUTS[layout])
    return closing(open_remote_tiff(f"{server.url}/a.tif", "a.tif"))


def generate_spans(size):
    return st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True).map(sorted)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_equal_the_local_pixels(server, layout, monkeypatch):
    monkeypatch.setattr(remote_tiff, "_CACHE_BYTES", 3 * TILE_BYTES)

    @settings(max_examples=10, suppress_health_check=list(HealthCheck))
    @given(generate_spans(900), generate_spans(1000))
    def assert_window_equal(rows, columns):
        samples = tiff.read([1, 2], window=Window.from_slices(rows, columns))
        assert np.array_equal(samples, PIXELS[:, slice(*rows), slice(*columns)])

    with open_served_tiff(server, layout) as tiff:
        assert_window_equal()


def test_only_tiles_in_the_read_region_are_fetched(server):
    expected = np.zeros_like(PIXELS[0])
    for tile in (np.s_[256:512, 256:512], np.s_[256:900, 768:]):
        expected[tile] = PIXELS[0][tile]
    with open_served_tiff(server) as tiff:
        tiff.set_read_region(shapely.box(256, 256, 512, 512) | shapely.box(990, 500, 999, 800))
        strips = [tiff.read(1, window=Window(10, top, 990, 300)) for top in (0, 300, 600)]
    assert np.array_equal(np.vstack(strips), expected[:, 10:])
    assert server.count_bytes() < 4 * TILE_BYTES


def test_threads_share_tiles_that_are_fetched_concurrently(server, capfd):
    def read_window(left):
        with rasterio.Env(GDAL_NUM_THREADS=2):
            return tiff.read(2, window=Window(left, 0, 100, 900)), tiff.crs

    with (
        ThreadPoolExecutor(1) as opener,
        opener.submit(open_served_tiff, server).result() as tiff,
        ThreadPoolExecutor(3) as pool,
    ):
        server.latency_s = 0.03
        windows, _ = zip(*pool.map(read_window, range(0, 1000, 100)), strict=True)
    assert np.array_equal(np.hstack(windows), PIXELS[1])
    assert server.count_bytes() < 1.1 * PIXELS[1].nbytes
    assert server.peak_concurrency > 3
    assert not capfd.readouterr().err


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"out_shape": (90, 100)}])
def test_failed_transfer_raises_instead_of_returning_zeros(server, layout, options):
    with open_served_tiff(server, layout) as tiff:
        server.choose_fault = lambda request: "cut"
        with pytest.raises(RemoteAccessError, match="closed during the transfer"):
            tiff.read(1, **options)


def test_vrt_is_refused(server):
    write_raster(server.directory / "local.tif", PIXELS[0])
    (server.directory / "a.tif").write_text(
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand dataType="UInt16" band="1">'
        f"<SimpleSource><SourceFilename>{server.directory}/local.tif</SourceFilename>"
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(BadInputError, match="not a valid TIFF"):
        open_remote_tiff(f"{server.url}/a.tif", "a.tif")
