"""What a model baked from a config of speech, scans or tables computes, against its own library.

Each library writes the config where it has a writer, and prepares the same input. The model only
returns its input. Each cell is the largest error as a share of the largest value, and may be 1e-4.
Resized pictures may differ by 2 gray levels. A library that is not installed is reported as such.
Beside the extra "references" it uses albumentations, scikit-learn and stable-baselines3, and these,
for which pip's --no-deps suffices: kaldiio espnet typeguard funasr librosa nnunetv2 monai
tflite-support.
"""

import argparse
import json
import os
import sys
import tempfile
import warnings
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path

import numpy as np
import onnxruntime
import openvino

import ort_transforms
import ov_normplugin
from benchmarks.libraries import echo
from benchmarks.photos import frame
from normplugin import Geometry, InputFormat, Normalization

RANDOM = np.random.default_rng(0)
SOUND = RANDOM.normal(30, 900, 16000).astype(np.int16)
FEATURES = RANDOM.normal(np.linspace(5, 15, 80), np.linspace(1, 4, 80), (300, 80)).astype("f4")
SUMS, SQUARES = FEATURES.sum(0, "f8"), (FEATURES.astype("f8") ** 2).sum(0)
MATRIX = np.array([[*SUMS, len(FEATURES)], [*SQUARES, 0]])
SCAN = RANDOM.integers(-1024, 3000, (2, 8, 9, 10), np.int16)
_TYPES = {"int16": "i16", "uint8": "u8", "float32": "f32"}


def one_module(name):
    """Import it without running its package's own code, which needs many more packages."""
    if not (spec := find_spec(package := name.partition(".")[0])):
        raise ModuleNotFoundError(name=package)
    sys.modules.setdefault(package, module_from_spec(spec))
    return import_module(name)


def waveform(name, **keys):
    def make(folder):
        import transformers

        (extractor := getattr(transformers, name)(**keys)).save_pretrained(folder)
        return folder, SOUND, extractor(SOUND / 32768, sampling_rate=16000)["input_values"][0]

    return make


def filter_bank(name, switch, key):
    """The input is what the extractor gives with its normalization turned off."""

    def make(folder):
        import transformers

        on, off = (getattr(transformers, name)(**{switch: value}) for value in (True, False))
        on.save_pretrained(folder)
        return folder, *(each(SOUND / 32768, sampling_rate=16000)[key][0] for each in (off, on))

    return make


def kaldi(**how):
    """kaldiio writes the matrix, and ESPnet's port of Kaldi's formula applies what it reads."""

    def make(folder):
        import kaldiio

        kaldiio.save_ark(path := str(folder / "cmvn.ark"), {"global": MATRIX}, **how)
        ((_, matrix),) = kaldiio.load_ark(path)
        np.save(folder / "matrix.npy", matrix)
        return path, FEATURES, _global_mvn(folder / "matrix.npy")

    return make


def _global_mvn(path):
    import torch
    from espnet2.layers.global_mvn import GlobalMVN

    return GlobalMVN(path)(torch.tensor(FEATURES[None]))[0][0]


def espnet(folder):
    np.savez(folder / "feats_stats.npz", count=len(FEATURES), sum=SUMS, sum_square=SQUARES)
    return folder, FEATURES, _global_mvn(folder / "feats_stats.npz")


def funasr(folder):
    import torch

    frontend = one_module("funasr.frontends.wav_frontend")
    lines = ["<Nnet>", "<Splice> 80 80", "[ 0 ]"]
    for name, values in {"AddShift": -FEATURES.mean(0), "Rescale": 1 / FEATURES.std(0)}.items():
        lines += [f"<{name}> 80 80", f"<LearnRateCoef> 0 [ {' '.join(map(str, values))} ]"]
    (folder / "am.mvn").write_text("\n".join([*lines, "</Nnet>"]))
    numbers = frontend.load_cmvn(folder / "am.mvn")
    return folder, FEATURES, frontend.apply_cmvn(torch.tensor(FEATURES), numbers)


