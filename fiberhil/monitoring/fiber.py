"""A watched fiber: its stored baseline, its alarms on the board, and the traces that are kept as evidence."""

import hashlib
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fiberhil.core.errors import FiberhilError, about
from fiberhil.core.trace import Trace
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.pipeline import Method
from fiberhil.formats.sor import encode_sor, parse_sor
from fiberhil.instruments.drivers.roles import Acquisition
from fiberhil.monitoring.alarms import CHECK_FAILED, CLEARED, LINK_LOST, RAISED, Alarm
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.otdr import OtdrWatcher, TraceSource, WantedSetup
from fiberhil.monitoring.watched import Status, Watched

KEPT_TRACES = 50  # for each fiber, besides those of its baseline and its standing alarms
_BASELINE_LABEL = "reference"


class FiberSettings(NamedTuple):
    """How one fiber is watched.

    Attributes
    ----------
    place : the names of the fiber, its OTDR and its switch, and the port, as its alarms give them.
    instruments : the names of the OTDR and of each switch on the way.
    folder : where its traces are kept.
    reference : the healthy trace that the user gave.
    """

    name: str
    interval_s: float
    place: dict[str, Any]
    instruments: tuple[str, ...]
    setup: WantedSetup
    folder: Path
    method: Method
    reference: Trace | None = None


