import configparser
import itertools
import json
import re
import shlex
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest

from normplugin.base.errors import NormpluginError
from normplugin.inputs.normalization import InputFormat, Normalization
from normplugin.settings import FORMATS, InputSettings, render, takes_one_scale

MEAN, STD, ONE_STD = [10.5, 120.25, 200], [50, 60, 70.5], [57.375] * 3
FRAME = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
BGR_FRAMES = InputFormat("u8", "nhwc", "bgr")
NASTY = 'a\'"""\n\x1b[31m[/b]--> */ coding: x \u2028\\'


def settings(std=STD, color="rgb", mean=MEAN, **fields):
    base = InputSettings(Normalization(mean, std, 1, color), BGR_FRAMES, "nchw", "f32", 1, 4, False)
    return replace(base, **fields)


def run(format, inputs, **names):
    exec(render(format, inputs).encode(), names)
    return names


def assert_normalizes(result, std=STD):
    np.testing.assert_allclose(result, (FRAME - np.array(MEAN)) / std, atol=1e-5)


@pytest.fixture
def coremltools(monkeypatch):
    layouts = SimpleNamespace(RGB="rgb", BGR="bgr", GRAYSCALE="gray")
    module = SimpleNamespace(ImageType=SimpleNamespace, colorlayout=layouts, RangeDim=Mock())
    monkeypatch.setitem(sys.modules, "coremltools", module)


def test_json_is_free_of_noise_and_loads_again(tmp_path):
    imagenet = Normalization.preset("imagenet").in_input_units()
    text = render("json", {"x": settings(normalization=imagenet, swap=True)})
    entry = {
        "mean": [123.675, 116.28, 103.53],
        "std": [58.395, 57.12, 57.375],
        "color": "rgb",
        "fed": {"dtype": "u8", "layout": "nhwc", "color": "bgr"},
    }
    assert json.loads(text) == {"format": 1, "inputs": {"x": entry}}
    (tmp_path / "x.json").write_text(text)
    assert Normalization.load(tmp_path / "x.json") == Normalization(
        entry["mean"], entry["std"], 1, "rgb"
    )


def test_json_records_a_swap_that_colours_do_not_tell():
    each = settings(1 / 3, None, np.float32(0.485), fed=InputFormat(), swap=True)
    entry = json.loads(render("json", {"x": each}))["inputs"]["x"]
    assert entry["reverse_channels"] is True
    assert (entry["mean"], entry["std"]) == ([0.485], [0.333333333333333])


def test_nothing_extracted():
    assert render("json", {}) == '{"format": 1, "inputs": {}}\n'
    assert {render(format, {}) for format in FORMATS[1:]} == {""}


@pytest.mark.parametrize(
    ("fed", "layout", "swap", "batch"),
    list(itertools.product(["nchw", "nhwc", None], ["nchw", "nhwc"], [False, True], [False, True])),
)
def test_numpy_turns_what_was_fed_into_what_the_model_takes(fed, layout, swap, batch):
    def arranged(image, layout):
        image = image.transpose(2, 0, 1) if layout == "nchw" else image
        return image[None] if batch else image

    each = settings(color=None, fed=InputFormat("u8", fed), layout=layout, swap=swap)
    each = replace(each, rank=3 + batch, channel_axis=batch + 2 * (layout == "nhwc"))
    given = arranged(FRAME[..., ::-1] if swap else FRAME, fed or layout)
    result = run("numpy", {"x": each})["preprocess"](given)
    assert result.dtype == np.float32 and result.flags.c_contiguous
    np.testing.assert_allclose(result, arranged((FRAME - np.array(MEAN)) / STD, layout), atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "name"), [("f16", "float16"), ("f64", "float64"), ("bf16", "bfloat16")]
)
def test_numpy_needs_no_axis_for_one_value(dtype, name):
    each = InputSettings(Normalization(1, 2, 1), InputFormat(), None, dtype, None, None, False)
    result = run("numpy", {"x": each})["preprocess"]([3, 5])
    assert (result.dtype.name, result.tolist()) == (name, [1, 2])


@pytest.mark.parametrize(("layout", "axis"), [("nchw", 1), ("nhwc", 3)])
@pytest.mark.parametrize(
    ("color", "swap", "step"),
    [("rgb", False, -1), ("bgr", True, 1), (None, True, -1), (None, False, 1)],
)
def test_opencv_takes_a_bgr_frame(layout, axis, color, swap, step):
    each = settings(ONE_STD, color, fed=InputFormat(), layout=layout, channel_axis=axis, swap=swap)
    result = run("opencv", {"x": each})["preprocess"](FRAME[..., ::step].copy())
    assert_normalizes(np.moveaxis(result, axis, -1)[0], ONE_STD)
    assert ("unknown" in render("opencv", {"x": each})) == (color is None)


@pytest.mark.parametrize(
    ("color", "frame", "channels"),
    [
        ("gray", FRAME[..., 0], 1),
        ("gray", FRAME[..., [0, 0, 0]], 1),
        (None, FRAME[..., 0], 1),
        (None, FRAME[..., [0, 0, 0]], 3),
    ],
)
def test_opencv_with_one_value(color, frame, channels):
    preprocess = run("opencv", {"x": settings(2, color, 9, fed=InputFormat())})["preprocess"]
    expected = np.broadcast_to((FRAME[..., 0] - 9.0) / 2, (1, channels, 5, 7))
    np.testing.assert_array_equal(preprocess(frame.copy()), expected)


