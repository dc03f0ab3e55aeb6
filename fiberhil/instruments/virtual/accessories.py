"""The virtual attenuator, switch and power meter."""

from fiberhil.core.units import from_db
from fiberhil.instruments.drivers.roles import mw_to_dbm
from fiberhil.instruments.virtual.device import BadValueError, ScpiDevice, handles, scpi, value_of
from fiberhil.instruments.virtual.world import MAX_ATTENUATION_DB, SOURCE_NM

FLAG = "(0|1|ON|OFF)"
_ATTENUATOR_RANGE_M = (1200e-9, 1650e-9)


def flag_of(text: str) -> int:
    return int(text.upper() in ("1", "ON"))


class HpAttenuator(ScpiDevice):
    """The commands that the 8156A shares with its maker's later modules."""

    def power_on(self) -> None:
        self.offset_db = 0.0
        self.world.attenuator_nm = SOURCE_NM

    @scpi("*RST")
    def reset(self) -> None:
        """Our choice: it goes to 0 dB, with the shutter closed."""
        self.power_on()
        self.world.attenuation_db = 0.0
        self.world.shutter_open = False

    def _attenuation(self, text: str) -> float:
        """Read an attenuation as it is displayed, which includes the offset."""
        if text.upper().startswith("DEF"):
            return self.offset_db
        return value_of(text, self.offset_db, self.offset_db + MAX_ATTENUATION_DB)

    @scpi("INPut:ATTenuation", "(.+)")
    def set_attenuation(self, text: str) -> None:
        self.world.attenuation_db = self._attenuation(text) - self.offset_db

    @scpi("INPut:ATTenuation?", r"(\w*)")
    def attenuation(self, limit: str) -> str:
        if limit:
            return f"{self._attenuation(limit):+.8E}"
        return f"{self.world.attenuation_db + self.offset_db:+.8E}"

    @scpi("INPut:OFFSet", "(.+)")
    def set_offset(self, text: str) -> None:
        self.offset_db = value_of(text, -99.999, 99.999)

    @scpi("INPut:OFFSet?")
    def offset(self) -> str:
        return f"{self.offset_db:+.8E}"

    @scpi("INPut:WAVelength", "(.+)")
    def set_wavelength(self, text: str) -> None:
        self.world.attenuator_nm = round(1e9 * value_of(text, *_ATTENUATOR_RANGE_M), 3)

    @scpi("INPut:WAVelength?", r"(\w*)")
    def wavelength(self, limit: str) -> str:
        if limit:
            return f"{value_of(limit, *_ATTENUATOR_RANGE_M):+.8E}"
        return f"{self.world.attenuator_nm / 1e9:+.8E}"

    @scpi("OUTPut[:STATe]", FLAG)
    def set_shutter(self, state: str) -> None:
        self.world.shutter_open = bool(flag_of(state))

    @scpi("OUTPut[:STATe]?")
    def shutter(self) -> int:
        return int(self.world.shutter_open)


class Hp8156a(HpAttenuator, name="hp-8156a"):
    maker = "HEWLETT-PACKARD"
    model = "HP8156A"
    firmware = "1.00"

    def power_on(self) -> None:
        super().power_on()
        self.modes = {"APM": 0, "LCM": 0}  # they are stored and read back, but change no light

    @scpi("OUTPut:(APMode)", FLAG)
    @scpi("INPut:(LCMode)", FLAG)
    def set_mode(self, name: str, state: str) -> None:
        self.modes[name[:3].upper()] = flag_of(state)

    @scpi("OUTPut:(APMode)?")
    @scpi("INPut:(LCMode)?")
    def mode(self, name: str) -> int:
        return self.modes[name[:3].upper()]


class DiconGp600(ScpiDevice, name="dicon-gp600"):
    maker = "Dicon Fiberoptics Inc"
    model = "GP600"
    firmware = "7.0"

    def respond(self, message: str) -> bytes:
        self.reply_end = b"\r" if self.tcp_port else b"\n"
        if message.startswith(":"):  # unlike SCPI, it takes no leading colon
            message = "unknown"
        return super().respond(message)

    @scpi("*IDN?")
    def identify(self) -> str:
        return ", ".join(self.identity)

    @scpi("SYSTem:ERRor?")
    def next_error(self) -> str:
        if not self.errors:
            return "+0, No Error"
        error = self.errors.popleft()
        return f"{error.code:+d}, {error.text}"

    @scpi("SYSTem:CONFiguration?")
    def modules(self) -> str:
        return "X1"

    @handles(r"X1 DIM\?")
    def size(self) -> str:
        return f"1,{len(self.world.links)}"

    @handles(r"X1 CH (\d{1,4})[ ,](\d{1,4})")
    def select(self, source: str, port: str) -> None:
        value_of(source, 1, 1)
        self.world.port = int(value_of(port, 0, len(self.world.links)))

    @handles(r"X1 CH (\d{1,4}) ?\?")
    def selected(self, source: str) -> str:
        return f"{value_of(source, 1, 1):g},{self.world.port}"

    @handles("RESET")
    def park(self) -> None:
        self.world.port = 0


