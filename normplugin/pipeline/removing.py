"""Takes a pipeline out of a graph: one that was found there, or one that the record lists."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any, NoReturn

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node, Value
from normplugin.graph.ops import Affine
from normplugin.graph.patch import KnownShape, NewOutput, apply
from normplugin.graph.rounding import compose
from normplugin.graph.shapes import settle
from normplugin.graph.tensors import dtype_name, dtype_named, is_float
from normplugin.graph.terms import Term, constant
from normplugin.pipeline import marks
from normplugin.pipeline.inserting import check, framed_sizes, replace_start, retype
from normplugin.pipeline.matching import EDITED
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import Normalize, SwapChannels, TensorStep, ToLevels
from normplugin.pipeline.walking import Padding, Walk


def why_not(walk: Walk) -> str:
    """Why a normalization cannot be moved before what it lies behind, if it cannot."""
    if walk.obstacles or any(p.walk.placed(walk.affine.shift) is None for p in walk.paddings):
        return "the caller cannot normalize before that"
    if walk.end.dtype is None or any(value.dtype is None for value in walk.values):
        return "the types on the way are unknown"
    if walk.end.dtype.itemsize < 4 and any(p.value and not p.own_fill for p in walk.paddings):
        return f"{dtype_name(walk.end.dtype)} is too coarse to keep the padding's value"
    return ""


def remove_found(graph: Graph, name: str, walk: Walk, remainder: Affine) -> None:
    """All that rearranges, resizes, crops and pads stays, and now works on normalized values."""
    old = graph.inputs[name]
    fills = [padding.own_fill for padding in walk.paddings if padding.own_fill]
    new = retype(graph, name, walk.end.dtype, views=[old, *walk.values, *fills])
    for source, result, flip in reversed(walk.arithmetic):
        x = Term(source)
        _finish(graph, result, x if flip is None else x.apply(ops.Flip(flip, 3)))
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


def stop_rounding(graph: Graph, name: str, walk: Walk) -> None:
    """Let the input be resized in floats, and leave its normalization where it is."""
    old, values = graph.inputs[name], walk.values
    dtype = next(value.dtype for value in values if is_float(value.dtype))
    new = retype(graph, name, dtype, views=[old, *(v for v in values if not is_float(v.dtype))])
    replace_start(graph, old, new)


def remove_framing(graph: Graph, name: str, pipeline: Pipeline) -> None:
    """Let the input take the place of the Framing's result."""
    assert pipeline.framing and pipeline.inner.shape
    if (end := marks.find_end(graph.inputs[name], pipeline.framing)) is None:
        raise NormpluginError(
            f"the resizing that was baked into {name!r} cannot be found. {EDITED}"
        )
    sizes = framed_sizes(pipeline, pipeline.inner, pipeline.inner.shape)
    x = retype(graph, name, dtype_named(pipeline.framing.dtype), pipeline.order, sizes=sizes)
    _finish(graph, end, Term(x))


def remove_recorded(graph: Graph, name: str, pipeline: Pipeline, remainder: Affine) -> None:
    """Replace what is left of the steps by that, times their inverse.

    Whatever had been folded into weights is thereby undone, and folds back out of them.
    """
    old, inner = graph.inputs[name], pipeline.inner
    if old.shape is None and inner.rank:
        apply(graph, KnownShape(name, settle([None] * inner.rank)))
    new = Term(retype(graph, name, dtype_named(inner.dtype), pipeline.order))
    if not (old.readers or old.pinned):  # Nothing was left to apply the steps to.
        return
    _dequantize_last(graph, old, pipeline)
    if levels := pipeline.find(ToLevels):
        return _remove_up_to_levels(graph, old, new, name, pipeline, levels)
    start, rest = _last_irreversible(old, name, pipeline)
    own = tuple(axis - len(start.axes) for axis in rest.order or range(len(start.axes)))
    walks = _what_is_left(start, rest)
    fitting = [walk for walk in walks if walk.axes == own]
    walk = (fitting or walks)[-1]
    # The steps may have cancelled the network's quantizer, which then has to come back.
    is_bytes = inner.dtype != "u8" and ToLevels.read_by(walk.end)
    if not (is_float(walk.end.dtype) or inner.dtype == "u8" or is_bytes):
        _edited("input", name)
    scale, shift = map(replace(walk, axes=own).placed, (walk.affine.scale, walk.affine.shift))
    assert scale is not None and shift is not None
    x = new if is_bytes else new.cast(walk.end.dtype)
    inverse = remainder.then(rest.affine.inverse())
    if rest.swaps != bool(walk.flipped):
        x = x.apply(ops.Flip(inner.axis_from_end, 3))
        inverse = inverse.flipped(inner.axis_from_end)
    both = compose(inverse, Affine(scale, shift), x.value.dtype).compact()
    x = _to_bytes(x, both) if is_bytes else _with(x, both)
    if not fitting:
        x = x.apply(ops.Transpose(tuple(own.index(axis or 0) for axis in walk.axes)))
    _finish(graph, walk.end, x, [each.end for each in fitting[:-1] if not each.end.is_input])


def _dequantize_last(graph: Graph, x: Value, pipeline: Pipeline) -> None:
    """Where bytes go straight into a dequantizer, the steps that rearrange them lie behind it."""
    node = x.sole_reader
    if node is None or not isinstance(node.op, ops.Dequantize) or not ToLevels.read_by(x):
        return
    y, moved = node.output, Term(x)
    for kind in [ops.Transpose] * bool(pipeline.order) + [ops.Flip] * pipeline.swaps:
        if (view := y.sole_reader) and isinstance(view.op, kind):
            y, moved = view.output, moved.apply(view.op)
    if y is not node.output:
        replace_start(graph, y, moved.apply(node.op).value)


