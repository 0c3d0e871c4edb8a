"""The peer: YOLOv8n's network time alone, in ONNX Runtime, on all cores.

Its weights are random, which costs the same to run. `python` is the interpreter of an environment
with Ultralytics, which then exports the network; without it, sarship's build of the architecture
is used, which needs the train extra.
"""

import subprocess
import tempfile
import time
from pathlib import Path

from timing import ULTRALYTICS_PEER


def time_peer(tile_count: int, python: Path | None = None) -> float:
    """Seconds for `tile_count` images of 800 px."""
    return time_peer_on_shapes([(800, 800)] * tile_count, python)


def time_peer_on_shapes(shapes_hw: list[tuple[int, int]], python: Path | None = None) -> float:
    """Seconds for one image of each shape."""
    import numpy as np

    from sarship.core.concurrency import get_thread_count
    from sarship.inference.onnx_runtime import import_onnxruntime

    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_thread_count()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "peer.onnx")
        export_peer(path, python)
        session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    noise = np.random.default_rng(0).random(3 * max(h * w for h, w in shapes_hw), np.float32)
    feeds = [{name: noise[: 3 * h * w].reshape(1, 3, h, w)} for h, w in shapes_hw]
    session.run(None, feeds[0])
    start_s = time.perf_counter()
    for feed in feeds:
        session.run(None, feed)
    return time.perf_counter() - start_s


def export_peer(path: Path, python: Path | None) -> None:
    if python:
        command = [python, ULTRALYTICS_PEER, "export", path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return
    from sarship.inference.model_config import NETWORKS, ModelInfo
    from sarship.networks.assembly import build_network
    from sarship.training.export import write_onnx

    config = NETWORKS["yolov8n"]
    write_onnx(build_network(config), ModelInfo("peer", config, 0, 0, 0, {}), path)
