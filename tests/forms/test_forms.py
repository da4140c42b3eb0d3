"""Each runtime gets the form that its table names, and every candidate keeps the outputs."""

import numpy as np
import onnx
import onnxruntime
import pytest

from normplugin import InputFormat, Normalization, verbs
from normplugin.forms import STAGES, Target, form_name
from normplugin.measure import profiling, timing, tuning
from ort_transforms.document import OnnxDocument
from ov_normplugin.document import OpenVinoDocument
from tests.support.checks import assert_computes, norms, rewrite, table
from tests.support.nets import EPSILON, Net, with_epsilon
from tests.support.runtimes import ORT, OV, error
from tests.support.spellings import SPELLINGS, spelled

DOCUMENTS = {ORT: OnnxDocument, OV: OpenVinoDocument}


def written(result):
    return " | ".join(e.detail for e in result.report.changes if e.detail.startswith("written"))


def every_form(runtime, model):
    """Each model that ``optimize`` or tuning may write, by the changes that its report lists."""
    loaded, found = runtime.load(model), {}
    original = DOCUMENTS[runtime](loaded)
    present = {stage(node) for g in original.graphs() for node in g.nodes for stage in STAGES}
    rivals = [
        {family: choice.form}
        for family, choices in original.forms().items()
        if family in present or family.startswith("affine")  # A form may leave one behind.
        for choice in choices
    ]
    for preferred in [{}, *rivals]:
        document = DOCUMENTS[runtime](loaded)
        changes = " | ".join(e.detail for e in verbs.optimize(document, preferred).changes)
        found.setdefault(changes, document.model())
    return found


def features(n, *space, dynamic=False, batch=2):
    declared = ["batch", 3, *(f"size{at}" for at in range(len(space)))] if dynamic else None
    return n.conv(n.input(batch, 3, *space, declared=declared), 8, 3, *[1] * len(space))


def group_norm(n, x, groups, rank):
    return n.affine(n.group_norm(x, groups, n.op("Shape", x)), 8, *[1] * (rank - 2))


def channels_last_norm(n, x):
    x = n.op("Transpose", x, perm=[0, 2, 3, 1])
    return n.op("LayerNormalization", x, n.signed(8), n.normal(8), epsilon=EPSILON)


def with_clip(n, x):
    gate = n.op("Clip", n.op("Add", x, n.const(3)), n.const(0), n.const(6))
    return n.op("Div", n.op("Mul", x, gate), n.const(6))


