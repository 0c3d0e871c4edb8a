import json
import os
import shutil

import onnx
import pytest

from sarship.core.errors import SarshipError
from sarship.inference.model_loading import SHIPPED_MODEL_PATH, load_detector
from sarship.inference.onnx_runtime import import_onnxruntime, load_onnx_detector


def test_the_shipped_model_is_small_fully_trained_and_free_of_local_paths():
    info = load_onnx_detector(SHIPPED_MODEL_PATH).info
    assert SHIPPED_MODEL_PATH.stat().st_size <= 8 * 10**6
    assert info.training["progress"] == 1
    assert b"site-packages" not in SHIPPED_MODEL_PATH.read_bytes()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_model_of_a_later_format_is_refused(tmp_path):
    model = onnx.load(SHIPPED_MODEL_PATH)
    model.metadata_props[0].value = json.dumps({"format_version": 99})
    onnx.save(model, tmp_path / "new.onnx")
    with pytest.raises(SarshipError, match="newer sarship"):
        load_detector(tmp_path / "new.onnx")


def test_other_files_and_untrained_names_are_refused(tmp_path):
    (tmp_path / "weights.pt").write_bytes(b"\x80\x04not a model")
    with pytest.raises(SarshipError, match="not a sarship model"):
        load_detector(tmp_path / "weights.pt")
    with pytest.raises(SarshipError, match="sarship train"):
        load_detector("yolov8n")
    with pytest.raises(SarshipError, match="no model yolo"):
        load_detector("yolo")


@pytest.fixture
def cuda_events(monkeypatch):
    """Stand in for ONNX Runtime's GPU build, and record preloading and the models of sessions."""
    onnxruntime, events = import_onnxruntime(), []

    class CudaSession(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers):
            events.append(model)
            super().__init__(model, options, ["CPUExecutionProvider"])

        def get_providers(self):
            return ["CUDAExecutionProvider"]

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: events.append("preload_dlls"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", CudaSession)
    return events


def test_cuda_preloads_libraries_and_runs_the_shipped_weights_in_floating_point(cuda_events):
    detector = load_detector("default", "cuda:1")
    assert cuda_events[0] == "preload_dlls"
    operators = {
        node.op_type for m in cuda_events[1:] for node in onnx.load_from_string(m).graph.node
    }
    assert "Conv" in operators
    assert not any("Quantize" in operator for operator in operators)
    assert detector.info == load_onnx_detector(SHIPPED_MODEL_PATH).info


def test_cuda_refuses_a_quantised_model(cuda_events, tmp_path):
    with pytest.raises(SarshipError, match="without --int8"):
        load_detector(shutil.copy(SHIPPED_MODEL_PATH, tmp_path), "cuda")
