"""Speech, scans and tables. benchmarks.readers compares these readers with their libraries."""

import io
import re
import struct

import numpy as np
import pytest
import yaml

from normplugin import NormpluginError
from normplugin.pipeline.steps import Clamp, ZScore
from normplugin.readers import find, read
from tests.configs.test_configs import SAVERS

FRAMES = np.random.default_rng(0).normal([12, -3, 0.5], [3, 1, 0.1], (500, 3))
SUMS, SQUARES = FRAMES.sum(0), (FRAMES**2).sum(0)
MATRIX = np.array([[*SUMS, len(FRAMES)], [*SQUARES, 0]])
MEAN, STD = FRAMES.mean(0), FRAMES.std(0)
WAV2VEC2 = {"do_normalize": True, "feature_size": 1, "sampling_rate": 16000}
CT = {"mean": 93.2, "std": 40.8, "percentile_00_5": -42, "percentile_99_5": 176}
WINDOW = {"_target_": "ScaleIntensityRanged", "a_min": -57, "a_max": 164, "b_min": 0, "b_max": 1}
OWN_STATISTICS = {"_target_": "NormalizeIntensityd"}
PATCHES = {"inferer": {"_target_": "SlidingWindowInferer"}}
WHOLE = {"inferer": {"_target_": "SimpleInferer"}, "network_def": {"spatial_dims": 2}}


def spaced(values):
    return " ".join(map(str, values))


def kaldi_text(matrix=MATRIX, key=""):
    return f"{key} [\n  " + " \n  ".join(map(spaced, matrix)) + " ]\n"


def kaldi_binary(matrix=MATRIX, key=b""):
    kind = b"DM " if matrix.dtype == np.float64 else b"FM "
    sizes = struct.pack("<bibi", 4, len(matrix), 4, matrix.shape[1])
    return key + b"\0B" + kind + sizes + matrix.tobytes()


def funasr(shift=-MEAN, scale=1 / STD):
    lines = ["<Nnet> ", "<Splice> 3 3", "[ 0 ]"]
    for name, values in {"AddShift": shift, "Rescale": scale}.items():
        lines += [f"<{name}> 3 3 ", f"<LearnRateCoef> 0 [ {spaced(values)} ]"]
    return "\n".join([*lines, "</Nnet> "])


def numpy_file(*array, **arrays):
    (np.save if array else np.savez_compressed)(file := io.BytesIO(), *array, **arrays)
    return file.getvalue()


def extractor(name, **keys):
    return {"feature_extractor_type": f"{name}FeatureExtractor", "sampling_rate": 16000, **keys}


def plans(*schemes, **more):
    configurations = {"2d": {"normalization_schemes": list(schemes)}, "b": {"inherits_from": "2d"}}
    properties = {"0": CT, "1": CT | {"mean": 0, "percentile_00_5": 1}}
    return {
        "configurations": configurations | more,
        "foreground_intensity_properties_per_channel": properties,
    }


def bundle(*steps, **more):
    steps = [{"_target_": "LoadImaged"}, *steps, {"_target_": "EnsureTyped"}]
    listed = [step if isinstance(step, str) else {"keys": "image", **step} for step in steps]
    return {"preprocessing": {"_target_": "Compose", "transforms": listed}, **more}


STATISTICS = {
    "kaldi text": kaldi_text(),
    "kaldi text from windows": "\ufeff" + kaldi_text().replace("\n", "\r\n"),
    "kaldi text archive": kaldi_text(key="global "),
    "kaldi binary": kaldi_binary(),
    "kaldi archive of floats": kaldi_binary(MATRIX.astype(np.float32), b"global "),
    "wenet": {"mean_stat": list(SUMS), "var_stat": list(SQUARES), "frame_num": 500},
    "funasr": funasr(),
    "funasr from windows": "\ufeff" + funasr().replace("\n", "\r\n\r\n"),
    "espnet": numpy_file(count=500, sum=SUMS, sum_square=SQUARES),
    "espnet matrix": numpy_file(MATRIX),
}


@pytest.mark.parametrize("kind", STATISTICS)
def test_statistics_of_speech_features(save, kind):
    found = read(save(STATISTICS[kind]))
    np.testing.assert_allclose([found.mean, found.std], [MEAN, STD], rtol=1e-5)
    assert (found.rescale, found.color, found.channel_axis) == (1, None, -1)
    assert "not the waveform" in found.duties[0]


