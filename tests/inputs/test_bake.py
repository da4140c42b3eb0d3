"""Baking, against NumPy preprocessing followed by the original."""

import json

import numpy as np
import pytest

from normplugin import InputFormat, Normalization, NormpluginError
from tests.support.nets import Net
from tests.support.runtimes import ORT, error
from tests.support.users import (
    BAKE_FRAMES,
    FRAMES,
    IMAGENET,
    MEAN,
    STD,
    command,
    expected,
    image_model,
    normalized,
    normalizing,
    pixels,
    refused,
    saved,
)


@pytest.mark.parametrize("pad", [0, 1])
@pytest.mark.parametrize("dtype", ["u8", "f16", None])
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@pytest.mark.parametrize("color", ["bgr", "rgb"])
def test_every_input_format(runtime, pad, dtype, layout, color):
    proto, frames = image_model(pad=pad), pixels()
    baked = runtime.verbs.bake(runtime.load(proto), IMAGENET, InputFormat(dtype, layout, color))
    fed = frames if color == "bgr" else frames[..., ::-1]
    fed = fed if layout == "nhwc" else fed.transpose(0, 3, 1, 2)
    fed = np.ascontiguousarray(fed, {"u8": np.uint8, "f16": np.float16, None: np.float32}[dtype])
    outputs = runtime.run(baked.model, {"image": fed})
    assert error(expected(proto, normalized(frames)), outputs) < 1e-5
    assert not {"Mul", "Multiply", "Div", "Divide", "Gather"} & set(runtime.operators(baked.model))


@pytest.mark.parametrize("declared", [["n", 3, "h", "w"], ["n", "c", "h", "w"], "unknown rank"])
def test_dynamic_shapes(runtime, declared, tmp_path):
    proto = image_model(declared=None if declared == "unknown rank" else declared)
    if declared == "unknown rank":
        if runtime is not ORT:
            pytest.skip("OpenVINO reads no Conv of unknown rank")
        proto.graph.input[0].type.tensor_type.ClearField("shape")
        proto.graph.output[0].type.tensor_type.ClearField("shape")
    out = tmp_path / f"out{runtime.suffix}"
    outcome = command("bake", saved(proto, tmp_path / "m.onnx"), "-o", out, *BAKE_FRAMES)
    assert "Outputs match" in outcome.out
    for frames in (pixels(2, 5, 7, 3), pixels(1, 3, 3, 3)):
        outputs = runtime.run(str(out), {"image": frames})
        assert error(expected(proto, normalized(frames)), outputs) < 1e-5
    assert "Outputs match" in command("extract", out, "-o", out).err


@pytest.mark.parametrize("dtype", ["u8", "f32", None])
def test_f16_model(runtime, dtype):
    proto, frames = image_model(dtype=np.float16), pixels()
    baked = runtime.verbs.bake(runtime.load(proto), IMAGENET, InputFormat(dtype, "nhwc", "bgr"))
    fed = frames.astype({"u8": np.uint8, "f32": np.float32, None: np.float16}[dtype])
    outputs = runtime.run(baked.model, {"image": fed})
    assert outputs[0].dtype == np.float16
    assert error(expected(proto, normalized(frames)), outputs) < 3e-3


@pytest.mark.parametrize(
    "shape", [(2, 5), (2, 4, 9), (1, 1, 6, 6), (1, 4, 4, 4), (1, 2, 4, 5, 6), (1, 13, 5, 5)]
)
@pytest.mark.parametrize("per_channel", [True, False])
def test_any_rank_and_channel_count(runtime, shape, per_channel):
    net, channels = Net(), shape[1]
    x = net.feed(np.zeros(shape), name="x")
    kernel = [3] * (len(shape) - 2)
    y = net.conv(x, 4, channels, *kernel) if kernel else net.op("MatMul", x, net.normal(5, 4))
    proto, raw = net.model([y]), pixels(*shape, dtype=np.float32)
    mean, std = net.rng.uniform(0.2, 0.8, (2, channels if per_channel else 1))
    baked = runtime.verbs.bake(runtime.load(proto), Normalization(mean, std, 1 / 255))
    mean, std = (values.reshape(-1, *[1] * len(kernel)) for values in (mean, std))
    outputs = runtime.run(baked.model, {"x": raw})
    assert error(expected(proto, (raw / 255.0 - mean) / std), outputs) < 1e-5


