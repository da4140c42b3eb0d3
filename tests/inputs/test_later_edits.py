"""A rewritten model stays right when its user goes on to reshape it or look inside it."""

import numpy as np
import openvino as ov
import pytest

from normplugin import InputFormat, Normalization, NormpluginError
from normplugin.verify import verification
from ort_transforms.document import OnnxDocument
from tests.support.checks import folded, refused, rewrite
from tests.support.nets import Net
from tests.support.runtimes import ORT, OV, error


def divided_by_length(n, x):
    length = n.op("Cast", n.op("Gather", n.op("Shape", x), n.ints(1)), to=1)
    return n.op("Div", n.op("MatMul", x, n.normal(4, 4)), length)


def plus_positions(n, x):
    positions = n.op(
        "Slice", n.normal(9, 4), n.ints(0), n.op("Gather", n.op("Shape", x), n.ints(1))
    )
    return n.op("Add", n.op("MatMul", x, n.normal(4, 4)), positions)


@pytest.mark.parametrize("build", [divided_by_length, plus_positions])
def test_a_constant_that_comes_from_a_size_is_not_folded(build):
    n = Net()
    x = n.input(2, 1, 4, declared=[2, "length", 4])
    original = OV.load(n.model([n.op("Mul", build(n, x), n.signed(4))]))
    original.reshape([2, 1, 4])
    optimized = OV.verbs.optimize(original).model
    for model in (original, optimized):
        model.reshape([2, 5, 4])
    feeds = {x: n.rng.normal(size=(2, 5, 4)).astype(np.float32)}
    assert error(OV.run(original, feeds), OV.run(optimized, feeds)) < 1e-4


def test_a_name_never_stays_on_other_contents(runtime):
    n = Net()
    conv = n.conv(n.input(2, 3, 6, 6), 4, 3, 3, 3)
    pooled = n.op("AveragePool", conv, kernel_shape=[2, 2])
    normed = n.bn(pooled, 4)
    result = rewrite(runtime, n, n.op("Relu", normed))
    if runtime is ORT:
        names = {name for node in result.model.graph.node for name in node.output}
    else:
        names = {
            n for op in result.model.get_ops() for out in op.outputs() for n in out.get_names()
        }
    assert folded(result) and names & {conv, pooled, normed} == {normed}


def declared(layout, *shape):
    n = Net()
    along = [3 if letter == "C" else 1 for letter in layout]
    model = OV.load(n.model([n.op("Tanh", n.standardize(n.input(*shape), *along))]))
    model.get_parameters()[0].set_layout(ov.Layout(layout))
    return model


@pytest.mark.parametrize("layout", ["TNC", "HWC", "CHW"])
def test_moving_keeps_a_declared_layout(layout):
    moved = OV.verbs.move_to_preprocess(declared(layout, 3, 3, 3))
    assert moved.normalizations
    assert moved.model.get_parameters()[0].get_layout() == ov.Layout(layout)


def test_baking_permutes_a_declared_layout_and_extracting_restores_it():
    baked = OV.verbs.bake(declared("HWC", 8, 9, 3), None, InputFormat(layout="nchw")).model
    assert baked.get_parameters()[0].get_layout() == ov.Layout("CHW")
    assert list(baked.input().shape) == [3, 8, 9]
    assert OV.verbs.extract(baked).model.get_parameters()[0].get_layout() == ov.Layout("HWC")


def test_any_tensor_name_chooses_an_input():
    model = declared("HWC", 8, 9, 3)
    model.input().get_tensor().add_names({"second name"})
    baked = OV.verbs.bake(model, {"second name": Normalization(1, 2)}, InputFormat("u8")).model
    assert baked.input("second name").element_type == ov.Type.u8


def test_a_scale_along_the_width_is_not_extracted_as_channels(runtime):
    n = Net()
    model = n.model([n.conv(n.op("Mul", n.input(1, 3, 5, 8), n.signed(8)), 4, 3, 1, 1)])
    result = runtime.verbs.extract(runtime.load(model))
    assert not result.normalizations and refused(result, "another axis")


def test_a_group_norm_still_takes_an_empty_batch():
    n = Net()
    x = n.input(2, 3, 4, 4, declared=["batch", 3, 4, 4])
    y = n.affine(n.normalize(n.conv(x, 8, 3, 1, 1), 1, 2, 3), 8, 1, 1)
    result = rewrite(ORT, n, y, verb="fuse")
    assert result.report.changes
    assert ORT.run(result.model, {x: n.feeds[x][:0]})[0].shape == (0, 8, 4, 4)


def test_two_bakes_that_are_fed_differently_are_not_compared():
    n = Net()
    model = n.model([n.conv(n.input(1, 3, 5, 5), 4, 3, 1, 1)])
    bakes = (ORT.verbs.bake(model, None, InputFormat(color=color)) for color in ("rgb", "bgr"))
    with pytest.raises(NormpluginError, match="fed differently"):
        verification.verify(*(OnnxDocument(baked.model) for baked in bakes), {})
