"""A request and a network give a pipeline. The order of the steps is decided here alone."""

from __future__ import annotations

from dataclasses import replace

from normplugin.base.errors import NormpluginError
from normplugin.graph.tensors import FLOAT_NAMES
from normplugin.inputs import fitting
from normplugin.inputs.fitting import Fitting
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import DTYPES, InputFormat, Normalization, steps_of
from normplugin.inputs.requests import Request
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.ranges import are_for_fractions, is_picture, with_range
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import (
    ConvertColour,
    ConvertLayout,
    ConvertType,
    Normalize,
    Pad,
    Step,
    SwapChannels,
    ToLevels,
)
from normplugin.pixels.colours import FORMATS

_FULL_SCALE = 32768


def for_input(
    name: str,
    network: Spec,
    request: Request,
    unbatched: bool = False,
    levels: ToLevels | None = None,
) -> Pipeline:
    """Convert what is fed to the network's format, and then normalize it.

    ``levels`` is the step that gives a quantized network what it takes.
    """
    format, numbers = _completed(request.format), _suited(request, network)
    if format.color and request.reverse_channels:
        raise NormpluginError("give --color or --reverse_input_channels, not both")
    fed = _outer(network, format, unbatched or bool(network.rank == 3 and request.geometry))
    colour, swaps = _colour_steps(format, network)
    if request.reverse_channels:
        fed, swaps = replace(fed, color=None), [SwapChannels()]
    values = steps_of(numbers, request.mask)
    if levels and fed.dtype not in FLOAT_NAMES and all(step.is_idle(fed) for step in values):
        levels = None  # Whole numbers that are not normalized are the levels themselves.
    if levels and fed.dtype == "int8":
        fed = replace(fed, dtype="u8" if _is_picture(fed, numbers) else "f32")
    if levels and fed.dtype == "u8":
        levels = levels.after(*Normalize(numbers.mean, numbers.std, numbers.rescale).plain)
    unquantized = replace(network, dtype="f32") if levels else network
    _check_values(name, fed, unquantized, numbers, bool(request.geometry))
    geometry = request.geometry or Geometry()
    if is_framed := bool(colour) or geometry != Geometry():
        fitting.check_image(name, fed, network)
    fed = with_range(fed, values, True) if is_framed else _with_range(fed, numbers)
    if isinstance(geometry, Fitting):
        geometry = geometry.geometry(name, network, fed.white)
    late = [step for step in geometry.steps if isinstance(step, Pad) and step.normalized]
    steps = (
        *colour,
        *geometry.steps[: len(geometry.steps) - len(late)],
        ConvertType(unquantized.dtype),
        ConvertLayout(fed.order_to(network) or ()),
        *swaps,
        *values,
        *late,
        *filter(None, [levels]),
    )
    pipeline = Pipeline(fed, network, steps, origin=numbers.origin)
    return fitting.with_frames(name, pipeline, geometry, request.shape) if is_framed else pipeline


def for_output(name: str, network: Spec, request: Request) -> Pipeline:
    """The inverse of an input's steps, in reverse. Bytes change their layout, as they move less."""
    numbers = _suited(request, network)
    if numbers.standardize:
        raise NormpluginError(f"standardizing has no inverse for output {name!r}; leave it out")
    given = _outer(network, request.format, False)
    _check_rescale(given, numbers, "--out-rescale", False)
    values = [step.inverse(network) or step for step in reversed(steps_of(numbers))]
    steps = (
        *values,
        *[SwapChannels()] * (given.color != network.color),
        ConvertType(given.dtype),
        ConvertLayout(network.order_to(given) or ()),
    )
    outer = _with_range(given, numbers)
    return Pipeline(outer, network, steps, is_output=True, origin=numbers.origin)


def is_met_by(request: Request, name: str, baked: Pipeline) -> bool:
    """Whether the request would give the same pipeline again."""
    network = baked.inner
    if network.color in ("rgb", "bgr") and request.normalization.color not in (None, network.color):
        return False
    if baked.framing and network.shape:
        sizes = dict(zip(network.image_axes, baked.framing.size, strict=True))
        shape = (sizes.get(at) or size for at, size in enumerate(network.shape))
        network = replace(network, shape=tuple(shape)) if request.geometry else network
    try:
        if baked.is_output:
            return for_output(name, network, request) == baked
        return (
            for_input(name, network, request, baked.outer.axis == 0, baked.find(ToLevels)) == baked
        )
    except NormpluginError:
        return False


