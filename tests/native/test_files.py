"""Files that hold our operators."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ort_transforms
from normplugin import Geometry, InputFormat, Normalization, NormpluginError, Preprocessor
from normplugin.native import library
from tests.support.nets import Net
from tests.support.runtimes import ORT, OV, error
from tests.support.users import command, expected, image_model, pixels, refused, saved

pytestmark = pytest.mark.usefixtures("native")
HERE = Path(__file__).parent
STEPS = Normalization.preset("imagenet"), InputFormat("u8", "nhwc", "bgr")
FLAGS = ["--preset", "imagenet", "--dtype", "u8", "--layout", "nhwc", "--color", "bgr"]


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.register_custom_ops_library(command("library").out.strip())
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def normed():
    net = Net()
    x = net.conv(net.feed(np.zeros((1, 3, 8, 10)), ["n", 3, 8, 10], "image"), 8, 3, 1, 1)
    y = net.op("InstanceNormalization", x, net.const(np.full(8, 2.0)), net.const(np.ones(8)))
    return net.model([net.op("Relu", y)])


def baked(model=None, geometry="letterbox"):
    return ort_transforms.bake(model or normed(), *STEPS, geometry=geometry, native=True).model


def ours(model):
    return [node for node in model.graph.node if node.domain == "normplugin"]


def test_a_baked_file_is_verified_and_fits_any_processor(tmp_path):
    source, output = saved(normed(), tmp_path / "m.onnx"), tmp_path / "raw.onnx"
    said = command("bake", source, "-o", output, *FLAGS, "--resize", "letterbox", "--native").out
    assert "Outputs match" in said and "were followed" in said and "normplugin library" in said
    onnx.checker.check_model(model := onnx.load(output))
    assert [node.op_type for node in ours(model)] == ["Frames", "Norm"]
    assert {(each.domain, each.version) for each in model.opset_import} >= {("normplugin", 1)}
    assert not {"block", "instructions"} & {a.name for n in ours(model) for a in n.attribute}
    frames = pixels(2, 30, 47, 3)
    want = expected(normed(), Preprocessor(*STEPS, Geometry.letterbox(8, 10))(frames))
    assert error(want, session(model).run(None, {"image": frames})) < 1e-5
    hooked = ort_transforms.InferenceSession(output)
    assert error(want, hooked.run(None, {"image": frames})) < 1e-5
    assert "Outputs match" in command("verify", source, output).out


def test_the_hook_keeps_no_neighbour_of_such_a_file(tmp_path, cache_folder):
    source = saved(model := baked(), tmp_path / "m.onnx")
    (tmp_path / "notes.txt").touch()
    hooked = ort_transforms.InferenceSession(source, disabled_optimizers=["ConstantFolding"])
    feeds = {"image": pixels(1, 30, 47, 3)}
    assert error(session(model).run(None, feeds), hooked.run(None, feeds)) < 1e-5
    assert list(cache_folder.glob("*/*.onnx")) and not list(cache_folder.glob("*/notes.txt"))


def test_optimize_replaces_a_front_that_was_baked_before(tmp_path):
    plain = ort_transforms.bake(image_model(), *STEPS, geometry="crop").model
    source, output = saved(plain, tmp_path / "m.onnx"), tmp_path / "fast.onnx"
    assert "Outputs match" in command("optimize", source, "-o", output, "--native").out
    assert len(ours(model := onnx.load(output))) == 1 and len(model.graph.node) < 6


def test_extract_takes_the_operator_out():
    result = ort_transforms.extract(baked(image_model()))
    assert not ours(result.model) and result.geometries["image"] == Geometry.letterbox(8, 10)


def test_a_network_of_bytes_with_its_channels_last():
    net = Net(dtype=np.uint8)
    model = net.model([net.op("Identity", net.feed(np.zeros((1, 8, 10, 3)), None, "image"))])
    geometry, frames = Geometry.stretch(8, 10), pixels(1, 30, 47, 3)
    model = ort_transforms.bake(model, geometry=geometry, native=True).model
    assert [node.op_type for node in ours(model)] == ["ByteFrames"]
    (found,) = session(model).run(None, {"image": frames})
    assert np.array_equal(found, Preprocessor(geometry=geometry)(frames).transpose(0, 2, 3, 1))


def test_the_library_infers_shapes():
    model = baked()
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert session(model).get_outputs()[0].shape[1:] == [8, 8, 10]


@pytest.mark.parametrize("at", [0, 1])
def test_a_later_version_of_an_operator_is_refused(at):
    model = baked()
    next(a for a in ours(model)[at].attribute if a.name == "version").i = 2
    with pytest.raises(ORT.errors, match="a later normplugin"):
        session(model)


@pytest.mark.parametrize(("place", "value"), [(0, 9), (1, 0), (22, 99), (-1, 10**6), (25, -1)])
def test_a_damaged_plan_is_refused(place, value):
    model = baked()
    next(a for a in ours(model)[0].attribute if a.name == "integers").ints[place] = value
    with pytest.raises(ORT.errors, match="damaged"):
        session(model)


def test_the_plan_of_version_1_keeps_its_meaning():
    """Swap, then halve both sides by OpenCV's filter, and pad to 2x3 with 7, 8 and 9."""
    header = [0, 3, 3, 3, 2, 1, 0, 0, 0, 1, 0, 2, 3, *[0] * 9, 2]
    steps = [0, 5, 3, 0, 3, 4, 1, 4, 2, 0, 2, 5, 5, 6, 5, 5]
    formulas = [0, 2, 0, 4, 0, 2, 4, 1, 2, 0, 0, 0, 0, 3, 0]
    floats = [*[2.0, 1, -np.inf, np.inf] * 3, 0, 0, 0, 0, 7, 8, 9, 0]
    plan = {"integers": header + steps + formulas, "floats": list(map(float, floats))}
    node = onnx.helper.make_node("Frames", ["x"], ["y"], domain="normplugin", **plan)
    x, y = (onnx.helper.make_tensor_value_info(*end, None) for end in (("x", 2), ("y", 1)))
    opsets = [onnx.helper.make_opsetid("", 13), onnx.helper.make_opsetid("normplugin", 1)]
    graph = onnx.helper.make_graph([node], "stored", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
    (found,) = session(model).run(None, {"x": np.full((2, 4, 3), (10, 20, 30), np.uint8)})
    rows = [[[value, value, pad], [pad] * 3] for value, pad in ((61, 7), (41, 8), (21, 9))]
    assert found.tolist() == rows


def test_what_cannot_be_native_is_refused(tmp_path, monkeypatch):
    source = saved(normed(), tmp_path / "m.onnx")
    assert "ONNX only" in refused(
        tmp_path, "optimize", source, "-o", tmp_path / "m.xml", "--native"
    )
    with pytest.raises(NormpluginError, match="ONNX only"):
        OV.verbs.optimize(source, native=True)
    with pytest.raises(NormpluginError, match="not portable"):
        ORT.verbs.bake(source, *STEPS, native=True, portable=True)
    monkeypatch.setenv(library.SWITCH, "0")
    assert library.SWITCH in refused(tmp_path, "library")
    assert library.SWITCH in refused(tmp_path, "optimize", source, "-o", source, "--native")


def test_the_c_sample(tmp_path):
    runtime = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"), None)
    if sys.platform != "linux" or not runtime:
        pytest.skip("the runtime's wheel has no library to link with here")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    program, source = tmp_path / "native", HERE.parents[1] / "samples/native.c"
    flags = ["-Wall", "-Werror", f"-I{HERE / 'include'}", f"-Wl,-rpath,{tmp_path}"]
    try:
        subprocess.run(["cc", *flags, source, runtime, "-o", program], check=True)
    except FileNotFoundError:
        pytest.skip("there is no C compiler")
    model = baked(image_model(), "crop")
    words = (
        saved(model, tmp_path / "raw.onnx"),
        library.LIBRARY,
        "image",
        model.graph.output[0].name,
    )
    printed = subprocess.run([program, *words], check=True, capture_output=True).stdout
    frame = np.full((1, 1080, 1920, 3), 128, np.uint8)
    assert float(printed) == pytest.approx(session(model).run(None, {"image": frame})[0].flat[0])
