"""The rewrite as a step in an onnx-ir pipeline."""

from __future__ import annotations

import onnx_ir as ir

from normplugin.hooks.hook import Hook
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import InputFormat, Normalization
from normplugin.inputs.requests import PerInput
from ort_transforms.document import OnnxDocument


class NormalizationPass(ir.passes.FunctionalPass):
    """Optimizes, or bakes, and gives a new model."""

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

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        document = OnnxDocument(model)
        self._hook.apply(document)
        return ir.passes.PassResult(document.model(), document.changed)
