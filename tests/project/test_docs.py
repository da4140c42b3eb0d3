"""Runs the examples in the README and in docs/.

A page's ``python``, ``sh`` and ``console`` blocks run in order, and share their variables and the
files of ``lay_out``. Of a shell block, only the lines that start with ``normplugin`` run. The lines
that a ``console`` block shows must be printed in that order, with ``...`` standing for any text.
``<!-- not run -->`` on the line before a block leaves it out.
"""

import contextlib
import json
import re
import shlex
import shutil
import wave
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import ort_transforms
import ov_normplugin
from tests.inputs.test_never_twice import SPEECH
from tests.inputs.test_outputs import upscaler
from tests.support.nets import Net
from tests.support.users import classifier, command, copying, pixels, saved

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^(?:\$ )?normplugin (.*)\n((?:(?!\$ |normplugin ).*\n)*)", re.M)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CONFIG = {
    "image_processor_type": "ConvNextImageProcessor",
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
    "size": 224,
}


@pytest.fixture
def unhooked_afterwards(monkeypatch):
    """An example may leave a global switch on."""

    def undone_later(register):
        return lambda *args, **kwargs: stack.enter_context(register(*args, **kwargs))

    with contextlib.ExitStack() as stack:
        for package in (ort_transforms, ov_normplugin):
            monkeypatch.setattr(package, "register", undone_later(package.register))
        yield


@pytest.mark.usefixtures("hasty", "unhooked_afterwards")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out()
    variables = {}
    for skipped, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python" and not skipped:
            exec(compile(code, page.name, "exec"), variables)
        elif language in ("sh", "console") and not skipped:
            for line, shown in COMMAND.findall(code.replace("\\\n", " ")):
                printed = run(shlex.split(line, comments=True))
                assert language == "sh" or is_shown(shown, printed), printed


def test_links_lead_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        for file, anchor in re.findall(r"\]\(([^#:)]*)#?([^:)]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            text = target.read_text("utf-8") if anchor and target.exists() else ""
            titles = (re.sub(r"[^\w -]", "", title) for title in re.findall("^#+ (.*)", text, re.M))
            anchors = {"", *(title.lower().replace(" ", "-") for title in titles)}
            broken += [(page.name, file, anchor)] * (not target.exists() or anchor not in anchors)
    assert not broken


def run(words):
    outcome = command(*words[: words.index(">") if ">" in words else None])
    if ">" in words:
        Path(words[-1]).write_text(outcome.out)
    return outcome.err + outcome.out


def is_shown(shown, printed):
    lines = iter(printed.splitlines())
    patterns = (re.escape(line).replace(re.escape("..."), ".*") for line in shown.splitlines())
    return all(p == ".*" or any(re.fullmatch(p, line) for line in lines) for p in patterns)


@pytest.mark.parametrize(
    ("shown", "fits"), [("a ...\n...\nc", True), ("c\na b", False), ("a", False)]
)
def test_shown_output_is_compared(shown, fits):
    assert is_shown(shown, "a b\nc\n") == fits


def lay_out():
    """Miniatures of what the pages have their readers download or bring."""
    saved(classifier(), "model.onnx")
    Path("preprocessor_config.json").write_text(json.dumps(CONFIG))
    Path("resnet").mkdir()
    for name in ("model.onnx", "preprocessor_config.json"):
        shutil.copy(name, "resnet")
    Path("resnet/config.json").write_text(json.dumps({"id2label": dict(enumerate("abcdefghij"))}))
    Image.fromarray(pixels(48, 64, 3)).save("photo.jpg")
    video = cv2.VideoWriter("video.avi", cv2.VideoWriter_fourcc(*"MJPG"), 25, (64, 48))
    video.write(pixels(48, 64, 3))
    video.release()

    Path("speech").mkdir()
    net = Net()
    frames = net.op("Unsqueeze", net.feed(np.zeros(1), [1, "samples"], "sound"), net.ints(1))
    logits = net.op("Transpose", net.conv(frames, 4, 1, 8, strides=[8]), perm=[0, 2, 1])
    saved(net.model([logits]), "speech/model.onnx")
    Path("speech/preprocessor_config.json").write_text(json.dumps(SPEECH))
    Path("speech/vocab.json").write_text(json.dumps({"<pad>": 0, "|": 1, "A": 2, "B": 3}))
    with wave.open("clip.wav", "wb") as clip:
        clip.setparams((1, 2, 16000, 0, "NONE", ""))
        clip.writeframes(pixels(800).tobytes())

    models = {"upscaler": upscaler(), "scan": copying(1, 1, 4, 4, 4), "table": copying("n", 3)}
    for name, model in models.items():
        saved(model, f"{name}.onnx")
