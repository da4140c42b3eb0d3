"""Random graphs go through every verb. ``make test-exhaustive`` tries many more of them."""

import pytest

from tests.support.grids import EXHAUSTIVE
from tests.support.properties import (
    bears_normalizing,
    check_operators,
    check_other_inputs,
    check_same_inputs,
    has_large_mean,
    runs_well,
)
from tests.support.random_graphs import random_graph
from tests.support.runtimes import ORT
from tests.support.versions import is_before

# OpenVINO takes much longer to compile a model.
EXAMPLES = {"onnxruntime": 48, "openvino": 12}
LENGTH = 40 if EXHAUSTIVE else 1


# Each check, and which graphs it is about. Others are drawn in place of the rest.
CHECKS = {
    check_same_inputs: lambda n, model: True,
    check_operators: lambda n, model: not has_large_mean(n),
    check_other_inputs: bears_normalizing,
}


def meets_older_layer_norm(n, model, failure):
    """It takes no row of one value, and loses digits at a large mean."""
    if is_before("onnxruntime", "1.24") and "must be larger than 1" in str(failure):
        return True
    is_inexact = isinstance(failure, AssertionError) and has_large_mean(n)
    if not (is_before("onnxruntime", "1.27") and is_inexact):
        return False
    return "LayerNormalization" in ORT.operators(ORT.verbs.optimize(model).model)


@pytest.mark.filterwarnings("ignore:input .* already:RuntimeWarning")  # Many graphs start so.
@pytest.mark.parametrize("check", CHECKS)
def test_random_graphs(runtime, check):
    """The seeds are counted out, so that every run and every commit meets the same graphs."""
    wanted, checked = EXAMPLES[runtime.name] * LENGTH, 0
    for seed in range(3 * wanted):
        n, model = random_graph(seed, 1 + seed % 12)
        if CHECKS[check](n, model) and runs_well(runtime, n, model):
            try:
                check(runtime, n, model)
            except Exception as failure:
                if runtime is ORT and meets_older_layer_norm(n, model, failure):
                    continue
                raise AssertionError(f"the graph of seed {seed}") from failure
            if (checked := checked + 1) == wanted:
                break
    assert checked == wanted