@pytest.mark.parametrize(
    "arrays",
    [
        {"mean": MEAN, "std": STD, "names": np.array([None])},
        {"MEAN": MEAN[None], "var": STD**2 - 1e-3, "epsilon": 1e-3, "count": 9},
        {"mean": MEAN.reshape(1, 3, 1, 1), "std": STD.reshape(3, 1, 1)},
    ],
)
def test_arrays_of_mean_and_std(save, arrays):
    found = read(save(numpy_file(**arrays)))
    np.testing.assert_allclose([found.mean, found.std], [MEAN, STD])
    assert found.rescale is None


def threshold(value, above):
    return {"_target_": "ThresholdIntensityd", "threshold": value, "cval": value, "above": above}


# The mean and std in the units that are fed, and the steps before and after them.
CLIPPED = [-57], [221], (Clamp(-57, 164),), ()
STANDARDIZED = [0], [1], (), (ZScore(-1),)
CASES = {
    "wav2vec2 without a class": (WAV2VEC2, STANDARDIZED),
    "wav2vec2 nested": ({"feature_extractor": extractor("Wav2Vec2")}, STANDARDIZED),
    "wav2vec2 turned off": (extractor("Wav2Vec2", do_normalize=False), ([0], [1], (), ())),
    "speech2text": (extractor("Speech2Text"), ([0], [1], (), (ZScore(-2, 0),))),
    "ast": (extractor("AST", mean=-4, std=4.5), ([-4], [9], (), ())),
    "nnunet": (plans("CTNormalization"), ([93.2], [40.8], (Clamp(-42, 176),), ())),
    "nnunet channels": (
        plans("CTNormalization", "CTNormalization"),
        ([93.2, 0], [40.8] * 2, (Clamp((-42, 1), (176, 176)),), ()),
    ),
    "nnunet pictures": (
        plans("RGBTo01Normalization", "NoNormalization"),
        ([0, 0], [255, 1], (), ()),
    ),
    "monai window": (bundle(WINDOW | {"clip": True}, **PATCHES), CLIPPED),
    "monai without a clip": (bundle(WINDOW | {"b_min": -1}), ([53.5], [110.5], (), ())),
    "monai references": (
        bundle("@steps#0", steps=[WINDOW | {"a_min": "@w::low", "clip": True}], w={"low": -57}),
        CLIPPED,
    ),
    "monai leaves labels and disabled steps out": (
        bundle(
            {"_target_": "Lambdad", "keys": ["label"]},
            OWN_STATISTICS | {"_disabled_": True},
            WINDOW | {"_target_": "monai.transforms.ScaleIntensityRangeD", "clip": True},
        ),
        CLIPPED,
    ),
    "monai chain": (
        bundle(
            {"_target_": "ShiftIntensityd", "offset": 57},
            threshold(0, True),
            threshold(221, False),
            OWN_STATISTICS | {"subtrahend": 0, "divisor": 221},
        ),
        CLIPPED,
    ),
    "monai whole images": (
        bundle(OWN_STATISTICS | {"channel_wise": True}, **WHOLE),
        ([0], [1], (), (ZScore((-2, -1), 1e-12),)),
    ),
    "own": (
        {"format": 2, "inputs": {"x": {"mean": [-57], "std": [221], "clip": [-57, 164]}}},
        CLIPPED,
    ),
    "own flat": (
        {"standardize": {"axes": [-1]}, "clip_normalized": [[-1, -2], [1, 2]]},
        ([0], [1], (), (ZScore(-1), Clamp((-1, -2), (1, 2)))),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_however_it_is_saved(save, case):
    data, (mean, std, before, after) = CASES[case]
    for saver in SAVERS.values():
        found = read(save(saver(data)))
        np.testing.assert_allclose(np.divide([found.mean, found.std], found.rescale), [mean, std])
        assert (found.before, found.after, found.color) == (before, after, None)
        assert found.is_sound == case.startswith("wav2vec2")


def test_the_models_own_config_names_the_extractor(save, tmp_path):
    save(WAV2VEC2 | {"mean": 1, "std": 2}, "preprocessor_config.json")
    for kind, std in {"hubert": 1, "audio-spectrogram-transformer": 4}.items():
        save({"model_type": kind}, "config.json")
        assert read(tmp_path).std == (std,)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (WAV2VEC2, "Resample the sound to 16000 Hz"),
        (extractor("AST"), "128 bins.*1024 frames"),
        (kaldi_text(), "--std 1"),
        (plans("CTNormalization", cascade={"previous_stage": "2d"}), "patches.*resamples.*labels"),
        (
            bundle({"_target_": "Spacingd"}, WINDOW, {"_target_": "SpatialPadd"}, **PATCHES),
            "Spacing, SpatialPad.*has SpatialPad after it normalizes.*patches",
        ),
    ],
    ids=["wav2vec2", "ast", "kaldi", "nnunet", "monai"],
)
def test_what_remains_for_the_user(save, content, words):
    assert re.search(words, " ".join(read(save(content)).duties))


