"""YOLOv8's losses for the first stage, and those of the second stage."""

import torch
from torch import Tensor
from torch.nn import functional

from sarship.networks.head import Predictions, decode_boxes, decode_distances
from sarship.training.assignment import (
    assign_anchors,
    compute_iou_and_ciou,
    compute_score_target,
    find_anchors_in_boxes,
)
from sarship.training.proposals import Proposals, compute_match_quality

_LOOSE_BOX_WEIGHT = 0.3
_GAINS = (1.0, 5.0, 1.5)  # score, box, sides
_SECOND_GAINS = (2.0, 4.0)  # score, box


def compute_detection_losses(
    predictions: Predictions, ships: Tensor, ignored: Tensor, presence_weight: float
) -> Tensor:
    """Return the weighted score, box and distance losses. `ships` and `ignored` are a batch's."""
    logits, sides, anchors_xy, strides = predictions
    image, anchor, ship_xyxy, target, is_loose = assign_anchors(predictions, ships, presence_weight)

    targets, weights = torch.zeros_like(logits), torch.ones_like(logits)
    box, covered = find_anchors_in_boxes(ignored[:, 1:5], anchors_xy, 2 * float(strides[0]))
    weights[ignored[box, 0].long(), covered] = 0
    targets[image, anchor], weights[image, anchor] = target, 1
    score = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")

    sides, at_xy, stride = sides[image, anchor], anchors_xy[anchor], strides[anchor]
    ciou = compute_iou_and_ciou(decode_boxes(sides, at_xy, stride), ship_xyxy)[1]
    true_cells = torch.cat([at_xy - ship_xyxy[:, :2], ship_xyxy[:, 2:] - at_xy], 1) / stride
    box_weights = target * _get_box_weights(is_loose)
    losses = torch.stack(
        [score, (1 - ciou) @ box_weights, _compute_distance_loss(sides, true_cells) @ box_weights]
    )
    return losses * losses.new_tensor(_GAINS) / target.sum().clamp(min=1)


def compute_second_stage_loss(rows: Tensor, proposals: Proposals, presence_weight: float) -> Tensor:
    """`rows` is the stage's output. Its score target is 0 where the refined box would not match."""
    _, xyxy, ships_xyxy, is_positive, is_loose = proposals
    refined_xyxy = xyxy + rows[:, :4]
    iou, ciou = compute_iou_and_ciou(refined_xyxy, ships_xyxy)
    match = compute_match_quality(refined_xyxy, ships_xyxy, is_loose) * is_positive
    target = (match * compute_score_target(iou, is_loose, presence_weight)).detach()
    score = functional.binary_cross_entropy_with_logits(rows[:, 4], target)
    box_weights = is_positive * _get_box_weights(is_loose)
    box = ((1 - ciou) * box_weights).sum() / is_positive.sum().clamp(min=1)
    return _SECOND_GAINS[0] * score + _SECOND_GAINS[1] * box


def _get_box_weights(is_loose: Tensor) -> Tensor:
    return torch.where(is_loose, _LOOSE_BOX_WEIGHT, 1.0)


def _compute_distance_loss(sides: Tensor, true_cells: Tensor) -> Tensor:
    """Distribution focal loss (Li et al., 2020); for plain distances, the relative error."""
    bins = sides.shape[-1]
    if bins == 1:
        size = true_cells.sum(1) / 2
        return (decode_distances(sides) - true_cells).abs().mean(1) / size
    bin_values = torch.arange(bins, device=sides.device)
    bin_weights = (1 - (true_cells.clamp(0, bins - 1)[..., None] - bin_values).abs()).clamp(min=0)
    return -(bin_weights * sides.log_softmax(-1)).sum(-1).mean(1)
