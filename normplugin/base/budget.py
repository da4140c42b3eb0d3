"""What a model may take while it is verified."""

from __future__ import annotations

from dataclasses import dataclass

TIMEOUT = 600.0


@dataclass(frozen=True)
class Budget:
    """``timeout`` is in seconds, for one load or run. ``memory`` is in GB, for all models together.

    Without ``memory``, the limit follows from the size of the models. Infinity stands for as much
    as the machine can spare.
    """

    timeout: float = TIMEOUT
    memory: float | None = None
