"""Whether two traces show the same link, and as much of it."""

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.units import from_trace_db
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.difference import USABLE_SNR_DB, Difference
from fiberhil.diagnosis.traces.events import Event

_DARK_SHARE = 0.7  # of the reference's light, under which some has gone
_NOISE_PULSES = 12  # the slowest receivers' noise has forgotten itself by then
_LANDMARK_DB, _LANDMARK_SIGMAS, _LANDMARK_HEIGHT_DB = 0.15, 8, 1.0  # an event that no shot overlooks
_SAME_LASER = 0.015  # of the wavelength


def gone_dark(difference: Difference) -> bool:
    """Near the noise an end is hard to place, so a cut must also show as light that the reference had and this lacks."""
    now, cells = difference.now, difference.old
    end_m, old_end_m = now.events[-1].position_m, difference.reference.events[-1].position_m
    first = cells.cell(min(end_m + 2 * difference.tolerance_m(end_m), old_end_m))
    lost = slice(max(first, 0), cells.cell(old_end_m + 2 * cells.pulse_m))
    if not (len(cells.level_db[lost]) and len(difference.kept)):
        return True
    drift_db = np.median(difference.gain_db)
    new, old = from_trace_db(difference.new.level_db[lost] - drift_db), from_trace_db(cells.level_db[lost])
    noise = np.hypot(*from_trace_db([difference.new.noise_db - drift_db, cells.noise_db]))
    return bool(
        new.mean()
        < _DARK_SHARE * old.mean() - 3 * noise / np.sqrt(max(len(old) / (_NOISE_PULSES * cells.pulse), 1))
    )


def _landmarks(analysis: Analysis, before_m: float) -> list[Event]:
    # Near the noise, a peak shows in one shot and not in the next.
    lowest_db = analysis.fiber.cells.noise_db + USABLE_SNR_DB
    inner = (event for event in analysis.events[1:] if event.position_m < before_m and event.kind != "ghost")
    inner = (event for event in inner if event.level_db > lowest_db)
    return [
        event
        for event in inner
        if event.height_db > _LANDMARK_HEIGHT_DB
        or (
            event.loss_sigma_db
            and event.steps_over(max(_LANDMARK_DB, _LANDMARK_SIGMAS * event.loss_sigma_db))
        )
    ]


def check_comparable(now: Analysis, reference: Analysis) -> None:
    if reference.unfit:
        raise InputError(f"the reference is unfit. {reference.unfit}")
    new_nm, old_nm = now.trace.wavelength_nm, reference.trace.wavelength_nm
    if new_nm and old_nm and abs(new_nm / old_nm - 1) > _SAME_LASER:
        raise InputError(
            f"wavelength_nm is {new_nm:g}, and that of the reference {old_nm:g}; measure both alike, "
            f"or give {argument('wavelength_nm')} for a file that does not state it"
        )
    if now.unfit:
        return
    end_m, old_end_m = now.events[-1].position_m, reference.events[-1].position_m
    has_branches = any(event.kind == "splitter" for event in reference.events)
    if (
        reference.end_seen
        and not has_branches
        and end_m > 1.003 * old_end_m + 3 * reference.tolerance_m(old_end_m)
        and gone_dark(Difference.of(reference, now))
    ):
        raise InputError(
            f"this is not the reference's link: its light goes on to {end_m:.0f} m, past {old_end_m:.0f} m; "
            "if a break was repaired, take a new reference"
        )
    # Faults add events, but do not take away those before them.
    new = [
        event
        for event in _landmarks(now, end_m)
        if not reference.near(event.position_m) and event.loses_over(1)
    ]
    known = _landmarks(reference, min([end_m, *(event.position_m for event in new)]) - now.tolerance_m(end_m))
    # A longer pulse joins events that a shorter one tells apart.
    missing = [
        event
        for event in known
        if not (
            now.near(event.position_m)
            or any(one.position_m < event.position_m < one.clear_m for one in now.events)
        )
    ]
    if len(missing) > len(known) / 2 and (
        len(missing) > 1 or abs(end_m - old_end_m) > now.tolerance_m(end_m)
    ):
        places = ", ".join(f"{event.position_m:.0f}" for event in missing[:5])
        raise InputError(f"this is not the reference's link: it lacks the events at {places} m")
