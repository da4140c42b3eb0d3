"""What a model's input needs, and what the caller feeds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from normplugin import readers
from normplugin.base.arguments import refuse
from normplugin.base.errors import NormpluginError, check_choice
from normplugin.base.numbers import normalization_numbers
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.steps import (
    Clamp,
    ConvertColour,
    Normalize,
    Numbers,
    Step,
    TensorStep,
    ZScore,
)
from normplugin.pixels.colours import FORMATS, MATRICES, USUAL_MATRIX
from normplugin.readers import scalers
from normplugin.readers.presets import PRESETS
from normplugin.readers.reading import Reading

PRESET_NAMES = tuple(PRESETS)
# What users call each type, and what a graph calls it.
DTYPES = {"u8": "u8", "f16": "f16", "f32": "f32", "i16": "int16", "u16": "uint16"}
Bounds: TypeAlias = tuple[Any, Any]


@dataclass(frozen=True)
class Hints:
    """What a config tells beside its steps. ``duties`` say what remains for the caller to do."""

    channel_axis: int | None = None
    duties: tuple[str, ...] = ()
    is_sound: bool = False


@dataclass(frozen=True, init=False)
class Normalization:
    """``y = (x * rescale - mean) / std``, with mean and std in the model's channel order.

    ``mean`` and ``std`` are tuples of equal length; a single value serves every channel.
    ``color`` is the model's order: "rgb", "bgr", "gray", or None if unknown.

    ``clip`` bounds x, in the units that are fed. ``standardize`` names axes over which y is then
    normalized by its own mean and variance, with ``epsilon``. ``clip_normalized`` bounds the
    result. ``origin`` tells reports where the numbers came from.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]
    rescale: float | None
    color: str | None
    clip: Bounds | None
    standardize: tuple[int, ...] | None
    epsilon: float | None
    clip_normalized: Bounds | None
    origin: str = field(compare=False)
    _hints: Hints = field(compare=False)

    def __init__(
        self,
        mean: ArrayLike = 0,
        std: ArrayLike = 1,
        rescale: float | None = None,
        color: str | None = None,
        *,
        clip: Bounds | None = None,
        standardize: int | Sequence[int] | None = None,
        epsilon: float | None = None,
        clip_normalized: Bounds | None = None,
        origin: str = "",
        _hints: Hints = Hints(),
    ) -> None:
        means, stds, rescale = normalization_numbers(mean, std, rescale, color)
        if standardize is None and epsilon is not None:
            raise NormpluginError("epsilon goes with standardize; name the axes, or drop it")
        own = None if standardize is None else ZScore(standardize)  # type: ignore[arg-type]
        own = replace(own, epsilon=epsilon) if own and epsilon is not None else own
        vars(self).update(
            mean=means,
            std=stds,
            rescale=rescale,
            color=color,
            clip=_checked("clip", clip),
            standardize=own and own.axes,
            epsilon=own and own.epsilon,
            clip_normalized=_checked("clip_normalized", clip_normalized),
            origin=origin,
            _hints=_hints,
        )

    @classmethod
    def preset(cls, name: str) -> Normalization:
        """One of "imagenet", "clip", "inception", "unit" and "caffe", for pixels in 0..255."""
        check_choice("preset", str(name), PRESET_NAMES)
        return cls(*PRESETS[name], origin=f"preset {name}")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Normalization:
        """Read a preprocessing config, or find the one in a model's folder."""
        if isinstance(found := readers.read(path), dict):
            raise NormpluginError(
                f"{path} describes several inputs ({', '.join(map(repr, found))}); "
                "read it with normplugin.configs.load_by_input"
            )
        return from_reading(found)

    @classmethod
    def from_scaler(cls, scaler: Any) -> Normalization:
        """What a fitted scikit-learn scaler does."""
        return from_reading(scalers.read(scaler))

    def in_input_units(self) -> Normalization:
        """The same map as ``(x - mean) / std``, with the rescale folded in."""
        mean, std = np.divide([self.mean, self.std], self.rescale or 1)
        return replace(self, mean=mean, std=std, rescale=1)

    def __repr__(self) -> str:
        usual, further = ("mean", "std", "rescale", "color"), _FURTHER
        names = [*usual, *(name for name in further if getattr(self, name) is not None)]
        return f"Normalization({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


