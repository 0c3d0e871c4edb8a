"""Scaled decibels, colour maps, saturated no-data values, and less common file formats."""

from datetime import UTC, datetime

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps

import fakes
import sarship
from fakes import OPEN_SEA, write_raster
from sarship.core.errors import SarshipError
from sarship.core.xml_document import Document
from sarship.readers.opening import open_scene

SHIPS = [(90, 80), (270, 210)]
POWER = (0.008 * fakes.simulate_sea_with_ships((300, 360), SHIPS, contrast_db=28)).astype("f4")
DECIBELS = 10 * np.log10(POWER)
STRETCHED = np.rint((DECIBELS + 30) * 255 / 30).clip(1, 255).astype(np.uint8)
PRODUCT = "S1A_IW_GRDH_1SDV_20240301T060000_20240301T060024_052000_064000_0000"


def read_amplitude(source, **options):
    with open_scene(source, **options) as scene:
        return scene.convert_to_amplitude(scene.read_window(slice(None)), 0, 0)[0]


def read_levels(source):
    return read_amplitude(source, units="amplitude")


def create_colour_table(name):
    code = getattr(cv2, f"COLORMAP_{name.upper()}")
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], code)[0, :, ::-1]


@pytest.mark.parametrize("units", [None, "db"])
@pytest.mark.parametrize(
    ("offset", "scale", "dtype"),
    [
        (0, 100, "f4"),
        (0, 10, "f8"),
        (0, 0.1, "f4"),
        (0, 1000, "i2"),
        (20, 1, "f4"),
        (22, 1, "f4"),
        (100, 1, "f4"),
        (150, 1, "f4"),
        (50, 100, "u2"),
        (45, 1000, "u2"),
        (50, 10, "i2"),
        (50, 0.01, "f4"),
    ],
)
def test_scaled_or_offset_decibels_keep_their_contrast(offset, scale, dtype, units):
    decibels = DECIBELS.clip(-32, 20)
    error_db = (
        20 * np.log10(read_amplitude(((decibels + offset) * scale).astype(dtype), units=units))
        - decibels
    )
    assert np.std(error_db) < 0.1


def test_decibels_with_an_arbitrary_stretch_give_the_same_ships():
    stretched = ((DECIBELS + 35) / 45).clip(0.001, 1)
    for values in (stretched, (65535 * stretched).astype(np.uint16)):
        fakes.assert_detections_match(sarship.detect(values), SHIPS)


@pytest.mark.parametrize("looks", [1, 3, 5])
@pytest.mark.parametrize("is_denoised", [False, True])
def test_uncorrelated_speckle_is_power_or_amplitude(looks, is_denoised):
    power = 0.003 * np.random.default_rng(0).gamma(looks, 1 / looks, (256, 256))
    power = np.maximum(power - 0.002 * is_denoised, 0)
    forms = [power, np.sqrt(power), (3000 * np.sqrt(power)).astype(np.uint16)]
    units = [open_scene(values).metadata.radiometry.units for values in forms]
    assert units == ["power", "amplitude", "amplitude"]


@pytest.mark.parametrize("name", ["Sentinel-1_IW_VV_VH_VH_-_decibel_gamma0.tiff", "renamed.tif"])
@pytest.mark.parametrize(("gain_db", "band_count"), [(4, 3), (-9, 1), (-9, 3)])
def test_copernicus_browser_float_decibels_are_clipped_not_missing(
    tmp_path, name, gain_db, band_count
):
    layer = np.maximum(0, (DECIBELS + gain_db) / 20 + 1)
    path = write_raster(tmp_path / name, np.stack([layer] * band_count))
    expected = np.maximum(DECIBELS + gain_db, -20)
    np.testing.assert_allclose(20 * np.log10(read_amplitude(path)), expected, atol=0.001)
    fakes.assert_detections_match(sarship.detect(path), SHIPS)


def test_8_bit_decibel_stretch_that_clips_the_sea_is_calibrated():
    stretched = np.rint(10 * (DECIBELS + 20)).clip(0, 255).astype(np.uint8)
    np.testing.assert_allclose(
        20 * np.log10(read_amplitude(stretched)), stretched / 10 - 25, atol=1e-3
    )
    linear = np.sqrt(POWER / 0.01).astype(np.uint8)
    assert (linear == 0).mean() > 0.6
    assert not open_scene(linear).metadata.radiometry.is_calibrated


@pytest.mark.parametrize("fill", [0, np.nan, -9999])
def test_pixels_zeroed_by_noise_removal_are_dark_sea_beside_land(fill):
    power = POWER - 0.008
    power[:, 300:] = 20 * POWER[:, 300:]
    power[power <= 0] = power[:20] = fill
    assert np.array_equal(np.isnan(read_amplitude(power)).all(axis=1), np.arange(300) < 20)
    assert not np.isnan(read_amplitude(power)[30:]).any()
    fakes.assert_detections_match(sarship.detect(power), SHIPS)


