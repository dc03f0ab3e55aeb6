"""What has changed since a reference trace. The fiber's ripple is in both, so their difference shows far more."""

import math
from dataclasses import replace
from typing import NamedTuple

from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.compare import reflectors
from fiberhil.diagnosis.traces.compare.change import Change
from fiberhil.diagnosis.traces.compare.comparable import check_comparable, gone_dark
from fiberhil.diagnosis.traces.compare.difference import Difference
from fiberhil.diagnosis.traces.compare.loss_changes import changed_losses
from fiberhil.diagnosis.traces.compare.reflection_changes import (
    REFLECTANCE_CHANGE_DB,
    with_changed_reflections,
)
from fiberhil.diagnosis.traces.compare.reflectors import Peak
from fiberhil.diagnosis.traces.measure.analysis import Analysis

# A new event that the difference cannot confirm is worth a note from this size on.
NEW_EVENT_DB = 0.1
# A change within this many position tolerances of a new event is taken to be that event.
_SAME_EVENT_TOLERANCES = 3
# With less common fiber than this, the search for steps has nothing to compare.
_FEWEST_COMPARED_PULSES = 12


class Comparison(NamedTuple):
    """The outcome of comparing a trace with its reference.

    Attributes
    ----------
    changes : list of Change
        In order of position.
    findings : list of Finding
        What the comparison could not settle, so that "no change" is not taken for more than it is.
    peaks : list of Peak
        Every peak of a PON's branch ends that could be compared, whether it has changed or not.
    """

    changes: list[Change]
    findings: list[Finding]
    peaks: list[Peak]


def compare(now: Analysis, reference: Analysis) -> Comparison:
    """Find the losses and reflections that have changed, and any cut.

    A drift of the launch power moves the whole trace, so only steps in the difference count.

    Parameters
    ----------
    now, reference : Analysis
        The new trace, and an earlier one from the same end of the same fiber.

    Raises
    ------
    InputError
        If the reference is unfit, or shows another wavelength or another link.
    """
    check_comparable(now, reference)
    if now.unfit:
        no_light = Change(0.0, "cut", loss_change_db=None, possible=("cut", "no fiber connected"))
        return Comparison([no_light], findings=[], peaks=[])

    difference = Difference.of(now, reference)
    peaks = reflectors.compared_peaks(difference)
    changes, drift_notes = changed_losses(difference)
    changes = with_changed_reflections(difference, changes, [peak.position_m for peak in peaks])
    changes = _with_branch_peaks(difference, changes, peaks)
    if _is_cut(difference, peaks):
        changes = _with_cut(difference, changes)
    changes.sort(key=lambda change: change.position_m)
    return Comparison(changes, [*_limits_of_the_comparison(difference, changes), *drift_notes], peaks)


def _with_branch_peaks(difference: Difference, changes: list[Change], peaks: list[Peak]) -> list[Change]:
    """Correct the changes by the peaks at a PON's branch ends, and add those peaks that have changed.

    A branch's loss shows better in its peak than in the backscatter.
    """
    weakened = reflectors.weakened(peaks)
    healthy = [peak for peak in peaks if peak not in weakened]
    grown = [peak for peak in peaks if peak.reflectance_change_db > REFLECTANCE_CHANGE_DB]

    # The step at a branch's end shrinks only if the branch is dimmed. If its peak is healthy, it is not.
    kept = []
    for change in changes:
        is_at_healthy_peak = any(_is_at_peak(difference, change, peak) for peak in healthy)
        if change.loses_more or not is_at_healthy_peak:
            kept.append(change)
    for peak in [*weakened, *grown]:
        _add_changed_peak(difference, kept, peak)
    return kept


def _is_at_peak(difference: Difference, change: Change, peak: Peak) -> bool:
    return abs(change.position_m - peak.position_m) <= difference.tolerance_m(peak.position_m)


def _add_changed_peak(difference: Difference, changes: list[Change], peak: Peak) -> None:
    """Add the peak's change to the one that is already listed at its place, or else as a change of its own."""
    change_db = peak.reflectance_change_db
    for index, change in enumerate(changes):
        if _is_at_peak(difference, change, peak) and not change.loses_more:
            changes[index] = replace(change, kind="branch-end", reflectance_change_db=change_db)
            return
    changes.append(Change(peak.position_m, "branch-end", 0.0, change_db, sigma_db=peak.sigma_db))


def _is_cut(difference: Difference, peaks: list[Peak]) -> bool:
    """Return whether the light now ends sooner, at a place where the reference had no end."""
    end_m = difference.now.events[-1].position_m
    old_end_m = difference.reference.events[-1].position_m
    ends_sooner = difference.now.end_seen and end_m < old_end_m - difference.tolerance_m(old_end_m)
    if not (ends_sooner and gone_dark(difference)):
        return False
    # Where the longest branch is cut or dimmed, the light ends at the next longest, and nothing has happened there.
    old_event = difference.reference.near(end_m)
    ends_at_a_branch_end = old_event is not None and old_event.kind == "branch-end"
    a_later_peak_is_weaker = any(peak.position_m > end_m for peak in reflectors.weakened(peaks))
    a_peak_has_gone = any(math.isinf(peak.loss_db) for peak in peaks)
    return not (ends_at_a_branch_end and (a_peak_has_gone or a_later_peak_is_weaker))


def _with_cut(difference: Difference, changes: list[Change]) -> list[Change]:
    """Put a cut in place of every change at the new end or beyond it."""
    end_m = difference.now.events[-1].position_m
    before_m = end_m - difference.tolerance_m(end_m)
    earlier = [change for change in changes if change.position_m < before_m]
    return [*earlier, Change(end_m, "cut", loss_change_db=None)]


def _limits_of_the_comparison(difference: Difference, changes: list[Change]) -> list[Finding]:
    """Return a finding for each thing that may have kept the comparison from seeing a change."""
    findings = _unconfirmed_events(difference, changes)
    if len(difference.compared) < _FEWEST_COMPARED_PULSES * difference.old_cells.pulse_cells:
        findings.append(Finding("too-short-to-compare"))
    if difference.pulses_differ:
        new_ns = difference.now.trace.pulse_width_ns or 0
        old_ns = difference.reference.trace.pulse_width_ns or 0
        longer_ns = max(new_ns, old_ns)
        findings.append(Finding("coarser-pulse", value=longer_ns))
    if any("saturated" in event.flags for event in reflectors.branch_ends(difference)):
        findings.append(Finding("reflectors-clipped"))
    return findings


def _unconfirmed_events(difference: Difference, changes: list[Change]) -> list[Finding]:
    """Return a finding for each loss that the new trace shows, the reference lacks, and no change accounts for."""
    findings = []
    for event in difference.now.events[1:-1]:
        position_m = event.position_m
        if event.loss_db is None or event.loss_db < NEW_EVENT_DB or difference.reference.near(position_m):
            continue
        reach_m = _SAME_EVENT_TOLERANCES * difference.tolerance_m(position_m)
        if any(abs(position_m - change.position_m) <= reach_m for change in changes):
            continue
        # The reference may have the same step without listing it. A step under a third of the new one does not count.
        old_loss_db = difference.reference.loss_at(position_m)
        if old_loss_db is None or old_loss_db < event.loss_db / 3:
            findings.append(Finding("maybe-new-loss", position_m, event.loss_db))
    return findings
