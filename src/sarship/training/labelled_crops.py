"""Augmented crops of labelled images, most of them around a ship."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from sarship.inference.preprocessing import estimate_clutter_level
from sarship.simulation.fields import generate_speckle, sample_log_uniform
from sarship.training.crop import Crop
from sarship.training.geometric_augmentation import sample_transform, transform_boxes, warp_image
from sarship.training.image_statistics import DatasetStatistics
from sarship.training.radiometric_augmentation import (
    apply_gain_and_gamma,
    convert_to_backscatter,
    sample_sensor,
)
from sarship.training.recipes import Recipe
from sarship.training.sampling import CropTarget, CropTargetSampler

# Probabilities in the normal and in the weak-augmentation phase. Resampling smooths speckle, and a
# network that has seen only resampled crops predicts boxes that are too small on sharp images.
_UNSCALED_PROBABILITIES = (0.35, 0.65)
_ROTATED_PROBABILITIES = (0.5, 0.15)
_MIN_EXTENT_PX = 6


class LabelledCropSource:
    def __init__(
        self, datasets: Sequence[DatasetStatistics], recipe: Recipe, *, weak_augmentation: bool
    ) -> None:
        self._sampler, self._recipe = CropTargetSampler(datasets), recipe
        self._unscaled_probability = _UNSCALED_PROBABILITIES[weak_augmentation]
        self._rotated_probability = _ROTATED_PROBABILITIES[weak_augmentation]

    def __call__(self, rng: np.random.Generator, size_px: int) -> Crop:
        target, recipe = self._sampler.sample_target(rng, size_px), self._recipe
        is_coarse = target.dataset.is_coarse
        is_downscaled = not is_coarse and rng.random() < recipe.downscaled_fraction
        at_sentinel1_scale = is_coarse or is_downscaled
        is_8_bit = not target.image.radiometry.is_calibrated
        backscatter_probability = recipe.backscatter_fraction * (1 if at_sentinel1_scale else 0.15)
        to_backscatter = is_8_bit and rng.random() < backscatter_probability
        sensor = sample_sensor(rng) if to_backscatter and at_sentinel1_scale else None
        if is_downscaled:
            scale = sample_log_uniform(rng, 0.16, 0.5)
        elif sensor:
            scale = max(sensor.scale, 0.45) * sample_log_uniform(rng, 0.8, 1.4)
        elif rng.random() < self._unscaled_probability:
            scale = 1.0
        else:
            scale = sample_log_uniform(rng, *((0.75, 1.4) if is_coarse else (0.6, 1.7)))
        crop = self._extract_crop(rng, target, size_px, scale)
        if to_backscatter:
            return convert_to_backscatter(rng, crop, sensor)
        if rng.random() < (0.6 if is_downscaled else 0.1):
            speckle = generate_speckle(rng, crop.amplitude.shape, (5, 12)[rng.integers(2)], 0.8)
            crop = replace(crop, amplitude=crop.amplitude * np.sqrt(speckle))
        if is_8_bit:
            crop = apply_gain_and_gamma(rng, crop, max_gain=3.0 if is_downscaled else 1.5)
            if is_downscaled and rng.random() < 0.5:
                crop = replace(crop, amplitude=cv2.medianBlur(np.nan_to_num(crop.amplitude), 3))
            elif rng.random() < 0.3:  # a black margin rather than no-data
                crop = replace(crop, amplitude=cv2.patchNaNs(crop.amplitude, 0))
        # At inference the level is estimated on a window, which may be small or the whole image.
        if rng.random() < 0.3:
            crop = replace(crop, clutter_level=estimate_clutter_level(crop.amplitude))
        return crop

    def _extract_crop(
        self, rng: np.random.Generator, target: CropTarget, size_px: int, scale: float
    ) -> Crop:
        dataset, image, centres_xy, extent_px = target
        pixels = image.read_pixels()
        if len(centres_xy):
            centre_xy = centres_xy[rng.integers(len(centres_xy))]
        else:
            centre_xy = rng.random(2) * pixels.shape[::-1]
        scale = min(max(scale, min(_MIN_EXTENT_PX / extent_px, 1)), 0.95 * size_px / extent_px)
        matrix = sample_transform(
            rng, scale, centre_xy, extent_px, size_px, pixels.shape, self._rotated_probability
        )
        is_loose = dataset.has_loose_boxes and self._recipe.tightens_loose_boxes
        offset_xyxy = np.tile(dataset.label_offset_xy, 2)
        ships_xyxy = (image.extents_xyxy if is_loose else image.image.ships.xyxy) + offset_xyxy
        ignored_xyxy = image.image.ignored.xyxy
        return Crop(
            warp_image(pixels, image.radiometry, matrix, size_px, scale),
            image.clutter_level,
            image.radiometry,
            transform_boxes(ships_xyxy, image.correlations, matrix) - offset_xyxy,
            transform_boxes(ignored_xyxy, np.zeros(len(ignored_xyxy)), matrix),
            has_loose_boxes=is_loose,
        ).clip_labels()
