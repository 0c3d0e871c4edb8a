"""Scoring the predictions of `sarship detect`, or of another tool, on a dataset's test split."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from sarship.core.arrays import Floats
from sarship.core.boxes import BoxSet
from sarship.core.errors import BadInputError
from sarship.core.progress import Progress, ignore_progress, logger
from sarship.datasets.dataset import Dataset, LabelledImage
from sarship.evaluation.metrics import AREA_RANGES, MAX_PER_IMAGE, ImageResult, RankedPredictions
from sarship.evaluation.results_file import Prediction, read_predictions
from sarship.inference.model_loading import load_detector
from sarship.inference.onnx_runtime import OnnxDetector
from sarship.pipeline.batch import process_batch
from sarship.pipeline.config import DetectionConfig, check_min_score
from sarship.pipeline.resources import Resources
from sarship.pipeline.stages import ImageryLevel
from sarship.readers.opening import inspect_scene
from sarship.sources.scene_source import SceneSource

AP_MIN_SCORE = 0.01
MATCH_RADIUS_M = 200
_ASSUMED_PIXEL_SIZE_M = 10
_RESULTS_FILE_MIN_SCORE = 0.5
_COUNT_METRICS = ("precision", "recall", "f1", "tp", "fp", "fn", "false_alarm_rate")


class DetectionError(NamedTuple):
    kind: Literal["false_negative", "false_positive"]
    image: LabelledImage
    xyxy: Floats
    #: None for a false negative.
    score: float | None = None


@dataclass(frozen=True)
class Evaluation:
    dataset: Dataset
    results: dict[LabelledImage, ImageResult]
    #: The threshold of every metric but the APs, which use all predictions down to 0.01.
    min_score: float
    #: Size and speed of the model, where known.
    cost: dict[str, float]
    #: Match centres within this distance. None matches boxes by IoU.
    radius_px: float | None = None

    @property
    def max_per_image(self) -> float:
        """COCO's limit, except for points and on whole scenes, which can hold more ships."""
        is_whole = all(image.scene == image.path.stem for image in self.results)
        return math.inf if is_whole or self.radius_px else MAX_PER_IMAGE

    @property
    def subsets(self) -> dict[str, list[LabelledImage]]:
        """The scored images of each subset that has any."""
        subsets = self.dataset.subsets.items()
        scored = {name: [i for i in images if i in self.results] for name, images in subsets}
        return {name: images for name, images in scored.items() if images}

    def rank_predictions(self, images: Iterable[LabelledImage]) -> RankedPredictions:
        results = [self.results[image] for image in images]
        if self.radius_px:
            return RankedPredictions.from_points(results, self.radius_px)
        return RankedPredictions.from_images(results)

    def compute_metrics(self) -> dict[str, Any]:
        """Return the split's metrics, with those of its subsets and scenes nested by name."""
        scenes = defaultdict(list)
        for image in self.results:
            if image.scene:
                scenes[image.scene].append(image)
        metrics = self._compute_subset(list(self.results)) | {"min_score": self.min_score}
        metrics |= self.cost | ({"radius_px": self.radius_px} if self.radius_px else {})
        metrics |= {name: self._compute_subset(images) for name, images in self.subsets.items()}
        return metrics | {"scenes": {n: self._compute_subset(scenes[n]) for n in sorted(scenes)}}

    def _compute_subset(self, images: Sequence[LabelledImage]) -> dict[str, Any]:
        ranking = self.rank_predictions(images)
        metrics: dict[str, Any] = {"images": len(images), "ships": ranking.annotation_count}
        ap50, ap = ranking.compute_average_precisions(self.max_per_image)
        if self.radius_px:
            metrics |= {"point_ap": ap, "max_recall": ranking.count_matches(0).recall}
        else:
            metrics |= {"ap50": ap50, "ap": ap}
            for size, area_range in AREA_RANGES.items():
                sized = RankedPredictions.from_images(
                    map(self.results.__getitem__, images), area_range
                )
                ap = sized.compute_average_precisions(self.max_per_image)[1]
                metrics[f"ap_{size}"] = ap if sized.annotation_count else None
        counts = ranking.count_matches(self.min_score)
        return metrics | {name: getattr(counts, name) for name in _COUNT_METRICS}

    def find_errors(self) -> Iterator[DetectionError]:
        """Yield the false negatives and false positives at `min_score`."""
        for image, result in self.results.items():
            kept = result.predictions[result.predictions.scores >= self.min_score]
            result = ImageResult(image.ships, kept, image.ignored)
            radius_px = self.radius_px
            matches = result.match_points(radius_px) if radius_px else result.match_boxes()[:, 0]
            for index in np.setdiff1d(np.arange(len(image.ships)), matches):
                yield DetectionError("false_negative", image, image.ships.xyxy[index])
            for xyxy, score in zip(kept.xyxy[matches < 0], kept.scores[matches < 0], strict=True):
                yield DetectionError("false_positive", image, xyxy, float(score))


