"""Bake inside an OpenVINO pass pipeline: python openvino_pass.py MODEL OUT.xml"""

import sys

import openvino as ov
from openvino.passes import ConstantFolding, Manager

import ov_normplugin
from normplugin import InputFormat, Normalization

imagenet, frames = Normalization.preset("imagenet"), InputFormat("u8", "nhwc", "bgr")
manager = Manager()
manager.register_pass(ov_normplugin.NormalizationPass(imagenet, frames))
manager.register_pass(ConstantFolding())

model = ov.Core().read_model(sys.argv[1])
manager.run_passes(model)
ov.save_model(model, sys.argv[2], compress_to_fp16=False)
