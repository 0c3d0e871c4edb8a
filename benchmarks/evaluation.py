"""Time `sarship evaluate` beside the peer on the same images, and its scoring beside pycocotools.

    python benchmarks/evaluation.py DATASET

Needs the train extra and pycocotools.
"""

import argparse
import contextlib
import io
import time
from pathlib import Path

from peer import time_peer_on_shapes
from timing import measure_median, run_in_subprocess, time_sarship

from sarship.outputs.table import format_table


def read_test_image_shapes(dataset: Path) -> list[tuple[int, int]]:
    from sarship.datasets.dataset import read_greyscale
    from sarship.datasets.layouts import open_dataset

    return [read_greyscale(image.path).shape for image in open_dataset(dataset).test]


def time_scoring(dataset: Path) -> list[tuple[float, float]]:
    """Return seconds and AP50:95 of pycocotools, then of sarship, on the same detections.

    pycocotools scores only the whole split, and sarship its subsets and scenes too.
    """
    from sarship.datasets.layouts import open_dataset
    from sarship.evaluation.evaluator import evaluate_model

    evaluation = evaluate_model(open_dataset(dataset))
    started = time.perf_counter()
    ap = evaluation.compute_metrics()["ap"]
    ours = time.perf_counter() - started, ap
    with contextlib.redirect_stdout(io.StringIO()):
        return [time_pycocotools(list(evaluation.results.values())), ours]


def time_pycocotools(results: list) -> tuple[float, float]:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def create_entry(image: int, left: float, top: float, right: float, bottom: float) -> dict:
        width, height = right - left, bottom - top
        box = {"bbox": [left, top, width, height], "area": width * height}
        return {"image_id": image, "category_id": 1, "iscrowd": 0, **box}

    labels, predictions = [], []
    for image, result in enumerate(results):
        labels += [create_entry(image, *box) for box in result.annotations.xyxy.tolist()]
        scored = zip(
            result.predictions.xyxy.tolist(), result.predictions.scores.tolist(), strict=True
        )
        predictions += [create_entry(image, *box) | {"score": score} for box, score in scored]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(results))],
        "categories": [{"id": 1}],
        "annotations": [label | {"id": index} for index, label in enumerate(labels, 1)],
    }
    truth.createIndex()
    scoring = COCOeval(truth, truth.loadRes(predictions), "bbox")
    started = time.perf_counter()
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return time.perf_counter() - started, scoring.stats[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    dataset = parser.parse_args().dataset
    shapes_hw = run_in_subprocess(read_test_image_shapes, dataset)
    peer_s = run_in_subprocess(time_peer_on_shapes, shapes_hw)
    seconds, megabytes = measure_median(time_sarship, "evaluate", dataset)
    (coco_s, coco_ap), (scoring_s, ap) = run_in_subprocess(time_scoring, dataset)
    rows = [
        [f"peer, {len(shapes_hw)} images", f"{peer_s:.2f}", "", "1.0", ""],
        ["sarship evaluate", f"{seconds:.2f}", f"{megabytes:.0f}", f"{peer_s / seconds:.1f}", ""],
        ["pycocotools, scoring", f"{coco_s:.2f}", "", "1.0", f"{coco_ap:.4f}"],
        ["sarship, scoring", f"{scoring_s:.2f}", "", f"{coco_s / scoring_s:.1f}", f"{ap:.4f}"],
    ]
    print(format_table(["", "seconds", "peak MB", "times faster", "AP50:95"], rows))


if __name__ == "__main__":
    main()
