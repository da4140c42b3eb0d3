"""A hit gives the right model, and whatever is wrong with the cache only costs time."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx_ir as ir
import onnxruntime
import openvino as ov
import pytest

import ort_transforms
import ov_normplugin
from normplugin import InputFormat, Normalization, NormpluginError
from normplugin.hooks.cache import Cache
from normplugin.hooks.installation import Installation
from normplugin.hooks.keys import key_of
from tests.hooks.support import F32, FRAME, PLAIN, PROTO, matches, sibling, untouched
from tests.support.runtimes import ORT, OV
from tests.support.users import (
    FRAMES,
    IMAGENET,
    command,
    expected,
    hooked,
    image_model,
    normalizing,
    saved,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# So many filters make a file that is not read on every start.
LARGE = 10_000
KEYS = [key_of(at) for at in range(5)]
STARTS = {
    ORT: "import onnxruntime, ort_transforms; ort_transforms.register();"
    "model = onnxruntime.InferenceSession(sys.argv[1], onnxruntime.SessionOptions())",
    OV: "import openvino, ov_normplugin; ov_normplugin.register(); core = openvino.Core();"
    "model = core.compile_model(core.read_model(sys.argv[1]), 'CPU')",
}


@pytest.fixture
def path(tmp_path):
    return saved(PROTO, tmp_path / "m.onnx")


def start(runtime, *paths, then=""):
    """New processes, all at once."""
    script = f"import sys; {STARTS[runtime]}; {then}"
    python = [sys.executable, "-Werror::RuntimeWarning", "-c", script]
    processes = [subprocess.Popen([*python, path]) for path in paths]
    assert not any([process.wait() for process in processes])  # noqa: C419 (all must end)


def overwrite(path, data):
    """In place, and with the old time, as an archive tool may."""
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_concurrent_starts_fill_it_and_a_hit_imports_no_rules(runtime, path, cache_folder):
    plain = path.with_name("plain.onnx")
    ORT.verbs.optimize(path).save(plain)
    start(runtime, path, path, plain)
    # Windows removes no folder while another start lists it, so an empty one may stay for now.
    assert not list(cache_folder.glob("*.tmp/*" if os.name == "nt" else "*.tmp"))
    heavy = {"onnx", "onnx_ir", "normplugin.graph"}
    start(runtime, path, plain, then=f"assert not {heavy} & set(sys.modules)")


def test_a_hit_is_by_content_and_warns_again(runtime, tmp_path, rewrites):
    first = saved(image_model(normalizing), tmp_path / "m.onnx")
    for path in (first, first, shutil.copy(first, tmp_path / "copy.onnx")):
        with pytest.warns(RuntimeWarning, match="already starts with a normalization"):
            hooked(runtime, path, normalization=IMAGENET)
    assert len(rewrites) == 1


@pytest.fixture
def later(monkeypatch):
    """Files that were just written look a minute old. A new write gets another time even so."""
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 60)
    return lambda: time.sleep(0.02)


@pytest.mark.parametrize("width", [16, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("form", ["one file", "data file", "xml"])
def test_an_edit_that_keeps_size_and_time_is_seen(runtime, tmp_path, later, form, width):
    def save(proto, folder):
        folder.mkdir()
        if form == "xml" and runtime is OV:
            ov.save_model(OV.load(proto), folder / "m.xml", compress_to_fp16=False)
            return folder / "m.xml", folder / "m.bin"
        data = None if form == "one file" else "weights"
        return saved(proto, folder / "m.onnx", data), folder / (data or "m.onnx")

    first, second = image_model(width=width), sibling(width)
    (path, weights), (_, others) = save(first, tmp_path / "a"), save(second, tmp_path / "b")
    later()
    assert matches(hooked(runtime, path), PLAIN, expected(first, PLAIN))
    overwrite(weights, others.read_bytes())
    assert matches(hooked(runtime, path), PLAIN, expected(second, PLAIN))


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS dates such a write when the map closes")
@pytest.mark.parametrize("parent", [None, "/dev/shm"], ids=["on disk", "in memory"])
def test_an_edit_through_an_open_memory_map_is_seen(runtime, later, parent):
    if parent and not (os.name == "posix" and os.access(parent, os.W_OK)):
        pytest.skip("there is no file system in memory")
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        path = saved(image_model(width=LARGE), Path(folder, "m.onnx"))
        mapped = np.memmap(path, mode="r+")
        for proto in (sibling(LARGE), image_model(width=LARGE)):
            mapped[:] = np.frombuffer(proto.SerializeToString(), np.uint8)
            later()
            assert matches(hooked(runtime, path), PLAIN, expected(proto, PLAIN))
        del mapped


@pytest.mark.parametrize("value", ["x" * 300, "x" * 20_000, "notes.txt"], ids=len)
def test_metadata_name_no_file(runtime, tmp_path, rewrites, value):
    proto = image_model()
    for holder in (proto, proto.graph, proto.graph.node[0], proto.graph.initializer[0]):
        holder.metadata_props.add(key="location", value=value)
    path = saved(proto, tmp_path / "m.onnx")
    for text in "ab":
        (tmp_path / "notes.txt").write_text(text, encoding="utf-8")
        assert matches(hooked(runtime, path, normalization=IMAGENET, input_format=FRAMES), FRAME)
    assert len(rewrites) == 1


def test_code_in_a_zip_counts(path, tmp_path, cache_folder):
    root, archive = Path(ort_transforms.__file__).parents[1], tmp_path / "code.zip"
    script = f"import sys; sys.path.insert(0, sys.argv[2]); {STARTS[ORT]}"
    for edit in ("", "# edited"):
        with zipfile.PyZipFile(archive, "w") as code:
            for package in ("normplugin", "ort_transforms"):
                code.writepy(root / package)
            code.writestr("normplugin/rules/more.py", edit)
        subprocess.run([sys.executable, "-Werror", "-c", script, path, archive], check=True)
    assert len(list(cache_folder.glob("*/*.onnx"))) == 2


def test_an_image_with_fixed_times_is_read(runtime, tmp_path, monkeypatch):
    """Two builds of a squashfs image can give different weights the same inode, size and times."""
    real = Path.stat

    def as_in_an_image(path, **keywords):
        status = real(path, **keywords)
        if path.name != "m.onnx":
            return status
        times = {"st_ctime": 1.0, "st_mtime_ns": 10**9, "st_ctime_ns": 10**9}
        return os.stat_result(tuple(status), times)

    monkeypatch.setattr(Path, "stat", as_in_an_image)
    for proto in (image_model(width=LARGE), sibling(LARGE)):
        path = saved(proto, tmp_path / "m.onnx")
        assert matches(hooked(runtime, path), PLAIN, expected(proto, PLAIN))


def test_equal_graphs_keep_their_own_data_files(runtime, tmp_path):
    """An entry may refer to weights where they are, and the first model's are gone."""
    proto = image_model(untouched)
    for name in "ab":
        (tmp_path / name).mkdir()
        path = saved(proto, tmp_path / name / "m.onnx", "weights")
        assert matches(hooked(runtime, path), PLAIN, expected(proto, PLAIN))
        shutil.rmtree(tmp_path / name)


