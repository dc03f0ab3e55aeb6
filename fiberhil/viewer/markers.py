"""The markers on the open trace, and what is measured at them."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import METERS_PER_UNIT, Array
from fiberhil.diagnosis.traces.measure.markers import (
    LossMarkers,
    loss_between,
    loss_markers,
    peak_at,
    slope_between,
)
from fiberhil.viewer.content import OpenTrace

EVENT = "E"
# The markers of each mode, in order. The line left of an event runs from L1 to L2, and the right one from R1 to R2.
NAMES = {"loss": ("L1", "L2", EVENT, "R1", "R2"), "slope": ("A", "B")}


class Readout(NamedTuple):
    name: str
    value: str


class Line(NamedTuple):
    """A fitted line to draw, given by its two ends."""

    distances_m: tuple[float, float]
    levels_db: tuple[float, float]


class Measured(NamedTuple):
    readouts: list[Readout]
    lines: list[Line]


class Markers:
    """The markers of one tab.

    Attributes
    ----------
    mode : "loss" or "slope". Only that mode's markers are shown.
    active : the name of the marker that the keys move.
    positions_m : [m] by name, each marker that has been set, of either mode.
    """

    def __init__(self) -> None:
        self.mode = "loss"
        self.active = EVENT
        self.positions_m: dict[str, float] = {}

    @property
    def shown_m(self) -> dict[str, float]:
        return {name: self.positions_m[name] for name in NAMES[self.mode] if name in self.positions_m}

    def clear(self) -> None:
        self.positions_m = {}
        self.set_mode(self.mode)

    def set_mode(self, mode: str) -> None:
        self.mode = mode
        self.active = EVENT if mode == "loss" else NAMES[mode][0]

    def activate_next(self) -> None:
        names = NAMES[self.mode]
        self.active = names[(names.index(self.active) + 1) % len(names)]

    def place(self, shown: OpenTrace, name: str, position_m: float) -> None:
        """Move a marker. Moving the event's marker also moves the other four, to where `diagnose` would fit its lines."""
        if name == EVENT:
            for other in NAMES["loss"]:
                self.positions_m.pop(other, None)
            if shown.analysis.events:
                default_markers = loss_markers(shown.analysis, position_m)
                if default_markers:
                    self.positions_m.update(zip(NAMES["loss"], default_markers, strict=True))
        self.positions_m[name] = position_m

    def measure(self, shown: OpenTrace, distance_unit: str) -> Measured:
        """Return what the markers of the current mode measure. It is empty until they have been set."""
        if self.mode == "slope" and len(self.shown_m) == len(NAMES["slope"]):
            return self._measure_slope(shown, distance_unit)
        if self.mode == "loss" and EVENT in self.positions_m:
            return self._measure_event(shown)
        return Measured([], [])

    def _measure_slope(self, shown: OpenTrace, distance_unit: str) -> Measured:
        start_m, end_m = sorted(self.shown_m.values())
        distance = (end_m - start_m) / METERS_PER_UNIT[distance_unit]
        fall_db = _level_db(shown, start_m) - _level_db(shown, end_m)
        readouts = [
            Readout("Distance", f"{distance:,.2f} {distance_unit}"),
            Readout("Two-point loss", f"{fall_db:z.3f} dB"),
        ]
        slope = None
        if shown.analysis.events:
            slope = slope_between(shown.analysis, start_m, end_m)
        if slope is None:
            readouts.append(Readout("Slope", "no plain fiber"))
            return Measured(readouts, [])
        readouts.append(
            Readout("Slope", f"{slope.attenuation_db_per_km:z.3f} ± {slope.sigma_db_per_km:.3f} dB/km")
        )
        line = Line((start_m, end_m), (slope.start_level_db, slope.end_level_db))
        return Measured(readouts, [line])

    def _measure_event(self, shown: OpenTrace) -> Measured:
        analysis = shown.analysis
        position_m = self.positions_m[EVENT]
        readouts = [Readout("Level", f"{_level_db(shown, position_m):z.3f} dB")]
        if not analysis.events:
            return Measured(readouts, [])

        loss = "no plain fiber on one side"
        lines = []
        if len(self.shown_m) == len(NAMES["loss"]):
            markers = LossMarkers(*self.shown_m.values())
            step = loss_between(analysis, markers)
            if step is not None:
                loss = f"{step.loss_db:z.3f} ± {step.sigma_db:.3f} dB"
                lines = _loss_lines(shown, markers)
        readouts.append(Readout("Loss", loss))

        peak = peak_at(analysis, position_m)
        reflectance = f"{peak.reflectance_db:.1f} dB" if peak else "no peak"
        readouts.append(Readout("Reflectance", reflectance))
        return Measured(readouts, lines)


def _level_db(shown: OpenTrace, position_m: float) -> float:
    """Return the level of the nearest sample."""
    trace = shown.trace
    index = np.clip(round((position_m - trace.start_m) / trace.spacing_m), 0, len(trace.level_db) - 1)
    return float(trace.level_db[index])


def _loss_lines(shown: OpenTrace, markers: LossMarkers) -> list[Line]:
    """Return the two lines whose gap at the event is its loss. Each runs from its outer marker to the event."""
    backscatter = shown.analysis.fiber
    cells = backscatter.cells

    def in_cells(*positions_m: float) -> Array:
        return (np.array(positions_m) - cells.start_m) / cells.size_m

    starts = in_cells(markers.before_start_m, markers.after_start_m)
    ends = in_cells(markers.before_end_m, markers.after_end_m)
    fitted = backscatter.lines(starts, ends)
    far_left_db, far_right_db = fitted.level_db_at(in_cells(markers.before_start_m, markers.after_end_m))
    before_event_db, after_event_db = fitted.level_db_at(in_cells(markers.position_m, markers.position_m))
    return [
        Line((markers.before_start_m, markers.position_m), (far_left_db, before_event_db)),
        Line((markers.position_m, markers.after_end_m), (after_event_db, far_right_db)),
    ]
