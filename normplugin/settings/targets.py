"""Settings for runtimes and converters that normalize by themselves."""

from __future__ import annotations

import json

from normplugin.settings.inputs import Inputs, InputSettings, OtherInput, normalized, tidy
from normplugin.settings.wording import (
    check_image,
    commented,
    joined,
    notes,
    one_scale,
    only,
    refuse,
)

_DEEPSTREAM_COLORS = {"rgb": 0, "bgr": 1, "gray": 2}
_OVMS_TYPES = {"u8": "uint8", "f16": "fp16", "f32": "fp32"}


def deepstream(inputs: Inputs) -> list[str]:
    """``net-scale-factor * (x - offsets)``."""
    check_image(each := only(inputs), (1, 3))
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
    # It cannot tell the sizes from an NHWC or dynamic input, and wants channels first here.
    if None not in each.image_size:
        lines.append(f"infer-dims={joined([len(each.mean), *filter(None, each.image_size)], ';')}")
    else:
        lines.append(f"# Set infer-dims={len(each.mean)};HEIGHT;WIDTH, or extract with --shape.")
    if len(inputs) > 1:
        lines.append("# The image must be the first input; a custom library fills the others.")
    return lines


def rknn(inputs: Inputs) -> list[str]:
    """``(x - mean_values) / std_values``, with a list for every input of the model."""
    means, stds = zip(*(_along_axis_1(name, each) for name, each in inputs.items()), strict=True)
    lines = ["rknn.config(", f"    mean_values={list(means)},", f"    std_values={list(stds)},"]
    swaps = [isinstance(each, InputSettings) and each.color == "bgr" for each in inputs.values()]
    if any(swaps):
        value = swaps if len(swaps) > 1 else True
        lines.append(f"    quant_img_RGB2BGR={value},  # for calibration images only")
    lines += ["    # Add the target_platform of your board.", ")"]
    if len(inputs) > 1:
        lines.append(f"# The lists are for {list(inputs)!a}.")
    for name, each in normalized(inputs).items():
        lines += commented(f"{name!a}: {note}" for note in notes(each))
    return lines


def _along_axis_1(name: str, each: InputSettings | OtherInput) -> tuple[list[float], list[float]]:
    """RKNN takes that axis of an ONNX input for the channels, and wants a value for each."""
    size = each.shape[1] if each.shape and len(each.shape) > 1 else None
    if isinstance(each, OtherInput):
        if each.shape is None or None in each.shape[1:2]:
            raise refuse(f"it needs the shape of input {name!r} (--shape gives it)")
        return [0.0] * (size or 1), [1.0] * (size or 1)
    if each.axis not in (None, 1) and each.rank != 2:
        raise refuse(f"it reads ONNX inputs as NCHW, and {name!r} has its channels elsewhere")
    repeats = (size or 1) if len(each.mean) == 1 else 1
    return each.mean * repeats, each.std * repeats


def ncnn(inputs: Inputs) -> list[str]:
    """``(x - mean_vals) * norm_vals``, along the channels of a Mat."""
    lines = []
    for index, (name, each) in enumerate(inputs.items()):
        if isinstance(each, OtherInput):
            continue
        if each.axis not in (None, each.axis_in("nchw")) and len(each.mean) > 1:
            raise refuse("it normalizes images with channels first, and this input is not one")
        suffix = str(index) if len(normalized(inputs)) > 1 else ""
        mean, norm = joined(each.mean, "f, "), joined(tidy(1 / std for std in each.std), "f, ")
        lines += [
            *commented([f"Input {name!a}.", *notes(each)], "//"),
            f"const float mean_vals{suffix}[] = {{{mean}f}};",
            f"const float norm_vals{suffix}[] = {{{norm}f}};",
            f"in{suffix}.substract_mean_normalize(mean_vals{suffix}, norm_vals{suffix});",
        ]
    return lines


def tflite(inputs: Inputs) -> list[str]:
    """``(x - mean) / std``, as the ``input_tensor_metadata`` of the metadata's JSON form."""
    tensors: list[dict[str, object]] = []
    for name, each in inputs.items():
        if isinstance(each, OtherInput):  # Entries are matched to inputs by their place.
            tensors.append({"name": name})
            continue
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
    if len(inputs) > 1:
        raise refuse(f"it preprocesses models with one input, and this one has {len(inputs)}")
    check_image(each := only(inputs))
    fed = each.fed
    if fed.color and (fed.color == "gray") != (each.color == "gray"):
        raise refuse(f"it cannot convert {fed.color} to {each.color}")
    if len(each.mean) == 1:
        flags = [f"--mean={each.mean[0]}", f"--scale={each.std[0]}"]
    else:
        flags = [f'--mean "[{joined(each.mean, ",")}]"', f'--scale "[{joined(each.std, ",")}]"']
    if each.axis is None:  # It refuses --mean and --scale without a layout.
        raise refuse("it needs a --layout, and the channels' axis is unknown (--shape shows it)")
    layout = "nhwc" if each.axis == -1 else "nchw"
    flags.append(f"--layout {(fed.layout or layout).upper()}:{layout.upper()}")
    if each.reverses_fed:
        flags.append(f"--color_format {'RGB:BGR' if each.color == 'bgr' else 'BGR:RGB'}")
    if fed.dtype not in (None, each.dtype):
        if not {fed.dtype, each.dtype} <= _OVMS_TYPES.keys():
            raise refuse(f"these flags cannot convert to {each.dtype} from {fed.dtype}")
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
