"""``normplugin optimize``."""

from __future__ import annotations

from typing import Annotated

import typer
from typer import Option

from normplugin import verbs
from normplugin.cli import advice, flags
from normplugin.cli.common import Model, Output, Shape, Verify, app, examples
from normplugin.cli.writing import Native, budget, finish, open_for, writes


@app.command(
    epilog=examples("optimize model.onnx -o fast.onnx", "optimize model.onnx -o fast.xml --tune")
)
@writes
def optimize(
    model: Model,
    output: Output,
    tune: Annotated[
        bool, Option("--tune", help="Time the forms here and keep the fastest.")
    ] = False,
    native: Native = False,
    shape: Shape = None,
    verify: Verify = True,
) -> None:
    """Fold what is fixed and pick the fastest forms: same inputs, same outputs."""
    if tune:
        from normplugin.measure import tuning

        document, report = tuning.tune(
            lambda: open_for(model, output, native), flags.parse_shapes(shape or ()), budget()
        )
    else:
        document = open_for(model, output, native)
        report = verbs.optimize(document)
    gain = advice.likely_gain(document, report)  # Writing over the source empties the document.
    finish(document, report, output, verify, shape)
    if not tune:  # Tuning has reported measurements.
        typer.echo(gain)
    if report.changes and output.resolve() != model.resolve():
        sizes = [word for text in shape or () for word in ("--shape", text)]
        typer.echo(advice.next_command("to measure it", "bench", model, output, *sizes))
