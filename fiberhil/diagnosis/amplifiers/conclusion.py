"""Turn the evidence on an amplifier into its judgement, and name its fault."""

from collections.abc import Sequence

from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.model import UNCERTAIN
from fiberhil.diagnosis.amplifiers.checks.population.assessment import NORMAL, UNKNOWN
from fiberhil.diagnosis.amplifiers.episodes import Flags, findings_of
from fiberhil.diagnosis.amplifiers.evidence import Evidence
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.findings import Finding

# The codes that name a fault of the unit itself, the most telling first. A named part comes second, after "no-output".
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


def conclude(evidence: Evidence, polls: Polls, causes: dict[str, Array] | None = None) -> Judgement:
    """Return the judgement that follows from the evidence.

    Parameters
    ----------
    evidence : Evidence
    polls : Polls
    causes : dict, optional
        For some codes, the fault elsewhere that explains them at each poll, or "".
    """
    causes = causes or {}
    findings = list(evidence.findings)
    for flags in _joined(evidence.flags):
        findings += findings_of(flags, polls.time_s, causes.get(flags.code))
    findings = _explained_by_a_low_input(findings, end_s=polls.time_s[-1])
    findings.sort(key=lambda finding: finding.start_s or 0)

    parts = [finding for finding in evidence.parts if finding in findings]
    fault = _fault(findings, parts)
    notes = list(dict.fromkeys(evidence.notes))
    nothing_grows = Finding("older-than-the-log")
    if nothing_grows in notes and (fault != NORMAL or evidence.wearing_pumps):
        notes[notes.index(nothing_grows)] = Finding("gross-faults-only")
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


def explained(findings: Sequence[Finding], codes: Sequence[str], cause: str) -> list[Finding]:
    """Return the findings, with those of these codes attributed to a cause elsewhere, so that they no longer stand."""
    changed = []
    for finding in findings:
        if finding.stands and finding.code in codes:
            finding = finding._replace(cause=cause, stands=False)
        changed.append(finding)
    return changed


def _joined(all_flags: Sequence[Flags]) -> list[Flags]:
    """Join the flags that several checks have set for one thing."""
    joined: dict[tuple[str, str], Flags] = {}
    for flags in all_flags:
        key = (flags.code, flags.subject)
        if key in joined:
            flags = joined[key].joined_with(flags)
        joined[key] = flags
    return list(joined.values())


def _explained_by_a_low_input(findings: list[Finding], end_s: float) -> list[Finding]:
    """A low input is the line's doing, also where it takes the unit beyond what its reference covers."""
    for finding in findings:
        if finding.code == "low-input" and finding.end_s == end_s:
            if not (finding.stands or finding.cause):
                break
            return explained(findings, ("outside-reference", UNKNOWN), finding.cause or "its low input")
    return findings


def _fault(findings: Sequence[Finding], parts: Sequence[Finding]) -> str:
    """Name what is wrong with the amplifier itself."""
    standing = [finding for finding in findings if finding.stands]
    codes = {finding.code for finding in standing}
    if parts and "no-output" not in codes and not _is_a_hot_pump(parts[0], standing):
        return parts[0].subject or parts[0].code
    for code in _OWN_FAULTS:
        if code in codes:
            return code

    undecided = set()
    for finding in standing:
        if finding.effect == "doubt" and finding.entry.scope != "line":
            undecided.add(finding.code)
    if undecided == {UNCERTAIN}:
        return UNCERTAIN
    if undecided:
        return UNKNOWN
    return NORMAL


def _is_a_hot_pump(part: Finding, standing: Sequence[Finding]) -> bool:
    """A chip that is too hot needs more current, as a worn one does. Its temperature is then the fault."""
    temperatures = {f"{name}_temperature_c" for name in part.code.split("/")}
    return any(finding.code == "temperature" and finding.subject in temperatures for finding in standing)


def _probability(fault: str, parts: Sequence[Finding], evidence: Evidence) -> float | None:
    """Return the probability of the fault, from the most trusted source that names it."""
    if parts and fault in (parts[0].code, parts[0].subject):
        return parts[0].value
    if evidence.stages and evidence.stages[-1].assessment.fault == fault:
        return evidence.stages[-1].assessment.probability
    if evidence.windows and evidence.windows[-1].fault == fault:
        return evidence.windows[-1].probability
    if evidence.assessment and evidence.assessment.fault == fault:
        return evidence.assessment.probability
    return None