@pytest.fixture(scope="module")
def saturated(tmp_path_factory):
    """An image whose no-data value is 255, and the expected pixels."""
    missing = np.add.outer(np.arange(300), np.arange(360) / 3) < 60
    missing[140:150, 20:200] = missing[280:, 330:] = True
    pixels = np.where(missing, 255, STRETCHED).astype(np.uint8)
    pixels[249:252, 99:102], pixels[250, 100], missing[250, 100] = 40, 255, True
    path = write_raster(tmp_path_factory.mktemp("saturated") / "a.tif", pixels, nodata=255)
    return path, np.where(missing, 0, pixels)


@given(st.integers(0, 299), st.integers(1, 200), st.integers(0, 359), st.integers(1, 200))
def test_saturated_ships_are_not_no_data_in_any_window(saturated, top, height, left, width):
    path, expected = saturated
    assert (expected == 255).sum() > 20
    window = slice(top, min(top + height, 300)), slice(left, min(left + width, 360))
    with open_scene(path) as scene:
        assert np.array_equal(scene.read_window(*window)[0], expected[window])
        assert np.array_equal(scene.read_window(slice(None))[0], expected)


@pytest.mark.parametrize("name", ["jet", "turbo", "viridis", "rainbow"])
@pytest.mark.parametrize("form", ["palette", "shuffled palette", "rgb", "array"])
def test_colour_maps_are_inverted(tmp_path, name, form):
    table, source = create_colour_table(name), tmp_path / "a.tif"
    if form == "array":
        source = table[STRETCHED]
    elif form == "rgb":
        cv2.imwrite(source := tmp_path / "a.png", table[STRETCHED][..., ::-1])
    else:
        order = np.arange(256) if form == "palette" else np.random.default_rng(0).permutation(256)
        with rasterio.open(write_raster(source, order.astype(np.uint8)[STRETCHED]), "r+") as file:
            file.write_colormap(1, dict(zip(order.tolist(), map(tuple, table), strict=True)))
    assert np.abs(read_levels(source) - STRETCHED).max() <= (0 if form == "palette" else 8)


def test_jpeg_of_a_colour_map_gives_the_same_ships(tmp_path):
    cv2.imwrite(tmp_path / "a.jpg", create_colour_table("jet")[STRETCHED][..., ::-1])
    fakes.assert_detections_match(sarship.detect(tmp_path / "a.jpg"), SHIPS)


