"""What each verb does to a document."""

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
