"""Gives a quantized network the levels that it takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array, dtype_name
from normplugin.graph.terms import Term
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps.base import TensorStep, Written, first_after

_TYPES = ("u8", "int8")
_MOVES = (ops.Transpose, ops.Reshape, ops.Identity, ops.Flip, ops.Slice)
# In levels: far more than the rounding of f32, and far less than anything that matters.
_NUDGE = 1e-3


@dataclass(frozen=True)
class ToLevels(TensorStep):
    """``round(x / scale + nudge) + zero``, clipped to the type ``to``."""

    name = "quantize"
    scale: float
    zero: int
    to: str
    nudge: float = 0

    def __post_init__(self) -> None:
        if not (self.to in _TYPES and 0 < self.scale < np.inf and isinstance(self.zero, int)):
            raise ValueError("a quantizer needs a type of 8 bits, a scale and a zero point")

    @classmethod
    def read_by(cls, x: Value) -> ToLevels | None:
        """What an input's bytes stand for, if the model dequantizes them all alike."""
        found, pending, to = set(), [x], dtype_name(x.dtype)
        while pending and to in _TYPES:
            for node in pending.pop().readers:
                op = node.op
                if isinstance(op, _MOVES):
                    pending.append(node.output)
                elif isinstance(op, ops.Dequantize) and _is_one_step(op):
                    found.add(cls(op.scale.item(), int(op.zero.item()), str(to)))
                else:
                    return None
        return found.pop() if len(found) == 1 else None

    @property
    def op(self) -> ops.Quantize:
        dtype = np.dtype(np.uint8 if self.to == "u8" else np.int8)
        return ops.Quantize(np.array(self.scale), np.array(float(self.zero)), dtype)

    def after(self, mean: Array, std: Array) -> ToLevels:
        """The step for bytes that these numbers normalize.

        Those in -1..1 all lie halfway between two levels. So that chance does not decide, halves
        then go towards the middle of the type's range, which keeps all 256 apart.
        """
        shares = (np.arange(256)[:, None] - mean) / std / self.scale % 1
        is_low = self.zero < np.iinfo(self.op.dtype).min + 127.5
        has_halves = (np.abs(shares - 0.5) < _NUDGE / 2).any()
        return replace(self, nudge=(_NUDGE if is_low else -_NUDGE) if has_halves else 0)

    def gives(self, spec: Spec) -> Spec:
        return replace(spec, dtype=self.to)

    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        return self.op.levels(x + self.nudge * self.scale)

    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        nudged = x.apply(ops.Affine(shift=np.array(self.nudge * self.scale))) if self.nudge else x
        return nudged.apply(self.op)

    def result_after(self, x: Value) -> Written | None:
        """Where the steps cancelled, the bytes go straight into the model's dequantizer."""
        node = first_after(x, lambda node: isinstance(node.op, ops.Quantize | ops.Dequantize))
        if node is None:
            return None
        return Written(node.output if isinstance(node.op, ops.Quantize) else node.input)

    def __str__(self) -> str:
        return f"quantize to {self.to} with scale {self.scale:.7g} and zero point {self.zero}"


def _is_one_step(op: ops.Dequantize) -> bool:
    return op.scale.size == op.zero.size == 1 and op.scale.item() > 0
