"""Find where a trace's events lie, and where its light ends, from the samples alone."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.cells import DB_PER_RELATIVE, Cells, local_scatter_db, running_median, runs
from fiberhil.diagnosis.traces.steps import StepFinder
from fiberhil.simulator.otdr.backscatter import GRAIN_SQRT_M

LEAST_LOSS_DB = 0.04
_SPARE_SIGMAS, _PEAK_SIGMAS, _LEAST_PEAK_DB = 0.9, 6.0, 0.1
_CLIFF_DB = 1.5
_LIT_ABOVE_NOISE_DB = 1.5
_DARK_PEAK_SIGMAS = 6
_TOO_NOISY_DB = 0.35
# A receiver's tail falls by over 2 dB for each factor of e in distance; fiber falls by its attenuation alone.
_TAIL_DB = 0.9
_SPARE_SLOPE_DB_PER_M, _SLOPE_SIGMA_DB_PER_M = 1e-4, 1.2e-5
# A ghost has been reflected twice more than its source, and so is far weaker.
_GHOST_BELOW_DB = 7.0
_SLOW_RIPPLE_DB = 0.003
_CROWDED_PULSES = 400
_MAX_PEAKS = 1000


@dataclass
class Zone:
    """The cells that an event disturbs. `start` is the last clean one before it, `stop` the first after."""

    start: int
    stop: int
    peak: int | None = None


@dataclass
class Layout:
    """`zones` runs from the OTDR's own connector to the end of the light, and is empty if no fiber shows."""

    cells: Cells
    slope_db: float  # of the fiber, for each cell
    flat_db: Array  # the level with that slope taken out
    scatter_db: Array
    zones: list[Zone]
    beyond: list[Zone]  # peaks past the end
    end_seen: bool
    finder: StepFinder | None = None

    def stretches(self) -> list[tuple[int, int]]:
        return [(before.stop, after.start) for before, after in itertools.pairwise(self.zones)]


def detect(cells: Cells) -> Layout:
    level_db, pulse = cells.level_db, cells.pulse
    first, dark = _lit_span(cells)
    slope_db = _typical_slope_db(cells, first, dark)
    flat_db = level_db + slope_db * np.arange(len(level_db))
    scatter_db = _scatter_db(cells, flat_db, dark)
    layout = Layout(cells, slope_db, flat_db, scatter_db, [], [], False)
    if dark - first < 4 * pulse + 4:
        return layout

    peaks = _peaks(layout, first, dark)
    strong = _with_cliffs(layout, [zone for zone in peaks if zone.start < dark], first, dark)
    for zone, limit in zip(strong, [*(zone.start for zone in strong[1:]), dark], strict=True):
        zone.stop = _recovered(layout, zone, max(limit, zone.start + 1))
    layout.zones, layout.end_seen = _up_to_the_end(layout, strong, dark)
    if not layout.zones:
        return layout
    layout.beyond = [
        zone for zone in peaks if zone.start > layout.zones[-1].start and _beats_the_noise(cells, zone)
    ]

    finder = layout.finder = StepFinder(
        flat_db, scatter_db, pulse, layout.stretches(), _SLOPE_SIGMA_DB_PER_M * cells.size_m, 0.004
    )
    for start, stop in layout.stretches():
        quiet = np.flatnonzero(scatter_db[start:stop] < _TOO_NOISY_DB)
        steps = (
            finder.search(start, start + quiet[-1] + 1, _SPARE_SIGMAS, LEAST_LOSS_DB) if len(quiet) else []
        )
        layout.zones += [Zone(step.start, step.stop) for step in steps]
    layout.zones.sort(key=lambda zone: zone.start)
    return layout


def _beats_the_noise(cells: Cells, zone: Zone) -> bool:
    """Past the end there is no backscatter to scatter, so a peak is judged in linear power, above any tail."""
    assert zone.peak is not None
    around = slice(max(zone.peak - 5 * cells.pulse, 0), zone.peak + 5 * cells.pulse + 1)
    top, base = (
        10 ** ((level_db - cells.noise_db) / 5)
        for level_db in (cells.level_db[zone.peak], np.quantile(cells.level_db[around], 0.3))
    )
    return bool(top - base > _DARK_PEAK_SIGMAS)


def _lit_span(cells: Cells) -> tuple[int, int]:
    """Return the first cell with light, and the first from which on there is only noise."""
    lit = running_median(cells.level_db, 8 * max(cells.pulse, 3)) > cells.noise_db + _LIT_ABOVE_NOISE_DB
    lit &= running_median(cells.level_db, 8 * max(cells.pulse, 3)) > cells.level_db.min() + 0.2
    if not lit.any():
        return 0, 0
    first = int(lit.argmax())
    # Noise is colored, so the light has ended only where it stays away.
    gone = ndimage.uniform_filter1d(lit[first:].astype(float), 24 * max(cells.pulse, 3), mode="nearest") < 0.5
    gone &= ~lit[first:]
    return first, first + int(gone.argmax()) if gone.any() else len(lit)


