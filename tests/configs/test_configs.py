import json
import os
import pickle
import re

import pytest
import yaml

from normplugin.base.errors import NormpluginError
from normplugin.base.sniff import open_problem
from normplugin.configs import load_by_input
from normplugin.inputs.normalization import Normalization
from normplugin.readers.limits import MAX_BYTES, MAX_VALUES

MEAN, STD = [0.2, 0.4, 0.6], [0.4, 0.2, 0.8]
M, S = [51, 102, 153], [102, 51, 204]
RGB, BGR, REVERSED = (M, S, "rgb"), (M, S, "bgr"), (M[::-1], S[::-1], "bgr")
HALF, UNIT = ([127.5] * 3, [127.5] * 3), ([0] * 3, [255] * 3)
IMAGENET = ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])
NUMBERS, HF_NUMBERS = {"mean": MEAN, "std": STD}, {"image_mean": MEAN, "image_std": STD}
DECODE_BGR = {"DecodeImage": {"img_mode": "BGR"}}
NORMALIZE = {"NormalizeImage": {"scale": "1./255.", **NUMBERS}}
DET_NORMALIZE = {"type": "NormalizeImage", **NUMBERS}


def hf(name, **keys):
    return {"image_processor_type": f"{name}ImageProcessor", **keys}


def paddle(*steps):
    return {"PreProcess": {"transform_ops": list(steps)}}


def detection(*steps):
    return {"Preprocess": list(steps)}


def reader(**keys):
    return {"TestReader": {"sample_transforms": [{"NormalizeImage": NUMBERS}], **keys}}


def zoo(*flags):
    return {"model_optimizer_args": ["--input=data", *flags]}


def mmdeploy(loading=None, **keys):
    steps = [
        {"type": "LoadImageFromFile", **(loading or {})},
        {"type": "Normalize", "mean": M, "std": S, **keys},
    ]
    return {"pipeline": {"tasks": [{"transforms": steps}, {"module": "Net"}]}}


def albumentations(*steps):
    """Each step is a class's name, or that with its keys."""
    pairs = [(step, {}) if isinstance(step, str) else step for step in steps]
    listed = [{"__class_fullname__": name, "p": 1.0, **keys} for name, keys in pairs]
    return {"transform": {"__class_fullname__": "Compose", "p": 1.0, "transforms": listed}}


def tflite(color, **options):
    unit = {"options_type": "NormalizationOptions", "options": options}
    image = {"content": {"content_properties": {"color_space": color}}, "process_units": [unit]}
    return {"subgraph_metadata": [{"input_tensor_metadata": [image]}]}


