"""The geometry that the flags of ``bake`` ask for."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.base.numbers import parse_numbers, shown
from normplugin.base.report import Duty
from normplugin.inputs.fitting import Fitting
from normplugin.inputs.geometry import USUAL_FILTERS, Geometry
from normplugin.pipeline.steps import Resize
from normplugin.pixels.filters import FILTERS

# The way of resizing that each flag needs, or "" for any.
_GOES_WITH = {"filter": "", "size": "", "crop_from": "crop"}
_GOES_WITH |= dict.fromkeys(("pad_value", "align", "stride"), "letterbox")


@dataclass(frozen=True)
class ResizeFlags:
    """Each field is a flag of that name, as it was typed."""

    resize: str | None
    filter: str | None
    size: str | None
    pad_value: str | None
    crop_from: int | None
    align: str | None
    stride: int | None

    def __post_init__(self) -> None:
        check_choice("--resize", self.resize, ("config", *USUAL_FILTERS))
        for key, how in _GOES_WITH.items():
            if getattr(self, key) is not None and (self.resize != how if how else not self.resize):
                needed = f"--resize {how}".strip()
                raise NormpluginError(
                    f"--{key.replace('_', '-')} goes with {needed}; add that, or drop it"
                )

    def geometry(self, config: Path | None, known: Geometry | None) -> Geometry | Fitting | None:
        if self.resize in (None, "config"):
            return self._from_config(config) if self.resize else None
        # The config still knows the filter, and the size where the model leaves it open.
        filters = [step.filter for step in (known or Geometry()).steps if isinstance(step, Resize)]
        return Fitting(
            self.resize,
            _filter(self.filter, filters[0] if filters else USUAL_FILTERS[self.resize]),
            None if self.size is None else _size(self.size),
            None if self.pad_value is None else parse_numbers(self.pad_value, "--pad-value"),
            known.size if known else (None, None),
            self.crop_from,
            self.align or "centre",
            self.stride,
        )

    def overruled(self, known: Geometry | None) -> list[str]:
        flags = [f"--{key}" for key in ("size", "filter") if getattr(self, key) is not None]
        return [Duty(f"{flag} overrules the config.") for flag in flags if known]

    def _from_config(self, config: Path | None) -> Geometry:
        if config is None:
            raise NormpluginError(
                "--resize config needs --config, which may name the model if that holds one; "
                "without a config, use stretch, crop or letterbox"
            )
        steps = (
            replace(s, filter=_filter(self.filter, s.filter)) if isinstance(s, Resize) else s
            for s in Geometry.load(config).steps
        )
        geometry = Geometry(tuple(steps))
        return geometry if self.size is None else geometry.with_size(*_size(self.size))


def of_config(config: Path | None) -> Geometry | None:
    """None if the config has no geometry that we can reproduce."""
    try:
        return Geometry.load(config) if config else None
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
