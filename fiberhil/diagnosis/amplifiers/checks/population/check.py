"""Look for a worn part: since the unit's reference, and since its log began."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fiberhil.core.faults import PUMP_FAULTS
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.checks.population.assessment import (
    MID_STAGE,
    NORMAL,
    UNCHANGED,
    UNKNOWN,
    Assessment,
    Stage,
)
from fiberhil.diagnosis.amplifiers.checks.population.course import NEWEST_POLLS, Course, Run
from fiberhil.diagnosis.amplifiers.checks.population.points import LAUNCH, Point, series_of
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.findings import Finding

if TYPE_CHECKING:
    from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Population

_MAX_BASELINE_POINTS = 2000  # the latest; a longer reference repeats itself
# The polls with which a log begins are its baseline. Their number is fixed, so that later polls never change it.
_BASELINE_POLLS = 10
# Nobody vouches for a log's beginning, and it may have seen a single input and temperature. So a fault since then must
# be larger than a season's drift, and than the error of any design's slope over the distance from there.
_LEAST_WEAR_DB = 0.3
_WEAR_PER_DB_AWAY = 0.7
_LIKELY = 0.5  # a fault must be more likely than not
_FAINT_DB = 0.05  # one step of the severities that are weighed
_GROSS_WEAR_DB = 2.0  # counts however wide its interval is
_SAME_POINT_DB = 0.2  # an input that has moved less has the same channels lit
_PLAIN_WEAR_DB = 1.0  # a part that was once so far out is at fault, although it reads well again
_UNPROVEN_WEAR_DB = 0.5  # and a smaller fault stands from here, if the newest readings could not show it


@dataclass
class WearOutcome(Outcome):
    """What the population shows.

    Attributes
    ----------
    stages : the windows that were assessed, oldest first.
    named : the newest assessment whose fault stands.
    """

    stages: Sequence[Stage] = ()
    named: Assessment | None = None


class WearCheck:
    """Runs `edfa-residual` on one unit after another.

    Parameters
    ----------
    population : function
        Gives the simulated units. It is called only when something has to be simulated.
    limits : AmplifierLimits
    """

    def __init__(self, population: Callable[[], "Population"], limits: AmplifierLimits) -> None:
        self._make_population = population
        self._limits = limits

    @cached_property
    def _population(self) -> "Population":
        return self._make_population()

    def __getstate__(self) -> dict[str, Any]:
        """A worker process simulates its own units."""
        return {name: value for name, value in vars(self).items() if name != "_population"}

    def against_the_reference(
        self, polls: Polls, reference: Polls, after_trouble: bool
    ) -> WearOutcome | None:
        """Return None if either log has no poll that shows wear."""
        series = series_of(polls, reference)
        baseline = series_of(reference, polls).points(most=_MAX_BASELINE_POINTS)
        if not (len(series) and baseline):
            return None
        course = Course(series, self._assessor(baseline, after_trouble), is_probe=LAUNCH in polls)

        def counts(found: Assessment) -> bool:
            if not found.causes or self._has_plain_wear(found):
                return True
            if _may_be_nothing(found):
                return False
            may_be_the_spectrum = after_trouble and bool(found.named_parts & set(MID_STAGE))
            is_likely = found.probability >= _LIKELY and not may_be_the_spectrum
            is_credible = is_likely or found.severity_db >= _PLAIN_WEAR_DB
            return is_credible and found.severity_db >= self._limits.wear_db

        outcome = self._outcome(course, counts)

        design = self._population.design
        if design:
            is_free = ~series.is_held
            gains_db = series.gain_db[is_free] if is_free.any() else None
            if outside := design.calibration.outside(gains_db, series.tilt_db, series.input_dbm):
                outcome.notes.append(Finding("outside-twin", subject=outside))
        return outcome

    def since_the_log_began(
        self, polls: Polls, suspects: set[str], wearing: set[str], after_trouble: bool
    ) -> WearOutcome | None:
        """Return None if the log is too short. A smaller fault counts if it is among a model's `suspects` too."""
        series = series_of(polls, polls)
        if len(series) < _BASELINE_POLLS + NEWEST_POLLS:
            return None
        if not suspects and series.only_follows_its_input():  # as most units of a fleet do
            return WearOutcome(stages=[Stage(float(series.time_s[0]), float(series.time_s[-1]), UNCHANGED)])
        baseline = series.points(slice(_BASELINE_POLLS))
        course = Course(series, self._assessor(baseline, after_trouble), first=_BASELINE_POLLS)

        def counts(found: Assessment) -> bool:
            if self._has_plain_wear(found):
                return True
            if not found.causes:
                return found.distance_db < _SAME_POINT_DB
            if _may_be_nothing(found):
                return False
            explainable_db = _WEAR_PER_DB_AWAY * found.distance_db
            if len(found.causes) > 1:  # two faults together can mimic another load
                explainable_db *= 2
            least_db = max(explainable_db, self._limits.wear_db)
            if not suspects & found.named_parts:
                least_db = max(least_db, _LEAST_WEAR_DB)
            if not (found.is_sure or wearing & found.named_parts):
                least_db = max(least_db, explainable_db + _PLAIN_WEAR_DB)
            if found.named_parts & set(PUMP_FAULTS) or found.distance_db < _SAME_POINT_DB:
                return found.severity_db >= least_db
            # Which channels are lit moves the detectors as a large fault of one that hardly shows would.
            return found.is_sure and found.least_severity_db >= least_db - explainable_db / 2

        return self._outcome(course, counts)

    def _has_plain_wear(self, found: Assessment) -> bool:
        """A current that has risen far counts, however unsure it is which part is to blame."""
        return found.fault != NORMAL and found.excess_current_db >= max(_PLAIN_WEAR_DB, self._limits.wear_db)

    def _assessor(
        self, baseline: Sequence[Point], after_trouble: bool
    ) -> Callable[[Sequence[Point]], Assessment]:
        def assessor(present: Sequence[Point]) -> Assessment:
            # The simulator takes longer to load than all the rest, so it is loaded only when something has moved.
            from fiberhil.diagnosis.amplifiers.checks.population.assessing import assess

            return assess(self._population, baseline, present, after_trouble)

        return assessor

    def _outcome(
        self,
        course: Course,
        counts: Callable[[Assessment], bool],
    ) -> WearOutcome:
        """`counts` tells whether what a window shows is enough for a finding."""
        newest = course.stages[-1].assessment
        outcome = WearOutcome(stages=course.stages)
        if newest.fault == NORMAL or counts(newest):
            outcome.notes += newest.notes
        elif newest.causes:
            outcome.notes.append(Finding("suspected", subject=newest.fault, value=newest.probability))
        troubled = [stage.assessment for stage in course.stages if stage.assessment.fault != NORMAL]
        if not any(counts(found) for found in troubled):
            return outcome

        for run in course.runs():
            found = run.assessment
            if not counts(found):
                continue
            stands = run.is_last or _outlasts(found, newest)
            outcome.findings.append(_finding(run, stands))
            if stands and found.causes:
                outcome.named = found
        if outcome.named is not None and not newest.causes:
            outcome.notes.append(Finding("not-cleared", subject=outcome.named.fault))
        return outcome


def _may_be_nothing(found: Assessment) -> bool:
    """A few counts of a detector pass for a fault that hardly shows, and its interval then reaches to none."""
    names_a_pump = bool(found.named_parts & set(PUMP_FAULTS))
    is_faint = found.least_severity_db < _FAINT_DB and found.severity_db < _GROSS_WEAR_DB
    return is_faint and not names_a_pump


def _outlasts(earlier: Assessment, newest: Assessment) -> bool:
    """Tell whether the fault of an earlier window stands, although the newest window does not name it."""
    if earlier.severity_db >= _PLAIN_WEAR_DB:
        return True
    cannot_show_it = newest.fault == UNKNOWN or bool(earlier.named_parts & set(newest.hidden))
    return cannot_show_it and earlier.severity_db >= _UNPROVEN_WEAR_DB


def _finding(run: Run, stands: bool) -> Finding:
    found = run.assessment
    code = found.fault if found.covered else "outside-reference"
    return Finding(code, value=found.probability, start_s=run.start_s, end_s=run.end_s, stands=stands)
