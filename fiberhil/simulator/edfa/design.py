"""What a designer chooses: fiber, coils, pumps, passive losses, limits and the channel plan."""

import functools
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import ASCENDING, Config, FilePath, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import COMPONENTS, WEARING
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import ELECTRON_VOLT_J, Array, from_db, nm_to_thz, photon_mj
from fiberhil.simulator.edfa.fiber import SATURATION_PER_M_S, SPECTRA, ErbiumFiber
from fiberhil.simulator.edfa.giles import ASE_BAND_THZ
from fiberhil.simulator.edfa.pump import Material, material_for

# With two loops, pump 1 holds stage 1's gain. With one, it gives a fixed share of pump 2's light.
LAYOUTS = ("two-loops", "one-loop", "single-stage")
DEFAULT_BAND_THZ = (191.7, 195.7)
MAX_GAIN_RANGE_DB = 25
MAX_CHANNELS = 1000
_DEFAULT_CHANNELS = 9
# An operating point counts as fitted if it is this near the fitted range. A real input wanders by as much.
_NEAR_FIT_DB = 0.5
# A single stage has no features and no faults whose names start with these.
_OF_TWO_STAGES = ("pd2", "pd3", "stage", "tilt", "voa", "pump2", "passive2", "passive3", "cooler2")
# Erbium absorbs a pump only in these bands.
_PUMP_BANDS_NM = ((940.0, 1010.0), (1440.0, 1500.0))
# With one loop, pump 1 gives at least this. It is about twice what makes the default coil 1 amplify.
_LEAST_PUMP1_MW = 20.0


class Band(NamedTuple):
    """Ranges of frequency [THz]: where the filter makes the gain flat, where channels may lie, and where ASE does."""

    flat_thz: tuple[float, float]
    allowed_thz: tuple[float, float]
    ase_thz: tuple[float, float]


BANDS = {
    "C": Band(flat_thz=DEFAULT_BAND_THZ, allowed_thz=(190.5, 197.0), ase_thz=ASE_BAND_THZ),
    # The ASE of the C band is what pumps most of an L-band coil, so it is tracked too.
    "L": Band(flat_thz=(186.9, 190.9), allowed_thz=(186.0, 191.6), ase_thz=(185.1, ASE_BAND_THZ[1])),
}
Frequency = Annotated[float, within(BANDS["L"].allowed_thz[0], BANDS["C"].allowed_thz[1])]
PassiveLoss = Annotated[float, within(0, 10)]
Offset = Annotated[float, within(-10, 10)]
_Level = Annotated[float, within(-80, 60)]
Span = Annotated[tuple[_Level, _Level], ASCENDING]


class FiberDesign(Config):
    """The erbium fiber of both coils: a Giles table, or else an analytic spectrum. `fiber.py` gives the sources."""

    table: FilePath | None = None
    spectrum: Annotated[str, named("spectrum", SPECTRA)] = "c-band"
    saturation_per_m_s: Annotated[float, within(1e13, 1e18)] = SATURATION_PER_M_S
    loss_db_per_m: Annotated[float, within(0, 5)] = 0.005
    peak_absorption_db_per_m: Annotated[float, within(0.5, 100)] | None = None
    pump_absorption_db_per_m: Annotated[float, within(0.5, 100)] | None = None

    @functools.cached_property
    def spectra(self) -> ErbiumFiber:
        """The fiber itself. A table is read once."""
        given = self.model_dump(exclude_none=True, exclude={"table", "spectrum"})
        if self.table is None:
            return ErbiumFiber.analytic(spectrum=self.spectrum, **given)
        if self.peak_absorption_db_per_m or self.pump_absorption_db_per_m:
            raise InputError(
                "peak and pump absorption describe the analytic fiber; leave them out with a table"
            )
        return ErbiumFiber.from_giles_table(self.table, **given)


def _material(given: dict[str, Any]) -> Material:
    """Return the semiconductor that suits the keys of a pump that have been read so far."""
    return material_for(given.get("wavelength_nm", 980.0))


