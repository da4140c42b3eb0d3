"""Creates missing output folders, and temporary ones."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from normplugin.base import guard
from normplugin.base.errors import NormpluginError


class Scratch:
    """A folder that goes at the end of a ``with`` block, or else with its last reference."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="normplugin-")
        guard.watch("folder", Path(self.name))
        self._remove = weakref.finalize(self, _remove, Path(self.name), os.getpid())

    def __enter__(self) -> Path:
        return Path(self.name)

    def __exit__(self, *_: object) -> None:
        self._remove()


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() != owner:  # A fork leaves it to its parent.
        return
    shutil.rmtree(folder, ignore_errors=True)
    # Windows keeps the weights that a session maps. A frozen program has no Python for a guard.
    if folder.exists() and Path(sys.executable).name.lower().startswith("python"):
        guard.start()
    guard.watch("folder", folder, wanted=folder.exists())


@contextmanager
def parents_of(path: Path) -> Iterator[None]:
    """Those that were missing go again if nothing was written into them."""
    missing = [folder for folder in path.parents if not os.path.lexists(folder)]
    for folder in missing:
        guard.watch("empty folder", folder)
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise NormpluginError(
                f"cannot write {path}: its folder cannot be created ({error.strerror}); "
                "choose another path"
            ) from error
        yield
    finally:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
            guard.watch("empty folder", folder, wanted=False)
