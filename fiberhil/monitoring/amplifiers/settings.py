"""How one amplifier is watched, and what judges it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from fiberhil.core.telemetry import Telemetry
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits


class Judging(Protocol):
    """Judges amplifiers as `diagnose` does. `line` names them in the light's order, or is empty for one alone."""

    def __call__(
        self,
        logs: Sequence[Telemetry],
        references: Sequence[Telemetry],
        line: Sequence[str],
        limits: AmplifierLimits,
    ) -> Mapping[str, Judgement]: ...


class AmplifierSettings(NamedTuple):
    """How one amplifier is watched.

    Attributes
    ----------
    lane : amplifiers that share an address have the same one.
    line, sender : the names of its line and of the amplifier before it there.
    reference : the healthy telemetry that the user gave.
    is_on_a_bench : whether a bench file lists it. Each symptom is then an alarm of its own.
    """

    name: str
    interval_s: float
    lane: str
    limits: AmplifierLimits
    judging: Judging
    line: str | None = None
    sender: str | None = None
    reference: Telemetry | None = None
    is_on_a_bench: bool = False
