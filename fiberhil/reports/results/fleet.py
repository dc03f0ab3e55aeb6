"""Several amplifiers together: a summary, and a list that says what to fix first."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fiberhil.core.arguments import either
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.amplifiers.risk import RISKS, Risk, risk_of
from fiberhil.diagnosis.amplifiers.wear.forecast import Wear
from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis
from fiberhil.reports.results.base import Rows
from fiberhil.reports.results.diagnosis import SHOWN_WHOLE, FailedFile, worded_counts
from fiberhil.reports.results.pump_wear import per_1000_h, worded_rate, worded_time_left
from fiberhil.reports.text import Part, Table, counted, rounded

_MAX_DETAILED = 100  # amplifiers of a large fleet that are shown in full
_COLUMNS = (
    "rank",
    "risk",
    "file",
    "unit",
    "verdict",
    "fault",
    "probability",
    "severity_db",
    "wearing_pump",
    "wear_db_per_1000_h",
    "wear_low_db_per_1000_h",
    "wear_high_db_per_1000_h",
    "hours_to_limit",
    "hours_to_limit_low",
    "hours_to_limit_high",
    "span_loss_db",
    "trouble_begins_in",
    "reason",
    "note",
    "not_checked",
)


class Ranked(NamedTuple):
    """One row of the list. A file that could not be read has one too, since it may hold amplifiers."""

    rank: int
    name: str
    result: AmplifierDiagnosis | FailedFile
    judgement: Judgement
    risk: Risk

    @property
    def wear(self) -> Wear | None:
        """That of its most urgent pump, if one is wearing."""
        return self.judgement.wear.get(self.risk.pump)

    @property
    def severity_db(self) -> float | None:
        """The size of the worn part that it fails for, if it does."""
        assessment = self.judgement.assessment
        if assessment is None or not assessment.causes or assessment.fault != self.judgement.fault:
            return None
        return assessment.severity_db

    @property
    def reason(self) -> str:
        """Its worst finding, in words."""
        finding = self.risk.finding
        if finding is None:
            return ""
        if finding.code == self.judgement.fault and self.severity_db is not None:
            return f"{finding.code}: {self.severity_db:.1f} dB, {finding.wording}"
        return f"{finding.code}: {finding.wording}"

    @property
    def worded_rate(self) -> str:
        if self.wear is None:
            return ""
        return f"{self.risk.pump}: {worded_rate(self.wear.rate_db_per_h)}"

    @property
    def worded_time_left(self) -> str:
        if self.wear is None:
            return ""
        if self.wear.hours_to_limit is None:
            return "no limit is known"
        return worded_time_left(self.wear.hours_to_limit)


class Fleet:
    """Amplifiers, ranked by risk. Those of equal risk stay in the order in which they came.

    Attributes
    ----------
    ranking : a row for each result, the most urgent first.
    """

    def __init__(self, results: Sequence[AmplifierDiagnosis | FailedFile]) -> None:
        self.amplifiers = [result for result in results if isinstance(result, AmplifierDiagnosis)]
        unit_counts = Counter(result.unit for result in self.amplifiers)
        unranked = []
        for result in results:
            name = result.name
            if isinstance(result, FailedFile):
                judgement = Judgement(result.findings)
            else:
                judgement = result.judgement
                if result.unit and unit_counts[result.unit] == 1:  # its file's name would add nothing
                    name = result.unit
            unranked.append(Ranked(0, name, result, judgement, risk_of(judgement)))
        unranked.sort(key=lambda row: row.risk.order)
        self.ranking = [row._replace(rank=rank) for rank, row in enumerate(unranked, start=1)]

    @property
    def counts_by_risk(self) -> dict[str, int]:
        counts = Counter(row.risk.level for row in self.ranking)
        return {level: counts[level] for level in RISKS}

    @property
    def summary(self) -> list[str]:
        """The sentences that every output about the fleet begins with."""
        sentences = [f"{counted(len(self.amplifiers), 'amplifier')}: {worded_counts(self.amplifiers)}"]
        unread_files = len(self.ranking) - len(self.amplifiers)
        if unread_files:
            sentences.append(f"{counted(unread_files, 'file')} could not be used")
        wearing = [row for row in self.ranking if row.wear is not None]
        if wearing:
            sentences.append(f"A pump is wearing in {len(wearing):,} of them")
        return sentences

    @property
    def detailed(self) -> list[Ranked]:
        """The amplifiers that are shown in full: all of a small fleet, and the most urgent of a large one."""
        rows = [row for row in self.ranking if isinstance(row.result, AmplifierDiagnosis)]
        if len(rows) <= SHOWN_WHOLE:
            return rows
        return [row for row in rows if row.risk.level != "none"][:_MAX_DETAILED]

    @property
    def about_the_others(self) -> list[str]:
        """The sentences about the amplifiers that are not shown in full. Each caveat is said once."""
        shown = {row.rank for row in self.detailed}
        others = []
        for row in self.ranking:
            if row.rank not in shown and isinstance(row.result, AmplifierDiagnosis):
                others.append(row.result)
        if not others:
            return []
        giving = either("to_dict() gives", "--json gives")
        sentences = [f"Not shown in full: {counted(len(others), 'amplifier')}, which {giving}"]
        unchecked = Counter(sentence for result in others for sentence in result.not_checked)
        for sentence, count in unchecked.most_common():
            sentences.append(f"Not checked in {count:,} of those. {sentence}")
        return sentences

    @property
    def about_the_line(self) -> list[str]:
        """The sentences that sum up a line. There are none for amplifiers that were not given as one."""
        line = [result for result in self.amplifiers if result.is_in_line]
        if not line:
            return []
        warnings = []
        origins = []
        for result in line:
            origins += result.origins
            for finding in result.findings:
                if finding.code == "line-order" and finding.wording not in warnings:
                    warnings.append(finding.wording)
        if origins:
            return [*warnings, f"Trouble begins in {', and in '.join(origins)}"]
        if warnings:
            return warnings
        unsure = [result.unit for result in line if result.verdict != "pass"]
        if unsure:
            return [f"No trouble is found on the line, but {', '.join(unsure)} cannot be judged"]
        return ["No trouble stands on the line"]

    def parts(self) -> list[Part]:
        """Return what is printed: the summary, the ranked list, and then each amplifier that is shown in full."""
        if len(self.ranking) == 1:
            return [*self.ranking[0].result.parts(), *self.about_the_line]
        parts: list[Part] = [*self.summary, self._table()]
        for row in self.detailed:
            parts += ["", *row.result.parts()]
        for sentences in (self.about_the_others, self.about_the_line):
            if sentences:
                parts += ["", *sentences]
        return parts

    def _table(self) -> Table:
        header = ["rank", "risk", "unit", "verdict", "wear, dB in 1,000 h", "time to the limit", "reason"]
        rows = []
        for row in self.ranking:
            about = [row.rank, row.risk.level, row.name, row.result.verdict]
            rows.append([*about, row.worded_rate, row.worded_time_left, row.reason])
        return Table(header, rows, "><<<<<<").without_empty_columns()

    def rows(self) -> Rows:
        """Return a row for each amplifier, the most urgent first."""
        cells_of_rows = [_cells(row) for row in self.ranking]
        return list(_COLUMNS), [[cells.get(name) for name in _COLUMNS] for cells in cells_of_rows]


def _cells(row: Ranked) -> dict[str, Any]:
    """Return those of `_COLUMNS` that a row has."""
    result = row.result
    cells: dict[str, Any] = {
        "rank": row.rank,
        "risk": row.risk.level,
        "file": str(result.file or result.name),
        "unit": "",
        "verdict": result.verdict,
        "reason": row.reason,
    }
    if isinstance(result, FailedFile):
        return cells
    cells["unit"] = result.unit
    cells["fault"] = result.fault
    cells["probability"] = rounded(row.judgement.probability, 4)
    cells["severity_db"] = row.severity_db
    cells["span_loss_db"] = rounded(result.span_loss_db, 2)
    cells["trouble_begins_in"] = ", ".join(result.origins)
    cells["reason"] = result.reason
    cells["note"] = result.note
    cells["not_checked"] = ". ".join(result.not_checked)
    if row.wear is None:
        return cells

    rate = per_1000_h(row.wear.rate_db_per_h)
    cells["wearing_pump"] = row.risk.pump
    cells["wear_db_per_1000_h"] = rounded(rate.value, 5)
    cells["wear_low_db_per_1000_h"] = rounded(rate.low, 5)
    cells["wear_high_db_per_1000_h"] = rounded(rate.high, 5)
    hours = row.wear.hours_to_limit
    if hours is not None:
        cells["hours_to_limit"] = rounded(hours.value, 1)
        cells["hours_to_limit_low"] = rounded(hours.low, 1)
        cells["hours_to_limit_high"] = rounded(hours.high, 1)
    return cells
