"""A small model with something to fold, and what it must give."""

import numpy as np
import onnx
import onnxruntime

from tests.support.runtimes import error
from tests.support.users import expected, image_model, normalized, pixels

PROTO, FRAME = image_model(), pixels()
PLAIN = normalized(FRAME).astype(np.float32)
WANT = expected(PROTO, PLAIN)
F32 = {"INFERENCE_PRECISION_HINT": "f32"}


def matches(model, x=PLAIN, want=WANT):
    is_session = isinstance(model, onnxruntime.InferenceSession)
    return error(want, model.run(None, {"image": x}) if is_session else [model(x)[0]]) < 1e-5


def untouched(net, x):
    """A weight that no rule touches, so that it stays in its file."""
    wide = net.op("Relu", net.conv(x, 100, 3, 1, 1))
    return net.op("Relu", net.conv(wide, 3, 100, 1, 1))


def negate(tensor):
    values = -onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return values


def sibling(width=16):
    """Of the same size and with the same names, but with other results."""
    negate((proto := image_model(width=width)).graph.initializer[0])
    return proto


def replacing(name, value):
    options = onnxruntime.SessionOptions()
    options.add_initializer(name, value)
    return options


def run_in_place(session, feeds, offset=0):
    """The only output, written over the only input, or that many values further on."""
    ((name, x),) = feeds.items()
    memory, binding = np.append(x, np.zeros(offset, x.dtype)), session.io_binding()
    binding.bind_input(name, "cpu", 0, x.dtype, x.shape, memory.ctypes.data)
    y = memory[offset:].reshape(x.shape)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, x.dtype, x.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    return y
