"""The steps that each kind of config asks for. benchmarks/ compares them with the libraries."""

import json

import onnx
import openvino as ov
import pytest

from normplugin import Normalization, NormpluginError
from normplugin.pipeline.steps import Crop, Pad, Resize
from normplugin.pixels.sizes import Cover, Edges, Exactly, Fit, Line, Multiple, Scaled, Square, Zoom
from normplugin.readers import load_steps
from tests.configs.test_configs import (
    DECODE_BGR,
    DET_NORMALIZE,
    HF_NUMBERS,
    NORMALIZE,
    NUMBERS,
    SAVERS,
    M,
    S,
    albumentations,
    detection,
    hf,
    paddle,
)
from tests.support.users import image_model, saved

LINEAR, CUBIC, OPENCV = "pillow-bilinear", "pillow-bicubic", "opencv-bilinear"
SQUARE = Exactly(224, 224)
MM_NORMALIZE = {"type": "Normalize", "mean": M, "std": S}
YOLO = {"author": "Ultralytics", "stride": 32, "task": "detect", "imgsz": [480, 640]}
LETTERBOX = Resize(Scaled(480, 640), OPENCV), Pad(Exactly(480, 640), "down", (114,))


def timm(**keys):
    return {"pretrained_cfg": {"input_size": [3, 224, 224], **NUMBERS, **keys}}


def mmdeploy(*steps):
    return {"pipeline": {"tasks": [{"transforms": list(steps)}]}}


def open_clip(**keys):
    return {"model_cfg": {"vision_cfg": {"image_size": 224}}, "preprocess_cfg": NUMBERS | keys}


def deepstream(**keys):
    named = {key.replace("_", "-"): value for key, value in keys.items()}
    return {"property": {"net-scale-factor": 0.5, **named}}


def exported_detector(name, **keys):
    return paddle({"DetResizeForTest": keys}, NORMALIZE) | {"Global": {"model_name": name}}


def text_size(side, to, **more):
    return [Resize(Scaled(side, side, to, "down", multiple=32, snap="even", **more), OPENCV)]