_FURTHER = ("clip", "standardize", "epsilon", "clip_normalized")


@dataclass(frozen=True)
class InputFormat:
    """What the caller feeds, or wants of an output. A field left out stays as the model has it.

    ``dtype`` is "u8", "i16", "u16", "f16" or "f32". ``layout`` is "nchw" (channels first) or "nhwc"
    (channels last), whatever the rank. ``color`` is "rgb", "bgr", "gray", "rgba", "bgra", or one of
    "nv12", "nv21", "i420" and "yuyv", whose matrix and range ``yuv`` names.
    """

    dtype: str | None = None
    layout: str | None = None
    color: str | None = None
    yuv: str | None = None

    def __post_init__(self) -> None:
        check_choice("dtype", self.dtype, DTYPES)
        check_choice("layout", self.layout, ("nchw", "nhwc"))
        check_choice("color", self.color, FORMATS)
        check_choice("yuv", self.yuv, MATRICES)
        if self.yuv and not (self.color and FORMATS[self.color].is_yuv):
            raise NormpluginError("--yuv goes with --color nv12, nv21, i420 or yuyv; add one")


def steps_of(numbers: Normalization, mask: str | None = None) -> list[TensorStep]:
    steps: list[TensorStep] = [Clamp(*numbers.clip)] if numbers.clip else []
    steps.append(Normalize(numbers.mean, numbers.std, numbers.rescale))
    if numbers.standardize and numbers.epsilon is not None:
        steps.append(ZScore(numbers.standardize, numbers.epsilon, mask))
    return steps + ([Clamp(*numbers.clip_normalized)] if numbers.clip_normalized else [])


def from_steps(steps: Iterable[Step], **fields: Any) -> Normalization:
    """The way back from ``steps_of``. Steps that change no values are passed over."""
    for step in steps:
        is_late = "mean" in fields or "standardize" in fields
        if isinstance(step, Numbers):
            fields |= {"mean": step.mean, "std": step.std, "rescale": step.rescale}
        elif isinstance(step, ZScore):
            fields |= {"standardize": step.axes, "epsilon": step.epsilon}
        elif isinstance(step, Clamp):
            fields["clip_normalized" if is_late or "clip" in fields else "clip"] = (
                step.low,
                step.high,
            )
    return Normalization(**fields)


def normalization_of(pipeline: Pipeline) -> Normalization:
    steps = pipeline.steps[:: -1 if pipeline.is_output else 1]
    return from_steps(steps, color=pipeline.inner.color, origin=pipeline.origin)


def format_of(pipeline: Pipeline) -> InputFormat:
    spec, colour = pipeline.outer, pipeline.find(ConvertColour)
    dtype = next((name for name, own in DTYPES.items() if own == spec.dtype), None)
    yuv = colour.yuv if colour and colour.yuv != USUAL_MATRIX else None
    return InputFormat(dtype, spec.layout, spec.color, yuv)


def from_reading(found: Reading) -> Normalization:
    steps = (
        *found.before,
        Normalize(tuple(found.mean), tuple(found.std), found.rescale),
        *found.after,
    )
    hints = Hints(found.channel_axis, tuple(found.duties), found.is_sound)
    return from_steps(steps, color=found.color, origin=found.origin, _hints=hints)


def _checked(name: str, bounds: Any) -> Bounds | None:
    if bounds is None:
        return None
    if not isinstance(bounds, Sequence | np.ndarray) or len(bounds) != 2:
        refuse(name, bounds, "a lower and an upper bound, such as (-10, 10)")
    step = Clamp(*bounds)
    return (step.low, step.high) if step.channels > 1 else (step.low[0], step.high[0])
