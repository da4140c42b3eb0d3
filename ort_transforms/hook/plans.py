"""What a session asks of a rewrite, and what it gets."""

from collections.abc import Sequence
from typing import NamedTuple

from normplugin.hooks.cache import Facts


class SessionPlan(NamedTuple):
    """All that the providers and the options decide about the rewrite."""

    cpu: bool = False
    # Whether the model may hold our own operator.
    kernels: bool = False
    # Whether the runtime's own optimizer may run beforehand, so that a start can skip it.
    finishes: bool = False
    overridden: Sequence[str] = ()


class Prepared(NamedTuple):
    """A path or bytes to load, or None for the original. ``scratch`` keeps the file there."""

    facts: Facts
    model: str | bytes | None = None
    scratch: object = None
