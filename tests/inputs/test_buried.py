"""A normalization behind resizing, cropping, padding or a colour conversion."""

import numpy as np
import openvino as ov
import pytest
from onnx import TensorProto
from openvino.preprocess import ColorFormat, PaddingMode, PrePostProcessor, ResizeAlgorithm

from normplugin import Normalization, NormpluginError
from tests.support.nets import Net
from tests.support.runtimes import ORT, OV, error
from tests.support.users import IMAGENET, MEAN, STD, command, image_model, pixels, saved

# Each step takes and gives [height, width, 3], as in onnxruntime-extensions.


def resize(net, x, dtype, mode="nearest"):
    batch = net.op("Unsqueeze", x, net.ints(0))
    resized = net.op("Resize", batch, "", "", net.ints(1, 12, 14, 3), mode=mode)
    return net.op("Squeeze", resized, net.ints(0))


def smooth(net, x, dtype):
    return resize(net, x, dtype, "linear")


def margin(net, x):
    """Computed from the frame's size."""
    return net.op("Div", net.op("Shape", x, end=2), net.ints(4))


def crop(net, x, dtype):
    return net.op("Slice", x, margin(net, x), net.ints(-1, -1), net.ints(0, 1))


def fixed_crop(net, x, dtype):
    return net.op("Slice", x, net.ints(1, 2), net.ints(9, 9), net.ints(0, 1))


def letterbox(net, x, dtype):
    pads = net.op("Concat", margin(net, x), net.ints(0, 1, 2, 0), axis=0)
    return net.op("Pad", x, pads, net.const(114, dtype))


def black_border(net, x, dtype):
    return net.op("Pad", x, net.ints(1, 2, 0, 1, 2, 0), net.const(0, dtype))


def mirrored_border(net, x, dtype):
    return net.op("Pad", x, net.ints(1, 2, 0, 1, 2, 0), mode="reflect")


def swap(net, x, dtype):
    net.op("Split", x, axis=2)
    net.nodes[-1].output.extend(net.fresh("channel") for _ in range(2))
    return net.op("Concat", *net.nodes[-1].output[::-1], axis=2)


def model(*steps, dtype=np.uint8, later=()):
    """``later`` steps come between the 1/255 and the mean."""
    net = Net()
    x = net.feed(pixels(20, 24, 3, dtype=dtype), ["h", "w", 3], "frame")
    for step in steps:
        x = step(net, x, dtype)
    x = net.op("Mul", net.op("Cast", x, to=TensorProto.FLOAT), net.const(1 / 255))
    for step in later:
        x = step(net, x, np.float32)
    x = net.op("Transpose", x, perm=[2, 0, 1])
    mean, std = (net.const(values.reshape(3, 1, 1) / 255) for values in (MEAN, STD))
    x = net.op("Unsqueeze", net.op("Div", net.op("Sub", x, mean), std), net.ints(0))
    return net.model([net.op("Relu", net.conv(x, 8, 3, 3, 3, pads=[1] * 4))])


CASES = {
    "resizing": (resize,),
    "a crop": (fixed_crop,),
    "resizing and a crop": (resize, crop),
    "resizing and padding": (swap, resize, letterbox),
    "padding and a crop": (letterbox, fixed_crop, letterbox),
    "padding": (black_border, swap, mirrored_border, letterbox),
}


def check_extraction(runtime, source, frame, order=1, name="frame"):
    result = runtime.verbs.extract(source)
    found = result.normalizations[name]
    assert [*found.mean, *found.std] == pytest.approx([*MEAN[::order], *STD[::order]], rel=1e-5)
    normalized = ((frame - np.array(found.mean)) / found.std).astype(np.float32)
    outputs = runtime.run(result.model, {name: normalized})
    assert error(runtime.run(source, {name: frame}), outputs) < 1e-4
    return result


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("behind", CASES)
def test_it_is_shown_warned_of_and_extracted(runtime, behind, dtype):
    source = runtime.load(model(*CASES[behind], dtype=dtype))
    assert f"found in the graph behind {behind}: normalize with mean [1" in str(
        runtime.verbs.inspect(source)
    )
    if dtype == np.uint8:
        with pytest.raises(NormpluginError, match="use extract first"):
            runtime.verbs.bake(source, Normalization(1, 2, 1))
    else:
        report = runtime.verbs.bake(source, Normalization(1, 2, 1)).report
        assert f"already starts with a normalization behind {behind} (" in str(report)

    order = -1 if swap in CASES[behind] else 1
    result = check_extraction(runtime, source, pixels(21, 17, 3, dtype=dtype), order)
    assert ("resized as floats" in str(result.report)) == (
        dtype == np.uint8 and "resizing" in behind
    )
    assert "no normalization is visible" in str(runtime.verbs.inspect(result.model))


@pytest.mark.parametrize("shared", [False, True])
def test_a_letterbox_with_one_scale(runtime, shared):
    """Its Pad only gets another value, unless something else reads that constant too."""
    net = Net()
    frame, fill = pixels(1, 3, 5, 6), net.const(114, np.uint8)
    x = net.op("Pad", net.feed(frame, name="frame"), net.ints(0, 0, 1, 1, 0, 0, 1, 1), fill)
    x = net.op("Pad", x, net.ints(0, 0, 2, 0, 0, 0, 0, 0), fill) if shared else x
    x = net.op("Div", net.op("Cast", x, to=TensorProto.FLOAT), net.const(255))
    source = runtime.load(net.model([net.op("Relu", x)]))
    bare = runtime.verbs.extract(source).model
    outputs = runtime.run(bare, {"frame": frame / np.float32(255)})
    assert error(runtime.run(source, {"frame": frame}), outputs) < 1e-4
    assert ("Add" in runtime.operators(bare)) == shared


