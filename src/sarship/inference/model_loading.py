"""Resolution of a model's name or path to a detector."""

import os
from functools import lru_cache
from pathlib import Path

from sarship.core.errors import MissingInputError, OptionError
from sarship.inference.cfar import CfarDetector
from sarship.inference.detector import Detector
from sarship.inference.model_config import NETWORKS
from sarship.inference.onnx_runtime import load_onnx_detector

SHIPPED_MODEL_PATH = Path(__file__).parents[1] / "weights" / "default.onnx"
#: The same weights without quantisation, for GPUs.
SHIPPED_FLOAT_MODEL_PATH = SHIPPED_MODEL_PATH.with_suffix(".float.onnx")
#: The file that a finished training run exports to its directory.
RUN_MODEL_NAME = "model.onnx"


def load_detector(model: str | os.PathLike[str], device: str = "cpu") -> Detector:
    """Load "default", "cfar", an ONNX file or a run directory on "cpu", "cuda" or "cuda:N".

    Raises:
        MissingInputError: If `model` does not exist.
        BadInputError: If it is not a sarship model of a known format.
        OptionError: If it has no weights, or `device` is unavailable.
    """
    if model == "cfar":
        if device != "cpu":
            raise OptionError("cfar runs on the CPU only; omit --device")
        return CfarDetector()
    path = resolve_model_path(model)
    if device != "cpu" and path == SHIPPED_MODEL_PATH.resolve():
        path = SHIPPED_FLOAT_MODEL_PATH
    return _load_cached_detector(path, path.stat().st_mtime_ns, device)


def resolve_model_path(model: str | os.PathLike[str]) -> Path:
    if model != "default" and model in NETWORKS:
        raise OptionError(
            f"{model} ships without weights; run `sarship train DATASET --model {model} -o RUN` "
            "and give --model RUN"
        )
    path = SHIPPED_MODEL_PATH if model == "default" else Path(model)
    if path.is_dir():
        if not (path / RUN_MODEL_NAME).exists():
            raise MissingInputError(
                f"{path} holds no finished model; finish its training, or use `sarship export`"
            )
        path = path / RUN_MODEL_NAME
    if not path.is_file():
        raise MissingInputError(f"no model {model}; give default, cfar, an .onnx file or a run")
    return path.resolve()


@lru_cache(2)
def _load_cached_detector(path: Path, _modified_ns: int, device: str) -> Detector:
    """Cached, for programs that call `detect` once per image."""
    return load_onnx_detector(path, device)
