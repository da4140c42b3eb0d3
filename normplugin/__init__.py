"""The runtime-neutral core. Models are handled by ``ort_transforms`` and ``ov_normplugin``."""

from typing import TYPE_CHECKING

from normplugin.base.errors import NormpluginError
from normplugin.base.exports import lazily

if TYPE_CHECKING:
    from normplugin.diagnosis.values import diagnose
    from normplugin.inputs.geometry import Geometry
    from normplugin.inputs.normalization import InputFormat, Normalization
    from normplugin.inputs.preprocessor import Preprocessor

__all__ = [
    "Geometry",
    "InputFormat",
    "Normalization",
    "NormpluginError",
    "Preprocessor",
    "diagnose",
]
# A hook's start from its cache comes through here, and needs none of these.
__getattr__, __dir__ = lazily(
    __name__,
    [*__all__, "configs"],
    "inputs.normalization",
    configs="configs",
    diagnose="diagnosis.values",
    Geometry="inputs.geometry",
    Preprocessor="inputs.preprocessor",
)
