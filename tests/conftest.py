import gc
import os
import sys

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# No test may reach the user's cache, also not while it is collected.
os.environ["NORMPLUGIN_CACHE_DIR"] = os.path.join(os.devnull, "cache")  # noqa: PTH118
os.environ.pop("NORMPLUGIN_CACHE_MB", None)
# Or each process that a test starts would compile the whole source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Its threads would spin on the cores of other tests.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

sys.dont_write_bytecode = False


def pytest_sessionstart():
    """Tests run the kernels of this checkout. Without a compiler, those tests are skipped."""
    from normplugin.native import build, library

    if os.environ.get(library.SWITCH) != "0" and not build.is_current():
        try:
            build.build()
        except build.NoCompiler as error:
            print(f"Testing without the kernels, as {error}.")
            os.environ[library.SWITCH] = "0"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is made here stays. Each saved model collects garbage, and would walk through it all."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    from tests.support.grids import EXHAUSTIVE, pairwise
    from tests.support.versions import expect_faults

    if not EXHAUSTIVE:
        items[:] = pairwise(items)
    expect_faults(items)


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test starts with a cache of its own, which does not exist yet."""
    folder = tmp_path_factory.getbasetemp() / "caches" / os.urandom(8).hex()
    monkeypatch.setenv("NORMPLUGIN_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(params=["onnxruntime", "openvino"])
def runtime(request):
    """Each adapter with its real runtime."""
    from tests.support.runtimes import RUNTIMES

    return RUNTIMES[request.param]


@pytest.fixture
def hasty(monkeypatch):
    """Cuts races short, for tests that assert no figure."""
    from normplugin.cli import demo
    from normplugin.measure import measuring, profiling, timing, tuning

    for module in (demo, measuring, profiling, tuning):
        monkeypatch.setattr(module, "race", lambda loaders, *_, **__: timing.race(loaders, 1, 0))
