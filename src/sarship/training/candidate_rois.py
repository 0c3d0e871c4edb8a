"""Second-stage examples from the candidates that mining found in whole training images.

A crop holds few hard candidates, and costs several times as much as the RoI of one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sarship.core.arrays import Floats
from sarship.inference.model_config import ChannelMode
from sarship.inference.preprocessing import build_network_input
from sarship.inference.second_stage import compute_roi_coordinates, sample_foveated_roi
from sarship.training.crop import Crop
from sarship.training.image_statistics import DatasetStatistics, ImageStatistics
from sarship.training.proposals import (
    Proposals,
    compute_sampling_weights,
    jitter_boxes,
    label_boxes,
)
from sarship.training.radiometric_augmentation import (
    apply_gain_and_gamma,
    convert_to_backscatter,
    sample_sensor,
)
from sarship.training.recipes import Recipe

#: Of a dataset's examples, if none or all of its images are empty.
_POSITIVE_FRACTIONS = (0.55, 0.3)
# Capped, since the most confident false positives are often ships without a label.
_MAX_NEGATIVE_SCORE = 0.4
_SCALED_PROBABILITY, _MAX_LOG_SCALE = 0.5, 0.25
_GAIN_PROBABILITY = 0.6
#: Relative to the recipe's `backscatter_fraction`.
_BACKSCATTER_FACTOR = 0.5


class RoiBatch(NamedTuple):
    #: (RoIs, 3, 64, 64), in float16.
    rois: Tensor
    proposals: Proposals


class CandidateRoiSource:
    def __init__(
        self, datasets: Sequence[DatasetStatistics], recipe: Recipe, channel_mode: ChannelMode
    ) -> None:
        self._recipe, self._channel_mode = recipe, channel_mode
        self._images: list[tuple[DatasetStatistics, ImageStatistics]] = []
        parts, weights = [], []
        for dataset in datasets:
            labelled = [
                self._label_candidates(dataset, image)
                for image in dataset.images
                if image.image.candidates
            ]
            if not labelled:
                continue
            proposals, is_negative, scores = zip(*labelled, strict=True)
            parts.append(Proposals.concatenate_rows(proposals))
            is_positive, all_scores = parts[-1].is_positive, torch.cat(scores)
            dataset_weights = compute_sampling_weights(
                torch.where(is_positive, all_scores, all_scores.clamp(max=_MAX_NEGATIVE_SCORE)),
                is_positive,
                torch.cat(is_negative),
                float(np.interp(dataset.empty_fraction, (0, 1), _POSITIVE_FRACTIONS)),
            )
            weights.append(dataset_weights * len(dataset.images) ** 0.5)
        self._candidates = Proposals.concatenate_rows(parts)
        self._cumulative_weights = torch.cat(weights).double().cumsum(0).numpy()

    def _label_candidates(
        self, dataset: DatasetStatistics, image: ImageStatistics
    ) -> tuple[Proposals, Tensor, Tensor]:
        """Register `image`. Return its candidates, a mask of the negatives, and their scores."""
        index, candidates = len(self._images), image.image.candidates
        self._images.append((dataset, image))
        is_loose = dataset.has_loose_boxes and self._recipe.tightens_loose_boxes
        ships, ignored = (
            torch.tensor([(index, *box, is_loose) for box in xyxy.tolist()]).reshape(-1, 6)
            for xyxy in (
                image.extents_xyxy if is_loose else image.image.ships.xyxy,
                image.image.ignored.xyxy,
            )
        )
        indices, xyxy = torch.full((len(candidates),), index), torch.tensor(candidates.xyxy).float()
        return *label_boxes(indices, xyxy, ships, ignored), torch.tensor(candidates.scores)

    def __call__(self, rng: np.random.Generator, count: int) -> RoiBatch:
        cumulative = self._cumulative_weights
        rows = torch.from_numpy(cumulative.searchsorted(rng.random(count) * cumulative[-1]))
        sampled = self._candidates.select_rows(rows)
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        xyxy, ships_xyxy = jitter_boxes(sampled.xyxy, generator).numpy(), sampled.ships_xyxy.numpy()
        # Scaling the boxes, and the RoI's coordinates back, stands for resizing the image.
        is_scaled = rng.random((count, 1)) < _SCALED_PROBABILITY
        scales = np.exp(is_scaled * rng.uniform(-_MAX_LOG_SCALE, _MAX_LOG_SCALE, (count, 1)))
        coordinates = compute_roi_coordinates(xyxy * scales) / scales[..., None].astype(np.float32)
        rois = []
        for row, index in enumerate(sampled.image_indices.tolist()):
            dataset, image = self._images[index]
            ship_xyxy = ships_xyxy[row : row + int(sampled.is_positive[row])]
            roi = self._extract_roi(rng, image, coordinates[row], ship_xyxy, dataset.is_coarse)
            offset_xyxy = np.tile(dataset.label_offset_xy, 2)
            pair = np.array([xyxy[row], ships_xyxy[row] + offset_xyxy]) * scales[row]
            roi, pair = _flip_randomly(rng, roi, pair)
            xyxy[row], ships_xyxy[row] = pair[0], pair[1] - offset_xyxy
            rois.append(roi)
        flipped = sampled._replace(
            xyxy=torch.from_numpy(xyxy), ships_xyxy=torch.from_numpy(ships_xyxy)
        )
        return RoiBatch(torch.from_numpy(np.array(rois)).half(), flipped)

    def _extract_roi(
        self,
        rng: np.random.Generator,
        image: ImageStatistics,
        coordinates: Floats,
        ships_xyxy: Floats,
        is_coarse: bool,
    ) -> Floats:
        """Augment the radiometry of the pixels that `coordinates` span, and sample them."""
        (left, right), (top, bottom) = (coordinates[:, [0, -1]] + (-1, 2)).clip(0).astype(int)
        radiometry = image.radiometry
        amplitude = radiometry.convert_to_amplitude(image.read_pixels()[top:bottom, left:right])
        crop = Crop(amplitude, image.clutter_level, radiometry, ships_xyxy - (left, top) * 2)
        if not radiometry.is_calibrated:
            if is_coarse and rng.random() < _BACKSCATTER_FACTOR * self._recipe.backscatter_fraction:
                converted = convert_to_backscatter(rng, crop, sample_sensor(rng))
                crop = crop if len(converted.ignored_xyxy) else converted  # speckle hides its ship
            elif rng.random() < _GAIN_PROBABILITY:
                crop = apply_gain_and_gamma(rng, crop)
        crop = crop.perturb_clutter_level(rng)
        planes = build_network_input(
            crop.amplitude, crop.clutter_level, crop.radiometry, self._channel_mode
        )
        return sample_foveated_roi(planes, coordinates - np.array([[left], [top]], np.float32))


def _flip_randomly(rng: np.random.Generator, roi: Floats, xyxy: Floats) -> tuple[Floats, Floats]:
    """Apply one of the square's eight symmetries to a RoI, and to boxes about the origin."""
    flips_x, flips_y, transposes = rng.random(3) < 0.5
    if flips_x:
        roi, xyxy = roi[:, :, ::-1], xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1)
    if flips_y:
        roi, xyxy = roi[:, ::-1], xyxy[:, [0, 3, 2, 1]] * (1, -1, 1, -1)
    return (roi.mT, xyxy[:, [1, 0, 3, 2]]) if transposes else (roi, xyxy)
