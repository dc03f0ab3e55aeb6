"""From a cable's shots to one result for each fiber."""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from fiberhil.diagnosis.findings import Finding, verdict_of
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables import checks, continuity, losses, outliers
from fiberhil.diagnosis.traces.cables.breaks import DigSite, digs_of
from fiberhil.diagnosis.traces.cables.closures import FEWEST_FOR_BENDS
from fiberhil.diagnosis.traces.cables.layout import laid_again
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.cables.matching import Pair
from fiberhil.diagnosis.traces.cables.numbering import RIBBON_FIBERS, implied_fibers
from fiberhil.diagnosis.traces.cables.shots import EditedShot, Shot, end_name
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.cables.stated import stated_reels, without_unseen_reels
from fiberhil.diagnosis.traces.cables.survey import Survey
from fiberhil.diagnosis.traces.review import ReviewedEdit, reviewed

# A fiber's headline figures are those at the wavelength that is nearest to this.
_HEADLINE_NM = 1550
_EFFECTS_WORST_FIRST = ("fail", "doubt", "note")
# A fiber is judged with at most this many choices among its tied reshots. With more choices, it is unfit.
_MOST_CHOICES = 256

# One fiber's pairs of shots, by wavelength.
Pairs = Mapping[int, Pair]


@dataclass(frozen=True)
class Fiber:
    """One fiber's result.

    Attributes
    ----------
    number : int
        Counted from 1.
    files : tuple of Path
        The files that it is judged by.
    measurements : tuple of Measurement
        One for each wavelength, in rising order.
    findings : tuple of Finding
        The worst first.
    digs : tuple of DigSite
        Where each of its breaks lies.
    edits : tuple of ReviewedEdit
        What the engineer has changed, and with what effect.
    """

    number: int
    files: tuple[Path, ...]
    measurements: tuple[Measurement, ...]
    findings: tuple[Finding, ...]
    digs: tuple[DigSite, ...] = ()
    edits: tuple[ReviewedEdit, ...] = ()

    @functools.cached_property
    def verdict(self) -> str:
        return verdict_of(self.findings)

    @property
    def ribbon(self) -> int:
        """The number of its ribbon or tube, counted from 1."""
        return (self.number - 1) // RIBBON_FIBERS + 1

    @property
    def main(self) -> Measurement:
        """The measurement that gives its headline figures."""
        with_shots = [measurement for measurement in self.measurements if measurement.spans]
        candidates = with_shots or self.measurements
        return min(candidates, key=lambda measurement: abs(measurement.wavelength_nm - _HEADLINE_NM))


class JudgedShot(NamedTuple):
    """A shot that counts, and the number of the fiber that it counts for."""

    shot: Shot
    fiber: int


def verdict_of_a_cable(fibers: Sequence[Fiber], own_findings: Sequence[Finding], is_incomplete: bool) -> str:
    """Return a whole cable's verdict. It passes only if every fiber does.

    Parameters
    ----------
    fibers : sequence of Fiber
        All its fibers. A missing one makes the cable unfit.
    own_findings : sequence of Finding
        The findings about the cable as a whole.
    is_incomplete : bool
        Whether a file or an edit could not be used, which makes the cable unfit too.
    """
    findings = list(own_findings)
    for fiber in fibers:
        if fiber.verdict == "missing":
            is_incomplete = True
        elif fiber.verdict != "pass":
            findings += fiber.findings
    if is_incomplete:
        findings.append(Finding("incomplete-cable"))
    return verdict_of(findings)


