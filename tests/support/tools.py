"""What users do to a baked model next, each with the tool's default settings."""

import onnx
import openvino
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from normplugin import Geometry
from tests.support.frames import copier
from tests.support.runtimes import ORT, OV


def calibration(camera):
    """Frames of one size, as a user's are."""
    return [{"x": camera.chart(*camera.geometry.frame or (240, 320))}]


class Frames(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = feeds

    def get_next(self):
        return self.left.pop() if self.left else None


def prepared(camera, source, target):
    pytest.importorskip("sympy")
    quantization.quant_pre_process(source, target)


def with_qdq(camera, source, target):
    quantization.quantize_static(source, target, Frames(calibration(camera)))


def prepared_with_qdq(camera, source, target):
    prepared(camera, source, between := source.with_stem("prepared"))
    with_qdq(camera, between, target)


def with_operators(camera, source, target):
    form = quantization.QuantFormat.QOperator
    quantization.quantize_static(source, target, Frames(calibration(camera)), quant_format=form)


def quantized_dynamically(camera, source, target):
    quantization.quantize_dynamic(source, target)


def halved(camera, source, target):
    onnx.save(convert_float_to_float16(onnx.load(source)), target)


def saved_for_openvino(camera, source, target):
    openvino.save_model(OV.core.read_model(source), target)


# The runtime that the model is baked for, the tool, and the runtime that runs its result.
BUILT_IN = {
    "quant_pre_process": (ORT, prepared, ORT),
    "quantize_static, QDQ": (ORT, with_qdq, ORT),
    "quant_pre_process, then QDQ": (ORT, prepared_with_qdq, ORT),
    "quantize_static, QOperator": (ORT, with_operators, ORT),
    "quantize_dynamic": (ORT, quantized_dynamically, ORT),
    "convert_float_to_float16": (ORT, halved, ORT),
    "save_model": (OV, saved_for_openvino, OV),
    "save_model, from ONNX": (ORT, saved_for_openvino, OV),
}


def check_survival(camera, writer, tool, reader, folder, opset=17, gain=1):
    """Frames of every size are resized as before, and the record still tells how.

    ``gain`` is what the tool makes of the network's weight of 1.
    """
    source, target = folder / f"baked{writer.suffix}", folder / f"later{reader.suffix}"
    network = writer.load(copier(camera.channels, opset))
    writer.verbs.bake(network, **camera.arguments).save(source)
    tool(camera, source, target)
    off = camera.levels_off(lambda x: reader.run(str(target), {"x": x}, optimized=True)[0] / gain)
    # One level more than usual, as a quantized network rounds its own input and output.
    assert off <= 3.01
    assert Geometry.load(target).steps == camera.geometry.steps
