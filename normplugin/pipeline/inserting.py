"""Puts a pipeline into a graph: before the readers of an input, or behind an output."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from normplugin.base.errors import NormpluginError
from normplugin.graph.nodes import Graph, Node, Value
from normplugin.graph.patch import NewInput, NewOutput, Patch, Refusal, apply
from normplugin.graph.shapes import settle
from normplugin.graph.tensors import Declared, DType, dtype_named
from normplugin.graph.terms import Term
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.spec import Sizes, Spec
from normplugin.pipeline.steps import Normalize


class _Declared(Normalize):
    """Written as Sub and Div, which other tools know, instead of an Affine to fold."""

    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        mean, std = self.constants(spec)
        x = x - mean if mean.any() else x
        return x / std if (std != 1).any() else x


def insert(graph: Graph, name: str, pipeline: Pipeline, declared: bool = False) -> None:
    old = graph.inputs[name]
    if old in graph.outputs:
        raise NormpluginError(
            f"input {name!r} is also an output, and the model has one name for both; "
            "export the output through an Identity"
        )
    if declared:
        steps = (_Declared(**vars(s)) if isinstance(s, Normalize) else s for s in pipeline.steps)
        pipeline = replace(pipeline, steps=tuple(steps))
    x = _fed(graph, name, pipeline)
    replace_start(graph, old, _named(pipeline.write(x, graph.inputs), x, name))


def append(graph: Graph, y: Value, name: str, pipeline: Pipeline, is_free: bool) -> None:
    """With ``is_free`` nothing else reads the output y, so that the steps may fold into it."""
    result = _named(pipeline.write(x := Term(y), graph.inputs), x, name)
    check(apply(graph, NewOutput(y, result, pipeline.order, is_free)))


def _named(result: Term, source: Term, name: str) -> Value:
    """Reports then call the new nodes after their port."""
    value = result.value
    while value is not source.value and value.producer and not value.producer.name:
        value.producer.name = name
        value = value.producer.input
    return result.value


def _fed(graph: Graph, name: str, pipeline: Pipeline) -> Term:
    """The new input, or the result of its Framing."""
    dtype, order = dtype_named(pipeline.outer.dtype), pipeline.inner.order_to(pipeline.outer)
    if not (op := pipeline.framing):
        return Term(retype(graph, name, dtype, order))
    # What was learnt of the network holds for its own shape, so the op claims no more.
    framed = Value(dtype_named(op.dtype), graph.inputs[name].shape)
    sizes = framed_sizes(pipeline, pipeline.outer, pipeline.fed_shape(prefix=f"{name}_"))
    frames = retype(graph, name, dtype, order, sizes=sizes)
    framed.producer = Node(op, [frames], [framed], name, dirty=True)
    return Term(framed)


def framed_sizes(pipeline: Pipeline, end: Spec, shape: Sizes) -> Declared:
    """Those sizes of one of its ends that the steps on frames decide."""
    assert pipeline.frames and end.axis is not None
    axes = [*end.image_axes, end.axis] + [0] * bool(pipeline.frames.batch)
    return {axis: shape[axis] for axis in axes}


def retype(
    graph: Graph,
    name: str,
    dtype: DType | None,
    order: tuple[int, ...] | None = None,
    views: Sequence[Value] = (),
    sizes: Declared | None = None,
) -> Value:
    """A new value for a model input, which keeps its name and place."""
    old = graph.inputs[name]
    shape = tuple(old.shape[axis] for axis in order) if order and old.shape else old.shape
    if sizes and shape:
        shape = settle([sizes.get(axis, size) for axis, size in enumerate(shape)])
    new = Value(dtype, shape, old.native, is_input=True)
    apply(graph, NewInput(name, new, order, views, sizes or {}))
    return new


def replace_start(graph: Graph, old: Value, new: Value, alike: Iterable[Value] = ()) -> None:
    """``alike`` go away with ``old``, and have its shape."""
    check(apply(graph, Patch(values={old: new}, twins=dict.fromkeys(alike, new), renames=False)))


def check(refusal: Refusal | None) -> None:
    if refusal:
        raise NormpluginError(f"{refusal.reason}; check the mean, std and rescale")
