"""Finds the fronts of a baked model that the native kernel may replace."""

from __future__ import annotations

from typing import Any

import numpy as np

from normplugin.adapter.document import Document
from normplugin.base.errors import NormpluginError, explained
from normplugin.frames import kernel
from normplugin.graph.tensors import dtype_named
from normplugin.native.finishing import Finish
from normplugin.native.kernel import FrameKernel
from normplugin.pipeline import marks
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.matching import match
from normplugin.pipeline.pipeline import Pipeline

_TRIAL_FRAME = (90, 142)
# As in verification. A front that was edited is off by far more on noise.
_MOST_LEVELS_OFF = 4


def intact_framings(document: Document[Any]) -> dict[str, Framing]:
    """By input name. Another tool may have edited the front and kept the record, so each is run."""
    recorded = {name: each for name, each in document.record.inputs.items() if each.frames}
    baked = match(recorded, document.lift()[0].inputs).baked if recorded else {}
    return {
        name: pipeline.framing
        for name, pipeline in baked.items()
        if pipeline.framing and _is_intact(document, name, pipeline, pipeline.framing)
    }


def _is_intact(document: Document[Any], name: str, pipeline: Pipeline, op: Framing) -> bool:
    try:
        with explained():
            alone = document.reopened()
            x = alone.lift()[0].inputs[name]
            end = marks.find_end(x, op) if kernel.takes(x, op) else None
            if end is None or end.produced_by(marks.KernelCall):
                return False
            usual = pipeline.fed_shape(op.frame or _TRIAL_FRAME)
            shape = [x.size(at) or (n if isinstance(n, int) else 2) for at, n in enumerate(usual)]
            frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            expected = FrameKernel(op, Finish())(list(frames) if op.batched else [frames])
            alone.isolate(x, end, dtype_named(op.dtype))
            (found,) = alone.runner(optimized=False)({name: frames}).values()
    except NormpluginError:
        return False
    expected = expected.astype(float) if op.batched else expected[0].astype(float)
    return bool(found.shape == expected.shape and abs(found - expected).max() <= _MOST_LEVELS_OFF)
