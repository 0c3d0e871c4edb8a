"""Validation during training, on data held out from the training split."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from sarship.core.arrays import Floats
from sarship.core.boxes import BoxSet
from sarship.datasets.dataset import read_bands
from sarship.evaluation.metrics import ImageResult, RankedPredictions
from sarship.inference.detector import NetworkDetector
from sarship.inference.score_calibration import fit_calibration
from sarship.networks.assembly import ExportWrapper, Network, get_second_stage
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY
from sarship.simulation.image import simulate_sea
from sarship.training.checkpoint import RunState
from sarship.training.crop import Crop
from sarship.training.data import TrainingData
from sarship.training.hard_examples import MATCH_IOU, compute_match_iou
from sarship.training.simulated_crops import SimulatedCropSource

_SIMULATED, _SIMULATED_CROP_COUNT, _SIMULATED_PX = "simulated", 100, 256
_TILE_PX = 800
_MIN_THRESHOLD_SHIPS = 200
_THRESHOLDS = np.arange(5, 96) / 100
# F1 is flat and noisy near its maximum, so the middle of the thresholds this close to it is taken.
_F1_TOLERANCE = 0.005
_MAX_EMPTY_TILES, _MIN_VALIDATION_IMAGES = 200, 300


class ValidationResult(NamedTuple):
    set_name: str
    result: ImageResult


class Threshold(NamedTuple):
    """The default threshold as a raw score, and the curve that calibrates raw scores."""

    min_score: float
    calibration: list[float]


def validate_network(network: Network, data: TrainingData, state: RunState) -> dict[str, float]:
    """Return each validation set's metrics, and update the threshold of `state`."""
    by_presence = state.recipe.simulated_fraction > 0
    # A threshold fitted on a few ships would be worse than that of the fine-tuned model.
    ship_count = sum(len(i.ships) for images in data.validation.values() for i in images)
    is_fine_tuning = state.recipe.initial_weights not in ("none", "imagenet")
    keeps_threshold = is_fine_tuning and ship_count < _MIN_THRESHOLD_SHIPS
    simulated = by_presence and not keeps_threshold
    # Only the last threshold is kept, and a short run should not wait long for it.
    is_final = state.progress >= 1
    empty_tile_count = min(state.crop_count // 200, _MAX_EMPTY_TILES) * (simulated and is_final)
    results = predict_validation_sets(
        network,
        data,
        max_image_count=max(state.crop_count // 200 * is_final, _MIN_VALIDATION_IMAGES),
        simulated=simulated,
        empty_tile_count=empty_tile_count,
    )
    if not keeps_threshold and (threshold := select_threshold(results, by_presence=by_presence)):
        state.min_score, state.calibration = threshold
    return compute_validation_metrics(results)


def build_detector(network: Network) -> NetworkDetector:
    forward, module = _wrap_for_numpy(ExportWrapper(network).eval()), get_second_stage(network)
    second_stage = module and _wrap_for_numpy(module)
    return NetworkDetector(forward, network.config, 0.0, second_stage=second_stage)


def _wrap_for_numpy(module: torch.nn.Module) -> Callable[..., Floats]:
    device = next(module.parameters()).device

    @torch.no_grad()
    def forward(*arrays: Floats) -> Floats:
        return module(*(torch.from_numpy(array).to(device) for array in arrays)).cpu().numpy()

    return forward


def predict_validation_sets(
    network: Network,
    data: TrainingData,
    *,
    max_image_count: int,
    simulated: bool,
    empty_tile_count: int = 0,
) -> list[ValidationResult]:
    """Detect ships in each validation set, subsampled to `max_image_count`.

    Ships are far denser in labelled images than in real scenes, so `empty_tile_count` tiles of
    simulated sea add the false positives that the threshold would otherwise ignore.
    """
    detector, results = build_detector(network), []

    def predict_crop(name: str, crop: Crop, other_band: Floats | None = None) -> None:
        read_other_band = None if other_band is None else lambda _index: other_band
        (predictions,) = detector([crop.amplitude], crop.radiometry, read_other_band)
        result = ImageResult(BoxSet(crop.ships_xyxy), predictions, BoxSet(crop.ignored_xyxy))
        results.append(ValidationResult(name, result))

    for name, images in data.validation.items():
        for image in images[:: len(images) // max_image_count + 1]:
            crop, bands = Crop.from_image(image), read_bands(image.path)
            # A crop holds the last band, which is the cross-polarised one of a pair.
            other_band = crop.radiometry.convert_to_amplitude(bands[0]) if len(bands) == 2 else None
            predict_crop(name, crop, other_band)
    source, rng = SimulatedCropSource(data.validation_signatures), np.random.default_rng(0)
    for _ in range((_SIMULATED_CROP_COUNT + empty_tile_count) * simulated):
        predict_crop(_SIMULATED, source(rng, _SIMULATED_PX))
    for _ in range(empty_tile_count):
        sea = simulate_sea(rng, (_TILE_PX, _TILE_PX), swell_db=rng.uniform(0, 1))
        predict_crop(_SIMULATED, Crop(np.sqrt(sea.power), 1, CALIBRATED_RADIOMETRY, sea.ships_xyxy))
    return results


def _rank_each_set(results: Iterable[ValidationResult]) -> dict[str, RankedPredictions]:
    return {
        name: RankedPredictions.from_images(each.result for each in group)
        for name, group in groupby(results, attrgetter("set_name"))
    }


def compute_validation_metrics(results: Sequence[ValidationResult]) -> dict[str, float]:
    """Return each set's AP50 and AP50:95."""
    metrics: dict[str, float] = {}
    for name, ranking in _rank_each_set(results).items():
        metrics[f"{name} ap50"], metrics[f"{name} ap"] = ranking.compute_average_precisions()
    return metrics


def select_threshold(results: Sequence[ValidationResult], *, by_presence: bool) -> Threshold | None:
    """Maximise the mean of the sets' F1. Return None if no ship is detected.

    With `by_presence`, any box on a ship is a true positive, and the scores are calibrated. A
    paper's threshold refers to raw scores at IoU 0.5.
    """
    if by_presence:
        results = [each._replace(result=_snap_to_labels(each.result)) for each in results]
    pooled = RankedPredictions.from_images(each.result for each in results)
    if not pooled.count_matches(_THRESHOLDS[0]).tp:
        return None
    rankings = _rank_each_set(results).values()
    f1 = np.array([fmean(each.count_matches(t).f1 for each in rankings) for t in _THRESHOLDS])
    min_score = round(float(np.median(_THRESHOLDS[f1 >= f1.max() - _F1_TOLERANCE])), 2)
    calibration = fit_calibration(pooled.scores, pooled.is_true_positive) if by_presence else []
    return Threshold(min_score, calibration)


def _snap_to_labels(result: ImageResult) -> ImageResult:
    """Snap predictions to the labels that they lie on: a loose box is not a false positive."""
    ships_xyxy, xyxy = result.annotations.xyxy, result.predictions.xyxy
    if not len(ships_xyxy):
        return result
    iou = compute_match_iou(xyxy, ships_xyxy)
    is_on_ship = iou.max(axis=1, keepdims=True) >= MATCH_IOU
    snapped_xyxy = np.where(is_on_ship, ships_xyxy[iou.argmax(axis=1)], xyxy)
    return replace(result, predictions=replace(result.predictions, xyxy=snapped_xyxy))
