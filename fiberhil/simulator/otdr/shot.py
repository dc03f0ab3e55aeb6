"""A synthesized trace as records: the trace with its event table, and its true events."""

from dataclasses import dataclass

import numpy as np

from fiberhil.core.faults import EVENT_KINDS
from fiberhil.core.trace import StoredEvent, Trace, TrueEvent
from fiberhil.core.units import Array
from fiberhil.simulator.glass import glass
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.labels import LABELS
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.synthesis import Settings


@dataclass(frozen=True)
class Shot:
    """A simulated trace with its true events. The trace's own table holds the visible ones."""

    trace: Trace
    events: tuple[TrueEvent, ...]


def make_shot(network: Network, settings: Settings, level_db: Array, labels: Array, averages: int) -> Shot:
    """Turn the arrays of `synthesize` into records."""
    columns = dict(zip(LABELS, np.where(np.isnan(labels), None, labels).T.tolist(), strict=True))  # type: ignore[call-overload]
    columns |= {
        "kind": [EVENT_KINDS[int(kind)] for kind in columns["kind"]],
        "branch": [network.names[int(branch)] for branch in columns["branch"]],
        "visible": map(bool, columns["visible"]),
    }
    events = list(map(TrueEvent, *(columns[name] for name in TrueEvent._fields)))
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
    slopes = np.where(fibers >= 0, known[fibers, net.ATTENUATION], 0.0).tolist()
    stored: list[StoredEvent] = []
    for event, slope in zip(events, slopes, strict=True):
        ends = event.kind in ("end", "branch-end", "cut") and event.apparent_loss_db is None
        loss_db, reflectance_db = event.apparent_loss_db or 0.0, event.reflectance_db
        if stored and stored[-1].position_m == event.position_m:  # an instrument sees one event there
            earlier = stored.pop()
            loss_db = 0.0 if ends else loss_db + earlier.loss_db
            reflectance_db = max(filter(None, (reflectance_db, earlier.reflectance_db)), default=None)
        code = f"{int(reflectance_db is not None)}{'E' if ends else 'F'}9999LS"
        stored.append(StoredEvent(event.position_m, loss_db, reflectance_db, code, slope))
    return tuple(stored)
