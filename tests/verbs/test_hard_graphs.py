"""Control flow, functions, unknown operators, quantization, narrow floats and identity."""

import ml_dtypes
import numpy as np
import onnx
import openvino as ov
import pytest
from onnx import helper, numpy_helper
from openvino import opset13 as opset

from tests.support.checks import assert_computes, folded, norms, refused, rewrite, rewrite_unranked
from tests.support.hazards import CASES
from tests.support.nets import Net, describe
from tests.support.reference import evaluate
from tests.support.runtimes import ORT, OV, error
from tests.support.spellings import spelled

SHAPE = (2, 4, 3, 3)
both_verbs = pytest.mark.parametrize("verb", ["optimize", "lower"])


def block(n, x):
    return n.op("Tanh", n.affine(n.normalize(n.bn(n.conv(x, 4, 4, 1, 1), 4), -1), 3))


def in_if(n, x, build):
    def nested():
        return n.branch(n.feed(np.array(False)), lambda: n.op("Abs", x), lambda: build(x))

    return n.branch(n.feed(np.array(True)), nested, lambda: n.op("Neg", n.op("Abs", x)))


def in_loop(n, x, build):
    with n.subgraph() as nodes:
        go_on, result = n.op("Identity", "go"), build("state")
    inputs = [
        describe("turn", np.int64, []),
        describe("go", bool, []),
        describe("state", n.dtype, SHAPE),
    ]
    outputs = [describe(go_on, bool, []), describe(result, n.dtype, SHAPE)]
    body = helper.make_graph(nodes, "body", inputs, outputs)
    return n.op("Loop", n.const(2, np.int64), n.const(True, bool), x, body=body)


def in_scan(n, x, build):
    with n.subgraph() as nodes:
        result = build(n.op("Add", "state", "row"))
        copy = n.op("Abs", result)
    inputs, outputs = (
        [describe(name, n.dtype, SHAPE) for name in names]
        for names in (("state", "row"), (result, copy))
    )
    body = helper.make_graph(nodes, "body", inputs, outputs)
    n.op("Scan", x, n.input(2, *SHAPE), body=body, num_scan_inputs=1)
    return n.outputs(2)[1]


@both_verbs
@pytest.mark.parametrize("scope", [in_if, in_loop, in_scan])
def test_inside_a_body(runtime, scope, verb):
    n = Net()
    n.use_constant_nodes = True
    model = n.model([scope(n, n.input(*SHAPE), lambda x: block(n, x))])
    assert norms(runtime, runtime.load(model)) == {"batch": 1, "layer": 1}
    changes = rewrite(runtime, n, model, verb=verb).report.changes
    assert "BatchNorm" in [entry.what for entry in changes]


@both_verbs
@pytest.mark.parametrize("scope", [in_if, in_loop, in_scan])
def test_a_body_reads_from_outside(runtime, scope, verb):
    """One tensor that it reads is replaced, and one must keep its values."""
    if (runtime, scope) == (OV, in_scan):
        pytest.skip("OpenVINO's importer lets no Scan read from outside")
    n = Net()
    x = n.input(*SHAPE)
    raw = n.conv(x, 4, 4, 1, 1)
    kept, replaced = n.bn(raw, 4), n.bn(n.conv(x, 4, 4, 1, 1), 4)

    def build(y):
        return n.op(
            "Add", n.bn(raw, 4), n.op("Mul", block(n, y), n.conv(n.bn(replaced, 4), 4, 4, 1, 1))
        )

    rewrite(runtime, n, kept, scope(n, x, build), verb=verb)


def test_a_branch_returns_an_outer_tensor_unchanged(runtime):
    n = Net()
    x = n.op("Tanh", n.input(*SHAPE))
    rewrite(runtime, n, in_if(n, x, lambda y: n.op("Mul", y, n.const(1))))


