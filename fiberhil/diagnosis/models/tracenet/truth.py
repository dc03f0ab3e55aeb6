"""A dataset's simulated traces, each with its true events and the place where its light ends."""

from dataclasses import dataclass

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch

COLUMNS = ("position_m", "kind", "apparent_loss_db", "snr_db", "visible", "peak_visible", "clear_m")
LENGTHS = "events/length_m"  # only a dataset with faults that are spread along the fiber has this
SETTINGS = ("spacing_m", "start_m", "wavelength_nm", "pulse_width_ns", "group_index")
# The light ends at a step as large as an OTDR's usual end threshold, if too little light is left after it to
# measure a splice by.
END_STEP_DB = 4.0
END_SNR_DB = 5.0
_HIDDEN_END_PULSES = 2  # an end this near to the end of a dead zone does not show by itself


@dataclass(frozen=True)
class TrueTrace:
    """A simulated trace and its true events.

    Attributes
    ----------
    trace : Trace
        Its samples and settings.
    events : dict of array
        The columns of a dataset's `/events`. The first row is the OTDR's own connector.
    kind_names : tuple of str
        The name of each code in the column "kind", as the dataset stores them.
    """

    trace: Trace
    events: dict[str, Array]
    kind_names: tuple[str, ...]

    def is_of_kind(self, *kinds: str) -> Array:
        """Mark the events that are of any of these kinds."""
        is_wanted_code = np.array([name in kinds for name in self.kind_names])
        return is_wanted_code[self.events["kind"]]

    def end(self) -> int | None:
        """Return the row of the event at which the trace shows the light to end, if there is one."""
        events = self.events
        is_over_noise = events["peak_visible"] | (events["snr_db"] > 0)
        is_shown = events["visible"] & is_over_noise & ~self.is_of_kind("ghost")
        is_shown &= events["position_m"] > events["position_m"][0] + self.trace.pulse_m
        if not is_shown.any():
            return None

        step_db = np.where(np.isnan(events["apparent_loss_db"]), np.inf, events["apparent_loss_db"])
        is_dim_after = events["snr_db"] - step_db < END_SNR_DB
        is_past_splitter = np.maximum.accumulate(self.is_of_kind("splitter"))
        drops = np.flatnonzero(is_shown & (step_db >= END_STEP_DB) & is_dim_after)
        if drops.size:
            # Behind a splitter the backscatter may be gone, and yet the ends of the branches still reflect.
            first_drop = int(drops[0])
            end_peaks = np.flatnonzero(
                is_shown & events["peak_visible"] & self.is_of_kind("branch-end", "end")
            )
            if is_past_splitter[first_drop] and np.count_nonzero(end_peaks > first_drop) > 1:
                return int(end_peaks[-1])
            return first_drop

        # With no such drop, the last event stands for the end if the true end is in its dead zone, or on a dim branch.
        last = int(np.flatnonzero(is_shown)[-1])
        true_end_m = events["position_m"][~np.isnan(events["snr_db"])].max()
        is_in_dead_zone = true_end_m < events["clear_m"][last] + _HIDDEN_END_PULSES * self.trace.pulse_m
        is_on_dim_branch = is_past_splitter[last] and is_dim_after[last]
        if (is_in_dead_zone or is_on_dim_branch) and true_end_m < self.trace.distance_m[-1]:
            return last
        return None


def true_traces(batch: Batch, kind_names: tuple[str, ...]) -> list[TrueTrace]:
    """Return the traces in some rows of a dataset's arrays, whose `events/sample` counts from the first row."""
    first_events = np.searchsorted(batch["events/sample"], np.arange(len(batch["x"]) + 1))
    traces = []
    for row, level_db in enumerate(batch["x"]):
        settings = {name: batch[f"meta/{name}"][row].item() for name in SETTINGS}
        own_events = slice(first_events[row], first_events[row + 1])
        events = {name: batch[f"events/{name}"][own_events] for name in COLUMNS}
        if LENGTHS in batch:
            events["length_m"] = batch[LENGTHS][own_events]
        traces.append(TrueTrace(Trace(level_db, **settings), events, kind_names))
    return traces
