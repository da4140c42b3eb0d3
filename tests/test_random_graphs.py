"""Random graphs go through every verb. NORMPLUGIN_LONG_TESTS=1 tries many more of them."""

import os

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from normplugin import InputFormat, Normalization
from tests.checks import assert_computes
from tests.random_graphs import random_graph
from tests.reference import evaluate
from tests.runtimes import ORT, error

EXAMPLES = 3000 if os.environ.get("NORMPLUGIN_LONG_TESTS") else 150
explore = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
graphs = st.builds(random_graph, st.integers(0, 2**32), st.integers(1, 12))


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
        assert_computes(ORT, ORT.verbs.lower(loaded, keep=["instance"], opset=11).model, model, n)


def check_other_inputs(runtime, n, model):
    ((name, x),) = n.feeds.items()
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


@explore
@given(graph=graphs)
def test_verbs_that_keep_the_inputs(runtime, graph):
    assume(runs_well(runtime, *graph))
    check_same_inputs(runtime, *graph)


@explore
@given(graph=graphs)
def test_verbs_that_change_the_inputs(runtime, graph):
    # Normalizing a large mean in float32 would round the input itself.
    assume(abs(next(iter(graph[0].feeds.values())).mean()) < 100 and runs_well(runtime, *graph))
    check_other_inputs(runtime, *graph)
