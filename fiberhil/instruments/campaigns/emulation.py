"""Make a healthy amplifier imitate faults: through its registers, or else by documented commands."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError, SafetyError
from fiberhil.core.faults import COMPONENTS
from fiberhil.core.units import from_db
from fiberhil.instruments.campaigns.points import Faults
from fiberhil.instruments.drivers.roles import Edfa
from fiberhil.instruments.register_map import RegisterMap


class Emulator(ABC):
    """One way of imitating faults."""

    method: str  # its name in the dataset's recipe
    possible: list[str]  # the faults that it can imitate on this amplifier

    @abstractmethod
    def prepare(self, all_faults: Sequence[Faults]) -> None:
        """Refuse any of a campaign's faults that cannot be imitated. Change nothing."""

    def originals(self) -> dict[int, int]:
        """Return the healthy word of each register that will be written, by address."""
        return {}

    @abstractmethod
    def attenuation_db(self, faults: Faults) -> float:
        """Return the extra loss that the bench's attenuator must add for these faults."""

    def unseen_output_db(self, faults: Faults) -> float:
        """Return how far these faults raise the true output above the amplifier's own reading."""
        return 0.0

    def needs_healthy_reading(self, faults: Faults) -> bool:
        """Return whether the healthy amplifier must settle at the operating point before `apply`."""
        return False

    @abstractmethod
    def rehearse(self, all_faults: Sequence[Faults]) -> None:
        """With the pumps off, send each kind of command that these faults need. The caller restores the settings."""

    @abstractmethod
    def apply(self, faults: Faults) -> None:
        """Make the amplifier show these faults."""

    def verify(self) -> None:  # noqa: B027
        """Check, after a point's polls, that its faults are still in place."""

    @abstractmethod
    def clear(self) -> None:
        """Undo the faults, except for what setting the operating point again will undo."""

    @abstractmethod
    def forget(self) -> None:
        """Assume that the amplifier is as it was found, without sending anything."""


class CommandEmulator(Emulator):
    """Imitates a weak pump by a lower fixed current, and a drifting VOA by a higher set point.

    That opens the control loop, so the telemetry is unlike that of a worn unit. No detector can be falsified.
    """

    method = "commands"

    def __init__(self, edfa: Edfa) -> None:
        self._edfa = edfa
        self._pumps = [f"pump{number}" for number in range(1, edfa.pumps + 1)]
        self.possible = []
        if "current" in edfa.abilities:
            self.possible += self._pumps
        if "voa" in edfa.abilities:
            self.possible.append("voa")
        self.possible.append("passive1")
        self._healthy: dict[str, float] = {}  # the currents and the VOA's loss at this operating point
        self._voa_moved = False

    def prepare(self, all_faults: Sequence[Faults]) -> None:
        for faults in all_faults:
            if any(severity_db < 0 for severity_db in faults.values()):
                raise InputError("a negative severity can be emulated only through a register map")

    def attenuation_db(self, faults: Faults) -> float:
        return faults.get("passive1", 0.0)

    def needs_healthy_reading(self, faults: Faults) -> bool:
        is_inside_amplifier = any(fault != "passive1" for fault in faults)
        return is_inside_amplifier and not self._healthy

    def rehearse(self, all_faults: Sequence[Faults]) -> None:
        used = _names_of(all_faults)
        if used.intersection(self._pumps):
            self._edfa.set_currents(self._edfa.trial_currents_ma())
            self._edfa.set_on(False)  # some units come on with any mode
        if "voa" in used:
            present_db = self._edfa.read(["voa_set_db"])["voa_set_db"]
            self._edfa.set_voa(present_db)

    def apply(self, faults: Faults) -> None:
        if self.needs_healthy_reading(faults):
            self._healthy = self._read_healthy()
        if any(pump in faults for pump in self._pumps):
            self._edfa.set_currents([self._weakened_current_ma(pump, faults) for pump in self._pumps])
        if "voa" in faults:
            self._voa_moved = True
            self._edfa.set_voa(self._healthy["voa_set_db"] + faults["voa"])

    def _read_healthy(self) -> dict[str, float]:
        features = [f"{pump}_current_ma" for pump in self._pumps]
        if "voa" in self.possible:
            features.append("voa_set_db")
        return self._edfa.read(features)

    def _weakened_current_ma(self, pump: str, faults: Faults) -> float:
        ratio = float(from_db(-faults.get(pump, 0)))
        return round(ratio * self._healthy[f"{pump}_current_ma"], 1)

    def clear(self) -> None:
        if self._voa_moved:
            self._edfa.set_voa(self._healthy["voa_set_db"])
        self.forget()

    def forget(self) -> None:
        self._healthy = {}
        self._voa_moved = False


