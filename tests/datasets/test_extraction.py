import json
from dataclasses import replace

import numpy as np
import pyogrio
import pytest
import shapely

import sarship
from fakes import (
    OPEN_SEA,
    convert_to_digital_numbers,
    simulate_sea_with_ships,
    write_raster,
    write_safe,
    write_zip,
)
from sarship.core import boxes
from sarship.datasets.dataset import read_greyscale
from sarship.datasets.extraction import place_windows
from sarship.datasets.layouts import open_dataset
from sarship.readers.radiometry import Radiometry

SHIPS_XY = [(60, 70), (150, 330), (620, 200), (640, 460)]


def edit_detections(path, rejected, deleted="id < 0"):
    """Relabel and delete the rows that match two pandas expressions, through GDAL."""
    rows = pyogrio.read_dataframe(path, layer="detections")
    rows.loc[rows.eval(rejected), "label"] = "buoy"
    pyogrio.write_dataframe(rows.query(f"~({deleted})"), path, layer="detections")


def write_source(directory, kind):
    power = simulate_sea_with_ships((520, 700), SHIPS_XY, contrast_db=30)
    samples = convert_to_digital_numbers(power)
    if kind == "zip":
        return write_zip(write_safe(directory, {"VH": samples, "VV": samples}), directory / "a.zip")
    if kind == "uint8":
        samples = np.minimum(samples // 2, 255).astype(np.uint8)
    return write_raster(directory / "a.tif", samples, **OPEN_SEA)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "band_count"), [("zip", 2), ("uint8", 1)])
def test_dataset_has_each_row_on_its_target(sarship_command, tmp_path, kind, band_count):
    results = tmp_path / "ships.gpkg"
    sarship.detect(write_source(tmp_path, kind), land=None).write(results)
    edit_detections(results, rejected="x_min < 100", deleted="y_min > 400")
    finished = sarship_command("dataset", results, "-o", tmp_path / "out")
    assert "with 2 ships and 2 hard negatives" in finished.err
    positions = {"ships": [], "negatives": []}
    for image in open_dataset(tmp_path / "out").train:
        pixels = read_greyscale(image.path)
        radiometry = Radiometry.from_pixels(pixels)
        assert radiometry.is_calibrated == (kind != "uint8")
        amplitude = radiometry.convert_to_amplitude(pixels)
        origin_xy = np.array(image.path.stem.split("_")[-3:-1], int)
        for name, centres in positions.items():
            for xyxy in getattr(image, name).xyxy:
                left, top, right, bottom = xyxy.astype(int)
                assert amplitude[top:bottom, left:right].max() > 8 * np.nanmedian(amplitude)
                centres.append((boxes.get_centres_xy(xyxy) + origin_xy).tolist())
    for name, indices in (("ships", [1, 2]), ("negatives", [0, 3])):
        expected = np.repeat(np.array(SHIPS_XY)[indices], band_count, axis=0)
        np.testing.assert_allclose(sorted(positions[name]), expected, atol=8)


def test_dataset_blanks_ships_outside_the_aoi(sarship_command, tmp_path):
    power = simulate_sea_with_ships((300, 300), [(80, 150), (220, 150)], contrast_db=30)
    path = write_raster(tmp_path / "a.tif", 0.01 * power, **OPEN_SEA)
    ship = min(sarship.detect(path, land=None), key=lambda row: row.x_min)
    aoi = shapely.Point(ship.lon, ship.lat).buffer(0.007).bounds
    sarship.detect(path, land=None, aoi=aoi).write(tmp_path / "ships.gpkg")
    sarship_command("dataset", tmp_path / "ships.gpkg", "-o", tmp_path / "out")
    (image,) = open_dataset(tmp_path / "out").train
    pixels = read_greyscale(image.path)
    assert np.isfinite(pixels[130:170, 60:100]).all()
    assert np.isnan(pixels[:, 180:]).all()


