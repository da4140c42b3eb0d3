"""The normalizations that the flags of ``bake`` ask for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.base.numbers import parse_number, parse_numbers, shown
from normplugin.base.report import Duty
from normplugin.inputs.normalization import Normalization

ByPort = Normalization | dict[str, Normalization]


def typed(prefix: str = "--", **texts: str | None) -> dict[str, Any]:
    """The fields of a Normalization, from the flags that are named after them."""
    fields: dict[str, Any] = {}
    for key, text in texts.items():
        flag = prefix + key.replace("_", "-")
        if text is None:
            continue
        fields[key] = (parse_number if key in ("rescale", "epsilon") else parse_numbers)(text, flag)
        if key.startswith("clip") and len(fields[key]) != 2:
            raise NormpluginError(f"{flag}: {shown(text)} is not two bounds; write it like -10,10")
        if key == "standardize":
            fields[key] = [int(axis) if axis % 1 == 0 else axis for axis in fields[key]]
    return fields


def preset(name: str | None) -> Normalization:
    return Normalization() if name is None else Normalization.preset(name)


def for_ports(
    found: ByPort, names: Sequence[str] | None, fields: Mapping[str, Any], color: str | None = None
) -> tuple[ByPort, list[str]]:
    """With the typed ``fields`` in place of those that were found, and notes that say so."""
    by_name = found if isinstance(found, dict) else dict.fromkeys(names or [""], found)
    chosen = {name: each for name, each in by_name.items() if not names or name in names}
    notes = dict.fromkeys(
        Duty(f"--{key.replace('_', '-')} overrules the value from the preset or config.")
        for each in chosen.values()
        for key in fields
        if each.origin and getattr(each, key) is not None
    )
    chosen = {name: _labelled(_with(each, fields), color) for name, each in chosen.items()}
    return chosen if names or isinstance(found, dict) else chosen[""], list(notes)


def _with(numbers: Normalization, fields: Mapping[str, Any]) -> Normalization:
    """A typed rescale is the whole of it, so no scale for sound comes on top."""
    is_sound = numbers._hints.is_sound and "rescale" not in fields
    return replace(numbers, **fields, _hints=replace(numbers._hints, is_sound=is_sound))


def _labelled(numbers: Normalization, color: str | None) -> Normalization:
    check_choice("--model-color", color, ("rgb", "bgr", "gray"))
    if color and numbers.color not in (None, color):
        raise NormpluginError(
            f"--model-color {color} contradicts {numbers.origin}, which is {numbers.color}; "
            "drop the flag, or type the numbers with --mean and --std"
        )
    return replace(numbers, color=color) if color else numbers
