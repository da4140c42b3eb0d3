"""The geometry that the flags of ``bake`` ask for."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.base.numbers import parse_numbers, shown
from normplugin.inputs.geometry import USUAL_FILTERS, Fitting, Geometry
from normplugin.pipeline.steps import Resize
from normplugin.pixels.filters import FILTERS


def geometry(
    how: str | None, config: Path | None, filter: str | None, size: str | None, pad: str | None
) -> Geometry | Fitting | None:
    check_choice("--resize", how, ("config", *USUAL_FILTERS))
    if pad is not None and how != "letterbox":
        raise NormpluginError("--pad-value goes with --resize letterbox; add that, or drop it")
    if size is not None and how not in USUAL_FILTERS:
        raise NormpluginError("--size goes with --resize stretch, crop or letterbox; add one")
    if how is None:
        if filter is not None:
            raise NormpluginError("--filter goes with --resize; add that, or drop it")
        return None
    if how == "config":
        if config is None:
            raise NormpluginError(
                "--resize config needs --config, which may name the model if that holds one; "
                "without a config, use stretch, crop or letterbox"
            )
        steps = Geometry.load(config).steps
        return Geometry(
            tuple(
                replace(step, filter=_filter(filter, step.filter))
                if isinstance(step, Resize)
                else step
                for step in steps
            )
        )
    # The config still knows the filter, and the size where the model leaves it open.
    known = of_config(config) if config else None
    filters = [step.filter for step in (known.steps if known else ()) if isinstance(step, Resize)]
    return Fitting(
        how,
        _filter(filter, filters[0] if filters else USUAL_FILTERS[how]),
        None if size is None else _size(size),
        None if pad is None else parse_numbers(pad, "--pad-value"),
        known.size if known else (None, None),
    )


def of_config(config: Path) -> Geometry | None:
    """None if the config has no geometry that we can reproduce."""
    try:
        return Geometry.load(config)
    except NormpluginError:
        return None


def _filter(given: str | None, usual: str) -> str:
    """A kernel's name alone, such as bicubic, keeps the library of the ``usual`` filter."""
    library = usual.partition("-")[0]
    name = f"{library}-{given}" if f"{library}-{given}" in FILTERS else given
    check_choice("--filter", name, FILTERS)
    return name or usual


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,9})(?:[xX]([0-9]{1,9}))?", text.strip())):
        raise NormpluginError(f"--size: {shown(text)} is not a size; write it like 640x480 or 224")
    return int(match[2] or match[1]), int(match[1])
