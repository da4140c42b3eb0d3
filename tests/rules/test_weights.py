"""Weights count as constant when constants alone decide them, or when the user says so."""

import numpy as np
import onnx
import openvino
import pytest

from ov_normplugin.lift import every_node
from tests.support.checks import assert_computes, assert_gone, folded, refused, rewrite, table
from tests.support.nets import EPSILON, Net
from tests.support.runtimes import ORT, OV, error
from tests.support.users import command


def weight_norm(n, v, shape):
    length = n.reduce("ReduceL2", v, *range(1, len(shape)))
    return n.op("Mul", n.op("Div", v, length), n.signed(shape[0], *[1] * (len(shape) - 1)))


def by_instance_norm(n, w, shape):
    rows = n.op("Reshape", w, n.ints(1, shape[0], -1))
    y = n.op("InstanceNormalization", rows, n.signed(shape[0]), n.normal(shape[0]), epsilon=EPSILON)
    return n.op("Reshape", y, n.ints(*shape))


def unbiased(n, w, shape):
    """PyTorch's ``std`` takes the count from the shape of what it is given."""
    centred = n.op("Sub", w, n.mean(w, *range(1, len(shape))))
    count = n.op("Cast", n.op("Gather", n.op("Shape", centred), n.ints(1)), to=1)
    squares = n.reduce("ReduceSum", n.op("Mul", centred, centred), 1)
    variance = n.op("Div", squares, n.op("Sub", count, n.const(1)))
    return n.op("Div", centred, n.op("Sqrt", variance))


def spectral_norm(n, w, shape):
    rows = n.op("Reshape", w, n.ints(shape[0], -1))
    length = n.op("MatMul", n.normal(shape[0]), n.op("MatMul", rows, n.normal(shape[1])))
    return n.op("Div", w, length)


def low_rank_update(n, w, shape):
    update = n.op("MatMul", n.normal(shape[0], 2), n.normal(2, shape[1]))
    return n.op("Add", w, n.op("Reshape", update, n.ints(*shape)))


FORMULAS = {
    "unbiased": unbiased,
    "spectral norm": spectral_norm,
    "low-rank update": low_rank_update,
    "gated": lambda n, w, shape: n.op("Mul", n.op("Tanh", w), n.op("Sigmoid", n.normal(*shape))),
    "standardized": lambda n, w, shape: n.normalize(w, *range(1, len(shape))),
    "weight norm": weight_norm,
    "by an operator": by_instance_norm,
    "unit length": lambda n, w, shape: n.op("LpNormalization", w, axis=1),
    "gain": lambda n, w, shape: n.op("Mul", w, n.const(0.25)),
    "sum": lambda n, w, shape: n.op("Add", w, n.normal(*shape)),
}


@pytest.mark.parametrize("width", [4, 300])  # The second is past what is computed while lifting.
@pytest.mark.parametrize("layer", ["Conv", "MatMul"])
@table("formula", FORMULAS)
def test_a_function_of_constants(runtime, formula, layer, width):
    n, space = Net(), [1, 1] * (layer == "Conv")
    shape = (width, width, *space)
    y = n.op(layer, n.input(2, width, *space), formula(n, n.normal(*shape), shape))
    result = rewrite(runtime, n, n.bn(y, width))
    assert_gone(runtime, result)
    assert not {"ReduceMean", "ReduceL2", "Sqrt"} & set(runtime.operators(result.model))


def test_weights_that_a_training_batch_norm_standardizes():
    n = Net(opset=15)
    rows = n.op("Reshape", n.normal(4, 3, 3, 3), n.ints(1, 4, -1))
    rows = n.bn(rows, 4, training_mode=1)
    n.outputs(3)
    y = n.op("Conv", n.input(2, 3, 5, 5), n.op("Reshape", rows, n.ints(4, 3, 3, 3)))
    assert ORT.operators(rewrite(ORT, n, n.bn(y, 4)).model) == ["Conv"]


def test_a_constant_that_takes_its_type_from_an_input(runtime):
    n = Net()
    x = n.input(2, 4)
    y = n.op("Mul", n.op("MatMul", x, n.normal(4, 4)), n.op("CastLike", n.signed(4), x))
    assert_gone(runtime, rewrite(runtime, n, y))


def test_a_constant_that_is_resized_at_run_time_is_not_fixed(runtime):
    n = Net()
    table = n.op("Resize", n.normal(1, 3, 2, 2), "", n.feed(np.array([1.0, 1, 2, 2])))
    y = n.bn(n.conv(table, 4, 3, 1, 1), 4)
    assert_gone(runtime, rewrite(runtime, n, y))


def test_computed_weights_stay_where_nothing_folds(runtime):
    n = Net()
    y = n.op("MatMul", n.input(2, 4), n.normalize(n.normal(4, 4), 1))
    assert not rewrite(runtime, n, y).report.changes


def test_weights_that_are_not_finite_take_no_fold(runtime):
    n = Net()
    weights = weight_norm(n, n.const(np.zeros((4, 4))), (4, 4))
    model = n.model([n.bn(n.op("MatMul", n.input(2, 4), weights), 4)])
    assert not folded(runtime.verbs.optimize(runtime.load(model)))


def listed(build):
    """As older exporters write a model: every weight is also an input."""
    n = Net(ir_version=3)
    model = n.model([build(n, n.conv(n.input(2, 3, 4, 4), 4, 3, 1, 1))])
    model.ir_version = 8
    return n, model


