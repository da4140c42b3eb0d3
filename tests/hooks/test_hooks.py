"""The hooks and passes, as applications use them."""

import gc
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import openvino as ov
import pytest
from openvino.passes import Manager

import ort_transforms
import ov_normplugin
from normplugin import InputFormat, Normalization, NormpluginError
from normplugin.rules import driver
from ort_transforms.sessions import FOLDER_KEY
from tests.hooks.support import F32, FRAME, PLAIN, PROTO, WANT, matches, negate, untouched
from tests.support.runtimes import ORT, OV, error
from tests.support.users import (
    FRAMES,
    IMAGENET,
    expected,
    hooked,
    image_model,
    normalizing,
    pixels,
    saved,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=[None, "weights.data"])
def path(request, tmp_path):
    return saved(PROTO, tmp_path / "m.onnx", request.param)


def loaded_operators(create, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    create(options)
    return ORT.operators(onnx.load(tmp_path / "loaded.onnx", load_external_data=False))


def test_optimizes_bakes_and_moves(runtime, path, tmp_path):
    assert matches(hooked(runtime, path), PLAIN)
    assert matches(hooked(runtime, path, normalization=IMAGENET, input_format=FRAMES), FRAME)
    inside = saved(image_model(normalizing), tmp_path / "inside.onnx")
    raw = FRAME[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32, order="C")
    assert matches(hooked(runtime, inside, move_to_preprocess=True), raw)
    assert matches(hooked(runtime, inside, input_format=FRAMES, move_to_preprocess=True), FRAME)
    with pytest.warns(RuntimeWarning, match="already starts with a normalization"):
        hooked(runtime, inside, normalization=IMAGENET)


def test_an_equal_record_is_skipped_and_another_raises(runtime, path):
    baked = path.with_name(f"baked{runtime.suffix}")
    runtime.verbs.bake(path, IMAGENET, FRAMES).save(baked)
    assert matches(hooked(runtime, baked), FRAME)
    for same in (IMAGENET, IMAGENET.in_input_units()):
        assert matches(hooked(runtime, baked, normalization=same, input_format=FRAMES), FRAME)
    others = [(Normalization.preset("clip"), FRAMES), (IMAGENET, InputFormat("u8", "nhwc", "rgb"))]
    for numbers, fed in [*others, (IMAGENET, None), (None, FRAMES)]:
        with pytest.raises(NormpluginError, match="already baked"):
            hooked(runtime, baked, normalization=numbers, input_format=fed)


def test_a_failure_warns_unless_a_bake_was_asked_for(runtime, path, monkeypatch):
    monkeypatch.setattr(driver, "fold", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="loads the original"):
        assert matches(hooked(runtime, path), PLAIN)
    with pytest.raises(NormpluginError):
        hooked(runtime, path, normalization=IMAGENET)


def test_a_missing_file_gives_the_runtimes_own_error_alone(runtime, tmp_path):
    with pytest.raises(Exception, match=r"nowhere\.onnx") as caught:
        hooked(runtime, tmp_path / "nowhere.onnx")
    assert not isinstance(caught.value, NormpluginError | Warning)


def test_a_broken_file_gives_the_runtimes_own_error_alone(runtime, tmp_path):
    (path := tmp_path / "m.onnx").write_text("no model")
    with pytest.raises(Exception, match=r"Protobuf parsing|Unable to read") as caught:
        hooked(runtime, path)
    assert not isinstance(caught.value, NormpluginError | Warning)


@pytest.mark.parametrize("geometry", ["crp", {"image": "crp"}])
def test_a_mistyped_geometry_is_refused_as_it_is_registered(geometry):
    with pytest.raises(NormpluginError, match="letterbox"):
        ov_normplugin.register(ov.Core(), geometry=geometry)


def test_an_openvino_model_is_named_as_such(tmp_path):
    ov.save_model(OV.load(PROTO), path := tmp_path / "m.xml")
    with pytest.raises(NormpluginError, match="use ov_normplugin"):
        ort_transforms.InferenceSession(path, normalization=IMAGENET)


def test_a_first_start_leaves_no_warning_and_no_files(runtime, path, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        assert matches(hooked(runtime, path))
        gc.collect()
    assert not [each for each in caught if each.category is ResourceWarning]
    assert not list(temporary.iterdir())


def test_many_threads_share_options_and_a_core(tmp_path):
    options, core, protos = onnxruntime.SessionOptions(), ov.Core(), []
    for at in range(4):
        (tmp_path / str(at)).mkdir()
        protos.append(proto := image_model(untouched, width=4 + at))
        saved(proto, tmp_path / str(at) / "m.onnx", "weights.data")

    def load(at):
        path, want = tmp_path / str(at) / "m.onnx", expected(protos[at], PLAIN)
        with ort_transforms.register(), ov_normplugin.register(core, IMAGENET, FRAMES):
            session = onnxruntime.InferenceSession(path, options)
            compiled = core.compile_model(path, "CPU", F32)
        return matches(session, PLAIN, want) and matches(compiled, FRAME, want)

    before = onnxruntime.InferenceSession._create_inference_session
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(load, [0, 1, 2, 3] * 4))
    assert onnxruntime.InferenceSession._create_inference_session is before
    assert "compile_model" not in vars(core)


def test_global_switch_nests_and_undoes(path, tmp_path):
    def folded():
        operators = loaded_operators(lambda o: onnxruntime.InferenceSession(path, o), tmp_path)
        return "BatchNormalization" not in operators

    outer = ort_transforms.register()
    with ort_transforms.register():
        assert folded()
        session = ort_transforms.InferenceSession(path, normalization=IMAGENET, input_format=FRAMES)
        assert matches(session, FRAME)
        assert matches(onnxruntime.InferenceSession(path_or_bytes=PROTO.SerializeToString()), PLAIN)
    assert folded()
    outer.undo()
    outer.undo()
    assert not folded()


def test_weights_listed_as_inputs_are_frozen_on_request(tmp_path):
    proto = image_model()
    proto.graph.input.extend(
        onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        for weight in proto.graph.initializer
    )
    path = saved(proto, tmp_path / "m.onnx")
    for frozen in (False, True):
        with ort_transforms.register(freeze_weights=frozen):
            session = onnxruntime.InferenceSession(path)
        assert bool(session.get_overridable_initializers()) != frozen
        assert matches(session)


def test_set_providers_io_binding_and_model_path(path):
    session = ort_transforms.InferenceSession(
        str(path), None, ["CPUExecutionProvider"], normalization=IMAGENET, input_format=FRAMES
    )
    session.set_providers(["CPUExecutionProvider"])
    assert session._model_path == str(path)
    binding = session.io_binding()
    binding.bind_cpu_input("image", FRAME)
    binding.bind_output(session.get_outputs()[0].name)
    session.run_with_iobinding(binding)
    assert error(WANT, binding.copy_outputs_to_cpu()) < 1e-5


@pytest.mark.parametrize("own_options", [True, False])
def test_reused_options_load_each_models_own_weights(tmp_path, own_options):
    options = onnxruntime.SessionOptions() if own_options else None
    kinds = [ort_transforms.InferenceSession, onnxruntime.InferenceSession]
    for at, create in enumerate(kinds * 2):
        (tmp_path / str(at)).mkdir()
        proto = image_model(untouched, width=4 + at)
        session = create(saved(proto, tmp_path / str(at) / "m.onnx", "weights.data"), options)
        session.set_providers(["CPUExecutionProvider"])
        assert matches(session, PLAIN, expected(proto, PLAIN))
        options = options if own_options else session.get_session_options()


def test_external_data_loads_quietly(tmp_path, capfd):
    ort_transforms.InferenceSession(saved(image_model(untouched), tmp_path / "m.onnx", "w"))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("as_bytes", [True, False])
def test_weights_in_the_folder_that_the_options_name(tmp_path, as_bytes):
    (tmp_path / "other").mkdir()
    proto = image_model(untouched)
    path = saved(proto, tmp_path / "m.onnx", "weights.data")
    weights = (tmp_path / "weights.data").read_bytes()
    (tmp_path / "other" / "weights.data").write_bytes(weights)
    (tmp_path / "weights.data").write_bytes(bytes(len(weights)))
    options, key = onnxruntime.SessionOptions(), FOLDER_KEY
    options.add_session_config_entry(key, str(tmp_path / "other"))
    session = ort_transforms.InferenceSession(path.read_bytes() if as_bytes else path, options)
    assert matches(session, PLAIN, expected(proto, PLAIN))
    assert options.get_session_config_entry(key) == str(tmp_path / "other")


@pytest.mark.parametrize("bakes", [False, True])
@pytest.mark.parametrize("route", ["add_initializer", "add_external_initializers"])
def test_weights_that_the_options_replace_are_not_folded(tmp_path, route, bakes):
    path = saved(proto := image_model(), tmp_path / "m.onnx", "weights.data")
    filters = proto.graph.initializer[0]
    values = negate(filters)
    options, other = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(values)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if route == "add_initializer":
        options.add_initializer(filters.name, other)
    else:
        options.add_external_initializers([filters.name], [other])
    step = {"normalization": IMAGENET, "input_format": FRAMES} if bakes else {}
    session = ort_transforms.InferenceSession(path, options, **step)
    assert matches(session, FRAME if bakes else PLAIN, expected(proto, PLAIN))


@pytest.mark.skipif(
    not hasattr(onnxruntime.SessionOptions, "add_external_initializers_from_files_in_memory"),
    reason="this version of ONNX Runtime cannot hold data files in memory",
)
def test_data_files_in_memory_win_over_those_on_disk(tmp_path):
    path = saved(proto := image_model(), tmp_path / "m.onnx", "weights.data")
    negate(proto.graph.initializer[0])
    (tmp_path / "other").mkdir()
    saved(proto, tmp_path / "other/m.onnx", "weights.data")
    data = (tmp_path / "other/weights.data").read_bytes()
    options = onnxruntime.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["weights.data"], [data], [len(data)])
    with pytest.warns(RuntimeWarning, match="in memory"):
        session = ort_transforms.InferenceSession(path, options)
    assert matches(session, PLAIN, expected(proto, PLAIN))
    with pytest.raises(NormpluginError, match="in memory"):
        ort_transforms.InferenceSession(path, options, normalization=IMAGENET)


