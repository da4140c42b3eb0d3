"""Writes a model so that its path always holds the old one or the whole new one."""

from __future__ import annotations

import errno
import gc
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from normplugin.base import guard
from normplugin.base.errors import NormpluginError

# How long another writer may take over its two renames, in seconds.
_PATIENCE = 2.0
_REMEDIES = {
    errno.EACCES: "check its permissions, close any program or model that has it open, "
    "or choose another path",
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None), "free space or choose another path"
    ),
}


def _pending(path: Path) -> Path:
    return path.with_name(f"{path.name}.pending")


def check_not_interrupted(path: Path) -> None:
    """Wait for a writer that is between its two files, and refuse the model if it died there."""
    deadline, unclaimed = time.monotonic() + _PATIENCE, 0
    while path.name and os.access(_pending(path) / path.name, os.F_OK):
        is_claimed = _is_claimed(_pending(path))
        # One look may fall just between two writers.
        unclaimed = unclaimed + 1 if is_claimed is False else 0
        if unclaimed > 2 or time.monotonic() > deadline:
            raise _busy(path) if is_claimed else _interrupted(path)
        time.sleep(0.01)


def _busy(path: Path) -> NormpluginError:
    return NormpluginError(f"another program is writing {path}; try again when it has finished")


def _interrupted(path: Path, cause: str = "") -> NormpluginError:
    return NormpluginError(
        f"writing {path} was interrupted between its two files{cause}, and nothing is lost. "
        f"To finish, move the files in {_pending(path)} into {path.parent}"
    )


def check_writable(path: Path) -> None:
    check_not_interrupted(path)
    if path.is_dir() or not path.parent.is_dir():
        problem = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise NormpluginError(f"cannot write {path}: {problem}; choose another path")


@contextmanager
def staged(path: Path, source: Path | None, weights: Callable[[], list[Path]]) -> Iterator[Path]:
    """Give a place to write ``path`` and its weights. They move in if the block succeeds.

    ``source`` is the model that was read, and ``weights`` lists its other files.
    """
    check_writable(path)
    # On Windows, files born in a folder of ``tempfile`` stay private to their owner when they move.
    files = path.with_name(f".normplugin-{os.urandom(8).hex()}.tmp")
    guard.watch("folder", files)
    try:
        files.mkdir()
        yield files / path.name
        for file in files.iterdir():
            _check_replaceable(path.with_name(file.name), path, source, weights)
        _move_in(files, path)
    except OSError as error:
        remedy = _REMEDIES.get(error.errno, "choose another path")
        raise NormpluginError(
            f"cannot write {path}: {error.strerror or error}; {remedy}"
        ) from error
    finally:
        if files.exists() and any(files.iterdir()):
            _unmap()
        shutil.rmtree(files, ignore_errors=True)


def _unmap() -> None:
    """Windows lets nobody write, rename or remove mapped weights, and dropped graphs are cycles."""
    gc.collect()


def is_source(path: Path, source: Path | None) -> bool:
    return source is not None and _entry(path) in (_entry(source), source.resolve())


def _check_replaceable(
    old: Path, path: Path, source: Path | None, weights: Callable[[], list[Path]]
) -> None:
    if old.is_dir():
        raise NormpluginError(f"cannot write {old}: it is a folder; choose another name")
    needed = weights() if old.exists() and not is_source(path, source) else []
    if any(_entry(old) in (_entry(file), file.resolve()) for file in needed):
        raise NormpluginError(
            f"writing {path} would replace {old.name}, which holds the source's weights; "
            "choose another name"
        )


def _entry(path: Path) -> Path:
    """What a rename replaces: a link itself, not its target."""
    return path.parent.resolve() / path.name


def _move_in(files: Path, path: Path) -> None:
    names = sorted((file.name for file in files.iterdir()), key=lambda name: name == path.name)
    if len(names) > 1:
        _unmap()
    for name in names:
        with (files / name).open("rb+") as stream:
            os.fsync(stream.fileno())
        # A link's target, such as a private blob of a cache, is not the file that is replaced.
        if (old := path.with_name(name)).is_file() and not old.is_symlink():
            shutil.copymode(old, files / name)
    if len(names) == 1:
        (files / path.name).replace(path)
        return
    # Two renames are not one step, so both files wait under a name that the next command knows.
    with _claimed(files):
        pending = _take_turn(files, path)
        for name in names:
            try:
                (pending / name).replace(path.with_name(name))
            except OSError as error:
                if name != names[0]:
                    raise _interrupted(path, f" ({error.strerror})") from error
                pending.replace(files)
                raise
        with suppress(OSError):  # The next writer may have taken the empty folder's place.
            pending.rmdir()


def _take_turn(files: Path, path: Path) -> Path:
    """A folder cannot replace one that holds files, so only one writer at a time gets the name."""
    pending, deadline = _pending(path), time.monotonic() + _PATIENCE
    while True:
        with suppress(OSError):
            pending.rmdir()
        try:
            return files.replace(pending)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY) and not pending.exists():
                raise
            check_not_interrupted(path)
            if time.monotonic() > deadline:
                raise NormpluginError(
                    f"cannot write {path}: {pending} is in the way; move it or choose another name"
                ) from error
            time.sleep(0.01)


@contextmanager
def _claimed(folder: Path, shared: bool = False) -> Iterator[bool | None]:
    """Lock a folder, under any later name, until the block or the process ends.

    Gives whether that succeeded, or None where folders have no locks. A library's lock would be
    a file, which stays beside the model and does not follow the folder's rename.
    """
    with ExitStack() as stack:
        is_ours = None
        if sys.platform != "win32":
            import fcntl

            try:
                stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
                fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                is_ours = True
            except OSError as error:
                is_ours = False if isinstance(error, BlockingIOError) else None
        yield is_ours


def _is_claimed(folder: Path) -> bool | None:
    with _claimed(folder, shared=True) as is_free:
        return None if is_free is None else not is_free
