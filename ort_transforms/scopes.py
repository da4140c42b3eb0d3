"""Inlines local functions, and keeps the names in nested graphs apart."""

from __future__ import annotations

from collections.abc import Set

import onnx_ir as ir

from normplugin.errors import NormpluginError, first_line
from ort_transforms.builder import Names


def inline(model: ir.Model, everything: bool) -> bool:
    """A function's parameters are its caller's constants, so one that holds a norm is inlined."""
    chosen: set[ir.OperatorIdentifier] = set()

    def is_wanted(function: ir.Function) -> bool:
        return everything or any(
            node.op_identifier() in chosen or node.op_type.endswith(("Normalization", "Sqrt"))
            for node in function.all_nodes()
        )

    while more := [k for k, f in model.functions.items() if k not in chosen and is_wanted(f)]:
        chosen.update(more)
    if not chosen:
        return False
    from onnx_ir.passes.common import InlinePass  # Slow to import, and most models do without.

    try:
        InlinePass(lambda function: function.identifier() in chosen)(model)
    except (ValueError, RuntimeError, ir.passes.PreconditionError) as error:
        cause = first_line(error.__cause__ or error)
        raise NormpluginError(f"a function is invalid: {cause}; export it again") from error
    for unused in chosen & model.functions.keys():
        del model.functions[unused]
    return True


def unshadow(graph: ir.Graph, names: Names, outside: Set[str | None] = frozenset()) -> None:
    """A file binds by name, so an inner tensor must not hide one that the graph now reads."""
    own = [*graph.inputs, *graph.initializers.values(), *(v for n in graph for v in n.outputs)]
    for value in own:
        if value.name and value.name in outside:
            value.name = names.new("inner")
    attributes = (a for node in graph for a in node.attributes.values() if not a.is_ref())
    if bodies := [a.as_graph() for a in attributes if a.type == ir.AttributeType.GRAPH]:
        visible = outside | {value.name for value in own}
        for body in bodies:
            unshadow(body, names, visible)
