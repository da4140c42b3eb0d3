"""The commands that write nothing."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from normplugin import flags
from normplugin.cli.common import Model, Shape, app, examples, load
from normplugin.errors import NormpluginError
from normplugin.report import printable

Runtime = Annotated[
    str | None, Option(help="onnxruntime or openvino. By default, the file's own runtime.")
]
_EXTENSIONS = {"onnxruntime": Path("any.onnx"), "openvino": Path("any.xml")}


def _like(runtime: str | None) -> Path | None:
    if runtime is not None and runtime not in _EXTENSIONS:
        raise NormpluginError(f"unknown runtime {runtime!r}; use one of: {', '.join(_EXTENSIONS)}")
    return _EXTENSIONS.get(runtime or "")


@app.command(
    epilog=examples("inspect model.onnx", "inspect model.xml --profile --shape 1,3,224,224")
)
def inspect(
    model: Model,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    profile: Annotated[bool, Option("--profile", help="Measure normalization's share.")] = False,
    shape: Shape = None,
    runtime: Runtime = None,
) -> None:
    """Say what to feed a model, what normalization it holds, and what can be done about it."""
    from normplugin import inspection, profiling

    like, shapes = _like(runtime), flags.parse_shapes(shape or ())
    found = inspection.inspect(load(model, like))
    times = profiling.profile(lambda: load(model, like), shapes) if profile else None
    if as_json:
        typer.echo(json.dumps(found.as_dict() | ({"profile": times} if times else {}), indent=2))
        return
    typer.echo(str(found))
    if times:
        typer.echo(
            "Normalization takes {share:.0%} of {milliseconds:.2f} ms. After optimize the model "
            "runs at {speedup_if_optimized:.2f}x, and it takes {share_if_optimized:.0%}. "
            "The noise is {noise:.1%}.".format(**times)
        )


@app.command(
    epilog=examples("verify model.onnx fast.xml", "verify model.onnx raw.onnx --images photos/")
)
def verify(
    original: Model,
    rewritten: Model,
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    images: Annotated[
        list[Path] | None,
        Option("--images", "--arrays", help="Image, .npy or .npz files, or a folder of them."),
    ] = None,
    shape: Shape = None,
) -> None:
    """Run two models and compare their outputs. A baked one is compared through its record."""
    from normplugin import verification

    if more and not images:
        raise NormpluginError("verify compares two models; put sample files after --images")
    shapes, samples = flags.parse_shapes(shape or ()), [*(images or ()), *(more or ())]
    verdict = verification.verify(load(original), load(rewritten), shapes, samples)
    typer.echo(str(verdict))
    raise typer.Exit(0 if verdict.ok else 1)


@app.command(epilog=examples("bench model.onnx fast.onnx --shape 1,3,48,320"))
def bench(original: Model, rewritten: Model, shape: Shape = None, runtime: Runtime = None) -> None:
    """Time two models in turns, and show the noise."""
    from normplugin import measuring

    # An IR file is compared with its ONNX original on OpenVINO, which reads both.
    like = _like(runtime) or next((p for p in (original, rewritten) if p.suffix == ".xml"), None)
    documents = load(original, like), load(rewritten, like)
    result = measuring.bench(*documents, flags.parse_shapes(shape or ()))
    typer.echo(f"On {documents[1].runtime}: time, and speed-up with its range over fresh loads.")
    for path, timing in zip((original, rewritten), result.timings.values(), strict=True):
        typer.echo(printable(f"  {path}: {timing}"))
    typer.echo(f"  noise, as the first against itself: {result.noise:.1%}; {result.control}")


@app.command()
def demo() -> None:
    """Bake and optimize a small generated network for both runtimes, check it and time it."""
    from normplugin import demo as demonstration

    raise typer.Exit(0 if demonstration.run(typer.echo) else 1)
