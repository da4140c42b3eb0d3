"""Models that take frames, through every verb."""

import json

import numpy as np
import onnx
import onnx_ir
import openvino as ov
import pytest
from PIL import Image

import ort_transforms
from normplugin import Geometry, InputFormat, Normalization, NormpluginError
from normplugin.frames.resampling import nearest
from tests.support.checks import refused as left_alone
from tests.support.nets import Net
from tests.support.runtimes import ORT, OV, error
from tests.support.users import (
    BAKE_FRAMES,
    FRAMES,
    IMAGENET,
    command,
    expected,
    hooked,
    image_model,
    normalized,
    pixels,
    refused,
    saved,
)

CROP = Geometry.crop(8, 10, "pillow-bicubic")
DYNAMIC = ["batch", 3, "rows", "columns"]
# A gray level in a few pixels, as it shows in the outputs of ``image_model``.
ONE_LEVEL = 2e-2


def config(folder, **entries):
    (folder / "config").mkdir()
    path = folder / "config" / "preprocessor_config.json"
    path.write_text(json.dumps({"image_processor_type": "ViTImageProcessor", **entries}))
    return path


def declared(runtime, model):
    if runtime is OV:
        return str(model.input().get_partial_shape()), model.input().element_type
    return model.graph.input[0].type


@pytest.fixture
def paths(tmp_path, runtime):
    return saved(image_model(), tmp_path / "model.onnx"), tmp_path / f"raw{runtime.suffix}"


@pytest.mark.parametrize("how", ["stretch", "crop", "letterbox"])
def test_fitting_to_the_models_size(runtime, paths, how):
    out = command("bake", paths[0], "-o", paths[1], *BAKE_FRAMES, "--resize", how).out
    assert "Feed 'image' frames of any size: u8 [1, height, width, 3] bgr in 0..255." in out
    assert "Outputs match" in out and "on frames of 480x270, 1280x720, 100x334, 62x46" in out
    frames, geometry = pixels(1, 13, 20, 3), Geometry.load(paths[1])
    assert geometry == getattr(Geometry, how)(8, 10)
    want = expected(image_model(), normalized(geometry.apply(frames)))
    assert error(want, runtime.run(str(paths[1]), {"image": frames})) < ONE_LEVEL


def test_a_config_with_a_fixed_nv12_frame(runtime, paths, tmp_path):
    source = config(tmp_path, size={"height": 8, "width": 10}, resample=3)
    flags = ("--config", source, "--resize", "config", "--color", "nv12", "--shape", "1,60,64,1")
    out = command("bake", paths[0], "-o", paths[1], *flags, "--verbose").out
    assert "u8 [1, 60, 64, 1] nv12" in out and "resize to 10x8 (pillow-bicubic)" in out
    assert "Outputs match" in out and "on frames of 64x40." in out
    model = onnx.load(paths[1]) if runtime is ORT else OV.core.read_model(paths[1])
    # What a model needs to work out a filter's positions and weights as it runs.
    assert not {"Mod", "CumSum", "ReduceSum"} & set(runtime.operators(model))


def test_without_resize_the_report_says_what_is_owed(paths, tmp_path):
    sizes = {"size": {"max_height": 8, "max_width": 10}, "pad_size": {"height": 8, "width": 10}}
    source = config(tmp_path, image_processor_type="DetrImageProcessor", **sizes)
    out = command("bake", paths[0], "-o", paths[1], "--config", source, *BAKE_FRAMES[2:]).out
    assert "You must still resize to fit 10x8" in out
    assert "to 10x8 with 103.53, 116.28, 123.675" in out


@pytest.mark.parametrize(
    ("shape", "fed", "geometry"),
    [
        (None, FRAMES, CROP),
        (DYNAMIC, InputFormat(color="nv12"), Geometry.letterbox(12, 12).with_frame(20, 30)),
        (DYNAMIC, InputFormat(), CROP),
    ],
)
def test_extract_gives_the_original_back(runtime, shape, fed, geometry):
    proto = image_model(pad=0, declared=shape)
    original = runtime.load(proto)
    baked = runtime.verbs.bake(original, IMAGENET, fed, geometry=geometry).model
    result = runtime.verbs.extract(runtime.verbs.optimize(baked).model)
    assert declared(runtime, result.model) == declared(runtime, original)
    assert result.geometries == {"image": geometry} and str(geometry) in str(result.report)
    assert len(runtime.operators(result.model)) <= len(runtime.operators(original))
    x = normalized(pixels()).astype(np.float32)
    assert error(expected(proto, x), runtime.run(result.model, {"image": x})) < 1e-5
    assert runtime.verbs.inspect(result.model).inputs["image"]["record"] is None


