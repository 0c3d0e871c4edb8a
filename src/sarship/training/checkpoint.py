"""A run's checkpoint: one safetensors file, with the run's state as JSON in its header."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from sarship.core.errors import BadInputError, MissingInputError
from sarship.core.files import write_atomically
from sarship.core.serialisation import decode_document, encode_document
from sarship.inference.model_config import NetworkConfig
from sarship.inference.model_loading import SHIPPED_MODEL_PATH
from sarship.training.recipes import Recipe

FORMAT_VERSION = 5
FILE_NAME = "checkpoint.safetensors"
# Prefixes of "group/name" keys, and how files spell them. The first match applies.
_STORED_PREFIXES = {
    "network/second_stage.": "network/second_look.",
    "ema/second_stage.": "average/second_look.",
    "ema/": "average/",
}
_LOADED_PREFIXES = {stored: prefix for prefix, stored in _STORED_PREFIXES.items()}


class RunState(Struct):
    model: str
    network: NetworkConfig
    recipe: Recipe
    #: The training data's names, counts and label digest.
    data: dict[str, Any]
    step: int = 0
    crop_count: int = field(default=0, name="crops")
    seconds: float = 0.0
    #: The fraction of the budget that is spent.
    progress: float = 0.0
    #: The raw score with the best F1 on validation data: `detect`'s default threshold.
    min_score: float = 0.3
    calibration: list[float] = []
    #: Stored by formats 3 and 4, with the tensor group "mistakes". Training reads neither.
    mined_at_crops: int = 0
    history: list[dict[str, float]] = []


@dataclass(frozen=True)
class Checkpoint:
    state: RunState
    #: By group: "network", "ema" (the weights to export) and "optimiser".
    tensors: dict[str, dict[str, Tensor]]

    def save_file(self, path: Path) -> None:
        flat = {
            _replace_prefix(f"{group}/{name}", _STORED_PREFIXES): tensor.detach().cpu().contiguous()
            for group, tensors in self.tensors.items()
            for name, tensor in tensors.items()
        }
        header = encode_document(self.state, FORMAT_VERSION)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(save(flat, {"sarship": header}))

    @classmethod
    def load_run(cls, run: Path | str) -> Checkpoint:
        """Load from a run directory, from a file, or the shipped weights for "default"."""
        is_shipped = run == "default" or (Path(run) == Path("default") and not Path(run).exists())
        path = SHIPPED_MODEL_PATH.with_suffix(".safetensors") if is_shipped else Path(run)
        path = path if path.is_file() else path / FILE_NAME
        if not path.exists():
            raise MissingInputError(f"no {FILE_NAME} in {run}; give a `sarship train` directory")
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                state = decode_document(file.metadata()["sarship"], RunState, FORMAT_VERSION, path)
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = _replace_prefix(key, _LOADED_PREFIXES).split("/")
                    tensors[group][name] = file.get_tensor(key)
        except (SafetensorError, KeyError, TypeError) as error:
            raise BadInputError(f"{path} is damaged or not a checkpoint ({error})") from None
        return cls(state, tensors)


def _replace_prefix(key: str, replacements: dict[str, str]) -> str:
    for prefix, replacement in replacements.items():
        if key.startswith(prefix):
            return replacement + key.removeprefix(prefix)
    return key
