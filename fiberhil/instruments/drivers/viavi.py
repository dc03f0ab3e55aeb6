import functools
from collections.abc import Callable
from contextlib import suppress

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InstrumentError, RefusedError
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import Identity, identity_from, matching, number
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.roles import Otdr, OtdrSetup

PLATFORM_PORT = "8000"
PULSES_NS = (2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000, 2000, 3000, 10_000, 20_000)
_PACE_S = 0.4
_START_S = 10.0
_SLOTS = [f"{side},slic{slot}" for side in ("pwrside", "oppside") for slot in range(1, 5)]


def pulse_name(pulse_ns: int) -> str:
    return f"P{pulse_ns:d}NS" if pulse_ns % 1000 else f"P{pulse_ns // 1000:d}US"


class ViaviMts4000(Otdr, name="viavi-mts4000"):
    """VIAVI MTS/T-BERD 4000 V2 or SmartOTDR, on its OTDR port (usually 8002) or its platform port 8000.

    Each model gets only the commands that a client for that model sends, and one query at a time.
    """

    command_end = "\r\n"
    timeout_s = 10.0
    # A client shows those from 10 to 160 km, and the others are recalled. The range is read back.
    ranges_km = (0.1, 0.5, 1, 2, 5, 10, 20, 40, 80, 160, 260)

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        self._platform: Connection | None = None
        super().__init__(connection, clock)

    @property
    def _is_smart_otdr(self) -> bool:
        return "smart" in self.identity.model.lower()

    def _get_in_step(self) -> None:
        """The platform's connection stays open, and is asked again whenever the OTDR's is made anew."""
        function, parts = self.connection, self.connection.address.split("::")
        if self._platform is None and function.is_socket and parts[-2] == PLATFORM_PORT:
            self._platform = function.another()
        if self._platform:
            self.connection = self._platform
            try:
                self._platform.reset()
                function.address = "::".join([*parts[:-2], self._function_port(), parts[-1]])
            finally:
                self.connection = function
        super()._get_in_step()

    def close(self) -> None:
        super().close()
        if self._platform:
            self._platform.close()

    def _identify(self) -> Identity:
        self._write("*REM")
        return identity_from(self._query("*IDN?"), "VIAVI|JDSU")

    def _function_port(self) -> str:
        self._write("*REM")
        for slot in _SLOTS:
            self._write(f"MOD:FUNC:LIST?{slot}")
            if '"OTDR"' in self.connection.read_line_if_any():
                if self._query(f'MOD:FUNC:SELECT? {slot},"OTDR"') != "ON":
                    self._write(f'MOD:FUNC:SELECT {slot},"OTDR",ON')
                    self.clock.sleep(_PACE_S)
                return matching(r"\d{1,5}", self._query(f'MOD:FUNC:PORT? {slot},"OTDR"'))[0]
            self._query("*IDN?")  # silence is a free slot only if the platform still answers
        raise RefusedError("no slot holds an OTDR module")

    def _command(self, command: str) -> None:
        self._write(command)
        self.clock.sleep(_PACE_S)
        if number(self._query("*ESR?")):
            raise RefusedError(f"{command} was refused: {self._query('STATus:ERR?')}")

    def check(self, setup: OtdrSetup) -> None:
        self._require("pulse_width_ns", setup.pulse_width_ns, PULSES_NS)
        in_range("group_index", setup.group_index, 1.3, 1.7)
        if not self._is_smart_otdr:
            lasers = range(1, int(self._ask("OTDSetup:LSET:NB?", number)) + 1)
            names = (
                self._ask(f"OTDSetup:LSET:NAME? {laser}", lambda reply: matching(r"L(\d+)\w*", reply))
                for laser in lasers
            )
            self._require("wavelength_nm", setup.wavelength_nm, [int(name[1]) for name in names])

    def _settings(self, setup: OtdrSetup) -> list[tuple[str, str | None, str | float]]:
        """Return each command, the query that reads it back, and the answer. The range limits the pulse."""
        laser, pulse = f"L{setup.wavelength_nm:d}", pulse_name(setup.pulse_width_ns)
        index = setup.group_index

        def plain(header: str, value: str | float) -> tuple[str, str | None, str | float]:
            return f"{header} {value}", f"{header}?", value

        light = [plain("OTDSetup:ACQuisition", "MAN"), plain("OTDSetup:LASer", laser)]
        span = (f"OTDSetup:KMRange {setup.range_km:g}", "OTDSetup:KMRange?", setup.range_km)
        averaging = plain("OTDSetup:MAXTime", setup.averaging_s)
        if self._is_smart_otdr:
            own_index = (f"OTDSetup:UIOR U1,{laser},{index:.5f}", None, index)  # it is checked in the trace
            own_fiber = ("OTDSetup:PSC USER", None, "")
            return [*light, span, plain("OTDSetup:PULSe", pulse), averaging, own_index, own_fiber]
        return [
            plain("STATus:TABCurrent", "SM_Otdr"),
            *light,
            plain("OTDSetup:RAUto", "NO"),
            span,
            (f"OTDSetup:LPULse {laser},{pulse}", "OTDSetup:PULSe?", pulse),
            averaging,
            (f"OTDSetup:N {laser},{index:.5f}", f"OTDSetup:N? {laser}", index),
        ]

    def _configure(self, setup: OtdrSetup) -> None:
        self.stop()
        try:
            self._send(setup)
        except RefusedError:  # settings adjust each other, so an earlier one may hold only the second time
            self._send(setup)
        if not self._is_smart_otdr:
            with suppress(RefusedError):  # not every module has a short acquisition
                self._do(functools.partial(self._command, "OTDSetup:SACQuisition NO"))

    def _send(self, setup: OtdrSetup) -> None:
        settings = self._settings(setup)
        self._do(functools.partial(self._command, "*CLS"))
        for command, _, _ in settings:
            self._do(functools.partial(self._command, command))
        for _, query, value in settings:
            if query:
                self._ask(query, self._same_as(query, value))

    def _same_as(self, query: str, wanted: str | float) -> Callable[[str], None]:
        def check(reply: str) -> None:
            if not isinstance(wanted, str):
                self._confirm(query, wanted, number(reply), 1e-5)
            elif not matching(r"[ -~]+", reply)[0].upper().startswith(wanted.upper()):
                raise RefusedError(f"{query} reads back {reply}, not {wanted}")

        return check

    def _status(self) -> str:
        return matching("IN_PROGRESS|STOPPED|READ ONLY", self._query("STATus:ACQ?"))[0].upper()

    def _date(self) -> str:
        """Return the stored result's date, or nothing. With no result the query may get no reply."""
        self._status()  # which takes away any line end that a block has left behind
        self._write("OTDResult:DATE?")
        if date := self.connection.read_line_if_any():
            return matching(r"[ -~]+", date)[0]
        self._write("*CLS")
        self._status()  # which fails if the link is down, or the date was only late
        return ""

    def _measure(self, limit_s: float) -> None:
        before = self._do(self._date)

        def start() -> None:
            if self._status() != "IN_PROGRESS":
                self._write("KEY STAR" if self._is_smart_otdr else "KEY BEGinacq")

        # The status can stay STOPPED for a moment after a start, and for ever after a refused one.
        self._do(start)
        try:
            self._wait(
                lambda: self._do(self._status) == "IN_PROGRESS" or self._do(self._date) != before, _START_S
            )
        except InstrumentError as error:
            if type(error) is not InstrumentError:
                raise
            raise RefusedError(f"{self.identity} did not start: {self._ask('STATus:ERR?', str)}") from None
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
