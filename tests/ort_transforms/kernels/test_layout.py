"""Kernels between convolutions work in the runtime's blocked layout, and compute the same."""

import numpy as np
import onnx
import onnxruntime
import pytest

from normplugin.native import library
from ort_transforms import kernels
from ort_transforms.kernels import layout
from ort_transforms.kernels.protos import attribute, walk
from ort_transforms.kernels.reorders import block_size
from tests.support.nets import Net, describe
from tests.support.runtimes import error


def session(model, path=""):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.optimized_model_filepath = 4, str(path)
    kernels.register(options)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def optimized(model, path):
    session(model, path)
    return onnx.load(path)


class KernelNet(Net):
    def __init__(self, channels=32, opset=17):
        super().__init__(opset=opset)
        self.channels, self.x = channels, self.input(2, channels, 6, 7)

    def layer(self, x):
        return self.conv(x, self.channels, self.channels, 3, 3, pads=[1] * 4)

    def norm(self, x, scale=None, residual=None):
        parameters = [scale or self.signed(self.channels), self.normal(self.channels)]
        parameters += ["", "", residual] if residual else []
        attributes = {"domain": library.DOMAIN, "groups": 4, "epsilon": 1e-5, "after": "silu"}
        return self.op(kernels.OPERATOR, x, *parameters, **attributes)

    def model(self, outputs):
        model = super().model(outputs)
        for node in model.graph.node:
            node.name = node.output[0]
            if node.domain and node.output[0] not in outputs:
                shape = [2, self.channels, None, None]
                model.graph.value_info.append(describe(node.output[0], self.dtype, shape))
        return model


@pytest.fixture
def arranged(tmp_path):
    """Checks the outputs, and gives each kernel's block and the number of reorders."""
    if "Reorder" not in str(optimized(_one_layer(), tmp_path / "probe.onnx").graph.node):
        pytest.skip("this runtime has no blocked layout")

    def arrange(n, *outputs):
        model = n.model(outputs)
        before = model.SerializeToString()
        result = layout.blocked(model, lambda given: optimized(given, tmp_path / "model.onnx"))
        assert model.SerializeToString() == before and layout.uses_kernels(result)
        assert [output.name for output in result.graph.output] == list(outputs)
        assert error(*(session(m).run(None, n.feeds) for m in (model, result))) < 1e-5
        read = {name for node in walk(result.graph.node) for name in node.input}
        assert all(tensor.name in read for tensor in result.graph.initializer)
        nodes, declared = result.graph.node, {v.name: v.type for v in result.graph.value_info}
        for kernel in (node for node in nodes if (attribute(node, "block") or 1) > 1):
            if kernel.name not in outputs:  # Only so may it overwrite its input.
                assert declared[kernel.input[0]] == declared[kernel.output[0]]
        blocks = [attribute(node, "block") or 1 for node in nodes if node.domain == library.DOMAIN]
        return blocks, sum(node.op_type.startswith("Reorder") for node in nodes)

    return arrange


def _one_layer():
    n = KernelNet()
    return n.model([n.layer(n.x)])


@pytest.mark.parametrize("opset", [7, 17, 22])
@pytest.mark.parametrize("channels", [32, 20], ids=["whole blocks", "a padded block"])
def test_between_convolutions(arranged, channels, opset):
    n = KernelNet(channels, opset)
    y = n.layer(n.norm(n.layer(n.norm(n.layer(n.x)))))
    assert arranged(n, y) == ([block_size()] * 2, 2)


def test_a_residual_stays_blocked(arranged):
    n = KernelNet()
    x = n.layer(n.x)
    y = n.layer(n.op("Relu", n.op("Add", n.norm(n.layer(x)), x)))
    assert arranged(n, y) == ([block_size()], 2)