class Acceptance:
    """A judged cable. Any of its fibers can be judged again with an engineer's edits.

    The layout and the pairs come from the unedited shots, so an edit changes its own fiber and no other.

    Parameters
    ----------
    shots : sequence of Shot
        Each has its end and its fiber's number.
    limits : Limits
        As the user gave them.
    job : Job
        What the engineer knows. Its limits, fibers and edits are not read here.
    needs_both_ends : bool
        Whether every fiber needs a shot from each end, even if no fiber has both.
    stated_fibers : collection of int, optional
        The fibers that the cable should have. By default, they are those that the files imply.
    unread : dict, optional
        The fiber of each file that could not be read.

    Attributes
    ----------
    layout : Layout
        The reels, the length and the closures.
    spans : list of Span
        Each shot that counts, laid on the cable.
    fibers : dict
        Each fiber's result without any edit, by its number.
    judged_shots : dict
        Each shot that counts, by its file.
    """

    def __init__(
        self,
        shots: Sequence[Shot],
        limits: Limits,
        job: Job,
        needs_both_ends: bool,
        stated_fibers: Collection[int] | None = None,
        unread: Mapping[Path, int] | None = None,
    ) -> None:
        self.limits = limits
        self.job = job
        survey = Survey(shots, limits, job.cable, needs_both_ends, unread or {})
        self._survey = survey
        self.layout = survey.layout
        self.spans = survey.spans
        self._has_stated_fibers = stated_fibers is not None
        self._expected = implied_fibers(survey.present) if stated_fibers is None else set(stated_fibers)

        numbers = sorted(survey.present | self._expected)
        measured = {number: self._measure(survey.pairs_of(number)) for number in numbers}
        self._shown_connectors = {}
        for nm in survey.needed_nm:
            at_this_nm = [measurements[nm] for measurements in measured.values()]
            self._shown_connectors[nm] = outliers.shown_connectors(at_this_nm, limits.at(nm))

        self.fibers = {}
        self.judged_shots: dict[Path, JudgedShot] = {}
        for number in numbers:
            partial_shots = survey.partial_shots[number]
            self.fibers[number] = self._judge(number, measured[number], partial_shots)
            paired_shots = [span.shot for span in _spans_of(survey.pairs_of(number))]
            for shot in [*paired_shots, *partial_shots]:
                self.judged_shots[shot.path] = JudgedShot(shot, number)

    def edited_fiber(self, number: int, edited: Sequence[EditedShot]) -> Fiber:
        """Judge one fiber again.

        Parameters
        ----------
        number : int
            The fiber's number.
        edited : sequence of EditedShot
            Those of its `judged_shots` that have edits.
        """
        shots = {shot.path: shot for shot, _ in edited}
        pairs = self._with_shots(self._survey.pairs_of(number), shots)
        partial_shots = [shots.get(shot.path, shot) for shot in self._survey.partial_shots[number]]
        fiber = self._judge(number, self._measure(pairs), partial_shots)

        # An edit's place counts along its trace, and the findings' places along the cable.
        spans_by_file = {span.shot.path: span for span in _spans_of(pairs)}
        outcomes = []
        for shot, shot_outcomes in edited:
            span = spans_by_file.get(shot.path) or self._survey.lay_alone(shot)
            for outcome in shot_outcomes:
                position_m = span.on_cable(outcome.position_m) if span else outcome.position_m
                outcomes.append(replace(outcome, position_m=position_m))

        tolerance_m = max(shot.analysis.tolerance_m(self.layout.length_m) for shot in shots.values())
        unedited_findings = self.fibers[number].findings
        edits = reviewed(outcomes, unedited_findings, fiber.findings, tolerance_m, self.job.distance_unit)
        edit_findings = [edit.finding for edit in edits]
        return replace(fiber, findings=_worst_first([*fiber.findings, *edit_findings]), edits=edits)

    @functools.cached_property
    def findings_of_the_cable(self) -> tuple[Finding, ...]:
        """What was not checked on any fiber, and which parts of the job no trace shows."""
        survey = self._survey
        findings = [*self._unseen_closures(), *self._unseen_reels()]
        are_closures_known = self.job.cable.other_closures is False
        fibers_with_shots = len({span.shot.number for span in self.spans})
        if len(survey.needed_ends) == 1:
            findings.append(Finding("one-way-only"))
        if len(survey.needed_nm) == 1 and not are_closures_known:
            findings.append(Finding("one-wavelength"))
        if fibers_with_shots < FEWEST_FOR_BENDS and not are_closures_known:
            findings.append(Finding("few-fibers"))
        if self.layout.has_a_guessed_reel:
            findings.append(Finding("reels-guessed", value=self.layout.length_m))
        if not self._has_stated_fibers:
            findings.append(Finding("fiber-count-unchecked", value=max(self.fibers)))
        if self.job.helix_percent is None and any(fiber.digs for fiber in self.fibers.values()):
            findings.append(Finding("helix-unknown"))
        return tuple(finding.in_unit(self.job.distance_unit) for finding in findings)

    def _unseen_closures(self) -> Iterator[Finding]:
        for closure in self.layout.closures:
            if closure.seen_m is None:
                yield Finding("closure-unseen", closure.position_m, subject=closure.title)

    def _unseen_reels(self) -> Iterator[Finding]:
        """Yield a note for each reel of the job that is obeyed, although no shot shows its joint."""
        if self.layout.extent.disputed_reels:
            return
        for end in self.layout.extent.reels:
            shots = [span.shot for span in self.spans if span.shot.end == end]
            stated = stated_reels(self.job.cable, end)
            seen = without_unseen_reels(stated, shots)
            if stated.launch_m and not seen.launch_m:
                yield Finding("reel-unseen", value=stated.launch_m, subject=end_name(end))
            if stated.is_receive_sure and stated.receive_m and not seen.receive_m:
                yield Finding("reel-unseen", value=stated.receive_m, subject=end_name(1 - end))

    def _with_shots(self, pairs: Pairs, replacements: Mapping[Path, Shot]) -> dict[int, Pair]:
        """Return a fiber's pairs with other shots in place of those of some files."""
        new_spans = laid_again(_spans_of(pairs), replacements, self.layout)
        new_pairs = {}
        for nm, pair in pairs.items():
            near = new_spans[pair.near] if pair.near else None
            far = new_spans[pair.far] if pair.far else None
            new_pairs[nm] = pair._replace(near=near, far=far)
        return new_pairs

    def _measure(self, pairs: Pairs) -> dict[int, Measurement]:
        joints = losses.joints_to_measure(_spans_of(pairs), self.layout)
        return {nm: losses.measure(nm, pair, joints, self.limits.at(nm)) for nm, pair in pairs.items()}

    def _judge(
        self, number: int, measurements: Mapping[int, Measurement], partial_shots: Sequence[Shot]
    ) -> Fiber:
        """Judge a fiber. It is unfit if its verdict depends on which of some tied reshots is the later."""
        fiber = self._judge_these_shots(number, measurements, partial_shots)
        tied = {
            path: self._survey.tied_shots[path] for path in fiber.files if path in self._survey.tied_shots
        }
        if not tied:
            return fiber
        pairs = {nm: measurement.pair for nm, measurement in measurements.items()}
        verdicts = {fiber.verdict} | self._verdicts_with_tied_shots(number, pairs, partial_shots, tied)
        if len(verdicts) == 1:
            return fiber

        names = []
        for path, shots in tied.items():
            names.append(" and ".join([f"{path.parent.name}/{path.name}", *(shot.name for shot in shots)]))
        findings = [Finding("reshot-order-unknown", subject=", or ".join(names))]
        for finding in fiber.findings:
            # A failure that the other shot lacks may have been repaired since, so it is only a note.
            findings.append(finding._replace(stands=False) if finding.effect == "fail" else finding)
        return replace(fiber, findings=_worst_first(findings))

    def _verdicts_with_tied_shots(
        self, number: int, pairs: Pairs, partial_shots: Sequence[Shot], tied: Mapping[Path, list[Shot]]
    ) -> set[str]:
        """Return the verdicts that a fiber could get, if any of the tied shots were the latest."""
        verdicts = set()
        choices_by_file: dict[Path, list[Shot]] = {}
        for span in _spans_of(pairs):
            others = tied.get(span.shot.path, [])
            usable = [shot for shot in others if self._survey.lay_alone(shot)]
            if len(usable) < len(others):
                verdicts.add("unfit")
            choices_by_file[span.shot.path] = [span.shot, *usable]
        if math.prod(len(choices) for choices in choices_by_file.values()) > _MOST_CHOICES:
            return {"pass", "fail"}

        for choice in itertools.product(*choices_by_file.values()):
            chosen_pairs = self._with_shots(pairs, dict(zip(choices_by_file, choice, strict=True)))
            verdicts.add(self._judge_these_shots(number, self._measure(chosen_pairs), partial_shots).verdict)
        return verdicts

    def _judge_these_shots(
        self, number: int, by_wavelength: Mapping[int, Measurement], partial_shots: Sequence[Shot]
    ) -> Fiber:
        measurements = tuple(by_wavelength.values())
        findings = list(self._survey.findings[number])
        if number not in self._survey.present:
            findings.append(Finding("missing-fibers", subject=str(number)))
            return Fiber(number, (), measurements, tuple(findings))
        if number not in self._expected:
            findings.append(Finding("unexpected-fiber"))

        files = []
        broken_spans = []
        for measurement in measurements:
            files += [span.shot.path for span in measurement.spans]
            broken_spans += continuity.broken_spans(measurement.spans)
        digs = digs_of(broken_spans, self.layout, self.job)
        findings += [dig.finding(self.job.distance_unit) for dig in digs]
        for measurement in measurements:
            findings += self._findings_at_one_wavelength(measurement)
        for shot in partial_shots:
            findings += self._findings_of_a_partial_shot(shot)
        findings += checks.bends_by_wavelength(measurements, self.layout, self.limits)
        findings += self._conflicts_with_the_job()

        findings = [finding.in_unit(self.job.distance_unit) for finding in findings]
        files = files or self._survey.files[number]
        return Fiber(number, tuple(files), measurements, _worst_first(findings), digs)

    def _findings_at_one_wavelength(self, measurement: Measurement) -> list[Finding]:
        pair = measurement.pair
        nm = measurement.wavelength_nm
        limits = self.limits.at(nm)
        findings = [*pair.findings, *checks.check_fiber(measurement, self.layout, limits)]
        if nm in self._survey.needed_nm:
            findings += outliers.unmeasured_connectors(measurement, self._shown_connectors[nm], limits)
            findings += self._findings_of_absent_ends(pair)
        is_unproven = any(finding.code == "pair-unproven" for finding in pair.findings)
        if is_unproven and not self._survey.is_one_cable:
            findings.append(Finding("ends-disagree"))

        if len(self._survey.pairs) == 1:
            return findings
        return [finding._replace(origin=finding.origin or f"{nm} nm") for finding in findings]

    def _findings_of_absent_ends(self, pair: Pair) -> list[Finding]:
        """Return the shots that a fiber lacks or, if it needs only one end, what that end alone cannot show."""
        absent_ends = self._survey.needed_ends - {span.shot.end for span in pair.spans}
        if absent_ends:
            is_explained = any(finding.code in ("same-shot", "other-fiber") for finding in pair.findings)
            if is_explained:
                return []
            return [Finding("missing-shot", subject=end_name(end)) for end in sorted(absent_ends)]
        if len(pair.spans) == 1:
            return list(continuity.doubts_of_one_direction(pair.spans[0], self.layout, self.limits))
        return []

    def _findings_of_a_partial_shot(self, shot: Shot) -> list[Finding]:
        """Return the failures in a shot of part of a fiber. It may show a fault that the whole shot does not."""
        span = self._survey.lay_alone(shot)
        if span is None:
            return []
        nm = shot.wavelength_nm
        pair = Pair(far=span) if shot.end else Pair(near=span)
        measurement = self._measure({nm: pair})[nm]
        findings = [Finding("partial-shot", subject=shot.name)]
        for finding in checks.check_fiber(measurement, self.layout, self.limits.at(nm)):
            # The mean of some splices says nothing about the mean of all.
            if finding.effect == "fail" and finding.code != "mean-splice-loss":
                findings.append(finding._replace(origin=shot.name))
        return findings

    def _conflicts_with_the_job(self) -> Iterator[Finding]:
        """Yield each thing that the job says and the traces contradict. No fiber passes until that is settled."""
        for reel in self.layout.extent.disputed_reels:
            yield Finding(
                "reel-disputed", value=reel.shown_m, limit=reel.stated_m, subject=end_name(reel.end)
            )
        for closure in self.job.cable.closure:
            if closure.position_m >= self.layout.length_m:
                yield Finding("closure-past-end", closure.position_m, self.layout.length_m)
                break


def _spans_of(pairs: Pairs) -> list[Span]:
    spans = []
    for pair in pairs.values():
        spans += pair.spans
    return spans


def _worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sort findings by their effect and then by their size, and drop the repeats."""

    def precedence(finding: Finding) -> tuple[int, float]:
        return _EFFECTS_WORST_FIRST.index(finding.effect), -finding.excess_db

    return tuple(sorted(dict.fromkeys(findings), key=precedence))
