"""The anchor-free head: a score and four distances to the box's sides for every cell."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sarship.networks.blocks import Activation, ConvBlock

_YOLOV8_BINS = 16
_PRIOR_LOGIT = -6.0  # a low foreground prior avoids a large loss in the first steps
_REGRESSION_GAIN = 2.0  # cells per unit of a regressed distance, so that outputs stay near 1


class Predictions(NamedTuple):
    """Anchors are the cell centres of all levels, concatenated."""

    logits: Tensor  # (images, anchors)
    sides: Tensor  # (images, anchors, 4, bins): left, top, right, bottom
    anchors_xy: Tensor  # (anchors, 2), pixels
    strides: Tensor  # (anchors, 1), pixels


def decode_distances(sides: Tensor) -> Tensor:
    """Return each side's distance in cells: its distribution's mean, or its one regressed value."""
    bins = sides.shape[-1]
    if bins == 1:
        return _REGRESSION_GAIN * sides.squeeze(-1)
    return (sides.softmax(-1) * torch.arange(bins, device=sides.device)).sum(-1)


def decode_boxes(sides: Tensor, anchors_xy: Tensor, strides: Tensor) -> Tensor:
    distances = decode_distances(sides) * strides
    return torch.cat([anchors_xy - distances[..., :2], anchors_xy + distances[..., 2:]], -1)


def _build_tower(channels: list[int], biases: list[float], act: Activation) -> nn.Module:
    """Return 3x3 blocks through `channels`, then a 1x1 convolution with the initial `biases`."""
    output = nn.Conv2d(channels[-1], len(biases), 1)
    output.bias = nn.Parameter(torch.tensor(biases))
    return nn.Sequential(*(ConvBlock(*pair, 3, act) for pair in pairwise(channels)), output)


class _DecoupledLevel(nn.Module):
    def __init__(self, inputs: int, score_width: int, activation: Activation) -> None:
        super().__init__()
        box_width = max(4 * _YOLOV8_BINS, score_width // 4)
        # A decreasing bias initialises boxes a few cells wide rather than 15.
        biases = [-0.4 * k for k in range(_YOLOV8_BINS)] * 4
        self.sides = _build_tower([inputs, box_width, box_width], biases, activation)
        self.score = _build_tower([inputs, score_width, score_width], [_PRIOR_LOGIT], activation)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.score(x), self.sides(x)], 1)


def _build_light_level(inputs: int, activation: Activation) -> nn.Module:
    return _build_tower([inputs, max(inputs // 2, 16)], [_PRIOR_LOGIT, 1, 1, 1, 1], activation)


class Head(nn.Module):
    def __init__(
        self, channels: Sequence[int], strides: Sequence[int], act: Activation, *, light: bool
    ) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.levels = nn.ModuleList(
            _build_light_level(c, act) if light else _DecoupledLevel(c, channels[0], act)
            for c in channels
        )

    def forward(self, maps: Sequence[Tensor]) -> Predictions:
        outputs, anchors, strides = [], [], []
        for level, x, stride in zip(self.levels, maps, self.strides, strict=True):
            outputs.append(level(x).flatten(2).transpose(1, 2))
            rows, cols = (torch.arange(cells, device=x.device) for cells in x.shape[2:])
            row, col = torch.meshgrid(rows, cols, indexing="ij")
            anchors.append((torch.stack([col, row], -1).flatten(0, 1) + 0.5) * stride)
            strides.append(torch.full_like(anchors[-1][:, :1], stride))
        concatenated = torch.cat(outputs, 1).float()
        sides = concatenated[..., 1:].unflatten(-1, (4, -1))
        return Predictions(concatenated[..., 0], sides, torch.cat(anchors), torch.cat(strides))
