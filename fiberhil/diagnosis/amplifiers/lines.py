"""A line of amplifiers: each span's loss, and where trouble begins."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks import FIRST_POLLS, is_working
from fiberhil.diagnosis.amplifiers.spells import Marks, Spell, marked

SPAN_CHANGE_DB = 0.6  # a span's loss wanders by a few tenths of a dB with its temperature
_DIMMING = (
    "no-output",
    "target-missed",
    "output-fell",
    "span-loss",
    "low-input",
    "silent",
)  # what may send less light on


def span_loss_db(before: Telemetry, after: Telemetry) -> Array:
    """Return its least and its most at each of the later unit's polls; NaN while no light is known to be sent.

    The two are not polled at once, so the output is that of the poll on either side.
    """
    around = np.array(
        [
            np.searchsorted(before.time_s, after.time_s, "right") - 1,
            np.searchsorted(before.time_s, after.time_s),
        ]
    ).clip(0, len(before.time_s) - 1)
    is_recent = np.abs(before.time_s[around] - after.time_s).min(axis=0) <= max(
        map(_slack_s, (before, after))
    )
    sent_dbm = marked(is_working(before), before["pd4_dbm"])[around]
    return marked(is_recent, np.array([sent_dbm.min(axis=0), sent_dbm.max(axis=0)])) - after["pd1_dbm"]


def _slack_s(unit: Telemetry) -> float:
    """Return the time of two polls."""
    return 2 * float(np.median(np.diff(unit.time_s))) if len(unit.time_s) > 1 else math.inf


def span_marks(
    line: Sequence[Telemetry], references: Mapping[str, Telemetry]
) -> dict[str, tuple[float | None, Marks]]:
    """Return, by each amplifier but the first, the usual loss of the span before it, and where that has changed."""
    found: dict[str, tuple[float | None, Marks]] = {}
    for before, after in itertools.pairwise(line):
        loss_db = span_loss_db(before, after)
        is_known = before.unit in references and after.unit in references
        usual_db = (
            span_loss_db(references[before.unit], references[after.unit])
            if is_known
            else loss_db[:, :FIRST_POLLS]
        )
        if not np.isfinite(usual_db).any():
            found[after.unit] = None, {}
            continue
        middle_db = float(np.nanmedian(usual_db))
        changes_db = {"span-loss": loss_db[0] - middle_db, "span-gain": middle_db - loss_db[1]}
        found[after.unit] = (
            middle_db,
            {code: marked(db > SPAN_CHANGE_DB, db) for code, db in changes_db.items()},
        )
    return found


def with_causes(
    line: Sequence[Telemetry], spells: Mapping[str, Sequence[Spell]], faults: Mapping[str, str]
) -> dict[str, list[Spell]]:
    """Lay a low input to the first trouble upstream at that time."""
    troubles: list[tuple[Spell, str]] = []
    result: dict[str, list[Spell]] = {}
    for unit in line:
        slack_s = _slack_s(unit)
        own = spells[unit.unit]
        misreads = faults[unit.unit] == "pd1"  # so the light that seems lost before it is not
        if misreads:
            troubles += [
                (one, f"{unit.unit}'s input detector")
                for one in own
                if one.code in ("span-loss", "low-input")
            ]
        troubles += [(one, f"the span before {unit.unit}") for one in own if one.code == "span-loss"]
        result[unit.unit] = []
        for spell in own:
            follows = spell.code in ("low-input", "outside-reference") or (
                misreads and spell.code == "span-loss"
            )
            cause = next(
                (where for other, where in troubles if follows and _during(spell, other, slack_s)), ""
            )
            result[unit.unit].append(spell._replace(cause=cause))
        for spell in (one for one in result[unit.unit] if one.code in _DIMMING and not one.cause):
            if spell.code != "span-loss":
                troubles.append(
                    (spell, f"the line before {unit.unit}" if spell.code == "low-input" else unit.unit)
                )
    return result


def _during(spell: Spell, other: Spell, slack_s: float) -> bool:
    return other.start_s - slack_s <= spell.start_s and spell.end_s <= other.end_s + slack_s