def test_a_loop_changes_the_shape_that_it_carries():
    """The declared shape holds for the first turn only, where the Mul widens nothing."""
    n = Net()
    y = in_loop(n, n.input(*SHAPE), lambda x: n.mean(n.op("Mul", x, n.const(np.ones(3))), -1))
    for info in (*n.nodes[-1].attribute[0].g.input[2:], n.nodes[-1].attribute[0].g.output[1]):
        info.type.tensor_type.shape.dim[3].dim_param = "width"
    assert not folded(rewrite(ORT, n, y))


@both_verbs
@pytest.mark.parametrize("holds_norm", [False, True])
def test_local_function(holds_norm, verb):
    """OpenVINO's importer reads no local functions."""
    n = Net()
    n.use_constant_nodes = True
    x = n.input(*SHAPE)
    y = block(n, x) if holds_norm else n.affine(n.conv(x, 4, 4, 1, 1), 4, 1, 1)
    plain, model = n.model([y]), n.model([y])
    function = helper.make_function("local", "Block", [x], [y], n.nodes, model.opset_import)
    del model.graph.node[:]
    model.graph.node.append(helper.make_node("Block", [x], [y], domain="local"))
    model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("local", 1))
    result = getattr(ORT.verbs, verb)(model)
    assert_computes(ORT, result.model, plain, n)
    assert result.report.changes or (verb, holds_norm) == ("lower", False)


def test_a_custom_operator_is_not_mistaken_for_a_standard_one():
    n = Net()
    y = n.op("Mul", n.conv(n.input(*SHAPE), 4, 4, 1, 1), n.signed(4, 1, 1), domain="custom", gain=2)
    custom = n.nodes[-1]
    result = ORT.verbs.optimize(n.model([n.op("Identity", y), n.bn(n.conv(y, 4, 4, 1, 1), 4)]))
    assert custom in result.model.graph.node
    assert ORT.operators(result.model) == ["Conv", "Mul", "Identity", "Conv"]


def test_constants_tell_the_type_after_an_unknown_operator():
    n = Net()
    y = n.op("Gelu", n.input(*SHAPE), domain="com.microsoft")
    y = n.op("Mul", n.op("Mul", y, n.const(2)), n.const(3))
    model = n.model([n.affine(n.normalize(y, -1))])
    for verb in (ORT.verbs.optimize, ORT.verbs.lower):
        assert error(ORT.run(model, n.feeds), ORT.run(verb(model).model, n.feeds)) <= 1e-4
    assert folded(ORT.verbs.optimize(model))


@both_verbs
def test_a_batch_norm_whose_type_nothing_tells(verb):
    n = Net()
    y = n.op("Reshape", n.op("Gelu", n.input(*SHAPE), domain="com.microsoft"), n.ints(*SHAPE))
    result = getattr(ORT.verbs, verb)(n.model([n.bn(n.bn(y, 4), 4)]))
    assert refused(result, "type of its input is unknown") and not result.report.changes


@both_verbs
@pytest.mark.parametrize("domain", ["", "com.microsoft"])
def test_an_rms_norm_gives_the_type_of_its_scale(verb, domain):
    n = Net(opset=20, ir_version=9)
    x = n.op("Cast", n.input(*SHAPE), to=onnx.TensorProto.FLOAT16)
    y = n.op("Relu", x) if not domain else n.op("Gelu", x, domain=domain)
    y = n.op("SimplifiedLayerNormalization", y, n.signed(3))
    model = n.model([n.op("Mul", y, n.const(2))])
    rewritten = getattr(ORT.verbs, verb)(model).model
    assert error(ORT.run(model, n.feeds), ORT.run(rewritten, n.feeds)) <= 1e-2


@both_verbs
def test_sparse_initializer(verb):
    n = Net()
    x, sparse = n.input(*SHAPE), n.const([0, 2, 0])
    dense = n.model([n.op("Mul", block(n, x), sparse)])
    model = onnx.ModelProto.FromString(dense.SerializeToString())
    del model.graph.initializer[0]
    values = numpy_helper.from_array(np.float32([2]), sparse)
    indices = numpy_helper.from_array(np.array([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3]))
    result = getattr(ORT.verbs, verb)(model)
    assert result.report.changes
    assert error(evaluate(dense, n.feeds), ORT.run(result.model, n.feeds)) <= 1e-4


