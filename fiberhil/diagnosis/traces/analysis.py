"""Everything that one trace shows by itself."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from fiberhil.core.config import Config, within
from fiberhil.core.trace import Trace, pulse_length_m
from fiberhil.diagnosis.traces import kinds
from fiberhil.diagnosis.traces.cells import Cells
from fiberhil.diagnosis.traces.detection import detect
from fiberhil.diagnosis.traces.events import Event, Section
from fiberhil.diagnosis.traces.findings import Finding
from fiberhil.diagnosis.traces.layout import Layout
from fiberhil.diagnosis.traces.measuring import measure

Lead = Annotated[float, within(0, 50_000)]
_MIN_POINTS, _DARKEST_DB = 32, -300
_UNFIT = ("flat-trace", "levels-too-low", "no-fiber")
_GUESSED_PULSE_SAMPLES = 8
_USUAL_DB_PER_KM = {None: 0.28, 850: 2.6, 1300: 0.7}  # single-mode fiber, and multimode by its wavelength
# A peak this strong can echo off reflectors inside the instrument, a little past where the trace predicts.
# Real files show such echoes within 3 pulses and 18 dB down, or up to 174 m on and at least 26 dB down.
_ECHOING_DB = -40.0
_NEAR_ECHO_PULSES, _NEAR_ECHO_BELOW_DB, _FAR_ECHO_M, _FAR_ECHO_BELOW_DB = 3, 10.0, 200.0, 25.0
_STANDING_OUT_DB = 2.0  # 2.5 times the power that noise reaches at one sample in twenty
_LEAD_ERROR = 0.03  # a reel is up to this much longer or shorter than its label says


class Overrides(Config):
    """What the user knows better than the file."""

    launch_lead_m: Lead | None = None
    receive_lead_m: Lead = 0.0
    group_index: Annotated[float, within(1.3, 1.8)] | None = None
    pulse_width_ns: Annotated[float, within(1, 65_535)] | None = None
    wavelength_nm: Annotated[float, within(600, 2000)] | None = None

    def applied(self, trace: Trace) -> Trace:
        stretch = trace.group_index / (self.group_index or trace.group_index)
        return dataclasses.replace(
            trace,
            spacing_m=trace.spacing_m * stretch,
            start_m=trace.start_m * stretch if self.launch_lead_m is None else -self.launch_lead_m,
            group_index=self.group_index or trace.group_index,
            pulse_width_ns=self.pulse_width_ns or trace.pulse_width_ns,
            wavelength_nm=self.wavelength_nm or trace.wavelength_nm,
        )


@dataclass(frozen=True)
class Analysis:
    """What one trace shows.

    Attributes
    ----------
    events : from the OTDR's connector to the end; none if the trace is unfit.
    beyond : the ghosts past the end.
    findings : what was noticed on the way, before any limit is applied.
    is_planned : a PON's scenario has named its splitters and branch ends.
    dark_span_m : from the last backscatter to the last reflection past it.
    """

    trace: Trace
    layout: Layout | None = None
    events: tuple[Event, ...] = ()
    beyond: tuple[Event, ...] = ()
    sections: tuple[Section, ...] = ()
    findings: tuple[Finding, ...] = ()
    is_planned: bool = False
    dark_span_m: tuple[float, float] | None = None
    receive_lead_m: float = 0.0

    def noting(self, *findings: Finding) -> Self:
        return dataclasses.replace(self, findings=(*self.findings, *findings))

    def with_events(self, events: Iterable[Event]) -> Self:
        return dataclasses.replace(self, events=tuple(events))

    @property
    def unfit(self) -> Finding | None:
        """Why the trace cannot be judged at all."""
        return next((finding for finding in self.findings if finding.code in _UNFIT), None)

    @property
    def pulse_m(self) -> float:
        return pulse_length_m(self.trace.pulse_width_ns or 1, self.trace.group_index)

    @property
    def end_seen(self) -> bool:
        return bool(self.layout and self.layout.end_seen)

    @property
    def length_m(self) -> float | None:
        return self.link_end_m if self.events else None

    @property
    def link_end_m(self) -> float:
        """Where the link ends, before any receive lead. The trace must not be unfit."""
        return self.events[-1].position_m - self.receive_lead_m

    def tolerance_m(self, position_m: float) -> float:
        """Return how far apart two readings of one event may lie."""
        return 1.5 * self.pulse_m + 3 * self.trace.spacing_m + 2 + 1e-4 * abs(position_m)

    def lead_slack_m(self, position_m: float, lead_m: float) -> float:
        """Return how far from its stated place the end of a lead may be found."""
        return self.tolerance_m(position_m) + _LEAD_ERROR * lead_m

    def near(self, position_m: float) -> Event | None:
        nearest = min(self.events, key=lambda event: abs(event.position_m - position_m), default=None)
        return (
            nearest
            if nearest and abs(nearest.position_m - position_m) <= self.tolerance_m(position_m)
            else None
        )

    def loss_at(self, position_m: float) -> float | None:
        """Return the loss of the event at a position, or else the step there. None where neither can be measured."""
        layout = self.layout
        assert layout and layout.finder
        if event := self.near(position_m):
            return event.loss_db
        at, gap = (
            layout.cells.cell(position_m) - layout.cells.pulse,
            layout.finder.gap + 2 * layout.cells.pulse,
        )
        for start, stop in layout.stretches():
            if start < at < stop - gap:
                edges = (max(start, at - 4 * gap), at, at + gap, min(stop, at + 5 * gap))
                return float(layout.finder.across(*(np.array([edge]) for edge in edges))[0][0])
        return None

    @property
    def total_loss_db(self) -> float | None:
        """The loss that the trace shows from the start of the link to its end."""
        if (length_m := self.length_m) is None:
            return None
        fiber_db = sum(
            max(min(part.end_m, length_m) - max(part.start_m, 0), 0) * part.attenuation_db_per_km
            for part in self.sections
        )
        own = (event for event in self.events if "lead" not in event.flags)
        return fiber_db / 1e3 + sum(event.loss_db for event in own if event.loss_db is not None)


def analyze(trace: Trace, overrides: Overrides | None = None, classify: bool = True) -> Analysis:
    """Find, measure and classify every event. Any event table in the file is ignored."""
    overrides = overrides or Overrides()
    trace = overrides.applied(trace)
    irregular = tuple(Finding("irregular-file", subject=note) for note in trace.notes)
    analysis = Analysis(trace, findings=irregular, receive_lead_m=overrides.receive_lead_m)
    if len(trace.level_db) < _MIN_POINTS or not np.ptp(trace.level_db):
        return analysis.noting(Finding("flat-trace"))
    if trace.level_db.min() < _DARKEST_DB:
        return analysis.noting(Finding("levels-too-low", None, float(trace.level_db.min()), _DARKEST_DB))
    if not trace.pulse_width_ns:
        trace = dataclasses.replace(trace, pulse_width_ns=_guessed_pulse_ns(trace))
        analysis = analysis.noting(Finding("pulse-guessed", value=trace.pulse_width_ns))
    layout = detect(Cells.of(trace), _USUAL_DB_PER_KM[trace.multimode_nm])
    analysis = dataclasses.replace(analysis, trace=trace, layout=layout)
    if not layout.zones:
        return analysis.noting(Finding("no-fiber"))
    events, peaks, sections = measure(layout, trace)
    if classify:
        events = kinds.classify(events, trace, layout.cells.noise_db)
    analysis = dataclasses.replace(analysis, events=tuple(events), sections=tuple(sections))
    analysis = _with_leads(_with_peaks_past_the_end(analysis, peaks))
    if analysis.end_seen:
        return analysis
    end_m = analysis.events[-1].position_m
    runs_off = end_m > trace.distance_m[-1] - 2 * layout.cells.size_m
    return analysis.noting(Finding("runs-off" if runs_off else "fades", end_m))


def _with_leads(analysis: Analysis) -> Analysis:
    """A lead goes unjudged only where its connector shows. That connector belongs to the link."""
    events, launch_m, receive_m = analysis.events, analysis.trace.launch_lead_m, analysis.receive_lead_m
    first_m, last_m = -np.inf, events[-1].position_m
    if _near_a_lead(analysis, 0, launch_m):
        first_m = -analysis.lead_slack_m(0, launch_m)
    elif launch_m > analysis.tolerance_m(0):
        analysis = analysis.noting(Finding("no-launch-connector", 0.0))
    if receive_m and analysis.end_seen:
        joint_m = last_m - receive_m
        if not (joints := _near_a_lead(analysis, joint_m, receive_m)):
            analysis = analysis.noting(Finding("no-receive-connector", joint_m))
        elif any(joint.reflectance_db is not None for joint in joints):
            last_m = joint_m + analysis.lead_slack_m(joint_m, receive_m)
    later = (
        event if first_m <= event.position_m <= last_m else event.flagged("lead") for event in events[1:]
    )
    return analysis.with_events([events[0].flagged("lead"), *later])


def _near_a_lead(analysis: Analysis, joint_m: float, lead_m: float) -> list[Event]:
    slack_m = analysis.lead_slack_m(joint_m, lead_m)
    return [event for event in analysis.events if abs(event.position_m - joint_m) <= slack_m]


def _guessed_pulse_ns(trace: Trace) -> float:
    """Take the width of the highest peak at half its power, if there is a clear one."""
    level_db, top = trace.level_db, int(trace.level_db.argmax())
    low = np.flatnonzero(level_db < level_db[top] - 1.5)
    before, after = low[low < top], low[low > top]
    samples = after[0] - before[-1] - 1 if len(before) and len(after) else 0
    samples = samples if 0 < samples < min(len(level_db) / 50, 100) else _GUESSED_PULSE_SAMPLES
    return float(samples * trace.spacing_m / pulse_length_m(1, trace.group_index))


def is_echo(analysis: Analysis, peak: Event) -> bool:
    """Return whether earlier reflections would make a ghost of this size at this place."""
    events = [event for event in analysis.events if event.position_m < peak.position_m]
    distance_m = kinds.ghost_distance_m(peak.position_m, events)
    if distance_m <= analysis.tolerance_m(peak.position_m):
        return True
    strongest_db = max((event.reflectance_db or -np.inf for event in events[1:]), default=-np.inf)
    below_db = strongest_db - (peak.reflectance_db or 0)
    distance_m = min(distance_m, peak.position_m - events[-1].position_m)
    return strongest_db > _ECHOING_DB and (
        (distance_m <= _NEAR_ECHO_PULSES * analysis.pulse_m and below_db > _NEAR_ECHO_BELOW_DB)
        or (distance_m <= _FAR_ECHO_M and below_db > _FAR_ECHO_BELOW_DB)
    )


def _stands_out(analysis: Analysis, peak: Event) -> bool:
    """A bump on a tail hardly rises from what lies before it, and one in colored noise is no higher than the rest."""
    assert analysis.layout
    cells = analysis.layout.cells
    at, reach = cells.cell(peak.position_m), 3 * cells.pulse
    top_db = cells.level_db[max(at, 0) : at + reach].max(initial=-np.inf)
    before_db, later_db = cells.level_db[max(at - reach, 0) : at + 1], cells.level_db[at + reach :]
    floor_db = max(before_db.min(), np.quantile(later_db, 0.95) if len(later_db) else cells.noise_db)
    return bool(top_db > floor_db + _STANDING_OUT_DB)


def _with_peaks_past_the_end(analysis: Analysis, peaks: list[Event]) -> Analysis:
    """A peak past the last backscatter that is no ghost has had light through a break, or through a splitter."""
    *events, end = analysis.events
    ghosts = tuple(peak.known_as("ghost") for peak in peaks if is_echo(analysis, peak))
    strangers = [peak for peak in peaks if not is_echo(analysis, peak)]
    analysis = dataclasses.replace(analysis, beyond=ghosts)
    if not any(_stands_out(analysis, peak) for peak in strangers):
        return analysis
    analysis = dataclasses.replace(analysis, dark_span_m=(end.position_m, strangers[-1].position_m))
    if len(strangers) == 1 or not end.kind:
        return analysis
    events.append(end.known_as("branch-end" if any(one.kind == "splitter" for one in events) else "splitter"))
    events += [peak.known_as("branch-end") for peak in strangers[:-1]]
    events.append(strangers[-1].known_as("end"))
    return analysis.with_events(events).noting(Finding("only-reflections", end.position_m))
