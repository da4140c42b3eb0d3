"""Gets the kernels into ONNX Runtime's blocked layout, [N, C / B, H, W, B].

The runtime keeps a tensor blocked only between operators that it knows. So:

1. A pool of 1 x 1 stands in for each kernel, and the runtime optimizes that graph and writes it.
2. The kernels take their places again. If a stand-in was fused or precomputed, we do without any.
3. Reorders that are left move past the kernels until they cancel. This covers channel counts that
   fill no block, and a Pad that mirrors or repeats the border.
4. Each kernel's input and output are declared with one shape, so that it may work in place.

The result fits only this processor and this version of the runtime.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from normplugin.native.library import DOMAIN
from ort_transforms.kernels.protos import attribute, is_kernel, is_norm, keep_only, walk
from ort_transforms.kernels.reorders import (
    BLOCKED,
    block_size,
    is_blocked,
    set_layout,
    skip_reorders,
)

# A stand-in loses its name, so it is told apart by a number in a flag that it has no use for.
_MARK, FIRST_MARK = "count_include_pad", 1_000_003
# By the name of the kernel, with None for a dynamic size.
Shapes = dict[str, list[int | None]]


def uses_kernels(model: ModelProto) -> bool:
    in_functions = (node for function in model.functions for node in function.node)
    return any(is_norm(node) for node in walk([*model.graph.node, *in_functions]))


def blocked(model: ModelProto, optimize: Callable[[ModelProto], ModelProto]) -> ModelProto:
    """The graph that ``optimize`` has the runtime write, with fewer changes of layout."""
    shapes = _shapes(model.graph)
    result = _through_stand_ins(model, optimize, shapes) or optimize(model)
    skip_reorders(result.graph)
    _share_buffers(result.graph, shapes)
    return result


def _shapes(graph: GraphProto) -> Shapes:
    declared = {info.name: info.type.tensor_type.shape.dim for info in graph.value_info}
    return {
        node.name: [size.dim_value or None for size in declared[node.output[0]]]
        for node in graph.node
        if is_norm(node) and declared.get(node.output[0])
    }


def _share_buffers(graph: GraphProto, shapes: Shapes) -> None:
    """The runtime lets a kernel overwrite its input, if both are declared with the same shape.

    That halves the kernel's time where the tensor does not fit the second-level cache.
    """
    declared: dict[str, list[int | str]] = {}
    for kernel in graph.node:
        if is_norm(kernel) and kernel.name in shapes:
            x, y, sizes = kernel.input[0], kernel.output[0], list(shapes[kernel.name])
            if is_blocked(kernel) and sizes[1]:
                sizes[1] += -sizes[1] % block_size()
            named = [size or f"{x}[{axis}]" for axis, size in enumerate(sizes)]
            declared[y] = declared.setdefault(x, named)
    ends = {end.name for end in (*graph.input, *graph.output)} | {t.name for t in graph.initializer}
    keep_only(graph.value_info, lambda info: info.name not in declared)
    graph.value_info.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in declared.items()
        if name not in ends
    )


def _through_stand_ins(
    model: ModelProto, optimize: Callable[[ModelProto], ModelProto], shapes: Shapes
) -> ModelProto | None:
    """None if the runtime took a stand-in at its word, and fused or precomputed it."""
    graph = model.graph
    places = [n for n in graph.node if is_kernel(n) and len(shapes.get(n.name, ())) == 4]
    if not places:
        return None
    kernels = dict(enumerate(map(copy.copy, places), FIRST_MARK))
    # As outputs, the parameters stay and keep their names, although nothing reads them.
    parameters = {name for node in places for name in node.input[1:] if name}
    parameters -= {output.name for output in graph.output}
    result = None
    # An error that is not due to the stand-ins comes again without them.
    with _standing_in(graph, places, kernels, parameters), suppress(Exception):
        result = optimize(model)
    if result is None or not _reinstate(result.graph, kernels):
        return None
    keep_only(result.graph.output, lambda output: output.name not in parameters)
    if all(opset.domain != DOMAIN for opset in result.opset_import):
        result.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return result


@contextmanager
def _standing_in(
    graph: GraphProto, places: list[NodeProto], kernels: dict[int, NodeProto], outputs: set[str]
) -> Iterator[None]:
    """The model is changed and restored, as a copy would double its weights."""
    try:
        for name in sorted(outputs):
            graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        for node, mark in zip(places, kernels, strict=True):
            pool = helper.make_node("AveragePool", node.input[:1], node.output, kernel_shape=[1, 1])
            pool.attribute.append(helper.make_attribute(_MARK, mark))
            node.CopyFrom(pool)
        yield
    finally:
        keep_only(graph.output, lambda output: output.name not in outputs)
        for node, kernel in zip(places, kernels.values(), strict=True):
            node.CopyFrom(kernel)


def _reinstate(graph: GraphProto, kernels: dict[int, NodeProto]) -> bool:
    pools = [node for node in graph.node if attribute(node, _MARK) in kernels]
    untouched = (
        pool.op_type == "AveragePool"
        and pool.domain in ("", BLOCKED)
        and not any(attribute(pool, "pads") or ())
        for pool in pools
    )
    if sorted(attribute(pool, _MARK) for pool in pools) != list(kernels) or not all(untouched):
        return False
    for pool in pools:
        kernel = kernels[attribute(pool, _MARK)]
        kernel.input[0], kernel.output[0] = pool.input[0], pool.output[0]
        # The runtime blocks a pool only if its channels fill whole blocks.
        set_layout(kernel, block_size() if pool.domain == BLOCKED else 1)
        pool.CopyFrom(kernel)
    return True
