"""Takes the normalization at an input out of a graph."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Value
from normplugin.graph.ops import Affine
from normplugin.graph.patch import KnownShape, apply
from normplugin.graph.rounding import compose
from normplugin.graph.shapes import same_shape, settle
from normplugin.graph.tensors import dtype_name, dtype_named, is_float
from normplugin.graph.terms import Term, constant
from normplugin.inputs import feeding
from normplugin.inputs.baking import replace_start, retype
from normplugin.inputs.buried import Buried, Padding
from normplugin.inputs.matching import EDITED
from normplugin.inputs.normalization import Normalization
from normplugin.inputs.prefix import Prefix
from normplugin.inputs.record import Step
from normplugin.pipeline import marks
from normplugin.rules import movement


def remove_found(graph: Graph, name: str, prefix: Prefix, remainder: Affine) -> None:
    """Keep the prefix's rearranging, and drop its cast and its numbers."""
    old, dtype = graph.inputs[name], prefix.end.dtype
    new = retype(graph, name, dtype, views=[old, *(node.output for node in prefix.nodes)])
    for node in reversed(prefix.nodes):
        if not isinstance(node.op, movement.VIEWS):
            _finish(graph, node.output, Term(node.input))
    replace_start(graph, old, _with(Term(new), remainder).value)


def why_not(buried: Buried) -> str:
    """Why a normalization cannot be moved before what it lies behind, if it cannot."""
    walk = buried.walk
    if walk.obstacle:
        return "the caller cannot normalize before that"
    if walk.end.dtype is None or any(value.dtype is None for value in walk.values):
        return "the types on the way are unknown"
    if walk.end.dtype.itemsize < 4 and any(p.value and not p.own_fill for p in walk.paddings):
        return f"{dtype_name(walk.end.dtype)} is too coarse to keep the padding's value"
    return ""


def remove_buried(graph: Graph, name: str, buried: Buried, remainder: Affine) -> None:
    """The resizing, cropping and padding stay, and now work on normalized values."""
    walk, old = buried.walk, graph.inputs[name]
    fills = [padding.own_fill for padding in walk.paddings if padding.own_fill]
    new = retype(graph, name, walk.end.dtype, views=[old, *walk.values, *fills])
    for node in reversed(walk.numeric):
        source = next(value for value in node.inputs if not value.constant)
        _finish(graph, node.output, Term(source))
    replace_start(graph, old, _with(Term(new), remainder).value)
    for padding in walk.paddings:
        _refill(graph, padding, padding.walk.affine.inverse().then(walk.affine))


def _refill(graph: Graph, padding: Padding, normalize: Affine) -> None:
    """A Pad has one value for all channels. Shifting the image around it gives each its own."""
    pad, fill = padding.node, padding.value
    wanted = padding.walk.placed(np.asarray(fill * normalize.scale + normalize.shift))
    assert wanted is not None
    if padding.own_fill:
        fill = float(wanted.flat[0])
        new = constant(np.full((1,) * (padding.own_fill.rank or 0), fill), pad.output.dtype)
        replace_start(graph, padding.own_fill, new.value)
    if (shift := fill - wanted).any():
        # No Affines: if one of the two were folded away, the other would look like a mean.
        replace_start(graph, pad.input, (Term(pad.input) + shift).value)
        replace_start(graph, pad.output, (Term(pad.output) - shift).value)


def stop_rounding(graph: Graph, name: str, buried: Buried) -> None:
    """Let the input be resized in floats, and leave its normalization where it is."""
    old, values = graph.inputs[name], buried.walk.values
    dtype = next(value.dtype for value in values if is_float(value.dtype))
    new = retype(graph, name, dtype, views=[old, *(v for v in values if not is_float(v.dtype))])
    replace_start(graph, old, new)


