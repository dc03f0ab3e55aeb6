"""How a fault grows with time, temperature and drive."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, Number, named, within
from fiberhil.core.faults import AMPLIFIER_FAULTS
from fiberhil.core.units import BOLTZMANN_J_PER_K, ELECTRON_VOLT_J, ZERO_CELSIUS_K, Array
from fiberhil.simulator.edfa.hardware import MAX_SEVERITY_DB

MAX_HOURS = 1e6
REFERENCE_C = 25.0
_ROUNDING = 1e-12  # so that a poll at the hour of an onset sees it
Hours = Annotated[float, within(0, MAX_HOURS)]


class Fault(Config):
    """A component that starts to degrade at `onset_h`, and reaches `severity_db` after a further `growth_h`.

    By default the onset is a fifth of the way through the timeline, and the growth takes the rest of it.
    `growth_h` holds at 25 °C. For a pump that is its chip's temperature, and the current is that of the default
    operating point. The defaults of the aging law are assumed.
    """

    kind: Annotated[str, named("fault", AMPLIFIER_FAULTS)]
    severity_db: Number = 1.0
    onset_h: Hours | None = None
    growth_h: Hours | None = None
    exponent: Annotated[float, within(0.1, 5)] = 0.75  # the severity grows as the age to this power
    activation_ev: Annotated[float, within(0, 2)] = 0.55  # in Arrhenius' law
    current_exponent: Annotated[float, within(0, 10)] = 2.0  # a pump wears as its current to this power

    @property
    def part(self) -> str:
        """The class of amplifier fault that it acts as."""
        return self.kind

    @model_validator(mode="after")
    def _severity_is_possible(self) -> Self:
        in_range(
            "severity_db", self.severity_db, AMPLIFIER_FAULTS[self.part].lowest_severity_db, MAX_SEVERITY_DB
        )
        return self

    def pump_pace(self, drive: Array, warming_k: Array) -> Array:
        """Return how many times faster than usual a pump wears. A pump that is off does not wear.

        Parameters
        ----------
        drive : array
            The pump's current, divided by its current at the default operating point.
        warming_k : array
            [K] How far its chip is above the cooler's set point.
        """
        by_current = np.where(drive > 0, drive**self.current_exponent, 0.0)
        return by_current * acceleration(REFERENCE_C + warming_k, self.activation_ev)

    def course_db(self, time_h: Array, pace: Array, duration_h: float) -> Array:
        """Return the severity [dB] at each time.

        Parameters
        ----------
        time_h : array
            [h] Ascending, from 0.
        pace : array
            How many times faster than usual the part has aged since the time before.
        duration_h : float
            [h] The length of the timeline.
        """
        onset_h = duration_h / 5 if self.onset_h is None else self.onset_h
        growth_h = duration_h - onset_h if self.growth_h is None else self.growth_h
        if growth_h == 0:
            has_begun = time_h >= onset_h * (1 - _ROUNDING)
            return self.severity_db * has_begun
        elapsed_h = np.diff(np.maximum(time_h, onset_h), prepend=onset_h)
        age_h = np.cumsum(pace * elapsed_h)
        return severity_at(age_h / growth_h, self.severity_db, self.exponent)


def severity_at(progress: ArrayLike, final_db: ArrayLike, exponent: ArrayLike) -> Array:
    """Return a growing fault's severity [dB], which follows a power law.

    Parameters
    ----------
    progress : array_like
        0 at the onset, and 1 when the fault is fully grown. It is clipped to that range.
    final_db : array_like
        [dB] The severity when fully grown.
    exponent : array_like
        The power of `progress`.
    """
    return np.multiply(final_db, np.clip(progress, 0, 1) ** np.asarray(exponent))


def acceleration(temperature_c: Array, activation_ev: float) -> Array:
    """Return how many times faster than at 25 °C a component ages, by Arrhenius' law."""
    colder_per_k = 1 / (temperature_c + ZERO_CELSIUS_K) - 1 / (REFERENCE_C + ZERO_CELSIUS_K)
    return np.exp(-activation_ev * ELECTRON_VOLT_J / BOLTZMANN_J_PER_K * colder_per_k)
