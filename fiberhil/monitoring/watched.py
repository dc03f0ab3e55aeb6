"""What the monitor needs of anything that it polls."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from fiberhil.diagnosis.findings import VERDICTS
from fiberhil.monitoring.alarms import LINK_LOST
from fiberhil.monitoring.board import Board


class Status(NamedTuple):
    """What the newest poll of an amplifier or a fiber gave. `readings` have their units in their names."""

    verdict: str
    readings: dict[str, float]


NO_READINGS = Status("missing", {})


class Watched(ABC):
    """An amplifier or a fiber. Only `measure` runs on its instrument's thread.

    Parameters
    ----------
    name : str
    interval_s : float
        [s] From one poll to the next.
    instruments : list of str
        The names of the instruments that it is read through.
    lane : str
        Things in one lane share an instrument or a cable, and are polled one after another.
    board : Board

    Attributes
    ----------
    due_s : [s] when its next poll is due, on the monitor's clock.
    polls : how many polls have ended, with or without an answer.
    polled_s : [s] when the newest of those began.
    answered_unix_s : [s] when it last gave an answer.
    """

    kind: ClassVar[str]

    def __init__(
        self, name: str, interval_s: float, instruments: Sequence[str], lane: str, board: Board
    ) -> None:
        self.name = name
        self.interval_s = interval_s
        self.instruments = tuple(instruments)
        self.lane = lane
        self.board = board
        self.status = NO_READINGS
        self.due_s = -float("inf")
        self.polls = 0
        self.polled_s = -float("inf")
        self.answered_unix_s: float | None = None

    @abstractmethod
    def measure(self) -> Any:
        """Talk to the instrument, and return what `record` takes."""

    @abstractmethod
    def record(self, measured: Any, time_s: float) -> None:
        """Take the result of a poll that began at this time [s]."""

    def record_failure(self) -> None:
        """Note a poll that gave no result. Its alarms stand, since nothing shows that they have ended."""
        self.status = NO_READINGS

    @abstractmethod
    def accept(self) -> None:
        """Forget the baseline, so that the next polls give a new one."""

    @property
    def place(self) -> dict[str, Any]:
        return {self.kind: self.name}

    @property
    def title(self) -> str:
        """How a message begins that is about it."""
        return f"{self.kind.capitalize()} {self.name}"

    @property
    def is_awaiting_judgement(self) -> bool:
        """Whether its newest poll is still to be judged. It is not polled again until then."""
        return False

    @property
    def is_unreachable(self) -> bool:
        """Whether one of its instruments has a standing `link-lost`."""
        for instrument in self.instruments:
            if any(alarm.kind == LINK_LOST for alarm in self.board.of(instrument).values()):
                return True
        return False

    def hurry(self) -> None:
        """Ask for a poll now, ahead of its interval."""
        self.due_s = -float("inf")

    @property
    def verdict(self) -> str:
        """The verdict of the newest poll, or that of a standing alarm if it is worse."""
        verdicts = {self.status.verdict}
        for alarm in self.board.of(self.name).values():
            verdicts.add("fail" if alarm.effect == "fail" else "unfit")
        return min(verdicts, key=VERDICTS.index)
