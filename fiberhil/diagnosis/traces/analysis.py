"""Everything that one trace shows by itself."""

import dataclasses
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from fiberhil.core.config import Config, within
from fiberhil.core.trace import Trace, pulse_length_m
from fiberhil.diagnosis.traces import kinds
from fiberhil.diagnosis.traces.cells import Cells
from fiberhil.diagnosis.traces.detection import detect
from fiberhil.diagnosis.traces.layout import Layout
from fiberhil.diagnosis.traces.measuring import Event, Section, measure

Lead = Annotated[float, within(0, 50_000)]
_MIN_POINTS, _DARKEST_DB = 32, -300
_GUESSED_PULSE_SAMPLES = 8
# A peak this strong can echo off reflectors inside the instrument, at places that the trace does not predict.
_ECHOING_DB = -40.0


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


@dataclass
class Analysis:
    """`events` runs from the OTDR's connector to the end; `beyond` holds the ghosts past it.

    `unfit` says why a trace cannot be judged, and is empty if it can.
    """

    trace: Trace
    layout: Layout | None = None
    events: list[Event] = field(default_factory=list)
    beyond: list[Event] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    misfits: list[tuple[float, float, str]] = field(default_factory=list)  # failures against a scenario
    unfit: str = ""
    receive_lead_m: float = 0.0

    @property
    def pulse_m(self) -> float:
        return pulse_length_m(self.trace.pulse_width_ns or 1, self.trace.group_index)

    @property
    def end_seen(self) -> bool:
        return bool(self.layout and self.layout.end_seen)

    @property
    def length_m(self) -> float | None:
        return self.events[-1].position_m - self.receive_lead_m if self.events else None

    def tolerance_m(self, position_m: float) -> float:
        """Return how far apart two readings of one event may lie."""
        return 1.5 * self.pulse_m + 3 * self.trace.spacing_m + 2 + 1e-4 * abs(position_m)

    def near(self, position_m: float) -> Event | None:
        nearest = min(self.events, key=lambda event: abs(event.position_m - position_m), default=None)
        return (
            nearest
            if nearest and abs(nearest.position_m - position_m) <= self.tolerance_m(position_m)
            else None
        )

    def loss_at(self, position_m: float) -> float:
        """Return the loss of the event at a position or, if none was found, the step that the trace shows there."""
        layout = self.layout
        assert layout and layout.finder
        if event := self.near(position_m):
            return event.loss_db or 0.0
        at, gap = (
            layout.cells.cell(position_m) - layout.cells.pulse,
            layout.finder.gap + 2 * layout.cells.pulse,
        )
        for start, stop in layout.stretches():
            if start < at < stop - gap:
                edges = (max(start, at - 4 * gap), at, at + gap, min(stop, at + 5 * gap))
                return float(layout.finder.across(*(np.array([edge]) for edge in edges))[0][0])
        return 0.0

    @property
    def total_loss_db(self) -> float | None:
        """The loss that the trace shows from the start of the link to its end."""
        if (length_m := self.length_m) is None:
            return None
        fiber_db = sum(
            max(min(part.end_m, length_m) - max(part.start_m, 0), 0) * part.attenuation_db_per_km
            for part in self.sections
        )
        return fiber_db / 1e3 + sum(event.loss_db or 0 for event in self.events if "lead" not in event.flags)


def analyze(trace: Trace, overrides: Overrides | None = None, classify: bool = True) -> Analysis:
    """Find, measure and classify every event. Any event table in the file is ignored."""
    overrides = overrides or Overrides()
    analysis = Analysis(
        overrides.applied(trace), notes=list(trace.notes), receive_lead_m=overrides.receive_lead_m
    )
    if len(trace.level_db) < _MIN_POINTS or not np.ptp(trace.level_db):
        analysis.unfit = "the trace is flat, or has too few points"
        return analysis
    if trace.level_db.min() < _DARKEST_DB:
        analysis.unfit = f"its levels go below {_DARKEST_DB} dB, which no instrument measures"
        return analysis
    if not analysis.trace.pulse_width_ns:
        analysis.trace = dataclasses.replace(analysis.trace, pulse_width_ns=_guessed_pulse_ns(analysis.trace))
        analysis.notes.append(
            f"The file gives no pulse width. {analysis.trace.pulse_width_ns:.0f} ns is a guess, on which the reflectances "
            "depend; see --pulse-width-ns"
        )
    trace = analysis.trace
    layout = analysis.layout = detect(Cells.of(trace))
    if not layout.zones:
        analysis.unfit = (
            "no fiber shows above the noise and beyond the dead zone: "
            "none is connected, or the pulse does not suit it"
        )
        return analysis
    analysis.events, peaks, analysis.sections = measure(layout, trace)
    if classify:
        kinds.classify(analysis.events, trace, layout.cells.noise_db)
    _past_the_end(analysis, peaks)
    slack_m, end_m = analysis.tolerance_m(0), analysis.events[-1].position_m
    for event in analysis.events:
        received = overrides.receive_lead_m and event.position_m > end_m - overrides.receive_lead_m + slack_m
        event.flags += ["lead"] * bool(event is analysis.events[0] or event.position_m < -slack_m or received)
    if not layout.end_seen:
        runs_off = end_m > trace.distance_m[-1] - 2 * layout.cells.size_m
        cause, cure = (
            ("runs off the trace", "a longer range")
            if runs_off
            else ("fades into the noise", "a longer pulse or more averaging")
        )
        analysis.notes.append(f"The fiber {cause} at {end_m:.0f} m, so its end is not seen; use {cure}")
    return analysis


def _guessed_pulse_ns(trace: Trace) -> float:
    """Take the width of the highest peak at half its power, if there is a clear one."""
    level_db, top = trace.level_db, int(trace.level_db.argmax())
    low = np.flatnonzero(level_db < level_db[top] - 1.5)
    before, after = low[low < top], low[low > top]
    samples = after[0] - before[-1] - 1 if len(before) and len(after) else 0
    samples = samples if 0 < samples < min(len(level_db) / 50, 100) else _GUESSED_PULSE_SAMPLES
    return float(samples * trace.spacing_m / pulse_length_m(1, trace.group_index))


def _past_the_end(analysis: Analysis, peaks: list[Event]) -> None:
    """Peaks past the last backscatter are ghosts, or the ends of branches whose backscatter is under the noise."""
    events, end = analysis.events, analysis.events[-1]
    strongest_db = max((event.reflectance_db or -np.inf for event in events[1:]), default=-np.inf)
    strangers = []
    for peak in peaks:
        predicted = kinds.ghost_distance_m(peak.position_m, events) <= analysis.tolerance_m(peak.position_m)
        if predicted or (strongest_db > _ECHOING_DB and (peak.reflectance_db or 0) < strongest_db - 10):
            peak.kind, peak.probabilities = "ghost", {"ghost": 1.0}
            analysis.beyond.append(peak)
        else:
            strangers.append(peak)
    if len(strangers) == 1:
        analysis.notes.append(
            f"A weak peak at {strangers[0].position_m:.0f} m lies past the end: some light may pass a break there"
        )
    elif strangers and end.kind:
        has_splitter = any(event.kind == "splitter" for event in events)
        for event, kind in zip(
            [end, *strangers],
            ["branch-end" if has_splitter else "splitter", *["branch-end"] * (len(strangers) - 1), "end"],
            strict=True,
        ):
            event.kind, event.probabilities = kind, {kind: 1.0}
        events += strangers
        analysis.notes.append(
            f"From {end.position_m:.0f} m on, only reflections show; the backscatter is under the noise"
        )
