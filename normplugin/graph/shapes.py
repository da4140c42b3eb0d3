"""Shape inference that follows dynamic sizes by name. None marks a size that it cannot tell."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeAlias

from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import I64, Dim, DType, Shape, count

Partial: TypeAlias = Sequence[Dim | None] | None

_names = itertools.count()


def settle(*opinions: Partial) -> Shape | None:
    """Combine what is known: a number beats a name, and an unknown size gets a new name."""
    known = [shape for shape in opinions if shape is not None]
    if not known:
        return None
    agreeing = (shape for shape in known if len(shape) == len(known[-1]))
    return tuple(_best(sizes) for sizes in zip(*agreeing, strict=True))


def _best(sizes: tuple[Dim | None, ...]) -> Dim:
    for kind in (int, str):
        for size in sizes:
            if size is not None and isinstance(size, kind):
                return size
    return f"#{next(_names)}"


def either(*shapes: Shape | None) -> Partial:
    """What is known of a tensor that has one of these shapes."""
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len(set(map(len, known))) != 1:
        return None
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known, strict=True)]


def same_shape(first: Shape | None, second: Shape | None) -> bool:
    """For two tensors with equally many elements, where one size follows from the others."""
    if first is None or second is None or len(first) != len(second):
        return False
    differing = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
    return len(differing) <= 1


def infer_dtype(op: ops.Op, inputs: Sequence[Value]) -> DType | None:
    match op:
        case ops.Cast(dtype) | ops.Quantize(dtype=dtype) | ops.Dequantize(dtype=dtype):
            return dtype
        case ops.ShapeOf():
            return I64
    return next((v.dtype for v in of_output_type(op, inputs) if v.dtype is not None), None)


def of_output_type(op: ops.Op, inputs: Sequence[Value]) -> Sequence[Value]:
    """The inputs that have the output's type."""
    match op:
        case ops.Opaque() | ops.Cast() | ops.Quantize() | ops.Dequantize() | ops.ShapeOf():
            return ()
        case ops.Elementwise(kind) if kind != "pow":
            return inputs
        case ops.NormOperator(typed_by=slot):
            return inputs[slot : slot + 1]
    return inputs[:1]


def infer_shape(op: ops.Op, inputs: Sequence[Value], output: int = 0) -> Partial:
    if isinstance(op, ops.Opaque) or (isinstance(op, ops.NormOperator) and op.fused_with):
        return None
    shape = inputs[0].shape
    match op:
        case ops.Elementwise():
            return _broadcast(*(value.shape for value in inputs))
        case ops.Affine(scale, shift):
            return _broadcast(shape, scale.shape, shift.shape)
        case ops.Expand():
            return _broadcast(shape, entries(inputs[1]))
        case ops.Reshape("target" | "exact" as how):
            return _reshaped(shape, entries(inputs[1]), copy_zero=how == "target")
        case ops.Linear():
            return _after_linear(op, shape)
    if shape is None:
        return None
    rank = len(shape)
    match op:
        case ops.Reshape("drop_ones") if count(shape) is not None:
            return [size for size in shape if size != 1]
        case ops.Reshape("flatten", (axis,)):
            return [_product(shape[:axis]), _product(shape[axis:])]
        case ops.Reshape("squeeze", axes) | ops.Reduce(_, axes, False):
            return [size for at, size in enumerate(shape) if not {at, at - rank} & {*axes}]
        case ops.Reshape("unsqueeze", axes):
            rest, rank = iter(shape), rank + len(axes)
            return [1 if {at, at - rank} & {*axes} else next(rest, None) for at in range(rank)]
        case ops.Reduce(_, axes):
            return [1 if {at, at - rank} & {*axes} else size for at, size in enumerate(shape)]
        case ops.Transpose(order) if len(order) == rank:
            return [shape[axis] for axis in order]
        case ops.Pool(_, pooled):
            return [*shape[:-pooled], *[None] * pooled]
        case ops.Extend(axes) | ops.Resample(axes):
            return [None if at in axes else size for at, size in enumerate(shape)]
        case ops.Concat(axis) if rank:
            sizes = [value.size(axis) for value in inputs]
            total = None if None in sizes else sum(filter(None, sizes))
            return [total if at == axis % rank else size for at, size in enumerate(shape)]
        case ops.Gather(axis) if rank and (indices := inputs[1].shape) is not None:
            return [*shape[: axis % rank], *indices, *shape[axis % rank + 1 :]]
        case ops.Slice(cuts):
            cut_at = {axis + rank * (axis < 0): cut for axis, cut in cuts}
            return [
                _cut(size, cut_at[at]) if at in cut_at else size for at, size in enumerate(shape)
            ]
        case ops.DynamicSlice(axes):
            return [None if {at, at - rank} & {*axes} else size for at, size in enumerate(shape)]
        case ops.Tile(repeats) if len(repeats) == rank:
            return [_product(pair) for pair in zip(shape, repeats, strict=True)]
        case ops.Split(axis, lengths):
            length = lengths[output] if output < len(lengths) else None
            return [length if axis in (at, at - rank) else size for at, size in enumerate(shape)]
        case ops.Blocks() if rank:
            return [shape[0], *[None] * (rank - 1)]
        case ops.ShapeOf(start, end):
            return [len(shape[start:end])]
    return shape if isinstance(op, SHAPE_PRESERVING) else None


