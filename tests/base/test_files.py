"""External data, interrupted writes and damaged models."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import ort_transforms.document
import ov_normplugin.write
from normplugin import NormpluginError
from tests.support.grids import EXHAUSTIVE
from tests.support.runtimes import ORT, OV, error
from tests.support.systems import link
from tests.support.users import (
    BAKE_FRAMES,
    FRAMES,
    IMAGENET,
    command,
    contents,
    expected,
    hooked,
    image_model,
    normalized,
    pixels,
    refused,
    saved,
)
from tests.support.versions import skip_before

PROTO = image_model(lambda net, x: net.conv(net.op("Relu", net.conv(x, 99, 3, 1, 1)), 3, 99, 1, 1))
FRAME = pixels()
PLAIN = normalized(FRAME).astype(np.float32)
WANT = expected(PROTO, PLAIN)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")


def in_hub_layout(folder, *files):
    """As in the Hugging Face cache: each file is a link to a blob that is named by a hash."""
    (folder / "blobs").mkdir()
    (snapshot := folder / "snapshots" / "main").mkdir(parents=True)
    for at, file in enumerate(files):
        file.rename(folder / "blobs" / f"{at:040}")
        link(snapshot / file.name, f"../../blobs/{at:040}")
    return snapshot / files[0].name


def pair(runtime, folder):
    """A model in two files."""
    path = saved(PROTO, folder / "m.onnx", "m.onnx.data")
    if runtime is OV:
        ov_normplugin.lower(OV.load(PROTO)).save(path := folder / "m.xml")
    return path, folder / ("m.bin" if runtime is OV else "m.onnx.data")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("layout", ["beside", "subfolder", "hub", "hub, own format", "spilled"])
def test_external_data(runtime, tmp_path, layout, monkeypatch):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    data = "sub/weights" if layout == "subfolder" else "weights"
    source = saved(PROTO, tmp_path / "in" / "first.onnx", data)
    if layout == "hub":
        source = in_hub_layout(tmp_path / "in", source, source.with_name(data))
    elif layout == "hub, own format":
        source = in_hub_layout(tmp_path / "in", *pair(runtime, tmp_path / "in"))
    elif layout == "spilled":
        monkeypatch.setattr(ort_transforms.document, "IN_MEMORY_LIMIT", 0)
        monkeypatch.setattr(ov_normplugin.write, "IN_MEMORY_LIMIT", 0)
    before, out = contents(tmp_path / "in"), tmp_path / f"out{runtime.suffix}"
    assert "Outputs match" in command("bake", source, "-o", out, *BAKE_FRAMES).out
    command("inspect", source)
    assert error(WANT, runtime.run(str(out), {"image": FRAME})) < 1e-5
    assert error(WANT, runtime.run(runtime.verbs.optimize(source).model, {"image": PLAIN})) < 1e-5
    for x, arguments in ((PLAIN, {}), (FRAME, {"normalization": IMAGENET, "input_format": FRAMES})):
        model = hooked(runtime, source, **arguments)
        assert (
            error(WANT, model.run(None, {"image": x}) if runtime is ORT else [model(x)[0]]) < 1e-5
        )
    assert contents(tmp_path / "in") == before


@pytest.mark.parametrize("location", ["../weights", "absolute", "link", "sub/../../weights"])
def test_data_outside_the_folder_is_refused(runtime, tmp_path, location):
    proto = onnx.load(saved(PROTO, tmp_path / "m.onnx", "weights"), load_external_data=False)
    (tmp_path / "in" / "sub").mkdir(parents=True)
    if location == "link":
        link(tmp_path / "in" / "link", tmp_path / "weights")
    for entry in (entry for tensor in proto.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = str(tmp_path / "weights") if location == "absolute" else location
    (source := tmp_path / "in" / "m.onnx").write_bytes(proto.SerializeToString())
    out = tmp_path / f"out{runtime.suffix}"
    assert "outside" in refused(tmp_path, "optimize", source, "-o", out, "--no-verify")
    if runtime is OV:
        skip_before("openvino", "2026.2", "reads such data itself, before the hook sees the model")
    with pytest.raises((NormpluginError, RuntimeError)):
        hooked(runtime, source, normalization=IMAGENET)


def test_writing_over_the_source(runtime, tmp_path):
    source, _ = pair(runtime, tmp_path)
    source.chmod(0o640)
    before = set(tmp_path.iterdir()), source.stat().st_mode
    command("bake", source, "-o", source, *BAKE_FRAMES)
    result = runtime.verbs.extract(source)
    result.save(source)
    result.save(source)
    assert error(WANT, runtime.run(str(source), {"image": PLAIN})) < 1e-5
    assert (set(tmp_path.iterdir()), source.stat().st_mode) == before


def test_the_sources_weights_are_never_replaced(runtime, tmp_path):
    source = saved(PROTO, tmp_path / "m.onnx", "out.bin" if runtime is OV else "out.onnx.data")
    out, before = tmp_path / f"out{runtime.suffix}", contents(tmp_path)
    assert "source's weights" in refused(tmp_path, "optimize", source, "-o", out)
    with pytest.raises(NormpluginError, match="source's weights"):
        runtime.verbs.optimize(source).save(out)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "words"),
    [("m.onnx/out.onnx", "be created"), ("out.txt", ".onnx or .xml"), ("folder.xml", "a folder")],
)
def test_bad_output_path(tmp_path, name, words):
    (tmp_path / "folder.bin").mkdir()
    source = saved(PROTO, tmp_path / "m.onnx")
    assert words in refused(tmp_path, "optimize", source, "-o", tmp_path / name)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("survived", range(5))
def test_a_kill_at_any_rename_loses_nothing(runtime, tmp_path, monkeypatch, survived):
    source, _ = pair(runtime, tmp_path)
    result, left = runtime.verbs.bake(source, IMAGENET, FRAMES), iter(range(survived))

    def replace(*paths, real=os.replace):
        if next(left, None) is None:
            raise Killed
        real(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        patch.setattr("shutil.rmtree", lambda *_, **__: None)
        try:
            result.save(source)
        except Killed:
            patch.undo()
    if waiting := list(Path(f"{source}.pending").glob("*")):
        assert "move the files in" in refused(tmp_path, "inspect", source)
        with pytest.raises(NormpluginError, match="move the files in"):
            hooked(runtime, source)
        for file in waiting:
            file.replace(tmp_path / file.name)
    baked = runtime.verbs.inspect(source).inputs["image"]["record"]
    assert error(WANT, runtime.run(str(source), {"image": FRAME if baked else PLAIN})) < 1e-5
    del result  # It may map the source, which Windows would then not replace.
    command("optimize", source, "-o", source, "--no-verify")


@on_linux
@pytest.mark.parametrize("room", [0, 500, 3000, 5000])
def test_a_full_disk_changes_nothing(runtime, tmp_path, room):
    import resource

    source, _ = pair(runtime, tmp_path)
    result, before = runtime.verbs.optimize(source), contents(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(NormpluginError, match="free space"):
            result.save(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"<!DOCTYPE html><html>Not found</html>", "HTML"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (lambda data: None, "does not exist"),
    ],
    ids=["empty", "truncated", "html", "lfs", "missing"],
)
@pytest.mark.parametrize("which", [0, 1], ids=["graph", "weights"])
def test_failed_downloads(runtime, tmp_path, damage, words, which):
    files = pair(runtime, tmp_path)
    data = damage(files[which].read_bytes())
    files[which].unlink() if data is None else files[which].write_bytes(data)
    for suffix in {runtime.suffix, ".xml"}:
        message = refused(tmp_path, "optimize", files[0], "-o", tmp_path / f"out{suffix}")
        assert words in message.replace(str(tmp_path), "")
        assert files[which].name in message


def cyclic(runtime, folder):
    proto = image_model(lambda net, x: net.op("Add", x, x))
    if runtime is ORT:
        proto.graph.node[0].input[1] = proto.graph.output[0].name
        return saved(proto, folder / "m.onnx")
    ov_normplugin.lower(OV.load(proto)).save(path := folder / "m.xml")
    tree = ElementTree.parse(path)
    last = tree.find(".//layer[@type='ReLU']").get("id")
    tree.find(".//edge[@from-layer='0'][@to-port='1']").attrib |= {
        "from-layer": last,
        "from-port": "1",
    }
    tree.write(path)
    return path


@on_linux
@pytest.mark.parametrize(("kind", "suffix"), [(ORT, ".onnx"), (ORT, ".xml"), (OV, ".xml")])
def test_a_cycle_is_named_under_a_memory_cap(tmp_path, kind, suffix):
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)"
    arguments = ["optimize", cyclic(kind, tmp_path), "-o", tmp_path / f"out{suffix}"]
    code = f"{cap}; from normplugin.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        capture_output=True,
        text=True,
        timeout=60,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 2, done.stderr
    assert "cycle" in done.stderr.replace(str(tmp_path), "")
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("fault", ["vast tensor", "short tensor", "undefined name"])
def test_inconsistent_models(runtime, tmp_path, fault):
    proto = image_model()
    if fault == "vast tensor":
        proto.graph.initializer[0].dims[0] = 10**10
    elif fault == "short tensor":
        proto.graph.initializer[0].raw_data = bytes(4)
    else:
        proto.graph.node[0].input[0] = "ghost"
    source, out = saved(proto, tmp_path / "m.onnx"), tmp_path / f"out{runtime.suffix}"
    message = refused(tmp_path, "optimize", source, "-o", out, "--no-verify")
    if runtime is OV and fault != "undefined name":
        skip_before("openvino", "2026.2", "does not name the tensor")
    assert ("ghost" if fault == "undefined name" else "const_1") in message


def test_damaged_bytes_give_no_other_exception(tmp_path):
    data, rng = image_model(width=1).SerializeToString(), np.random.default_rng(0)
    for _ in range(150 if EXHAUSTIVE else 50):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256)
        (tmp_path / "m.onnx").write_bytes(damaged)
        arguments = ("optimize", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx", "--no-verify")
        assert command(*arguments, status=None).status in (0, 2)


def doubling(depth, last):
    """Each function calls the next twice."""
    head = '<domain: "own", opset_import: ["": 17, "own": 1]>'
    calls = (f"f{n} (x) => (y) {{ t = own.f{n + 1}(x) y = own.f{n + 1}(t) }}" for n in range(depth))
    functions = [*calls, f"f{depth} (x) => (y) {{ y = {last}(x) }}"]
    return onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17, "own": 1]> '
        "g (float[2] x) => (float[2] y) { y = own.f0(x) }"
        + "".join(f"\n{head} {function}" for function in functions)
    )


@pytest.mark.parametrize(
    ("last", "words"), [("Sqrt", "100,000 nodes"), ("Abs", "100,000 nodes"), ("own.f0", "itself")]
)
def test_functions_that_expand_without_end(tmp_path, last, words):
    source, out = saved(doubling(60, last), tmp_path / "m.onnx"), tmp_path / "out.onnx"
    assert words in refused(tmp_path, "optimize", source, "-o", out)
