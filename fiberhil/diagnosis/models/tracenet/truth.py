"""A dataset's simulated traces, each with its true events and the place where its light ends."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import EVENT_KINDS
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.samples import Samples

_COLUMNS = ("position_m", "kind", "apparent_loss_db", "snr_db", "visible", "peak_visible", "clear_m")
_SETTINGS = ("spacing_m", "start_m", "wavelength_nm", "pulse_width_ns", "group_index")
# The light ends at a step of an OTDR's usual end threshold, if too little is left to measure a splice by.
END_STEP_DB, END_SNR_DB = 4.0, 5.0


@dataclass(frozen=True)
class TrueTrace:
    """`events` holds the columns of a dataset's `/events`. The first row is the OTDR's own connector."""

    trace: Trace
    events: dict[str, Array]

    def are(self, *kinds: str) -> Array:
        return np.array([kind in kinds for kind in EVENT_KINDS])[self.events["kind"]]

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


def true_traces(samples: Samples, rng: np.random.Generator | None = None) -> Iterator[TrueTrace]:
    """Yield the traces in order or, with `rng`, stretch by stretch in a random one."""
    starts, settings = {}, {}
    for part in samples.parts:
        dataset = part.dataset
        if missing := [name for name in _COLUMNS if name not in dataset.names("events")]:
            raise InputError(
                f"{dataset.path} has no /events/{missing[0]}, which trace-net needs; "
                "generate it with this release's otdr-traces"
            )
        owners = dataset.read("events/sample") - (dataset.first_sample or 0)
        starts[dataset] = np.searchsorted(owners, np.arange(len(dataset) + 1))
        settings[dataset] = np.column_stack([dataset.read(f"meta/{name}") for name in _SETTINGS])
    stretches = list(samples.stretches())
    for place in rng.permutation(len(stretches)) if rng else range(len(stretches)):
        part, places = stretches[place]
        dataset, rows = part.dataset, part.rows[places]
        levels_db, start = dataset.read("x", slice(rows[0], rows[-1] + 1)), starts[dataset]
        first = start[rows[0]]
        table = {name: dataset.read(f"events/{name}", slice(first, start[rows[-1] + 1])) for name in _COLUMNS}
        for row in rows.tolist():
            trace = Trace(
                levels_db[row - rows[0]], **dict(zip(_SETTINGS, settings[dataset][row].tolist(), strict=True))
            )
            own = slice(start[row] - first, start[row + 1] - first)
            yield TrueTrace(trace, {name: column[own] for name, column in table.items()})
