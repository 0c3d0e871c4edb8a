"""Weighted sampling of the positions that labelled crops are centred on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Floats
from sarship.training.image_statistics import DatasetStatistics, ImageStatistics

_BACKGROUND_EXTENT_PX = 40.0
#: Fraction of a dataset's crops that are centred on background, if no image or every one is empty.
_BACKGROUND_FRACTIONS = (0.22, 0.55)
#: Of the background crops, if there are rejected detections or mined false positives.
_HARD_NEGATIVE_FRACTION = 0.7


class CropTarget(NamedTuple):
    dataset: DatasetStatistics
    image: ImageStatistics
    #: Candidate centres, shape (n, 2). Empty for a uniformly random position.
    centres_xy: Floats
    extent_px: float


class CropTargetSampler:
    """Samples each dataset by the square root of its image count, favouring inshore images."""

    def __init__(self, datasets: Sequence[DatasetStatistics]) -> None:
        self._targets: list[CropTarget] = []
        weights = []
        for dataset in datasets:
            background_fraction = float(
                np.interp(dataset.empty_fraction, (0, 1), _BACKGROUND_FRACTIONS)
            )
            if any(each.image.negatives for each in dataset.images):
                negative_fraction = _HARD_NEGATIVE_FRACTION * background_fraction
            else:
                negative_fraction = 0.0
            for list_targets, fraction in (
                (_list_ship_targets, 1 - background_fraction),
                (_list_background_targets, background_fraction - negative_fraction),
                (_list_hard_negative_targets, negative_fraction),
            ):
                pairs = [pair for each in dataset.images for pair in list_targets(dataset, each)]
                raw_weights = np.array([weight for _, weight in pairs])
                self._targets += [target for target, _ in pairs]
                weights += [raw_weights / raw_weights.sum() * fraction * len(dataset.images) ** 0.5]
        self._weights = np.concatenate(weights)
        self._extents_px = np.array([target.extent_px for target in self._targets])
        self._cumulative_weights: dict[int, Floats] = {}

    def sample_target(self, rng: np.random.Generator, size_px: int) -> CropTarget:
        if size_px not in self._cumulative_weights:
            # Large crops are expensive, so they favour the ships that small crops cannot hold.
            fill = self._extents_px / size_px
            suitability = np.where(fill >= 0.9, 0.1, fill.clip(0.3, 0.6))
            self._cumulative_weights[size_px] = np.cumsum(self._weights * suitability)
        cumulative = self._cumulative_weights[size_px]
        return self._targets[cumulative.searchsorted(rng.random() * cumulative[-1])]


def _list_ship_targets(
    dataset: DatasetStatistics, image: ImageStatistics
) -> Iterator[tuple[CropTarget, float]]:
    ships = image.image.ships
    for xyxy, difficulty in zip(ships.xyxy, ships.scores, strict=True):
        centre_xy, extent_px = boxes.get_centres_xy(xyxy), boxes.get_sizes_wh(xyxy).max()
        # Most errors are inshore. In a crowd, each crop shows the neighbours too.
        weight = (1 + min(len(image.clutter_xy) / 20, 2)) / (1 + len(ships)) ** 0.4
        yield CropTarget(dataset, image, centre_xy[None], float(extent_px)), weight * difficulty


def _list_background_targets(
    dataset: DatasetStatistics, image: ImageStatistics
) -> Iterator[tuple[CropTarget, float]]:
    for centres_xy, weight in (
        (image.peaks_xy, 1.2 * len(image.peaks_xy) ** 0.6),
        (image.clutter_xy, min(len(image.clutter_xy) / 40, 1.5)),
        (np.zeros((0, 2)), 0.4),
    ):
        yield CropTarget(dataset, image, centres_xy, _BACKGROUND_EXTENT_PX), weight


def _list_hard_negative_targets(
    dataset: DatasetStatistics, image: ImageStatistics
) -> Iterator[tuple[CropTarget, float]]:
    negatives = image.image.negatives
    for centre_xy, weight in zip(
        boxes.get_centres_xy(negatives.xyxy), negatives.scores, strict=True
    ):
        yield CropTarget(dataset, image, centre_xy[None], _BACKGROUND_EXTENT_PX), weight
