"""The edits of a graph, and the one function that checks and applies them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node, Origin, Value
from normplugin.graph.ops import Op
from normplugin.graph.shapes import SHAPE_PRESERVING
from normplugin.graph.tensors import (
    Array,
    Declared,
    DType,
    Shape,
    dtype_name,
    fits_type,
    is_float,
    largest,
)


@dataclass(frozen=True)
class Refusal:
    reason: str


@dataclass(frozen=True)
class Patch:
    """A rewrite. An empty one leaves the graph as it is.

    ``ops`` gives nodes another op, and ``inputs`` other inputs. ``values`` hands the readers of
    each key to another value, which also takes over its name if ``renames``.
    ``alters`` lists the values whose contents change, and which therefore lose their names.
    ``twins`` gives, for values that go away, one that those who read their shape can read instead.
    """

    ops: dict[Node[Any], Op] = field(default_factory=dict)
    inputs: dict[Node[Any], list[Value]] = field(default_factory=dict)
    values: dict[Value, Value] = field(default_factory=dict)
    alters: Sequence[Value] = ()
    twins: dict[Value, Value] = field(default_factory=dict)
    renames: bool = True


@dataclass(frozen=True)
class Naming:
    """The model's own nodes already compute ``node``'s output as ``op`` of ``inputs``.

    They stay as they are. Of them, the node then stands for ``main``, or else for itself.
    A Transpose amid them counts as one that comes ``then``, after ``op``.
    """

    node: Node[Any]
    op: Op
    inputs: list[Value]
    origin: Origin = field(default_factory=Origin)
    main: Node[Any] | None = None
    then: ops.Transpose | None = None


@dataclass(frozen=True)
class Bypass:
    """``value`` holds just what ``source`` does, so its readers read that.

    It is no reason to write the model. If that is written anyway, the nodes between them go.
    """

    value: Value
    source: Value


@dataclass(frozen=True)
class NewInput:
    """A model input becomes ``value``: it has another type, or its old axes in ``order``.

    ``views`` only rearrange the input, and so take on its type. ``sizes`` replace the declared.
    """

    name: str
    value: Value
    order: tuple[int, ...] | None = None
    views: Sequence[Value] = ()
    sizes: Declared = field(default_factory=dict)


@dataclass(frozen=True)
class NewOutput:
    """The model returns ``value`` in place of ``old``, whose axes it has in ``order``.

    ``frees`` says that nothing else reads ``old``, so that its contents may now change.
    """

    old: Value
    value: Value
    order: tuple[int, ...] | None
    frees: bool


@dataclass(frozen=True)
class KnownShape:
    """More is known of an input's shape than the model declares."""

    name: str
    shape: Shape | None


def apply(
    graph: Graph, edit: Patch | Naming | Bypass | NewInput | NewOutput | KnownShape
) -> Refusal | None:
    """Make an edit whole, or refuse it whole."""
    match edit:
        case Patch():
            return _rewrite(graph, edit)
        case Naming(node, op, inputs, origin, main, then):
            assert not graph.changed, "recognition comes before any rewrite"
            before = node.input
            _name(graph, node, op, inputs)
            if then and (last := before.produced_by(ops.Transpose)) and last.input.native is None:
                _stand_in(graph, before, node.output)  # The same norm, short of a parameter.
            node.origin, node.native, node.name = origin, (main or node).native, (main or node).name
            if then:
                _follow(graph, node, then)
        case Bypass(value, source):
            assert not value.pinned and _interchangeable(value, source)
            _hand_over(value, source, list(value.readers))
            graph.retired[value] = False
            _collect(graph, [value])
        case NewInput(name, new, order, views, sizes):
            old = graph.inputs[name]
            assert new.is_input and new.native is old.native, "an input keeps its place"
            assert order is None or sorted(order) == [*range(old.rank or 0)]
            graph.inputs[name], graph.retyped[new], graph.changed = new, order, True
            graph.resized[new] = sizes
            for view in (view for view in views if view.dtype != new.dtype):
                view.dtype = new.dtype
                graph.retyped |= {} if view is old else {view: None}
        case NewOutput(old, new, order, frees) if new is not old:
            fresh = fresh_nodes(graph, [new])
            if refusal := _overflow([(node, node.op) for node in fresh], fresh):
                return refusal
            for node in fresh:
                graph.attach(node)
            at = graph.outputs.index(old)
            graph.outputs[at], graph.returned[at], graph.changed = new, order, True
            old.pinned, new.pinned = not frees, True
            _collect(graph, [old])
        case KnownShape(name, shape):
            x = graph.inputs[name]
            assert _interchangeable(x, Value(x.dtype, shape)), "a declared size must stay"
            x.shape = shape
    return None


def _rewrite(graph: Graph, patch: Patch) -> Refusal | None:
    fresh = fresh_nodes(graph, patch.values.values())
    for old, new in patch.values.items():
        assert _interchangeable(old, new), "a patch must keep types and shapes"
    if refusal := _overflow([*patch.ops.items(), *((node, node.op) for node in fresh)], fresh):
        return refusal
    graph.changed |= bool(patch.ops or patch.values)
    graph.altered |= dict.fromkeys(patch.alters, len(graph.retired))
    # Those that the patch brings keep reading the old value: that is how it inserts a node.
    moves = [(old, new, list(old.readers)) for old, new in patch.values.items()]
    # Those that read a value which the model lacks can no longer stand for the model's nodes.
    for value in (*patch.values, *(node.output for node in patch.ops)):
        if value.native is None and value.producer and not value.producer.dirty:
            for reader in value.readers:
                reader.dirty = True
    for node in fresh:
        graph.attach(node)
    for node, op in patch.ops.items():
        _edit(graph, node, op, patch.inputs.get(node, node.inputs))
        node.dirty = True
    for old, new, readers in moves:
        _hand_over(old, new, readers)
        graph.retired[old] = patch.renames
    _collect(graph, list(patch.values))
    for gone, twin in patch.twins.items():
        _stand_in(graph, gone, twin)
    return None


