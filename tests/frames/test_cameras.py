"""Every colour format in a graph, and arrays that are no frame."""

import contextlib

import cv2
import numpy as np
import onnxruntime
import pytest

from normplugin import Geometry
from normplugin.pixels.colours import MATRICES
from tests.support.frames import Camera, cropping
from tests.support.runtimes import ORT, OV

ODD_WINDOW = cropping("pillow-bilinear")


def runner(runtime, model, threads=1):
    if runtime is ORT:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return lambda x: session.run(None, {"x": x})[0]
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    compiled = OV.core.compile_model(model, "CPU", config)
    return lambda x: compiled(x)[0]


@pytest.mark.parametrize(
    ("color", "channels", "code"),
    [
        ("nv21", 3, cv2.COLOR_YUV2RGB_NV21),
        ("i420", 3, cv2.COLOR_YUV2RGB_I420),
        ("yuyv", 3, cv2.COLOR_YUV2RGB_YUYV),
        ("rgba", 3, cv2.COLOR_RGBA2RGB),
        ("gray", 3, cv2.COLOR_GRAY2RGB),
        ("rgb", 1, cv2.COLOR_RGB2GRAY),
        ("bgra", 1, cv2.COLOR_BGRA2GRAY),
    ],
)
def test_formats_are_decoded_as_opencv_does(runtime, color, channels, code):
    camera = Camera(color, Geometry.crop(6, 10, "opencv-nearest"), channels)
    frames = camera.noise(6, 14, batch=2)
    expected = np.array([np.atleast_3d(cv2.cvtColor(frame, code))[:, 2:12] for frame in frames])
    found = runner(runtime, camera.baked(runtime))(frames)
    assert np.abs(np.moveaxis(found, 1, -1) - expected).max() <= 1


@pytest.mark.parametrize(
    ("color", "yuv"), list(zip(["i420", "nv21", "yuyv", "nv12"], MATRICES, strict=True))
)
def test_each_matrix_in_a_window_that_splits_colours(runtime, color, yuv):
    camera = Camera(color, ODD_WINDOW, yuv=yuv)
    assert camera.levels_off(runner(runtime, camera.baked(runtime))) <= 2


@pytest.mark.parametrize("color", ["gray", "bgra"])
def test_a_coloured_border_around_other_channels(runtime, color):
    camera = Camera(color, Geometry.letterbox(48, 64, value=(0, 128, 255)))
    assert camera.levels_off(runner(runtime, camera.baked(runtime))) <= 2


EMPTY = [(1, 0, 0), (1, 6, 0), (0, 6, 4)]
NO_FRAMES = {
    "rgb": [*EMPTY, (1, 1, 16385)],
    "i420": [*EMPTY, (1, 7, 6), (1, 8, 6), (1, 6, 5)],
    "yuyv": [*EMPTY, (1, 6, 5)],
}


@pytest.mark.parametrize("color", NO_FRAMES)
@pytest.mark.parametrize(
    ("runtime", "threads"), [(ORT, 1), (OV, 2)], ids=["onnxruntime", "openvino"]
)
def test_what_is_no_frame_fails_and_harms_no_later_run(runtime, threads, color):
    camera = Camera(color, ODD_WINDOW)
    run = runner(runtime, camera.baked(runtime), threads)
    before = run(good := camera.noise(60, 80))
    for shape in NO_FRAMES[color]:
        with pytest.raises(Exception, match=r"empty_or_impossible|incompatible"):
            run(np.zeros((*shape, camera.format.depth), np.uint8))
        assert np.array_equal(run(good), before)


def test_openvino_on_one_thread():
    """Its blocking call drops all errors of a run, so only the input's bounds can raise there."""
    camera, config = Camera("nv12", ODD_WINDOW), {"INFERENCE_NUM_THREADS": 1}
    request = OV.core.compile_model(camera.baked(OV), "CPU", config).create_infer_request()
    before = request.infer(good := camera.noise(60, 80))[0]
    with pytest.raises(RuntimeError, match="incompatible"):
        request.infer(np.zeros((1, 0, 0, 1), np.uint8), share_inputs=True)
    for shape in [(1, 91, 80, 1), (1, 90, 81, 1)]:
        with pytest.raises(RuntimeError, match="empty_or_impossible"):
            request.start_async(np.zeros(shape, np.uint8))
            request.wait()
        with contextlib.suppress(RuntimeError):
            request.infer(np.zeros(shape, np.uint8))
        assert np.array_equal(request.infer(good)[0], before)
