import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest


@pytest.fixture(params=["onnxruntime", "openvino"])
def runtime(request):
    """Each adapter with its real runtime."""
    from tests.runtimes import RUNTIMES

    return RUNTIMES[request.param]
