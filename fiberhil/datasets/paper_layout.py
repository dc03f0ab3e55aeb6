"""Datasets to and from the layout of the papers' `OTDR_data.csv`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.files import atomic_output
from fiberhil.core.units import Array
from fiberhil.datasets.contents import WINDOWS, Batch, Description, labels, meta
from fiberhil.datasets.splits import split_groups
from fiberhil.datasets.store import Dataset
from fiberhil.formats.paper_csv import SAMPLES, PaperRows, write_paper_csv

_ROWS_AT_A_TIME = 10_000


def copies(rows: PaperRows) -> Array:
    """Return a number for each row that it shares only with its exact copies."""
    return np.unique(rows.samples, axis=0, return_inverse=True)[1].ravel()


def import_rows(rows: PaperRows, source: str, origin: str, seed: int) -> tuple[Description, Batch]:
    """Return the rows as a dataset. Each class is split 6:2:2, with all copies of a window in one split.

    Parameters
    ----------
    source : the name of their file.
    origin : "measured", "simulated" or "unknown".
    seed : of the splits.
    """
    group = copies(rows)
    batch = {"x": rows.samples.astype(np.float32)}
    batch |= labels(rows.y, group, split_groups(rows.y, group, seed))
    batch |= meta(snr_db=rows.snr_db)
    recipe = {"recipe": "convert", "source": source}
    return Description(WINDOWS, FIBER_CLASSES, ("level",), origin, recipe, seed), batch


def export_rows(dataset: Dataset, path: Path, force: bool) -> None:
    """Write a dataset of windows with the papers' class numbers. Of two wavelengths, the first is written."""
    description = dataset.description
    if description.kind != WINDOWS or dataset.shape[1] != SAMPLES:
        raise InputError(f"{dataset.path} holds {description.kind}; only otdr-windows can be written as CSV")
    for name in description.class_names:
        if name not in FIBER_CLASSES:
            raise InputError(
                f"{dataset.path} has the class {name}, for which the papers' CSV has no number. "
                "In Python, its to_frame() gives a table with any classes"
            )
    with atomic_output(path, force) as temporary:
        write_paper_csv(temporary, _table_blocks(dataset))


def _table_blocks(dataset: Dataset) -> Iterator[Array]:
    paper_numbers = np.array([FIBER_CLASSES.index(name) for name in dataset.description.class_names])
    y = paper_numbers[dataset.labels()]
    for start in range(0, len(dataset), _ROWS_AT_A_TIME):
        rows = range(start, min(start + _ROWS_AT_A_TIME, len(dataset)))
        first_wavelength = dataset.read("x", rows).reshape(len(rows), SAMPLES, -1)[..., 0]
        # The papers give a fault's position as its sample's number over 100.
        position = np.ceil(_fact(dataset, "edge_sample", rows)) / 100
        columns = [
            _fact(dataset, "snr_db", rows),
            first_wavelength,
            y[rows],
            np.where(y[rows] > 0, position, np.nan),
            _fact(dataset, "reflectance_db", rows),
            _fact(dataset, "true_loss_db", rows),
        ]
        yield np.column_stack(columns)


def _fact(dataset: Dataset, name: str, rows: range) -> Array:
    if name not in dataset.names("meta"):
        return np.full(len(rows), np.nan)
    return dataset.read(f"meta/{name}", rows)
