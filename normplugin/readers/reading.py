"""What a reader finds in a config, as plain data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import normalization_numbers
from normplugin.pipeline.steps import Clamp, Pad, Spatial, ZScore

Steps = tuple[Spatial, ...]


@dataclass(frozen=True)
class Reading:
    """``y = (x * rescale - mean) / std``, and the resizing, cropping and padding around it.

    ``geometry`` is a function, so that what it refuses stops only those who ask for it.
    ``before`` acts on what is fed, and ``after`` on the normalized values. ``is_sound`` says that
    the numbers are for samples in -1..1. ``duties`` are sentences on what remains for the user.
    """

    mean: Sequence[float]
    std: Sequence[float]
    rescale: float | None
    color: str | None
    origin: str = field(compare=False)
    geometry: Callable[[], Steps] = field(default=tuple, compare=False)
    before: tuple[Clamp, ...] = ()
    after: tuple[ZScore | Clamp, ...] = ()
    is_sound: bool = False
    channel_axis: int | None = None
    duties: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        mean, std, rescale = normalization_numbers(self.mean, self.std, self.rescale, self.color)
        vars(self).update(mean=mean, std=std, rescale=rescale)

    def steps(self) -> Steps:
        """The geometry. A pad value that no pixel holds, such as 127.5, is applied normalized."""
        steps = list(self.geometry())
        for index, step in enumerate(steps):
            if not isinstance(step, Pad) or step.normalized:
                continue
            if all(value % 1 == 0 and 0 <= value <= 255 for value in step.value):
                continue
            if not all(isinstance(later, Pad) and later.normalized for later in steps[index + 1 :]):
                raise NormpluginError(
                    f"it pads with {step.value[0]:g} before other steps, and no pixel holds that "
                    "value; use a whole number from 0 to 255"
                )
            values = (np.multiply(step.value, self.rescale or 1) - self.mean) / np.array(self.std)
            steps[index] = replace(step, value=tuple(values.tolist()), normalized=True)
        return tuple(steps)


# Our own JSON may describe several inputs, by name.
Found = Reading | dict[str, Reading]
