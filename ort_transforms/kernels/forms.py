"""The forms that only a session with our library can run.

The operator ``normplugin.Norm`` gives ``after(scale * norm(before(x)) + bias + residual)``. Inputs
that do not fit give an error of the runtime. Files hold it, so none of this may change within
version 1 of the domain.

x                 [N, C, ...], or [N, ..., C] with channels_last
scale, and the optional bias, slope_before and slope_after
                  Vectors whose values each cover an equal run of channels. From rank 2, the first
                  axis is the batch or has size 1
residual          Optional, and shaped like x

kind              Absent for mean and variance, "fixed" for no norm, or "response" for
                  ``x * (1 + scale * length / (mean length + epsilon)) + bias``, with the L2 length
                  of each channel
epsilon           Required
groups            Absent for one group per channel
before, after     "relu", "leaky_relu" with its slope, "silu", "gelu" or "tanh_gelu"
channels_last     1 if the channels are the last axis
block, channels   The size of a block, and how many channels are real. The rest enter no statistic
instructions      "avx512", "avx2" or "portable", for tests
"""

from __future__ import annotations

from typing import Any

import numpy as np

from normplugin.forms import Choice, Table
from normplugin.forms.conditions import follows_convolution, is_f32
from normplugin.forms.gathering import Fusion, around_norm, of_activation
from normplugin.forms.parameters import in_place
from normplugin.graph import ops
from normplugin.graph.kinds import NORMS
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch
from normplugin.native.library import DOMAIN, instruction_sets
from ort_transforms.kernels import OPERATOR


def table(for_session: bool) -> Table:
    norm = Choice(kernel, requires=is_f32)
    # The kernel applies its parameters for nothing, so no layer's weights need to change.
    stays = Choice(in_place, lambda node: is_f32(node) and around_norm(node) is not None)
    # The runtime's own GELU is tuned for each processor, and the portable code is not. It pays
    # only in the layout that a session gets.
    pays = for_session and len(instruction_sets()) > 1
    gelu = [Choice(activation_kernel, _on_a_map, is_f32)] * pays
    return {
        **{kind: [norm] for kind in ("group", "instance", "global_response")},
        **{f"{kind} parameters": [stays] for kind in ("group", "global_response")},
        "layer": [Choice(kernel, _along_time, is_f32)],
        "gelu": gelu,
        "tanh_gelu": gelu,
    }


def kernel(node: Node[Any]) -> Patch | None:
    """as a native kernel"""
    fusion = around_norm(node)
    return _call(fusion) if fusion else None


def activation_kernel(node: Node[Any]) -> Patch | None:
    """as a native kernel"""
    fusion = of_activation(node)
    return _call(fusion) if fusion else None


def _call(fusion: Fusion) -> Patch:
    norm, before, after = fusion.norm, fusion.before, fusion.after
    attributes = {
        "kind": "response" if isinstance(norm, ops.ResponseNorm) else None if norm else "fixed",
        "groups": fusion.groups,
        "channels_last": int(fusion.channels_last),
        "before": before and before.kind,
        "after": after and after.kind,
    }
    given = {name: value for name, value in attributes.items() if value}
    scale = np.ones(1) if fusion.scale is None else fusion.scale
    slopes = (bend.slope if bend else None for bend in (before, after))
    inputs = [scale, fusion.bias, *slopes, fusion.residual]
    while inputs[-1] is None:
        inputs.pop()
    gaps = tuple(at for at, operand in enumerate(inputs, 1) if operand is None)
    op = ops.Custom(DOMAIN, OPERATOR, given | {"epsilon": float(norm.epsilon if norm else 0)}, gaps)
    return fusion.patch(fusion.x.apply(op, *(operand for operand in inputs if operand is not None)))


def _along_time(node: Node[Any]) -> bool:
    """An instance norm of rank 3 reads like a layer norm, whose length no layer would let vary."""
    is_signal = node.input.size(-1) is None or follows_convolution(node)
    return node.input.rank == 3 and is_signal


def _on_a_map(node: Node[Any]) -> bool:
    """Elsewhere the runtime fuses it with a bias. Before a norm, it joins that norm's kernel."""
    reader = node.output.sole_reader
    joins = reader and isinstance(reader.op, NORMS) and around_norm(reader)
    return node.input.rank == 4 and follows_convolution(node) and not joins
