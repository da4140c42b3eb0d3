"""Types and shapes, inferred afresh: those stored in a file are often out of date."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeAlias

import onnx
from onnx import helper

from normplugin.graph.shapes import Partial
from normplugin.graph.tensors import DType
from ort_transforms.calls import STANDARD_DOMAINS

Fact: TypeAlias = tuple[DType | None, Partial]
Facts: TypeAlias = dict[str, Fact]
_NOTHING: Fact = (None, None)


def infer(proto: onnx.ModelProto) -> tuple[Facts, Facts]:
    """By tensor name: of the main graph, and of all inner graphs together."""
    skeleton = _without_weights(proto)
    # If this fails, the core infers what it can by itself.
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        skeleton = onnx.shape_inference.infer_shapes(skeleton, data_prop=True)
    main, *inner = graphs_in(skeleton.graph)
    return _by_name([main]), _by_name(inner)


def _by_name(graphs: list[onnx.GraphProto]) -> Facts:
    """A name that two graphs use differently is left out."""
    facts: Facts = {}
    for graph in graphs:
        infos = itertools.chain(graph.input, graph.value_info, graph.output)
        own = [(info.name, _fact(info.type.tensor_type)) for info in infos]
        silent = {name for node in graph.node for name in node.output} - dict(own).keys()
        for name, fact in [*own, *((name, _NOTHING) for name in silent)]:
            if facts.setdefault(name, fact) != fact:
                facts[name] = _NOTHING
    return facts


def _without_weights(proto: onnx.ModelProto) -> onnx.ModelProto:
    source = proto.graph
    skeleton = onnx.ModelProto(
        ir_version=max(proto.ir_version, 4),
        opset_import=proto.opset_import,
        functions=proto.functions,
    )
    graph = skeleton.graph
    graph.node.extend(source.node)
    graph.input.extend(source.input)
    listed = {info.name for info in source.input}
    for tensor in source.initializer:
        if tensor.name in listed and proto.ir_version >= 4:
            continue
        if math.prod(tensor.dims) <= 64 and not tensor.external_data:
            graph.initializer.append(tensor)
        elif tensor.name not in listed:
            graph.input.append(
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
    # Only the file can tell what a custom op gives.
    custom = {name for node in source.node if not _is_standard(node) for name in node.output}
    graph.value_info.extend(i for i in (*source.value_info, *source.output) if i.name in custom)
    # Exporters reuse names such as "?" for sizes that differ, so each size gets its own.
    for info in itertools.chain(graph.input, graph.value_info):
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value") or dim.dim_value < 0:
                dim.dim_param = f"{info.name}[{axis}]"
    for inner in itertools.islice(graphs_in(graph), 1, None):
        del inner.value_info[:]
        # A loop may change a carried value's shape from one turn to the next.
        for info in itertools.chain(inner.input, inner.output):
            for dim in info.type.tensor_type.shape.dim:
                if dim.HasField("dim_param") or dim.dim_value < 0:
                    dim.Clear()
    return skeleton


def _is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in STANDARD_DOMAINS and onnx.defs.has(node.op_type)


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from graphs_in(attribute.g)


def _fact(kind: onnx.TypeProto.Tensor) -> Fact:
    known = kind.elem_type in helper.get_all_tensor_dtypes()
    dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type) if known else None
    if not kind.HasField("shape"):
        return dtype, None
    return dtype, [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.shape.dim
    ]
