"""Turns a parsed ONNX model into a checked, sorted graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

import onnx
import onnx_ir as ir

from normplugin.base.errors import NormpluginError, first_line
from ort_transforms import maps
from ort_transforms.calls import STANDARD_DOMAINS

# For a model that has no standard operator yet, and may get some.
_ANY_OPSET = 13
# The nodes that calls of local functions may expand to.
MAX_EXPANSION = 100_000


def deserialize(proto: onnx.ModelProto) -> ir.Model:
    check_expansion(proto)
    try:
        model = maps.deserialize(proto)
        sparse = {tensor.values.name for tensor in proto.graph.sparse_initializer}
        _check_defined(model.graph, sparse)
        _unify_opsets(model)
        if not _is_sorted(model.graph):
            model.graph.sort()
    except (ir.serde.SerdeError, ValueError, RecursionError) as error:
        cause = first_line(error.__cause__ or error)
        raise NormpluginError(f"the graph is invalid: {cause}; export it again") from error
    return model


def check_expansion(proto: onnx.ModelProto) -> None:
    """Every tool expands functions, and a few that each call the next twice never end."""
    calls = {(f.domain, f.name, f.overload): list(_operators(f.node)) for f in proto.functions}
    if not calls:
        return
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for key in filter(calls.__contains__, TopologicalSorter(calls).static_order()):
            sizes[key] = min(sum(1 + sizes.get(each, 0) for each in calls[key]), MAX_EXPANSION + 1)
    except CycleError:
        raise NormpluginError("a function is invalid: it calls itself; export it again") from None
    if sum(sizes.get(key, 0) for key in _operators(proto.graph.node)) > MAX_EXPANSION:
        raise NormpluginError(
            f"the model's functions expand to more than {MAX_EXPANSION:,} nodes, which is the "
            "limit; export it without functions"
        )


def _operators(nodes: Iterable[onnx.NodeProto]) -> Iterator[tuple[str, str, str]]:
    for node in nodes:
        yield node.domain, node.op_type, node.overload
        for attribute in node.attribute:
            yield from _operators(attribute.g.node)


def _check_defined(graph: ir.Graph, sparse: Collection[str]) -> None:
    for node in graph:
        for value in node.inputs:
            if value is not None and value.graph is None and value.name not in sparse:
                raise ValueError(f"nothing computes {value.name!r}")


def _unify_opsets(model: ir.Model) -> None:
    """ONNX Runtime runs a function at the model's opsets, which must mean the same as its own."""
    imports = model.opset_imports
    for function in model.functions.values():
        for domain, version in function.opset_imports.items():
            spellings = STANDARD_DOMAINS if domain in STANDARD_DOMAINS else [domain]
            own = next((imports[name] for name in sorted(spellings) if name in imports), version)
            function.opset_imports[domain] = imports[domain] = own
    if model.ir_version >= 3 and imports.keys().isdisjoint(STANDARD_DOMAINS):
        if any(node.domain in STANDARD_DOMAINS for node in model.graph.all_nodes()):
            raise ValueError("it names no opset for its standard operators")
        imports[""] = _ANY_OPSET


def _is_sorted(graph: ir.Graph) -> bool:
    seen: set[ir.Node | None] = {None}
    for node in graph.all_nodes():
        if not all(value is None or value.producer() in seen for value in node.inputs):
            return False
        seen.add(node)
    return True
