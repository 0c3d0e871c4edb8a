"""Axis-aligned boxes, as rows of (x_min, y_min, x_max, y_max): the container and the geometry."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sarship.core.arrays import Array, Bools, Floats, Ints

_OUTWARD_SIGNS = np.array([-1, -1, 1, 1])
_MAX_BRUTE_FORCE_BOXES = 48  # up to this count, comparing all pairs is faster than a grid


@dataclass(frozen=True, eq=False, init=False)
class BoxSet:
    """Predictions or annotations, stored by column. Every column has one row per box.

    Args:
        xyxy: Coordinates in pixels, of shape (N, 4). An empty sequence gives an empty set.
        scores: Confidence scores. The default is 1, as for annotations.
        class_ids: Class indices. The default is 0, a ship.
        attributes: Further columns, by name.

    Raises:
        ValueError: If the columns differ in length.
    """

    xyxy: Floats
    scores: Floats
    class_ids: Ints
    attributes: Mapping[str, Array] = field(repr=False)

    def __init__(
        self,
        xyxy: ArrayLike = (),
        scores: ArrayLike | None = None,
        class_ids: ArrayLike | None = None,
        attributes: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        xyxy = np.reshape(xyxy, (-1, 4))
        columns = {
            "xyxy": xyxy if xyxy.dtype.kind == "f" else xyxy.astype(float),
            "scores": np.ones(len(xyxy)) if scores is None else np.asarray(scores),
            "class_ids": np.zeros(len(xyxy), int) if class_ids is None else np.asarray(class_ids),
        }
        extra_columns = {name: np.asarray(column) for name, column in (attributes or {}).items()}
        for name, column in (columns | extra_columns).items():
            if len(column) != len(xyxy):
                raise ValueError(f"{name} has {len(column)} rows, expected {len(xyxy)}")
        vars(self).update(columns, attributes=extra_columns)

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, index: Bools | Ints | slice | list[int]) -> Self:
        """Select boxes by a mask, an index array or a slice."""
        attributes = {name: column[index] for name, column in self.attributes.items()}
        return type(self)(self.xyxy[index], self.scores[index], self.class_ids[index], attributes)

    @classmethod
    def concatenate_sets(cls, box_sets: Iterable[Self]) -> Self:
        """Concatenate sets in order. All non-empty sets must have the same attribute names."""
        parts = [part for part in box_sets if len(part)]
        if not parts:
            return cls()
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
            {
                name: np.concatenate([part.attributes[name] for part in parts])
                for name in parts[0].attributes
            },
        )


def create_empty_boxes() -> Floats:
    return np.zeros((0, 4))


def get_sizes_wh(xyxy: Array) -> Floats:
    return xyxy[..., 2:] - xyxy[..., :2]


def get_centres_xy(xyxy: Array) -> Floats:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def compute_areas(xyxy: Array) -> Floats:
    return _multiply_sides(get_sizes_wh(xyxy))


def clip_boxes(xyxy: Array, height: ArrayLike, width: ArrayLike) -> Floats:
    """`height` and `width` are scalars, or have a value for each box."""
    return np.clip(xyxy, 0, np.transpose([width, height, width, height]))


def pad_boxes(xyxy: ArrayLike, margin_px: ArrayLike) -> Floats:
    """Move each side outward. `margin_px` is a scalar, or broadcasts against the four sides."""
    return np.add(xyxy, np.asarray(margin_px) * _OUTWARD_SIGNS)


def round_boxes_outward(xyxy: ArrayLike) -> Ints:
    """Return the smallest integer boxes that contain `xyxy`."""
    return np.ceil(np.asarray(xyxy) * _OUTWARD_SIGNS).astype(int) * _OUTWARD_SIGNS


def compute_enclosing_box(xyxy: Array) -> Floats:
    return (xyxy * _OUTWARD_SIGNS).max(axis=0) * _OUTWARD_SIGNS


def intersect_boxes(a_xyxy: Array, b_xyxy: Array) -> Floats:
    """Return the common box, whose size is negative for disjoint boxes. Leading axes broadcast."""
    return np.minimum(a_xyxy * _OUTWARD_SIGNS, b_xyxy * _OUTWARD_SIGNS) * _OUTWARD_SIGNS


def compute_intersections(a_xyxy: Array, b_xyxy: Array) -> Floats:
    """Return the intersection area. Leading axes broadcast."""
    low = np.maximum(a_xyxy[..., :2], b_xyxy[..., :2])
    high = np.minimum(a_xyxy[..., 2:], b_xyxy[..., 2:])
    return _multiply_sides(high - low)


def _multiply_sides(sizes_wh: Array) -> Floats:
    sizes_wh = np.maximum(sizes_wh, 0)
    return sizes_wh[..., 0] * sizes_wh[..., 1]  # `prod` is far slower along so short an axis


def compute_iou(a_xyxy: Array, b_xyxy: Array) -> Floats:
    """Return the intersection over union. Leading axes broadcast."""
    shared = compute_intersections(a_xyxy, b_xyxy)
    return shared / np.maximum(compute_areas(a_xyxy) + compute_areas(b_xyxy) - shared, 1e-12)


def find_overlapping_pairs(xyxy: Floats) -> tuple[Ints, Ints]:
    """Return the sorted indices (i, j), i < j, of all pairs of overlapping boxes.

    Only boxes that share a grid cell are compared, so the cost is linear in the number of boxes
    and of overlaps.
    """
    if len(xyxy) <= _MAX_BRUTE_FORCE_BOXES:
        pairs = np.argwhere(np.triu(compute_intersections(xyxy[:, None], xyxy) > 0, 1))
        return pairs[:, 0], pairs[:, 1]
    sides = get_sizes_wh(xyxy).max(axis=1)
    cell_px = max(float(np.sqrt(np.mean(sides**2))), 1.0)
    cells = ((xyxy - np.tile(xyxy[:, :2].min(axis=0), 2)) // cell_px).astype(np.int64)
    column_counts, row_counts = (get_sizes_wh(cells).astype(np.int64) + 1).T
    box, rank = _expand_counts(column_counts * row_counts)
    column = cells[box, 0] + rank % column_counts[box]
    row = cells[box, 1] + rank // column_counts[box]
    key = row * (column.max() + 1) + column
    order = np.argsort(key, kind="stable")
    box, key = box[order], key[order]
    entry, rank = _expand_counts(np.searchsorted(key, key, side="right") - np.arange(len(key)) - 1)
    first, second = box[entry], box[entry + 1 + rank]
    overlaps = compute_intersections(xyxy[first], xyxy[second]) > 0
    return np.divmod(np.unique(first[overlaps] * len(xyxy) + second[overlaps]), len(xyxy))


def _expand_counts(counts: Ints) -> tuple[Ints, Ints]:
    """Counts (2, 3) give indices (0, 0, 1, 1, 1) and ranks (0, 1, 0, 1, 2)."""
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) - (np.cumsum(counts) - counts)[indices]
