"""Finds an input's channel axis."""

from __future__ import annotations

from collections import deque

from normplugin.graph import ops
from normplugin.graph.nodes import Value

_REACH = 64


def first_convolution(x: Value) -> tuple[int, int | None] | None:
    """The axis of x, counted from the end, that the first Conv takes as channels, and its size."""
    queue = deque([(x, tuple(range(-(x.rank or 0), 0)))])
    for _ in range(_REACH):
        if not queue:
            break
        value, axes = queue.popleft()
        for node in value.readers:
            op = node.op
            if isinstance(op, ops.Linear):
                if op.convolution and node.input is value:
                    axis = axes[op.input_axis] if len(axes) >= -op.input_axis else op.input_axis
                    # Through a Concat, say, the count changes, and then so does its name.
                    ends = ((x.shape, axis), (value.shape, op.input_axis))
                    sizes = {shape[at] for shape, at in ends if shape and len(shape) >= -at}
                    direct = value is x or len(sizes) <= 1
                    return axis, op.weights.inputs if op.weights and direct else None
            elif isinstance(op, ops.Transpose) and len(op.order) == len(axes):
                queue.append((node.output, tuple(axes[axis] for axis in op.order)))
            elif isinstance(op, ops.Reshape | ops.Product | ops.Transpose) or not node.outputs:
                continue
            elif node.output.rank == value.rank:
                queue.append((node.output, axes))
    return None


def channel_axis(x: Value, declared: int | None, values: int) -> int | None:
    """From the declared layout, else the first Conv, else the only axis of the right size."""
    if x.rank is None:
        return None
    if declared is not None:
        return declared % x.rank
    if convolution := first_convolution(x):
        return convolution[0] % x.rank
    axes = range(1, x.rank) if x.rank > 1 else range(x.rank)
    fitting = [axis for axis in axes if x.size(axis) == values]
    return fitting[0] if len(fitting) == 1 else None
