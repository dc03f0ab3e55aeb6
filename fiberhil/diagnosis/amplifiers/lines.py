"""A line of amplifiers: each span's loss, and where trouble begins."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks import is_working
from fiberhil.diagnosis.amplifiers.spells import Marks, Spell, marked

SPAN_CHANGE_DB = 0.6  # a span's loss wanders by a few tenths of a dB with its temperature
_FIRST_POLLS = 10  # of a log, which stand for a reference where there is none
_DIMMING = ("no-output", "target-missed", "span-loss", "low-input")  # what sends less light on


def span_loss_db(before: Telemetry, after: Telemetry) -> Array:
    """Return it at each of the later unit's polls; NaN while no light is sent.

    The two are not polled at once, so the output is the lower of the polls on either side.
    """
    last = len(before.time_s) - 1
    around = (
        np.searchsorted(before.time_s, after.time_s, "right") - 1,
        np.searchsorted(before.time_s, after.time_s),
    )
    sent_dbm = marked(is_working(before), before["pd4_dbm"])
    return np.minimum(*(sent_dbm[polls.clip(0, last)] for polls in around)) - after["pd1_dbm"]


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
            else loss_db[:_FIRST_POLLS]
        )
        if not np.isfinite(usual_db).any():
            found[after.unit] = None, {}
            continue
        grown_db = loss_db - (middle_db := float(np.nanmedian(usual_db)))
        changes = {"span-loss": grown_db > SPAN_CHANGE_DB, "span-gain": grown_db < -SPAN_CHANGE_DB}
        found[after.unit] = middle_db, {code: marked(where, grown_db) for code, where in changes.items()}
    return found


def with_causes(
    line: Sequence[Telemetry], spells: Mapping[str, Sequence[Spell]], faults: Mapping[str, str]
) -> dict[str, list[Spell]]:
    """Lay a low input, and an output that falls with it, to the first trouble upstream at that time."""
    troubles: list[tuple[Spell, str]] = []
    result: dict[str, list[Spell]] = {}
    for unit in line:
        slack_s = 2 * float(np.median(np.diff(unit.time_s))) if len(unit.time_s) > 1 else 0.0
        own = spells[unit.unit]
        misreads = faults[unit.unit] == "pd1"  # so the light that seems lost before it is not
        if misreads:
            troubles += [
                (one, f"{unit.unit}'s input detector")
                for one in own
                if one.code in ("span-loss", "low-input")
            ]
        troubles += [(one, f"the span before {unit.unit}") for one in own if one.code == "span-loss"]
        lows = [one for one in own if one.code == "low-input"]
        result[unit.unit] = []
        for spell in own:
            follows = (
                spell.code in ("low-input", "outside-reference")
                or (misreads and spell.code == "span-loss")
                or (
                    spell.code == "target-missed"
                    and spell.value < 0
                    and any(_during(spell, low, slack_s) for low in lows)
                )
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
