"""Why a fold does not happen."""

from __future__ import annotations

from collections.abc import Iterable

from normplugin.graph.patch import Refusal
from normplugin.graph.quantized import UNREAD_WEIGHTS
from normplugin.graph.wording import REPLACEABLE

NO_LAYER = Refusal("no Conv, Gemm or MatMul next to it can take it")
NOT_CHANNELS = Refusal("its constants do not run along the layer's channels")
NOT_CONSTANT = Refusal(UNREAD_WEIGHTS)
ROUNDED = Refusal("a quantizer rounds the values between it and the layer")
NOT_FROZEN = Refusal(f"the layer's weights {REPLACEABLE}")
NOT_PARAMETERS = Refusal("its constants do not fit the norm's own scale and bias")
SHARED = Refusal("its input is also read elsewhere")
WIDENS = Refusal("its constants may widen the tensor by broadcasting")
IMPRECISE = Refusal("its shift is so large that a bias would lose precision")
INTEGER_BIAS = Refusal("its shift would be rounded in the integer bias of the quantized layer")

# Every network has Adds that stay for these reasons: biases, masks and position tables.
ORDINARY = (NO_LAYER, NOT_CHANNELS, NOT_CONSTANT, NOT_PARAMETERS, ROUNDED, SHARED, WIDENS)


def most_telling(refusals: Iterable[Refusal]) -> Refusal | None:
    return max(refusals, key=lambda refusal: refusal is not NO_LAYER, default=None)