def test_steps_between_the_scale_and_the_mean(runtime):
    source = runtime.load(model(later=(smooth, black_border, swap)))
    check_extraction(runtime, source, pixels(21, 17, 3), order=-1)


@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
def test_the_command_says_that_rounding_is_gone(tmp_path, suffix):
    source = saved(model(smooth, letterbox), tmp_path / "m.onnx")
    said = command("extract", source, "-o", tmp_path / f"out{suffix}").err
    assert "Nothing rounds or clips" in said and "Outputs match" in said


def test_moving_it_to_preprocessing_leaves_it_in_place(runtime):
    result = runtime.verbs.move_to_preprocess(runtime.load(model(smooth)))
    assert not result.normalizations
    assert "lies behind resizing; it stays there" in str(result.report)


def test_a_scale_on_sliced_features_is_no_normalization(runtime):
    net = Net()
    x = net.op("Slice", net.input(1, 50, 64), net.ints(0), net.ints(10), net.ints(1))
    source = runtime.load(net.model([net.op("Relu", net.op("Mul", x, net.const(8)))]))
    assert not runtime.verbs.extract(source).normalizations


def preprocessed(fed, steps, network=None):
    processor = PrePostProcessor(OV.load(network or image_model()))
    tensor = processor.input().tensor().set_element_type(ov.Type.u8).set_color_format(fed)
    tensor.set_layout(ov.Layout("NHWC")).set_spatial_dynamic_shape()
    processor.input().model().set_layout(ov.Layout("NCHW"))
    steps(processor.input().preprocess())
    return processor.build()


def to_rgb(steps, *size):
    steps.convert_element_type(ov.Type.f32).convert_color(ColorFormat.RGB)
    return steps.resize(ResizeAlgorithm.RESIZE_LINEAR, *size)


def normalize(steps):
    steps.mean(MEAN.tolist()).scale(STD.tolist())


def test_as_the_preprocessor_writes_it():
    def steps(each):
        cropped = to_rgb(each, 12, 12).crop([0, 3, 2, 0], [1, 9, 10, 3])
        normalize(cropped.pad([0, 1, 1, 0], [0, 1, 1, 0], 114, PaddingMode.CONSTANT))

    check_extraction(OV, preprocessed(ColorFormat.BGR, steps), pixels(1, 21, 17, 3), -1, "image")


def test_a_target_with_one_scale(tmp_path):
    source = preprocessed(ColorFormat.BGR, lambda each: normalize(to_rgb(each)))
    ov.save_model(source, path := tmp_path / "m.xml", compress_to_fp16=False)
    said = command("extract", path, "-o", tmp_path / "o.xml", "--format", "opencv", "--verbose").err
    assert "taken out" in said and "Outputs match" in said


@pytest.mark.parametrize(
    ("fed", "behind"),
    [
        (ColorFormat.NV12_SINGLE_PLANE, "a colour conversion"),
        (ColorFormat.NV12_TWO_PLANES, "a colour conversion"),
        (ColorFormat.I420_SINGLE_PLANE, "a colour conversion"),
        (ColorFormat.BGRX, "the removal of a fourth channel"),
    ],
)
def test_what_the_caller_cannot_normalize_is_seen_and_stays(fed, behind):
    source = preprocessed(fed, lambda each: normalize(to_rgb(each)))
    assert f"behind {behind} and resizing: normalize with mean [1" in str(OV.verbs.inspect(source))
    result = OV.verbs.extract(source)
    assert not result.normalizations and "the caller cannot normalize" in str(result.report)


def test_behind_a_conversion_to_gray():
    def steps(each):
        each.convert_color(ColorFormat.GRAY).convert_element_type(ov.Type.f32)
        each.resize(ResizeAlgorithm.RESIZE_LINEAR).mean(100).scale(50)

    net = Net()
    gray = net.model([net.op("Relu", net.conv(net.input(1, 1, 8, 8), 4, 1, 3, 3))])
    shown = str(OV.verbs.inspect(preprocessed(ColorFormat.BGR, steps, gray)))
    assert "behind a colour conversion and resizing: normalize with mean [100], std [50]" in shown


def test_behind_a_decoder():
    proto = model(resize)
    decoder = Net()
    decoder.op("Decode", decoder.feed(pixels(99), ["bytes"], "file"), domain="other")
    decoder.nodes[0].output[0] = "frame"
    proto.graph.value_info.append(proto.graph.input.pop())
    proto.graph.input.extend(decoder.inputs)
    proto.graph.node.insert(0, decoder.nodes[0])
    proto.opset_import.add(domain="other", version=1)
    assert "behind decoding and resizing: normalize with mean [123.675" in str(
        ORT.verbs.inspect(proto)
    )


def test_baking_a_preset_warns(runtime):
    net = Net()
    x = net.op("Resize", net.input(1, 3, 8, 8), "", "", net.ints(1, 3, 4, 4))
    source = runtime.load(net.model([net.conv(net.op("Div", x, net.const(255)), 4, 3, 1, 1)]))
    assert "behind resizing (mean [0, 0, 0]" in str(runtime.verbs.bake(source, IMAGENET).report)
