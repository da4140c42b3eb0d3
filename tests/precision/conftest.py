import platform

import pytest

from tests.support.runtimes import OV


@pytest.fixture(scope="session")
def precision():
    """The default on ARM. On x86 it is that of recent processors, which older ones emulate."""
    if platform.machine() in ("aarch64", "arm64"):
        assert OV.core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name() == "f16"
        return "f16"
    return "bf16"


@pytest.fixture
def narrow(precision):
    """Compiles a model of either runtime in OpenVINO."""

    def compile(model):
        model = OV.load(model) if hasattr(model, "graph") else model
        compiled = OV.core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision})
        if compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() != precision:
            pytest.skip(f"this processor cannot compute in {precision}")
        return compiled

    return compile