@pytest.mark.parametrize(
    ("name", "content", "model"),
    [
        ("am.mvn", funasr(), "model.onnx"),
        ("plans.json", plans("CTNormalization"), "fold_0/model.onnx"),
        ("configs/inference.yaml", yaml.safe_dump(bundle(WINDOW)), "models/model.onnx"),
    ],
    ids=["funasr", "nnunet", "monai"],
)
def test_folders_as_the_libraries_lay_them_out(save, tmp_path, name, content, model):
    assert read(save(content, name)) == read(find(tmp_path / model))


REFUSALS = {
    "scales it by its own maximum": extractor("Whisper"),
    "unbiased variance": extractor("SeamlessM4T"),
    "only one of each clip's": extractor("Speech2Text", normalize_vars=False),
    "padding_value": extractor("Wav2Vec2", padding_value=1, return_attention_mask=True),
    "names no feature extractor": WAV2VEC2 | {"feature_size": 80},
    "several matrices": kaldi_text(key="a") + kaldi_text(key="b"),
    "each speaker": kaldi_binary(key=b"a ") + kaldi_binary(key=b"b "),
    "Kaldi text.*truncated": kaldi_text()[:60],
    "Kaldi data.*truncated": kaldi_binary()[:-1],
    "network has no end": funasr()[:-12],
    "no plain matrix": b"\0BCM " + bytes(40),
    "not CMVN's two rows": kaldi_text(FRAMES[:4]),
    "too small for its sums": kaldi_text(MATRIX * [[1], [0.1]]),
    "over 0 frames": {"mean_stat": [1], "var_stat": [1], "frame_num": 0},
    "2 sums and 1 sums of squares": {"mean_stat": [1, 2], "var_stat": [1], "frame_num": 5},
    "'AffineTransform' is no": funasr().replace("Splice", "AffineTransform"),
    "arrays of numbers.*allow_pickle": numpy_file(mean=np.array([{}]), std=STD),
    "cannot be read as arrays": numpy_file(mean=MEAN, std=STD)[:-30],
    "no arrays named mean and std": numpy_file(mean=MEAN, scale=STD),
    "several axes": numpy_file(mean=np.ones((3, 4)), std=1),
    "where its epsilon applies": numpy_file(mean=MEAN, std=STD, eps=1e-8),
    "larger than 4 MiB": numpy_file(mean=np.zeros(2**20), std=1),
    "ZScoreNormalization.*whole volume": plans("CTNormalization", "ZScoreNormalization"),
    "configurations differ": plans("CTNormalization", c={"normalization_schemes": ["Mine"]}),
    "'Mine' is unknown": plans("Mine"),
    "NormalizeIntensity.*whole volume.*patches": bundle(OWN_STATISTICS, **PATCHES),
    "ScaleIntensity takes.*whole volume": bundle({"_target_": "ScaleIntensityd"}, **PATCHES),
    "no SimpleInferer": bundle(OWN_STATISTICS),
    "skips the values that are 0": bundle(OWN_STATISTICS | {"nonzero": True}, **WHOLE),
    "'Resize' follows": bundle(OWN_STATISTICS, {"_target_": "Resized"}, **WHOLE),
    "a_min is a Python expression": bundle(WINDOW | {"a_min": "$-50 - 7"}),
    "refers to nothing": bundle(WINDOW | {"a_min": "@low"}),
    "refers to itself": bundle(WINDOW | {"a_min": "@low"}, low="@low"),
    "without end": bundle("@preprocessing", "@preprocessing"),
    "'Lambda' is unknown": bundle({"_target_": "Lambdad", "func": "$lambda x: x"}),
    "'CastToType' rounds": bundle(WINDOW, {"_target_": "CastToTyped", "dtype": "$torch.uint8"}),
    "'CopyItems' is unknown": bundle({"_target_": "CopyItemsd", "keys": "raw", "names": "image"}),
    "several images": {
        "preprocessing": {
            "_target_": "Compose",
            "transforms": [WINDOW | {"keys": "fixed"}, WINDOW | {"keys": "moving", "a_min": 0}],
        }
    },
    "none of its transforms": bundle({"_target_": "Spacingd"}),
    "a low and a high": {"clip": [1]},
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_the_file_and_the_cause(save, cause):
    with pytest.raises(NormpluginError, match=cause) as caught:
        read(path := save(REFUSALS[cause]))
    assert str(caught.value).startswith(str(path))
