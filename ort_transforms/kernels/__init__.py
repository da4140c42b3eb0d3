"""Our operators in ONNX Runtime, and how a session gets them.

A start from the cache comes through here, so this module imports neither onnx nor NumPy.
"""

from __future__ import annotations

from typing import Any

from normplugin.native.library import LIBRARY
from ort_transforms.entries import entry

OPERATOR = "Norm"
_REGISTERED = "normplugin.kernels"


def register(options: Any) -> None:
    """Let sessions with these options run the operators. It cannot be undone."""
    # A second registration would fail every later session. The mark also follows copies.
    if not entry(options, _REGISTERED):
        options.register_custom_ops_library(str(LIBRARY))
        options.add_session_config_entry(_REGISTERED, "1")
