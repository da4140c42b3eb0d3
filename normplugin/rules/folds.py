"""Rules that make an Affine disappear into its neighbours."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from normplugin.graph import ops
from normplugin.graph.kinds import can_absorb, kind_of, norm_in
from normplugin.graph.nodes import Node, Value
from normplugin.graph.ops import Affine
from normplugin.graph.patch import Patch, Refusal
from normplugin.graph.quantized import bias_overflows, has_whole_bias, would_round_input
from normplugin.graph.rounding import cancels, compose, loses_mean
from normplugin.graph.tensors import DType
from normplugin.graph.terms import Term
from normplugin.rules import movement, refusals
from normplugin.rules.refusals import IMPRECISE, NO_LAYER, NOT_CHANNELS, WIDENS
from normplugin.rules.walking import REACH, WIDTH, Move, Route, downstream, upstream, walk

_QUANTIZERS = (ops.Quantize, ops.Dequantize, ops.FakeQuantize)


class Fold(NamedTuple):
    patch: Patch
    summary: str


def drop_identity(node: Node[Affine]) -> Fold | Refusal | None:
    """1*x + 0 is x."""
    x, y = node.input, node.output
    if node.op.scales or node.op.shifts or not node.op.keeps(x.shape):
        return None
    if not (y.pinned and (not x.sole_reader or _may_be_an_input(x))):
        return without(node, Route(), "removed, as it changes nothing")
    if node.dirty:
        return Fold(Patch({node: ops.Identity()}), "reduced to a copy")
    return Refusal("it makes the copy that an output needs")


def drop_round_trip(node: Node[ops.Reshape]) -> Fold | None:
    """Two Reshapes that undo each other, once what stood between them is in the layer before."""
    first = node.input.produced_by(ops.Reshape)
    layer = first.input.produced_by(ops.Linear) if first else None
    if not (layer and layer.dirty and layer.output.shape) or node.output.pinned:
        return None
    patch = Patch(values={node.output: layer.output}, renames=False)
    is_undone = layer.output.shape == node.output.shape
    return Fold(patch, "removed, as they undo each other") if is_undone else None


def drop_zero_shift(node: Node[Affine]) -> Fold | None:
    """s*x + 0 is s*x, where the scale has to stay."""
    if node.dirty or node.op.shifts or not node.op.scales or "add" not in node.spelling:
        return None
    if not node.op.keeps(node.input.shape):
        return None
    return Fold(Patch({node: Affine(node.op.scale)}), "a shift of zero removed")


def fold_backward(node: Node[Affine]) -> Fold | Refusal | None:
    """A layer, norm or Affine and then an Affine is one op: W' = s*W, b' = s*b + t."""
    if refusal := scales_attention(node):
        return refusal
    first = node.input.produced_by(Affine)
    if first and node.input.sole_reader:
        merged = _merged(first.op, node.op, node.output.dtype)
        if isinstance(merged, Refusal):
            return merged
        return Fold(Patch({node: merged}, {node: [first.input]}), "merged with the one before")
    if not _keeps_shape(node):
        return WIDENS
    if refusal := _keeps_floats(node):
        return refusal
    affine = node.op.compact()
    if not (affine.scales or affine.shifts):
        return None
    whole = _plan_backward(affine, node.input)
    if isinstance(whole, Route):
        return without(node, whole, f"folded into the {_target(whole)} before it", renames=True)
    if not (affine.scales and affine.shifts):
        return whole
    plan = _plan_backward(Affine(affine.scale), node.input)
    if isinstance(plan, Refusal) or _target(plan) != "layer":
        return whole
    return _leaving(node, Affine(shift=affine.shift), plan, "scale folded into the layer before it")


def fold_forward(node: Node[Affine]) -> Fold | Refusal | None:
    """An Affine and then a layer is one layer: W' = W*s, b' = b + W*t.

    Where t cannot move, s*x + t is s*(x + t/s), and the scale moves alone.
    """
    if refusal := scales_attention(node) or _keeps_floats(node):
        return refusal
    if _scales_tokens(node):
        return Refusal("it is a norm's scale, which would make a later quantization less accurate")
    planned = _forward_as_far_as_possible(node.op, node.input, node.output)
    if isinstance(planned, Refusal):
        return planned
    plan, rest = planned
    if rest is None:
        return without(node, plan, "folded into the layer after it")
    return _leaving(node, rest, plan, "scale folded into the layer after it")


def join_branches(node: Node[ops.Concat]) -> Fold | None:
    """The Affines before a wide Concat become one after it, if that one can fold forward."""
    if len(node.inputs) <= WIDTH:
        return None
    branches = [x.produced_by(Affine) if x.sole_reader else None for x in node.inputs]
    branches = [b if b and b.op.keeps(b.input.shape) else None for b in branches]
    both = movement.joined(node, [b.op.compact() if b else Affine() for b in branches])
    if both is None or not (both.scales or both.shifts):
        return None
    if isinstance(_forward_as_far_as_possible(both, node.output, node.output), Refusal):
        return None
    first, *rest = (Term(b.input if b else x) for b, x in zip(branches, node.inputs, strict=True))
    joined = first.apply(node.op, *rest).apply(both).value
    return Fold(Patch(values={node.output: joined}), "joined after their Concat")


def plan_forward(affine: Affine, x: Value, y: Value) -> Route | Refusal:
    """The edits by which those that read ``y``, which is ``affine`` of ``x``, can read ``x``."""
    if not affine.keeps(x.shape):
        return WIDENS
    plan = walk(y, affine.compact(), downstream, _push)
    return IMPRECISE if isinstance(plan, Route) and cancels(affine.shift, y.dtype) else plan


def without(node: Node[Any], plan: Route, summary: str, renames: bool = False) -> Fold:
    values = {node.output: node.input}
    return Fold(Patch(plan.ops, values=values, alters=plan.crossed, renames=renames), summary)


def scales_attention(node: Node[Affine]) -> Refusal | None:
    """One number next to a MatMul of two activations scales attention, and runtimes fuse it."""
    if node.op.shifts or node.op.scale.size > 1:
        return None
    value = node.output
    for _ in range(REACH):
        reader = value.sole_reader
        if reader is None or not isinstance(reader.op, movement.VIEWS):
            break
        value = reader.output
    feeds = any(isinstance(reader.op, ops.Product) for reader in value.readers)
    if feeds or node.input.produced_by(ops.Product):
        return Refusal("it scales attention, which runtimes fuse")
    return None


def _scales_tokens(node: Node[Affine]) -> bool:
    """Such scales span orders of magnitude, and would spread the weights that share one step."""
    x = node.input
    while x.producer and isinstance(x.producer.op, (ops.Cast, *movement.VIEWS)):
        x = x.producer.input
    norm = x.producer if x.producer and norm_in(x.producer.op) else None
    if norm is None or kind_of(norm) not in ("layer", "rms"):
        return False
    return node.op.compact().scale.size > 1 and not node.dirty


def _forward_as_far_as_possible(
    affine: Affine, x: Value, y: Value
) -> tuple[Route, Affine | None] | Refusal:
    """The plan, and the shift that stays behind if only the scale can move."""
    whole = plan_forward(affine, x, y)
    if isinstance(whole, Route):
        return whole, None
    affine = affine.compact()
    if whole in (WIDENS, IMPRECISE) or not (affine.scales and affine.shifts and affine.scale.all()):
        return whole
    plan = plan_forward(Affine(affine.scale), x, y)
    if isinstance(plan, Refusal):
        return whole
    return plan, Affine(shift=np.asarray(affine.shift / affine.scale)).compact()


def _plan_backward(affine: Affine, x: Value) -> Route | Refusal:
    if x.sole_reader:
        return walk(x, affine, upstream, _pull)
    return _shared(x)


def _leaving(node: Node[Affine], rest: Affine, plan: Route, summary: str) -> Fold:
    return Fold(Patch({**plan.ops, node: rest}, alters=plan.crossed), summary)


def _pull(node: Node[Any], op: ops.Op, value: Value, affine: Affine) -> Move[Affine] | Refusal:
    """``node`` computes ``value``, and is to apply ``affine`` as well."""
    if value is not node.output and not isinstance(op, ops.Split):
        return NO_LAYER
    match op:
        case ops.Linear() if not op.weights or not op.bias_is_fixed:
            return _not_constant(node)
        case ops.Linear() if not affine.axes <= {op.output_axis}:
            return NOT_CHANNELS
        case ops.Linear():
            both = op.then(affine)
            return refusals.INTEGER_BIAS if _loses_kernel(node, op, both) else as_layer(both)
        case ops.LengthNorm() if node.spelling == ("norm",):
            return NO_LAYER  # Its operator has no scale or bias.
        case ops.Norm():
            return Move(op.then(affine)) if can_absorb(node, affine) else refusals.NOT_PARAMETERS
        case Affine():
            merged = _merged(op, affine, value.dtype)
            if isinstance(merged, Refusal):
                return merged
            spreads = len(merged.compact().axes) > max(len(op.axes), len(affine.axes))
            return NO_LAYER if spreads else Move(merged)
    parts = movement.before(node, affine, node.outputs.index(value))
    if parts is None:
        return _blocked_by(node, affine)
    onward = [(x, a) for x, a in zip(node.inputs, parts, strict=False) if a.scales or a.shifts]
    for x, part in onward:
        if not (x.sole_reader or _only_one_notices(node, x, part)):
            return _shared(x)
    return Move(onward=onward)


def _only_one_notices(node: Node[Any], x: Value, affine: Affine) -> bool:
    """Slices may share a tensor, as long as each has its own part."""
    if x.pinned or x.readers[node] > 1 or len(x.readers) > WIDTH:
        return False
    return all(other is node or movement.passes_by(other, x, affine) for other in x.readers)


def _push(node: Node[Any], op: ops.Op, value: Value, affine: Affine) -> Move[Affine] | Refusal:
    """``node`` reads ``value``, and is to apply ``affine`` first."""
    if isinstance(op, ops.Linear):
        if not op.weights or value in node.inputs[1:] or (affine.shifts and not op.bias_is_fixed):
            return _not_constant(node)
        if not affine.axes <= {op.input_axis}:
            return NOT_CHANNELS
        if affine.shifts and op.border:
            return Refusal("a shift cannot cross the zero padding of the layer after it")
        return as_layer(op.after(affine))
    if not isinstance(op, movement.PASSAGES_AND_POOLS):
        return refusals.ROUNDED if isinstance(op, _QUANTIZERS) else NO_LAYER
    onward = []
    for slot in (slot for slot, source in enumerate(node.inputs) if source is value):
        for at, y in enumerate(node.outputs if isinstance(op, ops.Split) else [node.output]):
            moved = movement.after(node, slot, affine, at)
            if moved is None:
                return _blocked_by(node, affine)
            if (moved.scales or moved.shifts) and (y.readers or y.pinned):
                onward.append((y, moved))
    return Move(onward=onward)


def as_layer(op: ops.Linear) -> Move[Any] | Refusal:
    obstacle = op.weights and op.weights.obstacle()
    if not obstacle and bias_overflows(op):
        obstacle = "the new bias would overflow the 32 bits of the quantized layer's sum"
    return Refusal(obstacle) if obstacle else Move(op)


def _loses_kernel(node: Node[Any], before: ops.Linear, after: ops.Linear) -> bool:
    """A matrix product runs in integers only if its bias is whole, or a quantizer follows."""
    if before.convolution or not has_whole_bias(before) or has_whole_bias(after):
        return False
    reader = node.output.sole_reader
    while reader and isinstance(reader.op, Affine | ops.Clip):
        reader = reader.output.sole_reader
    return not (reader and isinstance(reader.op, ops.Quantize))


def _keeps_floats(node: Node[Affine]) -> Refusal | None:
    """Without this scale, the layer before it would run on a kernel that rounds its input."""
    layer = node.input.produced_by(ops.Linear)
    if node.op.scales and layer and layer.op.is_scaled and would_round_input(layer):
        return Refusal("without it, the runtime would round the quantized layer's input to 8 bits")
    return None


def _shared(x: Value) -> Refusal:
    could_absorb = x.producer and isinstance(x.producer.op, ops.Linear | ops.Norm)
    return refusals.SHARED if could_absorb else NO_LAYER


def _not_constant(layer: Node[Any]) -> Refusal:
    replaceable = any(value.replaceable for value in layer.inputs[1:])
    return refusals.NOT_FROZEN if replaceable else refusals.NOT_CONSTANT


def _blocked_by(node: Node[Any], affine: Affine) -> Refusal:
    match node.op:
        case ops.Extend(zeros=True) | ops.Pool(border=True) if affine.shifts:
            return Refusal("a shift cannot cross zero padding")
        case ops.Pool("max_pool") | ops.Reduce("max") if (affine.scale < 0).any():
            return Refusal("a negative scale cannot cross max pooling")
        case op if isinstance(op, _QUANTIZERS) and node.input.producer:
            return refusals.ROUNDED
    return NO_LAYER


def _may_be_an_input(x: Value) -> bool:
    """Whether a runtime may keep x in an input's memory, which an output must not share.

    A model's inputs are never written to. In a body, any node may also run in place.
    """
    is_computed = False
    while x.producer and x.producer.inputs:
        is_computed |= not isinstance(x.producer.op, (ops.Cast, *movement.PASSAGES))
        x = x.producer.input
    return not (x.producer or ((x.is_input or x.fixed) and is_computed))


def _target(plan: Route) -> str:
    if all(isinstance(op, ops.Linear) for op in plan.ops.values()):
        return "layer"
    is_norm = any(isinstance(op, ops.Norm) for op in plan.ops.values())
    return "norm" if is_norm else "scale and shift"


def _keeps_shape(node: Node[Affine]) -> bool:
    x = node.input
    if x.shape is None and (layer := x.produced_by(ops.Linear)) and layer.op.weights:
        return node.op.keeps((layer.op.weights.outputs, *[1] * (-layer.op.output_axis - 1)))
    return node.op.keeps(x.shape)


def _merged(first: Affine, second: Affine, dtype: DType | None) -> Affine | Refusal:
    both = first.then(second)
    carried = first.shift * second.scale
    if cancels(carried / np.maximum(np.abs(both.shift), np.abs(both.scale)).clip(1) / 16, dtype):
        return Refusal("two large shifts cancel, and their rounding may be meant")
    if loses_mean(both, dtype) and cancels(first.shift, dtype) and not loses_mean(first, dtype):
        return Refusal("its shift would be lost in the large mean before it")
    return compose(first, second, dtype)
