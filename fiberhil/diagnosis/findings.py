"""What a diagnosis has found about a trace, a fiber or an amplifier, and the verdict that follows from it.

A finding is a code, a place, a value and a limit. It is put into words only when it is shown. To add a code, give it an
entry in one of the tables of `fiberhil.diagnosis.codes`, and write the check that finds it.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.units import METERS_PER_UNIT
from fiberhil.diagnosis.codes import CODES
from fiberhil.diagnosis.codes.code import Code, Effect
from fiberhil.diagnosis.traces.compare.change import Change

__all__ = ["CODES", "VERDICTS", "Finding", "not_checked", "verdict_of"]

# Worst first. A thing has the first of these that any of its findings gives.
VERDICTS = ("fail", "error", "missing", "unfit", "pass")
_VERDICT_OF_EFFECT = {"fail": "fail", "doubt": "unfit", "note": "pass"}
# In a wording, `at` and `end` are always distances. `value` and `limit` are distances where " m" follows them.
_PLACE_FIELD = re.compile(r"\{(at|end)\b")
_LENGTH_FIELD = re.compile(r"\{(value|limit):[^}]*\} m\b")
# A value that equals its limit to this many decimals is shown as the limit.
_MOST_DECIMALS = 6


class Finding(NamedTuple):
    """One thing that a diagnosis has found.

    Attributes
    ----------
    code : str
        Such as "loss" or "too-short". `fiberhil list findings` lists them all.
    position_m, end_m : float or None
        [m] Where it lies on a fiber, and where it ends if it is a stretch.
    value, limit : float or None
        What was measured and what is allowed, in the unit that the code's wording gives.
    subject : str
        The kind of event, the reading or the other file that it is about.
    excess_db : float
        [dB] How far a failure is over its limit. It is used to rank failures.
    change : Change or None
        For the code "change", what has changed since the reference.
    origin : str
        In a cable, the file or the wavelength that shows it.
    start_s, end_s : float or None
        [s] For an amplifier, the first and the last poll that show it, by the file's own clock.
    cause : str
        In a line of amplifiers, the fault upstream that it follows from.
    stands : bool
        False if it does not count, as when it has ended or follows from a cause elsewhere. It is then only a note.
    inner : Finding or None
        Another finding that its wording quotes, in place of `subject`.
    distance_unit : {"m", "ft"}
        The unit of the distances in its wording. Its fields stay in meters.
    """

    code: str
    position_m: float | None = None
    value: float | None = None
    limit: float | None = None
    subject: str = ""
    end_m: float | None = None
    excess_db: float = 0.0
    change: Change | None = None
    origin: str = ""
    start_s: float | None = None
    end_s: float | None = None
    cause: str = ""
    stands: bool = True
    inner: "Finding | None" = None
    distance_unit: str = "m"

    def in_unit(self, distance_unit: str) -> "Finding":
        """Return the finding with its distances worded in "m" or "ft"."""
        return self._replace(distance_unit=distance_unit)

    @property
    def entry(self) -> Code:
        """Its row in the table of codes.

        A code may name faults that look alike, as "pd4/passive4" does, or two faults at once, as "pump1 + pd2" does.
        The row is then that of the first fault.
        """
        first_code = self.code.split("/")[0].split(" + ")[0]
        return CODES[first_code]

    @property
    def effect(self) -> Effect:
        """What it does to the verdict: "fail", "doubt" or "note"."""
        if not self.stands:
            return "note"
        return self.entry.effect

    @property
    def wording(self) -> str:
        """The finding in words."""
        template = self.entry.wording
        template_in_unit = re.sub(r"\} m\b", f"}} {self.distance_unit}", template)
        text = template_in_unit.format(give=_ArgumentNames(), **self._fields_of(template))
        if self.origin:
            text += f" ({self.origin})"
        if self.cause:
            text += f"; it follows from {self.cause}"
        return text

    def _fields_of(self, template: str) -> dict[str, Any]:
        """Return the values that fill a wording, with the distances in `distance_unit`."""
        fields: dict[str, Any] = self._asdict()
        fields["at"] = self.position_m
        fields["end"] = self.end_m
        if self.distance_unit != "m":
            distance_fields = {*_PLACE_FIELD.findall(template), *_LENGTH_FIELD.findall(template)}
            for name in distance_fields:
                fields[name] /= METERS_PER_UNIT[self.distance_unit]
        if self.inner:
            fields["subject"] = self.inner.in_unit(self.distance_unit).wording
        if self.change:
            fields["change"] = self.change.worded(self.distance_unit)
        if self.value is not None and self.limit is not None:
            fields["value"] = _ValueBesideLimit(fields["value"], fields["limit"])
        return fields

    def __str__(self) -> str:
        if self.start_s is None:
            return self.wording
        return f"{self.code} from {self.start_s:,.0f} to {self.end_s:,.0f} s, {self.wording}"

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as it stands in JSON."""
        facts = {
            "code": self.code,
            "position_m": self.position_m,
            "value": self.value,
            "limit": self.limit,
            "effect": self.effect,
            "message": self.wording,
        }
        if self.entry.scope in ("amplifier", "line"):
            facts["start_s"] = self.start_s
            facts["end_s"] = self.end_s
            facts["cause"] = self.cause or None
        return facts


def verdict_of(findings: Iterable[Finding]) -> str:
    """Return the verdict that follows from some findings. Nothing else decides a verdict.

    Parameters
    ----------
    findings : iterable of Finding
        All the findings of one trace, fiber, amplifier or run.

    Returns
    -------
    str
        The worst of `VERDICTS` that any of them gives. With none, or only notes, it is "pass".
    """
    verdicts = {"pass"}
    for finding in findings:
        if finding.stands:
            verdicts.add(finding.entry.verdict or _VERDICT_OF_EFFECT[finding.effect])
    return min(verdicts, key=VERDICTS.index)


def not_checked(findings: Iterable[Finding]) -> list[str]:
    """Return what was not checked, in words and without repeats.

    Parameters
    ----------
    findings : iterable of Finding
        Only those whose code `is_unchecked` are worded.
    """
    wordings = [finding.wording for finding in findings if finding.entry.is_unchecked]
    return list(dict.fromkeys(wordings))


class _ArgumentNames:
    """Fills `{give[name]}` in a wording with that argument, spelled for Python or for the command line."""

    def __getitem__(self, name: str) -> str:
        return argument(name)


class _ValueBesideLimit(NamedTuple):
    """A value that is shown with enough decimals to differ from its limit, so that 0.304 is not "0.30, over 0.3"."""

    value: float
    limit: float

    def __format__(self, spec: str) -> str:
        if not spec.endswith("f"):
            return format(self.value, spec)
        # A spec such as "+.2f" ends in its number of decimals and "f".
        sign_and_point = spec[:-2]
        least_decimals = int(spec[-2])
        is_over = self.value > self.limit
        for decimals in range(least_decimals, _MOST_DECIMALS + 1):
            text = format(self.value, f"{sign_and_point}{decimals}f")
            shown = float(text.replace(",", ""))
            if shown != self.limit and (shown > self.limit) == is_over:
                return text
        return format(self.value, spec)
