"""An upscaler from 540p bytes to 1080p bytes: baked at both ends, and with NumPy around it."""

from functools import partial

import numpy as np
import onnx
import openvino
from onnx import helper, numpy_helper

from benchmarks.starting import X
from normplugin import InputFormat, Normalization, verbs
from normplugin.measure.timing import race
from ort_transforms.document import OnnxDocument
from ov_normplugin.document import OpenVinoDocument

UNIT, FRAMES = Normalization.preset("unit"), InputFormat("u8", "nhwc", "bgr")
# The channels and kernel size of each layer before the last. The weights are random.
NETWORKS = {
    "Real-time, 16 channels": ((16, 3),) * 3,
    "ESPCN": ((64, 5), (32, 3)),
}


def upscaler(layers):
    rng, nodes, weights, x, before = np.random.default_rng(0), [], [], "x", 3
    for at, (after, size) in enumerate((*layers, (12, 3))):
        kernel = rng.normal(0, (before * size**2) ** -0.5, (after, before, size, size))
        weights += [
            numpy_helper.from_array(np.float32(values), f"{name}{at}")
            for name, values in (("w", kernel), ("b", rng.uniform(0, 0.5, after)))
        ]
        conv = helper.make_node("Conv", [x, f"w{at}", f"b{at}"], [f"c{at}"], pads=[size // 2] * 4)
        nodes += [conv, helper.make_node("Relu", conv.output, [x := f"r{at}"])]
        before = after
    nodes[-1] = helper.make_node("DepthToSpace", conv.output, ["y"], blocksize=2, mode="CRD")
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 3, 540 * n, 960 * n))]
        for name, n in (("x", 1), ("y", 2))
    ]
    graph = helper.make_graph(nodes, "upscaler", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def with_numpy(run, frames):
    """As careful code does it: in place where it can be, and reordering bytes and not floats."""
    x = np.ascontiguousarray(frames[..., ::-1].transpose(0, 3, 1, 2), np.float32)
    x *= np.float32(1 / 255)
    y = run({"x": x})["y"]
    y *= 255
    levels = np.rint(y.clip(0, 255, out=y), out=y).astype(np.uint8)
    return np.ascontiguousarray(levels[:, ::-1].transpose(0, 2, 3, 1))


def documents(proto):
    yield OnnxDocument(proto), OnnxDocument(proto)
    model = openvino.Core().read_model(proto.SerializeToString())
    yield OpenVinoDocument(model), OpenVinoDocument(model)


def measure(plain, baked, loads):
    frames = np.random.default_rng(0).integers(0, 256, (1, 540, 960, 3), np.uint8)
    verbs.bake(
        baked, verbs.BakeOrder(UNIT, FRAMES, output_normalization=UNIT, output_format=FRAMES)
    )
    loaders = {
        "numpy": lambda: partial(with_numpy, plain.runner(), frames),
        "baked": lambda: partial(lambda run: run({"x": frames})["y"], baked.runner()),
    }
    theirs, ours = (load()().astype(int) for load in loaders.values())
    assert np.abs(ours - theirs).max() <= 1 and np.mean(ours != theirs) < 1e-3
    return race(loaders, loads, 1).timings


def run(loads):
    print(f"| Upscaler | Runtime | With NumPy, ms | Baked, ms | Speed-up, {X} |")
    print("|---|---|--:|--:|--:|")
    for name, layers in NETWORKS.items():
        for plain, baked in documents(upscaler(layers)):
            numpy, ours = measure(plain, baked, loads).values()
            times = f"{numpy.seconds * 1000:.0f} | {ours.seconds * 1000:.0f}"
            print(f"| {name} | {plain.runtime} | {times} | {ours.speedup:.2f} |", flush=True)
