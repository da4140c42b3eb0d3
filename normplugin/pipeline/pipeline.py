"""A described tensor, and the steps between it and a network."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from normplugin.graph.nodes import Value
from normplugin.graph.ops import Affine
from normplugin.graph.rounding import loses_mean
from normplugin.graph.tensors import F32, Array, DType, dtype_named, fits_type, is_float
from normplugin.graph.terms import Term
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.spec import Sizes, Spec
from normplugin.pipeline.steps import (
    ConvertColour,
    ConvertLayout,
    Numbers,
    Pad,
    Spatial,
    Step,
    SwapChannels,
    TensorStep,
    ToLevels,
)

StepT = TypeVar("StepT", bound=Step)


@dataclass(frozen=True)
class Frames:
    """The one height and width that is fed, and how many frames, each where baking fixed it."""

    size: tuple[int, int] | None = None
    batch: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Pipeline:
    """``outer`` is what the caller feeds or gets, and ``inner`` what the network takes or gives.

    The steps lead inward, or at an output outward. ``frames`` is set if some of them work on whole
    frames. ``state`` is "baked", or "moved" for steps that a model had of its own.
    """

    outer: Spec
    inner: Spec
    steps: tuple[Step, ...] = ()
    frames: Frames | None = None
    is_output: bool = False
    state: str = "baked"
    # Where the numbers came from, and the factor per channel that extracting left in the model.
    origin: str = field(default="", compare=False)
    remainder: Affine = field(default_factory=Affine, compare=False)

    def __post_init__(self) -> None:
        vars(self)["steps"] = tuple(step for step, spec in self.staged() if not step.is_idle(spec))

    @property
    def start(self) -> Spec:
        return self.inner if self.is_output else self.outer

    @property
    def end(self) -> Spec:
        return self.outer if self.is_output else self.inner

    def staged(self) -> Iterator[tuple[Step, Spec]]:
        """Each step, with the tensor that it is given."""
        spec = self.start
        for step in self.steps:
            yield step, spec
            spec = spec if step.is_idle(spec) else step.gives(spec)

    def on_tensors(self) -> list[tuple[TensorStep, Spec]]:
        """Likewise, those that do not run within ``framing``."""
        staged = self.behind_framing.staged()
        return [(step, spec) for step, spec in staged if isinstance(step, TensorStep)]

    def all(self, kind: Callable[..., StepT]) -> tuple[StepT, ...]:
        """The steps of a class, which may be abstract."""
        return tuple(s for s in self.steps if isinstance(s, cast("type[StepT]", kind)))

    def find(self, kind: Callable[..., StepT]) -> StepT | None:
        return next(iter(self.all(kind)), None)

    @property
    def port(self) -> str:
        return "output" if self.is_output else "input"

    @property
    def is_baked(self) -> bool:
        return self.state == "baked"

    @property
    def is_linear(self) -> bool:
        """Whether all steps on tensors can be undone, as they neither clip nor take statistics."""
        return all(step.inverse(spec) for step, spec in self.on_tensors())

    @property
    def swaps(self) -> bool:
        return self.find(SwapChannels) is not None

    @property
    def order(self) -> tuple[int, ...] | None:
        return self.start.order_to(self.end)

    @property
    def depth(self) -> int | None:
        """How long the caller's channel axis is, if the steps tell."""
        if self.find(ConvertColour) and self.outer.format:
            return self.outer.format.depth
        count = max((step.channels for step in self.steps), default=1)
        return count if count > 1 else None

    @property
    def affine(self) -> Affine:
        """The mean and std, in the network's layout."""
        numbers = self.find(Numbers)
        return numbers.affine(self.inner) if numbers else Affine()

    @property
    def changes_values(self) -> bool:
        return self.affine.scales or self.affine.shifts

    def in_outer_units(self, values: Sequence[float]) -> Array:
        """Normalized values, one or one per channel, as the caller would feed them."""
        mean, std = numbers.plain if (numbers := self.find(Numbers)) else (0, 1)
        return np.asarray(np.multiply(values, std) + mean)[:: -1 if self.swaps else 1]

    def on_pixels(self, steps: Sequence[Spatial]) -> tuple[Spatial, ...]:
        """The same steps with all padding done before swapping and normalizing."""

        def early(pad: Pad) -> Pad:
            value = pad.value[:: -1 if self.swaps else 1]
            value = tuple(self.in_outer_units(pad.value)) if pad.normalized else value
            return Pad(pad.size, pad.split, value)

        return tuple(early(step) if isinstance(step, Pad) else step for step in steps)

    @cached_property
    def framing(self) -> Framing | None:
        """The op that does the steps on frames, and with them the change of layout."""
        if self.frames is None:
            return None
        assert self.inner.channels
        colour = self.find(ConvertColour)
        op = Framing(
            self.on_pixels(self.all(Spatial)),
            self.inner.channels,
            self.outer.levels,
            self.outer.color,
            colour.target if colour else self.outer.color,
            frame=self.frames.size,
            batched=self.inner.rank == 4,
            takes_planes=self.outer.layout == "nchw",
            gives_planes=self.inner.layout == "nchw",
            # Floats, as a pad value need not be a gray level.
            dtype="u8" if self.inner.dtype == "u8" and not self.find(ToLevels) else "f32",
        )
        return replace(op, yuv=colour.yuv) if colour else op

    @cached_property
    def behind_framing(self) -> Pipeline:
        """The steps that follow ``framing``, from its result on."""
        if not (op := self.framing):
            return self
        framed = replace(self.inner, dtype=op.dtype, color=op.target)
        rest = (step for step in self.all(TensorStep) if not isinstance(step, ConvertLayout))
        return replace(self, outer=framed, steps=tuple(rest), frames=None)

    def fed_shape(self, frame: tuple[int, int] | None = None, prefix: str = "") -> Sizes:
        """The caller's shape, for frames of this size or else of the pipeline's own."""
        assert self.frames and self.inner.shape and self.outer.axis is not None
        format, size = self.outer.format, frame or self.frames.size
        has_planes = format and format.has_planes
        sizes: list[int | str | None] = [self.frames.batch or self.inner.size(0)]
        if size:
            sizes += [format.rows(size[0]) if format else size[0], size[1]]
        else:
            sizes += [f"{prefix}{'rows' if has_planes else 'height'}", f"{prefix}width"]
        sizes = sizes[4 - len(self.inner.shape) :]
        sizes.insert(self.outer.axis, self.depth or self.inner.channels)
        return tuple(sizes)

    def frame_of(self, shape: Sequence[int]) -> tuple[int, int]:
        """The height and width of the frames that are fed in this shape."""
        rows, width = (shape[axis] for axis in self.outer.image_axes)
        return self.outer.format.height(rows, width) if self.outer.format else rows, width

    def apply(self, x: Array, others: Mapping[str, Array] | None = None) -> Array:
        """The steps in NumPy, as the reference for a baked model."""
        y, dtype = self.exactly(x, others), dtype_named(self.end.dtype)
        return np.asarray(y if is_float(dtype) else np.rint(y), dtype, order="C")

    def exactly(self, x: Array, others: Mapping[str, Array] | None = None) -> Array:
        """The same in float64, and without the last rounding."""
        x = self.framing.apply(x) if self.framing else x.astype(np.float64)
        for step, spec in self.on_tensors():
            x = step.run(x, spec, others or {})
        return x

    def write(self, x: Term, others: Mapping[str, Value]) -> Term:
        """The steps that follow ``framing``, in a graph."""
        # The Cast comes first, as some targets allow bytes only as a model's input.
        x = x.cast(self.behind_framing.working_type)
        for step, spec in self.on_tensors():
            x = step.write(x, spec, others)
        return x.cast(dtype_named(self.end.dtype))

    @property
    def working_type(self) -> DType:
        """The network's own, unless that is too narrow for values that are not normalized."""
        own = F32 if self.find(ToLevels) else dtype_named(self.inner.dtype)
        if own.itemsize != 2:
            return own
        affine, narrow = self.affine, (self.inner.dtype, "f16", *["u8"] * (not self.is_output))
        fits = all(fits_type(a, own) for a in (affine.scale, affine.shift / affine.scale))
        is_enough = self.outer.dtype in narrow and fits and self.is_linear
        return own if is_enough and not loses_mean(affine, own) else F32

    def __str__(self) -> str:
        """The steps in their order, without the changes of type and layout."""
        order = f" in {self.inner.color} order" if self.inner.color else ""
        said = (f"{step}{order * isinstance(step, Numbers)}" for step in self.steps)
        return ", then ".join(filter(None, said)) or "no change of values"