def with_hard_sigmoid(n, x):
    return n.op("Mul", x, n.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def response_norm(n, x):
    length = n.op("ReduceL2", x, axes=[1, 2])
    share = n.op("Div", length, n.op("Add", n.mean(length, -1), n.const(EPSILON)))
    return n.op("Add", n.affine(n.op("Mul", x, share), 8), x)


# The network, and a word of the form that ONNX Runtime and OpenVINO each get. "" is no change.
PICKS = {
    "hard-swish with Clip": (lambda n: with_clip(n, features(n, 5, 5)), "HardSigmoid", ""),
    "hard-swish with HardSigmoid": (
        lambda n: with_hard_sigmoid(n, features(n, 5, 5)),
        "",
        "one op",
    ),
    "HardSwish": (lambda n: n.op("HardSwish", features(n, 5, 5)), "", ""),
    "leftover affine": (
        lambda n: n.affine(n.op("Relu", features(n, 5, 5)), 8, 1, 1),
        "batch norm",
        "",
    ),
    "affine far from a Conv": (lambda n: n.affine(n.input(2, 8, 5, 5), 8, 1, 1), "", ""),
    "groups": (lambda n: group_norm(n, features(n, 5, 4), 2, 4), "layer norm", "moments"),
    "long groups": (lambda n: group_norm(n, features(n, 130, 130), 2, 4), "layer norm", "moments"),
    "groups in 3-D": (lambda n: group_norm(n, features(n, 3, 4, 2), 4, 5), "", "moments"),
    "dynamic groups": (
        lambda n: group_norm(n, features(n, 5, 4, dynamic=True), 2, 4),
        "instance norm operator and a depthwise",
        "centred",
    ),
    "one group": (lambda n: group_norm(n, features(n, 9), 1, 3), "", "channels-last"),
    "one group on a map": (
        lambda n: group_norm(n, features(n, 5, 4), 1, 4),
        "instance norm operator and a depthwise",
        "whole sample",
    ),
    "one group on a dynamic volume": (
        lambda n: group_norm(n, features(n, 3, 4, 2, dynamic=True), 1, 5),
        "",
        "whole sample",
    ),
    "layer norm on a map": (lambda n: channels_last_norm(n, features(n, 5, 4)), "", "positions"),
    "layer norm on a dynamic map": (
        lambda n: channels_last_norm(n, features(n, 5, 4, dynamic=True)),
        "",
        "positions",
    ),
    "one dynamic group": (lambda n: group_norm(n, features(n, 9, dynamic=True), 1, 3), "", ""),
    "groups far from a Conv": (lambda n: group_norm(n, n.input(2, 8, 5, 4), 2, 4), "", ""),
    "groups before a layer": (
        lambda n: n.conv(group_norm(n, n.input(2, 8, 9), 2, 3), 4, 8, 1),
        "layer after it",
        "layer after it",
    ),
    "groups before padding": (
        lambda n: n.conv(group_norm(n, n.input(2, 8, 9), 2, 3), 4, 8, 3, pads=[1, 1]),
        "",
        "",
    ),
    "response norm": (lambda n: response_norm(n, n.input(1, 4, 5, 8)), "sums down", ""),
    "response norm before a layer": (
        lambda n: n.op("MatMul", response_norm(n, n.input(2, 4, 5, 8)), n.normal(8, 3)),
        "layer after it",
        "",
    ),
    "spelled-out layer norm": (lambda n: n.affine(n.normalize(n.input(2, 4, 8), -1), 8), "", ""),
    "spelled-out instance norm": (
        lambda n: n.affine(n.normalize(features(n, 5, 4), 2, 3), 8, 1, 1),
        "",
        "",
    ),
}


@table("pick", PICKS)
def test_each_runtime_gets_its_form(runtime, pick):
    net, (build, *words) = Net(), pick
    model = net.model([build(net)])
    result, word = rewrite(runtime, net, model), words[runtime is OV]
    assert word in written(result) if word else not written(result)
    before, after = (norms(runtime, m) for m in (runtime.load(model), result.model))
    assert before | {"batch": 0} == after | {"batch": 0}


@table("pick", PICKS)
def test_every_form_that_tuning_may_try_keeps_the_outputs(runtime, pick):
    net = Net()
    model = net.model([pick[0](net)])
    tried = every_form(runtime, model)
    for rewritten in tried.values():
        assert_computes(runtime, rewritten, model, net)
    assert len(tried) > 1 or not pick[1 + (runtime is OV)]


@pytest.mark.parametrize(("groups", "dynamic"), [(2, False), (2, True), (1, False)])
def test_group_forms_stay_accurate_at_a_large_mean(runtime, groups, dynamic):
    net = Net()
    x = net.offset_input(2, 8, 4, 4)
    if dynamic:
        net.inputs[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    x = net.op("Conv", x, net.const(np.eye(8).reshape(8, 8, 1, 1)))
    assert written(rewrite(runtime, net, group_norm(net, x, groups, 4)))


def test_group_normalization_is_replaced(runtime):
    net = Net(opset=21, ir_version=10)
    x, scale, bias = net.offset_input(2, 6, 4, 4), net.signed(6), net.normal(6)
    result = rewrite(runtime, net, net.op("GroupNormalization", x, scale, bias, num_groups=2))
    assert "GroupNormalization" not in runtime.operators(result.model)


def as_onnx_runtime_runs_it(model, folder):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "run.onnx"), 4
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return ORT.operators(onnx.load(folder / "run.onnx"))


@pytest.mark.parametrize("name", ["keras layer", "one-pass layer", "llama rms"])
def test_a_file_keeps_a_norm_spelled_out_so_that_the_runtime_fuses_it(name, tmp_path):
    _, net, model = spelled(name)
    result = rewrite(ORT, net, with_epsilon(model, 1e-5))
    assert "spelling that runtimes fuse" in written(result)
    assert not [op for op in ORT.operators(result.model) if "Normalization" in op]
    (fused,) = as_onnx_runtime_runs_it(result.model, tmp_path)
    assert fused.endswith("LayerNormalization")


@pytest.mark.parametrize(
    ("name", "opset", "operator"),
    [
        ("keras layer", 17, "LayerNormalization"),
        ("spelled instance", 17, "InstanceNormalization"),
        ("t5 rms", 23, "RMSNormalization"),
        ("t5 rms", 22, None),
    ],
)
def test_a_session_gets_the_operator_where_the_opset_has_it(name, opset, operator):
    net, (_, shape, build, _) = Net(opset=opset, ir_version=11), SPELLINGS[name]
    document = OnnxDocument(model := net.model([build(net, net.input(*shape))]))
    document.target = Target(session=True)
    verbs.optimize(document)
    found = [op for op in ORT.operators(document.model()) if "Normalization" in op]
    assert found == [operator] * bool(operator)
    assert_computes(ORT, document.model(), model, net)


def test_openvino_fuses_the_statistics_that_stay_spelled_out():
    net = Net()
    y = net.normalize(features(net, 9), 1, 2)
    result = rewrite(OV, net, with_epsilon(net.model([net.affine(y, 8, 1)]), 1e-5))
    assert "one op" in written(result) and "MVN" not in OV.operators(result.model)
    compiled = OV.core.compile_model(result.model, "CPU").get_runtime_model()
    layers = [node.get_rt_info()["layerType"].astype(str) for node in compiled.get_ops()]
    assert "MVN" in layers and "Reduce" not in layers


@pytest.mark.parametrize("groups", [1, 2])
def test_a_rewritten_openvino_model_can_still_be_reshaped(groups):
    net = Net()
    model = net.model([net.conv(group_norm(net, features(net, 6, 6), groups, 4), 4, 8, 3, 3)])
    frames = InputFormat("u8", "nhwc")
    baked = OV.verbs.bake(OV.load(model), Normalization.preset("imagenet"), frames).model
    original, (name,) = OV.load(model), net.feeds
    baked.reshape([3, 7, 9, 3])
    original.reshape([3, 3, 7, 9])
    raw = np.random.default_rng(0).integers(0, 256, (3, 7, 9, 3), np.uint8)
    ready = (raw / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = OV.run(original, {name: ready.transpose(0, 3, 1, 2).astype(np.float32)})
    assert error(expected, OV.run(baked, {name: raw})) < 1e-4


@pytest.mark.parametrize("fastest", ["the original", "in primitive ops"])
def test_tuning_keeps_whatever_was_fastest(runtime, monkeypatch, fastest):
    def race(loaders, *_):
        speedups = {name: 2 if name == fastest else 1 for name in loaders}
        timings = {name: timing.Timing(1, [speedup]) for name, speedup in speedups.items()}
        return timing.Race(timings, timing.Timing(1, [1]))

    monkeypatch.setattr(tuning, "race", race)
    net = Net()
    model = net.model([group_norm(net, features(net, 5, 4), 2, 4)])
    result = runtime.verbs.optimize(runtime.load(model), tune=True)
    assert written(result) == ("" if fastest == "the original" else f"written {fastest}")
    assert f"kept {fastest}" in str(result.report)
    assert_computes(runtime, result.model, model, net)


def test_forms_of_one_family_have_different_names(runtime):
    net = Net()
    document = DOCUMENTS[runtime](runtime.load(net.model([features(net, 2, 2)])))
    for choices in document.forms().values():
        forms = {choice.form for choice in choices}
        assert len({form_name(form) for form in forms}) == len(forms)


def test_the_limit_has_no_normalization_left(runtime):
    net = Net()
    y = net.bn(net.op("Relu", group_norm(net, features(net, 5, 4), 2, 4)), 8)
    document = DOCUMENTS[runtime](runtime.load(net.model([y])))
    profiling.strip(document)
    assert not norms(runtime, document.model())
    assert "Relu" in runtime.operators(document.model())


def test_a_channels_last_group_norm_is_settled_after_one_pass(runtime):
    n = Net()
    x = n.input(2, 3, 3, 4)
    unit = n.normalize(n.op("Reshape", x, n.ints(2, 9, 2, 2)), 1, 3)
    y = n.op("Sub", n.normal(4), n.op("Reshape", unit, n.ints(2, 3, 3, 4)))
    assert rewrite(runtime, n, y).report.changes
