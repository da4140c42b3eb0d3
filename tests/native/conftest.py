import pytest

from normplugin.native import library


@pytest.fixture
def native():
    if not library.available():
        pytest.skip(library.status())


@pytest.fixture(params=["avx512", "avx2", "neon", "portable", "numpy"])
def instruction_set(request, monkeypatch):
    """The place of each way to run the kernel."""
    if request.param == "numpy":
        monkeypatch.setenv(library.SWITCH, "0")
        return 0
    request.getfixturevalue("native")
    names = library.instruction_sets(for_frames=True)
    if request.param not in names:
        pytest.skip(f"this processor has no {request.param}")
    return names.index(request.param)
