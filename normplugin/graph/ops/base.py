"""What every op has, and the op for all that we do not understand."""

from __future__ import annotations

from dataclasses import dataclass


class Op:
    @property
    def label(self) -> str:
        """The op's word in a spelling."""
        return str(getattr(self, "kind", type(self).__name__.lower()))


class Sealed(Op):
    """No rule may look into its form, which is therefore written last."""


@dataclass(frozen=True)
class Opaque(Op):
    """Anything else. It is never touched. For a norm's operator, ``norm`` says why,
    and ``invalid`` that no runtime could run it.

    ``framing`` tells what it does to an image, where that is known: "crop" and "pad" by amounts
    that are computed or with a fill among its inputs, or "colour" for a conversion.
    A ``recurrent`` layer takes the last axis of its first input as features.
    """

    random: bool = False
    norm: str = ""
    framing: str = ""
    invalid: bool = False
    recurrent: bool = False