CASES = {
    "vit": (hf("ViT", size=384), [Resize(Exactly(384, 384), LINEAR)]),
    "not square": (hf("ViT", size=256, default_to_square=False), [Resize(Cover(256, 256), LINEAR)]),
    "null is not square": (
        hf("ViT", size=256, default_to_square=None),
        [Resize(Cover(256, 256), LINEAR)],
    ),
    "square": (hf("CLIP", size=224, default_to_square=True), [Resize(SQUARE, CUBIC)]),
    "never square": (
        hf("Detr", size=600, default_to_square=True),
        [Resize(Edges(600, 1333), LINEAR)],
    ),
    "no resize": (hf("ViT", do_resize=False), []),
    "null turns it off": (hf("ViT", do_resize=None), []),
    "no class": (HF_NUMBERS | {"size": 224, "resample": 3.0}, [Resize(SQUARE, CUBIC)]),
    "clip": (hf("CLIP", size=224), [Resize(Cover(224, 224), CUBIC), Crop(SQUARE)]),
    "crop larger than the image": (
        hf("CLIP", size=200),
        [Resize(Cover(200, 200), CUBIC), Pad(SQUARE, "down"), Crop(SQUARE)],
    ),
    "convnext": (hf("ConvNext", size=224), [Resize(Cover(256, 256), CUBIC), Crop(SQUARE)]),
    "convnext warps": (hf("ConvNext", size=384), [Resize(Exactly(384, 384), CUBIC)]),
    "detr": (hf("Detr", size=600, max_size=1000), [Resize(Edges(600, 1000), LINEAR)]),
    "sam": (
        hf("Sam"),
        [
            Resize(Scaled(1024, 1024, "fit", "nearest"), LINEAR),
            Pad(Exactly(1024, 1024), normalized=True),
        ],
    ),
    "depth anything": (
        hf("DPT", size=518, keep_aspect_ratio=True, ensure_multiple_of=14),
        [Resize(Scaled(518, 518, "near", multiple=14), CUBIC)],
    ),
    "timm": (timm(crop_pct=0.95), [Resize(Cover(235, 235), CUBIC), Crop(SQUARE, "even")]),
    "timm squash": (
        timm(crop_pct=1, crop_mode="squash", interpolation="bilinear"),
        [Resize(SQUARE, LINEAR)],
    ),
    "timm border": (
        timm(crop_pct=1, crop_mode="border"),
        [Resize(Fit(224, 224), CUBIC), Pad(SQUARE, "down", (51, 102, 153))],
    ),
    "raw counts": ({"pretrained_cfg": {"img_size": 224, "mean": M, "std": S}}, []),
    "open_clip": (open_clip(), [Resize(Cover(224, 224), CUBIC), Crop(SQUARE, "even")]),
    "open_clip squash": (open_clip(resize_mode="squash"), [Resize(SQUARE, CUBIC)]),
    "ultralytics": (YOLO, LETTERBOX),
    "ultralytics dynamic": (
        YOLO | {"args": {"dynamic": True}},
        [LETTERBOX[0], Pad(Multiple(32), "down", (114,))],
    ),
    "ultralytics classifier": (
        YOLO | {"task": "classify", "imgsz": 224},
        [Resize(Cover(224, 224), LINEAR), Crop(SQUARE, "even")],
    ),
    "paddleclas": (
        paddle({"ResizeImage": {"resize_short": 256}}, {"CropImage": {"size": 224}}, NORMALIZE),
        [Resize(Scaled(256, 256, "cover"), OPENCV), Crop(SQUARE)],
    ),
    "paddle text detection": (
        paddle(
            DECODE_BGR,
            {"DetResizeForTest": {"limit_side_len": 960, "limit_type": "max"}},
            NORMALIZE,
        ),
        text_size(960, "shrink"),
    ),
    "exported with its own limit": (
        exported_detector("mine", limit_side_len=960, limit_type="max"),
        text_size(960, "shrink"),
    ),
    "exported with a least side": (
        exported_detector("PP-OCRv5_mobile_det", limit_side_len=64),
        text_size(64, "grow", limit=4000),
    ),
    "exported without a limit": (
        exported_detector("PP-OCRv5_mobile_det", resize_long=640),
        text_size(640, "shrink"),
    ),
    "paddle text line": (
        paddle(DECODE_BGR, {"RecResizeImg": {"image_shape": [3, 48, 320]}}),
        [Resize(Line(48, 320), OPENCV), Pad(Exactly(48, 320), normalized=True)],
    ),
    "paddledetection": (
        detection(
            {"type": "Resize", "target_size": [480, 640], "keep_ratio": False, "interp": 2},
            DET_NORMALIZE,
            {"type": "PadStride", "stride": 32},
        ),
        [Resize(Exactly(480, 640), "opencv-bicubic"), Pad(Multiple(32), normalized=True)],
    ),
    "paddledetection keeps the ratio": (
        detection({"type": "Resize", "target_size": [1333, 800]}, DET_NORMALIZE),
        [Resize(Zoom(800, 1333), OPENCV)],
    ),
    "paddleseg pads with no pixel's value": (
        {
            "Deploy": {
                "transforms": [{"type": "Padding", "target_size": [64, 32]}, {"type": "Normalize"}]
            }
        },
        [Pad(Exactly(32, 64), value=(0, 0, 0), normalized=True)],
    ),
    "mmdeploy": (
        mmdeploy(
            {"type": "Resize", "size": [640, 640], "keep_ratio": True},
            {"type": "Pad", "pad_to_square": True, "pad_val": {"img": [114, 114, 114]}},
            MM_NORMALIZE,
        ),
        [Resize(Scaled(640, 640, "turn", "nearest"), OPENCV), Pad(Square(), value=(114,))],
    ),
    "deepstream": (deepstream(infer_dims="3;224;224"), [Resize(SQUARE, "pillow-nearest")]),
    "deepstream pads in the corner": (
        deepstream(infer_dims="3;480;640", maintain_aspect_ratio=1, scaling_filter=1),
        [Resize(Fit(480, 640, "down"), OPENCV), Pad(Exactly(480, 640))],
    ),
    "deepstream pads all round": (
        deepstream(infer_dims="3;224;224", maintain_aspect_ratio=1, symmetric_padding=1),
        [Resize(Fit(224, 224, "down"), "pillow-nearest"), Pad(SQUARE, "down")],
    ),
    "albumentations crops": (
        albumentations(
            ("SmallestMaxSize", {"max_size": 256, "interpolation": 2}),
            ("CenterCrop", {"height": 224, "width": 224}),
            "Normalize",
        ),
        [Resize(Scaled(256, 256, "cover"), "opencv-bicubic"), Crop(SQUARE)],
    ),
    "albumentations pads after normalizing": (
        albumentations(
            ("LongestMaxSize", {"max_size_hw": [480, 640]}),
            "Normalize",
            ("PadIfNeeded", {"min_height": 480, "min_width": 640, "position": "top_left"}),
        ),
        [LETTERBOX[0], Pad(Exactly(480, 640), normalized=True)],
    ),
    "own": ({"rescale": "1/255", **NUMBERS}, []),
}
REFUSALS = {
    "cuts the image into tiles": hf("LlavaNext"),
    "list of patches": hf("Qwen2VL"),
    "with do_pan_and_scan": hf("Gemma3", do_pan_and_scan=True),
    "'Custom' sizes the image in a way of its own": hf("Custom", size=224, **HF_NUMBERS),
    "model's own code": hf("ViT", auto_map={"AutoImageProcessor": "own.Processor"}),
    "pillow-hamming": hf("ViT", resample=5),
    "meaning of crop_pct": HF_NUMBERS | {"size": 224, "crop_pct": 0.9},
    "size must hold": hf("ViT", size=0),
    "needs a size with shortest_edge": hf("ConvNext", size={"height": 8, "width": 8}),
    "crop_pct must be above 0": timm(crop_pct=-1),
    "imgsz must hold": YOLO | {"imgsz": [1e9, 640]},
    "the step 'WarpAffine'": detection({"type": "WarpAffine"}, DET_NORMALIZE),
    "opencv-area": mmdeploy({"type": "Resize", "size": 8, "interpolation": "area"}, MM_NORMALIZE),
    "padded after normalizing": mmdeploy(
        MM_NORMALIZE, {"type": "Pad", "size_divisor": 32}, {"type": "Resize", "size": 8}
    ),
    "NVIDIA's hardware": deepstream(infer_dims="3;8;8", scaling_filter=4),
    "letterbox --align corner --pad-value 0": deepstream(maintain_aspect_ratio=1),
    "the step 'RandomCrop'": albumentations("RandomCrop", "Normalize"),
    "the image's own pixels": albumentations(
        ("PadIfNeeded", {"min_height": 8, "min_width": 8, "border_mode": 4}), "Normalize"
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_however_it_is_saved(tmp_path, case):
    data, steps = CASES[case]
    for saver in SAVERS.values():
        (tmp_path / "config").write_bytes(saver(data).encode())
        assert load_steps(tmp_path / "config") == tuple(steps)


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refused_geometry_leaves_the_numbers_usable(tmp_path, cause):
    (path := tmp_path / "config").write_text(json.dumps(REFUSALS[cause]))
    with pytest.raises(NormpluginError, match=cause) as caught:
        load_steps(path)
    assert str(caught.value).startswith(str(path))
    assert len(Normalization.load(path).mean) == 3


def test_the_models_own_config_names_the_class(tmp_path):
    keys = HF_NUMBERS | {"size": 224, "crop_pct": 0.875}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(keys))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "resnet"}))
    assert load_steps(tmp_path) == (Resize(Cover(256, 256), CUBIC), Crop(SQUARE))


