"""Rules that make an Affine or a channel swap disappear into its neighbours."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.kinds import can_absorb
from normplugin.graph.nodes import Node, Value
from normplugin.graph.ops import Affine
from normplugin.graph.patch import Patch, Refusal
from normplugin.graph.tensors import Array, DType, largest, precision
from normplugin.rules import movement


class Edits(dict[Node[Any], ops.Op]):
    """The new ops that a fold needs, and the values that it crosses on the way."""

    def __init__(self) -> None:
        self.crossed: list[Value] = []


# How many nodes an Affine may cross, which keeps every rule's cost constant.
_REACH = 8
_NO_LAYER = Refusal("no Conv, Gemm or MatMul next to it can take it")
_NOT_CHANNELS = Refusal("its constants do not run along the layer's channels")
_NOT_CONSTANT = Refusal("the layer's weights or bias are quantized or not constant")
_WIDENS = Refusal("its constants may widen the tensor by broadcasting")
_IMPRECISE = Refusal("its shift is so large that a bias would lose precision")


def cancels(shift: Any, dtype: DType | None) -> bool:
    """Whether a shift is so large that ``s*x + t`` loses the digits that ``s*(x - mean)`` keeps."""
    limit = 8 if dtype is not None and dtype.itemsize < 4 else 256
    return bool(np.abs(shift).max() > limit)


def loses_mean(affine: Affine, dtype: DType | None) -> bool:
    """Whether even ``s*(x - mean)`` is too coarse, as the type cannot hold the mean."""
    if dtype is None or not affine.scale.all() or not cancels(affine.shift, dtype):
        return False
    return cancels(2 * centred(affine, dtype)[1] / precision(dtype), dtype)


def centred(affine: Affine, dtype: DType) -> tuple[Array, Array]:
    """The c and r of ``s*(x + c) + r``, with a c that the type holds exactly."""
    limit = largest(dtype)
    offset = np.asarray(affine.shift / affine.scale).clip(-limit, limit)
    offset = np.asarray(offset).astype(dtype).astype(np.float64)
    return offset, np.asarray(affine.shift - offset * affine.scale)


def drop_identity(node: Node[Affine]) -> Patch | Refusal | None:
    """1*x + 0 is x."""
    if node.op.scales or node.op.shifts or not node.op.keeps(node.input.shape):
        return None
    return _without(node, Edits(), "removed, as it changes nothing", renames=False)


def fold_backward(node: Node[Affine]) -> Patch | Refusal | None:
    """A layer, norm or Affine and then an Affine is one op: W' = s*W, b' = s*b + t."""
    if refusal := scales_attention(node):
        return refusal
    first = node.input.produced_by(Affine)
    if first and node.input.sole_reader:
        merged = _merged(first.op, node.op, node.output.dtype)
        if isinstance(merged, Refusal):
            return merged
        return Patch({node: merged}, {node: [first.input]}, summary="merged with the one before")
    if not _keeps_shape(node):
        return _WIDENS
    affine, edits = node.op.compact(), Edits()
    refusal = _pull(node.input, affine, edits, _REACH)
    if refusal is None:
        return _without(node, edits, f"folded into the {_target(edits)} before it", renames=True)
    edits = Edits()
    splits = affine.scales and affine.shifts
    if not splits or _pull(node.input, Affine(affine.scale), edits, _REACH):
        return refusal
    if _target(edits) != "layer":
        return refusal
    edits[node] = Affine(shift=affine.shift)
    return Patch(edits, alters=edits.crossed, summary="scale folded into the layer before it")


def fold_forward(node: Node[Affine]) -> Patch | Refusal | None:
    """An Affine and then a layer is one layer: W' = W*s, b' = b + W*t.

    Where t cannot move, s*x + t is s*(x + t/s), and the scale moves alone.
    """
    if refusal := scales_attention(node):
        return refusal
    affine, x, y = node.op.compact(), node.input, node.output
    whole = plan_forward(node.op, x, y)
    if isinstance(whole, Edits):
        return _without(node, whole, "folded into the layer after it", renames=False)
    splits = affine.scales and affine.shifts and affine.scale.all()
    if whole in (_WIDENS, _IMPRECISE) or not splits:
        return whole
    edits = plan_forward(Affine(affine.scale), x, y)
    if isinstance(edits, Refusal):
        return whole
    edits[node] = Affine(shift=np.asarray(affine.shift / affine.scale)).compact()
    return Patch(edits, alters=edits.crossed, summary="scale folded into the layer after it")


def plan_forward(affine: Affine, x: Value, y: Value) -> Edits | Refusal:
    """The edits by which those that read ``y``, which is ``affine`` of ``x``, can read ``x``."""
    if not affine.keeps(x.shape):
        return _WIDENS
    refusal = _push(y, affine.compact(), edits := Edits(), _REACH)
    return refusal or (_IMPRECISE if cancels(affine.shift, y.dtype) else edits)


def fold_flip(node: Node[ops.Flip]) -> Patch | Refusal | None:
    """Swapping channels before a layer is swapping its weights."""
    edits = Edits()
    if _push_flip(node.output, node.op.axis, edits, _REACH):
        return _without(node, edits, "folded into the layer after it", renames=False)
    return Refusal("no ungrouped layer alone reads the swapped channels") if node.dirty else None


def _without(node: Node[Any], edits: Edits, summary: str, renames: bool) -> Patch | Refusal:
    x, y = node.input, node.output
    if y.pinned and not edits and _enters_a_body(x):
        # OpenVINO would overwrite one of a loop's carried values while another still needs it.
        return Refusal("it makes the copy that a body's result needs")
    if y.pinned and (x.pinned or x.producer is None or not x.sole_reader):
        # Both names must stay visible from outside.
        return Patch(
            {**edits, node: ops.Identity()}, {node: [x]}, alters=edits.crossed, summary=summary
        )
    return Patch(edits, alters=edits.crossed, values={y: x}, renames=renames, summary=summary)


def _enters_a_body(x: Value) -> bool:
    """Any node on the way may be one that the runtime drops, or runs in place."""
    while x.producer and x.producer.inputs:
        x = x.producer.input
    return not (x.producer or x.is_input or x.fixed)


def _target(edits: Edits) -> str:
    ops_ = list(edits.values())
    if all(isinstance(op, ops.Linear) for op in ops_):
        return "layer"
    return "norm" if any(isinstance(op, ops.Norm) for op in ops_) else "scale and shift"


def _keeps_shape(node: Node[Affine]) -> bool:
    x = node.input
    if x.shape is None and (layer := x.produced_by(ops.Linear)) and layer.op.weights:
        return node.op.keeps((layer.op.weights.outputs, *[1] * (-layer.op.output_axis - 1)))
    return node.op.keeps(x.shape)


def scales_attention(node: Node[Affine]) -> Refusal | None:
    """One number next to a MatMul of two activations scales attention, and runtimes fuse it."""
    if node.op.shifts or node.op.scale.size > 1:
        return None
    value = node.output
    for _ in range(_REACH):
        reader = value.sole_reader
        if reader is None or not isinstance(reader.op, movement.VIEWS):
            break
        value = reader.output
    feeds = any(isinstance(reader.op, ops.Product) for reader in value.readers)
    if feeds or node.input.produced_by(ops.Product):
        return Refusal("it scales attention, which runtimes fuse")
    return None


def _merged(first: Affine, second: Affine, dtype: DType | None) -> Affine | Refusal:
    both = first.then(second)
    carried = first.shift * second.scale
    if cancels(carried / np.maximum(np.abs(both.shift), np.abs(both.scale)).clip(1) / 16, dtype):
        return Refusal("two large shifts cancel, and their rounding may be meant")
    if loses_mean(both, dtype) and cancels(first.shift, dtype) and not loses_mean(first, dtype):
        return Refusal("its shift would be lost in the large mean before it")
    return compose(first, second, dtype)


def compose(first: Affine, second: Affine, dtype: DType | None) -> Affine:
    """What is left when a step meets its inverse is rounding, and is dropped."""
    both, carried = first.then(second), first.shift * second.scale
    noise = precision(dtype) if dtype is not None else 0
    scale = np.where(np.abs(both.scale - 1) <= noise / 2, 1.0, both.scale)
    return Affine(scale, np.where(np.abs(both.shift) <= noise * np.abs(carried), 0.0, both.shift))


def _pull(value: Value, affine: Affine, edits: Edits, reach: int) -> Refusal | None:
    """Plan for whatever computes ``value`` to apply ``affine`` as well."""
    node = value.producer
    if not affine.scales and not affine.shifts:
        return None
    if node is None or value is not node.output or not reach or len(edits) > _REACH**2:
        return _NO_LAYER
    op = node.op
    if not isinstance(op, (ops.Linear, ops.Norm, Affine, *movement.PASSAGES)):
        return _NO_LAYER
    edits.crossed.append(value)
    if not value.sole_reader:
        shared = Refusal("its input is also read elsewhere")
        return shared if isinstance(op, ops.Linear | ops.Norm) else _NO_LAYER
    match op:
        case ops.Linear() if not op.weights or not op.bias_is_fixed:
            return _NOT_CONSTANT
        case ops.Linear() if not affine.axes <= {op.output_axis}:
            return _NOT_CHANNELS
        case ops.Norm() if not can_absorb(node, affine):
            return Refusal("its constants do not fit the norm's own scale and bias")
        case ops.Linear() | ops.Norm():
            edits[node] = op.then(affine)
        case Affine():
            merged = _merged(op, affine, value.dtype)
            if isinstance(merged, Refusal):
                return merged
            if len(merged.compact().axes) > max(len(op.axes), len(affine.axes)):
                return _NO_LAYER
            edits[node] = merged
        case _:
            parts = movement.before(node, affine)
            if parts is None:
                return _blocked_by(node, affine)
            for source, part in zip(node.inputs, parts, strict=False):
                if refusal := _pull(source, part, edits, reach - 1):
                    return refusal
    return None


def _push(value: Value, affine: Affine, edits: Edits, reach: int) -> Refusal | None:
    """Plan for all that read ``value`` to apply ``affine`` first."""
    if value.pinned or not value.readers or not reach or len(edits) > _REACH**2:
        return _NO_LAYER
    edits.crossed.append(value)
    for node in value.readers:
        op = edits.get(node, node.op)
        if isinstance(op, ops.Linear):
            if (
                not op.weights
                or value in node.inputs[1:]
                or (affine.shifts and not op.bias_is_fixed)
            ):
                return _NOT_CONSTANT
            if not affine.axes <= {op.input_axis}:
                return _NOT_CHANNELS
            if affine.shifts and op.border:
                return Refusal("a shift cannot cross the zero padding of the layer after it")
            edits[node] = op.after(affine)
            continue
        if not isinstance(op, movement.PASSAGES):
            return _NO_LAYER
        for slot in (slot for slot, source in enumerate(node.inputs) if source is value):
            moved = movement.after(node, slot, affine)
            if moved is None:
                return _blocked_by(node, affine)
            if refusal := _push(node.output, moved, edits, reach - 1):
                return refusal
    return None


def _blocked_by(node: Node[Any], affine: Affine) -> Refusal:
    match node.op:
        case ops.Pad(zeros=True) | ops.Pool(border=True) if affine.shifts:
            return Refusal("a shift cannot cross zero padding")
        case ops.Pool("max_pool") | ops.Reduce("max") if (affine.scale < 0).any():
            return Refusal("a negative scale cannot cross max pooling")
    return _NO_LAYER


def _push_flip(value: Value, axis: int, edits: Edits, reach: int) -> bool:
    if value.pinned or not value.readers or not reach:
        return False
    edits.crossed.append(value)
    for node in value.readers:
        op, onward, rank = node.op, axis, value.rank
        if value in node.inputs[1:] or rank is None:
            return False
        match op:
            case ops.Linear(weights) if weights and weights.groups == 1 and axis == op.input_axis:
                edits[node] = replace(op, weights=weights.reverse_inputs())
                continue
            case Affine() if op.keeps(value.shape):
                edits[node] = op.flipped(axis)
            case ops.Transpose(order):
                onward = order.index(axis + rank) - rank
            case ops.Pad(axes) if axis + rank not in axes:
                pass
            case ops.Pool(_, pooled) if axis < -pooled and not node.has_extra_outputs:
                pass
            case ops.Cast() | ops.Identity():
                pass
            case _:
                return False
        if not _push_flip(node.output, onward, edits, reach - 1):
            return False
    return True


def most_telling(refusals: list[Refusal]) -> Refusal | None:
    return max(refusals, key=lambda refusal: refusal is not _NO_LAYER, default=None)
