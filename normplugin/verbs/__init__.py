"""What each verb does to a document."""

from typing import TYPE_CHECKING

from normplugin.base.exports import lazily

if TYPE_CHECKING:
    from normplugin.verbs.baking import BakeOrder, bake
    from normplugin.verbs.extracting import extract, move_to_preprocess
    from normplugin.verbs.fusing import fuse
    from normplugin.verbs.importing import load_lowered
    from normplugin.verbs.lowering import lower
    from normplugin.verbs.optimizing import optimize

__all__ = [
    "BakeOrder",
    "bake",
    "extract",
    "fuse",
    "load_lowered",
    "lower",
    "move_to_preprocess",
    "optimize",
]
# A hook's first start needs only one of them.
__getattr__, _ = lazily(
    __name__,
    __all__,
    "baking",
    extract="extracting",
    fuse="fusing",
    load_lowered="importing",
    lower="lowering",
    move_to_preprocess="extracting",
    optimize="optimizing",
)
