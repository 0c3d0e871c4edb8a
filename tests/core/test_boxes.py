import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sarship.core import boxes
from sarship.core.boxes import BoxSet


def test_iou_of_half_shifted_squares():
    assert boxes.compute_iou(np.array([0, 0, 2, 2]), np.array([1, 0, 3, 2])) == 1 / 3
    assert boxes.compute_iou(np.array([0, 0, 2, 2]), np.array([2, 0, 4, 2])) == 0


@given(st.integers(0, 1000), st.integers(0, 200), st.sampled_from([0.2, 1.5]))
def test_overlapping_pairs_are_those_of_a_full_comparison(seed, count, spread):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-100, 300, (count, 2))
    xyxy = np.hstack([corners, corners + rng.lognormal(2.5, spread, (count, 2))])
    expected = np.argwhere(np.triu(boxes.compute_iou(xyxy[:, None], xyxy) > 0, 1))
    assert np.array_equal(np.column_stack(boxes.find_overlapping_pairs(xyxy)), expected)


def test_comparisons_grow_with_the_boxes_and_not_their_square(monkeypatch):
    pair_counts, compute_intersections = [], boxes.compute_intersections

    def count_pairs(a_xyxy, b_xyxy):
        areas = compute_intersections(a_xyxy, b_xyxy)
        pair_counts.append(areas.size)
        return areas

    monkeypatch.setattr(boxes, "compute_intersections", count_pairs)
    top = 15.0 * np.arange(20_000)  # a single column, the worst case for a sweep along x
    first, _ = boxes.find_overlapping_pairs(np.column_stack([0 * top, top, 0 * top + 20, top + 20]))
    assert len(first) == len(top) - 1
    assert 0 < sum(pair_counts) < 10 * len(top)


def test_padding_rounding_and_enclosing():
    xyxy = np.array([[1.5, 2.0, 4.2, 6.0], [3.0, -1.0, 5.0, 3.0]])
    padded = boxes.round_boxes_outward(boxes.pad_boxes(xyxy[0], (1, 2, 1, 2)))
    assert padded.tolist() == [0, 0, 6, 8]
    assert boxes.compute_enclosing_box(xyxy).tolist() == [1.5, -1, 5, 6]
    assert boxes.intersect_boxes(*xyxy).tolist() == [3, 2, 4.2, 3]


def test_box_set_indexes_and_concatenates_every_column():
    first = BoxSet([[0, 0, 1, 1], [2, 2, 3, 3]], [0.9, 0.2], [0, 1], {"name": ["a", "b"]})
    second = BoxSet([[4, 4, 5, 5]], attributes={"name": ["c"]})
    combined = BoxSet.concatenate_sets([BoxSet(), first, second])
    selected = combined[combined.xyxy[:, 0] > 0]
    assert selected.xyxy.tolist() == [[2, 2, 3, 3], [4, 4, 5, 5]]
    assert selected.scores.tolist() == [0.2, 1]
    assert selected.class_ids.tolist() == [1, 0]
    assert selected.attributes["name"].tolist() == ["b", "c"]
    assert BoxSet.concatenate_sets([]).xyxy.shape == (0, 4)


def test_box_set_rejects_columns_of_another_length():
    with pytest.raises(ValueError, match="scores has 2 rows, expected 1"):
        BoxSet([[0, 0, 1, 1]], [0.5, 0.5])
