"""``normplugin verify``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from normplugin.base import arguments
from normplugin.base.errors import NormpluginError
from normplugin.base.progress import step
from normplugin.cli import flags, folders
from normplugin.cli.common import (
    Memory,
    Model,
    Samples,
    Shape,
    Timeout,
    Tolerance,
    app,
    examples,
    load,
    load_to_run,
)
from normplugin.cli.scripting import STATUS_OF, tell


@app.command(
    epilog=examples(
        "verify model.onnx fast.xml",
        "verify model.onnx raw.onnx --images photos/",
        "verify model.onnx int8.onnx --images photos/ --tolerance 0.2 --json",
    )
)
def verify(
    original: Model,
    rewritten: Model,
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    images: Samples = None,
    shape: Shape = None,
    tolerance: Tolerance = None,
    timeout: Timeout = None,
    memory: Memory = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Always on here: 'not verified' exits with 3.")
    ] = False,
) -> None:
    """Run two models and compare their outputs. A baked one is compared through its record."""
    from normplugin.verify import verification

    if more and not images:
        raise NormpluginError("verify compares two models; put sample files after --images")
    samples = [*(images or ()), *(more or ())]
    allowed = arguments.as_tolerance("--tolerance", tolerance)
    budget = arguments.as_budget(timeout, memory, "--")

    def compare(first: Path, second: Path, shapes: flags.Shapes) -> None:
        tell(original=str(first), rewritten=str(second))
        with step(f"Verifying {second.name}"):
            verdict = verification.verify(
                load_to_run(first, second),
                load(second),
                shapes,
                samples,
                tolerance=allowed,
                is_ours=False,
                budget=budget,
            )
        tell(verification=verdict.as_dict())
        typer.echo(str(verdict))
        raise typer.Exit(STATUS_OF[verdict.status])

    folders.on_pairs(original, rewritten, flags.parse_shapes(shape), compare, folders.verdict_text)
