"""Run every check that an amplifier's readings allow, and name its fault.

No check replaces another. Each adds its findings, and the verdict follows from all of them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from fiberhil.core.errors import ConvergenceError, InputError
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks import alarms, line, line_order, model, powers, reference, reporting
from fiberhil.diagnosis.amplifiers.checks.model import UNCERTAIN, Window
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.checks.population.assessment import NORMAL, UNKNOWN, Assessment, Stage
from fiberhil.diagnosis.amplifiers.checks.population.check import WearCheck, WearOutcome
from fiberhil.diagnosis.amplifiers.checks.population.points import running_pumps, shows_wear
from fiberhil.diagnosis.amplifiers.judgement import Judgement, Log
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.amplifiers.spells import Marks, findings_of, over_the_log
from fiberhil.diagnosis.amplifiers.wear.forecast import Wear, forecast
from fiberhil.diagnosis.findings import Finding, verdict_of
from fiberhil.diagnosis.learning.storage import shipped_classifier
from fiberhil.diagnosis.models.base import Classifier

if TYPE_CHECKING:
    from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Population

# What the readings show to be wrong with the unit itself, the most telling first. A named part comes after the first.
_OWN_FAULTS = (
    "no-output",
    "target-missed",
    "output-fell",
    "low-gain",
    "mid-stage",
    "pump-stopped",
    "pump-limit",
    "temperature",
    "supply",
    "return-loss",
    "gain-alarm",
    "alarm",
    "switched-off",
)
_DIMMING = (
    "no-output",
    "target-missed",
    "output-fell",
    "low-gain",
    "switched-off",
)  # these send less light on
_OFF_TARGET = {"target-missed", "guessed-mode", "outside-reference"}
_EXPLAINED_UPSTREAM = ("outside-reference", UNKNOWN, UNCERTAIN, "passive1")
_ONLY_A_MODEL_NEEDS = ("stage1_gain_db", "voa_drive_v", "supply_current_ma")  # without them, none is loaded


@dataclass
class _Evidence(Outcome):
    """What all checks have found of one unit. `parts` are the findings that name a part, the most trusted first."""

    parts: list[Finding] = field(default_factory=list)
    windows: Sequence[Window] = ()
    stages: Sequence[Stage] = ()
    assessment: Assessment | None = None
    wear: dict[str, Wear] = field(default_factory=dict)


class Judge:
    """Judges amplifiers, alone or as a line.

    Parameters
    ----------
    limits : AmplifierLimits
    own_model : Classifier, optional
        The user's model, in place of the shipped one.
    population : function
        Gives the simulated units for `edfa-residual`. It is called only when something has to be simulated.
    """

    def __init__(
        self, limits: AmplifierLimits, own_model: Classifier | None, population: Callable[[], "Population"]
    ) -> None:
        self.limits = limits
        self.own_model = own_model
        self._wear = WearCheck(population, limits)

    def judge_unit(self, log: Log) -> Judgement:
        """Judge one amplifier by itself."""
        member = _member(log)
        return _concluded(self._evidence(log, member, after_trouble=False), member.polls)

    def judge_line(self, logs: dict[str, Log | None]) -> dict[str, Judgement]:
        """Judge the amplifiers of a line. `logs` is in the light's order, and has None for those with no readings."""
        members = {name: _member(log) for name, log in logs.items() if log is not None}
        better_order = line_order.better_order(list(members.values()), self.limits)
        if better_order is not None:
            return self._out_of_order(logs, members, better_order)

        judgements = {}
        troubles = line.Troubles()
        after_trouble = False
        sender = None
        is_sender_off_target = False
        for place, (name, log) in enumerate(logs.items()):
            if log is None:
                sender = None
                continue
            member = members[name]
            span = line.Span(None, Outcome())
            if place:
                span = line.check_span(sender, member, self.limits, is_sender_off_target)
            evidence = self._evidence(log, member, after_trouble)
            evidence.add(span.outcome)
            is_cut_off = line.is_cut(sender, member) & (span.usual_db is None)
            judgement = _concluded_in_a_line(evidence, member, troubles, after_trouble, is_cut_off)
            judgements[name] = replace(judgement, span_loss_db=span.usual_db)
            after_trouble |= bool(judgement.origins)
            sender = member
            is_sender_off_target = bool(judgement.standing_codes & _OFF_TARGET)
        return judgements

    def _out_of_order(
        self, logs: dict[str, Log | None], members: dict[str, line.Member], better_order: list[line.Member]
    ) -> dict[str, Judgement]:
        """Judge each amplifier by itself, and name no span. One that may lie behind a lossy span cannot pass."""
        advice = ""
        if better_order:
            advice = "; they suit " + ",".join(member.name for member in better_order)
        judgements = {}
        for name, member in members.items():
            log = logs[name]
            assert log is not None
            evidence = self._evidence(log, member, after_trouble=True)
            evidence.findings.append(over_the_log("line-order", member.polls.time_s, advice))
            evidence.marks.append(line_order.unplaced_loss(member, self.limits))
            judgement = _concluded(evidence, member.polls)
            judgements[name] = replace(judgement, origins=_origins(judgement, name, knows_the_order=False))
        return judgements

    def _evidence(self, log: Log, member: line.Member, after_trouble: bool) -> _Evidence:
        polls = member.polls
        healthy = member.reference
        evidence = _Evidence(notes=list(log.notes))
        if log.reference is not None and healthy is None:
            evidence.notes.append(
                Finding("reference-unused", subject="it has no poll with the amplifier at work")
            )
        evidence.add(powers.check_light(polls))
        evidence.add(alarms.check(polls, healthy, self.limits))
        if not log.is_sweep:
            evidence.add(reporting.check(polls, healthy))
            evidence.add(powers.check_output(polls, healthy, self.limits))
            if healthy is not None:
                evidence.add(reference.check(polls, healthy, self.limits))
            with _failing_alone(evidence, polls):
                evidence.wear = forecast(polls, self.limits)
        self._add_parts(evidence, log, member, after_trouble)

        is_judged_by_parts = bool(evidence.stages) or (evidence.windows and (self.own_model or log.is_sweep))
        if polls.is_in_service.any() and not (np.isfinite(polls.gain_db).any() or is_judged_by_parts):
            evidence.findings.append(over_the_log("too-few-readings", polls.time_s))
        return evidence

    def _add_parts(self, evidence: _Evidence, log: Log, member: line.Member, after_trouble: bool) -> None:
        """Add what a model and the population say. These alone can name a part."""
        polls = member.polls
        healthy = member.reference
        with _failing_alone(evidence, polls):
            evidence.windows = self._windows(log, healthy)

        by_reference = None
        since_the_start = None
        with _failing_alone(evidence, polls):
            if healthy is not None and _both_show_wear(polls, healthy):
                by_reference = self._wear.against_the_reference(polls, healthy, after_trouble)
            # Once the reference has shown the fault, the log's beginning has nothing to add.
            if shows_wear(polls) and not log.is_sweep and not (by_reference and by_reference.named):
                suspects = model.suspects(evidence.windows)
                wearing = {pump for pump, wear in evidence.wear.items() if wear.is_wearing}
                since_the_start = self._wear.since_the_log_began(polls, suspects, wearing, after_trouble)

        is_believed = self.own_model is not None or log.is_sweep
        if evidence.windows and is_believed:
            self._add_the_models_word(evidence, log, healthy, since_the_start)
        if by_reference is not None:
            evidence.stages = by_reference.stages
            _add_wear(evidence, by_reference)
        if since_the_start is not None and since_the_start.named is not None and not is_believed:
            narrower = model.narrowed(evidence.windows, since_the_start.named)
            if narrower is not None:
                _add_naming(evidence, Outcome(findings=[narrower]))
        if since_the_start is not None and (
            by_reference is None or verdict_of(since_the_start.findings) != "pass"
        ):
            _add_wear(evidence, since_the_start)
        if evidence.windows and not (is_believed or evidence.parts):
            suspicion = model.as_suspicion(evidence.windows, polls, self.limits)
            if by_reference is None or suspicion.findings:
                _add_naming(evidence, suspicion)

        is_seen_by_a_model = bool(evidence.windows) and evidence.windows[-1].has_reference
        if by_reference is None and not (evidence.parts or is_seen_by_a_model):
            saw_the_log = since_the_start is not None or bool(evidence.windows)
            evidence.notes.append(_unchecked_wear(polls, healthy, saw_the_log))

    def _add_the_models_word(
        self, evidence: _Evidence, log: Log, healthy: Polls | None, since_the_start: WearOutcome | None
    ) -> None:
        newest = None
        if since_the_start is not None:
            newest = since_the_start.stages[-1].assessment
        _add_naming(evidence, model.as_evidence(evidence.windows, _last_stretch_s(log), newest))
        if (
            self.own_model
            and self.own_model.signature.takes_reference
            and not evidence.windows[-1].has_reference
        ):
            cause = "none was given"
            if healthy is not None:
                cause = "none of its polls is at this gain and near this input"
            evidence.notes.append(Finding("model-without-reference", subject=cause))

    def _windows(self, log: Log, healthy: Polls | None) -> Sequence[Window]:
        """Apply the user's model, or else the shipped one if the log has all that it needs."""
        classifier = self.own_model
        if classifier is None:
            if not all(name in log.telemetry for name in _ONLY_A_MODEL_NEEDS):
                return ()
            classifier = shipped_classifier()
            signature = classifier.signature
            whole_polls = len(log.telemetry.having(*signature.features).time_s)
            if whole_polls < signature.steps or (log.is_sweep and healthy is not None):
                return ()
        healthy_telemetry = healthy.telemetry if healthy is not None else None
        return model.apply(classifier, log.telemetry, log.source, log.stretches, healthy_telemetry)


