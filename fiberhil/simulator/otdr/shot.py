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
    """Turn the arrays of `synthesize` into records.

    Parameters
    ----------
    network, settings : Network, Settings
        What was given to `synthesize`.
    level_db, labels : array
        What it returned.
    averages : int
        The number of pulses that the trace is to say it has averaged.
    """
    events = _true_events(network, labels)
    shown = [event for event in events if event.visible and event.kind != "ghost"]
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
        events=_event_table(network, shown),
    )
    return Shot(trace, events)


def _true_events(network: Network, labels: Array) -> tuple[TrueEvent, ...]:
    # This goes by columns, because a PON has hundreds of events.
    none_for_nan = np.where(np.isnan(labels), None, labels)  # type: ignore[call-overload]
    columns = dict(zip(LABELS, none_for_nan.T.tolist(), strict=True))
    columns["kind"] = [EVENT_KINDS[int(kind)] for kind in columns["kind"]]
    columns["branch"] = [network.names[int(branch)] for branch in columns["branch"]]
    columns["visible"] = [bool(visible) for visible in columns["visible"]]
    fields = [columns[name] for name in TrueEvent._fields]
    return tuple(map(TrueEvent, *fields))


def _event_table(network: Network, events: list[TrueEvent]) -> tuple[StoredEvent, ...]:
    """Return the table that an instrument would store. It sees all the events at one distance as one."""
    slopes_db_per_km = _slopes_before_db_per_km(network, [event.position_m for event in events])
    table: list[StoredEvent] = []
    for event, slope_db_per_km in zip(events, slopes_db_per_km, strict=True):
        ends_the_light = event.kind in ("end", "branch-end", "cut") and event.apparent_loss_db is None
        loss_db = event.apparent_loss_db or 0.0
        reflectance_db = event.reflectance_db
        if table and table[-1].position_m == event.position_m:
            earlier = table.pop()
            loss_db = 0.0 if ends_the_light else loss_db + earlier.loss_db
            reflectances_db = [db for db in (reflectance_db, earlier.reflectance_db) if db]
            reflectance_db = max(reflectances_db, default=None)
        code = _event_code(reflectance_db is not None, ends_the_light)
        table.append(StoredEvent(event.position_m, loss_db, reflectance_db, code, slope_db_per_km))
    return tuple(table)


def _slopes_before_db_per_km(network: Network, positions_m: list[float]) -> list[float]:
    """Return the attenuation of the last fiber that starts before each position, or 0 if none does."""
    fibers = network.rows[~np.isnan(network.rows[:, net.ATTENUATION])]
    fibers = fibers[np.argsort(fibers[:, net.POSITION_M], kind="stable")]
    last_fiber = np.searchsorted(fibers[:, net.POSITION_M], positions_m) - 1
    return np.where(last_fiber >= 0, fibers[last_fiber, net.ATTENUATION], 0.0).tolist()


def _event_code(reflects: bool, is_end: bool) -> str:
    """Return a SOR file's code for an event that has no landmark (9999), and was measured by least squares (LS)."""
    reflection = "1" if reflects else "0"
    origin = "E" if is_end else "F"  # F is for an event that the instrument has found
    return f"{reflection}{origin}9999LS"
