"""``lower`` leaves no normalization operator, and the same outputs."""

import functools
import importlib
import pkgutil
import warnings
from unittest import mock

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from normplugin import NormpluginError
from tests.support.checks import assert_computes, norms, refused, rewrite, rewrite_unranked, table
from tests.support.nets import EPSILON, Net, describe
from tests.support.reference import evaluate
from tests.support.runtimes import ORT, OV, error
from tests.support.spellings import SPELLINGS, spelled

AVOIDED = {"MVN", "LRN", "Reciprocal", "ReduceL2", "Neg", "Negative"}


def assert_primitive(runtime, model):
    assert not [op for op in runtime.operators(model) if "Norm" in op or op in AVOIDED]


def lower(runtime, n, *outputs, **arguments):
    return rewrite(runtime, n, *outputs, verb="lower", **arguments)


@pytest.mark.parametrize("sizes", ["static", "dynamic"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling(runtime, name, sizes):
    kind, n, model = spelled(name, sizes)
    lowered = lower(runtime, n, model).model
    assert_primitive(runtime, lowered)
    assert norms(runtime, lowered) == ({} if kind in ("batch", "local_response") else {kind: 1})


@pytest.mark.parametrize("name", [name for name in SPELLINGS if name[0].isupper()])
def test_half_precision_activations_in_the_thousands(runtime, name):
    _, n, model = spelled(name, dtype=np.float16, spread=3000)
    assert_primitive(runtime, lower(runtime, n, model).model)


def test_variance_takes_two_passes(runtime):
    n = Net()
    lower(runtime, n, n.op("LayerNormalization", n.offset_input(2, 4, 64), n.signed(64)))


@pytest.mark.parametrize(
    "name", ["BatchNormalization", "InstanceNormalization", "RMSNormalization"]
)
def test_a_kept_kind_stays(runtime, name):
    kind, n, model = spelled(name)
    assert not lower(runtime, n, model, keep=[kind]).report.changes


@pytest.mark.parametrize("sizes", ["static", "dynamic"])
@pytest.mark.parametrize("name", [name for name in SPELLINGS if SPELLINGS[name][0] == "group"])
def test_group_norm_by_way_of_instance_norm(runtime, name, sizes):
    _, n, model = spelled(name, sizes)
    lowered = lower(runtime, n, model, keep=["instance"]).model
    left = [op for op in runtime.operators(lowered) if "Norm" in op or op == "MVN"]
    assert left == ["InstanceNormalization" if runtime is ORT else "MVN"]


def test_a_kept_kind_gives_up_another_kinds_operator():
    _, n, model = spelled("torch group")
    assert "InstanceNormalization" not in ORT.operators(lower(ORT, n, model, keep=["group"]).model)


@pytest.mark.parametrize("opset", [7, 11, 13, 18, 21, 25])
@pytest.mark.parametrize("keep", [[], ["instance", "layer", "group", "rms", "batch", "lp"]])
@pytest.mark.parametrize("name", [name for name in SPELLINGS if name[0].isupper()])
def test_opset(name, keep, opset):
    _, n, model = spelled(name, "dynamic")
    lowered = ORT.verbs.lower(model, keep=keep, opset=opset).model
    assert [entry.version for entry in lowered.opset_import] == [opset]
    onnx.checker.check_model(lowered, full_check=True)
    assert_computes(ORT, lowered, model, n)


def test_an_opset_is_for_onnx_only():
    with pytest.raises(NormpluginError, match="ONNX only"):
        OV.verbs.lower(OV.load(spelled("torch layer")[2]), opset=13)


def batch_norm(opset, shape, parameters=(3,), **attributes):
    n = Net(opset=opset, ir_version=3 if opset < 9 else 8)
    old = {"is_test": 1} if opset < 7 else {}
    old |= {"consumed_inputs": [0, 0, 0, 1, 1]} if opset == 1 else {}
    y = n.bn(n.input(*shape), *parameters, **old | attributes)
    model = n.model([y])
    model.graph.output[0].CopyFrom(describe(y, n.dtype, shape))
    return n, model


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 3), (3, 3, 3, 3), (2, 3, 1, 2, 3)])
@pytest.mark.parametrize("opset", [1, 6, 7, 9, 14, 15])
def test_batch_norm_of_every_opset(runtime, opset, shape):
    n, model = batch_norm(opset, shape)
    target = {"opset": 7} if runtime is ORT and opset < 7 else {}
    assert_primitive(runtime, lower(runtime, n, model, **target).model)


@pytest.mark.parametrize("opset", [1, 6])
def test_an_old_model_stays_valid_at_its_own_opset(opset):
    n, model = batch_norm(opset, (3, 3, 3, 3))
    lowered = ORT.verbs.lower(model).model
    onnx.checker.check_model(lowered)
    assert_computes(OV, OV.load(lowered), model, n)


