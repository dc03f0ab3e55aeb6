"""A pass needs evidence: what was not measured, and what physics forbids, keep a trace from passing."""

from collections.abc import Iterator

import numpy as np

from fiberhil.diagnosis.traces.analysis import Analysis, is_echo
from fiberhil.diagnosis.traces.events import Event
from fiberhil.diagnosis.traces.findings import Finding
from fiberhil.diagnosis.traces.limits import Limits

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


def doubts(analysis: Analysis, limits: Limits) -> list[Finding]:
    return [
        *_impossible(analysis),
        *_unmeasured(analysis, limits),
        *_blind_at_first(analysis),
        *_too_noisy(analysis, limits),
        *_fiber_past_the_end(analysis),
    ]


def _impossible(analysis: Analysis) -> Iterator[Finding]:
    for event in analysis.events:
        if event.reflectance_db is not None and event.reflectance_db > 0:
            yield Finding("impossible-reflectance", event.position_m, event.reflectance_db, 0.0)
        if event.loss_db is not None and event.loss_db < -_LARGEST_GAIN_DB:
            yield Finding("impossible-gain", event.position_m, -event.loss_db, _LARGEST_GAIN_DB)
    for part in analysis.sections:
        rise_db = -(part.attenuation_db_per_km + _RISE_SIGMAS * part.sigma_db_per_km) * part.length_m / 1e3
        if rise_db > _LARGEST_RISE_DB:
            yield Finding("impossible-slope", part.start_m, rise_db, _LARGEST_RISE_DB, end_m=part.end_m)
    if (total_db := analysis.total_loss_db) is not None and total_db < _LEAST_TOTAL_DB:
        yield Finding("impossible-total", None, total_db, _LEAST_TOTAL_DB)


def _unmeasured(analysis: Analysis, limits: Limits) -> Iterator[Finding]:
    assert limits.reflectance_db is not None
    events, front_m = analysis.events, analysis.events[0].position_m
    for event in judged_events(analysis):
        # Events with no fiber between them are measured together, and the last of them carries the loss.
        carrier = next(
            (one for one in events if one.position_m >= event.position_m and one.loss_db is not None), None
        )
        is_carried = carrier is event or (
            carrier and "merged" in carrier.flags and _joined(events, event, carrier)
        )
        if not is_carried and event.position_m - front_m > analysis.tolerance_m(0):
            yield Finding("loss-unmeasured", event.position_m)
        at_least_db = event.reflectance_db if "saturated" in event.flags else None
        if at_least_db is not None and at_least_db <= limits.reflectance_db:
            yield Finding("peak-clipped", event.position_m, at_least_db, limits.reflectance_db)


def _joined(events: tuple[Event, ...], first: Event, last: Event) -> bool:
    return all(
        "merged" in one.flags for one in events if first.position_m <= one.position_m <= last.position_m
    )


def _blind_at_first(analysis: Analysis) -> Iterator[Finding]:
    front = analysis.events[0]
    hidden_m = front.clear_m - max(front.position_m, 0)
    if hidden_m > max(_USUAL_DEAD_ZONE_PULSES * analysis.pulse_m, _USUAL_DEAD_ZONE_M):
        yield Finding("blind-start", front.position_m, front.clear_m)


def _too_noisy(analysis: Analysis, limits: Limits) -> Iterator[Finding]:
    """Behind a splitter the limits say little anyway, as a branch's loss shows only in part."""
    layout = analysis.layout
    assert layout
    last_m = min([analysis.link_end_m, *(event.position_m for event in analysis.events if event.excused)])
    first, last = (max(layout.cells.cell(at_m), 0) for at_m in (analysis.events[0].clear_m, last_m))
    reach = _AVERAGED_PULSES * layout.cells.pulse
    sigma_db = layout.scatter_db[first : max(last - reach, first)] * np.sqrt(2 / _AVERAGED_PULSES)
    if len(noisy := np.flatnonzero(_SURE_SIGMAS * sigma_db > limits.splice_db)) > reach:
        yield Finding("too-noisy", layout.cells.position_m(first + noisy[0]), limit=limits.splice_db)


def _fiber_past_the_end(analysis: Analysis) -> Iterator[Finding]:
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
        yield Finding("fiber-past-end", end.position_m)
