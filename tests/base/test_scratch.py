"""Temporary folders go when they should, and no sooner."""

import os
import subprocess
import sys

import pytest

from tests.support.users import image_model, saved
from tests.verify.test_limits import until


def run(tmp_path, code, *arguments):
    """Gives the folder for temporary files of a program that has ended."""
    (folder := tmp_path / "temporary").mkdir()
    variables = os.environ | {"TMPDIR": str(folder), "NORMPLUGIN_CACHE_MB": "0"}
    subprocess.run([sys.executable, "-c", code, *arguments], env=variables, check=True)
    return folder


def test_weights_that_a_session_maps_go_after_the_program(tmp_path):
    """Windows does not remove them earlier."""

    def norm(net, x):
        return net.op("InstanceNormalization", x, net.signed(3), net.normal(3))

    source = saved(image_model(norm, width=4096), tmp_path / "m.onnx")
    code = "import sys, ort_transforms; session = ort_transforms.InferenceSession(sys.argv[1])"
    folder = run(tmp_path, code, source)
    until(lambda: not list(folder.glob("normplugin-*")))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
def test_a_fork_leaves_the_folder_to_its_parent(tmp_path):
    code = """
import os, sys
from normplugin.base.folders import Scratch
scratch = Scratch()
if not os.fork():
    sys.exit()
os.wait()
assert os.path.isdir(scratch.name)
"""
    assert not list(run(tmp_path, code).iterdir())
