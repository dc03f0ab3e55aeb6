"""Findings that show only when a fiber is compared with the other fibers of its cable."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from fiberhil.core.units import to_trace_db
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.checks import is_measured
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.fibers.joints import Joint

# A trace that starts this much lower than the others is suspect. It is twice what a sound connector may lose.
_WEAK_START_DB = 1.5
# It takes this many shots with one instrument and pulse width to know their usual level.
_FEWEST_PEERS = 3
# The settings that are compared, each rounded to what matters.
_SETTINGS: dict[str, Callable[[Shot], float | None]] = {
    "pulse_width_ns": lambda shot: shot.trace.pulse_width_ns,
    "group_index": lambda shot: round(shot.set_index, 4),
    "backscatter_db": lambda shot: shot.trace.backscatter_db,
    "spacing_m": lambda shot: float(f"{shot.trace.spacing_m:.2g}"),
}

# Findings, each with the number of its fiber.
NumberedFindings = Iterator[tuple[int, Finding]]


def odd_settings(spans: Sequence[Span]) -> NumberedFindings:
    """Yield a note for each setting of a shot that differs from that of most shots of this end and wavelength."""
    shots = [span.shot for span in spans]
    for name, setting_of in _SETTINGS.items():
        usual = Counter(map(setting_of, shots)).most_common(1)[0][0]
        for shot in shots:
            value = setting_of(shot)
            if value and usual and value != usual:
                text = f"{name} is {value:g} in this file, and {usual:g} in the others"
                yield shot.number, Finding("odd-setting", None, value, usual, text, origin=shot.name)


def weak_starts(spans: Sequence[Span]) -> NumberedFindings:
    """Yield a doubt for each shot that starts with much less light than the others of this end and wavelength.

    Without a launch reel, that is the only sign of a loss in the OTDR's dead zone.
    """
    without_a_reel = [span.shot for span in spans if span.first_m == 0]
    by_instrument = defaultdict(list)
    for shot in without_a_reel:
        info = shot.trace.info
        instrument = (info.get("mainframe_serial"), info.get("module_serial"), shot.trace.pulse_width_ns)
        by_instrument[instrument].append(shot)
    for shots in by_instrument.values():
        peers = shots if len(shots) >= _FEWEST_PEERS else without_a_reel
        levels_db = [_start_level_db(shot) for shot in peers]
        # Take the lower median, since half of the shots may come from a stronger OTDR. Of only two, take the stronger.
        usual_db = statistics.median_low(levels_db) if len(levels_db) > 2 else max(levels_db)
        for shot in shots:
            shortfall_db = usual_db - _start_level_db(shot)
            if shortfall_db > _WEAK_START_DB:
                yield shot.number, Finding("weak-start", None, shortfall_db, _WEAK_START_DB, origin=shot.name)


def _start_level_db(shot: Shot) -> float:
    """Return the level of the first backscatter, scaled to a pulse of 1 ns."""
    return float(shot.analysis.events[0].level_db - to_trace_db(shot.trace.pulse_width_ns or 1))


def shown_connectors(measurements: Sequence[Measurement], limits: Limits) -> list[int]:
    """Return which of the cable's two connectors can be measured on most whole fibers at one wavelength.

    Each is given as its index among a fiber's joints: 0 for end A, and -1 for end B.
    """
    whole = [measurement for measurement in measurements if _is_whole(measurement)]
    shown = []
    for index in (0, -1):
        hidden = sum(_is_hidden(measurement.joints[index], limits) for measurement in whole)
        if 2 * hidden < len(whole):
            shown.append(index)
    return shown


def unmeasured_connectors(
    measurement: Measurement, shown: Sequence[int], limits: Limits
) -> Iterator[Finding]:
    """Yield a doubt for each connector that most fibers show, and that a long pulse or a missing reel hides on this one."""
    for index in shown:
        connector = measurement.joints[index]
        if _is_whole(measurement) and _is_hidden(connector, limits):
            yield Finding("closure-unmeasured", connector.position_m)


def _is_whole(measurement: Measurement) -> bool:
    return any(span.is_whole for span in measurement.spans)


def _is_hidden(connector: Joint, limits: Limits) -> bool:
    return not (connector.is_carried or is_measured(connector, limits))
