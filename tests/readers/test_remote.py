"""Products and COGs by URL."""

import json

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely

import fakes
import sarship
from sarship.readers.opening import open_scene
from servers import serve_directory

PIXELS = fakes.convert_to_digital_numbers(fakes.simulate_sea_with_ships((1024, 1024), []))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A server, and a product in the archives' layout: short names and tiled measurements."""
    directory = tmp_path_factory.mktemp("archive")
    safe = fakes.write_safe(directory, {"VH": PIXELS, "VV": 3 * PIXELS})
    for path in list(safe.glob("*/**/*.*")):
        target = path.with_name(
            path.name.replace("s1a-iw-grd", "iw").replace("-20240301t060000-001", "")
        )
        if path.suffix == ".tiff":
            rasterio.shutil.copy(path, target, driver="COG", blocksize=256, compress="deflate")
            path.unlink()
        else:
            path.rename(target)
    with serve_directory(directory) as server:
        yield server, safe, f"{server.url}/{safe.name}"


def test_only_tiles_of_the_region_and_of_requested_windows_are_fetched(archive):
    server, safe, url = archive
    server.requests.clear()
    with open_scene(url) as scene:
        scene.set_read_region(shapely.box(256, 512, 768, 768))
        (strip,) = scene.stream_strips([(400, 900)])
        second = strip.get_samples(slice(600, 620), slice(300, 320), 1)
    assert np.array_equal(
        strip.get_samples(slice(512, 768), slice(256, 768)), PIXELS[512:768, 256:768]
    )
    assert np.array_equal(second, 3 * PIXELS[600:620, 300:320])
    for name in ("iw-vh.tiff", "iw-vv.tiff"):
        assert server.count_bytes(name) < 0.25 * (safe / "measurement" / name).stat().st_size


def test_info_describes_a_url_as_it_does_the_directory(archive, sarship_command):
    _, safe, url = archive
    local, remote = (json.loads(sarship_command("info", s, "--json").out) for s in (safe, url))
    assert remote == local | {"input": url}
    assert remote["band"] == "VH and VV, of VH, VV"


def test_prepare_of_a_url_equals_that_of_the_directory(archive, tmp_path):
    server, safe, url = archive
    lon, lat = open_scene(safe).metadata.georeference.convert_to_lonlat(
        *np.array([[300.0, 400]] * 2)
    )
    server.requests.clear()
    images = []
    for source in (safe, url):
        sarship.prepare(
            source, tmp_path / "a.tif", aoi=(min(lon), min(lat), max(lon), max(lat)), overwrite=True
        )
        with rasterio.open(tmp_path / "a.tif") as file:
            images.append(file.read())
    assert np.array_equal(*images)
    assert len(images[0]) == 1
    assert server.count_bytes("vh.tiff") < 0.3 * (safe / "measurement/iw-vh.tiff").stat().st_size


def test_cog_by_url_equals_the_file(archive):
    server, safe, _ = archive
    power = (np.stack([3 * PIXELS, PIXELS])[:, :300, :300] / 600).astype(np.float32) ** 2
    fakes.write_raster(safe.parent / "a.tif", power, ["VV", "VH"], driver="COG", **fakes.OPEN_SEA)
    with open_scene(f"{server.url}/a.tif") as scene:
        assert (scene.metadata.polarisations, scene.metadata.radiometry.units) == (
            ("VH", "VV"),
            "power",
        )
        assert np.array_equal(scene.read_window(slice(None)), power[::-1])
        assert scene.metadata.pixel_size_m == pytest.approx((10, 10), rel=0.001)
