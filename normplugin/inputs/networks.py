"""Reads off a graph what its network takes or gives, as far as a request needs to know."""

from __future__ import annotations

from collections.abc import Mapping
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

# Hugging Face's name for the input that is 0 on padding. Other libraries' masks are 1 there.
MASK = "attention_mask"
_DEPTHS = {"rgb": 3, "bgr": 3, "gray": 1}


def at_input(graph: Graph, name: str, request: Request, declared_axis: int | None) -> Spec:
    """Also tells the graph the input's rank and number of channels, if it works them out."""
    x, port = graph.inputs[name], f"input {name!r}"
    if x.shape is None and (convolution := first_convolution(x)):
        apply(graph, KnownShape(name, settle([None] * (1 - convolution.axis))))
    opinions = (_given_axis(x, port, request), declared_axis, _hinted_axis(x, request))
    known = next((axis for axis in opinions if axis is not None), None)
    color = _color(x, request, _channels(x, image_axis(x, known)))
    values, converts = _count(request, color), request.format.color not in (None, color)
    # A swap or a conversion settles the count, and a picture's colour suggests one.
    needed = 3 if request.reverse_channels else _DEPTHS[color] if converts and color else None
    wanted = needed or (_DEPTHS[color] if request.geometry and color and values == 1 else values)
    axis = channel_axis(x, known, wanted if wanted > 1 else -1)
    if axis is None and wanted == 1 and (needed or request.geometry or request.format.layout):
        # One value says nothing of the count. Rank 3 may also be a spectrogram or a sequence.
        may_be_image = x.rank == 4 or color or request.geometry
        axis = image_axis(x, None, [1] if color == "gray" else [3, 1]) if may_be_image else None
    if axis is None:
        if needed or _needs_axis(request):
            raise NormpluginError(
                f"cannot tell which axis of {port} {shape_text(x)} holds the "
                f"{f'{wanted} ' * (wanted > 1)}channels; check the values, or give --channel-axis"
            )
        return _spec(x, None, color, request)
    channels = _channels(x, axis)
    _check_count(port, channels, axis, values)
    if needed == 3 and (channels not in (3, None) or values not in (1, 3)):
        raise NormpluginError(f"{port} does not have 3 channels to swap; drop the colour")
    if color == "gray" and request.format.color and channels not in (1, None):
        raise NormpluginError(f"{port} has {channels} channels, so it is not gray; drop the colour")
    if count := channels or (wanted if wanted > 1 else needed):
        assert x.shape is not None
        apply(graph, KnownShape(name, (*x.shape[:axis], count, *x.shape[axis + 1 :])))
    return _spec(x, axis, color, request)


def at_output(y: Value, name: str, request: Request, inputs_color: str | None) -> Spec:
    if dtype_name(y.dtype) not in FLOAT_NAMES:
        raise NormpluginError(
            f"output {name!r} is {dtype_name(y.dtype) or 'no tensor of a known type'}, and holds "
            "no normalized values; choose one of floats with --out-name"
        )
    values, layer, wanted = _count(request), last_layer(y), request.format.color
    count = values if values > 1 else 3 if wanted in ("rgb", "bgr") else None
    if (given := _given_axis(y, f"output {name!r}", request)) is not None:
        axis: int | None = given
    elif layer and y.rank and (layer.convolves or (count and layer.count in (count, None))):
        axis = layer.axis % y.rank
    else:
        axis = channel_axis(y, None, count) if count else None
    if axis is None and not count and y.rank == 4:
        axis = image_axis(y, None)
    channels = None if axis is None else y.size(axis)
    usual = "gray" if channels == 1 else inputs_color if inputs_color == "bgr" else "rgb"
    color = _color(y, request, channels, usual)
    if axis is None and (_needs_axis(request) or wanted not in (None, color)):
        raise NormpluginError(
            f"cannot tell which axis of output {name!r} {shape_text(y)} holds the channels; "
            "give one value for all, and no layout or colour"
        )
    if axis is not None:
        _check_count(f"output {name!r}", channels, axis, _count(request, color))
    if wanted not in (None, color) and (
        {wanted, color} != {"rgb", "bgr"} or channels not in (3, None)
    ):
        raise NormpluginError(
            f"output {name!r} cannot be given as {wanted}; only red and blue of three channels "
            "can be exchanged"
        )
    return _spec(y, axis, color, request)


def lacks_batch(x: Value) -> bool:
    """Whether the model itself adds the batch axis before its first Conv."""
    return bool((convolution := first_convolution(x)) and convolution.adds_batch)


def padding_mask(inputs: Mapping[str, Value], name: str) -> Value | None:
    """The input that tells this one's padding apart. Beside tokens, the mask is theirs."""
    return None if name == MASK or "input_ids" in inputs else inputs.get(MASK)


def leads_like(x: Value, mask: Value) -> bool:
    """Whether the mask runs along the first axes of x. A fixed size there is no length to mask."""
    if not (mask.rank and x.rank and mask.rank <= x.rank):
        return False
    return all(x.size(at) in (None, mask.size(at)) for at in range(1, mask.rank))


def mask_for(inputs: Mapping[str, Value], name: str, request: Request) -> str | None:
    """The mask's name, if it runs along an axis that is standardized."""
    x, mask = inputs[name], padding_mask(inputs, name)
    if not (mask and leads_like(x, mask)):
        return None
    axes = x.axes(request.normalization.standardize or ())
    return MASK if any(0 < axis < (mask.rank or 0) for axis in axes) else None


def _spec(x: Value, axis: int | None, color: str | None, request: Request) -> Spec:
    """A picture's preset may serve a table too, which gets no colour from that."""
    is_plain = axis is None and x.rank in (1, 2, 3) and not request.format.color
    return replace(spec_of(x, axis), color=None if is_plain else color)


def _given_axis(x: Value, port: str, request: Request) -> int | None:
    given, rank = request.channel_axis, x.rank or 0
    if given is not None and not -rank <= given < rank:
        raise NormpluginError(f"{port} has rank {x.rank}; --channel-axis {given} is outside")
    return None if given is None else given % rank


def _hinted_axis(x: Value, request: Request) -> int | None:
    """A config knows where its features lie, unless the graph's own layers say otherwise."""
    axis, rank = request.normalization._hints.channel_axis, x.rank or 0
    if axis is None or not -rank <= axis < rank or first_convolution(x):
        return None
    return axis if x.size(axis) in (None, _count(request)) else None


def _color(x: Value, request: Request, channels: int | None, usual: str = "rgb") -> str | None:
    """The network's. Numbers that are the same for all colours serve a gray one too."""
    numbers, wanted = request.normalization, request.format.color
    if channels == 1 and not _varies(request) and (wanted or (numbers.color and x.rank == 4)):
        return "gray"
    if wanted is None:
        return numbers.color
    is_gray = FORMATS[wanted].order == "gray" and channels != 3
    return numbers.color or ("gray" if is_gray else usual)


def _channels(x: Value, axis: int | None) -> int | None:
    if axis is None or not x.rank:
        return None
    layer = first_convolution(x)
    return x.size(axis) or (layer.count if layer and layer.axis % x.rank == axis else None)


def _count(request: Request, color: str | None = None) -> int:
    """How many channels there are values for."""
    counts = {step.channels for step in steps_of(request.normalization)} - {1}
    if len(counts) > 1:
        raise NormpluginError("the clip and the mean differ in length; give one value per channel")
    return 1 if color == "gray" and not _varies(request) else max(counts, default=1)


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
