"""normplugin for OpenVINO."""

from typing import TYPE_CHECKING

from normplugin.base.exports import lazily

if TYPE_CHECKING:
    from ov_normplugin.hook.patching import register
    from ov_normplugin.passes import NormalizationPass
    from ov_normplugin.preprocess import add_steps
    from ov_normplugin.verbs import (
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
    "NormalizationPass",
    "add_steps",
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
    add_steps="preprocess",
    register="hook.patching",
    NormalizationPass="passes",
)
