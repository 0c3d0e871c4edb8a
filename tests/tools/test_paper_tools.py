import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import sarship
from fakes import write_voc
from sarship.datasets.dataset import read_greyscale
from sarship.datasets.layouts import open_dataset


@pytest.fixture(autouse=True)
def _add_tools_to_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")


def test_join_tiles_places_pixels_and_merges_truncated_boxes(tmp_path):
    from join_tiles import join_test_scenes

    root = write_voc(tmp_path / "tiles", train=0, test=3, suffix="_sub")
    boxes_by_stem = {"11_1_1": (90, 9, 96, 20), "11_1_2": (1, 10, 8, 22), "11_2_1": (5, 6, 7, 8)}
    label = "<annotation><object><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}"
    for index, (stem, box) in enumerate(boxes_by_stem.items()):
        (root / f"JPEGImages_sub/{index:06}.jpg").rename(root / f"JPEGImages_sub/{stem}.jpg")
        (root / f"Annotations_sub/{index:06}.xml").unlink()
        text = label.format(*box) + "</ymax></bndbox></object></annotation>"
        (root / f"Annotations_sub/{stem}.xml").write_text(text)
    (root / "ImageSets/Main/test.txt").write_text("\n".join(boxes_by_stem))
    join_test_scenes(root, tmp_path / "scenes")
    (scene,) = open_dataset(tmp_path / "scenes", whole_scenes=True).test
    assert scene.scene == "11"
    assert scene.ships.xyxy.tolist() == [[90, 9, 104, 22], [5, 102, 7, 104]]
    expected = read_greyscale(root / "JPEGImages_sub/11_1_2.jpg")
    np.testing.assert_array_equal(read_greyscale(scene.path)[:96, 96:], expected)


def test_reproduce_papers_scores_again_only_retrained_models(tmp_path, monkeypatch):
    import reproduce_papers

    evaluated_runs = []

    def run_fake_sarship(command, _data, _option, model, *arguments):
        if command == "evaluate":
            evaluated_runs.append(model.name)
            return json.dumps({"ap50": len(evaluated_runs) / 10, "ap": 0.25})
        if not (path := arguments[1] / "model.onnx").exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(str(len(evaluated_runs)))
        return ""

    monkeypatch.setattr(reproduce_papers, "run_sarship", run_fake_sarship)
    monkeypatch.setattr(reproduce_papers, "describe_hardware", lambda: "a mock")
    arguments = ["data", str(tmp_path), "--only", "benchmarks"]
    reproduce_papers.main(arguments)
    (tmp_path / "br-yolo-hrsid/model.onnx").unlink()
    reproduce_papers.main(arguments)
    assert evaluated_runs[4:] == ["br-yolo-hrsid"]
    table = (tmp_path / "benchmarks.md").read_text()
    assert "| br-yolo | ls-ssdd | 0.100 | 0.250 | 0.781 (random split) |" in table
    assert "| br-yolo | hrsid | 0.500 |" in table


@pytest.mark.slow
def test_reproduce_papers_passes_budgets_to_the_commands(tmp_path, monkeypatch, sarship_command):
    """Only `train_network` is mocked: it records its recipe and copies the shipped model."""
    import reproduce_papers

    recipes = {}

    def copy_shipped_model(_data, run, *, recipe, **_options):
        recipes[run.relative_to(tmp_path).as_posix()] = recipe
        run.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(sarship.__file__).parent / "weights/default.onnx", run / "model.onnx")
        return SimpleNamespace(seconds=60)

    def run_in_process(*arguments):
        result = sarship_command(*arguments)
        assert result.status == 0, result.err
        return result.out

    for module in ("loop", "ablation"):
        monkeypatch.setattr(f"sarship.training.{module}.train_network", copy_shipped_model)
    monkeypatch.setattr("sarship.training.ablation.compute_network_size", lambda _: (10**6, 1.0))
    monkeypatch.setattr(reproduce_papers, "run_sarship", run_in_process)
    for name in ("ssdd", "hrsid"):
        write_voc(tmp_path / name, train=3, test=1)
    root = write_voc(tmp_path / "ls-ssdd", train=3, test=1, suffix="_sub")
    for path in list(root.glob("*_sub/000003.*")):
        path.rename(path.with_stem("11_1_1"))
    (root / "ImageSets/Main/test.txt").write_text("11_1_1")
    options = "--epochs=7 --batch=96 --ablation-epochs=3 --cbam-dataset=ssdd --scene-min-score=0.3"
    reproduce_papers.main([str(tmp_path), str(tmp_path), *options.split()])

    assert len(recipes) == 4 + 5 + 2
    assert "ablation-cbam-resnet-ssdd/cbam/seed-0" in recipes
    for name, recipe in recipes.items():
        assert (recipe.epochs, recipe.batch_size) == (3 if "ablation" in name else 7, 96)
    assert "| cbam-resnet | hrsid |" in (tmp_path / "benchmarks.md").read_text("utf-8")
    assert "| br-yolo | 0.300 | 11 |" in (tmp_path / "scenes.md").read_text("utf-8")
    assert "| baseline | 1.0 | 1.0 | 3 |" in (tmp_path / "ablations.md").read_text("utf-8")
