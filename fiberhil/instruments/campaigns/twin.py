"""The campaign that measures an amplifier's spectra, for its twin."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import FilePath, within
from fiberhil.core.errors import InputError, InstrumentError, about
from fiberhil.core.spectrum import Spectrum
from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch, Description
from fiberhil.formats.spectrum_csv import read_spectrum
from fiberhil.instruments.campaigns.active_station import ActiveStation
from fiberhil.instruments.campaigns.amplifier_base import (
    FREE_KEYS_BUT_WINDOW,
    ActiveCampaign,
    Count,
    Gain,
    InputPower,
    OutputPower,
)
from fiberhil.instruments.campaigns.base import NOT_EMPTY, STEPS, Durations, Entry, Station
from fiberhil.instruments.campaigns.passive_station import Poll
from fiberhil.instruments.campaigns.points import Point, Setting
from fiberhil.instruments.drivers.roles import AnalyzerSetup, Attenuator, Edfa, SpectrumAnalyzer, Switch
from fiberhil.instruments.guard import guarded
from fiberhil.instruments.rig import Rig

_MAX_POINTS = 2000  # far fewer than other campaigns may have, since each holds two spectra
_SAMPLES_PER_RESOLUTION = 5  # as the analyzer's own automatic setting has
_MIN_SAMPLES = 101  # the fewest that the analyzer takes
_SWEEP_S = 10.0  # assumed, for the time estimate
# If a spectrum's total is further than this from the known power, it is of another port, or a loss is not stated.
_WIRING_TOLERANCE_DB = 2.0
_SAME_SETUP_NM = 1e-3  # a spectrum's file rounds its wavelengths
# No filter's shape puts its noise bandwidth outside these multiples of its 3 dB width.
_NARROWEST_BANDWIDTH = 0.7
_WIDEST_BANDWIDTH = 1.6

Wavelength = Annotated[float, within(1400, 1700)]
Tilt = Annotated[float, within(-3, 3)]


class InputSpectrum(NamedTuple):
    """The spectrum at the amplifier's input, taken once by hand, and the total input at that time."""

    spectrum: Spectrum
    input_dbm: float


class TwinCampaign(ActiveCampaign):
    """Every gain, tilt and input on a healthy unit, with the spectrum at its input and output. Each point is a run."""

    roles: ClassVar[tuple[str, ...]] = (*ActiveCampaign.roles, "switch", "spectrum_analyzer")
    free_keys: ClassVar[tuple[str, ...]] = (*FREE_KEYS_BUT_WINDOW, "noise_bandwidth_nm")

    campaign: str = "twin"
    gain_db: Annotated[tuple[Gain, ...], NOT_EMPTY, STEPS]
    tilt_db: Annotated[tuple[Tilt, ...], NOT_EMPTY, STEPS] = (0.0,)
    input_dbm: Annotated[tuple[InputPower, ...], NOT_EMPTY, STEPS]
    highest_output_dbm: OutputPower = 19.0  # a gain and an input that would give more are left out
    start_nm: Wavelength = 1525.0  # the default span is the C band, with 5 nm to spare at each end
    stop_nm: Wavelength = 1570.0
    resolution_nm: Annotated[float, within(0.02, 0.2)] = 0.1  # a coarser one hides the noise between channels
    # That of the analyzer's filter at this resolution. By default `fit` measures it, on unmodulated channels.
    noise_bandwidth_nm: Annotated[float, within(0.01, 0.4)] | None = None
    input_spectrum: FilePath | None = None
    window: Count = 5
    reference_every: Annotated[int, within(0, 0)] = 0
    reference_polls: Annotated[int, within(0, 0)] = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.noise_bandwidth_nm:
            narrowest_nm = _NARROWEST_BANDWIDTH * self.resolution_nm
            widest_nm = _WIDEST_BANDWIDTH * self.resolution_nm
            in_range("noise_bandwidth_nm", self.noise_bandwidth_nm, narrowest_nm, widest_nm)
        in_range("stop_nm", self.stop_nm, self.start_nm + 1, 1700)
        point_count = self.repeats * len(self.gain_db) * len(self.tilt_db) * len(self.input_dbm)
        in_range("the number of points", point_count, 1, _MAX_POINTS)
        lowest_output_dbm = min(self.gain_db) + min(self.input_dbm)
        in_range("highest_output_dbm", self.highest_output_dbm, lowest_output_dbm, 40)
        return self

    @property
    def setup(self) -> AnalyzerSetup:
        samples = round(_SAMPLES_PER_RESOLUTION * (self.stop_nm - self.start_nm) / self.resolution_nm) + 1
        return AnalyzerSetup(self.start_nm, self.stop_nm, self.resolution_nm, max(samples, _MIN_SAMPLES))

    @property
    def settings(self) -> list[Setting]:
        """The setting of each point, in the order of measuring."""
        settings = []
        for input_dbm, gain_db, tilt_db in itertools.product(self.input_dbm, self.gain_db, self.tilt_db):
            if gain_db + input_dbm <= self.highest_output_dbm:
                settings.append(Setting("gain", gain_db, input_dbm, tilt_db))
        return settings * self.repeats

    def wanted_faults(self) -> Sequence[str]:
        return ["normal"]

    def run_count(self) -> int:
        return len(self.settings)

    def plan(self, faults: Sequence[str]) -> Iterator[Point]:
        for run, setting in enumerate(self.settings):
            yield Point(run, series=run, setting=setting, faults={}, polls=self.window)

    def station(self, rig: Rig, allow_register_writes: bool) -> Station:
        return TwinStation(self.updated(emulation="commands"), rig)

    def batches(self, entries: Callable[[], Iterable[Entry]]) -> Iterator[Batch]:
        yield from super().batches(entries)
        wavelength_nm = np.linspace(self.start_nm, self.stop_nm, self.setup.points)
        for entry in entries():
            row = {
                "point": entry["point"],
                "gain_db": entry["setting"]["set_point"],
                "tilt_db": entry["setting"]["tilt_db"],
                "resolution_nm": self.resolution_nm,
                "wavelength_nm": wavelength_nm,
                "input_level_dbm": np.array(entry["input_level_dbm"], np.float32),
                "output_level_dbm": np.array(entry["output_level_dbm"], np.float32),
            }
            if self.noise_bandwidth_nm:
                row["noise_bandwidth_nm"] = self.noise_bandwidth_nm
            yield {f"spectra/{name}": np.array([value]) for name, value in row.items()}


