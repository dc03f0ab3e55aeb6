"""What a link, a cable or an amplifier must meet to pass."""

from typing import Annotated, NamedTuple, Self

from pydantic import model_validator

from fiberhil.core.config import Config, FormatVersion, at_most, within
from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.traces.fibers.sameness import SAME_LASER_NM
from fiberhil.diagnosis.traces.measure.analysis import Analysis

Loss = Annotated[float, within(0, 100)]

# ITU-T G.652.D allows cabled fiber this attenuation in the C band, and the next figure at any other wavelength.
_C_BAND_NM = (1530, 1565)
C_BAND_DB_PER_KM = 0.30
_SINGLE_MODE_DB_PER_KM = 0.40
# TIA-568 gives these for multimode fiber.
_MULTIMODE_DB_PER_KM = {850: 3.5, 1300: 1.5}
_MULTIMODE_REFLECTANCE_DB = -20.0
# A clean flat-polished connector meets this.
_SINGLE_MODE_REFLECTANCE_DB = -40.0
# A file may have this many [[wavelength]] tables, which is far more than any OTDR has lasers.
_MOST_WAVELENGTHS = 40

Reflectance = Annotated[float, within(-90, 0)]
Attenuation = Annotated[float, within(0, 20)]
ReturnLoss = Annotated[float, within(0, 90)]


class WavelengthLimits(Config):
    """The limits that differ at one wavelength, `nm`. Each that is None leaves the general limit."""

    nm: Annotated[float, within(600, 2000)]
    splice_db: Loss | None = None
    connector_db: Loss | None = None
    one_way_db: Loss | None = None
    mid_span_db: Loss | None = None
    mean_splice_db: Loss | None = None
    reflectance_db: Reflectance | None = None
    return_loss_db: ReturnLoss | None = None
    attenuation_db_per_km: Attenuation | None = None
    total_loss_db: Loss | None = None
    budget_db_per_km: Attenuation | None = None
    budget_splice_db: Loss | None = None
    budget_connector_db: Loss | None = None


class Budget(NamedTuple):
    """What each part of a link may add to its total loss."""

    db_per_km: float
    splice_db: float
    connector_db: float


def _given_or(given: float | None, default: float) -> float:
    return default if given is None else given


class Limits(Config):
    """What a link or a cable must meet to pass. `fiberhil example limits` prints a file with every key.

    A limit that is None is not applied. The exceptions are reflectance and attenuation, which then follow the standards.

    Attributes
    ----------
    splice_db, connector_db : float
        [dB] The most that a splice or a connector may lose. With both directions, they apply to the mean. The defaults
        are from TIA-568.
    one_way_db : float or None
        [dB] The most that a splice or a connector may lose in either direction alone.
    mid_span_db : float
        [dB] In a cable, the most that a fiber may lose away from every closure. The default is what IEC 60793 allows
        for a point discontinuity.
    mean_splice_db : float or None
        [dB] The highest mean loss of one fiber's splices.
    reflectance_db : float or None
        [dB] The highest reflectance of a joint.
    return_loss_db : float or None
        [dB] The lowest return loss of the whole link.
    attenuation_db_per_km : float or None
        [dB/km] The highest attenuation of a section.
    change_db : float
        [dB] The most loss that may be added since a reference. With 0, any that is found fails.
    expected_length_m : float or None
        [m] The link's length, without its leads.
    length_tolerance_percent : float
        [%] How far a distance may be off. The default allows for a group index that is 0.003 off.
    total_loss_db : float or None
        [dB] The most that the whole link may lose.
    budget_db_per_km, budget_splice_db, budget_connector_db : float or None
        What each kilometer, splice and connector adds to a budget for the total loss.
    splitters : bool or None
        Whether the link has splitters. With None, a link that looks like a PON is unfit.
    wavelength : tuple of WavelengthLimits
        Other values for some wavelengths.
    amplifier : AmplifierLimits
        The limits of an amplifier.
    """

    format_version: FormatVersion = 1
    splice_db: Loss = 0.3
    connector_db: Loss = 0.75
    one_way_db: Loss | None = None
    mid_span_db: Loss = 0.1
    mean_splice_db: Loss | None = None
    reflectance_db: Reflectance | None = None
    return_loss_db: ReturnLoss | None = None
    attenuation_db_per_km: Attenuation | None = None
    change_db: Loss = 0.0
    expected_length_m: Annotated[float, within(1, 1e6)] | None = None
    length_tolerance_percent: Annotated[float, within(0, 50)] = 0.2
    total_loss_db: Loss | None = None
    budget_db_per_km: Attenuation | None = None
    budget_splice_db: Loss | None = None
    budget_connector_db: Loss | None = None
    splitters: bool | None = None
    wavelength: Annotated[tuple[WavelengthLimits, ...], at_most(_MOST_WAVELENGTHS)] = ()
    amplifier: AmplifierLimits = AmplifierLimits()

    @model_validator(mode="after")
    def _wavelengths_differ(self) -> Self:
        listed_nm = [entry.nm for entry in self.wavelength]
        for nm in listed_nm:
            if listed_nm.count(nm) > 1:
                raise InputError(f"the limits at {nm:g} nm are given twice")
        return self

    @property
    def budget(self) -> Budget | None:
        """The loss budget, or None if no part of it is given. It needs the limits from `for_trace`.

        A part that is not given takes the limit of that part.
        """
        if (
            self.budget_db_per_km is None
            and self.budget_splice_db is None
            and self.budget_connector_db is None
        ):
            return None
        assert self.attenuation_db_per_km is not None
        return Budget(
            db_per_km=_given_or(self.budget_db_per_km, self.attenuation_db_per_km),
            splice_db=_given_or(self.budget_splice_db, self.splice_db),
            connector_db=_given_or(self.budget_connector_db, self.connector_db),
        )

    def at(self, wavelength_nm: float | None) -> Self:
        """Return the limits with the values for this wavelength [nm] in place of the general ones."""
        if not (self.wavelength and wavelength_nm):
            return self
        nearest = min(self.wavelength, key=lambda entry: abs(entry.nm - wavelength_nm))
        values = {}
        if abs(nearest.nm - wavelength_nm) <= SAME_LASER_NM:
            values = nearest.model_dump(exclude={"nm"}, exclude_none=True)
        return self.model_copy(update=values | {"wavelength": ()})

    def for_trace(self, trace: Trace) -> Self:
        """Return the limits at a trace's wavelength, with the standards' values in place of those left out."""
        limits = self.at(trace.wavelength_nm)
        reflectance_db = _SINGLE_MODE_REFLECTANCE_DB
        db_per_km = _SINGLE_MODE_DB_PER_KM
        if trace.multimode_nm:
            reflectance_db = _MULTIMODE_REFLECTANCE_DB
            db_per_km = _MULTIMODE_DB_PER_KM[trace.multimode_nm]
        elif _C_BAND_NM[0] <= (trace.wavelength_nm or 0) <= _C_BAND_NM[1]:
            db_per_km = C_BAND_DB_PER_KM
        standards = {}
        if limits.reflectance_db is None:
            standards["reflectance_db"] = reflectance_db
        if limits.attenuation_db_per_km is None:
            standards["attenuation_db_per_km"] = db_per_km
        return limits.model_copy(update=standards)

    def slack_m(self, analysis: Analysis, distance_m: float) -> float:
        """Return how far [m] from an expected distance [m] a trace may show something, given its pulse and index."""
        index_error_m = abs(distance_m) * self.length_tolerance_percent / 100
        return analysis.tolerance_m(distance_m) + index_error_m
