"""Random graphs go through every verb. NORMPLUGIN_LONG_TESTS=1 tries many more of them."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from normplugin import InputFormat, Normalization
from tests.checks import assert_computes, rewrite
from tests.nets import Net
from tests.random_graphs import random_graph
from tests.reference import evaluate
from tests.runtimes import ORT, error
from tests.spellings import keras

# OpenVINO takes much longer to compile a model.
EXAMPLES = {"onnxruntime": 200, "openvino": 50}
LENGTH = 10 if os.environ.get("NORMPLUGIN_LONG_TESTS") else 1


def has_large_mean(n):
    return any(abs(x.mean()) > 100 for x in n.feeds.values())


def runs_well(runtime, n, model):
    """Nothing can be asked of a rewrite where the runtime fails on the original, or nearly."""
    try:
        expected = evaluate(model, n.feeds)
        actual = runtime.run(runtime.load(model), n.feeds)
    except RuntimeError:
        return False
    return error(expected, actual) <= 3e-6 and all(np.abs(y).max() > 1e-3 for y in expected)


def check_same_inputs(runtime, n, model):
    loaded = runtime.load(model)
    planned = runtime.verbs.inspect(loaded).report
    optimized = runtime.verbs.optimize(loaded)
    assert planned.changes == optimized.report.changes
    assert_computes(runtime, optimized.model, model, n)
    assert not runtime.verbs.optimize(optimized.model).report.changes
    lowered = runtime.verbs.lower(loaded).model
    assert_computes(runtime, lowered, model, n)
    assert not [op for op in runtime.operators(lowered) if "Norm" in op or op == "MVN"]
    assert_computes(runtime, runtime.verbs.move_to_preprocess(loaded).model, model, n)
    if runtime is ORT:
        # Its InstanceNormalization, which group norms would then use, rounds a large mean.
        keep = [] if has_large_mean(n) else ["instance"]
        assert_computes(ORT, ORT.verbs.lower(loaded, keep=keep, opset=11).model, model, n)


def check_other_inputs(runtime, n, model):
    ((name, x),) = n.feeds.items()
    if has_large_mean(n):
        return  # Normalizing it here in float32 would already round it.
    expected, loaded = evaluate(model, n.feeds), runtime.load(model)
    extracted = runtime.verbs.extract(loaded)
    if found := extracted.normalizations.get(name):
        # All sizes may coincide, so the axis is whichever one the numbers work on.
        size = max(len(found.mean), len(found.std))
        shapes = [(-1, *[1] * at) for at in range(x.ndim) if size in (1, x.shape[-1 - at])]
        feeds = [(x - np.reshape(found.mean, s)) / np.reshape(found.std, s) for s in shapes]
        runs = (runtime.run(extracted.model, {name: fed.astype(x.dtype)}) for fed in feeds)
        assert any(error(expected, outputs) <= 1e-4 for outputs in runs)

    mean, std = n.rng.uniform(-1, 1, (2, x.shape[1])) / 2 + [[0], [1]]
    column = (-1, *[1] * (x.ndim - 2))
    raw = (x * std.reshape(column) + mean.reshape(column)).astype(x.dtype)
    last = x.ndim == 4 and n.rng.random() < 0.5
    fed = InputFormat(layout="nhwc") if last else None
    baked = runtime.verbs.bake(loaded, Normalization(mean, std), fed, channel_axis=1).model
    raw = np.moveaxis(raw, 1, -1).copy() if last else raw
    assert error(expected, runtime.run(baked, {name: raw})) <= 1e-4
    assert_computes(runtime, runtime.verbs.extract(baked).model, model, n)


@pytest.mark.parametrize("check", [check_same_inputs, check_other_inputs])
def test_random_graphs(runtime, check):
    @settings(
        max_examples=EXAMPLES[runtime.name] * LENGTH,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # A smaller seed is no simpler graph.
    )
    @given(seed=st.integers(0, 2**32), steps=st.integers(1, 12))
    def holds(seed, steps):
        n, model = random_graph(seed, steps)
        assume(runs_well(runtime, n, model))
        check(runtime, n, model)

    holds()


def test_a_batch_norm_tells_later_nodes_the_channel_count(runtime):
    n = Net()
    y = n.bn(n.bn(n.input(2, 4, 3, 3, declared="nchw"), 4), 4)
    rewrite(runtime, n, n.normalize(n.op("Relu", y), 2, 3))


def test_groups_of_one_channel_are_written_once(runtime):
    n = Net(opset=21, ir_version=10)
    x = n.input(2, 4, 3, declared="ncw")
    rewrite(runtime, n, n.op("GroupNormalization", x, n.signed(4), n.normal(4), num_groups=4))


def test_a_concat_hides_the_channel_count(runtime):
    n = Net()
    x = n.input(2, 2, 3, declared="ncw")
    check_other_inputs(runtime, n, n.model([n.conv(n.op("Concat", x, x, axis=1), 3, 4, 1)]))


def test_only_an_inner_tensor_has_a_known_channel_count(runtime):
    n = Net()
    y = n.bn(n.op("Div", n.input(2, 4, 3, declared="ncw"), n.const(2)), 4)
    check_other_inputs(runtime, n, n.model([n.op("Tanh", y)]))


@pytest.mark.parametrize("axes", [[2, 3], [-1]])
def test_parameters_that_fit_no_operator_are_written_once(runtime, axes):
    n = Net()
    y = keras(n, n.input(2, 3, 4, 4), axes, 3, 4, 1)
    rewrite(runtime, n, n.affine(y, 3, 1, 1))


def test_a_layer_norm_takes_no_bias_along_another_axis(runtime):
    n = Net()
    y = n.op("Add", n.normalize(n.input(2, 3, 4, 4), -1), n.normal(3, 1, 1))
    rewrite(runtime, n, n.op("Sub", y, n.normal(4)))


def test_a_baked_step_that_merged_with_a_zero_scale_can_be_extracted(runtime):
    n = Net()
    model = n.model(
        [n.op("Tanh", n.op("Mul", n.input(2, 3, 4, 4), n.const([[[0]], [[1]], [[2]]])))]
    )
    step = Normalization([1, 2, 3], [4, 5, 6]), InputFormat(layout="nhwc")
    baked = runtime.verbs.bake(runtime.load(model), *step, channel_axis=1).model
    assert_computes(runtime, runtime.verbs.extract(baked).model, model, n)


def test_a_norm_of_single_values_stays_exact():
    n = Net()
    y = n.op("LayerNormalization", n.offset_input(2, 3, 1), n.signed(1))
    rewrite(ORT, n, n.bn(y, 3))


def test_a_baked_step_beside_a_group_norm_compiles(runtime):
    """OpenVINO crashes on this graph if its GroupNormalization stays."""
    n = Net(opset=21, ir_version=10)
    x = n.input(1, 4, 4, 4, 4)
    y = n.op("Mul", x, n.signed(1, 1, 1, 1, 4))
    y = n.op("Mul", x, n.op("GroupNormalization", y, n.signed(4), n.normal(4), num_groups=1))
    check_other_inputs(runtime, n, n.model([n.op("MaxPool", y, kernel_shape=[2, 2, 2])]))


def test_groups_of_single_values_are_written_once():
    n = Net(opset=21, ir_version=10)
    x = n.offset_input(2, 4, 1)
    rewrite(ORT, n, n.op("GroupNormalization", x, n.signed(4), n.normal(4), num_groups=4))
