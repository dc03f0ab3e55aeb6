"""Read an erbium fiber's Giles table: wavelength [nm], absorption and gain [dB/m]."""

import re
from pathlib import Path

import numpy as np

from fiberhil.core.units import Array
from fiberhil.formats.table import read_table

MAX_MB = 5
_PATTERNS = {
    "wavelength_nm": r"(wavelength|lambda|λ|wl|nm)(_|$)",
    "absorption_db_per_m": r"(alpha|α|a|abs|absorption)(_|$)",
    "gain_db_per_m": r"(g|gstar|gain|emission)(_|$)",
}


def read_giles_table(path: Path) -> Array:
    """Read a Giles table, which may lack a header.

    Returns
    -------
    array, (rows, 3)
        Wavelength [nm], absorption [dB/m] and gain [dB/m], sorted by wavelength.
    """
    names = list(_PATTERNS)
    table = read_table(path, _recognize, ", ".join(names), MAX_MB, unnamed=names)
    rows = table.numbers(names)
    wavelength_nm = rows[:, 0]
    return rows[np.argsort(wavelength_nm, kind="stable")]


def _recognize(header: str) -> str | None:
    for name, pattern in _PATTERNS.items():
        if re.match(pattern, header):
            return name
    return None
