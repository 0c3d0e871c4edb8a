"""Training examples for the second stage, sampled from the first stage's predictions on a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sarship.inference.second_stage import compute_roi_coordinates
from sarship.networks.head import Predictions, decode_boxes
from sarship.training.assignment import compute_iou_and_ciou

PROPOSALS_PER_CROP = 4
_ANCHORS_PER_PROPOSAL = 30
_POSITIVE_FRACTION = 0.55
#: Exponents of the score in the sampling weight: weak positives and strong negatives
#: are the hard examples.
_POSITIVE_EXPONENT, _NEGATIVE_EXPONENT = 0.3, 0.8
_JITTER = 0.035


class Proposals(NamedTuple):
    """One row per proposal. `ships_xyxy` is the best match, which only positives have."""

    image_indices: Tensor
    xyxy: Tensor
    ships_xyxy: Tensor
    is_positive: Tensor
    is_loose: Tensor

    @property
    def sizes_wh(self) -> Tensor:
        return self.xyxy[:, 2:] - self.xyxy[:, :2]

    @classmethod
    def concatenate_rows(cls, parts: Sequence[Proposals]) -> Proposals:
        """Return the rows of all `parts`, on the device of the first."""
        columns = zip(*parts, strict=True)
        return cls(*(torch.cat([part.to(each[0].device) for part in each]) for each in columns))

    def select_rows(self, indices: Tensor) -> Proposals:
        return Proposals(*(column[indices] for column in self))


@torch.no_grad()
def sample_proposals(
    predictions: Predictions, ships: Tensor, ignored: Tensor, count: int
) -> Proposals:
    """Sample `count` jittered boxes, with replacement. `ships` and `ignored` are a batch's rows."""
    logits, sides, anchors_xy, strides = predictions
    best = logits.flatten().topk(min(_ANCHORS_PER_PROPOSAL * count, logits.numel()))
    image_indices, anchors = best.indices // len(strides), best.indices % len(strides)
    xyxy = decode_boxes(sides[image_indices, anchors], anchors_xy[anchors], strides[anchors])
    proposals, is_negative = label_boxes(image_indices, jitter_boxes(xyxy), ships, ignored)
    weights = compute_sampling_weights(
        best.values.sigmoid(), proposals.is_positive, is_negative, _POSITIVE_FRACTION
    )
    return proposals.select_rows(torch.multinomial(weights, count, replacement=True))


def jitter_boxes(xyxy: Tensor, generator: torch.Generator | None = None) -> Tensor:
    sizes_wh = (xyxy[:, 2:] - xyxy[:, :2]).clamp(min=0)
    spans_px = (sizes_wh + sizes_wh.amax(1, keepdim=True) / 5 + 6).tile(2)
    noise = torch.empty_like(xyxy).normal_(generator=generator)
    noise *= torch.empty_like(xyxy[:, :1]).uniform_(0, 2, generator=generator)
    xyxy = xyxy + _JITTER * spans_px * noise
    xyxy[:, 2:] = xyxy[:, 2:].maximum(xyxy[:, :2] + 2)
    return xyxy


def label_boxes(
    image_indices: Tensor, xyxy: Tensor, ships: Tensor, ignored: Tensor
) -> tuple[Proposals, Tensor]:
    """Match boxes with ships. Also return a mask of the negatives, which overlap no `ignored`."""
    iou, matches = _match_boxes(image_indices, xyxy, ships)
    is_loose = matches[:, 5] > 0
    is_positive = iou > torch.where(is_loose, 0.15, 0.3)
    is_negative = ~is_positive & (_match_boxes(image_indices, xyxy, ignored)[0] == 0)
    return Proposals(image_indices, xyxy, matches[:, 1:5], is_positive, is_loose), is_negative


def compute_sampling_weights(
    scores: Tensor, is_positive: Tensor, is_negative: Tensor, positive_fraction: float
) -> Tensor:
    """`scores` are a detector's. The positives' weights sum to `positive_fraction`."""
    weights = torch.full_like(scores, 1e-12)
    for is_member, exponent, fraction in (
        (is_positive, _POSITIVE_EXPONENT, positive_fraction),
        (is_negative, _NEGATIVE_EXPONENT, 1 - positive_fraction),
    ):
        member_weights = is_member * scores**exponent
        weights += fraction * member_weights / member_weights.sum().clamp(min=1e-12)
    return weights


def compute_match_quality(xyxy: Tensor, ships_xyxy: Tensor, is_loose: Tensor) -> Tensor:
    """Return a ramp from 0 to 1 around the IoU at which each box counts as a true positive."""
    iou = _compute_padded_iou(xyxy, ships_xyxy, is_loose)
    return ((iou - torch.where(is_loose, 0.15, 0.35)) / 0.2).clamp(0, 1)


def extract_rois(images: Tensor, proposals: Proposals) -> Tensor:
    """Sample the RoIs from a batch's input planes, as inference samples them from a window."""
    image_count, channel_count, height, width = images.shape
    coordinates = compute_roi_coordinates(proposals.xyxy.cpu().numpy())
    x, y = torch.from_numpy(coordinates).to(images).unbind(1)
    # The images are stacked vertically, so rows outside a RoI's own image are moved off the stack.
    y = torch.where((y > 0) & (y < height), y + height * proposals.image_indices[:, None], -height)
    x, y = torch.broadcast_tensors(x[:, None] / width, y[..., None] / (image_count * height))
    stack = images.transpose(0, 1).reshape(1, channel_count, -1, width)
    grid = 2 * torch.stack([x, y], -1).flatten(0, 1)[None] - 1
    rois = functional.grid_sample(stack, grid, align_corners=False)[0]
    rois = rois.unflatten(1, (len(x), -1)).transpose(0, 1)
    return rois.contiguous(memory_format=torch.channels_last)


def _match_boxes(image_indices: Tensor, xyxy: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return each box's highest padded IoU with a label of its own image, and that label."""
    labels = torch.cat([labels, labels.new_tensor([[-1, 0, 0, 1, 1, 0]])])  # never empty
    box_indices, label_indices = (image_indices[:, None] == labels[:, 0]).nonzero(as_tuple=True)
    paired = labels[label_indices]
    iou = xyxy.new_zeros(len(xyxy), len(labels))
    iou[box_indices, label_indices] = _compute_padded_iou(
        xyxy[box_indices], paired[:, 1:5], paired[:, 5] > 0
    )
    best = iou.max(dim=1)
    return best.values, labels[best.indices]


def _compute_padded_iou(xyxy: Tensor, ships_xyxy: Tensor, is_loose: Tensor) -> Tensor:
    """Padding makes the IoU of small boxes tolerate an error of a pixel, or more if loose."""
    padding = torch.where(is_loose, 3.0, 1.0)[:, None] * xyxy.new_tensor([-1, -1, 1, 1])
    return compute_iou_and_ciou(xyxy + padding, ships_xyxy + padding)[0]