def evaluate_model(
    dataset: Dataset,
    model: str | os.PathLike[str] = "default",
    min_score: float | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Evaluation:
    """Detect ships in the test split, without a land mask. `options` are keywords of `detect`.

    The stages across inputs are skipped: they would remove ships that overlapping tiles share.
    """
    check_min_score(min_score)
    detector = load_detector(model)
    threshold = detector.default_min_score if min_score is None else min_score
    options |= {"model": model, "min_score": min(AP_MIN_SCORE, threshold), "land": None}
    resources = Resources(DetectionConfig.from_options(**options))
    sources = [SceneSource.from_input(image.path) for image in _get_test_split(dataset)]
    start_s = time.perf_counter()
    results = process_batch(sources, resources, ImageryLevel.NONE, None, None, progress, None)
    cost = {"images_per_second": len(sources) / (time.perf_counter() - start_s)}
    if isinstance(detector, OnnxDetector):
        cost |= {"parameters": detector.info.parameter_count, "gflops": detector.info.gflops}
    predictions = [
        Prediction(image, row.xyxy, row.score)
        for image, result in zip(dataset.test, results, strict=True)
        for row in result.detections
        if row.label == "ship"
    ]
    return Evaluation(dataset, _group_by_image(dataset.test, predictions), threshold, cost)


def evaluate_results(dataset: Dataset, path: Path, min_score: float | None = None) -> Evaluation:
    """Score a COCO results file on the test split."""
    check_min_score(min_score)
    predictions = read_predictions(path, _get_test_split(dataset), dataset.is_ship_class)
    threshold = _RESULTS_FILE_MIN_SCORE if min_score is None else min_score
    return Evaluation(dataset, _group_by_image(dataset.test, predictions), threshold, {})


def compute_match_radius_px(dataset: Dataset, pixel_size_m: float | None = None) -> float:
    """Return 200 m in pixels: of `pixel_size_m`, of a published dataset, or of the first image."""
    pixel_size_m = pixel_size_m or dataset.pixel_size_m
    if pixel_size_m is None:
        with inspect_scene(_get_test_split(dataset)[0].path) as scene:
            sizes_m = scene.metadata.pixel_size_m
        pixel_size_m = math.sqrt(math.prod(sizes_m)) if sizes_m else _ASSUMED_PIXEL_SIZE_M
        if not sizes_m:
            logger.warning("Assuming %d m pixels; --radius sets the match radius", pixel_size_m)
    return round(MATCH_RADIUS_M / pixel_size_m, 2)


def _get_test_split(dataset: Dataset) -> list[LabelledImage]:
    if not dataset.test:
        raise BadInputError(f"{dataset.name} has no test or val images; add some to evaluate on")
    return dataset.test


def _group_by_image(
    images: Sequence[LabelledImage], predictions: Iterable[Prediction]
) -> dict[LabelledImage, ImageResult]:
    rows: dict[LabelledImage, list[tuple[float, ...]]] = {image: [] for image in images}
    for image, xyxy, score in predictions:
        rows[image].append((*xyxy, score))
    tables = {image: np.reshape(table, (-1, 5)) for image, table in rows.items()}
    return {
        image: ImageResult(image.ships, BoxSet(table[:, :4], table[:, 4]), image.ignored)
        for image, table in tables.items()
    }
