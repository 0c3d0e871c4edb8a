import json

import cv2
import pytest

from fakes import (
    OPEN_SEA,
    generate_labelled_image,
    simulate_sea_with_ships,
    write_coco,
    write_raster,
    write_voc,
)
from sarship.core.errors import BadInputError
from sarship.datasets.layouts import open_dataset
from sarship.evaluation.evaluator import evaluate_results


def build_entry(seed, shift_px=0, **fields):
    """Return a results entry on the first ship of the image with that seed."""
    (x, y, right, bottom), _ = generate_labelled_image(seed)[1]
    return {"bbox": [x + shift_px, y, right - x, bottom - y], "score": 0.9} | fields


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


@pytest.fixture
def coco_root(tmp_path):
    """Return a dataset whose test images 1.jpg and 2.jpg have the COCO ids 2 and 1."""
    root = write_coco(tmp_path / "data", scenes=2)
    document = json.loads((root / "annotations/test2017.json").read_text())
    for image in document["images"]:
        name = f"{image['id'] + 1}.jpg"
        (root / "JPEGImages" / image["file_name"]).rename(root / "JPEGImages" / name)
        image.update(id=2 - image["id"], file_name=name)
    for label in document["annotations"]:
        label.update(image_id=2 - label["image_id"], category_id=1)
    document["categories"] = [{"id": 0, "name": "aircraft"}, {"id": 1, "name": "ship"}]
    write_json(root / "annotations/test2017.json", document)
    return root


RESULTS = {
    "coco_id": [build_entry(1, image_id=2)],
    "file_name_over_id": [build_entry(1, image_id=1, file_name="C:\\val\\1.jpg", category_id=0)],
    "dataset_classes": [build_entry(1, image_id=2, category_id=n) for n in (0, 1)],
    "ultralytics_classes": [
        build_entry(1, shift, image_id=1, file_name="1.jpg", category_id=n)
        for n, shift in ((1, 50), (2, 0))
    ],
    "own_images_and_classes": {
        "images": [{"id": 1, "file_name": "1.jpg"}],
        "categories": [{"id": 0, "name": "ship"}, {"id": 1, "name": "ghost"}],
        "annotations": [build_entry(1, 50 * n, image_id=1, category_id=n) for n in (0, 1)],
    },
}


@pytest.mark.parametrize("name", RESULTS)
def test_results_match_their_image_and_ship_class(coco_root, tmp_path, name):
    path = write_json(tmp_path / "r.json", RESULTS[name])
    metrics = evaluate_results(open_dataset(coco_root), path).compute_metrics()
    assert (metrics["tp"], metrics["fp"]) == (1, 0)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([build_entry(1, image_id=9)], "image 9, which is not in the split"),
        ([build_entry(1, image_id=1, file_name="9.jpg")], "image 9.jpg, which is not"),
        ([build_entry(1, image_id=2, category_id=n) for n in (1, 5)], "category_id 5 has no name"),
        ([build_entry(1, image_id=2, score=float("nan"))], "not finite"),
        (["text"], "not valid COCO"),
    ],
)
def test_invalid_results_are_rejected(coco_root, tmp_path, entries, cause):
    with pytest.raises(BadInputError, match=cause):
        evaluate_results(open_dataset(coco_root), write_json(tmp_path / "r.json", entries))


@pytest.fixture
def arguments(tmp_path):
    """Return `evaluate`'s arguments for a prediction that is exact, and one that is 15 px off."""
    entries = [build_entry(6, image_id=6), build_entry(7, 15, image_id="000007.jpg", score=0.7)]
    root = write_voc(tmp_path / "data")
    (root / "ImageSets/Main/test_inshore.txt").write_text("000007")
    return "evaluate", root, "--results", write_json(tmp_path / "r.json", entries)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"tp": 1, "fp": 1, "fn": 3, "ap_large": None, "ap50": pytest.approx(26 / 101)}),
        ("--match distance", {"tp": 2, "fp": 0, "radius_px": 20, "max_recall": 0.5}),
        ("--match distance --pixel-size 20", {"tp": 1, "fp": 1, "radius_px": 10}),
        ("--match distance --radius 15 --min-score 0.8", {"tp": 1, "fp": 0, "max_recall": 0.5}),
    ],
)
def test_evaluate_matches_by_iou_or_distance(sarship_command, arguments, options, expected):
    metrics = json.loads(sarship_command(*arguments, *options.split(), "--json").out)
    assert {name: metrics[name] for name in expected} == expected
    assert metrics["inshore"]["tp"] == metrics["tp"] - 1


def test_evaluate_scores_validation_split(sarship_command, arguments, tmp_path):
    (tmp_path / "data/ImageSets/Main/val.txt").write_text("000002")
    write_json(tmp_path / "r.json", [build_entry(2, image_id=2)])
    table = sarship_command(*arguments, "--split", "validation").out
    assert [line.split() for line in table.splitlines()[:2]] == [["validation"], ["images", "1"]]


def test_evaluate_counts_a_ship_in_each_overlapping_tile(sarship_command, tmp_path):
    power = 0.01 * simulate_sea_with_ships((200, 200), [(100, 100)], contrast_db=30)
    for name in ("a", "b"):
        path = tmp_path / f"S1A_IW_GRDH_1SDV_20240301T060000_{name}.tif"
        write_raster(path, power, **OPEN_SEA)
        path.with_suffix(".txt").write_text("0 0.5 0.5 0.05 0.05")
    options = "--model", "cfar", "--match", "distance", "--json"
    metrics = json.loads(sarship_command("evaluate", tmp_path, *options).out)
    assert [metrics[name] for name in ("split", "radius_px", "tp", "fn")] == [
        "all",
        pytest.approx(20, abs=0.1),
        2,
        0,
    ]


def test_evaluate_rejects_invalid_radius(sarship_command, arguments):
    sarship_command(*arguments, "--radius", 3).assert_refused("needs --match distance")
    sarship_command(*arguments, "--match=distance", "--radius=0").assert_refused("positive")


@pytest.mark.slow
def test_evaluate_writes_curves_and_errors(sarship_command, arguments, read_csv, tmp_path):
    assert sarship_command(*arguments, "-o", tmp_path).status == 0
    errors = [(row["kind"], row["image"]) for row in read_csv(tmp_path / "errors.csv")]
    misses = [("false_negative", f"00000{index}.jpg") for index in (6, 7, 7)]
    assert errors == [*misses, ("false_positive", "000007.jpg")]
    assert cv2.imread(tmp_path / "curves.png").std() > 10
    for name in ("mistakes.png", "mistakes-inshore.png"):
        colours = set(map(tuple, cv2.imread(tmp_path / name)[:, :160].reshape(-1, 3).tolist()))
        assert {(255, 208, 53), (0, 176, 255)} <= colours  # an annotation and a prediction


@pytest.mark.slow
def test_default_model_reaches_ap_on_ssdd(sarship_command, real_data):
    metrics = json.loads(sarship_command("evaluate", real_data / "ssdd", "--json").out)
    assert metrics["ap50"] >= 0.97
    assert metrics["ap"] >= 0.67
    assert metrics["inshore"]["images"] == 46
