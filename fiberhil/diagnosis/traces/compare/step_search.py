"""Find the steps in the difference of two traces, each at whatever scale the noise lets it be seen."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.measure.noise import RESOLUTION_DB, Noise

# Real repeated shots differ by up to 0.003 dB from one stretch to the next.
LEAST_CHANGE_DB = 0.005
# A step must exceed, by this many standard errors, the largest that noise is expected to make on so long a trace.
# It was set on simulated healthy pairs, for fewer than 2 false alarms in 1,000.
SPARE_SIGMAS = 2.4
# This bounds the time for two traces that differ everywhere.
_MAX_STEPS = 400
# Means of a given length are compared at this many places along that length. Closer places would show the same.
_TRIES_PER_LENGTH = 12


class Step(NamedTuple):
    """A step in a series of values. All places are indices into that series.

    Attributes
    ----------
    start, stop : int
        The last value before the step, and the first after it.
    size_db, sigma_db : float
        [dB] Its size, which is positive for a drop, and the standard error of that.
    first, last : int
        The outermost values that it was measured with.
    """

    start: int
    stop: int
    size_db: float
    sigma_db: float
    first: int
    last: int


class _Candidate(NamedTuple):
    """A drop between two means of `length` values, of which the first ends at `place`. It needs a `score` of 1."""

    score: float
    place: int
    length: int


class StepSearch:
    """Compares the weighted means before and after each place, over lengths that grow threefold.

    Parameters
    ----------
    values_db : array
        [dB] The difference of two traces.
    noise : Noise
        The noise of those values.
    pulse : int
        [values] The pulse's length, over which a step is spread.
    """

    def __init__(self, values_db: Array, noise: Noise, pulse: int) -> None:
        self._count = len(values_db)
        self._noise = noise
        self._pulse = pulse
        self._gap = pulse + pulse // 2 + 1  # between two means, to leave out the step's own flank
        self._lengths = noise.lengths[1:-1]
        weights = noise.sigma_db**-2
        self._running_weight = np.concatenate([[0], np.cumsum(weights)])
        self._running_sum = np.concatenate([[0], np.cumsum(weights * values_db)])

    def steps(self) -> list[Step]:
        """Find the steps, and measure each between its neighbors. They are returned in order."""
        flanks = self._flanks()
        if not flanks:
            return []
        # Each step is measured up to its neighbors, but over no more than the longest length.
        starts, stops = np.array(flanks).T
        longest = self._lengths[-1]
        previous_stops = np.append(0, stops[:-1])
        next_starts = np.append(starts[1:] + 1, self._count)
        firsts = np.maximum(previous_stops, starts - longest)
        ends = np.minimum(next_starts, stops + longest)
        sizes_db, sigmas_db = self._drop(firsts, starts + 1, np.minimum(stops, ends - 1), ends)

        steps = []
        for index, (start, stop) in enumerate(flanks):
            step = Step(
                start=start,
                stop=stop,
                size_db=float(sizes_db[index]),
                sigma_db=float(sigmas_db[index]),
                first=int(firsts[index]),
                last=int(ends[index]) - 1,
            )
            steps.append(step)
        return steps

    def size_db(self, step: Step) -> float:
        """Return the size [dB] that a step has in this series. The step was found in another series of the same cells."""
        before_db, _ = self._mean(step.first, step.start + 1)
        after_db, _ = self._mean(min(step.stop, step.last), step.last + 1)
        return float(before_db - after_db)

    def _flanks(self) -> list[tuple[int, int]]:
        """Return the start and stop of each step, by binary segmentation: take the clearest, then search both sides."""
        flanks: list[tuple[int, int]] = []
        pending = [(0, self._count)]
        while pending and len(flanks) < _MAX_STEPS:
            first, end = pending.pop()
            candidate = self._clearest(first, end)
            if candidate is None:
                continue
            low = max(candidate.place - candidate.length, first)
            high = min(candidate.place + self._gap + candidate.length, end)
            # A step is a ramp of one pulse, so the best split lies half a pulse after its edge.
            middle = self._best_split(low, high)
            start = max(middle - self._pulse // 2 - 1, first)
            stop = min(middle + self._pulse + 1, end)
            flanks.append((start, stop))
            pending += [(first, start), (stop, end)]
        return sorted(flanks)

    def _clearest(self, first: int, end: int) -> _Candidate | None:
        """Return the most significant drop or rise among the values from `first` up to `end`, if any is significant."""
        shortest = int(self._lengths[0])
        earliest = first + shortest
        latest = end - shortest - self._gap
        if latest < earliest:
            return None

        candidates = []
        for length in self._lengths.tolist():
            if length >= 3 * (end - first):
                break  # the length before this one has already covered the whole stretch
            places = np.arange(earliest, latest + 1, max(length // _TRIES_PER_LENGTH, 1))
            after = places + self._gap
            drop_db, sigma_db = self._drop(
                np.maximum(places - length, first), places, after, np.minimum(after + length, end)
            )
            # The largest of n normal values is about sqrt(2 ln n) standard deviations.
            needed_sigmas = np.sqrt(2 * np.log(3 + self._count / length)) + SPARE_SIGMAS
            size_db = np.abs(drop_db)
            scores = np.where(size_db >= LEAST_CHANGE_DB, size_db / (needed_sigmas * sigma_db), 0)
            best = scores.argmax()
            if scores[best] >= 1:
                candidates.append(_Candidate(float(scores[best]), int(places[best]), length))
        return max(candidates, default=None)

    def _best_split(self, low: int, high: int) -> int:
        """Return where a single step best fits the values from `low` up to `high`, by least squares."""
        splits = np.arange(low + 1, high)
        before_db, before_weight = self._mean(low, splits)
        after_db, after_weight = self._mean(splits, high)
        total_weight = before_weight + after_weight
        explained = (before_db - after_db) ** 2 * before_weight * after_weight / total_weight
        return int(splits[np.argmax(explained)])

    def _mean(self, start: Array | int, end: Array | int) -> tuple[Array, Array]:
        """Return the weighted mean of the values from each `start` up to each `end`, and their total weight."""
        weight = self._running_weight[end] - self._running_weight[start]
        mean_db = (self._running_sum[end] - self._running_sum[start]) / weight
        return mean_db, weight

    def _drop(self, first: Array, start: Array, stop: Array, end: Array) -> tuple[Array, Array]:
        """Return the mean from `first` up to `start`, minus that from `stop` up to `end`, and its standard error."""
        before_db, before_weight = self._mean(first, start)
        after_db, after_weight = self._mean(stop, end)
        before_variance = self._noise.variance_inflation(start - first) / before_weight
        after_variance = self._noise.variance_inflation(end - stop) / after_weight
        rounding_variance = 4 * RESOLUTION_DB**2  # of two levels on each of two traces
        return before_db - after_db, np.sqrt(before_variance + after_variance + rounding_variance)
