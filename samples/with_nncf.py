"""Bake, quantize with NNCF, and judge the result: python with_nncf.py MODEL OUT.xml PHOTO...

The order matters: no fold crosses a quantizer. Calibration then needs only raw frames.
"""

import sys

import nncf
import numpy as np
import openvino as ov
from PIL import Image, ImageOps

import ov_normplugin
from normplugin import InputFormat, Normalization

source, target, *photos = sys.argv[1:]
frames = [np.array(ImageOps.fit(Image.open(p).convert("RGB"), (224, 224)))[None] for p in photos]

raw = InputFormat("u8", "nhwc", "rgb")
baked = ov_normplugin.bake(source, Normalization.preset("imagenet"), raw).model
quantized = nncf.quantize(baked, nncf.Dataset(frames), subset_size=len(frames))

# Choose the tolerance for your task, and judge on photos that the calibration has not seen.
verdict = ov_normplugin.verify(source, quantized, tolerance=0.2, samples=frames)
print(verdict)
if not verdict.ok:
    sys.exit(1)
ov.save_model(quantized, target)
