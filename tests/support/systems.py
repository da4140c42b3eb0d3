"""What not every system has."""

import os

import pytest


def link(path, target):
    if os.name == "nt":
        pytest.skip("Windows grants symbolic links to few users, and Wine to none")
    path.symlink_to(target)
