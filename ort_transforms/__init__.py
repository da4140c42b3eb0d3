"""normplugin for ONNX models and ONNX Runtime."""

from typing import TYPE_CHECKING

from normplugin.base.exports import lazily

if TYPE_CHECKING:
    from ort_transforms.hook.patching import InferenceSession, register
    from ort_transforms.passes import NormalizationPass
    from ort_transforms.verbs import (
        bake,
        extract,
        fuse,
        inspect,
        lower,
        move_to_preprocess,
        optimize,
        verify,
    )

__all__ = [
    "InferenceSession",
    "NormalizationPass",
    "bake",
    "extract",
    "fuse",
    "inspect",
    "lower",
    "move_to_preprocess",
    "optimize",
    "register",
    "verify",
]
__getattr__, __dir__ = lazily(
    __name__,
    __all__,
    "verbs",
    InferenceSession="hook.patching",
    register="hook.patching",
    NormalizationPass="passes",
)
