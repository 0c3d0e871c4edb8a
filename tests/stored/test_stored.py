"""Files as released versions wrote them. Add a directory for each new format; never change one."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors import safe_open

import sarship
from fakes import generate_labelled_image, write_voc
from sarship.core import boxes
from sarship.core.serialisation import convert_to_builtins
from sarship.inference.model_loading import SHIPPED_MODEL_PATH
from sarship.inference.onnx_runtime import load_onnx_detector
from sarship.inference.score_calibration import calibrate_scores
from sarship.training.checkpoint import Checkpoint, RunState
from sarship.training.data import build_training_data
from sarship.training.recipes import Recipe
from sarship.training.trainer import Trainer

V1, V2, V3, V4, V5 = (Path(__file__).parent / f"v{version}" for version in range(1, 6))
CHECKPOINT_PATHS = [
    *sorted(Path(__file__).parent.glob("v*/*.safetensors")),
    SHIPPED_MODEL_PATH.with_suffix(".safetensors"),
]


@pytest.fixture(autouse=True)
def reduce_validation(monkeypatch):
    monkeypatch.setattr("sarship.training.validation._SIMULATED_CROP_COUNT", 4)


def assert_fields_kept(stored, rewritten):
    for name, value in stored.items():
        if isinstance(value, dict):
            assert_fields_kept(value, rewritten[name])
        elif name != "format_version":
            assert rewritten[name] == value, name


def assert_still_detects(model):
    pixels, ships = generate_labelled_image(50)
    detected_xyxy = np.array(
        [ship.xyxy for ship in sarship.detect(pixels, model=model, min_score=0.4)]
    )
    assert len(detected_xyxy) == len(ships)
    assert boxes.compute_iou(detected_xyxy[:, None], np.array(ships)).max(axis=0).min() > 0.7


@pytest.mark.parametrize("path", CHECKPOINT_PATHS, ids=lambda path: path.parent.name)
def test_fine_tuning_loads_every_stored_tensor(path):
    stored = Checkpoint.load_run(path)
    recipe = Recipe(epochs=1, initial_weights=str(path))
    trainer = Trainer(RunState("any", stored.state.network, recipe, {}), build_training_data([]))
    trainer.load_initial_weights()
    with safe_open(path, "pt") as file:
        expected_count = sum(key.startswith("average/") for key in file.keys())  # noqa: SIM118
    assert len(stored.tensors["ema"]) == expected_count > 0
    for network in (trainer.network, trainer.ema):
        torch.testing.assert_close(network.state_dict(), stored.tensors["ema"], rtol=0, atol=0)


@pytest.mark.parametrize("path", CHECKPOINT_PATHS, ids=lambda path: path.parent.name)
def test_a_rewritten_checkpoint_keeps_every_stored_name_and_value(path, tmp_path):
    Checkpoint.load_run(path).save_file(tmp_path / "a.safetensors")
    with safe_open(path, "pt") as stored, safe_open(tmp_path / "a.safetensors", "pt") as rewritten:
        assert rewritten.keys() == stored.keys()
        headers = [json.loads(file.metadata()["sarship"]) for file in (stored, rewritten)]
    assert_fields_kept(*headers)


@pytest.mark.parametrize("directory", [V1, V2, V3, V4, V5], ids=lambda path: path.name)
def test_model_metadata_keeps_every_stored_name_and_value(directory):
    stored = json.loads(onnx.load(directory / "exported.onnx").metadata_props[0].value)
    info = load_onnx_detector(directory / "exported.onnx").info
    assert_fields_kept(stored, json.loads(json.dumps(convert_to_builtins(info))))


def test_a_model_of_format_1():
    assert_still_detects(V1 / "exported.onnx")


@pytest.mark.slow
def test_a_model_and_a_run_of_format_2_keep_their_calibration(sarship_command, tmp_path):
    """They hold the weights of format 1, and a calibration."""
    assert (
        sarship_command("export", V2 / "weights.safetensors", "-o", tmp_path / "a.onnx").status == 0
    )

    def detect_scores(model):
        ships = sarship.detect(generate_labelled_image(50)[0], model=model, min_score=0.01)
        return np.array([ship.score for ship in ships])

    expected = calibrate_scores(detect_scores(V1 / "exported.onnx"), [12.0, -4.0])
    for model in (V2 / "exported.onnx", tmp_path / "a.onnx"):
        np.testing.assert_allclose(detect_scores(model), expected, atol=1e-3)


@pytest.mark.slow
def test_an_unfinished_run_of_format_1_resumes_with_the_defaults_that_it_started_with(
    sarship_command, tmp_path
):
    run = shutil.copytree(V1, tmp_path / "run")
    original = Checkpoint.load_run(run)
    original.state.model = "default"
    original.save_file(run / "checkpoint.safetensors")
    recipe = original.state.recipe
    options = ("--epochs", recipe.epochs, "--batch", recipe.batch_size, "--seed", recipe.seed)
    assert sarship_command("train", write_voc(tmp_path / "data"), *options, "-o", run).status == 0
    resumed = Checkpoint.load_run(run).state
    assert (resumed.progress, resumed.network, resumed.recipe) == (
        1,
        original.state.network,
        recipe,
    )
    assert original.state.step < resumed.step < 1.02 * original.state.step
    assert_still_detects(run)


@pytest.mark.slow
def test_an_absolute_intensity_model_and_an_unfinished_mining_run_of_format_3(
    sarship_command, tmp_path
):
    assert_still_detects(V3 / "exported.onnx")
    run = shutil.copytree(V3, tmp_path / "run")
    original = Checkpoint.load_run(run)
    assert original.state.network.absolute_intensity and original.state.progress < 1
    options = ("--from", "none", "--epochs", 33, "--batch", 4, "--learning-rate", 3e-3)
    assert sarship_command("train", write_voc(tmp_path / "data"), *options, "-o", run).status == 0
    resumed = Checkpoint.load_run(run)
    assert (resumed.state.progress, resumed.state.recipe) == (1, original.state.recipe)
    assert_still_detects(run)


@pytest.mark.slow
def test_a_model_and_an_unfinished_run_of_format_4_keep_their_second_stage(
    sarship_command, tmp_path
):
    assert load_onnx_detector(V4 / "exported.onnx").second_stage
    assert_still_detects(V4 / "exported.onnx")
    run = shutil.copytree(V4, tmp_path / "run")
    assert Checkpoint.load_run(run).state.progress < 1
    options = ("--from", "none", "--epochs", 120, "--batch", 4, "--learning-rate", 3e-3)
    assert sarship_command("train", write_voc(tmp_path / "data"), *options, "-o", run).status == 0
    assert load_onnx_detector(run / "model.onnx").second_stage
    assert_still_detects(run)


def test_a_model_of_format_5():
    assert load_onnx_detector(V5 / "exported.onnx").config.foveated_roi
    assert_still_detects(V5 / "exported.onnx")


def test_a_prepared_image_of_format_1():
    ships = sorted(sarship.detect(V1 / "prepared.tif"), key=lambda ship: ship.lon)
    positions = [(ship.lon, ship.lat) for ship in ships]
    np.testing.assert_allclose(positions, [(-25.69267, 40.11529), (-25.68535, 40.11873)], atol=2e-4)
    start = datetime(2024, 3, 1, 6, tzinfo=UTC)
    seconds = [(ship.time - start).total_seconds() for ship in ships]
    np.testing.assert_allclose(seconds, [0.09, 0.15], atol=0.005)
