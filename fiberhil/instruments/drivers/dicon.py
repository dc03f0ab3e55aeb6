"""The driver of the DiCon GP600 switch."""

from fiberhil.core.checks import in_range
from fiberhil.core.errors import LinkError
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import Identity, ScpiDriver, identity_from, matching
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.roles import Switch


class DiconGp600(ScpiDriver, Switch, name="dicon-gp600"):
    """DiCon GP600 with the matrix module X1, whose input 1 is switched. On TCP its port is 10001."""

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        line_end = "\r" if connection.is_socket else "\n"
        self.command_end = line_end
        self.reply_end = line_end
        super().__init__(connection, clock)

    def _identify(self) -> Identity:
        return identity_from(self._query("*IDN?"), "GP600")

    def _discover(self) -> None:
        dimensions = self._ask("X1 DIM?", lambda reply: matching(r"\d+\s*,\s*(?P<outputs>\d+)", reply))
        self.ports = int(dimensions["outputs"])

    def _port(self) -> int:
        reply = self._query("X1 CH 1?")
        return int(matching(r"1\s*,\s*(?P<output>\d+)", reply)["output"])

    def port(self) -> int:
        return self._do(self._port)

    def select(self, port: int) -> None:
        in_range("port", port, 0, self.ports)

        def exchange() -> None:
            self._errors()  # an older error must not be taken for this move's
            self._command(f"X1 CH 1 {port:d}")
            found = self._port()
            if found != port:  # moves are known to fail now and then
                raise LinkError(f"the switch stays at port {found}, not {port}")

        self._do(exchange)
