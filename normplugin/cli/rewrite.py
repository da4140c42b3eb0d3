"""The commands that write a model."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from normplugin import configs, files, flags, jobs, settings
from normplugin.cli.common import Model, Output, Shape, Verify, app, examples, load, note
from normplugin.document import Document
from normplugin.errors import NormpluginError
from normplugin.graph.kinds import KINDS
from normplugin.inputs.record import Step
from normplugin.normalization import PRESET_NAMES, InputFormat, Normalization, check_choice
from normplugin.report import Report, printable

Text = str | None


def _open(model: Path, output: Path) -> Document[Any]:
    files.check_writable(output)
    return load(model, like=output)


def _finish(
    document: Document[Any],
    report: Report,
    output: Path,
    verify: bool,
    shape: list[str] | None,
    taken: Mapping[str, Step] | None = None,
    out: bool = True,
) -> None:
    say = typer.echo if out else note
    shapes = flags.parse_shapes(shape or ())

    def check(written: Path) -> None:
        from normplugin import probes, verification

        # ONNX Runtime is the reference for any ONNX file, as its optimizations can be turned off.
        assert document.path
        original = load(document.path, None if document.path.suffix.lower() == ".onnx" else output)
        try:
            verdict = verification.verify(original, load(written), shapes, taken=taken)
        except probes.CannotRun as error:
            note(printable(f"Not verified, as {error}"))
            return
        say(str(verdict))
        if not verdict.ok:
            note("Nothing was written.")
            sys.exit(1)

    say(str(report))
    document.save(output, check if verify else None)
    say(printable(f"Wrote {output}"))


@app.command(
    epilog=examples("optimize model.onnx -o fast.onnx", "optimize model.onnx -o fast.xml --tune")
)
def optimize(
    model: Model,
    output: Output,
    tune: Annotated[
        bool, Option("--tune", help="Time the forms here and keep the fastest.")
    ] = False,
    shape: Shape = None,
    verify: Verify = True,
) -> None:
    """Fold what is fixed and pick the fastest forms: same inputs, same outputs."""
    if tune:
        from normplugin import tuning

        document, report = tuning.tune(
            lambda: _open(model, output), flags.parse_shapes(shape or ())
        )
    else:
        document = _open(model, output)
        report = jobs.optimize(document)
    _finish(document, report, output, verify, shape)


@app.command(
    epilog=examples(
        "bake model.onnx -o raw.onnx --preset imagenet --dtype u8 --layout nhwc --color bgr",
        "bake model.onnx -o raw.xml --config preprocessor_config.json --dtype u8",
        "bake model.onnx -o raw.onnx --mean 0.5 --std 0.5 --rescale 1/255",
        "bake model.onnx -o raw.xml --mean_values data[123.7,116.3,103.5] --scale 58",
    )
)
def bake(
    model: Model,
    output: Output,
    preset: Annotated[Text, Option(help=f"One of {', '.join(PRESET_NAMES)}.")] = None,
    config: Annotated[
        Path | None, Option(help="A preprocessing config, or a model's folder.")
    ] = None,
    mean: Annotated[
        Text, Option(help="In (x * rescale - mean) / std, in the model's order.")
    ] = None,
    std: Annotated[Text, Option(help="One value, or one per channel.")] = None,
    rescale: Annotated[Text, Option(help="Such as 1/255.")] = None,
    name: Annotated[
        list[str] | None, Option("--input", help="Which input; may be repeated.")
    ] = None,
    dtype: Annotated[Text, Option(help="What you feed: u8, f16 or f32.")] = None,
    layout: Annotated[Text, Option(help="What you feed: nhwc or nchw.")] = None,
    color: Annotated[Text, Option(help="What you feed: rgb or bgr.")] = None,
    model_color: Annotated[
        Text, Option(help="The model's order. It labels, never reorders.")
    ] = None,
    channel_axis: Annotated[int | None, Option(help="The model's, if it cannot be told.")] = None,
    mean_values: Annotated[Text, Option("--mean_values", help="As in Model Optimizer.")] = None,
    scale_values: Annotated[Text, Option("--scale_values", help="As in Model Optimizer.")] = None,
    scale: Annotated[Text, Option(help="As in Model Optimizer: divides.")] = None,
    reverse: Annotated[
        bool, Option("--reverse_input_channels", help="As in Model Optimizer.")
    ] = False,
    shape: Shape = None,
    verify: Verify = True,
) -> None:
    """Put input normalization into the model, then optimize it."""
    sources = [(preset,), (config,), (mean, std, rescale), (mean_values, scale_values, scale)]
    given = [any(value is not None for value in source) for source in sources]
    fed = InputFormat(dtype, layout, color)
    if sum(given) > 1:
        raise NormpluginError("give just one of --preset, --config, --mean/--std and --mean_values")
    if not any(given) and fed == InputFormat() and not reverse:
        raise NormpluginError("nothing to bake; give --preset, --config, or --mean and --std")
    numbers: Normalization | dict[str, Normalization] = Normalization()
    if preset is not None:
        numbers = Normalization.preset(preset)
    elif config:
        numbers = configs.load_by_input(config)
    elif given[2]:
        numbers = Normalization(
            0 if mean is None else flags.parse_numbers(mean, "--mean"),
            1 if std is None else flags.parse_numbers(std, "--std"),
            None if rescale is None else flags.parse_number(rescale, "--rescale"),
        )
    document = _open(model, output)
    if given[3]:
        inputs = list(document.lift()[0].inputs)
        for chosen in name or ():
            check_choice("input", chosen, inputs)
        numbers = flags.model_optimizer_normalizations(
            name or inputs, mean_values, scale_values, scale
        )
    if name:
        by_name = numbers if isinstance(numbers, dict) else dict.fromkeys(name, numbers)
        for chosen in name if config else ():
            check_choice("input in the config", chosen, by_name)
        numbers = {key: value for key, value in by_name.items() if key in name}
    if isinstance(numbers, dict):
        numbers = {key: _labelled(value, model_color) for key, value in numbers.items()}
    else:
        numbers = _labelled(numbers, model_color)
    report = jobs.bake(document, jobs.BakeOrder(numbers, fed, channel_axis, reverse))
    _finish(document, report, output, verify, shape)


def _labelled(numbers: Normalization, color: str | None) -> Normalization:
    check_choice("--model-color", color, ("rgb", "bgr", "gray"))
    if color and numbers.color not in (None, color):
        raise NormpluginError(
            f"--model-color {color} contradicts {numbers.origin}, which is {numbers.color}; "
            "drop the flag, or type the numbers with --mean and --std"
        )
    return replace(numbers, color=color) if color else numbers


@app.command(
    epilog=examples(
        "extract model.onnx -o bare.onnx > settings.json",
        "extract model.onnx -o bare.onnx --format deepstream",
    )
)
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
    document = _open(model, output)
    report, steps = jobs.extract(document, settings.takes_one_scale(target))
    text = settings.render(target, {name: _settings(step) for name, step in steps.items()})
    _finish(document, report, output, verify, shape, steps, out=False)
    typer.echo(text, nl=False)


def _settings(step: Step) -> settings.InputSettings:
    numbers = step.normalization.in_input_units()
    return settings.InputSettings(
        numbers, step.fed, step.layout, step.dtype, step.channel_axis, step.rank, step.swap
    )


@app.command(
    epilog=examples(
        "lower model.onnx -o plain.onnx", "lower model.onnx -o npu.onnx --keep instance --opset 13"
    )
)
def lower(
    model: Model,
    output: Output,
    keep: Annotated[
        list[str] | None, Option(help=f"The kinds that the target has: {', '.join(KINDS)}.")
    ] = None,
    opset: Annotated[int | None, Option(help="Also move an ONNX model to this opset.")] = None,
    shape: Shape = None,
    verify: Verify = True,
) -> None:
    """Write norms in primitive ops, for runtimes that lack them."""
    kinds = [kind for text in keep or () for kind in text.replace(",", " ").split()]
    document = _open(model, output)
    _finish(document, jobs.lower(document, kinds, opset), output, verify, shape)
