from fiberhil.core.checks import in_range
from fiberhil.instruments.drivers.base import Identity, identity_from, matching, number
from fiberhil.instruments.drivers.roles import Acquisition, Otdr, OtdrSetup


class AnritsuMt9083(Otdr, name="anritsu-mt9083"):
    """Anritsu MT9083 ACCESS Master, on TCP port 2288.

    No query for its settings or its errors is known for sure, so the settings are checked in the trace.
    """

    command_end = "\r\n"
    timeout_s = 5.0  # selecting the OTDR application takes that long
    # Real files show 10, 25 and 100 km; the others are recalled. So they guide a choice, and refuse nothing.
    ranges_km = (0.5, 1, 2.5, 5, 10, 25, 50, 100, 200, 300)

    def _identify(self) -> Identity:
        return identity_from(self._query("*IDN?"), "ANRITSU")

    def _offered(self, commands: list[str], query: str) -> list[float]:
        """Send settings, then ask which values they leave for the next."""
        return self._ask(
            ";*WAI;".join([*commands, query]),
            lambda reply: [number(part.strip()) for part in reply.split(",")],
        )

    def check(self, setup: OtdrSetup) -> None:
        in_range("group_index", setup.group_index, 1.4, 1.699999)

    def _configure(self, setup: OtdrSetup) -> None:
        self.check(setup)
        self._ask(
            "INST:SEL OTDR_STD;*WAI;INST:STAT ON;*WAI;INST:STAT?", lambda reply: matching("1|ON", reply)
        )
        span = [f"SOUR:WAV {setup.wavelength_nm:d}", f"SOUR:RAN {setup.range_km:g}"]
        resolutions = self._offered(span, "SOUR:RES:AVA?")
        pulses_ns = self._offered(
            [f"SOUR:RES {1 if 1 in resolutions else resolutions[0]:g}"], "SOUR:PULS:AVA?"
        )
        self._require(f"pulse_width_ns at {setup.range_km:g} km", setup.pulse_width_ns, pulses_ns)
        rest = [
            f"SOUR:PULS {setup.pulse_width_ns:d}",
            f"SOUR:AVER:TIM {setup.averaging_s:d}",
            f"SENS:FIB:IOR {setup.group_index:.6f}",
        ]
        self._offered(rest, "SENS:TRAC:READY?")

    def _measure(self, limit_s: float) -> None:
        def exchange() -> float:
            self._write("INIT;*WAI;SENS:TRAC:READY?")
            return number(
                self.connection.read_slow_line(limit_s / self.clock.speed, lambda: self.clock.sleep(0))
            )

        self._do(exchange)

    def acquire(self) -> Acquisition:
        taken = super().acquire()
        assert self._setup
        span_km = len(taken.trace.level_db) * taken.trace.spacing_m / 1e3
        self._confirm("the trace's range_km", self._setup.range_km, span_km, 0.1 * self._setup.range_km)
        return taken

    def _fetch(self) -> bytes | None:
        if not number(self._query("SENS:TRAC:READY?")):
            return None
        self._write("TRAC:LOAD:SOR?")
        return self.connection.read_block()

    def stop(self) -> None:
        """No command to abort is known for sure, so a measurement runs to its end."""
