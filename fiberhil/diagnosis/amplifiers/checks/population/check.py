"""Look for a worn part, against the unit's reference and against the beginning of its log, and decide what counts."""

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
from fiberhil.diagnosis.amplifiers.checks.population.points import LAUNCH, Point, series_of
from fiberhil.diagnosis.amplifiers.checks.population.windows import NEWEST_POLLS, AssessedLog, Run
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.findings import Finding

if TYPE_CHECKING:
    from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Population

_MAX_BASELINE_POINTS = 2000  # the latest ones; a longer reference repeats itself
# The polls with which a log begins are its baseline. Their number is fixed, so that later polls never change it.
_BASELINE_POLLS = 10
# Nobody vouches for a log's beginning, and it may have seen only one input and temperature. So a fault against it must
# be larger than a season's drift. It must also exceed the error of any design's slope, over the distance from there.
_LEAST_WEAR_DB = 0.3
_WEAR_PER_DB_AWAY = 0.7
_LIKELY = 0.5  # a fault must be more likely than not
# An interval that reaches so near to zero may be no fault. This is one step of the severities.
_FAINT_DB = 0.05
_GROSS_WEAR_DB = 2.0  # counts however wide its interval is
_SAME_POINT_DB = 0.2  # an input that has moved less has the same channels lit
_PLAIN_WEAR_DB = 1.0  # a part that was once so far out is at fault, although it reads well again
_UNPROVEN_WEAR_DB = 0.5  # a smaller fault stands from here, if the newest readings could not show it


@dataclass
class PopulationOutcome(Outcome):
    """What the population shows.

    Attributes
    ----------
    stages : the windows that were assessed, oldest first.
    named : the newest assessment whose fault stands.
    """

    stages: Sequence[Stage] = ()
    named: Assessment | None = None


class PopulationCheck:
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
        self, polls: Polls, reference: Polls, has_fault_upstream: bool
    ) -> PopulationOutcome | None:
        """Assess a log against the unit's reference. Return None if either has no poll that can show wear."""
        series = series_of(polls, reference)
        baseline = series_of(reference, polls).points(most=_MAX_BASELINE_POINTS)
        if not (len(series) and baseline):
            return None
        log = AssessedLog(series, self._assessor(baseline, has_fault_upstream), is_probe=LAUNCH in polls)
        outcome = _outcome(log, lambda found: self._counts_against_the_reference(found, has_fault_upstream))

        design = self._population.design
        if design:
            is_free = ~series.is_held
            gains_db = series.gain_db[is_free] if is_free.any() else None
            outside = design.calibration.outside(gains_db, series.tilt_db, series.input_dbm)
            if outside:
                outcome.notes.append(Finding("outside-twin", subject=outside))
        return outcome

    def against_the_beginning(
        self, polls: Polls, suspects: set[str], wearing_pumps: set[str], has_fault_upstream: bool
    ) -> PopulationOutcome | None:
        """Assess a log against its own first polls. Return None if it is too short.

        Parameters
        ----------
        polls : Polls
        suspects : set of str
            The parts that a model names. A smaller fault of one of them counts.
        wearing_pumps : set of str
            The pumps whose currents surely grow. A fault that names one of them is sure too.
        has_fault_upstream : bool
        """
        series = series_of(polls, polls)
        if len(series) < _BASELINE_POLLS + NEWEST_POLLS:
            return None
        if not suspects and series.only_follows_its_input():  # as most units of a fleet do
            whole_log = Stage(float(series.time_s[0]), float(series.time_s[-1]), UNCHANGED)
            return PopulationOutcome(stages=[whole_log])
        baseline = series.points(slice(_BASELINE_POLLS))
        assessor = self._assessor(baseline, has_fault_upstream, is_one_log=True)
        log = AssessedLog(series, assessor, first=_BASELINE_POLLS)
        return _outcome(log, lambda found: self._counts_against_the_beginning(found, suspects, wearing_pumps))

    def _counts_against_the_reference(self, found: Assessment, has_fault_upstream: bool) -> bool:
        """Tell whether what a window shows is enough for a finding."""
        if not found.causes or self._has_plain_wear(found):
            return True
        if _may_be_nothing(found):
            return False
        may_be_the_spectrum = has_fault_upstream and bool(found.named_parts & set(MID_STAGE))
        is_likely = found.probability >= _LIKELY and not may_be_the_spectrum
        is_credible = is_likely or found.severity_db >= _PLAIN_WEAR_DB
        return is_credible and found.severity_db >= self._limits.wear_db

    def _counts_against_the_beginning(
        self, found: Assessment, suspects: set[str], wearing_pumps: set[str]
    ) -> bool:
        """Tell whether what a window shows is enough for a finding. That takes more than against a reference."""
        if self._has_plain_wear(found):
            return True
        is_at_the_same_point = found.distance_db < _SAME_POINT_DB
        if not found.causes:
            return is_at_the_same_point
        if _may_be_nothing(found):
            return False

        explainable_db = _WEAR_PER_DB_AWAY * found.distance_db
        if len(found.causes) > 1:  # two faults together can mimic another load
            explainable_db *= 2
        least_db = max(explainable_db, self._limits.wear_db)
        if not suspects & found.named_parts:
            least_db = max(least_db, _LEAST_WEAR_DB)
        if not (found.is_sure or wearing_pumps & found.named_parts):
            least_db = max(least_db, explainable_db + _PLAIN_WEAR_DB)
        if found.named_parts & set(PUMP_FAULTS) or is_at_the_same_point:
            return found.severity_db >= least_db
        # Other lit channels move the detectors a little, and so does a large fault of a part that hardly shows.
        return found.is_sure and found.least_severity_db >= least_db - explainable_db / 2

    def _has_plain_wear(self, found: Assessment) -> bool:
        """A current that has risen far counts, however unsure it is which part is to blame."""
        return found.fault != NORMAL and found.excess_current_db >= max(_PLAIN_WEAR_DB, self._limits.wear_db)

    def _assessor(
        self, baseline: Sequence[Point], has_fault_upstream: bool, is_one_log: bool = False
    ) -> Callable[[Sequence[Point]], Assessment]:
        """Return a function that assesses operating points against this baseline."""

        def assessor(present: Sequence[Point]) -> Assessment:
            # The simulator takes longer to load than all the rest, so it is loaded only when something has moved.
            from fiberhil.diagnosis.amplifiers.checks.population.assessing import assess

            return assess(self._population, baseline, present, has_fault_upstream, is_one_log)

        return assessor


