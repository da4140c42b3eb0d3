"""The operator alone, in each instruction set, against its formula in float64."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from normplugin.native import library
from ort_transforms import kernels

LIBRARY = os.environ.get("NORMPLUGIN_TEST_LIBRARY", str(library.LIBRARY))
INPUTS = ("x", "scale", "bias", "slope_before", "slope_after", "residual")
EPSILON = 2**-7
FENCE, FENCE_SIZE = np.float32(-7.25), 32
ACTIVATIONS = {
    "": lambda x, _: x,
    "relu": lambda x, _: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x < 0, x * slope, x),
    "silu": lambda x, _: x * (1 + np.tanh(x / 2)) / 2,
    "gelu": lambda x, _: x * np.vectorize(math.erfc)(-x / 2**0.5) / 2,
    "tanh_gelu": lambda x, _: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
}
RESPONSE, FIXED = {"kind": "response"}, {"kind": "fixed"}
LAYOUTS = {
    "plain": {},
    "block 8": {"block": 8},
    "block 16": {"block": 16},
    "channels last": {"channels_last": 1},
}


@pytest.fixture(params=["avx512", "avx2", "portable"])
def instructions(request):
    if request.param not in library.instruction_sets():
        pytest.skip(f"this processor lacks {request.param}")
    return request.param


@pytest.fixture(params=LAYOUTS.values(), ids=LAYOUTS)
def layout(request):
    return request.param


def session(names, threads=1, **attributes):
    inputs = [name if name in names else "" for name in INPUTS]
    attributes = {"epsilon": EPSILON} | attributes
    node = helper.make_node(kernels.OPERATOR, inputs, ["y"], domain=library.DOMAIN, **attributes)
    *given, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in [*names, "y"])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(library.DOMAIN, 1)]
    model = helper.make_model(
        helper.make_graph([node], "norm", given, [y]), ir_version=8, opset_imports=opsets
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.register_custom_ops_library(LIBRARY)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_fenced(loaded, feeds, shape):
    """Sanitizers do not see masked stores, so the output lies between known values."""
    memory = np.full(math.prod(shape) + 2 * FENCE_SIZE, FENCE)
    y, binding = memory[FENCE_SIZE:-FENCE_SIZE], loaded.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y", "cpu", 0, np.float32, shape, y.ctypes.data)
    loaded.run_with_iobinding(binding)
    assert (memory[:FENCE_SIZE] == FENCE).all() and (memory[-FENCE_SIZE:] == FENCE).all()
    return y.reshape(shape)


def native(feeds, block=1, channels_last=0, **attributes):
    """Takes and gives channels first, whatever layout the operator sees."""
    x = feeds["x"]
    samples, channels, *space = x.shape
    block = channels if channels_last else block
    padded, positions = channels + -channels % block, math.prod(space)
    shape = (samples, *space, channels) if channels_last else (samples, padded, *space)

    def stored(array):
        rows = np.pad(
            array.reshape(samples, channels, -1), [(0, 0), (0, padded - channels), (0, 0)]
        )
        return rows.reshape(samples, -1, block, positions).swapaxes(2, 3).copy().reshape(shape)

    attributes |= {"channels_last": 1} if channels_last else {"block": block, "channels": channels}
    given = feeds | {name: stored(feeds[name]) for name in {"x", "residual"} & feeds.keys()}
    y = run_fenced(session(list(feeds), **attributes), given, shape)
    y = y.reshape(samples, -1, positions, block).swapaxes(2, 3).reshape(samples, padded, -1)
    assert not y[:, channels:].any()
    return y[:, :channels].reshape(x.shape)


def formula(feeds, groups=0, kind="", before="", after="", epsilon=EPSILON):
    samples, channels = feeds["x"].shape[:2]

    def parameter(name):
        array = np.float64(feeds.get(name, [0]))
        rows = array.reshape(len(array) if array.ndim > 1 else 1, -1, 1)
        return np.repeat(rows, channels // rows.shape[1], 1)

    x = np.float64(feeds["x"]).reshape(samples, channels, -1)
    x = ACTIVATIONS[before](x, parameter("slope_before"))
    if kind == "fixed":
        y = x * parameter("scale")
    elif kind == "response":
        length = np.linalg.norm(x, axis=2, keepdims=True)
        y = x + parameter("scale") * x * length / (length.mean(1, keepdims=True) + epsilon)
    else:
        rows = x.reshape(samples, groups or channels, -1)
        rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + epsilon)
        y = rows.reshape(x.shape) * parameter("scale")
    if "residual" in feeds:
        y = y + feeds["residual"].reshape(x.shape)
    y = ACTIVATIONS[after](y + parameter("bias"), parameter("slope_after"))
    return y.reshape(-1, *feeds["x"].shape[1:])


def random_feeds(shape, mean=0.5, parameters=None):
    rng = np.random.default_rng(math.prod(shape))
    offsets = rng.normal(mean, 1, (*shape[:2], *[1] * len(shape[2:])))
    feeds = {"x": rng.normal(offsets, 1, shape)}
    feeds |= {name: rng.normal(0, 1, parameters or shape[1:2]) for name in INPUTS[1:-1]}
    return {name: np.float32(array) for name, array in feeds.items()}


def check(feeds, instructions, layout, **meaning):
    expected = formula(feeds, **meaning)
    actual = native(feeds, instructions=instructions, **layout, **meaning)
    assert np.abs(actual - expected).max() <= 2e-6 * np.abs(expected).max()


# Around a vector, a block, a tile and a task.
SHAPES = [
    (2, 6),
    (1, 2, 1),
    (3, 4, 7),
    (1, 16, 4, 4),
    (2, 18, 3, 11),
    (1, 40, 2, 3, 43),
    (1, 6, 2049),
    (2, 2, 33_001),
    (1, 1030, 35),
]


@pytest.mark.parametrize("kind", [{"groups": 1}, {"groups": 2}, {}, RESPONSE, FIXED], ids=str)
def test_shapes(instructions, layout, kind):
    for shape in SHAPES:
        check(random_feeds(shape), instructions, layout, **kind)


@pytest.mark.parametrize(("channels", "groups"), [(150, 50), (150, 30), (160, 5), (140, 140)])
def test_groups_that_straddle_blocks_and_tasks(instructions, layout, channels, groups):
    feeds = random_feeds((3, channels, 1100))
    check(feeds, instructions, layout, groups=groups, before="silu")


@pytest.mark.parametrize("place", ["before", "after"])
def test_activations(instructions, layout, place):
    for name in ACTIVATIONS:
        for kind in ({"groups": 3}, RESPONSE, *[FIXED] * (place == "after")):
            check(random_feeds((2, 21, 5, 15)), instructions, layout, **kind, **{place: name})


@pytest.mark.parametrize("kind", [{"groups": 2}, RESPONSE, FIXED], ids=str)
def test_a_residual_joins_before_the_activation(instructions, layout, kind):
    for shape in SHAPES:
        feeds = random_feeds(shape)
        check(feeds | {"residual": np.flip(feeds["x"])}, instructions, layout, after="relu", **kind)


@pytest.mark.parametrize("shape", [(2, 6, 1), (2, 6), (6, 2, 3)], ids=str)
def test_a_residual_is_not_broadcast(shape):
    feeds = random_feeds((2, 6, 3)) | {"residual": np.ones(shape, np.float32)}
    with pytest.raises(Exception, match="another shape"):
        session(list(feeds)).run(None, feeds)


@pytest.mark.parametrize("name", ["silu", "gelu", "tanh_gelu"])
def test_activations_over_their_range(instructions, name):
    far = np.logspace(-30, 12, 500)
    x = np.float32([*np.linspace(-12, 12, 20_001), *far, *-far])
    feeds = {"x": x[None, None], "scale": np.float32([1])}
    actual = native(feeds, instructions=instructions, after=name, **FIXED)[0, 0]
    assert (abs(actual - ACTIVATIONS[name](np.float64(x), None)) <= 2e-6 * abs(x) + 1e-37).all()


@pytest.mark.parametrize("mean", [1e3, -1e6])
@pytest.mark.parametrize("groups", [1, 3, 12])
def test_large_means_do_not_cancel(instructions, layout, mean, groups):
    check(random_feeds((1, 12, 150, 150), mean), instructions, layout, groups=groups)


def test_a_constant_tensor_gives_the_bias(instructions, layout):
    feeds = random_feeds((1, 6, 5000)) | {"x": np.full((1, 6, 5000), 1234.567, np.float32)}
    check(feeds, instructions, layout, groups=2, epsilon=1e-12)


@pytest.mark.parametrize("shape", [(1,), (3,), (1, 12, 1), (2, 12), (2, 3, 1, 1), (2, 1)], ids=str)
def test_parameters_by_sample_group_or_channel(instructions, layout, shape):
    feeds = random_feeds((2, 12, 19), parameters=shape)
    check(feeds, instructions, layout, groups=3, before="leaky_relu", after="leaky_relu")


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("after", ACTIVATIONS)
def test_what_is_not_finite_spoils_its_own_group(instructions, layout, bad, after):
    feeds = random_feeds((2, 16, 37))
    feeds["x"][1, 5, 36] = bad
    spoiled = np.isnan(native(feeds, instructions=instructions, groups=4, after=after, **layout))
    assert spoiled[1, 4:8].all() and spoiled.sum() == 4 * 37


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0), (2, 0, 3)], ids=str)
def test_empty_tensors(shape):
    feeds = {"x": np.zeros(shape, np.float32), "scale": np.ones(1, np.float32)}
    assert session(list(feeds)).run(None, feeds)[0].shape == shape


def test_threads_do_not_change_a_bit(layout):
    feeds = random_feeds((2, 24, 100, 100))
    one, many = (native(feeds, groups=3, after="silu", threads=n, **layout) for n in (1, 4))
    assert np.array_equal(one, many)


def test_concurrent_runs_of_one_session():
    loaded, cases = session(INPUTS[:-1], 2), [random_feeds((1, 8, 3000 + n)) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda feeds: loaded.run(None, feeds)[0], cases)
    for feeds, actual in zip(cases, results, strict=True):
        np.testing.assert_allclose(actual, formula(feeds), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "parameters", "attributes", "words"),
    [
        ((2, 6, 3), (6,), {"groups": 4}, "do not divide"),
        ((2, 6, 3), (4,), {}, "does not fit"),
        ((2, 6, 3), (0,), {}, "does not fit"),
        ((2, 6, 3), (3, 6), {}, "does not fit"),
        ((2, 6, 3), (6,), {"block": 8}, "number of channels"),
        ((2, 6, 3), (1,), {"channels": 7}, "number of channels"),
        ((2, 16, 3), (1,), {"channels": 8, "block": 8}, "number of channels"),
        ((6,), (1,), {}, "batch and a channel axis"),
        ((2, 6, 3), (6,), {"groups": -1}, "out of range"),
        ((2, 6, 3), (6,), {"block": 0}, "out of range"),
        ((2, 6, 3), (6,), {"after": "leaky_relu"}, "slope is missing"),
        ((2, 6, 3), (6,), {"after": "softplus"}, "activation is unknown"),
        ((2, 6, 3), (6,), {"before": "relu" * 9}, "activation is unknown"),
        ((2, 6, 3), (6,), {"kind": "lp"}, "kind is unknown"),
        ((2, 6, 3), (6,), FIXED | {"before": "relu"}, "no activation before"),
        ((2, 6, 3), (6,), {"instructions": "altivec"}, "lacks the instruction set"),
    ],
)
def test_what_does_not_fit_is_refused(shape, parameters, attributes, words):
    feeds = {"x": np.ones(shape, np.float32), "scale": np.ones(parameters, np.float32)}
    with pytest.raises(Exception, match=words):
        session(list(feeds), **attributes).run(None, feeds)