def _to_bytes(x: Term, affine: Affine) -> Term:
    zero, u8 = np.rint(affine.shift), dtype_named("u8")
    if affine.axes or affine.scale <= 0 or not 0 <= zero <= 255 or abs(affine.shift - zero) > 1e-3:
        return x.apply(affine).apply(ops.Quantize(np.ones(()), np.zeros(()), u8))
    return x.apply(ops.Quantize(np.asarray(1 / affine.scale), np.asarray(zero), u8))


def _remove_up_to_levels(
    graph: Graph, old: Value, x: Term, name: str, pipeline: Pipeline, levels: ToLevels
) -> None:
    """Of all the steps, only a swap can have crossed into the weights."""
    end = value = (levels.result_after(old) or _edited("input", name)).value
    if not end.produced_by(ops.Quantize):  # Transposes of the model's own may have been passed.
        own = tuple(axis - len(old.shape or ()) for axis in pipeline.order or range(old.rank or 0))
        ends = [w.end for w in _what_is_left(Walk.at(old), pipeline) if w.axes == own]
        end = value = ends[-1] if ends else _edited("input", name)
    while value.producer and not isinstance(value.producer.op, ops.Flip):
        value = value.producer.input
    if pipeline.swaps and not value.producer:
        x = x.apply(ops.Flip(pipeline.inner.axis_from_end, 3))
    if end.dtype == x.value.dtype:
        return _finish(graph, end, x)
    for node in list(end.readers):
        if not isinstance(node.op, ops.Dequantize):
            _edited("input", name)
        _finish(graph, node.output, x.apply(replace(node.op, zero=levels.op.zero)))


def _last_irreversible(x: Value, name: str, pipeline: Pipeline) -> tuple[Walk, Pipeline]:
    """Nothing folds across such a step, so all up to it is cut off. Also gives the later steps."""
    start, rest = Walk.at(x), pipeline
    for at, (step, spec) in enumerate(pipeline.on_tensors(), 1):
        if not step.inverse(spec):
            written = step.result_after(start.end) or _edited("input", name)
            start = replace(Walk.at(written.value), affine=written.affine)
            rest = replace(pipeline, outer=step.gives(spec), steps=pipeline.steps[at:])
    return start, rest


def _what_is_left(start: Walk, pipeline: Pipeline) -> list[Walk]:
    """The walks that only cast, scale, shift, reorder the axes, and swap as the steps did."""
    swapped = {pipeline.outer.axis_from_end} if pipeline.swaps else set()

    def is_plain(walk: Walk) -> bool:
        return not (walk.passed or walk.obstacles) and walk.flipped <= swapped

    walks = takewhile(is_plain, start.onward())
    rank = start.end.rank
    return [
        w for w in walks if Counter(w.axes) == Counter(start.axes) and w.end.rank in (None, rank)
    ]


def remove_from_output(
    graph: Graph, output: Value, name: str, pipeline: Pipeline, is_free: bool
) -> Value:
    """Steps come off the end while they can be found, and the others get their inverse."""
    y, owed = output, list[tuple[TensorStep, Spec]]()
    while (node := y.producer) and node.inputs and _only_copies(node, pipeline):
        y = node.input
    for step, spec in reversed(pipeline.on_tensors()):
        # A swap folds back through clips and scales, so those before it can still be found.
        can_be_found = all(isinstance(inverse, SwapChannels) for inverse, _ in owed)
        if can_be_found and (source := step.source_of(y, spec)):
            y = source
        else:
            owed.append((step.inverse(spec) or _edited("output", name), step.gives(spec)))
    result = Term(y)
    for inverse, spec in owed:
        result = inverse.write(result, spec, graph.inputs)
    result = result.cast(dtype_named(pipeline.inner.dtype))
    order = pipeline.outer.order_to(pipeline.inner)
    check(apply(graph, NewOutput(output, result.value, order, is_free)))
    return result.value


def _only_copies(node: Node[Any], pipeline: Pipeline) -> bool:
    """The last Cast, from the type in which the steps work, counts too."""
    is_last = is_float(node.output.dtype) and node.input.dtype == pipeline.working_type
    is_ours = isinstance(node.op, ops.Cast) and is_last and node.input.dtype != node.output.dtype
    return is_ours or isinstance(node.op, ops.Identity)


def one_scale(pipeline: Pipeline) -> Pipeline:
    """The same with a single std. The factor per channel that is left is its ``remainder``."""
    if (numbers := pipeline.find(Normalize)) is None:
        return pipeline
    mean, std = numbers.plain
    common = std[0] if len(set(std)) == 1 else float(np.mean(np.abs(std)))
    remainder = Affine(np.asarray(common / numbers.constants(pipeline.inner)[1])).compact()
    outside = Normalize(tuple(mean), (common,), 1)
    steps = tuple(outside if step is numbers else step for step in pipeline.steps)
    return replace(pipeline, steps=steps, remainder=remainder)


def _edited(port: str, name: str) -> NoReturn:
    raise NormpluginError(
        f"{port} {name!r} no longer has the recorded steps, so the model was edited after baking; "
        "start again from the original"
    )


def _with(x: Term, affine: Affine) -> Term:
    return x.apply(affine) if affine.scales or affine.shifts else x


def _finish(graph: Graph, end: Value, x: Term, alike: Iterable[Value] = ()) -> None:
    if end.pinned:
        x = x.apply(ops.Identity())
    replace_start(graph, end, x.value, alike)
