"""The form for GPUs and other runtimes. tests/pipelines runs it in more of those."""

import cv2
import numpy as np
import onnx
import pytest

from normplugin import NormpluginError, verbs
from normplugin.forms import Target
from ort_transforms.document import OnnxDocument
from ov_normplugin.document import OpenVinoDocument
from tests.support.frames import PORTABLE, ZOOM, Camera, copier, cropping
from tests.support.runtimes import ORT
from tests.support.users import BAKE_FRAMES, command, image_model, refused, saved

COMMON = set(
    "Add Cast Clip Concat Conv Floor Gather MatMul Min Mul Pad Reshape Resize Shape Slice Sub "  # noqa: SIM905
    "Transpose".split()
)


@pytest.mark.parametrize("name", PORTABLE)
def test_one_size_of_frame(runtime, name):
    model = (camera := PORTABLE[name]).baked(runtime, portable=True)
    assert camera.levels_off(lambda x: runtime.run(model, {"x": x})[0]) <= 2


@pytest.mark.parametrize("name", PORTABLE)
def test_a_cast_and_then_a_few_nodes_of_floats(name):
    graph = onnx.shape_inference.infer_shapes(PORTABLE[name].baked(ORT, portable=True)).graph
    assert [node.op_type for node in graph.node if "x" in node.input] == ["Cast"]
    assert len(graph.node) <= 40 and {node.op_type for node in graph.node} <= COMMON
    types = {value.type.tensor_type.elem_type for value in graph.value_info}
    assert types <= {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64}


@pytest.mark.parametrize("name", ["pillow-bicubic", "letterbox"])
def test_opencv_runs_it(name):
    model = PORTABLE[name].baked(ORT, portable=True).SerializeToString()
    network = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
    assert PORTABLE[name].levels_off(lambda x: (network.setInput(x), network.forward())[1]) <= 2


@pytest.mark.parametrize("filter", ["opencv-bilinear", "opencv-bicubic"])
def test_opencvs_filters_take_any_size(runtime, filter):
    model = (camera := Camera("nv12", cropping(filter))).baked(runtime, portable=True)
    assert camera.levels_off(lambda x: runtime.run(model, {"x": x})[0]) <= 2


@pytest.mark.parametrize("geometry", [cropping("pillow-bicubic"), cropping("opencv-nearest"), ZOOM])
def test_others_are_refused_by_name(runtime, geometry):
    with pytest.raises(NormpluginError, match=f"{geometry.steps[0].filter}.*--shape"):
        Camera("rgb", geometry).baked(runtime, portable=True)


@pytest.mark.parametrize("geometry", [cropping("pillow-bicubic"), ZOOM])
def test_a_hook_on_another_device_refuses_nothing(runtime, geometry):
    camera = Camera("rgb", geometry)
    document = (OnnxDocument if runtime is ORT else OpenVinoDocument)(runtime.load(copier()))
    document.target = Target(session=True, cpu=False)
    assert "portable" in str(verbs.bake(document, verbs.BakeOrder(**camera.arguments)).changes)
    assert camera.levels_off(lambda x: runtime.run(document.model(), {"x": x})[0]) <= 2


def test_on_the_command_line(runtime, tmp_path):
    source, output = saved(image_model(), tmp_path / "model.onnx"), tmp_path / f"a{runtime.suffix}"
    words = ("bake", source, "-o", output, *BAKE_FRAMES, "--resize", "crop")
    assert "pillow-bilinear" in refused(tmp_path, *words, "--portable")
    assert command(*words, "--no-verify").out.count("--portable") == 1
    out = command(*words, "--portable", "--shape", "1,30,40,3").out
    assert "Outputs match" in out and "--portable" not in out
    assert "Outputs match" in command("extract", output, "-o", output.with_stem("bare")).err
