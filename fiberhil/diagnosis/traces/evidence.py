"""A pass needs evidence: what was not measured, and what physics forbids, keep a trace from passing."""

from collections.abc import Iterator

import numpy as np

from fiberhil.diagnosis.traces.analysis import Analysis, is_echo
from fiberhil.diagnosis.traces.limits import Limits
from fiberhil.diagnosis.traces.measuring import Event

_LARGEST_GAIN_DB = 2.5  # beyond what any two kinds of fiber differ by in backscatter
_LARGEST_RISE_DB = 0.1  # along a section; a gainer that was overlooked is smaller
_RISE_SIGMAS = 3  # noise alone seldom tilts a section by more
_LEAST_TOTAL_DB = -0.5  # on a short link, a gainer can outweigh the loss
# Fiber goes on where the level stays this flat, this near what it was, and this far above the noise.
_FLAT_DB, _NEAR_DB, _LIT_DB = 0.2, 4.0, 5.0
_FLAT_PULSES, _LOOK_PULSES = 1, 6  # further on, a receiver's tail is as flat
# Every trace begins with a dead zone. In real files it is mostly under 10 pulses, and otherwise up to 300 m.
_USUAL_DEAD_ZONE_PULSES, _USUAL_DEAD_ZONE_M = 10, 400.0
# A step at the limit must stand this many standard errors out of the noise to be found for sure.
_SURE_SIGMAS, _AVERAGED_PULSES = 4.0, 25


def judged_events(analysis: Analysis) -> list[Event]:
    """Return the events that limits apply to. A ghost is one only where an earlier peak's echo would fall."""
    return [
        event
        for event in analysis.events[1:-1]
        if not (
            event.excused or "lead" in event.flags or (event.kind == "ghost" and is_echo(analysis, event))
        )
    ]


def doubts(analysis: Analysis, limits: Limits) -> list[str]:
    return [
        *_impossible(analysis),
        *_unmeasured(analysis, limits),
        *_blind_at_first(analysis),
        *_too_noisy(analysis, limits),
        *_fiber_past_the_end(analysis),
    ]


def _impossible(analysis: Analysis) -> Iterator[str]:
    cause = "which no fiber gives: the receiver is overloaded, or a setting is wrong"
    for event in analysis.events:
        if event.reflectance_db is not None and event.reflectance_db > 0:
            yield f"The reflectance at {event.position_m:.0f} m reads {event.reflectance_db:+.1f} dB, {cause}"
        if event.loss_db is not None and event.loss_db < -_LARGEST_GAIN_DB:
            yield f"The level rises by {-event.loss_db:.1f} dB at {event.position_m:.0f} m, {cause}"
    for part in analysis.sections:
        rise_db = -(part.attenuation_db_per_km + _RISE_SIGMAS * part.sigma_db_per_km) * part.length_m / 1e3
        if rise_db > _LARGEST_RISE_DB:
            yield f"The level rises along the fiber from {part.start_m:.0f} to {part.end_m:.0f} m, {cause}"
    if (total_db := analysis.total_loss_db) is not None and total_db < _LEAST_TOTAL_DB:
        yield f"The total loss reads {total_db:.2f} dB, {cause}"


def _unmeasured(analysis: Analysis, limits: Limits) -> Iterator[str]:
    assert limits.reflectance_db is not None
    events, front_m = analysis.events, analysis.events[0].position_m
    for event in judged_events(analysis):
        where = f"at {event.position_m:.0f} m"
        # Events with no fiber between them are measured together, and the last of them carries the loss.
        carrier = next(
            (one for one in events if one.position_m >= event.position_m and one.loss_db is not None), None
        )
        is_carried = carrier is event or (
            carrier and "merged" in carrier.flags and _joined(events, event, carrier)
        )
        if not is_carried and event.position_m - front_m > analysis.tolerance_m(0):
            yield f"The loss {where} cannot be measured so near another event; use a shorter pulse, or a lead"
        if "saturated" in event.flags and (event.reflectance_db or 0) <= limits.reflectance_db:
            yield f"The peak {where} is clipped, so its reflectance may be over the limit; use a shorter pulse"


def _joined(events: list[Event], first: Event, last: Event) -> bool:
    return all(
        "merged" in one.flags for one in events if first.position_m <= one.position_m <= last.position_m
    )


def _blind_at_first(analysis: Analysis) -> Iterator[str]:
    front = analysis.events[0]
    hidden_m = front.clear_m - max(front.position_m, 0)
    if hidden_m > max(_USUAL_DEAD_ZONE_PULSES * analysis.pulse_m, _USUAL_DEAD_ZONE_M):
        yield f"The receiver is blind for the first {front.clear_m:.0f} m; use a shorter pulse, or a launch lead"


def _too_noisy(analysis: Analysis, limits: Limits) -> Iterator[str]:
    """Behind a splitter the limits say little anyway, as a branch's loss shows only in part."""
    layout = analysis.layout
    assert layout
    last_m = min([analysis.length_m or 0, *(event.position_m for event in analysis.events if event.excused)])
    first, last = (max(layout.cells.cell(at_m), 0) for at_m in (analysis.events[0].clear_m, last_m))
    reach = _AVERAGED_PULSES * layout.cells.pulse
    sigma_db = layout.scatter_db[first : max(last - reach, first)] * np.sqrt(2 / _AVERAGED_PULSES)
    if len(noisy := np.flatnonzero(_SURE_SIGMAS * sigma_db > limits.splice_db)) > reach:
        yield (
            f"From {layout.cells.position_m(first + noisy[0]):.0f} m on, noise could hide a loss of "
            f"{limits.splice_db:g} dB; use a longer pulse or more averaging"
        )


def _fiber_past_the_end(analysis: Analysis) -> Iterator[str]:
    assert analysis.layout
    cells, end = analysis.layout.cells, analysis.events[-1]
    at, width = cells.cell(end.position_m) + cells.pulse, _FLAT_PULSES * max(cells.pulse, 2)
    level_db = cells.level_db[at : at + _LOOK_PULSES * max(cells.pulse, 2)]
    if not analysis.end_seen or len(level_db) < width:
        return
    windows_db = np.lib.stride_tricks.sliding_window_view(level_db, width)
    lowest_db = max(end.level_db - _NEAR_DB, cells.noise_db + _LIT_DB)
    is_fiber = (windows_db.min(axis=1) > lowest_db) & (windows_db.max(axis=1) < end.level_db + _FLAT_DB)
    if (is_fiber & (np.ptp(windows_db, axis=1) < _FLAT_DB)).any():
        yield f"More fiber shows past {end.position_m:.0f} m, and could not be judged; use a shorter pulse"
