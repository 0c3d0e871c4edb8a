"""Training hyperparameters, and the named recipes."""

import math
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from sarship.core.errors import OptionError

_MIN_STEPS = 100


class Recipe(Struct, frozen=True):
    """`field(name=...)` gives the names under which checkpoints and models store the fields."""

    #: The budget: one of the two. An epoch is a crop per ship and per image, or each image whole.
    epochs: int | None = None
    minutes: float | None = None
    seed: int = 0
    #: Images as they are, without augmentation, rather than augmented crops.
    whole_images: bool = False
    #: Each batch has one of these crop sizes, since windows come in many sizes in use.
    crop_sizes_px: tuple[int, ...] = (96, 128, 128, 160, 160, 192, 256, 320)
    #: Whole images in a batch, or crops of 160 px; other sizes get about as many pixels.
    batch_size: int = field(default=32, name="batch")
    #: Fractions of 160 px crops that are simulated, and of the rest that are downscaled.
    simulated_fraction: float = field(default=0.0, name="simulated_share")
    downscaled_fraction: float = field(default=0.0, name="shrunk_share")
    #: Fraction of the 8-bit crops at Sentinel-1's scale that are converted to backscatter.
    backscatter_fraction: float = 0.0
    #: Replace the boxes of a loosely labelled dataset with the ships' bright extents.
    tightens_loose_boxes: bool = False
    #: From 0, where scores estimate IoU, to 1, where they estimate presence alone.
    presence_weight: float = 0.0
    #: The final fraction of the budget, with little scaling and rotation. It tightens boxes.
    weak_augmentation_fraction: float = field(default=0.0, name="calm_share")
    optimiser: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: float = 5e-3
    #: The backbone's learning rate, relative to `learning_rate`.
    backbone_rate_factor: float = field(default=1.0, name="backbone_rate")
    weight_decay: float = 0.05
    #: "none" (random), "imagenet", or the name of a model to fine-tune.
    initial_weights: str = field(default="none", name="start")
    #: Freeze the first stage, which then only proposes candidates.
    only_second_stage: bool = field(default=False, name="only_second_look")
    #: Records that a run of format 3 or 4 used hard-example mining. Training does not read it.
    mining: bool = False

    def __post_init__(self) -> None:
        if (self.epochs is None) == (self.minutes is None):
            raise OptionError("give either --epochs or --minutes as the budget, not both")
        if not (self.epochs or self.minutes or 0) > 0 or self.batch_size < 1 or self.seed < 0:
            raise OptionError("--epochs, --minutes and --batch must be above 0, --seed 0 or more")
        if not 0 < self.learning_rate < 1:
            raise OptionError(f"--learning-rate must be in (0, 1), not {self.learning_rate}")

    def get_batch_crop_count(self, size_px: int) -> int:
        return max(round(self.batch_size * (160 / size_px) ** 1.7), 2)

    def get_simulated_fraction(self, size_px: int) -> float:
        """Sentinel-1 is searched in small windows, while labelled ships need their harbours."""
        return self.simulated_fraction * 160 / size_px

    def copy_fixed_settings(self, original: Recipe) -> Recipe:
        """No option sets these, so a run keeps those of the release that started it."""
        names = ["crop_sizes_px", "simulated_fraction", "downscaled_fraction"]
        names += ["backscatter_fraction", "tightens_loose_boxes", "presence_weight"]
        names += ["weak_augmentation_fraction", "mining"]
        return replace(self, **{name: getattr(original, name) for name in names})

    def adapt_to_fine_tuning(self, initial_weights: str) -> Recipe:
        rate = self.learning_rate / 5
        return replace(self, initial_weights=initial_weights, epochs=20, learning_rate=rate)

    def extend_to_min_steps(self, crops_per_epoch: int) -> Recipe:
        """A default number of epochs on a few corrections would end within the warm-up."""
        min_epochs = math.ceil(_MIN_STEPS * self.batch_size / crops_per_epoch)
        return replace(self, epochs=max(self.epochs or 0, min_epochs))


# docs/papers.md says which of these the papers print, and which we had to choose.
_FIRST_PAPER = Recipe(
    epochs=150,
    whole_images=True,
    batch_size=16,
    optimiser="sgd",
    learning_rate=1e-5,
    weight_decay=5e-4,
)
_SECOND_PAPER = Recipe(
    epochs=100,
    whole_images=True,
    batch_size=8,
    optimiser="adamw",
    learning_rate=1e-4,
    initial_weights="imagenet",
)
_OURS = {
    # It must also work on Sentinel-1; the others learn the given data alone.
    "default": Recipe(
        epochs=250,
        crop_sizes_px=(96, 128, 96, 256, 96, 160, 128, 352),
        simulated_fraction=0.15,
        downscaled_fraction=0.12,
        backscatter_fraction=0.42,
        tightens_loose_boxes=True,
        presence_weight=0.5,
    ),
    "cbam-resnet": Recipe(
        epochs=60, learning_rate=2e-3, backbone_rate_factor=0.2, initial_weights="imagenet"
    ),
}
# A GPU run sees each ship hundreds of times, so it uses larger crops and more weight decay.
_LONG: dict[str, Any] = {
    "epochs": 1000,
    "batch_size": 384,
    "crop_sizes_px": (128, 256, 160, 96, 320, 128, 192, 416),
    "weight_decay": 0.08,
}


def get_recipe(model: str, name: str = "ours") -> Recipe:
    ours = _OURS.get(model, Recipe(epochs=100, learning_rate=3e-3))
    ours = replace(ours, weak_augmentation_fraction=0.25)
    if name in ("ours", "long"):
        return replace(ours, **_LONG) if name == "long" else ours
    if name != "paper":
        raise OptionError(f"--recipe is ours, long or paper, not {name}")
    if model == "default":
        raise OptionError("the default model is in neither paper; choose another --model")
    return _SECOND_PAPER if model == "cbam-resnet" else _FIRST_PAPER
