"""``normplugin extract``."""

from __future__ import annotations

import json
from typing import Annotated

import typer
from typer import Option

from normplugin import settings, verbs
from normplugin.base.errors import check_choice
from normplugin.cli import flags
from normplugin.cli.common import Model, Output, Shape, Verify, app, examples
from normplugin.cli.scripting import tell
from normplugin.cli.writing import finish, open_for, writes


@app.command(
    epilog=examples(
        "extract model.onnx -o bare.onnx > settings.json",
        "extract model.onnx -o bare.onnx --format deepstream",
    )
)
@writes
def extract(
    model: Model,
    output: Output,
    target: Annotated[
        str, Option("--format", help=f"One of {', '.join(settings.FORMATS)}.")
    ] = "json",
    shape: Shape = None,
    verify: Verify = True,
) -> None:
    """Take input normalization out, and print it as settings."""
    check_choice("format", target, settings.FORMATS)
    document = open_for(model, output)
    report, taken = verbs.extract(document, settings.takes_one_scale(target))
    inputs = settings.describe(document, taken.inputs, flags.parse_shapes(shape or ()))
    text = settings.render(target, inputs, taken.outputs)
    finish(document, report, output, verify, shape, taken, out=False)
    tell(settings=json.loads(text) if target == "json" else text)
    typer.echo(text, nl=False)
