"""Non-maximum suppression (NMS) within a window, and merging of boxes across tile boundaries."""

from dataclasses import replace

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Bools, Ints
from sarship.core.boxes import BoxSet

#: `BoxSet` attributes: the window in which each box was detected, and its core. The core
#: identifies it, since two tiles can select the same window.
WINDOW_XYXY, CORE_XYXY = "window_xyxy", "core_xyxy"
#: A `BoxSet` attribute for boxes of several windows, each in its own window's pixels. NMS then
#: treats each window separately.
WINDOW_INDEX = "window_index"
#: A box within this distance of its window's edge may be truncated.
EDGE_PX = 3
_WEIGHTED_IOU, _GREEDY_IOU, _SAME_SHIP_IOU = 0.4, 0.5, 0.25


def apply_weighted_nms(box_set: BoxSet) -> BoxSet:
    """Return each cluster's score-weighted mean box with its highest score, by descending score.

    This is the first paper's rule. Boxes with the same `CORE_XYXY` are never merged.
    """
    ranked, parents = _cluster_boxes(box_set, _WEIGHTED_IOU)
    is_kept = parents == np.arange(len(ranked))
    weights = np.maximum(ranked.scores, 1e-9).astype(np.float64)
    sums = np.zeros(ranked.xyxy.shape)
    np.add.at(sums, parents, ranked.xyxy * weights[:, None])
    xyxy = sums[is_kept] / np.bincount(parents, weights, len(ranked))[is_kept, None]
    return replace(ranked[is_kept], xyxy=xyxy)


def apply_greedy_nms(box_set: BoxSet) -> BoxSet:
    """Return each cluster's highest-scoring box, by descending score (the second paper's rule)."""
    ranked, parents = _cluster_boxes(box_set, _GREEDY_IOU)
    return ranked[parents == np.arange(len(ranked))]


def _cluster_boxes(box_set: BoxSet, min_iou: float) -> tuple[BoxSet, Ints]:
    """Return the boxes by descending score, and the index of the box that suppresses each.

    A box that is not suppressed is its own parent.
    """
    ranked = box_set[np.argsort(-box_set.scores, kind="stable")]
    parents = list(range(len(ranked)))
    if len(ranked) > 1:
        xyxy = ranked.xyxy
        if (indices := ranked.attributes.get(WINDOW_INDEX)) is not None:
            xyxy = xyxy + indices[:, None] * np.ceil(xyxy.max())  # so that no windows overlap
        better, worse = boxes.find_overlapping_pairs(xyxy)
        is_match = boxes.compute_iou(xyxy[better], xyxy[worse]) > min_iou
        if (cores := ranked.attributes.get(CORE_XYXY)) is not None:
            is_match &= (cores[better] != cores[worse]).any(axis=1)
        for i, j in zip(better[is_match].tolist(), worse[is_match].tolist(), strict=True):
            if parents[i] == i and parents[j] == j:
                parents[j] = i
    return ranked, np.array(parents, int)


def merge_across_windows(box_set: BoxSet, height: int, width: int) -> BoxSet:
    """Return one box per ship, by descending score, from scene-pixel boxes with both attributes.

    A box that touches its window's edge is truncated. It is replaced by a complete box of the same
    ship from another window; if there is none, the ship's truncated boxes are joined.
    """
    if not len(box_set):
        return BoxSet()
    windows = box_set.attributes[WINDOW_XYXY]
    truncated_sides = np.abs(box_set.xyxy - windows) < EDGE_PX
    truncated_sides &= windows != (0, 0, width, height)
    xyxy, scores = box_set.xyxy.copy(), box_set.scores.copy()
    is_kept = np.ones(len(xyxy), bool)
    for group in _find_components(_link_truncated_boxes(box_set, truncated_sides)):
        is_kept[group] = ~truncated_sides[group].any(axis=1)
        if is_kept[group].any():
            index = max((i for i in group if is_kept[i]), key=lambda i: scores[i])
        else:
            index = group[0]
            xyxy[index], is_kept[index] = boxes.compute_enclosing_box(xyxy[group]), True
        scores[index] = scores[group].max()  # whichever window scored the ship highest
    merged = apply_weighted_nms(replace(box_set, xyxy=xyxy, scores=scores)[is_kept])
    return BoxSet(merged.xyxy, merged.scores)


def _link_truncated_boxes(box_set: BoxSet, truncated_sides: Bools) -> list[tuple[int, int]]:
    """Link each truncated box to the best match in each other window, within their overlap."""
    windows, scores = box_set.attributes[WINDOW_XYXY], box_set.scores
    cores = box_set.attributes[CORE_XYXY]
    # Truncated sides are extended, so that boxes meet even if their windows do not overlap.
    extended = boxes.pad_boxes(box_set.xyxy, truncated_sides * 2 * EDGE_PX)
    first, second = boxes.find_overlapping_pairs(extended)
    source, target = np.concatenate([first, second]), np.concatenate([second, first])
    is_pair = truncated_sides[source].any(axis=1) & (cores[source] != cores[target]).any(axis=1)
    source, target = source[is_pair], target[is_pair]
    overlap = boxes.pad_boxes(boxes.intersect_boxes(windows[source], windows[target]), EDGE_PX)
    iou = boxes.compute_iou(
        *(boxes.intersect_boxes(extended[i], overlap) for i in (source, target))
    )
    best: dict[tuple[int, bytes], tuple[int, int]] = {}
    for k in np.argsort(iou * np.sqrt(scores[target])):
        if iou[k] > _SAME_SHIP_IOU and scores[target[k]] > scores[source[k]] / 4:
            best[source[k], cores[target[k]].tobytes()] = (int(source[k]), int(target[k]))
    # Links between truncated boxes must be mutual, or a low-scoring box could bridge two ships.
    links = set(best.values())
    return [(i, j) for i, j in links if (j, i) in links or not truncated_sides[j].any()]


def _find_components(links: list[tuple[int, int]]) -> list[list[int]]:
    """Return the connected components of a graph. SciPy's would add its import to start-up."""
    components: dict[int, list[int]] = {}
    for i, j in links:
        component, absorbed = components.setdefault(i, [i]), components.setdefault(j, [j])
        if component is not absorbed:
            component += absorbed
            components.update(dict.fromkeys(absorbed, component))
    return list({id(component): sorted(component) for component in components.values()}.values())
