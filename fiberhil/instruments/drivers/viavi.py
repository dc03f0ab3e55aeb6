"""The driver of VIAVI's MTS 4000 and SmartOTDR."""

import functools
from contextlib import suppress
from typing import NamedTuple

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InstrumentError, RefusedError
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import Identity, identity_from, matching, number
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.roles import Otdr, OtdrSetup

PLATFORM_PORT = "8000"
PULSES_NS = (2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000, 2000, 3000, 10_000, 20_000)
_PACE_S = 0.4  # the pause after each setting
_START_S = 10.0  # the longest that a measurement may take to start or to stop
_READ_BACK_TOLERANCE = 1e-5  # the group index is sent with five decimals
_SLOTS = [f"{side},slic{slot}" for side in ("pwrside", "oppside") for slot in range(1, 5)]


def pulse_name(pulse_ns: int) -> str:
    """Return the OTDR's name for a pulse width, such as P100NS or P1US."""
    if pulse_ns % 1000:
        return f"P{pulse_ns:d}NS"
    return f"P{pulse_ns // 1000:d}US"


class _Setting(NamedTuple):
    """A command, and the query that reads it back with its `expected` answer, if there is one."""

    command: str
    query: str | None = None
    expected: str | float = ""


def _simple_setting(header: str, value: str | float) -> _Setting:
    """Return a setting whose query is its header with a question mark."""
    return _Setting(f"{header} {value}", f"{header}?", value)