@pytest.mark.parametrize("channels", [32, 20])
def test_a_kernel_takes_its_residual_in_blocks(arranged, channels):
    n = KernelNet(channels)
    x = n.norm(n.layer(n.x), residual=n.x)
    x = n.norm(n.layer(x), residual=x)
    x = n.norm(n.layer(n.op("Sin", x)), residual=n.op("Cos", x))
    assert arranged(n, n.layer(x)) == ([block_size()] * 3, 5)


@pytest.mark.parametrize("channels", [32, 20])
@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_a_border_is_added_in_blocks(arranged, channels, mode):
    n = KernelNet(channels, opset=19)
    y = n.op("Pad", n.norm(n.layer(n.x)), n.ints(0, 0, 1, 2, 0, 0, 3, 0), mode=mode)
    assert arranged(n, n.layer(n.norm(n.layer(y)))) == ([block_size()] * 2, 2)


@pytest.mark.parametrize(
    "pad",
    [
        lambda n, x: n.op("Pad", x, n.ints(0, 0, 1, 1, 0, 0, 1, 1), n.const(3.0)),
        lambda n, x: n.op("Pad", x, n.ints(0, 1, 0, 0, 0, -1, 0, 0), mode="edge"),
        lambda n, x: n.op("Pad", x, n.ints(1, 0, 0, 0, 0, 0, 0, 0), mode="edge"),
        lambda n, x: n.op("Pad", x, n.ints(*[0, 0, 1, 0] * 2), "", n.ints(3, 2, 0, 1), mode="edge"),
    ],
    ids=["a number", "channels", "the batch", "listed axes"],
)
def test_other_padding_stays_plain(arranged, pad):
    n = KernelNet(opset=19)
    assert arranged(n, n.layer(pad(n, n.norm(n.layer(n.x))))) == ([block_size()], 4)


def test_parameters_that_arrive_at_run_time(arranged):
    n = KernelNet()
    x = n.layer(n.x)
    y = n.layer(n.norm(x, scale=n.op("GlobalMaxPool", x)))
    assert arranged(n, y) == ([block_size()], 3)


def test_away_from_convolutions_nothing_is_reordered(arranged):
    n = KernelNet()
    assert arranged(n, n.op("Sin", n.norm(n.op("Sin", n.x)))) == ([1], 0)


@pytest.mark.parametrize("channels", [32, 20])
def test_other_readers_get_the_plain_layout(arranged, channels):
    n = KernelNet(channels)
    x = n.layer(n.x)
    first, second, third = n.norm(x), n.norm(x), n.norm(n.norm(x))
    body = n.branch(n.feed(np.array(True)), *[lambda: n.op("Neg", second)] * 2)
    blocks, _ = arranged(n, x, first, body, *map(n.layer, (first, second, third)))
    assert len(blocks) == 4


def test_two_kernels_share_a_reorder(arranged):
    n = KernelNet(20)
    x = n.layer(n.x)
    assert arranged(n, n.layer(n.norm(x)), n.layer(n.norm(x))) == ([block_size()] * 2, 3)


def quantized(n, x):
    scale, zero = n.const(0.05), n.const(128, "uint8")
    return n.op("DequantizeLinear", n.op("QuantizeLinear", x, scale, zero), scale, zero)


TEMPTATIONS = {
    "a constant": lambda n: n.op("Add", n.x, n.norm(n.normal(2, 32, 6, 7))),
    "zero padding": lambda n: n.norm(n.op("Pad", n.x, n.ints(0, 0, 1, 1, 0, 0, 1, 1))),
    "quantization": lambda n: quantized(n, n.norm(quantized(n, n.x))),
    "a pool with the mark": lambda n: n.norm(
        n.op("AveragePool", n.x, kernel_shape=[2, 2], count_include_pad=layout.FIRST_MARK)
    ),
}


@pytest.mark.parametrize("build", TEMPTATIONS.values(), ids=TEMPTATIONS)
def test_a_stand_in_is_never_taken_at_its_word(arranged, build):
    n = KernelNet()
    blocks, _ = arranged(n, n.layer(build(n)))
    assert len(blocks) == 1
