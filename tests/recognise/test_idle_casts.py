"""A Cast that changes nothing hides nothing."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tests.support.checks import assert_gone, folded, norms, refused, rewrite
from tests.support.nets import Net
from tests.support.runtimes import ORT
from tests.support.spellings import SPELLINGS, spelled


def with_casts(model, types=(TensorProto.FLOAT,)):
    """After every node that gives floats, as Keras 3 exports a model."""
    model = onnx.shape_inference.infer_shapes(model)
    infos = (*model.graph.value_info, *model.graph.output)
    floats = {info.name for info in infos if info.type.tensor_type.elem_type == TensorProto.FLOAT}
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if (name := node.output[0]) in floats:
            names = [*(f"{name}/{at}" for at in range(len(types))), name]
            node.output[0] = names[0]
            for x, y, to in zip(names, names[1:], types, strict=False):
                nodes.append(onnx.helper.make_node("Cast", [x], [y], to=to))
    graph = onnx.helper.make_graph(
        nodes, "casts", model.graph.input, model.graph.output, model.graph.initializer
    )
    model.graph.CopyFrom(graph)
    return model


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_of_a_norm_is_still_recognised(name):
    *_, model = spelled(name)
    assert norms(ORT, with_casts(model)) == norms(ORT, model)


@pytest.mark.parametrize("types", [[TensorProto.FLOAT], [TensorProto.DOUBLE, TensorProto.FLOAT]])
def test_folds_cross_them(runtime, types):
    n = Net()
    y = n.bn(n.conv(n.standardize(n.input(2, 3, 4, 4), 3, 1, 1), 4, 3, 1, 1), 4)
    y = n.op("Reshape", n.op("Relu", y), n.op("Shape", y))
    model = with_casts(n.model([y]), types)
    assert_gone(runtime, rewrite(runtime, n, model))
    (found,) = runtime.verbs.extract(runtime.load(model)).normalizations.values()
    assert len(set(found.std)) == len(set(found.mean)) == 3


def test_they_are_no_reason_to_rewrite_a_model():
    n = Net()
    model = with_casts(n.model([n.op("Tanh", n.op("Relu", n.input(2, 3)))]))
    assert ORT.verbs.optimize(model).model == model


def test_a_cast_that_rounds_stays_in_the_way(runtime):
    n = Net()
    y = n.op("Cast", n.op("MatMul", n.input(2, 4), n.normal(4, 4)), to=TensorProto.FLOAT16)
    model = n.model([n.affine(n.op("Cast", y, to=TensorProto.FLOAT), 4)])
    assert not folded(runtime.verbs.optimize(runtime.load(model)))


def test_the_scale_of_a_norm_stays_with_it(runtime):
    """In the next MatMul it would spread the weights, which int4 then rounds worse."""
    n = Net()
    x, weights = n.input(1, 3, 8), n.normal(8, 8)
    y = n.op("Mul", n.signed(8), n.op("Cast", n.op("Div", x, n.rms(x, -1)), to=TensorProto.FLOAT))
    assert not folded(rewrite(runtime, n, n.op("MatMul", y, weights)))


def test_it_also_stays_behind_a_cast_that_rounds(runtime):
    n = Net(dtype=np.float16)
    x = n.op("Cast", n.input(1, 3, 8), to=TensorProto.FLOAT)
    ones = n.const(np.ones(8), np.float32)
    y = n.op("Cast", n.op("LayerNormalization", n.op("Tanh", x), ones), to=TensorProto.FLOAT16)
    result = rewrite(runtime, n, n.op("MatMul", n.op("Mul", y, n.signed(8)), n.normal(8, 8)))
    assert refused(result, "a later quantization")
