import os

import pytest

from normplugin.native import library


@pytest.fixture(autouse=True)
def need_kernels():
    if os.environ.get(library.SWITCH) == "0":
        pytest.skip(library.status())
    assert library.available(), library.status()
