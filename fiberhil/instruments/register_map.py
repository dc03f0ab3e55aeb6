"""A register map: where a module keeps its calibration and telemetry, and how to make it imitate each fault."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.config import Config, FormatVersion, named, within
from fiberhil.core.errors import InputError, SafetyError
from fiberhil.core.faults import COMPONENTS
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import from_db, to_db
from fiberhil.formats.toml import read_config
from fiberhil.instruments.drivers.base import Identity

VIRTUAL_MAP = Path(__file__).parents[1] / "examples" / "register-map.toml"
Real = Annotated[float, within(-1e12, 1e12)]
RangeName = Annotated[str, named("range", ["gain_min_db", "gain_max_db"])]
FeatureName = Annotated[str, named("feature", FEATURE_NAMES)]
FaultName = Annotated[str, named("fault", COMPONENTS)]
Factor = Annotated[float, within(-10, 10)]  # a change for each dB of a fault's severity


class Reading(Config):
    """A word in the module, whose value is `scale` × its integer + `offset`."""

    address: Annotated[int, within(0, 2**32 - 1)]
    scale: Real
    offset: Real = 0.0
    bits: Annotated[int, within(1, 32)] = 16
    signed: bool = True

    @model_validator(mode="after")
    def _has_a_scale(self) -> Self:
        if not self.scale:
            raise InputError("scale cannot be 0")
        return self

    def decode(self, word: int) -> float:
        """Return the value that a raw word stands for."""
        size = 1 << self.bits
        count = word % size
        if self.signed and count >= size // 2:
            count -= size
        return round(count * self.scale + self.offset, 9)

    def encode(self, value: float) -> int:
        """Return the raw word for a value, in two's complement. A value that would wrap round is refused."""
        size = 1 << self.bits
        count = round((value - self.offset) / self.scale)
        lowest_count = -size // 2 if self.signed else 0
        if not lowest_count <= count < lowest_count + size:
            raise InputError(f"{value:g} does not fit the {self.bits} bits at address {self.address}")
        return count % size


class Register(Reading):
    """A word that may be written, from `min` to `max`. A `linear` one is a ratio, which a fault multiplies."""

    min: Real
    max: Real
    linear: bool = False
    # Its value in a healthy unit, or its lowest and highest. This does not affect what a campaign measures,
    # so it is left out of the dataset's recipe, and a run resumes if it has changed.
    healthy: Real | tuple[Real, Real] | None = Field(default=None, exclude=True)

    @model_validator(mode="after")
    def _range_fits(self) -> Self:
        in_range("min", self.min, -1e12, self.max)
        for value in (self.min, self.max):
            self.encode(value)
        if self.healthy is not None:
            in_range("healthy", self.healthy, self.min, self.max)
        return self

    def require_safe(self, name: str, word: int) -> None:
        """Raise if the unit holds a word outside the safe range, which suggests that the map does not fit it."""
        if word >= 2**self.bits or not self.min <= self.decode(word) <= self.max:
            raise SafetyError(
                f"register {name} holds {word}, which is outside its safe range: the map may not fit this unit"
            )

    def is_unhealthy(self, value: float) -> bool:
        """Return whether the map gives a healthy value, and this differs from it."""
        if self.healthy is None:
            return False
        ends = self.healthy if isinstance(self.healthy, tuple) else (self.healthy,)
        half_a_count = abs(self.scale) / 2
        return not min(ends) - half_a_count <= value <= max(ends) + half_a_count

    def shifted(self, value: float, shift: float) -> float:
        """Return a value after a fault has shifted it. The shift of a `linear` register is in dB."""
        if self.linear:
            return value * float(from_db(shift))
        return value + shift

    def shift_between(self, healthy: float, value: float) -> float:
        """Return the shift that takes `healthy` to `value`: the inverse of `shifted`."""
        if not self.linear or value == healthy:
            return value - healthy
        one_count = abs(self.scale)  # the floor keeps the ratio finite
        return float(to_db(max(value, one_count) / max(healthy, one_count)))

    @property
    def healthy_text(self) -> str:
        if self.healthy is None:
            return ""
        if isinstance(self.healthy, tuple):
            return f"{min(self.healthy):g} to {max(self.healthy):g}"
        return f"{self.healthy:g}"


class Emulation(Config):
    """What a fault does for each dB of its severity."""

    registers: dict[str, Factor] = {}  # noqa: RUF012
    attenuator_db: Factor = 0.0
    # How far the true output rises above the module's own reading. The power limit must allow for that.
    unseen_output_db: Factor = 0.0


