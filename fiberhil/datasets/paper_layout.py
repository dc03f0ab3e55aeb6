"""Datasets to and from the layout of the papers' `OTDR_data.csv`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.files import atomic_output
from fiberhil.core.units import Array
from fiberhil.datasets.splits import split_groups
from fiberhil.datasets.store import Batch, Dataset, Description, labels, meta
from fiberhil.formats.paper_csv import SAMPLES, PaperRows, write_paper_csv

_BLOCK = 10_000


def copies(rows: PaperRows) -> Array:
    """Return a number for each row that it shares only with its exact copies."""
    return np.unique(rows.samples, axis=0, return_inverse=True)[1].ravel()


def import_rows(rows: PaperRows, source: str, origin: str, seed: int) -> tuple[Description, Batch]:
    """Split 6:2:2 within each class, with all copies of a window in one split."""
    group = copies(rows)
    recipe = {"recipe": "convert", "source": source}
    batch = {"x": rows.samples.astype(np.float32)} | labels(rows.y, group, split_groups(rows.y, group, seed))
    return Description("otdr-windows", FIBER_CLASSES, ("level",), origin, recipe, seed), batch | meta(
        snr_db=rows.snr_db
    )


def export_rows(dataset: Dataset, path: Path, force: bool) -> None:
    """Write a dataset of windows with the papers' class numbers. Of two wavelengths, the first is written."""
    about = dataset.description
    if (
        about.kind != "otdr-windows"
        or dataset.shape[1] != SAMPLES
        or not set(about.class_names) <= set(FIBER_CLASSES)
    ):
        raise InputError(f"{dataset.path} holds {about.kind}; only otdr-windows can be written as CSV")
    numbers = np.array([FIBER_CLASSES.index(name) for name in about.class_names])

    stored = dataset.labels()

    def blocks() -> Iterator[Array]:
        for start in range(0, len(dataset), _BLOCK):
            rows = slice(start, start + _BLOCK)
            x = dataset.read("x", rows)
            snr_db, edge, reflectance_db, loss_db = (
                dataset.read(f"meta/{name}", rows)
                if name in dataset.names("meta")
                else np.full(len(x), np.nan)
                for name in ("snr_db", "edge_sample", "reflectance_db", "true_loss_db")
            )
            y = numbers[stored[rows]]
            position = np.where(y, np.ceil(edge) / 100, np.nan)
            yield np.column_stack(
                [snr_db, x.reshape(len(x), SAMPLES, -1)[..., 0], y, position, reflectance_db, loss_db]
            )

    with atomic_output(path, force) as temporary:
        write_paper_csv(temporary, blocks())