class FiberWatcher(Watched):
    """Keeps an `OtdrWatcher` and the disk in step.

    The stored baseline has these facts beside its shots:

    - `reference`: a digest of the last reference that the user gave. Only another one replaces the baseline.
    - `is_given`: whether the baseline is that reference.
    - `is_accepted`: whether a new baseline is due. The old one stays until then, for its OTDR settings.
    """

    kind = "fiber"

    def __init__(self, settings: FiberSettings, otdr: TraceSource, board: Board) -> None:
        super().__init__(
            settings.name, settings.interval_s, settings.instruments, settings.instruments[0], board
        )
        self._settings = settings
        self._kept_traces = deque(board.state.traces(self.name))
        self._has_warned_of_its_end = False
        self._facts = board.state.baseline(self.name) or {}
        shots = self._baseline_shots(settings.reference)

        setup = settings.setup.like(shots[0]) if shots else settings.setup
        self._watcher = OtdrWatcher(
            otdr,
            setup,
            settings.folder,
            shots[0] if shots else None,
            settings.method,
            shots[1:],
            self.name,
            settings.place,
        )
        if self._facts.get("is_accepted"):
            self._watcher.forget_baseline()
        self._watcher.standing = self._alarms_of_traces()

    @property
    def place(self) -> dict[str, Any]:
        return self._settings.place

    def _baseline_shots(self, reference: Trace | None) -> list[Trace]:
        """Return the stored shots. A reference that the state has not seen before replaces them."""
        state = self.board.state
        if reference is not None:
            digest = hashlib.sha256(reference.level_db.tobytes()).hexdigest()
            if digest != self._facts.get("reference"):
                state.drop_shots(self.name)
                state.put_shot(self.name, 0, encode_sor(self._with_its_settings(reference)))
                self._put_facts(reference=digest, is_given=True, is_accepted=False)
                return [reference]
        with about(f"{state.path}: the baseline of {self.name}"):
            shots = [parse_sor(sor) for sor in state.shots(self.name)]
        if reference is not None and self._facts["is_given"]:
            return [reference, *shots[1:]]  # the stored copy is rounded
        return shots

    def _with_its_settings(self, reference: Trace) -> Trace:
        """A table may not state the settings that a SOR file needs. It is compared as if it had the OTDR's."""
        setup = self._settings.setup.like(reference)
        return replace(
            reference,
            wavelength_nm=reference.wavelength_nm or setup.wavelength_nm,
            pulse_width_ns=reference.pulse_width_ns or setup.pulse_width_ns,
        )

    def _put_facts(self, **facts: Any) -> None:
        self._facts |= facts
        self.board.state.put_baseline(self.name, self._facts)

    def _alarms_of_traces(self) -> dict[str, Alarm]:
        alarms = self.board.of(self.name).values()
        return {alarm.id: alarm for alarm in alarms if alarm.kind not in (LINK_LOST, CHECK_FAILED)}

    def measure(self) -> dict[str, Alarm]:
        return self._watcher.poll()

    def record(self, measured: dict[str, Alarm], time_s: float) -> None:
        self._store_new_shots()
        before = self._alarms_of_traces()
        ended = [alarm for alarm in before.values() if alarm.id not in measured]
        news = []
        for alarm in measured.values():
            if alarm.id not in before or alarm.has_grown_since(before[alarm.id]):
                news.append(alarm)
        if ended:
            trace = self._keep_trace(CLEARED)
            for alarm in ended:
                self.board.clear(alarm, trace=trace)
        if news:
            trace = self._keep_trace(RAISED)
            for alarm in news:
                evidence = alarm.evidence | {"trace": trace}
                self.board.report(replace(alarm, evidence=evidence, details=alarm.details | {"trace": trace}))
        if ended or news:
            self._prune_traces()
        self.status = self._status()

    def record_failure(self) -> None:
        super().record_failure()
        self._store_new_shots()

    def accept(self) -> None:
        self._watcher.forget_baseline()
        self._put_facts(is_accepted=True, is_given=False)

    def _store_new_shots(self) -> None:
        for number, acquisition in self._watcher.new_shots:
            if number == 0:
                if self._facts.get("is_accepted"):
                    self._say_where_the_baseline_ends()
                self.board.state.drop_shots(self.name)
                self._put_facts(is_given=False, is_accepted=False)
                self._keep_trace(_BASELINE_LABEL, acquisition)
                self._prune_traces()
            self.board.state.put_shot(self.name, number, acquisition.sor)
        self._watcher.new_shots = []

    def _say_where_the_baseline_ends(self) -> None:
        """A fiber that was accepted while it was still cut looks like a new, shorter route."""
        assert self._watcher.reference is not None
        end_m = self._watcher.reference.events[-1].position_m
        self.board.say(f"{self.name} has a new baseline, in which the light ends at {end_m:.0f} m")

    def _status(self) -> Status:
        analysis = self._watcher.analysis
        reference = self._watcher.reference
        if analysis is None or reference is None or analysis.unfit:
            return Status("unfit", {})
        readings = {"length_meters": analysis.length_m, "loss_db": analysis.total_loss_db}
        measured = {name: value for name, value in readings.items() if value is not None}
        warning = self._unwatched_part(analysis, reference)
        if warning is None:
            return Status("pass", measured)
        if not self._has_warned_of_its_end:
            self._has_warned_of_its_end = True
            self.board.say(f"Warning: {warning}")
        return Status("unfit", measured)

    def _unwatched_part(self, analysis: Analysis, reference: Analysis) -> str | None:
        """Say what part of the fiber the baseline or the newest trace does not reach, if any."""
        end_m = reference.events[-1].position_m
        range_m = analysis.trace.distance_m[-1]
        if reference.end_seen and range_m < end_m:
            return (
                f"{self.name} is {end_m:.0f} m long, and the OTDR's range ends at {range_m:.0f} m. "
                "Nothing beyond that is watched, so give a longer range"
            )
        if not (reference.end_seen or self._settings.method.limits.expected_length_m):
            return (
                f"the baseline of {self.name} does not show the fiber's end, so nothing beyond "
                f"{end_m:.0f} m is watched. Give a longer range or pulse, and accept it anew"
            )
        return None

    def _keep_trace(self, label: str, acquisition: Acquisition | None = None) -> str | None:
        """Return the file's name. A trace that cannot be written must not hold back its alarm."""
        try:
            path = self._watcher.keep_trace(label, acquisition)
        except (FiberhilError, OSError) as error:
            self.board.say(f"Warning: a trace of {self.name} is not kept: {error}")
            return None
        self._kept_traces.append(path)
        self.board.state.put_trace(self.name, path)
        return str(path)

    def _prune_traces(self) -> None:
        """Delete the oldest traces. Only files that this monitor has written are ever touched."""
        needed = {alarm.details.get("trace") for alarm in self.board.of(self.name).values()}
        baselines = [path for path in self._kept_traces if f"-{_BASELINE_LABEL}" in path.name]
        needed.update(str(path) for path in baselines[-1:])
        spare = [path for path in self._kept_traces if str(path) not in needed]
        for path in spare[:-KEPT_TRACES]:
            with suppress(OSError):
                path.unlink()
            self._kept_traces.remove(path)
            self.board.state.drop_trace(path)
