"""``normplugin bake``."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from normplugin import configs, verbs
from normplugin.base.errors import NormpluginError, check_choice
from normplugin.base.numbers import parse_number, parse_numbers
from normplugin.cli import flags, neighbours, resizing
from normplugin.cli.common import Model, Output, Shape, Verify, app, examples
from normplugin.cli.writing import finish, in_folder, open_for, writes
from normplugin.configs import suiting
from normplugin.inputs.normalization import PRESET_NAMES, InputFormat, Normalization
from normplugin.pixels.filters import FILTERS

Text = str | None


@app.command(
    epilog=examples(
        "bake model.onnx -o raw.onnx --config model_folder --resize config --dtype u8",
        "bake model.onnx -o raw.xml --preset unit --resize letterbox --color nv12",
        "bake model.onnx -o raw.onnx --preset imagenet --dtype u8 --layout nhwc --color bgr",
        "bake model.onnx -o raw.xml --config preprocessor_config.json --dtype u8",
        "bake model.onnx -o raw.onnx --mean 0.5 --std 0.5 --rescale 1/255",
        "bake model.onnx -o raw.xml --mean_values data[123.7,116.3,103.5] --scale 58",
    )
)
@writes
def bake(
    model: Model,
    output: Output,
    preset: Annotated[Text, Option(help=f"One of {', '.join(PRESET_NAMES)}.")] = None,
    config: Annotated[
        Path | None, Option(help="A preprocessing config, a model's folder, or hf://OWNER/NAME.")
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
    color: Annotated[Text, Option(help="What you feed: rgb, bgr or nv12.")] = None,
    resize: Annotated[
        Text, Option(help="Take frames of any size: config, stretch, crop or letterbox.")
    ] = None,
    filter: Annotated[Text, Option(help=f"For --resize: {', '.join(FILTERS)}.")] = None,
    size: Annotated[
        Text, Option(metavar="WIDTHxHEIGHT", help="To resize to, if the model's is dynamic.")
    ] = None,
    pad_value: Annotated[Text, Option(help="For --resize letterbox. The default is 114.")] = None,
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
    write_config: Annotated[
        bool, Option("--write-config", help="Also write the preprocessor_config.json that suits.")
    ] = False,
    shape: Shape = None,
    verify: Verify = True,
) -> None:
    """Put preprocessing into the model, and optimize. With --resize, --shape fixes the frame."""
    sources = [(preset,), (config,), (mean, std, rescale), (mean_values, scale_values, scale)]
    given = [any(value is not None for value in source) for source in sources]
    fed = InputFormat(dtype, layout, color)
    if sum(given) > 1:
        raise NormpluginError("give just one of --preset, --config, --mean/--std and --mean_values")
    if not any(given) and fed == InputFormat() and not (reverse or resize):
        raise NormpluginError("nothing to bake; give --preset, --config, or --mean and --std")
    config = config and suiting.original(configs.fetched(config))
    numbers: Normalization | dict[str, Normalization] = Normalization()
    if preset is not None:
        numbers = Normalization.preset(preset)
    elif config:
        numbers = configs.load_by_input(config)
    elif given[2]:
        numbers = Normalization(
            0 if mean is None else parse_numbers(mean, "--mean"),
            1 if std is None else parse_numbers(std, "--std"),
            None if rescale is None else parse_number(rescale, "--rescale"),
        )
    geometry = resizing.geometry(resize, config, filter, size, pad_value)
    document = open_for(model, output)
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
    order = verbs.BakeOrder(
        numbers,
        fed,
        channel_axis,
        reverse,
        geometry=geometry,
        shapes=flags.parse_shapes(shape or ()),
        owed=resizing.of_config(config) if config and not resize else None,
    )
    report = verbs.bake(document, order)
    beside = neighbours.of(document.steps, model, output, config, in_folder(), write_config)
    report.notes += beside.warnings
    finish(document, report, output, verify, shape)
    beside.write()


def _labelled(numbers: Normalization, color: str | None) -> Normalization:
    check_choice("--model-color", color, ("rgb", "bgr", "gray"))
    if color and numbers.color not in (None, color):
        raise NormpluginError(
            f"--model-color {color} contradicts {numbers.origin}, which is {numbers.color}; "
            "drop the flag, or type the numbers with --mean and --std"
        )
    return replace(numbers, color=color) if color else numbers
