"""Follow a log window by window against a baseline, and find the polls at which each fault begins and ends."""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.faults import PUMP_FAULTS
from fiberhil.diagnosis.amplifiers.checks.population.assessment import NORMAL, UNCHANGED, Assessment, Stage
from fiberhil.diagnosis.amplifiers.checks.population.points import CURRENTS, Point, Series
from fiberhil.diagnosis.amplifiers.robust import without_spikes

NEWEST_POLLS = 3  # are assessed by themselves if they differ, since a window's mean would hide a new fault
_WINDOW_POLLS = 40  # as the shipped model's windows have
_MAX_WINDOWS = 12  # bounds the time that a long log takes
# The newest polls get a stage of their own if their fault is so many times that of their window.
_GROWN_RATIO = 1.5
_ODD_CURRENT_DB = 0.5  # a current that is so far over what the operating point explains is worth a look
_ODD_POLLS = 3  # in a row, so that a wrong reading does not count

Assess = Callable[[Sequence[Point]], Assessment]


class Run(NamedTuple):
    """Stages in a row that name one fault, from the poll at which it begins. `assessments` has one for each stage."""

    start_s: float
    end_s: float
    assessments: list[Assessment]
    is_last: bool


class AssessedLog:
    """A log whose windows have each been assessed.

    Parameters
    ----------
    series : Series
    assess : function
        Compares operating points with the baseline.
    first : int
        The first poll to assess. Those before it are the baseline itself.
    is_probe : bool
        A probe steps through operating points, and is assessed whole.

    Attributes
    ----------
    stages : each window with its assessment, the oldest first.
    """

    def __init__(self, series: Series, assess: Assess, first: int = 0, is_probe: bool = False) -> None:
        self._series = series
        self._assess = assess
        self._known: list[tuple[slice, Assessment]] = []
        if first:
            self._known.append((slice(0, first), UNCHANGED))

        self._windows = [slice(0, len(series))] if is_probe else _windows(first, len(series))
        # The newest is assessed first, so that it has an assessment of its own and not that of a window like it.
        self._assessments = [self._assessed(window) for window in reversed(self._windows)]
        self._assessments.reverse()
        if not is_probe:
            self._add_the_newest_polls()
            self._add_the_oddest_polls(first)

        self.stages = []
        for window, assessment in zip(self._windows, self._assessments, strict=True):
            time_s = series.time_s[window]
            self.stages.append(Stage(float(time_s[0]), float(time_s[-1]), assessment))

    def _assessed(self, rows: slice) -> Assessment:
        """Return the assessment of earlier polls that read alike, or else assess these."""
        for known_rows, assessment in self._known:
            if self._series.reads_alike(rows, known_rows):
                return assessment
        assessment = self._assess(self._series.points(rows))
        self._known.append((rows, assessment))
        return assessment

    def _add_the_newest_polls(self) -> None:
        """Give the newest polls a stage of their own, if they show more than their window does."""
        last = self._windows[-1]
        earlier = slice(last.start, last.stop - NEWEST_POLLS)
        newest = slice(last.stop - NEWEST_POLLS, last.stop)
        if earlier.stop - earlier.start < NEWEST_POLLS or self._series.reads_alike(newest, earlier):
            return
        assessment = self._assess(self._series.points(newest))
        of_the_window = self._assessments[-1]
        has_grown = assessment.severity_db > _GROWN_RATIO * of_the_window.severity_db
        has_grown |= assessment.excess_current_db > max(of_the_window.excess_current_db, 0) + _ODD_CURRENT_DB
        names_more = not assessment.named_parts <= of_the_window.named_parts
        if assessment.causes and (has_grown or (names_more and assessment.is_sure)):
            self._windows.append(newest)
            self._assessments.append(assessment)

    def _add_the_oddest_polls(self, first: int) -> None:
        """Give a stage to a pump that faltered for a few polls. Those are lost in a mean, or lie between two windows."""
        if self._assessments[-1].severity_db > _ODD_CURRENT_DB:
            return
        middle = _oddest_poll(self._series)
        if middle is None or not first < middle < len(self._series) - NEWEST_POLLS:
            return
        oddest = slice(middle - 1, middle + 2)
        assessment = self._assess(self._series.points(oddest))
        if assessment.named_parts & set(PUMP_FAULTS):
            place = bisect.bisect([window.stop for window in self._windows], oddest.stop)
            self._windows.insert(place, oddest)
            self._assessments.insert(place, assessment)

    def runs(self) -> list[Run]:
        """Return each run of stages that is not normal."""
        groups = []  # the places of stages in a row that have one fault
        for _, group in itertools.groupby(
            range(len(self.stages)), lambda place: self._assessments[place].fault
        ):
            groups.append(list(group))
        first_polls = []
        first_poll = 0
        for places in groups:
            first_poll = self._first_poll(places[0], not_before=first_poll)
            first_polls.append(first_poll)

        runs = []
        stops = [*first_polls[1:], len(self._series)]
        for places, first, stop in zip(groups, first_polls, stops, strict=True):
            assessments = [self._assessments[place] for place in places]
            if assessments[-1].fault != NORMAL:
                start_s = float(self._series.time_s[first])
                end_s = float(self._series.time_s[max(stop - 1, first)])
                runs.append(Run(start_s, end_s, assessments, is_last=places is groups[-1]))
        return runs

    def _first_poll(self, place: int, not_before: int) -> int:
        """Return the poll at which the state of this window begins.

        Where the unit turns from normal to faulty or back, that poll is found by bisection. Otherwise it is the
        window's first.
        """
        window = self._windows[place]
        is_normal = self._assessments[place].fault == NORMAL
        was_normal = place == 0 or self._assessments[place - 1].fault == NORMAL
        if was_normal == is_normal or window.stop - window.start > _WINDOW_POLLS:
            previous = self._windows[place - 1] if place else slice(0, 0)
            if previous.stop - previous.start == _ODD_POLLS:  # those few polls keep their own fault
                return max(window.start, previous.stop)
            return max(window.start, not_before)

        def has_turned(poll: int) -> bool:
            return (self._assessed(slice(poll, poll + 1)).fault == NORMAL) == is_normal

        earliest = self._windows[max(place - 1, 0)].start
        polls = range(max(earliest, not_before), window.stop - 1)
        if not polls or has_turned(polls[0]):
            return polls.start
        return polls.start + bisect.bisect(polls, False, key=has_turned)


