"""Off the CPU the hooks only fold. No other device is needed: the runtimes' last step is faked."""

from pathlib import Path
from types import SimpleNamespace

import onnx
import onnxruntime
import openvino as ov
import pytest

import ort_transforms
import ov_normplugin
from normplugin.hooks.cache import Cache
from normplugin.native import library
from ort_transforms.entries import entry
from ov_normplugin.hook.properties import runs_on_cpu
from tests.hooks.support import F32, PLAIN, PROTO, matches, sibling, untouched
from tests.support.runtimes import ORT, OV
from tests.support.users import expected, image_model, saved

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))


def group_norm(net, x):
    x = net.affine(net.group_norm(net.conv(x, 32, 3, 1, 1), 4, net.ints(1, 32, 8, 10)), 32, 1, 1)
    return net.conv(net.op("Relu", x), 3, 32, 1, 1)


GROUPED = image_model(group_norm)


@pytest.fixture
def loads(monkeypatch):
    """Pretends that a GPU's providers are installed, and lists what the sessions load."""
    seen, create = [], onnxruntime.InferenceSession._create_inference_session

    def create_on_cpu(session, *_):
        path = session._model_path
        # With its data, as a provider that reads the model itself would find it.
        model = onnx.load(path) if path else onnx.load_from_string(session._model_bytes)
        if isinstance(session, ort_transforms.InferenceSession):
            seen.append(SimpleNamespace(path=path, operators=ORT.operators(model)))
        create(session, [CPU], None)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", create_on_cpu)
    return seen


@pytest.mark.parametrize("provider", [CUDA, (TENSORRT, {})])
def test_each_provider_gets_its_own_rewrite(loads, provider):
    session = ort_transforms.InferenceSession(GROUPED.SerializeToString(), None, [provider, CPU])
    for providers in ([CPU], [provider]):
        assert matches(session, PLAIN, expected(GROUPED, PLAIN))
        session._reset_session(providers, None)
    first, on_cpu, again = (load.operators for load in loads)
    assert first == again
    assert {"InstanceNormalization", "Reshape"} <= set(first) <= set(ORT.operators(GROUPED))
    assert "BatchNormalization" not in first
    assert "InstanceNormalization" not in on_cpu


def test_a_provider_that_is_not_installed_leaves_the_cpu(rewrites):
    with pytest.warns(UserWarning, match="not in available provider"):
        ort_transforms.InferenceSession(PROTO.SerializeToString(), None, ["Absent", CPU])
    assert rewrites == [True]


@pytest.mark.parametrize("megabytes", ["0", "100"])
def test_tensorrt_loads_files_named_by_content(loads, monkeypatch, megabytes):
    monkeypatch.setenv("NORMPLUGIN_CACHE_MB", megabytes)
    for proto in (PROTO, sibling(), PROTO):
        ort_transforms.InferenceSession(proto.SerializeToString(), None, [TENSORRT])
    first, other, again = (Path(load.path).name for load in loads)
    assert first == again != other


@pytest.mark.parametrize("megabytes", ["0", "100"])
def test_other_providers_find_the_data_beside_the_model(loads, tmp_path, monkeypatch, megabytes):
    monkeypatch.setenv("NORMPLUGIN_CACHE_MB", megabytes)
    path = saved(proto := image_model(untouched), tmp_path / "m.onnx", "weights")
    session = ort_transforms.InferenceSession(path, None, [TENSORRT])
    assert matches(session, PLAIN, expected(proto, PLAIN))
    assert "BatchNormalization" not in loads[0].operators


@pytest.mark.parametrize("has_options", [False, True])
def test_the_cpu_gets_kernels_in_a_graph_that_is_optimized_already(cache_folder, has_options):
    options = onnxruntime.SessionOptions() if has_options else None
    session = ort_transforms.InferenceSession(GROUPED.SerializeToString(), options)
    assert matches(session, PLAIN, expected(GROUPED, PLAIN))
    (file,) = cache_folder.glob("*/*.onnx")
    assert Cache().peek(file.stem)["finished"]
    domains = {node.domain for node in onnx.load(file).graph.node}
    assert (library.DOMAIN in domains) == library.available()
    for kept in (options or onnxruntime.SessionOptions(), session.get_session_options()):
        assert kept.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        assert not entry(kept, "normplugin.kernels")


def test_a_model_that_the_runtime_writes_out_holds_no_kernel(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "out.onnx"), 3
    ort_transforms.InferenceSession(GROUPED.SerializeToString())
    ort_transforms.InferenceSession(GROUPED.SerializeToString(), options)
    written = onnxruntime.InferenceSession(tmp_path / "out.onnx")
    assert matches(written, PLAIN, expected(GROUPED, PLAIN))


@pytest.mark.parametrize("route", ["path", "read"])
def test_each_openvino_device_gets_its_own_rewrite(tmp_path, route, rewrites):
    path, core, seen = saved(GROUPED, tmp_path / "m.onnx"), ov.Core(), {}

    def compile_on_cpu(model, device, *_, **__):
        model = model if isinstance(model, ov.Model) else OV.core.read_model(model)
        seen[device] = set(OV.operators(model))
        return OV.core.compile_model(model, "CPU", F32)

    core.compile_model = compile_on_cpu
    with ov_normplugin.register(core):
        for device in ("CPU", "GPU.1", "NPU", "CPU"):
            compiled = core.compile_model(
                path if route == "path" else core.read_model(path), device
            )
            assert matches(compiled, PLAIN, expected(GROUPED, PLAIN))
    original = set(OV.operators(OV.load(GROUPED)))
    assert seen["GPU.1"] == seen["NPU"] <= original - {"BatchNormInference"}
    assert seen["CPU"] - original
    assert rewrites == ([True, False] if route == "path" else [False, True, False])


@pytest.mark.parametrize(
    ("device", "config", "available", "is_cpu"),
    [
        ("CPU", {}, "CPU GPU", True),
        ("GPU", {}, "CPU GPU", False),
        (None, {}, "CPU", True),
        (None, {}, "CPU GPU.0", False),
        ("AUTO:CPU", {}, "CPU GPU", True),
        ("AUTO:-GPU", {}, "CPU GPU.0 GPU.1", True),
        ("AUTO", {"MULTI_DEVICE_PRIORITIES": "CPU"}, "CPU NPU", True),
        ("HETERO:GPU,CPU", {}, "CPU GPU", False),
        ("BATCH:CPU(4)", {}, "CPU GPU", True),
        (object(), {}, "CPU", False),
    ],
)
def test_which_openvino_devices_are_the_cpu(device, config, available, is_cpu):
    core = SimpleNamespace(available_devices=available.split())
    assert runs_on_cpu(core, device, config) == is_cpu
