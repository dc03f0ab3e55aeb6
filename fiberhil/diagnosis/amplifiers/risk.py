"""Which amplifier to see to first. This ranks judgements, and never changes a verdict."""

import math
from typing import NamedTuple

from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.findings import Finding

# From the most urgent down, each with what it means.
RISKS = {
    "now": "the traffic is lost or off its level",
    "soon": "an alarm stands, a limit is near or passed, or a pump may reach its limit within 90 days",
    "plan": "a part has worn, or the input is a little low, and the amplifier still does its work",
    "check": "it is missing, or its readings cannot show that it is sound",
    "watch": "it passes, but a pump is wearing",
    "none": "nothing stands against it",
}
_SOON_H = 90 * 24  # about the time that it takes to plan and make a repair; assumed
# The findings that affect the traffic, the worst first. A low input comes last, since its cause lies elsewhere.
_OF_THE_TRAFFIC = (
    "no-output",
    "output-fell",
    "low-gain",
    "target-missed",
    "gain-alarm",
    "span-loss",
    "low-input",
)
_OF_THE_LINE = ("span-loss", "low-input")
_LINE_MARGIN_DB = 3.0  # a line is assumed to be planned with so much margin, so a smaller loss can wait
_OF_A_LIMIT = ("pump-stopped", "pump-limit", "temperature", "supply", "return-loss", "alarm")
_WORST_FIRST = (*_OF_THE_TRAFFIC, *_OF_A_LIMIT)
# The values of these findings tell how bad they are.
_SIZED_IN_DB = ("output-fell", "target-missed", "mid-stage")


class Risk(NamedTuple):
    """How urgent an amplifier is, and why.

    Attributes
    ----------
    level : one of `RISKS`.
    finding : the worst of those that stand, if any does.
    pump : the wearing pump that may reach its limit first or, with no limit known, that wears fastest. Or "".
    order : sorts amplifiers, the most urgent first.
    """

    level: str
    finding: Finding | None
    pump: str
    order: tuple[float, ...]


def risk_of(judgement: Judgement) -> Risk:
    """Return an amplifier's risk.

    Within a level, the worse finding comes first, then the pump that may reach its limit earlier, then the larger
    fault, and then the faster wear.
    """
    standing = [finding for finding in judgement.findings if finding.effect != "note"]
    finding = min(standing, key=lambda finding: _badness(finding, judgement.fault), default=None)
    wearing = [pump for pump, wear in judgement.wear.items() if wear.is_wearing]
    pump = min(wearing, key=lambda pump: _urgency(judgement, pump), default="")
    earliest_h, slowness = _urgency(judgement, pump)

    code = _urgent_code(finding)
    if code in _OF_THE_TRAFFIC:
        level = "now"
    elif code in _OF_A_LIMIT or earliest_h < _SOON_H:
        level = "soon"
    elif judgement.verdict == "fail":
        level = "plan"
    elif judgement.verdict != "pass":
        level = "check"
    elif pump:
        level = "watch"
    else:
        level = "none"
    order = (list(RISKS).index(level), _place_of(code), earliest_h, -_size_db(judgement, finding), slowness)
    return Risk(level, finding, pump, order)


def _urgent_code(finding: Finding | None) -> str:
    """Return the code of a finding, or "" for a loss in the line that its margin covers."""
    if finding is None or (finding.code in _OF_THE_LINE and finding.excess_db < _LINE_MARGIN_DB):
        return ""
    return finding.code


def _place_of(code: str) -> int:
    if code in _WORST_FIRST:
        return _WORST_FIRST.index(code)
    return len(_WORST_FIRST)


def _badness(finding: Finding, fault: str) -> tuple[int, bool, bool, float]:
    """Sort findings: by their code, then failures before doubts, then the one that names the fault, then the newest."""
    place = _place_of(_urgent_code(finding))
    return place, finding.effect != "fail", finding.code != fault, -(finding.end_s or 0)


def _urgency(judgement: Judgement, pump: str) -> tuple[float, float]:
    """Return the earliest time at which a wearing pump may reach its limit [h], and minus its rate [dB/h]."""
    if not pump:
        return math.inf, 0.0
    wear = judgement.wear[pump]
    if wear.hours_to_limit is None:
        return math.inf, -wear.rate_db_per_h.value
    return wear.hours_to_limit.low, -wear.rate_db_per_h.value


def _size_db(judgement: Judgement, finding: Finding | None) -> float:
    if finding is None:
        return 0.0
    if finding.code in _OF_THE_LINE:
        return finding.excess_db
    if finding.code in _SIZED_IN_DB and finding.value is not None and not math.isnan(finding.value):
        return abs(finding.value)
    if judgement.assessment is not None:
        return judgement.assessment.severity_db
    return 0.0
