"""``normplugin extract``."""

from __future__ import annotations

import json
from typing import Annotated

import typer
from typer import Option

from normplugin import settings, verbs
from normplugin.cli.common import app, examples
from normplugin.cli.job import Job
from normplugin.cli.scripting import tell
from normplugin.cli.writing import writes


@app.command(
    epilog=examples(
        "extract model.onnx -o bare.onnx > settings.json",
        "extract model.onnx -o bare.onnx --format deepstream",
    )
)
@writes
def extract(
    job: Job,
    target: Annotated[
        str, Option("--format", help=f"One of {', '.join(settings.FORMATS)}.")
    ] = "json",
) -> None:
    """Take input normalization out, and print it as settings."""
    one_scale, document = settings.takes_one_scale(target), job.open()
    report, taken = verbs.extract(document, one_scale)
    inputs = settings.describe(document, taken.inputs, job.shapes)
    text = settings.render(target, inputs, taken.outputs)
    job.finish(document, report, taken)
    tell(settings=json.loads(text) if target == "json" else text)
    typer.echo(text, nl=False)
