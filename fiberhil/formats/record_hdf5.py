"""Read and write a single trace, or one amplifier's telemetry, as an HDF5 file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import h5py
import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, at_most, within
from fiberhil.core.errors import InputError, about
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import DEFAULT_GROUP_INDEX, MAX_POINTS, StoredEvent, Trace, TrueEvent
from fiberhil.core.units import Array, unit_of
from fiberhil.formats import hdf5

Finite = Annotated[float, within(-1e9, 1e9)]
_EventFields = tuple[Finite, Finite, Finite | None, str, Finite, str]  # those of a StoredEvent, in order
_LEVEL_RANGE_DB = (-5000, 300)  # a SOR file can hold levels down to -4,295 dB


class _TraceAttributes(Config):
    """The attributes of a trace's file. Each range is wide enough for whatever any of our readers can produce."""

    spacing_m: Annotated[float, within(1e-4, 1000)]
    start_m: Annotated[float, within(-1e8, 1e8)] = 0.0
    wavelength_nm: Annotated[float, within(600, 2000)] | None = None
    pulse_width_ns: Annotated[float, within(1, 65_535)] | None = None
    group_index: Annotated[float, within(1, 2)] = DEFAULT_GROUP_INDEX
    backscatter_db: Annotated[float, within(-6553.5, 0)] | None = None
    averages: Annotated[int, within(0, 2**32 - 1)] = 0
    unix_time_s: Annotated[int, within(0, 2**32 - 1)] = 0
    origin: str = "unknown"
    info: dict[str, str]
    stored: dict[str, Finite | str]
    events: Annotated[tuple[_EventFields, ...], at_most(65_535)]


_JSON_FIELDS = ("info", "events", "stored")
_SCALAR_FIELDS = [name for name in _TraceAttributes.model_fields if name not in _JSON_FIELDS]


def write_telemetry(path: Path, telemetry: Telemetry, provenance: object = None, force: bool = False) -> None:
    """Write one amplifier's telemetry.

    `provenance` says how it was made, such as by its scenario and seed, and is stored as JSON. `force` allows
    replacing an existing file.
    """
    with hdf5.create(path, "telemetry", force) as file:
        file.attrs.update(
            origin=telemetry.origin,
            unit=telemetry.unit,
            mode=telemetry.mode,
            feature_names=list(telemetry.names),
            feature_units=[unit_of(name) for name in telemetry.names],
            provenance=hdf5.to_json(provenance),
        )
        if telemetry.silent_until_s is not None:
            file.attrs["silent_until_s"] = telemetry.silent_until_s
        hdf5.append(file, "time_s", telemetry.time_s)
        hdf5.append(file, "values", telemetry.values)
        for name, series in telemetry.truth.items():
            hdf5.append(file, f"truth/{name}", series)


def read_telemetry(path: Path) -> Telemetry:
    """Read and check a file that `write_telemetry` wrote."""
    with hdf5.open_checked(path, "telemetry") as file, hdf5.reading(path), about(path):
        silent_until_s = None
        if "silent_until_s" in file.attrs:
            silent_until_s = float(file.attrs["silent_until_s"])
        telemetry = Telemetry(
            time_s=_floats(file, "time_s"),
            values=_floats(file, "values"),
            names=hdf5.texts(file.attrs["feature_names"]),
            origin=str(file.attrs["origin"]),
            truth={name: array[:] for name, array in file.get("truth", {}).items()},
            unit=str(file.attrs.get("unit", "")),
            mode=str(file.attrs.get("mode", "")),
            silent_until_s=silent_until_s,
        )
        return telemetry.checked()


def write_trace(
    path: Path, trace: Trace, truth: Sequence[TrueEvent] = (), provenance: object = None, force: bool = False
) -> None:
    """Write a trace. A simulation's own events, `truth`, go under `/truth`. The rest is as for `write_telemetry`."""
    with hdf5.create(path, "trace", force) as file:
        for name in _SCALAR_FIELDS:
            value = getattr(trace, name)
            if value is not None:
                file.attrs[name] = value
        for name in _JSON_FIELDS:
            file.attrs[name] = hdf5.to_json(getattr(trace, name))
        file.attrs["provenance"] = hdf5.to_json(provenance)
        hdf5.append(file, "level_db", trace.level_db)
        hdf5.append(file, "distance_m", trace.distance_m)
        if truth:
            _write_true_events(file, truth)


def _write_true_events(file: h5py.File, truth: Sequence[TrueEvent]) -> None:
    """Write an array for each field of the events. None becomes NaN."""
    for name in TrueEvent._fields:
        values = [getattr(event, name) for event in truth]
        column = [np.nan if value is None else value for value in values]
        hdf5.append(file, f"truth/{name}", np.array(column))


def read_trace(path: Path) -> Trace:
    """Read and check a file that `write_trace` wrote."""
    with hdf5.open_checked(path, "trace") as file, hdf5.reading(path), about(path):
        scalars = {}
        for name in _SCALAR_FIELDS:
            if name in file.attrs:
                scalars[name] = np.asarray(file.attrs[name]).item()
        attributes = _TraceAttributes(
            info=json.loads(file.attrs["info"]),
            events=json.loads(file.attrs["events"]),
            stored=json.loads(file.attrs.get("stored", "{}")),
            **scalars,
        )
        (point_count,) = file["level_db"].shape
        in_range("the number of points", point_count, 2, MAX_POINTS)
        level_db = _floats(file, "level_db")
        in_range("level_db", level_db, *_LEVEL_RANGE_DB)
    events = tuple(StoredEvent(*event) for event in attributes.events)
    return Trace(level_db, events=events, **attributes.model_dump(exclude={"events"}))


def read_provenance(path: Path) -> tuple[object, list[TrueEvent]]:
    """Return how a record was made, and a simulated trace's own events."""
    with hdf5.open_checked(path) as file, hdf5.reading(path):
        columns = []
        for name in TrueEvent._fields:
            if f"truth/{name}" in file:
                values = file[f"truth/{name}"][:].tolist()
                columns.append([value.decode() if isinstance(value, bytes) else value for value in values])
        events = [TrueEvent._make(row) for row in zip(*columns, strict=True)]
        provenance = json.loads(file.attrs.get("provenance", "null"))
        return provenance, events


def _floats(file: h5py.File, name: str) -> Array:
    if file[name].dtype.kind != "f":
        raise InputError(f"/{name} must hold floating-point numbers")
    return file[name][:]