def _typical_slope_db(cells: Cells, first: int, dark: int) -> float:
    """Return the median slope, which events hardly move, drawn towards a usual fiber's where it is unsure."""
    usual_db, spread_db = 2.8e-4 * cells.size_m, 1.5e-4 * cells.size_m
    level_db = cells.level_db[first:dark]
    level_db = (
        level_db[level_db > min(cells.noise_db + 5, np.median(level_db))] if len(level_db) else level_db
    )
    length = max(2 * cells.pulse, min(round(150 / cells.size_m), len(level_db) // 40), 2)
    if (count := len(level_db) // length) < 5:
        return usual_db
    slopes_db = -np.diff(level_db[: count * length].reshape(count, length).mean(axis=1)) / length
    median_db = np.median(slopes_db)
    for _ in range(2):  # most events are losses, and would steepen it
        spread = 1.5 * np.median(np.abs(slopes_db - median_db))
        median_db = np.median(slopes_db[np.abs(slopes_db - median_db) <= 2 * spread])
    variance = (1.3 * spread) ** 2 / count
    return float(
        np.clip(
            (median_db * spread_db**2 + usual_db * variance) / (spread_db**2 + variance),
            0,
            5e-3 * cells.size_m,
        )
    )


def _scatter_db(cells: Cells, flat_db: Array, dark: int) -> Array:
    """Just after a drop the local estimate lags, so the noise that the level implies is a lower bound."""
    scatter_db = local_scatter_db(flat_db, cells.pulse)
    rest = 10 ** (cells.level_db[(dark + len(flat_db)) // 2 :] / 5)
    if len(rest) < 30:
        return scatter_db
    sigma = np.diff(np.quantile(rest, [0.5, 0.9]))[0] / 1.28
    implied_db = DB_PER_RELATIVE * sigma / 10 ** (running_median(cells.level_db, 6 * cells.pulse + 1) / 5)
    if dark < _CROWDED_PULSES * cells.pulse and sigma:
        # On a link of few pulse lengths, events can inflate the estimate beyond what ripple and noise can be.
        ripple_db = DB_PER_RELATIVE * GRAIN_SQRT_M / np.sqrt(cells.pulse * cells.size_m)
        scatter_db = np.clip(
            2 * np.sqrt(ripple_db**2 + _SLOW_RIPPLE_DB**2 + implied_db**2), scatter_db / 2, scatter_db
        )
    return np.maximum(scatter_db, np.minimum(implied_db, 3 * scatter_db))


def _peaks(layout: Layout, first: int, dark: int) -> list[Zone]:
    """A peak rises above what lies just before it, and falls again; a gainer does not."""
    cells, flat_db, scatter_db = layout.cells, layout.flat_db, layout.scatter_db
    pulse, count = cells.pulse, len(flat_db)
    reach = 2 * pulse + 2
    before_db = np.concatenate(
        [
            np.full(1, flat_db[0]),
            ndimage.minimum_filter1d(flat_db, reach, origin=(reach - 1) // 2, mode="nearest")[:-1],
        ]
    )
    doubt_db = np.concatenate([scatter_db[:reach], scatter_db[:-reach]])[:count]
    level_db, rise_db = cells.level_db, flat_db - before_db
    tops = level_db >= ndimage.maximum_filter1d(level_db, pulse | 1 if pulse > 2 else 3)
    tops |= (
        (rise_db > 3)
        & (np.diff(level_db, append=level_db[-1]) < 0.02)
        & (np.diff(level_db, prepend=level_db[0]) > 0)
    )
    tops &= rise_db > np.maximum(_PEAK_SIGMAS * doubt_db, _LEAST_PEAK_DB)
    if dark < count - 10:  # in the noise, heights are judged in linear power
        power = 10 ** (cells.level_db / 5)
        middle, high = np.quantile(power[dark:], [0.5, 0.95])
        near = running_median(power, 40 * pulse + 1)
        stands_out = power - near > 5 * max(high - middle, 10 ** (cells.noise_db / 5) / 4)
        local_top = flat_db >= ndimage.maximum_filter1d(flat_db, 4 * pulse + 1)
        tops = np.where(
            np.arange(count) > dark + reach,
            stands_out & local_top,
            tops
            | (stands_out & local_top & (np.arange(count) >= dark - 4 * reach) & (flat_db - before_db > 1)),
        )

    zones: list[Zone] = []
    tops &= (cells.level_db > cells.noise_db + _LIT_ABOVE_NOISE_DB + 1) & (np.arange(count) >= first - reach)
    for top in np.flatnonzero(tops)[:_MAX_PEAKS].tolist():
        previous = zones[-1].peak if zones else None
        if previous is not None and _same_peak(layout, zones[-1], top, doubt_db[top]):
            zones[-1].peak = top if flat_db[top] > flat_db[previous] + 0.3 else previous
        elif zone := _peak_at(
            layout, top, 0 if previous is None else previous + 1, doubt_db[top], top >= dark
        ):
            zones.append(zone)
    for plateau in _plateaus(layout):
        zones = [zone for zone in zones if not plateau.start - pulse <= (zone.peak or 0) <= plateau.stop] + [
            plateau
        ]
    return sorted(zones, key=lambda zone: zone.start)


def _plateaus(layout: Layout) -> list[Zone]:
    """A saturated top lies at the trace's ceiling, and can be approached slowly and last for many pulses."""
    level_db, pulse = layout.cells.level_db, layout.cells.pulse
    zones = []
    for top, stop in runs(level_db > level_db.max() - 0.2):
        before_db = level_db[max(top - 30 * pulse, 0) : top]
        if (
            stop - top > 2 * pulse
            and len(before_db) > 15 * pulse
            and level_db[top] - (base_db := np.quantile(before_db, 0.3)) > 3
        ):
            zones.append(
                Zone(top - len(before_db) + int(np.flatnonzero(before_db <= base_db + 0.3)[-1]), stop, top)
            )
    return zones


def _fallen(layout: Layout, zone: Zone) -> int:
    """Return the cell at which an event's own pulse has passed."""
    flat_db, pulse = layout.flat_db, layout.cells.pulse
    if zone.peak is None:
        return zone.start + pulse + 1
    height_db = flat_db[zone.peak] - flat_db[zone.start]
    lower = flat_db[zone.peak : zone.peak + (400 if height_db > 3 else 6) * pulse] < flat_db[zone.peak] - min(
        height_db / 2, 2
    )
    return zone.peak + max(pulse, int(lower.argmax())) + 1


def _same_peak(layout: Layout, zone: Zone, top: int, doubt_db: float) -> bool:
    """Two tops with no valley between them are one, if they are close or the first is high enough to saturate."""
    assert zone.peak is not None
    flat_db = layout.flat_db
    saturated = flat_db[zone.peak] - flat_db[zone.start] > 3 and abs(flat_db[top] - flat_db[zone.peak]) < 0.5
    close = top - zone.peak < (30 if saturated and zone.start > layout.cells.pulse else 3) * max(
        layout.cells.pulse, 2
    )
    if top - zone.peak <= layout.cells.pulse:
        return True
    valley_db = min(flat_db[zone.peak], flat_db[top]) - flat_db[zone.peak : top + 1].min()
    return bool(close and valley_db < max(4 * doubt_db, _LEAST_PEAK_DB))


def _peak_at(layout: Layout, top: int, earliest: int, doubt_db: float, in_the_dark: bool) -> Zone | None:
    flat_db, pulse = layout.flat_db, layout.cells.pulse
    reach = 2 * pulse + 2
    earliest = min(max(top - 2 * reach, earliest), top)
    base_db = float(np.median(flat_db[earliest : max(top - reach + 1, earliest + 1)]))
    if top > earliest:  # on an earlier event's slope, the foot is the lowest point
        base_db = min(base_db, flat_db[earliest:top].min() + 3 * doubt_db)
    base_db = max(base_db, layout.cells.noise_db + layout.slope_db * top)  # a dip in the noise is no foot
    height_db = flat_db[top] - base_db
    if height_db < max(5 * doubt_db, _LEAST_PEAK_DB) and not in_the_dark:
        return None
    after = flat_db[top : top + (40 * pulse if height_db > 3 else 3 * pulse + 6)]
    if len(after) > pulse and flat_db[top] - after.min() < max(
        0.55 * min(height_db, 3), min(5 * doubt_db, height_db)
    ):
        return None
    foot_db = base_db + min(2 * doubt_db + 0.05 * min(height_db, 3), height_db / 2)
    low = np.flatnonzero(flat_db[earliest:top] <= foot_db)
    return Zone(earliest + int(low[-1]) if len(low) else max(top - pulse, 0), top + 1, top)


def _with_cliffs(layout: Layout, peaks: list[Zone], first: int, dark: int) -> list[Zone]:
    """Add the OTDR's own connector, and the large drops that follow no peak."""
    flat_db, pulse = layout.flat_db, layout.cells.pulse
    gap = 2 * pulse + 2
    front_top = first + int(flat_db[first : first + gap].argmax())
    if not peaks or peaks[0].start > first + gap:
        peaks = [Zone(first, front_top + 1, None), *peaks]
    smooth_db = running_median(flat_db, 2 * pulse + 1)
    drop_db = smooth_db[:-gap] - smooth_db[gap:]
    steep = (drop_db > np.maximum(_CLIFF_DB, 5 * layout.scatter_db[:-gap]))[:dark]
    zones = list(peaks)
    for at in np.flatnonzero(steep[1:] & ~steep[:-1]) + 1:
        earlier = max(
            (zone for zone in zones if zone.start <= at + gap), key=lambda zone: zone.start, default=None
        )
        if earlier is None or at < _recovered(layout, earlier, dark) + pulse:
            continue
        level_db = np.median(flat_db[max(at - gap, 0) : at + 1])
        high = np.flatnonzero(
            flat_db[max(at - gap, 0) : at + gap] >= level_db - 2 * layout.scatter_db[at] - 0.02
        )
        zones.append(Zone(start := max(int(at) - gap, 0) + int(high[-1]), start + pulse + 1))
    return sorted(zones, key=lambda zone: zone.start)


def _recovered(layout: Layout, zone: Zone, limit: int) -> int:
    """Return the first cell at which the level has stopped falling, or rising, faster than fiber and noise explain."""
    flat_db, pulse = layout.flat_db, layout.cells.pulse
    at = top = _fallen(layout, zone)
    while at < limit:
        length = min(max(pulse, (at - top) // 3, 2), (min(limit, len(flat_db)) - at) // 2)
        if length < 1:
            break
        fall_db = flat_db[at : at + length].mean() - flat_db[at + length : at + 2 * length].mean()
        doubt_db = layout.scatter_db[at + length] * np.sqrt(2 * min(2 * pulse / length, 1))
        if abs(fall_db) < max(1.5 * doubt_db, 0.008) + _SLOPE_SIGMA_DB_PER_M * length * layout.cells.size_m:
            break
        at += max(length // 2, 1)
    return int(min(at, limit))


def _is_fiber(layout: Layout, zone: Zone, stop: int, source: int) -> bool:
    """Judge the stretch after an event by its later half, where a tail from `source` would still be falling."""
    cells = layout.cells
    origin = _fallen(layout, zone)
    start = (origin + stop) // 2
    if stop - start < max(1.5 * cells.pulse, 4, (start - source) / 8):
        return False
    level_db, spare_db = layout.flat_db[start:stop], _SPARE_SLOPE_DB_PER_M * cells.size_m
    # Near the noise a tail looks flat, so there only a small drop may be followed by more fiber.
    dropped = (
        zone.start > 3 * cells.pulse
        and layout.flat_db[max(source - 1, 0)] - np.median(level_db) > 2 * _CLIFF_DB
    )
    if np.median(cells.level_db[start : (start + stop) // 2]) < cells.noise_db + _LIT_ABOVE_NOISE_DB + (
        3.5 if dropped else 0.5
    ):
        return False
    parts = np.array_split(level_db, min(len(level_db) // 2, 8))
    middles_db = [np.median(part) for part in parts]
    fall_db = -np.median(np.diff(middles_db)) * len(parts) / len(level_db)
    if dropped:  # steps are rare in a tail, so its whole fall counts
        fall_db = max(
            fall_db, (np.mean(middles_db[:2]) - np.mean(middles_db[-2:])) / (0.75 * len(level_db)) - spare_db
        )
    return bool((fall_db - spare_db) * ((start + stop) / 2 - source) < _TAIL_DB)


def _up_to_the_end(layout: Layout, zones: list[Zone], dark: int) -> tuple[list[Zone], bool]:
    """Return the events up to the one after which no fiber shows, and whether the trace shows that end."""
    flat_db, last_fiber, source = layout.flat_db, -1, zones[0]

    def top_db(zone: Zone) -> float:
        return float(flat_db[zone.start if zone.peak is None else zone.peak])

    for place, zone in enumerate(zones):
        source = (
            zone if last_fiber == place - 1 or top_db(zone) > top_db(source) - _GHOST_BELOW_DB else source
        )
        if _is_fiber(layout, zone, zones[place + 1].start if place + 1 < len(zones) else dark, source.start):
            last_fiber = place
    if last_fiber < 0:
        return [], False
    if last_fiber == len(zones) - 1:  # it fades into the noise, or runs off the trace
        return [*zones, Zone(dark - 1, dark)], False
    end = last_fiber + 1
    for place in range(
        end + 1, len(zones)
    ):  # a short fiber may hide under the tail, but not a peak this strong
        if zones[place].peak is not None and top_db(zones[place]) > max(
            top_db(zones[end]) - _GHOST_BELOW_DB, flat_db[zones[last_fiber + 1].start] + 1
        ):
            end = place
    return zones[: end + 1], True