def nnunet(*schemes):
    def make(folder):
        found = vars(
            one_module("nnunetv2.preprocessing.normalization.default_normalization_schemes")
        )
        bounds = [{"percentile_00_5": -42 * at, "percentile_99_5": 176 + at} for at in (1, 2)]
        numbers = [{"mean": 93.2, "std": 40.8, **each} for each in bounds]
        plans = {
            "configurations": {"3d_fullres": {"normalization_schemes": schemes}},
            "foreground_intensity_properties_per_channel": dict(enumerate(numbers)),
        }
        (folder / "plans.json").write_text(json.dumps(plans))
        channels = zip(schemes, numbers, SCAN, strict=True)
        return folder, SCAN, [found[name](False, keys).run(x) for name, keys, x in channels]

    return make


def monai(*steps):
    def make(folder):
        from monai.bundle import ConfigParser

        listed = [{"_target_": name, "keys": "image", **keys} for name, keys in steps]
        config = {
            "low": -57,
            "preprocessing": {"_target_": "Compose", "transforms": listed},
            "inferer": {"_target_": "SimpleInferer"},
            "network_def": {"spatial_dims": 3},
        }
        ConfigParser.export_config_file(config, path := folder / "inference.yaml", "yaml")
        transform = ConfigParser(config).get_parsed_content("preprocessing")
        return path, SCAN, transform({"image": SCAN.astype("f4")})["image"]

    return make


def scikit_learn(*steps):
    def make(_):
        from sklearn import pipeline, preprocessing

        scalers = (getattr(preprocessing, name)(**keys) for name, keys in steps)
        fitted = pipeline.make_pipeline(*scalers).fit(FEATURES[:50])
        return Normalization.from_scaler(fitted), FEATURES, fitted.transform(FEATURES)

    return make


def stable_baselines(_):
    from gymnasium import Env, spaces
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = Env()
    env.observation_space = env.action_space = spaces.Box(-99, 99, FEATURES.shape[1:])
    wrapper = VecNormalize(DummyVecEnv([lambda: env]), clip_obs=2)
    wrapper.obs_rms.update(FEATURES[:50])
    return Normalization.from_scaler(wrapper), FEATURES, wrapper.normalize_obs(FEATURES)


def albumentations(*steps):
    def make(folder):
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
        import albumentations as library

        transform = library.Compose([getattr(library, name)(**keys) for name, keys in steps])
        library.save(transform, path := folder / "transform.yaml", "yaml")
        return path, frame(523, 701), transform(image=frame(523, 701))["image"].transpose(2, 0, 1)

    return make


def tflite(folder):
    """TFLite's own classes write the file. It has no code in Python that applies the numbers."""
    import flatbuffers

    meta = one_module("tensorflow_lite_support.metadata.metadata_schema_py_generated")
    schema = one_module("tensorflow_lite_support.metadata.schema_py_generated")

    def built(kind, **fields):
        vars(made := kind()).update(fields)
        return made

    def packed(root, identifier):
        (builder := flatbuffers.Builder(0)).Finish(root.Pack(builder), identifier)
        return builder.Output()

    mean, std = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
    unit = built(
        meta.ProcessUnitT,
        optionsType=meta.ProcessUnitOptions.NormalizationOptions,
        options=built(meta.NormalizationOptionsT, mean=mean, std=std),
    )
    content = built(
        meta.ContentT,
        contentPropertiesType=meta.ContentProperties.ImageProperties,
        contentProperties=built(meta.ImagePropertiesT, colorSpace=meta.ColorSpaceType.RGB),
    )
    tensor = built(meta.TensorMetadataT, name="image", content=content, processUnits=[unit])
    graph = built(meta.SubGraphMetadataT, inputTensorMetadata=[tensor])
    data = packed(built(meta.ModelMetadataT, subgraphMetadata=[graph]), b"M001")
    model = built(
        schema.ModelT,
        buffers=[schema.BufferT(), built(schema.BufferT, data=data)],
        metadata=[built(schema.MetadataT, name="TFLITE_METADATA", buffer=1)],
    )
    (folder / "model.tflite").write_bytes(packed(model, b"TFL3"))
    return folder / "model.tflite", frame(8, 9), ((frame(8, 9) - mean) / std).transpose(2, 0, 1)


