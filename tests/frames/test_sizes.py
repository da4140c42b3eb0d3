"""The whole-number size rules, against the float formulas that libraries use."""

import math

import numpy as np
import pytest

from normplugin.base.errors import NormpluginError
from normplugin.pixels.sizes import RULES, Edges, Line, Scaled, Square, Zoom
from tests.support.grids import EXHAUSTIVE

_RANDOM, _COUNT = np.random.default_rng(0), 20000 if EXHAUSTIVE else 2000
# Round sizes put far more results on a rounding's edge than random ones do.
HEIGHTS, WIDTHS = np.hstack(
    [
        _RANDOM.integers(20, 4097, (2, _COUNT)),
        _RANDOM.integers(1, 200, (2, _COUNT)) * 20,
        _RANDOM.integers(1, 16, (2, _COUNT)) * [[256], [1]]
        + _RANDOM.integers(20, 999, _COUNT) * [[0], [1]],
    ]
)


def check(rule, formula):
    expected = [formula(h, w) for h, w in zip(HEIGHTS.tolist(), WIDTHS.tolist(), strict=True)]
    found = np.stack(np.broadcast_arrays(*rule(HEIGHTS, WIDTHS)), 1)
    np.testing.assert_array_equal(found, np.maximum(expected, 1))


RATIOS = {
    "fit": lambda h, w: min(480 / h, 640 / w),
    "cover": lambda h, w: max(480 / h, 640 / w),
    "shrink": lambda h, w: min(480 / h, 640 / w, 1),
    "grow": lambda h, w: max(480 / h, 640 / w, 1),
    "turn": lambda h, w: min(480 / min(h, w), 640 / max(h, w)),
}
ROUND = {"down": int, "up": math.ceil, "nearest": lambda x: int(x + 0.5), "even": round}


@pytest.mark.parametrize("rounding", ROUND)
@pytest.mark.parametrize("to", RATIOS)
def test_scaled(to, rounding):
    def formula(h, w):
        return [ROUND[rounding](side * RATIOS[to](h, w)) for side in (h, w)]

    check(Scaled(480, 640, to, rounding), formula)


def test_scaled_by_the_ratio_nearer_to_one():
    def formula(h, w):
        ratio = min(518 / h, 518 / w, key=lambda ratio: abs(1 - ratio))
        return [max(round(ratio * side / 14), 1) * 14 for side in (h, w)]

    check(Scaled(518, 518, "near", multiple=14), formula)


@pytest.mark.parametrize(("shortest", "longest"), [(800, 1333), (512, 864), (1024, 1024)])
def test_edges(shortest, longest):
    def formula(h, w):
        short, long = sorted((h, w))
        exact = min(shortest, longest * short / long)
        sides = (
            (short, long) if round(exact) == short else (round(exact), int(exact * long / short))
        )
        return sides if h <= w else sides[::-1]

    check(Edges(shortest, longest), formula)


def test_edges_fall_short_where_detr_does():
    assert Edges(800, 1333)(1080, 1920) == (750, 1333)
    assert Edges(800, 1333)(786, 1918) == (546, 1332)


@pytest.mark.parametrize(("shortest", "longest"), [(800, 1333), (640, 640)])
def test_zoom(shortest, longest):
    def formula(h, w):
        factor = shortest / min(h, w)
        factor = longest / max(h, w) if round(factor * max(h, w)) > longest else factor
        return round(h * factor), round(w * factor)

    check(Zoom(shortest, longest), formula)


def test_line():
    check(Line(48, 320), lambda h, w: (48, min(320, math.ceil(48 * (w / h)))))


def test_square_and_multiples():
    assert (Square()(3, 5), Square("shorter")(3, 5)) == ((5, 5), (3, 3))
    assert Edges(512, 864, multiple=16, snap="down")(480, 640) == (512, 672)


def test_fields_are_checked():
    with pytest.raises(NormpluginError, match="fill"):
        RULES["Scaled"](8, 8, "fill")
    with pytest.raises(NormpluginError, match="whole number"):
        Edges(8, 8, multiple=0)
