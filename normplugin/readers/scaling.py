"""Joins a chain of steps that scale, shift and clip into one clip and one normalization."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import normalization_numbers
from normplugin.pipeline.steps import Clamp
from normplugin.readers.reading import Reading

# As a bound, this clips nothing.
UNBOUNDED = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Scaling:
    """``(clip(x, low, high) * rescale - mean) / std``.

    A clip is moved to the front, so that the rest can fold into the first layer.
    """

    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    rescale: float = 1
    low: tuple[float, ...] = (-UNBOUNDED,)
    high: tuple[float, ...] = (UNBOUNDED,)

    def then(self, mean: ArrayLike = 0, std: ArrayLike = 1, rescale: float = 1) -> Scaling:
        """Followed by another normalization."""
        mean, std, _ = normalization_numbers(mean, std, rescale, None)
        if len({len(self.mean), len(mean)} - {1}) > 1:
            raise NormpluginError(
                f"one step has {len(self.mean)} values and the next has {len(mean)}; correct them"
            )
        means = np.multiply(self.mean, rescale) + np.multiply(mean, self.std)
        stds = np.multiply(self.std, std)
        return replace(self, mean=_plain(means), std=_plain(stds), rescale=self.rescale * rescale)

    def clipped(self, low: float = -np.inf, high: float = np.inf) -> Scaling:
        """Followed by a clip."""
        ends = np.sort((np.outer([low, high], self.std) + self.mean) / self.rescale, axis=0)
        lows, highs = (_plain(np.clip(former, *ends)) for former in (self.low, self.high))
        return replace(self, low=lows, high=highs)

    def reading(self, color: str | None, origin: str, **more: Any) -> Reading:
        clips = max(self.low) > -UNBOUNDED or min(self.high) < UNBOUNDED
        before = (Clamp(self.low, self.high),) if clips else ()
        return Reading(self.mean, self.std, self.rescale, color, origin, before=before, **more)


def _plain(values: Any) -> tuple[float, ...]:
    return tuple(values.tolist())
