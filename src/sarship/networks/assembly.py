"""Building a network from its config, measuring its size, and wrapping it for export."""

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from sarship.inference.model_config import BACKBONE_STRIDES, NetworkConfig
from sarship.inference.second_stage import ROI_SIZE_PX
from sarship.networks.cbam_resnet import CbamResnet
from sarship.networks.head import decode_boxes
from sarship.networks.second_stage import SecondStage
from sarship.networks.yolo import BrYolo

# More than the mean of SSDD or HRSID; docs/model-card.md has the counts.
_CANDIDATES_PER_IMAGE = 6

#: Both take images whose sides are multiples of 32, and return `Predictions`.
Network = BrYolo | CbamResnet


def build_network(config: NetworkConfig) -> Network:
    return BrYolo(config) if config.family == "yolo" else CbamResnet(config)


def get_second_stage(network: Network) -> SecondStage | None:
    return network.second_stage if isinstance(network, BrYolo) else None


def compute_network_size(config: NetworkConfig) -> tuple[int, float]:
    """Return the parameter count, and GFLOPs (two per multiply-add) for one image of 640 x 640."""
    with torch.device("meta"), torch.no_grad(), FlopCounterMode(display=False) as counter:
        network = build_network(config).eval()
        network(torch.zeros(1, 3, 640, 640))
        if second_stage := get_second_stage(network):
            count = _CANDIDATES_PER_IMAGE
            second_stage(torch.zeros(count, 3, ROI_SIZE_PX, ROI_SIZE_PX), torch.ones(count, 2))
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return parameters, round(counter.get_total_flops() / 1e9, 2)


class ExportWrapper(nn.Module):
    """Pads images of any size to the largest stride, and decodes outputs to (xyxy, score) rows."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        stride = BACKBONE_STRIDES[-1]
        height, width = images.shape[2:]
        bottom, right = ((side + stride - 1) // stride * stride - side for side in (height, width))
        logits, *geometry = self.network(nn.functional.pad(images, (0, right, 0, bottom)))
        return torch.cat([decode_boxes(*geometry), logits.sigmoid()[..., None]], -1)
