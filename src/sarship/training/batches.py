"""The stream of training batches. Each is a function of its step, so a run resumes exactly."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from sarship.core.arrays import Ints
from sarship.datasets.dataset import LabelledImage
from sarship.inference.model_config import BACKBONE_STRIDES, ChannelMode
from sarship.inference.preprocessing import build_network_input
from sarship.training.candidate_rois import CandidateRoiSource, RoiBatch
from sarship.training.crop import Crop
from sarship.training.data import TrainingData
from sarship.training.labelled_crops import LabelledCropSource
from sarship.training.recipes import Recipe
from sarship.training.simulated_crops import SimulatedCropSource

_MOSAIC_PX = 512
_MINED_ROIS_PER_CROP = 12
# Each new batch shape costs a GPU seconds, so mixed sizes are padded to multiples of this.
_MIXED_SIZE_MULTIPLE_PX = 128

CropSource = Callable[[np.random.Generator, int], Crop]


class Batch(NamedTuple):
    #: (images, 3 or 1, height, width), in float16 to halve the transfer from the workers.
    images: Tensor
    #: Rows of image index, x_min, y_min, x_max, y_max, and 1 for a loose box.
    ships: Tensor
    ignored: Tensor
    crop_count: int
    #: More examples for the second stage.
    mined: RoiBatch | None = None

    @classmethod
    def from_crops(
        cls, crops: Sequence[Crop], channel_mode: ChannelMode, mosaic_side: int = 1
    ) -> Batch:
        """Join each `mosaic_side` squared crops into an image, zero-padded right and below."""
        crop_hw: Ints = np.array([crop.amplitude.shape for crop in crops], np.int64).max(axis=0)
        is_mixed = len({crop.amplitude.shape for crop in crops}) > 1
        multiple_px = _MIXED_SIZE_MULTIPLE_PX if is_mixed else BACKBONE_STRIDES[-1]
        image_hw = (-(-crop_hw * mosaic_side // multiple_px) * multiple_px).tolist()
        channel_count = 1 if channel_mode == "grey" else 3
        image_count = len(crops) // mosaic_side**2
        images = torch.zeros(image_count, channel_count, *image_hw, dtype=torch.float16)
        ships: list[tuple[float, ...]] = []
        ignored: list[tuple[float, ...]] = []
        for crop_index, crop in enumerate(crops):
            index, tile_index = divmod(crop_index, mosaic_side**2)
            top, left = crop_hw * divmod(tile_index, mosaic_side)
            height, width = crop.amplitude.shape
            planes = build_network_input(
                crop.amplitude, crop.clutter_level, crop.radiometry, channel_mode
            )
            images[index, :, top : top + height, left : left + width] = torch.from_numpy(
                np.require(planes[:channel_count], requirements="W")
            )
            for rows, xyxy in ((ships, crop.ships_xyxy), (ignored, crop.ignored_xyxy)):
                rows += [
                    (index, *box, crop.has_loose_boxes) for box in (xyxy + (left, top) * 2).tolist()
                ]
        ship_rows, ignored_rows = (
            torch.tensor(rows, dtype=torch.float32).reshape(-1, 6) for rows in (ships, ignored)
        )
        return cls(images, ship_rows, ignored_rows, len(crops))

    def build_inputs(self, device: torch.device | str = "cpu") -> Tensor:
        """Return the images as the network takes them."""
        images = self.images.to(device, non_blocking=self.images.is_pinned()).expand(-1, 3, -1, -1)
        return images.to(torch.float32, memory_format=torch.channels_last)


@dataclass(frozen=True)
class CropBatches(Dataset[Batch]):
    labelled: CropSource
    simulated: CropSource
    recipe: Recipe
    channel_mode: ChannelMode
    process_index: int = 0
    candidates: CandidateRoiSource | None = None

    def __getitem__(self, step: int) -> Batch:
        recipe = self.recipe
        cycle, size_index = divmod(step, len(recipe.crop_sizes_px))
        size_px = recipe.crop_sizes_px[size_index]
        rng = np.random.default_rng([recipe.seed, self.process_index, step])
        crop_count = recipe.get_batch_crop_count(size_px)
        # A network trained on small images alone relies on their borders, which large ones lack.
        mosaic_side = max(min(_MOSAIC_PX // size_px, math.isqrt(crop_count // 2)), 1)
        mosaic_side = mosaic_side if (cycle + size_index) % 2 else 1
        simulated_probability = recipe.get_simulated_fraction(size_px)
        crops = []
        for _ in range(round(crop_count / mosaic_side**2) * mosaic_side**2):
            source = self.simulated if rng.random() < simulated_probability else self.labelled
            crops.append(source(rng, size_px).perturb_clutter_level(rng))
        batch = Batch.from_crops(crops, self.channel_mode, mosaic_side)
        if not self.candidates:
            return batch
        return batch._replace(mined=self.candidates(rng, _MINED_ROIS_PER_CROP * recipe.batch_size))


@dataclass(frozen=True)
class WholeImageBatches(Dataset[Batch]):
    """Each image once an epoch, in a new order, partitioned among the processes."""

    images: Sequence[LabelledImage]
    recipe: Recipe
    channel_mode: ChannelMode
    process_index: int = 0
    process_count: int = 1

    def __getitem__(self, step: int) -> Batch:
        first = (step * self.process_count + self.process_index) * self.recipe.batch_size
        crops = []
        for drawn in range(first, first + self.recipe.batch_size):
            epoch, position = divmod(drawn, len(self.images))
            order = np.random.default_rng([self.recipe.seed, epoch]).permutation(len(self.images))
            crops.append(Crop.from_image(self.images[order.item(position)]))
        return Batch.from_crops(crops, self.channel_mode)


def build_batch_source(
    data: TrainingData,
    recipe: Recipe,
    channel_mode: ChannelMode,
    process_index: int = 0,
    process_count: int = 1,
    *,
    weak_augmentation: bool = False,
    has_second_stage: bool = False,
) -> Dataset[Batch]:
    if recipe.whole_images:
        return WholeImageBatches(data.images, recipe, channel_mode, process_index, process_count)
    labelled = LabelledCropSource(data.statistics, recipe, weak_augmentation=weak_augmentation)
    simulated = SimulatedCropSource(data.signatures)
    candidates = None
    if has_second_stage and any(
        each.image.candidates for dataset in data.statistics for each in dataset.images
    ):
        candidates = CandidateRoiSource(data.statistics, recipe, channel_mode)
    return CropBatches(labelled, simulated, recipe, channel_mode, process_index, candidates)
