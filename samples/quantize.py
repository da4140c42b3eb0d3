"""Optimize, then quantize: python quantize.py MODEL OUT.onnx

The order matters: no fold crosses the quantizers that this puts between the layers.
"""

import sys

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, quantize_static

import ort_transforms

model = ort_transforms.optimize(sys.argv[1]).model


class Samples(CalibrationDataReader):
    """Random values stand in for your normalized images."""

    def __init__(self):
        images = np.random.default_rng(0).standard_normal((4, 1, 3, 224, 224), np.float32)
        self.feeds = iter({model.graph.input[0].name: image} for image in images)

    def get_next(self):
        return next(self.feeds, None)


quantize_static(model, sys.argv[2], Samples(), per_channel=True)