def test_models_in_memory_are_told_by_their_weights(runtime, rewrites):
    for proto in (PROTO, sibling()) * 2:
        model = proto.SerializeToString() if runtime is ORT else OV.load(proto)
        assert matches(hooked(runtime, model), PLAIN, expected(proto, PLAIN))
    assert len(rewrites) == 2


def test_a_model_edited_after_reading_is_compiled_as_edited(path):
    core = ov.Core()
    with ov_normplugin.register(core):
        for factor in (1, 0, 1):
            model = core.read_model(path)
            for node in model.get_ops():
                if node.get_type_name() == "Constant" and node.data.dtype == np.float32:
                    node.get_tensor_view().data[...] *= factor
            assert core.compile_model(model, "CPU", F32)(PLAIN)[0].any() == factor


def test_every_argument_counts(runtime, path, rewrites):
    arguments = [
        {},
        {"move_to_preprocess": True},
        {"freeze_weights": True},
        {"normalization": Normalization(0, 2)},
        {"normalization": Normalization(0, 2 + 1e-6)},
        {"normalization": {"image": IMAGENET}, "input_format": FRAMES},
        {"normalization": {"image": IMAGENET}, "input_format": InputFormat("u8", "nhwc", "rgb")},
        {"normalization": IMAGENET, "input_format": FRAMES, "geometry": "stretch"},
        {"normalization": IMAGENET, "input_format": FRAMES, "geometry": "crop"},
    ]
    for given in arguments * 2:
        model = hooked(runtime, path, **given)
    assert len(rewrites) == len(arguments)
    assert matches(model, np.pad(FRAME, [(0, 0), (0, 0), (3, 3), (0, 0)]))


