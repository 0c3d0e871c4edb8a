"""The same pixels, in each form that a service or SNAP exports, give the same amplitudes."""

import json
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint

import fakes
import sarship
from fakes import OPEN_SEA, write_raster
from sarship.readers.opening import open_scene

SHIPS = [(90, 80), (270, 210)]
POWER = 0.003 * fakes.simulate_sea_with_ships((300, 360), SHIPS, contrast_db=28, length_px=20)
MARGIN_PX, POINT_XY = 12, np.array([[30.0], [70.0]])
HYP3 = "S1A_IW_20240301T060000_DVP_RTC10_G_g{}uned_FD6A"


def create_transform(pixel_m):
    return rasterio.Affine(pixel_m, 0, 380_000, 0, -pixel_m, 5_120_000)


def write_forms(directory, vh, pixel_m):
    """Return paths by name. Each has a no-data margin; some have a brighter VV band."""
    georeference = {
        "crs": OPEN_SEA["crs"],
        "transform": create_transform(pixel_m),
    }
    vh, vv = vh.astype(np.float32), 8 * vh
    margin = np.arange(vh.shape[0])[:, None] + 0 * vh < MARGIN_PX
    db = 10 * np.log10(np.stack([vv, vh]))
    angle = np.linspace(30, 31, vh.shape[1]) + 0 * vh
    complex_ = np.sqrt(vh) * np.exp(1j * np.random.default_rng(0).uniform(0, 2 * np.pi, vh.shape))

    def write_form(name, values, dtype="float32", fill=0, names=(), **profile):
        (directory / name).parent.mkdir(exist_ok=True)
        values = np.where(margin, fill, values)
        values = values.round() if np.dtype(dtype).kind in "iu" else values
        return write_raster(
            directory / name, values.astype(dtype), names, **(georeference | profile)
        )

    corners = [(row, column) for row in (0, 50, 99) for column in (0, 50, 99)]
    points = [
        GroundControlPoint(r, c, 380_000 + c * pixel_m, 5_120_000 - r * pixel_m) for r, c in corners
    ]
    forms = {
        f"Earth Engine, {fill}": write_form(
            f"ee{fill}.tif", [*db, angle], "float64", fill, ("VV", "VH", "angle")
        )
        for fill in (0, np.nan, -9999, np.finfo(float).min)
    }
    for code, values in zip("pad", (np.stack([vv, vh]), np.sqrt([vv, vh]), db), strict=True):
        stem = f"{HYP3.format(code)}/{HYP3.format(code)}"
        for band, pixels in zip(("VV", "VH", "inc_map"), (*values, angle), strict=True):
            forms[f"HyP3, {code}"] = write_form(f"{stem}_{band}.tif", pixels, nodata=0).parent
    for band, pixels in (("VV", vv), ("VH", vh)):
        write_form(f"snap.data/Sigma0_{band}.img", pixels, driver="ENVI")
    (directory / "snap.dim").write_text("<Dimap_Document/>")
    return forms | {
        "HyP3, zipped": fakes.write_zip(forms["HyP3, p"], directory / "hyp3.zip"),
        "SNAP's own format": directory / "snap.dim",
        "unnamed bands": write_form("unnamed.tif", [angle, vv, vh]),
        "unnamed decibels": write_form("unnamed-db.tif", [*db, angle], fill=np.nan),
        "Browser": write_form("2024-03-01_Sentinel-1_IW_VV+VH_VH_(Raw).tiff", [vh, 1 + 0 * vh]),
        "power": write_form("a.tif", vh),
        "amplitude": write_form("b.tif", np.sqrt(vh)),
        "digital numbers": write_form("c.tif", 1000 * np.sqrt(vh), "uint16"),
        "integer power": write_form("d.tif", 1e6 * vh, "uint32"),
        "hundredths of decibels": write_form("e.tif", 100 * db[1], "int16", -32768),
        "complex": write_form("f.tif", complex_, "complex64"),
        "I and Q": write_form("g.tif", [3000 * complex_.real, 3000 * complex_.imag], "int16"),
        "control points": write_form("h.tif", vh, transform=None, gcps=points),
    }


