"""A model's own normalization and its own config are seen, and a second one is warned of."""

import json
import shlex

import numpy as np
import pytest

from normplugin import Normalization
from tests.support.nets import Net
from tests.support.runtimes import ORT, error
from tests.support.users import (
    IMAGENET,
    MEAN,
    STD,
    baked_by_flags,
    command,
    copying,
    normalizing,
    pixels,
    saved,
)


def reshaped_resize(net, x):
    """torchvision's v2 Resize."""
    x = net.op("Reshape", x, net.ints(-1, 3, 8, 10))
    x = net.op("Resize", x, "", "", net.ints(1, 3, 6, 6), mode="linear")
    return net.op("Reshape", x, net.ints(1, 3, 6, 6))


def one_of_a_batch(net, x):
    """torchvision's detectors."""
    x = net.op("Split", x, net.ints(1))
    return net.op("Unsqueeze", net.op("Squeeze", x, net.ints(0)), net.ints(0))


def indexed(net, x):
    return net.op("Unsqueeze", net.op("Gather", x, net.const(0, np.int64)), net.ints(0))


def sliced_swap(net, x):
    parts = (net.op("Slice", x, net.ints(c), net.ints(c + 1), net.ints(1)) for c in (2, 1, 0))
    return net.op("Concat", *parts, axis=1)


def stacked_swap(net, x):
    planes = (net.op("Gather", x, net.const(c, np.int64), axis=1) for c in (2, 1, 0))
    return net.op("Concat", *(net.op("Unsqueeze", p, net.ints(1)) for p in planes), axis=1)


def clipped(net, x):
    return net.op("Clip", x, net.const(0), net.const(255))


def bounded(net, x):
    return net.op("Min", net.op("Max", x, net.const(0)), net.const(255))


def clipped_between(net, x):
    x = net.op("Clip", net.op("Div", x, net.const(255)), net.const(0), net.const(1))
    return net.op("Mul", x, net.const(255))


def rounded(net, x):
    return net.op("Cast", net.op("Cast", net.op("Round", x), to=2), to=1)


def pooled(net, x):
    return net.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])


def tiled(net, x):
    return net.op("Tile", x, net.ints(1, 1, 2, 2))


def behind(start):
    net = Net()
    x = start(net, net.feed(np.zeros((1, 3, 8, 10)), name="x"))
    return net.model([net.conv(normalizing(net, x), 4, 3, 3, 3, pads=[1] * 4)])


MOVABLE = [reshaped_resize, one_of_a_batch, indexed, sliced_swap, stacked_swap]


@pytest.mark.parametrize(
    "start", [*MOVABLE, clipped, bounded, clipped_between, rounded, pooled, tiled]
)
def test_it_is_seen_behind(runtime, start):
    model, order = runtime.load(behind(start)), -1 if "swap" in start.__name__ else 1
    found = runtime.verbs.inspect(model).inputs["x"]["normalization"]
    assert [*found["mean"], *found["std"]] == pytest.approx([*MEAN[::order], *STD[::order]])
    with pytest.warns(RuntimeWarning, match="already starts with a normalization"):
        runtime.verbs.bake(model, IMAGENET)

    bare, raw = runtime.verbs.extract(model), pixels(1, 3, 8, 10, dtype=np.float32)
    assert ("cannot normalize before that" in str(bare.report)) == (start not in MOVABLE)
    taken = bare.normalizations.get("x", Normalization())
    fed = (raw - np.reshape(taken.mean, (-1, 1, 1))) / np.reshape(taken.std, (-1, 1, 1))
    outputs = runtime.run(bare.model, {"x": fed.astype(np.float32)})
    assert error(ORT.run(behind(start), {"x": raw}), outputs) < 1e-5


