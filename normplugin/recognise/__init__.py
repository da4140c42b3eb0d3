"""Gives each spelling its meaning. Nothing here changes the model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node
from normplugin.graph.patch import Naming, apply
from normplugin.recognise import activations, casts, fixed, norms, quantizers

# In order: a constant belongs to an activation or a norm before it can be an Affine.
_NAMERS: list[tuple[type[ops.Op], Callable[[Node[Any]], Naming | None]]] = [
    (ops.Cast, quantizers.quantize),
    (ops.Elementwise, quantizers.dequantize),
    (ops.Elementwise, fixed.arithmetic_as_affine),
    (ops.BatchNorm, fixed.batch_norm_as_affine),
    (ops.BatchNorm, fixed.weight_standardization),
    (ops.Gather, fixed.channel_flip),
    (ops.Slice, fixed.channel_flip),
    (ops.Affine, fixed.join_producer),
]


def recognise(graph: Graph) -> None:
    for cast in graph.each(ops.Cast):
        if idle := casts.idle_cast(cast):
            apply(graph, idle)
    for norm in graph.each(ops.NormOperator):
        if bound := fixed.bind_parameters(norm):
            apply(graph, bound)
    finders = [
        (activations.is_seed, activations.find_activation),
        (norms.is_seed, norms.find_norms),
    ]
    for is_seed, find in finders:
        for node in graph.each(ops.Op):
            for naming in find(node) if is_seed(node) else ():
                apply(graph, naming)
    for kind, name in _NAMERS:
        for node in graph.each(kind):
            if named := name(node):
                apply(graph, named)
