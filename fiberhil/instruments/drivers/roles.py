"""The roles that an instrument can have on a bench. A campaign uses instruments only through these classes."""

import binascii
import math
import numbers
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, InstrumentError, LinkError, RefusedError, SafetyError
from fiberhil.core.spectrum import Spectrum
from fiberhil.core.telemetry import NO_POWER_DBM
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array, to_db
from fiberhil.formats.sor import parse_sor
from fiberhil.instruments.drivers.base import Driver
from fiberhil.instruments.drivers.quantities import quantity

ROLES = ("otdr", "edfa", "attenuator", "switch", "power_meter", "spectrum_analyzer")
# "los" is a loss of input signal. "disabled" means that the amplifier is told to run, but is held off by its
# disable input or by an alarm other than "los".
ALARMS = ("los", "gain", "pump", "temperature", "disabled", "other")
# A trace runs on past its range: by 1.2 % in a VIAVI's files, and by 2.2 % in an Anritsu's.
_SPAN_OVER_RANGE = 1.03
# A measurement may take this many times its averaging time, and this much more, before the OTDR counts as stuck.
_AVERAGING_MARGIN = 3
_MEASUREMENT_OVERHEAD_S = 30
_STATUS_INTERVAL_S = 0.5  # between two queries of whether a measurement is over
_LASER_TOLERANCE_NM = 15  # a trace may give its laser's true wavelength in place of the nominal one
_GROUP_INDEX_TOLERANCE = 1e-4  # an OTDR may round the index to four decimals
PUMPING_MA = 10.0  # a pump that is off reads less than this, and a running one far more
_MAX_WORD = 2**32 - 1
_SCPI_OVERFLOW = 1e30  # SCPI writes infinity as ±9.9e37, and NaN as 9.91e37
_LOWEST_W = -1e-6  # in the dark, a sensor's noise and zero error stay far above this


def mw_to_dbm(power_mw: float) -> float:
    """Convert a power [mW] to dBm. No power, or a negative reading, gives −99 dBm."""
    if power_mw > 0:
        return max(float(to_db(power_mw)), NO_POWER_DBM)
    return NO_POWER_DBM


class OtdrSetup(NamedTuple):
    """The settings of one OTDR measurement."""

    wavelength_nm: int
    pulse_width_ns: int
    range_km: float
    averaging_s: int
    group_index: float = 1.4682  # assumed: standard single-mode fiber at 1550 nm


class Acquisition(NamedTuple):
    trace: Trace
    sor: bytes  # the instrument's own file


def _has_valid_checksum(sor: bytes) -> bool:
    """A SOR file ends in the CRC-16 of all that comes before."""
    checksum = binascii.crc_hqx(sor[:-2], 0xFFFF)
    return sor[-2:] == checksum.to_bytes(2, "little")


