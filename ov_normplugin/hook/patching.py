"""Puts the hook into one ``ov.Core``, or into their class."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import openvino as ov

from normplugin.base.errors import NormpluginError
from normplugin.hooks.hook import Hook
from normplugin.hooks.registry import Registration, Registry, latest
from ov_normplugin.hook import encryption
from ov_normplugin.hook.calls import HookedCall

if TYPE_CHECKING:
    from normplugin.inputs.geometry import Geometry
    from normplugin.inputs.normalization import InputFormat, Normalization
    from normplugin.inputs.requests import PerInput

_METHODS = ("read_model", "compile_model", "set_property")
_lock = threading.Lock()
# While a hook works, the methods that it calls are the plain ones.
_is_inside = ContextVar("inside", default=False)


def register(
    core: Any = None,
    normalization: PerInput[Normalization] = None,
    input_format: PerInput[InputFormat] = None,
    *,
    move_to_preprocess: bool = False,
    geometry: PerInput[Geometry | str] = None,
    freeze_weights: bool = False,
    output_normalization: PerInput[Normalization] = None,
    output_format: PerInput[InputFormat] = None,
) -> Registration:
    """Optimize, or bake, every model that this ``Core`` reads or compiles from now on.

    Without a ``Core`` it covers all of them, and ``ov.compile_model``.
    """
    hook = Hook(
        normalization=normalization,
        input_format=input_format,
        move_to_preprocess=move_to_preprocess,
        geometry=geometry,
        freeze_weights=freeze_weights,
        output_normalization=output_normalization,
        output_format=output_format,
    ).checked()
    if core is None:
        return _everywhere.add(hook)
    if isinstance(core, type) or not all(hasattr(core, name) for name in _METHODS):
        raise NormpluginError(
            f"expected an ov.Core, not {type(core).__name__}; "
            "to hook every Core, give the other arguments by name"
        )
    with _lock:
        if "_normplugin" not in vars(core):
            core._normplugin = Registry(functools.partial(_patch, core))
    registry: Registry = core._normplugin
    return registry.add(hook)


def _patch(owner: Any) -> Callable[[], None]:
    """One Core, or the class. That stays, so earlier Cores and "from" imports are covered."""
    own = {name: vars(owner)[name] for name in _METHODS if name in vars(owner)}

    def hooked(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        if not isinstance(owner, type):
            return functools.partial(_call, owner, name, original)

        @functools.wraps(original)
        def method(core: Any, /, *args: Any, **kwargs: Any) -> Any:
            return _call(core, name, functools.partial(original, core), *args, **kwargs)

        return method

    def restore() -> None:
        for name in _METHODS:
            if name in own:
                setattr(owner, name, own[name])
            else:
                delattr(owner, name)

    for name in _METHODS:
        setattr(owner, name, hooked(name, getattr(owner, name)))
    return restore


_everywhere = Registry(lambda: _patch(ov.Core))


def _call(core: Any, name: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if name == "set_property":
        encryption.note(core, encryption.is_among((*args, *kwargs.values())))
        return original(*args, **kwargs)
    hook = latest(_everywhere, vars(core).get("_normplugin", _everywhere))
    if hook is None or _is_inside.get() or getattr(core, "is_normplugins_own", False):
        return original(*args, **kwargs)
    try:
        call = HookedCall(core, hook, original)
    except NormpluginError as error:
        hook.give_up(error)
        return original(*args, **kwargs)
    token = _is_inside.set(True)
    try:
        return getattr(call, name)(*args, **kwargs)
    finally:
        _is_inside.reset(token)
