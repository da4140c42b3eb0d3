"""``normplugin lower``."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from normplugin import verbs
from normplugin.cli.common import Model, Opset, Output, Shape, Verify, app, examples
from normplugin.cli.writing import finish, open_for, writes
from normplugin.graph.kinds import KINDS


@app.command(
    epilog=examples(
        "lower model.onnx -o plain.onnx", "lower model.onnx -o npu.onnx --keep instance --opset 13"
    )
)
@writes
def lower(
    model: Model,
    output: Output,
    keep: Annotated[
        list[str] | None, Option(help=f"The kinds that the target has: {', '.join(KINDS)}.")
    ] = None,
    opset: Opset = None,
    shape: Shape = None,
    verify: Verify = True,
) -> None:
    """Write norms in primitive ops, for runtimes that lack them."""
    kinds = [kind for text in keep or () for kind in text.replace(",", " ").split()]
    document = verbs.load_lowered(lambda path: open_for(path, output), model, kinds)
    finish(document, verbs.lower(document, kinds, opset), output, verify, shape)
