"""What the judge of amplifiers is given, and what it returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.model import Window
from fiberhil.diagnosis.amplifiers.checks.population.assessment import UNKNOWN, Assessment, Stage
from fiberhil.diagnosis.amplifiers.wear.forecast import Wear
from fiberhil.diagnosis.findings import Finding, verdict_of


class Log(NamedTuple):
    """One amplifier's readings, and what is known of it.

    Attributes
    ----------
    telemetry : its readings.
    reference : the same unit when it was healthy.
    source : its file, for messages.
    stretches : for a bench recording, the number of each poll's unbroken stretch.
    is_sweep : whether a bench stepped it through operating points or faults, so that it has no course in time.
    notes : what is already known not to be checked.
    """

    telemetry: Telemetry
    reference: Telemetry | None = None
    source: Path = Path("the telemetry")
    stretches: Array | None = None
    is_sweep: bool = False
    notes: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Judgement:
    """All that is known of one amplifier.

    Attributes
    ----------
    findings : in the order of their first polls.
    notes : what was not checked, and why something did not count. They never change the verdict.
    fault : what is wrong with the amplifier itself. It is "normal" when only its line is at fault.
    probability : of `fault`, where a model or the population gives one.
    windows : the windows of the log as a model sees them.
    stages : the windows of the log against the reference.
    assessment : what the simulated population says: that on which `fault` rests, or else the newest.
    wear : by pump, for each whose log is long enough to tell. It never changes the verdict.
    span_loss_db : [dB] the usual loss of the span before it.
    origins : the places where a fault begins: before this amplifier, or in it. It is None outside a line.
    """

    findings: tuple[Finding, ...]
    notes: tuple[Finding, ...] = ()
    fault: str = UNKNOWN
    probability: float | None = None
    windows: tuple[Window, ...] = ()
    stages: tuple[Stage, ...] = ()
    assessment: Assessment | None = None
    wear: dict[str, Wear] = field(default_factory=dict)
    span_loss_db: float | None = None
    origins: tuple[str, ...] | None = None

    @property
    def verdict(self) -> str:
        return verdict_of(self.findings)

    @property
    def standing_codes(self) -> set[str]:
        """The codes of the findings that have neither ended nor been explained by a fault upstream."""
        return {finding.code for finding in self.findings if finding.stands}
