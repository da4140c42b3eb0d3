"""From a config or a fitted scaler to what the baked model computes."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import preprocessing
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from normplugin import Normalization, NormpluginError
from tests.configs.test_signals import (
    FRAMES,
    MEAN,
    STATISTICS,
    STD,
    WAV2VEC2,
    WINDOW,
    bundle,
    extractor,
    numpy_file,
    plans,
)
from tests.support.nets import Net
from tests.support.users import command, image_model, refused, saved

RANDOM = np.random.default_rng(0)
SOUND = RANDOM.normal(3, 12, (2, 4000)).astype(np.int16)
WAVE = SOUND / 32768
FEATURES = FRAMES[None, :3].astype(np.float32)  # As many frames as features.
SCAN = RANDOM.integers(-1024, 3000, (1, 2, 2, 2, 2), np.int16)
COUNTS = {"pretrained_cfg": {"mean": [1087, 1342], "std": [2248, 2179]}}


def by_channel(*values):
    return np.reshape(values, (-1, 1, 1, 1))


CASES = {
    "wav2vec2": (
        WAV2VEC2,
        SOUND,
        (WAVE - WAVE.mean(1, keepdims=True)) / np.sqrt(WAVE.var(1, keepdims=True) + 1e-7),
    ),
    "wav2vec2 turned off": (WAV2VEC2 | {"do_normalize": False}, SOUND, WAVE),
    "ast": (extractor("AST", mean=-4, std=4.5), FEATURES, (FEATURES + 4) / 9),
    "wenet": (STATISTICS["wenet"], FEATURES, (FEATURES - MEAN) / STD),
    "funasr": (STATISTICS["funasr"], FEATURES, (FEATURES - MEAN) / STD),
    "arrays": (numpy_file(mean=MEAN, std=STD), FEATURES[0], (FEATURES[0] - MEAN) / STD),
    "monai": (bundle(WINDOW | {"clip": True}), SCAN, ((SCAN + 57) / 221).clip(0, 1)),
    "nnunet": (
        plans("CTNormalization", "NoNormalization"),
        SCAN,
        np.where(by_channel(True, False), (SCAN.clip(-42, 176) - 93.2) / 40.8, SCAN),
    ),
    "raw counts": (
        COUNTS,
        SCAN[..., :1, :1, :1],
        (SCAN[..., :1, :1, :1] - by_channel(1087, 1342)) / by_channel(2248, 2179),
    ),
}


def echo(shape):
    net = Net()
    return net.model([net.op("Identity", net.feed(np.zeros(shape), name="x"))])


@pytest.fixture
def bake(runtime, save, tmp_path):
    """Gives the report, and what the baked model makes of ``x``."""

    def run(config, x, *flags):
        source, out = saved(echo(x.shape), tmp_path / "m.onnx"), tmp_path / f"out{runtime.suffix}"
        fed = ("--dtype", "i16") if x.dtype == np.int16 else ()
        words = "bake", source, "-o", out, "--config", save(config), "--no-verify", *fed, *flags
        return command(*words).out, runtime.run(str(out), {"x": x})[0]

    return run


@pytest.mark.parametrize("case", CASES)
def test_a_baked_model_computes_the_formula(bake, case):
    config, x, want = CASES[case]
    report, found = bake(config, x)
    np.testing.assert_allclose(found, want, rtol=1e-4, atol=1e-4)
    assert "0..255" not in report


def test_the_mean_alone(bake):
    assert "--std 1" in bake(STATISTICS["kaldi binary"], FEATURES)[0]
    _, found = bake(STATISTICS["kaldi binary"], FEATURES, "--std", "1")
    np.testing.assert_allclose(found, FEATURES - MEAN, atol=1e-5)


def test_arrays_in_fractions_are_not_fed_bytes(save, tmp_path):
    config = save(numpy_file(mean=np.full((3, 1, 1), 0.5), std=0.25))
    words = "bake", saved(image_model(), tmp_path / "m.onnx"), "-o", tmp_path / "out.onnx"
    assert "--rescale" in refused(tmp_path, *words, "--config", config, "--dtype", "u8")


def test_a_feature_extractor_beside_the_model(bake, save):
    config = extractor("AST")
    path = save(config, "preprocessor_config.json")
    assert "normalizes a second time" in bake(config, FEATURES)[0]
    bake(config, FEATURES, "--write-config")
    assert json.loads(path.read_text(encoding="utf-8"))["do_normalize"] is False


SCALERS = {
    "standard": preprocessing.StandardScaler(),
    "uncentred": preprocessing.StandardScaler(with_mean=False),
    "unscaled": preprocessing.StandardScaler(with_std=False),
    "range": preprocessing.MinMaxScaler((-1, 1)),
    "largest": preprocessing.MaxAbsScaler(),
    "pipeline": make_pipeline(
        preprocessing.RobustScaler(),
        "passthrough",
        preprocessing.MinMaxScaler(clip=True),
        preprocessing.RobustScaler(with_centering=False),
    ),
}


def baked_on(runtime, scaler, x):
    model = runtime.verbs.bake(runtime.load(echo(x.shape)), Normalization.from_scaler(scaler)).model
    return runtime.run(model, {"x": x.astype(np.float32)})[0]


@pytest.mark.parametrize("name", SCALERS)
def test_a_fitted_scaler(runtime, name):
    scaler = SCALERS[name].fit(FRAMES[:10])
    found = baked_on(runtime, scaler, FRAMES)
    np.testing.assert_allclose(found, scaler.transform(FRAMES), rtol=1e-4, atol=1e-4)


def test_running_statistics_of_observations(runtime):
    keys = {"norm_obs": True, "obs_rms": SimpleNamespace(mean=MEAN, var=STD**2)}
    wrapper = type("VecNormalize", (), keys | {"epsilon": 0.1, "clip_obs": 1.5})()
    want = ((FRAMES - MEAN) / np.sqrt(STD**2 + 0.1)).clip(-1.5, 1.5)
    np.testing.assert_allclose(baked_on(runtime, wrapper, FRAMES), want, atol=1e-4)


@pytest.mark.parametrize(
    ("scaler", "cause"),
    [
        (preprocessing.StandardScaler(), "not fitted"),
        (preprocessing.QuantileTransformer(), "QuantileTransformer is no fixed scale"),
        (make_pipeline(preprocessing.StandardScaler(), Ridge()).fit(FRAMES, FRAMES), r"\[:-1\]"),
        ("scaler.pkl", "a str is no"),
    ],
)
def test_other_objects_are_refused(scaler, cause):
    with pytest.raises(NormpluginError, match=cause):
        Normalization.from_scaler(scaler)
