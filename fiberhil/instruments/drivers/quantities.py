"""Numbers with units, as instruments write them. A stated unit is converted, and an unknown one is refused."""

import functools
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from fiberhil.core.errors import LinkError
from fiberhil.core.telemetry import NO_POWER_DBM
from fiberhil.instruments.drivers.errors import UnitError

_HIGHEST_DB = 99.0  # a garbled reading far above this would overflow as a ratio
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# Replies are read as Latin-1, so a ° or µ that was sent as UTF-8 arrives as two characters.
UNIT = r"(?:deg(?:rees?)?\.? ?)?[A-Za-z°µ%ÂÎ¼]+"
# A number, its unit with or without brackets, and then any remark, as in "-12.5 dBm (low)".
_QUANTITY = re.compile(
    rf"(?P<number>{NUMBER}|-inf)\s*(?:[(\[]?(?P<unit>{UNIT})[)\]]?(?:\s+[^\d\s/][ -~]*)?)?", re.IGNORECASE
)


class Unit(NamedTuple):
    """A value in this unit is `scale` × value + `offset` in the base unit of its `dimension`."""

    dimension: str
    scale: float = 1.0
    offset: float = 0.0
    is_logarithmic: bool = False  # if so, the value is first turned from dB into a ratio


# In lower case, since many instruments answer in capitals. None of them measures megawatts or megaamperes.
_UNITS = {
    "dbm": Unit("power", is_logarithmic=True),
    "dbw": Unit("power", 1e3, is_logarithmic=True),
    "w": Unit("power", 1e3),
    "mw": Unit("power"),
    "uw": Unit("power", 1e-3),
    "nw": Unit("power", 1e-6),
    "pw": Unit("power", 1e-9),
    "db": Unit("gain or loss"),
    "a": Unit("current", 1e3),
    "ma": Unit("current"),
    "ua": Unit("current", 1e-3),
    "v": Unit("voltage"),
    "mv": Unit("voltage", 1e-3),
    "c": Unit("temperature"),
    "k": Unit("temperature", offset=-273.15),
    "f": Unit("temperature", 5 / 9, -32 * 5 / 9),
    "m": Unit("wavelength", 1e9),
    "um": Unit("wavelength", 1e3),
    "nm": Unit("wavelength"),
    "pm": Unit("wavelength", 1e-3),
    "thz": Unit("frequency", 1e3),
    "ghz": Unit("frequency"),
    "mhz": Unit("frequency", 1e-3),
}


class Quantity(NamedTuple):
    """A number as an instrument wrote it. `unit` is empty if it stated none, and `digits` is the number's text."""

    value: float
    unit: str
    digits: str

    @property
    def step(self) -> float:
        """The value of one count in its last digit, such as 0.01 for "12.34"."""
        if not math.isfinite(self.value):
            return 0.0
        exponent = Decimal(self.digits).as_tuple().exponent
        return float(f"1e{exponent}")

    def in_unit(self, wanted: str, assumed: str | None = None) -> float:
        """Return the value in the unit `wanted`. A bare number is taken to be in `assumed`, or else in `wanted`."""
        return convert(self.value, self.unit or assumed or wanted, wanted)


@functools.lru_cache(maxsize=256)
def find_unit(spelling: str) -> Unit | None:
    """Return the unit for a spelling such as "mA", "DBM" or "deg C", or None if it is unknown."""
    plain = re.sub("Âµ|Î¼|µ", "u", spelling)
    plain = re.sub(r"^(?:Â?°|deg(?:rees?)?\.?)\s*", "", plain, flags=re.IGNORECASE)
    return _UNITS.get(plain.lower())


def convert(value: float, stated: str, wanted: str) -> float:
    """Convert between two units of one dimension.

    Parameters
    ----------
    value : float
        In the unit `stated`.
    stated, wanted : str
        Such as "A" and "mA", or "mW" and "dBm". No power at all becomes −99 dBm.

    Raises
    ------
    UnitError
        If `stated` is unknown, or measures something else.
    """
    source = find_unit(stated)
    target = find_unit(wanted)
    assert target, wanted
    if source is None or source.dimension != target.dimension:
        raise UnitError(f"it states the unit {stated[:20]!r}, which is no known unit of {target.dimension}")
    if value == -math.inf and wanted.lower().startswith("db"):
        return NO_POWER_DBM
    if not math.isfinite(value):
        raise unexpected(f"{value} {stated}")
    if source != target:
        value = without_rounding_noise(_rescaled(value, source, target))
    if target.is_logarithmic:
        return max(value, NO_POWER_DBM)
    return value


def _rescaled(value: float, source: Unit, target: Unit) -> float:
    if source.is_logarithmic:
        value = 10 ** (min(value, _HIGHEST_DB) / 10)
    value = (value * source.scale + source.offset - target.offset) / target.scale
    if not target.is_logarithmic:
        return value
    if value <= 0:
        return NO_POWER_DBM
    return 10 * math.log10(value)


def without_rounding_noise(value: float) -> float:
    """Round to 12 significant digits, so that 0.692 A is 692 mA and not 691.9999999999999."""
    return float(f"{value:.12g}")


def quantity(text: str) -> Quantity:
    """Parse a number and any unit after it, such as "-12.5 dBm"."""
    found = _QUANTITY.fullmatch(text.strip())
    if not found:
        raise unexpected(text)
    return Quantity(float(found["number"]), found["unit"] or "", found["number"])


def reading_in(unit: str, assumed: str | None = None) -> Callable[[str], float]:
    """Return a parser of replies, for `Driver._ask`.

    Parameters
    ----------
    unit : str
        The unit of what the parser returns, such as "mA".
    assumed : str, optional
        The unit of a reply that states none. By default that is `unit` too.
    """
    return lambda reply: quantity(reply).in_unit(unit, assumed)


def unexpected(reply: str) -> LinkError:
    """Return the error for a reply that cannot be parsed. Raising it makes the driver try again."""
    return LinkError(f"unexpected reply {reply[:80]!r}")