def test_dataset_rejects_changed_sources_and_existing_output(sarship_command, tmp_path):
    source, results = write_source(tmp_path, "uint16"), tmp_path / "ships.gpkg"
    sarship.detect(source, land=None).write(results)
    arguments = "dataset", results, "-o", tmp_path / "out"
    assert sarship_command(*arguments).status == 0
    sarship_command(*arguments).assert_refused("--overwrite")
    write_raster(source, np.ones((50, 60), np.uint16), **OPEN_SEA)
    sarship_command(*arguments, "--overwrite").assert_refused("was 700 x 520 px")
    source.unlink()
    sarship_command(*arguments, "--overwrite").assert_refused("is missing")
    assert json.loads((tmp_path / "out/annotations/train.json").read_text())["images"]


def test_dataset_rejects_results_filtered_by_status(sarship_command, tmp_path):
    row = sarship.Detection(source="a.tif", id=1, score=1, x_min=0, y_min=0, x_max=5, y_max=5)
    sarship.Detections([row], settings={"status": "dark"}).write(tmp_path / "a.gpkg")
    sarship_command("dataset", tmp_path / "a.gpkg", "-o", tmp_path).assert_refused("--status")


@pytest.mark.parametrize("seed", range(10))
def test_place_windows_covers_every_box(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(100, 2000, 2).tolist()
    corners_xy = rng.random((40, 2)) * (width, height)
    xyxy = np.hstack([corners_xy, corners_xy + rng.lognormal(3, 1.2, (40, 2))])
    windows = place_windows(xyxy, height, width)
    np.testing.assert_array_equal(windows, boxes.clip_boxes(windows, height, width))
    assert (np.diff(windows[:, 1]) >= 0).all()
    covered = boxes.compute_intersections(xyxy[:, None], windows).max(axis=1)
    np.testing.assert_allclose(covered, boxes.compute_areas(boxes.clip_boxes(xyxy, height, width)))


@pytest.mark.slow
def test_fine_tuning_lowers_the_scores_of_rejected_rows(sarship_command, tmp_path, monkeypatch):
    """Five short targets are rejected, and five long ones remain ships.

    Both models run in PyTorch, since the ONNX export is slow and tested elsewhere.
    """
    from sarship.networks.assembly import build_network
    from sarship.training.checkpoint import Checkpoint
    from sarship.training.validation import build_detector

    def load_checkpoint_detector(model, _device):
        checkpoint = Checkpoint.load_run(model)
        network = build_network(checkpoint.state.network).eval()
        network.load_state_dict(checkpoint.tensors["ema"])
        return replace(build_detector(network), calibration=checkpoint.state.calibration)

    short_xy, long_xy = ([(x, y) for x in range(50, 500, 100)] for y in (60, 190))
    power = simulate_sea_with_ships((250, 500), short_xy, length_px=6)
    power[125:] = simulate_sea_with_ships((250, 500), long_xy, 1, 32, 28)[125:]
    source = write_raster(tmp_path / "a.tif", 0.01 * power, **OPEN_SEA)
    results, dataset, run = (tmp_path / name for name in ("ships.gpkg", "dataset", "run"))

    def detect_scores(model):
        rows = sarship.detect(source, model=model, min_score=0.01, land=None)
        centres_xy = boxes.get_centres_xy(np.reshape([row.xyxy for row in rows], (-1, 4)))
        is_near = np.linalg.norm(centres_xy[:, None] - (short_xy + long_xy), axis=2) < 12
        return (is_near.T * [row.score for row in rows]).max(axis=1, initial=0)

    assert sarship_command("detect", source, "--land", "none", "-o", results).status == 0
    edit_detections(results, rejected="y_min < 125")
    assert "5 hard negatives" in sarship_command("dataset", results, "-o", dataset).err
    monkeypatch.setattr("sarship.training.loop.export_run", lambda _run, path: path.touch())
    monkeypatch.setattr("sarship.pipeline.resources.load_detector", load_checkpoint_detector)
    trained = sarship_command(
        "train", dataset, "--from", "default", "--epochs", 14, "--batch", 4, "-o", run
    )
    assert trained.status == 0, trained.err
    before, after = detect_scores("default"), detect_scores(run)
    assert (after[:5] < before[:5]).all()
    assert after[5:].mean() > after[:5].mean() + 0.1
