"""Check a controller's transient against a specification."""

import math
from dataclasses import dataclass

import numpy as np

from fiberhil.core.units import to_db
from fiberhil.diagnosis.findings import Finding
from fiberhil.simulator.edfa.battery import Case
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.edfa.transient import TransientResult
from fiberhil.simulator.edfa.transient_figures import Figures, figures_of
from fiberhil.simulator.edfa.transient_settings import Specification

# Within this distance of the output limit, a controller may rightly give less than the set gain.
_NEAR_LIMIT_DB = 0.5


@dataclass(frozen=True)
class Outcome:
    """How a controller did in one case.

    Attributes
    ----------
    case, course, figures : Case, TransientResult, Figures
        The event that was played, what happened in each period, and the transient's figures.
    gain_error_db : float
        [dB] The final gain less the gain to hold, in the worst surviving channel.
    findings : tuple of Finding
        Where the run misses the specification, or why it cannot be judged.
    """

    case: Case
    course: TransientResult
    figures: Figures
    gain_error_db: float
    findings: tuple[Finding, ...]

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(finding.code for finding in self.findings)


def judged(scenario: AmplifierScenario, case: Case, course: TransientResult, is_complete: bool) -> Outcome:
    """Measure a run, and say where it misses the scenario's specification.

    Parameters
    ----------
    scenario, case, course : AmplifierScenario, Case, TransientResult
        The scenario with its `[specification]`, the event that was played, and what happened.
    is_complete : bool
        False if the run ended early. It then has no final gain, and cannot pass.
    """
    limits = scenario.specification
    figures = figures_of(course, limits.settling_band_db)
    if not is_complete:  # the end of the record is not the end of the transient
        figures = figures.without_final_gain()
    gain_error_db = _gain_error_db(scenario, case, figures)

    findings = _failures(figures, gain_error_db, limits, 1e3 * case.event.duration_ms)
    if not is_complete:
        findings.append(Finding("cut-short"))
    elif not course.surviving.any():
        findings.append(Finding("no-survivor"))
    elif math.isinf(figures.settling_us) and not figures.oscillates:
        findings.append(Finding("unsettled"))
    if not figures.was_at_rest and not figures.oscillates:
        findings.append(Finding("not-at-rest"))
    return Outcome(case, course, figures, gain_error_db, tuple(findings))


def _gain_error_db(scenario: AmplifierScenario, case: Case, figures: Figures) -> float:
    """Return the final gain less the gain to hold, in the worst channel. It is NaN unless the gain is held.

    Near the output limit, any gain is right from the one that the limit allows up to the set gain.
    """
    operation = case.operation
    if operation.mode != "gain":
        return math.nan
    dark_after = {*operation.dark_channels, *case.event.drop} - set(case.event.add)
    lit_db = float(to_db(scenario.channels.shares(tuple(dark_after)).sum()))
    output_dbm = operation.input_dbm + case.event.input_step_db + lit_db + operation.gain_db
    excess_db = max(output_dbm - (scenario.amplifier.output_limit_dbm - _NEAR_LIMIT_DB), 0.0)
    final_db = np.array(figures.final_gains_db)
    errors_db = final_db - final_db.clip(operation.gain_db - excess_db, operation.gain_db)
    return float(max(errors_db, key=abs))


def _failures(
    figures: Figures, gain_error_db: float, limits: Specification, duration_us: float
) -> list[Finding]:
    """Return a finding for each figure that is beyond its limit. One that was not measured is NaN, and gives none."""
    findings = []
    if figures.oscillates:
        findings.append(Finding("oscillates"))
    sizes_and_limits_db = {
        "overshoot": (figures.overshoot_db, limits.overshoot_db),
        "undershoot": (-figures.undershoot_db, -limits.undershoot_db),
    }
    if math.isfinite(figures.settling_us):  # otherwise there is no final gain
        sizes_and_limits_db["offset"] = (abs(figures.offset_db), limits.offset_db)
        sizes_and_limits_db["gain-error"] = (abs(gain_error_db), limits.gain_error_db)
    for code, (size_db, limit_db) in sizes_and_limits_db.items():
        if size_db > limit_db:
            findings.append(Finding(code, value=size_db, limit=limit_db))
    # A gain that has not settled is known to have been moving for the first half of the run.
    least_settling_us = duration_us / 2 if math.isinf(figures.settling_us) else figures.settling_us
    if limits.settling_us is not None and least_settling_us > limits.settling_us:
        findings.append(Finding("slow", value=least_settling_us, limit=limits.settling_us))
    return findings
