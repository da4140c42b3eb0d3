"""``normplugin optimize``."""

from __future__ import annotations

from typing import Annotated

import typer
from typer import Option

from normplugin import verbs
from normplugin.cli import advice
from normplugin.cli.common import Native, app, examples
from normplugin.cli.job import Job
from normplugin.cli.writing import writes


@app.command(
    epilog=examples("optimize model.onnx -o fast.onnx", "optimize model.onnx -o fast.xml --tune")
)
@writes
def optimize(
    job: Job,
    tune: Annotated[
        bool, Option("--tune", help="Time the forms here and keep the fastest.")
    ] = False,
    native: Native = False,
) -> None:
    """Fold what is fixed and pick the fastest forms: same inputs, same outputs."""
    if tune:
        from normplugin.measure import tuning

        document, report = tuning.tune(lambda: job.open(native), job.shapes, job.budget)
    else:
        document = job.open(native)
        report = verbs.optimize(document)
    gain = advice.likely_gain(document, report)  # Writing over the source empties the document.
    job.finish(document, report)
    if not tune:  # Tuning has reported measurements.
        typer.echo(gain)
    if report.changes and job.output.resolve() != job.model.resolve():
        typer.echo(advice.next_bench("it", job.model, job.output, job.shapes))
