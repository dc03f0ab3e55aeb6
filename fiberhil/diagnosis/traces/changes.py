"""What has changed since a reference trace. The fiber's ripple is in both, so their difference shows far more."""

from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.change import Change
from fiberhil.diagnosis.traces.difference import difference
from fiberhil.diagnosis.traces.findings import Finding
from fiberhil.diagnosis.traces.loss_changes import UNSEEN_TAIL_DB, changed_losses
from fiberhil.diagnosis.traces.reflection_changes import with_changed_reflections
from fiberhil.diagnosis.traces.sameness import check_comparable, gone_dark


def find_changes(now: Analysis, reference: Analysis) -> list[Change]:
    """Launch drift moves the whole trace, so only steps in the difference count. Another link is refused."""
    check_comparable(now, reference)
    if now.unfit:
        return [Change(0.0, "cut", None, possible=("cut", "no fiber connected"))]
    end_m, old_end_m = now.events[-1].position_m, reference.events[-1].position_m
    changes = changed_losses(now, reference, min(end_m, old_end_m))
    changes = with_changed_reflections(now, reference, changes)
    if now.end_seen and end_m < old_end_m - reference.tolerance_m(old_end_m) and gone_dark(now, reference):
        changes = [change for change in changes if change.position_m < end_m - now.tolerance_m(end_m)] + [
            Change(end_m, "cut", None)
        ]
    return sorted(changes, key=lambda change: change.position_m)


def unsettled(now: Analysis, reference: Analysis, changes: list[Change]) -> list[Finding]:
    """Return what a comparison could not settle, so that "no change" is not taken for more than it is."""
    if now.unfit:
        return []
    notes = [
        Finding("maybe-new-loss", event.position_m, event.loss_db)
        for event in now.events[1:-1]
        if event.loses_over(UNSEEN_TAIL_DB)
        and not reference.near(event.position_m)
        and (reference.loss_at(event.position_m) or 0) < (event.loss_db or 0) / 3
        and all(
            abs(event.position_m - change.position_m) > 3 * now.tolerance_m(event.position_m)
            for change in changes
        )
    ]
    if not len(difference(now, reference, now.events[-1].position_m)[0]):
        notes.append(Finding("too-short-to-compare"))
    return notes
