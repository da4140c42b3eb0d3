"""Guessed sizes differ from one another, and each dynamic axis gets two."""

import numpy as np
import pytest

from tests.support.nets import Net


def verdict(runtime, original, other, **options):
    return runtime.verbs.verify(runtime.load(original), runtime.load(other), **options)


def reshaped(declared, order):
    net = Net()
    x = net.input(*[1] * len(declared), declared=declared)
    return net.model([net.op("Reshape", x, net.op("Gather", net.op("Shape", x), net.ints(*order)))])


@pytest.mark.parametrize(
    ("declared", "order"),
    [
        (["n", 3, "h", "w"], [0, 1, 3, 2]),
        (["?", 3, "?", "?"], [0, 1, 3, 2]),
        ([1, None, None, None], [0, 3, 2, 1]),
        (["n", 2, "w"], [1, 0, 2]),
    ],
    ids=str,
)
def test_swapped_axes(runtime, declared, order):
    right = reshaped(declared, sorted(order))
    assert verdict(runtime, right, reshaped(declared, order)).status == "differ"
    assert verdict(runtime, right, right).ok


def test_two_inputs_get_different_lengths(runtime):
    def model(at):
        net = Net()
        pair = [net.input(1, 4, declared=[1, name]) for name in ("source", "target")]
        length = net.op("Cast", net.op("Size", pair[at]), to=1)
        return net.model([net.op("Mul", net.op("Concat", *pair, axis=1), length)])

    assert verdict(runtime, model(0), model(1)).status == "differ"


@pytest.mark.parametrize(("axis", "size"), [(0, 2), (1, 64), (2, 96)])
def test_a_size_that_was_frozen_at_the_first_guess(runtime, axis, size):
    def model(frozen):
        net = Net()
        x = net.input(1, 1, 1, declared=["n", "h", "w"])
        count = net.op("Cast", net.op("Gather", net.op("Shape", x), net.ints(axis)), to=1)
        return net.model([net.op("Div", x, net.const([size]) if frozen else count)])

    assert verdict(runtime, model(False), model(True), shapes={"input_1": [2, 64, 96]}).ok
    assert verdict(runtime, model(False), model(True)).status == "differ"


def test_sizes_that_must_agree_are_found(runtime):
    net = Net()
    square, mask = (net.input(1, 4, 4, declared=["?"] * 3) for _ in range(2))
    lengths = net.op("Unsqueeze", net.input(1, declared=["?"]), net.ints(1, 2))
    product = net.op("Add", net.op("MatMul", square, square), mask)
    model = net.model([net.op("Mul", product, lengths)])
    found = verdict(runtime, model, model)
    assert (found.ok, found.as_dict()["samples"], found.notes) == (True, 5, [])


def test_an_axis_with_one_size_is_named(runtime):
    net = Net()
    x = net.feed(np.ones((1, 64)), ["n", "width"], "x")
    model = net.model([net.op("MatMul", x, net.normal(64, 4))])
    found = verdict(runtime, model, model)
    assert found.ok
    assert "'x' was tried at one size only along axes [1]" in str(found)


def test_our_samples_are_blamed_before_the_runtime(runtime):
    net = Net()
    x = net.op("Reshape", net.input(1, 77, declared=["n", "length"]), net.ints(7, 11))
    reason = verdict(runtime, net.model([x]), net.model([x])).reason
    assert "the generated samples may not suit it" in reason
    assert "--arrays" in reason
