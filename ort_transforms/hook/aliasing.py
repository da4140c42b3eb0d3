"""Keeps it safe to bind one buffer as both an input and an output, as programs do with a state.

A layer cannot write where it reads. Once the scale before or after it is folded, nothing else may
stand between the two, so such an output gets a copy.
"""

from __future__ import annotations

import onnx_ir as ir

from ort_transforms.builder import Names

_LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_VIEWS = {"Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
# The runtime makes these a part of the layer before them.
_JOINING = _VIEWS | {"Add", "BatchNormalization", "Div", "Mul", "Sum"}
_JOINING |= {"Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh"}
_MOST_JOINING = 5


def separate_ends(model: ir.Model) -> None:
    graph = model.graph
    for at, output in enumerate(graph.outputs):
        layers = _layers_writing(output, _MOST_JOINING)
        read = (_viewed(value) for layer in layers for value in layer.inputs if value)
        if any(_could_share(value, output) for value in read):
            copy = ir.node("Concat", [output], {"axis": 0})  # An Identity would be dropped.
            graph.append(copy)
            graph.outputs[at] = result = copy.outputs[0]
            name, output.name = output.name, Names(model).new("uncopied")
            result.name, result.type, result.shape = name, output.type, output.shape


def _layers_writing(value: ir.Value | None, steps: int) -> list[ir.Node]:
    node = value.producer() if value else None
    if node and node.op_type in _JOINING and steps:
        return [layer for each in node.inputs for layer in _layers_writing(each, steps - 1)]
    return [node] if node and node.op_type in _LAYERS else []


def _viewed(value: ir.Value) -> ir.Value:
    while (node := value.producer()) and node.op_type in _VIEWS and node.inputs[0]:
        value = node.inputs[0]
    return value


def _could_share(fed: ir.Value, output: ir.Value) -> bool:
    if not fed.is_graph_input() or fed.is_initializer() or fed.type != output.type:
        return False
    if fed.shape is None or output.shape is None:
        return bool(fed.shape or output.shape)
    sizes = zip(fed.shape, output.shape, strict=False)
    differ = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
    return len(fed.shape) == len(output.shape) > 0 and not differ
