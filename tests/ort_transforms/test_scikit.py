"""scikit-learn's Scaler and Normalizer, and whole pipelines as skl2onnx exports them."""

import numpy as np
import onnx
import pytest

from normplugin import Normalization
from tests.support.checks import folded, norms, refused
from tests.support.nets import Net, describe
from tests.support.runtimes import ORT, OV, error
from tests.support.users import command

MEAN, STD = np.array([1.0, 50, 100]), np.array([2.0, 10, 100])
ROWS = [[1, -4, 2], [0, 0, 0], [-1, -2, -3], [-1, 0, -2], [7, 80, 300]]


def table_through(build, dtype=np.float32):
    n = Net(dtype=dtype if np.dtype(dtype).kind == "f" else np.float32)
    x = n.feed(np.array(ROWS, dtype), ["rows", 3], "x")
    n.dtype = np.float32
    y = build(n, x)
    graph = onnx.helper.make_graph(
        n.nodes, "table", n.inputs, [describe(y, np.float32, ["rows", None])], n.initializers
    )
    imports = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("ai.onnx.ml", 1)]
    return onnx.helper.make_model(graph, opset_imports=imports, ir_version=8), n.feeds


def scaler(n, x):
    return n.op("Scaler", x, offset=list(MEAN), scale=list(1 / STD), domain="ai.onnx.ml")


def normalizer(n, x, norm="L2"):
    return n.op("Normalizer", x, norm=norm, domain="ai.onnx.ml")


def layer(n, x):
    return n.op("MatMul", n.op("Cast", x, to=onnx.TensorProto.FLOAT), n.normal(3, 4))


def applied(runtime, verb, model, feeds, folder):
    onnx.save(model, folder / "in.onnx")
    result = getattr(runtime.verbs, verb)(folder / "in.onnx")
    assert error(ORT.run(model, feeds), runtime.run(result.model, feeds)) < 1e-5
    return result


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_scaler_folds_into_the_layer(runtime, dtype, tmp_path):
    model, feeds = table_through(lambda n, x: layer(n, scaler(n, x)), dtype)
    result = applied(runtime, "optimize", model, feeds, tmp_path)
    assert folded(result) and not {"Scaler", "Mul", "Multiply"} & {*runtime.operators(result.model)}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("norm", [None, "L1", "L2", "MAX"])
def test_they_are_lowered(runtime, norm, dtype, tmp_path):
    model, feeds = table_through(
        lambda n, x: normalizer(n, x, norm) if norm else scaler(n, x), dtype
    )
    if runtime is OV and norm == "MAX":
        pytest.skip("OpenVINO imports this operator itself, and takes the largest magnitude")
    assert norms(ORT, model) == ({"lp": 1} if norm else {})
    result = applied(runtime, "lower", model, feeds, tmp_path)
    assert not {"Scaler", "Normalizer"} & {*runtime.operators(result.model)}


def test_a_scaler_after_a_normalizer_goes_into_the_layer(tmp_path):
    model, feeds = table_through(lambda n, x: layer(n, scaler(n, normalizer(n, x))))
    result = applied(ORT, "optimize", model, feeds, tmp_path)
    assert ORT.operators(result.model) == ["Normalizer", "MatMul", "Add"]


def test_a_scaler_that_no_layer_takes_keeps_its_rounding(tmp_path):
    """The thresholds of a tree ensemble after it could tell the difference."""
    model, feeds = table_through(lambda n, x: n.op("Floor", scaler(n, x)))
    result = applied(ORT, "optimize", model, feeds, tmp_path)
    assert result.model == model and refused(result, "no Conv, Gemm or MatMul")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_scaler_is_extracted(runtime, dtype, tmp_path):
    model, feeds = table_through(lambda n, x: layer(n, scaler(n, x)), dtype)
    onnx.save(model, tmp_path / "in.onnx")
    result = runtime.verbs.extract(tmp_path / "in.onnx")
    found = result.normalizations["x"]
    assert np.allclose([found.mean, found.std], [MEAN, STD])
    scaled = {"x": ((feeds["x"] - MEAN) / STD).astype(dtype)}
    assert error(ORT.run(model, feeds), runtime.run(result.model, scaled)) < 1e-5


def test_no_second_scaler_is_baked_in_silence(runtime, tmp_path):
    onnx.save(table_through(lambda n, x: layer(n, scaler(n, x)))[0], tmp_path / "in.onnx")
    with pytest.warns(Warning, match="already starts with a normalization"):
        runtime.verbs.bake(tmp_path / "in.onnx", Normalization(MEAN, STD))


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("classes", [[3, 7], [0, 1, 2]])
def test_a_real_pipeline_gives_the_same_labels_in_both_formats(classes, tmp_path):
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn.datasets import load_wine
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer, StandardScaler

    x, y = load_wine(return_X_y=True)
    x, y = x.astype(np.float32), np.take(classes, y, mode="wrap")
    steps = [StandardScaler(), *[Normalizer()] * (len(classes) == 2)]
    pipeline = make_pipeline(*steps, MLPClassifier(16, max_iter=60, random_state=0)).fit(x, y)
    onnx.save(skl2onnx.to_onnx(pipeline, x[:1]), tmp_path / "in.onnx")
    np.save(tmp_path / "x.npy", x)
    for runtime in (ORT, OV):
        out = tmp_path / f"out{runtime.suffix}"
        flags = "-o", out, "--arrays", tmp_path / "x.npy"
        assert "Outputs match" in command("optimize", tmp_path / "in.onnx", *flags).out
        assert (runtime.run(out, {"X": x})[0] == pipeline.predict(x)).all()


def test_extract_says_why_a_normalizer_stays():
    result = ORT.verbs.extract(table_through(lambda n, x: layer(n, normalizer(n, x)))[0])
    assert refused(result, "its own length") and not result.normalizations
