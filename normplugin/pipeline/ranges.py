"""The one place that tells a picture's range, which no type but uint8 gives away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import Clamp, Numbers, Step

# Below this, a mean and std are too small for pixels in 0..255.
_LEAST_IN_LEVELS = 20


def is_picture(spec: Spec, steps: Sequence[Step] = ()) -> bool:
    """Bytes and small numbers alone may as well be a table or a sound."""
    count = spec.channels or max((step.channels for step in steps), default=1)
    has_planes = spec.rank in (4, 5) or (spec.rank == 3 and count == 3 and spec.axis != 1)
    return bool(spec.color or (has_planes and count in (1, 3, 4)))


def are_for_fractions(mean: Sequence[float], std: Sequence[float]) -> bool:
    """Whether these numbers, with no rescale before them, look made for values in 0..1."""
    return max(map(abs, (*mean, *std))) <= 1 and (any(mean) or set(std) != {1})


def with_range(spec: Spec, steps: Sequence[Step], is_framed: bool = False) -> Spec:
    """The range follows from the numbers in the caller's units, and not from their spelling.

    Floats of one channel are never rounded, as depths and scans have such numbers too.
    """
    if not (is_framed or is_picture(spec, steps)) or spec.dtype.endswith("int16"):
        return spec
    if spec.dtype == "u8":
        return replace(spec, white=255, levels=True)
    numbers = next((step for step in steps if isinstance(step, Numbers)), None)
    if numbers is None or numbers.is_idle(spec):
        return spec
    if not (is_framed or spec.color) and _may_be_measurements(spec, steps):
        return spec
    top = np.abs(numbers.plain).max()
    if are_for_fractions(*numbers.plain.tolist()):
        return replace(spec, white=1)
    in_levels = _LEAST_IN_LEVELS <= top < 256 and numbers.plain.min() >= 0
    has_colours = bool(spec.format and spec.format.order != "gray") or spec.channels == 3
    if in_levels and has_colours:
        return replace(spec, white=255, levels=True)
    says_so = abs((numbers.rescale or 1) * 255 - 1) < 1e-3
    return replace(spec, white=255) if says_so or (in_levels and top > 127) else spec


def _may_be_measurements(spec: Spec, steps: Sequence[Step]) -> bool:
    """Sequences of three sensors, volumes, and what is clipped beyond any pixel's range."""
    is_sequence = spec.rank == 3 and spec.axis == 2 and spec.size(0) in (None, 1)
    is_volume = spec.rank == 5 and spec.channels != 3
    clip = steps[0] if isinstance(steps[0], Clamp) else None
    return is_sequence or is_volume or bool(clip and (min(clip.low) < 0 or max(clip.high) > 255))
