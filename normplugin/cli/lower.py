"""``normplugin lower``."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from typer import Option

from normplugin import verbs
from normplugin.cli.common import Opset, app, examples
from normplugin.cli.job import Job
from normplugin.cli.writing import writes
from normplugin.graph.kinds import KINDS


@app.command(
    epilog=examples(
        "lower model.onnx -o plain.onnx", "lower model.onnx -o npu.onnx --keep instance --opset 13"
    )
)
@writes
def lower(
    job: Job,
    keep: Annotated[
        list[str] | None, Option(help=f"The kinds that the target has: {', '.join(KINDS)}.")
    ] = None,
    opset: Opset = None,
) -> None:
    """Write norms in primitive ops, for runtimes that lack them."""
    kinds = [kind for text in keep or () for kind in text.replace(",", " ").split()]
    document = verbs.load_lowered(lambda path: replace(job, model=path).open(), job.model, kinds)
    job.finish(document, verbs.lower(document, kinds, opset))
