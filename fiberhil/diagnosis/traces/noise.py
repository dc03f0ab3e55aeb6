"""The one noise model behind every standard error: of a trace's backscatter, and of the difference of two."""

from dataclasses import dataclass

import numpy as np

from fiberhil.core.units import TRACE_DB_PER_NEPER, Array

RESOLUTION_DB = 0.0003  # the standard deviation of rounding to a SOR file's 0.001 dB
_RIPPLE_DB = 0.02  # assumed where too little fiber shows to measure it; real traces have 0.003 to 0.05 dB
_SIGMA_PER_MEDIAN = 1.4826  # of the absolute values of a normal distribution
_FEWEST, _GROUP_PULSES, _MOST_GROUPS, _MOST_USED = 12, 50, 8, 4000  # sizes of the samples that are taken


@dataclass(frozen=True)
class Noise:
    """Noise is colored and ripple has slow parts, so how a mean's scatter falls with its length is measured too.

    Attributes
    ----------
    sigma_db : the standard deviation of each of the cells that it was measured on.
    lengths, shrink : the standard deviation of a mean of so many cells, over that of one.
    """

    sigma_db: Array
    lengths: Array
    shrink: Array

    @classmethod
    def measured(cls, values_db: Array, cells: Array, dimness: Array, pulse: int) -> "Noise":
        """Take the values at some `cells`, in order, and the receiver's noise over the light at each.

        Second differences leave any slope out, and medians the few steps.
        """
        sigma_db = _each_cell_db(values_db, cells, dimness, pulse)
        sums, lengths, shrink = np.concatenate([[0], np.cumsum(values_db)]), [1], [1.0]
        for length in (max(pulse, 2) * 3**power for power in range(6)):
            at = _unbroken(cells, 3 * length - 1, max(length // 3, len(cells) // _MOST_USED, 1))
            if len(at) < 3 * _FEWEST:  # go on as slowly as real ripple does
                shrink.append(shrink[-1] * (length / lengths[-1]) ** (-0.3 if lengths[-1] > 1 else 0))
            else:
                bends = sums[at + 3 * length] - 3 * (sums[at + 2 * length] - sums[at + length]) - sums[at]
                measured = _robust_sigma(bends / (length * np.sqrt(6) * sigma_db[at + length]))
                shrink.append(max(measured, shrink[-1] * np.sqrt(lengths[-1] / length)))
            lengths.append(length)
        return cls(sigma_db, np.array(lengths), np.array(shrink))

    def color(self, count: Array) -> Array:
        """Return how many times the variance of a mean of `count` cells exceeds that of white noise."""
        shrink = np.exp(np.interp(np.log(count), np.log(self.lengths), np.log(self.shrink)))
        return shrink**2 * count


def _unbroken(cells: Array, span: int, stride: int) -> Array:
    """Return some of the places from which `span` more cells follow without a gap."""
    at = np.arange(0, len(cells) - span, stride)
    return at[cells[at + span] - cells[at] == span]


def _robust_sigma(values: Array) -> float:
    middle = len(values) // 2
    return _SIGMA_PER_MEDIAN * float(np.partition(np.abs(values), middle)[middle])


def _each_cell_db(values_db: Array, cells: Array, dimness: Array, pulse: int) -> Array:
    lag = 2 * pulse
    at = _unbroken(cells, 2 * lag, len(cells) // _MOST_USED + 1)
    if len(at) < _FEWEST:
        return np.hypot(_RIPPLE_DB, TRACE_DB_PER_NEPER * dimness)
    at = at[np.argsort(dimness[at + lag])]
    bends_db = (values_db[at] - 2 * values_db[at + lag] + values_db[at + 2 * lag]) / np.sqrt(6)
    edges = np.linspace(0, len(at), np.clip(len(at) // (_GROUP_PULSES * pulse), 1, _MOST_GROUPS) + 1).astype(
        int
    )
    sigmas_db = np.maximum([_robust_sigma(part) for part in np.split(bends_db, edges[1:-1])], RESOLUTION_DB)
    middles = dimness[at[(edges[:-1] + edges[1:]) // 2] + lag]
    # Between the groups it is interpolated. Past the dimmest it grows as the receiver's noise does.
    sigma_db = np.exp(np.interp(np.log(dimness), np.log(middles), np.log(sigmas_db)))
    return sigma_db * np.maximum(dimness / middles[-1], 1)
