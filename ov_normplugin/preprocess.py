"""Normalization as PrePostProcessor steps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import openvino as ov
from openvino.preprocess import PrePostProcessor

from normplugin.base.arguments import refuse
from normplugin.base.errors import NormpluginError
from normplugin.graph.tensors import dtype_named
from normplugin.inputs.normalization import Bounds, Normalization, normalization_of
from ov_normplugin import naming
from ov_normplugin.lift import every_node
from ov_normplugin.types import from_numpy

if TYPE_CHECKING:
    from normplugin.pipeline.pipeline import Pipeline
    from normplugin.pipeline.spec import Spec

_NO_FOLDING = "DisableConstantFolding_0"


def add_steps(ppp: Any, normalization: Normalization | Mapping[str, Normalization]) -> None:
    """Add mean and scale steps to a ``PrePostProcessor``, after those that it already has.

    The data must by then be in the model's colour order, and its layout must name a C axis.
    """
    if not isinstance(ppp, PrePostProcessor):
        refuse("ppp", ppp, "an openvino.preprocess.PrePostProcessor")
    by_input = normalization if isinstance(normalization, Mapping) else {None: normalization}
    if not all(isinstance(numbers, Normalization) for numbers in by_input.values()):
        raise NormpluginError(f"expected Normalization, or a dict of them: {normalization!r}")
    if any(each.standardize for each in by_input.values()):
        raise NormpluginError("a PrePostProcessor cannot standardize; use bake instead")
    try:
        inputs = [ppp.input() if name is None else ppp.input(name) for name in by_input]
    except RuntimeError as error:
        raise NormpluginError(
            "cannot tell which input is meant; give a dict by the model's input names"
        ) from error
    for info, numbers in zip(inputs, by_input.values(), strict=True):
        # Mean and scale refuse integers. Where the type is already the model's, this does nothing.
        info.preprocess().convert_element_type()
        _add_numbers(info.preprocess(), numbers)


def _add_numbers(steps: Any, normalization: Normalization) -> None:
    plain = normalization.in_input_units()
    _add_clip(steps, plain.clip)
    for add, values, neutral in ((steps.mean, plain.mean, 0), (steps.scale, plain.std, 1)):
        if set(values) != {neutral}:
            add(values[0] if len(set(values)) == 1 else list(values))
    _add_clip(steps, plain.clip_normalized)


def _add_clip(steps: Any, bounds: Bounds | None) -> None:
    if bounds and isinstance(bounds[0], tuple):
        raise NormpluginError("a PrePostProcessor clips all channels alike; use bake instead")
    if bounds:
        steps.clamp(*bounds)


def build(model: Any, pipelines: Mapping[int, Pipeline]) -> Any:
    """Apply linear pipelines, by input position, to a model that may be changed."""
    ppp = PrePostProcessor(model)
    for at, pipeline in pipelines.items():
        info, declared = ppp.input(at), model.get_parameters()[at].get_layout()
        info.tensor().set_element_type(from_numpy(dtype_named(pipeline.outer.dtype)))
        if pipeline.inner.axis is not None:
            info.tensor().set_layout(layout(pipeline.outer, declared))
            info.model().set_layout(layout(pipeline.inner, declared))
        info.preprocess().convert_element_type()
        if pipeline.order:
            info.preprocess().convert_layout(list(pipeline.order))
        if pipeline.swaps:
            info.preprocess().reverse_channels()
        _add_numbers(info.preprocess(), normalization_of(pipeline))
    # Building folds all the model's constants, which would store quantized weights at full width.
    names, widening = naming.given_names(model), list(filter(_widens_integers, every_node(model)))
    for node in widening:
        node.get_rt_info()[_NO_FOLDING] = ""
    model = ppp.build()
    for node in widening:
        del node.get_rt_info()[_NO_FOLDING]
    naming.forget_inherited(model, names)
    return model


def _widens_integers(node: Any) -> bool:
    if node.get_type_name() != "Convert" or _NO_FOLDING in node.get_rt_info():
        return False
    stored = node.input_value(0).get_element_type()
    return bool(stored.is_integral() and stored.bitwidth <= 8)


def layout(spec: Spec, declared: Any) -> Any:
    """The declared layout's other axes in their order, or else the usual ones, around C."""
    channel_axis, rank = spec.axis or 0, spec.rank or 0
    usual = {2: "N", 3: "HW" if channel_axis == 0 else "NW", 4: "NHW", 5: "NDHW"}
    letters = [name for name in declared.to_string().strip("[]").split(",") if name != "C"]
    if len(letters) != rank - 1 or "..." in letters or not declared.has_name("C"):
        letters = list(usual.get(rank, [f"A{axis}" for axis in range(rank - 1)]))
    letters.insert(channel_axis, "C")
    return ov.Layout(f"[{','.join(letters)}]")
