"""The shipped model, end to end through the library."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from pyproj import Transformer

import sarship
from fakes import (
    OPEN_SEA,
    assert_detections_match,
    convert_to_digital_numbers,
    get_detection_centres,
    simulate_sea_with_ships,
    write_raster,
)
from sarship.simulation.image import scatter_ships, simulate_sea
from sarship.simulation.targets import add_specular_return, synthesise_signature

SHIPS = [(60, 70), (200, 220), (330, 90)]
POWER = simulate_sea_with_ships((300, 400), SHIPS)
FORMS = {
    "raw uint16": convert_to_digital_numbers(POWER),
    "big-endian": convert_to_digital_numbers(POWER).astype(">u2"),
    "power": POWER * 0.004,
    "denoised power": (POWER - 0.5) * 0.004,
    "amplitude": np.sqrt(POWER * 0.004).astype(np.float64),
    "decibels": 10 * np.log10(POWER * 0.004),
    "8-bit": (25 * np.sqrt(POWER)).clip(0, 255).astype(np.uint8),
    "8-bit decibels": (60 + 100 * np.log10(POWER)).clip(0, 255).astype(np.uint8),
    "colour": np.dstack([(25 * np.sqrt(POWER)).clip(0, 255).astype(np.uint8)] * 3),
}


@pytest.mark.parametrize("form", FORMS)
def test_detect_finds_ships_in_each_radiometry(form):
    before = FORMS[form].copy()
    assert_detections_match(sarship.detect(FORMS[form]), SHIPS)
    assert np.array_equal(FORMS[form], before)


@pytest.mark.parametrize("model", ["default", "cfar"])
@pytest.mark.parametrize("nodata", [0, np.nan, -9999, np.ma.masked])
def test_detect_ignores_nodata_and_its_edges(model, nodata):
    pixels = np.ma.array(POWER * 0.004)
    for top in range(0, 300, 20):
        pixels[top : top + 20, : 100 + top % 60] = nodata
    pixels[40:52, 250:256] = nodata  # a ship-sized hole
    pixels[140:152, 30:36] = POWER[140:152, 30:36] * 0.004  # and a ship-sized island of data
    assert_detections_match(sarship.detect(pixels, model=model), SHIPS[1:])


@pytest.mark.parametrize("model", ["default", "cfar"])
@pytest.mark.parametrize("shape", [(1, 1), (5, 3000), (900, 40)])
@pytest.mark.parametrize("value", [np.uint8(0), np.uint8(255), np.uint16(70), np.float32("nan")])
def test_blank_images_have_no_ships(model, shape, value):
    assert not sarship.detect(np.full(shape, value), model=model)


def test_detect_finds_small_ships_with_sidelobes():
    rng, found = np.random.default_rng(7), 0
    for _ in range(20):
        image = simulate_sea(rng, (192, 192))
        signature = add_specular_return(rng, synthesise_signature(rng, rng.uniform(2, 10)))
        image.add_ship(signature, 96, 96, rng.uniform(35, 55))
        positions = get_detection_centres(sarship.detect(np.sqrt(image.power), units="amplitude"))
        found += len(positions) == 1 and np.abs(positions - 96).max() < 8
    assert found >= 18


def test_detect_finds_ships_in_dark_8_bit_image():
    assert_detections_match(sarship.detect(FORMS["8-bit"] // 3), SHIPS)


def find_true_ships(image, **options):
    truth = (image.ships_xyxy[:, :2] + image.ships_xyxy[:, 2:]) / 2
    positions = get_detection_centres(
        sarship.detect(convert_to_digital_numbers(image.power), **options)
    )
    return np.linalg.norm(truth[:, None] - positions, axis=2).min(axis=1) < 8


@pytest.mark.slow
def test_prescreening_loses_under_one_percent_of_exhaustive_detections():
    # A faint ship's score moves a little with its window, so one scene is too few to tell 1%.
    results = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        image = simulate_sea(rng, (1900, 1900))
        scatter_ships(rng, image, 150, contrast_db=(11, 40))
        results.append([find_true_ships(image), find_true_ships(image, exhaustive=True)])
    fast, exhaustive = np.hstack(results)
    assert exhaustive.mean() > 0.9
    assert (exhaustive & ~fast).sum() <= 0.01 * exhaustive.sum()


@pytest.mark.parametrize("exhaustive", [False, True])
def test_ships_on_tile_boundaries_are_reported_once(exhaustive):
    ships = [(256, 100), (288, 288), (320, 420), (100, 320), (544, 512), (600, 256)]
    pixels = convert_to_digital_numbers(simulate_sea_with_ships((700, 700), ships, length_px=30))
    assert_detections_match(sarship.detect(pixels, slice=320, exhaustive=exhaustive), ships)


def test_lonlat_is_the_box_centre(tmp_path):
    ships = sarship.detect(write_raster(tmp_path / "a.tif", FORMS["power"], **OPEN_SEA))
    to_grid = Transformer.from_crs(4326, OPEN_SEA["crs"], always_xy=True)
    positions = [to_grid.transform(ship.lon, ship.lat) for ship in ships]
    assert len(positions) == 3
    np.testing.assert_allclose(
        positions, (380_000, 5_120_000) + get_detection_centres(ships) * (10, -10), atol=0.01
    )


def test_inputs_are_deduplicated_and_ids_restart_at_one(tmp_path):
    for name in ("a.png", "b.jpg"):
        cv2.imwrite(tmp_path / name, FORMS["8-bit"])
    (tmp_path / "notes.txt").touch()
    ships = sarship.detect([tmp_path, str(tmp_path / "a.png"), FORMS["power"]])
    sources = [str(tmp_path / "a.png"), str(tmp_path / "b.jpg"), "array 3"]
    assert [(s.source, s.id) for s in ships] == [(s, n) for s in sources for n in (1, 2, 3)]


def test_errors_subclass_builtin_exceptions(tmp_path):
    with pytest.raises(FileNotFoundError):
        sarship.detect(tmp_path / "absent.tif")
    with pytest.raises(ValueError, match="min-score"):
        sarship.detect(POWER, min_score=30)


@pytest.mark.parametrize(
    ("code", "forbidden"),
    [
        ("import sarship, numpy; sarship.detect(numpy.ones((64, 64)))", {"torch"}),
        ("import sarship.cli.main", {"numpy", "torch", "rasterio"}),
    ],
)
@pytest.mark.slow
def test_heavy_libraries_are_not_imported(code, forbidden):
    listing = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    assert not forbidden & set(subprocess.check_output(listing, text=True).split())


def test_detect_finds_three_ships_off_mumbai(real_data):
    ships = sarship.detect(real_data / "geotiff/mumbai-amplitude-float32.tif")
    assert_detections_match(ships, [(34, 39), (59, 261), (350, 318)])
