"""Export of a trained network as one self-describing ONNX file."""

import base64
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from sarship.core.errors import OptionError
from sarship.core.files import check_writable, write_atomically
from sarship.core.serialisation import convert_to_builtins, encode_document
from sarship.inference.model_config import ModelInfo
from sarship.inference.onnx_runtime import (
    FORMAT_VERSION,
    INPUT_NAME,
    METADATA_KEY,
    OUTPUT_NAME,
    SECOND_STAGE_KEY,
    SIZES_NAME,
)
from sarship.inference.second_stage import ROI_SIZE_PX
from sarship.networks.assembly import (
    ExportWrapper,
    Network,
    build_network,
    compute_network_size,
    get_second_stage,
)
from sarship.training.batches import Batch, build_batch_source
from sarship.training.checkpoint import FILE_NAME, Checkpoint, RunState
from sarship.training.data import TrainingData
from sarship.training.proposals import PROPOSALS_PER_CROP, extract_rois, sample_proposals
from sarship.training.quantisation import Feed, quantise_model

_CALIBRATION_BATCHES = 12


def export_run(
    run: Path | str, path: Path, *, int8: TrainingData | None = None, overwrite: bool = False
) -> ModelInfo:
    """Export a run's EMA weights, whether or not its training has finished.

    A .safetensors file holds just those weights, for fine-tuning. With `int8`, the network is
    quantised, with activation ranges calibrated on crops of that data.
    """
    if int8 and path.suffix != ".onnx":
        raise OptionError(f"--int8 makes an ONNX file; end the name of {path} in .onnx")
    if path.suffix not in (".onnx", ".safetensors"):
        raise OptionError(f"cannot write {path}; end its name in .onnx or .safetensors")
    if path.resolve() in (Path(run, FILE_NAME).resolve(), Path(run).resolve()):
        raise OptionError(f"{path} is the run's own checkpoint; give the export another name")
    check_writable(path, overwrite=overwrite)
    checkpoint = Checkpoint.load_run(run)
    state = checkpoint.state
    # Exports are shared, and a full path would disclose the user's directories.
    state.recipe = replace(state.recipe, initial_weights=Path(state.recipe.initial_weights).name)
    network = build_network(state.network)
    network.load_state_dict(checkpoint.tensors["ema"])
    training = {
        "recipe": convert_to_builtins(state.recipe),
        "data": state.data,
        "crops": state.crop_count,
        "progress": state.progress,
    }
    size = compute_network_size(state.network)
    info = ModelInfo(
        state.model,
        state.network,
        state.min_score,
        *size,
        training,
        state.calibration,
    )
    if path.suffix == ".onnx":
        write_onnx(network, info, path, _build_calibration_batches(int8, state) if int8 else ())
    else:
        Checkpoint(state, {"ema": checkpoint.tensors["ema"]}).save_file(path)
    return info


def _build_calibration_batches(data: TrainingData, state: RunState) -> list[Batch]:
    recipe = replace(state.recipe, batch_size=min(state.recipe.batch_size, 32))  # bounds memory
    batches = build_batch_source(data, recipe, state.network.channel_mode)
    return [batches[step] for step in range(_CALIBRATION_BATCHES)]


def write_onnx(
    network: Network, info: ModelInfo, path: Path, int8_batches: Sequence[Batch] = ()
) -> None:
    shapes = {INPUT_NAME: {0: "batch", 2: "height", 3: "width"}}
    feeds = [{INPUT_NAME: batch.build_inputs().numpy()} for batch in int8_batches]
    model = _convert_to_onnx(ExportWrapper(network), [torch.zeros(2, 3, 150, 200)], shapes, feeds)
    model.metadata_props.add(key=METADATA_KEY, value=encode_document(info, FORMAT_VERSION))
    if second_stage := get_second_stage(network):
        shapes = {INPUT_NAME: {0: "batch"}, SIZES_NAME: {0: "batch"}}
        feeds = [_build_second_stage_feed(network, batch) for batch in int8_batches]
        example = [torch.zeros(2, 3, ROI_SIZE_PX, ROI_SIZE_PX), torch.ones(2, 2)]
        second = _convert_to_onnx(second_stage, example, shapes, feeds).SerializeToString()
        model.metadata_props.add(key=SECOND_STAGE_KEY, value=base64.b64encode(second).decode())
    with write_atomically(path) as temporary_path:
        onnx.save(model, temporary_path, format="protobuf")


@torch.no_grad()
def _build_second_stage_feed(network: Network, batch: Batch) -> Feed:
    images, count = batch.build_inputs(), PROPOSALS_PER_CROP * batch.crop_count
    torch.manual_seed(0)
    proposals = sample_proposals(network(images), batch.ships, batch.ignored, count)
    rois = extract_rois(images, proposals).contiguous()
    return {INPUT_NAME: rois.numpy(), SIZES_NAME: proposals.sizes_wh.numpy()}


def _convert_to_onnx(
    module: nn.Module,
    example: list[Tensor],
    dynamic_axes: dict[str, dict[int, str]],
    int8_feeds: list[Feed],
) -> onnx.ModelProto:
    with _suppress_warnings():
        program = torch.onnx.export(
            module.eval(),
            tuple(example),
            input_names=list(dynamic_axes),
            output_names=[OUTPUT_NAME],
            dynamic_shapes=tuple(dynamic_axes.values()),
            opset_version=18,
            verbose=False,
        )
        assert program is not None
        model = (
            quantise_model(program.model_proto, int8_feeds) if int8_feeds else program.model_proto
        )
    graph = model.graph
    # The exporter records stack traces, which would disclose local paths.
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    del graph.value_info[:]
    return model


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """The exporter warns about its internals, on which a user cannot act."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
