"""What the steps that change an image's size have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self, cast

from normplugin.graph.tensors import Array
from normplugin.pipeline.steps.base import FrameStep
from normplugin.pixels.sizes import RULES, Size, SizeRule, Sizes


@dataclass(frozen=True)
class Spatial(FrameStep):
    size: SizeRule

    @abstractmethod
    def sizes(self, height: Size, width: Size) -> Sizes: ...

    @abstractmethod
    def apply(self, image: Array) -> Array:
        """The step in NumPy, on [..., height, width, channels]."""

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"size": {"rule": type(self.size).__name__, **asdict(self.size)}}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        size = dict(entry["size"])
        return super().from_json({**entry, "size": RULES[size.pop("rule")](**size)})


def ints(sizes: Sizes) -> tuple[int, int]:
    """A formula that was given ints gives ints."""
    return cast("tuple[int, int]", sizes)


def sizes_after(steps: Iterable[Spatial], height: int, width: int) -> tuple[int, int]:
    for step in steps:
        height, width = ints(step.sizes(height, width))
    return height, width


def fixed_sizes(steps: Sequence[Spatial]) -> tuple[int | None, int | None]:
    """The result's height and width, each where it is the same for every frame."""
    sides = (8, 61, 224, 333, 1080, 1921, 8192)
    results = [sizes_after(steps, height, width) for height in sides for width in sides]
    heights, widths = (set(sizes) for sizes in zip(*results, strict=True))
    return heights.pop() if len(heights) == 1 else None, widths.pop() if len(widths) == 1 else None