def _checked_analyzer(campaign: TwinCampaign, rig: Rig, highest_dbm: float) -> SpectrumAnalyzer:
    """Return the analyzer, having checked that it has the campaign's settings and can take this much light."""
    analyzer = rig.need(SpectrumAnalyzer, "a twin campaign")
    if campaign.resolution_nm not in analyzer.resolutions_nm:
        offered = ", ".join(f"{resolution_nm:g}" for resolution_nm in analyzer.resolutions_nm)
        raise InputError(
            f"resolution_nm = {campaign.resolution_nm:g} is not one of {analyzer.identity}: {offered}"
        )
    analyzer.check_settings()
    in_range("the number of samples in a sweep", campaign.setup.points, 1, analyzer.max_points)
    limit_dbm = rig.bench.limits.max_analyzer_dbm
    if highest_dbm > limit_dbm:
        raise InputError(
            f"the analyzer would get {highest_dbm:.1f} dBm, over max_analyzer_dbm = {limit_dbm:g}"
        )
    return analyzer


def input_by_hand(campaign: TwinCampaign, rig: Rig) -> InputSpectrum:
    """Take the input spectrum, with the amplifier's input cord plugged into the analyzer.

    It is taken at the campaign's highest input, where the analyzer's own noise matters least.
    """
    light = rig.bench.light
    input_dbm = max(campaign.input_dbm)
    attenuator = rig.need(Attenuator, "setting the input power")
    analyzer = _checked_analyzer(campaign, rig, input_dbm)
    edfa = rig.get(Edfa)
    if light.source_dbm is None:
        raise InputError("the bench file must give light.source_dbm")
    if edfa and edfa.read_only:
        raise InputError(f"{edfa.identity} {edfa.read_only}")
    lowest_dbm = light.source_dbm - attenuator.max_attenuation_db
    highest_dbm = min(light.source_dbm, rig.bench.limits.max_input_dbm)
    in_range("input_dbm", input_dbm, lowest_dbm, highest_dbm)

    with guarded(rig, changes_instruments=True):
        if edfa:  # in case it is still in the path
            edfa.set_on(False)
        attenuator.set_wavelength(light.wavelength_nm)
        attenuator.set_attenuation(light.source_dbm - input_dbm)
        attenuator.set_open(True)
        analyzer.configure(campaign.setup)
        spectrum = analyzer.sweep()

    total_dbm = spectrum.total_dbm + light.analyzer_input_loss_db
    if abs(total_dbm - input_dbm) > _WIRING_TOLERANCE_DB:
        raise InputError(
            f"the analyzer sees {total_dbm:.1f} dBm, not {input_dbm:g}; plug the amplifier's input cord into it, "
            "and check source_dbm and analyzer_input_loss_db"
        )
    at_amplifier = spectrum._replace(level_dbm=spectrum.level_dbm + light.analyzer_input_loss_db)
    return InputSpectrum(at_amplifier, input_dbm)


def _read_input_spectrum(path: Path, setup: AnalyzerSetup) -> InputSpectrum:
    """Read what `bench spectrum` wrote, and check that it was taken with the same analyzer settings."""
    spectrum, input_dbm = read_spectrum(path)
    stored_setup = AnalyzerSetup(
        start_nm=spectrum.wavelength_nm[0],
        stop_nm=spectrum.wavelength_nm[-1],
        resolution_nm=spectrum.resolution_nm,
        points=len(spectrum.level_dbm),
    )
    with about(path):
        if not np.allclose(stored_setup, setup, rtol=0, atol=_SAME_SETUP_NM):
            raise InputError(
                "it was taken with another start_nm, stop_nm or resolution_nm than this campaign's"
            )
    return InputSpectrum(spectrum, input_dbm)


