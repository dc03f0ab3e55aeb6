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
    """Return the rows of a Giles table, (rows, 3), by rising wavelength."""

    def recognize(cell: str) -> str | None:
        return next((name for name, pattern in _PATTERNS.items() if re.match(pattern, cell)), None)

    names = list(_PATTERNS)
    rows = read_table(path, recognize, ", ".join(names), MAX_MB, unnamed=names).numbers(names)
    return rows[np.argsort(rows[:, 0], kind="stable")]