def test_looking_for_replaced_weights_leaves_no_trace(path, tmp_path, capfd):
    options, before = onnxruntime.SessionOptions(), set(tmp_path.iterdir())
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ort_transforms.InferenceSession(path, options)
    assert [*map(str, set(tmp_path.iterdir()) - before)] == [session.end_profiling()]
    assert options.enable_profiling
    # The runtime logs it when the folder of external data is set back.
    assert not [line for line in capfd.readouterr().err.splitlines() if FOLDER_KEY not in line]


def test_ort_format_is_passed_on_but_not_baked(path):
    options, converted = onnxruntime.SessionOptions(), path.with_suffix(".ort")
    options.optimized_model_filepath, options.log_severity_level = str(converted), 3
    onnxruntime.InferenceSession(path, options)
    for source in (converted, converted.read_bytes()):
        assert matches(ort_transforms.InferenceSession(source), PLAIN)
        with pytest.raises(NormpluginError, match=r"bake the \.onnx"):
            ort_transforms.InferenceSession(source, normalization=IMAGENET)


def test_an_unchanged_model_is_passed_on_as_it_came(path, monkeypatch):
    ort_transforms.optimize(path).save(path)
    seen, core = [], ov.Core()
    monkeypatch.setattr(
        onnxruntime.InferenceSession,
        "_create_inference_session",
        lambda session, *_: seen.append(session._model_path),
    )
    ort_transforms.InferenceSession(path)
    core.compile_model = lambda model, *_, **__: seen.append(model)
    model = core.read_model(path)
    with ov_normplugin.register(core):
        core.compile_model(path)
        core.compile_model(model)
    assert seen == [str(path), path, model]


