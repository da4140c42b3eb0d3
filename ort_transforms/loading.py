"""Turns a parsed ONNX model into a checked, sorted graph."""

from __future__ import annotations

from collections.abc import Collection

import onnx
import onnx.inliner
import onnx_ir as ir

from normplugin.errors import NormpluginError, first_line


def deserialize(proto: onnx.ModelProto) -> ir.Model:
    try:
        model = ir.serde.deserialize_model(proto)
        sparse = {tensor.values.name for tensor in proto.graph.sparse_initializer}
        _check_defined(model.graph, sparse)
        if not _is_sorted(model.graph):
            model.graph.sort()
    except (ir.serde.SerdeError, ValueError, RecursionError) as error:
        cause = first_line(error.__cause__ or error)
        raise NormpluginError(f"the graph is invalid: {cause}; export it again") from error
    return model


def _check_defined(graph: ir.Graph, sparse: Collection[str]) -> None:
    for node in graph:
        for value in node.inputs:
            if value is not None and value.graph is None and value.name not in sparse:
                raise ValueError(f"nothing computes {value.name!r}")


def _is_sorted(graph: ir.Graph) -> bool:
    seen: set[ir.Node | None] = {None}
    for node in graph.all_nodes():
        if not all(value is None or value.producer() in seen for value in node.inputs):
            return False
        seen.add(node)
    return True


def inlined(proto: onnx.ModelProto, everything: bool) -> onnx.ModelProto:
    """A function's parameters are its caller's constants, so one that holds a norm is inlined."""
    chosen: dict[tuple[str, str], None] = {}
    for _ in proto.functions:
        before = len(chosen)
        for function in proto.functions:
            calls = ((node.domain, node.op_type) for node in function.node)
            if everything or any(
                c in chosen or c[1].endswith(("Normalization", "Sqrt")) for c in calls
            ):
                chosen[function.domain, function.name] = None
        if len(chosen) == before:
            break
    if not chosen:
        return proto
    try:
        return onnx.inliner.inline_selected_functions(proto, list(chosen))
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise NormpluginError(
            f"a function is invalid: {first_line(error)}; export it again"
        ) from error