def model_with(folder, suffix, metadata, **arguments):
    onnx.helper.set_model_props(model := image_model(**arguments), metadata)
    path = saved(model, folder / "m.onnx")
    if suffix == ".xml":
        ov.save_model(ov.Core().read_model(path), path := folder / "m.xml")
    return path


@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
class TestInsideAModel:
    def test_ultralytics(self, tmp_path, suffix):
        keys = YOLO | {"args": {"dynamic": False}, "names": {0: "cat"}}
        path = model_with(tmp_path, suffix, {key: str(value) for key, value in keys.items()})
        assert load_steps(path) == LETTERBOX
        assert Normalization.load(path) == Normalization.preset("unit")

    def test_model_api(self, tmp_path, suffix):
        keys = {"model_type": "YOLOv8", "mean_values": "1 2 3", "pad_value": "7"}
        path = model_with(tmp_path, suffix, {f"model_info {k}": v for k, v in keys.items()})
        assert load_steps(path) == (Resize(Fit(8, 10), OPENCV), Pad(Exactly(8, 10), "down", (7,)))
        assert Normalization.load(path) == Normalization([1, 2, 3], 255, 1, "rgb")

    @pytest.mark.parametrize(
        ("cause", "metadata"),
        [
            ("holds no config", {"author": "someone"}),
            ("already inside", {"model_info embedded_processing": "True"}),
            ("clips the pixels", {"model_info intensity_mode": "window"}),
        ],
    )
    def test_refusals(self, tmp_path, suffix, cause, metadata):
        with pytest.raises(NormpluginError, match=cause):
            Normalization.load(model_with(tmp_path, suffix, metadata))

    def test_a_damaged_file(self, tmp_path, suffix):
        path = model_with(tmp_path, suffix, {})
        path.write_bytes(path.read_bytes()[:200])
        with pytest.raises(NormpluginError, match="cannot be read as a model"):
            load_steps(path)

    @pytest.mark.parametrize(
        ("declared", "arguments", "padded"),
        [
            (["n", 3, "h", "w"], None, Multiple(32)),
            (["n", 3, "h", "w"], "{'half': False}", Multiple(32)),
            (["n", 3, "h", "w"], "{'dynamic': False}", Exactly(480, 640)),
            (["n", 3, 8, 10], None, Exactly(480, 640)),
            (["n", 3, 8, 10], "{'dynamic': True}", Exactly(480, 640)),
        ],
    )
    def test_the_graph_tells_a_dynamic_export(self, tmp_path, suffix, declared, arguments, padded):
        keys = {key: str(value) for key, value in (YOLO | {"args": arguments}).items() if value}
        assert load_steps(model_with(tmp_path, suffix, keys, declared=declared))[1].size == padded

    @pytest.mark.parametrize(("reverse", "color"), [("False", "rgb"), ("True", "bgr")])
    def test_geti_feeds_rgb(self, tmp_path, suffix, reverse, color):
        for sign in ("otx_config", "model_info otx_version", "model_info getitune_version"):
            keys = {sign: "2", "model_info reverse_input_channels": reverse}
            assert Normalization.load(model_with(tmp_path, suffix, keys)).color == color


