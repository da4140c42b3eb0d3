"""Runs the examples in the README and in docs/.

A page's ``python`` and ``sh`` blocks run in order and share their variables and a folder. It holds
``model.onnx`` (see ``classifier``), ``preprocessor_config.json`` and ``photo.jpg``, and the first
two again in ``resnet``. Of a shell block, only the lines that start with ``normplugin`` run.
``<!-- not run -->`` on the line before a block leaves it out.
"""

import contextlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

import ort_transforms
import ov_normplugin
from tests.support.users import classifier, command, pixels, saved

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```", re.M | re.S)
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
@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(classifier(), "model.onnx")
    Path("preprocessor_config.json").write_text(json.dumps(CONFIG))
    Path("resnet").mkdir()
    for name in ("model.onnx", "preprocessor_config.json"):
        shutil.copy(name, "resnet")
    Path("resnet/config.json").write_text(json.dumps({"id2label": dict(enumerate("abcdefghij"))}))
    Image.fromarray(pixels(48, 64, 3)).save("photo.jpg")
    variables = {}
    for skipped, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python" and not skipped:
            exec(compile(code, page.name, "exec"), variables)
        elif language in ("sh", "bash", "shell", "console") and not skipped:
            for line in re.findall(r"^(?:\$ )?normplugin (.*)", code.replace("\\\n", " "), re.M):
                run(shlex.split(line, comments=True))


def run(words):
    if words[-2:-1] == [">"]:
        Path(words[-1]).write_text(command(*words[:-2]).out)
    else:
        command(*words)
