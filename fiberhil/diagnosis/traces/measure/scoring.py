"""The truth that found events are scored against: a simulation's own, or an instrument's event table."""

import math
from dataclasses import replace

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.diagnosis.models.tracenet.truth import TrueTrace
from fiberhil.diagnosis.traces.measure.outcomes import KnownEvent, Truth

# A true event must be found if it reflects, or if it steps by this much.
WANTED_DB = 0.1


def truth_of_simulation(truth: TrueTrace, name: str) -> Truth:
    """Return the truth of a simulated trace. `name` stands for it in the list of errors."""
    columns = truth.events
    positions_m = columns["position_m"]
    lengths_m = columns.get("length_m", np.zeros(len(positions_m)))
    losses_db = np.nan_to_num(columns["apparent_loss_db"])
    is_large = columns["peak_visible"] | (np.abs(losses_db) >= WANTED_DB)
    is_shown = columns["visible"] & is_large & ~truth.is_of_kind("ghost")

    events = []
    last_shown_m = -math.inf
    for row, position_m in enumerate(positions_m):
        # Of events that lie within a pulse of each other, a trace shows only the first.
        stands_apart = position_m - last_shown_m > truth.trace.pulse_m
        event = KnownEvent(
            position_m=float(position_m),
            loss_db=float(losses_db[row]),
            is_wanted=bool(is_shown[row] and stands_apart),
            kind=truth.kind_names[columns["kind"][row]],
            snr_db=float(columns["snr_db"][row]),
            length_m=float(lengths_m[row]),
        )
        events.append(event)
        if is_shown[row]:
            last_shown_m = max(last_shown_m, position_m)

    end_row = truth.end()
    end_m = None if end_row is None else events[end_row].position_m
    return Truth(name, truth.trace, events, end_m)


def truth_of_event_table(trace: Trace, name: str) -> Truth | None:
    """Take a file's own event table for its truth, and remove the table from the trace so that it gives no hint.

    Return None if the table lists no end, or the file states no pulse width.
    """
    ends = [stored for stored in trace.events if stored.source == "end"]
    if not ends or not trace.pulse_width_ns:
        return None
    events = []
    for stored in trace.events:
        is_wanted = stored.reflective or abs(stored.loss_db) >= WANTED_DB
        kind = "peak" if stored.reflective else "step"
        events.append(KnownEvent(stored.position_m, stored.loss_db, is_wanted, kind))
    return Truth(name, replace(trace, events=()), events, ends[0].position_m, lists_every_event=False)
