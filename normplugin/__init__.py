"""The runtime-neutral core. Models are handled by ``ort_transforms`` and ``ov_normplugin``."""

from normplugin.diagnosis import diagnose
from normplugin.errors import NormpluginError
from normplugin.normalization import InputFormat, Normalization

__all__ = ["InputFormat", "Normalization", "NormpluginError", "diagnose"]
