"""Rewrites models as an ``ov.Core`` reads or compiles them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from normplugin.hooks import Hook, Registration, Registry

if TYPE_CHECKING:
    from normplugin.inputs.planning import PerInput
    from normplugin.normalization import InputFormat, Normalization

_METHODS = ("read_model", "compile_model")
_lock = threading.Lock()


def register(
    core: Any,
    normalization: PerInput[Normalization] = None,
    input_format: PerInput[InputFormat] = None,
    *,
    move_to_preprocess: bool = False,
) -> Registration:
    """Optimize, or bake, every model that this ``Core`` reads or compiles from now on."""
    with _lock:
        hooked: HookedCore = vars(core).get("_normplugin") or HookedCore(core)
        core._normplugin = hooked
    return hooked.registry.add(Hook(normalization, input_format, move_to_preprocess))


class HookedCore:
    def __init__(self, core: Any) -> None:
        self._core, self.registry = core, Registry(self._install)

    def _install(self) -> Callable[[], None]:
        core = self._core
        own = {name: vars(core)[name] for name in _METHODS if name in vars(core)}
        self._read, self._compile = core.read_model, core.compile_model
        core.read_model, core.compile_model = self.read_model, self.compile_model

        def restore() -> None:
            del core.read_model, core.compile_model
            vars(core).update(own)

        return restore

    def read_model(self, model: Any, *args: Any, **kwargs: Any) -> Any:
        hook, loaded = self.registry.innermost, self._load(model, *args, **kwargs)
        return _rewritten(hook, loaded) if hook else loaded

    def compile_model(
        self, model: Any, device_name: Any = None, config: Any = None, *, weights: Any = None
    ) -> Any:
        hook, loaded = self.registry.innermost, model
        if hook and not hasattr(model, "get_ordered_ops"):
            loaded = self._load(model) if weights is None else self._load(model, weights)
        rewritten = _rewritten(hook, loaded) if hook else loaded
        if hook and rewritten is not loaded:
            # This property makes the cache key a path, which would bring back another rewrite.
            own = {key: value for key, value in (config or {}).items() if key != "CACHE_MODEL_PATH"}
            try:
                return self._compile(rewritten, device_name, own)
            except RuntimeError as error:
                if hook.bakes:
                    raise
                compiled = self._compile(model, device_name, config, weights=weights)
                hook.give_up(error)
                return compiled
        if getattr(model, "_normplugin_rewritten", False) and config:
            config = {key: value for key, value in config.items() if key != "CACHE_MODEL_PATH"}
        return self._compile(model, device_name, config, weights=weights)

    def _load(self, source: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._read(source, *args, **kwargs)
        except RuntimeError:
            linked = isinstance(source, str | os.PathLike) and Path(source).is_symlink()
            from ov_normplugin.storage import read_through_copy

            if not linked or (model := read_through_copy(Path(source))) is None:
                raise
            return model


def _rewritten(hook: Hook, model: Any) -> Any:
    """The model itself if there is nothing to do, or if this hook has seen it before."""
    if getattr(model, "_normplugin_hook", None) is hook:
        return model
    from ov_normplugin.document import OpenVinoDocument

    document = hook.rewritten(lambda: OpenVinoDocument(model))
    if document is None:
        return model
    result = document.model()
    result._normplugin_hook, result._normplugin_rewritten = hook, True
    return result
