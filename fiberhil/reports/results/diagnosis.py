"""What the diagnoses of all kinds of file share, and the file that has none."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fiberhil.core.errors import InputError
from fiberhil.core.files import atomic_output
from fiberhil.diagnosis.findings import VERDICTS, Finding, not_checked, verdict_of
from fiberhil.formats.csv_writer import write_table
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_WHOLE = 30  # of more results than this, only those that need attention are shown in full


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """The diagnosis of one trace, amplifier or file. `file` is None for a record that was not read from one."""

    own_suffixes: ClassVar[tuple[str, ...]] = (".csv",)

    file: Path | None

    @property
    @abstractmethod
    def verdict(self) -> str:
        """One of "pass", "fail" and "unfit". Where there is nothing to diagnose, it is "error" or "missing"."""

    @property
    @abstractmethod
    def findings(self) -> Sequence[Finding]: ...

    @property
    def name(self) -> str:
        return str(self.file or "The record")

    def without_samples(self, keep_picture: bool) -> Self:
        """Return it without its samples, to save memory. With `keep_picture`, those that a report draws are kept."""
        return self

    def _about(self) -> dict[str, Any]:
        return {"file": self.file and str(self.file)}

    def _save(self, path: Path, overwrite: bool) -> None:
        with atomic_output(path, overwrite) as temporary:
            write_table(temporary, *self.rows())


@dataclass(frozen=True, repr=False)
class FailedFile(Diagnosis):
    """A file of a batch that could not be read or compared."""

    error: str

    @property
    def verdict(self) -> str:
        return verdict_of(self.findings)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (Finding("unreadable", subject=self.error),)

    def parts(self) -> list[Part]:
        if self.name in self.error:
            return [self.error]
        return [f"{self.name}: {self.error}"]

    def facts(self) -> dict[str, Any]:
        return self._about() | {
            "verdict": self.verdict,
            "error": self.error,
            "findings": [finding.to_dict() for finding in self.findings],
            "not_checked": not_checked(self.findings),
        }

    def rows(self) -> Rows:
        return ["file", "error"], [[self.name, self.error]]

    def draw(self, axes: "Axes") -> None:
        raise InputError(f"there is nothing to plot. {self}")


def worded_counts(results: Sequence[Diagnosis]) -> str:
    """Say how many results have each verdict, the worst first: "2 fail, 10 pass"."""
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if verdict in counts)
