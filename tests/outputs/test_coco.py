import json
from dataclasses import replace

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fakes import write_coco, write_voc
from sarship import Detection, Detections
from sarship.core.records import SearchedImage
from sarship.datasets.layouts import open_dataset
from sarship.evaluation.evaluator import evaluate_results

SHIP = Detection(source="x/b.png", id=1, score=0.9, x_min=1.0, y_min=2.0, x_max=4.0, y_max=6.5)


def write_coco_results(tmp_path, ships):
    ships.write(tmp_path / "a.json")
    return json.loads((tmp_path / "a.json").read_text())


def test_pycocotools_reads_and_scores_it(tmp_path):
    images = [SearchedImage("x/a.png", 30, 20), SearchedImage("x/b.png", 50, 40)]
    ghost = replace(SHIP, id=2, label="ghost", ais_name="<script>")
    document = write_coco_results(tmp_path, Detections([SHIP, ghost], images))
    assert document["info"]["sarship_format_version"] == 1
    coco = COCO(tmp_path / "a.json")
    sizes = [(i["id"], i["file_name"], i["width"], i["height"]) for i in coco.imgs.values()]
    assert sizes == [(1, "a.png", 30, 20), (2, "b.png", 50, 40)]
    boxes = coco.imgToAnns[2]
    assert [box["attributes"] for box in boxes] == [SHIP.as_dict(), ghost.as_dict()]
    assert [coco.cats[box["category_id"]]["name"] for box in boxes] == ["ship", "ghost"]
    assert (boxes[0]["bbox"], boxes[0]["area"]) == ([1, 2, 3, 4.5], 13.5)
    scoring = COCOeval(coco, coco.loadRes(document["annotations"]), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("names", "ids"),
    [(["009.jpg", "04.jpg"], [9, 4]), (["a/7.jpg", "b/7.jpg"], [1, 2]), (["5", "x"], [1, 2])],
)
def test_image_ids_come_from_distinct_numeric_file_names(tmp_path, names, ids):
    document = write_coco_results(
        tmp_path, Detections(replace(SHIP, source=name) for name in names)
    )
    assert [image["id"] for image in document["images"]] == ids
    assert [box["image_id"] for box in document["annotations"]] == ids


def test_no_ships(tmp_path):
    document = write_coco_results(tmp_path, Detections(images=[SearchedImage("a.png", 3, 2)]))
    assert (len(document["images"]), document["annotations"]) == (1, [])


@pytest.mark.parametrize("layout", [write_voc, write_coco])
def test_evaluate_scores_it(tmp_path, layout):
    dataset = open_dataset(layout(tmp_path / "data"))
    truth = [
        replace(SHIP, source=str(image.path), x_min=left, y_min=top, x_max=right, y_max=bottom)
        for image in dataset.test
        for left, top, right, bottom in image.ships.xyxy.tolist()
    ]
    write_coco_results(tmp_path, Detections(truth))
    assert evaluate_results(dataset, tmp_path / "a.json").compute_metrics()["ap"] == pytest.approx(
        1
    )


def test_only_ships_count_when_read_as_results(tmp_path):
    dataset = open_dataset(write_coco(tmp_path / "data"))
    truth = [
        replace(SHIP, source=str(image.path), x_min=left, y_min=top, x_max=right, y_max=bottom)
        for image in dataset.test
        for left, top, right, bottom in image.ships.xyxy.tolist()
    ]
    others = [
        replace(SHIP, source=truth[0].source, score=1.0, label=label)
        for label in ("ghost", "fixed", "rejected")
    ]
    document = write_coco_results(tmp_path, Detections(others + truth))
    assert [c["id"] for c in document["categories"] if "ship" in c["supercategory"]] == [1]
    metrics = evaluate_results(dataset, tmp_path / "a.json").compute_metrics()
    assert metrics["ap"] == pytest.approx(1)
