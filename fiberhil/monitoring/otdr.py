"""Compare a fiber's traces with its baseline, and decide which alarms stand."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.files import write_file
from fiberhil.core.trace import DEFAULT_GROUP_INDEX, NOMINAL_WAVELENGTHS_NM, Trace
from fiberhil.diagnosis.traces.compare.change import Change
from fiberhil.diagnosis.traces.fibers.pairing import same_samples
from fiberhil.diagnosis.traces.fibers.sameness import SAME_LASER_NM
from fiberhil.diagnosis.traces.judge import judge
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.pipeline import Method
from fiberhil.instruments.drivers.roles import Acquisition, Otdr, OtdrSetup
from fiberhil.monitoring.alarms import Alarm

OTHER_LINK = "other-link"
_DEFAULT_WAVELENGTH_NM = 1550
_DEFAULT_PULSE_NS = 100
_DEFAULT_RANGE_KM = 20.0
# The first so many shots without a change teach the instrument's drift. Later ones do not, or a loss that grows
# slowly would be learnt as drift.
_DRIFT_SHOTS = 20
# Noise moves a change from shot to shot. Within so many position tolerances, it is still the same alarm.
_SAME_CHANGE_TOLERANCES = 10
_HIDING_LOSS_DB = 1.0  # behind so much new loss the trace is noisier, and a small change may no longer show
_CLEARING_SHARE = 0.5  # of its loss, which must be gone before an alarm clears, so that it does not flicker
_BREAK_CODES = ("break", "too-short")  # a first trace with one of these shows no healthy fiber


class WantedSetup(NamedTuple):
    """An OTDR's settings as the user gave them. Those that are None follow the baseline, or else a default."""

    wavelength_nm: int | None
    pulse_width_ns: int | None
    range_km: float | None
    averaging_s: int
    group_index: float = DEFAULT_GROUP_INDEX
    baseline_span_km: float | None = None

    def like(self, baseline: Trace) -> Self:
        """Fill in the settings of the trace that later ones are compared with."""
        stated_nm = round(baseline.wavelength_nm or _DEFAULT_WAVELENGTH_NM)
        nominal_nm = min(NOMINAL_WAVELENGTHS_NM, key=lambda nm: abs(nm - stated_nm))
        laser_nm = nominal_nm if abs(nominal_nm - stated_nm) < SAME_LASER_NM else stated_nm
        return self._replace(
            wavelength_nm=self.wavelength_nm or laser_nm,
            pulse_width_ns=self.pulse_width_ns or round(baseline.pulse_width_ns or _DEFAULT_PULSE_NS),
            group_index=baseline.group_index,
            baseline_span_km=(len(baseline.level_db) - 1) * baseline.spacing_m / 1e3,
        )

    def for_otdr(self, otdr: Otdr) -> OtdrSetup:
        """Return the settings, on a range that this OTDR has."""
        span_km = self.range_km
        if span_km is None and self.baseline_span_km is not None:
            span_km = min([self.baseline_span_km, *otdr.ranges_km[-1:]])
        return OtdrSetup(
            self.wavelength_nm or _DEFAULT_WAVELENGTH_NM,
            self.pulse_width_ns or _DEFAULT_PULSE_NS,
            otdr.range_for(span_km or _DEFAULT_RANGE_KM),
            self.averaging_s,
            self.group_index,
        )


class TraceSource(Protocol):
    """An OTDR that is connected to one fiber."""

    def configure(self, setup: WantedSetup) -> None: ...

    def acquire(self) -> Acquisition: ...


class BaselineShot(NamedTuple):
    """A shot that has joined the baseline. Number 0 is the one that traces are compared with."""

    number: int
    acquisition: Acquisition


class _Comparison(NamedTuple):
    """One shot against the baseline. `analysis` is None if it shows another fiber."""

    alarms: dict[str, Alarm]
    analysis: Analysis | None = None
    changes: Sequence[Change] = ()


