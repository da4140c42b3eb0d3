"""Where OpenVINO encrypts its own cache, ours holds no weights."""

import openvino as ov
import pytest

import ov_normplugin
from tests.hooks.support import F32, PROTO, matches
from tests.support.runtimes import OV
from tests.support.users import saved

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NAME = "CACHE_ENCRYPTION_CALLBACKS"
SECRET = {NAME: [lambda data: bytes(data)[::-1]] * 2}
SOURCES = {
    "path": lambda _, path: path,
    "read": lambda core, path: core.read_model(path),
    "memory": lambda *_: OV.load(PROTO),
}


@pytest.fixture
def holds_weights(tmp_path, cache_folder):
    def load(core, source="path", config=F32):
        model = SOURCES[source](core, saved(PROTO, tmp_path / "m.onnx"))
        assert matches(core.compile_model(model, "CPU", config))
        return bool(list(cache_folder.rglob("*.bin")))

    return load


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("device", [[], ["CPU"]], ids=["any device", "the CPU"])
def test_callbacks_that_were_set_before_the_hook(holds_weights, source, device):
    (core := ov.Core()).set_property(*device, SECRET)
    with ov_normplugin.register(core):
        assert not holds_weights(core, source)


@pytest.mark.parametrize("covers_all", [False, True])
def test_callbacks_that_are_set_later_for_another_device(holds_weights, covers_all):
    core = ov.Core()
    with ov_normplugin.register(None if covers_all else core):
        core.set_property("GPU", SECRET)
        assert not holds_weights(core, "read")


@pytest.mark.parametrize("source", SOURCES)
def test_callbacks_that_come_with_the_call(holds_weights, source):
    with ov_normplugin.register(core := ov.Core()):
        assert not holds_weights(core, source, F32 | SECRET)


def test_other_properties_are_not_taken_for_them(holds_weights, tmp_path):
    core = ov.Core()
    core.set_property({"CACHE_DIR": str(tmp_path / "blobs"), "CACHE_MODE": "OPTIMIZE_SIZE"})
    core.set_property("CPU", {"PERFORMANCE_HINT": "THROUGHPUT", "PERF_COUNT": True} | F32)
    with ov_normplugin.register(core):
        assert holds_weights(core)
    assert len(list((tmp_path / "blobs").glob("*.blob"))) == 1