def fresh_nodes(graph: Graph, values: Iterable[Value]) -> dict[Node[Any], None]:
    """The nodes behind ``values`` that are not in the graph yet."""
    found: dict[Node[Any], None] = {}
    pending = list(values)
    while pending:
        node = pending.pop().producer
        if node and node not in graph.nodes and node not in found:
            found[node] = None
            pending += node.inputs
    return found


def _interchangeable(old: Value, new: Value) -> bool:
    if old.dtype is not None and new.dtype is not None and old.dtype != new.dtype:
        return False
    if old.shape is None or new.shape is None:
        return True
    sizes = ((old.size(axis), new.size(axis)) for axis in range(len(old.shape)))
    return old.rank == new.rank and all(None in pair or pair[0] == pair[1] for pair in sizes)


def _overflow(edits: list[tuple[Node[Any], Op]], fresh: dict[Node[Any], None]) -> Refusal | None:
    for node, op in edits:
        if (dtype := _type_exceeded(node, op, fresh)) is not None:
            return Refusal(f"the new constants would overflow or underflow {dtype_name(dtype)}")
    return None


def _type_exceeded(node: Node[Any], op: Op, fresh: dict[Node[Any], None]) -> DType | None:
    """The type that cannot hold the op's constants, if there is one."""
    dtype = node.output.dtype
    if dtype is None or not is_float(dtype):
        return None
    scale: Array | None = None
    shift: Array | None = None
    match op:
        case ops.Affine(scale, shift) | ops.Norm(scale=scale, bias=shift):
            pass
        case ops.Linear(weights, bias=shift):
            if weights and weights.changed and not weights.survive_rounding():
                return weights.source.stored
    if scale is not None and not fits_type(scale, dtype):
        return dtype
    if shift is not None and not np.abs(shift).max(initial=0) <= largest(dtype):
        return dtype
    for value in node.inputs if node in fresh else ():
        if value.native is None and value.constant and not np.isfinite(value.constant.load()).all():
            return value.dtype
    return None


def _name(graph: Graph, node: Node[Any], op: Op, inputs: list[Value]) -> None:
    # The model's own nodes go on reading these, though no node of ours shows it.
    for value in _edit(graph, node, op, inputs):
        if value.readers and value not in inputs and not value.fixed:
            value.pinned = True


def _follow(graph: Graph, node: Node[Any], op: ops.Transpose) -> None:
    """Split a node in two. The value between them is none of the model's."""
    between = Value(node.input.dtype, node.input.shape)
    between.producer = first = replace(node, outputs=[between])
    graph.attach(first)
    node.input.readers.pop(node)
    node.op, node.inputs, node.spelling, node.origin = op, [between], (op.label,), Origin()
    graph.attach(node)


def _edit(graph: Graph, node: Node[Any], op: Op, inputs: list[Value]) -> list[Value]:
    """Returns all that the node, and those that went away with it, used to read."""
    released = list(node.reads)
    absorbed = _between(released, inputs)
    for value in released:
        value.readers.pop(node, None)
    node.op, node.inputs = op, inputs
    node.spelling = tuple(sorted(word for part in (node, *absorbed) for word in part.spelling))
    graph.attach(node)
    return [*released, *(value for gone in _collect(graph, released) for value in gone.reads)]


def _between(ends: list[Value], starts: list[Value]) -> list[Node[Any]]:
    """The nodes that compute ``ends`` from ``starts``, leaving out shape arithmetic."""
    found: dict[Node[Any], None] = {}
    pending = list(ends)
    while pending:
        value = pending.pop()
        node = value.producer
        if node and node not in found and value not in starts and is_float(value.dtype):
            found[node] = None
            pending += node.reads
    return list(found)


def _hand_over(old: Value, new: Value, readers: list[Node[Any]]) -> None:
    for reader in readers:
        if times := old.readers.pop(reader, 0):
            reader.inputs = [new if value is old else value for value in reader.inputs]
            new.readers[reader] += times
    new.pinned, old.pinned = new.pinned or old.pinned, False
    old.replacement = new


def _collect(graph: Graph, values: list[Value]) -> list[Node[Any]]:
    """Remove the nodes that nothing reads any more."""
    removed = []
    pending = list(values)
    while pending:
        node = pending.pop().producer
        if node is None or node not in graph.nodes:
            continue
        if any(value.readers or value.pinned for value in node.outputs):
            continue
        del graph.nodes[node]
        removed.append(node)
        for value in node.reads:
            value.readers.pop(node, None)
        pending += node.reads
        output = node.output
        same = isinstance(node.op, SHAPE_PRESERVING) or (
            isinstance(node.op, ops.Affine) and node.op.keeps(node.input.shape)
        )
        if same and output.replacement is None:
            _stand_in(graph, output, node.input)
    return removed


def _stand_in(graph: Graph, gone: Value, twin: Value) -> None:
    gone.twin = twin
    graph.retired.setdefault(gone, False)
