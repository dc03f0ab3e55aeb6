"""Find a trace's reflections, on the fiber and in the noise past its end."""

import numpy as np
from scipy import ndimage

from fiberhil.diagnosis.traces.cells import Cells, running_median, runs
from fiberhil.diagnosis.traces.layout import Layout, Zone

LIT_ABOVE_NOISE_DB = 1.5
_DARK_PEAK_SIGMAS = 6
_MAX_PEAKS = 1000
_PEAK_SIGMAS, _LEAST_PEAK_DB = 6.0, 0.1
_FLAT_TOP_DB, _FALL_PULSES = 0.05, 2  # a saturated top is this flat, and a receiver leaves it this quickly


def find_peaks(layout: Layout, first: int, dark: int) -> list[Zone]:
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
    tops &= (cells.level_db > cells.noise_db + LIT_ABOVE_NOISE_DB + 1) & (np.arange(count) >= first - reach)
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


def fallen(layout: Layout, zone: Zone) -> int:
    """Return the cell at which an event's own pulse has passed."""
    flat_db, pulse = layout.flat_db, layout.cells.pulse
    if zone.peak is None:
        return zone.start + pulse + 1
    height_db = flat_db[zone.peak] - flat_db[zone.start]
    lower = flat_db[zone.peak : zone.peak + (400 if height_db > 3 else 6) * pulse] < flat_db[zone.peak] - min(
        height_db / 2, 2
    )
    width = int(lower.argmax())
    # The front rises from darkness, so it is high with no peak at all. Then the first fall is a fault's, not its own.
    top_db = layout.cells.level_db[zone.peak : zone.peak + width]
    if (
        zone.start <= pulse
        and np.sum(top_db < layout.cells.level_db[zone.peak] - _FLAT_TOP_DB) > _FALL_PULSES * pulse
    ):
        width = 0
    return zone.peak + max(pulse, width) + 1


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


def beats_the_noise(cells: Cells, zone: Zone) -> bool:
    """Past the end there is no backscatter to scatter, so a peak is judged in linear power, above any tail."""
    assert zone.peak is not None
    around = slice(max(zone.peak - 5 * cells.pulse, 0), zone.peak + 5 * cells.pulse + 1)
    top, base = (
        10 ** ((level_db - cells.noise_db) / 5)
        for level_db in (cells.level_db[zone.peak], np.quantile(cells.level_db[around], 0.3))
    )
    return bool(top - base > _DARK_PEAK_SIGMAS)