@pytest.mark.parametrize("layout", [None, "nchw"])
def test_nhwc_model_whose_sizes_coincide(runtime, layout):
    net = Net()
    x = net.op("Transpose", net.feed(np.zeros((1, 3, 3, 3)), name="x"), perm=[0, 3, 1, 2])
    proto, frames = net.model([net.conv(x, 4, 3, 3, 3, pads=[1] * 4)]), pixels(1, 3, 3, 3)
    baked = runtime.verbs.bake(runtime.load(proto), IMAGENET, InputFormat("u8", layout, "bgr"))
    fed = np.ascontiguousarray(frames.transpose(0, 3, 1, 2)) if layout else frames
    want = expected(proto, (frames[..., ::-1] - MEAN) / STD)
    assert error(want, runtime.run(baked.model, {"x": fed})) < 1e-5
    bare = runtime.verbs.extract(baked.model).model
    x = ((frames[..., ::-1] - MEAN) / STD).astype(np.float32)
    assert error(want, runtime.run(bare, {"x": x})) < 1e-5


@pytest.mark.parametrize("other", ["Relu", "output", "branch", "grouped"])
def test_input_with_several_readers(runtime, other):
    net = Net()
    x = net.feed(np.zeros((1, 3, 8, 10)), name="image")
    second = {
        "Relu": lambda: net.op("Relu", x),
        "output": lambda: net.op("Identity", x),
        "branch": lambda: net.branch(
            net.const(True, bool), lambda: net.op("Relu", x), lambda: net.op("Neg", x)
        ),
        "grouped": lambda: net.conv(x, 3, 1, 3, 3, group=3),
    }[other]()
    proto, frames = net.model([net.conv(x, 4, 3, 3, 3), second]), pixels()
    baked = runtime.verbs.bake(runtime.load(proto), IMAGENET, FRAMES).model
    want = expected(proto, normalized(frames))
    assert error(want, runtime.run(baked, {"image": frames})) < 1e-5
    bare = runtime.verbs.extract(baked).model
    assert error(want, runtime.run(bare, {"image": normalized(frames).astype("f4")})) < 1e-5


def test_an_input_that_is_an_output_is_refused(runtime):
    proto = image_model()
    proto.graph.output.append(proto.graph.input[0])
    with pytest.raises(NormpluginError, match="also an output"):
        runtime.verbs.bake(runtime.load(proto), IMAGENET)


def test_an_input_that_nothing_reads_comes_back(runtime):
    proto = image_model()
    spare = proto.graph.input.add()
    spare.CopyFrom(proto.graph.input[0])
    spare.name = "spare"
    baked = runtime.verbs.bake(runtime.load(proto), {"spare": IMAGENET}, {"spare": FRAMES}).model
    plain = normalized(pixels()).astype("f4")
    feeds = {"image": plain, "spare": plain}
    assert (
        error(ORT.run(proto, feeds), runtime.run(runtime.verbs.extract(baked).model, feeds)) < 1e-5
    )


def two_inputs():
    net = Net()
    image, depth = (net.feed(np.zeros((1, c, 8, 10)), name=n) for n, c in (("a", 3), ("b", 1)))
    return net.model([net.conv(net.op("Concat", image, depth, axis=1), 4, 4, 3, 3)])


def test_several_inputs(runtime):
    proto, frames, depth = two_inputs(), pixels(), pixels(1, 1, 8, 10, dtype=np.float32)
    numbers = {"a": IMAGENET, "b": Normalization(100, 50)}
    baked = runtime.verbs.bake(runtime.load(proto), numbers, {"a": FRAMES}).model
    plain = {"a": normalized(frames).astype(np.float32), "b": (depth - 100) / 50}
    want = ORT.run(proto, plain)
    assert error(want, runtime.run(baked, {"a": frames, "b": depth})) < 1e-5
    bare = runtime.verbs.extract(baked)
    assert bare.normalizations == {name: n.in_input_units() for name, n in numbers.items()}
    assert error(want, runtime.run(bare.model, plain)) < 1e-5


def test_input_format_alone(runtime):
    proto, frames = image_model(normalizing), pixels()
    baked = runtime.verbs.bake(runtime.load(proto), input_format=FRAMES)
    want = expected(proto, frames[..., ::-1].transpose(0, 3, 1, 2))
    assert error(want, runtime.run(baked.model, {"image": frames})) < 1e-5
    assert "assumed to be rgb" in str(baked.report)
    assert "Warning" not in str(baked.report)