CASES = {
    "hf without a class": (HF_NUMBERS, RGB),
    "hf nested": ({"image_processor": HF_NUMBERS, "feature_extractor": {"feature_size": 1}}, RGB),
    "hf scalars": (hf("Custom", image_mean=0.5, image_std=0.5), (*HALF, "rgb")),
    "hf one channel": (hf("ViT", image_mean=[0.2], image_std=[0.4]), ([51], [102], "gray")),
    "hf class defaults": (hf("Fuyu", image_mean=None), (*HALF, "rgb")),
    "hf old class name": ({"feature_extractor_type": "DetrFeatureExtractor"}, (*IMAGENET, "rgb")),
    "hf not normalizing": (hf("ViT", do_normalize=False, **HF_NUMBERS), (*UNIT, "rgb")),
    "hf not rescaling": (
        hf("ViT", do_rescale=False, rescale_factor=0.1, image_mean=M, image_std=S),
        RGB,
    ),
    "hf null for normalizing": (hf("ViT", do_normalize=None), (*UNIT, "rgb")),
    "hf null for rescaling": (hf("ViT", do_rescale=None, image_mean=M, image_std=S), RGB),
    "rt-detr": (hf("RTDetr", **HF_NUMBERS), (*UNIT, "rgb")),
    "mobilevit": (hf("MobileViT", do_normalize=True, **HF_NUMBERS), (*UNIT, "bgr")),
    "mobilevit unflipped": (hf("MobileViT", do_flip_channel_order=False), (*UNIT, "rgb")),
    "efficientnet": (
        hf("EfficientNet", rescale_offset=True, **HF_NUMBERS),
        ([306, 357, 408], [40.8, 10.2, 163.2], "rgb"),
    ),
    "efficientnet top only": (
        hf("EfficientNet", do_normalize=False, **HF_NUMBERS),
        ([0] * 3, S, "rgb"),
    ),
    "vivit": (hf("Vivit", do_normalize=False), (*HALF, "rgb")),
    "layoutlmv2": (hf("LayoutLMv2"), ([0] * 3, [1] * 3, "bgr")),
    "flip after normalizing": (hf("Tvp", **HF_NUMBERS), REVERSED),
    "flip before normalizing": (hf("PPOCRV6SmallRec", **HF_NUMBERS), BGR),
    "superglue": (hf("SuperGlue"), ([0], [255], "gray")),
    "timm": ({"pretrained_cfg": NUMBERS}, RGB),
    "timm defaults": ({"pretrained_cfg": {"input_size": [3, 8, 8]}}, (*IMAGENET, "rgb")),
    "timm flat": ({"architecture": "net", "input_size": [3, 8, 8], **NUMBERS}, RGB),
    "raw counts": ({"pretrained_cfg": {"mean": M, "std": S}}, (M, S, None)),
    "reflectances": ({"pretrained_cfg": {"bands": ["B02"], **NUMBERS}}, (MEAN, STD, None)),
    "paddleocr": (paddle(DECODE_BGR, {"DetResizeForTest": None}, NORMALIZE), BGR),
    "paddleocr training": (
        {
            "Train": {"dataset": {"transforms": [{"NormalizeImage": None}]}},
            "Eval": {"dataset": {"transforms": [DECODE_BGR, NORMALIZE]}},
        },
        BGR,
    ),
    "paddleocr recognition": (paddle(DECODE_BGR, {"RecResizeImg": None}), (*HALF, "bgr")),
    "paddleocr gray": (paddle(DECODE_BGR, {"GrayRecResizeImg": None}), ([128], [128], "gray")),
    "paddleclas": (paddle({"CropImage": {"size": 8}}, NORMALIZE, {"ToCHWImage": None}), RGB),
    "paddleclas defaults": (paddle({"NormalizeImage": None}), (*IMAGENET, "rgb")),
    "detection unscaled": (detection(DET_NORMALIZE | {"is_scale": False}), (MEAN, STD, "rgb")),
    "detection none": (detection(DET_NORMALIZE | {"norm_type": "none"}), (*UNIT, "rgb")),
    "detection swap after": (
        detection(DET_NORMALIZE, {"type": "Permute", "to_bgr": True}),
        REVERSED,
    ),
    "detection swap before": (detection({"type": "WarpAffine"}, DET_NORMALIZE), BGR),
    "detection reader": (reader(fuse_normalize=False), RGB),
    "paddleclas retrieval": (
        {"DataLoader": {"Eval": {"Query": {"dataset": {"transform_ops": [NORMALIZE]}}}}},
        RGB,
    ),
    "paddleseg": ({"Deploy": {"transforms": [{"type": "Normalize", **NUMBERS}]}}, RGB),
    "paddleseg defaults": (
        {"val_dataset": {"transforms": [{"type": "Normalize"}]}},
        (*HALF, "rgb"),
    ),
    "open_clip": ({"model_cfg": {}, "preprocess_cfg": NUMBERS}, RGB),
    "model zoo": (zoo(f"--mean_values=data{M}", f"--scale_values=data{S}"), BGR),
    "model zoo rgb": (zoo("--reverse_input_channels", "--scale=255"), (*UNIT, "rgb")),
    "deepstream": (
        {"property": {"net-scale-factor": 0.02, "offsets": "51;102;153", "model-color-format": 1}},
        (M, [50] * 3, "bgr"),
    ),
    "tflite": (tflite("RGB", mean=[127.5], std=[127.5]), (*HALF, "rgb")),
    "tflite gray": (tflite("GRAYSCALE", mean=[1], std=[2]), ([1], [2], "gray")),
    "albumentations": (albumentations(("Normalize", NUMBERS), "ToTensorV2"), RGB),
    "albumentations for training": (
        albumentations(
            "RandomResizedCrop",
            ("ToGray", {"p": 0.1}),
            ("albumentations.augmentations.transforms.Normalize", {"p": 0, "always_apply": True}),
        ),
        (*IMAGENET, "rgb"),
    ),
    "albumentations in two steps": (
        albumentations("ToFloat", ("Normalize", NUMBERS | {"max_pixel_value": 1})),
        RGB,
    ),
    "mmdeploy": (mmdeploy(), RGB),
    "mmdeploy bgr": (mmdeploy(to_rgb=False), BGR),
    "mmdeploy loads rgb": (mmdeploy({"channel_order": "rgb"}, to_rgb=False), RGB),
    "mmdeploy gray": (mmdeploy({"color_type": "grayscale"}, mean=[1], std=[2]), ([1], [2], "gray")),
    "ultralytics": ({"author": "Ultralytics", "stride": 32}, (*UNIT, "rgb")),
    "ultralytics gray": (
        {"stride": 32, "task": "detect", "imgsz": [8, 8], "names": ["a"], "channels": 1},
        ([0], [255], "gray"),
    ),
    "own": ({"format": 1, "inputs": {"x": {"mean": M, "std": S, "color": "bgr"}}}, BGR),
    "own flat": ({"rescale": "1/255", **NUMBERS}, (M, S, None)),
}