def unseen(finding: Finding, origin: str | None = None) -> Judgement:
    """Return the judgement of an amplifier that is missing or unreadable. In a line, `origin` is its name."""
    if origin is None:
        return Judgement((finding,))
    return Judgement((finding,), origins=(f"{origin}, which has no readings",))


def _member(log: Log) -> line.Member:
    healthy = None
    if log.reference is not None:
        healthy = reference.healthy_polls(log.reference)
    return line.Member(log.telemetry.unit, Polls(log.telemetry, healthy), healthy)


def _both_show_wear(polls: Polls, healthy: Polls) -> bool:
    shared_pumps = set(running_pumps(polls)) & set(running_pumps(healthy))
    return shows_wear(polls) and shows_wear(healthy) and bool(shared_pumps)


def _last_stretch_s(log: Log) -> float:
    if log.stretches is None:
        return float(log.telemetry.time_s[0])
    return float(log.telemetry.time_s[np.argmax(log.stretches == log.stretches[-1])])


@contextmanager
def _failing_alone(evidence: _Evidence, polls: Polls) -> Iterator[None]:
    """A check that cannot be made on one unit withholds that unit's pass, and stops nothing else."""
    try:
        yield
    except (InputError, ConvergenceError, np.linalg.LinAlgError) as error:
        evidence.findings.append(over_the_log("check-failed", polls.time_s, str(error)))


