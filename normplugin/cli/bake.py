"""``normplugin bake``."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from normplugin import configs, readers, verbs
from normplugin.base.errors import NormpluginError, check_choice
from normplugin.cli import flags, neighbours, numbers
from normplugin.cli.common import Native, app, examples
from normplugin.cli.job import Job
from normplugin.cli.resizing import ResizeFlags, of_config
from normplugin.cli.writing import writes
from normplugin.inputs.normalization import DTYPES, PRESET_NAMES, InputFormat
from normplugin.pixels.colours import FORMATS, MATRICES
from normplugin.pixels.filters import FILTERS
from normplugin.readers import suiting

Text = str | None


@app.command(
    epilog=examples(
        "bake model.onnx -o raw.onnx --config model_folder --resize config --dtype u8",
        "bake model.onnx -o raw.xml --preset unit --resize letterbox --color nv12",
        "bake model.onnx -o raw.onnx --preset imagenet --dtype u8 --layout nhwc --color bgr",
        "bake model.onnx -o raw.onnx --config wav2vec2_folder --dtype i16",
        "bake model.onnx -o raw.onnx --preset unit --dtype u8 --out-preset unit --out-dtype u8",
        "bake model.onnx -o raw.onnx --mean 0.5 --std 0.5 --rescale 1/255",
        "bake model.onnx -o raw.xml --mean_values data[123.7,116.3,103.5] --scale 58",
    )
)
@writes
def bake(
    job: Job,
    preset: Annotated[Text, Option(help=f"One of {', '.join(PRESET_NAMES)}.")] = None,
    config: Annotated[
        Path | None, Option(help="A preprocessing config, a model's folder, or hf://OWNER/NAME.")
    ] = None,
    mean: Annotated[
        Text, Option(help="In (x * rescale - mean) / std, in the model's order.")
    ] = None,
    std: Annotated[Text, Option(help="One value, or one per channel.")] = None,
    rescale: Annotated[Text, Option(help="Such as 1/255.")] = None,
    clip: Annotated[
        Text, Option(metavar="LOW,HIGH", help="Before normalizing, as it is fed.")
    ] = None,
    clip_normalized: Annotated[Text, Option(metavar="LOW,HIGH", help="After normalizing.")] = None,
    standardize: Annotated[
        Text, Option(metavar="AXES", help="Normalize by the input's own statistics over these.")
    ] = None,
    epsilon: Annotated[Text, Option(help="For --standardize. The default is 1e-7.")] = None,
    name: Annotated[
        list[str] | None, Option("--input", help="Which input; may be repeated.")
    ] = None,
    dtype: Annotated[Text, Option(help=f"What you feed: {', '.join(DTYPES)}.")] = None,
    layout: Annotated[Text, Option(help="What you feed: nhwc or nchw.")] = None,
    color: Annotated[Text, Option(help=f"What you feed: {', '.join(FORMATS)}.")] = None,
    yuv: Annotated[Text, Option(help=f"The matrix and range: {', '.join(MATRICES)}.")] = None,
    resize: Annotated[
        Text, Option(help="Take frames of any size: config, stretch, crop or letterbox.")
    ] = None,
    filter: Annotated[Text, Option(help=f"For --resize: {', '.join(FILTERS)}.")] = None,
    size: Annotated[
        Text, Option(metavar="WIDTHxHEIGHT", help="To resize to, if the model's is dynamic.")
    ] = None,
    crop_from: Annotated[
        int | None,
        Option(help="For --resize crop: the shortest edge before cropping, such as 256."),
    ] = None,
    align: Annotated[Text, Option(help="For --resize letterbox: centre or corner.")] = None,
    stride: Annotated[
        int | None, Option(help="For --resize letterbox: pad only to a multiple of this.")
    ] = None,
    pad_value: Annotated[Text, Option(help="For --resize letterbox. The default is 114.")] = None,
    model_color: Annotated[
        Text, Option(help="The model's order. It labels, never reorders.")
    ] = None,
    channel_axis: Annotated[int | None, Option(help="The model's, if it cannot be told.")] = None,
    out_preset: Annotated[Text, Option(help="Undo this preset on an output.")] = None,
    out_mean: Annotated[Text, Option(help="In (y * std + mean) / rescale.")] = None,
    out_std: Annotated[Text, Option(help="One value, or one per channel.")] = None,
    out_rescale: Annotated[Text, Option(help="Such as 1/255.")] = None,
    out_clip: Annotated[Text, Option(metavar="LOW,HIGH", help="In the units that you get.")] = None,
    out_dtype: Annotated[Text, Option(help="What you get. Whole numbers are rounded.")] = None,
    out_layout: Annotated[Text, Option(help="What you get: nhwc or nchw.")] = None,
    out_color: Annotated[Text, Option(help="What you get: rgb or bgr.")] = None,
    out_name: Annotated[list[str] | None, Option(help="Which output; may be repeated.")] = None,
    mean_values: Annotated[Text, Option("--mean_values", help="As in Model Optimizer.")] = None,
    scale_values: Annotated[Text, Option("--scale_values", help="As in Model Optimizer.")] = None,
    scale: Annotated[Text, Option(help="As in Model Optimizer: divides.")] = None,
    reverse: Annotated[
        bool, Option("--reverse_input_channels", help="As in Model Optimizer.")
    ] = False,
    write_config: Annotated[
        bool, Option("--write-config", help="Also write the preprocessor_config.json that suits.")
    ] = False,
    portable: Annotated[
        bool, Option("--portable", help="Use only operators that GPUs and other runtimes have.")
    ] = False,
    native: Native = False,
) -> None:
    """Put preprocessing into the model, and optimize. With --resize, --shape fixes the frame."""
    config = config and suiting.original(readers.fetched(config))
    own = numbers.typed(mean=mean, std=std, rescale=rescale)
    further = numbers.typed(
        clip=clip, clip_normalized=clip_normalized, standardize=standardize, epsilon=epsilon
    )
    optimizer = (mean_values, scale_values, scale)
    uses_optimizer = any(text is not None for text in optimizer)
    # A rescale may overrule a preset or a config, and a std a config.
    typed = own.keys() - ({"rescale", "std"} if config else {"rescale"} if preset else set())
    if sum(map(bool, (preset is not None, config, typed, uses_optimizer))) > 1:
        raise NormpluginError("give just one of --preset, --config, --mean/--std and --mean_values")
    if out_preset is not None and (out_mean or out_std):
        raise NormpluginError("give --out-preset or --out-mean and --out-std, not both")
    fed = InputFormat(dtype, layout, color, yuv)
    wanted = InputFormat(out_dtype, out_layout, out_color)
    sizing = ResizeFlags(resize, filter, size, pad_value, crop_from, align, stride)
    after = numbers.typed("--out-", mean=out_mean, std=out_std, rescale=out_rescale, clip=out_clip)
    sources = preset is not None or config or own or uses_optimizer
    at_input = sources or further or fed != InputFormat() or reverse or resize
    at_output = out_preset is not None or after or wanted != InputFormat()
    if not (at_input or at_output):
        raise NormpluginError("nothing to bake; give --preset, --config, or --mean and --std")
    if (name and not at_input) or (out_name and not at_output):
        flag = "--out-name" if out_name and not at_output else "--input"
        raise NormpluginError(f"{flag} names a port, but no flag says what to do there; add one")
    found = configs.load_by_input(config) if config else numbers.preset(preset)
    known = of_config(config)
    geometry, document = sizing.geometry(config, known), job.open(native)
    if uses_optimizer:
        inputs = list(document.lift()[0].inputs)
        for chosen in name or ():
            check_choice("input", chosen, inputs)
        found = flags.model_optimizer_normalizations(name or inputs, *optimizer)
    elif isinstance(found, dict):
        for chosen in name or ():
            check_choice("input in the config", chosen, found)
    before, notes = numbers.for_ports(found, name, own | further, model_color)
    order = verbs.BakeOrder(
        before if at_input else None,
        fed if at_input else None,
        channel_axis,
        reverse,
        geometry=geometry,
        shapes=job.shapes,
        owed=None if resize else known,
        portable=portable,
    )
    if at_output:
        label = None if at_input else model_color
        behind, _ = numbers.for_ports(numbers.preset(out_preset), out_name, after, label)
        order = replace(order, output_normalization=behind, output_format=wanted)
    report = verbs.bake(document, order)
    if geometry:
        from normplugin.verify.trial import check_size

        check_size(document, job.open, job.budget)
    beside = neighbours.of(document.record.inputs, job, config, write_config)
    report.notes += [*notes, *sizing.overruled(known), *beside.warnings]
    job.finish(document, report, reasons=False)
    beside.write()
