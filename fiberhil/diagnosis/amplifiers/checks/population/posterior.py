"""From the odds of each fault at each severity to the faults that are named, each with its size."""

import functools
from collections.abc import Sequence

import numpy as np

from fiberhil.core.faults import look_alike_groups
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.population import weighing
from fiberhil.diagnosis.amplifiers.checks.population.assessment import NORMAL, Cause
from fiberhil.diagnosis.amplifiers.checks.population.weighing import Groups, Weighing

_ALIKE_ODDS = 0.04  # a fault is named beside the likeliest one down to these odds
_WORTH_LISTING = 0.005  # the least probability that a result lists
_QUANTILES = (0.025, 0.5, 0.975)  # the median severity, and an interval that holds 95 %
_SEVERITY_STEP_DB = 0.05  # of the severities that are weighed

_groups_of = functools.cache(look_alike_groups)


class Posterior:
    """The probability of no fault, of each look-alike group, and of each pair of groups.

    Attributes
    ----------
    is_explained : whether any of these accounts explains the readings at all.
    healthy_probability : that of no fault.
    """

    def __init__(self, weighed: Weighing, faults: tuple[str, ...]) -> None:
        self._faults = faults
        self._group_names = list(_groups_of(faults))
        self._groups = list(_groups_of(faults).values())
        odds = weighing.odds_of(weighed, self._groups)
        self._tables = odds.tables
        self.is_explained = odds.is_explained

        highest = max(table.max() for table in self._tables.values())
        totals = np.array([np.exp(table - highest).sum() for table in self._tables.values()])
        probabilities = (totals / totals.sum()).tolist()
        self._probabilities: dict[Groups, float] = dict(zip(self._tables, probabilities, strict=True))
        self.healthy_probability = self._probabilities[()]

    def by_name(self) -> dict[str, float]:
        """Return the probabilities that are worth listing, by names such as "pump1 + voa/passive3"."""
        by_name = {}
        for groups, probability in self._probabilities.items():
            if probability >= _WORTH_LISTING:
                name = " + ".join(self._group_names[group] for group in groups) or NORMAL
                by_name[name] = round(probability, 4)
        return by_name

    def likeliest(self) -> tuple[list[Cause], float]:
        """Return no cause, one or two, and the probability of that.

        With few readings, several groups explain them equally well. They are then named together, as one cause.
        """
        best = max(self._probabilities, key=self._probabilities.__getitem__)
        singles = [self._probabilities[(group,)] for group in range(len(self._groups))]
        # A fault that these readings do not show keeps its prior odds, and so stays less likely than no fault.
        least = max(_ALIKE_ODDS * max(singles), self.healthy_probability)
        alike = [group for group, probability in enumerate(singles) if probability > least]
        alike_probability = sum(singles[group] for group in alike)
        if alike_probability > self._probabilities[best] or len(best) == 1:
            return [self._single_cause(alike)], alike_probability
        causes = [self._cause_beside(other, best) for other in reversed(best)]
        return causes, self._probabilities[best]

    def _single_cause(self, groups: Sequence[int]) -> Cause:
        members = [member for group in groups for member in self._groups[group]]
        table = np.concatenate([self._tables[(group,)] for group in groups])[np.argsort(members)]
        names = [self._faults[member] for member in sorted(members)]
        return _cause(names, np.exp(table - table.max()), weighing.SEVERITIES_DB)

    def _cause_beside(self, other: int, best: Groups) -> Cause:
        """Return one cause of the best pair. It names every group that does about as well beside the other one."""
        names = []
        weights = []
        for group, members in enumerate(self._groups):
            pair = tuple(sorted((group, other)))
            if self._probabilities.get(pair, 0) > _ALIKE_ODDS * self._probabilities[best]:
                # A pair's table has the axes (member, severity) of its first group, and then those of its second.
                axes_of_the_other = (2, 3) if pair[0] == group else (0, 1)
                odds = np.exp(self._tables[pair] - self._tables[best].max())
                weights.append(odds.sum(axis=axes_of_the_other))
                names += [self._faults[member] for member in members]
        return _cause(names, np.concatenate(weights), weighing.PAIR_SEVERITIES_DB)


def _cause(faults: Sequence[str], weights: Array, severities_db: Array) -> Cause:
    """Name the likelier of these faults. `weights` is in proportion to the probability of each at each severity."""
    shares = weights.sum(axis=1)
    named = [fault for fault, share in zip(faults, shares, strict=True) if share > _ALIKE_ODDS * shares.max()]
    cumulative = np.cumsum(weights.sum(axis=0)) / weights.sum()
    low_db, median_db, high_db = severities_db[np.searchsorted(cumulative, _QUANTILES)].tolist()
    # The severities have a step, and an error in a signature's size is an error in the severity.
    margin_db = _SEVERITY_STEP_DB + weighing.SIGNATURE_ERROR * abs(median_db)
    return Cause(
        fault="/".join(named),
        severity_db=round(median_db, 2),
        low_db=round(low_db - margin_db, 2),
        high_db=round(high_db + margin_db, 2),
    )
