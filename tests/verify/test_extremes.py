"""A resize that is right on the user's samples may be spoilt for frames of other sizes."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ort_transforms
from normplugin import InputFormat, Normalization
from tests.support.nets import Net
from tests.support.users import pixels

SAMPLES = {"rgb": pixels(1, 100, 120, 3), "nv12": pixels(1, 150, 120, 1)}


def original():
    net = Net()
    return net.model([net.conv(net.feed(np.zeros((1, 3, 64, 64)), name="image"), 3, 3, 1, 1)])


def baked(color):
    numbers, fed = Normalization.preset("unit"), InputFormat("u8", "nhwc", color)
    return ort_transforms.bake(original(), numbers, fed, geometry="stretch").model


def spoilt(model, comparison, width):
    """Past this width frames lose their contents, as if a range had been calibrated."""
    graph = model.graph
    for node in graph.node:
        node.input[:] = ["spoilt" if name == "image" else name for name in node.input]
    constants = {"at": np.int64(2), "width": np.int64(width), "dull": np.uint8(40)}
    graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in constants.items())
    first = [
        helper.make_node("Shape", ["image"], ["sizes"]),
        helper.make_node("Gather", ["sizes", "at"], ["own"]),
        helper.make_node(comparison, ["own", "width"], ["past"]),
        helper.make_node("Where", ["past", "dull", "image"], ["spoilt"]),
    ]
    for node in reversed(first):
        graph.node.insert(0, node)
    return model


def unmarked(model):
    """A quantizer may change the number by which the end of the resize is found."""
    (mark,) = (
        tensor
        for tensor in model.graph.initializer
        if tensor.data_type == onnx.TensorProto.FLOAT and 2.0**127 in numpy_helper.to_array(tensor)
    )
    mark.CopyFrom(numpy_helper.from_array(np.float32(1e9), mark.name))
    return model


@pytest.mark.parametrize("color", SAMPLES)
@pytest.mark.parametrize("edit", [lambda model: model, unmarked], ids=["marked", "unmarked"])
@pytest.mark.parametrize("fault", [("Less", 80), ("Greater", 2048), None], ids=str)
def test_small_and_large_frames_are_tried_beside_the_samples(runtime, color, edit, fault):
    other = edit(spoilt(baked(color), *fault) if fault else baked(color))
    models = runtime.load(baked(color)), runtime.load(other)
    found = runtime.verbs.verify(*models, samples=SAMPLES[color], tolerance=0.1)
    assert found.status == ("differ" if fault else "match")


def test_a_resize_that_does_not_load_is_no_match():
    other = spoilt(baked("rgb"), "NoSuchOperator", 0)
    found = ort_transforms.verify(baked("rgb"), other)
    assert "the other model does not" in found.reason


def test_frames_that_test_the_resize_alone_stay_out_of_the_figures():
    found = ort_transforms.verify(original(), baked("rgb"), samples=SAMPLES["rgb"])
    assert "match on 1 sample" in str(found)
    assert "on frames of 120x100, 62x46, 2560x1200" in str(found)


def test_generated_samples_reach_a_large_frame_too():
    found = ort_transforms.verify(original(), spoilt(baked("rgb"), "Greater", 2048))
    assert "on a frame of 2560x1200" in found.reason
