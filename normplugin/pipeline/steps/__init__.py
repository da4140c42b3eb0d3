"""The steps of a pipeline. Each file holds all that is known of one."""

from normplugin.pipeline.steps.crop import Crop
from normplugin.pipeline.steps.pad import Pad
from normplugin.pipeline.steps.resize import Resize
from normplugin.pipeline.steps.spatial import Spatial, fixed_sizes, ints, sizes_after

__all__ = ["Crop", "Pad", "Resize", "Spatial", "fixed_sizes", "ints", "sizes_after"]