def assert_forms_agree(directory, power, pixel_m, count):
    factor = 10 / pixel_m
    power = cv2.resize(power, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    forms = write_forms(directory, power, pixel_m)
    assert len(sarship.detect(forms["HyP3, d"], land="none")) == count
    expected = open_scene(forms["power"]).metadata.georeference.convert_to_lonlat(*POINT_XY)
    for name, path in forms.items():
        with open_scene(path) as scene:
            amplitudes = scene.convert_to_amplitude(scene.read_window(slice(None)), 0, 0)
            position = scene.metadata.georeference.convert_to_lonlat(*POINT_XY)
        np.testing.assert_allclose(position, expected, rtol=0, atol=1e-6, err_msg=name)
        assert np.isnan(amplitudes[:, :MARGIN_PX]).all(), name
        errors_db = 10 * np.log10(amplitudes[:, MARGIN_PX:] ** 2 / power[MARGIN_PX:])
        assert errors_db.std(axis=(1, 2)).max() < 0.15, name
        assert np.diff(errors_db.mean(axis=(1, 2))) == pytest.approx(
            [9.03][: len(errors_db) - 1], abs=0.01
        )


@pytest.mark.parametrize("pixel_m", [10, 30])
def test_simulated_pixels_are_read_alike_in_every_form(tmp_path, pixel_m):
    assert_forms_agree(tmp_path, POWER, pixel_m, len(SHIPS))


@pytest.mark.parametrize("pixel_m", [10, 30])
def test_real_pixels_are_read_alike_in_every_form(real_data, tmp_path, pixel_m):
    with rasterio.open(real_data / "geotiff/mumbai-amplitude-float32.tif") as file:
        assert_forms_agree(tmp_path, (file.read(1) / 600) ** 2, pixel_m, 3)


def test_16_bit_display_image_is_uncalibrated(tmp_path):
    pixels = (65535 * np.clip(np.log10(4 * POWER / 0.01) / 2, 0, 1)).astype(np.uint16)
    path = write_raster(tmp_path / "a.tiff", np.stack([pixels] * 3))
    assert not open_scene(path).metadata.radiometry.is_calibrated
    fakes.assert_detections_match(sarship.detect(path), SHIPS)


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        (HYP3.format("p") + "_VH", 0),
        ("Subset_S1A_IW_GRDH_1SDV_20240301T060000_20240301T060024_052000_064000_0000_Cal_TC", 12),
        ("s1a-iw-grd-vh-20240301t060000-20240301t060024-052000-064000-002", 12),
        ("OPERA_S1A_20240301T060000_20240302T101010", 0),
        ("S1A_20241399T060000", None),
        ("harbour", None),
    ],
)
def test_time_is_parsed_from_the_file_name(tmp_path, name, seconds):
    time = open_scene(
        write_raster(tmp_path / f"{name}.tif", POWER, **OPEN_SEA)
    ).metadata.georeference.time
    assert time == (None if seconds is None else datetime(2024, 3, 1, 6, 0, seconds, tzinfo=UTC))


def test_band_name_decides_ambiguous_units(tmp_path):
    smooth = cv2.blur(POWER, (9, 9)) * 1e6
    assert (
        open_scene(
            write_raster(tmp_path / "a.tif", smooth, ["Intensity_VH"])
        ).metadata.radiometry.units
        == "power"
    )
    mislabelled = write_raster(tmp_path / "b.tif", 10 * np.log10(POWER), ["Intensity_VH"])
    assert open_scene(mislabelled).metadata.radiometry.units == "db"


def test_info_shows_the_units_and_coarse_pixels_are_refused(tmp_path, sarship_command):
    coarse = {
        "crs": OPEN_SEA["crs"],
        "transform": create_transform(200),
    }
    path = write_raster(tmp_path / "a.tif", 10 * np.log10(POWER), **coarse)
    properties = json.loads(sarship_command("info", path, "--json").out)
    assert (properties["values"], properties["size"]) == ("db", "360 x 300 px")
    assert "too coarse" in properties["cannot_be_searched"]
    assert "power" in sarship_command("info", path, "--units", "power").out
    sarship_command("detect", path).assert_refused("200 m pixels, too coarse")
    sarship_command("info", tmp_path / "absent.zip").assert_refused("does not exist")


@pytest.mark.parametrize("units", ["db", "power"])
def test_units_are_inferred_when_denoising_masked_half_the_pixels(units):
    power = 0.002 * (fakes.simulate_sea_with_ships((1100, 1100), [(280, 280)]) - 1)
    power[power <= 0] = np.nan
    values = 10 * np.log10(power) if units == "db" else power
    assert open_scene(values).metadata.radiometry.units == units
    fakes.assert_detections_match(sarship.detect(values), [(280, 280)])
