"""``fuse`` writes every norm as its operator, or says why it cannot."""

import numpy as np
import onnx
import pytest

from tests.support.checks import assert_computes, norms, refused, rewrite
from tests.support.nets import Net
from tests.support.runtimes import ORT, OV, error
from tests.support.spellings import SPELLINGS, spelled

OPERATORS = {
    ORT: {
        "batch": "BatchNormalization",
        "layer": "LayerNormalization",
        "mean_variance": "LayerNormalization",
        "rms": "RMSNormalization",
        "instance": "InstanceNormalization",
        "group": "GroupNormalization",
    },
    OV: {
        "batch": "BatchNormInference",
        **dict.fromkeys(("layer", "mean_variance", "instance"), "MVN"),
        "group": "GroupNormalization",
        "lp": "NormalizeL2",
    },
}
# No operator of that runtime has their formula.
WITHOUT = {
    ORT: {
        "epsilon outside",
        "torch l1",
        "torch l2",
        "tf l2",
        "l1 by powers",
        "l2 by powers",
        "l2 of magnitudes",
        "response",
        "channels-first response",
    },
    OV: {"torch l1", "l1 by powers", "response", "channels-first response"}
    | {name for name in SPELLINGS if SPELLINGS[name][0] == "rms"},
}
SPELLED_OUT = [name for name in SPELLINGS if not name[0].isupper()]


def newest(runtime):
    return {"opset": 23} if runtime is ORT else {}


def fuse(runtime, n, *outputs, **arguments):
    return rewrite(runtime, n, *outputs, verb="fuse", **arguments)


@pytest.mark.parametrize("sizes", ["static", "dynamic"])
@pytest.mark.parametrize("name", SPELLED_OUT)
def test_every_spelling(runtime, name, sizes):
    kind, n, model = spelled(name, sizes)
    result = fuse(runtime, n, model, **newest(runtime))
    if name in WITHOUT[runtime]:
        assert refused(result, "operat") and not result.report.changes
    else:
        operators = runtime.operators(result.model)
        assert OPERATORS[runtime][kind] in operators and "Sqrt" not in operators
        assert not result.report.refusals


@pytest.mark.parametrize(
    "name", ["torch layer", "channels-first layer", "t5 rms", "keras instance", "spelled group"]
)
def test_half_precision_norms_stop_overflowing(name):
    kind, n, model = spelled(name, dtype=np.float16, spread=3000)
    (warning,) = ORT.verbs.inspect(model).report.notes
    assert "overflow" in warning and "normplugin fuse" in warning
    assert ("--opset" in warning) == (kind in ("rms", "group") or n.opset < 17)
    fused = fuse(ORT, n, model, opset=23).model
    assert OPERATORS[ORT][kind] in ORT.operators(fused)
    assert not ORT.verbs.inspect(fused).report.notes


@pytest.mark.parametrize(("name", "remedy"), [("torch layer", "fuse"), ("tf l2", "lower")])
def test_the_remedy_for_an_overflow_removes_the_warning(runtime, name, remedy):
    _, n, model = spelled(name, dtype=np.float16)
    assert f"normplugin {remedy}" in str(runtime.verbs.inspect(runtime.load(model)))
    mended = rewrite(runtime, n, model, verb=remedy, **newest(runtime)).model
    assert "overflow" not in str(runtime.verbs.inspect(mended))


@pytest.mark.parametrize("opset", [13, 17])
def test_a_norm_without_an_operator_gets_the_other_remedy(runtime, opset):
    n = Net(opset=opset, dtype=np.float16)
    x = n.input(2, 3, 8)
    centred = n.op("Sub", x, n.mean(x, -1))
    deviation = n.op("Sqrt", n.mean(n.op("Mul", centred, centred), -1))
    model = n.model([n.op("Div", centred, n.op("Add", deviation, n.const(0.01)))])
    remedy = "lower" if runtime is ORT else "fuse"
    assert f"normplugin {remedy}" in str(runtime.verbs.inspect(runtime.load(model)))
    mended = rewrite(runtime, n, model, verb=remedy).model
    assert "overflow" not in str(runtime.verbs.inspect(mended))


@pytest.mark.parametrize(
    ("name", "dtype"), [("llama rms", np.float16), ("torch layer", np.float32)]
)
def test_squares_in_single_precision_get_no_warning(runtime, name, dtype):
    assert not runtime.verbs.inspect(runtime.load(spelled(name, dtype=dtype)[2])).report.notes


@pytest.mark.parametrize(
    ("name", "opset"), [("torch layer", 17), ("t5 rms", 23), ("torch group", 21)]
)
def test_an_opset_without_the_operator_is_named(name, opset):
    _, n, model = spelled(name)
    assert refused(fuse(ORT, n, model), f"--opset {opset}")


@pytest.mark.parametrize(
    "name", [name for name in SPELLINGS if name[0].isupper() and name != "LRN"]
)
def test_fuse_undoes_lower(runtime, name):
    kind, n, model = spelled(name)
    lowered = runtime.verbs.lower(runtime.load(model)).model
    result = runtime.verbs.fuse(lowered, **newest(runtime))
    assert_computes(runtime, result.model, model, n)
    assert norms(runtime, result.model) == {kind: 1}
    has_none = runtime is OV and name in ("RMSNormalization", "LpNormalization 1")
    assert (bool(result.report.changes), bool(result.report.refusals)) == (not has_none, has_none)


@pytest.mark.parametrize("floor", [2.0, 1e-30])
def test_a_floor_under_a_length_is_kept(runtime, floor):
    n = Net()
    x = n.feed(np.array([[0.0, 0], [0.3, 0.4], [3, 4]]))
    y = n.op("Div", x, n.op("Max", n.reduce("ReduceL2", x, 1), n.const(floor)))
    assert bool(fuse(runtime, n, y).report.changes) == (runtime is OV)


def test_a_norms_own_scale_and_bias_become_no_batch_norm(runtime):
    n = Net()
    y = n.affine(n.group_norm(n.input(2, 6, 4, 3), 2, n.ints(2, 6, 12)), 6, 1)
    assert norms(runtime, fuse(runtime, n, y).model) == {"group": 1}


@pytest.mark.parametrize("scaled", [False, True])
def test_a_layer_norm_over_an_axis_of_unknown_length(runtime, scaled):
    n = Net()
    y = n.normalize(n.input(2, 3, 8, declared="ntc"), -1)
    fused = fuse(runtime, n, n.affine(y, 8) if scaled else y).model
    assert OPERATORS[runtime]["layer"] in runtime.operators(fused)


def test_batch_statistics_reach_a_newer_opset():
    """So timm's standardized convolutions are exported before opset 14."""
    n = Net(opset=11)
    y = n.bn(n.input(2, 3, 4), 3)
    n.outputs(5)
    model = n.model([y])
    fused = ORT.verbs.fuse(model, opset=21).model
    onnx.checker.check_model(fused, full_check=True)
    assert ORT.operators(fused) == ["BatchNormalization"]
    assert error(ORT.run(model, n.feeds), ORT.run(fused, n.feeds)) <= 1e-6