_WINDOW = "ScaleIntensityRanged", {"a_min": "@low", "a_max": 164, "b_min": -1, "b_max": 1}
_FIXED = {"subtrahend": [0.2, 0.4], "divisor": [0.5, -2], "channel_wise": True}
_SQUARE = {"min_height": 320, "min_width": 320, "fill": 114}
CASES = {
    "transformers, wav2vec2": waveform("Wav2Vec2FeatureExtractor"),
    "transformers, wav2vec2 turned off": waveform("Wav2Vec2FeatureExtractor", do_normalize=False),
    "transformers, SpeechT5": waveform("SpeechT5FeatureExtractor", do_normalize=True),
    "transformers, AST": filter_bank("ASTFeatureExtractor", "do_normalize", "input_values"),
    "transformers, Speech2Text": filter_bank(
        "Speech2TextFeatureExtractor", "do_ceptral_normalize", "input_features"
    ),
    "kaldiio, binary": kaldi(),
    "kaldiio, text": kaldi(text=True),
    "ESPnet": espnet,
    "FunASR": funasr,
    "nnU-Net, CT": nnunet("CTNormalization", "CTNormalization"),
    "nnU-Net, CT beside another": nnunet("CTNormalization", "NoNormalization"),
    "MONAI, window": monai((_WINDOW[0], _WINDOW[1] | {"clip": True})),
    "MONAI, chain": monai(
        _WINDOW,
        ("NormalizeIntensityd", _FIXED),
        ("ThresholdIntensityd", {"threshold": 3, "cval": 3, "above": False}),
        ("ScaleIntensityd", {"minv": None, "maxv": None, "factor": 0.5}),
    ),
    "MONAI, own statistics": monai(("NormalizeIntensityd", {"channel_wise": True})),
    "scikit-learn, standard": scikit_learn(("StandardScaler", {})),
    "scikit-learn, chain": scikit_learn(
        ("RobustScaler", {}), ("MinMaxScaler", {"clip": True}), ("MaxAbsScaler", {})
    ),
    "Stable-Baselines3": stable_baselines,
    "Albumentations, crop": albumentations(
        ("SmallestMaxSize", {"max_size": 256}),
        ("CenterCrop", {"height": 224, "width": 224}),
        ("Normalize", {}),
    ),
    "Albumentations, letterbox": albumentations(
        ("LongestMaxSize", {"max_size": 320}), ("PadIfNeeded", _SQUARE), ("ToFloat", {})
    ),
    "TFLite": tflite,
}


def errors(make):
    """The error on each runtime, and the most that it may be."""
    with tempfile.TemporaryDirectory() as folder:
        config, x, want = make(Path(folder))
        x, want = np.asarray(x)[None], np.asarray(want, np.float32)[None]
        numbers = config if isinstance(config, Normalization) else Normalization.load(config)
        is_picture = x.dtype == np.uint8
        resized = is_picture and x.shape[1:3] != want.shape[2:]
        fed = InputFormat(_TYPES[x.dtype.name], "nhwc" if is_picture else None)
        arguments = echo(Path(folder, "echo.onnx"), want.shape), numbers, fed
        geometry = Geometry.load(config) if resized else None
        proto = ort_transforms.bake(*arguments, geometry=geometry).model
        model = ov_normplugin.bake(*arguments, geometry=geometry).model
    found = (
        onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": x})[0],
        openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(x)[0],
    )
    largest = np.abs(want).max()
    limit = 2 / min(numbers.in_input_units().std) / largest if resized else 1e-4
    return [np.abs(each - want).max() / largest for each in found], limit


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.readers", description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="such as MONAI; by default all")
    prefixes, verdicts = tuple(parser.parse_args().prefixes), []
    warnings.simplefilter("ignore")
    print("| Config | ONNX Runtime | OpenVINO | Verdict |\n|---|--:|--:|---|")
    for name in (name for name in CASES if name.startswith(prefixes)):
        try:
            found, limit = errors(CASES[name])
        except ModuleNotFoundError as error:
            print(f"| {name} | | | not run, as {error.name} is not installed |", flush=True)
            continue
        verdicts.append(all(error <= limit for error in found))
        cells = " | ".join(f"{error:.0e}" for error in found)
        print(f"| {name} | {cells} | {'right' if verdicts[-1] else 'wrong'} |", flush=True)
    sys.exit(not verdicts or not all(verdicts))


if __name__ == "__main__":
    main()
