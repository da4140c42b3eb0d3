"""Sums up what the samples showed, for a person and for a script."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from normplugin.base.report import counted, printable
from normplugin.verify.judge import Finding, Status

# Beyond this many outputs only the worst are printed.
_ROWS = 8


@dataclass
class Output:
    """One output over all samples. ``fixed`` ones are computed from constants alone."""

    fixed: bool = False
    findings: list[Finding] = field(default_factory=list)
    cosines: list[float] = field(default_factory=list)
    same_winners: int = 0
    rows: int = 0

    @property
    def status(self) -> Status:
        seen = {finding.status for finding in self.findings}
        return next((s for s in (Status.DIFFER, Status.MATCH) if s in seen), Status.NOT_VERIFIED)

    @property
    def worst(self) -> Finding:
        """The sample that decides the status."""
        return max((f for f in self.findings if f.status is self.status), key=_severity)

    @property
    def skipped(self) -> list[str]:
        return [finding.reason for finding in self.findings if finding.difference is None]

    def as_dict(self) -> dict[str, Any]:
        found = self.worst.difference
        return {
            "verdict": self.status.value,
            "difference": found if found is not None and math.isfinite(found) else None,
            "allowed": self.worst.allowed,
            "cosine": min(self.cosines, default=None),
            "top1": self.same_winners / self.rows if self.rows else None,
            "reason": self.worst.reason,
            "skipped_samples": len(self.skipped),
        }

    def describe(self, similarity: bool) -> str:
        worst = self.worst
        if self.status is Status.NOT_VERIFIED:
            equal = self.fixed and not self.skipped
            return "a constant, equal in both" if equal else f"not verified, as {worst.reason}"
        text = f"difference {worst.difference:.1e} (allowed {worst.allowed:.1e})"
        if similarity and self.cosines:
            text += f", cosine {min(self.cosines):.6f}"
        if similarity and self.rows:
            text += f", top-1 agrees on {self.same_winners} of {self.rows}"
        remarks = [worst.reason] if worst.reason else []
        if self.skipped:
            remarks.append(f"{len(self.skipped)} of the samples left out, as {self.skipped[0]}")
        return "; ".join([text, *remarks])


class Verdict:
    """``status`` is "match", "differ" or "not verified", and ``ok`` is true for a match alone."""

    def __init__(
        self,
        outputs: dict[str, Output],
        tolerance: float,
        samples: int = 0,
        notes: list[str] | None = None,
        failure: tuple[Status, str] | None = None,
        similarity: bool = False,
    ) -> None:
        self.tolerance, self.notes = tolerance, notes or []
        self._outputs, self._samples, self._similarity = outputs, samples, similarity
        status, self.reason = _overall(outputs)
        if failure and (failure[0] is Status.DIFFER or status is not Status.DIFFER):
            status, self.reason = failure
        self.status: str = status.value

    @property
    def ok(self) -> bool:
        return self.status == Status.MATCH

    def __bool__(self) -> bool:
        return self.ok

    @property
    def outputs(self) -> dict[str, dict[str, Any]]:
        return {name: output.as_dict() for name, output in self._outputs.items()}

    def as_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.status,
            "ok": self.ok,
            "reason": self.reason,
            "tolerance": self.tolerance,
            "samples": self._samples,
            "outputs": self.outputs,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        return f"<Verdict: {self.status}>"

    def __str__(self) -> str:
        headline = {
            Status.MATCH: f"Outputs match on {counted(self._samples, 'sample')}.",
            Status.DIFFER: f"Outputs differ{': ' * bool(self.reason)}{self.reason}.",
            Status.NOT_VERIFIED: f"Not verified, as {self.reason}.",
        }[Status(self.status)]
        ranked = sorted(self._outputs.items(), key=lambda row: _rank(row[1]), reverse=True)
        rows = [f"  {name}: {output.describe(self._similarity)}" for name, output in ranked[:_ROWS]]
        rows += [f"  and {len(ranked) - _ROWS} more outputs"] * (len(ranked) > _ROWS)
        return "\n".join(map(printable, [headline, *rows, *self.notes]))


def _overall(outputs: dict[str, Output]) -> tuple[Status, str]:
    statuses = {output.status for output in outputs.values()}
    if Status.DIFFER in statuses:
        return Status.DIFFER, ""
    if Status.MATCH not in statuses:
        return Status.NOT_VERIFIED, "no output could be checked"
    open_ = [
        name
        for name, output in outputs.items()
        if output.status is Status.NOT_VERIFIED and (output.skipped or not output.fixed)
    ]
    if open_:
        return Status.NOT_VERIFIED, f"{len(open_)} of {len(outputs)} outputs could not be checked"
    return Status.MATCH, ""


def _severity(finding: Finding) -> tuple[float, float]:
    found = math.inf if finding.difference is None else finding.difference
    return found / (finding.allowed or 1), -finding.allowed


def _rank(output: Output) -> tuple[bool, bool, tuple[float, float]]:
    return (
        output.status is Status.DIFFER,
        output.status is not Status.MATCH,
        _severity(output.worst),
    )
