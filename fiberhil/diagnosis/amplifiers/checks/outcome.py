"""What every check returns."""

from dataclasses import dataclass, field

from fiberhil.diagnosis.amplifiers.episodes import Flags
from fiberhil.diagnosis.findings import Finding


@dataclass
class Outcome:
    """What a check has found.

    Attributes
    ----------
    flags : what it finds poll by poll. The judge joins the flags of one code, and turns them into findings.
    findings : what it finds in the log as a whole.
    notes : what it could not check, and why it did not count something. No note changes a verdict.
    """

    flags: list[Flags] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        """Add all that another check has found."""
        self.flags += other.flags
        self.findings += other.findings
        self.notes += other.notes
