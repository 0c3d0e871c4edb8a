"""Training, validation and test splits without leakage."""

import hashlib
import re
import zlib
from collections import defaultdict
from dataclasses import replace

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Floats
from sarship.core.errors import BadInputError
from sarship.core.progress import logger
from sarship.datasets.dataset import Dataset, LabelledImage

_TEST_ONE_IN = 5
_VALIDATION_ONE_IN = 12


def split_by_scene(dataset: Dataset) -> Dataset:
    """Hold out a fifth of the scenes, if the published splits share scenes.

    Scenes are selected by a hash of their name, so the result is the same for any subset of the
    dataset. The published test tiles of the other scenes are discarded.
    """
    images = dataset.train + dataset.test
    if not {i.scene for i in dataset.train} & {i.scene for i in dataset.test} - {None}:
        return dataset
    held_out = {i.scene for i in images if _is_selected(f"test {i.scene}", _TEST_ONE_IN)}
    train, validation = (
        [image for image in split if image.scene not in held_out]
        for split in (dataset.train, dataset.validation)
    )
    test = [image for image in images if image.scene in held_out]
    return replace(dataset, train=train, validation=validation, test=test, subsets={})


def report_leaks(dataset: Dataset) -> None:
    """Log the test images that are duplicated in, or overlap, the training split."""
    name, test_count = dataset.name, len(dataset.test)
    if copies := len(_find_test_duplicates(dataset)):
        logger.info(
            "%s: %d training images are copies of test images; training drops them", name, copies
        )
    tiles = defaultdict(list)
    for image in dataset.train:
        tiles[image.scene].append(_parse_tile_bounds(image))
    overlap_count = sum(
        boxes.compute_intersections(
            np.reshape(tiles[image.scene], (-1, 4)), _parse_tile_bounds(image)
        ).any()
        for image in dataset.test
        if image.scene
    )
    if overlap_count:
        logger.warning(
            "%s: %d of %d test tiles overlap a training tile, which inflates scores; "
            "add --by-scene for a disjoint split",
            *(name, overlap_count, test_count),
        )


def split_training_validation(dataset: Dataset) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Drop copies of test images, and separate the validation images.

    They are `dataset.validation`, or else a twelfth of the training split, by scene. Scenes with
    hard negatives hold corrections, so they are never held out.
    """
    copies = _find_test_duplicates(dataset)
    images = [image for image in dataset.train if image not in copies]
    corrected = {image.scene or image for image in images if image.negatives}
    validation = [image for image in dataset.validation if image not in copies] or [
        image
        for image in images
        if (image.scene or image) not in corrected
        and _is_selected(f"validation {image.scene or _compute_digest(image)}", _VALIDATION_ONE_IN)
    ]
    held_out = {image.path for image in validation}
    training = [image for image in images if image.path not in held_out]
    return (training, validation) if training else (images, [])


def select_split(dataset: Dataset, split: str | None) -> tuple[str, Dataset]:
    """Return the name of a split, and a dataset that has it as its test split.

    Args:
        dataset: The whole dataset.
        split: "test", "validation" or "train". None is "test", or all images if there is no split.

    Raises:
        BadInputError: If the split has no images.
    """
    if split is None and not dataset.has_splits:
        logger.warning(
            "%s has no splits, so all its images are scored; a model trained on it has seen them",
            dataset.name,
        )
        return "all", replace(dataset, test=dataset.train)
    if split in (None, "test"):
        return "test", dataset
    images = split_training_validation(dataset)[split == "validation"]
    if not images:
        raise BadInputError(f"{dataset.name} has no {split} images")
    return split, replace(dataset, test=images)


def _find_test_duplicates(dataset: Dataset) -> set[LabelledImage]:
    if not dataset.test:
        return set()
    # Only files of equal size can be equal, so most files are never read.
    train, test = (
        {image: image.path.stat().st_size for image in images}
        for images in (dataset.train + dataset.validation, dataset.test)
    )
    sizes = set(train.values()) & set(test.values())
    digests = {_compute_digest(image) for image, size in test.items() if size in sizes}
    return {i for i, size in train.items() if size in sizes and _compute_digest(i) in digests}


def _parse_tile_bounds(image: LabelledImage) -> Floats:
    """Return the tile's bounds in its scene, from an HRSID file name; otherwise an empty box."""
    match = re.fullmatch(r"P\d+_(\d+)_(\d+)_(\d+)_(\d+)", image.path.stem)
    return np.array(match.group(3, 1, 4, 2) if match else [0] * 4, float)


def _compute_digest(image: LabelledImage) -> str:
    return hashlib.sha256(image.path.read_bytes()).hexdigest()


def _is_selected(name: str, one_in: int) -> bool:
    return zlib.crc32(name.encode()) % one_in == 0
