"""The second paper's network: ResNet-50, CBAM on C3 to C5, one fused map and one head.

ResNet-50 (He et al., 2016) has timm's layer names, so that its ImageNet weights load. timm is not a
dependency, because it requires a torchvision build that matches the installed PyTorch exactly.
"""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from sarship.core.errors import MissingInputError
from sarship.core.progress import logger
from sarship.inference.model_config import NetworkConfig
from sarship.networks.attention import CBAM
from sarship.networks.blocks import ACTIVATIONS, ConvBlock
from sarship.networks.head import Head, Predictions

_PRETRAINED_REPO = "timm/resnet50.a1_in1k"
#: Channel counts of C3, C4 and C5, by stride.
_CHANNELS = {8: 512, 16: 1024, 32: 2048}


def _build_conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, hidden: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _build_conv_norm(inputs, hidden, 1)
        self.conv2, self.bn2 = _build_conv_norm(hidden, hidden, 3, stride)
        self.conv3, self.bn3 = _build_conv_norm(hidden, 4 * hidden, 1)
        needs_projection = inputs != 4 * hidden
        self.downsample = nn.Sequential(
            *(_build_conv_norm(inputs, 4 * hidden, 1, stride) if needs_projection else [])
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        y = self.bn2(self.conv2(y)).relu_()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu_()


def _build_stage(inputs: int, hidden: int, block_count: int, stride: int) -> nn.Module:
    identity_blocks = [_Bottleneck(4 * hidden, hidden, 1) for _ in range(block_count - 1)]
    return nn.Sequential(_Bottleneck(inputs, hidden, stride), *identity_blocks)


class ResNet50(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _build_conv_norm(3, 64, 7, 2)
        self.layer1 = _build_stage(64, 64, 3, 1)
        self.layer2 = _build_stage(256, 128, 4, 2)
        self.layer3 = _build_stage(512, 256, 6, 2)
        self.layer4 = _build_stage(1024, 512, 3, 2)

    def forward(self, images: Tensor) -> list[Tensor]:
        x = nn.functional.max_pool2d(self.bn1(self.conv1(images)).relu_(), 3, 2, 1)
        c3 = self.layer2(self.layer1(x))
        c4 = self.layer3(c3)
        return [c3, c4, self.layer4(c4)]

    def load_pretrained_weights(self) -> None:
        logger.info("Starting from %s (100 MB, fetched from huggingface.co once)", _PRETRAINED_REPO)
        try:
            weights = load_file(hf_hub_download(_PRETRAINED_REPO, "model.safetensors", token=False))
        except OSError:
            raise MissingInputError(
                f"cannot download {_PRETRAINED_REPO} from huggingface.co; retry, or add --from none"
            ) from None
        self.load_state_dict({k: v for k, v in weights.items() if not k.startswith("fc.")})


class Fusion(nn.Module):
    """Resize the maps to one stride, concatenate them, then convolution, batch norm and ReLU.

    A 1x1 convolution commutes with resizing, so it is applied to each map first. The result is
    equal, and the 3,584 concatenated channels are never allocated at full resolution.
    """

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.factors = [level_stride / stride for level_stride in _CHANNELS]
        self.parts = nn.ModuleList(
            nn.Conv2d(c, channels, 1, bias=False) for c in _CHANNELS.values()
        )
        self.finish = nn.Sequential(
            nn.BatchNorm2d(channels), nn.ReLU(), ConvBlock(channels, channels, 3, nn.ReLU)
        )

    def forward(self, maps: list[Tensor]) -> Tensor:
        resized = [
            nn.functional.interpolate(part(x), scale_factor=factor, mode="bilinear")
            for part, x, factor in zip(self.parts, maps, self.factors, strict=True)
        ]
        return self.finish(torch.stack(resized).sum(0))


class CbamResnet(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        channels, act = config.get_channel_count(8), ACTIVATIONS[config.activation]
        self.config = config
        self.backbone = ResNet50()
        self.attend = nn.ModuleList(
            CBAM(c) if config.cbam else nn.Identity() for c in _CHANNELS.values()
        )
        self.fusion = Fusion(channels, config.strides[0])
        self.head = Head([channels], config.strides, act, light=config.light_head)

    def forward(self, images: Tensor) -> Predictions:
        maps = [attend(x) for attend, x in zip(self.attend, self.backbone(images), strict=True)]
        return self.head([self.fusion(maps)])
