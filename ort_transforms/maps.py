"""Carries values of a map type past onnx-ir, which has none. Classifiers often end in one."""

from __future__ import annotations

from collections.abc import Iterator

import onnx
import onnx_ir as ir

from ort_transforms.facts import graphs_in


def deserialize(proto: onnx.ModelProto) -> ir.Model:
    """A value that holds a map is left without a type."""
    if any(_maps(proto)):
        proto = onnx.ModelProto.FromString(proto.SerializeToString())
        for info in _maps(proto):
            info.ClearField("type")
    return ir.serde.deserialize_model(proto)


def restore(proto: onnx.ModelProto, original: onnx.ModelProto) -> onnx.ModelProto:
    types = {info.name: info.type for info in _maps(original)}
    for info in _infos(proto) if types else ():
        if info.name in types and not info.type.WhichOneof("value"):
            info.type.CopyFrom(types[info.name])
    return proto


def _maps(proto: onnx.ModelProto) -> Iterator[onnx.ValueInfoProto]:
    return (info for info in _infos(proto) if _holds_map(info.type))


def _infos(proto: onnx.ModelProto) -> Iterator[onnx.ValueInfoProto]:
    for graph in graphs_in(proto.graph):
        yield from (*graph.input, *graph.output, *graph.value_info)
    for function in proto.functions:
        yield from function.value_info


def _holds_map(kind: onnx.TypeProto) -> bool:
    field = kind.WhichOneof("value")
    if field in ("sequence_type", "optional_type"):
        return _holds_map(getattr(kind, field).elem_type)
    return kind.HasField("map_type")
