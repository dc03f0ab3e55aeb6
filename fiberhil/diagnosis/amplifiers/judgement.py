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
    reference : the same unit when it was healthy.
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
    fault : what stands in the amplifier itself. It is "normal" when only its line is at fault.
    probability : of `fault`, where a model or the population gives one.
    windows : as a model sees them. `stages` are those that were compared with the reference.
    assessment : the population's, on which `fault` rests, or else its newest.
    wear : by pump, for each whose log is long enough to tell. It never changes the verdict.
    span_loss_db : [dB] the usual loss of the span before it.
    origins : in a line, where trouble that stands begins: before this amplifier, or in it. Otherwise None.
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
        return {finding.code for finding in self.findings if finding.stands}
