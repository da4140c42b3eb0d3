"""Inserts a step between an input and its readers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from normplugin.base.errors import NormpluginError
from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node, Value
from normplugin.graph.patch import NewInput, Patch, apply
from normplugin.graph.rounding import loses_mean
from normplugin.graph.shapes import settle
from normplugin.graph.tensors import F32, Declared, DType, dtype_named, fits_type
from normplugin.graph.terms import Term
from normplugin.inputs import feeding
from normplugin.inputs.record import Step


def insert(graph: Graph, name: str, step: Step, declared: bool = False) -> None:
    """With ``declared`` the numbers are written as Sub and Div, instead of an Affine to fold."""
    old = graph.inputs[name]
    if old in graph.outputs:
        raise NormpluginError(
            f"input {name!r} is also an output, and the model has one name for both; "
            "export the output through an Identity"
        )
    x, step = _fed(graph, name, step), step.behind_front
    # Raw values may not fit a narrow network's type before they are normalized.
    mean, std = step.constants()
    assert old.dtype is not None
    narrows = old.dtype.itemsize < 4 and step.fed_dtype == "f32"
    affine, fits = step.affine(), (fits_type(a, old.dtype) for a in (mean, 1 / std))
    exceeds = old.dtype.itemsize == 2 and (not all(fits) or loses_mean(affine, old.dtype))
    # Cast comes first: some targets allow uint8 only as the network's input.
    x = x.cast(F32 if narrows or exceeds else old.dtype)
    if step.order:
        x = x.apply(ops.Transpose(step.order))
    if step.swap:
        x = x.apply(ops.Flip(step.axis_from_end, 3))
    if declared:
        x = x - mean if mean.any() else x
        x = x / std if (std != 1).any() else x
    elif affine.scales or affine.shifts:
        x = x.apply(affine)
    if x.value.producer:
        x.value.producer.name = name
    replace_start(graph, old, x.cast(old.dtype).value)


def _fed(graph: Graph, name: str, step: Step) -> Term:
    """The new input, or the result of its front."""
    dtype, order = dtype_named(step.fed_dtype), step.fed_order if step.order else None
    if not step.front:
        return Term(retype(graph, name, dtype, order))
    # What was learnt of the network holds for its own shape, so the front claims no more.
    framed = Value(dtype_named(step.behind_front.fed_dtype), graph.inputs[name].shape)
    sizes = feeding.own_sizes(step, feeding.fed_shape(step, label=name), step.fed_axis)
    frames = retype(graph, name, dtype, order, sizes=sizes)
    framed.producer = Node(step.framing(), [frames], [framed], name, dirty=True)
    return Term(framed)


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
    patch = Patch(values={old: new}, twins=dict.fromkeys(alike, new), renames=False)
    if refusal := apply(graph, patch):
        raise NormpluginError(f"{refusal.reason}; check the mean, std and rescale")
