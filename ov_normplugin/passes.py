"""The rewrite as a step in an ``openvino.passes.Manager``."""

from __future__ import annotations

import gc
from typing import Any

from openvino import Model
from openvino.passes import ModelPass

from normplugin.hooks.passes import HookPass
from ov_normplugin.document import OpenVinoDocument


class NormalizationPass(HookPass, ModelPass):  # type: ignore[misc]
    """Optimizes, or bakes, in place as passes do. ``changed`` tells what the last run did."""

    changed = False

    def run_on_model(self, model: Any) -> bool:
        document = OpenVinoDocument(Model(model), in_place=True)
        self._hook.apply(document)
        self.changed = document.changed
        if self.changed:
            gc.collect()  # Until then, later passes would count replaced nodes as readers.
        return self.changed
