"""YOLOv8's building blocks."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

Activation = Callable[[], nn.Module]
ACTIVATIONS: dict[str, Activation] = {"silu": nn.SiLU, "relu": partial(nn.ReLU, inplace=True)}


class ConvBlock(nn.Sequential):
    """Convolution, batch norm and activation, padded to keep the size at stride 1."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int],
        activation: Activation,
        *,
        stride: int = 1,
        dilation: int = 1,
    ) -> None:
        rows, cols = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (dilation * (rows // 2), dilation * (cols // 2))
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False),
            nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03),
            activation(),
        )


class C2f(nn.Module):
    """Cross-stage partial block: concatenates the input and each bottleneck's output."""

    def __init__(
        self, inputs: int, outputs: int, repeats: int, activation: Activation, *, residual: bool
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.residual = residual
        self.split = ConvBlock(inputs, 2 * half, 1, activation)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(*(ConvBlock(half, half, 3, activation) for _ in range(2)))
            for _ in range(repeats)
        )
        self.join = ConvBlock((2 + repeats) * half, outputs, 1, activation)

    def forward(self, x: Tensor) -> Tensor:
        stages = [self.split(x)]
        x = stages[0][:, stages[0].shape[1] // 2 :]
        for bottleneck in self.bottlenecks:
            x = x + bottleneck(x) if self.residual else bottleneck(x)
            stages.append(x)
        return self.join(torch.cat(stages, 1))


class SPPF(nn.Module):
    """Spatial pyramid pooling: the input concatenated with 5, 9 and 13 cell max pools."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.reduce = ConvBlock(channels, channels // 2, 1, activation)
        self.join = ConvBlock(2 * channels, channels, 1, activation)

    def forward(self, x: Tensor) -> Tensor:
        stages = [self.reduce(x)]
        for _ in range(3):
            stages.append(nn.functional.max_pool2d(stages[-1], 5, 1, 2))
        return self.join(torch.cat(stages, 1))
