"""What an application must do for one input once its normalization is extracted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from normplugin.graph.nodes import Value
from normplugin.graph.tensors import is_float
from normplugin.inputs.normalization import InputFormat, Normalization, format_of, normalization_of
from normplugin.pipeline.channels import channel_axis
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.steps import Spatial, ToLevels, ZScore

if TYPE_CHECKING:
    from normplugin.adapter.document import Document

# None stands for a dynamic size.
Sizes = tuple[int | None, ...]


@dataclass(frozen=True)
class OtherInput:
    """An input that needs no normalization. Some targets must be told of it all the same."""

    shape: Sizes | None
    is_float: bool = True


@dataclass(frozen=True)
class InputSettings:
    """``fed`` is what the former model took, and ``swap`` says that it reversed the channels.
    Its channels lay on ``fed_axis``, if the record tells.

    The other fields describe the returned model's input. ``normalization`` is in input units.
    ``remainder`` is the factor per channel that the model kept, for a target with one scale.
    """

    normalization: Normalization
    fed: InputFormat
    layout: str | None
    dtype: str
    channel_axis: int | None
    rank: int | None
    swap: bool
    shape: Sizes | None = None
    remainder: tuple[float, ...] = ()
    geometry: tuple[Spatial, ...] = ()
    mask: str | None = None
    levels: ToLevels | None = None
    fed_axis: int | None = None

    @property
    def color(self) -> str | None:
        """The returned model's colour order, which may follow from what was fed."""
        if self.normalization.color:
            return self.normalization.color
        if self.swap and self.fed.color in ("rgb", "bgr"):
            return self.fed.color[::-1]
        return self.fed.color or ("gray" if (self.rank, self.channels) == (4, 1) else None)

    @property
    def channels(self) -> int | None:
        return None if self.shape is None or self.axis is None else self.shape[self.axis]

    @property
    def image_size(self) -> Sizes:
        """Height and width."""
        if self.shape is None or self.axis is None:
            return None, None
        return self.shape[-3:-1] if self.axis == -1 else self.shape[-2:]

    @property
    def mean(self) -> list[float]:
        return self._per_channel(self.normalization.in_input_units().mean)

    @property
    def std(self) -> list[float]:
        return self._per_channel(self.normalization.in_input_units().std)

    @property
    def reverses_fed(self) -> bool:
        return self.swap or {self.fed.color, self.color} == {"rgb", "bgr"}

    @property
    def reverses_bgr(self) -> bool:
        """Whether a BGR frame must be reversed. With colours unknown, do as the model did."""
        return self.color == "rgb" if self.color else self.swap

    @property
    def axis(self) -> int | None:
        """The returned model's channel axis: -1 if it is last, None if it is unknown."""
        if self.channel_axis is None:
            return self.axis_in(self.layout) if self.layout else None
        return -1 if self.channel_axis + 1 == self.rank else self.channel_axis

    def axis_in(self, layout: str) -> int:
        if layout == "nhwc":
            return -1
        return 0 if self.rank == 3 else 1  # Three axes are an image without a batch.

    def _per_channel(self, values: tuple[float, ...]) -> list[float]:
        if len(values) == 1:
            values *= self.channels or (3 if self.color in ("rgb", "bgr") else 1)
        return tidy(values if self.dtype == "f64" else map(_as_typed, values))


Inputs = Mapping[str, InputSettings | OtherInput]


def normalized(inputs: Inputs) -> dict[str, InputSettings]:
    return {name: each for name, each in inputs.items() if isinstance(each, InputSettings)}


def describe(
    document: Document[Any], taken: Mapping[str, Pipeline], shapes: Mapping[str | None, Sizes]
) -> Inputs:
    """Every input of a model, once these were ``taken`` out. ``shapes`` fill in dynamic sizes."""
    named = {name and document.own_name(name): shape for name, shape in shapes.items()}
    inputs: dict[str, InputSettings | OtherInput] = {}
    for name, x in document.lift()[0].inputs.items():
        shape = _sizes(x, named.get(name, named.get(None)))
        if (pipeline := taken.get(name)) is None:
            inputs[name] = OtherInput(shape, is_float(x.dtype))
            continue
        # A pipeline with one value for all channels does not record where they are.
        network, declared = pipeline.inner, document.declared_channel_axis(name)
        axes = [network.axis, *(channel_axis(x, declared, count) for count in (3, 1))]
        axis = network.axis if x.rank != 4 else next((a for a in axes if a is not None), None)
        if axis is None and shape and len(shape) == 4:  # The sizes that were given may tell.
            fitting = [at for at in (1, 3) if shape[at] in (1, 3, 4)]
            axis = fitting[0] if len(fitting) == 1 else None
        inputs[name] = InputSettings(
            normalization_of(pipeline).in_input_units(),
            format_of(pipeline),
            network.layout,
            network.dtype,
            axis,
            network.rank or x.rank,
            pipeline.swaps,
            shape,
            tuple(tidy(pipeline.remainder.scale.ravel())) if pipeline.remainder.scales else (),
            pipeline.all(Spatial),
            next((step.mask for step in pipeline.all(ZScore)), None),
            pipeline.find(ToLevels),
            pipeline.outer.axis,
        )
    return inputs


def _sizes(x: Value, given: Sizes | None) -> Sizes | None:
    if x.rank is None:
        return given
    given = given if given and len(given) == x.rank else (None,) * x.rank
    return tuple(x.size(axis) or size for axis, size in enumerate(given))


def tidy(values: Iterable[float]) -> list[float]:
    """Drop the last bits' noise, as in 123.67499999999998, and the sign of zero."""
    return [float(f"{value:.15g}") + 0.0 for value in values]


def _as_typed(value: float) -> float:
    """0.485 for 0.48500001430511475: the same float32 constant, as its author wrote it."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return float(str(single)) if float(single) == value else value
