"""A tour that needs no download: both runtimes, on a small network with random weights."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from itertools import pairwise
from pathlib import Path

import numpy as np
import typer

from normplugin import verbs
from normplugin.adapter import discovery
from normplugin.adapter.document import Document, Runner
from normplugin.base.requirements import UnusablePackage
from normplugin.cli.common import app
from normplugin.cli.scripting import tell
from normplugin.graph.tensors import Array
from normplugin.inputs.normalization import InputFormat, Normalization
from normplugin.measure.timing import race
from normplugin.verify.distance import difference
from normplugin.verify.tolerances import TOLERANCES

_SIZE = 160
_WIDTHS = (3, 16, 32, 64)
_EPSILON = 1e-5
# Filters, then a BatchNorm's scale, bias, mean and variance.
Stage = tuple[Array, Array, Array, Array, Array]


@app.command()
def demo() -> None:
    """Bake and optimize a small generated network for both runtimes, check it and time it."""
    raise typer.Exit(0 if _run() else 1)


def _run() -> bool:
    rng, imagenet = np.random.default_rng(0), Normalization.preset("imagenet")
    stages = [_stage(rng, *widths) for widths in pairwise(_WIDTHS)]
    frame = rng.integers(0, 256, (1, _SIZE, _SIZE, 3), np.uint8)
    expected = _reference(_preprocess(frame, imagenet, np.float64), stages).astype(np.float32)
    order = verbs.BakeOrder(imagenet, InputFormat("u8", "nhwc", "bgr"))
    typer.echo(
        "Three stages of Conv, BatchNorm and hard-swish, with random weights, on BGR frames."
    )
    results: dict[str, dict[str, object]] = {}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "demo.onnx")
        (builder,) = entry_points(group="normplugin.demo")
        builder.load()(source, _SIZE, stages, _EPSILON)
        for name in ("demo.onnx", "demo.xml"):
            try:
                load = discovery.for_path(Path(name))
                original, baked = load(source), load(source)
                original.opener()
            except UnusablePackage as problem:
                if name == "demo.xml" and not results:
                    raise
                typer.echo(f"\nLeft out {name}: {problem}")
                continue
            typer.echo(f"\n{verbs.bake(baked, order)}")
            (output,) = baked.runner()({"image": frame}).values()
            error = difference(expected, output)
            matches = error <= TOLERANCES["f32"]
            typer.echo(
                f"{'Matches' if matches else 'DIFFERS FROM'} the NumPy reference: error {error:.1e}"
            )
            before = partial(_loaded, original, lambda: _preprocess(frame, imagenet, np.float32))
            result = race(
                {"before": before, "after": partial(_loaded, baked, lambda: frame)}, 3, 0.1
            )
            typer.echo(f"NumPy preprocessing and the original: {result.timings['before']}")
            typer.echo(f"The baked model on raw frames:        {result.timings['after']}")
            results[baked.runtime] = {
                "matches": matches,
                "difference": error if np.isfinite(error) else None,
                **{name: timing.as_dict() for name, timing in result.timings.items()},
            }
    tell(runtimes=results)
    return all(result["matches"] for result in results.values())


def _loaded(document: Document[object], image: Callable[[], Array]) -> Callable[[], object]:
    infer: Runner = document.runner()
    return lambda: infer({"image": image()})


def _stage(rng: np.random.Generator, inputs: int, outputs: int) -> Stage:
    filters = rng.normal(0, (9 * inputs) ** -0.5, (outputs, inputs, 3, 3)).astype(np.float32)
    scale, variance = rng.uniform(0.5, 1.5, (2, outputs)).astype(np.float32)
    bias, mean = rng.normal(0, 0.3, (2, outputs)).astype(np.float32)
    return filters, scale, bias, mean, variance


def _preprocess(frame: Array, numbers: Normalization, dtype: type) -> Array:
    plain = numbers.in_input_units()
    mean, std = np.array([plain.mean, plain.std], dtype)
    rgb = (frame[..., ::-1].astype(dtype) - mean) / std
    return np.ascontiguousarray(rgb.transpose(0, 3, 1, 2))


def _reference(x: Array, stages: list[Stage]) -> Array:
    for filters, *statistics in stages:
        scale, bias, mean, variance = (p.astype(np.float64)[:, None, None] for p in statistics)
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
        x = np.einsum("nihwyx,oiyx->nohw", windows, filters, optimize=True)
        x = (x - mean) / np.sqrt(variance + _EPSILON) * scale + bias
        x = x * np.clip(x + 3, 0, 6) / 6
    return x
