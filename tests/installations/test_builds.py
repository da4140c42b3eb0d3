"""A wheel and a git URL install outside the checkout, with any compiler or none."""

import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.spellings import spelled
from tests.support.users import saved

ROOT = Path(__file__).parents[2]
HOOKED = """
import logging, sys, ort_transforms
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
ort_transforms.InferenceSession("model.onnx")
assert ort_transforms.__file__.startswith(sys.prefix), ort_transforms.__file__
"""


@pytest.mark.parametrize(
    ("route", "compiler"), [("wheel", "cc"), ("wheel", "no-such-compiler"), ("git", "ziglang")]
)
def test_it_installs_and_runs_the_demo(tmp_path, route, compiler):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    choice = {"PATH": str(tmp_path), "CC": ""} if compiler == "ziglang" else {"CC": compiler}

    def run(program, *words):
        variables = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            [tmp_path / "venv" / "bin" / program, *words],
            cwd=tmp_path,
            env=variables | choice,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # The dependencies, and pip, are those of the tests.
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    source, is_native = f"git+{ROOT.as_uri()}", compiler != "no-such-compiler"
    if route == "wheel":
        run("python", "-m", "pip", "wheel", "--no-deps", ROOT)
        (source,) = tmp_path.glob("*.whl")
        assert source.name.endswith("none-any.whl") != is_native
    run("python", "-m", "pip", "install", "--no-deps", "--no-compile", "--ignore-installed", source)

    assert ("native kernels: none" not in run("normplugin", "--version")) == is_native
    saved(spelled("spelled instance")[2], tmp_path / "model.onnx")
    assert (
        "native kernels" in run("python", "-W", "error::RuntimeWarning", "-c", HOOKED)
    ) == is_native
    shown = run("normplugin", "demo")
    assert "Written for ONNX Runtime" in shown and "Written for OpenVINO" in shown
