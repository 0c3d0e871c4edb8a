"""The network detector's cascade and fusion of bands, with stages whose outputs are known."""

import numpy as np
import pytest

from sarship.inference.detector import NetworkDetector
from sarship.inference.model_config import NetworkConfig
from sarship.readers.radiometry import CALIBRATED_RADIOMETRY, UINT8_RADIOMETRY

SHIP, BOAT = [10, 10, 30, 20], [50, 50, 56, 56]
SEA = np.ones((80, 100), np.float32)


def fuse_with_half(first_scores):
    return np.sqrt(np.multiply(first_scores, 0.5))


def draw_ship(score):
    """Return a window whose log contrast on SHIP is `score`."""
    amplitude = SEA.copy()
    amplitude[10:20, 10:30] = 2 * np.exp(score) - 1
    return amplitude


def build_detector(rows, offsets=(0, 0, 0, 0), *, foveated_roi=True, presence=0.5):
    """The first stage returns `rows`. If `presence` is None, it is the RoI's central value."""
    roi_counts = []

    def run_second_stage(rois, sizes_wh):
        roi_counts.append(len(rois))
        probability = np.full(len(rois), presence) if presence else rois[:, 0, 32, 32]
        logits = np.log(probability + 1e-9) - np.log(1 - probability)
        return np.column_stack([np.tile(offsets, (len(rois), 1)), logits])

    config = NetworkConfig(second_stage=True, foveated_roi=foveated_roi)
    predictions = np.array(rows, float)
    detector = NetworkDetector(
        lambda images: np.array([predictions] * len(images)),
        config,
        0.5,
        second_stage=run_second_stage,
    )
    return detector, roi_counts


@pytest.mark.parametrize("radiometry", [CALIBRATED_RADIOMETRY, UINT8_RADIOMETRY])
def test_second_stage_refines_candidates_of_every_size_and_radiometry(radiometry):
    detector, _ = build_detector(
        [[*SHIP, 0.72], [*BOAT, 0.18], [70, 5, 90, 15, 0.02]], (2, 0, 4, -2)
    )
    for detected in detector([SEA, SEA], radiometry):
        np.testing.assert_allclose(detected.xyxy, np.add([SHIP, BOAT], [1.4, 0, 2.8, -1.4]))
        np.testing.assert_allclose(detected.scores, fuse_with_half([0.72, 0.18]))


def test_unfoveated_second_stage_skips_small_boxes_and_calibrated_images():
    detector, _ = build_detector([[*SHIP, 0.72], [*BOAT, 0.18]], foveated_roi=False)
    np.testing.assert_allclose(detector([SEA], UINT8_RADIOMETRY)[0].scores, [0.6, 0.18])
    np.testing.assert_allclose(detector([SEA], CALIBRATED_RADIOMETRY)[0].scores, [0.72, 0.18])


def test_a_truncated_side_stays_on_the_window_edge():
    detector, _ = build_detector([[40, 1, 100, 30, 0.5]], (8, 8, -8, -8))
    np.testing.assert_allclose(detector([SEA], UINT8_RADIOMETRY)[0].xyxy, [[45.6, 1, 100, 24.4]])


def test_windows_of_different_shapes_are_clipped_and_suppressed_separately():
    detector, _ = build_detector([[*SHIP, 0.7], [10, 11, 30, 20, 0.3]])
    detected = detector([SEA, SEA[:, :25], SEA], UINT8_RADIOMETRY)
    np.testing.assert_allclose(
        [box_set.xyxy for box_set in detected], [[[10, 10.3, right, 20]] for right in (30, 25, 30)]
    )


def test_all_batches_are_refined_and_clipped_and_inverted_boxes_dropped():
    corners = 4 + 9.0 * np.argwhere(np.ones((8, 8)))
    rows = np.column_stack([corners, corners + 5, np.full(64, 0.18)])
    (detected,) = build_detector(rows, (-6, 0, 0, 0))[0]([SEA], UINT8_RADIOMETRY)
    np.testing.assert_allclose(detected.scores, fuse_with_half(rows[:, 4]))
    assert detected.xyxy.min() == 0
    assert not build_detector(rows, (30, 0, 0, 0))[0]([SEA], UINT8_RADIOMETRY)[0]


def test_second_stage_probabilities_of_two_bands_are_averaged_without_a_veto():
    detector, _ = build_detector([[*SHIP, 0.5]], presence=None)
    others = [draw_ship(0.01), draw_ship(0.7), SEA * np.nan]
    detected = detector([draw_ship(0.8)] * 3, CALIBRATED_RADIOMETRY, others.__getitem__)
    expected = fuse_with_half([0.8**2.5, 0.75, 0.8])
    np.testing.assert_allclose([box_set.scores[0] for box_set in detected], expected, atol=1e-4)


def test_a_model_without_foveated_roi_averages_first_stage_scores_of_two_bands():
    def run_first_stage(images):
        return np.array([[[*SHIP, image[0, 15, 20]]] for image in images])

    detector = NetworkDetector(run_first_stage, NetworkConfig(), 0.5)
    others = [draw_ship(0.96), SEA, SEA * np.nan]
    detected = detector([draw_ship(0.9)] * 3, CALIBRATED_RADIOMETRY, others.__getitem__)
    np.testing.assert_allclose([b.scores[0] for b in detected], [0.93, 0.9**1.5, 0.9], atol=1e-4)


@pytest.mark.parametrize(
    ("first_score", "presence", "expected_counts"),
    [(0.1, 0.9, []), (0.4, 0.1, [1]), (0.4, 0.8, [1, 1]), (0.8, 0.95, [1]), (0.27, 0.95, [1, 1])],
)
def test_cascade_stops_once_the_outcome_is_decided(first_score, presence, expected_counts):
    detector, roi_counts = build_detector([[*SHIP, first_score]], presence=presence)
    read_indices = []
    detector([SEA], CALIBRATED_RADIOMETRY, lambda index: read_indices.append(index) or SEA, 0.5)
    assert roi_counts == expected_counts
    assert len(read_indices) == (len(expected_counts) == 2)
