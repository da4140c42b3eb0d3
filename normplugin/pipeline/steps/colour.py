"""Turns what a camera gives into the colours of a network."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from normplugin.base.errors import check_choice
from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array
from normplugin.graph.terms import Term
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps.base import FrameStep, TensorStep
from normplugin.pixels.colours import FORMATS, MATRICES, USUAL_MATRIX


@dataclass(frozen=True)
class ConvertColour(FrameStep):
    """Decodes YUV by the matrix ``yuv``, drops alpha, or converts to or from gray."""

    name = "convert_color"
    source: str
    target: str
    yuv: str = USUAL_MATRIX

    def __post_init__(self) -> None:
        check_choice("color", str(self.source), FORMATS)
        check_choice("color", str(self.target), ("rgb", "bgr", "gray"))
        check_choice("yuv", str(self.yuv), MATRICES)

    @classmethod
    def between(cls, fed: str, network: str, yuv: str | None) -> Self:
        """Red and blue keep their order here, as a swap is free in the first layer."""
        own = FORMATS[fed].order
        return cls(fed, network if "gray" in (own, network) else own, yuv or USUAL_MATRIX)

    def gives(self, spec: Spec) -> Spec:
        return replace(spec, color=self.target)

    def is_idle(self, spec: Spec) -> bool:
        return self.source == self.target

    def __str__(self) -> str:
        source = FORMATS[self.source]
        parts = [f"decode {self.source.upper()} ({self.yuv})"] * source.is_yuv
        parts += ["drop the alpha channel"] * (source.depth == 4)
        if source.order != self.target:
            parts.append(
                "convert to gray" if self.target == "gray" else "repeat gray in 3 channels"
            )
        return " and ".join(parts)


@dataclass(frozen=True)
class SwapChannels(TensorStep):
    """Exchanges red and blue."""

    name = "swap"

    @property
    def channels(self) -> int:
        return 3

    def gives(self, spec: Spec) -> Spec:
        return replace(spec, color=spec.color and spec.color[::-1])

    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        return np.flip(x, spec.axis_from_end)

    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        return x.apply(ops.Flip(spec.axis_from_end, 3))

    def inverse(self, spec: Spec) -> Self:
        return self

    def source_of(self, y: Value, spec: Spec) -> Value | None:
        flip = y.produced_by(ops.Flip)
        return flip.input if flip and flip.op.axis == spec.axis_from_end else None

    def __str__(self) -> str:
        return "reverse the channels"
