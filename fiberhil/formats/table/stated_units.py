"""The unit that a header or a cell states, and its conversion to target_unit."""

import re

from fiberhil.core.units import Array, to_db, unit_of

_ANY_UNIT = r"k?m|nm|ft|dbm?|db/k?m|[mnµμu]?[awvs]|h|min|(?:[°º]|deg\.? ?)?[cf]|[tg]hz|utc|%|-"
# A management system may count in steps, and say so as in "(0.1 dBm)".
_STEP = r"(?:x ?)?0[.,]0*1 ?"
_UNIT_ALONE = re.compile(rf"[\[(]?((?:{_STEP})?(?:{_ANY_UNIT}))[\])]?", re.IGNORECASE)
_IN_BRACKETS = re.compile(rf"[\[(]((?:{_STEP})?(?:{_ANY_UNIT}))[\])]?$", re.IGNORECASE)
# Outside brackets, single letters such as A are not read as units, because they may name a side or a pump.
_LAST_WORD = re.compile(r"(?:[ _/-]+(?:in )?|(?<=power))(dbm|[mnµμu]w|m[av]|°[cf])$", re.IGNORECASE)
_STEP_AND_UNIT = re.compile(r"x?(0\.0*1)?(.*)")

_MILLIWATTS = {"w": 1e3, "mw": 1.0, "uw": 1e-3, "nw": 1e-6}
# For each of our units, the factors that convert other units of the same quantity to it.
_FACTORS = {
    "mw": _MILLIWATTS,
    "ma": {"a": 1e3, "ua": 1e-3},
    "v": {"mv": 1e-3},
    "db": {"dbm": 1.0},  # OTDRs and management systems mix these two up
    "dbm": {"db": 1.0},
}


def unit_alone(cell: str) -> str:
    """Return the unit if the cell holds nothing else, as in a row of units. Otherwise return an empty string."""
    found = _UNIT_ALONE.fullmatch(cell)
    return found[1] if found else ""


def split_header(header: str) -> tuple[str, str]:
    """Split `Input (dBm)` into its label and its unit. The unit is empty if the header states none."""
    found = _IN_BRACKETS.search(header) or _LAST_WORD.search(header)
    if not found:
        return header, ""
    return header[: found.start()], found[1]


def _spelling(unit: str) -> str:
    """Reduce a unit to one spelling, so that `°C` and `deg C` compare equal."""
    spelling = re.sub(r"[ °º]|deg\.?", "", unit.casefold())
    return spelling.replace("μ", "u").replace(",", ".")


def converted(values: Array, stated: str, name: str) -> Array | None:
    """Convert the values of a column to the unit that its name ends in.

    Parameters
    ----------
    values : array
    stated : str
        The unit that they are in, such as "mW" or "0.1 dBm". Empty if the file states none.
    name : str
        Our name for the column, such as `pd1_dbm`.

    Returns
    -------
    array or None
        None if `stated` is not a unit of this quantity. A power of 0 mW becomes minus infinity in dBm.
    """
    target_unit = _spelling(unit_of(name))
    if not target_unit or stated in ("", "-"):
        return values
    found = _STEP_AND_UNIT.fullmatch(_spelling(stated))
    assert found
    step, source_unit = found.groups()
    if step:
        values = values / round(1 / float(step))
    if source_unit == target_unit:
        return values
    if source_unit in _FACTORS.get(target_unit, {}):
        return values * _FACTORS[target_unit][source_unit]
    if target_unit == "dbm" and source_unit in _MILLIWATTS:
        return to_db(values.clip(0) * _MILLIWATTS[source_unit])
    if target_unit == "c" and source_unit == "f":
        return (values - 32) / 1.8
    return None
