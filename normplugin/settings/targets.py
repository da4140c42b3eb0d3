"""Settings for runtimes and converters that normalize by themselves."""

from __future__ import annotations

import json

from normplugin.settings.inputs import tidy
from normplugin.settings.wording import (
    Inputs,
    check_image,
    commented,
    joined,
    notes,
    one_scale,
    only,
    refuse,
)

_DEEPSTREAM_COLORS = {"rgb": 0, "bgr": 1, "gray": 2}
_COREML_COLORS = {"rgb": "RGB", "bgr": "BGR", "gray": "GRAYSCALE"}
_OVMS_TYPES = {"u8": "uint8", "f16": "fp16", "f32": "fp32"}


def deepstream(inputs: Inputs) -> list[str]:
    """``net-scale-factor * (x - offsets)``."""
    check_image(each := only(inputs))
    lines = [
        *commented(notes(each, color=False)),
        "[property]",
        f"net-scale-factor={one_scale(each)}",
        f"offsets={joined(each.mean, ';')}",
    ]
    if each.color:
        lines.append(f"model-color-format={_DEEPSTREAM_COLORS[each.color]}")
    else:
        lines.append("# Set model-color-format: 0 for RGB, 1 for BGR, 2 for gray.")
    if each.axis == -1:
        lines.append("network-input-order=1")
    return lines


def rknn(inputs: Inputs) -> list[str]:
    """``(x - mean_values) / std_values``."""
    lines = [
        "rknn.config(",
        f"    mean_values={[each.mean for each in inputs.values()]},",
        f"    std_values={[each.std for each in inputs.values()]},",
    ]
    if any(swaps := [each.color == "bgr" for each in inputs.values()]):
        value = swaps if len(swaps) > 1 else True
        lines.append(f"    quant_img_RGB2BGR={value},  # for calibration images only")
    lines.append(")")
    if len(inputs) > 1:
        lines.append(f"# The lists are for {list(inputs)!a}; RKNN wants one for every input.")
    for name, each in inputs.items():
        lines += commented(f"{name!a}: {note}" for note in notes(each))
    return lines


def ncnn(inputs: Inputs) -> list[str]:
    """``(x - mean_vals) * norm_vals``, along the channels of a Mat."""
    lines = []
    for index, (name, each) in enumerate(inputs.items()):
        if each.axis not in (None, each.axis_in("nchw")) and len(each.mean) > 1:
            raise refuse("it normalizes images with channels first, and this input is not one")
        suffix = str(index) if len(inputs) > 1 else ""
        mean, norm = joined(each.mean, "f, "), joined(tidy(1 / std for std in each.std), "f, ")
        lines += [
            *commented([f"Input {name!a}.", *notes(each)], "//"),
            f"const float mean_vals{suffix}[] = {{{mean}f}};",
            f"const float norm_vals{suffix}[] = {{{norm}f}};",
            f"in{suffix}.substract_mean_normalize(mean_vals{suffix}, norm_vals{suffix});",
        ]
    return lines


def coreml(inputs: Inputs) -> list[str]:
    """``x * scale + bias``."""
    lines = ["import coremltools as ct", "", "inputs = ["]
    for name, each in inputs.items():
        check_image(each)
        if len(each.mean) == 4:
            raise refuse("it has no images of four channels")
        bias = tidy(-mean / std for mean, std in zip(each.mean, each.std, strict=True))
        arguments = [
            *commented(notes(each, color=False)),
            f"name={name!a},",
            f"scale={one_scale(each)},",
            f"bias={bias if len(bias) > 1 else bias[0]},",
        ]
        if each.color:
            arguments.append(f"color_layout=ct.colorlayout.{_COREML_COLORS[each.color]},")
        else:
            arguments.append("# Set color_layout; the default is RGB.")
        if each.axis is not None:
            arguments.append(f"channel_first={each.axis != -1},")
        lines += ["    ct.ImageType(", *(f"        {line}" for line in arguments), "    ),"]
    return [*lines, "]"]


def tflite(inputs: Inputs) -> list[str]:
    """``(x - mean) / std``, as the ``input_tensor_metadata`` of the metadata's JSON form."""
    tensors = []
    for name, each in inputs.items():
        if each.color == "bgr" or (each.color is None and each.swap):
            raise refuse("its readers feed RGB, and this input needs the channels reversed")
        options = {"mean": each.mean, "std": each.std}
        unit = {"options_type": "NormalizationOptions", "options": options}
        tensors.append(
            {"name": name, "description": " ".join(notes(each)), "process_units": [unit]}
        )
    return [json.dumps({"input_tensor_metadata": tensors}, indent=2)]


def hailo(inputs: Inputs) -> list[str]:
    """``(x - mean) / std``, as a line of a model script."""
    each = only(inputs)
    return [*commented(notes(each)), f"normalization1 = normalization({each.mean}, {each.std})"]


def ovms(inputs: Inputs) -> list[str]:
    """``(x - mean) / scale`` after conversion, so that clients keep sending what they sent."""
    check_image(each := only(inputs))
    fed = each.fed
    if fed.color and (fed.color == "gray") != (each.color == "gray"):
        raise refuse(f"it cannot convert {fed.color} to {each.color}")
    if len(each.mean) == 1:
        flags = [f"--mean={each.mean[0]}", f"--scale={each.std[0]}"]
    else:
        flags = [f'--mean "[{joined(each.mean, ",")}]"', f'--scale "[{joined(each.std, ",")}]"']
    if each.axis is not None:
        layout = "nhwc" if each.axis == -1 else "nchw"
        flags.append(f"--layout {(fed.layout or layout).upper()}:{layout.upper()}")
    elif each.reverses_fed or len(each.mean) > 1:
        raise refuse("it needs the channel axis, which is unknown (--channel-axis sets it)")
    if each.reverses_fed:
        flags.append(f"--color_format {'RGB:BGR' if each.color == 'bgr' else 'BGR:RGB'}")
    if fed.dtype not in (None, each.dtype):
        if each.dtype not in _OVMS_TYPES:
            raise refuse(f"it cannot convert to {each.dtype}")
        flags.append(f"--precision {_OVMS_TYPES[fed.dtype]}:{_OVMS_TYPES[each.dtype]}")
    return [" ".join(flags)]


def model_api(inputs: Inputs) -> list[str]:
    """``(x - mean_values) / scale_values`` on BGR frames, as entries of an IR's ``rt_info``."""
    check_image(each := only(inputs))
    entries = {
        "mean_values": joined(each.mean, " "),
        "scale_values": joined(each.std, " "),
        "reverse_input_channels": each.reverses_bgr,
        "embedded_processing": False,
    }
    return [
        *(f"<!-- {note} -->" for note in notes(each, color=False)),
        "<model_info>",
        *(f'    <{key} value="{value}" />' for key, value in entries.items()),
        "</model_info>",
    ]
