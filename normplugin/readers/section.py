"""Typed access to a config's keys, and the wording of where values came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import parse_number, parse_numbers
from normplugin.pixels.sizes import LARGEST

DEFAULT = "the library's default"
TYPE_THEM = "give the numbers with --mean, --std and --rescale"

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Section:
    """A mapping in a config. A key set to null counts as missing, except to ``switch``."""

    data: dict[Any, Any]
    name: str = ""

    @classmethod
    def of(cls, value: object, name: str = "") -> Section:
        """The value if it is a mapping, else an empty section."""
        return cls(value if isinstance(value, dict) else {}, name)

    def __contains__(self, key: str) -> bool:
        return self.data.get(key) is not None

    def at(self, *keys: str) -> Section:
        section = self
        for key in keys:
            section = Section.of(section.data.get(key), section.label(key))
        return section

    def entries(self, key: str) -> list[Any]:
        value = self.data.get(key)
        return value if isinstance(value, list) else []

    def label(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def source(self, key: str, otherwise: str = DEFAULT) -> str:
        return self.label(key) if key in self else otherwise

    def text(self, key: str, default: str = "") -> str:
        value = self.data[key] if key in self else default
        if not isinstance(value, str):
            raise NormpluginError(f"{self.label(key)} is not a word; correct it")
        return value.strip()

    def choice(self, key: str, default: str, *others: str) -> str:
        value = self.text(key, default).lower()
        if value not in (default, *others):
            valid = ", ".join((default, *others))
            raise NormpluginError(f"{self.label(key)} is {value[:40]!r}; use one of: {valid}")
        return value

    def flag(self, key: str, default: bool) -> bool:
        value = self.data[key] if key in self else default
        truth = _TRUTH.get(self._spelled(value, key).strip().lower())
        if truth is None:
            raise NormpluginError(f"{self.label(key)} is neither true nor false; correct it")
        return truth

    def switch(self, key: str, default: bool = False) -> bool:
        """A flag of transformers, where null turns a step off."""
        return self.flag(key, default and key not in self.data)

    def number(self, key: str, default: float) -> float:
        if key not in self:
            return default
        return parse_number(self._spelled(self.data[key], key), self.label(key))

    def numbers(self, key: str, default: Sequence[float] | None = None) -> tuple[float, ...]:
        """A list of numbers, or a bare one. Without a default the key is required."""
        label, value = self.label(key), self.data.get(key)
        if value is None and default is not None:
            return tuple(default)
        if value is None or value == []:
            raise NormpluginError(f"{label} is missing or empty; add it, or {TYPE_THEM}")
        if isinstance(value, list):
            return tuple(parse_number(self._spelled(item, key), label) for item in value)
        text = self._spelled(value, key)
        if "," in text and not text.lstrip().startswith(("[", "(")):
            # "0,5" may be one number or two.
            raise NormpluginError(f"{label} is ambiguous; write a list like [0.5, 0.5, 0.5]")
        return parse_numbers(text, label)

    def fraction(self, key: str, default: float) -> float:
        """A number to divide by."""
        value = self.number(key, default)
        if value < 1 / LARGEST:
            raise NormpluginError(f"{self.label(key)} must be above 0; correct it")
        return value

    def whole(self, key: str, default: int | None = None) -> int:
        """A size in pixels. Without a default the key is required."""
        return default if default and key not in self else self.wholes(key, 1)[0]

    def pair(self, key: str, default: tuple[int, int] | None = None) -> tuple[int, int]:
        """Two sizes in the file's order, or one that serves for both."""
        if default and key not in self:
            return default
        sizes = self.wholes(key, 2, 1)
        return sizes[0], sizes[-1]

    def wholes(self, key: str, *counts: int) -> tuple[int, ...]:
        values = self.numbers(key) if key in self and self.data[key] != [] else ()
        if len(values) not in counts or not all(v % 1 == 0 and 1 <= v <= LARGEST for v in values):
            raise NormpluginError(
                f"{self.label(key)} must hold {counts[0]} whole number(s) from 1 to {LARGEST}; "
                "correct it"
            )
        return tuple(map(int, values))

    def channels(self, count: float, key: str) -> int:
        """A channel count read from the key, checked so that it can size a list."""
        if count not in range(1, 4097):
            raise NormpluginError(f"{self.label(key)} gives no channel count; correct it")
        return int(count)

    def _spelled(self, value: object, key: str) -> str:
        # Quoted and unquoted values take one route, so they cannot differ.
        if isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 10**300):
            return str(value)
        raise NormpluginError(f"{self.label(key)} holds a value of the wrong kind; correct it")


def origin(kind: str, **sources: str) -> str:
    """``(timm): mean from a, std from b, rescale/color from c``."""
    names_by_source: dict[str, list[str]] = {}
    for name, source in sources.items():
        names_by_source.setdefault(source, []).append(name)
    parts = (f"{'/'.join(names)} from {source}" for source, names in names_by_source.items())
    return f"({kind}): {', '.join(parts)}"


def color_of(channels: int, order: str = "rgb") -> str | None:
    return {1: "gray", 3: order}.get(channels)