def remove_front(graph: Graph, name: str, step: Step) -> None:
    """Let the input take the place of the front's result."""
    assert step.front
    if (end := marks.find_end(graph.inputs[name], step.framing())) is None:
        raise NormpluginError(
            f"the resizing that was baked into {name!r} cannot be found. {EDITED}"
        )
    sizes = feeding.own_sizes(step, step.front.shape, step.channel_axis)
    x = retype(graph, name, dtype_named(step.behind_front.fed_dtype), step.order, sizes=sizes)
    _finish(graph, end, Term(x))


def remove_recorded(graph: Graph, name: str, step: Step, remainder: Affine) -> None:
    """Replace what is left of the step by that, times the step's inverse.

    Whatever had been folded into weights is thereby undone, and folds back out of them.
    """
    old = graph.inputs[name]
    if old.shape is None and step.rank:
        apply(graph, KnownShape(name, settle([None] * step.rank)))
    if not (old.readers or old.pinned):  # Nothing was left to apply the step to.
        retype(graph, name, dtype_named(step.dtype), step.order)
        return
    prefix = _rest_of(step, name, old)
    x = Term(retype(graph, name, dtype_named(step.dtype), step.order)).cast(prefix.end.dtype)
    inverse = remainder.then(step.affine().inverse())
    if step.swap != bool(prefix.count(ops.Flip) % 2):
        x = x.apply(ops.Flip(step.axis_from_end, 3))
        inverse = inverse.flipped(step.axis_from_end)
    x = _with(x, compose(inverse, prefix.affine, prefix.end.dtype).compact())
    transposed = [node.output for node in prefix.nodes if isinstance(node.op, ops.Transpose)]
    _finish(graph, prefix.end, x, transposed)


def _rest_of(step: Step, name: str, x: Value) -> Prefix:
    """The longest prefix that ends in the network's layout."""
    wanted = [step.order] if step.order else []
    shape = tuple(x.shape[axis] for axis in step.order) if step.order and x.shape else x.shape
    best, prefix = None, Prefix(x)
    while True:
        orders = [node.op.order for node in prefix.nodes if isinstance(node.op, ops.Transpose)]
        flips = [node for node in prefix.nodes if isinstance(node.op, ops.Flip)]
        if len(orders) > len(wanted) or len(flips) > step.swap:
            break
        reshaped = prefix.count(ops.Reshape) and not same_shape(prefix.end.shape, shape)
        typed = is_float(prefix.end.dtype) or step.dtype == "u8"
        if orders == wanted and typed and not reshaped:
            best = prefix
        if (longer := prefix.extended()) is None:
            break
        prefix = longer
    if best is None:
        raise NormpluginError(
            f"input {name!r} no longer starts with the recorded step, so the model was edited "
            "after baking; start again from the original"
        )
    return best


@dataclass(frozen=True)
class SplitStep(Step):
    """A step with a single std. The model keeps the ``remainder``, a factor per channel."""

    remainder: Affine = field(default_factory=Affine, compare=False)


def one_scale(step: Step) -> tuple[Step, Affine]:
    """Split a step into one with a single std, and the per-channel factor that is left."""
    plain = step.normalization.in_input_units()
    common = plain.std[0] if len(set(plain.std)) == 1 else float(np.mean(np.abs(plain.std)))
    outside = Normalization(plain.mean, common, 1, plain.color, origin=plain.origin)
    remainder = Affine(np.asarray(common / step.constants()[1])).compact()
    parts: dict[str, Any] = {each.name: getattr(step, each.name) for each in fields(Step)}
    parts["normalization"] = outside
    return SplitStep(**parts, remainder=remainder), remainder


def _with(x: Term, affine: Affine) -> Term:
    return x.apply(affine) if affine.scales or affine.shifts else x


def _finish(graph: Graph, end: Value, x: Term, alike: Iterable[Value] = ()) -> None:
    if end.pinned:
        x = x.apply(ops.Identity())
    replace_start(graph, end, x.value, alike)
