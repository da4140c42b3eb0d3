"""How much of each grid of parameters runs. ``make test-exhaustive`` runs all of it."""

import itertools
import os
import random
from collections import defaultdict

EXHAUSTIVE = bool(os.environ.get("NORMPLUGIN_LONG_TESTS"))


def pairwise(items):
    """Of each test's cases, enough that every two values which meet in the grid still meet."""
    grids = defaultdict(list)
    for item in items:
        grids[item.nodeid.partition("[")[0]].append(item)
    kept = {item for grid in grids.values() for item in _covering(grid)}
    return [item for item in items if item in kept]


def _covering(grid):
    if len(grid) == 1:
        return grid
    pairs = {item: _pairs(item.callspec.params) for item in grid}
    # Shuffled, so that ties do not all go to the first values. Every process draws the same.
    left = random.Random(0).sample(grid, len(grid))
    missing, chosen = set().union(*pairs.values()), []
    while missing:
        chosen.append(best := max(left, key=lambda item: len(pairs[item] & missing)))
        missing -= pairs[best]
    return chosen


def _pairs(parameters):
    # A grid hands the same object to each of its cases, and not every value can be hashed.
    values = [(name, id(value)) for name, value in parameters.items()]
    return set(itertools.combinations_with_replacement(values, 2))
