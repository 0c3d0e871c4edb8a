"""COCO results files: which image each entry is on, and whether its class is a ship class."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sarship.core.errors import BadInputError, MissingInputError
from sarship.core.progress import logger
from sarship.datasets.annotations import Box, select_ship_classes
from sarship.datasets.dataset import LabelledImage
from sarship.datasets.files import DatasetFile, ImageIndex, open_json
from sarship.datasets.json_labels import parse_bbox, parse_categories

type Entry = dict[str, Any]


class Prediction(NamedTuple):
    image: LabelledImage
    xyxy: Box
    score: float


def read_predictions(
    path: Path, images: Sequence[LabelledImage], is_ship_class: dict[int, bool]
) -> list[Prediction]:
    """Return the ship predictions of a COCO results list, or of a COCO file with scores.

    Raises:
        MissingInputError: If `path` does not exist.
        BadInputError: If it is invalid, or names an image that is not among `images`.
    """
    if not path.is_file():
        raise MissingInputError(f"{path} does not exist; give a COCO results file")
    with open_json(path, "COCO") as document:
        if not isinstance(document, dict):
            document = {"annotations": document}
        entries = _select_ship_entries(document, is_ship_class, path)
        predictions = [
            Prediction(image, parse_bbox(entry), float(entry["score"]))
            for entry, image in zip(
                entries, _match_images(entries, document, images, path), strict=True
            )
        ]
    for _, xyxy, score in predictions:
        if not all(map(math.isfinite, (*xyxy, score))):
            raise BadInputError(f"{path} has a box or score that is not finite: {xyxy}, {score}")
    return predictions


def _select_ship_entries(
    document: dict[str, Any], is_ship_class: dict[int, bool], path: Path
) -> list[Entry]:
    entries = [
        entry
        for entry in document["annotations"]
        if (entry.get("attributes") or {}).get("label", "ship") == "ship"  # sarship's own
    ]
    class_ids = {int(entry.get("category_id") or 0) for entry in entries}
    if names := parse_categories(document):
        ship_names = select_ship_classes(names.values(), names.values())
        is_ship_class = {class_id: name in ship_names for class_id, name in names.items()}
    elif len(class_ids) <= 1:  # tools number a single class 0 or 1, whatever the dataset does
        return entries
    elif "file_name" in entries[0]:  # Ultralytics numbers the classes from 1
        is_ship_class = dict(enumerate((is_ship_class[i] for i in sorted(is_ship_class)), 1))
    if unknown_ids := class_ids - is_ship_class.keys():
        raise BadInputError(
            f"{path} has several classes, and category_id {min(unknown_ids)} has no name; "
            'keep only the ships, or give a COCO file with "categories"'
        )
    return [entry for entry in entries if is_ship_class[int(entry.get("category_id") or 0)]]


def _match_images(
    entries: Sequence[Entry], document: dict[str, Any], images: Sequence[LabelledImage], path: Path
) -> list[LabelledImage]:
    """Match by file name where one is given, since tools number images in their own ways."""
    listed_names = {
        str(entry["id"]): entry.get("source") or entry.get("file_name")
        for entry in document.get("images", ())
    }
    keys = [
        (
            entry.get("file_name") or listed_names.get(str(entry["image_id"])),
            str(entry.get("image_id")),
        )
        for entry in entries
    ]
    by_id = _select_id_scheme({image_id for name, image_id in keys if not name}, images, path)
    by_path = {image.path: image for image in images}
    index = ImageIndex(
        DatasetFile(p, tuple(map(str.lower, p.parts[:-1])), p.stem, p.suffix.lower())
        for p in by_path
    )
    matches = {}
    for name, image_id in dict.fromkeys(keys):
        if not name and image_id in by_id:
            matches[name, image_id] = by_id[image_id]
        elif file := index.find_image(name or image_id, None, path):
            matches[name, image_id] = by_path[file.path]
        else:
            raise BadInputError(f"{path} names image {name or image_id}, which is not in the split")
    return [matches[key] for key in keys]


def _select_id_scheme(
    image_ids: set[str], images: Sequence[LabelledImage], path: Path
) -> dict[str, LabelledImage]:
    """Return the images by COCO id, or by numeric file stem if only that fits `image_ids`."""
    by_id = {image.coco_id: image for image in images if image.coco_id}
    by_stem = {str(int(i.path.stem)): i for i in images if i.path.stem.isdecimal()}
    if not by_id or (not image_ids <= by_id.keys() and image_ids <= by_stem.keys()):
        return by_stem
    if image_ids <= by_stem.keys() and any(by_id[key] is not by_stem[key] for key in image_ids):
        logger.warning(
            "%s: each image_id is both a COCO id and another image's file name; using the ids. "
            "Add file_name to the entries to match by name",
            path,
        )
    return by_id
