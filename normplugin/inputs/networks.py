"""Reads off a graph what its network takes or gives, as far as a request needs to know."""

from __future__ import annotations

from dataclasses import replace

from normplugin.base.errors import NormpluginError
from normplugin.graph.nodes import Graph, Value
from normplugin.graph.patch import KnownShape, apply
from normplugin.graph.shapes import settle
from normplugin.graph.tensors import FLOAT_NAMES, dtype_name
from normplugin.graph.wording import shape_text
from normplugin.inputs.normalization import steps_of
from normplugin.inputs.requests import Request
from normplugin.pipeline.channels import channel_axis, first_convolution, image_axis, last_layer
from normplugin.pipeline.finding import spec_of
from normplugin.pipeline.spec import Spec
from normplugin.pixels.colours import FORMATS


def at_input(graph: Graph, name: str, request: Request, declared_axis: int | None) -> Spec:
    """Also tells the graph the input's rank and number of channels, if it works them out."""
    x, numbers = graph.inputs[name], request.normalization
    if x.shape is None and (convolution := first_convolution(x)):
        apply(graph, KnownShape(name, settle([None] * (1 - convolution.axis))))
    given = request.channel_axis
    if given is not None and not -(x.rank or 0) <= given < (x.rank or 0):
        raise NormpluginError(
            f"input {name!r} has rank {x.rank}; --channel-axis {given} is outside"
        )
    opinions = (given, declared_axis, _hinted_axis(x, request))
    known = next((axis for axis in opinions if axis is not None), None)
    color = _color(request, _channels(x, image_axis(x, known)))
    converts = request.format.color not in (None, color)
    is_image = bool(request.geometry or converts)
    in_colour = request.reverse_channels or (is_image and color in ("rgb", "bgr"))
    values = 1 if color == "gray" and numbers.color != "gray" else _count(request)
    wanted = 3 if in_colour else values
    axis = channel_axis(x, known, wanted if wanted > 1 else -1)
    if axis is None and wanted == 1 and (is_image or request.format.layout):
        # One value says nothing of the count. Rank 3 may also be a spectrogram or a sequence.
        if color == "gray":
            axis = image_axis(x, None, [1])
        elif x.rank == 4 or color or request.geometry:
            axis = image_axis(x, None)
    if axis is None:
        if _needs_axis(request) or request.reverse_channels or converts:
            raise NormpluginError(
                f"cannot tell which axis of input {name!r} {shape_text(x)} holds the "
                f"{f'{wanted} ' * (wanted > 1)}channels; check the values, or give --channel-axis"
            )
        return replace(spec_of(x), color=color)
    channels = _channels(x, axis)
    _check_count(f"input {name!r}", channels, axis, values)
    if (converts or request.reverse_channels) and {values, channels} - {1, None, wanted}:
        raise NormpluginError(f"input {name!r} does not have 3 channels to swap; drop the colour")
    if in_colour and channels == 1 and not request.geometry:
        raise NormpluginError(f"input {name!r} does not have 3 channels to swap; drop the colour")
    if count := channels or (wanted if wanted > 1 or converts else None):
        assert x.shape is not None
        apply(graph, KnownShape(name, (*x.shape[:axis], count, *x.shape[axis + 1 :])))
    return replace(spec_of(x, axis), color=color)


def at_output(y: Value, name: str, request: Request, inputs_color: str | None) -> Spec:
    if dtype_name(y.dtype) not in FLOAT_NAMES:
        raise NormpluginError(
            f"output {name!r} is {dtype_name(y.dtype) or 'no tensor of a known type'}, and holds "
            "no normalized values; choose one of floats with --out-name"
        )
    values, layer, wanted = _count(request), last_layer(y), request.format.color
    count = values if values > 1 else 3 if wanted in ("rgb", "bgr") else None
    if layer and y.rank and (layer.convolves or (count and layer.count in (count, None))):
        axis: int | None = layer.axis % y.rank
    else:
        axis = channel_axis(y, None, count) if count else None
    if axis is None and not count and y.rank == 4:
        axis = image_axis(y, None)
    channels = None if axis is None else y.size(axis)
    usual = "gray" if channels == 1 else inputs_color if inputs_color == "bgr" else "rgb"
    color = _color(request, channels, usual)
    if axis is None and (_needs_axis(request) or wanted not in (None, color)):
        raise NormpluginError(
            f"cannot tell which axis of output {name!r} {shape_text(y)} holds the channels; "
            "give one value for all, and no layout or colour"
        )
    if axis is not None and color != "gray":
        _check_count(f"output {name!r}", channels, axis, values)
    if wanted not in (None, color) and (
        {wanted, color} != {"rgb", "bgr"} or channels not in (3, None)
    ):
        raise NormpluginError(
            f"output {name!r} cannot be given as {wanted}; only red and blue of three channels "
            "can be exchanged"
        )
    return replace(spec_of(y, axis), color=color)


def lacks_batch(x: Value) -> bool:
    """Whether the model itself adds the batch axis before its first Conv."""
    return bool((convolution := first_convolution(x)) and convolution.adds_batch)


def _hinted_axis(x: Value, request: Request) -> int | None:
    """A config knows where its features lie, unless the graph's own layers say otherwise."""
    axis, rank = request.normalization._hints.channel_axis, x.rank or 0
    if axis is None or not -rank <= axis < rank or first_convolution(x):
        return None
    return axis if x.size(axis) in (None, _count(request)) else None


def _color(request: Request, channels: int | None, usual: str = "rgb") -> str | None:
    """The network's. Numbers that are the same for all colours serve a gray one too."""
    numbers, wanted = request.normalization, request.format.color
    if wanted is None:
        return numbers.color
    if channels == 1 and not _varies(request):
        return "gray"
    is_gray = FORMATS[wanted].order == "gray" and channels != 3
    return numbers.color or ("gray" if is_gray else usual)


def _channels(x: Value, axis: int | None) -> int | None:
    if axis is None or not x.rank:
        return None
    layer = first_convolution(x)
    return x.size(axis) or (layer.count if layer and layer.axis % x.rank == axis else None)


def _count(request: Request) -> int:
    counts = {step.channels for step in steps_of(request.normalization)} - {1}
    if len(counts) > 1:
        raise NormpluginError("the clip and the mean differ in length; give one value per channel")
    return max(counts, default=1)


def _varies(request: Request) -> bool:
    numbers = request.normalization
    bounds = [each[0] for each in (numbers.clip, numbers.clip_normalized) if each]
    has_several = any(isinstance(low, tuple) for low in bounds)
    return has_several or len(set(numbers.mean)) > 1 or len(set(numbers.std)) > 1


def _needs_axis(request: Request) -> bool:
    return _varies(request) or request.format.layout is not None


def _check_count(port: str, channels: int | None, axis: int, values: int) -> None:
    if channels is not None and values not in (1, channels):
        raise NormpluginError(
            f"{port} has {channels} channel(s) on axis {axis}, but {values} values were "
            "given; give one value, or one per channel"
        )
