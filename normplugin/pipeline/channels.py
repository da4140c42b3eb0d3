"""Follows a tensor's axes through a graph, and so finds the one that holds its channels."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.shapes import same_shape
from normplugin.graph.tensors import Shape

# For each axis of a tensor, the one of the start that it is, counted from the end, or None.
Axes: TypeAlias = tuple[int | None, ...]

_REACH = 64


@dataclass(frozen=True)
class Layer:
    """A layer that takes ``axis`` of a tensor, counted from the end, as its ``count`` channels.

    With ``adds_batch`` the model puts an axis in front of the tensor's own.
    """

    axis: int
    count: int | None
    convolves: bool
    adds_batch: bool


def own_axes(x: Value) -> Axes:
    return tuple(range(-(x.rank or 0), 0))


def follow(node: Node[Any], axes: Axes) -> Axes:
    """The axes of a node's output, from those of its first input. Empty if the rank is unknown."""
    x, y, rank = node.input, node.output, len(axes)
    match node.op if axes else None:
        case ops.Transpose(order) if len(order) == rank:
            return tuple(axes[axis] for axis in order)
        case ops.Reshape("squeeze", gone) if gone:
            return tuple(name for at, name in enumerate(axes) if not {at, at - rank} & {*gone})
        case ops.Gather(axis) if node.inputs[1].rank == 0:
            return tuple(name for at, name in enumerate(axes) if axis not in (at, at - rank))
        case ops.Reshape("unsqueeze", added) if added:
            rank, names = rank + len(added), iter(axes)
            return tuple(None if {at, at - rank} & {*added} else next(names) for at in range(rank))
        case ops.Reshape():
            return _reshaped(axes, x.shape, y.shape) if x.shape and y.shape else ()
        case ops.Expand() | ops.Elementwise() | ops.Affine() if y.rank and y.rank > rank:
            return (None,) * (y.rank - rank) + axes
    return axes if y.rank in (None, rank) and axes else (None,) * (y.rank or 0)


def _reshaped(axes: Axes, before: Shape, after: Shape) -> Axes:
    """An axis stays itself if all those before it, or all those after it, keep their sizes."""
    if same_shape(before, after):
        return axes
    most = min(len(before), len(after))
    back = next((n for n in range(most) if before[~n] != after[~n]), most)
    front = next((n for n in range(most - back) if before[n] != after[n]), most - back)
    return axes[:front] + (None,) * (len(after) - front - back) + axes[len(axes) - back :]


def first_layers(x: Value) -> Iterator[Layer]:
    """The nearest layers that read x, or what becomes of it."""
    queue = deque([(x, own_axes(x))])
    for _ in range(_REACH):
        if not queue:
            return
        value, axes = queue.popleft()
        for node in value.readers:
            op, is_first = node.op, node.inputs[0] is value
            if isinstance(op, ops.Linear) or (isinstance(op, ops.Opaque) and op.recurrent):
                yield from filter(None, [_layer(op, x, value, axes)] * is_first)
            elif isinstance(op, ops.Product) or not node.outputs:
                continue
            elif is_first and isinstance(op, ops.Reshape | ops.Transpose):
                queue += [(node.output, moved)] if (moved := follow(node, axes)) else []
            elif node.output.rank == value.rank and not isinstance(op, ops.Reshape):
                queue.append((node.output, axes))


def _layer(op: ops.Linear | ops.Opaque, x: Value, value: Value, axes: Axes) -> Layer | None:
    linear = op if isinstance(op, ops.Linear) else ops.Linear(None, -1, -1)
    own = linear.input_axis
    if (axis := axes[own] if len(axes) >= -own else None if x.rank else own) is None:
        return None
    # Through a Concat, say, the count changes, and then so does its name.
    ends = ((x.shape, axis), (value.shape, own))
    is_direct = len({shape[at] for shape, at in ends if shape and len(shape) >= -at}) <= 1
    count = linear.weights.inputs if linear.weights and is_direct else None
    return Layer(axis, count, linear.convolution, len(axes) > (x.rank or 0))


def first_convolution(x: Value) -> Layer | None:
    return next((layer for layer in first_layers(x) if layer.convolves), None)


def channel_axis(x: Value, declared: int | None, values: int) -> int | None:
    """From the declared layout, else the first layers, else the only axis of the right size."""
    if x.rank is None:
        return None
    if declared is not None:
        return declared % x.rank
    if convolution := first_convolution(x):
        return convolution.axis % x.rank
    axes = range(1, x.rank) if x.rank > 1 else range(x.rank)
    fitting = [axis for axis in axes if x.size(axis) == values]
    # A MatMul may also mix positions, so it decides only where the size allows.
    for layer in first_layers(x) if values > 1 else ():
        if (x.size(layer.axis) or layer.count) == values or not (fitting or x.size(layer.axis)):
            return layer.axis % x.rank
    if not fitting and x.rank == 3 and x.size(0) == values:
        return 0  # An image without a batch.
    return fitting[0] if len(fitting) == 1 else None


def image_axis(x: Value, declared: int | None, counts: Sequence[int] = (3, 1)) -> int | None:
    """The channel axis of an input that is known to be an image, in colour or gray."""
    axes = (channel_axis(x, declared, count) for count in counts)
    return next((axis for axis in axes if axis is not None), None)


def last_layer(y: Value) -> Layer | None:
    """The layer that gives y its channels, as far as that can be followed back."""
    value, axes = y, own_axes(y)
    for _ in range(_REACH):
        node = value.producer
        if node is None or not node.inputs or not axes:
            return None
        op = node.op
        if isinstance(op, ops.Linear | ops.Blocks):
            is_linear = isinstance(op, ops.Linear)
            own = op.output_axis if isinstance(op, ops.Linear) else 1 - len(axes)
            axis = axes[own] if len(axes) >= -own else None
            convolves = not is_linear or op.convolution  # type: ignore[union-attr]
            return None if axis is None else Layer(axis, y.size(axis), convolves, False)
        sources = (x for x in node.inputs if x.rank == len(axes) and not x.fixed)
        if isinstance(op, ops.Reshape | ops.Product) or not (source := next(sources, None)):
            return None
        if isinstance(op, ops.Transpose):
            axes = tuple(axes[op.order.index(at)] for at in range(len(axes)))
        value = source
    return None
