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


@dataclass
class Analysis:
    """`events` runs from the OTDR's connector to the end; `beyond` holds the ghosts past it.

    `unfit` says why a trace cannot be judged, and is empty if it can. `doubts` say what keeps it from passing
    although no limit is broken. `dark_span_m` runs from the last backscatter to the last reflection past it.
    """

    trace: Trace
    layout: Layout | None = None
    events: list[Event] = field(default_factory=list)
    beyond: list[Event] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    misfits: list[tuple[float, float, str]] = field(default_factory=list)  # failures against a scenario
    doubts: list[str] = field(default_factory=list)
    unfit: str = ""
    is_planned: bool = False  # a PON's scenario has named its splitters and branch ends
    dark_span_m: tuple[float, float] | None = None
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
    layout = analysis.layout = detect(Cells.of(trace), _USUAL_DB_PER_KM[trace.multimode_nm])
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
    _mark_leads(analysis)
    if not analysis.end_seen:
        end_m = analysis.events[-1].position_m
        runs_off = end_m > trace.distance_m[-1] - 2 * layout.cells.size_m
        cause, cure = (
            ("runs off the trace", "a longer range")
            if runs_off
            else ("fades into the noise", "a longer pulse or more averaging")
        )
        analysis.doubts.append(f"The fiber {cause} at {end_m:.0f} m, so its end is not seen; use {cure}")
    return analysis


def _mark_leads(analysis: Analysis) -> None:
    """A lead goes unjudged only where its connector shows. That connector belongs to the link."""
    events, launch_m, receive_m = analysis.events, analysis.trace.launch_lead_m, analysis.receive_lead_m
    first_m, last_m = -np.inf, events[-1].position_m
    if _near_a_lead(analysis, 0, launch_m):
        first_m = -analysis.lead_slack_m(0, launch_m)
    elif launch_m > analysis.tolerance_m(0):
        analysis.notes.append(
            "No connector shows where the launch lead should end, so the lead is judged too"
        )
    if receive_m and analysis.end_seen:
        joint_m = last_m - receive_m
        if not (joints := _near_a_lead(analysis, joint_m, receive_m)):
            analysis.doubts.append(
                f"No connector shows at {joint_m:.0f} m, where the receive lead should begin: "
                "the fiber may be broken before it, or the lead is given wrongly"
            )
        elif any(joint.reflectance_db is not None for joint in joints):
            last_m = joint_m + analysis.lead_slack_m(joint_m, receive_m)
    for event in events:
        if event is events[0] or not first_m <= event.position_m <= last_m:
            event.flags.append("lead")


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


def _past_the_end(analysis: Analysis, peaks: list[Event]) -> None:
    """A peak past the last backscatter that is no ghost has had light through a break, or through a splitter."""
    events, end, strangers = analysis.events, analysis.events[-1], []
    for peak in peaks:
        if is_echo(analysis, peak):
            peak.kind, peak.probabilities = "ghost", {"ghost": 1.0}
            analysis.beyond.append(peak)
        else:
            strangers.append(peak)
    if not any(_stands_out(analysis, peak) for peak in strangers):
        return
    analysis.dark_span_m = (end.position_m, strangers[-1].position_m)
    if len(strangers) > 1 and end.kind:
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
