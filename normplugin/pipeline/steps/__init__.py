"""The steps of a pipeline. Each file holds all that is known of one."""

from normplugin.pipeline.steps.axes import ConvertLayout
from normplugin.pipeline.steps.base import FrameStep, Step, TensorStep
from normplugin.pipeline.steps.cast import ConvertType
from normplugin.pipeline.steps.clip import Clamp
from normplugin.pipeline.steps.colour import ConvertColour, SwapChannels
from normplugin.pipeline.steps.crop import Crop
from normplugin.pipeline.steps.normalize import Denormalize, Normalize, Numbers
from normplugin.pipeline.steps.pad import Pad
from normplugin.pipeline.steps.quantize import ToLevels
from normplugin.pipeline.steps.resize import Resize
from normplugin.pipeline.steps.spatial import Spatial, fixed_sizes, ints, sizes_after
from normplugin.pipeline.steps.standardize import ZScore

__all__ = [
    "Clamp",
    "ConvertColour",
    "ConvertLayout",
    "ConvertType",
    "Crop",
    "Denormalize",
    "FrameStep",
    "Normalize",
    "Numbers",
    "Pad",
    "Resize",
    "Spatial",
    "Step",
    "SwapChannels",
    "TensorStep",
    "ToLevels",
    "ZScore",
    "fixed_sizes",
    "ints",
    "sizes_after",
]
