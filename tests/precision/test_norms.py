"""No form is much further from the truth than its original, whichever runtime it is for."""

import functools

import numpy as np
import pytest

from normplugin.forms import form_name
from normplugin.graph.kinds import KINDS
from tests.forms.test_forms import DOCUMENTS, PICKS, every_form, features
from tests.support.nets import Net, with_epsilon
from tests.support.reference import evaluate
from tests.support.runtimes import ORT, OV, error
from tests.support.spellings import SPELLINGS, spelled

# A few roundings of each type.
NOISE = {"f16": 1e-2, "bf16": 4e-2}
# Values near epsilon, ordinary ones, ones whose squares overflow f16, and a large mean.
FEEDS = [(1e-3, 0), (1, 0), (300, 0), (1, 20)]
LARGE, SMALL = 1e-3, 1e-5


def built(build):
    net = Net()
    return net, net.model([build(net)])


def picked(name):
    return built(PICKS[name][0])


def then_scaled(name):
    """The fold makes ``optimize`` write the norm anew."""
    _, shape, build, _ = SPELLINGS[name]
    return built(lambda n: n.op("Mul", build(n, n.input(*shape)), n.const(3)))


def then_folded(n):
    return n.bn(n.affine(n.normalize(n.input(2, 4, 8), -1), 8), 4)


def spelled_groups(n):
    x = features(n, 5, 4)
    y = n.normalize(n.op("Reshape", x, n.ints(0, 2, -1)), 2)
    return n.affine(n.op("Reshape", y, n.op("Shape", x)), 8, 1, 1)


def on_a_map(n):
    return n.affine(n.normalize(n.op("Transpose", features(n, 5, 4), perm=[0, 2, 3, 1]), -1), 8)


CASES = {
    "groups": (picked("groups"), LARGE),
    "dynamic groups": (picked("dynamic groups"), LARGE),
    "one group": (picked("one group on a map"), LARGE),
    "group operator": (spelled("GroupNormalization 21")[1:], SMALL),
    "spelled groups": (built(spelled_groups), SMALL),
    "spelled sample": (built(lambda n: n.normalize(features(n, 9), 1, 2)), SMALL),
    "spelled instance": (picked("spelled-out instance norm"), SMALL),
    "instance operator": (then_scaled("InstanceNormalization"), LARGE),
    "layer operator": (then_scaled("LayerNormalization"), LARGE),
    "layer that takes a fold": (built(then_folded), SMALL),
    "layer on a map": (built(on_a_map), SMALL),
    "keras layer": (spelled("keras layer")[1:], LARGE),
    "rms": (spelled("llama rms")[1:], SMALL),
    "length": (spelled("LpNormalization 2")[1:], SMALL),
    "local response": (spelled("LRN")[1:], SMALL),
    "global response": (picked("response norm"), SMALL),
    "batch": (picked("leftover affine"), LARGE),
    "hard-swish": (built(lambda n: n.op("Neg", PICKS["hard-swish with Clip"][0](n))), SMALL),
}


@functools.cache
def rewritten(name):
    """By what was done. ``fuse`` is left out, as its user asks for the operators."""
    (_, model), epsilon = CASES[name]
    model, found = with_epsilon(model, epsilon), {}
    for runtime in (ORT, OV):
        lowered = runtime.verbs.lower(runtime.load(model))
        forms = every_form(runtime, model) | {
            "lowered" * bool(lowered.report.changes): lowered.model
        }
        found |= {f"{runtime.name}: {how}": form for how, form in forms.items() if how}
    return model, found


@pytest.mark.parametrize("name", CASES)
def test_no_form_is_less_safe_than_its_original(narrow, precision, name):
    (model, forms), (net, _) = rewritten(name), CASES[name][0]
    feeds = [
        {key: np.float32(np.float16(x * scale + shift)) for key, x in net.feeds.items()}
        for scale, shift in FEEDS
    ]
    wanted = [evaluate(model, feed) for feed in feeds]

    def errors(form):
        run = narrow(form)
        return np.array([error(y, [run(x)[0]]) for x, y in zip(feeds, wanted, strict=True)])

    before = errors(model)
    assert forms and before[1] < NOISE[precision]
    # Nothing can be asked where the original itself is lost.
    limits = np.where(before < 0.1, np.maximum(3 * before, NOISE[precision]), np.inf)
    after = {how: errors(form) for how, form in forms.items()}
    assert not {how: found for how, found in after.items() if (found > limits).any()}, before


def test_the_cases_meet_every_form_of_a_norm(runtime):
    met = [how for name in CASES for how in rewritten(name)[1] if how.startswith(runtime.name)]
    met = {step.removeprefix("written ") for how in met for step in how.split(": ")[1].split(" | ")}
    table = DOCUMENTS[runtime](runtime.load(CASES["groups"][0][1])).forms()
    assert {form_name(c.form) for kind in KINDS for c in table.get(kind, ())} - met == {"as it was"}
