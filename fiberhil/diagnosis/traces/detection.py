"""Find where a trace's events lie, and where its light ends, from the samples alone."""

import numpy as np
from scipy import ndimage

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.cells import DB_PER_RELATIVE, Cells, local_scatter_db, running_median
from fiberhil.diagnosis.traces.layout import Layout, Zone
from fiberhil.diagnosis.traces.peaks import LIT_ABOVE_NOISE_DB, beats_the_noise, fallen, find_peaks
from fiberhil.diagnosis.traces.steps import StepFinder
from fiberhil.simulator.glass import GRAIN_SQRT_M

LEAST_LOSS_DB = 0.04
_SPARE_SIGMAS = 0.9
_CLIFF_DB = 1.5
_TOO_NOISY_DB = 0.35
# A receiver's tail falls by over 2 dB for each factor of e in distance; fiber falls by its attenuation alone.
_TAIL_DB = 0.9
_SPARE_SLOPE_DB_PER_M, _SLOPE_SIGMA_DB_PER_M = 1e-4, 1.2e-5
# A ghost has been reflected twice more than its source, and so is far weaker.
_GHOST_BELOW_DB = 7.0
_SLOW_RIPPLE_DB = 0.003
_CROWDED_PULSES = 400
_SLOPE_SPREAD = 0.15 / 0.28  # between fibers and wavelengths, as a share of the usual slope


def detect(cells: Cells, usual_db_per_km: float) -> Layout:
    level_db, pulse = cells.level_db, cells.pulse
    first, dark = _lit_span(cells)
    slope_db = _typical_slope_db(cells, first, dark, usual_db_per_km)
    flat_db = level_db + slope_db * np.arange(len(level_db))
    scatter_db = _scatter_db(cells, flat_db, dark)
    layout = Layout(cells, slope_db, flat_db, scatter_db, [], [], False)
    if dark - first < 4 * pulse + 4:
        return layout

    peaks = find_peaks(layout, first, dark)
    strong = _with_cliffs(layout, [zone for zone in peaks if zone.start < dark], first, dark)
    for zone, limit in zip(strong, [*(zone.start for zone in strong[1:]), dark], strict=True):
        zone.stop = _recovered(layout, zone, max(limit, zone.start + 1))
    layout.zones, layout.end_seen = _up_to_the_end(layout, strong, dark)
    if not layout.zones:
        return layout
    layout.beyond = [
        zone for zone in peaks if zone.start > layout.zones[-1].start and beats_the_noise(cells, zone)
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


def _lit_span(cells: Cells) -> tuple[int, int]:
    """Return the first cell with light, and the first from which on there is only noise."""
    least_db = max(cells.noise_db + LIT_ABOVE_NOISE_DB, cells.level_db.min() + 0.2)
    lit = running_median(cells.level_db, 8 * max(cells.pulse, 3)) > least_db
    if not lit.any():
        return 0, 0
    first = int(lit.argmax())
    # Noise is colored, so the light has ended only where it stays away.
    gone = ndimage.uniform_filter1d(lit[first:].astype(float), 24 * max(cells.pulse, 3), mode="nearest") < 0.5
    gone &= ~lit[first:]
    return first, first + int(gone.argmax()) if gone.any() else len(lit)


def _typical_slope_db(cells: Cells, first: int, dark: int, usual_db_per_km: float) -> float:
    """Return the median slope, which events hardly move, drawn towards a usual fiber's where it is unsure."""
    usual_db = usual_db_per_km / 1e3 * cells.size_m
    spread_db = _SLOPE_SPREAD * usual_db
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
    at = top = fallen(layout, zone)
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
    origin = fallen(layout, zone)
    start = (origin + stop) // 2
    if stop - start < max(1.5 * cells.pulse, 4, (start - source) / 8):
        return False
    level_db, spare_db = layout.flat_db[start:stop], _SPARE_SLOPE_DB_PER_M * cells.size_m
    # Near the noise a tail looks flat, so there only a small drop may be followed by more fiber.
    dropped = (
        zone.start > 3 * cells.pulse
        and layout.flat_db[max(source - 1, 0)] - np.median(level_db) > 2 * _CLIFF_DB
    )
    if np.median(cells.level_db[start : (start + stop) // 2]) < cells.noise_db + LIT_ABOVE_NOISE_DB + (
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
