"""Single records as HDF5 files."""

import json
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import StoredEvent, Trace, TrueEvent
from fiberhil.core.units import Array, unit_of
from fiberhil.datasets import hdf5
from fiberhil.datasets.store import Dataset

_TRACE_FIELDS = (
    "spacing_m",
    "start_m",
    "wavelength_nm",
    "pulse_width_ns",
    "group_index",
    "backscatter_db",
    "averages",
    "unix_time_s",
    "origin",
)


def write_telemetry(path: Path, telemetry: Telemetry, provenance: object = None, force: bool = False) -> None:
    """Write a telemetry series. `provenance` is stored as JSON: the scenario and the seed."""
    with hdf5.create(path, "telemetry", force) as file:
        file.attrs.update(
            origin=telemetry.origin,
            feature_names=list(telemetry.names),
            feature_units=[unit_of(name) for name in telemetry.names],
            provenance=hdf5.to_json(provenance),
        )
        hdf5.append(file, "time_s", telemetry.time_s)
        hdf5.append(file, "values", telemetry.values)
        for name, series in telemetry.truth.items():
            hdf5.append(file, f"truth/{name}", series)


def read_telemetry(path: Path) -> Telemetry:
    with hdf5.open_checked(path, "telemetry") as file, hdf5.reading(path):
        return Telemetry(
            file["time_s"][:],
            file["values"][:],
            hdf5.texts(file.attrs["feature_names"]),
            str(file.attrs["origin"]),
            _arrays(file, "truth"),
        )


def recorded_series(dataset: Dataset) -> tuple[Telemetry, Array]:
    """Return the raw telemetry of a bench recording, and for each poll the number of its unbroken stretch."""
    if "values" not in dataset.names("series"):
        raise InputError(
            f"{dataset.path} holds labelled samples and no recording; `fiberhil evaluate` scores a model on it"
        )
    about = dataset.description
    hours, time_s = dataset.read("series/timeline_h"), dataset.read("series/unix_time_s")
    point, run = dataset.read("series/point"), dataset.read("series/run")
    # A sweep has many polls at each point. A timeline or a log has one, and runs on.
    stretch = point if len(np.unique(point)) < len(point) else run * np.isfinite(hours)
    return Telemetry(time_s, dataset.read("series/values"), about.feature_names, about.origin), stretch


def write_trace(
    path: Path, trace: Trace, truth: Sequence[TrueEvent] = (), provenance: object = None, force: bool = False
) -> None:
    """Write a trace, and under `/truth` a simulation's own events."""
    with hdf5.create(path, "trace", force) as file:
        file.attrs.update(
            {name: value for name in _TRACE_FIELDS if (value := getattr(trace, name)) is not None}
        )
        file.attrs.update(
            info=hdf5.to_json(trace.info),
            events=hdf5.to_json(trace.events),
            provenance=hdf5.to_json(provenance),
        )
        hdf5.append(file, "level_db", trace.level_db)
        hdf5.append(file, "distance_m", trace.distance_m)
        for name, column in zip(TrueEvent._fields, zip(*truth, strict=True), strict=False):
            hdf5.append(
                file, f"truth/{name}", np.array([np.nan if value is None else value for value in column])
            )


def read_trace(path: Path) -> Trace:
    with hdf5.open_checked(path, "trace") as file, hdf5.reading(path):
        return Trace(
            level_db=file["level_db"][:],
            info=json.loads(file.attrs["info"]),
            events=tuple(StoredEvent(*event) for event in json.loads(file.attrs["events"])),
            **{name: np.asarray(file.attrs[name]).item() for name in _TRACE_FIELDS if name in file.attrs},
        )


def _arrays(file: h5py.File, group: str) -> dict[str, Array]:
    return {name: array[:] for name, array in file.get(group, {}).items()}
