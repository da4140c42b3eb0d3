import pytest

from normplugin.native import library


@pytest.fixture
def native():
    if not library.available():
        pytest.skip(library.status())


@pytest.fixture(params=["tuned", "portable", "numpy"])
def instruction_set(request, monkeypatch):
    """The place of each way to run the kernel."""
    if request.param == "numpy":
        monkeypatch.setenv(library.SWITCH, "0")
        return 0
    request.getfixturevalue("native")
    names = library.instruction_sets(for_frames=True)
    if request.param == "tuned" and len(names) == 1:
        pytest.skip("this processor has neither AVX2 nor NEON")
    return 0 if request.param == "tuned" else names.index("portable")
