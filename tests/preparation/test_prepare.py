import numpy as np
import pytest
import rasterio

import fakes
import sarship
from sarship.geo.geodesy import WGS84
from sarship.readers.opening import open_scene

SHIPS = [(100, 80), (400, 1300), (650, 520)]
PIXELS = fakes.convert_to_digital_numbers(
    fakes.simulate_sea_with_ships((1500, 800), SHIPS, contrast_db=28)
)


@pytest.fixture(scope="module")
def safe(tmp_path_factory):
    return fakes.write_safe(tmp_path_factory.mktemp("grd"), {"VH": PIXELS})


def assert_same_positions(ships, expected, tolerance_m):
    assert len(ships) == len(expected) > 0
    for ship in expected:
        nearest = min(ships, key=lambda s: WGS84.inv(s.lon, s.lat, ship.lon, ship.lat)[2])
        assert WGS84.inv(nearest.lon, nearest.lat, ship.lon, ship.lat)[2] < tolerance_m
        assert abs(nearest.time - ship.time).total_seconds() < 0.01


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--units", "power", "--filter", "refined-lee", "--pixel-size", 20],
        ["--units", "amplitude", "--filter", "none"],
    ],
)
@pytest.mark.slow
def test_detect_finds_the_same_ships_in_the_prepared_image(
    safe, tmp_path, sarship_command, options
):
    path = tmp_path / "a.tif"
    assert sarship_command("prepare", safe, "-o", path, *options).status == 0
    assert list(tmp_path.iterdir()) == [path]
    assert_same_positions(sarship.detect(path), sarship.detect(safe), 20)
    with rasterio.open(path) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.tags()["POLARISATION"], file.crs) == ("VH", "EPSG:32626")
        assert file.tags()["START_TIME"].startswith("2024-03-01T06:00:00")
        assert file.overviews(1)


@pytest.mark.parametrize(("lon", "lat"), [(175.35, 40.0), (20.0, -0.05), (20.0, 85.0)])
@pytest.mark.slow
def test_positions_hold_at_the_antimeridian_equator_and_pole(tmp_path, lon, lat):
    safe = fakes.write_safe(tmp_path, {"VH": PIXELS}, lon, lat)
    sarship.prepare(fakes.write_zip(safe, tmp_path / "a.zip"), tmp_path / "a.tif")
    prepared, direct = (sarship.detect(path, land="none") for path in (tmp_path / "a.tif", safe))
    assert_same_positions(prepared, direct, 20)


@pytest.mark.parametrize("pixel_m", [10, 30])
@pytest.mark.parametrize(
    ("ipf", "keep_noise", "noise"),
    [("003.71", False, 400), ("002.72", False, 400), ("002.36", False, 0), ("003.71", True, 0)],
)
def test_each_pixel_is_the_sigma_nought_at_its_position(tmp_path, pixel_m, ipf, keep_noise, noise):
    def compute_digital_number(x, y):
        return 2000 + 3 * x + 2 * y if not noise else 40 + 0 * x

    pixels = np.fromfunction(lambda y, x: compute_digital_number(x, y), (700, 600)).astype(
        np.uint16
    )
    safe = fakes.write_safe(tmp_path, {"VV": pixels}, ipf=ipf)
    sarship.prepare(safe, tmp_path / "a.tif", pixel_size=pixel_m, keep_noise=keep_noise)
    with rasterio.open(tmp_path / "a.tif") as file:
        decibels = file.read(1)
    rows, columns = np.nonzero(np.isfinite(decibels))
    assert len(rows) * pixel_m**2 == pytest.approx(pixels.size * 103, rel=0.04)
    positions = open_scene(tmp_path / "a.tif").metadata.georeference.convert_to_lonlat(
        columns[::7] + 0.5, rows[::7] + 0.5
    )
    x, y = np.subtract(open_scene(safe).metadata.georeference.convert_to_pixels(*positions), 0.5)
    gain = 660 - 60 * x / 599 + 20 * y / 1000
    expected = 10 * np.log10((compute_digital_number(x, y) ** 2 - noise) / gain**2)
    inner = (np.minimum(x, y) > 10) & (x < 590) & (y < 690)
    np.testing.assert_allclose(
        decibels[rows[::7], columns[::7]][inner], expected[inner], atol=0.004
    )


def test_prepared_slc_keeps_ship_positions(tmp_path):
    power = 0.03 * fakes.simulate_sea_with_ships((860, 600), [(150, 335), (300, 450)], length_px=10)
    slc = fakes.write_slc(tmp_path, np.sqrt(power).repeat(4, axis=1))
    sarship.prepare(slc, tmp_path / "a.tif")
    assert_same_positions(sarship.detect(tmp_path / "a.tif"), sarship.detect(slc), 25)


def test_aoi_limits_the_output(safe, tmp_path):
    ship = sarship.detect(safe)[0]
    box = ship.lon - 0.01, ship.lat - 0.01, ship.lon + 0.01, ship.lat + 0.01
    sarship.prepare(safe, tmp_path / "a.tif", aoi=box)
    assert open_scene(tmp_path / "a.tif").metadata.height < 240
    assert_same_positions(sarship.detect(tmp_path / "a.tif"), [ship], 20)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--filter", "frost"], "refined-lee"),
        (["--units", "watts"], "amplitude"),
        (["--pixel-size", "0.1"], "from 5 to 500"),
        (["--pol", "HH"], "no band HH"),
        (["--pol", "VV,VH"], "one polarisation per file"),
        (["--aoi", "0,0,1,1"], "outside"),
        (["--orbit", "absent.EOF"], "does not exist"),
    ],
)
def test_invalid_options_write_no_file(safe, tmp_path, sarship_command, options, cause):
    sarship_command("prepare", safe, "-o", tmp_path / "a.tif", *options).assert_refused(cause)
    assert not list(tmp_path.iterdir())


def test_a_zip_that_fails_midway_leaves_the_old_output(safe, tmp_path, sarship_command):
    path = fakes.write_zip(safe, tmp_path / "a.zip")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x10
    path.write_bytes(data)
    (tmp_path / "a.tif").write_text("old")
    sarship_command("prepare", path, "-o", tmp_path / "a.tif").assert_refused("--overwrite")
    sarship_command("prepare", path, "-o", tmp_path / "a.tif", "--overwrite").assert_refused(
        "damaged"
    )
    assert [(p.name, p.read_text()) for p in tmp_path.glob("[!a]*")] == []
    assert (tmp_path / "a.tif").read_text() == "old"
