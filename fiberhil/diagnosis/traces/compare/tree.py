"""A PON's branches laid over its reference trace, and what a branch would have to lose to cause a change."""

import math

import numpy as np

from fiberhil.core.faults import NO_REFLECTION
from fiberhil.core.units import TRACE_DB_PER_NEPER, Array, from_trace_db, to_trace_db
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.compare import reflectors
from fiberhil.diagnosis.traces.compare.change import Change
from fiberhil.diagnosis.traces.compare.plan import fitted_length_scale
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.simulator.otdr import LinkScenario, synthesis
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.labels import APPARENT_LOSS_DB

# The true loss [dB] of some branches, by their numbers. A cut has None.
BranchLosses = dict[int, float | None]

# Real ports differ from what a scenario says, by about this much of a branch's share of the backscatter.
_PORT_SPREAD = 0.1
# A step within this many standard errors of a branch's whole share may be its cut.
_CUT_SIGMAS = 3
# A peak that has lost this many standard errors more than the least of its group has a fault of its own.
_OWN_FAULT_SIGMAS = 4
# Ends that lie closer than this many pulses show as one peak.
_SHARED_PEAK_PULSES = 2
# The standard error of the median of normal values, divided by that of their mean.
_MEDIAN_ERROR = math.sqrt(math.pi / 2)


