"""Probe an application's preprocessing function, and name how it differs from the model's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normplugin.base.arguments import refuse
from normplugin.base.errors import NormpluginError, check_choice
from normplugin.diagnosis.geometry import misfits
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import PRESET_NAMES, Normalization

_Array = NDArray[np.float64]
_Preprocess = Callable[[NDArray[np.uint8]], Any]

_SIZE = (480, 640)
_MAX_CHANNELS = 4
# In gray levels: above half precision's rounding, below the gap between 127.5 and 128.
_TOLERANCE = 0.4
_LAYOUTS = {"nchw": "channels first", "nhwc": "channels last"}
_SCALE_FAULTS = {
    1: [],
    255: ["The 1/255 is missing: values are 255 times too large."],
    1 / 255: ["The 1/255 is doubled: pixels are divided by 255 once too often."],
}
_SCRAMBLED = "Wrong layout: the channels are scrambled, as by a reshape in place of a transpose."
_NOT_FIXED = (
    "The function is no fixed scale and shift: look for uint8 overflow, clipping, randomness "
    "or per-image statistics."
)


@dataclass(frozen=True)
class Diagnosis:
    """What ``diagnose`` found, as one short sentence per problem."""

    problems: tuple[str, ...] = ()
    compared: str = "the normalization"

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        if self.ok:
            return f"The preprocessing matches {self.compared}."
        return "\n- ".join((f"The preprocessing does not match {self.compared}:", *self.problems))


def diagnose(
    preprocess: _Preprocess,
    normalization: Normalization,
    *,
    color: str = "rgb",
    layout: str | None = None,
    geometry: Geometry | None = None,
) -> Diagnosis:
    """Call ``preprocess`` on a few uint8 HWC images, and compare it with ``normalization``.

    ``color`` is the order that the function is given; "gray" gives it HW images. ``layout`` is
    what the model wants, "nchw" by default. The function may resize, crop, pad, add a batch
    axis or return a tensor. A model whose colour order is unknown is taken to be RGB.

    With ``geometry``, a wrong size, crop, aspect, filter or padding is named too.
    """
    if not callable(preprocess):
        refuse("preprocess", preprocess, "a function of one image")
    if not isinstance(normalization, Normalization):
        refuse("normalization", normalization, "a Normalization")
    check_choice("color", str(color), ("rgb", "bgr", "gray"))
    check_choice("layout", layout, _LAYOUTS)
    if not isinstance(geometry, Geometry | None):
        refuse("geometry", geometry, "a Geometry")
    size = (geometry and geometry.frame) or _SIZE
    # Flat colours survive any resizing and cropping.
    count = 1 if color == "gray" else 3
    colors = np.vstack([np.zeros(count), 255 * np.eye(count), [40, 130, 220][:count]])
    images = [np.full((*size, count), each, np.uint8) for each in colors]
    white = np.full_like(images[0], 255)
    white_top = np.concatenate([white[: size[0] // 2], images[0][size[0] // 2 :]])
    outputs = [_call(preprocess, image) for image in (*images, white, white_top)]
    if len({output.shape for output in outputs}) > 1 or not np.isfinite(outputs).all():
        return Diagnosis((_NOT_FIXED,))

    planes, problems = _channels_first(np.stack(outputs), layout or "nchw")
    # Padding does not respond to the image, and must not be measured.
    live = (planes[-2] != planes[0]).any(axis=0)
    if not live.any():
        return Diagnosis((*problems, _NOT_FIXED))
    pixels = planes[:-1][..., live]
    values = np.median(pixels, axis=-1)
    slack = np.abs(values[-1] - values[0]) * _TOLERANCE / 255
    flat = (np.abs(pixels - values[..., None]) <= slack[:, None]).all(axis=(0, 1))
    if flat.mean() < 0.6:
        # Scrambling only rearranges a flat image's few values; noise makes new ones.
        is_scrambled = len(np.unique(pixels[-2])) <= count * len(values[0])
        return Diagnosis((*problems, _SCRAMBLED if is_scrambled else _NOT_FIXED))
    if is_transposed := _is_transposed(planes[-1, 0], live):
        problems.append("Wrong layout: height and width are exchanged.")

    gains = (values[1 : 1 + count] - values[0]) / 255  # By input channel, then output channel.
    predicted = values[0] + np.array([colors[-1], [255] * count]) @ gains
    # Converting to gray rounds to whole levels, once for each of the colours above.
    rounding = 5 if _mixes(gains) else 1
    if not slack.all() or (np.abs(predicted - values[-2:]) > slack * rounding).any():
        return Diagnosis((*problems, _NOT_FIXED))
    std = 255 / (values[-1] - values[0])
    wrong_values = _compare(gains, -values[0] * std, std, normalization, color)
    if geometry is None or is_transposed:
        return Diagnosis((*problems, *wrong_values))

    def levels(gray: NDArray[np.uint8]) -> _Array:
        output = _call(preprocess, np.repeat(gray[..., None], count, -1))
        result = np.moveaxis(output, axis, 0) if output.ndim == 3 else output[None]
        return np.asarray((result - values[0][:, None, None]) * std[:, None, None])

    axis = int(np.argmin(outputs[0].shape))
    wrong_geometry = misfits(levels, geometry, None if wrong_values else normalization)
    return Diagnosis((*problems, *wrong_values, *wrong_geometry), "the normalization and geometry")


def _call(preprocess: _Preprocess, image: NDArray[np.uint8]) -> _Array:
    result = preprocess(image.squeeze().copy())
    if isinstance(result, Mapping):
        result = result.get("pixel_values")
    for method in ("detach", "cpu", "double"):
        if hasattr(result, method):
            result = getattr(result, method)()
    try:
        array = np.array(result, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 2 or (array.ndim == 3 and 0 < min(array.shape) <= _MAX_CHANNELS):
        return array
    raise NormpluginError(
        "the function does not return one image; wrap it so that it returns only the array "
        "that the model is fed"
    )


def _channels_first(outputs: _Array, wanted: str) -> tuple[_Array, list[str]]:
    """The outputs as (probe, channel, height, width), and any fault in their layout."""
    if outputs.ndim == 3:
        return outputs[:, None], []
    shape = outputs.shape[1:]
    axis = min(range(3), key=lambda axis: shape[axis])
    found = ("channels first", "channels in the middle", "channels last")[axis]
    problem = f"Wrong layout: {found} {shape}, but the model wants {_LAYOUTS[wanted]}."
    return np.moveaxis(outputs, axis + 1, 1), [] if found == _LAYOUTS[wanted] else [problem]


def _is_transposed(plane: _Array, live: NDArray[np.bool_]) -> bool:
    """Whether an image with a white top half now varies from left to right."""
    plane = plane[live.any(axis=1)][:, live.any(axis=0)]
    return bool(plane.mean(axis=0).std() > 2 * plane.mean(axis=1).std())


def _mixes(gains: _Array) -> bool:
    """Whether some output channel draws on several input channels."""
    return bool((np.abs(gains).max(axis=0) < 0.99 * np.abs(gains).sum(axis=0)).any())


def _compare(
    gains: _Array, mean: _Array, std: _Array, normalization: Normalization, color: str
) -> list[str]:
    wanted = normalization.in_input_units()
    channels = {"gray": 1, "rgb": 3, "bgr": 3}.get(wanted.color or "", len(wanted.mean))
    if len(mean) != channels and (wanted.color or channels > 1):
        return [f"The function returns {len(mean)} channels, but the model takes {channels}."]

    problems, swapped = [], False
    if gains.shape == (3, 3):
        order = "".join(color[source] for source in np.abs(gains).argmax(axis=0)).upper()
        model = (wanted.color or "rgb").upper()
        wants = f"wants {model}" if wanted.color else f"is assumed to want {model}"
        if _mixes(gains):
            problems.append(f"The function mixes the colour channels, but the model {wants}.")
        elif swapped := order != model:
            problems.append(f"Swapped channels: the function gives {order}, but the model {wants}.")

    ends = np.array([[0], [255]])
    measured = (ends - mean) / std
    fitting = (
        faults
        for faults, means, stds in _explanations(wanted, swapped)
        if len(means) in (1, len(mean))
        and (np.abs(measured * stds + means - ends) <= _TOLERANCE).all()
    )
    otherwise = (
        f"In 0..255 units the function applies mean {_shown(mean)} and std {_shown(std)}, "
        f"but the model wants mean {_shown(wanted.mean)} and std {_shown(wanted.std)}."
    )
    return problems + min(fitting, key=len, default=[otherwise])


def _explanations(
    wanted: Normalization, swapped: bool
) -> Iterator[tuple[list[str], _Array, _Array]]:
    """Each combination of known mistakes, with the mean and std that it amounts to."""
    bases: list[tuple[list[str], Normalization]] = [([], wanted)]
    for name in PRESET_NAMES:
        fault = f"Another preset: the function applies the mean and std of {name}."
        if name == "unit":
            fault = "No mean or std is applied, as in the unit preset."
        bases.append(([fault], Normalization.preset(name).in_input_units()))
    # Numbers that follow swapped channels are part of that one mistake.
    reversal = [] if swapped else ["The mean and std are listed in reversed channel order."]
    for faults, base in bases:
        mean, std = np.array(base.mean), np.array(base.std)
        if np.ptp(mean) == np.ptp(std) == 0:
            mean, std = mean[:1], std[:1]
        for step, order_fault in ((1, []), (-1, reversal)):
            for factor, scale_fault in _SCALE_FAULTS.items():
                all_faults = [*faults, *order_fault, *scale_fault]
                yield all_faults, mean[::step] / factor, std[::step] / factor
            # The extra division may also come last, where it leaves the mean alone.
            yield [*faults, *order_fault, *_SCALE_FAULTS[1 / 255]], mean[::step], std[::step] * 255


def _shown(values: _Array | tuple[float, ...]) -> str:
    return f"[{', '.join(f'{round(value, 4) + 0.0:.6g}' for value in values)}]"
