"""Correct a draft's losses, attenuations and reflectances, so that its trace lies on the real one."""

import numpy as np

from fiberhil.core.units import Array, from_trace_db
from fiberhil.diagnosis.twins.link.draft import MAX_REFLECTANCE_DB, Draft
from fiberhil.diagnosis.twins.link.receiver import QUIET, Range
from fiberhil.diagnosis.twins.link.target import Target

# A section of fewer samples gives no level.
_FEWEST_LEVEL_SAMPLES = 3
# A section gives a slope only if it has more samples than this, and is longer than this many pulses.
_SLOPE_SAMPLES = 20
_SLOPE_PULSES = 8
# A section is reduced to the medians of this many pieces, which keeps the robust fit of its slope quick.
_PIECES = 24
# The height of a very low peak hardly depends on its reflectance. It is corrected as if this share of it were reflected.
_LEAST_REFLECTED_SHARE = 0.25
# The correction of a reflectance is linear, and so holds only for a limited step.
_REFLECTANCE_STEP_DB = Range(-6, 6)
# No trace shows a weaker reflection.
_REFLECTANCE_RANGE_DB = Range(-90, MAX_REFLECTANCE_DB)


def correct_levels(draft: Draft, target: Target) -> None:
    """Move each section's line and each peak's top towards the real trace's, from one simulation."""
    twin_db = target.simulated_db(draft, QUIET)
    peak_errors_db = target.peak_errors_db(twin_db)
    raised_db = 0.0  # by the corrections so far, at the end of the latest section
    for index, section in enumerate(target.sections):
        samples = section.stop - section.start
        if samples < _FEWEST_LEVEL_SAMPLES:
            continue
        start_m = draft.events[index].position_m
        length_m = draft.events[index + 1].position_m - start_m
        offsets_m, errors_db = _medians_of_pieces(
            target.distance_m[section] - start_m, target.level_db[section] - twin_db[section]
        )

        wanted_db_per_m = 0.0
        if samples > _SLOPE_SAMPLES and length_m > _SLOPE_PULSES * target.pulse_m:
            wanted_db_per_m = _robust_slope(offsets_m, errors_db)
        # A trace that is to rise along the section needs less attenuation.
        tilt_db_per_m = -draft.steepen(index, -1e3 * wanted_db_per_m) / 1e3
        error_at_start_db = float(np.median(errors_db - tilt_db_per_m * offsets_m))
        draft.raise_after(index, error_at_start_db - raised_db)

        raised_db = error_at_start_db + tilt_db_per_m * length_m
        if index + 1 in peak_errors_db:  # the next peak has risen with the fiber before it
            peak_errors_db[index + 1] -= raised_db

    for index, error_db in peak_errors_db.items():
        if "saturated" not in draft.events[index].flags:
            _raise_peak(draft, index, error_db)


def _medians_of_pieces(offsets_m: Array, errors_db: Array) -> tuple[Array, Array]:
    """Return the middle and the median error of each piece of a section. Near the noise, a mean of dB is biased."""
    middles_m = []
    medians_db = []
    for piece in np.array_split(np.arange(len(errors_db)), min(len(errors_db), _PIECES)):
        middles_m.append(offsets_m[piece].mean())
        medians_db.append(np.median(errors_db[piece]))
    return np.array(middles_m), np.array(medians_db)


def _robust_slope(offsets_m: Array, errors_db: Array) -> float:
    """Return the median of the slopes between all pairs of points, which is Theil and Sen's estimate."""
    first, second = np.triu_indices(len(offsets_m), 1)
    return float(np.median((errors_db[second] - errors_db[first]) / (offsets_m[second] - offsets_m[first])))


def _raise_peak(draft: Draft, index: int, amount_db: float) -> None:
    """Change an event's reflectance so that its peak rises by this much."""
    # A high peak rises by half of what its reflectance does. A low one is mostly backscatter, and rises by less.
    reflected_share = 1 - float(from_trace_db(-draft.events[index].height_db))
    reflectance_db_per_db = 2 / max(reflected_share, _LEAST_REFLECTED_SHARE)
    step_db = _REFLECTANCE_STEP_DB.clip(reflectance_db_per_db * amount_db)
    draft.reflectances_db[index] = _REFLECTANCE_RANGE_DB.clip(draft.reflectances_db[index] + step_db)