def test_each_image_of_a_batch_by_itself(runtime):
    net = Net()
    net.op("Split", net.feed(np.zeros((2, 3, 8, 10)), name="x"))
    images = [normalizing(net, net.op("Squeeze", x, net.ints(0))) for x in net.outputs(2)]
    model = runtime.load(net.model([net.op("Concat", *images, axis=0)]))
    assert "mean [123.675" in str(runtime.verbs.inspect(model))
    with pytest.warns(RuntimeWarning, match="already scaled or shifted"):
        runtime.verbs.bake(model, IMAGENET)


@pytest.mark.parametrize(
    "start",
    [
        lambda net, x: net.op("Trilu", x),
        lambda net, x: net.op("Div", x, net.reduce("ReduceMax", x, 2, 3)),
        lambda net, x: net.branch(
            net.op("IsNaN", net.mean(x, 0, 1, 2, 3, keepdims=0)), *[lambda: net.op("Abs", x)] * 2
        ),
    ],
)
def test_what_cannot_be_seen_is_not_denied(runtime, start):
    advice = runtime.verbs.inspect(runtime.load(behind(start))).inputs["x"]["advice"]
    assert advice.startswith("cannot tell whether")


def test_statistics_of_the_input(runtime):
    net = Net()
    model = runtime.load(net.model([net.op("Tanh", net.normalize(net.input(2, 50), -1))]))
    assert "by its own statistics" in str(runtime.verbs.inspect(model))
    with pytest.warns(RuntimeWarning, match="by its own statistics"):
        runtime.verbs.bake(model, Normalization(standardize=-1))


YOLO = {"author": "Ultralytics", "version": "8.3.0", "stride": "32", "task": "detect"}
YOLO |= {"imgsz": "[64, 64]", "names": "{0: 'a'}"}
CLIP = {"image_processor_type": "CLIPImageProcessor", "size": 32, "crop_size": 32}
SPEECH = {"feature_extractor_type": "Wav2Vec2FeatureExtractor", "do_normalize": True}
SPEECH |= {"feature_size": 1, "sampling_rate": 16000}


@pytest.mark.parametrize(
    ("proto", "config", "flags"),
    [
        (
            copying(1, 3, 64, 64, **YOLO),
            None,
            "--resize config --dtype u8 --layout nhwc --color rgb",
        ),
        (copying(1, 3, 32, 32), CLIP, "--resize config --dtype u8"),
        (copying(1, 3, 48, 48), CLIP, "--resize config --size 48x48"),
        (copying("n", "t"), SPEECH, "--dtype i16"),
    ],
    ids=["metadata", "beside", "another size", "speech"],
)
def test_inspect_proposes_a_command_that_works(tmp_path, proto, config, flags):
    if config:
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    line = command("inspect", saved(proto, tmp_path / "m.onnx")).out.split("raw data: ")[1]
    _, *words = shlex.split(line.splitlines()[0])
    assert "--config" in words and flags in " ".join(words)
    assert "according to" not in command(*words, "--no-verify").out


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--preset imagenet --dtype u8", "has rescale 1/255, mean [0"),
        ("--std 255 --model-color bgr", "the colour order rgb"),
        ("--preset unit --resize stretch", "has the steps 'resize to fit 64x64"),
        ("--preset unit --resize letterbox --filter bicubic", "has the steps"),
        ("--preset unit --resize letterbox", ""),
        ("--std 255 --dtype u8", ""),
        ("--layout nhwc", ""),
    ],
)
def test_flags_that_contradict_the_models_config(tmp_path, flags, said):
    _, out = baked_by_flags(ORT, tmp_path, copying(1, 3, 64, 64, **YOLO), flags)
    assert said in out and ("Warning" in out) == bool(said)


def test_warnings_are_listed_in_json(tmp_path):
    source = saved(behind(clipped), tmp_path / "m.onnx")
    words = ("bake", source, "-o", source, "--preset", "imagenet", "--no-verify", "--json")
    (message,) = json.loads(command(*words).out)["warnings"]
    assert message.startswith("input 'x' already starts with a normalization behind clipping")
