"""``normplugin.Preprocessor``, as users call it."""

import json
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from normplugin import Geometry, InputFormat, Normalization, NormpluginError, Preprocessor
from normplugin.native import library
from tests.support.runtimes import error
from tests.support.users import expected, image_model, normalized, normalizing, pixels

IMAGENET, BGR = Normalization.preset("imagenet"), InputFormat(color="bgr")
FRAME = pixels(90, 120, 3)


@pytest.fixture(params=["native", "numpy"])
def pre(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setenv(library.SWITCH, "0")
    else:
        request.getfixturevalue("native")
    made = Preprocessor(IMAGENET, BGR, Geometry.stretch(24, 32))
    assert made.is_native == (request.param == "native")
    return made


def by_pillow(*frames):
    pictures = [Image.fromarray(each).resize((32, 24), Image.BILINEAR) for each in frames]
    return normalized(np.stack(pictures))


def assert_same(found, want):
    assert found.dtype == np.float32 and found.shape == want.shape and found.flags.c_contiguous
    np.testing.assert_allclose(found, want, atol=1e-6)


def test_a_frame_a_list_and_boxes(pre):
    assert_same(pre(FRAME), by_pillow(FRAME))
    assert_same(pre(Image.fromarray(FRAME)), by_pillow(FRAME))
    assert_same(pre(frames := [FRAME, pixels(7, 50, 3)], threads=3), by_pillow(*frames))
    boxes = [[10, 20, 70, 45], [-9.0, 30.4, 500, np.inf]]
    assert_same(pre(FRAME, boxes=boxes), by_pillow(FRAME[20:45, 10:70], FRAME[30:]))
    assert pre(FRAME, boxes=[]).shape == pre([]).shape == (0, 3, 24, 32)


def test_it_writes_into_the_callers_array(pre):
    batch = np.zeros((3, 3, 24, 32), np.float32)
    out = batch[1:2]
    assert pre(FRAME, out=out) is out
    assert_same(out, by_pillow(FRAME))
    assert not batch[::2].any()


@pytest.mark.parametrize(
    ("frames", "more", "words"),
    [
        (FRAME.astype("f"), {}, "uint8, not float32"),
        (None, {}, "not NoneType"),
        (FRAME[..., :2], {}, r"\[rows, width, 3\]"),
        (FRAME[..., 0], {}, r"\[rows, width, 3\]"),
        (FRAME[:0], {}, "not empty"),
        (np.zeros((1, 16385, 3), np.uint8), {}, "16384"),
        (FRAME, {"boxes": [[0, 0, 9, 9], [5, 5, 5, 9]]}, "box 1.*no pixel"),
        (FRAME, {"boxes": [[130, 0, 140, 9]]}, "no pixel"),
        (FRAME, {"boxes": [[0, 0, np.nan, 9]]}, "no pixel"),
        (FRAME, {"boxes": [[0, 0, 9, 9, 0.5]]}, "four numbers"),
        (FRAME, {"boxes": [[0, 0, 9, 9], [1]]}, "four numbers"),
        ([FRAME, FRAME], {"boxes": [[0, 0, 9, 9]]}, "one frame"),
        (FRAME, {"out": np.empty((1, 3, 24, 32))}, "float32 array of shape"),
        (FRAME, {"out": np.empty((1, 3, 24, 64), "f")[..., ::2]}, "contiguous"),
        (FRAME, {"threads": 0}, "threads"),
    ],
)
def test_bad_input_raises(pre, frames, more, words):
    with pytest.raises(NormpluginError, match=words):
        pre(frames, **more)


def test_sizes_that_make_no_batch_and_odd_yuv_raise():
    with pytest.raises(NormpluginError, match="120x90, which make no batch"):
        Preprocessor(IMAGENET)([FRAME, FRAME[:50]])
    with pytest.raises(NormpluginError, match="no NV12 frame"):
        Preprocessor(IMAGENET, InputFormat(color="nv12"))(pixels(91, 120))
    with pytest.raises(NormpluginError, match="a normplugin.Geometry"):  # noqa: RUF043
        Preprocessor(IMAGENET, BGR, "letterbox")


@pytest.mark.parametrize(
    ("numbers", "fed", "shape"),
    [
        (IMAGENET, InputFormat(color="nv12", yuv="bt709"), (60, 64, 1)),
        (IMAGENET, InputFormat(color="gray"), (40, 64, 1)),
        (IMAGENET, InputFormat("u8", "nchw", "bgr"), (3, 40, 64)),
        (IMAGENET, InputFormat("f32", "nhwc", "bgr"), (40, 64, 3)),
        (Normalization(9, 60, clip=(20, 200), clip_normalized=(0.5, 3)), BGR, (40, 64, 3)),
        (Normalization(9, -60, clip=((1, 20, 50), (200, 90, 99))), BGR, (40, 64, 3)),
        (Normalization(standardize=(2, 3)), BGR, (40, 64, 3)),
    ],
    ids=str,
)
def test_it_gives_what_a_baked_model_computes(runtime, numbers, fed, shape):
    fed = InputFormat(fed.dtype or "u8", fed.layout or "nhwc", fed.color, fed.yuv)
    geometry, model = Geometry.letterbox(8, 10, "pillow-bilinear", (1, 50, 200)), image_model()
    frame = pixels(*shape, dtype=np.uint8 if fed.dtype == "u8" else np.float32)
    baked = runtime.verbs.bake(runtime.load(model), numbers, fed, geometry=geometry).model
    want = runtime.run(baked, {"image": frame[None]})
    x = Preprocessor(numbers, fed, geometry)(frame)
    assert error(want, expected(model, x)) < 0.02
    result = runtime.verbs.extract(baked)
    assert_same(result.preprocessors["image"](frame), x)


def test_extract_gives_one_for_a_models_own_normalization(runtime):
    model, frames = image_model(normalizing), pixels(1, 3, 8, 10, dtype=np.float32)
    result = runtime.verbs.extract(runtime.load(model))
    found = runtime.run(result.model, {"image": result.preprocessors["image"](frames)})
    assert error(expected(model, frames), found) < 1e-5
    assert not runtime.verbs.move_to_preprocess(runtime.load(model)).preprocessors


def test_load_follows_a_config_and_imports_no_runtime(tmp_path):
    config = {"image_processor_type": "ViTImageProcessor", "size": {"height": 24, "width": 32}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config), encoding="utf-8")
    resized = np.asarray(Image.fromarray(FRAME).resize((32, 24), Image.BILINEAR))
    pre = Preprocessor.load(tmp_path, BGR)
    assert_same(pre(FRAME), resized[None, ..., ::-1].transpose(0, 3, 1, 2) / 127.5 - 1)
    assert pre.geometry == Geometry.stretch(24, 32)
    program = (
        "import sys, numpy, normplugin; "
        "normplugin.Preprocessor.load(sys.argv[1])(numpy.zeros((5, 5, 3), 'u1')); "
        "assert not {'onnx', 'onnxruntime', 'openvino'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def test_threads_and_processes_may_share_one(pre):
    frames = [np.roll(FRAME, at, 0) for at in range(12)]
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(pickle.loads(pickle.dumps(pre)), frames)))
    assert_same(found, by_pillow(*frames))


def test_a_large_frame_is_not_copied(native):
    frame = np.broadcast_to(pixels(1, 8192, 3), (8192, 8192, 3))
    pre = Preprocessor(IMAGENET, BGR, Geometry.letterbox(64, 64))
    tracemalloc.start()
    found, (_, peak) = pre(frame), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * found.nbytes