class Tree:
    """A scenario's healthy network, scaled in length to fit its reference trace. Branch 0 is the trunk.

    Attributes
    ----------
    ends : list of int
        The branches that end in no further splitter.
    ends_m : array
        [m] Where the trace shows the end of each.
    """

    def __init__(self, scenario: LinkScenario, reference: Analysis, limits: Limits) -> None:
        healthy = scenario.updated(fault=())
        network, settings, response = healthy.prepared(
            ideal=True, wavelength_nm=reference.trace.wavelength_nm
        )
        self.network = network
        # Only the labels of a simulation are read, so its trace is made as short as possible.
        self._settings = settings._replace(grid=settings.grid._replace(points=2))
        self._response = response
        self._reference = reference

        is_end = network.rows[:, net.KIND] > net.SPLITTER  # the kinds of end are numbered after the splitter
        end_rows = network.rows[is_end]
        self._length_scale = fitted_length_scale(reference, end_rows[:, net.POSITION_M], limits)
        self.ends: list[int] = end_rows[:, net.BRANCH].astype(int).tolist()
        self.ends_m: Array = self._length_scale * end_rows[:, net.POSITION_M]
        self._paths_to_ends = [set(network.path(end)) for end in self.ends]

    def name(self, branch: int) -> str:
        return self.network.names[branch]

    def far_end_m(self, branch: int) -> float:
        """Return where the trace shows a branch to end, be that at a splitter or at a terminal."""
        _, end_m = self.network.span_m(branch)
        return self._length_scale * end_m

    def is_near(self, position_m: float, others_m: Array) -> bool:
        """Return whether any of the other positions is the same as this one, within the trace's tolerance."""
        gaps_m = np.abs(others_m - position_m)
        return bool((gaps_m <= self._reference.tolerance_m(position_m)).any())

    def is_end_behind(self, branch: int) -> Array:
        """Return, for each of `ends`, whether the light reaches it through this branch."""
        return np.array([branch in path for path in self._paths_to_ends])

    def sharing_the_peak_of(self, branch: int) -> list[int]:
        """Return the branch, and every other whose end shows in the same peak."""
        if branch not in self.ends:
            return [branch]
        own_m = self.ends_m[self.ends.index(branch)]
        is_close = np.abs(self.ends_m - own_m) < _SHARED_PEAK_PULSES * self._reference.pulse_m
        return [self.ends[index] for index in np.flatnonzero(is_close)]

    def dimmed_branches(self, peaks: list[reflectors.Peak]) -> BranchLosses:
        """Return the fewest branches that explain the weakened peaks.

        A branch comes after its parent. So a loss that all the peaks behind a splitter share is given to the branch that
        feeds it, and only what is left over to the branches behind.
        """
        if not peaks:
            return {}
        peaks_m = np.array([peak.position_m for peak in peaks])
        unexplained_db = np.array([peak.loss_db for peak in peaks])
        sigma_db = np.array([peak.sigma_db for peak in peaks])
        nearest_peak = np.abs(np.subtract.outer(self.ends_m, peaks_m)).argmin(axis=1)  # to each end
        has_peak = np.array([self.is_near(end_m, peaks_m) for end_m in self.ends_m])
        needed_sigmas = reflectors.needed_sigmas(len(peaks))

        dimmed: BranchLosses = {}
        for branch in range(1, len(self.network.parents)):
            behind = np.unique(nearest_peak[self.is_end_behind(branch) & has_peak])
            # One weak peak behind a splitter is not enough to blame the branch that feeds the splitter.
            fewest_peaks = 1 if branch in self.ends else 2
            if len(behind) < fewest_peaks:
                continue
            if np.isinf(unexplained_db[behind]).all():
                dimmed[branch] = None
                unexplained_db[behind] = 0.0
                continue
            common_db = _common_loss_db(unexplained_db[behind], sigma_db[behind], needed_sigmas)
            if common_db is not None:
                dimmed[branch] = self._loss_behind_shared_peak_db(branch, common_db)
                unexplained_db[behind] -= common_db
        return dimmed

    def _loss_behind_shared_peak_db(self, branch: int, peak_loss_db: float) -> float | None:
        """Return what a branch must lose to lower its peak so much, if others share that peak evenly. A cut is None."""
        sharing = len(self.sharing_the_peak_of(branch))
        lost_share = 1 - from_trace_db(-peak_loss_db)
        light_left = 1 - sharing * lost_share
        if light_left > from_trace_db(-reflectors.GONE_DB):
            return -float(to_trace_db(light_left))
        return None

    def branches_that_explain(self, change: Change) -> BranchLosses:
        """Return the branches whose backscatter could make this step, each with the true loss that it would take."""
        position_m = change.position_m / self._length_scale
        lost_share = 1.0
        if change.loss_change_db is not None:
            lost_share = float(1 - from_trace_db(-change.loss_change_db))
        noise_margin = _CUT_SIGMAS * (change.sigma_db or 0) / TRACE_DB_PER_NEPER

        losses_db: BranchLosses = {}
        for branch in range(len(self.network.parents)):
            start_m, end_m = self.network.span_m(branch)
            if not start_m <= position_m < end_m:
                continue
            share = self._share_of_backscatter(branch, position_m)
            margin = 0.0  # a fiber that is alone carries all the light, whatever its port
            if share < 1:
                margin = _PORT_SPREAD * share + noise_margin
            if lost_share < share - margin:
                losses_db[branch] = -float(to_trace_db(1 - lost_share / share))
            elif lost_share <= share + margin:
                losses_db[branch] = None
        return losses_db

    def _share_of_backscatter(self, branch: int, position_m: float) -> float:
        """Return a branch's share of the backscatter at a position, from the step that a simulated cut makes there."""
        cut = net.point(branch, position_m, net.CODE["cut"], math.inf, NO_REFLECTION)
        cut_network = self.network.with_rows([cut])
        labels = synthesis.synthesize(cut_network, self._settings, self._response, 0, None)[1]
        is_the_cut = labels[:, net.KIND] == net.CODE["cut"]
        step_db = labels[is_the_cut, APPARENT_LOSS_DB][0]
        if np.isnan(step_db):  # no light is left
            return 1.0
        return float(1 - from_trace_db(-step_db))


def _common_loss_db(loss_db: Array, sigma_db: Array, needed_sigmas: float) -> float | None:
    """Return the loss that all of these peaks have surely suffered, or None if they share none."""
    capped_db = np.minimum(loss_db, loss_db.min() + _OWN_FAULT_SIGMAS * sigma_db)
    common_db = float(np.median(capped_db))
    common_sigma_db = np.sum(sigma_db**-2.0) ** -0.5
    each_shows_it = True
    if len(loss_db) > 1:
        common_sigma_db *= _MEDIAN_ERROR
        each_shows_it = bool((loss_db > common_db / 2 - sigma_db).all())
    if each_shows_it and common_db > needed_sigmas * common_sigma_db:
        return common_db
    return None
