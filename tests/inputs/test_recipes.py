"""Any camera and any recipe by flags, against Pillow and OpenCV."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from normplugin import Geometry, InputFormat, Normalization, NormpluginError
from tests.support.nets import Net
from tests.support.users import (
    IMAGENET,
    baked_by_flags,
    command,
    copying,
    hooked,
    pixels,
    refused,
    saved,
)

BYTES = "--mean 0 --std 1 --rescale 1 --dtype u8 --layout nhwc"


def assert_gives(runtime, file, fed, want):
    got = runtime.run(file, {"x": fed[None]})[0][0].transpose(1, 2, 0)
    assert got.shape == want.shape and np.abs(got - want).max() <= 2.01


def test_resize_to_a_shortest_edge_and_crop(runtime, tmp_path):
    flags, frame = f"{BYTES} --resize crop --crop-from 32", pixels(60, 75, 3)
    file, _ = baked_by_flags(runtime, tmp_path, copying(1, 3, 28, 28), flags)
    want = np.asarray(Image.fromarray(frame).resize((40, 32), Image.BILINEAR))[2:30, 6:34]
    assert_gives(runtime, file, frame, want)


@pytest.mark.parametrize(
    ("flags", "rows", "top"), [("--align corner", 64, 0), ("--stride 16", 48, 6)]
)
def test_letterboxes(runtime, tmp_path, flags, rows, top):
    flags, frame = f"{BYTES} --resize letterbox --size 64 {flags}", pixels(72, 128, 3)
    file, _ = baked_by_flags(runtime, tmp_path, copying(1, 3, "h", "w"), flags)
    want = np.full((rows, 64, 3), 114)
    want[top : top + 36] = cv2.resize(frame, (64, 36))
    assert_gives(runtime, file, frame, want)


CAMERAS = {
    "i420": ((24, 20, 1), cv2.COLOR_YUV2RGB_I420),
    "nv21": ((24, 20, 1), cv2.COLOR_YUV2RGB_NV21),
    "yuyv": ((16, 20, 2), cv2.COLOR_YUV2RGB_YUYV),
    "bgra": ((16, 20, 4), cv2.COLOR_BGRA2RGB),
    "rgba": ((16, 20, 4), cv2.COLOR_RGBA2RGB),
    "gray": ((16, 20, 1), cv2.COLOR_GRAY2RGB),
    "bgr": ((16, 20, 3), cv2.COLOR_BGR2RGB),
}


@pytest.mark.parametrize("color", CAMERAS)
@pytest.mark.parametrize("network", ["rgb", "bgr", "gray"])
def test_every_camera_into_every_network(runtime, color, network):
    (shape, code), channels = CAMERAS[color], 1 if network == "gray" else 3
    original = runtime.load(copying(1, channels, 16, 20))
    numbers = Normalization(color=None if network == "gray" else network)
    baked = runtime.verbs.bake(original, numbers, InputFormat("u8", "nhwc", color)).model
    rgb = cv2.cvtColor(fed := pixels(*shape), code)
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    assert_gives(runtime, baked, fed, {"rgb": rgb, "bgr": rgb[..., ::-1], "gray": gray}[network])
    x = pixels(1, channels, 16, 20, dtype=np.float32)
    assert np.array_equal(runtime.run(runtime.verbs.extract(baked).model, {"x": x})[0], x)


def test_a_preset_of_one_value_serves_a_gray_network(runtime, tmp_path):
    flags, frame = "--preset unit --dtype u8 --layout nhwc --color bgr", pixels(16, 20, 3)
    file, said = baked_by_flags(runtime, tmp_path, copying(1, 1, 16, 20), flags, checked=True)
    got = runtime.run(file, {"x": frame[None]})[0][0, 0]
    assert np.abs(got * 255 - cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)).max() <= 1.01
    assert "assumed" not in said


def test_the_matrix_is_named_or_chosen(runtime, tmp_path):
    """Pure red in BT.709 at limited range is Y 63, Cb 102 and Cr 240."""
    red = np.vstack([np.full((8, 8), 63), np.tile([102, 240], (4, 4))]).astype(np.uint8)[..., None]
    flags = f"{BYTES} --model-color rgb --color nv12"
    assert "taken as bt601" in baked_by_flags(runtime, tmp_path, copying(1, 3, 8, 8), flags)[1]
    file, said = baked_by_flags(runtime, tmp_path, copying(1, 3, 8, 8), f"{flags} --yuv bt709")
    assert "bt601" not in said
    assert_gives(runtime, file, red, np.full((8, 8, 3), [255, 0, 0]))
    settings = json.loads(command("extract", file, "-o", file, "--no-verify").out)
    assert settings["inputs"]["x"]["fed"]["yuv"] == "bt709"


@pytest.mark.parametrize("color", ["nv12", "bgra", "gray", None])
def test_a_hook_passes_on_a_model_that_is_baked_alike(runtime, tmp_path, color):
    unit, fed = Normalization.preset("unit"), InputFormat(color=color)
    path = tmp_path / f"m{runtime.suffix}"
    runtime.verbs.bake(runtime.load(copying(1, 3, 8, 8)), unit, fed, geometry="crop").save(path)
    hooked(runtime, path, normalization=unit.in_input_units(), input_format=fed, geometry="crop")
    other = InputFormat(color="nv12", yuv="bt709")
    with pytest.raises(NormpluginError, match="already baked"):
        hooked(runtime, path, normalization=unit, input_format=other, geometry="crop")


@pytest.mark.parametrize("numbers", [IMAGENET, Normalization(0.13, 0.31, 1 / 255)])
@pytest.mark.parametrize("how", ["stretch", "letterbox"])
def test_equal_mathematics_gives_an_equal_model(runtime, numbers, how):
    x = np.random.default_rng(0).uniform(0, 255, (1, len(numbers.mean), 20, 30)).astype(np.float32)
    model = runtime.load(copying(1, len(numbers.mean), 8, 8))
    spelled, plain = (
        runtime.run(runtime.verbs.bake(model, each, geometry=how).model, {"x": x})[0]
        for each in (numbers, numbers.in_input_units())
    )
    np.testing.assert_allclose(spelled, plain, atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "warns"), [("", True), ("--pad-value 0.4", False), ("--mean 0.5 --std 0.5", False)]
)
def test_a_letterbox_of_unknown_range(runtime, tmp_path, flags, warns):
    _, said = baked_by_flags(runtime, tmp_path, copying(1, 3, 8, 8), f"--resize letterbox {flags}")
    assert ("give --pad-value" in said) == warns


def test_flags_overrule_a_config(runtime, tmp_path):
    config = {"image_processor_type": "CLIPImageProcessor", "size": 32, "crop_size": 28}
    (path := tmp_path / "other.json").write_text(json.dumps(config))
    flags = f"--config {path} --resize config --size 56 --filter bilinear --rescale 1"
    file, said = baked_by_flags(runtime, tmp_path, copying(1, 3, 56, 56), flags)
    assert all(f"{flag} overrules" in said for flag in ("--size", "--filter", "--rescale"))
    assert str(Geometry.load(file)) == (
        "resize to a shortest edge of 64 (pillow-bilinear), then crop the centre to 56x56"
    )
    assert runtime.verbs.inspect(file).inputs["x"]["record"]["rescale"] == 1


def test_a_size_that_the_network_rejects(runtime, tmp_path):
    net = Net()
    x = net.op("Reshape", net.feed(np.zeros(1), [1, 3, "h", "w"], "x"), net.ints(1, 3 * 12 * 12))
    source = saved(net.model([net.op("Tanh", x)]), tmp_path / "m.onnx")
    words = ("bake", source, "-o", tmp_path / f"out{runtime.suffix}", "--resize", "stretch")
    assert "does not run at 16x16" in refused(tmp_path, *words, "--size", "16", "--no-verify")
    with pytest.raises(NormpluginError, match="does not run at 16x16"):
        runtime.verbs.bake(source, geometry=Geometry.stretch(16, 16))
    command(*words, "--size", "12", "--no-verify")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--resize crop --crop-from 4", "--crop-from 8 or more"),
        ("--resize stretch --crop-from 9", "goes with --resize crop"),
        ("--resize crop --align corner", "goes with --resize letterbox"),
        ("--resize letterbox --align top", "centre"),
        ("--resize letterbox --stride 3", "such as 9x9"),
        ("--resize letterbox --stride 0", "from 1 to"),
        ("--resize letterbox --stride 4", "takes 8x8 only"),
        ("--color yuyv --resize crop --shape 1,8,7,2", "even width"),
        ("--color i420 --yuv bt2020", "bt709-full"),
    ],
)
def test_bad_flags(tmp_path, flags, words):
    source = saved(copying(1, 3, 8, 8), tmp_path / "m.onnx")
    assert words in refused(tmp_path, "bake", source, "-o", tmp_path / "out.onnx", *flags.split())