def test_every_command_takes_a_model_with_a_front(paths, tmp_path):
    source, other = tmp_path / "framed.onnx", paths[1]
    command("bake", paths[0], "-o", source, *BAKE_FRAMES, "--resize", "letterbox", "--no-verify")
    assert "resize to fit 10x8 (opencv-bilinear), then pad" in command("inspect", source).out
    assert "Outputs match" in command("optimize", source, "-o", other).out
    assert "Outputs match" in command("lower", source, "-o", other).out
    Image.fromarray(pixels(33, 57, 3)).save(photo := tmp_path / "photo.png")
    assert "57x33, 62x46" in command("verify", paths[0], other, "--images", photo).out
    outcome = command("extract", source, "-o", other)
    assert "Outputs match" in outcome.err and "pad all round to 10x8 with 114" in outcome.err
    steps = json.loads(outcome.out)["inputs"]["image"]["geometry"]
    assert [step["step"] for step in steps] == ["resize", "pad"]
    (settings := tmp_path / "settings.json").write_text(outcome.out)
    assert Geometry.load(settings) == Geometry.load(source) == Geometry.letterbox(8, 10)


def test_a_photo_feeds_an_nv12_model(paths, tmp_path):
    Image.fromarray(pixels(33, 57, 3)).save(photo := tmp_path / "photo.png")
    flags = ("--preset", "unit", "--color", "nv12", "--resize", "stretch", "--images", photo)
    assert "58x34, 62x46" in command("bake", paths[0], "-o", paths[1], *flags).out


def test_verification_sees_a_wrong_resize(paths, monkeypatch):
    for way in ("rows", "strips"):
        monkeypatch.setattr(f"normplugin.frames.resampling.{way}.resample", nearest.resample)
    flags = (*BAKE_FRAMES, "--resize", "stretch")
    out = command("bake", paths[0], "-o", paths[1], *flags, status=1).out
    assert "Outputs differ: on a frame of" in out and "gray levels" in out
    assert not paths[1].exists()


def test_two_runtimes_fronts_are_compared(tmp_path):
    source = saved(image_model(), tmp_path / "model.onnx")
    outputs = {"a.onnx": "imagenet", "b.xml": "imagenet", "wrong.xml": "clip"}
    for name, preset in outputs.items():
        flags = ("--preset", preset, *BAKE_FRAMES[2:], "--resize", "crop", "--no-verify")
        command("bake", source, "-o", tmp_path / name, *flags)
    assert "Outputs match" in command("verify", tmp_path / "a.onnx", tmp_path / "b.xml").out
    command("verify", tmp_path / "a.onnx", tmp_path / "wrong.xml", status=1)


def test_a_front_is_nobodys_business(runtime):
    model = runtime.load(image_model(pad=0))
    baked = runtime.verbs.bake(model, IMAGENET, FRAMES, geometry=CROP).model
    report = runtime.verbs.inspect(baked).report
    assert not report.changes and not report.refusals


def test_a_front_is_found_after_renaming_and_compression(tmp_path):
    baked = ort_transforms.bake(image_model(), IMAGENET, FRAMES, geometry=CROP).model
    renamed = onnx.compose.add_prefix(baked, "other/")
    assert ort_transforms.extract(renamed).geometries == {"other/image": CROP}
    framed = OV.verbs.bake(OV.load(image_model()), IMAGENET, FRAMES, geometry=CROP).model
    ov.save_model(framed, path := tmp_path / "half.xml", compress_to_fp16=True)
    assert OV.verbs.extract(path).geometries == {"image": CROP}


def test_hooks_bake_a_geometry_once(runtime, paths):
    frames = pixels(1, 13, 20, 3)
    want = expected(image_model(), normalized(CROP.apply(frames)))
    arguments = {"normalization": IMAGENET, "input_format": FRAMES}
    runtime.verbs.bake(paths[0], geometry=CROP, **arguments).save(paths[1])
    for path in paths:
        model = hooked(runtime, path, geometry=CROP, **arguments)
        found = model.run(None, {"image": frames}) if runtime is ORT else [model(frames)[0]]
        assert error(want, found) < ONE_LEVEL
    for other in (None, "letterbox"):
        with pytest.raises(NormpluginError, match="already baked"):
            hooked(runtime, paths[1], geometry=other, **arguments)


def test_nothing_moves_out_from_behind_a_front(runtime):
    baked = runtime.verbs.bake(runtime.load(image_model()), IMAGENET, geometry="stretch").model
    assert left_alone(runtime.verbs.move_to_preprocess(baked), "behind baked resizing")


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_other_networks_types(runtime, dtype):
    net = Net(dtype=np.float32 if dtype is np.uint8 else dtype)
    x = net.feed(np.zeros((1, 8, 10, 3), dtype), name="image")
    x = net.op("Cast", x, to=onnx.TensorProto.FLOAT) if dtype is np.uint8 else x
    original = runtime.load(net.model([net.op("Sqrt", x)]))
    baked = runtime.verbs.bake(original, None, InputFormat("u8"), geometry=CROP).model
    assert runtime.verbs.verify(original, baked).ok
    assert declared(runtime, runtime.verbs.extract(baked).model) == declared(runtime, original)


