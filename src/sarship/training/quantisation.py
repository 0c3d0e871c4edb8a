"""Static int8 quantisation of an exported network, for faster CPU inference."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node

from sarship.core.arrays import Floats
from sarship.inference.onnx_runtime import OUTPUT_NAME, import_onnxruntime

_JOINS = ("Add", "Concat", "Mul")

#: A model's inputs, by name.
Feed = dict[str, Floats]


class _CalibrationReader:
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def quantise_model(model: onnx.ModelProto, feeds: Iterable[Feed]) -> onnx.ModelProto:
    """Calibrate each layer's activation range on `feeds`."""
    import_onnxruntime()
    from onnxruntime.quantization import QuantType, quantize_static

    with tempfile.TemporaryDirectory() as directory:
        before, after = Path(directory, "float.onnx"), Path(directory, "int8.onnx")
        onnx.save(model, before)
        quantize_static(
            before,
            after,
            _CalibrationReader(feeds),
            nodes_to_quantize=_select_hidden_nodes(model.graph),
            per_channel=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            reduce_range=True,  # 7-bit weights, or sums overflow on processors without VNNI
            extra_options={"CalibMovingAverage": True},  # one outlier must not widen a range
        )
        model = onnx.load(after)
    _replace_resize_with_gather(model.graph)
    return model


def _select_hidden_nodes(graph: onnx.GraphProto) -> list[str]:
    """Exclude the first convolution, which gains no speed, and the last, which need precision."""
    producers = {name: node for node in graph.node for name in node.output}

    def find_ancestors(tensors: list[str], through_convolutions: bool) -> list[onnx.NodeProto]:
        ancestors = {}
        while tensors:
            node = producers.get(tensors.pop())
            if node and node.name not in ancestors and node.op_type != "Shape":
                ancestors[node.name] = node
                if through_convolutions or node.op_type != "Conv":
                    tensors += node.input if node.op_type in _JOINS else node.input[:1]
        return list(ancestors.values())

    last = [
        node.input[0] for node in find_ancestors([OUTPUT_NAME], False) if node.op_type == "Conv"
    ]
    second = [node for node in graph.node if node.op_type == "Conv"][1]
    stem = find_ancestors([second.input[0]], True)
    return [node.name for node in find_ancestors(last, True) if node not in stem]


def _replace_resize_with_gather(graph: onnx.GraphProto) -> None:
    """Int8 feature maps are channels-last, for which ONNX Runtime's Resize copies byte by byte."""
    producers = {name: node for node in graph.node for name in node.output}
    consumers = {name: node for node in graph.node for name in node.input[:1]}
    constants = {f"count_{n}": np.array(n) for n in range(3)}
    graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    nodes = []
    for node in graph.node:
        nodes.append(node)
        nearest = any(a.name == "mode" and a.s == b"nearest" for a in node.attribute)
        if node.op_type != "Resize" or not nearest or node.input[0] not in producers:
            continue
        before, after = producers[node.input[0]], consumers[node.output[0]]
        if (before.op_type, after.op_type) != ("DequantizeLinear", "QuantizeLinear"):
            continue
        get_name = f"{node.name}/".__add__
        nodes[-1:] = [
            make_node("Transpose", before.input[:1], [get_name("0")], perm=[0, 2, 3, 1]),
            make_node("Shape", [get_name("0")], [get_name("shape")]),
        ]
        for axis in (1, 2):
            size, twice, steps, source = (get_name(f"{name}{axis}") for name in "abcd")
            nodes += [
                make_node("Gather", [get_name("shape"), f"count_{axis}"], [size]),
                make_node("Add", [size, size], [twice]),
                make_node("Range", ["count_0", twice, "count_1"], [steps]),
                make_node("Div", [steps, "count_2"], [source]),
                make_node(
                    "Gather", [get_name(f"{axis - 1}"), source], [get_name(f"{axis}")], axis=axis
                ),
            ]
        nodes += [
            make_node("Transpose", [get_name("2")], [get_name("3")], perm=[0, 3, 1, 2]),
            make_node("DequantizeLinear", [get_name("3"), *before.input[1:]], node.output),
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)
