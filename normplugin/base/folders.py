"""Creates missing output folders, and temporary ones."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from normplugin.base import guard
from normplugin.base.errors import NormpluginError


class Scratch:
    """A folder that goes with its last reference. A ``TemporaryDirectory`` would then warn."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="normplugin-")
        guard.watch("folder", Path(self.name))
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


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
