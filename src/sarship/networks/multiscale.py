"""Multi-scale modules of the first paper: feature enhancement (MSFE) and aggregation (MEFA)."""

import torch
from torch import Tensor, nn

from sarship.networks.attention import CBAM
from sarship.networks.blocks import Activation, ConvBlock

_DILATION = 5
_ENHANCER_COUNT = 3


class FEM(nn.Module):
    """A plain branch, two dilated ones and a shortcut (equations 20 to 23)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        quarter, eighth = channels // 4, channels // 8
        hidden = 3 * eighth // 2
        plain = nn.Sequential(
            ConvBlock(channels, quarter, 1, nn.ReLU), ConvBlock(quarter, quarter, 3, nn.ReLU)
        )
        dilated = [
            nn.Sequential(
                ConvBlock(channels, eighth, 1, nn.ReLU),
                ConvBlock(eighth, hidden, first, nn.ReLU),
                ConvBlock(hidden, quarter, second, nn.ReLU),
                ConvBlock(quarter, quarter, 3, nn.ReLU, dilation=_DILATION),
            )
            for first, second in (((1, 3), (3, 1)), ((3, 1), (1, 3)))
        ]
        self.branches = nn.ModuleList([plain, *dilated])
        self.join = ConvBlock(3 * quarter, channels, 1, nn.Identity)
        self.shortcut = ConvBlock(channels, channels, 1, nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([branch(x) for branch in self.branches], 1)) + self.shortcut(x)


class EdgeEnhancer(nn.Module):
    """Residual high-pass filter: the input minus its 3x3 mean (equations 24 to 27)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enhance = ConvBlock(channels, channels, 1, nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.enhance(x - nn.functional.avg_pool2d(x, 3, 1, 1))


class MSFE(nn.Module):
    """FEM in parallel with a chain of edge enhancers (equation 28)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fem = FEM(channels)
        self.enhancers = nn.ModuleList(EdgeEnhancer(channels) for _ in range(_ENHANCER_COUNT))
        self.join = ConvBlock(2 * channels, channels, 1, nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        stage, edges = x, torch.zeros_like(x)
        for enhancer in self.enhancers:
            stage = enhancer(stage)
            edges = edges + stage
        return self.join(torch.cat([self.fem(x), edges], 1))


class MEFA(nn.Module):
    """Fuse a backbone map with the neck map of the same stride (equations 29 to 38)."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        quarter = channels // 4
        self.reduce = ConvBlock(2 * channels, channels, 1, activation)
        self.scales = nn.ModuleList(
            nn.Conv2d(quarter, quarter, kernel, padding=kernel // 2, groups=quarter)
            for kernel in (1, 3, 5, 7)
        )
        self.fuse = nn.Conv2d(channels, channels, 1)
        self.attend = CBAM(channels)
        self.smooth = ConvBlock(channels, channels, 3, activation)

    def forward(self, backbone: Tensor, neck: Tensor) -> Tensor:
        quarters = self.reduce(torch.cat([backbone, neck], 1)).chunk(4, 1)
        scaled = [scale(part) for scale, part in zip(self.scales, quarters, strict=True)]
        gate = self.fuse(torch.cat(scaled, 1)).sigmoid()
        return self.smooth((1 + gate) * (self.attend(backbone) + self.attend(neck)))
