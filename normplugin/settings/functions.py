"""Python functions that do the extracted preprocessing, with NumPy or OpenCV."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from normplugin.settings.inputs import Inputs, InputSettings, normalized
from normplugin.settings.wording import (
    check_image,
    commented,
    one_scale,
    range_notes,
    refuse,
)

_TYPES = {
    "u8": "np.uint8",
    "f16": "np.float16",
    "f32": "np.float32",
    "f64": "np.float64",
    "bf16": "ml_dtypes.bfloat16",
}


def numpy(inputs: Inputs) -> list[str]:
    return _module(normalized(inputs), [], "x", _numpy_body)


def opencv(inputs: Inputs) -> list[str]:
    return _module(normalized(inputs), ["import cv2"], "image", _opencv_body)


def _module(
    inputs: Mapping[str, InputSettings],
    imports: list[str],
    argument: str,
    body: Callable[[InputSettings], list[str]],
) -> list[str]:
    if any(each.dtype == "bf16" for each in inputs.values()):
        imports = [*imports, "import ml_dtypes"]
    lines = [*imports, "import numpy as np"]
    # Names never become identifiers: they appear only as escaped strings.
    functions = {name: f"preprocess_{index}" for index, name in enumerate(inputs)}
    for name, each in inputs.items():
        function = functions[name] if len(inputs) > 1 else "preprocess"
        lines += ["", "", f"def {function}({argument}):", *(f"    {line}" for line in body(each))]
    if len(inputs) > 1:
        entries = (f"    {name!a}: {function}," for name, function in functions.items())
        lines += ["", "", "preprocess = {", *entries, "}"]
    return lines


def _numpy_body(each: InputSettings) -> list[str]:
    if each.fed.color and (each.fed.color == "gray") != (each.color == "gray"):
        raise refuse(f"it cannot convert {each.fed.color} to {each.color}")
    working = "np.float64" if each.dtype == "f64" else "np.float32"
    lines = [f"x = np.asarray(x, {working})"]
    numbers = each.normalization
    bounds = [low for low, _ in filter(None, (numbers.clip, numbers.clip_normalized))]
    uniform = len(set(each.mean)) == len(set(each.std)) == 1
    uniform &= not any(isinstance(low, tuple) for low in bounds)
    axis = fed_axis = each.axis
    if axis is None and (each.reverses_fed or not uniform):
        raise refuse("it needs the channel axis, which is unknown (--channel-axis sets it)")
    if axis is not None and each.fed.layout and (each.fed.layout == "nhwc") != (axis == -1):
        is_told = each.fed.layout == "nchw" and each.fed_axis is not None
        fed_axis = each.fed_axis if is_told else each.axis_in(each.fed.layout)

    moves = each.reverses_fed or not uniform or fed_axis != axis
    if moves and fed_axis != -1:
        lines.append(f"x = np.moveaxis(x, {fed_axis}, -1)  # channels last")
    if each.reverses_fed:
        lines.append("x = x[..., ::-1]  # reverse the channels")
    mean, std = (each.mean[0], each.std[0]) if uniform else (each.mean, each.std)
    lines.append(f"mean = np.array({mean}, {working})")
    lines.append(f"std = np.array({std}, {working})")
    lines += [f"x = x.clip(*{numbers.clip})"] * bool(numbers.clip) + ["x = (x - mean) / std"]
    if axes := numbers.standardize:
        lines += [f"x = np.moveaxis(x, -1, {axis})"] * (moves and axis != -1)
        lines.append(f"x = x - x.mean({axes}, keepdims=True)")
        lines.append(f"x = x / np.sqrt(x.var({axes}, keepdims=True) + {numbers.epsilon})")
        lines += [f"x = np.moveaxis(x, {axis}, -1)"] * (moves and axis != -1)
    lines += [f"x = x.clip(*{numbers.clip_normalized})"] * bool(numbers.clip_normalized)
    if moves and axis != -1:
        lines.append(f"x = np.moveaxis(x, -1, {axis})")
    return [*lines, f'return np.asarray(x, {_TYPES[each.dtype]}, order="C")']


def _opencv_body(each: InputSettings) -> list[str]:
    check_image(each)
    if each.reverses_bgr and len(each.mean) == 4:
        raise refuse("it cannot reverse four channels")
    lines = commented(range_notes(each))
    if each.color == "gray":
        lines.append("if image.ndim == 3 and image.shape[2] == 3:")
        lines.append("    image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)")
    elif each.color is None:
        lines.append("# The model's colour order is unknown: swapRB is what the former model did.")
    if each.axis is None:
        lines.append("# The model's layout is unknown: this gives NCHW.")
    # OpenCV would subtract a single value from the first channel only.
    mean = each.mean * 4 if len(each.mean) == 1 and each.color is None else each.mean
    lines += [
        "blob = cv2.dnn.blobFromImage(",
        "    image,",
        f"    scalefactor={one_scale(each)},",
        f"    mean={tuple(mean)},",
        f"    swapRB={each.reverses_bgr},",
        ")",
    ]
    if each.axis == -1:
        lines.append("blob = blob.transpose(0, 2, 3, 1)")
    return [*lines, f'return np.asarray(blob, {_TYPES[each.dtype]}, order="C")']