@both_verbs
@pytest.mark.parametrize(("version", "ir_version"), [(7, 3), (9, 4), (11, 6)])
def test_old_versions(runtime, version, ir_version, verb):
    n = Net(opset=version, ir_version=ir_version)
    y = n.bn(n.conv(n.input(*SHAPE), 4, 4, 1, 1), 4)
    y = n.op("InstanceNormalization", y, n.signed(4), n.normal(4))
    result = rewrite(runtime, n, n.op("LpNormalization", n.affine(y, 4, 1, 1)), verb=verb)
    if runtime is ORT:
        assert (result.model.ir_version, result.model.opset_import[0].version) == (
            ir_version,
            version,
        )


def test_a_layer_tells_the_rank(runtime):
    n = Net()
    model = n.model([n.bn(n.conv(n.input(*SHAPE), 4, 4, 1, 1), 4)])
    assert not norms(runtime, rewrite_unranked(runtime, n, model, "optimize"))


def test_stale_shapes_are_not_believed():
    n = Net()
    y = n.op("Relu", n.input(2, 1))
    model = n.model([n.op("Mul", y, n.const(np.ones(4)))])
    model.graph.value_info.append(describe(y, n.dtype, (2, 4)))
    assert not folded(ORT.verbs.optimize(model))


def requantized(n, x):
    step, zero = n.const(0.25), n.const(128, np.uint8)
    return n.op("DequantizeLinear", n.op("QuantizeLinear", x, step, zero), step, zero)


@both_verbs
@pytest.mark.parametrize("weights", ["quantized", "float"])
def test_quantization_stays_intact(runtime, weights, verb):
    n = Net()
    levels = n.const(n.rng.integers(-99, 99, (4, 4, 1, 1)), np.int8)
    filters = n.op("DequantizeLinear", levels, n.const(1 / 64), n.const(0, np.int8))
    filters = filters if weights == "quantized" else n.normal(4, 4, 1, 1)
    y = n.op("Conv", requantized(n, n.input(*SHAPE)), filters)
    model = n.model([requantized(n, n.op("Relu", y))])
    assert not rewrite(runtime, n, model, verb=verb).report.changes


def test_declared_preprocessing_leaves_quantized_weights_narrow():
    n = Net()
    x = n.op("Relu", n.standardize(n.input(*SHAPE), 4, 1, 1))
    levels = n.op("QuantizeLinear", x, n.const(0.25), n.const(0, np.uint8))
    y = n.op("MatMulInteger", levels, n.const(n.rng.integers(-99, 99, (3, 64)), np.int8))
    source = OV.load(n.model([n.op("Cast", y, to=onnx.TensorProto.FLOAT)]))
    moved = OV.verbs.move_to_preprocess(source)
    weights = [op for op in moved.model.get_ordered_ops() if op.get_type_name() == "Constant"]
    assert moved.report.changes and max(op.get_byte_size() for op in weights) == 3 * 64
    assert error(OV.run(source, n.feeds), OV.run(moved.model, n.feeds)) <= 1e-4


def float_types(runtime, model):
    if runtime is ORT:
        dtypes = (helper.tensor_dtype_to_np_dtype(t.data_type) for t in model.graph.initializer)
        return {dtype.itemsize for dtype in dtypes if dtype.kind != "i"}
    constants = (op for op in model.get_ordered_ops() if op.get_type_name() == "Constant")
    return {op.get_element_type().size for op in constants if op.get_element_type().is_real()}


def test_half_precision_weights_keep_their_type(runtime):
    n = Net(dtype=np.float16)
    result = rewrite(runtime, n, n.bn(n.conv(n.input(*SHAPE), 4, 4, 1, 1), 4))
    assert folded(result) and float_types(runtime, result.model) == {2}


