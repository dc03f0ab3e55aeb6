"""How a fault grows with time and temperature."""

import math
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, Number, named, within
from fiberhil.core.faults import AMPLIFIER_CLASSES, AMPLIFIER_FAULTS
from fiberhil.core.units import BOLTZMANN_J_PER_K, ELECTRON_VOLT_J, ZERO_CELSIUS_K, Array
from fiberhil.simulator.edfa.hardware import MAX_SEVERITY_DB

MAX_HOURS = 1e6
REFERENCE_C = 25.0
Hours = Annotated[float, within(0, MAX_HOURS)]


class Fault(Config):
    """A component that starts to degrade at `onset_h`, and reaches `severity_db` `growth_h` later at 25 °C.

    Left out, the onset is a fifth of the way through the timeline, and the growth takes the rest.
    """

    kind: Annotated[str, named("fault", AMPLIFIER_CLASSES)]
    severity_db: Number = 1.0
    onset_h: Hours | None = None
    growth_h: Hours | None = None
    exponent: Annotated[float, within(0.1, 5)] = 0.75
    activation_ev: Annotated[float, within(0, 2)] = 0.55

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


def severity_at(progress: ArrayLike, final_db: ArrayLike, exponent: ArrayLike) -> Array:
    """Return the power law of drift, for a `progress` from 0 at the onset to 1 when fully grown."""
    return np.multiply(final_db, np.clip(progress, 0, 1) ** np.asarray(exponent))


def acceleration(temperature_c: float, activation_ev: float) -> float:
    """Return how many times faster than at 25 °C a component ages, by Arrhenius' law."""
    colder = 1 / (temperature_c + ZERO_CELSIUS_K) - 1 / (REFERENCE_C + ZERO_CELSIUS_K)
    return math.exp(-activation_ev * ELECTRON_VOLT_J / BOLTZMANN_J_PER_K * colder)
