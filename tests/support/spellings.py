"""Norms as exporters and runtimes write them: name -> (kind, input shape, builder, opset)."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.support.nets import EPSILON, Net

TOKENS, IMAGE, CHANNELS_LAST = (2, 3, 8), (2, 6, 4, 3), (2, 4, 3, 6)


def rsqrt(n, moment):
    return n.op("Reciprocal", n.op("Sqrt", n.op("Add", moment, n.const(EPSILON))))


def epsilon_outside(n, x, *axes, correction=1):
    centred = n.op("Sub", x, n.mean(x, *axes))
    variance = n.mean(n.op("Mul", centred, centred), *axes)
    variance = variance if correction == 1 else n.op("Mul", variance, n.const(correction))
    return n.op("Div", centred, n.op("Add", n.op("Sqrt", variance), n.const(EPSILON)))


def transposed_inside(n, x, axes, order):
    """The mean is taken before a Transpose and the variance after it, as layout passes leave it."""
    centred = n.op("Transpose", n.op("Sub", x, n.mean(x, *axes)), perm=order)
    return n.op("Div", centred, n.rms(centred, *(order.index(axis) for axis in axes)))


def keras_filled_layer(n, x):
    """Each row is a channel of a BatchNormalization, whose parameters are filled at run time."""
    rows = n.op("Reshape", x, n.ints(1, -1, 8, 1))
    mean = n.mean(rows, 0, 2, 3)
    squares = n.reduce("ReduceSumSquare", n.op("Sub", rows, mean), 0, 2, 3, keepdims=0)
    count = n.op("Shape", rows, start=1, end=2)
    fills = [numpy_helper.from_array(np.array([number], n.dtype)) for number in (1, 0)]
    ones, zeros = (n.op("ConstantOfShape", count, value=fill) for fill in fills)
    statistics = n.op("Reshape", mean, n.ints(-1)), n.op("Div", squares, n.const(8))
    y = n.op("BatchNormalization", rows, ones, zeros, *statistics, epsilon=EPSILON)
    return n.affine(n.op("Reshape", y, n.op("Shape", x)), 8)


def clipped(n, x):
    centred = n.op("Sub", x, n.mean(x, -1))
    variance = n.op("Add", n.mean(n.op("Mul", centred, centred), -1), n.const(EPSILON))
    variance = n.op("Max", n.op("Min", variance, n.const(np.inf)), n.const(0))
    return n.op("Div", centred, n.op("Sqrt", variance))


def unbiased(n, x):
    """As ``torch.var`` is exported: the count comes from the shape."""
    centred = n.op("Sub", x, n.mean(x, -1))
    count = n.reduce("ReduceProd", n.op("Gather", n.op("Shape", x), n.ints(-1)), 0, keepdims=0)
    count = n.op("Cast", count, to=helper.np_dtype_to_tensor_dtype(np.dtype(n.dtype)))
    total = n.op("Mul", n.mean(n.op("Mul", centred, centred), -1), count)
    variance = n.op("Div", total, n.op("Sub", count, n.const(1)))
    return n.affine(n.op("Div", centred, n.op("Sqrt", n.op("Add", variance, n.const(EPSILON)))), 8)


def keras(n, x, axes, *channels):
    """tf.nn.moments and tf.nn.batch_normalization: x * s + (bias - mean * s)."""
    mean = n.mean(x, *axes)
    centred = n.op("Sub", x, mean)
    variance = n.mean(n.op("Mul", centred, centred), *axes)
    return scaled_by_moments(n, x, mean, variance, *channels)


def scaled_by_moments(n, x, mean, variance, *channels):
    scale = n.op("Mul", rsqrt(n, variance), n.signed(*channels))
    shift = n.op("Sub", n.normal(*channels), n.op("Mul", mean, scale))
    return n.op("Add", n.op("Mul", x, scale), shift)


def one_pass(n, x):
    """Flax: sums, E[x^2] - E[x]^2 kept from going negative, and axes put back afterwards."""

    def mean(y):
        return n.op("Mul", n.reduce("ReduceSum", y, -1, keepdims=0), n.const(1 / 8))

    first, second = mean(x), mean(n.op("Mul", x, x))
    variance = n.op("Max", n.const(0), n.op("Sub", second, n.op("Mul", first, first)))
    first, variance = (n.op("Unsqueeze", y, n.ints(-1)) for y in (first, variance))
    return n.affine(n.op("Mul", n.op("Sub", x, first), rsqrt(n, variance)), 8)


def keras_groups(n, x):
    grouped = n.op("Reshape", x, n.ints(0, 0, 0, 2, 3))
    return n.op("Reshape", keras(n, grouped, (1, 2, 4), 2, 3), n.op("Shape", x))


def keras_fused_layer(n, x):
    """Rows become the channels of one image, whose statistics are then taken."""
    y = n.normalize(n.op("Reshape", x, n.ints(1, -1, 8, 1)), 0, 2, 3)
    return n.affine(n.op("Reshape", y, n.op("Shape", x)), 8)


def tf2onnx_fused_layer(n, x):
    """The same, with the statistics fed to a BatchNormalization."""
    rows = n.op("Reshape", x, n.ints(1, 6, 8, 1))
    mean = n.mean(rows, 0, 2, 3)
    squares = n.reduce("ReduceSumSquare", n.op("Sub", rows, mean), 0, 2, 3, keepdims=0)
    statistics = n.op("Squeeze", mean, n.ints(0, 2, 3)), n.op("Div", squares, n.const(8))
    ones, zeros = n.const(np.ones(6)), n.const(np.zeros(6))
    y = n.op("BatchNormalization", rows, ones, zeros, *statistics, epsilon=EPSILON)
    return n.affine(n.op("Reshape", y, n.op("Shape", x)), 8)


def counted(n, x):
    """torch.var_mean over dynamic axes divides its sums by a count taken from the shape."""
    sizes = n.op("Gather", n.op("Shape", x), n.ints(2, 3))
    count = n.op("Cast", n.reduce("ReduceProd", sizes, 0, keepdims=0), to=TensorProto.FLOAT)
    centred = n.op("Sub", x, n.op("Div", n.reduce("ReduceSum", x, 2, 3), count))
    variance = n.op("Div", n.reduce("ReduceSumSquare", centred, 2, 3), count)
    return n.op("Mul", centred, rsqrt(n, variance))


def spelled_groups(n, x):
    y = n.normalize(n.op("Reshape", x, n.ints(0, 2, -1)), 2)
    return n.affine(n.op("Reshape", y, n.op("Shape", x)), 6, 1, 1)


def llama(n, x):
    wide = n.op("Cast", x, to=TensorProto.DOUBLE if n.dtype == np.float64 else TensorProto.FLOAT)
    moment = n.mean(n.op("Pow", wide, n.const(2, np.float32)), -1)
    root = n.op("Sqrt", n.op("Add", moment, n.const(EPSILON, np.float32)))
    y = n.op("Mul", wide, n.op("Div", n.const(1, np.float32), root))
    own = TensorProto.FLOAT16 if n.dtype == np.float16 else TensorProto.FLOAT
    return n.op("Mul", n.signed(8), n.op("Cast", y, to=own))


def unit_length(reduction):
    def build(n, x):
        length = n.op("Clip", n.reduce(reduction, x, 1), n.const(1e-3))
        return n.op("Div", x, n.op("Expand", length, n.op("Shape", x)))

    return build


def by_powers(p):
    """As ``torch.linalg.vector_norm`` and ``torch.norm`` are exported."""

    def build(n, x):
        total = n.reduce("ReduceSum", n.op("Pow", n.op("Abs", x), n.const(p)), -1)
        length = n.op("Clip", n.op("Pow", total, n.const(1 / p)), n.const(1e-3))
        return n.op("Div", x, n.op("Expand", length, n.op("Shape", x)))

    return build


def squared_magnitudes(n, x):
    size = n.op("Abs", n.op("Sub", x, n.mean(x, -1)))
    variance = n.op("Add", n.op("Abs", n.mean(n.op("Mul", size, size), -1)), n.const(EPSILON))
    return n.op("Div", n.op("Sub", x, n.mean(x, -1)), n.op("Sqrt", variance))


def tf_unit_length(n, x):
    total = n.op("Max", n.reduce("ReduceSum", n.op("Mul", x, x), -1), n.const(1e-3))
    return n.op("Mul", x, n.op("Reciprocal", n.op("Sqrt", total)))


def response(space, channel, *channels):
    def build(n, x):
        length = n.reduce("ReduceL2", x, *space)
        share = n.op("Div", length, n.op("Add", n.mean(length, channel), n.const(EPSILON)))
        return n.op("Add", n.affine(n.op("Mul", x, share), *channels), x)

    return build


def native(operator, *shapes, **attributes):
    return lambda n, x: n.op(operator, x, *(n.signed(*shape) for shape in shapes), **attributes)


def torch_groups(groups):
    return lambda n, x: n.affine(n.group_norm(x, groups, n.op("Shape", x)), 6, 1, 1)


E = {"epsilon": EPSILON}
SPELLINGS = {
    "BatchNormalization": ("batch", IMAGE, lambda n, x: n.bn(x, 6), 17),
    "InstanceNormalization": (
        "instance",
        IMAGE,
        native("InstanceNormalization", [6], [6], **E),
        17,
    ),
    "instance 1d": ("instance", (3, 6, 5), native("InstanceNormalization", [6], [6], **E), 7),
    "instance 3d": (
        "instance",
        (2, 6, 2, 2, 3),
        native("InstanceNormalization", [6], [6], **E),
        22,
    ),
    "GroupNormalization 18": (
        "group",
        IMAGE,
        native("GroupNormalization", [2], [2], num_groups=2, **E),
        18,
    ),
    "GroupNormalization 21": (
        "group",
        (2, 6, 5),
        native("GroupNormalization", [6], [6], num_groups=3, **E),
        21,
    ),
    "LayerNormalization": ("layer", TOKENS, native("LayerNormalization", [8], [8], **E), 17),
    "layer, two axes": ("layer", IMAGE, native("LayerNormalization", [4, 3], axis=2, **E), 17),
    "RMSNormalization": ("rms", TOKENS, native("RMSNormalization", [8], **E), 23),
    "LpNormalization 1": ("lp", TOKENS, native("LpNormalization", p=1, axis=1), 17),
    "LpNormalization 2": ("lp", TOKENS, native("LpNormalization"), 17),
    "MeanVarianceNormalization": (
        "mean_variance",
        IMAGE,
        native("MeanVarianceNormalization", axes=[0, 2, 3]),
        17,
    ),
    "torch layer": ("layer", TOKENS, lambda n, x: n.affine(n.normalize(x, -1), 8), 13),
    "bare layer": ("layer", TOKENS, lambda n, x: n.normalize(x, -1), 18),
    "channels-first layer": ("layer", IMAGE, lambda n, x: n.affine(n.normalize(x, 1), 6, 1, 1), 17),
    "keras layer": ("layer", TOKENS, lambda n, x: keras(n, x, [-1], 8), 17),
    "keras fused layer": ("layer", TOKENS, keras_fused_layer, 17),
    "tf2onnx fused layer": ("layer", (6, 8), tf2onnx_fused_layer, 17),
    "one-pass layer": ("layer", TOKENS, one_pass, 17),
    "keras 2 layer": ("layer", TOKENS, keras_filled_layer, 17),
    "clipped layer": ("layer", TOKENS, clipped, 17),
    "unbiased layer": ("layer", TOKENS, unbiased, 17),
    "epsilon outside": (
        "layer",
        TOKENS,
        lambda n, x: n.affine(epsilon_outside(n, x, -1, correction=8 / 7), 8),
        17,
    ),
    "transposed layer": (
        "layer",
        IMAGE,
        lambda n, x: n.op(
            "Transpose", n.affine(transposed_inside(n, x, [1], [0, 2, 3, 1]), 6), perm=[0, 3, 1, 2]
        ),
        17,
    ),
    "LRN": ("local_response", IMAGE, native("LRN", size=5, alpha=0.5, beta=0.6, bias=2.0), 17),
    "spelled instance": (
        "instance",
        IMAGE,
        lambda n, x: n.affine(n.normalize(x, 2, 3), 6, 1, 1),
        17,
    ),
    "bare instance": ("instance", IMAGE, lambda n, x: n.normalize(x, 2, 3), 17),
    "counted instance": ("instance", IMAGE, counted, 17),
    "keras instance": ("instance", CHANNELS_LAST, lambda n, x: keras(n, x, [1, 2], 6), 17),
    "torch group": ("group", IMAGE, torch_groups(2), 17),
    "one group": ("group", IMAGE, torch_groups(1), 17),
    "spelled group": ("group", IMAGE, spelled_groups, 17),
    "keras group": ("group", CHANNELS_LAST, keras_groups, 17),
    "t5 rms": (
        "rms",
        TOKENS,
        lambda n, x: n.op("Mul", n.signed(8), n.op("Div", x, n.rms(x, -1))),
        17,
    ),
    "llama rms": ("rms", TOKENS, llama, 23),
    "channels-first rms": ("rms", IMAGE, lambda n, x: n.op("Div", x, n.rms(x, 1)), 23),
    "torch l2": ("lp", TOKENS, unit_length("ReduceL2"), 17),
    "torch l1": ("lp", TOKENS, unit_length("ReduceL1"), 18),
    "l1 by powers": ("lp", TOKENS, by_powers(1), 17),
    "l2 by powers": ("lp", TOKENS, by_powers(2), 17),
    "l2 of magnitudes": ("lp", TOKENS, lambda n, x: by_powers(2)(n, n.op("Abs", x)), 17),
    "squared magnitudes": ("layer", TOKENS, squared_magnitudes, 17),
    "tf l2": ("lp", TOKENS, tf_unit_length, 17),
    "over the batch": ("mean_variance", IMAGE, lambda n, x: n.normalize(x, 0, 2, 3), 17),
    "response": ("global_response", CHANNELS_LAST, response((1, 2), -1, 6), 17),
    "channels-first response": ("global_response", IMAGE, response((2, 3), 1, 6, 1, 1), 17),
}


def spelled(name, sizes="static", dtype=np.float32, spread=1.5):
    """The kind, the net and the model. With "dynamic" sizes only the channel count is known."""
    kind, shape, build, opset = SPELLINGS[name]
    n = Net(name, opset, 10, dtype)
    known = (6, 8) if sizes == "dynamic" else shape
    x = n.feed(n.rng.normal(spread / 3, spread, shape), [s if s in known else "?" for s in shape])
    model = n.model([build(n, x)])
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    return kind, n, model
