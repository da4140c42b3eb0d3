"""Quantized layers, and the kernels in which each runtime runs them."""

import numpy as np
import onnx
import onnxruntime

from tests.support.runtimes import ORT, OV

STEP = 0.05


def requantized(n, x, step=STEP, zero=128, dtype=np.uint8):
    parameters = n.const(step), n.const(zero, dtype)
    return n.op("DequantizeLinear", n.op("QuantizeLinear", x, *parameters), *parameters)


def weights(n, shape, axis=0, stored=True, dtype=np.int8, zeros=None, peak=63):
    """The weights and their scale. Levels up to 63 cannot saturate the kernels of any x86 CPU."""
    scale = np.float32(0.01) if axis is None else n.rng.uniform(0.005, 0.02, shape[axis])
    zero = np.broadcast_to(128 * (dtype == np.uint8) if zeros is None else zeros, scale.shape)
    along = [-1 if at == axis else 1 for at in range(len(shape))]
    offsets = n.rng.uniform(-63, 63, shape)
    offsets.flat[0] = -peak
    parameters = n.const(scale), n.const(zero, dtype)
    attributes = {} if axis is None else {"axis": axis}
    if stored:
        levels = n.const(np.rint(offsets) + zero.reshape(along), dtype)
    else:
        floats = n.const(offsets * scale.reshape(along))
        levels = n.op("QuantizeLinear", floats, *parameters, **attributes)
    return n.op("DequantizeLinear", levels, *parameters, **attributes), scale.astype(np.float32)


def whole_bias(n, scale, size):
    steps = n.const(np.broadcast_to(np.float32(STEP) * scale, size))
    levels = n.const(n.rng.integers(-999, 999, size), np.int32)
    return n.op("DequantizeLinear", levels, steps, n.const(np.zeros(size), np.int32), axis=0)


def integer_kernels(runtime, model, folder):
    """How many layers of the runtime's own optimized graph compute in integers."""
    if runtime is ORT:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(folder / "optimized.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        names = ORT.operators(onnx.load(folder / "optimized.onnx"))
        return sum(
            map(names.count, ["QLinearConv", "QLinearMatMul", "QGemm", "MatMulIntegerToFloat"])
        )
    compiled = OV.core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    facts = (node.get_rt_info() for node in compiled.get_runtime_model().get_ordered_ops())
    layers = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")
    return sum(
        each["layerType"].astype(str) in layers and each["runtimePrecision"].astype(str) in "u8 i8"
        for each in facts
    )
