"""Keeps the hooks' results between processes. Whatever goes wrong here only costs time.

An entry is a folder, named by its key, with a manifest and any files. It is filled under another
name and then renamed, and never changes afterwards. Its folder's time is that of its last use.
"""

from __future__ import annotations

import contextlib
import gc
import marshal  # It is loaded already, which json is not.
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from normplugin.base.errors import NormpluginError
from normplugin.hooks.keys import checksum_of, content_in, content_of, key_of, stamp_of

FOLDER_VARIABLE, LIMIT_VARIABLE = "NORMPLUGIN_CACHE_DIR", "NORMPLUGIN_CACHE_MB"
_DEFAULT_MB = 4000
# Every store lists the entries, so a program that builds many small models must not pile them up.
_MOST_ENTRIES = 2000
_MANIFEST, _MARSHAL_VERSION = "manifest", 4
# The folder may hold other things too. Only these names are ever removed.
_OURS = r"[0-9a-f]{64}(\.\w+\.tmp)?"
_BLOCK_BYTES = 4096
_ABANDONED_SECONDS = 3600
# Smaller files are read on every start, which takes a millisecond or two.
_LARGE_BYTES = 1 << 20
# File times are coarse: a file this young could change again and keep its stamp.
YOUNG_SECONDS = 2

Facts: TypeAlias = dict[str, Any]


class Cache:
    def __init__(self) -> None:
        self.folder = _expanded(os.environ.get(FOLDER_VARIABLE) or _default_folder()).absolute()
        megabytes = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_MB)
        if not megabytes.isdecimal():
            raise NormpluginError(
                f"{LIMIT_VARIABLE} is {megabytes!r}; give whole megabytes, or 0 for no cache"
            )
        self.limit = int(megabytes) * 10**6

    def takes(self, size: int) -> bool:
        """Whether an entry of this size would be kept. None may push out all the others."""
        return self.limit > 0 and size <= self.limit // 2

    def find(self, key: str) -> Facts | None:
        """The facts of an entry, if all its files are as they were written."""
        if not self.limit or not os.path.lexists(entry := self.folder / key):
            return None
        try:
            facts, files = _read_manifest(entry)
            for name, (stamp, checksum) in files.items():
                is_untouched = stamp == _telling_stamp(entry / name)
                if not is_untouched and checksum != self.content(entry / name, checksum_of):
                    raise ValueError(name)
        except (OSError, ValueError):
            self.remove(key)
            return None
        with contextlib.suppress(OSError):
            os.utime(entry)
        return facts

    def store(self, key: str, facts: Facts, write: Callable[[Path], object] | None = None) -> bool:
        """``write`` fills the entry's folder. False means that there is no entry."""
        import shutil
        import tempfile

        if not self.limit:
            return False
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            staging = Path(tempfile.mkdtemp(".tmp", f"{key}.", self.folder))
            try:
                if write:
                    write(staging)
                if not self.takes(_size(staging)):
                    return False
                _seal(staging, key, facts)
                if write and os.name == "nt":
                    gc.collect()  # What was read back may still map a file, and pin its folder.
                staging.rename(self.folder / key)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        except OSError:
            return self.find(key) is not None  # Another process may have been faster.
        self._prune(spared=key)
        return True

    def content(self, path: Path, digest: Callable[[Path], str] = content_of) -> str:
        """A file's digest. That of a large file is remembered until its stamp changes."""
        if (stamp := _telling_stamp(path)) is None:
            return digest(path)
        if facts := self.find(key := key_of(digest.__name__, stamp)):
            return str(facts["content"])
        is_settled = time.time() - path.stat().st_ctime > YOUNG_SECONDS and _flush(path)
        content = digest(path)
        if is_settled and stamp == stamp_of(path):
            self.store(key, {"content": content})
        return content

    def remembered(self, key: str, find_out: Callable[[], Facts]) -> Facts:
        if (facts := self.find(key)) is None:
            self.store(key, facts := find_out())
        return facts

    def entries(self) -> list[tuple[float, str, int]]:
        """The time of last use, the key and the bytes of each entry, oldest first."""
        found = []
        for entry in self._ours():
            with contextlib.suppress(OSError):  # Another process may be removing it.
                found.append((entry.stat().st_mtime, entry.name, _size(entry)))
        return sorted(found)

    def peek(self, key: str) -> Facts:
        """An entry's facts, without checking its files or counting as a use."""
        try:
            return _read_manifest(self.folder / key)[0]
        except (OSError, ValueError):
            return {}

    def remove(self, key: str) -> None:
        import shutil

        shutil.rmtree(self.folder / key, ignore_errors=True)
        with contextlib.suppress(OSError):
            (self.folder / key).unlink()

    def clear(self) -> None:
        for entry in self._ours():
            self.remove(entry.name)

    def _ours(self) -> Iterator[Path]:
        with contextlib.suppress(OSError):
            yield from (path for path in self.folder.iterdir() if re.fullmatch(_OURS, path.name))

    def _prune(self, spared: str) -> None:
        entries = self.entries()
        total = sum(size for _, _, size in entries)
        for at, (used, key, size) in enumerate(entries):
            is_abandoned = time.time() - used > _ABANDONED_SECONDS
            is_full = total > self.limit or len(entries) - at > _MOST_ENTRIES
            if is_abandoned if key.endswith(".tmp") else is_full and key != spared:
                self.remove(key)
                total -= size


