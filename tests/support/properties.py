"""What must hold for any graph, through every verb."""

import numpy as np

from normplugin import InputFormat, Normalization
from tests.support.checks import assert_computes
from tests.support.reference import evaluate
from tests.support.runtimes import ORT, error


def has_large_mean(n):
    return any(abs(x.mean()) > 100 for x in n.feeds.values())


def runs_well(runtime, n, model, optimized=False):
    """Nothing can be asked of a rewrite where the runtime fails on the original, or nearly."""
    expected = evaluate(model, n.feeds)
    try:
        actual = runtime.run(runtime.load(model), n.feeds, optimized)
    except runtime.errors:
        return False
    return error(expected, actual) <= 3e-6 and all(np.abs(y).max() > 1e-3 for y in expected)


def check_same_inputs(runtime, n, model):
    loaded = runtime.load(model)
    planned = runtime.verbs.inspect(loaded).report
    optimized = runtime.verbs.optimize(loaded)
    assert (planned.changes, planned.refusals) == (
        optimized.report.changes,
        optimized.report.refusals,
    )
    assert_computes(runtime, optimized.model, model, n)
    assert not runtime.verbs.optimize(optimized.model).report.changes
    lowered = runtime.verbs.lower(loaded).model
    assert_computes(runtime, lowered, model, n)
    assert not [op for op in runtime.operators(lowered) if "Norm" in op or op in ("MVN", "LRN")]
    assert_computes(runtime, runtime.verbs.move_to_preprocess(loaded).model, model, n)
    if runtime is ORT:
        assert ORT.verbs.optimize(loaded).model == optimized.model
        if runs_well(ORT, n, model, optimized=True):  # Its own fusions then meet our forms.
            outputs = ORT.run(optimized.model, n.feeds, optimized=True)
            assert error(evaluate(model, n.feeds), outputs) <= 1e-4
        assert_computes(ORT, ORT.verbs.lower(loaded, opset=11).model, model, n)


def check_operators(runtime, n, model):
    """These verbs are asked for the runtime's own operators, which round a large mean."""
    loaded = runtime.load(model)
    fused = runtime.verbs.fuse(loaded).model
    assert_computes(runtime, fused, model, n)
    assert not runtime.verbs.fuse(fused).report.changes
    opset = {"opset": 11} if runtime is ORT else {}
    assert_computes(
        runtime, runtime.verbs.lower(loaded, keep=["instance"], **opset).model, model, n
    )


def bears_normalizing(n, model):
    """Otherwise normalizing the input in float32, as a caller does, already moves the outputs."""
    ((name, x),) = n.feeds.items()
    nudged = x + np.random.default_rng(0).choice([-2e-7, 2e-7], x.shape)
    moved = error(evaluate(model, n.feeds), evaluate(model, {name: nudged}))
    return not has_large_mean(n) and moved <= 2e-5


def check_other_inputs(runtime, n, model):
    ((name, x),) = n.feeds.items()
    expected, loaded = evaluate(model, n.feeds), runtime.load(model)
    extracted = runtime.verbs.extract(loaded)
    if found := extracted.normalizations.get(name):
        axis = extracted._taken.inputs[name].inner.axis or 0
        mean, std = (
            np.reshape(v, (-1, *[1] * (x.ndim - 1 - axis))) for v in (found.mean, found.std)
        )
        fed = ((x - mean) / std).astype(x.dtype)
        assert error(expected, runtime.run(extracted.model, {name: fed})) <= 1e-4

    mean, std = n.rng.uniform(-1, 1, (2, x.shape[1])) / 2 + [[0], [1]]
    column = (-1, *[1] * (x.ndim - 2))
    raw = (x * std.reshape(column) + mean.reshape(column)).astype(x.dtype)
    last = x.ndim == 4 and n.rng.random() < 0.5
    fed = InputFormat(layout="nhwc") if last else None
    baked = runtime.verbs.bake(loaded, Normalization(mean, std), fed, channel_axis=1).model
    assert not runtime.verbs.optimize(baked).report.changes
    raw = np.moveaxis(raw, 1, -1).copy() if last else raw
    assert error(expected, runtime.run(baked, {name: raw})) <= 1e-4
    assert_computes(runtime, runtime.verbs.extract(baked).model, model, n)