def test_deepstream():
    parser = configparser.ConfigParser()
    parser.read_string(render("deepstream", {NASTY: settings(ONE_STD, "bgr", channel_axis=3)}))
    keys = parser["property"]
    offsets = np.array(keys["offsets"].split(";"), float)
    assert_normalizes(float(keys["net-scale-factor"]) * (FRAME - offsets), ONE_STD)
    assert (keys["model-color-format"], keys["network-input-order"]) == ("1", "1")


def test_rknn():
    keys = {}
    inputs = {NASTY: settings(color="bgr"), "b": settings(2, "rgb", 1)}
    run("rknn", inputs, rknn=SimpleNamespace(config=keys.update))
    assert_normalizes((FRAME - np.array(keys["mean_values"][0])) / keys["std_values"][0])
    assert (keys["std_values"][1], keys["quant_img_RGB2BGR"]) == ([2] * 3, [True, False])


def test_ncnn():
    text = render("ncnn", {NASTY: settings()})
    code = [line for line in text.splitlines() if not line.startswith("//")]
    mean, norm = (np.array(re.findall(r"([-+.e\d]+)f", line), float) for line in code[:2])
    assert_normalizes((FRAME - mean) * norm)
    assert code[2:] == ["in.substract_mean_normalize(mean_vals, norm_vals);"]
    assert "Feed RGB" in text and "\\\n" not in text


def test_coreml(coremltools):
    image, gray = run("coreml", {NASTY: settings(ONE_STD), "g": settings(2, "gray", 1)})["inputs"]
    assert_normalizes(FRAME * image.scale + image.bias, ONE_STD)
    assert (image.name, image.color_layout, image.channel_first) == (NASTY, "rgb", True)
    assert (gray.bias, gray.color_layout) == (-0.5, "gray")


def test_tflite():
    (tensor,) = json.loads(render("tflite", {NASTY: settings()}))["input_tensor_metadata"]
    (unit,) = tensor["process_units"]
    assert_normalizes((FRAME - np.array(unit["options"]["mean"])) / unit["options"]["std"])
    assert (tensor["name"], unit["options_type"]) == (NASTY, "NormalizationOptions")


def test_hailo():
    names = run("hailo", {NASTY: settings()}, normalization=lambda m, s: (FRAME - np.array(m)) / s)
    assert_normalizes(names["normalization1"])


def test_ovms():
    words = shlex.split(render("ovms", {NASTY: settings()}))
    flags = dict(zip(words[::2], words[1::2], strict=True))
    mean, scale = (np.array(json.loads(flags.pop(flag))) for flag in ("--mean", "--scale"))
    assert_normalizes((FRAME - mean) / scale)
    assert flags == {
        "--layout": "NHWC:NCHW",
        "--color_format": "BGR:RGB",
        "--precision": "uint8:fp32",
    }


@pytest.mark.parametrize(("color", "reverses"), [("rgb", "True"), ("bgr", "False")])
def test_model_api(color, reverses):
    section = ElementTree.fromstring(render("model-api", {NASTY: settings(color=color)}))
    keys = {entry.tag: entry.get("value") for entry in section}
    mean, scale = (np.array(keys[f"{key}_values"].split(), float) for key in ("mean", "scale"))
    assert_normalizes((FRAME - mean) / scale)
    assert (keys["reverse_input_channels"], keys["embedded_processing"]) == (reverses, "False")


@pytest.mark.parametrize("format", ["numpy", "opencv"])
def test_several_inputs_give_functions_by_name(format):
    functions = run(format, {NASTY: settings(ONE_STD), "b": settings(2)})["preprocess"]
    frame = FRAME[..., ::-1].copy()
    for name, std in ((NASTY, ONE_STD), ("b", 2)):
        result = functions[name](frame if format == "opencv" else frame[None])
        assert_normalizes(result[0].transpose(1, 2, 0), std)


@pytest.mark.parametrize("format", FORMATS)
def test_names_cannot_reach_the_terminal(format):
    assert render(format, {NASTY: settings(ONE_STD)}).replace("\n", "").isprintable()


def test_numbers_for_unit_range_carry_a_warning():
    assert "dividing by 255" in render("hailo", {"x": settings(0.5, mean=0.5, fed=InputFormat())})
    assert "dividing by 255" not in render("hailo", {"x": settings(fed=InputFormat())})


def test_one_scale_targets_refuse_unequal_stds():
    formats = list(filter(takes_one_scale, FORMATS))
    assert formats == ["opencv", "deepstream", "coreml"]
    for format in formats:
        with pytest.raises(NormpluginError, match=f"format {format} .* one scale"):
            render(format, {"x": settings()})


@pytest.mark.parametrize(
    ("format", "inputs", "cause"),
    [
        ("onnx", {}, "use one of: json, numpy"),
        ("ovms", {"a": settings(), "b": settings()}, "one input"),
        ("ovms", {"x": settings(dtype="bf16")}, "convert to bf16"),
        ("numpy", {"x": settings(layout=None, channel_axis=None)}, "--channel-axis"),
        ("opencv", {"x": settings(ONE_STD, rank=5)}, "image input"),
        ("ncnn", {"x": settings(channel_axis=3)}, "channels first"),
        ("tflite", {"x": settings(color="bgr")}, "feed RGB"),
    ],
)
def test_what_a_target_cannot_express(format, inputs, cause):
    with pytest.raises(NormpluginError, match=cause):
        render(format, inputs)