class TwinStation(ActiveStation):
    """Takes the input and output spectra after each point's polls. The limits are watched during the sweeps too."""

    campaign: TwinCampaign

    def __init__(self, campaign: TwinCampaign, rig: Rig) -> None:
        super().__init__(campaign, rig, allow_register_writes=False)
        light = rig.bench.light
        highest_output_dbm = max(setting.set_point + setting.input_dbm for setting in campaign.settings)
        self.analyzer = _checked_analyzer(campaign, rig, highest_output_dbm - light.analyzer_output_loss_db)

        self.stored_input: InputSpectrum | None = None
        if campaign.input_spectrum:
            self.stored_input = _read_input_spectrum(campaign.input_spectrum, campaign.setup)
        elif not (light.analyzer_input_port and light.analyzer_output_port):
            raise InputError(
                "the bench file must give light.analyzer_input_port and light.analyzer_output_port, "
                "or the campaign an input_spectrum from `fiberhil bench spectrum`"
            )

        self.switch: Switch | None = None
        if light.analyzer_output_port:
            self.switch = rig.need(Switch, "an analyzer's port")
            ports = [port for port in (light.analyzer_output_port, light.analyzer_input_port) if port]
            in_range("the analyzer's ports", ports, 1, self.switch.ports)

    def describe(self, origin: str, recipe: dict[str, Any]) -> Description:
        if self.stored_input:  # so that a resumed run notices if the file has changed
            digest = hashlib.sha256(self.stored_input.spectrum.level_dbm.tobytes()).hexdigest()
            recipe = recipe | {"input_spectrum_sha256": digest}
        return super().describe(origin, recipe)

    def durations_s(self) -> Durations:
        durations = super().durations_s()
        sweeps_per_point = 1 if self.stored_input else 2
        sweeping_s = len(self.points) * sweeps_per_point * _SWEEP_S
        return durations._replace(waiting_s=durations.waiting_s + sweeping_s)

    def begin(self) -> None:
        self.edfa.set_on(False)
        self.analyzer.configure(self.campaign.setup)
        super().begin()

    def rehearse(self) -> None:
        """Also take the input spectrum. It needs no pumps, and tests the switch, the analyzer and their wiring."""
        super().rehearse()
        self._select(self.rig.bench.light.analyzer_output_port)
        if self.stored_input:
            self.analyzer.sweep()
            return
        strongest = max(self.campaign.settings, key=lambda setting: setting.input_dbm)
        self._set_healthy_input(strongest)
        self.attenuator.set_open(True)
        self._input_levels_dbm(strongest)

    def take(self, point: Point) -> Entry:
        entry = super().take(point)
        input_levels_dbm = self._input_levels_dbm(point.setting)
        output_levels_dbm = self._output_levels_dbm(self._last_poll(entry))
        entry["input_level_dbm"] = input_levels_dbm.round(3).tolist()
        entry["output_level_dbm"] = output_levels_dbm.round(3).tolist()
        return entry

    def _input_levels_dbm(self, setting: Setting) -> Array:
        if self.stored_input:  # the attenuator shifts the whole spectrum alike
            return self.stored_input.spectrum.level_dbm + setting.input_dbm - self.stored_input.input_dbm
        light = self.rig.bench.light
        self._select(light.analyzer_input_port)
        return self._sweep("input", light.analyzer_input_loss_db, expected_dbm=setting.input_dbm)

    def _output_levels_dbm(self, poll: Poll) -> Array:
        light = self.rig.bench.light
        self._select(light.analyzer_output_port)
        output_dbm = poll.values.get("pd4_dbm", poll.meter_dbm)
        return self._sweep("output", light.analyzer_output_loss_db, expected_dbm=output_dbm)

    def _select(self, port: int | None) -> None:
        if self.switch and port:
            self.switch.select(port)

    def _sweep(self, side: str, loss_db: float, expected_dbm: float) -> Array:
        """Return the levels at the amplifier's "input" or "output", having checked their total."""
        spectrum = self.analyzer.sweep(lambda: self._watch(faults={}))
        total_dbm = spectrum.total_dbm + loss_db
        if abs(total_dbm - expected_dbm) > _WIRING_TOLERANCE_DB:
            raise InstrumentError(
                f"the analyzer sees {total_dbm:.1f} dBm at the {side}, not {expected_dbm:.1f}; "
                f"check the wiring, light.analyzer_{side}_port and light.analyzer_{side}_loss_db, "
                "and that start_nm to stop_nm holds every channel"
            )
        return spectrum.level_dbm + loss_db
