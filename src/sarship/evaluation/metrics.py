"""Average precision (AP) as COCO defines it, and match counts by IoU or by distance."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Bools, Floats, Ints
from sarship.core.boxes import BoxSet
from sarship.datasets.dataset import NO_BOXES

#: The minimum and maximum area of a box, in square pixels.
type AreaRange = tuple[float, float]

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
ALL_AREAS = (0, np.inf)
AREA_RANGES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
MAX_PER_IMAGE = 100
_RECALL_THRESHOLDS = np.linspace(0, 1, 101)


@dataclass(eq=False)
class ImageResult:
    """The annotations and crowd regions of one image, and its predictions by descending score.

    A match is an annotation's index, -1 for none, or `len(annotations)` for a crowd region.
    """

    annotations: BoxSet
    predictions: BoxSet
    ignored: BoxSet = NO_BOXES
    _outcomes: dict[AreaRange | float, tuple[Ints, int]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.predictions = self.predictions[np.argsort(-self.predictions.scores, kind="stable")]

    def match_boxes(self, is_counted: Bools | None = None) -> Ints:
        """Return the matches as pycocotools finds them, shaped (predictions, IoU thresholds).

        Greedy: each prediction takes the unmatched annotation of highest IoU, counted ones first.
        A crowd region matches any number, by the fraction of the prediction that it covers.
        """
        xyxy, count = self.predictions.xyxy[:, None], len(self.annotations)
        matches = np.full((len(xyxy), len(IOU_THRESHOLDS)), -1)
        if not (len(xyxy) and (count or self.ignored)):
            return matches
        covered = boxes.compute_intersections(xyxy, self.ignored.xyxy).max(axis=1, initial=0)
        crowd_iou = covered / np.maximum(boxes.compute_areas(self.predictions.xyxy), 1e-12)
        iou = np.column_stack([boxes.compute_iou(xyxy, self.annotations.xyxy), crowd_iou])
        priority = iou + np.append(np.ones(count) if is_counted is None else is_counted, 0)
        is_free = np.ones((len(IOU_THRESHOLDS), count + 1), bool)
        for index in np.flatnonzero(iou.max(axis=1) >= IOU_THRESHOLDS[0]):
            is_eligible = is_free & (iou[index] >= IOU_THRESHOLDS[:, None])
            has_match, best = is_eligible.any(axis=1), (is_eligible * priority[index]).argmax(1)
            matches[index, has_match] = best[has_match]
            is_free[has_match, best[has_match]] = best[has_match] == count
        return matches

    def match_points(self, radius_px: float) -> Ints:
        """Return a maximum one-to-one matching of the centres that are within `radius_px`.

        Predictions are added by descending score, and an augmenting path never unmatches one. So
        the count of matches above any score threshold is the maximum for that threshold too.
        """
        centres_xy = boxes.get_centres_xy(self.predictions.xyxy)[:, None]
        distances = np.linalg.norm(centres_xy - boxes.get_centres_xy(self.annotations.xyxy), axis=2)
        matches, owners = np.full(len(centres_xy), -1), np.full(len(self.annotations), -1)
        for start in np.flatnonzero((distances <= radius_px).any(axis=1)).tolist():
            _augment_matching(start, distances, radius_px, matches, owners)
        low_xy, high_xy = self.ignored.xyxy[:, :2], self.ignored.xyxy[:, 2:]
        is_in_crowd = ((centres_xy >= low_xy) & (centres_xy <= high_xy)).all(axis=2).any(axis=1)
        return np.where((matches < 0) & is_in_crowd, len(self.annotations), matches)

    def classify_boxes(self, area_range: AreaRange) -> tuple[Ints, int]:
        """Return `RankedPredictions.outcomes` and the annotation count in `area_range`. Cached."""

        def is_in_range(box_set: BoxSet) -> Bools:
            areas = boxes.compute_areas(box_set.xyxy)
            return (areas >= area_range[0]) & (areas <= area_range[1])

        if area_range not in self._outcomes:
            is_counted = is_in_range(self.annotations)
            matches = self.match_boxes(is_counted)
            if_unmatched = -is_in_range(self.predictions).astype(int)[:, None]
            outcomes = np.where(matches < 0, if_unmatched, np.append(is_counted, False)[matches])
            self._outcomes[area_range] = outcomes, int(is_counted.sum())
        return self._outcomes[area_range]

    def classify_points(self, radius_px: float) -> tuple[Ints, int]:
        """Return one column of `RankedPredictions.outcomes` and the annotation count. Cached."""
        if radius_px not in self._outcomes:
            matches, count = self.match_points(radius_px)[:, None], len(self.annotations)
            self._outcomes[radius_px] = np.where(matches < 0, -1, matches < count), count
        return self._outcomes[radius_px]


def _augment_matching(
    start: int, distances: Floats, radius_px: float, matches: Ints, owners: Ints
) -> None:
    """Match prediction `start`, in place, along the shortest augmenting path, if there is one."""
    reached_from: dict[int, int] = {}
    queue = [start]
    for prediction in queue:
        neighbours = np.flatnonzero(distances[prediction] <= radius_px)
        for annotation in neighbours[distances[prediction, neighbours].argsort()].tolist():
            if annotation in reached_from:
                continue
            reached_from[annotation] = prediction
            if owners[annotation] >= 0:
                queue.append(owners[annotation])
                continue
            while annotation >= 0:
                owner = owners[annotation] = reached_from[annotation]
                matches[owner], annotation = annotation, matches[owner]
            return


@dataclass(frozen=True)
class MatchCounts:
    tp: int
    fp: int
    fn: int

    @property
    def precision(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    @property
    def recall(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)

    @property
    def f1(self) -> float:
        return 2 * self.tp / max(2 * self.tp + self.fp + self.fn, 1)

    @property
    def false_alarm_rate(self) -> float:
        """FP / (TP + FP), as the first paper defines it."""
        return self.fp / max(self.tp + self.fp, 1)


@dataclass(frozen=True)
class RankedPredictions:
    """The predictions of many images by descending score, with the outcome of each."""

    scores: Floats
    #: 1 for a true positive, -1 for a false positive, 0 if ignored. A column per IoU threshold, or
    #: one for point matching.
    outcomes: Ints
    #: The zero-based rank of each prediction within its image.
    image_ranks: Ints
    annotation_count: int

    @classmethod
    def from_images(cls, results: Iterable[ImageResult], area_range: AreaRange = ALL_AREAS) -> Self:
        """Match by IoU."""
        return cls._rank_outcomes(results, lambda result: result.classify_boxes(area_range))

    @classmethod
    def from_points(cls, results: Iterable[ImageResult], radius_px: float) -> Self:
        """Match by the distance between centres, as the xView3 challenge does."""
        return cls._rank_outcomes(results, lambda result: result.classify_points(radius_px))

    @classmethod
    def _rank_outcomes(
        cls, results: Iterable[ImageResult], classify: Callable[[ImageResult], tuple[Ints, int]]
    ) -> Self:
        columns, annotation_count = [], 0
        for result in list(results) or [ImageResult(NO_BOXES, NO_BOXES)]:
            outcomes, count = classify(result)
            columns.append((result.predictions.scores, outcomes, np.arange(len(outcomes))))
            annotation_count += count
        scores, outcomes, ranks = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(-scores, kind="stable")
        return cls(scores[order], outcomes[order], ranks[order], annotation_count)

    @property
    def is_true_positive(self) -> Bools:
        """At IoU 0.5, or by distance."""
        return self.outcomes[:, 0] > 0

    def compute_precision_curves(self, max_per_image: float = MAX_PER_IMAGE) -> Floats:
        """Return interpolated precision, shaped (IoU thresholds, 101 recalls from 0 to 1)."""
        curves = []
        for outcomes in self.outcomes[self.image_ranks < max_per_image].T:
            tp = np.cumsum(outcomes[outcomes != 0] > 0)
            precision, recall = tp / np.arange(1, len(tp) + 1), tp / max(self.annotation_count, 1)
            envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
            curves.append(envelope[np.searchsorted(recall, _RECALL_THRESHOLDS)])
        return np.array(curves)

    def compute_average_precisions(
        self, max_per_image: float = MAX_PER_IMAGE
    ) -> tuple[float, float]:
        """Return AP50 and AP50:95."""
        curves = self.compute_precision_curves(max_per_image)
        return float(curves[0].mean()), float(curves.mean())

    def count_matches(self, min_score: float) -> MatchCounts:
        """Count at IoU 0.5, or by distance."""
        outcomes = self.outcomes[self.scores >= min_score, 0]
        tp = int((outcomes > 0).sum())
        return MatchCounts(tp, int((outcomes < 0).sum()), self.annotation_count - tp)
