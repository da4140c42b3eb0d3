"""Moves the changes of layout away from a kernel, which takes either layout, until they cancel."""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from ort_transforms.kernels.protos import RESIDUAL, attribute, is_kernel, keep_only, walk
from ort_transforms.sessions import CPU, plain_session

BLOCKED = "com.microsoft.nchwc"
_INTO_BLOCKS, _OUT_OF_BLOCKS = "ReorderInput", "ReorderOutput"
_REPEATING = (b"reflect", b"edge", b"wrap")


@functools.cache
def block_size() -> int:
    """Asks the runtime, which pads four channels to one block."""
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    node = helper.make_node(_INTO_BLOCKS, ["x"], ["y"], domain=BLOCKED)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid(BLOCKED, 1)]
    graph = helper.make_graph([node], "block size", x, y)
    model = helper.make_model(graph, ir_version=8, opset_imports=opsets)
    session = plain_session(model.SerializeToString(), None, [CPU])
    return int(session.run(None, {"x": np.zeros((1, 4, 1, 1), np.float32)})[0].shape[1])


def set_layout(kernel: NodeProto, block: int, channels: int = 0) -> None:
    """``channels`` says how many are real, if the last block is padded."""
    layout = {"block": block, "channels": channels}
    keep_only(kernel.attribute, lambda own: own.name not in layout)
    kernel.attribute.extend(helper.make_attribute(*item) for item in layout.items())


def is_blocked(kernel: NodeProto) -> bool:
    return (attribute(kernel, "block") or 1) > 1


def skip_reorders(graph: GraphProto) -> None:
    """A kernel's residual is plain before this, and laid out like the kernel's input after it."""
    _unblock_lone_kernels(graph)
    rewriter = _Rewriter(graph)
    for node in graph.node:
        rewriter.take(node)
    # Only now are all twins known: a stand-in did not have to wait for its residual.
    for node in graph.node:
        if is_kernel(node) and is_blocked(node) and len(node.input) > RESIDUAL:
            node.input[RESIDUAL] = rewriter.in_blocks(node.input[RESIDUAL])
    graph.node.extend(rewriter.added)  # The runtime sorts them.
    for kind in (_INTO_BLOCKS, _OUT_OF_BLOCKS):
        _drop_unread(graph, kind)
    # The runtime would warn of a Pad's old amounts on every start.
    needed = {*_readers(graph), *(given.name for given in graph.input)}
    keep_only(graph.initializer, lambda tensor: tensor.name in needed)


def _drop_unread(graph: GraphProto, kind: str) -> None:
    readers = _readers(graph)
    keep_only(graph.node, lambda node: not _is(node, kind) or node.output[0] in readers)


def _unblock_lone_kernels(graph: GraphProto) -> None:
    """The runtime blocks a stand-in even where no convolution is near."""
    producers, readers = {name: n for n in graph.node for name in n.output}, _readers(graph)
    for kernel in filter(is_kernel, graph.node):
        before, after = producers.get(kernel.input[0], NodeProto()), readers[kernel.output[0]]
        if _is(before, _INTO_BLOCKS) and len(after) == 1 and _is(after[0], _OUT_OF_BLOCKS):
            set_layout(kernel, 1)
            kernel.input[0] = before.input[0]
            kernel.output[0] = after[0].output.pop()
    keep_only(graph.node, lambda node: bool(node.output))


class _Rewriter:
    """Walks the graph, and gives each node the blocked twin of its input where it can take it."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._twins: dict[str, str] = {}
        # Of each plain tensor that was computed in blocks.
        self._channels: dict[str, int] = {}
        self._renamed: dict[str, str] = {}
        self.added: list[NodeProto] = []

    def take(self, node: NodeProto) -> None:
        node.input[:] = [self._renamed.get(name, name) for name in node.input]
        x, y = (names[0] if names else "" for names in (node.input, node.output))
        if _is(node, _OUT_OF_BLOCKS):
            self._twins[y], self._channels[y] = x, attribute(node, "channels")
        elif _is(node, _INTO_BLOCKS):
            self._renamed[y] = self._twins.setdefault(x, y)
        elif x in self._channels and is_kernel(node) and self._can_block_residual(node):
            set_layout(node, block_size(), self._channels[x])
            node.input[0], node.output[0] = self._twins[x], f"{y} in blocks"
            self._leave_blocks(y, self._channels[x])
        elif x in self._channels and (pads := self._border_pads(node)):
            self._block_pad(node, pads)

    def in_blocks(self, x: str) -> str:
        if x not in self._twins:
            self._twins[x] = f"{x} in blocks"
            self._add(_INTO_BLOCKS, [x], self._twins[x], domain=BLOCKED)
        return self._twins[x]

    def _can_block_residual(self, kernel: NodeProto) -> bool:
        """The runtime reorders a tensor into blocks only if its channels come in fours."""
        is_ready = all(name in self._twins for name in kernel.input[RESIDUAL:])
        return is_ready or self._channels[kernel.input[0]] % 4 == 0

    def _border_pads(self, node: NodeProto) -> list[int] | None:
        """Of a Pad that repeats a map's own values around it, as before an instance norm's Conv."""
        if node.op_type != "Pad" or node.domain or attribute(node, "mode") not in _REPEATING:
            return None
        tensor = self._constants.get(node.input[1]) if len(node.input) > 1 else None
        if tensor is None or tensor.external_data or any(node.input[3:]):
            return None
        pads: list[int] = numpy_helper.to_array(tensor).tolist()
        return pads if min(pads) >= 0 and pads[:2] == pads[4:6] == [0, 0] else None

    def _block_pad(self, pad: NodeProto, pads: list[int]) -> None:
        """It sees the five axes that the blocked layout has in memory."""
        x, y, block = pad.input[0], pad.output[0], block_size()
        blocks = -(-self._channels[x] // block)
        split, padded = f"{y} split", f"{y} padded"
        five, four = self._ints(y, 0, blocks, 0, 0, block), self._ints(y, 0, blocks * block, 0, 0)
        self._add("Reshape", [self._twins[x], five], split)
        pad.input[:], pad.output[0] = [split, self._ints(y, *pads[:4], 0, *pads[4:], 0)], padded
        self._add("Reshape", [padded, four], f"{y} in blocks")
        self._leave_blocks(y, self._channels[x])

    def _leave_blocks(self, y: str, channels: int) -> None:
        self._twins[y], self._channels[y] = f"{y} in blocks", channels
        self._add(_OUT_OF_BLOCKS, [self._twins[y]], y, domain=BLOCKED, channels=channels)

    def _add(self, kind: str, inputs: list[str], y: str, **others: Any) -> None:
        self.added.append(helper.make_node(kind, inputs, [y], **others))

    def _ints(self, stem: str, *values: int) -> str:
        name = f"{stem} {values}"
        self._graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name


def _readers(graph: GraphProto) -> defaultdict[str, list[NodeProto]]:
    """An empty node stands for a reader outside the graph or its bodies."""
    readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
    outputs = list(graph.output)
    for node in walk(graph.node):
        outputs += (output for own in node.attribute for output in own.g.output)
        for name in node.input:
            readers[name].append(node)
    for output in outputs:
        readers[output.name].append(NodeProto())
    return readers


def _is(node: NodeProto, kind: str) -> bool:
    return node.domain == BLOCKED and node.op_type == kind and not attribute(node, "channels_last")
