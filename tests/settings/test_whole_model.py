"""Settings depend on more than the numbers: on the input's shape, and on the other inputs."""

import configparser
import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.nets import Net
from tests.support.users import STD, command, refused, saved

HALF = ("--mean", "127.5", "--std", "127.5")


def model(shape=(1, 3, 8, 10), last=False, extra=None):
    """A Conv on the input "image", which ``extra``, of that shape, precedes."""
    n = Net()
    outputs = [n.op("Relu", n.feed(np.zeros([1] * len(extra)), extra, "extra"))] if extra else []
    x = n.feed(np.zeros([1] * 4), shape, "image")
    x = n.op("Transpose", x, perm=[0, 3, 1, 2]) if last else x
    return n.model([n.conv(x, 5, shape[3 if last else 1], 1, 1), *outputs])


@pytest.fixture
def extract(runtime, tmp_path):
    """The words of an ``extract`` command, for a model that was baked with ``numbers``."""

    def words(format, proto, numbers=HALF):
        source, baked = saved(proto, tmp_path / "m.onnx"), tmp_path / f"baked{runtime.suffix}"
        command("bake", source, "-o", baked, "--input", "image", *numbers, "--no-verify")
        return "extract", baked, "-o", baked.with_stem("bare"), "--format", format, "--no-verify"

    return words


def deepstream(words):
    parser = configparser.ConfigParser()
    parser.read_string(command(*words).out)
    return parser["property"]


def test_deepstream_gets_the_sizes_with_channels_first(extract):
    keys = deepstream(extract("deepstream", model((1, 8, 10, 3), last=True)))
    assert (keys["infer-dims"], keys["network-input-order"]) == ("3;8;10", "1")
    assert keys["offsets"] == "127.5;127.5;127.5"


def test_deepstream_takes_dynamic_sizes_from_the_flag(extract):
    words = extract("deepstream", model(("n", 1, "h", "w")))
    assert "Set infer-dims=1;HEIGHT;WIDTH" in command(*words).out
    keys = deepstream([*words, "--shape", "1,1,48,64"])
    assert (keys["infer-dims"], keys["model-color-format"]) == ("1;48;64", "2")


def test_rknn_gets_a_value_for_every_channel_of_every_input(extract):
    keys = {}
    rknn = SimpleNamespace(config=keys.update)
    exec(command(*extract("rknn", model(extra=(1, 2)))).out, {"rknn": rknn})
    assert keys == {"mean_values": [[0, 0], [127.5] * 3], "std_values": [[1, 1], [127.5] * 3]}


def test_tflite_keeps_the_places_of_the_inputs(extract):
    text = command(*extract("tflite", model(extra=(1, 2)))).out
    extra, image = json.loads(text)["input_tensor_metadata"]
    assert (extra, image["name"]) == ({"name": "extra"}, "image")


def test_core_ml_gets_every_shape_and_the_remainder(extract, monkeypatch):
    kinds = dict.fromkeys(("ImageType", "TensorType"), SimpleNamespace)
    module = SimpleNamespace(**kinds, colorlayout=SimpleNamespace(RGB="rgb"))
    monkeypatch.setitem(sys.modules, "coremltools", module)
    words = extract("coreml", model(("n", 3, 8, 10), extra=(1, 2)), ("--preset", "imagenet"))
    exec(command(*words).out, names := {})
    extra, image = names["inputs"]
    assert (extra.shape, image.shape) == ((1, 2), (1, 3, 8, 10))
    np.testing.assert_allclose(image.scale * np.array(names["remainder"]), 1 / STD[:, None, None])


@pytest.mark.parametrize(
    ("format", "arguments", "cause"),
    [
        ("rknn", {"shape": (1, 8, 10, 3), "last": True}, "as NCHW"),
        ("rknn", {"extra": (1, "length")}, "shape of input 'extra'"),
        ("ncnn", {"shape": (1, 8, 10, 3), "last": True}, "channels first"),
        ("ovms", {"extra": (1, 2)}, "one input, and this one has 2"),
        ("deepstream", {"shape": (1, 4, 8, 10)}, "1 or 3 channels, and this input has 4"),
        ("coreml", {"shape": (1, 4, 8, 10)}, "1 or 3 channels, and this input has 4"),
    ],
)
def test_what_a_target_would_not_load_is_refused(extract, tmp_path, format, arguments, cause):
    assert cause in refused(tmp_path, *extract(format, model(**arguments)))


def test_model_server_gets_a_layout_or_no_flags(runtime, tmp_path):
    n = Net()
    x = n.op("Sub", n.feed(np.zeros((1, 3, 8, 8)), ["n", "c", "h", "w"], "x"), n.const(127.5))
    source = saved(n.model([n.op("Tanh", n.op("Div", x, n.const(128.0)))]), tmp_path / "m.onnx")
    words = "extract", source, "-o", tmp_path / f"out{runtime.suffix}", "--format", "ovms"
    assert "needs a --layout" in refused(tmp_path, *words, "--no-verify")
    assert "--layout NHWC:NHWC" in command(*words, "--no-verify", "--shape", "1,8,8,3").out
