"""Run every check that one amplifier's readings allow, and gather what they find. No check replaces another."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from fiberhil.core.errors import ConvergenceError, InputError
from fiberhil.diagnosis.amplifiers.checks import alarms, falls, model, powers, reference, reporting
from fiberhil.diagnosis.amplifiers.checks.line import Member
from fiberhil.diagnosis.amplifiers.checks.model import Window
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.checks.population.assessment import Assessment, Stage
from fiberhil.diagnosis.amplifiers.checks.population.check import PopulationCheck, PopulationOutcome
from fiberhil.diagnosis.amplifiers.checks.population.points import running_pumps, shows_wear
from fiberhil.diagnosis.amplifiers.episodes import over_the_log
from fiberhil.diagnosis.amplifiers.judgement import Log
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.amplifiers.wear.forecast import Wear, forecast
from fiberhil.diagnosis.findings import Finding, verdict_of
from fiberhil.diagnosis.learning.storage import shipped_classifier
from fiberhil.diagnosis.models.base import Classifier

if TYPE_CHECKING:
    from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Population

# Only the shipped model needs these readings, so it is not even loaded for a log that lacks one.
_ONLY_A_MODEL_NEEDS = ("stage1_gain_db", "voa_drive_v", "supply_current_ma")


@dataclass
class Evidence(Outcome):
    """What all checks have found of one amplifier.

    Attributes
    ----------
    parts : the failing findings that name a part, the most trusted first.
    windows, stages, assessment, wear : as in a `Judgement`.
    """

    parts: list[Finding] = field(default_factory=list)
    windows: Sequence[Window] = ()
    stages: Sequence[Stage] = ()
    assessment: Assessment | None = None
    wear: dict[str, Wear] = field(default_factory=dict)

    @property
    def wearing_pumps(self) -> set[str]:
        return {pump for pump, wear in self.wear.items() if wear.is_wearing}

    def add_named(self, outcome: Outcome) -> None:
        """Add the outcome of a check that names parts. Its newest failure is the part that it blames."""
        self.add(outcome)
        failures = [finding for finding in outcome.findings if finding.effect == "fail"]
        self.parts += failures[-1:]

    def add_assessed(self, outcome: PopulationOutcome) -> None:
        """Add what the simulated population shows."""
        self.add_named(outcome)
        if outcome.named is not None:
            self.assessment = outcome.named
        elif self.assessment is None:
            self.assessment = outcome.stages[-1].assessment


class Examiner:
    """Gathers the evidence on one amplifier after another. The parameters are those of `Judge`."""

    def __init__(
        self, limits: AmplifierLimits, own_model: Classifier | None, population: Callable[[], "Population"]
    ) -> None:
        self._limits = limits
        self._own_model = own_model
        self._population = PopulationCheck(population, limits)

    def examine(self, log: Log, member: Member, has_fault_upstream: bool) -> Evidence:
        """Run every check on a log, whose polls and healthy polls are in `member`."""
        polls = member.polls
        healthy = member.reference
        evidence = Evidence(notes=list(log.notes))
        if log.reference is not None and healthy is None:
            evidence.notes.append(
                Finding("reference-unused", subject="it has no poll with the amplifier at work")
            )
        evidence.add(powers.check_light(polls))
        evidence.add(alarms.check(polls, healthy, self._limits))
        if not log.is_sweep:  # these checks follow a course in time
            evidence.add(reporting.check(polls, healthy))
            evidence.add(powers.check_targets(polls, healthy, self._limits))
            evidence.add(falls.check(polls, healthy, self._limits))
            evidence.add(powers.check_gain(polls, self._limits))
            if healthy is not None:
                evidence.add(reference.check(polls, healthy, self._limits))
            with _failing_alone(evidence, polls):
                evidence.wear = forecast(polls, self._limits)
        self._name_the_parts(evidence, log, member, has_fault_upstream)

        has_powers = np.isfinite(polls.gain_db).any()
        is_judged_by_a_model = bool(evidence.windows) and self._trusts_the_model(log)
        if polls.is_in_service.any() and not (has_powers or evidence.stages or is_judged_by_a_model):
            evidence.findings.append(over_the_log("too-few-readings", polls.time_s))
        return evidence

    def _trusts_the_model(self, log: Log) -> bool:
        """A model's word counts if it is the user's own, or if nothing can check it, as in a sweep."""
        return self._own_model is not None or log.is_sweep

    def _name_the_parts(self, evidence: Evidence, log: Log, member: Member, has_fault_upstream: bool) -> None:
        """Add what a model and the simulated population say. These alone can name a part."""
        polls = member.polls
        healthy = member.reference
        with _failing_alone(evidence, polls):
            evidence.windows = self._windows(log, healthy)

        by_reference = None
        by_beginning = None
        with _failing_alone(evidence, polls):
            if healthy is not None and _both_show_wear(polls, healthy):
                by_reference = self._population.against_the_reference(polls, healthy, has_fault_upstream)
            # Once the reference has shown the fault, the log's beginning has nothing to add.
            is_named = by_reference is not None and by_reference.named is not None
            if shows_wear(polls) and not log.is_sweep and not is_named:
                by_beginning = self._population.against_the_beginning(
                    polls, model.suspects(evidence.windows), evidence.wearing_pumps, has_fault_upstream
                )

        trusts_the_model = self._trusts_the_model(log)
        if evidence.windows and trusts_the_model:
            self._add_the_trusted_model(evidence, log, healthy, by_beginning)
        if by_reference is not None:
            evidence.stages = by_reference.stages
            evidence.add_assessed(by_reference)
        if by_beginning is not None:
            if by_beginning.named is not None and not trusts_the_model:
                evidence.add_named(model.narrowed(evidence.windows, by_beginning.named))
            if by_reference is None or verdict_of(by_beginning.findings) != "pass":
                evidence.add_assessed(by_beginning)
        if evidence.windows and not (trusts_the_model or evidence.parts):
            suspicion = model.as_suspicion(evidence.windows, polls, self._limits)
            if by_reference is None or suspicion.findings:
                evidence.add_named(suspicion)

        model_has_reference = bool(evidence.windows) and evidence.windows[-1].has_reference
        if by_reference is None and not (evidence.parts or model_has_reference):
            has_followed_the_log = by_beginning is not None or bool(evidence.windows)
            evidence.notes.append(_why_wear_is_unchecked(polls, healthy, has_followed_the_log))

    def _add_the_trusted_model(
        self, evidence: Evidence, log: Log, healthy: Polls | None, by_beginning: PopulationOutcome | None
    ) -> None:
        newest = None
        if by_beginning is not None:
            newest = by_beginning.stages[-1].assessment
        evidence.add_named(model.as_evidence(evidence.windows, _start_of_last_stretch_s(log), newest))

        wants_a_reference = self._own_model is not None and self._own_model.signature.takes_reference
        if wants_a_reference and not evidence.windows[-1].has_reference:
            cause = "none was given"
            if healthy is not None:
                cause = "none of its polls is at this gain and near this input"
            evidence.notes.append(Finding("model-without-reference", subject=cause))

    def _windows(self, log: Log, healthy: Polls | None) -> Sequence[Window]:
        """Apply the user's model, or else the shipped one if the log has all that it needs."""
        classifier = self._own_model
        if classifier is None:
            if not all(name in log.telemetry for name in _ONLY_A_MODEL_NEEDS):
                return ()
            classifier = shipped_classifier()
            signature = classifier.signature
            whole_polls = len(log.telemetry.having(*signature.features).time_s)
            is_probe = log.is_sweep and healthy is not None
            if whole_polls < signature.steps or is_probe:
                return ()
        healthy_telemetry = healthy.telemetry if healthy is not None else None
        return model.apply(classifier, log.telemetry, log.source, log.stretches, healthy_telemetry)


@contextmanager
def _failing_alone(evidence: Evidence, polls: Polls) -> Iterator[None]:
    """A check that cannot be made on one unit withholds that unit's pass, and stops nothing else."""
    try:
        yield
    except (InputError, ConvergenceError, np.linalg.LinAlgError) as error:
        evidence.findings.append(over_the_log("check-failed", polls.time_s, str(error)))


def _both_show_wear(polls: Polls, healthy: Polls) -> bool:
    shared_pumps = set(running_pumps(polls)) & set(running_pumps(healthy))
    return shows_wear(polls) and shows_wear(healthy) and bool(shared_pumps)


def _start_of_last_stretch_s(log: Log) -> float:
    first_poll = 0
    if log.stretches is not None:
        first_poll = int(np.argmax(log.stretches == log.stretches[-1]))
    return float(log.telemetry.time_s[first_poll])


def _why_wear_is_unchecked(polls: Polls, healthy: Polls | None, has_followed_the_log: bool) -> Finding:
    """Return the note that says why a worn part would not have been found."""
    if not polls.is_in_service.any():
        return Finding("not-at-work")
    if healthy is not None:
        return Finding("no-current")
    if has_followed_the_log:
        return Finding("older-than-the-log")
    return Finding("gross-faults-only")
