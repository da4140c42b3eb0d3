"""The wheels that ``make wheels`` leaves in dist/."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from normplugin.native.build import WHEELS
from normplugin.native.library import status
from tests.support.spellings import spelled
from tests.support.users import saved

ROOT = Path(__file__).parents[2]
PYTHONS = {
    "linux-x86_64": sys.executable,
    "linux-aarch64": ROOT / "tools" / "qemu",
    "windows-x86_64": ROOT / "tools" / "wine",
}
# Isolated mode ignores the checkout, so that only the dependencies come from elsewhere.
HOOKED = """
import logging, os, sys
sys.path.insert(0, os.path.abspath("site"))
import ort_transforms
from normplugin.cli import main
from normplugin.native.library import LIBRARY
assert LIBRARY.is_relative_to(sys.path[0]), LIBRARY
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
ort_transforms.InferenceSession("model.onnx")
main()
"""


def unpacked(platform, folder):
    """Gives the library, of which a wheel has only its own."""
    (wheel,) = ROOT.glob(f"dist/*-py3-none-{WHEELS[platform]}.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    (library,) = folder.glob("normplugin/native/lib/*/*")
    assert library.parent.name == platform
    return library.read_bytes()


@pytest.mark.parametrize("platform", PYTHONS)
def test_the_hook_uses_its_kernels(platform, tmp_path):
    unpacked(platform, tmp_path / "site")
    saved(spelled("spelled instance")[2], tmp_path / "model.onnx")
    words = [PYTHONS[platform], "-I", "-Werror::RuntimeWarning", "-c", HOOKED, "--version"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    logged, *_, version = done.stdout.splitlines()
    assert "native kernels" in logged
    assert version.startswith("native kernels:") and "none" not in version
    if platform.endswith("x86_64"):  # It finds the instruction sets that this machine's build does.
        assert version == status()


def test_the_library_for_macos_is_one_for_its_processor(tmp_path):
    library = unpacked("macos-aarch64", tmp_path)
    # A 64-bit Mach-O file for ARM64, of the type of a dynamic library.
    assert (library[:8].hex(), library[12]) == ("cffaedfe0c000001", 6)
    assert b"_RegisterCustomOps\0" in library
