"""Text label files, one per image: YOLO's boxes, oriented boxes and polygons, and DOTA's."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sarship.core.errors import BadInputError
from sarship.datasets.annotations import Annotation, Box, compute_envelope
from sarship.datasets.dataset import read_greyscale
from sarship.datasets.files import DatasetFile, read_lines

DOTA_DIRECTORIES = ("labeltxt", "annfiles")

_DOTA_HEADERS = ("imagesource:", "gsd:")
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


def read_yolo_config(files: Sequence[DatasetFile]) -> dict[str, Any]:
    """Return the top-level YAML file with names or splits, `data.yaml` first; or else {}."""
    candidates = [f for f in files if not f.directories and f.suffix in (".yaml", ".yml")]
    for file in sorted(candidates, key=lambda file: file.stem != "data"):
        import yaml

        try:
            config = yaml.safe_load(file.path.read_bytes())
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise BadInputError(f"{file.path} is not valid YAML: {cause}") from None
        if isinstance(config, dict) and any(
            isinstance(config.get(key), str | list | dict) for key in ("names", "train", "val")
        ):
            return config
    return {}


def read_class_names(files: Sequence[DatasetFile], config: dict[str, Any]) -> dict[int, str]:
    """Return the names of YOLO's numeric classes, from `config` or else from a class list."""
    names = config.get("names")
    if not isinstance(names, list | dict):
        paths = (file.path for file in files if file.stem + file.suffix in _CLASS_LISTS)
        names = [line for line in read_lines(path) if line] if (path := next(paths, None)) else []
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(index): str(name) for index, name in pairs if str(index).isdecimal()}


def read_text_file(
    label: DatasetFile, image: Path, class_names: dict[int, str]
) -> list[Annotation]:
    @cache
    def read_size_wh() -> tuple[int, ...]:
        return read_greyscale(image).shape[::-1]

    annotations = []
    for line_number, line in enumerate(read_lines(label.path), 1):
        if not line or line.startswith(("#", *_DOTA_HEADERS)):
            continue
        location, fields = f"{label.path}, line {line_number}", line.split()
        is_dota = len(fields) > 8 and _parse_numbers(fields[8:9]) is None
        if is_dota or set(label.directories) & set(DOTA_DIRECTORIES):
            annotations.append(_parse_dota_line(fields, location))
            continue
        class_id, fractions = _parse_yolo_line(fields, location)
        if class_names and class_id not in class_names:
            raise BadInputError(f"{location}: class {class_id} is not in the dataset's class names")
        left, top, right, bottom = np.multiply(fractions, read_size_wh() * 2).tolist()
        name = class_names.get(class_id, str(class_id))
        annotations.append(Annotation(name, (left, top, right, bottom)))
    return annotations


def _parse_numbers(fields: Sequence[str]) -> list[float] | None:
    try:
        return [float(field) for field in fields]
    except ValueError:
        return None


def _parse_dota_line(fields: Sequence[str], location: str) -> Annotation:
    vertices = _parse_numbers(fields[:8])
    if vertices is None or len(fields) < 9:
        raise BadInputError(f"{location}: expected x1 y1 x2 y2 x3 y3 x4 y4 and a class")
    has_difficulty = len(fields) > 9 and fields[-1].isdecimal()
    return Annotation(
        " ".join(fields[8 : -1 if has_difficulty else None]), compute_envelope(vertices)
    )


def _parse_yolo_line(fields: Sequence[str], location: str) -> tuple[int, Box]:
    """Return the class, and xyxy as fractions of the image's width and height."""
    class_id, *values = _parse_numbers(fields) or [0]
    if len(values) < 4 or len(values) % 2 or not class_id.is_integer():
        raise BadInputError(
            f"{location}: expected a class and four numbers, as in 0 0.5 0.5 0.1 0.2, "
            "or a class and a polygon's x y pairs"
        )
    # The corners of an oriented box can lie outside the image.
    low, high = (0, 1.01) if len(values) == 4 else (-0.5, 1.5)
    if not all(low <= value <= high for value in values):
        raise BadInputError(f"{location}: coordinates must be fractions of the image, from 0 to 1")
    if len(values) > 4:
        return int(class_id), compute_envelope(np.clip(values, 0, 1))
    x, y, width, height = values
    return int(class_id), (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
