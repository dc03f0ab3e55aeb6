"""What a designer chooses: fiber, coils, pumps, passive losses, limits and the channel plan."""

import functools
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, FilePath, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array, from_db
from fiberhil.simulator.edfa.fiber import SATURATION_PER_M_S, ErbiumFiber

DEFAULT_BAND_THZ = (191.7, 195.7)
MAX_GAIN_RANGE_DB = 25
MAX_CHANNELS = 1000
Frequency = Annotated[float, within(190.5, 197.0)]
PassiveLoss = Annotated[float, within(0, 10)]
Offset = Annotated[float, within(-10, 10)]


class FiberDesign(Config):
    """The erbium fiber of both coils: a Giles table, or else the analytic spectrum."""

    table: FilePath | None = None
    saturation_per_m_s: Annotated[float, within(1e13, 1e18)] = SATURATION_PER_M_S
    loss_db_per_m: Annotated[float, within(0, 5)] = 0.005
    peak_absorption_db_per_m: Annotated[float, within(0.5, 100)] | None = None
    pump_absorption_db_per_m: Annotated[float, within(0.5, 100)] | None = None

    @functools.cached_property
    def spectra(self) -> ErbiumFiber:
        """The fiber itself. A table is read once."""
        given = self.model_dump(exclude_none=True, exclude={"table"})
        if self.table is None:
            return ErbiumFiber.analytic(**given)
        if self.peak_absorption_db_per_m or self.pump_absorption_db_per_m:
            raise InputError(
                "peak and pump absorption describe the analytic fiber; leave them out with a table"
            )
        return ErbiumFiber.from_giles_table(self.table, **given)


class PumpDesign(Config):
    """A pump laser, whose light is slope × (current − threshold)."""

    wavelength_nm: Annotated[float, within(900, 1500)] = 980.0
    direction: Annotated[str, named("direction", ["forward", "backward"])] = "forward"
    threshold_ma: Annotated[float, within(1, 300)] = 55.0
    slope_w_per_a: Annotated[float, within(0.05, 1.2)] = 0.675
    limit_ma: Annotated[float, within(10, 4000)] = 1000.0

    @model_validator(mode="after")
    def _can_lase(self) -> Self:
        in_range("limit_ma", self.limit_ma, 1.5 * self.threshold_ma, 4000)
        return self


class Calibration(Config):
    """How a measured unit departs from its design. `fit` writes it, and by default nothing departs."""

    gain_error_db: Offset = 0.0  # the output detector reads so much low
    input_error_db: Offset = 0.0  # the input detector reads so much high
    stage1_error_db: Offset = 0.0  # stage 1 gives so much more, and stage 2 less
    midstage_error_db: Offset = 0.0  # the VOA is set to lose so much more, which tilts the gain
    tilt_ratio: Annotated[float, within(-3, 3)] = 1.0  # the tilt made over that asked for
    ase_error_db: Offset = 0.0  # of the controller's ASE allowance
    ase_per_voa_error_db: Offset = 0.0
    # The filter's extra loss, in straight lines between these frequencies.
    ripple_thz: tuple[Frequency, ...] = ()
    ripple_db: tuple[Offset, ...] = ()

    @model_validator(mode="after")
    def _ripple_is_a_curve(self) -> Self:
        if len(self.ripple_thz) != len(self.ripple_db) or (np.diff(self.ripple_thz) <= 0).any():
            raise InputError("ripple_thz must ascend, and have one value for each of ripple_db")
        return self

    def ripple_at_db(self, frequency_thz: Array) -> Array:
        return np.interp(frequency_thz, self.ripple_thz or [0], self.ripple_db or [0])


class AmplifierDesign(Config):
    """A two-stage amplifier. The flattening filter and the calibration follow from these values.

    passive1, PD1, coil 1, passive2, PD2, VOA, passive3 with the filter, PD3, coil 2, passive4, PD4
    """

    fiber: FiberDesign = FiberDesign()
    pump1: PumpDesign = PumpDesign()
    pump2: PumpDesign = PumpDesign()
    coil1_length_m: Annotated[float, within(1, 100)] = 13.0
    coil2_length_m: Annotated[float, within(1, 100)] = 15.0
    stage1_gain_db: Annotated[float, within(5, 35)] = 22.0
    passive1_db: PassiveLoss = 0.4
    passive2_db: PassiveLoss = 0.5
    passive3_db: PassiveLoss = 0.7
    passive4_db: PassiveLoss = 0.6
    # Attenuation left at the highest gain, which positive tilt and mid-stage aging use up.
    voa_margin_db: Annotated[float, within(0, 10)] = 2.0
    gain_min_db: Annotated[float, within(5, 45)] = 19.0
    gain_max_db: Annotated[float, within(5, 45)] = 35.0
    input_min_dbm: Annotated[float, within(-50, 10)] = -35.0
    input_max_dbm: Annotated[float, within(-50, 15)] = 1.0
    output_limit_dbm: Annotated[float, within(0, 30)] = 20.8
    los_threshold_dbm: Annotated[float, within(-55, 0)] = -37.0
    # PD2 and PD3 then see the VOA alone, so its loop does not depend on which channels are lit.
    filter_after_pd3: bool = False
    calibration: Calibration = Calibration()

    @model_validator(mode="after")
    def _ranges_are_ordered(self) -> Self:
        in_range(
            "gain_min_db", self.gain_min_db, max(self.gain_max_db - MAX_GAIN_RANGE_DB, 5), self.gain_max_db
        )
        in_range("input_min_dbm", self.input_min_dbm, self.los_threshold_dbm, self.input_max_dbm)
        return self


class ChannelPlan(Config):
    """The channels: `count` evenly spaced from `first_thz` to `last_thz`, or a list of frequencies."""

    count: Annotated[int, within(1, MAX_CHANNELS)] | None = None
    first_thz: Frequency | None = None
    last_thz: Frequency | None = None
    frequency_thz: tuple[Frequency, ...] | None = None
    relative_db: tuple[Annotated[float, within(-30, 30)], ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.frequency_thz is not None and (self.count or self.first_thz or self.last_thz):
            raise InputError("give either frequency_thz, or count with first_thz and last_thz")
        frequencies = self.frequencies_thz()
        in_range("the number of channels", len(frequencies), 1, MAX_CHANNELS)
        if len(set(frequencies)) < len(frequencies):
            raise InputError("two channels have the same frequency")
        if self.relative_db is not None and len(self.relative_db) != len(frequencies):
            raise InputError(
                f"relative_db has {len(self.relative_db)} values for {len(frequencies)} channels"
            )
        return self

    def frequencies_thz(self) -> Array:
        if self.frequency_thz is not None:
            return np.array(self.frequency_thz)
        first, last = self.first_thz or DEFAULT_BAND_THZ[0], self.last_thz or DEFAULT_BAND_THZ[1]
        if self.count == 1:
            return np.array([self.first_thz or self.last_thz or (first + last) / 2])
        return np.linspace(first, last, self.count or 9)

    def shares(self, dark: tuple[int, ...] = ()) -> Array:
        """Return each channel's part of the full plan's power; 0 for the `dark` ones, counted from 1."""
        weights = from_db(self.relative_db or np.zeros(len(self.frequencies_thz())))
        weights /= weights.sum()
        weights[in_range("channel", dark, 1, len(weights)).astype(int) - 1] = 0
        return weights