def test_warns_if_the_graph_normalizes_already(runtime):
    report = runtime.verbs.bake(runtime.load(image_model(normalizing)), IMAGENET).report
    assert "Warning: input 'image' already starts with a normalization" in str(report)


def test_channel_axis_is_asked_for_only_where_it_matters(runtime):
    net, raw = Net(), pixels(1, 3, 3, 3, dtype=np.float32)
    model = runtime.load(net.model([net.op("Tanh", net.feed(raw, name="x"))]))
    with pytest.raises(NormpluginError, match="--channel-axis"):
        runtime.verbs.bake(model, IMAGENET)
    runtime.verbs.bake(model, Normalization.preset("inception"))
    baked = runtime.verbs.bake(model, IMAGENET, channel_axis=-1).model
    assert error([np.tanh((raw - MEAN) / STD)], runtime.run(baked, {"x": raw})) < 1e-5


def test_the_source_is_left_as_it_was(runtime):
    proto, x = image_model(pad=0), pixels(1, 3, 8, 10, dtype=np.float32)
    model = runtime.load(proto)
    runtime.verbs.bake(model, IMAGENET, FRAMES).model  # noqa: B018
    assert proto == image_model(pad=0)
    assert error(expected(proto, x), runtime.run(model, {"image": x})) < 1e-5


@pytest.mark.parametrize(
    ("flags", "formula"),
    [
        ("--mean -0.5,1,-2 --std -2", lambda x: (x - [-0.5, 1, -2]) / -2),
        ("--mean=[0.5,0.5,0.5] --std 0.25 --rescale 1/255", lambda x: (x / 255 - 0.5) / 0.25),
        ("--mean 1,2,3 --model-color bgr --color bgr", lambda x: x - [1, 2, 3]),
        ("--mean 1,2,3 --model-color bgr --color rgb", lambda x: x[..., ::-1] - [1, 2, 3]),
        ("--preset caffe --color rgb", lambda x: x[..., ::-1] - [103.939, 116.779, 123.68]),
        ("--mean_values [1,2,3] --scale 58", lambda x: (x - [1, 2, 3]) / 58),
        ("--scale_values image(1,2,4)", lambda x: x / [1, 2, 4]),
        (
            "--mean_values image[-1,2,3] --reverse_input_channels",
            lambda x: x[..., ::-1] - [-1, 2, 3],
        ),
        ("--reverse_input_channels", lambda x: x[..., ::-1]),
        ("--config {folder}", lambda x: (x / 255 - [0.4, 0.5, 0.6]) / 0.25),
        ("--config {folder} --input image", lambda x: (x / 255 - [0.4, 0.5, 0.6]) / 0.25),
    ],
)
def test_flags(runtime, tmp_path, flags, formula):
    config = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.25] * 3}
    config["image_processor_type"] = "ViTImageProcessor"
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    proto, frames, out = image_model(), pixels(), tmp_path / f"out{runtime.suffix}"
    words = [word.format(folder=tmp_path) for word in flags.split()]
    source = saved(proto, tmp_path / "m.onnx")
    command("bake", source, "-o", out, "--dtype", "u8", "--layout", "nhwc", *words)
    want = expected(proto, formula(frames.astype(np.float64)).transpose(0, 3, 1, 2))
    assert error(want, runtime.run(str(out), {"image": frames})) < 1e-5


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--std 1,0,1", "zero"),
        ("--std nan", "not a number"),
        ("--std 1e999", "too large"),
        ("--std 1e-60", "check the mean, std"),
        ("--mean 1,2", "3 channel(s) on axis 1, but 2 values"),
        ("--mean 1,2 --std 1,2,3", "one per channel"),
        ("--preset imagnet", "imagenet, clip, inception, unit, caffe"),
        ("--preset imagenet --input x", "its inputs are 'image'"),
        ("--mean_values x[1,2,3]", "'image'"),
        ("--mean 0.5 --std 0.5 --dtype u8", "--rescale 1/255"),
        ("--preset imagenet --model-color bgr", "contradicts"),
        ("--preset imagenet --mean 1", "just one"),
        ("--preset imagenet --dtype int8", "u8, f16, f32"),
        ("--preset imagenet --yuv bt709", "goes with --color nv12"),
        ("--preset imagenet --channel-axis 4", "rank 4"),
        ("--preset imagenet --shape 1,3,9", "--shape that fits"),
        ("--config nowhere.json", "does not exist"),
        ("", "nothing to bake"),
    ],
)
def test_bad_input(runtime, tmp_path, flags, words):
    source, out = saved(image_model(), tmp_path / "m.onnx"), tmp_path / f"out{runtime.suffix}"
    assert words in refused(tmp_path, "bake", source, "-o", out, *flags.split())