def respelled(value):
    """Keys in reverse order, and every scalar quoted, floats in exponent form."""
    if isinstance(value, dict):
        return {key: respelled(item) for key, item in reversed(value.items())}
    if isinstance(value, list):
        return [respelled(item) for item in value]
    if isinstance(value, float):
        return f"{value:E}"
    return value if value is None else str(value)


SAVERS = {
    "json": json.dumps,
    "yaml": yaml.safe_dump,
    "windows json": lambda data: "\ufeff" + json.dumps(data, indent=1).replace("\n", "\r\n"),
    "windows yaml": lambda data: "\ufeff" + yaml.safe_dump(data).replace("\n", "\r\n"),
    "respelled": lambda data: json.dumps(respelled(data)),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_however_it_is_saved(save, case):
    data, (mean, std, color) = CASES[case]
    for saver in SAVERS.values():
        found = Normalization.load(save(saver(data)))
        pixels = found.in_input_units()
        assert found.rescale is not None
        assert [*pixels.mean, *pixels.std] == pytest.approx([*mean, *std])
        assert found.color == color


def test_origin_names_the_file_and_each_source(save):
    found = Normalization.load(save(paddle(DECODE_BGR, {"NormalizeImage": {"scale": 1}}), "a.yml"))
    assert found.origin == (
        "a.yml (PaddleOCR): mean/std from the library's default, "
        "rescale from NormalizeImage.scale, color from DecodeImage.img_mode"
    )


def test_yaml_aliases_tags_and_bare_exponents(save):
    text = "a: &a {mean: !!python/tuple [2e0, 2, 2], std: [4, 4, 4]}\n"
    text += "TestDataset: !ImageFolder {path: images}\n"
    text += "Preprocess: [{<<: *a, type: Normalize, is_scale: no}]"
    assert Normalization.load(save(text)) == Normalization([2] * 3, 4, 1, "rgb")


def test_deepstream_as_it_is_typed(save):
    lines = [
        "\ufeff# A detector",
        "[property]",
        "  net-scale-factor = 0.5 # half",
        "offsets=1;2;3;",
    ]
    lines += ["", "[class-attrs-all]", "topk=20"]
    assert Normalization.load(save("\r\n".join(lines))) == Normalization([1, 2, 3], 2, 1, "rgb")


@pytest.mark.parametrize(
    ("preprocess", "want"),
    [
        (
            "network_format: IMAGE_FORMAT_BGR # a comment\r\n"
            "normalize {\r\n scale_factor: 0.02\r\n channel_offsets: [105, 110, 120] }",
            Normalization([105, 110, 120], 50, 1, "bgr"),
        ),
        (
            "network_format: 3; normalize: {channel_offsets: 1.5f}",
            Normalization(1.5, 1, 1, "gray"),
        ),
        ("network_format: MEDIA_FORMAT_NONE", Normalization([0] * 3, 1, 1, "rgb")),
    ],
)
def test_nvinferserver(save, preprocess, want):
    text = f"# Triton\ninfer_config\n{{ gpu_ids: [0] preprocess {{ {preprocess} }} }}\n"
    assert Normalization.load(save(text + "input_control { interval: 0 }")) == want


def bomb(body):
    levels = (f"k{i + 1}: &k{i + 1} " + body % ", ".join([f"*k{i}"] * 9) for i in range(20))
    return "\n".join(["k0: &k0 {a: 1}", *levels])


REFUSALS = {
    "image_mean is missing": hf("Custom"),
    "own mean and std": hf("Pix2Struct"),
    "cluster numbers": hf("ImageGPT"),
    "set image_processor_type": {"do_flip_channel_order": True, **HF_NUMBERS},
    "neither true nor false": hf("ViT", do_normalize="maybe"),
    "ambiguous": hf("ViT", image_mean="0,5"),
    "wrong kind": hf("ViT", image_mean=[[1]]),
    "std holds a zero": hf("ViT", image_std=0),
    "no channel count": hf("ViT", image_mean=0, image_std=1, num_channels=10**12),
    "not a number": paddle({"NormalizeImage": {"scale": "float(1)/255"}}),
    "two models": {name: {"transform_ops": []} for name in ("DetPreProcess", "RecPreProcess")},
    "normalizes twice": paddle(NORMALIZE, NORMALIZE),
    "may change pixel values": paddle({"SRNRecResizeImg": None}),
    "raw pixels": detection({"type": "Resize"}),
    "3 means and 1 stds": detection(DET_NORMALIZE | {"std": [1]}),
    "fuse_normalize the exported model": reader(fuse_normalize=True),
    "raw BGR": zoo(),
    "mean-file": "[property]\nmean-file=mean.ppm",
    "offsets needs 3": "[property]\noffsets=1;2",
    "line 2 is neither": "[property]\nnet-scale-fa",
    "mean_file": 'infer_config { preprocess { normalize { mean_file: "mean.ppm" } } }',
    "another plugin": "infer_config { input_tensor_from_meta { is_first_dim_batch: true } }",
    "protobuf text.*truncated": "infer_config { preprocess { normalize { scale_factor: 0.",
    "lacks its name or its value": "infer_config { preprocess { normalize { scale_factor } } }",
    "more than 32": "infer_config {" + "a {" * 100_000,
    "network_format is 'yuv'": "infer_config { preprocess { network_format: YUV } }",
    "'CLAHE' may change": albumentations("CLAHE", "Normalize"),
    "image's own statistics": albumentations(("Normalize", {"normalization": "min_max"})),
    "that it always runs": albumentations(("Normalize", {"p": 0.5})),
    "color_space is 'rgb.'": tflite("RGB.", mean=[1], std=[2]),
    "not valid JSON .*line 1": '// By hand\n{"mean": 1}',
    "no Normalize step": {"pipeline": {"tasks": []}},
    "no rescale": NUMBERS,
    "'scale' is unknown": {"mean": M, "scale": S},
    "format 3": {"format": 3, "inputs": {}},
    "no inputs": {"format": 1, "inputs": {}},
    "known kind": {"model_type": "bert"},
    "is empty": "\ufeff\r\n",
    "JSON.*truncated": '{"image_mean": [0.5, 0.',
    "YAML.*truncated": "Preprocess:\n- mean: [0.5, 0.",
    "YAML.*python/name": "a: !!python/name:math.pi",
    "YAML.*month": "date: 2020-13-45",
    "HTML page": "\n<!DOCTYPE html><html></html>",
    "Git LFS pointer": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "not UTF-8": "{}".encode("utf-16"),
    "UTF-8 text": "{}  ".encode("utf-16-le"),
    "save it as UTF-8": "# Größe\nmean: 1".encode("cp1252"),
    "is a pickle": pickle.dumps({"mean": M}),
    "larger than 4 MiB": "#" * (MAX_BYTES + 1),
    "32 levels": '{"a":' * 33 + "1" + "}" * 33,
    "levels deep": '{"a":' * 100_000,
    "nested more": "[" * 100_000,
    "200,000 values": {"a": [0] * MAX_VALUES},
    "aliases": bomb("[%s]"),
    "aliases in full": bomb("{<<: [%s]}"),
    "refers to itself": "a: &a [*a]",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_the_file_and_the_cause(save, cause):
    path = save(REFUSALS[cause])
    with pytest.raises(NormpluginError) as caught:
        Normalization.load(path)
    assert str(caught.value).startswith(str(path))
    assert caught.match(cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bytes(range(256)), "binary data"),
        (b"\x89PNG\r\n\x1a\n" + bytes(MAX_BYTES), "binary data"),
        ('name: "net"\ninput [\n  { name: "x" }\n]\n', "no format that normplugin reads"),
        ("[tool]\nmean = [\n  0.5,\n]\n", "no format that normplugin reads"),
        ("if a:\n    b = {1: 2}\nelse: c: d\n", "no format that normplugin reads"),
        ('{"mean": [1, 2, 3],}', "not valid JSON.*correct it"),
    ],
    ids=["bytes", "picture", "protobuf", "toml", "python", "comma"],
)
def test_a_whole_file_is_not_called_truncated_or_badly_encoded(save, content, cause):
    with pytest.raises(NormpluginError, match=cause) as caught:
        Normalization.load(save(content))
    assert not re.search("truncated|UTF-8", str(caught.value).partition(": ")[2])


