"""Some instruments stitch a trace from several gain ranges, each with its own noise and its own level.

The last range has the highest gain. Its noise is the receiver's `sigma`, and each earlier range is noisier.
"""

import numpy as np

from fiberhil.core.units import Array, from_trace_db
from fiberhil.simulator.otdr.receiver import Response

_SINGLE_GAIN = np.ones(1)
_NO_SEAMS = np.empty(0, np.int64)


def drawn_gains(response: Response, rng: np.random.Generator) -> Array:
    """Return the factor by which each range is off in one shot. The first moves only with the launch level."""
    seam_count = len(response.seam_shares)
    if not seam_count:
        return _SINGLE_GAIN
    errors_db = np.zeros(seam_count + 1)
    errors_db[1:] = response.gain_drift_db * rng.standard_normal(seam_count)
    return from_trace_db(errors_db)


def find_seams(backscatter: Array, launch_level: float, response: Response) -> Array:
    """Return the first sample of each range but the first. From there on, the backscatter stays under its limit."""
    if not len(response.seam_shares):
        return _NO_SEAMS
    seams = np.zeros(len(response.seam_shares), np.int64)
    for number, share in enumerate(response.seam_shares):
        brighter = np.flatnonzero(backscatter > launch_level * share)
        if len(brighter):
            seams[number] = brighter[-1] + 1
    return seams
