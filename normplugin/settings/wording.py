"""Checks and comments that the targets share."""

from __future__ import annotations

from collections.abc import Iterable

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.ranges import are_for_fractions
from normplugin.settings.inputs import Inputs, InputSettings, normalized, tidy


def refuse(reason: str) -> NormpluginError:
    return NormpluginError(f"{reason}; choose another --format (json fits every model)")


def only(inputs: Inputs) -> InputSettings:
    first, *more = normalized(inputs).values()
    if more:
        raise refuse(f"it describes one input, and {1 + len(more)} are normalized")
    return first


def check_image(each: InputSettings, channels: tuple[int, ...] = (1, 3, 4)) -> None:
    """Refuse what a target that prepares camera frames cannot produce."""
    if each.rank not in (None, 4) or each.axis not in (None, 1, -1):
        raise refuse("it needs an image input in NCHW or NHWC layout")
    if len(each.mean) not in channels:
        counts = f"{joined(channels[:-1], ', ')} or {channels[-1]}"
        raise refuse(f"it takes images of {counts} channels, and this input has {len(each.mean)}")


def one_scale(each: InputSettings) -> float:
    """The multiplier that serves every channel."""
    if len(set(each.std)) > 1:
        raise refuse("it takes one scale, and the channels' stds differ")
    return tidy([1 / each.std[0]])[0]


def range_notes(each: InputSettings) -> list[str]:
    """Warn that numbers made for 0..1 input do not fit the pixels that a target reads."""
    if are_for_fractions(each.mean, each.std) and each.fed.dtype != "u8":
        return ["These numbers look made for input in 0..1, so pixels need dividing by 255 first."]
    return []


def notes(each: InputSettings, *, color: bool = True) -> list[str]:
    """What the numbers cannot say. ``color=False`` is for targets that set the order."""
    lines = range_notes(each)
    if each.color is None and each.swap:
        lines.append("The former model reversed the channels: feed them in the opposite order.")
    elif each.color is None and len(each.mean) == 3:
        lines.append("The colour order is unknown: keep the one that the former model took.")
    elif each.color and color:
        lines.append(f"Feed {each.color.upper()} pixels.")
    if each.color is None and len(each.mean) == 1 and each.channels is None:
        lines.append("If the input has several channels, repeat each value once per channel.")
    return lines


def commented(lines: Iterable[str], mark: str = "#") -> list[str]:
    return [f"{mark} {line}" for line in lines]


def joined(values: Iterable[float], separator: str) -> str:
    return separator.join(map(repr, values))