def test_weights_that_are_narrowed_and_widened_again(runtime):
    n = Net()
    weights = n.op("Cast", n.const(np.eye(4)[..., None, None]), to=onnx.TensorProto.FLOAT16)
    y = n.op("Conv", n.input(*SHAPE), n.op("Cast", weights, to=onnx.TensorProto.FLOAT))
    assert folded(rewrite(runtime, n, n.op("Mul", y, n.const([[[2]], [[3]], [[4]], [[5]]]))))


@pytest.mark.parametrize(("dtype", "mean"), [(np.float16, 1000), (np.float32, 1e5)])
@pytest.mark.parametrize("spelling", ["operator", "arithmetic"])
def test_a_shift_is_not_rounded_into_a_large_mean(runtime, dtype, mean, spelling):
    n = Net(dtype=dtype)
    x, means = n.feed(n.rng.normal(mean, 2, SHAPE)), np.full(4, mean)
    if spelling == "operator":
        parameters = n.signed(4), n.normal(4), n.const(means), n.positive(4)
        y, verb = n.op("BatchNormalization", x, *parameters), "lower"
    else:
        y, verb = n.affine(n.op("Sub", x, n.const(means[:, None, None])), 4, 1, 1), "optimize"
    model = n.model([y])
    result = getattr(runtime.verbs, verb)(runtime.load(model))
    assert sum(op.startswith(("Add", "Sub")) for op in runtime.operators(result.model)) == 2
    if runtime is ORT:  # OpenVINO loses these digits itself, in the original too.
        assert_computes(ORT, result.model, model, n)
    again = runtime.verbs.optimize(result.model)
    assert refused(again, "large mean") and not folded(again)


def test_bfloat16_weights_keep_their_type(runtime):
    """ONNX Runtime has no kernels for them, so the reference runs its result."""
    n = Net(opset=22, ir_version=10, dtype=ml_dtypes.bfloat16)
    x = n.op("Cast", n.feed(np.arange(8).reshape(2, 4) - 3), to=onnx.TensorProto.BFLOAT16)
    model = n.model([n.affine(n.op("MatMul", x, n.normal(4, 4)), 4)])
    result = runtime.verbs.optimize(runtime.load(model))
    assert folded(result) and float_types(runtime, result.model) == {2}
    if runtime is ORT:
        actual = evaluate(result.model, n.feeds)
    else:
        wide = opset.convert(result.model.get_results()[0].input_value(0), np.float32)
        actual = OV.run(ov.Model([wide], result.model.get_parameters()), n.feeds)
    assert error(evaluate(model, n.feeds), actual) <= 1e-2


@pytest.mark.parametrize("forward", [False, True])
@pytest.mark.parametrize(
    ("dtype", "size"),
    [(np.float16, 1e3), (np.float16, 1e-3), (ml_dtypes.bfloat16, 1e25), (np.float32, 1e-25)],
)
def test_a_fold_that_leaves_the_type_is_refused(runtime, dtype, size, forward):
    n = Net(opset=22, ir_version=10, dtype=dtype)
    x, weights, scale = (
        n.input(2, 4),
        n.const(np.full((4, 4), size)),
        n.const([size, size, size, 2 * size]),
    )
    y = n.op("MatMul", n.op("Mul", x, scale) if forward else x, weights)
    result = runtime.verbs.optimize(
        runtime.load(n.model([y if forward else n.op("Mul", y, scale)]))
    )
    assert refused(result, "overflow or underflow") and not folded(result)


@pytest.mark.parametrize("name", ["conv1d_bn", "grouped_conv_transpose", "bn_flatten_gemm"])
def test_compressed_weights_stay_compressed(tmp_path, name):
    n, model = CASES[name]()
    source, target = tmp_path / "in.xml", tmp_path / "out.xml"
    ov.save_model(OV.load(model), source, compress_to_fp16=True)
    result = OV.verbs.optimize(source)
    result.save(target)
    assert folded(result) and error(evaluate(model, n.feeds), OV.run(target, n.feeds)) <= 1e-2
    nodes = OV.core.read_model(target).get_ordered_ops()
    (layer,) = (op for op in nodes if op.get_type_name().endswith(("tion", "Data", "MatMul")))
    convert = layer.input_value(1).get_node()
    assert "decompression_0" in convert.get_rt_info()
    assert convert.get_input_element_type(0) == ov.Type.f16


