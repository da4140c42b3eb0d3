"""What a cached result depends on. A stale hit is a wrong model, so keys hold contents."""

from __future__ import annotations

import os
import sys
from _blake2 import blake2b  # What hashlib gives, without the 4 MB of OpenSSL that it loads.
from pathlib import Path
from types import ModuleType

# Their versions are read from the names of their folders, as importing them takes too long.
_LIBRARIES = ("numpy-", "onnx-", "onnx_ir-", "ml_dtypes-")


def key_of(*parts: object) -> str:
    return content_in(ascii(parts).encode())


def content_of(path: Path) -> str:
    digest = blake2b(digest_size=32)
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def content_in(data: bytes) -> str:
    return blake2b(data, digest_size=32).hexdigest()


def stamp_of(path: Path) -> list[int]:
    """Changes with every write. A program can set a file's mtime back, but not its ctime."""
    status = path.stat()
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class Installation:
    """Our code, the runtime and the processor.

    The code counts by content, as an editable install changes without a new version.
    """

    def __init__(self, adapter: str, runtime: ModuleType) -> None:
        self._packages = [_folder(sys.modules[name]) for name in ("normplugin", adapter)]
        self._code = self._read_code()
        beside = os.listdir(_folder(runtime).parent)  # noqa: PTH208 (several times faster)
        libraries = sorted(name for name in beside if name.startswith(_LIBRARIES))
        self.key = key_of(self._code, adapter, runtime.__version__, libraries, _processor())

    def is_current(self) -> bool:
        """False once the code was edited: this process may then run a mix of old and new."""
        return self._code == self._read_code()

    def _read_code(self) -> str:
        return key_of(*map(_code_in, self._packages))


def _code_in(package: Path) -> str:
    """A package that is not in a folder counts by the zip, or the frozen program, that holds it."""
    digest, is_empty = blake2b(), True
    for folder, inner, names in os.walk(package):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith((".py", ".pyc"))):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                digest.update(os.fsencode(name) + file.readall())
            is_empty = False
    if is_empty:
        return content_of(next(filter(Path.is_file, package.parents), Path(sys.executable)))
    return digest.hexdigest()


def _folder(package: ModuleType) -> Path:
    return Path(package.__path__[0])


def _processor() -> list[str]:
    """Its instruction sets, which NumPy has looked up already."""
    from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

    return [sys.platform, *(name for name, is_there in __cpu_features__.items() if is_there)]
