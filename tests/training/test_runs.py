import json
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from msgspec.structs import replace

import sarship
from fakes import generate_labelled_image, write_voc
from sarship.core.boxes import compute_iou, create_empty_boxes
from sarship.core.errors import SarshipError
from sarship.inference.model_config import NETWORKS
from sarship.inference.model_loading import SHIPPED_MODEL_PATH
from sarship.inference.onnx_runtime import load_onnx_detector
from sarship.networks.assembly import ExportWrapper, build_network
from sarship.readers.radiometry import UINT8_RADIOMETRY
from sarship.training import checkpoint, loop, trainer
from sarship.training.ablation import summarise_values
from sarship.training.batches import Batch
from sarship.training.checkpoint import FILE_NAME, Checkpoint
from sarship.training.crop import Crop
from sarship.training.data import load_training_data
from sarship.training.recipes import Recipe, get_recipe

TINY = replace(NETWORKS["default"], max_channels=16)
QUICK = ("--width", 0.03, "--batch", 2)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_voc(tmp_path_factory.mktemp("data"))


@pytest.fixture
def train(dataset, monkeypatch):
    """Saves at every step, and skips the export, which is slow and tested elsewhere."""
    monkeypatch.setattr(loop, "export_run", lambda *_: None)
    monkeypatch.setattr(loop, "_SAVE_EVERY_S", 0)
    monkeypatch.setattr(loop, "_OVERHEAD_FRACTION", 1e9)
    monkeypatch.setattr(loop, "_VALIDATIONS", 1)

    def train_tiny_network(run, recipe, **options):
        data = load_training_data([dataset])
        return loop.train_network(data, run, model="tiny", network=TINY, recipe=recipe, **options)

    return train_tiny_network


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(
            epochs=3,
            batch_size=2,
            crop_sizes_px=(96,),
            backscatter_fraction=0.5,
            weak_augmentation_fraction=0.3,
        ),
        replace(get_recipe("br-yolo", "paper"), epochs=3, batch_size=2),
    ],
)
@pytest.mark.slow
def test_an_interrupted_run_ends_with_the_same_weights(train, tmp_path, recipe):
    def interrupt_run(_, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    train(tmp_path / "whole", recipe)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", recipe, progress=interrupt_run)
    assert 0 < Checkpoint.load_run(tmp_path / "broken").state.progress <= 0.5
    train(tmp_path / "broken", recipe, workers=1)  # which makes the same batches
    whole, broken = (Checkpoint.load_run(tmp_path / name) for name in ("whole", "broken"))
    torch.testing.assert_close(broken.tensors, whole.tensors, rtol=0, atol=0)


def test_fine_tuning_can_drop_the_second_stage_or_start_one_from_the_backbone(dataset, tmp_path):
    def start_run(initial_weights, has_second_stage):
        network = replace(NETWORKS["default"], second_stage=has_second_stage)
        state = checkpoint.RunState(
            "default", network, Recipe(epochs=1, initial_weights=initial_weights), {}
        )
        new_trainer = trainer.Trainer(state, load_training_data([dataset]))
        new_trainer.load_initial_weights()
        return Checkpoint(state, {"ema": new_trainer.network.state_dict()})

    stem = "backbone.stem.0.weight"
    shipped = Checkpoint.load_run("default").tensors["ema"]
    kept = start_run("default", True).tensors["ema"]
    torch.testing.assert_close(kept, shipped, rtol=0, atol=0)
    start_run("default", False).save_file(tmp_path / FILE_NAME)
    added = start_run(str(tmp_path), True).tensors["ema"]
    assert added[f"second_stage.{stem}"].equal(shipped[stem])


@pytest.mark.slow
def test_only_second_stage_freezes_the_first_stage(sarship_command, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "export_run", lambda *_: None)
    command = ("train", dataset, "--only-second-look", "--epochs", 1, "--batch", 2, "-o", tmp_path)
    refused = sarship_command(*command)
    assert refused.status != 0 and "--only-second-look needs --from" in refused.err
    assert sarship_command(*command, "--from", "default", "--hard-examples", "default").status == 0
    before, after = (Checkpoint.load_run(run).tensors["ema"] for run in ("default", tmp_path))
    changed = {name.split(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"second_stage"}
    before, after = (Checkpoint.load_run(run).state for run in ("default", tmp_path))
    assert (after.min_score, after.calibration) == (before.min_score, before.calibration)


def test_a_different_recipe_neither_resumes_nor_overwrites_a_run(train, tmp_path):
    recipe = Recipe(minutes=0.001, batch_size=2)
    assert train(tmp_path, recipe).seconds >= 0.06
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(SarshipError, match="another recipe"):
        train(tmp_path, replace(recipe, seed=1))
    assert (tmp_path / FILE_NAME).read_bytes() == before
    assert train(tmp_path, replace(recipe, seed=1), overwrite=True).recipe.seed == 1


def test_damaged_and_newer_checkpoints_are_refused(tmp_path, monkeypatch):
    shipped = Checkpoint.load_run("default")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        shipped.save_file(tmp_path / FILE_NAME)
    with pytest.raises(SarshipError, match="newer sarship"):
        Checkpoint.load_run(tmp_path)
    (tmp_path / FILE_NAME).write_bytes((tmp_path / FILE_NAME).read_bytes()[:-9])
    with pytest.raises(SarshipError, match="is damaged or not a checkpoint"):
        Checkpoint.load_run(tmp_path)


@pytest.mark.slow
def test_the_shipped_model_and_a_new_8_bit_export_follow_the_shipped_weights(
    dataset, tmp_path, sarship_command
):
    shipped = Checkpoint.load_run("default")
    assert shipped.state.network == NETWORKS["default"]
    network = build_network(shipped.state.network)
    network.load_state_dict(shipped.tensors["ema"])
    crops = [
        Crop(
            generate_labelled_image(n)[0][:-7].astype(np.float32),
            24,
            UINT8_RADIOMETRY,
            create_empty_boxes(),
        )
        for n in (1, 2)
    ]
    images = Batch.from_crops(crops, network.config.channel_mode).build_inputs().contiguous()
    expected = ExportWrapper(network).eval()(images).detach().numpy()
    is_confident = expected[..., 4] > 0.3
    assert is_confident.sum() > 10
    # A local path in the recipe must not reach an export.
    shipped.state.recipe = replace(shipped.state.recipe, initial_weights="/home/ada/runs/harbour")
    shipped.save_file(tmp_path / FILE_NAME)
    export = "export", tmp_path, "--int8", dataset, "-o"
    sarship_command(*export, tmp_path / "a.safetensors").assert_refused(".onnx")
    assert sarship_command(*export, tmp_path / "a.onnx").status == 0
    assert sarship_command("export", tmp_path, "-o", tmp_path / "a.safetensors").status == 0
    for path in (tmp_path / "a.onnx", tmp_path / "a.safetensors"):
        assert b"harbour" in path.read_bytes()
        assert b"/home/ada" not in path.read_bytes()
    for path in (SHIPPED_MODEL_PATH, tmp_path / "a.onnx"):
        assert (
            path.stat().st_size
            < 0.4 * SHIPPED_MODEL_PATH.with_suffix(".safetensors").stat().st_size
        )
        predictions = load_onnx_detector(path).forward(images.numpy())
        assert compute_iou(predictions[is_confident, :4], expected[is_confident, :4]).mean() > 0.93
        np.testing.assert_allclose(predictions[..., 4], expected[..., 4], atol=0.25)
        assert np.abs(predictions - expected)[is_confident, 4].mean() < 0.05


@pytest.mark.slow
def test_a_killed_command_resumes_and_its_model_detects(dataset, tmp_path, sarship_command):
    arguments = ["train", dataset, "--from", "default", "--epochs", 3, "--batch", 2, "-o", tmp_path]
    with subprocess.Popen([sys.executable, "-m", "sarship", *map(str, arguments)]) as process:
        while not (tmp_path / FILE_NAME).exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    finished = sarship_command(*arguments)
    assert (finished.status, "Resuming at step" in finished.err) == (0, True)
    assert {path.name for path in tmp_path.iterdir()} == {FILE_NAME, "model.onnx", "curves.png"}
    assert len(sarship.detect(generate_labelled_image(99)[0], model=tmp_path, min_score=0.2)) == 2
    export = "export", tmp_path, "-o"
    sarship_command(*export, tmp_path / "model.onnx").assert_refused("--overwrite")
    sarship_command(*export, tmp_path / FILE_NAME, "--overwrite").assert_refused("own checkpoint")


@pytest.mark.slow
def test_two_processes_train_one_model_and_stay_synchronised(dataset, tmp_path, capfd):
    """Their batches hold different numbers of crops, yet they must stop together."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", 29517]
    arguments = ["train", dataset, "--width", 0.03, "--batch", 9, "--epochs", 8]
    command = [*launcher, "-m", "sarship", *arguments, "-o", tmp_path]
    subprocess.run([str(part) for part in command], check=True, timeout=300)
    assert "leaked" not in capfd.readouterr().err
    state = Checkpoint.load_run(tmp_path).state
    assert state.progress == 1
    assert (tmp_path / "model.onnx").exists()
    torch.manual_seed(state.recipe.seed)
    first = dict(build_network(state.network).named_parameters())
    last = Checkpoint.load_run(tmp_path).tensors["network"]
    kernels = [name for name in first if name.startswith("backbone.") and first[name].ndim == 4]
    assert all(0 < (last[name] - first[name]).norm() < first[name].norm() for name in kernels)


@pytest.mark.slow
def test_ablation_tabulates_and_skips_finished_runs(dataset, tmp_path, sarship_command, read_csv):
    arguments = ["ablate", dataset, "-o", tmp_path, "--model", "default", "--epochs", 1, *QUICK]
    arguments += ["--variant", "wavelet+fem", "--seeds", "3", "--baseline-seeds", "3,4"]
    first = sarship_command(*arguments)
    rows = read_csv(tmp_path / "ablation.csv")
    assert [(r["variant"], r["seeds"]) for r in rows] == [("wavelet+fem", "1"), ("baseline", "2")]
    assert (rows[0]["ap50_std"], bool(rows[1]["ap50_std"])) == ("", True)
    assert first.out == (tmp_path / "ablation.md").read_text("utf-8")
    run = tmp_path / "wavelet+fem/seed-3"
    assert Checkpoint.load_run(run).state.network.modules == ["wavelet", "fem"]
    scored = json.loads(sarship_command("evaluate", dataset, "--model", run, "--json").out)
    assert float(rows[0]["ap50_mean"]) == pytest.approx(scored["ap50"], abs=1e-4)
    saved = (run / FILE_NAME).stat().st_mtime_ns
    assert sarship_command(*arguments).out == first.out
    assert (run / FILE_NAME).stat().st_mtime_ns == saved


def test_the_interval_is_students():
    assert summarise_values([1, 2, 3]) == pytest.approx((2, 1, 4.303 / 3**0.5), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "cfar"], "cannot train cfar"),
        (["--epochs", "1", "--minutes", "1"], "not both"),
        (["--epochs", "0"], "above 0"),
        (["--strides", "4,16"], "consecutive"),
        (["--recipe", "paper"], "neither paper"),
        (["--from", "default", "--ca"], "another architecture"),
    ],
)
def test_bad_options(sarship_command, dataset, tmp_path, options, cause):
    sarship_command("train", dataset, "-o", tmp_path / "run", *options).assert_refused(cause)
    assert not (tmp_path / "run").exists()