@pytest.mark.parametrize("name", ["hot", "bone", "copper", "Blues_r"])
def test_colour_map_of_increasing_brightness_is_read_as_luminance(name):
    rgb = colormaps[name](STRETCHED, bytes=True)[..., :3].copy()
    assert np.array_equal(read_levels(rgb), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


@pytest.mark.parametrize("name", ["terrain", "coolwarm", "Spectral_r", "nipy_spectral"])
def test_unknown_colour_map_is_rejected(name):
    with pytest.raises(SarshipError, match="unknown colour map"):
        read_amplitude(colormaps[name](STRETCHED, bytes=True))


def test_grey_palette_that_makes_the_sea_bright_is_ignored(tmp_path):
    with rasterio.open(path := write_raster(tmp_path / "a.tif", STRETCHED), "r+") as file:
        file.write_colormap(1, {index: (255 - index,) * 3 for index in range(256)})
    assert np.array_equal(read_levels(path), STRETCHED)


def test_saturated_signed_integers_are_not_no_data(tmp_path):
    pixels = STRETCHED.astype(np.int16) * 128 + 127
    with open_scene(write_raster(tmp_path / "a.tif", pixels, nodata=32767)) as scene:
        assert scene.read_window(slice(None)).max() == 32767


def test_false_colour_composite_is_read_as_luminance():
    rgb = np.dstack([STRETCHED // 2, STRETCHED // 3, STRETCHED // 2 + 120])
    assert np.array_equal(read_levels(rgb), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
        ("a.nc", {"driver": "netCDF"}),
        ("a.nc", {"driver": "netCDF", "format": "NC4"}),
    ],
)
def test_jpeg_2000_and_netcdf_equal_the_geotiff(tmp_path, name, options):
    pixels = fakes.convert_to_digital_numbers(100 * POWER).astype(np.int16)
    tiff, path = write_raster(tmp_path / "a.tif", pixels, **OPEN_SEA), tmp_path / name
    rasterio.shutil.copy(tiff, path, **options)
    assert np.array_equal(read_amplitude(path), pixels)
    corners = [
        open_scene(p).metadata.georeference.convert_to_lonlat(*np.zeros((2, 1)))
        for p in (tiff, path)
    ]
    np.testing.assert_allclose(*corners, atol=1e-8)
    path.write_bytes(path.read_bytes()[: int(0.8 * path.stat().st_size)])
    with pytest.raises(SarshipError, match="is truncated or damaged"):
        read_amplitude(path)


def test_netcdf_variables_are_bands_with_a_cf_grid_and_time(tmp_path):
    from scipy.io import netcdf_file

    axes = {
        "time": ([6.5], "hours since 2024-03-01 00:00:00"),
        "lat": (46 - (np.arange(300) + 0.5) / 1e4, "degrees_north"),
        "lon": (-10 + (np.arange(360) + 0.5) / 1e4, "degrees_east"),
    }
    with netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            variable = file.createVariable(name, "f8", [name])
            variable[:], variable.units = values, units
        for name, values in (
            ("angle", 30 + 0 * POWER),
            ("Sigma0_VV", 9 * POWER),
            ("Sigma0_VH", POWER),
        ):
            file.createVariable(name, "f4", list(axes))[:] = values
    with open_scene(tmp_path / "a.nc") as scene:
        assert scene.metadata.polarisations == ("VH", "VV")
        assert scene.metadata.time == datetime(2024, 3, 1, 6, 30, tzinfo=UTC)
        corner = scene.metadata.georeference.convert_to_lonlat(*np.zeros((2, 1)))
        np.testing.assert_allclose(np.ravel(corner), [-10, 46], atol=1e-7)
        assert np.array_equal(scene.read_window(slice(None)), [POWER, 9 * POWER])


@pytest.mark.parametrize(
    ("side", "profile"),
    [
        (24_000, {"dtype": "float64"}),
        (2000, {"dtype": "float32", "count": 200}),
        (16_384, {"dtype": "uint16", "tiled": True, "blockxsize": 16_384}),
    ],
)
def test_small_file_that_declares_a_huge_block_is_rejected(tmp_path, side, profile):
    layout = {"height": side, "width": side, "blockysize": side, "count": 1, "compress": "zstd"}
    rasterio.open(tmp_path / "a.tif", "w", sparse_ok=True, **layout | profile).close()
    with pytest.raises(SarshipError, match="declares blocks of"):
        open_scene(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("path", "has_time"),
    [
        (f"{PRODUCT}/iw-vh.tiff", True),
        (f"{PRODUCT}_Cal_TC/export/vh.tif", True),
        ("s1_run_20240301T060000/vh.tif", False),
    ],
)
def test_time_is_parsed_from_a_parent_directory(tmp_path, path, has_time):
    (tmp_path / path).parent.mkdir(parents=True)
    time = open_scene(write_raster(tmp_path / path, POWER, **OPEN_SEA)).metadata.time
    assert time == (datetime(2024, 3, 1, 6, 0, 12, tzinfo=UTC) if has_time else None)


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("name", ["S01SIWGRD_20240301T060000.zarr", "download"])
def test_eopf_store_is_named_in_its_refusal(tmp_path, sarship_command, name, is_zipped):
    (store := tmp_path / name).mkdir()
    (store / ".zgroup").write_text("{}")
    source = fakes.write_zip(store, tmp_path / "a.zip") if is_zipped else store
    sarship_command("detect", source).assert_refused("is an EOPF Zarr store")


@pytest.mark.parametrize("encoding", ["no-such-codec", "GBK", "hex"])
def test_unsupported_xml_encoding_is_named(encoding):
    with pytest.raises(SarshipError, match=r"a\.xml declares an unsupported encoding"):
        Document.parse_bytes(f'<?xml version="1.0" encoding="{encoding}"?><a/>'.encode(), "a.xml")


def test_image_whose_name_is_not_utf_8_is_read(tmp_path):
    path = write_raster(tmp_path / "a.tif", STRETCHED, **OPEN_SEA).rename(
        tmp_path / "caf\udce9.tif"
    )
    assert np.array_equal(read_levels(path), STRETCHED)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("denoised-to-zero.tif", 3),
        ("db-stretch-8bit.png", 6),
        ("8bit-nodata-255.tif", 7),
        ("db-times-100-float.tif", 7),
        ("palette-jet.png", 7),
        ("scene.jp2", 7),
        ("scene.nc", 7),
    ],
)
def test_simulated_exports_give_their_ship_count(real_data, name, count):
    if not (path := real_data.parent / "cases/images" / name).exists():
        pytest.skip("needs the simulated cases beside the third-party data")
    assert len(sarship.detect(path)) == count
