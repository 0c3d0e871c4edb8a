"""The second-stage network: refines the box and score of a candidate from its resampled RoI."""

import torch
from torch import Tensor, nn

from sarship.inference.model_config import NetworkConfig
from sarship.inference.second_stage import ROI_SIZE_PX
from sarship.networks.backbone import Backbone
from sarship.networks.blocks import Activation, ConvBlock

_STRIDE = 16


class SecondStage(nn.Module):
    def __init__(self, config: NetworkConfig, act: Activation) -> None:
        super().__init__()
        channels = config.get_channel_count(_STRIDE)
        narrow, hidden = channels // 2, 2 * channels
        self.backbone = Backbone(config, act, _STRIDE)
        self.narrow = ConvBlock(channels, narrow, 1, act)
        self.gather = ConvBlock(narrow * (ROI_SIZE_PX // _STRIDE) ** 2, hidden, 1, act)
        self.size = ConvBlock(2, narrow, 1, act)
        self.mix = ConvBlock(hidden + narrow, channels, 1, act)
        self.output = nn.Conv2d(channels, 9, 1)
        nn.init.normal_(self.output.weight, std=0.01)

    def forward(self, rois: Tensor, sizes_wh: Tensor) -> Tensor:
        """Return rows of four side offsets in pixels and a logit. `sizes_wh` are the box sizes."""
        features = self.narrow(self.backbone(rois)[_STRIDE]).flatten(1)[..., None, None]
        size = self.size((sizes_wh / 30).log()[..., None, None])
        rows = self.output(self.mix(torch.cat([self.gather(features), size], 1))).flatten(1).float()
        scales = (sizes_wh + sizes_wh.amax(1, keepdim=True) / 4).tile(2)
        # Localisation error is proportional to box size; annotation bias is constant in pixels.
        return torch.cat([rows[:, :4] * scales / 10 + rows[:, 4:8] / 2, rows[:, 8:]], 1)