def test_several_inputs_need_load_by_input(save):
    entries = {"a": {"mean": [1], "std": [2]}, "b": {"mean": [3], "std": [4], "color": "gray"}}
    path = save({"format": 1, "inputs": entries})
    assert load_by_input(path) == {"a": Normalization(1, 2, 1), "b": Normalization(3, 4, 1, "gray")}
    with pytest.raises(NormpluginError, match="several inputs"):
        Normalization.load(path)


def test_folder(save, tmp_path):
    save({"model_type": "vit"}, "config.json")
    with pytest.raises(NormpluginError, match="holds no config"):
        Normalization.load(tmp_path)
    save(hf("ViT"), "preprocessor_config.json")
    save({"processor_class": "CLIPProcessor"}, "processor_config.json")
    assert Normalization.load(tmp_path) == Normalization.preset("inception")
    save({"image_processor": hf("CLIP")}, "processor_config.json")
    assert Normalization.load(tmp_path) == Normalization.preset("clip")
    save(paddle(NORMALIZE), "inference.yml")
    with pytest.raises(NormpluginError, match="disagree"):
        Normalization.load(tmp_path)


def test_open_problem(save, tmp_path):
    assert open_problem(save(b"\x08\x09")) is None
    assert open_problem(save('<?xml version="1.0"?><net/>')) is None
    assert "is a directory" in open_problem(tmp_path)
    assert "does not exist" in open_problem(tmp_path / "absent")
    words = "does not exist" if os.name == "nt" else "cannot be read"
    assert words in open_problem(tmp_path / ("n" * 5000))