def test_versions_and_the_processor_count(runtime, path, tmp_path, rewrites, monkeypatch):
    module, features = onnxruntime if runtime is ORT else ov, np._core._multiarray_umath
    (tmp_path / "numpy-9999.dist-info").mkdir()
    changes = [
        lambda: None,
        lambda: monkeypatch.setattr(module, "__version__", "9999.0"),
        lambda: monkeypatch.setitem(features.__cpu_features__, "ANOTHER", True),
        lambda: monkeypatch.setattr(module, "__path__", [str(tmp_path / "x"), *module.__path__]),
    ]
    for change in changes:
        change()
        assert matches(hooked(runtime, path))
        assert matches(hooked(runtime, path))
    assert len(rewrites) == len(changes)


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps no time of the last change")
def test_code_counts_by_its_content(tmp_path, monkeypatch, later):
    """Also where it keeps its size and time, and wherever it lies."""
    keys = []
    for name, text in (("a", b"1"), ("a", b"1"), ("a", b"2"), ("b", b"2")):
        (folder := tmp_path / name / "inner").mkdir(parents=True, exist_ok=True)
        (folder / "rule.py").touch()
        overwrite(folder / "rule.py", text)
        later()
        monkeypatch.setitem(sys.modules, "adapter", SimpleNamespace(__path__=[str(folder.parent)]))
        keys.append((installation := Installation("adapter", onnxruntime)).key(Cache()))
        assert installation.is_current()
    assert keys[0] == keys[1] != keys[2] == keys[3]
    (folder / "rule.py").write_bytes(b"33")
    assert not installation.is_current()


@pytest.mark.skipif(not hasattr(ir.SymbolicDim, "evaluate"), reason="this onnx-ir needs no sympy")
def test_a_first_start_imports_no_more_than_it_needs_and_leaves_sympy_working(path):
    then = (
        "assert not {'sympy', 'normplugin.readers'} & set(sys.modules); import onnx_ir;"
        "twice = onnx_ir.SymbolicDim('n') * 2; assert twice.evaluate({'n': 4}) == 8;"
        "import sympy; assert sympy.__file__"
    )
    start(ORT, path, then=then)


def test_options_that_shape_the_graph_are_obeyed_after_a_hit(tmp_path):
    path = saved(image_model(declared=["n", 3, 8, 10]), tmp_path / "m.onnx")
    for size in (None, 2, 3, None):
        options = onnxruntime.SessionOptions()
        if size:
            options.add_free_dimension_override_by_name("n", size)
        (image,) = ort_transforms.InferenceSession(path, options).get_inputs()
        assert image.shape[0] == (size or "n")
    values = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros((16, 3, 3, 3), np.float32))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_initializer(PROTO.graph.initializer[0].name, values)
    want = onnxruntime.InferenceSession(path, options).run(None, {"image": PLAIN})
    assert matches(ort_transforms.InferenceSession(path, options), PLAIN, want)


def test_a_hit_shows_the_models_ports_and_metadata(tmp_path, rewrites):
    proto, alphabet = image_model(declared=["n", 3, "h", "w"]), "a\n<\n \n\u3000\n\t&\r\n"
    proto.metadata_props.add(key="alphabet", value=alphabet)
    proto.doc_string, proto.model_version = "About it", 7
    path = saved(proto, tmp_path / "m.onnx")

    def shown(session):
        meta, ports = session.get_modelmeta(), session.get_inputs() + session.get_outputs()
        texts = meta.producer_name, meta.graph_name, meta.description, meta.version
        return texts, meta.custom_metadata_map, [(p.name, p.type, p.shape) for p in ports]

    with ov_normplugin.register(core := ov.Core()):
        for _ in range(2):
            assert shown(hooked(ORT, path)) == shown(onnxruntime.InferenceSession(path))
            assert core.read_model(path).get_rt_info()["framework"]["alphabet"].value == alphabet
    assert len(rewrites) == 2


def test_a_cores_extensions_are_not_cached_by_file(tmp_path):
    proto = image_model(lambda net, x: net.op("Mystery", x))
    path = saved(proto, tmp_path / "m.onnx")
    for operator, x in ((ov.opset13.negative, -PLAIN), (ov.opset13.absolute, abs(PLAIN))):
        core = ov.Core()
        convert = lambda node, operator=operator: operator(node.get_input(0)).outputs()  # noqa: E731
        core.add_extension(ov.frontend.ConversionExtension("Mystery", convert))
        with ov_normplugin.register(core):
            compiled = core.compile_model(path, "CPU", F32)
        assert matches(compiled, PLAIN, expected(PROTO, x))


