"""Network architectures and the metadata of exported models. Does not import PyTorch."""

import math
from collections.abc import Collection, Mapping
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from sarship.core.errors import OptionError

BACKBONE_STRIDES = (4, 8, 16, 32)
ChannelMode = Literal["grey", "absolute_intensity", "br", "wavelet", "pca"]

#: The optional modules of each family, as flags and ablation variants spell them.
MODULES = {
    "yolo": ("br", "wavelet", "pca", "ca", "bot3", "msfe", "fem", "mefa", "tint", "second_look"),
    "resnet": ("br", "wavelet", "pca", "cbam"),
}
_STORED_NAMES = {"absolute_intensity": "tint", "second_stage": "second_look"}
_FIELD_NAMES = {stored: name for name, stored in _STORED_NAMES.items()}
_CHANNEL_MODULES = ("br", "wavelet", "pca", "tint")
_EXCLUSIVE_GROUPS = (_CHANNEL_MODULES, ("msfe", "fem"))


class NetworkConfig(Struct, frozen=True, rename=_STORED_NAMES):
    """A network's architecture. The defaults are YOLOv8s."""

    family: Literal["yolo", "resnet"] = "yolo"
    width: float = 0.5
    depth: float = 0.33
    max_channels: int = 1024
    #: Output levels, in pixels per cell.
    strides: tuple[int, ...] = (8, 16, 32)
    br: bool = False
    ca: bool = False
    bot3: bool = False
    msfe: bool = False
    mefa: bool = False
    #: The first paper's baselines for BR and MSFE.
    wavelet: bool = False
    pca: bool = False
    fem: bool = False
    #: The second paper's attention.
    cbam: bool = False
    #: Ours: the input channels also carry the pixel values of an 8-bit image.
    absolute_intensity: bool = False
    #: Ours: a small second network rescores and refines each candidate.
    second_stage: bool = False
    #: The second stage judges every candidate of every radiometry, from a foveated RoI.
    foveated_roi: bool = False
    #: YOLOv8's bottom-up path through the neck.
    bottom_up: bool = True
    #: One convolution per level and plain distances, for YOLOv8's four and its distributions.
    light_head: bool = False
    activation: Literal["silu", "relu"] = "silu"

    def __post_init__(self) -> None:
        if self.strides not in [BACKBONE_STRIDES[i:j] for i in range(4) for j in range(i + 1, 5)]:
            raise OptionError(f"Invalid --strides {self.strides}: use consecutive of 4, 8, 16, 32")
        if self.family == "resnet" and len(self.strides) > 1:
            raise OptionError("cbam-resnet has one output level; give one stride, such as 8")
        if not (0 < self.width <= 2 and 0 < self.depth <= 3):
            raise OptionError(
                f"--width ({self.width}) must be in (0, 2], and --depth ({self.depth}) in (0, 3]"
            )
        self._check_modules(self.modules)
        for group in _EXCLUSIVE_GROUPS:
            if len(enabled := [name for name in group if name in self.modules]) > 1:
                raise OptionError(f"{' and '.join(enabled)} are mutually exclusive; choose one")

    def _check_modules(self, names: Collection[str]) -> None:
        for name in names:
            if name not in MODULES[self.family]:
                known = ", ".join(MODULES[self.family])
                raise OptionError(f"this network has no module {name}; it has {known}")

    @property
    def modules(self) -> list[str]:
        """The enabled modules, spelled as in `MODULES`."""
        names = dict.fromkeys(name for family in MODULES.values() for name in family)
        return [name for name in names if getattr(self, _FIELD_NAMES.get(name, name))]

    @property
    def channel_mode(self) -> ChannelMode:
        modes: tuple[ChannelMode, ...] = ("br", "wavelet", "pca", "absolute_intensity")
        return next((mode for mode in modes if getattr(self, mode)), "grey")

    def get_base_architecture(self) -> NetworkConfig:
        """Disable what fine-tuning may change: the input channels and the second stage."""
        switches = dict.fromkeys((*_CHANNEL_MODULES, "second_look", "foveated_roi"), False)
        return self.apply_switches(switches)

    def apply_switches(self, switches: Mapping[str, bool]) -> NetworkConfig:
        """Enable or disable `MODULES`. Enabling one disables those that it excludes."""
        enabled = [name for name, value in switches.items() if value]
        self._check_modules(enabled)
        excluded = [name for group in _EXCLUSIVE_GROUPS if {*group} & {*enabled} for name in group]
        changes = {**dict.fromkeys(excluded, False), **switches}
        return replace(self, **{_FIELD_NAMES.get(name, name): on for name, on in changes.items()})

    def get_channel_count(self, stride: int) -> int:
        """Return the feature width at a stride: a multiple of 16, so that modules can split it."""
        return min(16 * math.ceil(2 * stride * self.width), self.max_channels)

    def get_block_count(self, full_depth: int) -> int:
        return max(round(full_depth * self.depth), 1)


class ModelInfo(Struct, frozen=True):
    """The metadata of an exported model."""

    name: str
    network: NetworkConfig
    #: The default threshold, as a raw (uncalibrated) score.
    min_score: float
    parameter_count: int = field(name="parameters")
    gflops: float
    #: The recipe, data and progress of the training run.
    training: dict[str, Any]
    calibration: list[float] = []


NETWORKS = {
    "default": NetworkConfig(
        width=0.25,
        max_channels=112,
        strides=(4, 8, 16),
        absolute_intensity=True,
        second_stage=True,
        foveated_roi=True,
        bottom_up=False,
        light_head=True,
        activation="relu",
    ),
    "br-yolo": NetworkConfig(br=True, ca=True, bot3=True, msfe=True, mefa=True),
    "cbam-resnet": NetworkConfig(family="resnet", strides=(8,), cbam=True, activation="relu"),
    "yolov8n": NetworkConfig(width=0.25),
    "yolov8s": NetworkConfig(),
}
