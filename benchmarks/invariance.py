"""Measure what must not change the ships that are found: radiometry, scale and prescreening.

    python benchmarks/invariance.py radiometry DSSDD [--model MODEL] [--every N]
    python benchmarks/invariance.py scale HRSID
    python benchmarks/invariance.py prescreening LS-SSDD [--split test]

`--every N` uses every Nth image, or scene. The default split is the validation one.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import sarship
from sarship.core.arrays import Array, Floats
from sarship.core.boxes import BoxSet
from sarship.datasets.dataset import LabelledImage, read_greyscale
from sarship.datasets.layouts import open_dataset
from sarship.datasets.splits import select_split
from sarship.evaluation.metrics import ImageResult, RankedPredictions
from sarship.outputs.table import format_table

DSSDD_RADIUS_PX, LS_SSDD_RADIUS_PX, LS_SSDD_PIXEL_M = 12, 16, 12.5
ENLARGEMENT, LARGE_SHIP_PX = 6, 100


def convert_to_uint8_db(power: Floats, min_db: float, max_db: float) -> Array:
    fraction = (10 * np.log10(np.maximum(power, 1e-9)) - min_db) / (max_db - min_db)
    return np.rint(255 * fraction.clip(0, 1)).astype(np.uint8)


def remove_noise(power: Floats, zero_fraction: float) -> Floats:
    return np.maximum(power - np.quantile(power, zero_fraction), 0).astype(np.float32)


RADIOMETRIES: dict[str, Callable[[Floats], Array]] = {
    "power": lambda power: power,
    "amplitude": np.sqrt,
    "integer DN": lambda power: np.rint(600 * np.sqrt(power)).clip(0, 2**16 - 1).astype(np.uint16),
    "8-bit, -35 to 5 dB": lambda power: convert_to_uint8_db(power, -35, 5),
    "8-bit, -25 to 0 dB": lambda power: convert_to_uint8_db(power, -25, 0),
    "denoised, 10% zeros": lambda power: remove_noise(power, 0.1),
    "denoised, 50% zeros": lambda power: remove_noise(power, 0.5),
}


def detect_boxes(pixels: Array, **options: Any) -> BoxSet:
    ships = sarship.detect(pixels, **options)
    return BoxSet([ship.xyxy for ship in ships], [ship.score for ship in ships])


def measure_radiometry(images: Sequence[LabelledImage], model: str) -> str:
    """Compare the ships in each form of calibrated VH power with those in the power itself."""
    against_labels, against_power = defaultdict(list), defaultdict(list)
    for image in images:
        power = read_greyscale(image.path)
        detected = {
            k: detect_boxes(convert(power), model=model) for k, convert in RADIOMETRIES.items()
        }
        for name, box_set in detected.items():
            against_labels[name].append(ImageResult(image.ships, box_set))
            against_power[name].append(ImageResult(detected["power"], box_set))
    rows = []
    for name in RADIOMETRIES:
        labels, common = (
            RankedPredictions.from_points(results[name], DSSDD_RADIUS_PX).count_matches(0)
            for results in (against_labels, against_power)
        )
        fractions = common.recall, common.precision, labels.f1
        rows.append([name, common.tp + common.fp, *(f"{value:.3f}" for value in fractions)])
    return format_table(["VH as", "Ships", "Of power's found", "Also in power", "Point F1"], rows)


def measure_scale(images: Sequence[LabelledImage], model: str) -> str:
    """Compare images with their enlargements, given as a sixth of 3, 2 and 1 m."""
    results = defaultdict(list)
    for image in images:
        pixels = read_greyscale(image.path)
        results["original"].append(ImageResult(image.ships, detect_boxes(pixels, model=model)))
        pixels = cv2.resize(
            pixels, None, fx=ENLARGEMENT, fy=ENLARGEMENT, interpolation=cv2.INTER_CUBIC
        )
        for original_m in (3, 2, 1):
            enlarged = detect_boxes(pixels, model=model, pixel_size=original_m / ENLARGEMENT)
            detected = BoxSet(enlarged.xyxy / ENLARGEMENT, enlarged.scores)
            name = f"enlarged, --pixel-size {original_m / ENLARGEMENT:.2f}"
            results[name].append(ImageResult(image.ships, detected))
    rows = []
    for name, image_results in results.items():
        large = RankedPredictions.from_images(image_results, (LARGE_SHIP_PX**2 / 2, np.inf))
        counts = (
            RankedPredictions.from_images(image_results).count_matches(0),
            large.count_matches(0),
        )
        rows.append([name, *(f"{c.f1:.3f} of {c.tp + c.fn}" for c in counts)])
    return format_table(["Images", "F1 at IoU 0.5", "Large ships"], rows)


def join_tiles(tiles: Sequence[LabelledImage]) -> tuple[Array, BoxSet]:
    """Join LS-SSDD's tiles, named SCENE_ROW_COLUMN from 1, into one raster with its labels."""
    side_px = len(read_greyscale(tiles[0].path))
    corners_yx = side_px * (np.array([tile.path.stem.split("_")[1:] for tile in tiles], int) - 1)
    pixels, labels = np.zeros(corners_yx.max(axis=0) + side_px, np.uint8), []
    for tile, (top, left) in zip(tiles, corners_yx, strict=True):
        pixels[top : top + side_px, left : left + side_px] = read_greyscale(tile.path)
        labels.append(BoxSet(tile.ships.xyxy + np.tile((left, top), 2)))
    return pixels, BoxSet.concatenate_sets(labels)


def measure_prescreening(scenes: Sequence[Sequence[LabelledImage]], model: str) -> str:
    """Count the true ships that `--exhaustive` finds, and those of them that the default loses."""
    rows = []
    for tiles in scenes:
        pixels, labels = join_tiles(tiles)
        options = {"model": model, "pixel_size": LS_SSDD_PIXEL_M}
        exhaustive, default = (
            {
                *ImageResult(labels, detect_boxes(pixels, **options, exhaustive=flag)).match_points(
                    LS_SSDD_RADIUS_PX
                )
            }
            - {-1}
            for flag in (True, False)
        )
        rows.append(
            [tiles[0].scene, len(exhaustive), len(exhaustive - default), len(default - exhaustive)]
        )
    return format_table(["Scene", "Found by --exhaustive", "Lost", "Gained"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["radiometry", "scale", "prescreening"])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--split", default="validation")
    parser.add_argument("--every", type=int, default=1)
    options = parser.parse_args()
    dataset = open_dataset(options.dataset)
    images = select_split(dataset, options.split if dataset.has_splits else None)[1].test
    if options.check == "prescreening":
        names = sorted({str(image.scene) for image in images})[:: options.every]
        scenes = [[image for image in images if image.scene == name] for name in names]
        print(measure_prescreening(scenes, options.model))
    else:
        measure = measure_radiometry if options.check == "radiometry" else measure_scale
        print(measure(images[:: options.every], options.model))


if __name__ == "__main__":
    main()