def test_batch_norm_per_position():
    assert_primitive(ORT, lower(ORT, *batch_norm(7, (2, 3, 3, 3), (3, 3, 3), spatial=0)).model)


def test_batch_norm_of_unknown_rank(runtime):
    n, model = batch_norm(15, (2, 3, 3, 3))
    assert_primitive(runtime, rewrite_unranked(runtime, n, model, "lower"))


def test_batch_norm_parameters_at_run_time(runtime):
    n = Net()
    parameters = [n.input(3), n.normal(3), n.input(3), n.feed(n.rng.uniform(1, 2, 3))]
    outputs = [
        n.op("BatchNormalization", n.input(*shape), *parameters, epsilon=EPSILON)
        for shape in ((3, 3), (3, 3, 3, 3))
    ]
    assert_primitive(runtime, lower(runtime, n, *outputs).model)


@pytest.mark.parametrize("opset", [9, 15])
def test_batch_statistics_are_spelled_out(opset):
    n = Net(opset=opset)
    y = n.bn(n.input(2, 3, 4), 3, **{9: {}, 15: {"training_mode": 1}}[opset])
    n.outputs({9: 5, 15: 3}[opset])
    lowered = ORT.verbs.lower(n.model([y]), opset=15).model
    assert_primitive(ORT, lowered)
    expected = evaluate(n.model([y]), n.feeds)
    for runtime in (ORT, OV):
        assert error(expected, runtime.run(runtime.load(lowered), n.feeds)) <= 1e-5


def test_an_opset_that_cannot_broadcast_a_mean_is_left():
    n = Net(opset=6, ir_version=3)
    y = n.op("InstanceNormalization", n.input(2, 3, 4, 4), n.signed(3), n.normal(3))
    assert "The opset is 7." in lower(ORT, n, y).report.notes


def test_training_mode_by_omission_is_refused():
    n = Net(opset=6)
    result = ORT.verbs.lower(n.model([n.bn(n.input(2, 3, 4), 3)]))
    assert refused(result, "training mode") and not result.report.changes


def test_saved_statistics_of_old_opsets_are_refused():
    n = Net(opset=9)
    n.bn(n.input(2, 3, 4), 3)
    result = ORT.verbs.lower(n.model(n.outputs(5)[:4]))
    assert refused(result, "its statistics") and not result.report.changes


@pytest.mark.parametrize("used", [(0, 1, 2), (0, 2), (1,)])
def test_optional_outputs(runtime, used):
    n = Net()
    n.op("LayerNormalization", n.input(2, 3, 8), n.signed(3, 8), axis=1, epsilon=EPSILON)
    outputs = n.outputs(3)
    assert_primitive(runtime, lower(runtime, n, *(outputs[at] for at in used)).model)


def test_axes_that_depend_on_an_unknown_rank_are_refused():
    n = Net()
    model = n.model([n.op("LayerNormalization", n.input(2, 3, 8), n.signed(8), axis=1)])
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert refused(ORT.verbs.lower(model), "are not known")


def test_a_vector_of_zeros_stays_zero(runtime):
    n = Net()
    lower(runtime, n, n.op("LpNormalization", n.feed(np.array([[0.0, 0], [3, 4]]))))


def contrib(n, operator, *inputs, **attributes):
    return n.op(operator, *inputs, domain="com.microsoft", epsilon=EPSILON, **attributes)


def skip(operator, parameters):
    def build(n, x):
        contrib(n, operator, x, n.input(2, 3, 8), *(n.normal(8) for _ in range(parameters)))
        return n.outputs(4)[::3]

    return build


def groups(channels, **attributes):
    return lambda n, x: [
        contrib(n, "GroupNorm", x, n.signed(channels), n.normal(channels), groups=2, **attributes)
    ]


def skip_groups(n, x):
    parameters = n.signed(6), n.normal(6), n.input(2, 1, 1, 6), n.normal(6)
    contrib(n, "SkipGroupNorm", x, *parameters, groups=2, activation=1)
    return n.outputs(2)


CONTRIB = {
    "skip": ("layer", (2, 3, 8), skip("SkipLayerNormalization", 3)),
    "skip, no bias": ("layer", (2, 3, 8), skip("SkipLayerNormalization", 1)),
    "skip rms": ("rms", (2, 3, 8), skip("SkipSimplifiedLayerNormalization", 2)),
    "rms": (
        "rms",
        (2, 3, 8),
        lambda n, x: [n.op("SimplifiedLayerNormalization", x, n.signed(8), epsilon=EPSILON)],
    ),
    "skip group": ("group", (2, 3, 4, 6), skip_groups),
    "group": ("group", (2, 3, 4, 6), groups(6, activation=0)),
    "group, silu": ("group", (2, 4, 3, 3), groups(4, activation=1, channels_last=0)),
}