def test_a_second_bake_is_refused(runtime, tmp_path):
    out = tmp_path / f"out{runtime.suffix}"
    command("bake", saved(image_model(), tmp_path / "m.onnx"), "-o", out, *BAKE_FRAMES)
    command("optimize", out, "-o", out)
    command("lower", out, "-o", out)
    assert "already baked" in refused(tmp_path, "bake", out, "-o", out, *BAKE_FRAMES)


@pytest.mark.parametrize(
    "arguments",
    [(), (IMAGENET,), ({"c": IMAGENET},), ({"a": "imagenet"},), ({"b": IMAGENET},), ({"a": None},)],
)
def test_bad_arguments(runtime, arguments):
    with pytest.raises(NormpluginError):
        runtime.verbs.bake(runtime.load(two_inputs()), *arguments)


@pytest.mark.parametrize("shape", [(3, 8, 3), (8, 10, 3), (3, 8, 10), (1, 8, 10), (8, 10, 1)])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("convolves", [True, False])
def test_the_channels_of_an_unbatched_image(runtime, shape, layout, convolves):
    """Without a Conv, (3, 8, 3) keeps its released meaning: a batch, with channels last."""
    net, axis = Net(), 0 if shape[0] < 8 and (convolves or shape[2] != 3) else 2
    x, channels = net.feed(np.zeros(shape), name="x"), shape[axis]
    if convolves:
        x = net.op("Unsqueeze", x, net.ints(0))
        x = net.conv(net.op("Transpose", x, perm=[0, 3, 1, 2]) if axis else x, 4, channels, 1, 1)
    proto, mean = net.model([net.op("Abs", x)]), np.arange(channels) + 100
    numbers = Normalization(mean, 50, 1, "gray" if channels == 1 and not convolves else None)
    numbers = Normalization(mean, 50, 1, "rgb") if channels == 3 and not convolves else numbers
    baked = runtime.verbs.bake(runtime.load(proto), numbers, InputFormat("u8", layout)).model
    image = np.moveaxis(pixels(*shape), axis, -1)
    fed = np.ascontiguousarray(np.moveaxis(image, -1, 0) if layout == "nchw" else image)
    want = expected(proto, np.moveaxis((image - mean) / 50, -1, axis))
    assert error(want, runtime.run(baked, {"x": fed})) < 1e-5


@pytest.mark.parametrize("shape", [(1, 1, 8, 10), (1, 8, 10, 1), ("n", 1, 8, 10)])
def test_the_channel_of_a_gray_image_needs_no_convolution(runtime, shape):
    net = Net()
    x = net.op("Flatten", net.feed(np.zeros(1), shape, "x"))
    proto, frames = net.model([net.op("MatMul", x, net.normal(80, 4))]), pixels(1, 8, 10, 1)
    fed = InputFormat("u8", "nhwc")
    baked = runtime.verbs.bake(runtime.load(proto), Normalization(33, 78), fed).model
    want = expected(proto, (frames.reshape(1, *shape[1:]) - 33.0) / 78)
    assert error(want, runtime.run(baked, {"x": frames})) < 1e-5


def test_the_report_leads_with_what_to_feed(runtime):
    report = runtime.verbs.bake(runtime.load(image_model()), IMAGENET, FRAMES).report
    assert str(report).splitlines()[1] == "Feed 'image' raw values: u8 [1, 8, 10, 3] bgr in 0..255."


@pytest.mark.parametrize("shape", [(1, 16000), (1, 80, 300), (2, 3, 5, 64)])
def test_no_image_advice_for_audio_and_states(runtime, shape):
    net = Net()
    model = runtime.load(net.model([net.op("Tanh", net.feed(np.zeros(shape), name="x"))]))
    baked = runtime.verbs.bake(model, Normalization(0.5, 4))
    said = f"{baked.report} {runtime.verbs.extract(baked.model).report}".lower()
    assert not any(word in said for word in ("colo", "rgb", "bgr", "frame", "resize", "255"))