def _add_naming(evidence: _Evidence, outcome: Outcome) -> None:
    evidence.add(outcome)
    failing = [finding for finding in outcome.findings if finding.effect == "fail"]
    evidence.parts += failing[-1:]


def _add_wear(evidence: _Evidence, outcome: WearOutcome) -> None:
    _add_naming(evidence, outcome)
    if outcome.named or evidence.assessment is None:
        evidence.assessment = outcome.named or outcome.stages[-1].assessment


def _unchecked_wear(polls: Polls, healthy: Polls | None, saw_the_log: bool) -> Finding:
    """Return why a worn part would not have been found."""
    if not polls.is_in_service.any():
        return Finding("not-at-work")
    if healthy is not None:
        return Finding("no-current")
    if saw_the_log:
        return Finding("older-than-the-log")
    return Finding("gross-faults-only")


def _joined(all_marks: Sequence[Marks]) -> dict[tuple[str, str], Marks]:
    joined: dict[tuple[str, str], Marks] = {}
    for marks in all_marks:
        key = (marks.code, marks.subject)
        joined[key] = joined[key].joined_with(marks) if key in joined else marks
    return joined


def _concluded(evidence: _Evidence, polls: Polls, causes: dict[str, Array] | None = None) -> Judgement:
    """`causes` gives, for some codes, the trouble elsewhere that explains them at each poll."""
    findings = list(evidence.findings)
    for marks in _joined(evidence.marks).values():
        findings += findings_of(marks, polls.time_s, (causes or {}).get(marks.code))
    # A low input is the line's doing, also where it takes the unit past its reference.
    end_s = polls.time_s[-1]
    low_input = [finding for finding in findings if finding.code == "low-input" and finding.end_s == end_s]
    if low_input and (low_input[0].stands or low_input[0].cause):
        cause = low_input[0].cause or "its low input"
        findings = [_explained(finding, ("outside-reference", UNKNOWN), cause) for finding in findings]
    findings.sort(key=lambda finding: finding.start_s or 0)

    parts = [finding for finding in evidence.parts if finding in findings]
    fault = _fault(findings, parts)
    notes = list(dict.fromkeys(evidence.notes))
    is_growing = fault != NORMAL or any(wear.is_wearing for wear in evidence.wear.values())
    if is_growing and Finding("older-than-the-log") in notes:  # which says that no fault is growing
        notes[notes.index(Finding("older-than-the-log"))] = Finding("gross-faults-only")
    return Judgement(
        findings=tuple(findings),
        notes=tuple(notes),
        fault=fault,
        probability=_probability(fault, parts, evidence),
        windows=tuple(evidence.windows),
        stages=tuple(evidence.stages),
        assessment=evidence.assessment,
        wear=evidence.wear,
    )


