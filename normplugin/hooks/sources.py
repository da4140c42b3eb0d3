"""Tells a model by its content and that of its data files, without parsing it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from normplugin.hooks.cache import Cache
from normplugin.hooks.keys import content_in, key_of, stamp_of

# How ONNX stores {"location": name}: the key, and then the name after its length.
_KEY = b"\x0a\x08location\x12"
# Metadata are stored alike, but only a tensor's external data have this tag before their length.
_OF_A_TENSOR = rb"(?s)\x6a[\x80-\xff]?.\Z"


class Source:
    """A model's file or bytes. With the cache off nothing is read, and all contents are empty."""

    def __init__(self, cache: Cache, model: Path | bytes, data_files: Sequence[Path] = ()) -> None:
        self._cache, self._model, self.data_files = cache, model, list(data_files)
        self.own_content = self._content(model)
        self._data_content = [self._content(file) for file in data_files]
        self._strays: list[list[int]] = []

    @classmethod
    def of_onnx(cls, cache: Cache, model: Path | bytes, folder: str = "") -> Source:
        """Its data files lie in ``folder``, or else beside it, or else in the working folder."""
        source = cls(cache, model)
        if not cache.limit:
            return source
        key = key_of(_KEY, _OF_A_TENSOR, source.own_content)
        locations = cache.remembered(key, lambda: {"files": _locations(model)})["files"]
        if isinstance(model, bytes) or folder:
            homes = [Path(folder).resolve()]
        else:
            homes = [model.parent.resolve(), model.resolve().parent]
        for file in (homes[0] / location for location in locations):
            if not os.path.isfile(file):  # noqa: PTH113 (pathlib raises for a long name)
                continue
            if any(map(file.resolve().is_relative_to, homes)):
                source.data_files.append(file)
                source._data_content.append(source._content(file))
            else:  # The runtimes refuse such a file, so it is not read.
                source._strays.append(stamp_of(file))
        return source

    @property
    def content(self) -> str:
        names = [file.name for file in self.data_files]
        return key_of(self.own_content, names, self._data_content, self._strays)

    @property
    def size(self) -> int:
        own = len(self._model) if isinstance(self._model, bytes) else self._model.stat().st_size
        return own + sum(file.stat().st_size for file in self.data_files)

    def is_current(self) -> bool:
        """False if a file changed meanwhile: a result must then not be stored under this key."""
        now = map(self._content, [self._model, *self.data_files])
        return [self.own_content, *self._data_content] == list(now)

    def _content(self, data: Path | bytes) -> str:
        if not self._cache.limit:
            return ""
        return content_in(data) if isinstance(data, bytes) else self._cache.content(data)


def _locations(model: Path | bytes) -> list[str]:
    import mmap

    if isinstance(model, bytes):
        return _search(model)
    if not model.stat().st_size:
        return []
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _search(data)


def _search(data: Any) -> list[str]:
    """Weights could spell a location too. Finding too many does no harm."""
    found, at = set(), 0
    while (at := data.find(_KEY, at + 1)) > 0:
        if re.search(_OF_A_TENSOR, data[max(at - 3, 0) : at]):
            low, high = data[(start := at + len(_KEY)) : start + 2].ljust(2)
            start, length = (start + 1, low) if low < 128 else (start + 2, low - 128 + 128 * high)
            found.add(data[start : start + length].decode(errors="surrogateescape"))
    return sorted(found)
