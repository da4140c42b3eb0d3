"""Compiles the library: ``python -m normplugin.native.build [FILE]``, or ``pip install``.

The build backend imports this module, so it needs only the standard library.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from normplugin.native.library import HOST, LIBRARY, path_for

SOURCES = Path(__file__).parent / "src"
_OBJECTS = Path(__file__).parent / "__pycache__" / "objects"
# No -march, as the instruction set is picked at run time. No -ffast-math, which would undo the
# rounding in power_of_two and lose NaNs.
_FLAGS = "-std=c11 -O3 -ffp-contract=fast -fno-math-errno -fPIC -fvisibility=hidden -pthread"
# Zig's name for the oldest version of each system that the library loads on.
_SYSTEMS = {"linux": "linux-gnu.2.17", "windows": "windows-gnu", "macos": "macos.11.0"}
# The platforms that have a wheel, and its tag.
WHEELS = {
    "linux-x86_64": "manylinux_2_17_x86_64",
    "linux-aarch64": "manylinux_2_17_aarch64",
    "windows-x86_64": "win_amd64",
    "macos-aarch64": "macosx_11_0_arm64",
}


class BuildError(Exception):
    pass


class NoCompiler(BuildError):
    pass


def takes_zig(platform: str | None) -> bool:
    """A named platform does, and so does this machine if it has no compiler of its own."""
    if platform or os.environ.get("CC"):
        return bool(platform)
    # On a Mac without the developer tools, cc exists and fails.
    return not shutil.which("cc") or bool(
        subprocess.run(["cc", "--version"], capture_output=True).returncode
    )


def _words(variable: str) -> list[str]:
    """A backslash is part of a path on Windows."""
    text = os.environ.get(variable, "")
    return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)


def _compiler(platform: str | None) -> list[str]:
    if not takes_zig(platform):
        words = _words("CC") or ["cc"]
        if not shutil.which(words[0]):
            raise NoCompiler(f"there is no {words[0]}. It takes GCC or Clang, which CC can name")
        return words
    system, machine = (platform or HOST).split("-")
    if not find_spec("ziglang") or system not in _SYSTEMS:
        raise NoCompiler("there is no compiler for it. Run pip install ziglang, or name one in CC")
    return [sys.executable, "-m", "ziglang", "cc", "-target", f"{machine}-{_SYSTEMS[system]}", "-s"]


def build(target: Path | None = None, platform: str | None = None) -> Path:
    """Compile with ``CC`` and ``CFLAGS``. A process that has the old library keeps it."""
    target, compiler = target or path_for(platform or HOST), _compiler(platform)
    given = [*_words("CFLAGS"), "-fno-fast-math"]
    command = [*compiler, *_FLAGS.split(), *given]
    try:
        version = _run([*compiler, "--version"])
        for folder in (_OBJECTS, target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            sources = sorted(SOURCES.rglob("*.c"))
            objects = list(pool.map(lambda source: _object(command, version, source), sources))
        _make(target, [*command, "-shared", *map(str, objects), "-lm"])
    except subprocess.CalledProcessError as error:
        raise BuildError(f"the compiler failed:\n{error.stderr.decode(errors='replace')}") from None
    except OSError as error:
        raise BuildError(str(error)) from None
    return target


def _object(command: list[str], version: bytes, source: Path) -> Path:
    """Each is kept under a name that changes with all that it is made of."""
    made_of = ascii(command).encode() + version + _run([*command, "-E", "-P", str(source)])
    path = _OBJECTS / f"{hashlib.sha256(made_of).hexdigest()[:32]}.o"
    if not path.exists():
        _make(path, [*command, "-c", str(source)])
    return path


def _make(target: Path, command: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / target.name
        _run([*command, "-o", str(draft)])
        draft.replace(target)


def _run(command: list[str]) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout


def is_current() -> bool:
    newest = max(path.stat().st_mtime for path in SOURCES.rglob("*.[ch]"))
    return LIBRARY.exists() and LIBRARY.stat().st_mtime >= newest


def main() -> None:
    parser = argparse.ArgumentParser(description="Compiles the native kernels.")
    parser.add_argument("file", nargs="?", type=Path, help="by default, where they are looked for")
    parser.add_argument("--platform", choices=WHEELS, help="cross-compile with the package ziglang")
    arguments = parser.parse_args()
    try:
        print(f"Built {build(arguments.file, arguments.platform)}")
    except BuildError as error:
        sys.exit(f"Error: the kernels were not built: {error}")


if __name__ == "__main__":
    main()
