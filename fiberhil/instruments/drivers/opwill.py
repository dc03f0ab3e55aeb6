"""The driver of the OPWILL OTC2100 OTDR module."""

import functools
import re

from fiberhil.core.checks import in_range
from fiberhil.core.errors import RefusedError
from fiberhil.instruments.drivers.base import Identity, matching, number, wrong_instrument
from fiberhil.instruments.drivers.quantities import unexpected
from fiberhil.instruments.drivers.roles import Otdr, OtdrSetup

PULSES_NS = (3, 5, 10, 30, 50, 100, 275, 500, 1000, 5000, 10000, 20000)
_FILE_READY_S = 5.0  # from the end of a measurement until its file can be fetched
# The module answers a setting, or a query that fails, with "ANS" and a code.
_ACCEPTED = "ANS0"
_NO_TRACE = "ANS2"
_ERROR_CODES = {
    1: "query failed",
    2: "no trace",
    20: "malformed command",
    21: "parameter out of range",
    22: "unknown command",
    40: "not available in OTDR mode",
    41: "not available in download mode",
    60: "bad format",
    61: "bad range",
    62: "bad pulse",
    63: "bad averaging",
    64: "bad wavelength",
    255: "internal fault",
}


def _refusal(command: str, reply: str) -> RefusedError:
    code = int(matching(r"ANS(\d+)", reply)[1])
    return RefusedError(f"{command} was refused: {reply}, {_ERROR_CODES.get(code, 'an unlisted code')}")


def _listed(values: list[float]) -> str:
    return ",".join(f"{value:.7g}" for value in values)


class OpwillOtc2100(Otdr, name="opwill-otc2100"):
    """OPWILL OTC2100 OTDR module, on TCP port 8000."""

    command_end = "\r\n"
    timeout_s = 10.0

    def _identify(self) -> Identity:
        reply = self._query("MINF?")
        fields = [field.strip() for field in reply.removeprefix("MINF ").split(",")]
        if len(fields) < 6 or not reply.isascii() or not fields[1].upper().startswith("OTC"):
            raise wrong_instrument(reply)
        return Identity(maker=fields[0], model=fields[1], serial=fields[-1], firmware=fields[4])

    def _command(self, command: str) -> None:
        """Send a setting, within an exchange."""
        reply = self._query(command)
        if reply != _ACCEPTED:
            raise _refusal(command, reply)

    def _values(self, mnemonic: str) -> list[float]:
        """Ask for a setting, within an exchange."""
        return self._parse_values(mnemonic, self._query(f"{mnemonic}?"))

    def _parse_values(self, mnemonic: str, reply: str) -> list[float]:
        """A reply repeats the mnemonic, and then lists the values."""
        if re.fullmatch(r"ANS[1-9]\d*", reply):
            raise _refusal(f"{mnemonic}?", reply)
        # A stray ANS0 does not match either, so the connection is reset.
        listed = matching(f"{mnemonic} (.+)", reply)[1]
        return [number(value.strip()) for value in listed.split(",")]

    def check(self, setup: OtdrSetup) -> None:
        in_range("range_km", setup.range_km, 0.5, 200)
        self._require("pulse_width_ns", setup.pulse_width_ns, PULSES_NS)

    def _configure(self, setup: OtdrSetup) -> None:
        settings: dict[str, list[float]] = {
            "WLS": [setup.wavelength_nm],
            "STP": [0, round(1e3 * setup.range_km), 0, setup.pulse_width_ns, 1],
            "AVG": [1],
            "ALA": [1, setup.averaging_s],
            "IOR": [round(setup.group_index, 6)],
        }
        self.stop()
        for mnemonic, values in settings.items():
            number_format = ".6f" if mnemonic == "IOR" else "d"
            text = ",".join(format(value, number_format) for value in values)
            self._do(functools.partial(self._command, f"{mnemonic} {text}"))
        # The module silently takes the nearest pulse width that it has, so everything is read back.
        for mnemonic, values in settings.items():
            found = self._do(functools.partial(self._values, mnemonic))
            if found != values:
                raise RefusedError(
                    f"{self.identity}: {mnemonic} reads back {_listed(found)}, not {_listed(values)}"
                )

    def _laser_is_on(self) -> bool:
        return bool(self._values("LD")[0])

    def _is_busy(self) -> bool:
        reply = self._query("STATUS?")
        if reply == _NO_TRACE:  # the measurement has produced none yet
            return True
        status = self._parse_values("STATUS", reply)[0]
        return bool(status) or self._laser_is_on()

    def _measure(self, limit_s: float) -> None:
        def start() -> None:
            if not self._laser_is_on():  # a retry must not start it again
                self._command("LD 1")

        self._do(start)
        self._wait(lambda: not self._do(self._is_busy), limit_s)
        self.clock.sleep(_FILE_READY_S)

    def _fetch(self) -> bytes | None:
        """The reply is either four bytes of length and the file, or "ANS" and a code."""
        self._write("GETFILE?")
        head = self.connection.read_exactly(4)
        if not head.startswith(b"ANS"):
            return self.connection.read_exactly(int.from_bytes(head, "big"))
        rest_of_line = self.connection.read_until(bool)
        reply = (head.decode("latin-1") + rest_of_line).strip()
        if reply == _NO_TRACE:
            return None
        if reply == _ACCEPTED:  # it belongs to an earlier command
            raise unexpected(reply)
        raise _refusal("GETFILE?", reply)

    def stop(self) -> None:
        if self._do(self._laser_is_on):
            self._do(lambda: self._command("LD 0"))
            self._wait(lambda: not self._do(self._laser_is_on), _FILE_READY_S)