class ViaviMts4000(Otdr, name="viavi-mts4000"):
    """VIAVI MTS/T-BERD 4000 V2 or SmartOTDR, on its OTDR port (usually 8002) or its platform port 8000.

    Each model gets only the commands that a client for that model sends, and one query at a time.
    """

    command_end = "\r\n"
    timeout_s = 10.0
    # A client shows those from 10 to 160 km, and the others are assumed. The range is read back.
    ranges_km = (0.1, 0.5, 1, 2, 5, 10, 20, 40, 80, 160, 260)

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        self._platform: Connection | None = None
        super().__init__(connection, clock)

    @property
    def _is_smart_otdr(self) -> bool:
        return "smart" in self.identity.model.lower()

    def _get_in_step(self) -> None:
        """On the platform port, first ask the platform where its OTDR function listens.

        The platform's connection is kept, and is asked again whenever the OTDR's is reset.
        """
        if self._platform is None and self._is_on_platform_port():
            self._platform = self.connection.another()
        if self._platform:
            self._point_to_function_port(self._platform)
        super()._get_in_step()

    def _is_on_platform_port(self) -> bool:
        return self.connection.is_socket and self.connection.address.split("::")[-2] == PLATFORM_PORT

    def _point_to_function_port(self, platform: Connection) -> None:
        otdr_connection = self.connection
        *host, _, resource_class = otdr_connection.address.split("::")
        self.connection = platform  # so that `_write` and `_query` reach the platform
        try:
            platform.reset()
            otdr_connection.address = "::".join([*host, self._function_port(), resource_class])
        finally:
            self.connection = otdr_connection

    def close(self) -> None:
        super().close()
        if self._platform:
            self._platform.close()

    def _identify(self) -> Identity:
        self._write("*REM")
        return identity_from(self._query("*IDN?"), "VIAVI|JDSU")

    def _function_port(self) -> str:
        """Find the slot with an OTDR module, switch its function on, and return its TCP port."""
        self._write("*REM")
        for slot in _SLOTS:
            self._write(f"MOD:FUNC:LIST?{slot}")
            if '"OTDR"' not in self.connection.read_line_if_any():
                self._query("*IDN?")  # silence means an empty slot only if the platform still answers
                continue
            if self._query(f'MOD:FUNC:SELECT? {slot},"OTDR"') != "ON":
                self._write(f'MOD:FUNC:SELECT {slot},"OTDR",ON')
                self.clock.sleep(_PACE_S)
            reply = self._query(f'MOD:FUNC:PORT? {slot},"OTDR"')
            return matching(r"\d{1,5}", reply)[0]
        raise RefusedError("no slot holds an OTDR module")

    def _command(self, command: str) -> None:
        """Send a setting, and check the event status register for an error."""

        def exchange() -> None:
            self._write(command)
            self.clock.sleep(_PACE_S)
            if number(self._query("*ESR?")):
                reason = self._query("STATus:ERR?")
                raise RefusedError(f"{command} was refused: {reason}")

        self._do(exchange)

    def check(self, setup: OtdrSetup) -> None:
        self._require("pulse_width_ns", setup.pulse_width_ns, PULSES_NS)
        in_range("group_index", setup.group_index, 1.3, 1.7)
        if not self._is_smart_otdr:
            self._require("wavelength_nm", setup.wavelength_nm, self._wavelengths_nm())

    def _wavelengths_nm(self) -> list[int]:
        laser_count = int(self._ask("OTDSetup:LSET:NB?", number))
        wavelengths_nm = []
        for laser in range(1, laser_count + 1):
            name = self._ask(
                f"OTDSetup:LSET:NAME? {laser}", lambda reply: matching(r"L(?P<nm>\d+)\w*", reply)
            )
            wavelengths_nm.append(int(name["nm"]))
        return wavelengths_nm

    def _settings(self, setup: OtdrSetup) -> list[_Setting]:
        """Return the settings in the order of sending. The range limits the pulse width, so it comes first."""
        laser = f"L{setup.wavelength_nm:d}"
        pulse = pulse_name(setup.pulse_width_ns)
        index = setup.group_index
        manual_mode = _simple_setting("OTDSetup:ACQuisition", "MAN")
        wavelength = _simple_setting("OTDSetup:LASer", laser)
        distance_range = _Setting(f"OTDSetup:KMRange {setup.range_km:g}", "OTDSetup:KMRange?", setup.range_km)
        averaging = _simple_setting("OTDSetup:MAXTime", setup.averaging_s)
        if self._is_smart_otdr:
            return [
                manual_mode,
                wavelength,
                distance_range,
                _simple_setting("OTDSetup:PULSe", pulse),
                averaging,
                _Setting(f"OTDSetup:UIOR U1,{laser},{index:.5f}"),  # the index is checked in the trace
                _Setting("OTDSetup:PSC USER"),
            ]
        return [
            _simple_setting("STATus:TABCurrent", "SM_Otdr"),
            manual_mode,
            wavelength,
            _simple_setting("OTDSetup:RAUto", "NO"),
            distance_range,
            _Setting(f"OTDSetup:LPULse {laser},{pulse}", "OTDSetup:PULSe?", pulse),
            averaging,
            _Setting(f"OTDSetup:N {laser},{index:.5f}", f"OTDSetup:N? {laser}", index),
        ]

    def _configure(self, setup: OtdrSetup) -> None:
        self.stop()
        try:
            self._send(setup)
        except RefusedError:  # settings adjust each other, so an earlier one may hold only the second time
            self._send(setup)
        if not self._is_smart_otdr:
            with suppress(RefusedError):  # not every module has a short acquisition
                self._command("OTDSetup:SACQuisition NO")

    def _send(self, setup: OtdrSetup) -> None:
        """Send every setting, and only then read them back, since a later one can change an earlier one."""
        settings = self._settings(setup)
        self._command("*CLS")
        for setting in settings:
            self._command(setting.command)
        for setting in settings:
            if setting.query:
                self._do(functools.partial(self._read_back, setting.query, setting.expected))

    def _read_back(self, query: str, expected: str | float) -> None:
        reply = self._query(query)
        if not isinstance(expected, str):
            self._confirm(query, expected, number(reply), _READ_BACK_TOLERANCE)
            return
        text = matching(r"[ -~]+", reply)[0]
        if not text.upper().startswith(expected.upper()):
            raise RefusedError(f"{query} reads back {reply}, not {expected}")

    def _status(self) -> str:
        return matching("IN_PROGRESS|STOPPED|READ ONLY", self._query("STATus:ACQ?"))[0].upper()

    def _date(self) -> str:
        """Return the date of the stored result, or "" if there is none. The query may then get no reply."""
        self._status()  # this consumes any line end that a block has left behind
        self._write("OTDResult:DATE?")
        if date := self.connection.read_line_if_any():
            return matching(r"[ -~]+", date)[0]
        self._write("*CLS")
        self._status()  # this fails if the link is down, or if the date was only late
        return ""

    def _measure(self, limit_s: float) -> None:
        old_date = self._do(self._date)

        def start() -> None:
            if self._status() != "IN_PROGRESS":  # a retry must not start it again
                self._write("KEY STAR" if self._is_smart_otdr else "KEY BEGinacq")

        def has_started() -> bool:
            return self._do(self._status) == "IN_PROGRESS" or self._do(self._date) != old_date

        self._do(start)
        # The status can stay STOPPED for a moment after a start, and for ever after a refused one.
        try:
            self._wait(has_started, _START_S)
        except InstrumentError as error:
            is_time_out = type(error) is InstrumentError  # a lost link or a refusal is a subclass
            if not is_time_out:
                raise
            reason = self._ask("STATus:ERR?", str)
            raise RefusedError(f"{self.identity} did not start: {reason}") from None
        self._wait(lambda: self._do(self._status) == "STOPPED", limit_s)

    def _fetch(self) -> bytes | None:
        if not self._date():
            return None
        self._write("OTDResult:SSOR?")
        return self.connection.read_block()

    def stop(self) -> None:
        if self._do(self._status) == "IN_PROGRESS":
            self._do(lambda: self._write("KEY HALTacq"))
            self._wait(lambda: self._do(self._status) != "IN_PROGRESS", _START_S)
