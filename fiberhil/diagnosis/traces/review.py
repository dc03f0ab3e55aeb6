"""What each of an engineer's edits has done to the verdict, so that no failure is removed unnoticed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fiberhil.core.units import worded_distance
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.measure.edits import Edit, Outcome


@dataclass(frozen=True)
class ReviewedEdit:
    """An edit and its effects. `str()` puts them into words.

    Attributes
    ----------
    outcome : Outcome
        The edit, and whether it could be applied.
    removed : tuple of Finding
        The failures and doubts that the trace or the fiber would have without it.
    remaining : tuple of Finding
        The failures that are still at its place, as when the other direction shows the event too.
    distance_unit : {"m", "ft"}
        The unit of the distances in its wording.
    """

    outcome: Outcome
    removed: tuple[Finding, ...] = ()
    remaining: tuple[Finding, ...] = ()
    distance_unit: str = "m"

    @property
    def edit(self) -> Edit:
        return self.outcome.edit

    @property
    def is_applied(self) -> bool:
        return not self.outcome.problem

    @property
    def problem(self) -> str:
        """Why it is not applied; empty if it is."""
        if self.outcome.nearest_m is None:
            return self.outcome.problem
        # This is always in meters, since the user will type it into the job.
        return f"{self.outcome.problem}; the nearest event has position_m = {self.outcome.nearest_m:z.0f}"

    @property
    def change(self) -> str:
        """What it asks for, such as "remove the splice at 1,097 m"."""
        edit = self.edit
        place = worded_distance(edit.position_m, self.distance_unit)
        event = f"the {self.outcome.was or 'event'} at {place}"
        if edit.action == "add":
            return f"add a {edit.kind} at {place}" if edit.kind else f"add an event at {place}"
        if edit.action == "rename":
            return f"rename the event at {place} to {edit.kind}"
        if edit.to_m is not None:
            return f"move {event} to {worded_distance(edit.to_m, self.distance_unit)}"
        return f"remove {event}"

    @property
    def effects(self) -> list[str]:
        """A sentence for each failure or doubt that it has removed or left, or for why it is not applied."""
        if not self.is_applied:
            return [f"It is not applied: {self.problem}"]
        sentences = []
        for finding in self.removed:
            what = "failure" if finding.effect == "fail" else "doubt"
            sentences.append(f"It removed this {what}: {finding.in_unit(self.distance_unit)}")
        for finding in self.remaining:
            sentences.append(f"This failure remains there: {finding.in_unit(self.distance_unit)}")
        return sentences

    def __str__(self) -> str:
        summary = f'Edit of {self.edit.file}: {self.change}, because "{self.edit.why}"'
        return ". ".join([summary, *self.effects])

    @property
    def finding(self) -> Finding:
        if self.is_applied:
            return Finding("edit", subject=str(self))
        # A failed removal is only a note, since its event is still judged. Any other edit might have shown a failure.
        return Finding("edit-unmatched", subject=str(self), stands=self.edit.action != "remove")

    def to_dict(self) -> dict[str, Any]:
        return self.edit.model_dump() | {
            "applied": self.is_applied,
            "problem": self.problem or None,
            "removed": [finding.in_unit(self.distance_unit).to_dict() for finding in self.removed],
        }


def reviewed(
    outcomes: Sequence[Outcome],
    before: Sequence[Finding],
    after: Sequence[Finding],
    tolerance_m: float,
    distance_unit: str,
) -> tuple[ReviewedEdit, ...]:
    """Attribute each failure or doubt that has gone to the edits that are nearest to it.

    Parameters
    ----------
    outcomes : sequence of Outcome
        Their positions must count from the same place as those of the findings.
    before, after : sequence of Finding
        The findings without the edits, and with them.
    tolerance_m : float
        [m] How far a finding may move and still be the same finding.
    distance_unit : {"m", "ft"}
        For the wording.
    """
    applied = [outcome for outcome in outcomes if not outcome.problem]
    gone = _gone(before, after, tolerance_m + _longest_move_m(applied))
    failures = [finding for finding in after if finding.effect == "fail" and finding.position_m is not None]
    edits = []
    for outcome in outcomes:
        if outcome.problem:
            edits.append(ReviewedEdit(outcome, distance_unit=distance_unit))
            continue
        removed = [
            finding for finding in gone if _is_among_the_nearest(outcome, applied, finding, tolerance_m)
        ]
        remaining = [
            failure for failure in failures if _distance_m(failure, outcome.position_m) <= tolerance_m
        ]
        edits.append(ReviewedEdit(outcome, tuple(removed), tuple(remaining), distance_unit))
    return tuple(edits)


def _longest_move_m(outcomes: Sequence[Outcome]) -> float:
    longest_m = 0.0
    for outcome in outcomes:
        if outcome.edit.to_m is not None:
            longest_m = max(longest_m, abs(outcome.edit.to_m - outcome.edit.position_m))
    return longest_m


def _gone(before: Iterable[Finding], after: Iterable[Finding], reach_m: float) -> list[Finding]:
    """Return the failures and doubts in `before` that have no counterpart of their kind in `after`."""
    gone = [finding for finding in before if finding.effect != "note"]
    for finding in after:
        alike = [earlier for earlier in gone if _kind_of(earlier) == _kind_of(finding)]
        nearest = min(alike, key=lambda earlier: _distance_m(earlier, finding.position_m), default=None)
        if nearest and _distance_m(nearest, finding.position_m) <= reach_m:
            gone.remove(nearest)
    return gone


def _kind_of(finding: Finding) -> tuple[str, str]:
    """Return what two findings must share to be the same. A loss that now fails under another code has not gone."""
    code = "loss" if finding.code in ("bend", "loss-without-reflection") else finding.code
    return code, finding.origin


def _distance_m(finding: Finding, position_m: float | None) -> float:
    """Return how far a finding lies from a position. One with no place, such as a total loss, is near to everything."""
    if finding.position_m is None or position_m is None:
        return 0.0
    return abs(finding.position_m - position_m)


def _is_among_the_nearest(
    outcome: Outcome, applied: Sequence[Outcome], finding: Finding, tolerance_m: float
) -> bool:
    """Return whether no other edit is clearly nearer to a finding. Edits of one event from both ends share the credit."""
    least_m = min(_distance_m(finding, other.position_m) for other in applied)
    return _distance_m(finding, outcome.position_m) <= least_m + tolerance_m
