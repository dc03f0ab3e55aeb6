"""The work of `bench peek` and `bench poke`: read and write an amplifier's registers one at a time."""

import math
from collections.abc import Collection
from typing import NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range, one_of
from fiberhil.core.errors import FiberhilError, InputError, RefusedError, SafetyError
from fiberhil.instruments import records, safety
from fiberhil.instruments.campaigns import breaches
from fiberhil.instruments.drivers.roles import Edfa, PowerMeter
from fiberhil.instruments.guard import ignoring_stop_signals
from fiberhil.instruments.records import BY_HAND, Record
from fiberhil.instruments.register_map import Reading, Register
from fiberhil.instruments.rig import Rig, TelemetryReader, register_values

_SETTLING_S = 1.0  # for the control loop to follow a register, before the limits are checked


class WordState(NamedTuple):
    """A word of the register map, as it is now."""

    name: str
    entry: Reading  # what the map says of it
    word: int
    original_word: int | None  # what `bench restore` would put back, if anything
    notes: tuple[str, ...] = ()


class MappedAmplifier:
    """The amplifier of a rig, with its register map."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._edfa = rig.need(Edfa, "a register")
        register_map = rig.register_map()
        if register_map is None:
            if "registers" not in self._edfa.abilities:
                raise InputError(f"{self._edfa.identity} has no registers that its driver can reach")
            raise InputError("give a register_map under [edfa]; `fiberhil example register-map` prints one")
        self._map = register_map

    def peek(self, register: str | int | None) -> list[WordState]:
        """Read one word, by its name or address. With None, read all that may be written."""
        entries = self._map.words_by_name()
        if register is None:
            names = list(self._map.registers or entries)
        else:
            names = [self._name_of(register, entries)]
        record = self._own_record()
        originals = dict(record["registers"]) if record else {}
        states = []
        for name in names:
            entry = entries[name]
            word = self._edfa.read_register(entry.address)
            states.append(WordState(name, entry, word, originals.get(entry.address)))
        return states

    def poke(self, register: str | int, value: float, allow_register_writes: bool) -> WordState:
        """Record a register's original, and write it. If anything refuses the write, the register is unchanged.

        Parameters
        ----------
        register : str or int
            Its name or address in the map.
        value : float
            In the register's unit.
        allow_register_writes : bool
            Whether the user has permitted this on real hardware.
        """
        name = self._name_of(register, self._map.registers)
        word = self._safe_word(name, value)
        entry = self._map.registers[name]
        self._require_permission(allow_register_writes)
        safety.require_restored(self._rig)

        old_word = self._read_twice(name, entry)
        old_record = self._own_record()
        record = old_record or (records.record_of(self._edfa) | {BY_HAND: True})
        originals, notes = _updated_originals(dict(record["registers"]), entry, old_word, word)
        unseen_db = self._unseen_output_db(originals, name, word)
        pumps_are_on = self._edfa.is_on()
        if pumps_are_on:
            try:
                self._check_limits(unseen_db, use_meter=False)  # the meter shows the present output only
            except SafetyError as error:
                raise SafetyError(f"{name} is not written: with it {error}") from None

        with ignoring_stop_signals():  # a write is never left half checked
            self._store(record | {"registers": sorted(originals.items())})
            try:
                self._edfa.write_register(entry.address, word)
            except (InputError, RefusedError):
                self._store(old_record)
                raise
            if pumps_are_on:
                self._undo_if_over_a_limit(entry, old_word, old_record, unseen_db)
        if self._rig.temporary:
            notes.append("This bench ends with the command; serve one to keep what is written")
        return WordState(name, entry, word, originals.get(entry.address), tuple(notes))

    def _name_of(self, register: str | int, choices: Collection[str]) -> str:
        """Return the map's name for a word that the user gave by name or by address.

        If the name is unknown, the error offers the `choices`.
        """
        entries = self._map.words_by_name()
        if register in entries:
            return str(register)
        try:
            address = int(str(register), base=0)
        except ValueError:
            return one_of("register", str(register), choices or entries)
        for name, entry in entries.items():
            if entry.address == address:
                return name
        raise InputError(f"the register map has nothing at the address {register}")

    def _safe_word(self, name: str, value: float) -> int:
        """Return the raw word for a value, provided that the register may be written with it."""
        if name not in self._map.registers:
            writable = ", ".join(self._map.registers) or "none"
            raise InputError(f"{name} is only read; the map allows writing {writable}")
        entry = self._map.registers[name]
        word = entry.encode(float(in_range(name, value, entry.min, entry.max)))
        in_range(f"{name}, rounded to its last digit,", entry.decode(word), entry.min, entry.max)
        return word

    def _require_permission(self, allow_register_writes: bool) -> None:
        identity = self._edfa.identity
        if self._edfa.read_only:
            raise InputError(f"{identity} {self._edfa.read_only}")
        if not allow_register_writes and not identity.virtual:
            raise InputError(
                f"this writes a register of {identity}; to permit that, add {argument('allow_register_writes')}"
            )

    def _read_twice(self, name: str, entry: Register) -> int:
        """A noisy line can change a digit, and a wrong original would be restored for good."""
        word = self._edfa.read_register(entry.address)
        if word != self._edfa.read_register(entry.address):
            raise SafetyError(f"register {name} does not read the same twice")
        entry.require_safe(name, word)
        return word

    def _own_record(self) -> Record | None:
        """Return the record that this user's earlier pokes have left, if any."""
        own_files = [file for file in safety.records_of(self._rig, self._edfa) if file.is_ours]
        return own_files[-1].read() if own_files else None

    def _store(self, record: Record | None) -> None:
        """Write the record to disk. If it has no register to restore, remove it."""
        if self._rig.temporary:
            return
        if record and record["registers"]:
            records.store(self._edfa, record)
        else:
            records.record_path(self._edfa).unlink(missing_ok=True)

    def _unseen_output_db(self, originals: dict[int, int], name: str, word: int) -> float:
        """Return how far the true output will lie above the module's reading, after this and all earlier pokes."""
        values = register_values(self._edfa, self._map)
        values[name] = self._map.registers[name].decode(word)
        healthy_values = dict(values)
        for register_name, entry in self._map.registers.items():
            if isinstance(entry.healthy, float):
                healthy_values[register_name] = entry.healthy
            elif entry.address in originals:
                healthy_values[register_name] = entry.decode(originals[entry.address])
        return self._map.unseen_output_db(healthy_values, values)

    def _check_limits(self, unseen_db: float, use_meter: bool) -> None:
        bench = self._rig.bench
        if bench.limits.max_output_dbm is None or bench.limits.max_current_ma is None:
            raise InputError(
                "the pumps are on, so the bench file must give limits.max_output_dbm and limits.max_current_ma"
            )
        meter = self._rig.get(PowerMeter)
        meter_dbm = math.nan
        if meter and use_meter:
            meter_dbm = meter.power_dbm() + bench.light.meter_loss_db
        readings = TelemetryReader(self._edfa, self._map).read()
        breaches.check_readings(bench.limits, readings, unseen_db, meter_dbm)

    def _undo_if_over_a_limit(
        self, entry: Register, old_word: int, old_record: Record | None, unseen_db: float
    ) -> None:
        """Check the limits after a write, since nobody knows beforehand what current the control loop will draw."""
        try:
            self._rig.clock.sleep(_SETTLING_S)
            self._check_limits(unseen_db, use_meter=True)
        except FiberhilError as error:
            try:
                safety.switch_off(self._edfa)
                self._edfa.write_register(entry.address, old_word)
            except FiberhilError as failure:
                raise SafetyError(
                    f"{error}; then NOT RESTORED: {failure}. Run `fiberhil bench restore`"
                ) from None
            self._store(old_record)
            raise SafetyError(f"{error}. The write is undone, and the pumps are off") from None


def _updated_originals(
    recorded: dict[int, int], entry: Register, old_word: int, new_word: int
) -> tuple[dict[int, int], list[str]]:
    """Return the words to restore after a poke, by address, and any notes for the user.

    If the register has been poked before, its first original is kept.
    """
    originals = dict(recorded)
    originals.setdefault(entry.address, old_word)
    original = entry.decode(originals[entry.address])
    if not entry.is_unhealthy(original):
        return originals, []
    if entry.is_unhealthy(entry.decode(new_word)):
        return originals, [
            f"Its original, {original:g}, is not the map's healthy value of {entry.healthy_text}"
        ]
    del originals[entry.address]  # this poke is a repair, which a restore must not undo
    return originals, [f"It held {entry.decode(old_word):g}, and is now healthy. A restore leaves it so"]