@pytest.mark.parametrize("keep", [[], ["instance"]])
@table("case", CONTRIB)
def test_onnx_runtimes_own_operators(case, keep):
    n, (kind, shape, build) = Net(), case
    outputs = build(n, n.input(*shape))
    model = n.model(outputs)
    for info in model.graph.output:
        info.CopyFrom(describe(info.name, n.dtype, shape))
    lowered = lower(ORT, n, model, keep=keep).model
    assert norms(ORT, model) == norms(ORT, lowered) == {kind: 1}
    assert {op for op in ORT.operators(lowered) if "Norm" in op} <= {"InstanceNormalization"}
    assert_computes(OV, OV.load(lowered), model, n)


@pytest.mark.parametrize("used", [(0, 1, 2, 3), (2,), (3,)])
def test_the_further_outputs_of_a_skip_norm(used):
    """The file need not say what type or shape they have."""
    n = Net()
    contrib(n, "SkipLayerNormalization", n.input(2, 3, 8), n.input(3, 8), n.signed(8))
    outputs = n.outputs(4)
    model = n.model([n.op("Abs", outputs[at]) for at in used])
    lowered = ORT.verbs.lower(model).model
    assert_primitive(ORT, lowered)
    assert error(evaluate(model, n.feeds), ORT.run(lowered, n.feeds)) <= 1e-5


@pytest.mark.parametrize("opset", [7, 10, 13])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 9])
def test_local_response_norm(size, opset):
    """Neither runtime reads an even size as ONNX defines it, so they get the lowered file."""
    n = Net(opset=opset)
    model = n.model([n.op("LRN", n.input(2, 3, 4, 2, declared="nchw"), size=size, alpha=0.5)])
    lowered = lower(ORT, n, model).model
    assert_primitive(ORT, lowered)
    assert_computes(OV, OV.load(lowered), model, n)


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("operator", ["ReduceL1", "ReduceL2"])
def test_a_bare_length(runtime, operator, keepdims):
    n = Net()
    model = n.model([n.reduce(operator, n.input(2, 3, 4), 1, keepdims=keepdims)])
    assert operator not in runtime.operators(lower(runtime, n, model).model)
    assert not lower(runtime, n, model, keep=["lp"]).report.changes


def test_image_scaler():
    n = Net(opset=8, ir_version=4)
    model = n.model([n.op("Relu", n.input(2, 3, 4, 4))])
    model.graph.node[0].op_type = "ImageScaler"
    attributes = {"scale": 0.5, "bias": [1.0, -2.0, 3.0]}
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*a) for a in attributes.items())
    assert ORT.operators(lower(ORT, n, model, keep=["batch"], opset=13).model) == ["Mul", "Add"]


def test_a_kept_kind_does_not_keep_a_batch_norm_inside_it(runtime):
    _, n, model = spelled("tf2onnx fused layer")
    assert_primitive(runtime, lower(runtime, n, model, keep=["layer"]).model)


def misfit(n, operator, size, constant, **attributes):
    x, make = n.input(2, 4, 4), n.normal if constant else n.input
    model = n.model([n.op("Sum", x, x)])
    node = model.graph.node[0]
    del node.input[1:]
    node.op_type = operator
    node.input.extend(make(size) for _ in range(1 + (operator != "RMSNormalization")))
    if operator == "BatchNormalization":
        node.input.extend([make(size), n.positive(size)])
    node.attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
    model.graph.initializer.extend(n.initializers)
    model.graph.input.extend(n.inputs[1:])
    return model


MISFITS = {
    "per channel at 18": (18, "GroupNormalization", 4, {"num_groups": 2}),
    "per group at 21": (21, "GroupNormalization", 2, {"num_groups": 2}),
    "groups at 17": (17, "GroupNormalization", 4, {"num_groups": 2}),
    "layer at 13": (13, "LayerNormalization", 4, {}),
    "rms at 17": (17, "RMSNormalization", 4, {}),
}


@pytest.mark.parametrize("constant", [False, True])
@table("case", MISFITS)
def test_an_operator_of_another_opset_is_read_as_meant(runtime, case, constant, tmp_path):
    opset, operator, size, attributes = case
    n = Net(opset=opset, ir_version=10)
    onnx.save(model := misfit(n, operator, size, constant, **attributes), tmp_path / "m.onnx")
    lowered = runtime.verbs.lower(tmp_path / "m.onnx").model
    assert_primitive(runtime, lowered)
    assert_computes(runtime, lowered, model, n)
    kept = ORT.verbs.lower(model, keep=["group", "layer", "rms"]).model
    onnx.checker.check_model(kept, full_check=True)


