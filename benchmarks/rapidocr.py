"""An unchanged application in a new process, with and without the hook's one line."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from PIL import Image, ImageDraw, ImageFont

from benchmarks import models
from benchmarks.starting import X, in_new_process, in_turns, ratio

LINES = [f"Line {n}: {n * 37} crates of tea left the harbour before noon" for n in range(1, 7)]
MODELS = {
    "PP-OCRv4": ("ocr_det", "ocr_cls", "ocr_rec"),
    "PP-OCRv6": ("ocr6_det", "ocr_cls", "ocr6_rec"),
}
HOOKS = {
    "onnxruntime": "import ort_transforms; ort_transforms.register()",
    "openvino": "import ov_normplugin; ov_normplugin.register()",
}
REQUIREMENTS = "pyclipper shapely six tqdm omegaconf requests colorlog"
# With every file named, RapidOCR downloads none. The recognisers hold their own alphabets.
SCRIPT = """
import json, os, sys, time
libraries, engine, page, *paths = sys.argv[1:]
sys.path.append(libraries)
{hook}
from rapidocr import EngineType, RapidOCR
if engine == "openvino":  # In bf16, any other rounding can change a letter.
    from rapidocr.inference_engine.openvino.device_config import CPUConfig
    CPUConfig.get_config = lambda _: {{"INFERENCE_PRECISION_HINT": "f32"}}
settings = {{"Global.log_level": "error", "Rec.rec_keys_path": os.devnull}}
for part, path in zip(("Det", "Cls", "Rec"), paths):
    settings |= {{part + ".engine_type": EngineType(engine), part + ".model_path": path}}
read = RapidOCR(params=settings)
text, first = read(page).txts, time.monotonic()
read(page)
print(json.dumps([text, first, time.monotonic() - first]), flush=True)
os._exit(0)
"""


def draw(path):
    image = Image.new("RGB", (1000, 760), "white")
    for at, text in enumerate(LINES):
        ImageDraw.Draw(image).text((30, 25 + 120 * at), text, "black", ImageFont.load_default(34))
    image.save(path)


def install():
    """Apart from ours, and after them on the path, so that it brings no second runtime."""
    folder = models.FOLDER / models.CURRENT_RAPIDOCR.replace("==", "-")
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--target", folder]
        subprocess.run([*pip, *REQUIREMENTS.split()], check=True)
        subprocess.run([*pip, "--no-deps", models.CURRENT_RAPIDOCR], check=True)
    return folder


def measure(version, engine, turns):
    paths = [models.build(name)[0] for name in MODELS[version]]

    def start(hook):
        script = SCRIPT.format(hook=hook)
        started, (text, first, later) = in_new_process(script, cache, *arguments, *paths)
        return {"text": text, "first": first - started, "later": later}

    with tempfile.TemporaryDirectory() as folder:
        cache, page = os.fspath(Path(folder, "cache")), Path(folder, "page.png")
        arguments = install(), engine, page
        draw(page)
        cold = start(HOOKS[engine])
        pairs = list(in_turns(lambda: start(""), lambda: start(HOOKS[engine]), turns))
    texts = {tuple(result["text"]) for result in (cold, *(one for pair in pairs for one in pair))}
    if len(texts) != 1 or len(cold["text"]) != len(LINES):
        sys.exit(f"The text differs: {texts}")
    first, later = (median(plain[key] for plain, _ in pairs) for key in ("first", "later"))
    return (
        f"| {version} | {engine} | {first:.2f} | {cold['first'] / first:.2f} "
        f"| {ratio(pairs, 'first'):.2f} | {later:.2f} | {ratio(pairs, 'later'):.2f} |"
    )


def run(turns=3):
    print(
        f"| Models | Runtime | Plain start and first page, s | First start, {X} "
        f"| Second start, {X} | Plain next page, s | Next page, {X} |\n|---|---|" + "--:|" * 5
    )
    for version in MODELS:
        for engine in HOOKS:
            print(measure(version, engine, turns), flush=True)
