"""The driver of the Anritsu MT9083 OTDR."""

from fiberhil.core.checks import in_range
from fiberhil.instruments.drivers.base import Identity, identity_from, matching, number
from fiberhil.instruments.drivers.roles import Acquisition, Otdr, OtdrSetup

_PREFERRED_RESOLUTION = 1  # one of the OTDR's codes for its sample spacing
_RANGE_TOLERANCE = 0.1  # of the range; a trace runs a few percent past it, and the next range is far longer


def _numbers(reply: str) -> list[float]:
    return [number(part.strip()) for part in reply.split(",")]


class AnritsuMt9083(Otdr, name="anritsu-mt9083"):
    """Anritsu MT9083 ACCESS Master, on TCP port 2288.

    No query for its settings or its errors is known for sure, so the settings are checked in the trace.
    """

    command_end = "\r\n"
    timeout_s = 5.0  # selecting the OTDR application takes that long
    # Real files show 10, 25 and 100 km, and the others are assumed. So `check` does not insist on these.
    ranges_km = (0.5, 1, 2.5, 5, 10, 25, 50, 100, 200, 300)

    def _identify(self) -> Identity:
        return identity_from(self._query("*IDN?"), "ANRITSU")

    def _set_and_ask(self, commands: list[str], query: str) -> list[float]:
        """Send settings and a query as one message, and return the numbers in its reply."""
        return self._ask(";*WAI;".join([*commands, query]), _numbers)

    def check(self, setup: OtdrSetup) -> None:
        in_range("group_index", setup.group_index, 1.4, 1.699999)

    def _configure(self, setup: OtdrSetup) -> None:
        """Each setting limits the choices for the next, so the OTDR is asked for those in between."""
        self.check(setup)
        self._ask(
            "INST:SEL OTDR_STD;*WAI;INST:STAT ON;*WAI;INST:STAT?", lambda reply: matching("1|ON", reply)
        )
        laser_and_range = [f"SOUR:WAV {setup.wavelength_nm:d}", f"SOUR:RAN {setup.range_km:g}"]
        resolutions = self._set_and_ask(laser_and_range, "SOUR:RES:AVA?")
        resolution = _PREFERRED_RESOLUTION if _PREFERRED_RESOLUTION in resolutions else resolutions[0]
        pulses_ns = self._set_and_ask([f"SOUR:RES {resolution:g}"], "SOUR:PULS:AVA?")
        self._require(f"pulse_width_ns at {setup.range_km:g} km", setup.pulse_width_ns, pulses_ns)
        remaining = [
            f"SOUR:PULS {setup.pulse_width_ns:d}",
            f"SOUR:AVER:TIM {setup.averaging_s:d}",
            f"SENS:FIB:IOR {setup.group_index:.6f}",
        ]
        self._set_and_ask(remaining, "SENS:TRAC:READY?")  # any reply shows that the settings are done

    def _measure(self, limit_s: float) -> None:
        def allow_a_stop() -> None:
            self.clock.sleep(0)

        def exchange() -> float:
            self._write("INIT;*WAI;SENS:TRAC:READY?")  # the reply comes when the measurement is over
            reply = self.connection.read_slow_line(limit_s / self.clock.speed, allow_a_stop)
            return number(reply)

        self._do(exchange)

    def acquire(self) -> Acquisition:
        acquisition = super().acquire()
        assert self._setup
        range_km = self._setup.range_km
        span_km = len(acquisition.trace.level_db) * acquisition.trace.spacing_m / 1e3
        self._confirm("the trace's range_km", range_km, span_km, _RANGE_TOLERANCE * range_km)
        return acquisition

    def _fetch(self) -> bytes | None:
        if not number(self._query("SENS:TRAC:READY?")):
            return None
        self._write("TRAC:LOAD:SOR?")
        return self.connection.read_block()

    def stop(self) -> None:
        """No command to abort is known for sure, so a measurement runs to its end."""