def _expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for a homeless user)


def _default_folder() -> Path:
    """Importing platformdirs for this would nearly double what a hook adds to a start."""
    home = _expanded("~")
    if sys.platform == "darwin":
        return home / "Library/Caches/normplugin"
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    if not (base := Path(os.environ.get(variable, ""))).is_absolute():
        base = home / ".cache" if home.is_absolute() else Path(os.devnull)
    return base / "normplugin"


def _telling_stamp(path: Path) -> list[int] | None:
    """The stamp of a file that is worth not reading. Windows keeps no time of the last change.

    A ctime in whole seconds may have been made up too: a squashfs image gives every file the time
    that its builder chose, so retrained weights in the next image can have the very same stamp.
    """
    status = path.stat()
    is_telling = os.name == "posix" and status.st_ctime_ns % 10**9
    return stamp_of(path) if is_telling and status.st_size > _LARGE_BYTES else None


def _flush(path: Path) -> bool:
    """Whether the next write through a memory map will change the file's times.

    Linux changes them when a clean page is first written, so the pages are cleaned here. Those of
    a file system in memory never are. Other systems promise nothing until the map is closed.
    """
    number, mounts = path.stat().st_dev, Path("/proc/self/mountinfo")
    in_memory = rf"(?m)^\d+ \d+ {os.major(number)}:{os.minor(number)} .* - (tmp|ram|hugetlb)fs "
    if mounts.exists() and re.search(in_memory, mounts.read_text(errors="replace")):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:  # It fails if nothing can write.
        os.fsync(file.fileno())
    return True


def _size(entry: Path) -> int:
    return _BLOCK_BYTES + sum(file.stat().st_size for file in entry.iterdir())


def _seal(staging: Path, key: str, facts: Facts) -> None:
    files = {}
    for file in staging.iterdir():
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
        file.chmod(0o600)
        files[file.name] = _telling_stamp(file) or [], checksum_of(file)
    data = marshal.dumps((facts, files), _MARSHAL_VERSION)
    (staging / _MANIFEST).write_bytes(_check(key, data) + data)
    (staging / _MANIFEST).chmod(0o600)


def _read_manifest(entry: Path) -> tuple[Facts, dict[str, tuple[list[int], str]]]:
    if os.name == "posix" and entry.lstat().st_uid != os.geteuid():
        raise ValueError("the entry is another user's")
    check, newline, data = (entry / _MANIFEST).read_bytes().partition(b"\n")
    if check + newline != _check(entry.name, data):
        raise ValueError("the manifest is damaged")
    facts, files = marshal.loads(data)
    return facts, files


def _check(key: str, data: bytes) -> bytes:
    return f"{key_of(key, content_in(data))}\n".encode()
