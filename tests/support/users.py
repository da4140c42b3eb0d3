"""What a user has at hand: small image models, raw frames and the command line."""

import contextlib
import io
import sys
from dataclasses import dataclass
from unittest import mock

import numpy as np
import onnx
import openvino

import ort_transforms
import ov_normplugin
from normplugin import InputFormat, Normalization
from normplugin.cli import main
from tests.support.nets import Net
from tests.support.runtimes import ORT

IMAGENET = Normalization.preset("imagenet")
FRAMES = InputFormat("u8", "nhwc", "bgr")
MEAN, STD = np.array([0.485, 0.456, 0.406]) * 255, np.array([0.229, 0.224, 0.225]) * 255
BAKE_FRAMES = ("--preset", "imagenet", "--dtype", "u8", "--layout", "nhwc", "--color", "bgr")


def image_model(start=None, pad=1, declared=None, dtype=np.float32, size=(8, 10), width=16):
    """Conv, BatchNorm and Relu on the input "image", after whatever ``start`` adds."""
    net = Net(dtype=dtype)
    x = net.feed(np.zeros((1, 3, *size)), declared, "image")
    weights = [net.normal(width, 3, 3, 3), net.normal(width), *net.bn_parameters(width)]
    x = net.op("Conv", start(net, x) if start else x, *weights[:2], pads=[pad] * 4)
    return net.model([net.op("Relu", net.op("BatchNormalization", x, *weights[2:]))])


def classifier():
    """From "image" [n, 3, 224, 224] to "logits" [n, 10], with a BatchNorm and a LayerNorm."""
    net = Net()
    x = net.feed(np.zeros((1, 3, 224, 224)), ["n", 3, 224, 224], "image")
    x = net.op("Relu", net.bn(net.conv(x, 16, 3, 3, 3, strides=[4, 4], pads=[1] * 4), 16))
    x = net.affine(net.normalize(net.op("Flatten", net.op("GlobalAveragePool", x)), -1), 16)
    net.op("Gemm", x, net.normal(16, 10), net.normal(10))
    net.nodes[-1].output[0] = "logits"
    return net.model(["logits"])


def normalizing(net, x):
    mean, std = (net.const(values.reshape(3, 1, 1)) for values in (MEAN, STD))
    return net.op("Div", net.op("Sub", x, mean), std)


def pixels(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 256, shape or (1, 8, 10, 3)).astype(dtype)


def normalized(frames):
    """BGR frames with channels last, as an ImageNet model wants them."""
    return np.ascontiguousarray(((frames[..., ::-1] - MEAN) / STD).transpose(0, 3, 1, 2))


def expected(proto, x):
    """The original model, unoptimized, on an input worked out in float64."""
    (info,) = proto.graph.input
    dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
    return ORT.run(proto, {info.name: np.ascontiguousarray(x, dtype)})


def saved(proto, path, data=None):
    """With ``data``, the weights go into a file of that name."""
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    onnx.save(copy, path, save_as_external_data=bool(data), location=data, size_threshold=0)
    return path


def hooked(runtime, path, **arguments):
    """A session or a compiled model, loaded through the runtime's hook."""
    if runtime is ORT:
        return ort_transforms.InferenceSession(path, **arguments)
    with ov_normplugin.register(core := openvino.Core(), **arguments):
        return core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def command(*arguments, status=0):
    """Run the command line in this process, and check its exit status."""
    out, err, found = io.StringIO(), io.StringIO(), 0
    argv = mock.patch.object(sys, "argv", ["normplugin", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            found = exit.code
    assert status in (None, found), out.getvalue() + err.getvalue()
    return Outcome(found, out.getvalue(), err.getvalue())


def refused(folder, *arguments):
    """The message of a command that must exit with 2 and touch no file."""
    before = contents(folder)
    outcome = command(*arguments, status=2)
    assert contents(folder) == before
    assert "Traceback" not in outcome.err
    return outcome.err


def copying(*shape, **metadata):
    """Returns its input "x" as "y", so that baked steps can be read off."""
    net = Net()
    net.op("Identity", net.feed(np.zeros(1), shape, "x"))
    net.nodes[-1].output[0] = "y"
    onnx.helper.set_model_props(model := net.model(["y"]), metadata)
    return model


def baked_by_flags(runtime, folder, proto, flags, checked=False):
    """The file that the command writes, and what it prints."""
    out = folder / f"out{runtime.suffix}"
    words = [*flags.split(), "--strict" if checked else "--no-verify"]
    return str(out), command("bake", saved(proto, folder / "in.onnx"), "-o", out, *words).out
