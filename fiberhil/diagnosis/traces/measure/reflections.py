"""Reflectance from a peak's height, and the return loss of a whole link."""

import math
from collections.abc import Sequence

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.core.units import Array, from_db, from_trace_db, to_db
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.simulator.glass import glass

# A peak's top is the part that lies this near its highest sample. Saturated tops droop by up to 0.1 dB.
CLIPPED_WITHIN_DB = 0.15
# A true pulse is at most this many times its stated width, so a wider top is clipped.
CLIPPED_PULSES = 1.4
# No receiver saturates on a lower peak. Such a peak has a flat top only because the pulse has one.
CLIPPED_FROM_DB = 3.0
# A receiver saturates at the top of its range, so a clipped peak lies this near the trace's highest level.
_NEAR_CEILING_DB = 1
# A narrow peak that is clipped has no time to settle, and may stay this far under the ceiling.
AT_CEILING_DB = 0.25
# The slowest receivers reach the top of a peak within this many pulses.
_PEAK_PULSES = 8

# The backscatter of a 1 ns pulse lies in this range, from single-mode fiber to multimode at 850 nm. A file that
# states a figure outside it has given it for another pulse width.
_LOWEST_BACKSCATTER_DB = -90
_HIGHEST_BACKSCATTER_DB = -60
# Typical of a 50 µm core, by wavelength.
_MULTIMODE_BACKSCATTER_DB = {850: -68.0, 1300: -76.0}


def _backscatter_db(trace: Trace) -> float:
    """Return the share of the trace's pulse that the fiber scatters back."""
    if trace.backscatter_db and _LOWEST_BACKSCATTER_DB < trace.backscatter_db < _HIGHEST_BACKSCATTER_DB:
        per_ns_db = trace.backscatter_db
    elif trace.multimode_nm:
        per_ns_db = _MULTIMODE_BACKSCATTER_DB[trace.multimode_nm]
    else:
        per_ns_db = glass(trace.wavelength_nm or 1550).backscatter_db
    assert trace.pulse_width_ns
    return per_ns_db + float(to_db(trace.pulse_width_ns))


def peak_db(cells: Cells, edge_cell: float, clear_cell: float) -> float:
    """Return the level [dB] of a peak's top, between the cell of its edge and the cell where its dead zone ends."""
    first = min(max(math.ceil(edge_cell), 0), len(cells) - 1)
    last = min(math.floor(clear_cell), first + _PEAK_PULSES * cells.pulse_cells)
    last = max(last, first)
    return float(cells.level_db[first : last + 1].max())


def reflectance_db(trace: Trace, height_db: float, on_backscatter: bool = True) -> float:
    """Return the reflectance [dB] of a peak.

    Parameters
    ----------
    trace : Trace
        It gives the pulse width and the fiber's backscatter.
    height_db : float
        [dB] The peak's top, less the backscatter before it.
    on_backscatter : bool
        Whether the peak stands on backscatter, which is then part of its height.
    """
    reflected = from_trace_db(height_db)  # in multiples of the backscatter
    if on_backscatter:
        reflected = reflected - 1
    return _backscatter_db(trace) + float(to_db(reflected))


def is_clipped(trace: Trace, event: Event) -> bool:
    """Return whether a peak saturated the receiver: its top is as high as the trace goes, and wider than a pulse.

    A narrow peak counts too if it reaches a ceiling that another, wider one shows.
    """
    if event.height_db < CLIPPED_FROM_DB:
        return False
    pulse_samples = trace.pulse_m / trace.spacing_m
    first = max(round((event.position_m - trace.start_m) / trace.spacing_m), 0)
    stop = first + math.ceil(_PEAK_PULSES * pulse_samples) + 2
    samples_db = trace.level_db[first:stop]
    top_db = samples_db.max(initial=-np.inf)
    top_samples = np.count_nonzero(samples_db > top_db - CLIPPED_WITHIN_DB)
    widest_pulse_samples = CLIPPED_PULSES * pulse_samples + 1
    ceiling_db = trace.level_db.max()
    if top_samples > widest_pulse_samples:
        return bool(top_db > ceiling_db - _NEAR_CEILING_DB)
    if top_db <= ceiling_db - AT_CEILING_DB:
        return False
    return _longest_run(trace.level_db > ceiling_db - CLIPPED_WITHIN_DB) > widest_pulse_samples


def _longest_run(flags: Array) -> int:
    """Return the greatest number of flags in a row that are set."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    starts = changes[::2]
    stops = changes[1::2]
    return int(np.max(stops - starts))


def return_loss_db(trace: Trace, cells: Cells, events: Sequence[Event]) -> float:
    """Return the optical return loss [dB] of a stretch of a link, as seen from just before it.

    Steady light returns the area under the trace, counted in pulse lengths.

    Parameters
    ----------
    trace, cells : Trace, Cells
        The trace, and the same averaged into cells.
    events : sequence of Event
        The stretch runs from the first to the last of these. If the first belongs to a lead, as the OTDR's own
        connector does, its peak is left out.
    """
    first = events[0]
    last = events[-1]
    start_m = first.clear_m if "lead" in first.flags else first.position_m
    stretch = slice(max(cells.cell(start_m), 0), cells.cell(last.clear_m))
    relative_power = from_trace_db(cells.level_db[stretch] - first.level_db)
    # A dead zone that is left out hides plain fiber, less the half pulse in which the backscatter builds up.
    hidden_m = max(start_m - first.position_m - cells.pulse_m / 2, 0)
    area_m = relative_power.sum() * cells.size_m + hidden_m
    returned = area_m / cells.pulse_m * from_db(_backscatter_db(trace))
    return -float(to_db(returned))
