"""Plants faults in the benchmark's models, and counts what verification says of them.

The weights of the first or the last layer are zeroed, halved, negated or swapped across channels:
in f32, in f16, and in an f16 IR that is compared with its f32 original. A fault that gets "match"
is measured on the benchmark's inputs, since halving a layer that a norm follows changes little.

It also verifies correct rewrites for both runtimes. The exit status is 1 if a fault that changes
real outputs gets "match", or a correct rewrite gets "differ".
"""

import argparse
import io
import itertools
import json
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import openvino
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image, ImageDraw, ImageFont

from benchmarks import models
from normplugin import cli
from normplugin.cli import folders
from ort_transforms.run import open_file

SMALL = ("ocr_det", "ocr_rec", "ocr_cls", "ocr6_det", "magika", "vae_dynamic", "separator_dynamic")
LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# How the original and the other model are stored, and the change in real outputs that counts.
PAIRS = {"f32": 1e-4, "f16": 1e-2, "f32 against f16 IR": 1e-2}
VERDICTS = ("differ", "not verified", "match")


def swapped(weights):
    """Reverses the input channels of a Conv, or the first other axis that has several entries."""
    return np.flip(weights, next(axis for axis in (1, 0, -1) if weights.shape[axis] > 1))


FAULTS = {
    "zeroed": np.zeros_like,
    "halved": lambda weights: weights / 2,
    "negated": np.negative,
    "swapped": swapped,
}


def tensors(graph):
    constants = (node for node in graph.node if node.op_type == "Constant")
    return {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t for node in constants
    }


def ends(graph):
    """The weights' names in the first and the last layer that the input passes through."""
    stored, weights = tensors(graph), []
    fed = {x.name for x in graph.input} - set(stored)
    for node in graph.node:
        if node.op_type != "Shape" and fed.intersection(node.input):
            fed.update(node.output)
            if node.op_type in LAYERS and node.input[1] in stored:
                weights.append(node.input[1])
    return {"first": weights[0], "last": weights[-1]}


def planted(model, fault, name):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    tensor = tensors(copy.graph)[name]
    tensor.CopyFrom(numpy_helper.from_array(fault(numpy_helper.to_array(tensor)), tensor.name))
    return copy


def in_f16(model):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    return convert_float_to_float16(copy, keep_io_types=True, min_positive_val=6e-8)


def page(feeds):
    """The benchmark's inputs, with printed text in place of any image."""

    def printed(x):
        if x.ndim != 4 or x.shape[1] not in (1, 3):
            return x
        image = Image.new("RGB", x.shape[:1:-1], (235, 225, 200))
        text = "Invoice 2048: twelve boxes, paid in May\n" * 20
        ImageDraw.Draw(image).text(
            (4, 6), text, (20, 30, 90), ImageFont.load_default(28), spacing=24
        )
        planes = np.asarray(image, x.dtype).transpose(2, 0, 1)[: x.shape[1]] / 127.5 - 1
        return np.broadcast_to(planes, x.shape).copy()

    return {name: printed(x) for name, x in feeds.items()}


def real_change(original, faulty, feeds):
    """The largest difference over the largest value, which owes nothing to the judge's measure."""
    want, got = (open_file(path, "plain")(page(feeds)).values() for path in (original, faulty))
    return max(np.abs(a - b).max() / np.abs(a).max() for a, b in zip(want, got, strict=True))


def plant(name, folder):
    """Gives (pair, what was planted, verdict, the real change if the verdict is a match)."""
    path, feeds = models.build(name)
    wide, faulty = onnx.load(path), folder / "faulty.onnx"
    onnx.save(narrow := in_f16(wide), half := folder / "f16.onnx")
    for pair, fault, (layer, weights) in itertools.product(PAIRS, FAULTS, ends(wide.graph).items()):
        original, model = (half, narrow) if pair == "f16" else (path, wide)
        onnx.save(planted(model, FAULTS[fault], weights), other := faulty)
        if pair.endswith("IR"):
            openvino.save_model(openvino.Core().read_model(faulty), other := folder / "faulty.xml")
        status = verified("verify", original, other)["verdict"]
        change = real_change(original, faulty, feeds) if status == "match" else None
        yield pair, f"{layer} layer {fault}", status, change


def verified(*words):
    """The verdict of a command, as --json prints it."""
    printed, argv = io.StringIO(), ["normplugin", *map(str, words), "--json"]
    as_typed = mock.patch.object(sys, "argv", argv)
    with as_typed, redirect_stdout(printed), redirect_stderr(io.StringIO()), suppress(SystemExit):
        cli.main()
    result = json.loads(printed.getvalue())
    return result["verification"] or sys.exit(result["error"])


def rewrite(name, folder):
    """Gives (what was done, the verdict). A small model goes through more than optimize."""
    path, _ = models.build(name)
    jobs = {"optimize": ("optimize", path)}
    if name in SMALL:
        onnx.save(in_f16(onnx.load(path)), half := folder / "f16.onnx")
        jobs |= {"optimize in f16": ("optimize", half), "lower": ("lower", path)}
        jobs |= {"fuse": ("fuse", path)}
        if name.startswith("ocr"):
            jobs["bake"] = (
                "bake",
                path,
                "--preset",
                "inception",
                "--dtype",
                "u8",
                "--layout",
                "nhwc",
            )
    for (what, words), suffix in itertools.product(jobs.items(), (".onnx", ".xml")):
        yield what, suffix, verified(*words, "-o", folder / f"out{suffix}")


def table(title, counts):
    print(
        f"\n| {title} | All | {' | '.join(map(str.capitalize, VERDICTS))} |\n|---|---|---|---|---|"
    )
    for row in dict.fromkeys(row for row, _ in counts):
        cells = [counts[row, verdict] for verdict in VERDICTS]
        print(f"| {row} | {sum(cells)} | {' | '.join(map(str, cells))} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    choice = {"nargs": "*", "choices": models.BUILDERS, "metavar": "MODEL"}
    parser.add_argument("--plant", default=SMALL, help="by default, the small models", **choice)
    parser.add_argument("--rewrite", default=models.BUILDERS, help="by default, all", **choice)
    options = parser.parse_args()
    faults, rewrites, wrong = Counter(), Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        for name in options.plant:
            for pair, what, status, change in plant(name, Path(folder)):
                faults[pair, status] += 1
                missed = change is not None and not change <= PAIRS[pair]
                wrong += missed
                if status != "differ":
                    real = "" if change is None else f"; real outputs change by {change:.1e}"
                    print(f"{'MISSED ' * missed}{name}, {pair}, {what}: {status}{real}", flush=True)
            print(f"{name}: done, {faults.total()} faults so far", flush=True)
        for name in options.rewrite:
            for what, suffix, verdict in rewrite(name, Path(folder)):
                rewrites[what, verdict["verdict"]] += 1
                wrong += verdict["verdict"] == "differ"
                if verdict["verdict"] != "match":
                    text = folders.verdict_text({"verification": verdict})
                    print(f"{name}, {what} to {suffix}: {text}", flush=True)
    table("Planted faults", faults)
    table("Correct rewrites", rewrites)
    print(f"\n{wrong} wrong verdicts")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