def _outcome(log: AssessedLog, counts: Callable[[Assessment], bool]) -> PopulationOutcome:
    """Return the findings and notes of a log. `counts` tells whether what a window shows is enough for a finding."""
    newest = log.stages[-1].assessment
    outcome = PopulationOutcome(stages=log.stages)
    abnormal = [stage.assessment for stage in log.stages if stage.assessment.fault != NORMAL]
    counting_faults = {found.fault for found in abnormal if counts(found)}
    if newest.fault == NORMAL or counts(newest):
        outcome.notes += newest.notes
    elif newest.causes and newest.fault not in counting_faults:
        outcome.notes.append(Finding("suspected", subject=newest.fault, value=newest.probability))
    if not counting_faults:
        return outcome

    for run in log.runs():
        # A later window may be less sure of the same fault, as after a change of load. That does not clear it.
        counting = [found for found in run.assessments if counts(found)]
        if not counting:
            continue
        found = counting[-1]
        stands = run.is_last or _outlasts(found, newest)
        outcome.findings.append(_finding(run, found, stands))
        if stands and found.causes:
            outcome.named = found
    if outcome.named is not None and not newest.causes:
        outcome.notes.append(Finding("not-cleared", subject=outcome.named.fault))
    return outcome


def _may_be_nothing(found: Assessment) -> bool:
    """Tell a fault whose interval reaches to none. An error of a few counts reads as one of a part that hardly shows."""
    names_a_pump = bool(found.named_parts & set(PUMP_FAULTS))
    is_faint = found.least_severity_db < _FAINT_DB and found.severity_db < _GROSS_WEAR_DB
    return is_faint and not names_a_pump


def _outlasts(earlier: Assessment, newest: Assessment) -> bool:
    """Tell whether the fault of an earlier window stands, although the newest window does not name it."""
    if earlier.severity_db >= _PLAIN_WEAR_DB:
        return True
    cannot_show_it = newest.fault == UNKNOWN or bool(earlier.named_parts & set(newest.hidden))
    return cannot_show_it and earlier.severity_db >= _UNPROVEN_WEAR_DB


def _finding(run: Run, found: Assessment, stands: bool) -> Finding:
    code = found.fault if found.covered else "outside-reference"
    return Finding(code, value=found.probability, start_s=run.start_s, end_s=run.end_s, stands=stands)
