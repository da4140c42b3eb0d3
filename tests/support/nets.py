"""Builds small ONNX models with random parameters."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# Large enough that a rewrite which drops epsilon, or assumes the default, misses the tolerance.
EPSILON = 1e-2


def describe(name: str, dtype: np.dtype, shape: Sequence | None) -> onnx.ValueInfoProto:
    """Declare a graph input or output."""
    elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, elem_type, shape)


class Net:
    """Collects the nodes, constants and feeds of one model. Tensors are passed by name."""

    def __init__(self, name="net", opset=17, ir_version=8, dtype=np.float32) -> None:
        self.name, self.opset, self.ir_version, self.dtype = name, opset, ir_version, dtype
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.feeds: dict[str, np.ndarray] = {}
        self.use_constant_nodes = False
        self._names = 0

    def fresh(self, stem: str) -> str:
        """Return a name not yet used in this model."""
        self._names += 1
        return f"{stem}_{self._names}"

    def feed(self, value: np.ndarray, declared: Sequence | None = None, name: str = "") -> str:
        """Add a graph input, fed with ``value``."""
        name = name or self.fresh("input")
        if value.dtype.kind == "f":
            value = value.astype(self.dtype)
        self.inputs.append(describe(name, value.dtype, declared or value.shape))
        self.feeds[name] = value
        return name

    def input(self, *shape: int, declared: Sequence | None = None) -> str:
        """Add a random input whose mean and spread are not already 0 and 1."""
        return self.feed(self.rng.normal(0.5, 1.5, shape), declared)

    def offset_input(self, *shape: int) -> str:
        """Add an input with mean 1000 and standard deviation 1.

        The values are multiples of 1/16, so float32 sums over a few hundred of them are exact
        in any order. Sums of their squares are not, and only that is being tested.
        """
        return self.feed(np.round(self.rng.normal(1000, 1, shape) * 16) / 16)

    def const(self, value: np.ndarray | Sequence | float, dtype: type | None = None) -> str:
        """Add a constant, of the model's float type unless told otherwise."""
        tensor = numpy_helper.from_array(np.asarray(value, dtype or self.dtype))
        if self.use_constant_nodes:
            return self.op("Constant", value=tensor)
        tensor.name = self.fresh("const")
        self.initializers.append(tensor)
        return tensor.name

    def ints(self, *values: int) -> str:
        """Add an int64 vector."""
        return self.const(values, np.int64)

    def normal(self, *shape: int) -> str:
        """Add a random constant, for weights and shifts."""
        return self.const(self.rng.normal(0, 1, shape))

    def positive(self, *shape: int) -> str:
        """Add a random constant that stays clear of zero, for variances and divisors."""
        return self.const(self.rng.uniform(0.25, 2, shape))

    def signed(self, *shape: int) -> str:
        """Add a random scale that stays clear of zero and has every second entry negative."""
        value = self.rng.uniform(0.5, 2, shape)
        value.flat[::2] *= -1
        return self.const(value)

    def op(self, op_type: str, *inputs: str, **attributes: object) -> str:
        """Add a node with one output."""
        output = self.fresh(op_type.lower())
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def conv(self, x: str, *weight_shape: int, **attributes: object) -> str:
        """Add a Conv with random weights and bias."""
        weights, bias = self.normal(*weight_shape), self.normal(weight_shape[0])
        return self.op("Conv", x, weights, bias, kernel_shape=weight_shape[2:], **attributes)

    def bn_parameters(self, *shape: int) -> list[str]:
        """Add a random scale, bias, mean and variance."""
        scale, bias, mean = self.signed(*shape), self.normal(*shape), self.normal(*shape)
        return [scale, bias, mean, self.positive(*shape)]

    def bn(self, x: str, *shape: int, **attributes: object) -> str:
        """Add a BatchNormalization with random parameters."""
        parameters = self.bn_parameters(*shape)
        return self.op("BatchNormalization", x, *parameters, epsilon=EPSILON, **attributes)

    def affine(self, x: str, *shape: int) -> str:
        """Add a Mul and an Add by random constants."""
        return self.op("Add", self.op("Mul", x, self.signed(*shape)), self.normal(*shape))

    def standardize(self, x: str, *shape: int) -> str:
        """Add ``(x - mean) / std`` with random constants."""
        return self.op("Div", self.op("Sub", x, self.normal(*shape)), self.positive(*shape))

    def mean(self, x: str, *axes: int, keepdims: int = 1) -> str:
        """Add a ReduceMean, spelled as the model's opset requires."""
        return self.reduce("ReduceMean", x, *axes, keepdims=keepdims)

    def reduce(self, op_type: str, x: str, *axes: int, keepdims: int = 1) -> str:
        """Add any reduction, spelled as the model's opset requires."""
        if self.opset >= (13 if op_type == "ReduceSum" else 18):
            return self.op(op_type, x, self.ints(*axes), keepdims=keepdims)
        return self.op(op_type, x, axes=axes, keepdims=keepdims)

    def outputs(self, count: int) -> list[str]:
        """Give the last node this many outputs."""
        names = self.nodes[-1].output
        names.extend([self.fresh("extra") for _ in range(count - len(names))])
        return list(names)

    def rms(self, x: str, *axes: int, power: float = 2, keepdims: int = 1) -> str:
        """Add ``sqrt(mean(x ** power) + epsilon)``."""
        moment = self.mean(self.op("Pow", x, self.const(power)), *axes, keepdims=keepdims)
        return self.op("Sqrt", self.op("Add", moment, self.const(EPSILON)))

    def normalize(self, x: str, *axes: int, power: float = 2, keepdims: int = 1) -> str:
        """Add the usual two-pass spelling of mean and variance normalization."""
        centred = self.op("Sub", x, self.mean(x, *axes, keepdims=keepdims))
        return self.op("Div", centred, self.rms(centred, *axes, power=power, keepdims=keepdims))

    def group_norm(self, x: str, groups: int, shape: str) -> str:
        """Add Reshape, InstanceNormalization, and a Reshape back to ``shape``."""
        grouped = self.op("Reshape", x, self.ints(0, groups, -1))
        ones, zeros = self.const(np.ones(groups)), self.const(np.zeros(groups))
        normed = self.op("InstanceNormalization", grouped, ones, zeros, epsilon=EPSILON)
        return self.op("Reshape", normed, shape)

    @contextmanager
    def subgraph(self) -> Iterator[list[onnx.NodeProto]]:
        """Divert new nodes to a list of their own. Initializers stay in the main graph."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def branch(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """Add an If whose branches are built by the two functions."""
        branches = {}
        for key, build in (("then_branch", then), ("else_branch", otherwise)):
            with self.subgraph() as nodes:
                result = describe(build(), self.dtype, None)
            branches[key] = helper.make_graph(nodes, self.fresh(key), [], [result])
        return self.op("If", condition, **branches)

    def model(self, outputs: Sequence[str]) -> onnx.ModelProto:
        """Assemble the model. Its outputs have shapes; its inner tensors have none recorded."""
        inputs = list(self.inputs)
        if self.ir_version < 4:
            inputs += [
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
                for tensor in self.initializers
            ]
        results = [describe(name, self.dtype, None) for name in outputs]
        model = helper.make_model(
            helper.make_graph(self.nodes, self.name, inputs, results, self.initializers),
            ir_version=self.ir_version,
            opset_imports=[helper.make_opsetid("", self.opset)],
        )
        for domain in sorted({node.domain for node in self.nodes} - {""}):
            model.opset_import.append(helper.make_opsetid(domain, 1))
        inferred = onnx.shape_inference.infer_shapes(
            _inferable(model), strict_mode=True, data_prop=True
        )
        for result, shaped in zip(model.graph.output, inferred.graph.output, strict=True):
            result.CopyFrom(shaped)
        return model


def with_epsilon(model, epsilon):
    """A copy with another epsilon in place of EPSILON."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for attribute in (attribute for node in copy.graph.node for attribute in node.attribute):
        if attribute.name == "epsilon":
            attribute.f = epsilon
    for tensor in copy.graph.initializer:
        if np.array_equal(numpy_helper.to_array(tensor), np.float32(EPSILON)):
            tensor.CopyFrom(numpy_helper.from_array(np.float32(epsilon), tensor.name))
    return copy


def _inferable(model):
    """Older onnx infers nothing for GroupNormalization, which keeps its input's shape."""
    if onnx.defs.get_schema("GroupNormalization").has_type_and_shape_inference_function:
        return model
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for node in copy.graph.node:
        if node.op_type == "GroupNormalization":
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
    return copy