def test_a_stateful_model_keeps_its_state():
    x = opset.parameter([1, 2], np.float32)
    memory = opset.read_value(opset.constant(np.ones((1, 2), np.float32)), "memory")
    total = opset.add(opset.multiply(memory, np.float32([2, 3])), x)
    y = opset.multiply(
        opset.matmul(total, np.float32([[1, 2], [0, 1]]), False, False), np.float32(0.5)
    )
    model = ov.Model([opset.result(y)], [opset.assign(y, "memory")], [x])
    result = OV.verbs.optimize(model)
    assert folded(result) and len(result.model.get_sinks()) == 1
    request, state = (
        OV.core.compile_model(result.model, "CPU").create_infer_request(),
        np.ones((1, 2)),
    )
    for _ in range(3):
        state = (state * [2, 3] + 1) @ [[1, 2], [0, 1]] / 2
        assert error([state], [request.infer([np.ones((1, 2), np.float32)])[0]]) <= 1e-4


def described_model():
    n = Net()
    x = n.input(*SHAPE, declared=["batch", 4, "height", 3])
    inner = n.op("Relu", n.bn(n.conv(n.standardize(x, 4, 1, 1), 4, 4, 1, 1), 4))
    y = n.affine(n.normalize(inner, -1), 3)
    model = n.model([n.bn(n.conv(y, 4, 4, 1, 1), 4), y, n.op("Mul", y, n.const(1))])
    model.doc_string, model.producer_name = "about", "maker"
    helper.set_model_props(model, {"author": "someone"})
    for node in model.graph.node:
        node.name, node.doc_string = f"{node.output[0]} node", "about"
    return n, model


@both_verbs
def test_names_and_metadata_survive(runtime, verb):
    n, model = described_model()
    new = rewrite(runtime, n, model, verb=verb).model
    if runtime is ORT:
        for field in ("doc_string", "producer_name", "metadata_props", "opset_import"):
            assert getattr(new, field) == getattr(model, field)
        assert (new.graph.input, new.graph.output) == (model.graph.input, model.graph.output)
        kept = [node for node in new.graph.node if node.op_type in ("Conv", "Relu")]
        assert all(node.name.endswith(" node") and node.doc_string for node in kept)
    else:
        old = OV.load(model)
        for was, now in zip(old.inputs + old.outputs, new.inputs + new.outputs, strict=True):
            assert (was.get_names(), was.partial_shape) == (now.get_names(), now.partial_shape)
        assert new.get_rt_info(["framework", "author"]).astype(str) == "someone"


def saved(runtime, model, folder):
    folder.mkdir()
    if runtime is ORT:
        return [model.SerializeToString()]
    ov.save_model(model, folder / "model.xml", compress_to_fp16=False)
    return [path.read_bytes() for path in sorted(folder.iterdir())]


@both_verbs
@pytest.mark.parametrize("build", [described_model, lambda: spelled("torch group", "dynamic")[1:]])
def test_equal_bytes_and_an_untouched_source(runtime, verb, build, tmp_path):
    source, apply = runtime.load(build()[1]), getattr(runtime.verbs, verb)
    before = saved(runtime, source, tmp_path / "before")
    first, second = apply(source).model, apply(source).model
    expected = saved(runtime, first, tmp_path / "first")
    assert saved(runtime, second, tmp_path / "second") == expected
    assert saved(runtime, apply(first).model, tmp_path / "twice") == expected
    assert saved(runtime, source, tmp_path / "after") == before


def test_declared_preprocessing_gives_equal_bytes(runtime, tmp_path):
    source = runtime.load(described_model()[1])
    first, second = (runtime.verbs.move_to_preprocess(source).model for _ in range(2))
    assert saved(runtime, first, tmp_path / "a") == saved(runtime, second, tmp_path / "b")
