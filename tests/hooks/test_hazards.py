"""Hazards and random graphs keep their outputs through the hooks: with kernels, from the cache."""

import onnxruntime
import openvino as ov
import pytest

import ort_transforms
import ov_normplugin
from tests.hooks.support import F32
from tests.support.checks import tolerance
from tests.support.grids import EXHAUSTIVE
from tests.support.hazards import CASES
from tests.support.properties import runs_well
from tests.support.random_graphs import random_graph
from tests.support.reference import evaluate
from tests.support.runtimes import ORT, OV, error
from tests.support.users import saved
from tests.support.versions import skip_if_it_would_crash
from tests.verbs.test_hazards import SPECIAL

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEEDS = range(1500 if EXHAUSTIVE else 48)
# ONNX Runtime's own optimizer gets these wrong, with or without the hook.
WRONG = {
    ORT: {"fp16_fold_overflows", "lookalike_keepdims_0", "lookalike_pow_4"},
    OV: SPECIAL,
}


def run_hooked(runtime, path, feeds):
    if runtime is ORT:
        return ort_transforms.InferenceSession(path).run(None, feeds)
    with ov_normplugin.register(core := ov.Core()):
        compiled = core.compile_model(core.read_model(path), "CPU", F32)
    skip_if_it_would_crash(compiled)
    compiled(feeds)  # After a dynamic If, the first run can be wrong in any model.
    return compiled(feeds).to_tuple()


@pytest.mark.parametrize(
    ("runtime", "name"),
    [
        pytest.param(runtime, name, id=f"{runtime.name}-{name}")
        for runtime in (ORT, OV)
        for name in CASES
        if name not in WRONG[runtime]
    ],
)
def test_hazards(runtime, name, tmp_path):
    net, model = CASES[name]()
    outputs = run_hooked(runtime, saved(model, tmp_path / "m.onnx"), net.feeds)
    assert error(evaluate(model, net.feeds), outputs) <= tolerance(net)


@pytest.mark.parametrize("name", sorted(WRONG[ORT]))
def test_the_runtimes_own_faults_are_not_the_hooks(name):
    net, model = CASES[name]()
    want, options = evaluate(model, net.feeds), onnxruntime.SessionOptions()
    assert error(want, ORT.run(model, net.feeds, optimized=True)) > tolerance(net)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort_transforms.InferenceSession(model.SerializeToString(), options)
    assert error(want, session.run(None, net.feeds)) <= tolerance(net)


def test_random_graphs(tmp_path):
    graphs = {seed: random_graph(seed, 1 + seed % 12) for seed in SEEDS}
    graphs = {seed: graph for seed, graph in graphs.items() if runs_well(ORT, *graph, True)}
    assert len(graphs) > len(SEEDS) / 2
    for seed, (net, model) in graphs.items():
        path, want = saved(model, tmp_path / "m.onnx"), evaluate(model, net.feeds)
        assert error(want, run_hooked(ORT, path, net.feeds)) <= tolerance(net), seed
