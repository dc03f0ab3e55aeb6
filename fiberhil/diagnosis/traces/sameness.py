"""Whether two traces show the same link, and as much of it."""

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.difference import NOISE_LAG_PULSES
from fiberhil.diagnosis.traces.events import Event

_DARK_SHARE = 0.7
_LANDMARK_DB, _LANDMARK_HEIGHT_DB = 0.15, 1.0


def gone_dark(now: Analysis, reference: Analysis) -> bool:
    """Near the noise an end is hard to place, so a cut must also show as light that the reference had and this lacks."""
    end, old_end = now.events[-1], reference.events[-1]
    start_m = min(end.position_m + 2 * now.tolerance_m(end.position_m), old_end.position_m)
    stop_m = old_end.position_m + 2 * now.pulse_m
    powers, doubts = [], []
    for analysis in (now, reference):
        assert analysis.layout
        level_db, distance_m = analysis.trace.level_db, analysis.trace.distance_m
        lost = (distance_m >= start_m) & (distance_m <= stop_m)
        kept = (distance_m > now.events[0].clear_m) & (distance_m < end.position_m)
        if not (lost.any() and kept.any()):
            return True
        launch_db = np.median(level_db[kept])
        powers.append(np.mean(10 ** ((level_db[lost] - launch_db) / 5)))
        doubts.append(10 ** ((analysis.layout.cells.noise_db - launch_db) / 5))
    doubt = np.hypot(*doubts) / np.sqrt(max((stop_m - start_m) / (NOISE_LAG_PULSES * now.pulse_m), 1))
    return bool(powers[0] < _DARK_SHARE * powers[1] - 3 * doubt)


def _landmarks(analysis: Analysis, before_m: float) -> list[Event]:
    inner = (event for event in analysis.events[1:] if event.position_m < before_m and event.kind != "ghost")
    return [
        event
        for event in inner
        if abs(event.loss_db or 0) > max(_LANDMARK_DB, 8 * (event.loss_sigma_db or 0))
        or event.height_db > _LANDMARK_HEIGHT_DB
    ]


def check_comparable(now: Analysis, reference: Analysis) -> None:
    if reference.unfit:
        raise InputError(f"the reference is unfit. {reference.unfit}")
    for name, slack in (("wavelength_nm", 0.015), ("pulse_width_ns", 0.05)):
        new, old = getattr(now.trace, name), getattr(reference.trace, name)
        if new and old and abs(new / old - 1) > slack:
            raise InputError(
                f"{name} is {new:g}, and that of the reference {old:g}; measure both alike, "
                f"or give {argument(name)} for a file that does not state it"
            )
    if now.unfit:
        return
    end_m, old_end_m = now.events[-1].position_m, reference.events[-1].position_m
    has_branches = any(event.kind == "splitter" for event in reference.events)
    if (
        reference.end_seen
        and not has_branches
        and end_m > 1.003 * old_end_m + 3 * reference.tolerance_m(old_end_m)
        and gone_dark(reference, now)
    ):
        raise InputError(
            f"this is not the reference's link: its light goes on to {end_m:.0f} m, past {old_end_m:.0f} m; "
            "if a break was repaired, take a new reference"
        )
    # Faults add events, but do not take away those before them.
    new = [
        event
        for event in _landmarks(now, end_m)
        if not reference.near(event.position_m) and (event.loss_db or 0) > 1
    ]
    known = _landmarks(reference, min([end_m, *(event.position_m for event in new)]) - now.tolerance_m(end_m))
    missing = [event for event in known if not now.near(event.position_m)]
    if len(missing) > len(known) / 2 and (
        len(missing) > 1 or abs(end_m - old_end_m) > now.tolerance_m(end_m)
    ):
        places = ", ".join(f"{event.position_m:.0f}" for event in missing[:5])
        raise InputError(f"this is not the reference's link: it lacks the events at {places} m")
