"""The rewrite as a step in an onnx-ir pipeline."""

from __future__ import annotations

import onnx_ir as ir

from normplugin.hooks.passes import HookPass
from ort_transforms.document import OnnxDocument


class NormalizationPass(HookPass, ir.passes.FunctionalPass):
    """Optimizes, or bakes, and gives a new model."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        document = OnnxDocument(model)
        self._hook.apply(document)
        return ir.passes.PassResult(document.model(), document.changed)
