"""Find steps in a level that is otherwise flat, at whatever scale the noise lets each be seen."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array

_MAX_STEPS = 400
_SMOOTHED_CELLS = (4, 6, 9)


class Step(NamedTuple):
    """`start` is the last cell before it, and `stop` the first after it. A drop is positive."""

    start: int
    stop: int
    size_db: float
    sigma_db: float


class StepFinder:
    """Compares the means before and after each cell, over lengths that grow threefold.

    Noise is colored and ripple has slow parts, so how the scatter of a mean falls with its length is measured
    on the trace itself.

    Parameters
    ----------
    stretches : the (start, stop) cells between known events, from which that is measured.
    slope_sigma_db : doubt about the slope that was taken out, for each cell.
    floor_db : doubt that no averaging removes.
    sparse : steps are known to be few, so what looks like them at one scale is noise slower than the pulse.
    """

    def __init__(
        self,
        level_db: Array,
        scatter_db: Array,
        pulse: int,
        stretches: list[tuple[int, int]],
        slope_sigma_db: float,
        floor_db: float,
        sparse: bool = False,
    ) -> None:
        self.level_db, self.scatter_db, self.pulse = level_db, scatter_db, pulse
        self.slope_sigma_db, self.floor_db = slope_sigma_db, floor_db
        self.gap, self.shortest = pulse + pulse // 2 + 1, max(pulse, 2)
        self._sums = np.concatenate([[0], np.cumsum(level_db)])
        self._variances = np.concatenate([[0], np.cumsum(scatter_db**2)])
        self.lengths = self.shortest * 3 ** np.arange(5)
        self._total = sum(max(stop - start, 0) for start, stop in stretches)
        shrink = [1.0]
        for length in self.lengths:
            places = [
                np.arange(start + length, stop - length - self.gap, max(int(length) // 4, 1))
                for start, stop in stretches
            ]
            at = np.concatenate([np.empty(0, int), *places])
            if len(at) < 60:
                shrink.append(shrink[-1] / (1 if sparse and len(shrink) < 3 else 1.4))
                continue
            drops = self._mean(at - length, at) - self._mean(at + self.gap, at + self.gap + length)
            # The lower third of the drops is still noise where events lie close together.
            measured = 1.72 * np.quantile(np.abs(drops - np.median(drops)) / scatter_db[at], 1 / 3)
            least = shrink[-1] / (np.sqrt(3) if len(shrink) > 1 else 2.5)
            shrink.append(float(np.clip(measured, least, 1.0 if sparse else shrink[-1])))
        self._shrink = np.array(shrink[1:])

    def _mean(self, start: Array, stop: Array) -> Array:
        return (self._sums[stop] - self._sums[start]) / (stop - start)

    def mean_variance(self, start: Array, stop: Array) -> Array:
        """Return the variance of the mean of these cells."""
        shrink = np.interp(np.log(stop - start), np.log(self.lengths), self._shrink)
        return (self._variances[stop] - self._variances[start]) / (stop - start) * shrink**2

    def across(self, first: Array, start: Array, stop: Array, last: Array) -> tuple[Array, Array]:
        """Return the drop from the cells `first` to `start` to those from `stop` to `last`, and its doubt."""
        slope_db = self.slope_sigma_db * (last + stop - start - first) / 2
        variance = (
            self.mean_variance(first, start) + self.mean_variance(stop, last) + slope_db**2 + self.floor_db**2
        )
        return self._mean(first, start) - self._mean(stop, last), np.sqrt(variance)

    def search(self, start: int, stop: int, spare_sigmas: float, least_db: float) -> list[Step]:
        """Take the clearest step in a stretch, then look on both sides of it.

        A step must beat, by `spare_sigmas`, the largest that noise would make on a trace of this length.
        """
        found: list[Step] = []
        pending = [(start, stop)]
        while pending and len(found) < _MAX_STEPS:
            start, stop = pending.pop()
            if step := self._clearest(start, stop, spare_sigmas, least_db):
                found.append(step)
                pending += [(start, step.start), (step.stop, stop)]
        return sorted(found)

    def _clearest(self, start: int, stop: int, spare_sigmas: float, least_db: float) -> Step | None:
        best = (1.0, 0, 0, 0.0, 0.0)
        for length in self.lengths[self.lengths < 3 * (stop - start)]:
            at = np.arange(start + self.shortest, stop - self.shortest - self.gap + 1, max(length // 12, 1))
            if not len(at):
                return None
            drop_db, sigma_db = self.across(
                np.maximum(at - length, start), at, at + self.gap, np.minimum(at + self.gap + length, stop)
            )
            sigmas = np.sqrt(2 * np.log(3 + self._total / length)) + spare_sigmas
            score = np.where(np.abs(drop_db) >= least_db, np.abs(drop_db) / (sigmas * sigma_db), 0)
            place = score.argmax()
            best = max(best, (score[place], at[place], length, drop_db[place], sigma_db[place]))
        _, at_best, length, size_db, doubt_db = best
        if not length:
            return None
        edge, width = self._ramp(
            max(at_best - length, start), min(at_best + self.gap + length, stop), size_db
        )
        edge = int(edge)
        return Step(edge, min(edge + width + self.pulse // 2 + 1, stop), float(size_db), float(doubt_db))

    def _ramp(self, first: int, last: int, size_db: float) -> tuple[int, int]:
        """Return the edge and the width of the ramp that fits best. Some instruments smooth it far beyond the pulse."""
        level_db = self.level_db[first:last] - self.level_db[first:last].mean()
        count, beyond = len(level_db), np.cumsum(level_db[::-1])[::-1]
        best = (-np.inf, count // 2, self.pulse)
        for width in sorted(
            {self.pulse, 2 * self.pulse, *(w for w in _SMOOTHED_CELLS if w > 2 * self.pulse)}
        ):
            if (edges := np.arange(1, count - width)).size:
                # A ramp is the mean of `width` unit steps, so its product with the level is a running mean.
                product = np.convolve(beyond, np.ones(width) / width, "valid")[edges + 1]
                flat = count - edges - width - 1
                total, squares = flat + (width + 1) / 2, flat + (width + 1) * (2 * width + 1) / (6 * width)
                fit = -np.sign(size_db) * product / np.sqrt(squares - total**2 / count)
                # A wider ramp has to earn its extra freedom.
                price = (width > self.pulse) * 2 * self.pulse * self.scatter_db[first:last].mean() ** 2
                best = max(best, (fit.max() * abs(fit.max()) - price, int(edges[fit.argmax()]), width))
        return first + best[1], best[2]
