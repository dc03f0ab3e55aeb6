"""What the population says of one window of a log."""

from typing import NamedTuple

from fiberhil.diagnosis.findings import Finding

NORMAL = "normal"
UNKNOWN = "unknown"
# The flattening filter lies in the mid-stage, so which channels are lit changes the loss there.
MID_STAGE = ("pd3", "voa", "passive3")
_HEALTHY_CHANCE = 0.05  # with a smaller probability of being healthy, a fault is sure


class Cause(NamedTuple):
    """One fault, with its median severity and a 95 % interval [dB]. Faults that read alike are joined by "/"."""

    fault: str
    severity_db: float
    low_db: float
    high_db: float


class Assessment(NamedTuple):
    """One window against its baseline.

    Attributes
    ----------
    fault : "normal", "unknown", or the causes' names joined by " + ".
    probability : of that.
    causes : none, one or two.
    probabilities : of the likelier groups and pairs, by name.
    notes : which faults read alike, and which these readings would not show.
    hidden : the faults that these readings would not show.
    covered : whether the baseline reaches to this operating point.
    distance_db : from the baseline's nearest operating point, in gain, tilt and input together.
    excess_current_db : by how much a pump's current has risen beyond that distance. No design explains such a rise.
    """

    fault: str
    probability: float
    causes: tuple[Cause, ...]
    probabilities: dict[str, float]
    notes: tuple[Finding, ...] = ()
    hidden: tuple[str, ...] = ()
    covered: bool = True
    distance_db: float = 0.0
    excess_current_db: float = 0.0

    @property
    def named_parts(self) -> set[str]:
        return {part for cause in self.causes for part in cause.fault.split("/")}

    @property
    def severity_db(self) -> float:
        """The size of its largest cause."""
        return max((abs(cause.severity_db) for cause in self.causes), default=0.0)

    @property
    def least_severity_db(self) -> float:
        """The size that its largest cause has at least. A fault that hardly shows has a wide interval."""
        least_db = 0.0
        for cause in self.causes:
            least_db = max(least_db, cause.low_db, -cause.high_db)
        return least_db

    @property
    def is_sure(self) -> bool:
        """Whether it is as good as ruled out that the unit is healthy."""
        return self.probabilities.get(NORMAL, 0.0) < _HEALTHY_CHANCE


UNCHANGED = Assessment(NORMAL, 1.0, (), {NORMAL: 1.0})  # of polls that read as the baseline does


class Stage(NamedTuple):
    """A window of a log, from its first poll to its last."""

    start_s: float
    end_s: float
    assessment: Assessment
