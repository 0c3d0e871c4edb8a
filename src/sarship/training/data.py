"""The training and validation data of a run."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sarship.core.errors import BadInputError
from sarship.datasets.backgrounds import read_background
from sarship.datasets.dataset import Dataset, LabelledImage
from sarship.datasets.layouts import open_dataset
from sarship.datasets.opensarship import read_signatures
from sarship.datasets.splits import split_training_validation
from sarship.inference.detector import Detector
from sarship.simulation.targets import TargetSignature
from sarship.training.hard_examples import load_mining_detector, mine_hard_examples
from sarship.training.image_statistics import DatasetStatistics, compute_dataset_statistics

_SIGNATURES_PER_VALIDATION = 12  # the last twelfth, so that a ship's polarisations stay together


@dataclass(frozen=True)
class TrainingData:
    images: list[LabelledImage]
    validation: dict[str, list[LabelledImage]]
    signatures: Sequence[TargetSignature]
    validation_signatures: Sequence[TargetSignature]
    backgrounds: Sequence[LabelledImage]
    #: The model whose errors on `images` are oversampled.
    mining_detector: Detector | None = None

    @cached_property
    def statistics(self) -> list[DatasetStatistics]:
        images = self.images
        if self.mining_detector:
            images = mine_hard_examples(self.mining_detector, images)
        return compute_dataset_statistics([*images, *self.backgrounds])

    @cached_property
    def crops_per_epoch(self) -> int:
        return sum(len(image.ships) + len(image.negatives) + 1 for image in self.images)

    def compute_summary(self) -> dict[str, Any]:
        """Return a path-independent fingerprint, to verify that a resumed run has the same data."""
        digest = hashlib.sha256()
        for image in self.images:
            digest.update(image.path.name.encode() + image.ships.xyxy.tobytes())
        return {
            "datasets": list(self.validation),
            "images": len(self.images),
            "ships": sum(len(image.ships.xyxy) for image in self.images),
            "echoes": len(self.signatures),
            "backgrounds": len(self.backgrounds),
            "labels_sha256": digest.hexdigest(),
        }


def load_training_data(
    datasets: Sequence[Path],
    *,
    by_scene: bool = False,
    validation_datasets: Sequence[Path] = (),
    mining_model: str | None = None,
    signatures: Sequence[Path] = (),
    backgrounds: Sequence[Path] = (),
) -> TrainingData:
    """Open `datasets` for training, and `validation_datasets` for validation only.

    `signatures` are OpenSARShip GRD archives, and `backgrounds` unlabelled images of sea.
    """
    detector = load_mining_detector(mining_model) if mining_model else None
    opened = [open_dataset(root, by_scene=by_scene) for root in datasets]
    loaded = [signature for path in signatures for signature in read_signatures(path)]
    data = build_training_data(opened, loaded, [read_background(path) for path in backgrounds])
    # Their test splits are left alone, since validation selects the threshold.
    extra = {each.name: each.train for each in map(open_dataset, validation_datasets)}
    return replace(data, validation=data.validation | extra, mining_detector=detector)


def build_training_data(
    datasets: Sequence[Dataset],
    signatures: Sequence[TargetSignature] = (),
    backgrounds: Sequence[LabelledImage] = (),
) -> TrainingData:
    images = []
    validation: dict[str, list[LabelledImage]] = defaultdict(list)
    for dataset in datasets:
        training, held_out = split_training_validation(dataset)
        if not training:
            raise BadInputError(f"{dataset.name} has no training images; check its train split")
        images += training
        validation[dataset.name] += held_out
    split_index = len(signatures) - len(signatures) // _SIGNATURES_PER_VALIDATION
    return TrainingData(
        images, dict(validation), signatures[:split_index], signatures[split_index:], backgrounds
    )
