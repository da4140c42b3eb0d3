"""Normalize after your own resize and colour conversion: python own_preprocessor.py MODEL"""

import sys

import numpy as np
import openvino as ov
from openvino.preprocess import ColorFormat, PrePostProcessor, ResizeAlgorithm

import ov_normplugin
from normplugin import Normalization

ppp = PrePostProcessor(ov_normplugin.optimize(sys.argv[1]).model)
tensor = ppp.input().tensor()
tensor.set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
tensor.set_color_format(ColorFormat.BGR).set_spatial_dynamic_shape()
ppp.input().model().set_layout(ov.Layout("NCHW"))
ppp.input().preprocess().convert_color(ColorFormat.RGB).resize(ResizeAlgorithm.RESIZE_LINEAR)
ov_normplugin.add_steps(ppp, Normalization.preset("imagenet"))
compiled = ov.Core().compile_model(ppp.build(), "CPU")

frames = np.full((1, 480, 640, 3), (200, 120, 40), np.uint8)
output = compiled(frames)[0]
print(output.argmax())
