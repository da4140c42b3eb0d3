"""Weights that a model computes from constants, as in weight standardization or spectral norm."""

from __future__ import annotations

from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.lifting import compute
from normplugin.graph.nodes import Node, Value
from normplugin.graph.tensors import Array, Constant, along, count, is_float

_MAX_NODES = 64
_VIEWS = (ops.Reshape, ops.Transpose, ops.Identity, ops.Concat, ops.Expand)


def derived(value: Value) -> Constant | None:
    """The value as a constant that is computed on demand, in float64.

    Its nodes stay in the graph, so a model in which nothing folds is left as it is.
    """
    if not (value.fixed and value.shape and count(value.shape) and value.dtype is not None):
        return None
    steps: dict[Value, tuple[ops.Op, list[Value]]] = {}
    if not _trace(value, steps):
        return None

    def load() -> Array:
        known: dict[Value, Array] = {}
        for result, (op, inputs) in steps.items():
            arrays = [x.constant.float64() if x.constant else known[x] for x in inputs]
            with np.errstate(all="ignore"):
                known[result] = _evaluate(op, arrays, inputs[0], result)
        return known[value]

    return Constant(tuple(map(int, value.shape)), value.dtype, load)


def _trace(value: Value, steps: dict[Value, tuple[ops.Op, list[Value]]], depth: int = 0) -> bool:
    """List the steps in order. Integers would mean quantization, which is never undone."""
    if value.constant:
        return is_float(value.constant.stored) and not value.measured
    if value in steps:
        return True
    node = value.producer
    if node is None or value is not node.output or max(depth, len(steps)) > _MAX_NODES:
        return False
    if not (is_float(value.dtype) and count(value.shape) and _is_known(node)):
        return False
    data = node.inputs[:1] if isinstance(node.op, ops.Reshape | ops.Expand) else node.inputs
    if not all(_trace(x, steps, depth + 1) for x in data):
        return False
    steps[value] = node.op, data
    return True


def _is_known(node: Node[Any]) -> bool:
    match node.op:
        case ops.Elementwise("tanh" | "sigmoid") | ops.Product():
            return True
        case ops.Elementwise(kind):
            operands = [np.ones(1)] * len(node.inputs)
            return kind != "floor_mod" and compute(node.op, operands, node.output) is not None
        case ops.Slice(cuts):
            return all(ops.Slice.is_sure(cut, node.input.size(axis) or 0) for axis, cut in cuts)
        case ops.NormOperator(ops.Standardize(groups=None), roles, fused_with=""):
            return set(roles) <= {"scale", "bias"}
        case ops.Standardize(groups=None) | ops.LengthNorm(p=1 | 2) | ops.BatchNorm(spatial=True):
            return True
    return isinstance(node.op, (*_VIEWS, ops.Cast, ops.Reduce, ops.Clip))


def _evaluate(op: ops.Op, arrays: list[Array], source: Value, result: Value) -> Array:
    x = arrays[0]
    match op:
        case ops.Cast(dtype) if source.dtype is not None and dtype.itemsize < source.dtype.itemsize:
            return x.astype(dtype).astype(np.float64)  # This rounding may be meant.
        case ops.Elementwise("tanh"):
            return np.asarray(np.tanh(x))
        case ops.Elementwise("sigmoid"):
            return np.asarray(1 / (1 + np.exp(-x)))
        case ops.Product():
            return np.asarray(x @ arrays[1])
        case ops.Clip(low, high):
            return np.asarray(x.clip(low, high))
        case ops.Reduce(kind, axes, keep):
            return _reduced(x, kind, axes, keep)
        case ops.Norm():
            return _normalized(x, op)
        case ops.NormOperator(norm, roles, per):
            given = dict(zip(roles, arrays[1:], strict=True))
            if per != "element":
                given = {role: along(array, 1 - x.ndim) for role, array in given.items()}
            return np.asarray(_normalized(x, norm) * given.get("scale", 1) + given.get("bias", 0))
        case ops.BatchNorm(epsilon, training=training):
            scale, bias, mean, variance = (along(array, 1 - x.ndim) for array in arrays[1:])
            if training:
                axes = tuple(set(range(x.ndim)) - {1})
                mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
            return np.asarray((x - mean) / np.sqrt(variance + epsilon) * scale + bias)
    computed = compute(op, arrays, result)
    assert computed is not None, f"{op} does not fit the shapes of its constants"
    return computed


def _reduced(x: Array, kind: str, axes: tuple[int, ...], keep: bool = True) -> Array:
    if kind in ("mean", "sum", "max", "prod"):
        return np.asarray(getattr(np, kind)(x, axes, keepdims=keep))
    total = np.asarray((np.abs(x) if kind == "l1" else x * x).sum(axes, keepdims=keep))
    return np.sqrt(total) if kind == "l2" else total


def _normalized(x: Array, norm: ops.Norm) -> Array:
    axes, epsilon = norm.axes or (), norm.epsilon
    match norm:
        case ops.Standardize(centred=centred, outside=outside):
            x = x - _reduced(x, "mean", axes) * centred
            moment, power, guard = _reduced(x * x, "mean", axes), 0.5, "outside" * outside
        case ops.LengthNorm(p=p, guard=guard):
            moment, power = _reduced(np.abs(x) ** p, "sum", axes), 1 / p
    if guard == "floor":
        return np.asarray(x / np.maximum(moment**power, epsilon))
    spread = moment**power + epsilon if guard == "outside" else (moment + epsilon) ** power
    return np.asarray(x / spread)
