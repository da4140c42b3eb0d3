"""What every cached result depends on: our code, the runtime, its neighbours and the processor."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from normplugin.hooks.cache import YOUNG_SECONDS, Cache
from normplugin.hooks.keys import content_of, key_of

# Their versions are read from the names of their folders, as importing them takes too long.
_LIBRARIES = ("numpy-", "onnx-", "onnx_ir-", "ml_dtypes-")
_CODE = (".py", ".pyc", ".so", ".dll", ".dylib")


class Installation:
    """The code counts by content, as an editable install changes without a new version."""

    def __init__(self, adapter: str, runtime: ModuleType) -> None:
        self._adapter, self._runtime = adapter, runtime
        self._stamps, self._code = self._read_stamps(), ""

    def key(self, cache: Cache) -> str:
        self._code = self._code or self._read_code(cache)
        beside = os.listdir(Path(self._runtime.__path__[0]).parent)  # noqa: PTH208 (much faster)
        libraries = sorted(name for name in beside if name.startswith(_LIBRARIES))
        return key_of(self._code, self._adapter, self._runtime.__version__, libraries, _processor())

    def is_current(self) -> bool:
        """False once the code was edited: this process may then run a mix of old and new."""
        return self._stamps == self._read_stamps()

    def _read_stamps(self) -> dict[str, tuple[int, int, int]]:
        folders = (sys.modules[name].__path__[0] for name in ("normplugin", self._adapter))
        return {file: _stamp(file) for folder in folders for file in _holders(folder)}

    def _read_code(self, cache: Cache) -> str:
        """It takes long to read, so its digest is kept by the files' stamps."""
        if not cache.limit:
            return ""
        if facts := cache.find(key := key_of(self._stamps)):
            return str(facts["content"])
        files = (Path(file) for file, (_, _, size) in self._stamps.items() if size)
        content = key_of(*((file.name, content_of(file)) for file in files))
        changed = max(max(stamp[:2]) for stamp in self._stamps.values())
        # Times in whole seconds may be made up, as those of a squashfs image are.
        if changed % 10**9 and time.time() - changed / 1e9 > YOUNG_SECONDS and self.is_current():
            cache.store(key, {"content": content})
        return content


def _stamp(file: str) -> tuple[int, int, int]:
    try:
        status = os.stat(file)  # noqa: PTH116 (much faster)
    except OSError:  # Such as an editor's lock, which is a link to nowhere.
        return 0, 0, 0
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size


def _holders(package: str) -> list[str]:
    """The files of a package, or else the zip or the frozen program that holds it."""
    files = sorted(_code_in(package))
    if not any(file.endswith((".py", ".pyc")) for file in files):
        files.append(str(next(filter(Path.is_file, Path(package).parents), sys.executable)))
    return files


def _code_in(folder: str) -> Iterator[str]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if entry.name.endswith(_CODE):
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _code_in(entry.path)


def _processor() -> list[str]:
    """Its instruction sets, which NumPy has looked up already."""
    from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

    return [sys.platform, *(name for name, is_there in __cpu_features__.items() if is_there)]
