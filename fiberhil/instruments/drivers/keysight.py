"""Modules of a Keysight 8163, 8164 or 8166 mainframe, which share its address and its error queue."""

from typing import ClassVar

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, LinkError, RefusedError
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import Identity, ScpiDriver, identity_from, matching, number
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.hp8156a import WAVELENGTH_TOLERANCE_M, HpAttenuator
from fiberhil.instruments.drivers.quantities import quantity, reading_in
from fiberhil.instruments.drivers.roles import PowerMeter, Switch


class _Module(ScpiDriver):
    """A module in one slot. Every command names the slot, since an 8164 would otherwise take slot 0."""

    options: ClassVar[tuple[str, ...]] = ("slot", "channel")
    shares_its_line = True
    error_query = ":SYST:ERR?"

    def __init__(
        self, connection: Connection, clock: Clock | None = None, slot: int | None = None, channel: int = 1
    ) -> None:
        if slot is None:
            raise InputError(f"{self.role}: a module of a mainframe needs its slot; allowed: 0 to 17")
        self._slot = slot
        self._channel = channel
        super().__init__(connection, clock)

    def _identify(self) -> Identity:
        frame = identity_from(self._query("*IDN?"), r"(Agilent|Keysight|Hewlett|HP).* (HP)?816[346]")
        if number(self._query(f":SLOT{self._slot}:EMPT?")):
            raise RefusedError(f"slot {self._slot} of {frame} is empty")
        module = identity_from(self._query(f":SLOT{self._slot}:IDN?"), ".")
        model = f"{module.model} in slot {self._slot}, channel {self._channel}, of {frame.model}"
        return module._replace(model=model)

    def _command(self, command: str) -> None:
        self._errors()  # another module's errors must not be taken for this one's
        super()._command(command)


class Keysight816xAttenuator(_Module, HpAttenuator, name="keysight-816x-attenuator"):
    """An attenuator module in a Keysight 8163, 8164 or 8166 mainframe."""

    wavelength_range_nm = (1200.0, 1700.0)

    def _discover(self) -> None:
        channel = "" if self._channel == 1 else f":CHAN{self._channel}"
        self._input = f":INP{self._slot}{channel}"
        self._output = f":OUTP{self._slot}{channel}"
        self.max_attenuation_db = self._ask(f"{self._input}:ATT? MAX", reading_in("dB")) - self._offset_db()
        self._has_power_control = self._knows(f"{self._output}:POW:CONTR?")  # only some modules do

    def attenuation_db(self) -> float:
        if self._has_power_control and self._ask(f"{self._output}:POW:CONTR?", number):
            raise RefusedError(
                f"{self.identity} is in power control, and so moves its own filter; "
                f"switch that off ({self._output}:POW:CONTR 0)"
            )
        return super().attenuation_db()


class Keysight816xMeter(_Module, PowerMeter, name="keysight-816x-meter"):
    """A power sensor in a Keysight 8163, 8164 or 8166 mainframe."""

    def _discover(self) -> None:
        self._power = f":SENS{self._slot}:CHAN{self._channel}:POW"
        # A dual sensor is triggered and timed by its first channel.
        self._averaging_s = self._ask(f":SENS{self._slot}:CHAN1:POW:ATIM?", number)
        self._offset_query = f":SENS{self._slot}:CHAN{self._channel}:CORR?"
        # No manual that we have read confirms this query, so a unit without it must still work.
        self._tells_its_offset = self._knows(self._offset_query)
        if not self._tells_its_offset:
            self.notes = (
                "The power meter does not tell its calibration offset; see on its panel that this is 0 dB",
            )

    def power_dbm(self) -> float:
        """The settings are asked for each time, since anybody can turn a knob during the night."""
        if self._ask(f"{self._power}:REF:STAT?", number):
            raise RefusedError(f"{self.identity} is in relative mode; switch that off")
        if not self._ask(f"{self._power}:RANG:AUTO?", number):
            raise RefusedError(f"{self.identity} is held to one range; switch its automatic range on")
        if self._tells_its_offset and self._ask(self._offset_query, reading_in("dB")):
            raise RefusedError(
                f"{self.identity} subtracts a calibration offset; set that to 0 dB, and use light.meter_loss_db"
            )
        set_unit = "W" if self._ask(f"{self._power}:UNIT?", number) else "dBm"
        return self._read_power_dbm(self._measure, set_unit)

    def _measure(self) -> str:
        self._write(f":READ{self._slot}:CHAN1:POW?")
        reply = self.connection.read_slow_line(self._averaging_s, lambda: None)
        if self._channel == 1:
            return reply
        # Reading the first channel has measured the second too. Its reply is parsed only to notice noise,
        # which would leave the next reply out of step.
        quantity(reply)
        return self._query(f":FETC{self._slot}:CHAN{self._channel}:POW?")

    def wavelength_nm(self) -> float:
        return round(self._ask(f"{self._power}:WAV?", reading_in("nm", assumed="m")), 3)

    def set_wavelength(self, wavelength_nm: float) -> None:
        def exchange() -> None:
            self._command(f"{self._power}:WAV {wavelength_nm:.10g}NM")
            found_m = reading_in("m")(self._query(f"{self._power}:WAV?"))
            self._confirm("the wavelength", wavelength_nm / 1e9, found_m, WAVELENGTH_TOLERANCE_M)

        self._do(exchange)


class Keysight816xSwitch(_Module, Switch, name="keysight-816x-switch"):
    """A switch module in a Keysight 8163, 8164 or 8166 mainframe, whose port A is switched."""

    def _discover(self) -> None:
        self._route = f":ROUT{self._slot}:CHAN{self._channel}"
        layout = self._ask(
            f":ROUT{self._slot}:CONF?", lambda reply: matching(r"\w,\w;\d+,(?P<last>\d+)", reply)
        )
        self.ports = int(layout["last"])

    def _port(self) -> int:
        reply = self._query(f"{self._route}?")
        return int(matching(r"A,(?P<port>\d+)(?:;.*)?", reply)["port"])

    def port(self) -> int:
        return self._do(self._port)

    def select(self, port: int) -> None:
        in_range("port", port, 1, self.ports)

        def exchange() -> None:
            self._command(f"{self._route} A,{port:d}")
            found = self._port()
            if found != port:
                raise LinkError(f"the switch stays at port {found}, not {port}")

        self._do(exchange)
