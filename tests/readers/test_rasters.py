import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint

from fakes import convert_to_digital_numbers, simulate_sea_with_ships, write_raster
from sarship.core.errors import SarshipError
from sarship.geo.geodesy import WGS84, wrap_longitude
from sarship.inference.tiling import TilingConfig
from sarship.readers.opening import open_scene

POWER = simulate_sea_with_ships((200, 260), [(90, 120)])
PIXELS_8_BIT = np.sqrt(POWER * 900).clip(1, 255).astype(np.uint8)


def read_amplitude(source, **options):
    with open_scene(source, **options) as scene:
        return scene.convert_to_amplitude(scene.read_window(slice(None)), 0, 0)[0]


@pytest.mark.parametrize("sea", [0.002, 0.02, 0.12, 2500])
@pytest.mark.parametrize("averaged", [1, 3])
@pytest.mark.parametrize("units", ["power", "amplitude", "db"])
def test_units_are_inferred(sea, averaged, units):
    power = sea * simulate_sea_with_ships((480, 480), [(90, 120)])
    power = cv2.resize(power, None, fx=1 / averaged, fy=1 / averaged, interpolation=cv2.INTER_AREA)
    values = {"power": power, "amplitude": np.sqrt(power), "db": 10 * np.log10(power)}[units]
    np.testing.assert_allclose(read_amplitude(values), np.sqrt(power), rtol=1e-4)


def test_units_argument_overrides_inference():
    np.testing.assert_allclose(read_amplitude(POWER / 100, units="amplitude"), POWER / 100)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("nodata", [0, np.nan, -np.inf, -99, -9999, -3.4e38])
def test_no_data_in_decibels_becomes_nan(tmp_path, nodata, declared):
    decibels = 10 * np.log10(POWER / 100)
    decibels[:, :170] = nodata
    path = write_raster(tmp_path / "a.tif", decibels, nodata=nodata if declared else None)
    amplitude = read_amplitude(path)
    assert np.isnan(amplitude[:, :170]).all()
    np.testing.assert_allclose(amplitude[:, 170:], np.sqrt(POWER / 100)[:, 170:], rtol=1e-4)


def test_scaled_integer_decibels_are_unpacked(tmp_path):
    packed = np.rint(1000 * np.log10(POWER / 100)).astype(np.int16)
    with rasterio.open(write_raster(tmp_path / "a.tif", packed), "r+") as file:
        file.scales = (0.01,)
    np.testing.assert_allclose(read_amplitude(tmp_path / "a.tif"), np.sqrt(POWER / 100), rtol=1e-3)


def test_complex_samples_give_their_magnitude(tmp_path):
    samples = (np.sqrt(POWER) * np.exp(1j * PIXELS_8_BIT)).astype(np.complex64)
    np.testing.assert_allclose(
        read_amplitude(write_raster(tmp_path / "a.tif", samples)) ** 2, POWER, 1e-5
    )


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_8_bit_images_keep_their_values(tmp_path, suffix, channels):
    planes = [PIXELS_8_BIT, PIXELS_8_BIT, PIXELS_8_BIT, np.full_like(PIXELS_8_BIT, 255)][:channels]
    cv2.imwrite(tmp_path / f"a{suffix}", np.dstack(planes))
    assert np.array_equal(read_amplitude(tmp_path / f"a{suffix}"), PIXELS_8_BIT)


def test_a_palette_is_looked_up(tmp_path):
    with rasterio.open(write_raster(tmp_path / "a.tif", 255 - PIXELS_8_BIT), "r+") as file:
        file.write_colormap(1, {index: (255 - index,) * 3 for index in range(256)})
    assert np.array_equal(read_amplitude(tmp_path / "a.tif"), PIXELS_8_BIT)


def test_transparent_pixels_are_zero(tmp_path):
    alpha = np.where(np.arange(260) < 50, 0, 255).astype(np.uint8) + 0 * PIXELS_8_BIT
    cv2.imwrite(tmp_path / "a.png", np.dstack([PIXELS_8_BIT, PIXELS_8_BIT, PIXELS_8_BIT, alpha]))
    assert np.array_equal(read_amplitude(tmp_path / "a.png"), PIXELS_8_BIT * (alpha > 0))


def test_16_bit_png_keeps_its_precision(tmp_path):
    cv2.imwrite(tmp_path / "a.png", convert_to_digital_numbers(POWER))
    assert np.array_equal(read_amplitude(tmp_path / "a.png"), convert_to_digital_numbers(POWER))


@pytest.mark.parametrize(
    "wide",
    [PIXELS_8_BIT.astype(np.uint16) * 257, PIXELS_8_BIT / 255, PIXELS_8_BIT.astype(np.int32)],
)
def test_8_bit_image_in_a_wider_type_is_uncalibrated(wide):
    assert open_scene(wide).metadata.radiometry.intensity_offset == pytest.approx(
        4 * float(wide.max()) / 255
    )