@pytest.mark.parametrize("build", [lambda n, y: n.bn(y, 4), lambda n, y: n.affine(y, 4, 1, 1)])
def test_weights_listed_as_inputs(runtime, build):
    n, model = listed(build)
    assert refused(rewrite(ORT, n, model), "--freeze-weights")
    result = rewrite(runtime, n, model, freeze_weights=True)
    assert_gone(runtime, result)
    assert len(model.graph.input) > 1, "the caller's model is not changed"


@pytest.mark.parametrize("verb", ["optimize", "lower", "fuse", "extract"])
def test_the_flag(verb, tmp_path):
    n, model = listed(lambda n, y: n.bn(y, 4))
    onnx.save(model, tmp_path / "in.onnx")
    ran = command(verb, tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--freeze-weights")
    assert "Froze 6 weights" in ran.out + ran.err
    frozen = onnx.load(tmp_path / "out.onnx")
    assert [info.name for info in frozen.graph.input] == list(n.feeds)
    assert_computes(ORT, frozen, model, n)


@pytest.mark.parametrize("width", [4, 300])
def test_a_backward_slice_on_which_formats_differ(width):
    n = Net()
    column = n.op("Slice", n.normal(width, width), *map(n.ints, (-400, -500, 1, -1)))
    model = n.model([n.affine(n.op("MatMul", n.input(2, width), column), 1)])
    assert error(ORT.run(model, n.feeds), ORT.run(ORT.verbs.optimize(model).model, n.feeds)) < 1e-6


def stored(runtime, model):
    """The model's constants."""
    if runtime is ORT:
        return [onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer]
    return [op.data for op in every_node(model) if op.get_type_name() == "Constant"]


def embedding(n, table):
    x = n.op("Gather", table, n.feed(np.array([1, 5, 2])))
    return [n.op("MatMul", n.op("Mul", n.op("Tanh", x), n.signed(40)), n.op("Transpose", table))]


def in_a_branch(n, table):
    x, condition = n.input(2, 300), n.feed(np.array(True))
    return [n.branch(condition, *[lambda: n.op("Mul", n.op("MatMul", x, table), n.signed(40))] * 2)]


TIED = {
    "embedding": embedding,
    "two layers": lambda n, w: [n.bn(n.op("MatMul", n.input(2, 300), w), 40) for _ in range(2)],
    "through Identity": lambda n, w: [
        n.bn(n.op("MatMul", n.input(2, 300), each), 40) for each in (w, n.op("Identity", w))
    ],
    "computed": lambda n, w: [
        n.bn(n.op("MatMul", n.input(2, 300), each), 40) for each in (w, n.op("Tanh", w))
    ],
    "in a branch": in_a_branch,
}


@table("build", TIED)
def test_tied_weights_are_stored_once(runtime, build):
    n = Net()
    result = rewrite(runtime, n, *build(n, n.normal(300, 40)))
    tables = {array.tobytes() for array in stored(runtime, result.model) if array.size == 12000}
    assert refused(result, "stored twice") and len(tables) == 1


def test_weights_that_only_a_file_ties(tmp_path):
    n = Net()
    weights = n.rng.normal(0, 1, (300, 40))
    ends = [n.bn(n.op("MatMul", n.input(2, 300), n.const(weights)), 40) for _ in range(2)]
    openvino.save_model(OV.load(n.model(ends)), tmp_path / "in.xml", compress_to_fp16=False)
    OV.verbs.optimize(tmp_path / "in.xml").save(tmp_path / "out.xml")
    assert (tmp_path / "out.bin").stat().st_size < 1.1 * (tmp_path / "in.bin").stat().st_size


def test_a_shift_still_enters_a_layer_with_tied_weights(runtime):
    n = Net()
    weights = n.normal(40, 40)
    y = n.op("Gemm", n.op("Sub", n.input(2, 40), n.normal(40)), weights, n.normal(40))
    assert_gone(runtime, rewrite(runtime, n, n.op("MatMul", n.op("Relu", y), weights)))


@pytest.mark.parametrize("layer", ["Conv", "ConvTranspose", "Gemm", "MatMul"])
@pytest.mark.parametrize("place", ["weights", "bias", "made by a fold"])
def test_subnormal_numbers_become_zero(runtime, layer, place):
    n, space = Net(), [1, 1] * ("Conv" in layer)
    weights, bias = n.rng.normal(0, 1, (4, 4, *space)), n.rng.normal(0, 1, 4)
    (bias if place == "bias" else weights).flat[1] = 1e-36 if "fold" in place else 1e-40
    x, weights, bias = n.input(2, 4, *space), n.const(weights), n.const(bias)
    y = n.op("Add", n.op(layer, x, weights), bias) if layer == "MatMul" else None
    y = y or n.op(layer, x, weights, bias)
    result = rewrite(runtime, n, n.op("Mul", y, n.const(1e-4)) if "fold" in place else y)
    assert ("subnormal weights set to zero" in folded(result)) == ("fold" not in place)
    sizes = np.abs(np.concatenate([array.ravel() for array in stored(runtime, result.model)]))
    assert sizes[sizes > 0].min() >= np.finfo(np.float32).tiny


@pytest.mark.parametrize(("dtype", "size"), [(np.float16, 1e-5), (np.float32, 1e-39)])
def test_subnormal_weights_stay_where_they_are_all_that_there_is(runtime, dtype, size):
    n = Net(dtype=dtype)
    y = n.op("MatMul", n.input(2, 4), n.const(n.rng.normal(0, size, (4, 4))))
    assert not runtime.verbs.optimize(runtime.load(n.model([y]))).report.changes
