"""``normplugin inspect``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from normplugin.base.progress import step
from normplugin.base.report import counted
from normplugin.cli import advice, flags, folders
from normplugin.cli.common import Freeze, Model, Runtime, Shape, app, examples, like_runtime, load
from normplugin.cli.scripting import tell

if TYPE_CHECKING:
    from normplugin.adapter.document import Document
    from normplugin.verbs.inspection import Inspection


@app.command(
    epilog=examples("inspect model.onnx", "inspect model.xml --profile --shape 1,3,224,224")
)
def inspect(
    model: Model,
    profile: Annotated[bool, Option("--profile", help="Measure what optimize gains.")] = False,
    shape: Shape = None,
    runtime: Runtime = None,
    freeze_weights: Freeze = False,
) -> None:
    """Say what to feed a model, what normalization it holds, and what can be done about it."""
    from normplugin.measure import profiling
    from normplugin.verbs import inspection

    like, given = like_runtime(runtime), flags.parse_shapes(shape)

    def look(path: Path, shapes: flags.Shapes) -> None:
        with step(f"Reading {path.name}"):
            found = inspection.inspect(document := load(path, like, freeze_weights))
        tell(**found.as_dict())
        gain, pays = advice.likely_gain(document, found.report), bool(found.report.changes)
        if profile:
            times = profiling.profile(lambda: load(path, like, freeze_weights), shapes)
            tell(profile=times)
            gain, pays = profiling.describe(times), profiling.pays(times)
        typer.echo(inspection.as_text(found, [gain, *_next_steps(path, document, found, pays)]))

    if not model.is_dir():
        look(model, given)
        return
    models = folders.models_in(model)
    shapes = folders.shapes_by_model(model, models, given)
    folders.summarize(
        folders.run_each(models, lambda name: look(model / name, shapes[name])), _line
    )


def _next_steps(path: Path, document: Document[Any], found: Inspection, pays: bool) -> list[str]:
    lines = []
    if kinds := [k.replace("_", " ") for k in document.faster_when_hooked if found.norms[k]]:
        lines.append(
            f"The hook can run its {' and '.join(kinds)} norms on native kernels, which no file "
            "holds: see docs/kernels.md."
        )
    if pays:
        fast = advice.beside(path, document.suffix, "fast")
        lines.append(advice.next_command("to make the changes", "optimize", path, "-o", fast))
    if found.bake_flags:
        raw = advice.beside(path, document.suffix, "raw")
        words = ("bake", path, "-o", raw, *found.bake_flags)
        lines.append(advice.next_command("to feed it raw data", *words))
    return lines


def _line(facts: dict[str, Any]) -> str:
    norms = ", ".join(f"{count} {kind}" for kind, count in facts["norms"].items() if count)
    text = (
        f"norms: {norms or 'none'}; optimize would make {counted(len(facts['changes']), 'change')}"
    )
    times = facts.get("profile")
    return f"{text}, for {times['speedup_if_optimized']:.2f}x" if times else text