class PumpDesign(Config):
    """A pump laser, whose light is slope × (current − threshold). The defaults follow the wavelength."""

    wavelength_nm: Annotated[float, within(900, 1500)] = 980.0
    direction: Annotated[str, named("direction", ["forward", "backward"])] = "forward"
    threshold_ma: Annotated[float, within(1, 300)] = Field(
        default_factory=lambda given: _material(given).threshold_ma
    )
    slope_w_per_a: Annotated[float, within(0.05, 1.2)] = Field(
        default_factory=lambda given: _material(given).slope_w_per_a
    )
    limit_ma: Annotated[float, within(10, 4000)] = Field(
        default_factory=lambda given: _material(given).limit_ma
    )

    @model_validator(mode="after")
    def _can_lase(self) -> Self:
        in_range("limit_ma", self.limit_ma, 1.5 * self.threshold_ma, 4000)
        if not any(low <= self.wavelength_nm <= high for low, high in _PUMP_BANDS_NM):
            allowed = " or ".join(f"{low:g} to {high:g}" for low, high in _PUMP_BANDS_NM)
            raise InputError(
                f"erbium absorbs no pump at wavelength_nm = {self.wavelength_nm:g}; allowed: {allowed} nm"
            )
        # An electron makes at most one photon.
        photon_ev = float(photon_mj(nm_to_thz(self.wavelength_nm))) / 1e3 / ELECTRON_VOLT_J
        in_range("slope_w_per_a", self.slope_w_per_a, 0.05, round(photon_ev, 3))
        return self


class HoleBurning(Config):
    """Spectral hole burning: each channel lowers the gain near its own frequency. It is off by default.

    `depth_db` is the hole of one strong channel at 193.7 THz. Towards higher frequencies it grows exponentially, by
    `growth_per_thz`. A channel with an output of `knee_dbm` burns a hole half as deep. The growth and the width are
    means over the twins of four real boosters.
    """

    depth_db: Annotated[float, within(0, 5)] = 0.0
    growth_per_thz: Annotated[float, within(-0.3, 1)] = 0.5
    width_thz: Annotated[float, within(0.05, 3)] = 0.53  # at half depth
    knee_dbm: Annotated[float, within(-20, 30)] = 3.0

    def depths_db(self, light_thz: Array, channel_thz: Array) -> Array:
        """Return the hole that each channel burns at each frequency, (frequencies, channels)."""
        half_widths_away = 2 * (light_thz[:, None] - channel_thz) / self.width_thz
        shape = 0.5 ** (half_widths_away**2)
        growth = np.exp(self.growth_per_thz * (channel_thz - np.mean(DEFAULT_BAND_THZ)))
        return self.depth_db * growth * shape


class Calibration(Config):
    """How a measured unit departs from its design. `fit` writes it, and by default nothing departs."""

    gain_error_db: Offset = 0.0  # the true gain is this much higher than the unit reports
    input_error_db: Offset = 0.0  # the input and the output detector both read this much too high
    pd2_error_db: Offset = 0.0  # PD2 reads this much too high, and the controller allows for it
    pd3_error_db: Offset = 0.0  # the same for PD3
    stage1_error_db: Offset = 0.0  # stage 1 gains this much more, and stage 2 this much less
    midstage_error_db: Offset = 0.0  # the VOA is set to lose this much more, which tilts the gain
    tilt_ratio: Annotated[float, within(-3, 3)] = (
        1.0  # the tilt that is made, divided by the tilt that is set
    )
    ase_error_db: Offset = 0.0  # the controller's ASE allowance is this much too high
    ase_per_voa_error_db: Offset = 0.0  # and the part of it that grows with the VOA's loss, this much more
    # The filter's extra loss, in straight lines between these frequencies.
    ripple_thz: tuple[Frequency, ...] = ()
    ripple_db: tuple[Offset, ...] = ()
    # What the fitted records covered.
    fitted_gain_db: Span | None = None
    fitted_tilt_db: Span | None = None
    fitted_input_dbm: Span | None = None

    @model_validator(mode="after")
    def _ripple_is_a_curve(self) -> Self:
        if len(self.ripple_thz) != len(self.ripple_db) or (np.diff(self.ripple_thz) <= 0).any():
            raise InputError("ripple_thz must ascend, and have one value for each of ripple_db")
        return self

    def outside(self, gain_db: ArrayLike | None, tilt_db: ArrayLike | None, input_dbm: ArrayLike) -> str:
        """Return a warning if operating points lie outside what the twin was fitted on, or else an empty string.

        Parameters
        ----------
        gain_db, tilt_db, input_dbm : array_like or None
            [dB, dB, dBm] The values that are used. None is not checked.
        """
        quantities = (
            ("gains", gain_db, self.fitted_gain_db, "dB"),
            ("tilts", tilt_db, self.fitted_tilt_db, "dB"),
            ("inputs", input_dbm, self.fitted_input_dbm, "dBm"),
        )
        exceeded = []
        for name, values, fitted, unit in quantities:
            if fitted is None or values is None:
                continue
            low, high = fitted
            if np.min(values) < low - _NEAR_FIT_DB or np.max(values) > high + _NEAR_FIT_DB:
                exceeded.append(f"{name} of {low:g} to {high:g} {unit}")
        if not exceeded:
            return ""
        return f"The twin is used outside what it was fitted on: {', and '.join(exceeded)}"

    def ripple_at_db(self, frequency_thz: Array) -> Array:
        return np.interp(frequency_thz, self.ripple_thz or [0], self.ripple_db or [0])


