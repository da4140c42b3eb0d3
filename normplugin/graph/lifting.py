"""Adds a model's nodes to a graph, evaluating constants so that rules never see their spelling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node, Origin, Value
from normplugin.graph.shapes import infer_dtype, infer_shape, of_output_type, settle
from normplugin.graph.tensors import SMALL, Array, Constant, DType, Usage, count, is_float

# An op and what it reads. Alone, an Opaque reads every operand, and any other op the first.
Meaning: TypeAlias = ops.Op | tuple[ops.Op, list[Value]]
# Constants up to this many elements may be stored twice, as a copy takes a few kilobytes.
CHEAP = 1 << 10


def _divide(a: Array, b: Array) -> Array | None:
    if is_float(a.dtype):
        return np.asarray(a / b)
    # Formats differ in how they round a negative quotient.
    return np.asarray(a // b) if b.all() and ((a * b >= 0) | (a % b == 0)).all() else None


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "sqrt": np.sqrt,
    "neg": np.negative,
    "abs": np.abs,
    "squared_difference": lambda a, b: (a - b) ** 2,
    "reciprocal": np.reciprocal,
    "floor_mod": np.mod,
}


def constant_value(constant: Constant, native: Any = None) -> Value:
    usages = frozenset([Usage()] if constant.size > CHEAP else [])
    return Value(constant.stored, constant.shape, native, constant, fixed=True, usages=usages)


def partway(op: ops.Op, x: Value) -> Value:
    """The result of the first of two ops that one of the model's nodes stands for."""
    y = Value(infer_dtype(op, [x]), x.shape)
    y.producer = Node(op, [x], [y], spelling=(op.label,))
    return y


def lift_node(
    graph: Graph,
    meaning: Meaning,
    operands: Sequence[Value],
    outputs: list[Value],
    name: str,
    native: Any,
    origin: Origin,
) -> None:
    """Add one node. Its outputs come with whatever type and shape the adapter knows.

    ``operands`` are all that the model's node reads, also those that its op has absorbed.
    """
    if isinstance(meaning, ops.Op):
        meaning = meaning, list(operands if isinstance(meaning, ops.Opaque) else operands[:1])
    op, inputs = meaning
    if inputs and inputs[0].native is None and (first := inputs[0].producer):
        first.name, first.origin, operands = name, origin, inputs
        graph.attach(first)
    read = inputs if isinstance(op, ops.Cast) else operands  # A second one only lends its type.
    for at, value in enumerate(outputs[1:], 1):
        if isinstance(op, ops.Split):
            value.dtype = inputs[0].dtype
            value.shape = settle(infer_shape(op, inputs, at), value.shape)
        value.shape = settle(value.shape)
    _learn_channels(op, inputs)
    if outputs:
        output = outputs[0]
        if output.dtype is None:
            output.dtype = infer_dtype(op, inputs)
        if output.dtype is None and isinstance(op, ops.Linear) and op.weights:
            output.dtype = operands[op.weights_slot].dtype
        _learn_type(of_output_type(op, inputs), output.dtype)
        output.shape = settle(infer_shape(op, inputs), output.shape)
        if not isinstance(op, ops.Opaque | ops.Split) and _evaluate(op, inputs, output):
            output.measured = _is_measured(op, read)
            _note_usage(op, read, outputs)
            return
    # The model's node goes on reading what its op leaves out, such as the scales of a Resize.
    for value in set(read).difference(inputs):
        value.pinned |= not value.fixed
    node = Node(op, inputs, outputs, name, native, spelling=(op.label,), origin=origin)
    fixed = bool(read) and all(value.fixed for value in read) and op != ops.Opaque(random=True)
    for value in outputs:
        value.producer, value.fixed = node, fixed
        value.measured = fixed and _is_measured(op, read)
    _note_usage(op, read, outputs)
    graph.attach(node)


def _note_usage(op: ops.Op, operands: Sequence[Value], outputs: Sequence[Value]) -> None:
    if isinstance(op, ops.ShapeOf) or not any(value.usages for value in operands):
        return
    usages = frozenset(usage for value in operands for usage in value.usages)
    for value in outputs:
        if value.fixed and (count(value.shape) or CHEAP + 1) > CHEAP:
            value.usages = usages
    if not all(value.fixed for value in outputs):
        for usage in usages:
            usage.readers += 1


def _is_measured(op: ops.Op, operands: Sequence[Value]) -> bool:
    contents = operands[:1] if isinstance(op, ops.Reshape | ops.Expand) else operands
    return any(value.measured or not value.fixed for value in contents)


def _learn_type(values: Sequence[Value], dtype: DType | None) -> None:
    """After an unknown op, only the constants further down tell the type."""
    pending = [] if dtype is None else list(values)
    while pending:
        if (value := pending.pop()).dtype is None:
            value.dtype, node = dtype, value.producer
            if node and value is node.output:
                pending += of_output_type(node.op, node.inputs)


def _learn_channels(op: ops.Op, inputs: Sequence[Value]) -> None:
    """Parameters that do not broadcast tell how many channels their tensor has."""
    match op:
        case ops.BatchNorm() | ops.NormOperator(ops.Standardize(channel_axis=1), per="channel"):
            x, channels = inputs[0], inputs[1].size(0) if len(inputs) > 1 else None
            if x.shape and len(x.shape) > 1 and channels and x.size(1) is None:
                x.shape = (x.shape[0], channels, *x.shape[2:])


