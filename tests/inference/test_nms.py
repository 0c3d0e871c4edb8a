import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sarship.core import boxes
from sarship.core.boxes import BoxSet
from sarship.inference.nms import (
    CORE_XYXY,
    WINDOW_XYXY,
    apply_greedy_nms,
    apply_weighted_nms,
    merge_across_windows,
)

# Two windows of a 100 x 180 px scene, which overlap in columns 80 to 100.
LEFT, RIGHT = (0, 0, 100, 100), (80, 0, 180, 100)


def merge_rows(*rows, cores=None):
    """Merge rows of (box, score, window), and return (box, score) pairs."""
    xyxy, scores, windows = zip(*rows, strict=True)
    merged = merge_across_windows(
        BoxSet(xyxy, scores, attributes={WINDOW_XYXY: windows, CORE_XYXY: cores or windows}),
        100,
        180,
    )
    return list(zip(merged.xyxy.round(6).tolist(), merged.scores.tolist(), strict=True))


def test_weighted_nms_averages_boxes_by_score():
    merged = apply_weighted_nms(BoxSet([[2, 0, 12, 10], [0, 0, 10, 10]], [0.3, 0.9]))
    np.testing.assert_allclose(merged.xyxy, [[0.5, 0, 10.5, 10]])
    assert merged.scores.tolist() == [0.9]


def test_a_suppressed_box_does_not_suppress_others():
    chain = BoxSet([[0, 0, 10, 10], [4, 0, 14, 10], [8, 0, 18, 10]], [0.9, 0.8, 0.7])
    merged = apply_weighted_nms(chain)
    assert merged.scores.tolist() == [0.9, 0.7]
    assert merged.xyxy[1].tolist() == pytest.approx([8, 0, 18, 10])


def test_a_box_joins_only_the_highest_scoring_cluster():
    chain = BoxSet([[0, 0, 10, 10], [8, 0, 18, 10], [4, 0, 14, 10]], [0.9, 0.8, 0.3])
    np.testing.assert_allclose(apply_weighted_nms(chain).xyxy, [[1, 0, 11, 10], [8, 0, 18, 10]])


@pytest.mark.parametrize(
    ("apply_nms", "min_iou"), [(apply_weighted_nms, 0.4), (apply_greedy_nms, 0.5)]
)
@given(seed=st.integers(0, 1000), count=st.integers(0, 120))
def test_nms_keeps_the_scores_of_a_naive_implementation(apply_nms, min_iou, seed, count):
    rng = np.random.default_rng(seed)
    corners, scores = rng.uniform(0, 80, (count, 2)), rng.random(count)
    xyxy = np.hstack([corners, corners + rng.uniform(8, 25, (count, 2))])
    expected = []
    for index in np.argsort(-scores):
        if not (boxes.compute_iou(xyxy[expected], xyxy[index]) > min_iou).any():
            expected.append(index)
    assert apply_nms(BoxSet(xyxy, scores)).scores.tolist() == scores[expected].tolist()


def test_overlapping_boxes_merge_only_across_different_windows():
    first, second = [84, 10, 94, 20], [86, 10, 96, 20]
    assert merge_rows((first, 0.5, LEFT), (second, 0.5, RIGHT)) == [([85, 10, 95, 20], 0.5)]
    assert len(merge_rows((first, 0.5, LEFT), (second, 0.5, LEFT))) == 2


def test_a_window_selected_twice_gives_its_ship_once():
    row = ([10, 10, 20, 20], 0.5, LEFT)
    assert merge_rows(row, row, cores=[(0, 0, 15, 50), (15, 0, 50, 50)]) == [row[:2]]


def test_a_complete_box_replaces_a_truncated_one_and_takes_the_higher_score():
    complete, truncated = [85, 10, 130, 20], [85, 10, 99, 20]
    assert merge_rows((truncated, 0.9, LEFT), (complete, 0.6, RIGHT)) == [(complete, 0.9)]


def test_truncated_boxes_are_joined_with_the_higher_score():
    rows = ([40, 10, 100, 20], 0.5, LEFT), ([80, 11, 150, 21], 0.8, RIGHT)
    assert merge_rows(*rows) == [([40, 10, 150, 21], 0.8)]


def test_a_box_on_the_scene_edge_is_not_truncated():
    complete, truncated = [85, 0, 130, 10], [85, 0, 100, 12]
    assert merge_rows((truncated, 0.5, LEFT), (complete, 0.5, RIGHT)) == [(complete, 0.5)]


@pytest.mark.parametrize(
    ("other_xyxy", "other_score"),
    [([85, 10, 130, 20], 0.2), ([85, 18, 130, 28], 0.9)],
    ids=["low score", "low IoU"],
)
def test_a_truncated_box_is_not_replaced_by_a_poor_match(other_xyxy, other_score):
    truncated = [70, 10, 100, 20]
    merged = merge_rows((truncated, 0.9, LEFT), (other_xyxy, other_score, RIGHT))
    assert (truncated, 0.9) in merged
    assert len(merged) == 2


def test_a_low_scoring_truncated_box_does_not_extend_a_joined_ship():
    ship = ([40, 10, 100, 20], 0.9, LEFT), ([80, 10, 150, 20], 0.9, RIGHT)
    merged = merge_rows(*ship, ([80, 12, 100, 35], 0.3, LEFT))
    assert merged[0] == ([40, 10, 150, 20], 0.9)


def test_truncated_boxes_are_joined_across_windows_that_only_touch():
    rows = ([40, 10, 98, 20], 0.5, LEFT), ([101, 10, 150, 20], 0.5, (100, 0, 180, 100))
    assert merge_rows(*rows) == [([40, 10, 150, 20], 0.5)]


def test_a_ship_is_joined_across_a_chain_of_windows():
    windows = [(left, 0, left + 40, 100) for left in range(0, 150, 30)]
    rows = [([max(w[0], 10), 10, min(w[2], 150), 20], 0.5, w) for w in windows]
    assert merge_rows(*rows) == [([10, 10, 150, 20], 0.5)]


def test_a_truncated_box_prefers_the_higher_scoring_of_two_similar_matches():
    rows = ([85, 10, 130, 20], 0.3, RIGHT), ([85, 11, 140, 21], 0.8, RIGHT)
    merged = merge_rows(([85, 10, 100, 20], 0.9, LEFT), *rows)
    assert merged == [([85, 11, 140, 21], 0.9), rows[0][:2]]


def test_a_truncated_box_raises_the_score_of_only_the_best_complete_box():
    complete = ([85, 10, 130, 20], 0.6, RIGHT), ([85, 10, 140, 20], 0.3, (70, 0, 170, 100))
    merged = merge_rows(([85, 10, 100, 20], 0.9, LEFT), *complete)
    assert merged == [([85, 10, 132.5, 20], 0.9)]
