import functools
from collections.abc import Callable

from fiberhil.core.errors import InstrumentError, RefusedError
from fiberhil.instruments.drivers.base import Identity, identity_from, matching, number
from fiberhil.instruments.drivers.roles import Otdr, OtdrSetup

PLATFORM_PORT = "8000"
_PACE_S = 0.4
_START_S = 10.0
_SLOTS = [f"{side},slic{slot}" for side in ("pwrside", "oppside") for slot in range(1, 5)]


class ViaviMts4000(Otdr, name="viavi-mts4000"):
    """VIAVI MTS/T-BERD 4000 V2 or SmartOTDR, on its OTDR port (usually 8002) or its platform port 8000."""

    command_end = "\r\n"

    def _identify(self) -> Identity:
        self._write("*REM")
        if self.connection.is_socket and (parts := self.connection.address.split("::"))[-2] == PLATFORM_PORT:
            self.connection.address = "::".join([*parts[:-2], self._function_port(), parts[-1]])
            self.connection.reset()
            self._write("*REM")
        return identity_from(self._query("*IDN?"), "VIAVI|JDSU")

    def _function_port(self) -> str:
        for slot in _SLOTS:
            # A free slot gives an empty line or nothing, so a query with a sure answer follows.
            self._write(f"MOD:FUNC:LIST?{slot}")
            functions = self._query("*IDN?")
            if functions.startswith('"'):
                self.connection.read_line()
            if '"OTDR"' in functions:
                if self._query(f'MOD:FUNC:SELECT? {slot},"OTDR"') != "ON":
                    self._write(f'MOD:FUNC:SELECT {slot},"OTDR",ON')
                return matching(r"\d{1,5}", self._query(f'MOD:FUNC:PORT? {slot},"OTDR"'))[0]
        raise RefusedError("no slot holds an OTDR module")

    def _command(self, command: str) -> None:
        self._write(command)
        self.clock.sleep(_PACE_S)
        if number(self._query("*ESR?")):
            raise RefusedError(f"{command} was refused: {self._query('STATus:ERR?')}")

    def _configure(self, setup: OtdrSetup) -> None:
        laser, pulse_ns = f"L{setup.wavelength_nm:d}", setup.pulse_width_ns
        settings: dict[str, str | float] = {
            "STATus:TABCurrent": "SM_Otdr",
            "OTDSetup:ACQuisition": "MAN",
            "OTDSetup:LASer": laser,
            "OTDSetup:PULSe": f"P{pulse_ns:d}NS" if pulse_ns % 1000 else f"P{pulse_ns // 1000:d}US",
            "OTDSetup:RAUto": "NO",
            "OTDSetup:KMRange": setup.range_km,
            "OTDSetup:MAXTime": setup.averaging_s,
        }
        commands = [
            f"{key} {value if isinstance(value, str) else format(value, 'g')}"
            for key, value in settings.items()
        ]
        self.stop()
        for command in ("*CLS", *commands, f"OTDSetup:N {laser},{setup.group_index:.5f}"):
            self._do(functools.partial(self._command, command))
        # One setting can silently alter another, so all are read back at the end.
        queries = {f"{key}?": value for key, value in settings.items()} | {
            f"OTDSetup:N? {laser}": setup.group_index
        }
        for query, value in queries.items():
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
        self._write("OTDResult:DATE?")
        date = self._query("STATus:ACQ?")
        if date.upper() in ("IN_PROGRESS", "STOPPED", "READ ONLY"):
            self._write("*CLS")
            return ""
        matching("IN_PROGRESS|STOPPED|READ ONLY", self.connection.read_line())
        return matching(r"[ -~]+", date)[0]

    def _measure(self, limit_s: float) -> None:
        before = self._do(self._date)

        def start() -> None:
            if self._status() != "IN_PROGRESS":
                self._command("KEY BEGinacq")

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
            self._do(lambda: self._command("KEY HALTacq"))
            self._wait(lambda: self._do(self._status) != "IN_PROGRESS", _START_S)
