"""What lies past the fiber's end: nothing, ghosts, more fiber, or light that has come through a break."""

from dataclasses import replace

import numpy as np

from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.models.tracenet.detections import Detection
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.echoes import echo_distance_m
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.traces.measure.measuring import Measured

# No dead zone of a working receiver is longer than this. So a longer stretch without backscatter is really dark.
DARK_PULSES = 20

# A peak this strong can echo off mirrors inside the instrument.
ECHOING_DB = -40.0
# Real files show such echoes at least 26 dB under the peak, and up to 174 m from where the trace predicts one.
ECHO_BELOW_DB = 25.0
INNER_MIRROR_M = 200.0

# An end that reads stronger than this may be clipped without showing it.
STRONG_END_DB = -30.0
# It may then reflect as much as glass does against air.
_OPEN_END_DB = -14.4
# The receiver's tail and noise may lift the backscatter of an end's echo this far over its predicted level.
PLATEAU_MARGIN_DB = 3.0
# A receiver's tail can look like fiber. Real tails start 9.5 dB or more under the backscatter, and last up to 50 pulses.
TAIL_BELOW_DB = 8.0
TAIL_PULSES = 50


def with_end_findings(analysis: Analysis, detection: Detection, measured: Measured) -> Analysis:
    """Add what the trace shows at its end and past it: ghosts, more fiber, or light that has come through a break.

    Parameters
    ----------
    analysis : Analysis
        The trace with its events.
    detection : Detection
        What the network found on it.
    measured : Measured
        Its measurements, which include the peaks past the end.
    """
    cells = detection.cells
    end = analysis.events[-1]
    if detection.end is None:
        runs_off = len(cells) - measured.edges[-1].cell < DARK_PULSES * cells.pulse_cells
        code = "runs-off" if runs_off else "fades"
        return analysis.noting(Finding(code, end.position_m))

    ghosts = []
    true_peaks = []
    for peak in measured.beyond:
        if _is_ghost(analysis, peak):
            ghosts.append(peak.known_as("ghost"))
        else:
            true_peaks.append(peak)
    analysis = replace(analysis, beyond=tuple(ghosts))
    if _shows_more_fiber(analysis, detection):
        analysis = analysis.noting(Finding("fiber-past-end", end.position_m))
    if true_peaks:  # their light has come through a break, or through a splitter
        return replace(analysis, dark_span_m=(end.position_m, true_peaks[-1].position_m))
    return _with_a_dark_stretch_before_the_end(analysis)


def _is_ghost(analysis: Analysis, peak: Event) -> bool:
    """Return whether a peak past the end is an echo.

    A peak is an echo if it lies exactly where one must fall. So is a peak that lies near such a place, or near the end,
    and is weak enough to have come off a mirror inside the instrument.
    """
    distance_m = echo_distance_m(peak, analysis.events)
    if distance_m <= analysis.tolerance_m(peak.position_m):
        return True
    past_the_end_m = peak.position_m - analysis.events[-1].position_m
    if min(distance_m, past_the_end_m) >= INNER_MIRROR_M:
        return False
    strongest_db = -np.inf
    for event in analysis.events[1:]:
        if event.reflectance_db is not None:
            strongest_db = max(strongest_db, event.reflectance_db)
    assert peak.reflectance_db is not None
    return strongest_db > ECHOING_DB and peak.reflectance_db < strongest_db - ECHO_BELOW_DB


def _shows_more_fiber(analysis: Analysis, detection: Detection) -> bool:
    """Return whether backscatter shows past the end that neither the receiver's tail nor the end's echo explains."""
    cells = detection.cells
    end = analysis.events[-1]
    positions_m = cells.start_m + cells.size_m * np.arange(len(cells))
    is_past_the_end = positions_m > end.position_m
    is_soon_after = positions_m < end.position_m + TAIL_PULSES * cells.resolution_m
    may_be_a_tail = is_soon_after & (cells.level_db < end.level_db - TAIL_BELOW_DB)
    is_more_fiber = detection.is_fiber & is_past_the_end & ~may_be_a_tail

    # The end's echo scatters on its way back, and the end reflects that light to the OTDR. That makes a plateau, which
    # reaches to twice the fiber's length. The light meets the end twice, so on the one-way scale of a trace the
    # plateau lies one reflectance under the fiber.
    if end.reflectance_db is not None:
        reflectance_db = end.reflectance_db
        if "saturated" in end.flags or reflectance_db > STRONG_END_DB:
            reflectance_db = max(reflectance_db, _OPEN_END_DB)
        is_as_faint = cells.level_db < end.level_db + reflectance_db + PLATEAU_MARGIN_DB
        is_within_reach = positions_m < 2 * end.position_m - analysis.events[0].position_m
        is_more_fiber &= ~(is_as_faint & is_within_reach)
    return int(is_more_fiber.sum()) > DARK_PULSES * cells.pulse_cells


def _with_a_dark_stretch_before_the_end(analysis: Analysis) -> Analysis:
    """Note it if the backscatter stops at an event long before the end, so that only reflections show after it."""
    cells = analysis.fiber.cells
    end = analysis.events[-1]
    last_fiber_m = cells.position_m(analysis.fiber.plain_cells[-1])
    first_dark = next((event for event in analysis.events if event.position_m > last_fiber_m), end)
    dead_zone_m = DARK_PULSES * cells.resolution_m
    stops_at_the_event = first_dark.position_m - last_fiber_m < dead_zone_m
    is_long_before_the_end = end.position_m - first_dark.position_m > dead_zone_m
    if not (stops_at_the_event and is_long_before_the_end):
        return analysis
    analysis = replace(analysis, dark_span_m=(first_dark.position_m, end.position_m))
    return analysis.noting(Finding("only-reflections", first_dark.position_m))
