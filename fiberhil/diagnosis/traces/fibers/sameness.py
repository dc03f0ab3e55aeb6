"""Whether two traces show the same fiber, and how they align. The ripple decides if it can, and otherwise the events."""

from typing import Literal, NamedTuple

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.diagnosis.traces.fibers import alignment
from fiberhil.diagnosis.traces.fibers.ripple import LONGEST_REEL_M, Correlation, Ripple, correlate
from fiberhil.diagnosis.traces.measure.analysis import Analysis

Answer = Literal["same", "other", "unknown"]

# Shots of a fiber from opposite ends share at least this much of a weak ripple. Real pairs shared 0.32 or more.
FACING_SHARE = 0.25
# The same for shots from one end. Real shots from two different days shared 0.49 or more.
ONE_END_SHARE = 0.4
# The correlation of one fiber falls this far short of its expected value only once in 4,000 times.
_MISSED_SIGMAS = 3.5
# An instrument leaves a faint pattern of its own on every fiber, so shots from one end must correlate by this much more.
_PATTERN_SIGMAS = 1.5
# Data sheets allow a laser to lie this far from its nominal wavelength.
SAME_LASER_NM = 20


class Match(NamedTuple):
    """Whether two traces are of the same fiber.

    Attributes
    ----------
    answer : {"same", "other", "unknown"}
        The decision.
    by : {"ripple", "events", ""}
        What it rests on. Events can show only that two traces may be of the same fiber.
    mirror_m : float or None
        [m] For two directions that align, the sum of an event's positions on the two traces.
    """

    answer: Answer
    by: Literal["ripple", "events", ""] = ""
    mirror_m: float | None = None


def same_wavelength(first: Trace, second: Trace) -> bool:
    """Return whether two traces have the same nominal wavelength. One that states no wavelength matches any."""
    if not (first.wavelength_nm and second.wavelength_nm):
        return True
    return abs(first.wavelength_nm - second.wavelength_nm) < SAME_LASER_NM


def answer_of(correlation: Correlation | None, facing: bool) -> Answer:
    """Say what the correlation of two ripples shows. It is "other" only if even a weak ripple would have shown.

    Parameters
    ----------
    correlation : Correlation or None
        None if too little fiber could be compared.
    facing : bool
        Whether the shots are from opposite ends.
    """
    if correlation is None:
        return "unknown"
    if facing:
        needed_sigmas = correlation.needed_sigmas
        expected_sigmas = FACING_SHARE * correlation.same_fiber_sigmas
    else:
        needed_sigmas = correlation.needed_sigmas + _PATTERN_SIGMAS
        expected_sigmas = ONE_END_SHARE * correlation.same_fiber_sigmas
    if correlation.sigmas >= needed_sigmas:
        return "same"
    if correlation.sigmas < expected_sigmas - _MISSED_SIGMAS:
        return "other"
    return "unknown"


def from_both_ends(first: Analysis, second: Analysis) -> Match:
    """Decide whether two traces show one fiber from its two ends, whatever reels they were shot through.

    Parameters
    ----------
    first, second : Analysis
        Two traces at the same wavelength. Neither may be unfit.
    """
    is_a_copy = np.array_equal(first.fiber.cells.level_db, second.fiber.cells.level_db)
    if is_a_copy:
        return Match("other", "ripple")
    first_ripple, second_ripple = _ripples(first, second)
    least_m, most_m = _possible_mirrors_m(first, second)
    correlation = correlate(first_ripple, second_ripple.mapped(0, -1), least_m, most_m)
    unmirrored = correlate(first_ripple, second_ripple, 0, 0)
    if answer_of(unmirrored, facing=False) == "same":  # both seem to be from the same end
        if alignment.run_the_same_way(first, second):
            return Match("other", "ripple")
        # A ripple matches its own mirror image by chance far too often, so the correlation proves nothing.
        correlation = None
    answer = answer_of(correlation, facing=True)
    if answer == "other":
        return Match("other", "ripple")

    mirror_m = alignment.mirror_by_events(first, second)
    if correlation and answer == "same":
        # A receiver delays the ripple more than the events' edges. So the edges are used if they agree with it.
        by_ripple_m = correlation.shift_m
        if mirror_m is None or abs(mirror_m - by_ripple_m) >= 2 * first.tolerance_m(by_ripple_m):
            mirror_m = by_ripple_m
        return Match("same", "ripple", mirror_m)
    if mirror_m is None:
        return Match("unknown")
    return Match("same", "events", mirror_m)


def from_one_end(now: Analysis, earlier: Analysis) -> Match:
    """Decide whether two traces show one fiber from the same end.

    Parameters
    ----------
    now, earlier : Analysis
        Two traces whose distances count from the same place. Neither may be unfit. Their wavelengths may differ.
    """
    slack_m = 2 * max(now.tolerance_m(0), earlier.tolerance_m(0))
    new_ripple, old_ripple = _ripples(now, earlier)
    answer = answer_of(correlate(new_ripple, old_ripple, -slack_m, slack_m), facing=False)
    if not same_wavelength(now.trace, earlier.trace):
        # Real ripples need not correlate between wavelengths, so they cannot show that it is another fiber.
        if answer == "same":
            return Match("same", "ripple")
        if alignment.line_up(now, earlier):
            return Match("same", "events")
        return Match("unknown")
    # The events come first, since two links may share their first kilometers, and so some of their ripple.
    if alignment.lacks_landmarks(now, earlier):
        return Match("other", "events")
    if answer == "unknown":
        return Match("unknown")
    return Match(answer, "ripple")


def _ripples(first: Analysis, second: Analysis) -> tuple[Ripple, Ripple]:
    """Return the ripples of both traces, at the longer pulse and with the first one's group index."""
    pulse_m = max(first.pulse_m, second.pulse_m)
    stretch = second.trace.group_index / first.trace.group_index
    return Ripple.of(first, pulse_m), Ripple.of(second, pulse_m).mapped(0, stretch)


def _possible_mirrors_m(first: Analysis, second: Analysis) -> tuple[float, float]:
    """Return the least and the most that an event's two positions can add up to, with any reels."""
    ends_m = [first.events[-1].position_m, second.events[-1].position_m]
    reach_m = LONGEST_REEL_M + 2 * max(first.pulse_m, second.pulse_m)
    least_m = max(ends_m) - reach_m
    if first.end_seen and second.end_seen:
        return least_m, min(ends_m) + reach_m
    return least_m, sum(ends_m)  # a trace that does not show its end leaves the length open
