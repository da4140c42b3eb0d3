"""Joins a chain of steps that scale and shift into one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import normalization_numbers


@dataclass(frozen=True)
class Scaling:
    """``(x * rescale - mean) / std``."""

    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    rescale: float = 1

    def then(self, mean: ArrayLike = 0, std: ArrayLike = 1, rescale: float = 1) -> Scaling:
        """Followed by another such step."""
        mean, std, _ = normalization_numbers(mean, std, rescale, None)
        if len({len(self.mean), len(mean)} - {1}) > 1:
            raise NormpluginError(
                f"one step has {len(self.mean)} values and the next has {len(mean)}; correct them"
            )
        means = np.multiply(self.mean, rescale) + np.multiply(mean, self.std)
        stds = np.multiply(self.std, std)
        return Scaling(tuple(means.tolist()), tuple(stds.tolist()), self.rescale * rescale)
