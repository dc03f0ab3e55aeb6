"""How large a step an instrument can make by itself, from one shot to the next.

Many OTDRs stitch a trace from several gain ranges. Each range has its own noise, and its level moves a little from
shot to shot, so every seam is a step in the difference. Several reference shots show how far each place drifts.
With one, we can only assume the worst.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fiberhil.diagnosis.traces.compare.difference import Difference
from fiberhil.diagnosis.traces.compare.step_search import Step, StepSearch

# The drift that is assumed anywhere. A real OTDR drifted by up to 0.03 dB, even where its noise showed no seam.
DRIFT_DB = 0.035
# The drift that is assumed where the noise shows a seam. There the same OTDR drifted by up to 0.06 dB.
SEAM_DB = 0.1
# A step lies at a seam if it is within this many pulses of the change in the noise.
_SEAM_PULSES = 5
# Between two pulse widths, this many standard errors of the step are added to the drift.
_PULSE_SIGMAS = 3
# With several reference shots, this is the chance that drift alone passes for a change.
_FALSE_ALARM_RATE = 1e-3
# A change must also be this many times the largest drift that those shots show.
_SEEN_DRIFT_MARGIN = 1.5


class Drift(NamedTuple):
    """The drift at one step [dB].

    `usual_db` is the mean step that the reference shots have there, against the first of them. `largest_db` is how far
    from that the instrument may drift.
    """

    usual_db: float
    largest_db: float


class DriftModel:
    """Tells, for each step of a difference, how much of it the instrument could have made."""

    def __init__(self, difference: Difference) -> None:
        self._difference = difference

    def at(self, step: Step) -> Drift:
        """Return the drift at a step: as the other reference shots show it, or as it is assumed if there are none."""
        assumed_db = self._assumed_db(step)
        # Shots that differ by more than any instrument drifts have a real change between them.
        sizes_db = [size_db for size_db in self._sizes_in_other_shots_db(step) if abs(size_db) <= SEAM_DB]
        if not sizes_db:
            return Drift(0.0, assumed_db)
        from scipy.special import stdtrit  # it is slow to load, and seldom needed

        shots_db = np.array([0.0, *sizes_db])  # the 0 is the first reference shot, against itself
        count = len(shots_db)
        usual_db = float(shots_db.mean())
        # Student's prediction interval, which is very wide for two or three shots.
        spread_db = shots_db.std(ddof=1) * math.sqrt(1 + 1 / count)
        predicted_db = float(stdtrit(count - 1, 1 - _FALSE_ALARM_RATE) * spread_db)
        seen_db = _SEEN_DRIFT_MARGIN * float(np.abs(shots_db - usual_db).max())
        return Drift(usual_db, max(min(predicted_db, assumed_db), seen_db))

    def _assumed_db(self, step: Step) -> float:
        if self._is_at_a_seam(step):
            return SEAM_DB
        # Behind a splitter, every real change is small. There a step counts unless this instrument shows seams.
        position_m = self._difference.old_cells.position_m(self._difference.compared[step.start])
        events = self._difference.reference.events
        splitters_m = [event.position_m for event in events if event.kind == "splitter"]
        is_behind_a_splitter = min(splitters_m, default=math.inf) < position_m
        if is_behind_a_splitter and not (self._difference.seams or self._difference.pulses_differ):
            return 0.0
        if self._difference.pulses_differ:  # a receiver then has other gains and other tails
            return DRIFT_DB + _PULSE_SIGMAS * step.sigma_db
        return DRIFT_DB

    def _is_at_a_seam(self, step: Step) -> bool:
        reach = _SEAM_PULSES * self._difference.old_cells.pulse_cells
        return any(step.start - reach <= seam <= step.stop + reach for seam in self._difference.seams)

    def _sizes_in_other_shots_db(self, step: Step) -> list[float]:
        return [search.size_db(step) for search in self._searches_of_other_shots]

    @functools.cached_property
    def _searches_of_other_shots(self) -> list[StepSearch]:
        difference = self._difference
        assert difference.noise
        searches = []
        for shot in difference.reference.other_shots:
            searches.append(
                StepSearch(
                    difference.level_change_with(shot), difference.noise, difference.old_cells.pulse_cells
                )
            )
        return searches
