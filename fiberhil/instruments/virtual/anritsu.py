"""The virtual Anritsu MT9083."""

from fiberhil.instruments.drivers import anritsu
from fiberhil.instruments.virtual.device import BadValueError, ScpiDevice, block, scpi, value_of
from fiberhil.instruments.virtual.otdr import WAVELENGTHS_NM, Reflectometer

_PULSES_NS = (3, 10, 20, 50, 100, 200, 500, 1000, 2000, 4000, 10000, 20000)
_POINTS = (5000, 25_000, 50_000)  # at each setting of the resolution
_SPAN_OVER_RANGE = 1.022  # a trace runs past its range by this factor, as in real files
_METERS_A_NS = 5  # our choice: a pulse is offered if the range has so many meters for each of its ns


class AnritsuMt9083(ScpiDevice, name="anritsu-mt9083"):
    maker = "ANRITSU"
    model = "MT9083"
    firmware = ""
    queue_length = 12

    def power_on(self) -> None:
        self.otdr = Reflectometer(self.world, "long-haul")
        self.resolution = 1
        self.selected = False  # whether its OTDR application runs
        self.set_range("10")

    @scpi("*IDN?")
    def identify(self) -> str:
        return ", ".join(self.identity[:3])

    @scpi("INSTrument:SELect", "OTDR_STD")
    def select(self) -> None:
        """It has no other application."""

    @scpi("INSTrument:STATe", "(ON|OFF|0|1)")
    def set_state(self, state: str) -> None:
        self.selected = state.upper() in ("ON", "1")

    @scpi("INSTrument:STATe?")
    def state(self) -> int:
        return int(self.selected)

    @scpi("SOURce:WAVelength", r"(\S+)")
    def set_wavelength(self, text: str) -> None:
        wavelength_nm = value_of(text, 0, 2000)
        if wavelength_nm not in WAVELENGTHS_NM:
            raise BadValueError("No such laser")
        self.otdr.wavelength_nm = int(wavelength_nm)

    @scpi("SOURce:RANge", r"(\S+)")
    def set_range(self, text: str) -> None:
        range_km = value_of(text, 0.5, 300)
        if range_km not in anritsu.AnritsuMt9083.ranges_km:
            raise BadValueError("No such range")
        self.otdr.range_m = 1e3 * _SPAN_OVER_RANGE * range_km

    @scpi("SOURce:RESolution", "([012])")
    def set_resolution(self, text: str) -> None:
        self.resolution = int(text)

    @scpi("SOURce:RESolution:AVAilable?")
    def resolutions(self) -> str:
        return "0, 1, 2"

    @scpi("SOURce:PULSe:AVAilable?")
    def pulses(self) -> str:
        return ", ".join(str(ns) for ns in _PULSES_NS if ns <= self.otdr.range_m / _METERS_A_NS)

    @scpi("SOURce:PULSe", r"(\d+)")
    def set_pulse(self, text: str) -> None:
        if text not in self.pulses().split(", "):
            raise BadValueError("No such pulse at this range")
        self.otdr.pulse_width_ns = int(text)

    @scpi("SOURce:AVERages:TIMe", r"(\S+)")
    def set_time(self, text: str) -> None:
        self.otdr.averaging_s = value_of(text, 1, 9999)

    @scpi("SENSe:FIBer:IOR", r"(\S+)")
    def set_index(self, text: str) -> None:
        self.otdr.group_index = value_of(text, 1.4, 1.699999)

    @scpi("SENSe:FIBer:BSC", r"(\S+)")
    def set_backscatter(self, text: str) -> None:
        value_of(text, -90, -40)

    @scpi("INITiate")
    def begin(self) -> None:
        if not self.selected:
            raise BadValueError("No application is selected")
        self.otdr.spacing_m = self.otdr.range_m / _POINTS[self.resolution]
        self.otdr.start(self.identity)

    @scpi("ABORt")
    def abort(self) -> None:
        self.otdr.stop()
        self.hold_until_s = 0.0

    @scpi("*WAI")
    def wait(self) -> None:
        """Every later reply waits for the measurement's end."""
        if self.otdr.busy:
            self.hold_until_s = self.otdr.ends_s

    @scpi("SENSe:TRACe:READY?")
    def ready(self) -> int:
        if self.hold_until_s > self.world.clock.now_s():
            return 1  # this reply waits until the trace is ready
        return int(not self.otdr.busy and self.otdr.result is not None)

    @scpi("TRACe:LOAD:SOR?")
    def sor(self) -> bytes:
        result = self.otdr.result
        if result is None:
            raise BadValueError("No trace")
        return block(result.sor, digits=len(str(len(result.sor))))
