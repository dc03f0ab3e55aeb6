"""A dataset's simulated traces, each with its true events and the place where its light ends."""

from dataclasses import dataclass

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets.store import Batch

COLUMNS = ("position_m", "kind", "apparent_loss_db", "snr_db", "visible", "peak_visible", "clear_m")
LENGTHS = "events/length_m"  # only a dataset with faults that are spread along the fiber has this
SETTINGS = ("spacing_m", "start_m", "wavelength_nm", "pulse_width_ns", "group_index")
# The light ends at a step of an OTDR's usual end threshold, if too little is left to measure a splice by.
END_STEP_DB, END_SNR_DB = 4.0, 5.0


@dataclass(frozen=True)
class TrueTrace:
    """`events` holds the columns of a dataset's `/events`. The first row is the OTDR's own connector."""

    trace: Trace
    events: dict[str, Array]
    kind_names: tuple[str, ...]

    def are(self, *kinds: str) -> Array:
        return np.array([kind in kinds for kind in self.kind_names])[self.events["kind"]]

    def end(self) -> int | None:
        """Return the row at which the trace shows the light to end. Behind a splitter, reflections count too."""
        events, trace = self.events, self.trace
        step_db = np.where(np.isnan(events["apparent_loss_db"]), np.inf, events["apparent_loss_db"])
        position_m, left_db = events["position_m"], events["snr_db"] - step_db
        shown = events["visible"] & (events["peak_visible"] | (events["snr_db"] > 0)) & ~self.are("ghost")
        shown &= position_m > position_m[0] + trace.pulse_m
        if not shown.any():
            return None
        is_split = np.maximum.accumulate(self.are("splitter"))
        if (drops := np.flatnonzero(shown & (step_db >= END_STEP_DB) & (left_db < END_SNR_DB))).size:
            peaks = np.flatnonzero(shown & events["peak_visible"] & self.are("branch-end", "end"))
            is_lit_beyond = is_split[drops[0]] and np.count_nonzero(peaks > drops[0]) > 1
            return int(peaks[-1] if is_lit_beyond else drops[0])
        # An end that lies in the dead zone of the last event that shows is seen there, as is one of a dim branch.
        last = int(np.flatnonzero(shown)[-1])
        dark_m = position_m[~np.isnan(events["snr_db"])].max()
        is_hidden = dark_m < events["clear_m"][last] + 2 * trace.pulse_m or (
            is_split[last] and left_db[last] < END_SNR_DB
        )
        return last if is_hidden and dark_m < trace.distance_m[-1] else None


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