SHAPE_PRESERVING = (
    ops.Norm,
    ops.NormOperator,
    ops.LocalNorm,
    ops.BatchNorm,
    ops.Written,
    ops.Activation,
    ops.Clip,
    ops.HardSigmoid,
    ops.Cast,
    ops.Quantize,
    ops.Dequantize,
    ops.FakeQuantize,
    ops.Identity,
    ops.Flip,
)


def entries(value: Value) -> Partial:
    """What a shape tensor holds."""
    if value.sizes is not None:
        return list(value.sizes.ravel())
    if value.constant is not None:
        return value.ints()
    length = value.size(0)
    return [None] * length if value.rank == 1 and length is not None and length <= 64 else None


def factors(value: Value, depth: int = 6) -> list[Dim | None]:
    """The sizes whose product a number is, as when a model counts elements at run time."""
    node = value.producer
    if value.constant is not None or value.sizes is not None:
        whole = value.dtype is not None and value.dtype.kind == "i"
        return list(entries(value) or [None]) if whole else [None]
    match node and depth and node.op:
        case ops.Elementwise("mul") | ops.Cast() | ops.Reshape() if node:
            operands = node.inputs[:1] if isinstance(node.op, ops.Reshape) else node.inputs
            if all(count(operand.shape) == 1 for operand in operands):
                return [size for operand in operands for size in factors(operand, depth - 1)]
        case ops.Reduce("prod") if node and node.input.sizes is not None and node.input.rank == 1:
            return factors(node.input)
    return [None]


def _broadcast(*shapes: Partial) -> Partial:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    result: list[Dim | None] = []
    for sizes in itertools.zip_longest(*map(reversed, known), fillvalue=1):
        longer = {size for size in sizes if size != 1}
        longer = {size for size in longer if isinstance(size, int)} or longer or {1}
        result.append(longer.pop() if len(longer) == 1 else None)
    return result[::-1]


def _cut(size: Dim, cut: slice) -> int | None:
    """Only forward cuts, as runtimes differ on where a backward one ends."""
    return len(range(size)[cut]) if isinstance(size, int) and (cut.step or 1) > 0 else None


def _product(sizes: Shape) -> Dim | None:
    longer = [size for size in sizes if size != 1]
    return longer[0] if len(longer) == 1 else count(sizes)


def _reshaped(shape: Shape | None, target: Partial, copy_zero: bool) -> Partial:
    if target is None:
        return None
    result = [None if size == -1 else size for size in target]
    for at, size in enumerate(result):
        if size == 0 and copy_zero:
            result[at] = shape[at] if shape is not None and at < len(shape) else None
    if shape is None or result.count(None) != 1:
        return result
    left, given = list(shape), 1
    for size in result:
        if isinstance(size, int):
            given *= size
        elif size in left:
            left.remove(size)
        elif size is not None:
            return result
    names = [size for size in left if isinstance(size, str)]
    static = count(tuple(size for size in left if isinstance(size, int))) or 0
    if given and not names:
        result[result.index(None)] = static // given
    elif len(names) == 1 and static == given:
        result[result.index(None)] = names[0]
    return result


def _after_linear(op: ops.Linear, shape: Shape | None) -> Partial:
    outputs = op.weights.outputs if op.weights else None
    if op.convolution:
        return [shape[0] if shape else None, outputs, *[None] * (-op.output_axis - 1)]
    if shape is None or op.input_axis != op.output_axis or len(shape) < -op.output_axis:
        return None
    result: list[Dim | None] = list(shape)
    result[op.output_axis] = outputs
    return result
