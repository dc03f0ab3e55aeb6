"""Judge amplifiers, alone or as a line. `evidence` runs the checks, and `conclusion` names the fault."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks import line, line_order, reference
from fiberhil.diagnosis.amplifiers.checks.line import Member, UpstreamFaults
from fiberhil.diagnosis.amplifiers.checks.model import UNCERTAIN
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.checks.population.assessment import NORMAL, UNKNOWN
from fiberhil.diagnosis.amplifiers.conclusion import conclude, explained
from fiberhil.diagnosis.amplifiers.episodes import findings_of, over_the_log
from fiberhil.diagnosis.amplifiers.evidence import Evidence, Examiner
from fiberhil.diagnosis.amplifiers.judgement import Judgement, Log
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.models.base import Classifier

if TYPE_CHECKING:
    from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Population

# With these findings, an amplifier sends less light down the line, or may do so.
_DIMMING = ("no-output", "target-missed", "output-fell", "low-gain", "switched-off", "silent")
# With these, its output reading may not be the light that it sends.
_OFF_TARGET = {"target-missed", "guessed-mode", "outside-reference"}
# A fault upstream changes the input in ways that give these findings to a sound amplifier.
_EXPLAINED_UPSTREAM = ("outside-reference", UNKNOWN, UNCERTAIN, "passive1")


class Judge:
    """Judges amplifiers, alone or as a line.

    Parameters
    ----------
    limits : AmplifierLimits
    own_model : Classifier or None
        The user's model, in place of the shipped one.
    population : function
        Gives the simulated units for `edfa-residual`. It is called only when they are needed.
    """

    def __init__(
        self, limits: AmplifierLimits, own_model: Classifier | None, population: Callable[[], "Population"]
    ) -> None:
        self.limits = limits
        self._examiner = Examiner(limits, own_model, population)

    def judge_unit(self, log: Log) -> Judgement:
        """Judge one amplifier by itself."""
        member = _member(log)
        evidence = self._examiner.examine(log, member, has_fault_upstream=False)
        return conclude(evidence, member.polls)

    def judge_line(self, logs: dict[str, Log | None]) -> dict[str, Judgement]:
        """Judge the amplifiers of a line, and the spans between them.

        Parameters
        ----------
        logs : dict
            Each amplifier's log by its name, in the light's order. One that has no readings has None.

        Returns
        -------
        dict
            The judgement of each amplifier that has readings, by its name.
        """
        known_logs = {name: log for name, log in logs.items() if log is not None}
        members = {name: _member(log) for name, log in known_logs.items()}
        better_order = line_order.better_order(list(members.values()), self.limits)
        if better_order is not None:
            return self._judge_out_of_order(known_logs, members, better_order)

        judgements = {}
        upstream = UpstreamFaults()
        has_fault_upstream = False
        sender = None
        is_sender_off_target = False
        for place, (name, log) in enumerate(logs.items()):
            if log is None:
                sender = None
                continue
            member = members[name]
            span = line.Span(usual_db=None, outcome=Outcome())
            if place:
                span = line.check_span(sender, member, self.limits, is_sender_off_target)
            evidence = self._examiner.examine(log, member, has_fault_upstream)
            evidence.add(span.outcome)
            is_cut_off = line.is_cut(sender, member) & (span.usual_db is None)
            judgement = _conclude_in_a_line(evidence, member, upstream, has_fault_upstream, is_cut_off)
            judgements[name] = replace(judgement, span_loss_db=span.usual_db)

            has_fault_upstream |= bool(judgement.origins)
            sender = member
            is_sender_off_target = bool(judgement.standing_codes & _OFF_TARGET)
        return judgements

    def _judge_out_of_order(
        self, logs: dict[str, Log], members: dict[str, Member], better_order: list[Member]
    ) -> dict[str, Judgement]:
        """Judge each amplifier by itself, and name no span. One that may lie behind a lossy span cannot pass."""
        advice = ""
        if better_order:
            advice = "; they suit " + ",".join(member.name for member in better_order)
        judgements = {}
        for name, member in members.items():
            evidence = self._examiner.examine(logs[name], member, has_fault_upstream=True)
            evidence.findings.append(over_the_log("line-order", member.polls.time_s, advice))
            evidence.flags.append(line_order.unplaced_loss(member, self.limits))
            judgement = conclude(evidence, member.polls)
            judgements[name] = replace(judgement, origins=_origins_inside(judgement, name))
        return judgements


def unseen(finding: Finding, origin: str | None = None) -> Judgement:
    """Return the judgement of an amplifier that is missing or unreadable. In a line, `origin` is its name."""
    if origin is None:
        return Judgement((finding,))
    return Judgement((finding,), origins=(f"{origin}, which has no readings",))


def _member(log: Log) -> Member:
    healthy = None
    if log.reference is not None:
        healthy = reference.healthy_polls(log.reference)
    return Member(log.telemetry.unit, Polls(log.telemetry, healthy), healthy)


def _conclude_in_a_line(
    evidence: Evidence, member: Member, upstream: UpstreamFaults, has_fault_upstream: bool, is_cut_off: Array
) -> Judgement:
    """Attribute a low input to the first fault upstream, and add this amplifier's own faults for those behind it.

    `is_cut_off` tells the polls at which a span of unknown loss is cut. No fault upstream explains that.
    """
    name = member.name
    polls = member.polls
    causes = {}
    if evidence.parts and evidence.parts[0].code == "pd1":  # so the light that seems lost in the span is not
        detector = f"{name}'s input detector"
        causes["span-loss"] = np.full(len(polls), detector, object)
        upstream.add(detector, over_the_log("pd1", polls.time_s))

    span_findings = []
    for flags in evidence.flags:
        if flags.code == "span-loss":
            span_findings += findings_of(flags, polls.time_s)
    for finding in span_findings:
        if finding.code == "span-loss":
            upstream.add(f"the span before {name}", finding)
    causes["low-input"] = upstream.causes(polls)
    causes["low-input"][is_cut_off] = ""

    if has_fault_upstream or any(finding.stands for finding in span_findings):
        cause = causes["low-input"][-1] or "the trouble upstream"
        evidence.findings = explained(evidence.findings, _EXPLAINED_UPSTREAM, cause)
    judgement = conclude(evidence, polls, causes)

    for finding in judgement.findings:
        if finding.code in _DIMMING:
            upstream.add(name, finding)
        elif finding.code == "low-input" and not finding.cause:
            upstream.add(f"the line before {name}", finding)
    return replace(judgement, origins=_origins_before(judgement, name) + _origins_inside(judgement, name))


def _origins_before(judgement: Judgement, name: str) -> tuple[str, ...]:
    """Return the place before an amplifier where a fault begins, if there is one."""
    if "span-loss" in judgement.standing_codes:
        return (f"the span before {name}",)
    if "low-input" in judgement.standing_codes:
        return (f"the line before {name}",)
    return ()


def _origins_inside(judgement: Judgement, name: str) -> tuple[str, ...]:
    """Return the amplifier itself, if a fault begins in it."""
    if judgement.fault == "switched-off":
        return (f"{name}, which is switched off",)
    if judgement.fault not in (NORMAL, UNCERTAIN, UNKNOWN):
        return (name,)
    if "silent" in judgement.standing_codes:
        return (f"{name}, which has stopped reporting",)
    return ()
