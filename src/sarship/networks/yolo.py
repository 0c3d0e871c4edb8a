"""The br-yolo family: YOLOv8's backbone, neck and head, with the paper's modules as options."""

from functools import partial

import torch
from torch import Tensor, nn

from sarship.inference.model_config import BACKBONE_STRIDES, NetworkConfig
from sarship.networks.backbone import Backbone
from sarship.networks.blocks import ACTIVATIONS, Activation, C2f, ConvBlock
from sarship.networks.head import Head, Predictions
from sarship.networks.multiscale import MEFA
from sarship.networks.second_stage import SecondStage


class Neck(nn.Module):
    """Top-down to the finest output level, then optionally bottom-up; maps are keyed by stride."""

    def __init__(self, config: NetworkConfig, act: Activation) -> None:
        super().__init__()
        widths = {stride: config.get_channel_count(stride) for stride in BACKBONE_STRIDES}
        block = partial(C2f, repeats=config.get_block_count(3), activation=act, residual=False)
        self.down_strides = [s for s in BACKBONE_STRIDES[-2::-1] if s >= config.strides[0]]
        self.up_strides = config.strides[1:] if config.bottom_up else ()
        down_widths = [(widths[2 * s], widths[s]) for s in self.down_strides]
        up_widths = [(widths[s // 2], widths[s]) for s in self.up_strides]
        self.down = nn.ModuleList(block(coarse + fine, fine) for coarse, fine in down_widths)
        self.shrink = nn.ModuleList(ConvBlock(c, c, 3, act, stride=2) for c, _ in up_widths)
        self.up = nn.ModuleList(block(fine + coarse, coarse) for fine, coarse in up_widths)

    def forward(self, backbone: dict[int, Tensor]) -> dict[int, Tensor]:
        maps = dict(backbone)
        for stride, block in zip(self.down_strides, self.down, strict=True):
            coarser = nn.functional.interpolate(maps[2 * stride], scale_factor=2.0)
            maps[stride] = block(torch.cat([coarser, maps[stride]], 1))
        for stride, shrink, block in zip(self.up_strides, self.shrink, self.up, strict=True):
            maps[stride] = block(torch.cat([shrink(maps[stride // 2]), maps[stride]], 1))
        return maps


class BrYolo(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        act = ACTIVATIONS[config.activation]
        channels = [config.get_channel_count(stride) for stride in config.strides]
        self.config = config
        self.backbone = Backbone(config, act)
        self.neck = Neck(config, act)
        self.mefa = nn.ModuleList(MEFA(c, act) for c in channels if config.mefa)
        self.head = Head(channels, config.strides, act, light=config.light_head)
        self.second_stage = SecondStage(config, act) if config.second_stage else None

    def forward(self, images: Tensor) -> Predictions:
        backbone = self.backbone(images)
        neck = self.neck(backbone)
        for stride, mefa in zip(self.config.strides, self.mefa, strict=False):
            neck[stride] = mefa(backbone[stride], neck[stride])
        return self.head([neck[stride] for stride in self.config.strides])