def ultralytics_xml(folder, is_classifier, start=None):
    """With the keys that its exporter sets."""
    model = ov.Core().read_model(image_model(start, size=(8, 8)).SerializeToString())
    keys = {"model_type": "YOLO", "reverse_input_channels": True, "pad_value": 114}
    keys |= {} if is_classifier else {"resize_type": "fit_to_window_letterbox"}
    for key, value in (keys | {"scale_values": [255.0]}).items():
        model.set_rt_info(value, ["model_info", key])
    ov.save_model(model, folder / "m.xml")
    return folder / "m.xml"


@pytest.mark.parametrize("keys", [{}, {"task": "classify"}, {"head": "RTDETRDecoder"}], ids=str)
def test_an_ultralytics_xml_follows_the_metadata_beside_it(save, tmp_path, keys):
    path = ultralytics_xml(tmp_path, "task" in keys)
    steps = load_steps(save(YOLO | keys, "metadata.yaml"))
    assert load_steps(path) == steps
    assert Normalization.load(path) == Normalization(0, [255] * 3, 1, "rgb")


def test_an_ultralytics_xml_alone(tmp_path):
    def sampling(net, x):
        return net.op("GridSample", x, net.normal(1, 8, 8, 2))

    box = Exactly(8, 8)
    cropped = Resize(Cover(8, 8), LINEAR), Crop(box, "even")
    assert load_steps(ultralytics_xml(tmp_path, True)) == cropped
    assert load_steps(ultralytics_xml(tmp_path, False, sampling)) == (Resize(box, OPENCV),)
    assert load_steps(ultralytics_xml(tmp_path, False))[1] == Pad(box, "down", (114,))


def test_nvinferserver_takes_the_size_from_its_backend(save):
    text = """infer_config {
      backend { inputs: [{name: "image" dims: [360, 640, 3]}] outputs [{name: "a"}, {name: "b"}] }
      preprocess {
        tensor_order: TENSOR_ORDER_NHWC maintain_aspect_ratio: 1 frame_scaling_filter: 1
      }
    }"""
    assert load_steps(save(text)) == (Resize(Fit(360, 640, "down"), OPENCV), Pad(Exactly(360, 640)))
