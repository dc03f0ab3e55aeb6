"""Read and write a spectrum as CSV, together with the input power that the bench was set for."""

from pathlib import Path

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import about
from fiberhil.core.files import atomic_output
from fiberhil.core.spectrum import Spectrum
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.table import read_table
from fiberhil.formats.table.naming import exactly

MAX_MB = 20
# The columns, each with its allowed range.
_RANGES = {
    "wavelength_nm": (600, 1700),
    "level_dbm": (-250, 40),
    "resolution_nm": (0.01, 2),
    "input_dbm": (-60, 20),
}
_COLUMNS = list(_RANGES)


def write_spectrum(path: Path, spectrum: Spectrum, input_dbm: float, overwrite: bool) -> None:
    """Write a spectrum whole or not at all. `input_dbm` is the amplifier's total input [dBm] while it was taken."""
    wavelengths_nm = spectrum.wavelength_nm.round(5).tolist()
    levels_dbm = spectrum.level_dbm.round(3).tolist()
    rows = []
    for wavelength_nm, level_dbm in zip(wavelengths_nm, levels_dbm, strict=True):
        rows.append([wavelength_nm, level_dbm, spectrum.resolution_nm, input_dbm])
    with atomic_output(path, overwrite) as temporary:
        write_table(temporary, _COLUMNS, rows)


def read_spectrum(path: Path) -> tuple[Spectrum, float]:
    """Return the spectrum and the input power [dBm] from a file that `write_spectrum` wrote."""
    table = read_table(path, exactly(_COLUMNS), ", ".join(_COLUMNS), MAX_MB)
    rows = table.numbers(_COLUMNS)
    by_wavelength = np.argsort(rows[:, _COLUMNS.index("wavelength_nm")])
    columns = dict(zip(_COLUMNS, rows[by_wavelength].T, strict=True))
    with about(path):
        for name, values in columns.items():
            in_range(name, values, *_RANGES[name])
    spectrum = Spectrum(columns["wavelength_nm"], columns["level_dbm"], float(columns["resolution_nm"][0]))
    return spectrum, float(columns["input_dbm"][0])
