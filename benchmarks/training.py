"""Train sarship's default network and Ultralytics' YOLOv8n on equal terms, and score both.

    python benchmarks/training.py DATASET --keep DIR [--minutes 30] [--peer-python PYTHON]

Both start from random weights, on the same training images, one after the other on the same cores.
sarship's evaluator scores both on the test split. See ultralytics_peer.py for what the peer needs.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
from timing import ULTRALYTICS_PEER, time_process, time_sarship

from sarship.core import boxes
from sarship.datasets.dataset import Dataset, read_greyscale
from sarship.datasets.layouts import open_dataset
from sarship.datasets.splits import split_training_validation
from sarship.evaluation.evaluator import evaluate_model, evaluate_results
from sarship.outputs.table import format_table


def write_yolo_layout(dataset: Dataset, directory: Path) -> None:
    for split, images in zip(("train", "val"), split_training_validation(dataset), strict=True):
        image_directory, label_directory = (
            directory / part / split for part in ("images", "labels")
        )
        image_directory.mkdir(parents=True, exist_ok=True)
        label_directory.mkdir(parents=True, exist_ok=True)
        for image in images:
            shutil.copyfile(image.path, image_directory / image.path.name)
            height, width = read_greyscale(image.path).shape
            xyxy = boxes.clip_boxes(image.ships.xyxy, height, width) / np.tile((width, height), 2)
            rows = np.column_stack(
                [0 * xyxy[:, 0], boxes.get_centres_xy(xyxy), boxes.get_sizes_wh(xyxy)]
            )
            np.savetxt(label_directory / f"{image.path.stem}.txt", rows, "%g")
    layout = {
        "path": str(directory),
        "train": "images/train",
        "val": "images/val",
        "names": ["ship"],
    }
    (directory / "data.yaml").write_text(json.dumps(layout))
    (directory / "test.txt").write_text("\n".join(str(i.path.resolve()) for i in dataset.test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    dataset, directory = open_dataset(options.dataset), options.keep.resolve()
    if not (directory / "yolov8n.json").exists():
        write_yolo_layout(dataset, directory)
        time_process(options.peer_python, ULTRALYTICS_PEER, "train", directory, options.minutes)
    time_sarship(
        "train", options.dataset, "--minutes", options.minutes, "-o", directory / "default"
    )
    metrics = {
        "Ultralytics YOLOv8n": evaluate_results(
            dataset, directory / "yolov8n.json"
        ).compute_metrics(),
        "sarship default": evaluate_model(dataset, directory / "default").compute_metrics(),
    }
    rows = [[name, f"{f['ap50']:.3f}", f"{f['ap']:.3f}"] for name, f in metrics.items()]
    print(format_table([f"{options.minutes:g} minutes", "AP50", "AP50:95"], rows))


if __name__ == "__main__":
    main()