class AmplifierDesign(Config):
    """An amplifier's design. Its flattening filter and its calibration follow from these values.

    The light passes the parts in this order:

        passive1, PD1, coil 1, passive2, PD2, VOA, passive3 with the filter, PD3, coil 2, passive4, PD4

    A single stage is passive1, PD1, coil 1, the filter, passive4 and PD4. Its gain is flat only at `gain_max_db`.

    The default ranges of gain and input are the ITST paper's, and the limits are those of a commercial unit with
    these ranges. The lengths, the losses and the split of the gain between the stages are assumed.
    """

    layout: Annotated[str, named("layout", LAYOUTS)] = "two-loops"
    band: Annotated[str, named("band", BANDS)] = "C"
    fiber: FiberDesign = FiberDesign()
    pump1: PumpDesign = PumpDesign()
    pump2: PumpDesign = PumpDesign()
    coil1_length_m: Annotated[float, within(1, 200)] = 13.0
    coil2_length_m: Annotated[float, within(1, 200)] = 15.0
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
    # With the filter after PD3, PD2 and PD3 see the VOA alone, so the VOA's loop does not depend on which channels are lit.
    filter_after_pd3: bool = False
    # With one loop: pump 1's current over its threshold, as a share of pump 2's, while both are new.
    pump1_share: Annotated[float, within(0.05, 3)] = 0.5
    # With one loop: the light that pump 1 never goes under. See `least_pump1_mw` for its default.
    pump1_min_mw: Annotated[float, within(0, 500)] | None = None
    coil_thermostat: bool = True
    hole_burning: HoleBurning = HoleBurning()
    calibration: Calibration = Calibration()

    @property
    def is_single_stage(self) -> bool:
        return self.layout == "single-stage"

    @property
    def spectral_band(self) -> Band:
        return BANDS[self.band]

    @property
    def least_pump1_mw(self) -> float:
        """With one loop, the light that pump 1 never goes under. A twin has only the floor that its fit gave it."""
        if self.pump1_min_mw is not None:
            return self.pump1_min_mw
        if self.calibration.fitted_gain_db:
            return 0.0
        return _LEAST_PUMP1_MW

    @property
    def passives_db(self) -> Array:
        """The four passive losses [dB]. A single stage lacks the two in the middle."""
        if self.is_single_stage:
            return np.array([self.passive1_db, 0.0, 0.0, self.passive4_db])
        return np.array([self.passive1_db, self.passive2_db, self.passive3_db, self.passive4_db])

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the features that such a module reports."""
        return self._those_it_has(FEATURE_NAMES)

    @property
    def faults(self) -> tuple[str, ...]:
        """The names of all the faults that it can have."""
        return self._those_it_has(WEARING)

    @property
    def components(self) -> tuple[str, ...]:
        """The names of its faults that are among a dataset's default classes."""
        return tuple(name for name in self.faults if name in COMPONENTS)

    def _those_it_has(self, names: Iterable[str]) -> tuple[str, ...]:
        lacking = _OF_TWO_STAGES if self.is_single_stage else ()
        return tuple(name for name in names if not name.startswith(lacking))

    def check_channels(self, channels: "ChannelPlan") -> None:
        """Refuse channels outside this amplifier's band."""
        low_thz, high_thz = self.spectral_band.allowed_thz
        for frequency_thz in channels.frequencies_thz().tolist():
            if not low_thz <= frequency_thz <= high_thz:
                raise InputError(
                    f'a channel at {frequency_thz:g} THz is out of range for band = "{self.band}"; allowed: '
                    f"{low_thz:g} to {high_thz:g} THz. `fiberhil example l-band` shows an amplifier for the L band"
                )

    def require_two_stages(self, user: str) -> None:
        """Refuse a single stage. `user` names what needs two, for the message."""
        if self.is_single_stage:
            raise InputError(f"{user} needs an amplifier of two stages, and its layout is single-stage")

    @model_validator(mode="after")
    def _ranges_are_ordered(self) -> Self:
        lowest_gain_db = max(self.gain_max_db - MAX_GAIN_RANGE_DB, 5)
        in_range("gain_min_db", self.gain_min_db, lowest_gain_db, self.gain_max_db)
        in_range("input_min_dbm", self.input_min_dbm, self.los_threshold_dbm, self.input_max_dbm)
        if self.band == "L" and not self.fiber.table and self.fiber.spectrum != "wideband":
            raise InputError(
                'band = "L" needs a fiber with spectrum = "wideband", or with a table of its own'
            )
        return self


