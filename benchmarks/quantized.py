"""How far trained models are from their float selves once quantized, with and without optimize.

python -m benchmarks.quantized [MODEL ...]. It measures accuracy alone, so the machine may be busy.
"""

import logging
import sys
import tempfile
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from PIL import Image, ImageDraw, ImageFont

import ort_transforms
from benchmarks import models, photos

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 256


def prose():
    """Sentences from Python's own manual, which every installation has."""
    text = " ".join(topics[name] for name in ("objects", "exceptions", "naming", "execmodel"))
    sentences = (" ".join(part.split()) + "." for part in text.split(". "))
    return [s for s in dict.fromkeys(sentences) if s.isascii() and not set(s) & set("*=>[")]


def crops():
    feeds = []
    for left, top in ((0, 0), (32, 32), (0, 32), (32, 0)):
        for name in photos.NAMES:
            pixels = np.array(Image.fromarray(photos.photo(name)).resize((256, 256))) / 255
            x = (pixels[top:, left:][:224, :224] - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
            feeds.append({"x": x.transpose(2, 0, 1)[None].astype(np.float32)})
    return feeds


def lines():
    feeds = []
    for at, sentence in enumerate(prose()[:40]):
        image = Image.new("RGB", (320, 48), (255 - at, 250, 215 + at))
        font = ImageFont.load_default(24 + at % 8)
        ImageDraw.Draw(image).text((4, 6), sentence[:20], (at, 2 * at, 40), font)
        feeds.append({"x": np.float32(image).transpose(2, 0, 1)[None] / 127.5 - 1})
    return feeds


def tokenizer(repo):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(repo)


def sentences():
    encode = tokenizer("sentence-transformers/all-MiniLM-L6-v2")
    return [dict(encode(sentence, return_tensors="np")) for sentence in prose()[:40]]


def passages():
    ids = tokenizer(LANGUAGE_MODEL)(" ".join(prose()), return_tensors="np")["input_ids"]
    return [{"x": ids[:, at * TOKENS :][:, :TOKENS]} for at in range(3)]


def smollm2():
    import torch
    from transformers import AutoModelForCausalLM

    def make():
        options = {"dtype": "float32", "attn_implementation": "eager"}
        return AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, **options)

    def call(net, x):
        causal = torch.full((1, 1, TOKENS, TOKENS), -1e9).triu(1)
        return net(x, causal, use_cache=False).logits

    if not (path := models.FOLDER / "smollm2.onnx").exists():
        models.from_torch(path, make, models.tokens(40000, 1, TOKENS), call, random=False)
    return path


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = iter(feeds)

    def get_next(self):
        return next(self.left, None)


def static(source, target, feeds, per_channel=True, weights=quantization.QuantType.QInt8):
    """As ONNX Runtime's manual has it. Seven bits keep processors without VNNI from saturating."""
    model = onnx.load(source)
    if model.opset_import[0].version < (needed := 13 if "8" in weights.name else 21):
        onnx.save(onnx.version_converter.convert_version(model, needed), source := target)
    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    options = {"per_channel": per_channel, "weight_type": weights, "reduce_range": needed == 13}
    quantization.quantize_static(
        target,
        target,
        Calibration(feeds),
        op_types_to_quantize=["Conv", "MatMul", "Gemm"],
        activation_type=quantization.QuantType.QUInt8,
        **options,
    )


def dynamic(source, target, _):
    quantization.quantize_dynamic(source, target, ["MatMul"], per_channel=True, reduce_range=True)


def blocks(source, target, _):
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def outputs(path, feeds):
    session = onnxruntime.InferenceSession(path)
    return [session.run(None, each)[0][0] for each in feeds]


CONVOLUTIONS = {
    "int8, a scale per channel": static,
    "int8, a scale per tensor": partial(static, per_channel=False),
    "int4 weights": partial(static, weights=quantization.QuantType.QInt4),
}
MATRICES = {"int8, dynamic": dynamic, "int4, blocks of 32": blocks}
# The samples, how many of them calibrate and are not judged, and the quantizers.
CASES = {
    "resnet50": (crops, 10, CONVOLUTIONS),
    "ocr_rec": (lines, 10, CONVOLUTIONS),
    "minilm": (sentences, 0, MATRICES),
    "smollm2": (passages, 0, MATRICES),
}


def error(found, expected):
    """The root mean square of the difference, in percent of that of the float outputs."""
    found, expected = (np.concatenate([y.ravel() for y in ys]) for ys in (found, expected))
    return 100 * np.sqrt(np.mean((found - expected) ** 2, dtype=float) / np.mean(expected**2))


def perplexity(outputs, feeds):
    losses = []
    for logits, feed in zip(outputs, feeds, strict=True):
        logits = logits[:-1] - logits[:-1].max(-1, keepdims=True)
        chosen = logits[np.arange(len(logits)), feed["x"][0, 1:]]
        losses.append(np.log(np.exp(logits).sum(-1)) - chosen)
    return np.exp(np.mean(losses))


def rows(name, folder):
    samples, held_out, quantizers = CASES[name]
    path, feeds = smollm2() if name == "smollm2" else models.build(name)[0], samples()
    calibration, feeds = feeds[:held_out], feeds[held_out:]
    expected, sources, result = outputs(path, feeds), [path], ort_transforms.optimize(path)
    if result.report.changes:
        result.save(folder / "optimized.onnx")
        sources.append(folder / "optimized.onnx")
    del result
    for label, quantize in quantizers.items():
        cells = ["", "the same file"]
        for at, source in enumerate(sources):
            quantize(source, folder / "quantized.onnx", calibration)
            found = outputs(folder / "quantized.onnx", feeds)
            cells[at] = f"{error(found, expected):.1f}"
            if name == "smollm2":
                ratio = perplexity(found, feeds) / perplexity(expected, feeds)
                cells[at] += f" (perplexity {100 * (ratio - 1):+.1f})"
        yield f"| `{name}` | {label} | {' | '.join(cells)} |"


def run(names=CASES):
    logging.disable(logging.WARNING)
    print("| Model | Quantizer | Error, % | Error after `optimize`, % |\n|---|---|--:|--:|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows(name, Path(folder)):
                print(row, flush=True)
    logging.disable(logging.NOTSET)


if __name__ == "__main__":
    run(sys.argv[1:] or CASES)
