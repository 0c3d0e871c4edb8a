"""Task-aligned assignment of anchors to ships (Feng et al., 2021)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sarship.networks.head import Predictions, decode_boxes

_ANCHORS_PER_SHIP = 10
_TYPICAL_IOU = 0.78
_SCORE_POWER, _IOU_POWER = 0.5, 6.0


class Assignment(NamedTuple):
    """One row per positive anchor."""

    image: Tensor
    anchor: Tensor
    ship_xyxy: Tensor
    #: The score target: highest for a ship's best anchor, and less for the others.
    target: Tensor
    is_loose: Tensor


def compute_iou_and_ciou(a_xyxy: Tensor, b_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    """Return both row by row. Complete IoU also penalises centre distance and aspect ratio."""
    (a_low, a_high), (b_low, b_high) = a_xyxy.chunk(2, -1), b_xyxy.chunk(2, -1)
    a_wh, b_wh = (a_high - a_low).clamp(min=1e-3), (b_high - b_low).clamp(min=1e-3)
    shared = (a_high.minimum(b_high) - a_low.maximum(b_low)).clamp(min=0).prod(-1)
    iou = shared / (a_wh.prod(-1) + b_wh.prod(-1) - shared)
    diagonal = (a_high.maximum(b_high) - a_low.minimum(b_low)).square().sum(-1)
    distance = ((a_low + a_high - b_low - b_high) / 2).square().sum(-1)
    shape = (2 / math.pi * (torch.atan2(*a_wh.unbind(-1)) - torch.atan2(*b_wh.unbind(-1)))) ** 2
    weight = (shape / (1 - iou + shape + 1e-7)).detach()
    return iou, iou - distance / (diagonal + 1e-7) - weight * shape


def find_anchors_in_boxes(
    xyxy: Tensor, anchors_xy: Tensor, min_size_px: float
) -> tuple[Tensor, Tensor]:
    """Return (box, anchor) pairs. Boxes are grown to `min_size_px`, so that each has anchors."""
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    half_sizes = (xyxy[:, 2:] - xyxy[:, :2]).clamp(min=min_size_px) / 2
    across = (anchors_xy[:, 0] - centres[:, :1]).abs() < half_sizes[:, :1]
    down = (anchors_xy[:, 1] - centres[:, 1:]).abs() < half_sizes[:, 1:]
    box, anchor = torch.nonzero(across & down, as_tuple=True)
    return box, anchor


@torch.no_grad()
def assign_anchors(predictions: Predictions, ships: Tensor, presence_weight: float) -> Assignment:
    """`ships` has a batch's rows. Sparse, since most anchors are on no ship."""
    logits, sides, anchors_xy, strides = predictions
    ship, anchor = find_anchors_in_boxes(ships[:, 1:5], anchors_xy, 1.5 * float(strides[0]))
    image = ships[ship, 0].long()
    predicted = decode_boxes(sides[image, anchor], anchors_xy[anchor], strides[anchor])
    iou = compute_iou_and_ciou(predicted, ships[ship, 1:5])[1].clamp(min=1e-3)
    alignment = logits[image, anchor].sigmoid().clamp(min=1e-6) ** _SCORE_POWER * iou**_IOU_POWER

    kept = _select_top_per_group(ship, alignment, _ANCHORS_PER_SHIP)
    # An anchor selected by two ships is assigned to the one with the higher IoU.
    kept = kept[_select_top_per_group(image[kept] * len(anchors_xy) + anchor[kept], iou[kept], 1)]
    ship, alignment, iou = ship[kept], alignment[kept], iou[kept]
    best_alignment, best_iou = (
        values.new_zeros(len(ships)).scatter_reduce(0, ship, values, "amax")[ship]
        for values in (alignment, iou)
    )
    is_loose = ships[ship, 5] > 0
    target = alignment / best_alignment * compute_score_target(best_iou, is_loose, presence_weight)
    return Assignment(image[kept], anchor[kept], ships[ship, 1:5], target, is_loose)


def compute_score_target(iou: Tensor, is_loose: Tensor, presence_weight: float) -> Tensor:
    """Blend presence with IoU. IoU with a loose box is noise, so a typical value replaces it."""
    return presence_weight + (1 - presence_weight) * iou.masked_fill(is_loose, _TYPICAL_IOU)


def _select_top_per_group(group: Tensor, value: Tensor, count: int) -> Tensor:
    """Return the indices of the `count` largest values of each group."""
    order = value.argsort(descending=True, stable=True)
    order = order[group[order].argsort(stable=True)]
    groups = group[order]
    rank = torch.arange(len(order), device=order.device) - torch.searchsorted(groups, groups)
    return order[rank < count]
