"""A spectrum as CSV, with the input that the bench's attenuator was set for."""

from pathlib import Path

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import about
from fiberhil.core.files import atomic_output
from fiberhil.core.spectrum import Spectrum
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.table import read_table

MAX_MB = 20
_RANGES = {
    "wavelength_nm": (600, 1700),
    "level_dbm": (-250, 40),
    "resolution_nm": (0.01, 2),
    "input_dbm": (-60, 20),
}


def write_spectrum(path: Path, spectrum: Spectrum, input_dbm: float, overwrite: bool) -> None:
    points = zip(spectrum.wavelength_nm.round(5).tolist(), spectrum.level_dbm.round(3).tolist(), strict=True)
    with atomic_output(path, overwrite) as temporary:
        write_table(
            temporary, list(_RANGES), ([*point, spectrum.resolution_nm, input_dbm] for point in points)
        )


def read_spectrum(path: Path) -> tuple[Spectrum, float]:
    table = read_table(path, lambda cell: cell if cell in _RANGES else None, ", ".join(_RANGES), MAX_MB)
    rows = table.numbers(list(_RANGES))
    with about(path):
        wavelength_nm, level_dbm, resolution_nm, input_dbm = (
            in_range(name, column, *_RANGES[name])
            for name, column in zip(_RANGES, rows[np.argsort(rows[:, 0])].T, strict=True)
        )
    return Spectrum(wavelength_nm, level_dbm, float(resolution_nm[0])), float(input_dbm[0])
