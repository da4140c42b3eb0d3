"""The rewrite as a step in an ``openvino.passes.Manager``."""

from __future__ import annotations

import gc
from typing import Any

from openvino import Model
from openvino.passes import ModelPass

from normplugin.hooks.hook import Hook
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import InputFormat, Normalization
from normplugin.inputs.requests import PerInput
from ov_normplugin.document import OpenVinoDocument


class NormalizationPass(ModelPass):  # type: ignore[misc]
    """Optimizes, or bakes, in place as passes do. ``changed`` tells what the last run did."""

    def __init__(
        self,
        normalization: PerInput[Normalization] = None,
        input_format: PerInput[InputFormat] = None,
        *,
        move_to_preprocess: bool = False,
        geometry: PerInput[Geometry | str] = None,
        freeze_weights: bool = False,
        output_normalization: PerInput[Normalization] = None,
        output_format: PerInput[InputFormat] = None,
    ) -> None:
        super().__init__()
        self._hook = Hook(
            normalization,
            input_format,
            move_to_preprocess,
            geometry,
            freeze_weights,
            output_normalization,
            output_format,
        ).checked()
        self.changed = False

    def run_on_model(self, model: Any) -> bool:
        document = OpenVinoDocument(Model(model), in_place=True)
        self._hook.apply(document)
        self.changed = document.changed
        if self.changed:
            gc.collect()  # Until then, later passes would count replaced nodes as readers.
        return self.changed
