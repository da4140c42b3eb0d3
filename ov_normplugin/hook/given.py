"""A model as the caller names it: a path, text or bytes with their weights, or an ``ov.Model``."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import openvino as ov

from normplugin.hooks.cache import Cache
from normplugin.hooks.sources import Source
from ov_normplugin.hook import contents


class GivenModel:
    """``read`` is the Core's own ``read_model``, which is called once at most."""

    def __init__(
        self, read: Callable[..., Any], model: Any, weights: Any, config: Any = None
    ) -> None:
        self.model, self._weights, self._read, self._config = model, weights, read, config
        self.is_loaded = hasattr(model, "get_ordered_ops")
        # A string that comes with weights in memory is the model's text.
        is_file = _is_path(model) and (weights is None or _is_path(weights))
        self.path = Path(model) if is_file else None
        self._loaded: Any = None

    @property
    def is_link(self) -> bool:
        return self.path is not None and os.path.islink(self.path)  # noqa: PTH114 (never raises)

    def load(self) -> Any:
        if self.is_loaded:
            return self.model if isinstance(self.model, ov.Model) else ov.Model(self.model)
        if self._loaded is None:
            self._loaded = self._read_with(self._read, self._config)
        return self._loaded

    def files(self, cache: Cache) -> Source | None:
        """For the formats whose files are known. Others are told by what they hold."""
        if not cache.limit or self.path is None:
            return None
        if self.path.suffix == ".onnx" and self._weights is None:
            return Source.of_onnx(cache, self.path)
        if self.path.suffix == ".xml":
            return Source(cache, self.path, [Path(self._weights or self.path.with_suffix(".bin"))])
        return None

    def reads_alike_anywhere(self) -> bool:
        """A ``Core`` cannot be asked for its extensions, which may decide what a file means."""
        from ov_normplugin.storage import own_core

        try:
            plain = self._read_with(own_core().read_model)
        except Exception:
            return False
        return contents.outline(plain) == contents.outline(self.load())

    def _read_with(self, read: Callable[..., Any], config: Any = None) -> Any:
        try:
            return read(self.model, self._weights, config)
        except RuntimeError:
            from ov_normplugin.storage import read_through_copy

            if not self.is_link or (copy := read_through_copy(Path(self.model))) is None:
                raise
            return copy


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)
