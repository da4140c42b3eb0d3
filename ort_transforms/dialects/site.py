"""One node on its way to another opset, with the means to question and edit it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from normplugin.graph.tensors import Array
from ort_transforms.builder import Builder

# Exporters wrap their constants in these.
_WRAPPERS = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze"}


class Impossible(Exception):
    """Why a node has no spelling at the target opset."""


@dataclass(frozen=True)
class Site:
    """``constant`` gives the contents of a value that is stored in the model, and cannot be fed."""

    node: ir.Node
    target: int
    builder: Builder
    constant: Callable[[ir.Value], Array | None]

    def input(self, at: int) -> ir.Value | None:
        return self.node.inputs[at] if at < len(self.node.inputs) else None

    def __getitem__(self, at: int) -> ir.Value:
        if (value := self.input(at)) is None:
            raise Impossible("needs more inputs there")
        return value

    def __setitem__(self, at: int, value: ir.Value | None) -> None:
        self.node.resize_inputs(max(at + 1, len(self.node.inputs)))
        self.node.replace_input_with(at, value)

    def get(self, name: str, default: Any = None) -> Any:
        attribute = self.node.attributes.get(name)
        return default if attribute is None else attribute.value

    def set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            self.node.attributes[name] = ir.convenience.convert_attribute(name, value)

    def pop(self, name: str) -> Any:
        attribute = self.node.attributes.pop(name, None)
        return None if attribute is None else attribute.value

    def become(self, operator: str, inputs: Sequence[ir.Value | None], **attributes: Any) -> None:
        """The node stays, so that its result keeps its name and readers."""
        self.node.op_type = operator
        self.node.attributes.clear()
        self.node.resize_inputs(len(inputs))
        for at, value in enumerate(inputs):
            self[at] = value
        self.set(**attributes)

    def shape(self, at: int = 0) -> list[Any]:
        if (shape := self[at].shape) is None:
            raise Impossible("needs a known rank there")
        return list(shape)

    def dtype(self, at: int = 0) -> ir.DataType:
        if (dtype := self[at].dtype) is None:
            raise Impossible("needs a known element type there")
        return dtype

    def known(self, at: int) -> Array | None:
        """A constant input's elements, as a flat array."""
        value = self.input(at)
        return None if value is None else self._elements(value)

    def _elements(self, value: ir.Value) -> Array | None:
        node = value.producer()
        if node and node.op_type in _WRAPPERS and (inner := node.inputs[0]) is not None:
            array = self._elements(inner)
            return None if array is None or not value.dtype else array.astype(value.dtype.numpy())
        array = self.constant(value)
        return None if array is None else array.ravel()


Respelling = Callable[[Site], None]


class Changes(dict[tuple[str, int], Respelling]):
    """What to do with an operator that crosses the opset at which its meaning changed."""

    def at(self, opset: int, *operators: str) -> Callable[[Respelling], Respelling]:
        def register(respell: Respelling) -> Respelling:
            self.update({(operator, opset): respell for operator in operators})
            return respell

        return register