def test_core_hook_covers_every_way_in_once(tmp_path):
    core, xml = ov.Core(), tmp_path / "m.xml"
    ov.save_model(early := OV.load(PROTO), xml, compress_to_fp16=False)
    text, weights = xml.read_bytes(), xml.with_suffix(".bin").read_bytes()
    ov_normplugin.register(core, IMAGENET, FRAMES)
    ov_normplugin.register(core, IMAGENET, FRAMES)
    read = [core.read_model(model=xml), core.read_model(text, weights)]
    for source in (xml, str(xml), early, *read, read[0].clone()):
        assert matches(core.compile_model(source, "CPU", F32), FRAME)
    assert matches(core.compile_model(text, "CPU", F32, weights=weights), FRAME)
    assert core.compile_model(xml).input().element_type == ov.Type.u8
    assert early.input().element_type == ov.Type.f32
    assert ov.Core().read_model(xml).input().element_type == ov.Type.f32


def test_the_innermost_registration_wins(path):
    core = ov.Core()
    with ov_normplugin.register(core, IMAGENET, FRAMES):
        with ov_normplugin.register(core):
            assert matches(core.compile_model(path, "CPU", F32), PLAIN)
        assert matches(core.compile_model(path, "CPU", F32), FRAME)
    assert "BatchNormInference" in OV.operators(core.read_model(path))


