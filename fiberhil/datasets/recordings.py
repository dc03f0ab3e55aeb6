"""The raw telemetry that a bench recording keeps beside its windows."""

import numpy as np

from fiberhil.core.errors import InputError, about
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array
from fiberhil.datasets.store import Dataset


def recorded_series(dataset: Dataset) -> tuple[Telemetry, Array]:
    """Return the raw telemetry of a bench recording, and for each poll the number of its unbroken stretch."""
    if "values" not in dataset.names("series"):
        raise InputError(
            f"{dataset.path} holds labelled samples and no recording; `fiberhil evaluate` scores a model on it"
        )
    # A sweep has many polls at each point. A timeline or a log has one, and runs on from point to point.
    stretch = dataset.read("series/point")
    is_sweep = len(np.unique(stretch)) < len(stretch)
    if not is_sweep:
        is_on_timeline = np.isfinite(dataset.read("series/timeline_h"))
        stretch = dataset.read("series/run") * is_on_timeline

    description = dataset.description
    time_s = dataset.read("series/unix_time_s")
    values = dataset.read("series/values")
    with about(dataset.path):
        return Telemetry(time_s, values, description.feature_names, description.origin).checked(), stretch
