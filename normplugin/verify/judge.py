"""Decides, from arrays alone, what one sample shows about one output.

Past the tolerance, the original itself must account for the difference. In this order:

1. It agrees once its arithmetic runs in float64, as a norm may have lost digits.
2. It agrees as the other model's runtime optimizes it, which is what the user had before.
3. Those two checks, or inputs a rounding away, move it by a quarter as much, up to the ceiling.
4. Rounding moves it past the ceiling, so the sample is left out. The outputs still differ if they
   lie 16 times as far apart, in the worst entry or over all entries together.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from normplugin.graph.tensors import F32, is_float, precision
from normplugin.verify.distance import difference, entries, in_bulk

# A rewrite may move an output this many times as far as rounding moves the original's.
_SLACK = 4


class Status(StrEnum):
    MATCH = "match"
    DIFFER = "differ"
    NOT_VERIFIED = "not verified"


@dataclass(frozen=True)
class Limits:
    """``ceiling`` bounds what the original's own noise can add to ``tolerance``.

    To count as responding, an output must move with its input by more than ``response``, and
    by more than ``margin`` times the difference between the models.
    """

    tolerance: float
    ceiling: float
    response: float
    margin: float = 10


@dataclass(frozen=True)
class Evidence:
    """One output on one sample. All but ``actual*`` is the original's; None if not computed."""

    expected: Any
    actual: Any
    again: Any = None
    # On a sample with other contents, from the original and from the other model.
    varied: Any = None
    actual_varied: Any = None
    # As the rewritten model's runtime computes it.
    on_target: Any = None
    # With its arithmetic in float64.
    exact: Any = None
    # On the sample itself, and then on samples a rounding away.
    nudged: Sequence[Any] = ()
    # An earlier sample has shown that the output responds to the input.
    responds: bool = False
    # The model does not fix the output's sizes, so chance may set them.
    has_free_sizes: bool = False


@dataclass(frozen=True)
class Finding:
    """``difference`` is None where no values could be compared."""

    status: Status
    difference: float | None
    allowed: float
    reason: str = ""


def judge(evidence: Evidence, limits: Limits) -> Finding:
    """Agreement is a match only where a wrong model would have shown."""
    finding = _agreement(evidence, limits)
    if (
        finding.status is Status.MATCH
        and not evidence.responds
        and (doubt := _doubt(evidence, limits, finding.allowed))
    ):
        return Finding(Status.NOT_VERIFIED, finding.difference, finding.allowed, doubt)
    return finding


def _agreement(evidence: Evidence, limits: Limits) -> Finding:
    want, got, tolerance = evidence.expected, evidence.actual, limits.tolerance
    found = difference(want, got)

    def moved(other: Any) -> float:
        return 0.0 if other is None else difference(want, other)

    if not _has_number(want) and np.isfinite(found):
        return Finding(Status.NOT_VERIFIED, None, tolerance, "it holds no finite number")
    chance = moved(evidence.again)
    # Two runs of a voice can be equally long, though the next is not.
    by_chance = chance == np.inf or (evidence.has_free_sizes and _differ_in_size(want, got))
    if chance > limits.response and (found < np.inf or by_chance):
        return Finding(Status.NOT_VERIFIED, None, tolerance, "it is random")
    if found <= tolerance:
        return Finding(Status.MATCH, found, tolerance)
    for referee, reason in (
        (evidence.exact, "compared with the original in float64, as its own result is less exact"),
        (evidence.on_target, "compared with the original as this runtime optimizes it"),
    ):
        if _has_number(referee) and (distance := difference(referee, got)) <= tolerance:
            return Finding(Status.MATCH, distance, tolerance, reason)
    noise = _noise(evidence, difference)
    # Such noise has a long tail. It seldom reaches the bulk of the entries, as a fault does.
    if (
        noise > limits.ceiling > tolerance
        and found <= _SLACK * noise
        and in_bulk(want, got) <= max(limits.ceiling, _SLACK * _noise(evidence, in_bulk))
    ):
        return Finding(Status.NOT_VERIFIED, None, tolerance, "rounding alone upsets it")
    # A runtime that gets the original plainly wrong says nothing about noise.
    drift = _SLACK * there if (there := moved(evidence.on_target)) <= limits.ceiling else 0
    allowed = min(max(tolerance, noise, drift), limits.ceiling)
    if found <= allowed:
        return Finding(Status.MATCH, found, allowed, "rounding moves the original as much")
    if there > limits.ceiling > tolerance and found < np.inf:
        mine, its = in_bulk(want, got), in_bulk(want, evidence.on_target)
        if its / _SLACK < mine < its * _SLACK:
            reason = "this runtime changes the original's result as much"
            return Finding(Status.NOT_VERIFIED, None, tolerance, reason)
    return Finding(Status.DIFFER, found, allowed, _mismatch(want, got))


def _noise(evidence: Evidence, measure: Callable[[Any, Any], float]) -> float:
    """How far rounding may move the output, going by how far it moves the original's."""
    want = evidence.expected
    nudges = [measure(evidence.nudged[0], other) for other in evidence.nudged[1:]]
    error = 0.0 if evidence.exact is None else measure(want, evidence.exact)
    return _SLACK * max(_saturation(want), error if error < np.inf else 0, *nudges)


def _doubt(evidence: Evidence, limits: Limits, allowed: float) -> str:
    """Why agreeing on this sample proves nothing, if it does not."""
    want, got = evidence.expected, evidence.actual
    response = 0.0 if evidence.varied is None else _response(want, evidence.varied)
    if response <= max(limits.response, 100 * _saturation(want)) or not entries(want).any():
        return "it is constant or saturated"
    if _finite(got) > _finite(want):
        return "the original is not finite where the other model is"
    exact = evidence.exact if _has_number(evidence.exact) else want
    if response <= limits.margin * min(difference(want, got), difference(exact, got)):
        return "it responds to the input little more than the models differ"
    # Two models can agree where both are saturated, and nowhere else.
    if difference(evidence.varied, evidence.actual_varied) > _SLACK * max(
        allowed, difference(want, got)
    ):
        return "the models respond differently to a change of the sample"
    return ""


def _response(output: Any, other: Any) -> float:
    """A NaN is no response, but another number of detections is."""
    mine, theirs = entries(output), entries(other)
    if mine.shape != theirs.shape:
        return 1.0
    if is_float(mine.dtype):
        theirs = np.where(np.isfinite(mine) & np.isfinite(theirs), theirs, mine)
    return difference(mine, theirs)


def _saturation(output: Any) -> float:
    """Runtimes compute a probability to within a rounding of 1, however small it is."""
    values = entries(output)
    if not is_float(values.dtype) or not ((values >= 0) & (values <= 1)).all():
        return 0.0
    return precision(F32) / (float(values.max(initial=0)) or 1)


def _finite(output: Any) -> int:
    values = entries(output)
    return int(np.isfinite(values).sum()) if is_float(values.dtype) else values.size


def _has_number(output: Any) -> bool:
    return output is not None and _finite(output) > 0


def _differ_in_size(want: Any, got: Any) -> bool:
    mine, theirs = entries(want), entries(got)
    return (mine.dtype, mine.ndim) == (theirs.dtype, theirs.ndim) and mine.size != theirs.size


def _mismatch(want: Any, got: Any) -> str:
    if not (isinstance(want, np.ndarray) and isinstance(got, np.ndarray)):
        return ""
    if want.shape != got.shape or want.dtype != got.dtype:
        return f"it is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
    return "it has a new NaN or infinity" if _finite(got) < _finite(want) else ""
