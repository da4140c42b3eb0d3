"""Shapes and Model Optimizer's per-input lists, as people type them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import BRACKETED, parse_number, parse_numbers, shown, unbracketed
from normplugin.inputs.normalization import Normalization

# The name is lazy and unrestricted: graphs hold names such as "serving/x:0" and "args[0]".
_NAMED_LIST = re.compile(rf"(.*?)({BRACKETED})\s*(?:,\s*|\Z)", re.DOTALL)
_DIMENSION = re.compile(r"[0-9]{1,18}")
# By input name. The key of a shape without a name is None.
Shapes = dict[str | None, tuple[int, ...]]


def parse_shapes(texts: Sequence[str] | None) -> Shapes:
    shapes: Shapes = {}
    for text in texts or ():
        for name, body in _shape_entries(text):
            sizes = [size.strip() for size in re.split("[,xX]", unbracketed(body))]
            if not all(_DIMENSION.fullmatch(size) and int(size) for size in sizes):
                raise NormpluginError(
                    f"--shape: {shown(text)} is not a shape; give positive whole sizes, "
                    "like 1,3,224,224 or NAME=1,3,224,224"
                )
            if (name or None) in shapes:
                which = f"for {shown(name)}" if name else "without a name"
                raise NormpluginError(
                    f"--shape is given twice {which}; give one per input, like NAME=1,3,224,224"
                )
            shapes[name or None] = tuple(map(int, sizes))
    return shapes


def model_optimizer_normalizations(
    input_names: Sequence[str],
    mean_values: str | None,
    scale_values: str | None,
    scale: str | None,
) -> dict[str, Normalization]:
    """``(x - mean_values) / scale_values`` for each input that the flags touch.

    As in Model Optimizer, ``--scale`` divides every input.
    """
    if scale is not None and scale_values is not None:
        raise NormpluginError("--scale and --scale_values both set the divisor; give only one")
    means = _by_input(mean_values, "--mean_values", input_names)
    if scale is None:
        std_flag, stds = "--scale_values", _by_input(scale_values, "--scale_values", input_names)
    else:
        std_flag, stds = "--scale", dict.fromkeys(input_names, (parse_number(scale, "--scale"),))

    normalizations = {}
    for name in input_names:
        given = {"--mean_values": means, std_flag: stds}
        if origin := " and ".join(flag for flag, values in given.items() if name in values):
            try:
                mean, std = means.get(name, 0), stds.get(name, 1)
                normalizations[name] = Normalization(mean, std, 1, origin=origin)
            except NormpluginError as error:
                raise NormpluginError(f"{origin} for input {name!r}: {error}") from None
    return normalizations


def _by_input(text: str | None, flag: str, inputs: Sequence[str]) -> dict[str, tuple[float, ...]]:
    if text is None:
        return {}
    entries = _named_lists(text) if re.search(r"[][()]", text) else [("", text)]
    names = [name for name, _ in entries]
    valid = ", ".join(map(repr, inputs))
    if not entries:
        raise NormpluginError(
            f"{flag}: cannot read {shown(text)}; write it like [1,2,3] or data[1,2,3],info[4]"
        )
    if not any(names):
        if len(entries) != len(inputs):
            raise NormpluginError(
                f"{flag} needs one list for each input ({valid}) but has {len(entries)}; "
                "name the inputs that you mean, like NAME[1,2,3]"
            )
        names = list(inputs)
    elif not all(names):
        raise NormpluginError(f"{flag} mixes named and unnamed lists; name all of them or none")

    values: dict[str, tuple[float, ...]] = {}
    for name, (_, body) in zip(names, entries, strict=True):
        if name not in inputs:
            raise NormpluginError(f"{flag}: unknown input {shown(name)}; use one of: {valid}")
        if name in values:
            raise NormpluginError(f"{flag} names input {name!r} twice; keep one list")
        values[name] = parse_numbers(body, flag)
    return values


def _named_lists(text: str) -> list[tuple[str, str]]:
    """Split ``a[1,2],b(3)`` into names and lists; empty if the text has another form."""
    entries, position = [], 0
    while position < len(text):
        if not (match := _NAMED_LIST.match(text, position)):
            return []
        entries.append((match[1].strip(), match[2]))
        position = match.end()
    return entries


def _shape_entries(text: str) -> list[tuple[str, str]]:
    if lists := _named_lists(text):
        return [(name.removesuffix("=").strip(), body) for name, body in lists]
    name, _, body = text.rpartition("=")
    return [(name.strip(), body)]
