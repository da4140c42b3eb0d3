"""Bake inside an onnx-ir pass pipeline: python onnx_ir_pass.py MODEL OUT.onnx"""

import sys
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import DeduplicateInitializersPass, RemoveUnusedNodesPass

import ort_transforms
from normplugin import InputFormat, Normalization

imagenet, frames = Normalization.preset("imagenet"), InputFormat("u8", "nhwc", "bgr")
pipeline = ir.passes.Sequential(
    RemoveUnusedNodesPass(),
    ort_transforms.NormalizationPass(imagenet, frames),
    DeduplicateInitializersPass(),
)

model = pipeline(ir.load(sys.argv[1])).model
ir.save(model, sys.argv[2], external_data=f"{Path(sys.argv[2]).name}.data")