def _oddest_poll(series: Series) -> int | None:
    """Return the poll whose pump currents lie furthest over what the operating point explains, if any is far over."""
    currents_db = [
        without_spikes(series.symptoms_db[name]) for name in CURRENTS if name in series.symptoms_db
    ]
    if not currents_db or np.ptp(currents_db, axis=1).max() < _ODD_CURRENT_DB:
        return None
    seen_db = np.column_stack(currents_db)
    conditions = [without_spikes(values) for values in (series.input_dbm, series.gain_db)]
    terms = np.column_stack([np.ones(len(series)), *conditions])
    slopes, *_ = np.linalg.lstsq(terms, seen_db, rcond=None)
    excess_db = (seen_db - terms @ slopes).max(axis=1)
    # This is highest at the middle one of a few polls that are all high.
    lasting_db = np.convolve(excess_db, np.ones(_ODD_POLLS) / _ODD_POLLS, "same")
    if lasting_db.max() < _ODD_CURRENT_DB:
        return None
    return int(lasting_db.argmax())


def _windows(first: int, stop: int) -> list[slice]:
    """Return up to twelve windows that are spread over these polls, the last of which ends at the newest."""
    length = min(_WINDOW_POLLS, stop - first)
    count = min(math.ceil((stop - first) / length), _MAX_WINDOWS)
    stops = np.linspace(stop, first + length, count).astype(int)[::-1].tolist()
    return [slice(end - length, end) for end in stops]