def _completed(format: InputFormat) -> InputFormat:
    if not (format.color and FORMATS[format.color].is_yuv):
        return format
    if format.dtype not in (None, "u8") or format.layout == "nchw":
        own = FORMATS[format.color]
        raise NormpluginError(
            f"{own.name.upper()} frames are u8, with the shape [N, height"
            f"{' * 3 / 2' * own.has_planes}, width, {own.depth}]; drop --dtype and --layout"
        )
    return replace(format, dtype="u8", layout="nhwc")


def _suited(request: Request, network: Spec) -> Normalization:
    numbers = request.normalization
    if network.color == "gray" and numbers.color != "gray":
        numbers = replace(numbers, mean=numbers.mean[:1], std=numbers.std[:1], color="gray")
    if numbers._hints.is_sound and request.format.dtype == "i16" and numbers.rescale in (None, 1):
        return replace(numbers, rescale=1 / _FULL_SCALE)
    return numbers


def _outer(network: Spec, format: InputFormat, unbatched: bool) -> Spec:
    """The caller's end. An image of rank 3 has no batch axis to stay in front."""
    dtype = DTYPES[format.dtype] if format.dtype else network.dtype
    outer = replace(network, dtype=dtype, color=format.color or network.color)
    if not format.layout or network.axis is None or not network.rank:
        return outer
    first = 0 if unbatched or (network.rank == 3 and network.color) else 1
    axis = network.axis if network.axis <= 1 else first
    order = network.order_to(
        replace(outer, axis=network.rank - 1 if format.layout == "nhwc" else axis)
    )
    return ConvertLayout(order).gives(outer) if order else outer


def _is_picture(outer: Spec, numbers: Normalization) -> bool:
    """The configs that name a channel axis are those of speech, scans and tables."""
    is_signal = numbers._hints.is_sound or numbers._hints.channel_axis is not None
    return is_picture(outer, steps_of(numbers)) and bool(outer.color or not is_signal)


def _with_range(outer: Spec, numbers: Normalization) -> Spec:
    return with_range(outer, steps_of(numbers)) if _is_picture(outer, numbers) else outer


def _colour_steps(format: InputFormat, network: Spec) -> tuple[list[Step], list[Step]]:
    """The conversion on whole frames, and the swap that may follow."""
    if not (format.color and network.color):
        return [], []
    step = ConvertColour.between(format.color, network.color, format.yuv)
    return [step] * (not step.is_idle(network)), [SwapChannels()] * (step.target != network.color)


def _check_values(
    name: str, fed: Spec, network: Spec, numbers: Normalization, framed: bool
) -> None:
    steps = Pipeline(network, network, tuple(steps_of(numbers))).steps
    if network.dtype not in FLOAT_NAMES and (network.dtype != "u8" or steps or fed.dtype != "u8"):
        raise NormpluginError(
            f"input {name!r} is {network.dtype}, which cannot hold normalized values; "
            "if the model normalizes it already, use extract first"
        )
    rank = network.rank or 0
    if outside := [axis for axis in numbers.standardize or () if not -rank <= axis < rank]:
        raise NormpluginError(
            f"input {name!r} {network.shape_text} has no axis {outside[0]} to standardize over; "
            "name its own axes, such as -1 for the last"
        )
    _check_rescale(fed, numbers, "--rescale", framed)


def _check_rescale(outer: Spec, numbers: Normalization, flag: str, framed: bool) -> None:
    is_pixels = outer.dtype == "u8" and (framed or _is_picture(outer, numbers))
    if is_pixels and numbers.rescale is None and are_for_fractions(numbers.mean, numbers.std):
        raise NormpluginError(
            "mean and std look like 0..1 values, but uint8 pixels are 0..255; "
            f"give {flag} 1/255, or {flag} 1 if you mean it"
        )
