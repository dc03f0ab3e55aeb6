"""Whether a trace can be compared with a reference: it must show the same fiber, and no more of it."""

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.units import from_trace_db
from fiberhil.diagnosis.traces.compare.difference import Difference
from fiberhil.diagnosis.traces.fibers.sameness import from_one_end, same_wavelength
from fiberhil.diagnosis.traces.measure.analysis import Analysis

# A stretch has gone dark if it returns less than this share of the reference's light.
_DARK_SHARE = 0.7
# It must also lie this many standard errors under that share, which noise alone seldom gives.
_DARK_SIGMAS = 3
# Even in the slowest receivers, noise values that lie this many pulses apart are independent.
_NOISE_PULSES = 12
# A link may seem longer by this factor through its group index alone, and by this many position tolerances more.
_LARGEST_LENGTH_SCALE = 1.003
_END_TOLERANCES = 3

_OTHER_LINK_CAUSES = {
    "ripple": "its ripple is not the same, so it is another fiber, or was shot from the other end or through another lead",
    "events": "it lacks the reference's events",
}


def check_comparable(now: Analysis, reference: Analysis) -> None:
    """Raise an InputError unless the reference is fit to use, and shows this link at this wavelength."""
    if reference.unfit:
        raise InputError(f"the reference is unfit. {reference.unfit}")
    if not same_wavelength(now.trace, reference.trace):
        new_nm = now.trace.wavelength_nm
        old_nm = reference.trace.wavelength_nm
        raise InputError(
            f"wavelength_nm is {new_nm:g}, and that of the reference {old_nm:g}; measure both alike, "
            f"or give {argument('wavelength_nm')} for a file that does not state it"
        )
    if now.unfit:
        return  # a trace without light may be of any link
    _check_no_longer(now, reference)
    sameness = from_one_end(now, reference)
    if sameness.answer == "other":
        raise InputError(f"this is not the reference's link: {_OTHER_LINK_CAUSES[sameness.by]}")


def _check_no_longer(now: Analysis, reference: Analysis) -> None:
    """Refuse a trace whose light goes on past the reference's end. Behind a splitter, a dim branch may do that."""
    has_branches = any(event.kind == "splitter" for event in reference.events)
    if has_branches or not reference.end_seen:
        return
    end_m = now.events[-1].position_m
    old_end_m = reference.events[-1].position_m
    farthest_m = _LARGEST_LENGTH_SCALE * old_end_m + _END_TOLERANCES * reference.tolerance_m(old_end_m)
    # With the two traces swapped, a longer link looks like a cut.
    if end_m > farthest_m and gone_dark(Difference.of(now=reference, reference=now)):
        raise InputError(
            f"this is not the reference's link: its light goes on to {end_m:.0f} m, past {old_end_m:.0f} m; "
            "if a break was repaired, take a new reference"
        )


def gone_dark(difference: Difference) -> bool:
    """Return whether the new trace lacks the light that the reference has between their two ends.

    Near the noise an end is hard to place, so an end that has moved does not prove a cut by itself.
    """
    new = difference.new_cells
    old = difference.old_cells
    end_m = difference.now.events[-1].position_m
    old_end_m = difference.reference.events[-1].position_m
    # The stretch begins after the new end's peak, and takes in that of the old end.
    first_m = min(end_m + 2 * difference.tolerance_m(end_m), old_end_m)
    last_m = old_end_m + 2 * old.pulse_m
    stretch = slice(max(old.cell(first_m), 0), old.cell(last_m))
    cell_count = len(old.level_db[stretch])
    if not cell_count or not len(difference.compared):
        return True

    drift_db = np.median(difference.level_change_db)
    new_power = from_trace_db(new.level_db[stretch] - drift_db).mean()
    old_power = from_trace_db(old.level_db[stretch]).mean()
    noise_power = np.hypot(from_trace_db(new.noise_db - drift_db), from_trace_db(old.noise_db))
    independent_values = max(cell_count / (_NOISE_PULSES * old.pulse_cells), 1)
    margin = _DARK_SIGMAS * noise_power / np.sqrt(independent_values)
    return bool(new_power < _DARK_SHARE * old_power - margin)