class MapIdentity(Config):
    """Which units a map is for."""

    model: str
    firmware: str
    serials: tuple[str, ...] = ()  # if empty, any unit of that model and firmware
    virtual: bool = False


class RegisterMap(Config):
    """A whole register map file. docs/reference/bench-files.md explains each key."""

    format_version: FormatVersion = 1
    words_per_read: Annotated[int, within(1, 256)] = 1  # our sources show no unit that reads more than 1
    identity: MapIdentity
    registers: dict[str, Register] = {}  # noqa: RUF012
    telemetry: dict[FeatureName, Reading] = {}  # noqa: RUF012
    ranges: dict[RangeName, Reading] = {}  # noqa: RUF012
    faults: dict[FaultName, Emulation] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _faults_name_known_registers(self) -> Self:
        for emulation in self.faults.values():
            for name in emulation.registers:
                if name not in self.registers:
                    spelling = one_of("register", name, self.registers)  # this raises if none is spelt alike
                    raise InputError(f"spell the register {name!r} as {spelling!r}")
        return self

    @model_validator(mode="after")
    def _addresses_are_distinct(self) -> Self:
        names_by_address: dict[int, str] = {}
        for name, word in (*self.registers.items(), *self.telemetry.items(), *self.ranges.items()):
            first_name = names_by_address.setdefault(word.address, name)
            if first_name != name:
                raise InputError(f"{name} and {first_name} share the address {word.address}")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_config(path, cls)

    def read_blocks(self, addresses: Iterable[int]) -> list[range]:
        """Group consecutive addresses into blocks that one command can read.

        No block includes a word that was not asked for, since reading a word may clear it.
        """
        blocks: list[range] = []
        for address in sorted(set(addresses)):
            if blocks and blocks[-1].stop == address and len(blocks[-1]) < self.words_per_read:
                blocks[-1] = range(blocks[-1].start, address + 1)
            else:
                blocks.append(range(address, address + 1))
        return blocks

    def check_identity(self, unit: Identity) -> None:
        """Raise unless this map is for that unit."""
        intended = self.identity
        if intended.virtual and not unit.virtual:
            raise InputError(f"this register map is for the virtual module only, not for {unit}")
        serial_fits = not intended.serials or unit.serial in intended.serials
        if unit.model == intended.model and unit.firmware == intended.firmware and serial_fits:
            return
        serials = f", serial {' or '.join(intended.serials)}" if intended.serials else ""
        raise InputError(
            f"the register map is for {intended.model}, firmware {intended.firmware}{serials}; "
            f"this is {unit}, firmware {unit.firmware}"
        )

    def words_by_name(self) -> dict[str, Reading]:
        """Return every word, whether it may be written or not."""
        return {**self.telemetry, **self.ranges, **self.registers}

    def unseen_output_db(self, healthy: Mapping[str, float], values: Mapping[str, float]) -> float:
        """Return how far the true output may lie above the module's reading, when the registers hold `values`.

        Several faults may write one register. To be safe, the one that hides the most output is assumed.
        """
        total_db = 0.0
        for name, register in self.registers.items():
            shift = register.shift_between(healthy[name], values[name])
            worst_db = 0.0
            for fault in self.faults.values():
                if shift_per_db := fault.registers.get(name):
                    worst_db = max(worst_db, fault.unseen_output_db * shift / shift_per_db)
            total_db += worst_db
        return total_db

    def why_unhealthy(self, values: Mapping[str, float]) -> str | None:
        """If any of these registers is not at its healthy value, name it and say what to do."""
        wrong = []
        for name, value in values.items():
            register = self.registers[name]
            if register.is_unhealthy(value):
                wrong.append(
                    f"register {name} holds {value:g}, and its healthy value is {register.healthy_text}"
                )
        if not wrong:
            return None
        return (
            f"{'; '.join(wrong)}. Somebody may have left a fault written: put it right with `fiberhil bench poke`, "
            "or correct `healthy` in the register map"
        )

    def words(self, originals: Mapping[str, int], faults: Mapping[str, float]) -> dict[str, int]:
        """Return the word that each register must hold to imitate the faults. Raise if one would be unsafe.

        Parameters
        ----------
        originals : dict
            The raw word of each register in the healthy unit, by name.
        faults : dict
            [dB] The severity of each fault, by name.
        """
        words = dict(originals)
        for name, original_word in originals.items():
            shift = sum(
                self.faults[fault].registers.get(name, 0) * severity_db
                for fault, severity_db in faults.items()
            )
            if not shift:
                continue
            register = self.registers[name]
            value = register.shifted(register.decode(original_word), shift)
            in_range(f"register {name}", value, register.min, register.max)
            words[name] = register.encode(float(value))
        return words