class Otdr(Driver):
    """An OTDR. Call `configure` once, and then `acquire` for each trace."""

    role = "otdr"
    ranges_km: ClassVar[tuple[float, ...]] = ()  # in rising order; empty if it takes any range
    _setup: OtdrSetup | None = None

    def range_for(self, span_km: float) -> float:
        """Return the OTDR's shortest range [km] that covers a fiber of `span_km`."""
        if not self.ranges_km:
            return round(span_km, 3)
        in_range("range_km", span_km, 0, _SPAN_OVER_RANGE * self.ranges_km[-1])
        return next(range_km for range_km in self.ranges_km if _SPAN_OVER_RANGE * range_km >= span_km)

    def check(self, setup: OtdrSetup) -> None:
        """Raise if the OTDR is known to lack one of these settings. Change nothing."""

    def _require(self, what: str, wanted: float, offered: Sequence[float]) -> None:
        if wanted not in offered:
            listed = ", ".join(f"{value:g}" for value in offered)
            raise RefusedError(f"{self.identity} has no {what} of {wanted:g}; it offers {listed}")

    def configure(self, setup: OtdrSetup) -> None:
        """Send the settings, and raise if any reads back differently."""
        self._setup = None
        self._configure(setup)
        self._setup = setup

    def acquire(self) -> Acquisition:
        """Measure, and return the trace. It must be a new one, and have the settings that were asked for."""
        setup = self._setup
        if setup is None:
            raise InputError("configure the OTDR before acquiring")
        old_sor = self._verified_file()
        self._measure(_AVERAGING_MARGIN * setup.averaging_s + _MEASUREMENT_OVERHEAD_S)
        sor = self._verified_file()
        if sor is None or sor == old_sor:
            held = "the old one" if sor else "none"
            raise InstrumentError(f"{self.identity} made no new trace; it still holds {held}")
        try:
            trace = parse_sor(sor)
        except InputError as error:
            raise InstrumentError(f"{self.identity} sent a file that cannot be read: {error}") from None
        self._confirm(
            "the trace's wavelength_nm", setup.wavelength_nm, trace.wavelength_nm or 0, _LASER_TOLERANCE_NM
        )
        self._confirm(
            "the trace's pulse_width_ns", setup.pulse_width_ns, trace.pulse_width_ns or 0, tolerance=0
        )
        self._confirm("the trace's group_index", setup.group_index, trace.group_index, _GROUP_INDEX_TOLERANCE)
        return Acquisition(trace, sor)

    def _verified_file(self) -> bytes | None:
        """Fetch the stored SOR file, if there is one, and check that it arrived intact."""

        def exchange() -> bytes | None:
            sor = self._fetch()
            if not sor or _has_valid_checksum(sor):
                return sor
            # Many instruments write a wrong checksum, so two equal copies are accepted too.
            if self._fetch() != sor:
                raise LinkError("two copies of the trace differ")
            return sor

        return self._do(exchange)

    def _wait(self, done: Callable[[], bool], limit_s: float) -> None:
        """Poll until `done`. It is asked once more after the time is up, in case this process was held up."""
        deadline_s = self._measurement_deadline_s(limit_s)
        while True:
            is_late = self._is_past(deadline_s)
            if done():
                return
            if is_late:
                raise InstrumentError(
                    f"{self.identity} did not finish its measurement within {limit_s:.0f} s"
                )
            self.clock.sleep(_STATUS_INTERVAL_S)

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.stop()

    @abstractmethod
    def stop(self) -> None:
        """End a measurement, where the instrument has a command for that."""

    @abstractmethod
    def _configure(self, setup: OtdrSetup) -> None:
        """Send the settings, and read them back."""

    @abstractmethod
    def _measure(self, limit_s: float) -> None:
        """Start a measurement, and return when it is over."""

    @abstractmethod
    def _fetch(self) -> bytes | None:
        """Return the stored SOR file, or None if there is none. This runs within an exchange."""


class ChannelPowers(NamedTuple):
    """The power of each channel at an amplifier's input and output."""

    frequency_thz: Array
    input_dbm: Array
    output_dbm: Array