def _evaluate(op: ops.Op, inputs: Sequence[Value], output: Value) -> bool:
    """Work out a constant, or the named sizes in a shape tensor. True if the output is constant."""
    if isinstance(op, ops.ShapeOf):
        shape = inputs[0].shape
        sizes = None if shape is None else np.array(shape[op.start : op.end], object)
    elif inputs[0].constant is None and inputs[0].sizes is None and not isinstance(op, ops.Concat):
        return False
    elif all(value.constant for value in inputs) or _is_static_view(op, inputs[0], output):
        output.constant = _constant(op, inputs, output)
        output.fixed = output.constant is not None
        if output.constant:
            output.shape = output.constant.shape
        return output.fixed
    else:
        sizes = _sizes(op, inputs, output)
    if sizes is None:
        return False
    output.shape = sizes.shape
    if all(isinstance(size, int) for size in sizes.flat):
        output.constant, output.fixed = Constant.of(sizes.astype(output.dtype)), True
    else:
        output.sizes = sizes
    return output.fixed


def _is_static_view(op: ops.Op, source: Value, output: Value) -> bool:
    """However the target of a Reshape is computed, knowing the result's shape is enough."""
    return isinstance(op, ops.Reshape) and bool(source.constant) and count(output.shape) is not None


def _constant(op: ops.Op, inputs: Sequence[Value], output: Value) -> Constant | None:
    constants = [value.constant for value in inputs if value.constant]
    source, dtype, size = constants[0], output.dtype, count(output.shape)
    if dtype is None or (isinstance(op, ops.Cast) and _dequantizes(source.stored, dtype)):
        return None
    stored = dtype
    is_view = isinstance(op, ops.Reshape | ops.Transpose | ops.Cast | ops.Identity)
    if is_view and is_float(dtype) and is_float(source.stored):
        stored = min(source.stored, dtype, key=lambda kind: kind.itemsize)
    if source.size > SMALL and is_view and size is not None:
        shape = tuple(map(int, output.shape or ()))
        if isinstance(op, ops.Cast) and stored == source.stored:
            return source
        order = op.order if isinstance(op, ops.Transpose) else range(len(source.shape))
        return Constant(
            shape,
            stored,
            lambda: source.load().transpose(order).reshape(shape).astype(stored, copy=False),
        )
    if isinstance(op, ops.Expand) and source.size == 1 and (size or 0) > SMALL:
        shape = tuple(map(int, output.shape or ()))
        return Constant.of(np.broadcast_to(source.load(), shape)) if len(shape) == 1 else None
    if any(constant.size > SMALL for constant in constants) or (size or 0) > SMALL:
        return None
    if any(_dequantizes(constant.stored, dtype) for constant in constants):
        return None
    result = compute(op, [constant.load() for constant in constants], output)
    return None if result is None else Constant.of(result.astype(dtype), stored)


def _dequantizes(source: DType, target: DType) -> bool:
    return is_float(target) and not is_float(source) and (source.itemsize <= 2)


def _sizes(op: ops.Op, inputs: Sequence[Value], output: Value) -> Array | None:
    if output.dtype is None or output.dtype.kind != "i" or output.dtype.itemsize < 4:
        return None
    if isinstance(op, ops.Elementwise | ops.Range | ops.Reduce):
        return None
    arrays = []
    for at, value in enumerate(inputs):
        size = count(value.shape)
        if size is None or size > 64 or (at and not value.constant and op.label != "concat"):
            return None
        if value.constant:
            array = value.constant.load()
            arrays.append(array if at and op.label != "concat" else array.astype(object))
        elif value.sizes is not None:
            arrays.append(value.sizes)
        else:
            arrays.append(np.full(tuple(map(int, value.shape or ())), None, object))
    return compute(op, arrays, output)


def compute(op: ops.Op, arrays: list[Array], output: Value) -> Array | None:
    try:
        with np.errstate(all="ignore"):
            result = _apply(op, arrays, output)
    except (IndexError, ValueError, TypeError, ZeroDivisionError):
        return None  # An invalid node is the runtime's to report.
    return (
        None if result is None else np.asarray(result, object if arrays[0].dtype == "O" else None)
    )


def _apply(op: ops.Op, arrays: list[Array], output: Value) -> Any:
    x = arrays[0]
    shape = None if count(output.shape) is None else tuple(map(int, output.shape or ()))
    match op:
        case ops.Cast() | ops.Identity():
            return x
        case ops.Reshape() if shape is not None:
            return x.reshape(shape)
        case ops.Expand() if shape is not None:
            return np.broadcast_to(x, shape)
        case ops.Transpose(order):
            return x.transpose(order)
        case ops.Concat(axis):
            return np.concatenate(arrays, axis)
        case ops.Gather(axis):
            return x.take(arrays[1], axis)
        case ops.Slice(cuts) if all(op.is_sure(cut, x.shape[axis]) for axis, cut in cuts):
            index = [slice(None)] * x.ndim
            for axis, cut in cuts:
                index[axis] = cut
            return x[tuple(index)]
        case ops.Dequantize(scale, zero):  # Of a bias: narrower levels are never evaluated.
            return (x - zero) * scale
        case ops.Range():
            start, stop, step = (array.item() for array in arrays)
            return np.arange(start, stop, step) if abs((stop - start) / step) <= 64 else None
        case ops.Reduce("prod", axes, keep):
            return x.prod(axes, keepdims=keep)
        case ops.Elementwise(kind) if kind in _ARITHMETIC and len(arrays) <= 2:
            return _ARITHMETIC[kind](*arrays)
    return None