def test_cross_polarisation_is_preferred_and_any_band_can_be_picked(tmp_path):
    bands = np.stack([convert_to_digital_numbers(POWER) + k for k in range(3)])
    path = write_raster(tmp_path / "a.tif", bands, ["angle", "Sigma0_VV", "Sigma0_VH"])
    for pol, index in ((None, 2), ("vv", 1), ("1", 0)):
        assert np.array_equal(read_amplitude(path, pol=pol), bands[index])
    with pytest.raises(SarshipError, match="no band HH; give --pol one of: 1, VV, VH"):
        open_scene(path, pol="HH")


@given(st.integers(64, 200), st.floats(0, 0.9), st.booleans())
def test_strips_hold_the_rows_of_their_spans(size, overlap, in_place):
    spans = [span[:2] for span in TilingConfig(size, overlap).compute_spans(len(PIXELS_8_BIT))]
    strips = open_scene(pixels := PIXELS_8_BIT.copy()).stream_strips(spans, in_place=in_place)
    for (top, bottom), strip in zip(spans, strips, strict=True):
        assert np.array_equal(strip.samples, PIXELS_8_BIT[top:bottom])
    assert np.array_equal(pixels, PIXELS_8_BIT)


@pytest.mark.parametrize(
    "bad", [np.zeros(5), np.zeros((0, 4)), np.zeros((9, 9, 9)), PIXELS_8_BIT > 0]
)
def test_invalid_arrays_are_rejected(bad):
    with pytest.raises(SarshipError, match="array"):
        open_scene(bad)


@pytest.mark.parametrize("west", [10.0, 179.99])
@pytest.mark.parametrize("kind", ["transform", "gcps"])
def test_georeference_counts_from_pixel_corners(tmp_path, west, kind):
    corners = [(row, column) for row in (0, 100, 200) for column in (0, 130, 260)]
    points = [
        GroundControlPoint(r, c, wrap_longitude(west + c / 1e4), 50 - r / 1e4) for r, c in corners
    ]
    positions = {"transform": rasterio.Affine(1e-4, 0, west, 0, -1e-4, 50), "gcps": points}
    path = write_raster(
        tmp_path / "a.tif", PIXELS_8_BIT, crs="EPSG:4326", **{kind: positions[kind]}
    )
    georeference = open_scene(path).metadata.georeference
    x, y = np.array([0, 37.5, 250]), np.array([0, 81.25, 190])
    lon, lat = georeference.convert_to_lonlat(x, y)
    assert WGS84.inv(lon, lat, west + x / 1e4, 50 - y / 1e4)[2].max() < 0.2
    assert np.abs(lon).max() <= 180
    np.testing.assert_allclose(georeference.convert_to_pixels(lon, lat), [x, y], atol=0.02)


def test_oversized_image_is_refused(tmp_path):
    profile = {"count": 1, "dtype": "uint8", "tiled": True, "sparse_ok": True, "bigtiff": True}
    rasterio.open(tmp_path / "a.tif", "w", height=1000, width=2 * 10**6, **profile).close()
    with pytest.raises(SarshipError, match="over the limit"):
        open_scene(tmp_path / "a.tif")


def test_vrt_is_rejected(tmp_path):
    write_raster(tmp_path / "real.tif", PIXELS_8_BIT)
    (tmp_path / "a.tif").write_text(
        '<VRTDataset rasterXSize="260" rasterYSize="200"><VRTRasterBand dataType="Byte" band="1">'
        f"<SimpleSource><SourceFilename>{tmp_path}/real.tif</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(SarshipError, match="not an image"):
        open_scene(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "profile",
    [
        {"transform": rasterio.Affine(10, 0, 380_000, 0, -10, 5_120_000)},  # metres, not degrees
        {"transform": rasterio.Affine(1, 1, 5, 1, 1, 5)},
        {"gcps": [GroundControlPoint(0, 0, 10, 50)]},
        {"gcps": [GroundControlPoint(k, k, 10 + k, 50) for k in range(4)]},
    ],
)
def test_a_broken_georeference_gives_no_positions(tmp_path, profile):
    path = write_raster(tmp_path / "a.tif", PIXELS_8_BIT, crs="EPSG:4326", **profile)
    assert open_scene(path).metadata.georeference is None


@pytest.mark.parametrize("name", ["a#1.tif", "a?b=1.tif", "zip:a!b.tif", "50% é 船.TIF"])
def test_special_characters_in_file_names_are_accepted(tmp_path, name):
    write_raster(tmp_path / "a.tif", PIXELS_8_BIT).rename(tmp_path / name)
    assert np.array_equal(read_amplitude(tmp_path / name), PIXELS_8_BIT)


@pytest.mark.parametrize("fraction", [0.3, 0.95])
@pytest.mark.parametrize(
    ("name", "profile"),
    [("a.tif", {}), ("a.tif", {"compress": "deflate"}), ("a.png", {}), ("a.jpg", {})],
)
def test_incomplete_file_is_rejected(tmp_path, name, profile, fraction):
    path = write_raster(tmp_path / name, PIXELS_8_BIT, **profile)
    read_amplitude(path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(SarshipError, match=f"{name} is truncated or damaged"):
        read_amplitude(path)
