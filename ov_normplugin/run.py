"""Runs a model on the CPU, for verification and timing."""

from __future__ import annotations

import sys
from functools import cache
from pathlib import Path
from typing import Any

import openvino as ov

from normplugin.adapter.document import Feeds, Mode, Runner, told_apart
from ov_normplugin.lift import input_name
from ov_normplugin.storage import own_core, read

# Processors with bf16 use it by default, and it hides differences below one per cent.
CONFIG = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}


def open_file(path: Path, mode: Mode) -> Runner:
    """The CPU plugin's own optimizations cannot be switched off."""
    model = read(path)
    if mode != "exact":
        return _checking_shapes(model, runner(model)) if mode == "plain" else runner(model)
    from ov_normplugin.referee import evaluate

    names = output_names(model)
    return lambda feeds: dict(zip(names, evaluate(model, feeds, CONFIG), strict=True))


def _checking_shapes(model: Any, run: Runner) -> Runner:
    """A dynamic MatMul takes rows of any length, and reads past their end. A static one refuses.

    Branches and states need not fit every shape, so a model that has them is not checked.
    """
    kinds = {node.get_type_name() for node in model.get_ops()}
    if not model.is_dynamic() or kinds & {"If", "Loop", "TensorIterator", "ReadValue"}:
        return run
    inputs = [input_name(parameter) for parameter in model.get_parameters()]

    @cache
    def check(*shapes: tuple[int, ...]) -> None:
        model.clone().reshape({at: ov.PartialShape(shape) for at, shape in enumerate(shapes)})

    def checked(feeds: Feeds) -> dict[str, Any]:
        check(*(feeds[name].shape for name in inputs))
        return run(feeds)

    return checked


def runner(model: Any) -> Runner:
    inputs = [input_name(parameter) for parameter in model.get_parameters()]
    names = output_names(model)
    request = own_core().compile_model(model, "CPU", CONFIG).create_infer_request()
    stateful = bool(model.get_sinks())

    def run(feeds: Feeds) -> dict[str, Any]:
        if stateful:
            request.reset_state()
        results = request.infer([feeds[name] for name in inputs], share_inputs=True)
        return {name: results[at] for at, name in enumerate(names)}

    return run


def size_bounds(parameter: Any) -> dict[int, range]:
    shape = parameter.get_partial_shape()
    return {
        axis: range(size.min_length, size.max_length + 1 if size.max_length >= 0 else sys.maxsize)
        for axis, size in enumerate(shape if shape.rank.is_static else ())
        if size.is_dynamic
    }


def output_names(model: Any) -> list[str]:
    ports = enumerate(model.outputs)
    return told_apart([min(port.get_names(), default=str(at)) for at, port in ports])
