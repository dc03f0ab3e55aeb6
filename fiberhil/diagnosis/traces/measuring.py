"""Measure the events of a layout as an OTDR does: between straight lines fitted to the fiber on each side."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.diagnosis.traces.detection import LEAST_LOSS_DB
from fiberhil.diagnosis.traces.events import Event, Section
from fiberhil.diagnosis.traces.layout import Layout, Zone
from fiberhil.simulator.glass import glass

_FIT_PULSES, _FIT_M = 60, 1500.0
_SLOPE_SPREAD_DB_PER_M = 2.5e-5
_KEEP_SIGMAS = 2.5
# Peaks this high leave a tail, which at worst lies this far below them 50 m on.
_TAILED_DB, _WORST_TAIL_DB = 6.0, 15.0
# For a pulse of 1 ns, from single-mode fiber to multimode at 850 nm. Outside that, a file means another pulse.
_BACKSCATTER_RANGE_DB = (-90, -60)
_MULTIMODE_BACKSCATTER_DB = {850: -68.0, 1300: -76.0}  # typical of a 50 µm core


class Line(NamedTuple):
    """A fit to the flattened level, about its middle."""

    middle: float
    level_db: float
    slope_db: float
    level_variance: float
    slope_variance: float

    def at(self, cell: float) -> tuple[float, float]:
        offset = cell - self.middle
        return self.level_db + self.slope_db * offset, self.level_variance + self.slope_variance * offset**2


def fit_line(layout: Layout, start: int, stop: int, spread_db_per_m: float = _SLOPE_SPREAD_DB_PER_M) -> Line:
    """Where the stretch is too short to tell, its slope stays near that of the whole trace."""
    assert layout.finder
    level_db, offsets = layout.flat_db[start:stop], np.arange(stop - start) - (stop - start - 1) / 2
    variance = float(layout.finder.mean_variance(np.array([start]), np.array([stop]))[0])
    known = (offsets @ offsets) / (variance * len(offsets))
    precision = known + 1 / (spread_db_per_m * layout.cells.size_m) ** 2
    slope_db = (offsets @ level_db) / (variance * len(offsets)) / precision
    return Line(
        (start + stop - 1) / 2, float(level_db.mean()), float(slope_db), variance, float(1 / precision)
    )


def _sides(layout: Layout, place: int) -> tuple[Line | None, Line | None]:
    zones, cells = layout.zones, layout.cells
    reach = max(_FIT_PULSES * cells.pulse, round(_FIT_M / cells.size_m))
    zone, lines = zones[place], list[Line | None]()
    for earlier, later in ((place - 1, place), (place, place + 1)):
        if earlier < 0 or later == len(zones) or zones[later].start - zones[earlier].stop < 1:
            lines.append(None)
            continue
        start, stop = zones[earlier].stop, zones[later].start + 1
        if zones[earlier].peak is not None or earlier == 0:  # what is left of a tail lies in the first part
            start += min(2 * (start - zones[earlier].start), (stop - start) // 3)
        start, stop = (
            (max(start, stop - reach), stop) if zones[later] is zone else (start, min(stop, start + reach))
        )
        lines.append(fit_line(layout, start, stop))
    return lines[0], lines[1]


def _loss(layout: Layout, place: int) -> tuple[float, float] | None:
    before, after = _sides(layout, place)
    if before is None or after is None:
        return None
    (before_db, one), (after_db, other) = (
        before.at(layout.zones[place].start),
        after.at(layout.zones[place].start),
    )
    return before_db - after_db, math.sqrt(one + other)


def _is_tail(layout: Layout, place: int, loss_db: float) -> bool:
    """A step is steeper than the trace beside it. A piece of a tail, or of a wide ramp, is not."""
    zone, earlier = layout.zones[place], layout.zones[place - 1]
    width = zone.stop - zone.start
    if zone.start <= earlier.stop and earlier.peak is None:
        return True
    earlier_db = layout.flat_db[earlier.start] - layout.flat_db[min(earlier.stop, zone.start)]
    if earlier.peak is not None or earlier_db * loss_db > 0 or place == 1:
        settling = earlier.peak is None and place > 1 and abs(loss_db) < abs(earlier_db) / 3
        if zone.start - earlier.stop < (3 * width if settling else max(layout.cells.pulse, 2)):
            return True
    if (
        earlier.peak is not None
        and (height_db := layout.flat_db[earlier.peak] - layout.flat_db[zone.start]) > _TAILED_DB
    ):
        distance_m = (zone.start - earlier.start) * layout.cells.size_m
        worst_db = 5 * math.log10(1 + 10 ** ((height_db - _WORST_TAIL_DB) / 5) * (50 / distance_m) ** 1.3)
        start, stop = (
            max(zone.start - 2 * width, earlier.stop),
            min(zone.stop + 2 * width, len(layout.flat_db)),
        )
        sharp_db = (
            layout.flat_db[start : zone.start + 1].mean()
            - layout.flat_db[min(zone.stop, stop - 1) : stop].mean()
        )
        if abs(loss_db) < worst_db and (
            zone.start - earlier.start < 12 * layout.cells.pulse
            or abs(loss_db) < worst_db / 2
            or sharp_db / loss_db < 0.75
        ):
            return True
    if (
        (earlier.peak is None and place > 1)
        or zone.start - earlier.stop > 3 * (earlier.stop - earlier.start)
        or (length := min(zone.start - earlier.stop, max(zone.start - earlier.start, width))) < 2
    ):
        return False
    line = fit_line(layout, zone.start - length, zone.start + 1, 1.0)
    steady_db = -line.slope_db * (length / 2 + width)
    return steady_db / loss_db > 0.5 and abs(line.slope_db) > 2 * math.sqrt(line.slope_variance)


def prune(layout: Layout) -> None:
    """Drop the steps that the lines do not bear out, the least clear first."""
    zones = layout.zones
    while True:
        doubts = []
        for place in range(1, len(zones) - 1):
            if zones[place].peak is None:
                touches = zones[place].start <= zones[place - 1].stop
                if not (loss := _loss(layout, place)) and not touches:
                    continue  # it runs into the next event
                loss_db, sigma_db = loss or (
                    layout.flat_db[zones[place].start] - layout.flat_db[zones[place].stop - 1],
                    1e-3,
                )
                clarity = min(abs(loss_db) / sigma_db / _KEEP_SIGMAS, abs(loss_db) / LEAST_LOSS_DB)
                if (tail := bool(loss_db) and _is_tail(layout, place, loss_db)) or clarity < 1:
                    doubts.append((clarity, place, tail))
        # Neighbors share a stretch of fiber, so of two that are next to each other only one goes at a time.
        chosen: dict[int, bool] = {}
        for _, place, tail in sorted(doubts):
            if place - 1 not in chosen and place + 1 not in chosen:
                chosen[place] = tail
        for place in sorted(chosen, reverse=True):
            if chosen[place]:  # it is part of the event before
                zones[place - 1].stop = zones[place].stop
            del zones[place]
        if not chosen:
            return


def _backscatter_db(trace: Trace) -> float:
    lowest_db, highest_db = _BACKSCATTER_RANGE_DB
    if trace.backscatter_db and lowest_db < trace.backscatter_db < highest_db:
        return trace.backscatter_db
    if trace.multimode_nm:
        return _MULTIMODE_BACKSCATTER_DB[trace.multimode_nm]
    return glass(trace.wavelength_nm or 1550).backscatter_db


def reflectance_db(trace: Trace, height_db: float) -> float:
    assert trace.pulse_width_ns
    return (
        _backscatter_db(trace)
        + 10 * math.log10(trace.pulse_width_ns)
        + 10 * math.log10(10 ** (max(height_db, 1e-3) / 5) - 1)
    )


def _peak(layout: Layout, trace: Trace, zone: Zone, event: Event) -> Event:
    """Take the height and the edge from the samples themselves, which are finer than the cells."""
    cells = layout.cells
    assert zone.peak is not None
    first, last = (
        int(
            np.clip(
                round((cells.position_m(cell) - trace.start_m) / trace.spacing_m), 0, len(trace.level_db) - 1
            )
        )
        for cell in (zone.start - 1, zone.peak + 1)
    )
    samples_db = trace.level_db[first : last + 1]
    event = replace(event, height_db=float(cells.level_db[zone.peak] - event.level_db))
    if event.height_db > 0.5:
        low = np.flatnonzero(
            samples_db[: samples_db.argmax() + 1] < event.level_db + min(0.5, 0.2 * event.height_db)
        )
        if len(low):
            event = replace(event, position_m=trace.start_m + (first + low[-1] + 0.5) * trace.spacing_m)
    if event.height_db > 3:
        event = replace(event, height_db=float(samples_db.max() - event.level_db))
    event = replace(event, reflectance_db=reflectance_db(trace, event.height_db))
    top = cells.level_db[zone.start : zone.peak + 40 * cells.pulse] > cells.level_db[zone.peak] - 0.15
    if (
        event.height_db > 3
        and top.sum() > 1.25 * cells.pulse + 1
        and cells.level_db[zone.peak] > cells.level_db.max() - 1
    ):
        return event.flagged("saturated")
    return event


def measure(layout: Layout, trace: Trace) -> tuple[list[Event], list[Event], list[Section]]:
    """Return the events from the OTDR's connector to the end, the peaks past the end, and the fiber between."""
    prune(layout)
    cells, zones, events, lit = layout.cells, layout.zones, [], False
    for place, zone in enumerate(zones):
        before, after = _sides(layout, place)
        lit |= before is not None
        # Peaks at the very start have no backscatter before them, so they stand on the first that there is.
        later = (line for other in range(place, len(zones)) if (line := _sides(layout, other)[1]))
        line = before if lit else next(later, None)
        level_db = (
            line.at(zone.start)[0] if line else layout.flat_db[zone.start]
        ) - layout.slope_db * zone.start
        event = Event(
            cells.position_m(zone.start + 0.5), level_db=float(level_db), clear_m=cells.position_m(zone.stop)
        )
        if 0 < place < len(zones) - 1:
            if not (loss := _loss(layout, place)):
                # With no fiber between two events, the first gets the loss of neither, and the second that of both.
                event = event.flagged("merged")
                earlier = next(
                    (line for other in range(place, 0, -1) if (line := _sides(layout, other)[0])), None
                )
                if after and earlier:
                    loss = (
                        earlier.at(zone.start)[0] - after.at(zone.start)[0],
                        math.sqrt(earlier.at(zone.start)[1] + after.at(zone.start)[1]),
                    )
            if loss:
                event = replace(event, loss_db=loss[0], loss_sigma_db=loss[1])
                event = event.flagged("gainer") if loss[0] < -max(2 * loss[1], 0.02) else event
        if zone.peak is not None and cells.level_db[zone.peak] > level_db:
            event = _peak(layout, trace, zone, event)
        events.append(event)

    beyond = []
    for zone in layout.beyond:
        # With no backscatter beside it, a peak is measured against the last there was.
        event = Event(
            cells.position_m(zone.start + 0.5),
            level_db=events[-1].level_db,
            clear_m=cells.position_m(zone.stop + cells.pulse),
        )
        assert zone.peak is not None
        height_db = float(cells.level_db[zone.peak] - event.level_db)
        strength_db = reflectance_db(trace, 5 * math.log10(1 + 10 ** (height_db / 5)))
        beyond.append(replace(event, height_db=height_db, reflectance_db=strength_db))

    sections = []
    for place, (start, stop) in enumerate(layout.stretches()):
        start += min(2 * (start - zones[place].start), (stop - start) // 3) * (
            zones[place].peak is not None or not place
        )
        line = fit_line(layout, min(start, stop), max(stop, start) + 1, 2e-4)
        per_km = 1e3 / cells.size_m
        ends_m = (events[place].position_m, events[place + 1].position_m)
        sections.append(
            Section(
                *ends_m, (layout.slope_db - line.slope_db) * per_km, math.sqrt(line.slope_variance) * per_km
            )
        )
    return events, beyond, sections
