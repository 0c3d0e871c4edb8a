"""JSON label files: COCO, as HRSID, SARDet-100K and CVAT write it, and Label Studio's tasks."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np

from sarship.core.errors import BadInputError
from sarship.core.progress import logger
from sarship.datasets.annotations import (
    Annotation,
    Box,
    ImageRecord,
    Labels,
    compute_envelope,
    rotate_box,
)
from sarship.datasets.files import (
    IMAGE_SUFFIXES,
    DatasetFile,
    ImageIndex,
    Split,
    open_json,
    parse_split,
)

# Subsets of a split, and MS COCO's other tasks.
_SKIPPED_NAMES = ("shore", "captions", "keypoints")


def read_json_labels(files: Sequence[DatasetFile], index: ImageIndex) -> Labels:
    """Read those of `files` that hold labels. If any names a split, only those that do."""
    files = [file for file in files if not any(s in file.stem.lower() for s in _SKIPPED_NAMES)]
    if any(_get_split(file) == "train" and "trainval" not in file.stem for file in files):
        files = [file for file in files if "trainval" not in file.stem]
    labels = Labels([])
    for file in sorted(files, key=lambda file: not _get_split(file)):
        split = _get_split(file)
        if not split and labels.records and labels.records[0].split:
            logger.info("Skipping %s, whose name has no single split", file.path)
            continue
        with open_json(file.path, "COCO or Label Studio JSON") as document:
            if isinstance(document, list):
                labels.records += _read_tasks(document, file, split, index)
            elif "images" in document or "annotations" in document:
                class_names = parse_categories(document)
                labels.class_names |= class_names
                labels.records += _read_coco(document, class_names, file, split, index)
    return labels


def _get_split(file: DatasetFile) -> Split | None:
    return parse_split(file.stem) or file.split


def parse_categories(document: dict[str, Any]) -> dict[int, str]:
    return {
        int(entry["id"]): str(entry.get("name", "")) for entry in document.get("categories", ())
    }


def parse_bbox(entry: dict[str, Any]) -> Box:
    """Return a COCO entry's `bbox` as xyxy, or else the envelope of its polygons."""
    if not entry.get("bbox") and isinstance(polygons := entry.get("segmentation"), list):
        return compute_envelope(np.concatenate(polygons))
    x, y, width, height = map(float, entry["bbox"])
    angle_deg = (entry.get("attributes") or {}).get("rotation", 0)  # CVAT's
    return rotate_box((x, y, x + width, y + height), float(angle_deg))


def _read_coco(
    document: dict[str, Any],
    class_names: dict[int, str],
    file: DatasetFile,
    split: Split | None,
    index: ImageIndex,
) -> list[ImageRecord]:
    records: dict[str, ImageRecord] = {}
    for entry in document["images"]:
        image_id, name = str(entry["id"]), str(entry["file_name"])
        if image_id in records:
            raise BadInputError(f"{file.path} gives two images the id {image_id}")
        image = index.get_image(name, split, file.path)
        source, scene = f"{file.path}, image {name}", entry.get("sarship_scene")
        records[image_id] = ImageRecord(image, source, [], split or image.split, image_id, scene)
    for entry in document["annotations"]:
        if (image_id := str(entry["image_id"])) not in records:
            raise BadInputError(
                f"{file.path} has a box on image {image_id}, which it does not list"
            )
        class_id = entry.get("category_id")
        name = "" if class_id is None else class_names.get(int(class_id), str(class_id))
        is_crowd = bool(int(entry.get("iscrowd") or 0))
        records[image_id].annotations.append(Annotation(name, parse_bbox(entry), is_crowd))
    return list(records.values())


def _read_tasks(
    tasks: list[Any], file: DatasetFile, split: Split | None, index: ImageIndex
) -> Iterator[ImageRecord]:
    """Read Label Studio's JSON or JSON-MIN export. Any other list, such as results, is skipped."""
    for task in tasks:
        if not isinstance(task, dict) or not ("data" in task or "annotation_id" in task):
            return
        if (regions := _get_regions(task)) is None:
            continue
        urls = (unquote(str(value)) for value in task.get("data", task).values())
        url = next((url for url in urls if url.lower().endswith(IMAGE_SUFFIXES)), None)
        if url is None:
            raise BadInputError(f"{file.path}: task {task.get('id')} names no image file")
        image = index.get_image(url.rpartition("?d=")[2], split, file.path)
        source = f"{file.path}, task {task.get('id')}"
        annotations = [_parse_region(region, source) for region in regions]
        yield ImageRecord(image, source, annotations, split or image.split)


def _get_regions(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the regions of the ground-truth or latest annotation; None if there is neither."""
    if "data" not in task:
        regions = [item for value in task.values() if isinstance(value, list) for item in value]
    else:
        submitted = [item for item in task.get("annotations", ()) if not item.get("was_cancelled")]
        if not submitted:
            return None
        selected = max(reversed(submitted), key=lambda item: bool(item.get("ground_truth")))
        # A region's further attributes are separate results with the same id.
        by_id: dict[object, dict[str, Any]] = {}
        for position, result in enumerate(selected["result"]):
            by_id.setdefault(result.get("id", position), {}).update(
                result | result.get("value", {})
            )
        regions = list(by_id.values())
    return [region for region in regions if isinstance(region, dict) and "original_width" in region]


def _parse_region(region: dict[str, Any], source: str) -> Annotation:
    names = region.get("rectanglelabels") or region.get("polygonlabels") or region.get("labels")
    name = str(names[0]) if names else ""
    px_per_percent = np.array([region["original_width"], region["original_height"]], float) / 100
    if "points" in region:
        return Annotation(
            name, compute_envelope(np.array(region["points"], float) * px_per_percent)
        )
    if "height" not in region:
        raise BadInputError(f"{source} has a region that is neither a rectangle nor a polygon")
    percent = [[region["x"], region["y"]], [region["width"], region["height"]]]
    (x, y), (width, height) = (np.array(percent, float) * px_per_percent).tolist()
    angle_deg = float(region.get("rotation") or 0)
    return Annotation(name, rotate_box((x, y, x + width, y + height), angle_deg, (x, y)))
