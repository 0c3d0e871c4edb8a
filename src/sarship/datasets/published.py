"""The conventions of the published datasets: SSDD, HRSID, LS-SSDD and DSSDD."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sarship.core.delimited_text import find_columns, find_header, split_line
from sarship.core.errors import BadInputError
from sarship.datasets.annotations import ImageRecord
from sarship.datasets.dataset import Dataset, read_greyscale
from sarship.datasets.files import IMAGE_SUFFIXES, DatasetFile, ImageIndex, read_lines

#: Of the training scenes, two that have inshore as well as offshore ships.
LS_SSDD_VALIDATION_SCENES = ("06", "09")
#: The scene, row and column of a tile; rows and columns count from 1.
LS_SSDD_TILE_NAME = re.compile(r"(\d\d)_(\d+)_(\d+)")

# Subdirectories of the official downloads that hold axis-aligned boxes.
_SSDD_SUBDIRECTORIES = ("Official-SSDD-OPEN/BBox_SSDD/voc_style", "BBox_SSDD/voc_style")
_SUBDIRECTORIES = (*_SSDD_SUBDIRECTORIES, "voc_style", "HRSID_JPG", "LS-SSDD-v1.0-OPEN")
_HRSID_SCENE = re.compile(r"P\d{4}(?=_)")
_LS_SSDD_TILE_SIZE_M = 8000  # 800 px of 10 m, but copies are often resized
_DSSDD_PIXEL_SIZE_M = 200 / 12  # nominal, for a match radius of 12 px
_DSSDD_SOURCE_SUFFIX = b"_Cal_deb_mat_ML_RGB</folder>"
_IMAGE_COLUMN, _SCENE_COLUMN = "image filename", "scene"


def find_dataset_directory(root: Path) -> Path:
    return next(filter(Path.is_dir, map(root.joinpath, _SUBDIRECTORIES)), root)


def is_ls_ssdd(files: Sequence[DatasetFile]) -> bool:
    return any(file.directories[:1] == ("annotations_sub",) for file in files)


def select_ls_ssdd_files(
    files: Sequence[DatasetFile], root: Path, *, whole_scenes: bool
) -> list[DatasetFile]:
    """Keep either the tiles or the scenes, in the directories of a plain VOC dataset."""
    selected: dict[object, DatasetFile] = {}
    for file in files:
        top = file.directories[0] if file.directories else ""
        plain_name, separator, _ = top.partition("_sub")
        if plain_name not in ("annotations", "jpegimages"):
            selected[file.path] = file
        elif bool(separator) != whole_scenes:  # the download has each tile in two directories
            selected[file.stem, file.suffix] = file._replace(directories=(plain_name,))
    if whole_scenes and not any(file.suffix in IMAGE_SUFFIXES for file in selected.values()):
        raise BadInputError(f"{root} has tiles only; tools/join_tiles.py joins them into scenes")
    return list(selected.values())


def assign_scenes(
    records: Sequence[ImageRecord],
    files: Sequence[DatasetFile],
    is_ls_ssdd: bool,
    *,
    whole_scenes: bool,
) -> None:
    """Set each record's scene from `scenes.csv`, or else from its file name."""
    table = next(
        (f.path for f in files if (f.directories, f.path.name) == ((), "scenes.csv")), None
    )
    scenes = _read_scene_table(table, ImageIndex(r.image for r in records)) if table else {}
    for record in records:
        stem = record.image.stem
        if whole_scenes:
            record.scene = stem
        elif record.image in scenes:
            record.scene = scenes[record.image]
        elif is_ls_ssdd and (match := LS_SSDD_TILE_NAME.fullmatch(stem)):
            record.scene = match[1]
        elif record.coco_id and (match := _HRSID_SCENE.match(stem)):
            record.scene = match[0]


def _read_scene_table(path: Path, index: ImageIndex) -> dict[DatasetFile, str]:
    lines = read_lines(path)
    if (header := find_header(lines, _IMAGE_COLUMN, _SCENE_COLUMN)) is None:
        raise BadInputError(f"{path} needs the columns image and scene")
    columns = [
        find_columns(header.column_names, name)[0] for name in (_IMAGE_COLUMN, _SCENE_COLUMN)
    ]
    scenes = {}
    for line in lines[header.line_index + 1 :]:
        cells = split_line(line, header.delimiter) + [""] * len(header.column_names)
        name, scene = (cells[column].strip() for column in columns)
        if name and scene:
            scenes[index.get_image(name, None, path)] = scene
    return scenes


def apply_conventions(
    dataset: Dataset, files: Sequence[DatasetFile], is_ls_ssdd: bool, *, whole_scenes: bool
) -> Dataset:
    """Set the pixel size of LS-SSDD and DSSDD, and the validation scenes of LS-SSDD."""
    images = dataset.train + dataset.test
    if is_ls_ssdd and images:
        tile_px = 800 if whole_scenes else len(read_greyscale(images[0].path))
        held_out = [image for image in dataset.train if image.scene in LS_SSDD_VALIDATION_SCENES]
        validation = dataset.validation or held_out
        return replace(dataset, validation=validation, pixel_size_m=_LS_SSDD_TILE_SIZE_M / tile_px)
    if any(image.scene and "_SLC_" in image.scene for image in images[:1]) and any(
        _DSSDD_SOURCE_SUFFIX in file.path.read_bytes() for file in files if file.suffix == ".xml"
    ):
        return replace(dataset, pixel_size_m=_DSSDD_PIXEL_SIZE_M)
    return dataset
