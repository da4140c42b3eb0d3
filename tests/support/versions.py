"""What older runtimes cannot do by themselves. On current versions nothing here applies."""

import re
from contextlib import contextmanager

import onnxruntime
import openvino
import pytest

from normplugin.base import requirements

_PACKAGES = {"onnxruntime": onnxruntime, "openvino": openvino}

# A package, a version that is known to be free of the fault, the fault, and the tests that meet it.
FAULTS = [
    (
        ("onnxruntime", "1.27", "LayerNormalization loses digits at a large mean"),
        r"\[onnxruntime-(large_mean_layer_norm(-fuse)?\]|in_loop-optimize)"
        r"|test_each_runtime_gets_its_form\[onnxruntime-(long )?groups\]",
    ),
    (
        ("onnxruntime", "1.24", "LayerNormalization takes no row of one value"),
        r"test_a_bias_that_the_operator_cannot_take_stays_outside\[onnxruntime",
    ),
    (
        ("onnxruntime", "1.24", "ConvInteger takes no signed weights"),
        r"test_the_steps_survive\[quantize_dynamic",
    ),
    (
        ("onnxruntime", "1.24", "the norm kernel must not infer its shape"),
        r"test_the_library_infers_shapes",
    ),
    (
        ("onnxruntime", "1.32", "LayerNormalization does not broadcast its scale"),
        r"test_a_branch_does_not_take_the_rank_of_a_namesake",
    ),
    (
        ("onnxruntime", "1.25", "LpNormalization has no kernel from opset 22"),
        r"test_fuse_undoes_lower\[onnxruntime-LpNormalization",
    ),
    (
        ("onnxruntime", "1.32", "Conv of opset 22 does not take the blocked layout"),
        r"test_between_convolutions\[.*-22\]",
    ),
    (("onnxruntime", "1.32", "opset 25 does not run"), r"test_opset\[.*-25\]"),
    (
        ("openvino", "2026.5", "the importer misreads ReduceL1, and the length of zeros"),
        r"test_a_bare_length\[openvino-ReduceL1|test_a_vector_of_zeros_stays_zero\[openvino",
    ),
    (
        ("openvino", "2026.5", "an infinite bound of a Clamp is 0 after saving and reading"),
        r"test_after_openvinos_own_conversion\[clipped layer",
    ),
    (
        ("openvino", "2026.5", "the importer drops an input that nothing reads"),
        r"test_an_input_that_nothing_reads\w*\[openvino",
    ),
    (
        ("openvino", "2026.5", "a spelled-out norm along a clip is not fused"),
        r"test_the_norm_runs_as_one_operator\[openvino",
    ),
    (
        ("openvino", "2026.5", "the importer lacks these operators"),
        r"test_after_openvinos_own_conversion\[(GroupNormalization 21|RMSNormalization)"
        r"|test_unknown_rank\[openvino-GroupNormalization 21"
        r"|test_the_rewrite_of_an_inexact_group_normalization\[openvino"
        r"|test_hazards\[openvino-(bn_training_mode|group_normalization_opset_21)",
    ),
]


def is_before(package, version):
    return requirements.is_before(_PACKAGES[package].__version__, version)


def skip_before(package, version, lack):
    if is_before(package, version):
        pytest.skip(f"older {package} {lack}")


def expect_faults(items):
    for (package, version, fault), pattern in FAULTS:
        for item in items if is_before(package, version) else ():
            if re.search(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=f"in older {package}, {fault}"))


@contextmanager
def importing(proto):
    """Around OpenVINO's own import of a test's model."""
    try:
        yield
    except RuntimeError:
        for node in proto.graph.node:
            is_newer = node.op_type in ("GroupNormalization", "RMSNormalization")
            if is_newer or (node.op_type.endswith("Normalization") and node.output[1:]):
                skip_before("openvino", "2026.5", f"cannot import this {node.op_type}")
        raise


def skip_if_it_would_crash(compiled):
    if not is_before("openvino", "2026.3"):
        return
    for node in compiled.get_runtime_model().get_ops():
        if node.get_rt_info()["layerType"].astype(str) == "RMS":
            row = node.get_output_partial_shape(0)[-1]
            if row.is_static and row.get_length() < 16:
                pytest.skip("older openvino crashes on an RMS norm over fewer than 16 values")
