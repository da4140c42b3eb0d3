"""What ``read_model`` and ``compile_model`` do under a hook."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from normplugin.base.errors import NormpluginError
from normplugin.hooks.cache import Cache
from normplugin.hooks.hook import Hook, announce
from normplugin.native import library
from ov_normplugin import records
from ov_normplugin.hook import encryption, properties
from ov_normplugin.hook.given import GivenModel
from ov_normplugin.hook.rewrites import Rewrites


class ReadMark(NamedTuple):
    """Stays on a model that a hook has read."""

    hook: Hook
    key: str
    is_rewritten: bool


class HookedCall:
    """One call of a ``Core``. ``original`` is that method without the hook."""

    def __init__(self, core: Any, hook: Hook, original: Callable[..., Any]) -> None:
        self._core, self._hook, self._original = core, hook, original
        self._cache = Cache()
        if encryption.is_known(core):
            self._cache.limit = 0

    def read_model(self, model: Any, weights: Any = None, config: Any = None) -> Any:
        """The device is not known yet, so this only folds. Compiling does the rest."""
        given = GivenModel(self._original, model, weights, config)
        rewrites = Rewrites(self._core, self._cache, self._hook, cpu=False)
        rewrite = rewrites.of(given)
        if isinstance(result := rewrite.model, Path):
            try:
                result = self._original(result, None, properties.for_reading(config, model))
            except RuntimeError:  # Another process may just have removed the entry.
                result = rewrites.make(given).model
        result = given.load() if result is None else result
        records.mark_parameters(result, records.read(result))
        result._normplugin = ReadMark(self._hook, rewrite.key, rewrite.model is not None)
        if rewrite.facts:
            announce(given.path, rewrite.facts, rewrite.is_cached)
        return result

    def compile_model(
        self, model: Any, device_name: Any = None, config: Any = None, *, weights: Any = None
    ) -> Any:
        return self._compile(model, device_name, properties.by_name(config), weights, True)

    def _compile(
        self, model: Any, device_name: Any, config: dict[str, Any], weights: Any, kernels: bool
    ) -> Any:
        if "COMPILED_BLOB" in config:
            if self._hook.bakes:
                raise NormpluginError("a COMPILED_BLOB cannot be baked; compile the model instead")
            return self._original(model, device_name, config, weights=weights)
        text = model.encode() if isinstance(model, str) and weights is not None else model
        given = GivenModel(self._core.read_model, text, weights)
        mark: ReadMark | None = getattr(model, "_normplugin", None)
        self._limit_cache(device_name, config, mark)
        cpu = properties.runs_on_cpu(self._core, device_name, config)
        rewrites = Rewrites(
            self._core, self._cache, self._hook, cpu, kernels and cpu and library.available()
        )
        if mark and mark.hook is self._hook:
            rewrites = rewrites._replace(hook=Hook())  # Reading has moved and baked already.
            rewrite = rewrites.after_reading(given, mark.key)
        else:
            rewrite = rewrites.of(given)

        def compile_original() -> Any:
            # A loaded model without a mark may be a copy of one that was rewritten as it was read.
            is_intact = not (mark.is_rewritten if mark else given.is_loaded)
            kept = config if is_intact else properties.for_rewritten(device_name, config, False)
            try:
                return self._original(model, device_name, kept, weights=weights)
            except RuntimeError:
                if not given.is_link:
                    raise
            return self._original(given.load(), device_name, kept)

        def compile_file_or_model(rewritten: Any) -> Any:
            is_in_file = isinstance(rewritten, Path)
            kept = properties.for_rewritten(device_name, config, is_in_file)
            return self._original(rewritten, device_name, kept)

        def compile_rewritten(rewritten: Any) -> Any:
            """It must not call itself: that cycle would keep the source's weights mapped."""
            try:
                return compile_file_or_model(rewritten)
            except RuntimeError:
                if not isinstance(rewritten, Path) or self._cache.find(rewrite.key):
                    raise
            # Another process has just removed the entry.
            return compile_file_or_model(rewrites.make(given).model)

        is_original = rewrite.model is None
        try:
            compiled = compile_original() if is_original else compile_rewritten(rewrite.model)
        except RuntimeError as error:
            if "kernels" in rewrite.facts:
                return self._compile(model, device_name, config, weights, False)
            if rewrites.hook.bakes or is_original:
                raise
            compiled = compile_original()  # If this fails too, the fault is not ours.
            rewrites.hook.give_up(error)
        else:
            if rewrite.facts:
                announce(given.path, rewrite.facts, rewrite.is_cached)
        if "kernels" in rewrite.facts:
            from ov_normplugin.hook.raising import keep_errors

            keep_errors(compiled)
            self._export_without_kernels(compiled, model, device_name, config, weights)
        return compiled

    def _export_without_kernels(
        self, compiled: Any, model: Any, device: Any, config: dict[str, Any], weights: Any
    ) -> None:
        """A blob must import in any process, so exporting compiles the standard operations."""
        if hasattr(model, "clone"):  # The caller may go on to edit it.
            mark, model = getattr(model, "_normplugin", None), model.clone()
            model._normplugin = mark
        inside = contextvars.copy_context()

        def export_model(*args: Any, **kwargs: Any) -> Any:
            standard = inside.copy().run(
                lambda: self._compile(model, device, config, weights, False)
            )
            return standard.export_model(*args, **kwargs)

        compiled.export_model = export_model

    def _limit_cache(self, device: Any, config: dict[str, Any], mark: ReadMark | None) -> None:
        """An entry would hold an encrypted model in the clear, and lose HETERO's affinities."""
        is_secret = encryption.is_known(self._core) or encryption.is_among(config)
        if is_secret and mark and mark.key:
            self._cache.remove(mark.key)  # Reading could not know.
        if is_secret or str(device).startswith("HETERO"):
            self._cache.limit = 0
