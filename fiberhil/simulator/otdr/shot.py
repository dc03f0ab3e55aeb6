"""A synthesized trace as records: the trace with its event table, and its true events."""

import math
from dataclasses import dataclass

import numpy as np

from fiberhil.core.faults import EVENT_KINDS
from fiberhil.core.trace import StoredEvent, Trace, TrueEvent
from fiberhil.core.units import Array
from fiberhil.simulator.glass import glass
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.synthesis import Settings


@dataclass(frozen=True)
class Shot:
    """A simulated trace with its true events. The trace's own table holds the visible ones."""

    trace: Trace
    events: tuple[TrueEvent, ...]


def make_shot(network: Network, settings: Settings, level_db: Array, labels: Array, averages: int) -> Shot:
    """Turn the arrays of `synthesize` into records."""
    events = []
    for branch, position_m, kind, *measures, visible in labels.tolist():
        loss_db, reflectance_db, apparent_db, snr_db = (
            None if math.isnan(value) else value for value in measures
        )
        name = network.names[int(branch)]
        events.append(
            TrueEvent(
                EVENT_KINDS[int(kind)],
                position_m,
                name,
                loss_db,
                apparent_db,
                reflectance_db,
                snr_db,
                bool(visible),
            )
        )
    trace = Trace(
        level_db=level_db,
        spacing_m=settings.grid.spacing_m,
        start_m=settings.grid.start_m,
        wavelength_nm=settings.wavelength_nm,
        pulse_width_ns=settings.pulse_width_ns,
        group_index=settings.group_index,
        backscatter_db=round(glass(settings.wavelength_nm).backscatter_db, 1),
        averages=averages,
        origin="simulated",
        events=_stored_events(
            network, [event for event in events if event.visible and event.kind != "ghost"]
        ),
    )
    return Shot(trace, tuple(events))


def _stored_events(network: Network, events: list[TrueEvent]) -> tuple[StoredEvent, ...]:
    known = network.rows[~np.isnan(network.rows[:, net.ATTENUATION])]
    known = known[np.argsort(known[:, net.POSITION_M], kind="stable")]
    fibers = np.searchsorted(known[:, net.POSITION_M], [event.position_m for event in events]) - 1
    stored: list[StoredEvent] = []
    for event, fiber in zip(events, fibers, strict=True):
        ends = event.kind in ("end", "branch-end", "cut") and event.apparent_loss_db is None
        loss_db, reflectance_db = event.apparent_loss_db or 0.0, event.reflectance_db
        if stored and stored[-1].position_m == event.position_m:  # an instrument sees one event there
            earlier = stored.pop()
            loss_db = 0.0 if ends else loss_db + earlier.loss_db
            reflectance_db = max(filter(None, (reflectance_db, earlier.reflectance_db)), default=None)
        code = f"{int(reflectance_db is not None)}{'E' if ends else 'F'}9999LS"
        slope = float(known[fiber, net.ATTENUATION]) if fiber >= 0 else 0.0
        stored.append(StoredEvent(event.position_m, loss_db, reflectance_db, code, slope))
    return tuple(stored)
