"""Puts the hook into one session, or into their class.

It sits in the private method that builds the runtime's own session. That method also runs
when the providers change, so each device gets its own rewrite, and no model is kept in memory.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnxruntime

from normplugin.base.errors import NormpluginError
from normplugin.base.warning import warn
from normplugin.hooks.hook import Hook
from normplugin.hooks.registry import Registration, Registry, latest
from ort_transforms.hook.options import is_ort_format, lock_of
from ort_transforms.hook.starting import SessionStart

if TYPE_CHECKING:
    from normplugin.inputs.geometry import Geometry
    from normplugin.inputs.normalization import InputFormat, Normalization
    from normplugin.inputs.requests import PerInput

_Session: Any = onnxruntime.InferenceSession
_RUNTIME_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}
_UNREACHABLE = (
    f"the hook cannot reach the sessions of onnxruntime {onnxruntime.__version__}; "
    "upgrade normplugin, or rewrite the file beforehand"
)


class InferenceSession(onnxruntime.InferenceSession):  # type: ignore[misc]
    """``onnxruntime.InferenceSession`` on the optimized, or baked, model."""

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        normalization: PerInput[Normalization] = None,
        input_format: PerInput[InputFormat] = None,
        move_to_preprocess: bool = False,
        geometry: PerInput[Geometry | str] = None,
        freeze_weights: bool = False,
        output_normalization: PerInput[Normalization] = None,
        output_format: PerInput[InputFormat] = None,
        **kwargs: Any,
    ) -> None:
        self._normplugin_hook = Hook(
            normalization=normalization,
            input_format=input_format,
            move_to_preprocess=move_to_preprocess,
            geometry=geometry,
            freeze_weights=freeze_weights,
            output_normalization=output_normalization,
            output_format=output_format,
        ).checked()
        if kwargs.keys() - _RUNTIME_KEYWORDS:
            from normplugin.base.arguments import check_spelling

            check_spelling(kwargs, Hook._fields)
        self._normplugin_ran = False
        super().__init__(path_or_bytes, sess_options, providers, provider_options, **kwargs)
        if not self._normplugin_ran:
            self._normplugin_hook.give_up(NormpluginError(_UNREACHABLE))

    def _create_inference_session(self, *args: Any, **kwargs: Any) -> None:
        self._normplugin_ran = True
        _create(self, self._normplugin_hook, super()._create_inference_session, *args, **kwargs)


def register(*, freeze_weights: bool = False) -> Registration:
    """Optimize every later ``onnxruntime.InferenceSession``: same inputs, same outputs."""
    return _registry.add(Hook(freeze_weights=freeze_weights).checked())


def _install() -> Callable[[], None]:
    # The class itself stays, so that earlier "from" imports and isinstance checks still hold.
    if (original := getattr(_Session, "_create_inference_session", None)) is None:
        warn(_UNREACHABLE)
        return lambda: None

    @functools.wraps(original)
    def create(self: Any, *args: Any, **kwargs: Any) -> None:
        # A session with a hook of its own, or with none on purpose, is left to itself.
        if (hook := latest(_registry)) is None or hasattr(self, "_normplugin_hook"):
            original(self, *args, **kwargs)
        else:
            _create(self, hook, functools.partial(original, self), *args, **kwargs)

    _Session._create_inference_session = create
    return lambda: setattr(_Session, "_create_inference_session", original)


_registry = Registry(_install)


def _create(
    session: Any, hook: Hook, original: Callable[..., None], /, *args: Any, **kwargs: Any
) -> None:
    create = functools.partial(original, *args, **kwargs)
    try:
        if not hasattr(session, "_model_path") or not hasattr(session, "_sess_options"):
            hook.give_up(NormpluginError(_UNREACHABLE))
            create()
            return
        source = session._model_path or session._model_bytes
        with lock_of(session._sess_options):
            if _can_rewrite(hook, source, session._sess_options):
                SessionStart(session, hook, source, *args, **kwargs).run(create)
            else:
                create()
    except NormpluginError:
        # ONNX Runtime would take it for a provider's fault, print it and try again.
        session.disable_fallback()
        raise


def _can_rewrite(hook: Hook, source: Any, options: Any) -> bool:
    if not isinstance(source, bytes) and not (source and os.access(source, os.R_OK)):
        from normplugin.base import files

        files.check_not_interrupted(Path(source or ""))
        return False  # ONNX Runtime has the error for that.
    if (is_converted := is_ort_format(source, options)) and hook.bakes:
        raise NormpluginError("an .ort file cannot be baked; bake the .onnx file, then convert it")
    return not is_converted
