"""Arrays, xarray objects and open rasterio datasets are read like the file that they came from."""

from datetime import UTC, datetime

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from rasterio.control import GroundControlPoint
from rasterio.vrt import WarpedVRT

import fakes
import sarship
from fakes import OPEN_SEA, write_raster
from sarship.core.errors import SarshipError
from sarship.readers.array import GeoreferencedArray, split_time_steps
from sarship.readers.opening import open_scene

SEA = fakes.simulate_sea_with_ships((200, 260), [(90, 120)]).astype(np.float32)
POWER = np.stack([0.03 * SEA[::-1], 0.003 * SEA])
NAME = "S1A_IW_GRDH_1SDV_20240301T060000_20240301T060024.tif"
TIMES = np.array(["2024-03-01T06:00:12", "2024-03-13T06:00:12"], "datetime64[ns]")
POINTS = [GroundControlPoint(r, c, -10 + c / 1e4, 46 - r / 1e4) for r in (0, 99) for c in (0, 99)]
FILES = {
    "power": (np.where(SEA < 0.2, -9999, POWER), {"nodata": -9999}),
    "rotated": (POWER, {"transform": rasterio.Affine(8, 6, 380_000, 6, -8, 5_120_000)}),
    "control points": (POWER, {"transform": None, "crs": "EPSG:4326", "gcps": POINTS}),
    "8-bit": ((1000 * np.sqrt(POWER)).clip(1, 255).astype(np.uint8), {"nodata": 255}),
}


def read_scene(source):
    with open_scene(source) as scene:
        metadata = scene.metadata
        corners = np.array([[0.0, metadata.width], [0, metadata.height]])
        return {
            "amplitude": scene.convert_to_amplitude(scene.read_window(slice(None)), 0, 0),
            "corners": np.round(metadata.georeference.convert_to_lonlat(*corners), 7),
            "polarisations": metadata.polarisations,
            "time": metadata.time,
        }


@pytest.fixture
def path(tmp_path):
    return write_raster(tmp_path / NAME, POWER, ["VV", "VH"], **OPEN_SEA)


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    "options", [{}, {"masked": True}, {"chunks": 100}, {"band_as_variable": True}]
)
def test_rioxarray_equals_the_file(tmp_path, kind, options):
    pixels, profile = FILES[kind]
    path = write_raster(tmp_path / NAME, pixels, ["VV", "VH"], **OPEN_SEA | profile)
    with rioxarray.open_rasterio(path, **options) as image:
        np.testing.assert_equal(read_scene(image), read_scene(path))


def test_rasterio_dataset_equals_the_file_and_stays_open(path):
    with rasterio.open(path) as file, WarpedVRT(file) as warped:
        np.testing.assert_equal(read_scene(file), read_scene(path))
        np.testing.assert_equal(read_scene(warped)["corners"], read_scene(path)["corners"])
        assert not file.closed
    with pytest.raises(SarshipError, match="dataset that is closed"):
        open_scene(file)


def test_selecting_a_band_and_slicing_keep_the_polarisation_and_positions(path):
    image = rioxarray.open_rasterio(path).sel(band=2)[100:, 20::2].transpose("x", "y")
    scene, whole = read_scene(image), open_scene(path).metadata.georeference
    assert scene["polarisations"] == ("VH",)
    np.testing.assert_allclose(scene["amplitude"][0], np.sqrt(POWER[1, 100:, 20::2]), rtol=1e-5)
    expected = whole.convert_to_lonlat(np.array([19.5, 259.5]), np.array([100.0, 200]))
    np.testing.assert_allclose(scene["corners"], expected, atol=1e-7)


def test_odc_stac_dataset_is_one_scene_per_time(path):
    crs = xarray.Variable((), 32629, {"spatial_ref": rasterio.CRS.from_epsg(32629).to_wkt()})
    coordinates = {"y": 5_119_995 - 10.0 * np.arange(200), "x": 380_005 + 10.0 * np.arange(260)}
    variables = {
        pol: (("time", "y", "x"), np.stack([power, 2 * power]), {"nodata": -32768})
        for pol, power in zip(("vv", "vh"), POWER, strict=True)
    }
    dataset = xarray.Dataset(variables, coordinates | {"time": TIMES, "spatial_ref": crs})
    first, second = split_time_steps(dataset)
    for image in (first, dataset.isel(time=[0]), first.to_dataarray()):
        np.testing.assert_equal(read_scene(image), read_scene(path))
    assert read_scene(second.vv)["time"] == datetime(2024, 3, 13, 6, 0, 12, tzinfo=UTC)
    assert read_scene(first.assign_coords(time=TIMES[0].astype("datetime64[D]")))["time"] is None
    with pytest.raises(SarshipError, match="has 2 times"):
        open_scene(dataset)
    with pytest.raises(SarshipError, match="unevenly spaced"):
        open_scene(first.drop_isel(x=range(50, 60)))


@pytest.mark.parametrize("convert", [lambda affine: affine, list, rasterio.Affine.to_gdal])
def test_array_with_a_transform_equals_the_file(path, convert):
    image = GeoreferencedArray(POWER, convert(OPEN_SEA["transform"]), 32629)
    for key in ("amplitude", "corners"):
        np.testing.assert_equal(read_scene(image)[key], read_scene(path)[key])


@pytest.mark.parametrize(
    ("transform", "crs", "cause"),
    [
        (None, 4326, "together"),
        ((1, 2), 4326, "an Affine"),
        (OPEN_SEA["transform"], "UTM", "Invalid crs"),
    ],
)
def test_invalid_georeference_arguments_are_rejected(transform, crs, cause):
    with pytest.raises(SarshipError, match=cause):
        GeoreferencedArray(POWER, transform, crs)


def test_masked_values_are_no_data_and_the_array_is_unchanged():
    pixels = np.ma.masked_less(POWER[1], 0.001)
    with open_scene(pixels) as scene:
        assert np.array_equal(scene.read_window(slice(None))[0], pixels.filled(0))
    assert np.array_equal(pixels.data, POWER[1])


def test_prepared_image_keeps_its_acquisition_through_rioxarray(tmp_path):
    safe = fakes.write_safe(tmp_path, {"VH": fakes.convert_to_digital_numbers(SEA)})
    sarship.prepare(safe, tmp_path / "a.tif")
    image = rioxarray.open_rasterio(tmp_path / "a.tif")
    np.testing.assert_equal(read_scene(image), read_scene(tmp_path / "a.tif"))
