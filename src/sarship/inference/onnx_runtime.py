"""Loading of exported networks into ONNX Runtime."""

import base64
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sarship.core.arrays import Floats
from sarship.core.errors import BadInputError, OptionError
from sarship.core.serialisation import decode_document
from sarship.inference.detector import NetworkDetector
from sarship.inference.model_config import ModelInfo
from sarship.inference.score_calibration import calibrate_scores

FORMAT_VERSION = 5
METADATA_KEY = "sarship"
INPUT_NAME, SIZES_NAME, OUTPUT_NAME = "images", "sizes", "predictions"
#: The second stage is a separate ONNX model, stored under this key so that a model is one file.
SECOND_STAGE_KEY = "sarship.second_look"
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


@dataclass(frozen=True)
class OnnxDetector(NetworkDetector):
    info: ModelInfo


def import_onnxruntime() -> Any:
    """Import `onnxruntime` with telemetry disabled. Import it in no other way."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library is loaded
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def load_onnx_detector(path: Path, device: str = "cpu") -> OnnxDetector:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # windows run in parallel, which scales better
    options.enable_mem_pattern = False  # it would cache a plan for every window size
    options.log_severity_level = 4
    providers = _select_providers(device, onnxruntime.get_available_providers())
    model = path.read_bytes()  # a model loaded from bytes cannot reference external files
    if device != "cpu":
        if b"DequantizeLinear" in model:  # the CUDA provider would run it on the CPU, or slowly
            raise OptionError(
                f"{path} is quantised to int8, which --device {device} does not accelerate; "
                "export it again without --int8"
            )
        onnxruntime.preload_dlls()  # CUDA and cuDNN may come from PyPI packages
    try:
        session = onnxruntime.InferenceSession(model, options, providers)
        metadata = session.get_modelmeta().custom_metadata_map
        document = metadata[METADATA_KEY]
        if second := metadata.get(SECOND_STAGE_KEY):
            second = onnxruntime.InferenceSession(base64.b64decode(second), options, providers)
    except Exception:  # ONNX Runtime's errors have no narrower base class
        raise BadInputError(
            f"{path} is damaged or not a sarship model; create one with `sarship export RUN`"
        ) from None
    if device != "cpu" and _CUDA not in session.get_providers():  # the fallback would be silent
        raise OptionError(f"--device {device} did not start; check the driver, CUDA and cuDNN")
    info = decode_document(document, ModelInfo, FORMAT_VERSION, path)

    def run_first_stage(images: Floats) -> Floats:
        return session.run([OUTPUT_NAME], {INPUT_NAME: images})[0]

    def run_second_stage(rois: Floats, sizes_wh: Floats) -> Floats:
        return second.run([OUTPUT_NAME], {INPUT_NAME: rois, SIZES_NAME: sizes_wh})[0]

    min_score = round(float(calibrate_scores(np.array(info.min_score), info.calibration)), 2)
    return OnnxDetector(
        run_first_stage,
        info.network,
        min_score,
        info,
        calibration=tuple(info.calibration),
        second_stage=run_second_stage if second else None,
    )


def _select_providers(device: str, available: list[str]) -> list[Any]:
    if device == "cpu":
        return [_CPU]
    if not (cuda := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise OptionError(f"--device must be cpu, cuda or cuda:N, not {device}")
    if _CUDA not in available:
        raise OptionError(
            "--device cuda needs ONNX Runtime's GPU build; "
            "run `pip uninstall onnxruntime`, then `pip install onnxruntime-gpu`"
        )
    # Windows have many sizes, and an exhaustive algorithm search for each costs more than it saves.
    return [(_CUDA, {"device_id": int(cuda[1] or 0), "cudnn_conv_algo_search": "HEURISTIC"}), _CPU]
