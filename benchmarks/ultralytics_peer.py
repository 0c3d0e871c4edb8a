"""Ultralytics' YOLOv8n and SAHI, as the other benchmarks run them: offline, with analytics off.

Both need torchvision, so this file can run in an environment of its own, without sarship:
`pip install ultralytics sahi safetensors tifffile`.
"""

import contextlib
import csv
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

TRAINING_PX = 384
_MIN_SCORE = 0.25  # Ultralytics' own default
_SATURATION_OVER_MEDIAN = 10


def build_yolo(directory: Path, weights: str | None = None) -> Any:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(directory))
    from safetensors.torch import load_file
    from ultralytics import YOLO, settings
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils import USER_CONFIG_DIR

    settings.update(sync=False)
    (USER_CONFIG_DIR / "Arial.ttf").touch()  # or it would download one, for plots that are off
    model = YOLO("yolov8n.yaml")
    if weights:
        model.model = DetectionModel("yolov8n.yaml", nc=1, verbose=False)
        model.model.load_state_dict(load_file(weights))
    return model


def train_yolo(directory_name: str, minutes: str) -> None:
    """From `data.yaml` and `test.txt` in the directory, to weights and COCO results there."""
    from safetensors.torch import save_file

    directory = Path(directory_name)
    model = build_yolo(directory)
    quiet = {"plots": False, "val": False, "verbose": False, "exist_ok": True}
    budget = {"time": float(minutes) / 60, "imgsz": TRAINING_PX, "device": "cpu", "amp": False}
    model.train(
        data=directory / "data.yaml", project=directory, pretrained=False, **quiet, **budget
    )
    weights = {name: value.contiguous() for name, value in model.model.state_dict().items()}
    save_file(weights, directory / "yolov8n.safetensors")
    results = []
    for path in (directory / "test.txt").read_text().splitlines():
        predictions = model.predict(path, imgsz=TRAINING_PX, conf=0.01, verbose=False)[0].boxes
        for (x0, y0, x1, y1), score in zip(
            predictions.xyxy.tolist(), predictions.conf.tolist(), strict=True
        ):
            box = [x0, y0, x1 - x0, y1 - y0]
            results.append({"image_id": Path(path).name, "bbox": box, "score": score})
    (directory / "yolov8n.json").write_text(json.dumps(results))


def export_yolo(output: str) -> None:
    """Write a one-class YOLOv8n with random weights as ONNX, with a dynamic height and width."""
    with tempfile.TemporaryDirectory() as directory:
        model = build_yolo(Path(directory))
        from ultralytics.nn.tasks import DetectionModel

        model.model = DetectionModel("yolov8n.yaml", nc=1, verbose=False)
        with contextlib.chdir(directory):  # it exports to the working directory
            exported = Path(model.export(format="onnx", dynamic=True, simplify=False)).read_bytes()
    Path(output).write_bytes(exported)


def run_sahi(image: str, output: str, weights: str | None = None) -> None:
    """Stretch a GRD's TIFF to 8 bits, search every tile, and write the boxes. No land mask."""
    import tifffile

    with tempfile.TemporaryDirectory() as directory:
        model = build_yolo(Path(directory), weights)
        from PIL import Image
        from sahi import AutoDetectionModel
        from sahi.predict import get_sliced_prediction

        digital_numbers = tifffile.imread(image)
        sample = digital_numbers[::50, ::50]
        saturation = _SATURATION_OVER_MEDIAN * np.median(sample[sample > 0])
        pixels = np.minimum(np.arange(2**16) * 255 / saturation, 255).astype(np.uint8)[
            digital_numbers
        ]
        del digital_numbers, sample
        detector = AutoDetectionModel.from_pretrained(
            "ultralytics", model=model, confidence_threshold=_MIN_SCORE, image_size=800
        )
        tiling = {"slice_height": 800, "slice_width": 800, "perform_standard_pred": False}
        rgb_image = Image.fromarray(pixels).convert("RGB")
        predictions = get_sliced_prediction(rgb_image, detector, verbose=0, **tiling)
    with Path(output).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["x_min", "y_min", "x_max", "y_max"])
        writer.writerows(each.bbox.to_xyxy() for each in predictions.object_prediction_list)


if __name__ == "__main__":
    {"train": train_yolo, "export": export_yolo, "sahi": run_sahi}[sys.argv[1]](*sys.argv[2:])
