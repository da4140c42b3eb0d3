"""Writing as Windows demands it, permissions, and several writers to one target."""

import errno
import gc
import os
import stat
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from normplugin import NormpluginError
from normplugin.base import files
from tests.base.test_files import FRAME, PLAIN, PROTO, WANT, in_hub_layout, pair
from tests.support.runtimes import error
from tests.support.users import BAKE_FRAMES, FRAMES, IMAGENET, command, contents, saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def held():
    """The files that this process and its children have mapped or open."""
    tasks = Path("/proc/self/task").glob("*/children")
    found = set()
    for process in ["self", *(child for task in tasks for child in task.read_text().split())]:
        with suppress(OSError):
            lines = Path(f"/proc/{process}/maps").read_text().splitlines()
            found |= {Path(line.split(None, 5)[-1]) for line in lines}
        for handle in Path(f"/proc/{process}/fd").glob("*"):
            with suppress(OSError):
                found.add(handle.readlink())
    return found


@pytest.fixture
def as_on_windows(monkeypatch):
    """No file in use is written, replaced, or renamed even with its folder. Gives the renames."""
    renames = []

    def replace(old, new, real=os.replace):
        if held() & {Path(old), Path(new), *Path(old).glob("*")} - {*filter(Path.is_dir, held())}:
            raise PermissionError(errno.EACCES, "Access is denied")
        renames.append(new)
        real(old, new)

    def open_(path, mode="r", *rest, real=Path.open, **named):
        if "+" in mode and path in held():
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, mode, *rest, **named)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(Path, "open", open_)
    gc.disable()
    yield renames
    gc.enable()


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("verb", [("optimize",), ("bake", *BAKE_FRAMES), ("extract",)])
def test_commands_release_their_maps(runtime, tmp_path, as_on_windows, verb, in_place):
    source, _ = pair(runtime, tmp_path)
    out = source if in_place else source.with_stem("out")
    as_on_windows.clear()
    command(*verb, source, "-o", out)
    assert out in as_on_windows
    assert error(WANT, runtime.run(str(out), {"image": FRAME if verb[1:] else PLAIN})) < 1e-5


def test_a_result_outlives_its_source(runtime, tmp_path, as_on_windows):
    source, _ = pair(runtime, tmp_path)
    result = runtime.verbs.bake(source, IMAGENET, FRAMES)
    assert runtime.verbs.verify(source, result).ok
    for path in (source, source, other := source.with_stem("other")):
        result.save(path)
    for model in (result.model, str(source), str(other)):
        assert error(WANT, runtime.run(model, {"image": FRAME})) < 1e-5


def test_weights_in_use_elsewhere_change_nothing(runtime, tmp_path, as_on_windows):
    source, weights = pair(runtime, tmp_path)
    result, before = runtime.verbs.bake(source, IMAGENET, FRAMES), contents(tmp_path)
    with weights.open("rb"), pytest.raises(NormpluginError, match="close any program"):
        result.save(source)
    assert contents(tmp_path) == before
    result.save(source)
    assert error(WANT, runtime.run(str(source), {"image": FRAME})) < 1e-5


def test_a_graph_in_use_elsewhere_waits(runtime, tmp_path, as_on_windows):
    source, _ = pair(runtime, tmp_path)
    result = runtime.verbs.bake(source, IMAGENET, FRAMES)
    with source.open("rb"), pytest.raises(NormpluginError, match=r"denied.*move the files in"):
        result.save(source)
    Path(f"{source}.pending", source.name).replace(source)
    assert error(WANT, runtime.run(str(source), {"image": FRAME})) < 1e-5


@pytest.mark.parametrize("mask", [0o002, 0o022, 0o077])
@pytest.mark.parametrize("layout", ["one file", "two files", "over links"])
def test_permissions_are_those_of_a_new_file(runtime, tmp_path, monkeypatch, mask, layout):
    sources = (
        pair(runtime, tmp_path) if layout != "one file" else [saved(PROTO, tmp_path / "m.onnx")]
    )
    for file in sources:
        file.chmod(0o400)
    source = in_hub_layout(tmp_path, *sources) if layout == "over links" else sources[0]
    out = source if layout == "over links" else tmp_path / f"out{runtime.suffix}"
    result, folders = runtime.verbs.optimize(source), []

    def replace(old, new, real=os.replace):
        folders.append(stat.S_IMODE(Path(old).parent.stat().st_mode))
        real(old, new)

    monkeypatch.setattr(os, "replace", replace)
    former = os.umask(mask)
    try:
        result.save(out)
    finally:
        os.umask(former)
    written = out.parent.glob(f"{out.stem}.*")
    assert {stat.S_IMODE(file.stat().st_mode) for file in written} == {0o666 & ~mask}
    # On Windows, files take their permissions from the folder in which they are made.
    assert folders[-1] == 0o777 & ~mask


def write(path, text):
    with files.staged(path, None, list) as place:
        for file in (place, place.with_suffix(".bin")):
            file.write_text(text)


def speed_the_clock(monkeypatch, factor):
    monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() * factor)


@pytest.mark.parametrize("survived", [1, 2])
def test_a_live_writer_is_not_called_interrupted(tmp_path, monkeypatch, survived):
    path, stalled, resume = tmp_path / "m.xml", threading.Event(), threading.Event()
    renames = iter(range(3))

    def replace(*paths, real=os.replace):
        if threading.current_thread() is not threading.main_thread() and next(renames) == survived:
            stalled.set()
            resume.wait(30)
        real(*paths)

    monkeypatch.setattr(os, "replace", replace)
    speed_the_clock(monkeypatch, 20)
    with ThreadPoolExecutor() as pool:
        with (
            pytest.raises(NormpluginError, match="another program is writing"),
            files.staged(path, None, list) as place,
        ):
            place.touch()
            place.with_suffix(".bin").touch()
            first = pool.submit(write, path, "first")
            assert stalled.wait(30)
        with pytest.raises(NormpluginError, match="another program is writing"):
            files.check_not_interrupted(path)
        resume.set()
        first.result()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"] * 2


def test_racing_writers_leave_one_whole_model(tmp_path, monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: None)
    speed_the_clock(monkeypatch, 1 / 15)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(25):
            list(pool.map(write, [tmp_path / "m.xml"] * 4, "abcd"))
            first, second = (file.read_text() for file in tmp_path.iterdir())
            assert first == second


def test_something_else_under_the_waiting_name_is_kept(tmp_path, monkeypatch):
    speed_the_clock(monkeypatch, 1000)
    (tmp_path / "m.xml.pending").write_text("notes")
    with pytest.raises(NormpluginError, match="in the way"):
        write(tmp_path / "m.xml", "model")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["notes"]
