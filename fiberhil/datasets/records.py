"""Single records as HDF5 files."""

from pathlib import Path

import h5py

from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import unit_of
from fiberhil.datasets import hdf5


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


def _arrays(file: h5py.File, group: str) -> dict[str, h5py.Dataset]:
    return {name: array[:] for name, array in file.get(group, {}).items()}