def scaled_coils(
    layout: str, gain_max_db: float, voa_margin_db: float, stage1_share: float, ratios: tuple[float, float]
) -> dict[str, float]:
    """Return the keys of a design that scale the default coils to another highest gain.

    An 18 dB booster has shorter coils than a 35 dB unit. It is not that unit turned down.

    Parameters
    ----------
    layout : str
        One of `LAYOUTS`.
    gain_max_db, voa_margin_db : float
        [dB] The design's keys of these names.
    stage1_share : float
        Stage 1's share of what both coils gain.
    ratios : tuple of float
        Each coil's length, divided by the length that would keep the default design's inversion.
    """
    usual = AmplifierDesign()
    passives_db = float(usual.passives_db.sum())
    total_db = gain_max_db + voa_margin_db + passives_db
    usual_db = usual.gain_max_db + usual.voa_margin_db + passives_db
    total_m = (usual.coil1_length_m + usual.coil2_length_m) * total_db / usual_db
    coil1_ratio, coil2_ratio = ratios
    if layout == "single-stage":
        return {"coil1_length_m": round(coil1_ratio * total_m, 4)}
    stage1_db = min(max(stage1_share * total_db, 5), 35)  # what a design allows
    first_m = usual.coil1_length_m * stage1_db / usual.stage1_gain_db
    return {
        "stage1_gain_db": round(stage1_db, 4),
        "coil1_length_m": round(coil1_ratio * first_m, 4),
        "coil2_length_m": round(coil2_ratio * (total_m - first_m), 4),
    }


class ChannelPlan(Config):
    """The channels: `count` evenly spaced from `first_thz` to `last_thz`, or a list of frequencies.

    `relative_db` gives each channel's power relative to the others. By default all are equal.
    """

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
        """Return each channel's frequency [THz]."""
        if self.frequency_thz is not None:
            return np.array(self.frequency_thz)
        first_thz = self.first_thz or DEFAULT_BAND_THZ[0]
        last_thz = self.last_thz or DEFAULT_BAND_THZ[1]
        if self.count == 1:
            middle_thz = (first_thz + last_thz) / 2
            return np.array([self.first_thz or self.last_thz or middle_thz])
        return np.linspace(first_thz, last_thz, self.count or _DEFAULT_CHANNELS)

    def shares(self, dark: tuple[int, ...] = ()) -> Array:
        """Return each channel's share of the full plan's power. The `dark` ones, counted from 1, get 0."""
        relative_db = self.relative_db or np.zeros(len(self.frequencies_thz()))
        shares = from_db(relative_db)
        shares /= shares.sum()
        dark_numbers = in_range("channel", dark, 1, len(shares)).astype(int)
        shares[dark_numbers - 1] = 0
        return shares
