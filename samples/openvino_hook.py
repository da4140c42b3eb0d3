"""Feed raw BGR frames to an ImageNet model on OpenVINO: python openvino_hook.py MODEL"""

import sys

import numpy as np
import openvino as ov

import ov_normplugin
from normplugin import InputFormat, Normalization

core = ov.Core()
ov_normplugin.register(core, Normalization.preset("imagenet"), InputFormat("u8", "nhwc", "bgr"))
compiled = core.compile_model(sys.argv[1], "CPU")

frames = np.full((1, 224, 224, 3), (200, 120, 40), np.uint8)
output = compiled(frames)[0]
print(output.argmax())
