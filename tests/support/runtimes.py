"""The two adapters behind one interface, each with its real runtime on the CPU."""

import numpy as np
import onnxruntime
import openvino
from onnxruntime.capi import onnxruntime_pybind11_state as state

import ort_transforms
import ov_normplugin
from tests.support.versions import importing, is_before, skip_if_it_would_crash


class OnnxRuntime:
    name, suffix, verbs = "onnxruntime", ".onnx", ort_transforms
    errors = (
        state.Fail,
        state.InvalidArgument,
        state.InvalidGraph,
        state.NotImplemented,
        state.RuntimeException,
    )

    def load(self, proto):
        return proto

    def run(self, model, feeds, optimized=False):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        source = model.SerializeToString() if hasattr(model, "graph") else model
        return onnxruntime.InferenceSession(source, options).run(None, feeds)

    def operators(self, model):
        return [node.op_type for node in model.graph.node]


class OpenVino:
    name, suffix, verbs = "openvino", ".xml", ov_normplugin
    core, errors = openvino.Core(), RuntimeError
    # Older versions round the input of any layer with quantized weights, however narrow it is.
    config = {"INFERENCE_PRECISION_HINT": "f32"} | (
        {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0} if is_before("openvino", "2026.5") else {}
    )

    def load(self, proto):
        with importing(proto):
            return self.core.read_model(proto.SerializeToString())

    def run(self, model, feeds, optimized=True):
        model = model if isinstance(model, openvino.Model) else self.core.read_model(model)
        compiled = self.core.compile_model(model, "CPU", self.config)
        skip_if_it_would_crash(compiled)
        if "If" in self.operators(model):
            compiled(feeds)  # After a dynamic If, the first run can be wrong in any model.
        results = compiled(feeds)
        return [results[at] for at in range(len(compiled.outputs))]

    def operators(self, model):
        return [node.get_type_name() for node in model.get_ordered_ops()]


ORT, OV = OnnxRuntime(), OpenVino()
RUNTIMES = {runtime.name: runtime for runtime in (ORT, OV)}


def error(expected, actual):
    """The largest difference over the largest expected value, for the worst output."""
    worst = 0.0
    for want, got in zip(expected, actual, strict=True):
        want, got = np.asarray(want, np.float64), np.asarray(got, np.float64)
        if want.shape != got.shape or not np.isfinite(got).all():
            return np.inf
        worst = max(worst, np.abs(got - want).max() / np.abs(want).max(initial=1e-30))
    return worst
