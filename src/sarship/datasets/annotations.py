"""Annotations as any label format gives them, and the selection of the ships among them."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sarship.core.boxes import BoxSet
from sarship.core.errors import BadInputError
from sarship.core.progress import logger
from sarship.datasets.dataset import NO_BOXES, LabelledImage
from sarship.datasets.files import DatasetFile, Split

type Box = tuple[float, float, float, float]

#: The labels of sarship's own results that are not ships. They are hard negatives.
NEGATIVE_CLASSES = ("rejected", "ghost", "fixed")

# Class names are matched as lower-case words that are separated by spaces.
_GENERIC_SHIP = re.compile("(ship|vessel|boat)s?|船|船只|船舶|舰船")
_NEGATED_SHIP = re.compile(
    r"\b(no[nt]? ?(a )?(ship|vessel|boat)s?|false|ghost|ambiguity|wakes?|cranes?|wreck)\b"
)
_SHIP = re.compile(
    r"\b(\w*(ship|vessel|boat)|cargo|tanker|bulk|bulker|carrier|container|fishing|trawler|tug|tow"
    r"|ferry|passenger|yacht|sailing|barge|dredger|dredging|destroyer|frigate|cruiser|submarine"
    r"|ore oil|law enforce\w*|patrol)s?\b|船|舰"
)
_NON_SHIP = re.compile(
    r"\b(rejected|fixed|background|negative|clutter|noise|aircraft|\w*plane|helicopter|airport|car"
    r"|vehicle|truck|bridge|harbou?r|port|pier|dock|tank|platform|rig|turbine|windmill|buoy|iceberg"
    r"|island|land|reef|building|court|field|diamond|pool|roundabout|spill|slick)s?\b|飞机|油罐|桥"
)


class Annotation(NamedTuple):
    #: Empty where the label has none.
    class_name: str
    xyxy: Box
    is_crowd: bool = False


@dataclass
class ImageRecord:
    """One image and its annotations of every class."""

    image: DatasetFile
    #: Where the annotations are, for error messages.
    source: object
    annotations: list[Annotation]
    split: Split | None
    coco_id: str | None = None
    scene: str | None = None


@dataclass
class Labels:
    """What a label format's reader returns."""

    records: list[ImageRecord]
    #: By numeric class, in formats that have those.
    class_names: dict[int, str] = field(default_factory=dict)


def compute_envelope(points_xy: ArrayLike) -> Box:
    """Return the axis-aligned box of a polygon, given as pairs or as a flat list."""
    points = np.asarray(points_xy, float).reshape(-1, 2)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return left, top, right, bottom


def rotate_box(xyxy: Box, angle_deg: float, pivot_xy: Sequence[float] | None = None) -> Box:
    """Return the envelope of a box rotated clockwise about `pivot_xy`, by default its centre."""
    if not angle_deg:
        return xyxy
    corners = np.array(xyxy)[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    pivot = corners.mean(axis=0) if pivot_xy is None else np.array(pivot_xy)
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    with np.errstate(invalid="ignore"):  # infinite coordinates are reported later
        return compute_envelope((corners - pivot) @ [[cos, sin], [-sin, cos]] + pivot)


def select_ship_classes(names: Iterable[str], used_names: Collection[str]) -> set[str]:
    """Return the ship classes among `names`.

    An unrecognised class is one, unless `used_names` has a generic class such as "ship".
    """

    def split_words(name: str) -> str:
        return " ".join(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()

    has_generic_class = any(_GENERIC_SHIP.fullmatch(split_words(name)) for name in used_names)

    def is_ship(name: str) -> bool:
        words = split_words(name)
        if not name or _SHIP.search(words):
            return not _NEGATED_SHIP.search(words)
        return not (has_generic_class or _NON_SHIP.search(words) or _NEGATED_SHIP.search(words))

    return set(filter(is_ship, names))


def build_images(labels: Labels, dataset_name: str) -> tuple[list[LabelledImage], dict[int, bool]]:
    """Return an image per record, and `Dataset.is_ship_class`. Logs what is left out.

    Raises:
        BadInputError: If a box is inverted or not finite.
    """
    counts = Counter(item.class_name for record in labels.records for item in record.annotations)
    ship_classes = select_ship_classes({*counts, *labels.class_names.values()}, counts)
    other_classes = counts.keys() - ship_classes - set(NEGATIVE_CLASSES)
    if other_classes or len(counts.keys() & ship_classes) > 1:
        logger.warning(
            "%s: classes counted as ships: %s; left out: %s",
            dataset_name,
            *(
                ", ".join(f"{name or 'unnamed'} ({counts[name]})" for name in sorted(names))
                or "none"
                for names in (counts.keys() & ship_classes, other_classes)
            ),
        )
    images, empty_sources = [], []
    for record in labels.records:
        groups: tuple[list[Box], ...] = ([], [], [])
        ships, ignored, negatives = groups
        for name, xyxy, is_crowd in record.annotations:
            if name in other_classes:
                continue
            if not _has_area(xyxy, record.source):
                empty_sources.append(record.source)
            elif name in ship_classes:
                (ignored if is_crowd else ships).append(xyxy)
            else:
                negatives.append(xyxy)
        ship_set, *other_sets = (BoxSet(group) if group else NO_BOXES for group in groups)
        images.append(
            LabelledImage(record.image.path, ship_set, record.scene, record.coco_id, *other_sets)
        )
    if empty_sources:
        logger.warning(
            "Dropped boxes without area: %d, the first in %s", len(empty_sources), empty_sources[0]
        )
    return images, {index: name in ship_classes for index, name in labels.class_names.items()}


def _has_area(xyxy: Box, source: object) -> bool:
    left, top, right, bottom = xyxy
    if not all(map(math.isfinite, xyxy)) or right < left or bottom < top:
        raise BadInputError(
            f"{source}: the box (x_min, y_min, x_max, y_max) = {xyxy} is inverted or not finite"
        )
    return right > left and bottom > top
