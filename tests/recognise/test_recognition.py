"""Norms are found by what they compute, however they are spelled."""

import io
import math
import random

import numpy as np
import openvino as ov
import pytest
from openvino import opset13 as opset
from openvino.utils.node_factory import NodeFactory

from tests.support.checks import norms, rewrite, rewrite_unranked, table
from tests.support.grids import EXHAUSTIVE
from tests.support.nets import EPSILON, Net
from tests.support.reference import evaluate
from tests.support.runtimes import OV, error
from tests.support.spellings import SPELLINGS, spelled


@pytest.mark.parametrize("sizes", ["static", "dynamic"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling(runtime, name, sizes):
    kind, n, model = spelled(name, sizes)
    assert norms(runtime, runtime.load(model)) == {kind: 1}
    optimized = rewrite(runtime, n, model).model
    assert kind == "batch" or norms(runtime, optimized) == {kind: 1}


@pytest.mark.parametrize(
    "name",
    [
        *("InstanceNormalization", "GroupNormalization 21", "LayerNormalization", "torch layer"),
        *("RMSNormalization", "llama rms", "spelled instance", "tf l2", "response"),
    ],
)
def test_unknown_rank(runtime, name):
    kind, n, model = spelled(name)
    for verb in ("optimize", "lower"):
        assert norms(runtime, rewrite_unranked(runtime, n, model, verb)) == {kind: 1}


def test_casts_inside(runtime):
    _, n, model = spelled("llama rms", dtype=np.float16)
    assert norms(runtime, rewrite(runtime, n, model).model) == {"rms": 1}


def test_a_count_that_was_rounded_to_half_precision(runtime):
    n = Net(dtype=np.float16)

    def mean(y):
        return n.op("Mul", n.reduce("ReduceSum", y, -1), n.const(1 / 12))

    centred = n.op("Sub", x := n.input(2, 3, 12), mean(x))
    y = n.op("Div", centred, n.op("Sqrt", mean(n.op("Mul", centred, centred))))
    assert norms(runtime, rewrite(runtime, n, y, verb="lower").model) == {"layer": 1}


@pytest.mark.parametrize("name", [name for name in SPELLINGS if name != "BatchNormalization"])
def test_after_openvinos_own_conversion(name, tmp_path):
    """It fuses and reorders nodes, and saving rounds the constants to f16."""
    kind, _, model = spelled(name)
    ov.save_model(ov.convert_model(io.BytesIO(model.SerializeToString())), tmp_path / "model.xml")
    assert norms(OV, tmp_path / "model.xml") == {kind: 1}


def test_axes_and_epsilon_are_reported(runtime):
    (layer,) = runtime.verbs.inspect(runtime.load(spelled("keras group")[2])).layers
    assert (layer["axes"], layer["groups"], layer["epsilon"]) == ((1, 2), 2, EPSILON)


@pytest.mark.parametrize("keep", [[], ["instance"]])
def test_a_group_norm_whose_reshape_was_merged_with_the_next(runtime, keep):
    n = Net()
    model = n.model([n.affine(n.group_norm(n.input(2, 6, 4, 3), 2, n.ints(2, 6, 12)), 6, 1)])
    assert norms(runtime, rewrite(runtime, n, model).model).get("group") == 1
    lowered = rewrite(runtime, n, model, verb="lower", keep=keep).model
    assert norms(runtime, lowered) == {"group": 1}
    assert bool(keep) == any(op == "MVN" or "Norm" in op for op in runtime.operators(lowered))


def test_a_reshape_that_changes_nothing_does_not_hide_the_scale(runtime):
    n = Net()
    y = n.op("Reshape", n.normalize(n.input(2, 6, 4), 2), n.ints(2, 6, 4))
    assert norms(runtime, rewrite(runtime, n, n.affine(y, 6, 1)).model) == {"instance": 1}


def test_stacked_norms_are_each_found(runtime):
    n = Net()
    y = n.affine(n.normalize(n.affine(n.normalize(n.input(2, 3, 8), -1), 8), -1), 8)
    y = n.op("Div", y, n.rms(y, -1))
    assert norms(runtime, rewrite(runtime, n, y).model) == {"layer": 2, "rms": 1}


@pytest.mark.parametrize("verb", ["optimize", "lower"])
@pytest.mark.parametrize("at", range(9))
def test_an_intermediate_survives(runtime, at, verb):
    n = Net()
    y = n.affine(n.normalize(n.input(2, 3, 8), -1), 8)
    inner = n.nodes[at].output[0]
    model = n.model([y, n.op("Tanh", inner)])
    assert norms(runtime, runtime.load(model)) == {"layer": 1}
    rewrite(runtime, n, model, verb=verb)


def ints(*values):
    return opset.constant(np.array(values))


def floats(*values):
    return opset.constant(np.array(values, np.float32))


def standardized(x, axes, inside=0.0, outside=0.0):
    centred = x - x.mean(axes, keepdims=True)
    return centred / (np.sqrt(x.var(axes, keepdims=True) + inside) + outside)


OPENVINO_OPS = {
    "MVN": (
        "layer",
        lambda x: opset.mvn(x, ints(-1), True, 0.1, "inside_sqrt"),
        lambda x: standardized(x, -1, 0.1),
    ),
    "MVN, epsilon outside": (
        "mean_variance",
        lambda x: opset.mvn(x, ints(1, 2), True, 0.1, "outside_sqrt"),
        lambda x: standardized(x, (1, 2), outside=0.1),
    ),
    "MVN 1": (
        "instance",
        lambda x: ov.opset2.mvn(x, False, True, 0.1),
        lambda x: standardized(x, (2, 3), 0.1),
    ),
    "GroupNormalization": (
        "group",
        lambda x: opset.group_normalization(x, floats(2, 2, 2, 2), floats(1, 1, 1, 1), 2, 0.1),
        lambda x: 2 * standardized(x.reshape(2, 2, -1), 2, 0.1).reshape(x.shape) + 1,
    ),
    "NormalizeL2 add": (
        "lp",
        lambda x: opset.normalize_l2(x, ints(1), 4.0, "add"),
        lambda x: x / np.sqrt((x * x).sum(1, keepdims=True) + 4),
    ),
    "NormalizeL2 max": (
        "lp",
        lambda x: NodeFactory().create(
            "NormalizeL2", [x, ints(1)], {"eps": 4.0, "eps_mode": "max"}
        ),
        lambda x: x / np.sqrt((x * x).sum(1, keepdims=True).clip(4)),
    ),
}


@table("case", OPENVINO_OPS)
def test_openvino_operations(case):
    kind, build, formula = case
    data = np.random.default_rng(0).normal(0.5, 1, (2, 4, 3, 5)).astype(np.float32)
    x = opset.parameter(data.shape, np.float32)
    model = ov.Model([build(x)], [x])
    lowered = OV.verbs.lower(model).model
    assert norms(OV, model) == {kind: 1}
    assert not {"MVN", "GroupNormalization", "NormalizeL2"} & set(OV.operators(lowered))
    for rewritten in (lowered, OV.verbs.optimize(model).model):
        assert error([formula(data.astype(np.float64))], OV.run(rewritten, [data])) <= 1e-4


FAULTS = ["power", "axes", "mean", "numerator", "epsilon", "root", "tensor", "sign", "keepdims"]


def random_spelling(seed, fault=None):
    """A layer, instance or RMS norm, each step spelled one of several ways, or with one fault."""
    pick = random.Random(seed).choice
    n = Net(str(seed), opset=pick([13, 17, 18, 23]), ir_version=10)
    dynamic = pick([False, True])
    x = n.input(4, 4, 4, 4, declared=["n", 4, 4, 4] if dynamic else None)
    kind, axes, channels = pick(
        [
            ("layer", [-1], [4]),
            ("layer", [1], [4, 1, 1]),
            ("layer", [2, 3], [4, 4]),
            ("instance", [-1, -2], [4, 1, 1]),
            ("instance", [1, 2], [4]),
            *[("rms", [3], [4]), ("rms", [1], [1, 4, 1, 1])] * (fault not in ("axes", "mean")),
        ]
    )
    count = 4 ** len(axes)

    def either(op, a, b):
        return n.op(op, *pick([(a, b), (b, a)]))

    def mean(y, axes=axes):
        if fault == "keepdims":
            dropped = n.mean(y, *axes, keepdims=0)
            return n.op("Unsqueeze", dropped, n.ints(*range(len(axes))))
        return pick(
            [
                lambda: n.mean(y, *axes),
                lambda: n.op("Div", n.reduce("ReduceSum", y, *axes), n.const(count)),
                lambda: either("Mul", n.reduce("ReduceSum", y, *axes), n.const(1 / count)),
                lambda: n.op("Unsqueeze", n.mean(y, *axes, keepdims=0), n.ints(*axes)),
            ]
        )()

    def minus(a, b):
        return n.op("Sub", a, b) if pick([0, 1]) else either("Add", a, n.op("Neg", b))

    def square(y):
        if fault == "power":
            return n.op("Pow", y, n.const(4))
        return n.op("Mul", y, y) if pick([0, 1]) else n.op("Pow", y, n.const(2))

    centred, source = x, n.op("Tanh", x) if fault == "tensor" else x
    if kind == "rms":
        moment = mean(square(source))
    else:
        centre = mean(x, [0] if fault == "axes" else axes)
        centre = n.op("Mul", centre, n.const(0.99)) if fault == "mean" else centre
        centred = minus(x, centre)
        if fault is None and pick([0, 1]):
            moment = minus(mean(square(x)), square(centre))
        else:
            moment = mean(square(centred if source is x else minus(source, centre)))
    if fault == "numerator":
        centred = n.op("Abs", centred)
    if fault == "sign":
        centred = either("Add", x, mean(x))
    guarded = either(
        "Add", moment, n.positive(4, 1, 1, 1) if fault == "epsilon" else n.const(EPSILON)
    )
    y = pick(
        [
            lambda: n.op("Div", centred, n.op("Sqrt", guarded)),
            lambda: n.op("Div", centred, n.op("Pow", guarded, n.const(0.5))),
            lambda: either("Mul", centred, n.op("Pow", guarded, n.const(-0.5))),
            lambda: either("Mul", centred, n.op("Reciprocal", n.op("Sqrt", guarded))),
            lambda: either("Mul", centred, n.op("Div", n.const(1), n.op("Sqrt", guarded))),
            lambda: either("Mul", centred, n.op("Sqrt", n.op("Reciprocal", guarded))),
        ]
        if fault != "root"
        else [
            lambda: n.op("Div", centred, guarded),
            lambda: n.op("Mul", centred, n.op("Sqrt", guarded)),
        ]
    )()
    y = either("Mul", y, n.signed(*channels))
    return kind, n, n.model([either("Add", y, n.normal(*channels)) if pick([0, 1]) else y])


@pytest.mark.parametrize("seed", range(60 if EXHAUSTIVE else 30))
def test_every_spelling_is_recognised(runtime, seed):
    kind, n, model = random_spelling(seed)
    assert norms(runtime, runtime.load(model)) == {kind: 1}
    rewrite(runtime, n, model, verb=("optimize", "lower")[seed % 2])


@pytest.mark.parametrize("fault", FAULTS)
def test_no_near_miss_is_recognised(runtime, fault):
    for seed in range(20 if EXHAUSTIVE else 6):
        *_, model = random_spelling(seed, fault)
        assert not norms(runtime, runtime.load(model)), seed


def test_an_unbiased_variance_is_still_exact(runtime):
    """Dividing by n - 1 is a LayerNorm with another scale and epsilon."""
    n = Net()
    x = n.input(2, 3, 8)
    centred = n.op("Sub", x, n.mean(x, -1))
    variance = n.op("Div", n.reduce("ReduceSum", n.op("Mul", centred, centred), -1), n.const(7))
    model = n.model([n.op("Div", centred, n.op("Sqrt", n.op("Add", variance, n.const(0.5))))])
    assert not math.isclose(evaluate(model, n.feeds)[0].std(), 1)
    assert norms(runtime, rewrite(runtime, n, model).model) == {"layer": 1}
