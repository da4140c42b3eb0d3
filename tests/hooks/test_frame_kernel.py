"""Both hooks resize with the native kernel, and are as safe as the graph that it replaces."""

import gc
import logging
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import openvino as ov
import pytest

import ort_transforms
import ov_normplugin
from normplugin import Geometry, InputFormat, Normalization, Preprocessor
from normplugin.native import library
from tests.hooks.support import F32
from tests.support.runtimes import ORT, OV, error
from tests.support.users import expected, image_model, pixels, saved

pytestmark = pytest.mark.skipif(not library.available(), reason=library.status())
IMAGENET, BGR = Normalization.preset("imagenet"), InputFormat("u8", "nhwc", "bgr")
# A graph rounds OpenCV's filter differently, so only the kernel gives exactly WANT.
BOXED, FRAMES = Geometry.letterbox(8, 10), pixels(1, 37, 52, 3)
BAKE = {"normalization": IMAGENET, "input_format": BGR, "geometry": BOXED}
WANT = expected(image_model(), Preprocessor(IMAGENET, BGR, BOXED)(FRAMES))


def started(runtime, path, threads=2, **arguments):
    """A function from frames to outputs."""
    if runtime is ORT:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        session = ort_transforms.InferenceSession(path, options, **arguments)
        return lambda frames: session.run(None, {"image": frames})
    ov_normplugin.register(core := ov.Core(), **arguments)
    compiled = core.compile_model(path, "CPU", F32 | {"INFERENCE_NUM_THREADS": threads})
    return lambda frames: [compiled(frames)[0]]


@pytest.fixture
def source(tmp_path):
    return saved(image_model(), tmp_path / "model.onnx")


def baked(runtime, source):
    runtime.verbs.bake(source, **BAKE).save(path := source.with_name(f"raw{runtime.suffix}"))
    return path


@pytest.mark.parametrize("was_baked", [False, True])
def test_a_hook_uses_the_kernel_also_from_its_cache(runtime, source, was_baked, caplog):
    caplog.set_level(logging.INFO, "normplugin")
    path, arguments = (baked(runtime, source), {}) if was_baked else (source, BAKE)
    for _ in range(2):
        assert error(WANT, started(runtime, path, **arguments)(FRAMES)) < 1e-5
    assert "native kernels), from the cache" in caplog.messages[-1]


def test_without_the_library_the_graph_resizes(runtime, source, monkeypatch):
    started(runtime, source, **BAKE)
    monkeypatch.setenv(library.SWITCH, "0")
    assert 1e-5 < error(WANT, started(runtime, source, **BAKE)(FRAMES)) < 0.02


@pytest.mark.parametrize("threads", [1, 2])
def test_bad_frames_raise_and_do_no_harm(runtime, source, threads):
    run = started(runtime, source, threads, **BAKE | {"input_format": InputFormat(color="nv12")})
    (good,) = run(frame := pixels(1, 30, 40, 1))
    for rows, width in ((31, 40), (30, 41), (0, 40), (3, 16386)):
        with pytest.raises(runtime.errors):
            run(np.zeros((1, rows, width, 1), np.uint8))
        assert np.array_equal(run(frame)[0], good)


def test_a_front_that_was_edited_stays(runtime, source):
    model = onnx.load(baked(ORT, source))
    for node in model.graph.node:
        node.input[:] = ["inverted" if name == "image" else name for name in node.input]
    table = onnx.numpy_helper.from_array(np.arange(255, -1, -1, np.int16).astype(np.uint8), "table")
    model.graph.initializer.append(table)
    model.graph.node.insert(0, onnx.helper.make_node("Cast", ["image"], ["levels"], to=7))
    model.graph.node.insert(1, onnx.helper.make_node("Gather", ["table", "levels"], ["inverted"]))
    assert error(WANT, started(runtime, saved(model, source))(255 - FRAMES)) < 0.02


def test_a_network_that_reads_its_inputs_size(runtime, tmp_path):
    def start(net, x):
        return net.op("Reshape", net.op("Relu", x), net.op("Shape", x))

    model = image_model(start, declared=["n", 3, "h", "w"])
    geometry = Geometry.letterbox(32, 32, stride=8)
    run = started(runtime, saved(model, tmp_path / "m.onnx"), **BAKE | {"geometry": geometry})
    for frames in (pixels(2, 20, 70, 3), pixels(1, 70, 30, 3)):
        want = expected(model, Preprocessor(IMAGENET, BGR, geometry)(frames))
        assert error(want, run(frames)) < 1e-5


def test_what_openvino_hands_out_holds_standard_operations(source, tmp_path):
    ov_normplugin.register(core := ov.Core(), **BAKE)
    ov.save_model(model := core.read_model(source), tmp_path / "read.xml", False)
    assert error(WANT, OV.run(tmp_path / "read.xml", {"image": FRAMES})) < 0.02
    compiled = core.compile_model(model, "CPU", F32)
    assert error(WANT, [compiled(FRAMES)[0]]) < 1e-5
    model.reshape([1, 5, 5, 3])
    imported = ov.Core().import_model(compiled.export_model(), "CPU", F32)
    assert error(WANT, [imported(FRAMES)[0]]) < 0.02


def test_openvinos_own_cache_serves_the_second_start(source, tmp_path):
    for is_second in (False, True):
        ov_normplugin.register(core := ov.Core(), **BAKE)
        compiled = core.compile_model(source, "CPU", F32 | {"CACHE_DIR": str(tmp_path / "blobs")})
        assert compiled.get_property("LOADED_FROM_CACHE") == is_second
        assert error(WANT, [compiled(FRAMES)[0]]) < 1e-5


def test_inferences_on_openvino_leave_no_operations_behind(source):
    def operations():
        return sum(issubclass(type(each), ov.Op) for each in gc.get_objects())

    run = started(OV, source, **BAKE)
    before = operations()
    for width in range(20, 30):
        run(pixels(1, 20, width, 3))
    assert operations() == before


def test_a_program_may_end_with_requests_under_way(source):
    program = f"""
import numpy, openvino, ov_normplugin
ov_normplugin.register()
queue = openvino.AsyncInferQueue(openvino.compile_model({str(baked(OV, source))!r}, "CPU"), 8)
for _ in queue:
    queue.start_async(numpy.zeros((1, 1080, 1920, 3), "u1"))
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)
