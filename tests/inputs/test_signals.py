"""Inputs that are no photos: whole numbers of 16 bits, clips, and an input's own statistics."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from normplugin import InputFormat, Normalization, NormpluginError
from tests.support.nets import Net
from tests.support.runtimes import ORT, error
from tests.support.users import baked_by_flags, command, copying, hooked, refused, saved

RANDOM = np.random.default_rng(0)
SCAN = RANDOM.integers(-1024, 3000, (1, 2, 3, 4, 5), np.int16)
SOUND = RANDOM.normal(3, 12, (2, 400)).astype(np.int16)
TABLE = RANDOM.normal(0, 30, (5, 3)).astype(np.float32)


def standardized(x, axes, epsilon=1e-7):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def network(shape, dtype=np.float32, opset=17):
    """Begins with a layer that the numbers can fold into."""
    net = Net(dtype=dtype, opset=opset, ir_version=8 if opset > 9 else 4)
    x = net.feed(np.zeros(shape), ["n", *shape[1:]], "x")
    if len(shape) > 3:
        return net.model([net.conv(x, 4, shape[1], *[1] * (len(shape) - 2))])
    return net.model([net.op("MatMul", x, net.normal(shape[-1], 4))])


CASES = {
    "window": (SCAN, Normalization(93, 41, clip=(-42, 176)), (SCAN.clip(-42, 176) - 93) / 41),
    "window per channel": (
        SCAN,
        Normalization([1, 2], [30, 40], clip=([-50, 0], [100, 200])),
        np.moveaxis(
            (np.moveaxis(SCAN, 1, -1).clip([-50, 0], [100, 200]) - [1, 2]) / [30, 40], -1, 1
        ),
    ),
    "unsigned": (
        SCAN.view(np.uint16),
        Normalization(30000, 20000),
        (SCAN.view(np.uint16) - 30000.0) / 20000,
    ),
    "clipped afterwards": (
        TABLE,
        Normalization([1, 2, 3], [2, 2, 4], clip_normalized=(-10, 10)),
        ((TABLE - [1, 2, 3]) / [2, 2, 4]).clip(-10, 10),
    ),
    "waveform": (
        SOUND,
        Normalization(rescale=1 / 32768, standardize=-1),
        standardized(SOUND / 32768, 1),
    ),
    "each channel of a volume": (
        SCAN,
        Normalization(standardize=(2, 3, 4), epsilon=1e5),
        standardized(SCAN, (2, 3, 4), 1e5),
    ),
    "everything": (
        SCAN,
        Normalization(5, 9, clip=(0, 2000), standardize=(1, 2, 3, 4), clip_normalized=(-1, 1)),
        standardized((SCAN.clip(0, 2000) - 5) / 9, (1, 2, 3, 4)).clip(-1, 1),
    ),
}
FED = {np.int16: "i16", np.uint16: "u16", np.float32: "f32"}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("dtype", "opset", "tolerance"),
    [(np.float32, 17, 1e-5), (np.float32, 9, 1e-5), (np.float16, 17, 5e-3)],
)
def test_baked_and_extracted(runtime, case, dtype, opset, tolerance):
    fed, numbers, normalized = CASES[case]
    proto, plain = network(fed.shape, dtype, opset), {"x": np.ascontiguousarray(normalized, dtype)}
    want = ORT.run(proto, plain)
    baked = runtime.verbs.bake(runtime.load(proto), numbers, InputFormat(FED[fed.dtype.type]))
    assert error(want, runtime.run(baked.model, {"x": fed})) < tolerance
    said = f"{baked.report} {runtime.verbs.inspect(baked.model)}".lower()
    assert not any(word in said for word in ("colo", "rgb", "frame", "resize", "0..255"))

    bare = runtime.verbs.extract(runtime.verbs.optimize(baked.model).model)
    assert bare.normalizations == {"x": numbers.in_input_units()}
    other = {"x": plain["x"] * 300 + 7}  # This would show a clip or statistics that stayed.
    assert error(ORT.run(proto, other), runtime.run(bare.model, other)) < tolerance


@pytest.mark.parametrize(
    ("flags", "case"),
    [
        ("--dtype i16 --clip -42,176 --mean 93 --std 41", "window"),
        ("--mean 1,2,3 --std 2,2,4 --clip-normalized -10,10", "clipped afterwards"),
        ("--dtype i16 --rescale 1/32768 --standardize -1", "waveform"),
    ],
)
def test_through_the_commands(runtime, tmp_path, flags, case):
    fed, numbers, want = CASES[case]
    file, _ = baked_by_flags(runtime, tmp_path, copying("n", *fed.shape[1:]), flags, checked=True)
    assert error([want], runtime.run(file, {"x": fed})) < 1e-5
    bare = tmp_path / f"bare{runtime.suffix}"
    (settings := tmp_path / "s.json").write_text(
        command("extract", file, "-o", bare, "--strict").out
    )
    assert json.loads(settings.read_bytes())["format"] == 2
    loaded = Normalization.load(settings)
    assert (loaded.clip, loaded.standardize, loaded.clip_normalized) == (
        numbers.clip,
        numbers.standardize,
        numbers.clip_normalized,
    )
    scope, words = {}, ("extract", file, "-o", bare, "--no-verify", "--format")
    exec(command(*words, "numpy").out, scope)
    assert error([want], [scope["preprocess"](fed)]) < 1e-5
    assert "cannot clip, standardize or quantize" in refused(tmp_path, *words, "ncnn")


def test_an_extracted_model_is_verified_against_the_original(runtime):
    (fed, numbers, _), original = CASES["window"], runtime.load(network(SCAN.shape))
    baked = runtime.verbs.bake(original, numbers, InputFormat("i16")).model
    assert runtime.verbs.verify(original, runtime.verbs.extract(baked), samples=[fed / 999]).ok


@pytest.mark.parametrize("shape", [(2, 400), (2, 40, 10)])
@pytest.mark.parametrize("mask_type", [np.int64, np.int32, bool])
def test_padding_stays_out_of_the_statistics(runtime, shape, mask_type):
    fed, lengths, net = SOUND.reshape(shape), (shape[1], 25), Net()
    mask = (np.arange(shape[1]) < np.array(lengths)[:, None]).astype(mask_type)
    x = net.feed(np.zeros(shape), ["n", "t", *shape[2:]], "x")
    counted = net.op("Cast", net.feed(mask, ["n", "t"], "attention_mask"), to=1)
    original = runtime.load(net.model([net.op("Mul", x, net.const(3)), counted]))
    numbers = Normalization(rescale=1 / 32768, standardize=1)
    baked = runtime.verbs.bake(original, {"x": numbers}, InputFormat("i16")).model
    want = np.zeros(shape)
    for row, length in enumerate(lengths):
        want[row, :length] = 3 * standardized(fed[row, :length] / 32768, 0)
    assert error([want, mask], runtime.run(baked, {"x": fed, "attention_mask": mask})) < 1e-5
    feeds = {"x": fed.astype(np.float32), "attention_mask": mask}
    assert error([fed * 3, mask], runtime.run(runtime.verbs.extract(baked).model, feeds)) < 1e-6


def test_the_norm_runs_as_one_operator(runtime, tmp_path):
    baked = runtime.verbs.bake(runtime.load(copying("n", 400)), Normalization(standardize=-1)).model
    if runtime is ORT:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(fused := tmp_path / "fused.onnx")
        onnxruntime.InferenceSession(baked.SerializeToString(), options)
        assert ORT.operators(onnx.load(fused)) == ["LayerNormalization"]
    else:
        layers = runtime.core.compile_model(baked, "CPU").get_runtime_model().get_ops()
        assert "MVN" in [each.get_rt_info()["layerType"].astype(str) for each in layers]


@pytest.mark.parametrize("layer", ["MatMul", "LSTM", "GRU"])
def test_the_first_layer_tells_the_feature_axis(runtime, layer):
    net, gates = Net(), {"MatMul": 0, "LSTM": 4, "GRU": 3}[layer]
    x = net.feed(fed := TABLE[:3].repeat(3, 0).reshape(3, 3, 3) / 30, name="x")
    if gates:
        x = net.op("Transpose", x, perm=[1, 0, 2])
        y = net.op(
            layer, x, net.normal(1, 2 * gates, 3), net.normal(1, 2 * gates, 2), hidden_size=2
        )
    proto = net.model([y if gates else net.op("MatMul", x, net.normal(3, 4))])
    baked = runtime.verbs.bake(runtime.load(proto), Normalization([1, 2, 3], 2)).model
    want = ORT.run(proto, {"x": (fed - np.float32([1, 2, 3])) / 2})
    assert error(want, runtime.run(baked, {"x": fed})) < 1e-5


def test_a_hook_bakes_them_once(runtime, tmp_path):
    (fed, numbers, want), source = CASES["waveform"], saved(copying("n", "t"), tmp_path / "m.onnx")
    arguments = {"normalization": numbers, "input_format": InputFormat("i16")}
    runtime.verbs.bake(source, **arguments).save(baked := tmp_path / f"b{runtime.suffix}")
    for path in (source, baked):
        model = hooked(runtime, path, **arguments)
        found = model.run(None, {"x": fed}) if runtime is ORT else [model(fed)[0]]
        assert error([want], found) < 1e-5
    with pytest.raises(NormpluginError, match="already baked"):
        hooked(runtime, baked, **arguments | {"normalization": Normalization(standardize=0)})


def test_a_table_of_bytes_is_no_picture(runtime):
    report = runtime.verbs.bake(
        runtime.load(network((5, 3))), Normalization(0.5, 0.5), InputFormat("u8")
    ).report
    assert "255" not in str(report)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--clip 5", "two bounds"),
        ("--clip 5,-5", "lower bound first"),
        ("--clip-normalized 1,1", "lower bound first"),
        ("--standardize 2", "no axis 2"),
        ("--standardize 0.5", "give axes"),
        ("--standardize 1 --epsilon -1", "from 0 up"),
        ("--epsilon 1", "goes with standardize"),
    ],
)
def test_bad_flags(tmp_path, flags, words):
    source = saved(copying("n", 3), tmp_path / "m.onnx")
    assert words in refused(tmp_path, "bake", source, "-o", tmp_path / "out.onnx", *flags.split())
