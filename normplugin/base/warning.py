"""Warns at the line of the program that called us."""

import sys
import warnings

_OUR_MODULES = ("normplugin.", "ort_transforms.", "ov_normplugin.", "onnxruntime.", "openvino.")


def warn(message: str) -> None:
    from normplugin.base.report import printable

    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OUR_MODULES):
        level, frame = level + 1, frame.f_back
    warnings.warn(printable(message), RuntimeWarning, stacklevel=level)