class Edfa(Driver):
    """An amplifier. `features` says what this unit reports, and `abilities` what it can be told."""

    role = "edfa"
    features: tuple[str, ...] = ()
    # Any of "gain", "power", "current", "tilt", "voa" and "registers". The methods of the others raise.
    abilities: frozenset[str] = frozenset()
    # Why the unit is never sent a setting, worded to follow its name in a sentence. None if it can be driven.
    read_only: str | None = None
    pumps = 0  # how many currents `set_currents` takes
    output_limit_dbm: float | None = None  # where the unit's own controller caps its output, if known

    @classmethod
    def why_read_only(cls, options: Mapping[str, Any]) -> str | None:
        """Return what `read_only` will be with these options, without connecting."""
        return cls.read_only

    def recipe(self) -> dict[str, Any]:
        """Return any configuration of the driver that decides what its readings mean.

        The dataset records it, and a run resumes only if it is unchanged.
        """
        return {}

    @abstractmethod
    def read(self, features: Sequence[str] | None = None) -> dict[str, float]:
        """Return these features by name, or all that the unit has. Each is in the unit that its name ends in."""

    @abstractmethod
    def alarms(self) -> set[str]:
        """Return which of `ALARMS` are raised, without clearing any latch."""

    def alarms_beside(self, readings: Mapping[str, float]) -> set[str]:
        """Like `alarms`, but a driver may skip the queries that these fresh readings already answer."""
        return self.alarms()

    def channel_powers(self) -> ChannelPowers | None:
        """Return each channel's power at its input and output, if it has monitors there."""
        return None

    @abstractmethod
    def is_on(self) -> bool:
        """Return whether the pumps are running."""

    @abstractmethod
    def set_on(self, on: bool) -> None:
        """Switch the pumps, and read that back."""

    def gain_set_db(self) -> float | None:
        """Return the gain that it is told to hold, or None in another mode."""
        return None

    def output_set_dbm(self) -> float | None:
        """Return the output that it is told to hold, or None in another mode."""
        return None

    def gain_range_db(self) -> tuple[float, float] | None:
        """Return the lowest and highest gain that it can be told to hold, if that is known."""
        return None

    def trial_currents_ma(self) -> list[float]:
        """Return pump currents that the unit is sure to accept. The rehearsal tries `set_currents` with them."""
        return [0.0] * self.pumps

    def output_range_dbm(self) -> tuple[float, float] | None:
        """Return the lowest and highest output that it can be told to hold, if it can be asked."""
        return None

    def los_threshold_dbm(self) -> float | None:
        """Return the input below which it raises "los", if it can be asked."""
        return None

    def set_gain(self, gain_db: float) -> None:
        """Hold a constant gain [dB], and read the set point back."""
        raise self._cannot("hold a gain")

    def set_output(self, output_dbm: float) -> None:
        """Hold a constant total output [dBm], and read the set point back."""
        raise self._cannot("hold an output power")

    def set_currents(self, currents_ma: Sequence[float]) -> None:
        """Hold each pump at a constant current [mA], and read the set points back."""
        raise self._cannot("hold pump currents")

    def set_tilt(self, tilt_db: float) -> None:
        """Set the gain tilt [dB], and read it back."""
        raise self._cannot("set a tilt")

    def set_voa(self, loss_db: float) -> None:
        """Set the loss [dB] of the attenuator between the stages, and read it back."""
        raise self._cannot("set its VOA")

    def read_register(self, address: int) -> int:
        """Return the raw word at an address, without a sign."""
        raise self._cannot("read registers")

    def read_registers(self, address: int, count: int) -> list[int]:
        """Read neighboring words, in one exchange where the unit can."""
        return [self.read_register(address + offset) for offset in range(count)]

    def write_register(self, address: int, value: int) -> None:
        """Write a raw word, and read it back. If it is refused, the register is left as it was.

        Campaigns and `bench poke` reach this only through a register map, which knows the safe range.
        """
        if not isinstance(value, numbers.Integral) or not 0 <= value <= _MAX_WORD:
            raise InputError(
                f"the word {value} for register {address} is out of range; allowed: whole numbers from 0, "
                "with a negative one in two's complement"
            )
        before = self.read_register(address)
        if self._write_and_read_back(address, value) == value:
            return
        # The module may have truncated or clamped the word, and so hold neither the old one nor the new.
        found = self.read_register(address)
        if found != before and self._write_and_read_back(address, before) != before:
            raise SafetyError(
                f"register {address} took {found} for {value}, and does not go back to {before}"
            )
        raise RefusedError(f"register {address} reads back {found}, not {value}, so it is left at {before}")

    def _write_and_read_back(self, address: int, word: int) -> int:
        """Write a word, and return what reads back. A mismatch may be noise, so it is tried twice."""
        for _ in range(2):
            self._write_register(address, word)
            found = self.read_register(address)
            if found == word:
                break
        return found

    def _write_register(self, address: int, word: int) -> None:
        """Send the command that writes a word, through `_do`."""
        raise self._cannot("write registers")

    def _cannot(self, what: str) -> RefusedError:
        return RefusedError(f"{self.identity} cannot {what}")


