"""Feed raw BGR frames to an ImageNet model on ONNX Runtime: python session_hook.py MODEL"""

import sys

import numpy as np

import ort_transforms
from normplugin import InputFormat, Normalization

session = ort_transforms.InferenceSession(
    sys.argv[1],
    normalization=Normalization.preset("imagenet"),
    input_format=InputFormat("u8", "nhwc", "bgr"),
)

frames = np.full((1, 224, 224, 3), (200, 120, 40), np.uint8)
output = session.run(None, {session.get_inputs()[0].name: frames})[0]
print(output.argmax())
