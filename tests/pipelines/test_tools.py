"""Tool by filter by colour format: every pair, or all with NORMPLUGIN_LONG_TESTS=1."""

import nncf
import onnx
import onnxsim
import onnxslim
import openvino
import pytest
from onnxconverter_common import float16

from normplugin import Geometry
from normplugin.pixels.colours import FORMATS
from normplugin.pixels.filters import FILTERS
from tests.support.frames import Camera, cropping
from tests.support.runtimes import ORT, OV
from tests.support.tools import BUILT_IN, calibration, check_survival


def in_memory(tool):
    return lambda camera, source, target: onnx.save(tool(onnx.load(source), camera), target)


def with_nncf(model, camera):
    return nncf.quantize(model, nncf.Dataset(calibration(camera)))


def with_nncf_for_openvino(camera, source, target):
    openvino.save_model(with_nncf(OV.core.read_model(source), camera), target)


TOOLS = BUILT_IN | {
    "onnxconverter-common": (ORT, in_memory(lambda m, _: float16.convert_float_to_float16(m)), ORT),
    "onnxslim": (ORT, in_memory(lambda m, _: onnxslim.slim(m)), ORT),
    "onnxsim": (ORT, in_memory(lambda m, _: onnxsim.simplify(m)[0]), ORT),
    "NNCF on ONNX": (ORT, in_memory(with_nncf), ORT),
    "NNCF on IR": (OV, with_nncf_for_openvino, OV),
    "NNCF on IR, from ONNX": (ORT, with_nncf_for_openvino, OV),
}


def check(camera, tool, folder):
    # NNCF gives a first layer's weights seven bits, and so has to round 63.5 steps.
    steps = 64 if tool == "NNCF on ONNX" else 63 if "NNCF" in tool else 63.5
    check_survival(camera, *TOOLS[tool], folder, gain=steps / 63.5)


@pytest.mark.parametrize("color", FORMATS)
@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("tool", TOOLS)
def test_frames_of_any_size(tool, filter, color, tmp_path):
    check(Camera(color, cropping(filter)), tool, tmp_path)


@pytest.mark.parametrize("tool", TOOLS)
def test_frames_of_one_size(tool, tmp_path):
    camera = Camera("i420", cropping("pillow-bicubic").with_frame(102, 150), yuv="bt709")
    check(camera, tool, tmp_path)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_resize_in_several_slabs(tool, tmp_path):
    for filter in ("opencv-bilinear", "opencv-bicubic", "pillow-bicubic"):
        check(Camera("rgb", Geometry.stretch(72, 90, filter)), tool, tmp_path)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_gray_network(tool, tmp_path):
    check(Camera("bgr", cropping("opencv-bilinear"), channels=1), tool, tmp_path)
