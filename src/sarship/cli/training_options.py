"""Options that `train` and `ablate` share, and their conversion."""

from typing import Annotated, Any

from msgspec.structs import replace
from typer import Option

from sarship.core.errors import OptionError
from sarship.inference.model_config import NETWORKS, NetworkConfig
from sarship.training.recipes import Recipe

NetworkName = Annotated[str, Option("--model", metavar="NAME", help=", ".join(NETWORKS))]
RecipeName = Annotated[str, Option("--recipe", metavar="ours|long|paper", help="How to train.")]
Epochs = Annotated[int | None, Option(help="Budget in passes over the data. Unset: the recipe's.")]
Minutes = Annotated[float | None, Option(help="Budget in training time, in place of --epochs.")]
BatchSize = Annotated[int | None, Option(help="Crops of 160 px, or whole images, per step.")]
Workers = Annotated[int, Option(min=0, help="Processes that prepare batches.")]
Width = Annotated[float | None, Option(help="Factor on channels; YOLOv8s has 0.5.")]
Depth = Annotated[float | None, Option(help="Factor on blocks; YOLOv8s has 0.33.")]
Strides = Annotated[str | None, Option(help="Output levels, such as 4,8,16.")]


def drop_unset(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def parse_integers(text: str, option: str) -> tuple[int, ...]:
    parts = text.replace(",", " ").split()
    if not (parts and all(part.isdecimal() for part in parts)):
        raise OptionError(f"{option} takes comma-separated integers, not {text}")
    return tuple(dict.fromkeys(map(int, parts)))


def get_network_config(model: str) -> NetworkConfig:
    if model not in NETWORKS:
        raise OptionError(f"cannot train {model}; --model is one of {', '.join(NETWORKS)}")
    return NETWORKS[model]


def override_architecture(
    network: NetworkConfig, width: float | None, depth: float | None, strides: str | None
) -> NetworkConfig:
    parsed_strides = None if strides is None else parse_integers(strides, "--strides")
    return replace(network, **drop_unset(width=width, depth=depth, strides=parsed_strides))


def override_recipe(
    recipe: Recipe, epochs: int | None, minutes: float | None, **others: Any
) -> Recipe:
    if (epochs, minutes) != (None, None):
        recipe = replace(recipe, epochs=epochs, minutes=minutes)
    return replace(recipe, **drop_unset(**others))
