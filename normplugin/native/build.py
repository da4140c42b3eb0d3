"""Compiles the library: ``python -m normplugin.native.build [FILE]``, or ``pip install``.

The build backend runs this file by itself, so it imports only the standard library.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARY = Path(__file__).parent / "libnormplugin.so"
SOURCES = Path(__file__).parent / "src"
# No -march, as the instruction set is picked at run time. No -ffast-math, which would undo the
# rounding in power_of_two and lose NaNs.
_FLAGS = "-std=c11 -O3 -ffp-contract=fast -fno-math-errno -shared -fPIC -fvisibility=hidden"


class BuildError(Exception):
    pass


def build(target: Path = LIBRARY) -> None:
    """Compile with ``CC`` and ``CFLAGS``. A process that has the old library keeps it."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    given = [*shlex.split(os.environ.get("CFLAGS", "")), "-fno-fast-math"]
    sources = sorted(str(path) for path in SOURCES.rglob("*.c"))
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder) / target.name
            command = [*compiler, *_FLAGS.split(), *given, *sources, "-o", str(draft)]
            command += ["-pthread", "-lm"]
            subprocess.run(command, check=True, capture_output=True, text=True)
            draft.replace(target)
    except subprocess.CalledProcessError as error:
        raise BuildError(f"{compiler[0]} failed:\n{error.stderr}") from None
    except OSError as error:
        raise BuildError(f"{error}. It takes GCC or Clang, which CC can name") from None


def is_current() -> bool:
    newest = max(path.stat().st_mtime for path in SOURCES.rglob("*.[ch]"))
    return LIBRARY.exists() and LIBRARY.stat().st_mtime >= newest


def main() -> None:
    target = Path(sys.argv[1]) if sys.argv[1:] else LIBRARY
    try:
        build(target)
    except BuildError as error:
        sys.exit(f"Error: the kernels were not built: {error}")
    print(f"Built {target}")


if __name__ == "__main__":
    main()