def test_a_pixel_mask_is_explained(runtime):
    net = Net()
    x = net.conv(net.feed(np.zeros((1, 3, 8, 10)), name="pixel_values"), 4, 3, 1, 1)
    mask = net.op("Cast", net.feed(np.ones((1, 8, 10), np.int64), name="pixel_mask"), to=1)
    model = runtime.load(net.model([net.op("Mul", x, mask)]))
    for how, advice in (("stretch", "ones"), ("letterbox", "Geometry.mask")):
        report = runtime.verbs.bake(model, IMAGENET, geometry=how).report
        assert f"Feed 'pixel_mask' {advice}" in str(report)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--resize config", "needs --config"),
        ("--resize config --config CONFIG", "takes 10x8 only, but the geometry"),
        ("--resize config --config BARE", "says nothing about resizing"),
        ("--resize squash", "letterbox"),
        ("--resize crop --size 0", "from 1 to"),
        ("--resize crop --size 99999", "from 1 to"),
        ("--resize crop --size big", "640x480"),
        ("--resize crop --size 16x16", "takes 10x8 only"),
        ("--resize crop --filter box", "pillow-bicubic"),
        ("--resize crop --pad-value 0", "goes with --resize letterbox"),
        ("--resize letterbox --pad-value 1,2", "one per channel"),
        ("--resize letterbox --pad-value 300 --dtype u8", "0..255"),
        ("--resize crop --layout nhwc --shape 1,3,40,50", "such as 1,1080,1920,3"),
        ("--resize crop --layout nhwc --shape 1,20000,50,3", "at most 16384"),
        ("--preset unit --filter bicubic", "goes with --resize"),
        ("--resize crop --color nv12 --shape 1,60,63,1", "even"),
        ("--resize crop --color nv12 --shape 1,41,64,3", "even"),
        ("--resize crop --color nv12 --shape 1,61,64,1", "3/2 times"),
        ("--color nv12 --dtype f32", "drop --dtype"),
    ],
)
def test_bad_flags(tmp_path, flags, words):
    source = saved(image_model(), tmp_path / "model.onnx")
    (bare := tmp_path / "bare.json").write_text(
        json.dumps({"image_processor_type": "ViTImageProcessor", "do_resize": False})
    )
    files = {"CONFIG": config(tmp_path, size=224), "BARE": bare}
    arguments = [files.get(word, word) for word in flags.split()]
    assert words in refused(tmp_path, "bake", source, "-o", tmp_path / "out.onnx", *arguments)


def test_models_that_cannot_take_these_frames(runtime):
    def bake(proto, fed=None, geometry=None):
        runtime.verbs.bake(runtime.load(proto), Normalization(1, 2), fed, geometry=geometry)

    with pytest.raises(NormpluginError, match="no fixed size to crop to"):
        bake(image_model(declared=DYNAMIC), geometry="crop")
    with pytest.raises(NormpluginError, match="even width and height, not 9x7"):
        bake(image_model(size=(7, 9)), InputFormat(color="nv12"))
    net = Net()
    with pytest.raises(NormpluginError, match="is no image"):
        bake(net.model([net.op("Tanh", net.input(1, 16000))]), geometry=CROP)


def test_two_inputs_and_a_network_that_reads_their_shape(runtime):
    net = Net()
    a, b = (net.feed(np.zeros(1), DYNAMIC, name) for name in "ab")
    ones = net.op("Expand", net.const(1), net.op("Shape", a))
    proto = net.model([net.op("Mul", a, ones), net.conv(b, 4, 3, 1, 1)])
    geometries = {"a": CROP, "b": Geometry.letterbox(6, 6)}
    baked = runtime.verbs.bake(runtime.load(proto), IMAGENET, FRAMES, geometry=geometries)
    assert baked.geometries == geometries
    assert runtime.verbs.verify(runtime.load(proto), baked.model).ok
    assert runtime.verbs.verify(runtime.load(proto), runtime.verbs.extract(baked.model).model).ok


def test_passes_take_a_geometry(runtime):
    bake = runtime.verbs.NormalizationPass(IMAGENET, FRAMES, geometry="crop")
    if runtime is ORT:
        model = onnx_ir.to_proto(bake(onnx_ir.from_proto(image_model())).model)
    else:
        (manager := ov.passes.Manager()).register_pass(bake)
        manager.run_passes(model := OV.load(image_model()))
    frames = pixels(1, 13, 20, 3)
    want = expected(image_model(), normalized(Geometry.crop(8, 10).apply(frames)))
    assert error(want, runtime.run(model, {"image": frames})) < ONE_LEVEL