def _explained(finding: Finding, codes: Sequence[str], cause: str) -> Finding:
    if finding.stands and finding.code in codes:
        return finding._replace(cause=cause, stands=False)
    return finding


def _fault(findings: Sequence[Finding], parts: Sequence[Finding]) -> str:
    """Name what stands in the amplifier itself."""
    standing = [finding for finding in findings if finding.stands]
    codes = {finding.code for finding in standing}
    # A chip that is too hot needs more current, as a worn one does.
    hot_pumps = {
        finding.subject.removesuffix("_temperature_c")
        for finding in standing
        if finding.code == "temperature"
    }
    if parts and "no-output" not in codes and not hot_pumps & set(parts[0].code.split("/")):
        return parts[0].subject or parts[0].code
    for code in _OWN_FAULTS:
        if code in codes:
            return code
    doubts = {
        finding.code for finding in standing if finding.effect == "doubt" and finding.entry.scope != "line"
    }
    if doubts == {UNCERTAIN}:
        return UNCERTAIN
    if doubts:
        return UNKNOWN
    return NORMAL


def _probability(fault: str, parts: Sequence[Finding], evidence: _Evidence) -> float | None:
    if parts and fault in (parts[0].code, parts[0].subject):
        return parts[0].value
    if evidence.stages and evidence.stages[-1].assessment.fault == fault:
        return evidence.stages[-1].assessment.probability
    if evidence.windows and evidence.windows[-1].fault == fault:
        return evidence.windows[-1].probability
    if evidence.assessment and evidence.assessment.fault == fault:
        return evidence.assessment.probability
    return None


def _concluded_in_a_line(
    evidence: _Evidence, member: line.Member, troubles: line.Troubles, after_trouble: bool, is_cut_off: Array
) -> Judgement:
    """Attribute a low input to the first trouble upstream, and add this unit's own troubles for those behind it.

    `is_cut_off` tells the polls at which a span of unknown loss is cut, which no trouble upstream explains.
    """
    name = member.name
    polls = member.polls
    causes = {}
    span_marks = [marks for marks in evidence.marks if marks.code == "span-loss"]
    span_losses = [finding for marks in span_marks for finding in findings_of(marks, polls.time_s)]
    misreads = bool(evidence.parts) and evidence.parts[0].code == "pd1"
    if misreads:  # so the light that seems lost before it is not
        causes["span-loss"] = np.full(len(polls), f"{name}'s input detector", object)
        troubles.add(f"{name}'s input detector", over_the_log("pd1", polls.time_s))
    for finding in span_losses:
        if finding.code == "span-loss":
            troubles.add(f"the span before {name}", finding)
    causes["low-input"] = troubles.causes(polls)
    causes["low-input"][is_cut_off] = ""

    has_lossy_span = any(finding.stands for finding in span_losses)
    if after_trouble or has_lossy_span:
        cause = causes["low-input"][-1] or "the trouble upstream"
        evidence.findings = [_explained(finding, _EXPLAINED_UPSTREAM, cause) for finding in evidence.findings]
    judgement = _concluded(evidence, polls, causes)

    for finding in judgement.findings:
        if finding.code in _DIMMING or finding.code == "silent":
            troubles.add(name, finding)
        elif finding.code == "low-input" and not finding.cause:
            troubles.add(f"the line before {name}", finding)
    return replace(judgement, origins=_origins(judgement, name, knows_the_order=True))


def _origins(judgement: Judgement, name: str, knows_the_order: bool) -> tuple[str, ...]:
    codes = judgement.standing_codes
    origins = []
    if knows_the_order and "span-loss" in codes:
        origins.append(f"the span before {name}")
    elif knows_the_order and "low-input" in codes:
        origins.append(f"the line before {name}")
    if judgement.fault == "switched-off":
        origins.append(f"{name}, which is switched off")
    elif judgement.fault not in (NORMAL, UNCERTAIN, UNKNOWN):
        origins.append(name)
    elif "silent" in codes:
        origins.append(f"{name}, which has stopped reporting")
    return tuple(origins)
