"""Hard-example mining: a model's errors on the training images become sampling weights."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Floats
from sarship.core.boxes import BoxSet
from sarship.core.concurrency import get_thread_count
from sarship.datasets.dataset import LabelledImage
from sarship.inference.detector import MIN_CANDIDATE_SCORE, Detector, NetworkDetector
from sarship.inference.model_loading import load_detector
from sarship.training.crop import Crop

MATCH_IOU, _MATCH_PADDING_PX = 0.15, 4
# Capped, since the most confident false positives are often ships without a label.
_NEGATIVE_WEIGHT_BOUNDS = (0.05, 0.5)
_MIN_SHIP_WEIGHT = 0.35
# Zeroes the four offsets in a row of the second stage's output.
_LOGIT_MASK = np.array([0, 0, 0, 0, 1])


def compute_match_iou(predicted_xyxy: Floats, labels_xyxy: Floats) -> Floats:
    """Return the (predictions, labels) IoU of padded boxes, which tolerates loose labels."""
    pair = predicted_xyxy[:, None], labels_xyxy
    return boxes.compute_iou(*(boxes.pad_boxes(xyxy, _MATCH_PADDING_PX) for xyxy in pair))


def load_mining_detector(model: str) -> Detector:
    """Load `model` with raw scores and unrefined boxes, which are what a second stage is given."""
    detector = load_detector(model)
    if not isinstance(detector, NetworkDetector):
        return detector
    forward = detector.second_stage
    return replace(
        detector,
        calibration=(),
        second_stage=forward and (lambda rois, sizes_wh: forward(rois, sizes_wh) * _LOGIT_MASK),
    )


def mine_hard_examples(detector: Detector, images: list[LabelledImage]) -> list[LabelledImage]:
    """Return `images` with their candidates and negatives, and sampling weights as box scores."""

    def mine_image(image: LabelledImage) -> LabelledImage:
        crop = Crop.from_image(image)
        (predictions,) = detector([crop.amplitude], crop.radiometry)
        predictions = predictions[predictions.scores >= MIN_CANDIDATE_SCORE]
        labels_xyxy = np.vstack([crop.ships_xyxy, crop.ignored_xyxy])
        is_match = compute_match_iou(predictions.xyxy, labels_xyxy) > MATCH_IOU
        scores = (is_match * predictions.scores[:, None]).max(axis=0, initial=0)[: len(image.ships)]
        false = predictions[
            ~is_match.any(axis=1) & (predictions.scores >= _NEGATIVE_WEIGHT_BOUNDS[0])
        ]
        negatives = BoxSet(false.xyxy, false.scores.clip(*_NEGATIVE_WEIGHT_BOUNDS))
        return replace(
            image,
            ships=BoxSet(crop.ships_xyxy, _MIN_SHIP_WEIGHT + (1 - _MIN_SHIP_WEIGHT) * (1 - scores)),
            negatives=BoxSet.concatenate_sets([image.negatives, negatives]),
            candidates=predictions,
        )

    with ThreadPoolExecutor(get_thread_count()) as pool:
        return list(pool.map(mine_image, images))