class ThorlabsPm100(ScpiDevice, name="thorlabs-pm100"):
    maker = "Thorlabs"
    model = "PM100USB"
    firmware = "1.0.0"
    _RANGE_NM = (800, 1700)

    def power_on(self) -> None:
        self.wavelength_nm = SOURCE_NM
        self.auto_range = 1
        self.unit = "W"
        self.offset_db = 0.0
        self.averages = 1
        self.relative = 0
        self.reference_w = 0.0
        self.last_w: float | None = None

    @scpi("SYSTem:SENSor:IDN?")
    def sensor(self) -> str:
        return f"S146C,{self.world.serial},not calibrated,1,18,289"

    @scpi("[SENSe:]CORRection:WAVelength", "(.+)")
    def set_wavelength(self, text: str) -> None:
        self.wavelength_nm = value_of(text.upper().removesuffix("NM").strip(), *self._RANGE_NM)

    @scpi("[SENSe:]CORRection:WAVelength?", r"(\w*)")
    def wavelength(self, limit: str) -> str:
        if limit:
            return f"{value_of(limit, *self._RANGE_NM):.6E}"
        return f"{self.wavelength_nm:.6E}"

    @scpi("INITiate[:IMMediate]")
    def measure(self) -> None:
        # A photodiode's responsivity grows with wavelength, so a wrong setting gives a wrong power.
        self.last_w = self.world.meter_w() * SOURCE_NM / self.wavelength_nm * float(from_db(self.offset_db))

    @scpi("FETCh?")
    def fetch(self) -> str:
        if self.last_w is None:
            raise BadValueError("No measurement yet")
        if self.unit == "W":
            return f"{self.last_w - self.relative * self.reference_w:.9E}"
        # Our choice: no power reads as a very low one.
        return f"{mw_to_dbm(1e3 * self.last_w) - self.relative * mw_to_dbm(1e3 * self.reference_w):.9E}"

    @scpi("[SENSe:]POWer[:DC]:UNIT", "(W|DBM)")
    def set_unit(self, unit: str) -> None:
        self.unit = unit.upper()

    @scpi("[SENSe:]POWer[:DC]:UNIT?")
    def read_unit(self) -> str:
        return self.unit

    @scpi("[SENSe:]POWer[:DC]:REFerence:STATe", FLAG)
    def set_relative(self, state: str) -> None:
        self.relative = flag_of(state)
        self.reference_w = self.world.meter_w()

    @scpi("[SENSe:]POWer[:DC]:REFerence:STATe?")
    def read_relative(self) -> int:
        return self.relative

    @scpi("[SENSe:]CORRection[:LOSS[:INPut[:MAGNitude]]]", "(.+)")
    def set_offset(self, text: str) -> None:
        self.offset_db = value_of(text, -60, 60)

    @scpi("[SENSe:]CORRection[:LOSS[:INPut[:MAGNitude]]]?")
    def read_offset(self) -> str:
        return f"{self.offset_db:.6E}"

    @scpi("[SENSe:]AVERage[:COUNt]", r"(\d+)")
    def set_averages(self, text: str) -> None:
        self.averages = int(value_of(text, 1, 10_000))

    @scpi("[SENSe:]AVERage[:COUNt]?")
    def read_averages(self) -> int:
        return self.averages

    @scpi("READ?")
    @scpi("MEASure[:SCALar][:POWer]?")
    def read(self) -> str:
        self.measure()
        return self.fetch()

    @scpi("CONFigure[:SCALar][:POWer]")
    def configure(self) -> None:
        """Power is all that this sensor measures."""

    @scpi("CONFigure?")
    def configuration(self) -> str:
        return "POW"

    @scpi("[SENSe:]POWer[:DC]:RANGe:AUTO", FLAG)
    def set_auto_range(self, state: str) -> None:
        self.auto_range = flag_of(state)

    @scpi("[SENSe:]POWer[:DC]:RANGe:AUTO?")
    def read_auto_range(self) -> int:
        return self.auto_range