UNLOADABLE = {
    **MISFITS,
    "spatial at 13": (13, "BatchNormalization", 4, {"spatial": 1}),
    "training_mode at 13": (13, "BatchNormalization", 4, {"training_mode": 0}),
    "another domain": (17, "LayerNormalization", 4, {}),
}


@pytest.mark.parametrize("verb", ["optimize", "fuse", "lower"])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("name", UNLOADABLE)
def test_no_verb_leaves_an_operator_that_does_not_load(name, constant, verb):
    opset, operator, size, attributes = UNLOADABLE[name]
    n = Net(opset=opset, ir_version=10)
    model = misfit(n, operator, size, constant, **attributes)
    if name == "another domain":
        model.graph.node[0].domain = "com.microsoft"
        model.opset_import.add(domain="com.microsoft", version=1)
    arguments = {"keep": ["batch", "layer"]} if verb == "lower" else {}
    assert_computes(ORT, getattr(ORT.verbs, verb)(model, **arguments).model, model, n)


INVALID = {
    "group": ("GroupNormalization", 3, {"num_groups": 2}, "its scale or bias does not fit"),
    "instance": ("InstanceNormalization", 3, {}, "its scale or bias does not fit"),
    "layer": ("LayerNormalization", 3, {}, "its scale or bias does not fit"),
    "batch": ("BatchNormalization", 3, {}, "its scale or bias does not fit"),
    "axis": ("LayerNormalization", 4, {"axis": -5}, "its input lacks its axis"),
}


@pytest.mark.parametrize("verb", ["optimize", "fuse", "lower"])
@table("case", INVALID)
def test_an_operator_that_cannot_run_is_refused_by_name(case, verb):
    operator, size, attributes, why = case
    model = misfit(Net(opset=21), operator, size, constant=True, **attributes)
    with pytest.raises(NormpluginError, match=f"^{operator} .* cannot run: {why}"):
        getattr(ORT.verbs, verb)(model)
    assert why in str(ORT.verbs.inspect(model))


@functools.cache
def node_cases():
    from onnx.backend.test.case import node

    # Importing a module makes its cases, and those of all operators take half a minute.
    with warnings.catch_warnings(action="ignore"), mock.patch.object(node, "import_recursive"):
        for module in pkgutil.iter_modules(node.__path__):
            if "norm" in module.name:
                importlib.import_module(f"{node.__name__}.{module.name}")
        cases = node.collect_testcases(None)
    single = [case for case in cases if len(case.model.graph.node) == 1]
    return [case for case in single if case.model.graph.node[0].op_type.endswith("Normalization")]


def frozen(case):
    """The case's model with its parameters as constants, and what is left to feed."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for info, array in list(zip(model.graph.input, case.data_sets[0][0], strict=True))[1:]:
        model.graph.initializer.append(numpy_helper.from_array(array, info.name))
    del model.graph.input[1:]
    return model


@pytest.mark.parametrize("freeze", [False, True])
def test_the_onnx_packages_own_cases(freeze):
    """Lowered as ONNX and run on both runtimes, and lowered after OpenVINO's import."""
    failures = []
    for case in node_cases():
        model, (inputs, expected) = frozen(case) if freeze else case.model, case.data_sets[0]
        feeds = {info.name: array for info, array in zip(model.graph.input, inputs, strict=False)}
        # The newest cases are at an opset that neither runtime reads.
        newest = {"opset": 23} if model.opset_import[0].version > 23 else {}
        result = ORT.verbs.lower(model, **newest)
        assert not result.report.refusals
        runs, own = [(ORT, result.model), (OV, OV.load(result.model))], None
        if "training_mode" not in case.name:  # OpenVINO's importer refuses those.
            runs.append((OV, own := OV.verbs.lower(OV.load(model)).model))
        for runtime, lowered in runs:
            assert_primitive(runtime, lowered)
            if error(expected, runtime.run(lowered, feeds)) > 1e-4:
                failures.append((case.name, runtime.name, lowered is own))
    # OpenVINO's importer drops the epsilon that opset 29 added.
    assert len(node_cases()) >= 57 and set(failures) <= {("test_mvn_epsilon", "openvino", True)}


def test_a_length_that_stays_is_named(runtime):
    n = Net(opset=18)
    y = n.op("ReduceL2", n.input(2, 3, 4), n.feed(np.array([1])))
    whole = n.reduce("ReduceL2", n.feed(np.array([[3, 4]], np.int32)), 1)
    result = runtime.verbs.lower(runtime.load(n.model([y, n.op("Cast", whole, to=1)])))
    assert refused(result, "axes or formula are not known") and refused(result, "integers")
