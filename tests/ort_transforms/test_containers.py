"""Models that end in a sequence or a map, as scikit-learn's classifiers do."""

import onnx
import pytest

import ort_transforms
from tests.support.users import command, saved

ZIP = "ai.onnx.ml.ZipMap"
ENDS = {
    "numbers": ("seq(map(int64, float)) p", f"p = {ZIP}<classlabels_int64s=[0, 1]>(c)"),
    "names": (
        "seq(map(string, float)) p, string[n] label",
        f"""p = {ZIP}<classlabels_strings=["a", "b"]>(c) at = ArgMax<axis=1, keepdims=0>(c)
        label = ai.onnx.ml.LabelEncoder<keys_int64s=[0, 1], values_strings=["a", "b"]>(at)""",
    ),
    "sequence": ("seq(float[n,1]) p", "p = SplitToSequence<axis=1>(c)"),
    "optional": ("optional(float[n,2]) p", "p = Optional(c)"),
}


def classifier(end, scale=3):
    outputs, nodes = ENDS[end]
    return onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 2]>
    g (float[n,2] x) => ({outputs}) <float[2] s = {{2, {scale}}}, float[2,2] w = {{1, 2, -1, 0.5}}>
    {{ a = Mul(x, s) b = MatMul(a, w) c = Softmax(b) {nodes} }}""")


@pytest.mark.parametrize("end", ENDS)
def test_it_is_rewritten_and_verified(tmp_path, end):
    original, out = classifier(end), tmp_path / "out.onnx"
    source = saved(original, tmp_path / "m.onnx")
    for verb in (("lower", "--opset", 18), ("bake", "--std", 2), ("optimize",)):
        command(*verb, source, "-o", out, "--strict")
        assert onnx.load(out).graph.output[0].type == original.graph.output[0].type
        onnx.checker.check_model(out, full_check=True)
    assert "Mul" not in [node.op_type for node in onnx.load(out).graph.node]
    assert ort_transforms.verify(original, ort_transforms.optimize(original).model).ok
    assert ort_transforms.verify(original, classifier(end, 3.1)).status == "differ"
    assert original == classifier(end)


def test_openvino_has_no_maps(tmp_path):
    source = saved(classifier("numbers"), tmp_path / "m.onnx")
    said = command("optimize", source, "-o", tmp_path / "out.xml", "--strict").out
    assert "Output 'p' is now a tensor with a column for each class." in said
