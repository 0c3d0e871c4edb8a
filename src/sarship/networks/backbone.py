"""YOLOv8's backbone, with the first paper's modules as options."""

from torch import Tensor, nn

from sarship.inference.model_config import BACKBONE_STRIDES, NetworkConfig
from sarship.networks.attention import BoT3, CoordinateAttention
from sarship.networks.blocks import SPPF, Activation, C2f, ConvBlock
from sarship.networks.multiscale import FEM, MSFE

_STAGE_DEPTHS = (3, 6, 6, 3)


class Backbone(nn.Module):
    def __init__(self, config: NetworkConfig, act: Activation, last_stride: int = 32) -> None:
        super().__init__()
        self.stem = ConvBlock(3, config.get_channel_count(2), 3, act, stride=2)
        self.stages = nn.ModuleList()
        self.strides = [stride for stride in BACKBONE_STRIDES if stride <= last_stride]
        for stride, depth in zip(self.strides, _STAGE_DEPTHS, strict=False):
            channels, is_last = config.get_channel_count(stride), stride == BACKBONE_STRIDES[-1]
            stage = nn.Sequential(
                ConvBlock(config.get_channel_count(stride // 2), channels, 3, act, stride=2),
                C2f(channels, channels, config.get_block_count(depth), act, residual=True),
            )
            if config.msfe or config.fem:
                stage.append(MSFE(channels) if config.msfe else FEM(channels))
            if is_last:
                stage.append(SPPF(channels, act))
            if is_last and config.bot3:
                stage.append(BoT3(channels, config.get_block_count(3), act))
            if is_last and config.ca:
                stage.append(CoordinateAttention(channels))
            self.stages.append(stage)

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        x, maps = self.stem(images), {}
        for stride, stage in zip(self.strides, self.stages, strict=True):
            x = maps[stride] = stage(x)
        return maps
