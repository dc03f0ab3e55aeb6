"""Decide what a picture of a trace shows: its frame, its marked events, their close-ups, and where labels go.

`trace.py` draws such a picture with Matplotlib, and `sketch.py` as SVG.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.trace import Trace, TrueEvent, pulse_length_m
from fiberhil.core.units import METERS_PER_UNIT, Array
from fiberhil.diagnosis.traces.measure.analysis import Analysis

MAX_LABELS = 14
LABEL_ROOM = 0.28  # is left above the trace for labels, as a share of the levels' span
_LABEL_ROWS = 5
# A label's width, as a share of the plot's, is this much for each character plus the padding.
_CHARACTER_WIDTH = 0.0062
_LABEL_PADDING = 0.008

_MAX_CLOSE_UPS = 4
CLOSE_UP_PULSES = 15  # a close-up reaches this many pulse lengths to each side
_MIN_CLOSE_UP_SAMPLES = 40  # and at least this many samples

# After the fiber's end, a picture shows this share of its length, and at least this many pulse lengths.
_END_MARGIN_SHARE = 0.06
_MIN_END_MARGIN_PULSES = 12
FALL_SHOWN_DB = 4.0  # a picture reaches this far below the last backscatter
_LONG_UNITS = {"m": "km", "ft": "kft"}


class Mark(NamedTuple):
    """An event that a picture points out. An `important` one is red, gets a close-up, and is labelled first."""

    position_m: float
    text: str
    important: bool


class Frame(NamedTuple):
    """The part of a trace that a picture shows. By default that is all of it.

    Attributes
    ----------
    last_m : [m] the picture ends here.
    lowest_db : [dB] lower levels are clipped to this.
    distance_unit : "m" or "ft". The axis of a whole trace is in thousands of it.
    """

    last_m: float = math.inf
    lowest_db: float = -math.inf
    distance_unit: str = "m"

    @property
    def long_unit(self) -> str:
        return _LONG_UNITS[self.distance_unit]

    @property
    def meters_per_unit(self) -> float:
        return METERS_PER_UNIT[self.distance_unit]

    @property
    def meters_per_long_unit(self) -> float:
        return 1e3 * self.meters_per_unit

    def cropped(self, trace: Trace) -> Trace:
        sample_count = int(np.searchsorted(trace.distance_m, self.last_m)) + 1
        return replace(trace, level_db=np.maximum(trace.level_db[:sample_count], self.lowest_db))


def frame_of(analyses: Sequence[Analysis], distance_unit: str) -> Frame:
    """Return a frame around the fiber of these traces, with just enough after it to show the fall into the noise."""
    if not all(analysis.events for analysis in analyses):
        return Frame(distance_unit=distance_unit)
    last_m = max(map(_last_shown_m, analyses), default=-math.inf)
    lowest_db = min(map(_lowest_shown_db, analyses), default=math.inf)
    return Frame(last_m, lowest_db, distance_unit)


def _last_shown_m(analysis: Analysis) -> float:
    light_end_m = analysis.events[-1].position_m
    if analysis.dark_span_m:
        _, dark_end_m = analysis.dark_span_m
        light_end_m = max(light_end_m, dark_end_m)
    length_m = light_end_m - analysis.trace.start_m
    margin_m = max(_END_MARGIN_SHARE * length_m, _MIN_END_MARGIN_PULSES * analysis.pulse_m)
    return light_end_m + margin_m


def _lowest_shown_db(analysis: Analysis) -> float:
    backscatter = analysis.fiber
    if (
        analysis.dark_span_m
    ):  # reflections past the backscatter rise from the noise, so the noise must show too
        floor_db = backscatter.cells.noise_db
    else:
        floor_db = backscatter.cells.level_db[backscatter.plain_cells].min()
    return float(floor_db) - FALL_SHOWN_DB


def true_marks(events: Sequence[TrueEvent]) -> list[Mark]:
    """Return a mark for each of a simulation's faults, and for each other event that can be seen."""
    marks = []
    for event in events:
        is_fault = event.kind in FIBER_CLASSES
        if not (is_fault or event.visible):
            continue
        text = event.kind
        if event.branch:
            text += f" on {event.branch}"
        if event.apparent_loss_db:
            text += f", {event.apparent_loss_db:.2f} dB"
        if not event.visible:
            text += " (hidden)"
        marks.append(Mark(event.position_m, text, important=is_fault))
    return marks