@pytest.mark.parametrize("route", ["path", "read", "cloned"])
@pytest.mark.parametrize("keyed", [False, True])
def test_the_cache_never_gives_another_rewrite(tmp_path, route, keyed):
    proto, xml, raw = image_model(pad=0), tmp_path / "m.xml", pixels(1, 3, 8, 10, dtype="f4")
    ov.save_model(OV.load(proto), xml, compress_to_fp16=False)
    config = F32 | {"CACHE_DIR": str(tmp_path / "cache")}
    config |= {"CACHE_MODEL_PATH": str(xml)} if keyed else {}
    for std in (1, 2, 4, 2, 1):
        core = ov.Core()
        if std != 1:
            ov_normplugin.register(core, Normalization(0, std))
        source = xml if route == "path" else core.read_model(xml)
        compiled = core.compile_model(
            source.clone() if route == "cloned" else source, "CPU", config
        )
        assert matches(compiled, raw, expected(proto, raw / std))


@pytest.mark.parametrize("moves", [False, True])
def test_model_pass(moves):
    model, manager = OV.load(image_model(normalizing)), Manager()
    step = ov_normplugin.NormalizationPass(input_format=FRAMES, move_to_preprocess=moves)
    manager.register_pass(step)
    manager.run_passes(model)
    assert step.changed
    assert "BatchNormInference" not in OV.operators(model)
    manager.run_passes(model)
    assert step.changed == moves
    assert error(WANT, OV.run(model, {"image": FRAME})) < 1e-5
    manager.register_pass(ov_normplugin.NormalizationPass(Normalization(1, 2)))
    with pytest.raises(NormpluginError, match="already baked"):
        manager.run_passes(model)


def test_onnx_ir_pass(tmp_path):
    proto = image_model(untouched)
    model = ir.load(saved(proto, tmp_path / "m.onnx", "weights.data"))
    step = ort_transforms.NormalizationPass(IMAGENET, FRAMES)
    first = ir.passes.Sequential(step)(model)
    second = step(first.model)
    assert (first.modified, second.modified) == (True, False)
    assert model.graph.inputs[0].dtype == ir.DataType.FLOAT
    ir.save(second.model, tmp_path / "out.onnx", external_data="out.data")
    outputs = ORT.run(str(tmp_path / "out.onnx"), {"image": FRAME})
    assert error(expected(proto, PLAIN), outputs) < 1e-5


@pytest.mark.parametrize(
    ("absent", "code"),
    [
        (
            "onnx onnx_ir onnxruntime openvino yaml typer rich PIL",
            "import normplugin.api.verbs, normplugin.verify.verification; "
            "import ort_transforms, ov_normplugin",
        ),
        ("onnx onnx_ir openvino", "import ort_transforms; ort_transforms.register()"),
        ("openvino typer rich yaml", "import ort_transforms as o; o.InferenceSession(path)"),
        ("openvino onnxruntime", "import ort_transforms as o; o.optimize(path).save(path)"),
        (
            "onnx onnx_ir onnxruntime typer rich yaml",
            "import openvino, ov_normplugin as o; o.register(core := openvino.Core());"
            "core.compile_model(path, 'CPU'); result = o.optimize(path);"
            "result.save(path + '.xml'); result.save(path + '.xml')",
        ),
    ],
)
def test_works_without_what_it_does_not_need(tmp_path, absent, code):
    path = str(saved(PROTO, tmp_path / "m.onnx"))
    setup = f"import sys; path = {path!r}; sys.modules.update(dict.fromkeys({absent.split()}))"
    subprocess.run([sys.executable, "-Werror::RuntimeWarning", "-c", f"{setup};{code}"], check=True)
