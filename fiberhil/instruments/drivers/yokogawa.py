"""The driver of the Yokogawa AQ6370 optical spectrum analyzer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fiberhil.core.errors import InstrumentError, LinkError, RefusedError
from fiberhil.core.spectrum import Spectrum
from fiberhil.core.units import Array
from fiberhil.instruments.drivers.base import Identity, ScpiDriver, identity_from, matching, number
from fiberhil.instruments.drivers.quantities import reading_in
from fiberhil.instruments.drivers.roles import AnalyzerSetup, SpectrumAnalyzer

# The commands of the settings that a campaign changes. They are also the keys of a snapshot.
_START = ":SENS:WAV:STAR"
_STOP = ":SENS:WAV:STOP"
_RESOLUTION = ":SENS:BAND:RES"
_AUTO_POINTS = ":SENS:SWE:POIN:AUTO"
_POINTS = ":SENS:SWE:POIN"
_SWEEP_MODE = ":INIT:SMOD"
_MEDIUM = ":SENS:CORR:RVEL:MED"
_SENSITIVITY = ":SENS:SENS"
_TRACE_MODE = ":TRAC:ATTR:TRA"
_DATA_FORMAT = ":FORM:DATA"

# These settings are sent by name, and read back as the name's index here.
_CHOICES = {
    _MEDIUM: ("AIR", "VAC"),
    _SENSITIVITY: ("NHLD", "NAUT", "MID", "HIGH1", "HIGH2", "HIGH3", "NORM"),
    _TRACE_MODE: ("WRITE", "FIX", "MAX", "MIN", "RAVG", "CALC"),
}
_VACUUM = _CHOICES[_MEDIUM].index("VAC")  # in air, every channel would read 52 GHz off
_MID_SENSITIVITY = _CHOICES[_SENSITIVITY].index("MID")
_WRITE_TRACE = _CHOICES[_TRACE_MODE].index("WRITE")
_SINGLE_SWEEP = 1
_SWEEP_IS_DONE = 1  # a bit of the operation condition register

_TOLERANCE_M = 2e-12  # the analyzer may round a wavelength to whole picometers
_SWEEP_LIMIT_S = 300.0
_BYTES_A_SAMPLE = 8  # in the data format REAL,64
# The query of each setting that would alter the trace unless it is 0, and what the user should then do.
_PANEL_SETTINGS = {
    ":DISP:TRAC:Y1:SCAL:UNIT?": "does not show dBm; set its level scale to that",
    ":SENS:CORR:LEV:SHIF?": "shifts its levels; set the shift to 0 dB, and use the losses under [light]",
    ":SENS:CORR:WAV:SHIF?": "shifts its wavelengths; set the shift to 0 nm",
}


class YokogawaAq6370(ScpiDriver, SpectrumAnalyzer, name="yokogawa-aq6370"):
    """Yokogawa AQ6370 optical spectrum analyzer. On TCP its port is 10001. A sweep replaces its trace A."""

    timeout_s = 40.0  # it zeroes itself for about 30 s every ten minutes
    resolutions_nm = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)
    max_points = 50_001
    _setup: AnalyzerSetup | None = None

    def _get_in_step(self) -> None:
        self._is_logged_in = not self.connection.is_socket  # a reset reopens a socket, which needs a login
        super()._get_in_step()

    def _identify(self) -> Identity:
        if not self._is_logged_in:
            matching(r"AUTHENTICATE CRAM-MD5\.", self._query('OPEN "anonymous"'))
            matching("ready", self._query("fiberhil"))  # this user may give any password
            self._is_logged_in = True
        return identity_from(self._query("*IDN?"), "AQ637")

    def _errors(self) -> list[str]:
        """The analyzer keeps only its last error, and may give the number without any text."""
        reply = self._query(":SYST:ERR?")
        code = int(matching(r"([-+]?\d+)(?:\s*,[ -~]*)?", reply)[1])
        return [reply] if code else []

    def _choose(self, command: str, index: int) -> None:
        """Set one of `_CHOICES`. A newer model may have more choices, and those are sent by their index.

        Only the read-back counts, since an AQ6370E queues an error when it sets a trace to FIX.
        """
        names = _CHOICES[command]
        argument = names[index] if index < len(names) else index

        def exchange() -> None:
            self._write(f"{command} {argument}")
            errors = self._errors()
            what = command
            if errors:
                what += f", with the error {errors[-1]},"
            self._confirm(what, index, number(self._query(f"{command}?")), tolerance=0)

        self._do(exchange)

    def _set_length(self, command: str, length_m: float) -> None:
        self._set(command, length_m, _TOLERANCE_M, "m")

    def _length_m(self, command: str) -> float:
        return self._ask(f"{command}?", reading_in("m"))

    def _abort(self) -> None:
        self._do(lambda: self._command(":ABOR"))

    def _set_span(self, start_m: float, stop_m: float) -> None:
        """A start beyond the present stop would push the stop along, so in that case the stop is set first."""
        if start_m >= self._length_m(_STOP):
            self._set_length(_STOP, stop_m)
            self._set_length(_START, start_m)
        else:
            self._set_length(_START, start_m)
            self._set_length(_STOP, stop_m)

    def configure(self, setup: AnalyzerSetup) -> None:
        self._setup = None
        self._do(lambda: self._write("*CLS"))
        self._abort()
        self._choose(_MEDIUM, _VACUUM)
        self._set_span(setup.start_nm / 1e9, setup.stop_nm / 1e9)
        self._set_length(_RESOLUTION, setup.resolution_nm / 1e9)
        self._set(_AUTO_POINTS, 0, tolerance=0)
        self._set(_POINTS, setup.points, tolerance=0)
        self._choose(_SENSITIVITY, _MID_SENSITIVITY)
        self._set(_SWEEP_MODE, _SINGLE_SWEEP, tolerance=0)
        self._choose(_TRACE_MODE, _WRITE_TRACE)
        self._setup = setup

    def check_settings(self) -> None:
        for query, problem in _PANEL_SETTINGS.items():
            if self._ask(query, number):
                raise RefusedError(f"{self.identity} {problem}")

    def sweep(self, meanwhile: Callable[[], None] = lambda: None) -> Spectrum:
        setup = self._setup
        if setup is None:
            raise InstrumentError("configure the analyzer before a sweep")
        # Somebody may have touched the front panel since it was configured.
        self.check_settings()
        medium = self._ask(f"{_MEDIUM}?", number)
        self._confirm(f"{_MEDIUM}, which is 1 for vacuum,", _VACUUM, medium, tolerance=0)
        self._confirm(_RESOLUTION, setup.resolution_nm / 1e9, self._length_m(_RESOLUTION), _TOLERANCE_M)

        self._do(self._start_sweep)
        self._wait_for_sweep(meanwhile)

        wavelength_m = self._do(lambda: self._read_axis("X", setup.points))
        level_dbm = self._do(lambda: self._read_axis("Y", setup.points))
        self._confirm("the trace's wavelength", setup.start_nm / 1e9, wavelength_m[0], _TOLERANCE_M)
        self._confirm("the trace's wavelength", setup.stop_nm / 1e9, wavelength_m[-1], _TOLERANCE_M)
        return Spectrum(1e9 * wavelength_m, level_dbm, setup.resolution_nm)

    def _start_sweep(self) -> None:
        self._write("*CLS")
        self._command(":INIT")

    def _wait_for_sweep(self, meanwhile: Callable[[], None]) -> None:
        deadline_s = self._measurement_deadline_s(_SWEEP_LIMIT_S)
        # The condition register can be read again after a lost reply. Reading the event register clears it.
        while not int(self._ask(":STAT:OPER:COND?", number)) & _SWEEP_IS_DONE:
            if self._is_past(deadline_s):
                raise InstrumentError(f"{self.identity} did not finish its sweep within {_SWEEP_LIMIT_S:g} s")
            meanwhile()
            self.clock.sleep(1)

    def _read_axis(self, axis: str, points: int) -> Array:
        """Read the trace's wavelengths, "X", or its levels, "Y". A block has no checksum, so it is read twice."""
        self._write(f"{_DATA_FORMAT} REAL,64")
        first_copy = self._read_trace_block(axis)
        second_copy = self._read_trace_block(axis)
        if first_copy != second_copy or len(first_copy) != _BYTES_A_SAMPLE * points:
            raise LinkError(f"the trace does not come whole, with {points} points")
        return np.frombuffer(first_copy, "<f8")

    def _read_trace_block(self, axis: str) -> bytes:
        self._write(f":TRAC:{axis}? TRA")
        return self.connection.read_block()

    def _data_format(self) -> str:
        return self._ask(f"{_DATA_FORMAT}?", lambda reply: matching(r"ASCII|REAL,(32|64)", reply)[0])

    def snapshot(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for command in (_START, _STOP, _RESOLUTION):
            settings[command] = self._length_m(command)
        for command in (_AUTO_POINTS, _POINTS, _SWEEP_MODE, _MEDIUM, _SENSITIVITY, _TRACE_MODE):
            settings[command] = self._ask(f"{command}?", number)
        settings[_DATA_FORMAT] = self._data_format()
        return settings

    def _set_data_format(self, data_format: str) -> None:
        self._do(lambda: self._command(f"{_DATA_FORMAT} {data_format}"))
        if self._data_format() != data_format:
            raise RefusedError(f"{_DATA_FORMAT} does not read back {data_format}")

    def _restore_medium(self, snapshot: dict[str, Any]) -> None:
        if _MEDIUM in snapshot:  # release 0.1.0 neither changed nor recorded it
            self._choose(_MEDIUM, int(snapshot[_MEDIUM]))

    def restore(self, snapshot: dict[str, Any]) -> None:
        """A setting that is refused does not keep the others from being put back."""
        steps: list[Callable[[], None]] = [
            self._abort,
            lambda: self._restore_medium(snapshot),
            lambda: self._set_span(snapshot[_START], snapshot[_STOP]),
            lambda: self._set_length(_RESOLUTION, snapshot[_RESOLUTION]),
            lambda: self._set(_POINTS, snapshot[_POINTS], tolerance=0),
            lambda: self._set(_AUTO_POINTS, snapshot[_AUTO_POINTS], tolerance=0),
            lambda: self._set(_SWEEP_MODE, snapshot[_SWEEP_MODE], tolerance=0),
            lambda: self._choose(_SENSITIVITY, int(snapshot[_SENSITIVITY])),
            lambda: self._choose(_TRACE_MODE, int(snapshot[_TRACE_MODE])),
            lambda: self._set_data_format(snapshot[_DATA_FORMAT]),
        ]
        refusals = []
        for step in steps:
            try:
                step()
            except RefusedError as error:
                refusals.append(str(error))
        if refusals:
            raise RefusedError("; ".join(refusals))