def stored_marks(trace: Trace) -> list[Mark]:
    """Return a mark for each event in the instrument's own table."""
    marks = []
    for event in trace.events:
        text = "end" if event.source == "end" else f"{event.loss_db:.2f} dB"
        marks.append(Mark(event.position_m, text, important=False))
    return marks


def on_trace(trace: Trace, marks: Sequence[Mark]) -> list[Mark]:
    """Return the marks that lie within the trace."""
    last_m = trace.distance_m[-1]
    return [mark for mark in marks if trace.start_m <= mark.position_m <= last_m]


def close_ups(marks: Sequence[Mark]) -> list[Mark]:
    """Return the marks that get a close-up."""
    important = [mark for mark in marks if mark.important]
    return important[:_MAX_CLOSE_UPS]


class CloseUp(NamedTuple):
    """The samples around a mark. `reference_db` is the reference at the same distances, or None."""

    distance_m: Array
    level_db: Array
    reference_db: Array | None


def close_up_at(mark: Mark, trace: Trace, reference: Trace | None) -> CloseUp:
    """Cut out the samples around a mark. The reference is shifted to meet the trace in the first third of them."""
    pulse_m = pulse_length_m(trace.pulse_width_ns or 0, trace.group_index)
    reach_m = max(CLOSE_UP_PULSES * pulse_m, _MIN_CLOSE_UP_SAMPLES * trace.spacing_m)
    is_shown = np.abs(trace.distance_m - mark.position_m) <= reach_m
    distance_m = trace.distance_m[is_shown]
    level_db = trace.level_db[is_shown]
    if reference is None:
        return CloseUp(distance_m, level_db, None)
    reference_db = np.interp(distance_m, reference.distance_m, reference.level_db)
    first_third = slice(len(distance_m) // 3 + 1)
    shift_db = np.median((level_db - reference_db)[first_third])
    return CloseUp(distance_m, level_db, reference_db + shift_db)


class Label(NamedTuple):
    """Where a mark's text goes.

    Attributes
    ----------
    mark : the mark.
    x_share : its position, as a share of the plot's width.
    row : the row of text, from the top. If None, there is no room, and the mark gets only a tick.
    is_flipped : whether the text ends at the mark, because it would otherwise run off the plot.
    """

    mark: Mark
    x_share: float
    row: int | None = 0
    is_flipped: bool = False


class _Interval(NamedTuple):
    left: float
    right: float

    def overlaps(self, other: "_Interval") -> bool:
        return self.left <= other.right and other.left <= self.right


def labels(marks: Sequence[Mark], left_m: float, right_m: float) -> Iterator[Label]:
    """Lay out the labels of a plot that runs from `left_m` to `right_m`. Each gets the first row in which it fits."""
    taken_by_row: list[list[_Interval]] = [[] for _ in range(_LABEL_ROWS)]
    label_count = 0
    important_first = sorted(marks, key=lambda mark: not mark.important)
    for mark in important_first:
        x_share = (mark.position_m - left_m) / (right_m - left_m)
        width = _CHARACTER_WIDTH * len(mark.text) + _LABEL_PADDING
        is_flipped = x_share + width > 1
        if is_flipped:
            interval = _Interval(x_share - width, x_share)
        else:
            interval = _Interval(x_share, x_share + width)

        row = None
        if label_count < MAX_LABELS:
            row = _first_free_row(taken_by_row, interval)
        if row is not None:
            taken_by_row[row].append(interval)
            label_count += 1
        yield Label(mark, x_share, row, is_flipped)


def _first_free_row(taken_by_row: list[list[_Interval]], interval: _Interval) -> int | None:
    for row, taken in enumerate(taken_by_row):
        if not any(map(interval.overlaps, taken)):
            return row
    return None
