"""``normplugin bench``."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from normplugin.base.errors import NormpluginError
from normplugin.base.report import printable
from normplugin.cli import flags, folders
from normplugin.cli.common import Model, Runtime, Shape, app, examples, like_runtime, load
from normplugin.cli.scripting import tell


@app.command(epilog=examples("bench model.onnx fast.onnx --shape 1,3,48,320 --seconds 20"))
def bench(
    original: Model,
    rewritten: Model,
    shape: Shape = None,
    runtime: Runtime = None,
    seconds: Annotated[float, typer.Option(help="About how long to time, apart from loading.")] = 5,
) -> None:
    """Time two models in turns, and show the noise."""
    from normplugin.measure import measuring

    if not 0 < seconds < math.inf:
        raise NormpluginError(f"--seconds must be a positive number, not {seconds:g}")
    chosen = like_runtime(runtime)

    def race(first: Path, second: Path, shapes: flags.Shapes) -> None:
        # An IR file is compared with its ONNX original on OpenVINO, which reads both.
        is_onnx = first.suffix.lower() == second.suffix.lower() == ".onnx"
        like = chosen or (None if is_onnx else like_runtime("openvino"))
        documents = load(first, like), load(second, like)
        result = measuring.bench(*documents, shapes, seconds)
        before, after = result.timings.values()
        facts = {
            "runtime": documents[1].runtime,
            "original": {"model": str(first), "milliseconds": before.seconds * 1000},
            "rewritten": {"model": str(second), "milliseconds": after.seconds * 1000},
            "speedup": after.speedup,
            "speedup_range": [min(after.speedups), max(after.speedups)],
            "noise": result.noise,
        }
        tell(**facts)
        typer.echo(printable(f"On {documents[1].runtime}, {second} is {_gain(facts)}."))
        typer.echo(printable(f"  {first}: {before.milliseconds}"))
        typer.echo(printable(f"  {second}: {after}"))
        typer.echo(
            f"The range is over {len(after.speedups)} fresh loads. "
            f"The noise, as the first model against itself, is {result.noise:.1%}."
        )
        if len({any(one.frames for one in each.record.inputs.values()) for each in documents}) > 1:
            typer.echo("Only one model resizes. The other is timed on input that is ready.")

    folders.on_pairs(original, rewritten, flags.parse_shapes(shape), race, _gain)


def _gain(facts: dict[str, Any]) -> str:
    speedup, (low, high) = facts["speedup"], facts["speedup_range"]
    if abs(speedup - 1) <= max(facts["noise"], 0.005) or low < 1 < high:
        return f"as fast as the original, within the noise ({speedup:.2f}x)"
    return f"{'faster' if speedup > 1 else 'slower'} than the original ({speedup:.2f}x)"
