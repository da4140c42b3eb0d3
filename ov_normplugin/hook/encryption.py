"""Finds out whether a ``Core`` encrypts what it stores, as our cache must then hold no weights.

A Core does not tell of its callbacks. So a hook notes those that are set while it is registered,
and sees earlier ones by what they do.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import openvino as ov

_PROPERTY = "CACHE_ENCRYPTION_CALLBACKS"


def is_among(given: Any) -> bool:
    """Whether these arguments name the callbacks, in a mapping of properties or in a pair."""
    if isinstance(given, Mapping):
        given = tuple(given.items())
    if isinstance(given, tuple):
        return any(map(is_among, given))
    return isinstance(given, str) and given == _PROPERTY


def note(core: Any, is_encrypting: bool) -> None:
    """Callbacks cannot be taken back."""
    if is_encrypting:
        core._normplugin_encrypts = True


def is_known(core: Any) -> bool:
    return hasattr(core, "_normplugin_encrypts")


def shows_in_blobs(core: Any) -> bool:
    """Whether it exports a trivial model for the CPU in another way than a new Core does."""
    from ov_normplugin.storage import own_core

    x = ov.op.Parameter(ov.Type.u8, ov.Shape([1]))
    model = ov.Model([ov.op.Result(x.output(0))], [x])

    def blob(exporter: Any) -> bytes | None:
        neutral = {"CACHE_DIR": "", "CACHE_MODE": "OPTIMIZE_SPEED"}
        try:
            compiled = ov.Core.compile_model(exporter, model, "CPU", neutral)
            return bytes(compiled.export_model().getvalue())
        except Exception:  # Of a callback, or of a build without this device.
            return None

    note(core, blob(core) != blob(own_core()))
    return is_known(core)