class OtdrWatcher:
    """Compares each trace with the baseline. An alarm is raised or cleared only if two shots in a row agree.

    Parameters
    ----------
    otdr : TraceSource
    setup : WantedSetup
    folder : path
        Where `keep_trace` writes.
    reference : Trace or None
        The baseline. With None, it is the first trace that is taken.
    method : Method
    other_shots : list of Trace
        Further healthy shots, which show the instrument's drift.
    name, place :
        What its alarms call the fiber, and where they say that it is.

    Attributes
    ----------
    standing : its alarms by ID.
    new_shots : those that have joined the baseline. Whoever stores them empties the list.
    analysis : of the newest trace, or None if that shows another fiber.
    """

    def __init__(
        self,
        otdr: TraceSource,
        setup: WantedSetup,
        folder: Path,
        reference: Trace | None,
        method: Method,
        other_shots: Sequence[Trace] = (),
        name: str = "otdr",
        place: dict[str, Any] | None = None,
    ) -> None:
        self._otdr = otdr
        self._setup = setup
        self._folder = folder
        self._method = method
        self._name = name
        self._place = place or {}
        self._unanalyzed = [] if reference is None else [reference, *other_shots]
        self._latest: Acquisition | None = None
        self.reference: Analysis | None = None
        self.analysis: Analysis | None = None
        self.standing: dict[str, Alarm] = {}
        self.new_shots: list[BaselineShot] = []

    def forget_baseline(self) -> None:
        self._unanalyzed = []
        self.reference = None
        self.standing = {}

    def poll(self) -> dict[str, Alarm]:
        """Take a trace, and a second one if the first shows anything new. Returns the alarms that stand."""
        if self._unanalyzed:
            self.reference = self._method.analyze_reference(self._unanalyzed, strict=False)
            self._unanalyzed = []
        self._otdr.configure(self._setup)
        first = self._compare_a_shot(self.standing)
        news = [alarm_id for alarm_id in first.alarms if self._is_news(first.alarms[alarm_id])]
        ended = [alarm_id for alarm_id, alarm in self.standing.items() if self._has_ended(alarm, first)]
        if not (news or ended):
            return self.standing

        second = self._compare_a_shot(self.standing | first.alarms)
        standing = dict(self.standing)
        for alarm_id in news:
            if alarm_id in second.alarms and self._is_news(second.alarms[alarm_id]):
                standing[alarm_id] = second.alarms[alarm_id]
        for alarm_id in ended:
            if self._has_ended(standing[alarm_id], second):
                del standing[alarm_id]
        self.standing = standing
        return standing

    def _is_news(self, alarm: Alarm) -> bool:
        return alarm.id not in self.standing or alarm.has_grown_since(self.standing[alarm.id])

    def _compare_a_shot(self, known: dict[str, Alarm]) -> _Comparison:
        self._latest = self._otdr.acquire()
        if self.reference is None:
            self._take_as_baseline(self._latest)
        self.analysis = None
        try:
            examined = self._method.examine(self._latest.trace, self.reference)
        except InputError as error:
            alarm = self._other_link(str(error))
            return _Comparison({alarm.id: alarm})

        self.analysis = examined.analysis
        changes = examined.changes or ()
        if not (changes or known):
            self._learn_drift(self._latest, examined.analysis)
        failing = []
        for finding in judge(examined.analysis, self._method.limits, changes).findings:
            if finding.change and finding.effect == "fail":
                failing.append(finding.change)
        alarms = {}
        for change in sorted(failing, key=lambda change: change.badness_db):  # of two at one place, the worse
            alarm = self._alarm_of(change, self._id_of(change, examined.analysis, known))
            alarms[alarm.id] = alarm
        return _Comparison(alarms, examined.analysis, changes)

    def _take_as_baseline(self, acquisition: Acquisition) -> None:
        analysis = self._method.analyze(acquisition.trace)
        flaws = [analysis.unfit] if analysis.unfit else []
        if self._method.limits.expected_length_m:
            findings = judge(analysis, self._method.limits).findings
            flaws += [finding for finding in findings if finding.code in _BREAK_CODES]
        if flaws:
            raise InputError(f"the first trace cannot serve as the reference. {flaws[0]}")
        self.reference = analysis
        self.new_shots = [BaselineShot(0, acquisition)]

    def _learn_drift(self, acquisition: Acquisition, shot: Analysis) -> None:
        assert self.reference
        known_shots = self.reference.other_shots
        if len(known_shots) < _DRIFT_SHOTS and not same_samples(shot.trace, self.reference.trace):
            self.reference = replace(self.reference, other_shots=(*known_shots, shot))
            self.new_shots.append(BaselineShot(len(known_shots) + 1, acquisition))

    def _id_of(self, change: Change, now: Analysis, known: dict[str, Alarm]) -> str:
        """Return the ID of the known alarm at this place, or else a new one."""
        prefix = f"{self._name}/{'cut' if change.kind == 'cut' else 'change'}@"
        for alarm in known.values():
            if alarm.id.startswith(prefix) and _is_at(change, alarm, now):
                return alarm.id
        return f"{prefix}{change.position_m:.0f}m"

    def _has_ended(self, alarm: Alarm, shot: _Comparison) -> bool:
        """An alarm ends only if the shot can see its place, and finds it mended there."""
        if shot.analysis is None or alarm.id in shot.alarms:
            return False
        if alarm.kind == OTHER_LINK:
            return not shot.analysis.unfit
        position_m = alarm.place["position_m"]
        if not _has_light_at(shot, position_m):
            return False
        if alarm.kind == "cut":
            return True
        added_db = _added_loss_before_db(shot, position_m)
        if added_db > max(_HIDING_LOSS_DB, alarm.size_db or 0):
            return False
        if alarm.size_db is None or alarm.size_db < 0:
            return True
        return self._loss_left_db(alarm, shot) < _CLEARING_SHARE * alarm.size_db

    def _loss_left_db(self, alarm: Alarm, shot: _Comparison) -> float:
        """Return how much more than the baseline the shot loses at an alarm's place, though too little to fail."""
        assert shot.analysis and self.reference
        for change in shot.changes:
            if change.loss_change_db is not None and _is_at(change, alarm, shot.analysis):
                return change.loss_change_db
        now_db = shot.analysis.loss_at(alarm.place["position_m"])
        then_db = self.reference.loss_at(alarm.place["position_m"])
        if now_db is None or then_db is None:
            return 0.0
        return now_db - then_db

    def _alarm_of(self, change: Change, alarm_id: str) -> Alarm:
        assert self._latest
        trace = self._latest.trace
        size_db = change.loss_change_db or None
        evidence = {
            "loss_change_db": change.loss_change_db,
            "sigma_db": change.sigma_db,
            "reflectance_change_db": change.reflectance_change_db,
            "possible": change.possible,
            "wavelength_nm": trace.wavelength_nm,
            "pulse_width_ns": trace.pulse_width_ns,
        }
        wording = change.worded_with_suspects()
        if change.kind == "cut":
            assert self.reference
            wording += f"; the baseline's light ends at {self.reference.events[-1].position_m:.0f} m"
        return Alarm(
            alarm_id,
            self._name,
            change.kind,
            f"{self._title}: {wording}",
            place=self._place | {"position_m": change.position_m},
            size_db=size_db,
            evidence=evidence,
            details=change.to_dict(),
        )

    def _other_link(self, reason: str) -> Alarm:
        message = (
            f"{self._title} cannot be compared with its baseline: {reason}. "
            f"If that is as planned, give {argument('accept')} with its name"
        )
        return Alarm(f"{self._name}/{OTHER_LINK}", self._name, OTHER_LINK, message, "doubt", self._place)

    @property
    def _title(self) -> str:
        if "switch" in self._place:
            return f"Fiber {self._name}, on port {self._place['port']} of {self._place['switch']}"
        if "fiber" in self._place:
            return f"Fiber {self._name}"
        return "The fiber"

    def keep_trace(self, label: str, acquisition: Acquisition | None = None) -> Path:
        """Write a trace, by default the newest, as the OTDR gave it. Its name has the time and the label."""
        acquisition = acquisition or self._latest
        assert acquisition
        stem = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{label}"
        path = self._folder.absolute() / f"{stem}.sor"
        for count in itertools.count(1):
            if not path.exists():
                break
            path = path.with_name(f"{stem}-{count}.sor")
        write_file(path, acquisition.sor)
        return path