DAMAGES = {
    "emptied": lambda file: file.write_bytes(b""),
    "altered": lambda file: overwrite(file, bytes(b ^ 1 for b in file.read_bytes())),
    "removed": lambda file: file.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_any_damaged_file_is_made_again(runtime, path, cache_folder, rewrites, damage):
    def load():
        assert matches(hooked(runtime, path, normalization=IMAGENET, input_format=FRAMES), FRAME)

    load()
    files = sorted(cache_folder.glob("*/*"))
    assert len(files) >= 4
    for file in files:
        DAMAGES[damage](file)
        load()
    before = len(rewrites)
    load()
    assert len(rewrites) == before > 2


def test_an_entry_that_goes_between_lookup_and_load(runtime, path, monkeypatch):
    hooked(runtime, path, normalization=IMAGENET, input_format=FRAMES)
    find, removed = Cache.find, []

    def find_then_remove(cache, key):
        if "changed" in (facts := find(cache, key) or {}) and not removed:
            removed.append(cache.remove(key))
        return facts or None

    monkeypatch.setattr(Cache, "find", find_then_remove)
    assert matches(hooked(runtime, path, normalization=IMAGENET, input_format=FRAMES), FRAME)
    assert removed


@pytest.mark.parametrize("why", ["off", "unwritable", "too small"])
def test_loads_without_a_cache(runtime, path, cache_folder, rewrites, monkeypatch, why):
    if why == "unwritable":
        monkeypatch.setenv("NORMPLUGIN_CACHE_DIR", str(path / "below a file"))
    else:
        monkeypatch.setenv("NORMPLUGIN_CACHE_MB", "0" if why == "off" else "1")
    proto = image_model(width=6000)
    for _ in range(2):
        assert matches(hooked(runtime, saved(proto, path)), PLAIN, expected(proto, PLAIN))
    assert len(rewrites) == 2
    assert cache_folder.exists() == (why == "too small")


def test_a_limit_that_is_no_number_is_named(runtime, path, monkeypatch):
    monkeypatch.setenv("NORMPLUGIN_CACHE_MB", "2GB")
    with pytest.warns(RuntimeWarning, match="NORMPLUGIN_CACHE_MB is '2GB'"):
        assert matches(hooked(runtime, path))
    with pytest.raises(NormpluginError, match="whole megabytes"):
        hooked(runtime, path, normalization=IMAGENET)


@pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")
def test_entries_are_private(runtime, path, cache_folder, rewrites, monkeypatch):
    hooked(runtime, path)
    for each in (cache_folder, *cache_folder.rglob("*")):
        assert not stat.S_IMODE(each.stat().st_mode) & 0o077, each
    monkeypatch.setattr(os, "geteuid", lambda user=os.geteuid(): user + 1)  # noqa: B008
    assert matches(hooked(runtime, path))
    assert len(rewrites) == 2


def test_the_longest_unused_goes_first(cache_folder, monkeypatch):
    monkeypatch.setenv("NORMPLUGIN_CACHE_MB", "1")
    cache = Cache()
    for at, key in enumerate(KEYS):
        assert cache.store(key, {"at": at}, lambda to: (to / "data").write_bytes(bytes(300_000)))
        os.utime(cache_folder / key, (at, at))
        assert cache.find(KEYS[0])
    assert {key for _, key, _ in cache.entries()} == {KEYS[0], *KEYS[3:]}


def test_no_more_than_2000_entries_stay(cache_folder):
    for at in range(2000):
        (entry := cache_folder / key_of("old", at)).mkdir(parents=True)
        os.utime(entry, (at, at))
    assert Cache().store(KEYS[0], {})
    left = {key for _, key, _ in Cache().entries()}
    assert len(left) == 2000 and KEYS[0] in left and key_of("old", 0) not in left


def test_what_a_killed_writer_left_is_removed_later(cache_folder):
    old, young = (cache_folder / f"{key}.x.tmp" for key in KEYS[:2])
    for folder in (old, young):
        folder.mkdir(parents=True)
    os.utime(old, (0, 0))
    Cache().store(KEYS[2], {})
    assert (old.exists(), young.exists()) == (False, True)


def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path))
    monkeypatch.setenv("NORMPLUGIN_CACHE_DIR", "~/own")
    assert Cache().folder == tmp_path / "own"
    monkeypatch.delenv("NORMPLUGIN_CACHE_DIR")
    for base, folder in ((str(tmp_path / "xdg"), "xdg"), ("relative", ".cache"), ("", ".cache")):
        monkeypatch.setenv("XDG_CACHE_HOME", base)
        assert Cache().folder == tmp_path / folder / "normplugin"


def test_the_command_shows_and_clears_only_what_is_ours(runtime, tmp_path, cache_folder):
    assert "0.0 of 4000 MB" in command("cache").out
    hooked(runtime, saved(PROTO, tmp_path / "red\x9b31m.onnx"))  # Windows allows this escape.
    (other := cache_folder / "notes.txt").write_text("mine")
    shown = command("cache").out
    assert "red\\x9b31m.onnx on O" in shown
    assert "optimized for the CPU (1 change)" in shown
    assert "Cleared" in command("cache", "--clear").out
    assert list(cache_folder.iterdir()) == [other]
