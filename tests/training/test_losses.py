import math

import pytest
import torch

from sarship.networks.head import Predictions
from sarship.training.assignment import assign_anchors, compute_iou_and_ciou
from sarship.training.losses import compute_detection_losses, compute_second_stage_loss
from sarship.training.proposals import Proposals

NO_BOXES = torch.zeros(0, 6)


def build_predictions(logit=0.0):
    """One image of 64 px at stride 4, every anchor proposing 16 px around itself."""
    anchors = torch.cartesian_prod(*[torch.arange(2.0, 64, 4)] * 2)
    logits, sides = torch.full((1, 256), logit), torch.ones(1, 256, 4, 1)
    return Predictions(logits, sides, anchors, torch.full((256, 1), 4.0))


def test_complete_iou():
    iou, ciou = compute_iou_and_ciou(torch.tensor([0.0, 0, 4, 2]), torch.tensor([2.0, 0, 4, 2]))
    shape = 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    assert (iou, ciou) == pytest.approx((0.5, 0.5 - 1 / 20 - shape**2 / (0.5 + shape)), abs=1e-6)


def test_a_ship_gets_its_ten_best_anchors_and_the_best_of_them_its_iou():
    predicted = build_predictions()
    assigned = assign_anchors(predicted, torch.tensor([[0, 21.0, 21, 39, 39, 0]]), 0)
    assert len(assigned.anchor) == 10
    assert predicted.anchors_xy[assigned.anchor[assigned.target.argmax()]].tolist() == [30, 30]
    assert assigned.target.max() == pytest.approx(16**2 / 18**2)


def test_a_ship_smaller_than_a_cell_gets_an_anchor_and_no_anchor_gets_two_ships():
    ships = torch.tensor([[0, 3.0, 3, 5, 5, 0], [0, 20, 20, 40, 40, 0], [0, 24, 20, 44, 40, 0]])
    assigned = assign_anchors(build_predictions(), ships, 0)
    assert len(assigned.ship_xyxy.unique(dim=0)) == 3
    assert len(assigned.anchor.unique()) == len(assigned.anchor)


def test_an_image_without_ships_costs_only_its_scores_and_ignored_regions_nothing():
    assert compute_detection_losses(
        build_predictions(), NO_BOXES, NO_BOXES, 0
    ).tolist() == pytest.approx([256 * math.log(2), 0, 0])
    half = torch.tensor([[0, 0.0, 0, 32, 64, 0]])
    assert compute_detection_losses(build_predictions(), NO_BOXES, half, 0)[0] == pytest.approx(
        128 * math.log(2)
    )


def test_a_loose_box_changes_neither_the_score_target_nor_much_of_the_box_loss():
    def build_ships(half_px, is_loose):
        return torch.tensor(
            [[0.0, 30 - half_px, 30 - half_px, 30 + half_px, 30 + half_px, is_loose]]
        )

    def get_best_target(*ship):
        return assign_anchors(build_predictions(), build_ships(*ship), 0.5).target.max().item()

    assert get_best_target(16, False) == pytest.approx(0.5 + 0.5 * 0.25)
    assert get_best_target(16, True) == pytest.approx(get_best_target(9, True))
    precise, loose = (
        compute_detection_losses(build_predictions(), build_ships(16, is_loose), NO_BOXES, 0.5)[1]
        for is_loose in (False, True)
    )
    assert loose / precise == pytest.approx(0.3)


def test_the_second_stage_raises_the_score_of_a_match_and_lowers_the_others():
    xyxy = torch.tensor([[0.0, 0, 20, 20], [0, 0, 20, 5], [50, 50, 70, 70]])
    is_positive, is_loose = torch.tensor([True, True, False]), torch.zeros(3, dtype=torch.bool)
    proposals = Proposals(torch.zeros(3), xyxy, xyxy[[0, 0, 2]], is_positive, is_loose)
    rows = torch.zeros(3, 5, requires_grad=True)
    compute_second_stage_loss(rows, proposals, 0.5).backward()
    assert rows.grad[:, 4].sign().tolist() == [-1, 1, 1]
    assert rows.grad[1, 3] < 0  # the truncated box grows
    assert not rows.grad[2, :4].any()
