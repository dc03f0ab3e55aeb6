"""The results of the `bench` commands: an instrument's state, a restore, and a campaign's estimate or recording."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fiberhil.core.errors import InputError
from fiberhil.core.units import unit_of
from fiberhil.datasets.contents import SPLITS
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.summary import summarize
from fiberhil.instruments.campaigns.runner import Outcome
from fiberhil.instruments.register_map import Reading, Register
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, duration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAIN_READINGS = (
    "pd1_dbm",
    "pd4_dbm",
    "pump1_current_ma",
    "pump2_current_ma",
    "case_temperature_c",
    "power_dbm",
)


def _as_bytes(text: str) -> str:
    """Show line ends and noise as escapes."""
    return ascii(text) if text else "nothing"


class _Facts(Result):
    """A result that is one row, with nothing to draw."""

    def rows(self) -> Rows:
        return list(self.facts()), [list(self.facts().values())]

    def draw(self, axes: "Axes") -> None:
        raise InputError("this result holds no measurement to plot")


@dataclass(frozen=True, repr=False)
class InstrumentState(_Facts):
    """One instrument as `bench check` finds it.

    `state` holds its identity, settings and readings, as far as it gave them before any `error`.
    """

    role: str
    driver: str
    address: str
    state: dict[str, Any]
    error: str | None

    def facts(self) -> dict[str, Any]:
        facts = {"role": self.role, "driver": self.driver, "address": self.address} | self.state
        return facts if self.error is None else facts | {"error": self.error}

    def parts(self) -> list[Part]:
        heading = f"{self.role}: {'FAILED' if self.error else 'ok'}, {self.driver} at {self.address}"
        lines = [*self._identity_lines(), *self._reading_lines(), *self.state.get("notes", ())]
        if self.error:
            lines.append(self.error)
        lines += self._mismatch_lines()
        return [heading, *(f"  {line}" for line in lines)]

    def _identity_lines(self) -> list[str]:
        if "model" not in self.state:
            return []
        given = [key for key in ("maker", "model", "serial", "firmware") if self.state[key]]
        return [", ".join(f"{key} {self.state[key]}" for key in given)]

    def _reading_lines(self) -> list[str]:
        state = self.state
        readings = state.get("readings", {})
        values = readings | state
        shown = {name: values[name] for name in _MAIN_READINGS if name in values}
        lines = []
        if readings:
            pumps = "on" if state["pumps_on"] else "off"
            alarms = ", ".join(state["alarms"]) or "none"
            register_count = len(state.get("registers", ()))
            lines.append(
                f"pumps {pumps}, alarms: {alarms}; {len(readings)} of the 34 features; "
                f"{register_count} writable registers"
            )
        elif self.role != "edfa":
            # Settings that are kept by their SCPI commands say little to a reader, and `--json` has them.
            shown |= {name: value for name, value in state.get("settings", {}).items() if ":" not in name}
        if shown:
            lines.append(", ".join(f"{name} {value}" for name, value in shown.items()))
        return lines

    def _mismatch_lines(self) -> list[str]:
        mismatch = self.state.get("mismatch")
        if not mismatch:
            return []
        lines = []
        for exchange in mismatch["exchanges"]:
            lines.append(f"sent:     {_as_bytes(exchange['sent'])}")
            lines.append(f"received: {_as_bytes(exchange['received'])}")
        lines.append(f"likeliest cause: {mismatch['cause']}")
        return lines


@dataclass(frozen=True, repr=False)
class RegisterState(_Facts):
    """One register of an amplifier. `value` and `original` are in the unit that the register's name ends in."""

    name: str
    entry: Reading
    word: int
    original_word: int | None
    notes: tuple[str, ...] = ()

    @property
    def value(self) -> float:
        return self.entry.decode(self.word)

    @property
    def original(self) -> float | None:
        """What a restore puts back, or None if it is not altered."""
        return None if self.original_word is None else self.entry.decode(self.original_word)

    def facts(self) -> dict[str, Any]:
        entry = self.entry
        facts: dict[str, Any] = {"name": self.name, "value": self.value, "unit": unit_of(self.name)}
        facts |= {"address": entry.address, "word": self.word, "writable": isinstance(entry, Register)}
        if isinstance(entry, Register):
            facts |= {"min": entry.min, "max": entry.max, "healthy": entry.healthy, "original": self.original}
        return facts | {"notes": self.notes}

    def parts(self) -> list[Part]:
        entry = self.entry
        details = [f"word {self.word:#06x} at {entry.address:#x}"]
        if isinstance(entry, Register):
            details.append(f"safe from {entry.min:g} to {entry.max:g}")
            if entry.is_unhealthy(self.value):
                details.append(f"healthy is {entry.healthy_text}")
        else:
            details.append("only read")
        if self.original is not None:
            details.append(f"`bench restore` puts back {self.original:g}")
        value = f"{self.value:g} {unit_of(self.name)}".strip()
        return [f"{self.name} = {value} ({'; '.join(details)})", *self.notes]


