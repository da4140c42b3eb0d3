"""Whether the library is there, and what it can run on this processor.

A hook's start from its cache comes through here, so this module imports no NumPy.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import sys
from pathlib import Path
from typing import Any

from normplugin.base.errors import NormpluginError

SWITCH = "NORMPLUGIN_KERNELS"
# The domain of our operators, and by the type that it gives, the name of the one for frames.
DOMAIN, FRAMES = "normplugin", {"f32": "Frames", "u8": "ByteFrames"}
_FILES = {"windows": "normplugin.dll", "macos": "libnormplugin.dylib"}


def _host() -> str:
    if sys.platform == "win32":  # Python's own build counts, as ARM machines also run x86 code.
        return "windows-aarch64" if "(ARM64)" in sys.version else "windows-x86_64"
    system = "macos" if sys.platform == "darwin" else sys.platform
    return f"{system}-{os.uname().machine.replace('arm64', 'aarch64')}"


def path_for(platform: str) -> Path:
    """Each platform has a folder, so that one checkout can be tested on several."""
    name = _FILES.get(platform.partition("-")[0], "libnormplugin.so")
    return Path(__file__).parent / "lib" / platform / name


HOST = _host()
LIBRARY = path_for(HOST)


@functools.cache
def _loaded() -> ctypes.CDLL | OSError:
    address: Any = ctypes.c_void_p
    size: Any = ctypes.c_size_t
    try:
        library = ctypes.CDLL(str(LIBRARY))
        for function, arguments in (
            (library.instruction_set, [size]),
            (library.frame_instruction_set, [size]),
            (library.frame_batch, [address, size] * 2 + [address] * 3 + [size] * 2),
            (library.frame_tensor, [address, size] * 2 + [address, address, size] * 2),
        ):
            function.argtypes, function.restype = arguments, ctypes.c_char_p
    except (OSError, AttributeError) as error:  # An older build lacks a function.
        return OSError(error)
    return library


def functions() -> ctypes.CDLL | None:
    """Calls to these release the GIL."""
    if os.environ.get(SWITCH) == "0" or isinstance(library := _loaded(), OSError):
        return None
    return library


def available() -> bool:
    return functions() is not None


def instruction_sets(for_frames: bool = False) -> list[str]:
    """Those that this processor runs, fastest first. Without kernels there are none."""
    if (library := functions()) is None:
        return []
    named = library.frame_instruction_set if for_frames else library.instruction_set
    return [name.decode() for name in itertools.takewhile(bool, map(named, itertools.count()))]


def absence() -> str:
    """Why there are no kernels."""
    if os.environ.get(SWITCH) == "0":
        return f"{SWITCH} is 0"
    cause = f"they do not load ({_loaded()})" if LIBRARY.exists() else "they were not compiled"
    return f"{cause}; run python -m normplugin.native.build"


def require() -> None:
    if not available():
        raise NormpluginError(f"there are no native kernels, as {absence()}")


def status() -> str:
    """A line for ``--version``."""
    if not available():
        return f"native kernels: none, as {absence()}"
    norms, frames = instruction_sets()[0], instruction_sets(for_frames=True)[0]
    return f"native kernels: {norms} for norms, {frames} for frames"
