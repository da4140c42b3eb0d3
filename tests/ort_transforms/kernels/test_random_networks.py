"""Random networks that are wide enough for the blocked layout, and dense with norms."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest

import ort_transforms
from ort_transforms.kernels.layout import uses_kernels
from ort_transforms.kernels.reorders import BLOCKED
from tests.hooks.support import replacing, run_in_place
from tests.support.nets import Net
from tests.support.properties import runs_well
from tests.support.random_graphs import Grower
from tests.support.reference import evaluate
from tests.support.runtimes import ORT, error
from tests.support.versions import is_before

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEEDS = range(1500 if os.environ.get("NORMPLUGIN_LONG_TESTS") else 66)
HALF = SEEDS[: len(SEEDS) // 2]


class Network(Grower):
    def __init__(self, seed):
        super().__init__(seed)
        n, pick = self.n, self.pick
        n.inputs.clear()
        n.feeds.clear()
        shape = (
            pick([1, 2]),
            1 + seed % 33 if seed % 66 < 33 else pick([16, 20, 32]),
            4,
            pick([4, 5]),
        )
        declared = pick([shape, shape, ("batch", *shape[1:]), (*shape[:2], "rows", "columns")])
        self.shapes = {n.input(*shape, declared=declared): shape}

    def grow(self):
        names = list(self.shapes)
        x = self.pick(names) if self.random.random() < 0.15 else names[-1]
        steps = [self.conv, self.norm, self.activation, self.join] * 3 + [self.groups] * 2
        steps += [self.border, self.modulate, self.rectify, self.residual] * 2
        steps += [self.arithmetic, self.pool, self.pad, self.concat, self.branch]
        if y := self.pick(steps)(x, self.shapes[x]):
            self.read.add(x)
            self.shapes[y] = evaluate(self.n.model([y]), self.n.feeds)[0].shape

    def residual(self, x, shape):
        """From a layer that the runtime blocks, whatever the channels of the shortcut."""
        n, channels = self.n, shape[1]
        y = n.op("Relu", n.conv(x, 16, channels, 1, 1)) if self.pick([0, 1]) else x
        y = n.conv(y, channels, channels if y == x else 16, 3, 3, pads=[1] * 4)
        y = n.op("InstanceNormalization", y, n.signed(channels), n.normal(channels), epsilon=0.01)
        return n.op("Add", *self.random.sample([y, self.like(shape)], 2))

    def border(self, x, shape):
        mode = self.pick(["edge", "reflect" if min(shape[2:]) > 1 else "edge"])
        return self.n.op("Pad", x, self.n.ints(0, 0, 1, 0, 0, 0, 1, 1), mode=mode)

    def modulate(self, x, shape):
        peaks = self.n.op("GlobalMaxPool", self.like(shape))
        return self.n.op(self.pick(["Mul", "Add"]), x, peaks)

    def rectify(self, x, shape):
        if self.pick([0, 1]):
            return self.n.op("LeakyRelu", x, alpha=0.25)
        return self.n.op("PRelu", x, self.constant(*self.pick([(1,), (shape[1], 1, 1)])))


@pytest.mark.parametrize("channels", range(1, 34))
def test_residuals_over_any_number_of_channels(channels, cache_folder):
    """The shortcut is the plain input at first, and then the result of a kernel."""
    n = Net()
    y = n.input(1, channels, 5, 6)
    for _ in range(2):
        wide = n.op("Relu", n.conv(y, 16, channels, 3, 3, pads=[1] * 4))
        narrow, parameters = n.conv(wide, channels, 16, 1, 1), n.bn_parameters(channels)[:2]
        y = n.op("Add", n.op("InstanceNormalization", narrow, *parameters), y)
    model = n.model([y])
    session = ort_transforms.InferenceSession(model.SerializeToString())
    assert error(evaluate(model, n.feeds), session.run(None, n.feeds)) <= 1e-5
    assert error(evaluate(model, n.feeds), [run_in_place(session, n.feeds)]) <= 1e-5
    (entry,) = cache_folder.glob("*/*.onnx")
    assert uses_kernels(onnx.load(entry, load_external_data=False))


def grown(seed):
    network = Network(seed)
    while len(network.shapes) < 4 + seed % 10:
        network.grow()
    return network


def test_random_networks_in_place():
    """Wherever the runtime alone can write the last tensor over the input."""
    tried = 0
    for seed in HALF:
        network = grown(seed)
        n, (fed, *_) = network.n, network.shapes.values()
        fitting = [y for y, shape in network.shapes.items() if shape == fed][1:]
        if not fitting or not runs_well(ORT, n, model := n.model(fitting[-1:]), optimized=True):
            continue
        source, want = model.SerializeToString(), evaluate(model, n.feeds)
        if error(want, [run_in_place(onnxruntime.InferenceSession(source), n.feeds)]) <= 1e-5:
            actual = run_in_place(ort_transforms.InferenceSession(source), n.feeds)
            assert error(want, [actual]) <= 1e-4, seed
            tried += 1
    assert tried > len(HALF) / 3


def test_random_networks_with_a_replaced_weight():
    tried = 0
    for seed in HALF:
        network = grown(seed)
        n, model = network.n, network.n.model(list(network.shapes)[-1:])
        weights = [t for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT]
        if not weights or not runs_well(ORT, n, model, optimized=True):
            continue
        weight, source = network.pick(weights), model.SerializeToString()
        values = np.asarray(onnx.numpy_helper.to_array(weight) * np.float32(1.5))
        value = onnxruntime.OrtValue.ortvalue_from_numpy(values)
        want, actual = (
            kind(source, replacing(weight.name, value)).run(None, n.feeds)
            for kind in (onnxruntime.InferenceSession, ort_transforms.InferenceSession)
        )
        np.testing.assert_allclose(actual, want, 1e-4, 1e-4, err_msg=str(seed))
        tried += 1
    assert tried > len(HALF) / 3


def test_random_networks(cache_folder):
    for seed in SEEDS:
        network = grown(seed)
        n, inner = network.n, list(network.shapes)[1:]
        model = n.model([y for y in inner if y not in network.read or network.pick(range(20)) == 0])
        if runs_well(ORT, n, model, optimized=True):
            actual = ort_transforms.InferenceSession(model.SerializeToString()).run(None, n.feeds)
            assert error(evaluate(model, n.feeds), actual) <= 1e-4, seed
    entries = [onnx.load(file, load_external_data=False) for file in cache_folder.glob("*/*.onnx")]
    entries = [entry for entry in entries if uses_kernels(entry)]
    assert len(entries) > len(SEEDS) / 5
    if is_before("onnxruntime", "1.32"):
        # There, Conv of opset 22 is never blocked, and an If's weights can be written twice.
        entries = [
            e
            for e in entries
            if all(opset.version < 22 for opset in e.opset_import if not opset.domain)
            and "If" not in ORT.operators(e)
        ]
        assert entries
    # Otherwise the hook has fallen back, silently, on a graph that the runtime has not written.
    assert all(BLOCKED in {opset.domain for opset in entry.opset_import} for entry in entries)