def _is_at(change: Change, alarm: Alarm, now: Analysis) -> bool:
    # A peak's place is sure, and the next branch's may lie close by.
    tolerances = 1 if change.kind == "branch-end" else _SAME_CHANGE_TOLERANCES
    distance_m = abs(alarm.place["position_m"] - change.position_m)
    return bool(distance_m <= tolerances * now.tolerance_m(change.position_m))


def _has_light_at(shot: _Comparison, position_m: float) -> bool:
    """Return whether the trace reaches a place, and is not cut there."""
    assert shot.analysis
    if shot.analysis.unfit:
        return False
    tolerance_m = shot.analysis.tolerance_m(position_m)
    for change in shot.changes:
        if change.kind == "cut" and change.position_m <= position_m + _SAME_CHANGE_TOLERANCES * tolerance_m:
            return False
    return bool(shot.analysis.events[-1].position_m >= position_m - tolerance_m)


def _added_loss_before_db(shot: _Comparison, position_m: float) -> float:
    assert shot.analysis
    before_m = position_m - _SAME_CHANGE_TOLERANCES * shot.analysis.tolerance_m(position_m)
    added_db = 0.0
    for change in shot.changes:
        if change.loss_change_db is not None and change.position_m < before_m:
            added_db += change.loss_change_db
    return added_db