class RegisterEmulator(Emulator):
    """Falsifies the calibration, so that the amplifier's own controller produces the symptoms."""

    method = "registers"

    def __init__(self, edfa: Edfa, register_map: RegisterMap, allow_register_writes: bool) -> None:
        self._edfa = edfa
        self._map = register_map
        self._may_write = allow_register_writes or edfa.identity.virtual
        self.possible = [fault for fault in COMPONENTS if fault in register_map.faults]
        # The raw words of the registers that this campaign uses, by name.
        self._originals: dict[str, int] = {}
        self._written: dict[str, int] = {}

    def prepare(self, all_faults: Sequence[Faults]) -> None:
        register_names: set[str] = set()
        for fault in _names_of(all_faults):
            register_names.update(self._map.faults[fault].registers)
        if register_names and not self._may_write:
            raise InputError(
                f"this campaign writes registers of {self._edfa.identity}; "
                f"to permit that, add {argument('allow_register_writes')}"
            )
        self._originals = self._read(sorted(register_names))
        for name, word in self._originals.items():
            self._map.registers[name].require_safe(name, word)
        for faults in all_faults:
            self._map.words(self._originals, faults)  # this raises if a word would leave its safe range

    def _address(self, name: str) -> int:
        return self._map.registers[name].address

    def _read(self, names: Iterable[str]) -> dict[str, int]:
        return {name: self._edfa.read_register(self._address(name)) for name in names}

    def originals(self) -> dict[int, int]:
        # A noisy line can change a digit, and a wrong original would be restored for good.
        if self._read(self._originals) != self._originals:
            raise SafetyError("the registers do not read the same twice")
        return {self._address(name): word for name, word in self._originals.items()}

    def attenuation_db(self, faults: Faults) -> float:
        return sum(
            self._map.faults[fault].attenuator_db * severity_db for fault, severity_db in faults.items()
        )

    def unseen_output_db(self, faults: Faults) -> float:
        unseen_db = sum(
            self._map.faults[fault].unseen_output_db * severity_db for fault, severity_db in faults.items()
        )
        return max(unseen_db, 0.0)

    def rehearse(self, all_faults: Sequence[Faults]) -> None:
        """Write each register at least once, since a module may be locked, or may ignore an address."""
        untried = set(self._originals)
        for faults in all_faults:
            words = self._map.words(self._originals, faults)
            altered = {name for name in untried if words[name] != self._originals[name]}
            if altered:
                self.apply(faults)
                untried -= altered
        self.clear()

    def apply(self, faults: Faults) -> None:
        for name, word in self._map.words(self._originals, faults).items():
            if word != self._written[name]:
                self._edfa.write_register(self._address(name), word)
                self._written[name] = word

    def verify(self) -> None:
        """A module that has restarted has lost its registers, and its readings would get a wrong label."""
        if self._read(self._written) != self._written:
            raise SafetyError("the registers no longer hold what was written; the module may have restarted")

    def clear(self) -> None:
        self.apply({})

    def forget(self) -> None:
        self._written = dict(self._originals)


def _names_of(all_faults: Iterable[Faults]) -> set[str]:
    return set().union(*all_faults)