class Attenuator(Driver):
    """A variable optical attenuator with a shutter. It sets the amplifier's input power."""

    role = "attenuator"
    max_attenuation_db = 60.0
    wavelength_range_nm = (0.0, math.inf)

    def wavelength_nm(self) -> float | None:
        """Return the wavelength that it is set for, or None if it has no such setting."""
        return None

    def set_wavelength(self, wavelength_nm: float) -> None:
        """Calibrate the attenuation for this wavelength, if it has such a setting."""

    @abstractmethod
    def attenuation_db(self) -> float:
        """Return the filter's own attenuation, without any display offset."""

    @abstractmethod
    def set_attenuation(self, attenuation_db: float) -> None:
        """Set the filter's attenuation [dB], and read it back."""

    @abstractmethod
    def is_open(self) -> bool:
        """Return whether the shutter lets light pass."""

    @abstractmethod
    def set_open(self, passes_light: bool) -> None:
        """Open or close the shutter, and read that back."""

    def snapshot(self) -> dict[str, Any]:
        return {"attenuation_db": self.attenuation_db(), "open": self.is_open()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.set_attenuation(snapshot["attenuation_db"])
        self.set_open(snapshot["open"])


class Switch(Driver):
    """An optical switch that connects one common port to one of its `ports`."""

    role = "switch"
    ports = 0

    @abstractmethod
    def port(self) -> int:
        """Return the selected port, counted from 1, or 0 if none is selected."""

    @abstractmethod
    def select(self, port: int) -> None:
        """Move to a port, and read that back."""

    def snapshot(self) -> dict[str, Any]:
        return {"port": self.port()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.select(snapshot["port"])


class PowerMeter(Driver):
    """An optical power meter, which watches the amplifier's output."""

    role = "power_meter"
    wavelength_range_nm = (0.0, math.inf)

    @abstractmethod
    def power_dbm(self) -> float:
        """Measure the power, and return it in dBm whatever the front panel shows."""

    def _read_power_dbm(self, measure: Callable[[], str], set_unit: str) -> float:
        """Run the exchange `measure`, and convert its reply. A bare number is in `set_unit`, "W" or "dBm"."""
        reading = self._do(lambda: quantity(measure()))
        if reading.value > _SCPI_OVERFLOW:
            raise InstrumentError(f"{self.identity} is over its range")
        is_underflow = reading.value < -_SCPI_OVERFLOW
        if is_underflow or (reading.value < 0 and reading.in_unit("W", set_unit) < _LOWEST_W):
            raise InstrumentError(
                f"{self.identity} answers {reading.value:g}, which is no power; set it to W, and zero it in the dark"
            )
        return reading.in_unit("dBm", set_unit)

    @abstractmethod
    def wavelength_nm(self) -> float:
        """Return the wavelength that it is calibrated for."""

    @abstractmethod
    def set_wavelength(self, wavelength_nm: float) -> None:
        """Calibrate it for this wavelength, and read that back."""

    def snapshot(self) -> dict[str, Any]:
        return {"wavelength_nm": self.wavelength_nm()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.set_wavelength(snapshot["wavelength_nm"])


class AnalyzerSetup(NamedTuple):
    """The settings of one sweep. `points` is the number of samples in it."""

    start_nm: float
    stop_nm: float
    resolution_nm: float
    points: int


class SpectrumAnalyzer(Driver):
    """An optical spectrum analyzer. Call `configure` once, and then `sweep` for each spectrum."""

    role = "spectrum_analyzer"
    resolutions_nm: ClassVar[tuple[float, ...]]
    max_points: ClassVar[int]

    @abstractmethod
    def configure(self, setup: AnalyzerSetup) -> None:
        """Send the settings, and raise if any reads back differently."""

    @abstractmethod
    def sweep(self, meanwhile: Callable[[], None] = lambda: None) -> Spectrum:
        """Take a new trace. `meanwhile` is called about every second while it waits."""
