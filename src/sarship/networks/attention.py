"""Attention modules of the papers: coordinate attention, BoT3 and CBAM."""

import torch
from torch import Tensor, nn

from sarship.networks.blocks import Activation, ConvBlock

_REDUCTION_RATIO = 16
_HEAD_COUNT = 8
_POSITION_TABLE_LENGTH = 20  # a 640 px image at stride 32


class CoordinateAttention(nn.Module):
    """Coordinate attention, CA (first paper, equations 5 to 8)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // _REDUCTION_RATIO, 8)
        self.mix = ConvBlock(channels, hidden, 1, nn.Hardswish)
        self.row_gate = ConvBlock(hidden, channels, 1, nn.Sigmoid)
        self.col_gate = ConvBlock(hidden, channels, 1, nn.Sigmoid)

    def forward(self, x: Tensor) -> Tensor:
        height = x.shape[2]
        mixed = self.mix(torch.cat([x.mean(3), x.mean(2)], 2).unsqueeze(3))
        rows, cols = self.row_gate(mixed[:, :, :height]), self.col_gate(mixed[:, :, height:])
        return x * rows * cols.transpose(2, 3)


class SelfAttention(nn.Module):
    """Multi-head self-attention with learned position embeddings (equations 9 to 15)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(channels, channels, 1) for _ in range(3))
        self.row_table = nn.Parameter(0.02 * torch.randn(channels, _POSITION_TABLE_LENGTH))
        self.col_table = nn.Parameter(0.02 * torch.randn(channels, _POSITION_TABLE_LENGTH))

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        rows, cols = _resize_table(self.row_table, height), _resize_table(self.col_table, width)
        position = rows[:, :, None] + cols[:, None, :]
        # Q R^T + Q K^T is Q (K + R)^T.
        query, key, value = (
            maps.reshape(batch, _HEAD_COUNT, channels // _HEAD_COUNT, height * width)
            for maps in (self.query(x), self.key(x) + position, self.value(x))
        )
        attention = (query.transpose(2, 3) @ key).softmax(-1)
        return (value @ attention.transpose(2, 3)).reshape(x.shape)


def _resize_table(table: Tensor, length: int) -> Tensor:
    """Resize a position embedding to `length` cells, so that any image size is accepted."""
    return nn.functional.interpolate(table[None], size=(length,), mode="linear")[0]


class BottleneckTransformer(nn.Module):
    """Equation 16; its two 1x1 convolutions are one, as the paper's parameter count implies."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.project = ConvBlock(channels, channels, 1, activation)
        self.attend = SelfAttention(channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.project(x)
        return x + self.attend(x)


class BoT3(nn.Module):
    """Cross-stage partial block of bottleneck transformers (first paper, equations 17 to 19)."""

    def __init__(self, channels: int, repeats: int, activation: Activation) -> None:
        super().__init__()
        half = channels // 2
        self.through = ConvBlock(channels, half, 1, activation)
        self.around = ConvBlock(channels, half, 1, activation)
        self.transformers = nn.Sequential(
            *(BottleneckTransformer(half, activation) for _ in range(repeats))
        )
        self.join = ConvBlock(channels, channels, 1, activation)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.transformers(self.through(x)), self.around(x)], 1))


class CBAM(nn.Module):
    """Convolutional block attention (first paper, equations 35 to 37; also the second paper)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // _REDUCTION_RATIO, 4)
        self.mlp = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=False),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, 1, bias=False),
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        mean, maximum = x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
        x = x * (self.mlp(mean) + self.mlp(maximum)).sigmoid()
        pooled = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * self.spatial(pooled).sigmoid()
