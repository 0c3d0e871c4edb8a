"""Detecting a dataset's layout, and pairing its label files with its images."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from sarship.core.errors import BadInputError, MissingInputError
from sarship.core.progress import logger
from sarship.datasets import published
from sarship.datasets.annotations import ImageRecord, Labels, build_images
from sarship.datasets.dataset import Dataset
from sarship.datasets.files import (
    IMAGE_DIRECTORIES,
    IMAGE_SUFFIXES,
    DatasetFile,
    ImageIndex,
    list_files,
    parse_split,
)
from sarship.datasets.json_labels import read_json_labels
from sarship.datasets.split_lists import SplitLists
from sarship.datasets.splits import report_leaks, split_by_scene
from sarship.datasets.text_labels import (
    DOTA_DIRECTORIES,
    read_class_names,
    read_text_file,
    read_yolo_config,
)
from sarship.datasets.xml_labels import read_cvat_file, read_voc_file

_XML_DIRECTORIES = ("annotations", "labels")
_TEXT_DIRECTORIES = ("labels", *DOTA_DIRECTORIES, "annotations")
_NOT_A_LABEL = re.compile(r"classes|labels|_?readme.*|licen[cs]e|notes|.*\.aux", re.IGNORECASE)
_SPLIT_LIST = re.compile(r"(train|val|test)\w*", re.IGNORECASE)

#: Label files, and the images that they may describe.
type FileGroup = tuple[list[DatasetFile], list[DatasetFile]]


def open_dataset(root: Path, *, by_scene: bool = False, whole_scenes: bool = False) -> Dataset:
    """Read a dataset in a VOC, COCO, YOLO, DOTA, CVAT or Label Studio layout.

    Args:
        root: The unpacked dataset's directory.
        by_scene: Hold out whole scenes as the test split; see `split_by_scene`.
        whole_scenes: Treat each image as a scene, and use LS-SSDD's scenes instead of its tiles.

    Raises:
        MissingInputError: If `root` or a labelled image does not exist.
        BadInputError: If the layout is unknown, or a label is invalid or duplicated.
    """
    if not root.is_dir():
        raise MissingInputError(f"{root} is not a directory; give the unpacked dataset's directory")
    root = root.resolve()
    directory = published.find_dataset_directory(root)
    files = list_files(directory)
    is_ls_ssdd = published.is_ls_ssdd(files)
    if is_ls_ssdd:
        files = published.select_ls_ssdd_files(files, directory, whole_scenes=whole_scenes)
    config = read_yolo_config(files)
    labels = _read_labels(files, config)
    if not labels.records:
        raise BadInputError(
            f"no labels in {directory}: expected Annotations/*.xml (VOC), annotations/*.json "
            "(COCO), labels/ (YOLO), labelTxt/ (DOTA), or a CVAT or Label Studio export"
        )
    _check_duplicates(labels.records)
    published.assign_scenes(labels.records, files, is_ls_ssdd, whole_scenes=whole_scenes)
    images, is_ship_class = build_images(labels, root.name)
    lists = SplitLists(files, labels.records, images, has_tile_names=is_ls_ssdd and whole_scenes)
    dataset = replace(lists.split_images(root.name, config), is_ship_class=is_ship_class)
    dataset = published.apply_conventions(dataset, files, is_ls_ssdd, whole_scenes=whole_scenes)
    dataset = split_by_scene(dataset) if by_scene else dataset
    report_leaks(dataset)
    return dataset


def _read_labels(files: Sequence[DatasetFile], config: dict[str, Any]) -> Labels:
    """Return the labels of the first layout that has any. Dedicated directories come first."""
    json_files = [file for file in files if file.suffix == ".json" and _may_hold_labels(file)]
    coco_files = [
        f for f in json_files if "annotations" in f.directories or f.stem.endswith("coco")
    ]
    cvat_files = [
        f for f in files if (f.directories, f.stem, f.suffix) == ((), "annotations", ".xml")
    ]

    def read_groups(groups: list[FileGroup]) -> Labels:
        return _read_file_groups(groups, read_class_names(files, config) if groups else {})

    readers: tuple[Callable[[], Labels], ...] = (
        lambda: read_groups(_group_by_directory(files, _XML_DIRECTORIES, ".xml")),
        lambda: read_json_labels(coco_files, ImageIndex(files)),
        lambda: read_groups(_group_by_directory(files, _TEXT_DIRECTORIES, ".txt")),
        lambda: read_cvat_file(cvat_files[0], ImageIndex(files)) if cvat_files else Labels([]),
        lambda: read_groups(_group_adjacent(files, ".xml") or _group_adjacent(files, ".txt")),
        lambda: read_json_labels(json_files, ImageIndex(files)),
    )
    return next((labels for read in readers if (labels := read()).records), Labels([]))


def _may_hold_labels(file: DatasetFile) -> bool:
    return len(file.directories) <= 2 and all(
        name == "annotations" or parse_split(name) for name in file.directories
    )


def _group_by_directory(
    files: Sequence[DatasetFile], label_directories: Sequence[str], suffix: str
) -> list[FileGroup]:
    """Group label and image directories that are siblings, at the top or in a split's directory."""
    by_parent: dict[tuple[str, ...], dict[str, list[DatasetFile]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for file in files:
        depth = int(bool(file.directories and parse_split(file.directories[0])))
        if len(file.directories) > depth:
            name = file.directories[depth]
            is_image = name in IMAGE_DIRECTORIES and file.suffix in IMAGE_SUFFIXES
            if is_image or (name in label_directories and _is_label(file, suffix)):
                by_parent[file.directories[:depth]][name].append(file)
    groups: list[FileGroup] = []
    for by_name in by_parent.values():
        labels, images = (
            next((by_name[name] for name in names if name in by_name), [])
            for names in (label_directories, IMAGE_DIRECTORIES)
        )
        groups.append((labels, images))
    return groups if any(labels for labels, _ in groups) else []


def _group_adjacent(files: Sequence[DatasetFile], suffix: str) -> list[FileGroup]:
    """Group the directories in which label files lie beside their images."""
    by_directory: dict[tuple[str, ...], FileGroup] = defaultdict(lambda: ([], []))
    for file in files:
        if file.suffix in IMAGE_SUFFIXES:
            by_directory[file.directories][1].append(file)
        elif _is_label(file, suffix):
            by_directory[file.directories][0].append(file)
    groups, has_pair = [], False
    for directories, (labels, images) in by_directory.items():
        stems = {image.stem for image in images} | {image.path.name for image in images}
        is_paired = any(label.stem in stems for label in labels)
        labels = [f for f in labels if f.stem in stems or not _SPLIT_LIST.fullmatch(f.stem)]
        if is_paired or (directories and labels and images):
            groups.append((labels, images))
        has_pair |= is_paired
    return groups if has_pair else []


def _is_label(file: DatasetFile, suffix: str) -> bool:
    return file.suffix == suffix and not _NOT_A_LABEL.fullmatch(file.stem)


def _read_file_groups(groups: Sequence[FileGroup], class_names: dict[int, str]) -> Labels:
    def read_record(pair: tuple[DatasetFile, DatasetFile | None]) -> ImageRecord:
        image, label = pair
        if label is None:
            return ImageRecord(image, image.path, [], image.split)
        if label.suffix == ".xml":
            annotations = read_voc_file(label.path)
        else:
            annotations = read_text_file(label, image.path, class_names)
        return ImageRecord(image, label.path, annotations, image.split or label.split)

    pairs = [pair for group in groups for pair in _pair_files(*group).items()]
    labelled_splits = {image.split for image, label in pairs if label}
    for split in {image.split for image, _ in pairs} - labelled_splits - {None}:
        logger.warning("Skipping the %s images: none of them has a label file", split)
        pairs = [(image, label) for image, label in pairs if image.split != split]
    if not any(label and label.suffix == ".txt" for _, label in pairs):
        return Labels(list(map(read_record, pairs)))
    with (
        ThreadPoolExecutor() as pool
    ):  # YOLO needs each image's size, and decoding releases the GIL
        return Labels(list(pool.map(read_record, pairs)), class_names)


def _pair_files(
    labels: Sequence[DatasetFile], images: Sequence[DatasetFile]
) -> dict[DatasetFile, DatasetFile | None]:
    """Pair by file stem, since a VOC file's own <filename> is often stale."""
    index = ImageIndex(images)
    pairs: dict[DatasetFile, DatasetFile | None] = dict.fromkeys(images)
    for label in labels:
        image = index.find_image(
            "/".join((*label.directories, label.stem)), label.split, label.path
        )
        if image is None:
            raise MissingInputError(
                f"the label file {label.path} has no image of the same name; rename or remove it"
            )
        if other := pairs[image]:
            raise BadInputError(
                f"{other.path} and {label.path} both label {image.path.name}; remove one"
            )
        pairs[image] = label
    return pairs


def _check_duplicates(records: Sequence[ImageRecord]) -> None:
    first_records: dict[object, ImageRecord] = {}
    for record in records:
        first = first_records.setdefault((record.image.path, record.split), record)
        if first is not record:
            raise BadInputError(
                f"duplicate annotations of one image: {first.source} and {record.source}; "
                "remove one"
            )
