"""Small and large frames, for a model that takes any.

A quantizer calibrates the arithmetic of a resize on the sizes that it is shown, and f16 counts
pixels exactly only up to 2048. So a resize can be right on the user's samples, and on no others.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from normplugin.adapter.document import Feeds
from normplugin.graph.tensors import Array
from normplugin.pipeline.pipeline import Pipeline
from normplugin.verify import values
from normplugin.verify.probes import with_frame
from normplugin.verify.values import Kind

# Noise shows every weight of a filter. In a large frame it would blur to gray, as tiles do not.
_FRAMES = (((46, 62), Kind.USUAL), ((1200, 2560), Kind.RAW))


def extremes(sample: Feeds, pipelines: Mapping[str, Pipeline]) -> Iterator[tuple[Feeds, Feeds]]:
    """For each size: frames that test a resize alone, and the whole sample at that size."""
    rng = np.random.default_rng(0)
    for frame, kind in _FRAMES:
        frames, resized = {}, dict(sample)
        for name, pipeline in pipelines.items():
            shape = with_frame(pipeline, sample[name].shape, frame)
            pixels = values.pixels(kind, shape, np.dtype(np.uint8), rng)
            pixels = pixels / 255 if pipeline.outer.white == 1 else pixels
            frames[name] = pixels.astype(sample[name].dtype)
            resized[name] = _stretched(sample[name], shape, pipeline)
        yield frames, resized


def _stretched(x: Array, shape: tuple[int, ...], pipeline: Pipeline) -> Array:
    """By the nearest pixel, or in YUV the nearest pair, whose two colours alternate."""
    for axis, unit in zip(pipeline.outer.image_axes, (1, 1 + pipeline.outer.is_yuv), strict=True):
        places = np.arange(shape[axis])
        x = x.take(places * x.shape[axis] // shape[axis] // unit * unit + places % unit, axis)
    return x
