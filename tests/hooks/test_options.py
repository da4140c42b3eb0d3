"""Sessions that replace weights, or bind one buffer twice, give what they give without the hook."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import ort_transforms
from normplugin import Normalization
from tests.hooks.support import replacing, run_in_place
from tests.support.activations import gelu
from tests.support.checks import table
from tests.support.nets import Net
from tests.support.reference import evaluate
from tests.support.runtimes import error

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BEFORE_A_SCALE = {
    "a group norm": lambda n, x: n.group_norm(x, 2, n.op("Shape", x)),
    "a group norm after a layer": lambda n, x: n.group_norm(
        n.conv(x, 8, 8, 1, 1), 2, n.op("Shape", x)
    ),
    "a fold": lambda n, x: n.affine(n.op("Relu", n.conv(x, 8, 8, 1, 1)), 8, 1, 1),
}


@table("start", BEFORE_A_SCALE)
@pytest.mark.parametrize("bakes", [False, True])
@pytest.mark.parametrize("stored", ["initializer", "constant node", "frozen input"])
def test_a_replaced_scale_is_the_one_that_counts(start, bakes, stored):
    n = Net()
    y = start(n, x := n.input(1, 8, 4, 4))
    n.use_constant_nodes = stored == "constant node"
    model = n.model([n.op("Add", n.op("Mul", y, scale := n.positive(8, 1, 1)), n.normal(8, 1, 1))])
    if stored == "frozen input":
        model.graph.input.append(helper.make_tensor_value_info(scale, 1, [8, 1, 1]))
    value = onnxruntime.OrtValue.ortvalue_from_numpy(np.full((8, 1, 1), 10, np.float32))
    source = model.SerializeToString()
    want = onnxruntime.InferenceSession(source, replacing(scale, value)).run(None, n.feeds)
    assert error(want, onnxruntime.InferenceSession(source).run(None, n.feeds)) > 0.1
    session = ort_transforms.InferenceSession(
        source,
        replacing(scale, value),
        normalization=Normalization(0, 2) if bakes else None,
        freeze_weights=stored == "frozen input",
    )
    assert error(want, session.run(None, {x: n.feeds[x] * (1 + bakes)})) < 1e-5


def instance(n, x):
    return n.op("InstanceNormalization", x, n.signed(8), n.normal(8))


STATES = {
    "a residual": lambda n, x: n.op("Add", instance(n, gelu(n, x)), x),
    "a norm between activations": lambda n, x: n.op("Relu", instance(n, gelu(n, x))),
    "a scale before a product": lambda n, x: n.op("MatMul", n.affine(x, 300), n.normal(300, 300)),
    "a scale after a product": lambda n, x: n.op(
        "Mul", n.op("MatMul", x, n.normal(300, 300)), n.signed(300)
    ),
    "a scale before a convolution": lambda n, x: n.op(
        "Relu", n.conv(n.op("Mul", x, n.signed(8, 1)), 8, 8, 3, pads=[1, 1])
    ),
}


@table("build", STATES)
@pytest.mark.parametrize("offset", [0, 40], ids=["the same", "overlapping"])
def test_one_buffer_as_input_and_output(build, offset, cache_folder):
    n = Net()
    y = build(n, n.input(2, 8, 300))
    model = n.model([y])
    session = ort_transforms.InferenceSession(model.SerializeToString())
    assert list(cache_folder.glob("*/*.onnx"))
    assert [output.name for output in session.get_outputs()] == [y]
    assert error(evaluate(model, n.feeds), [run_in_place(session, n.feeds, offset)]) < 1e-5