@dataclass(frozen=True, repr=False)
class Restoration(_Facts):
    """What `bench restore` has done.

    Attributes
    ----------
    restored : by role, whether the instrument was put back. It is None where there was nothing to restore.
    problems : why an instrument was not put back.
    discarded : by role, the file that now holds a record which was given up.
    ready : whether campaigns can start again.
    """

    restored: dict[str, bool | None]
    problems: tuple[str, ...]
    discarded: dict[str, str]
    ready: bool

    def facts(self) -> dict[str, Any]:
        return dict(vars(self))

    def parts(self) -> list[Part]:
        wording = {None: "nothing to restore", False: "NOT RESTORED", True: "restored and read back"}
        lines: list[Part] = []
        for role, done in self.restored.items():
            line = f"{role}: {wording[done]}"
            if done and role == "edfa":
                line += ", pumps off"
            if role in self.discarded:
                line += f"; its record is discarded, and {self.discarded[role]} has the settings to put back by hand"
            lines.append(line)
        return lines


@dataclass(frozen=True, repr=False)
class Estimate(_Facts):
    """How long a campaign would take. `virtual_s` is None on hardware."""

    points: int
    real_s: float
    virtual_s: float | None
    notes: tuple[str, ...]

    def facts(self) -> dict[str, Any]:
        return dict(vars(self))

    def parts(self) -> list[Part]:
        estimate = f"{self.points:,} points: about {duration(self.real_s)} in real time"
        if self.virtual_s is not None:
            estimate += f", and about {duration(self.virtual_s)} on this virtual bench"
        return [*self.notes, estimate]


@dataclass(frozen=True, repr=False)
class Recording(_Facts):
    """A campaign's dataset, and how the run went."""

    dataset: Dataset
    outcome: Outcome
    notes: tuple[str, ...] = ()
    closing: tuple[str, ...] = ()

    def _sizes(self) -> dict[str, int]:
        with self.dataset:
            return {split: len(self.dataset.indices(split)) for split in SPLITS}

    def facts(self) -> dict[str, Any]:
        return {
            "file": str(self.dataset.path),
            "samples": self._sizes(),
            "notes": self.notes,
        } | self.outcome._asdict()

    def parts(self) -> list[Part]:
        about = self.dataset.description
        outcome = self.outcome
        sizes = self._sizes()
        listed = ", ".join(f"{size:,} {split}" for split, size in sizes.items())
        parts: list[Part] = [
            f"Wrote {len(self.dataset):,} {about.origin} {about.kind} to {self.dataset.path}: {listed}"
        ]
        if not sizes["test"]:
            parts.append("Nothing fell to the test split: that takes three runs, or three links of one label")
        points = f"Points: {outcome.taken:,}"
        if outcome.planned:
            points += f" of {outcome.planned:,}"
        if outcome.resumed:
            points += f", {outcome.resumed:,} from an earlier run"
        stops = (f"Stopped before point {stop['before_point']}: {stop['stopped']}" for stop in outcome.stops)
        return [*parts, points, *self.notes, *outcome.findings, *stops, *self.closing]

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.dataset import draw_counts

        draw_counts(axes, self.dataset.description.class_names, summarize(self.dataset))
