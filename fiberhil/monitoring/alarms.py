"""An alarm, and the announcement of each thing that happens to it."""

import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from fiberhil.core.values import json_ready

FORMAT_VERSION = 1  # of an announcement
RAISED = "raised"
UPDATED = "updated"
CLEARED = "cleared"
# Kinds of alarm that are about the watching, not about the light.
LINK_LOST = "link-lost"
CHECK_FAILED = "check-failed"

# A standing alarm is announced again when its size has grown by both of these.
_GROWN_RATIO = 1.5
_GROWN_DB = 0.3

Announcement = dict[str, Any]


class Consequence(NamedTuple):
    """Something that follows from an alarm, and so raises none of its own."""

    id: str
    source: str
    kind: str
    message: str


@dataclass(frozen=True)
class Alarm:
    """Something that is wrong with one amplifier, fiber or instrument.

    Attributes
    ----------
    id : the same for as long as it stands, such as "ILA2/span-loss".
    source : the name of the amplifier, fiber or instrument.
    kind : a finding's code, a fault's name, or a kind that only the monitor has, such as `LINK_LOST`.
    message : says all that matters without the other fields.
    effect : "fail", or "doubt" if it only keeps the source from passing.
    place : where to go, by whichever names and distances apply.
    size_db : [dB] the added loss or the wear, where it has such a size.
    evidence : the measurements that it rests on.
    details : further keys of its announcements.
    consequences : all that has followed from it since it was raised.
    raised_at, event_id : the time and the ID of the announcement that raised it.
    """

    id: str
    source: str
    kind: str
    message: str
    effect: str = "fail"
    place: dict[str, Any] = field(default_factory=dict)
    size_db: float | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    consequences: tuple[Consequence, ...] = ()
    raised_at: str = ""
    event_id: str = ""

    def has_grown_since(self, earlier: Self) -> bool:
        if self.size_db is None or earlier.size_db is None:
            return False
        now_db = abs(self.size_db)
        then_db = abs(earlier.size_db)
        return now_db > max(_GROWN_RATIO * then_db, then_db + _GROWN_DB)

    def explains(self, alarm_id: str) -> bool:
        return any(consequence.id == alarm_id for consequence in self.consequences)

    def as_consequence(self) -> Consequence:
        return Consequence(self.id, self.source, self.kind, self.message)

    def announcement(self, state: str, time: str, event_id: str) -> Announcement:
        """Return what is printed and posted when the alarm is `RAISED`, `UPDATED` or `CLEARED`."""
        message = self.message
        if state == CLEARED:
            message = f"Cleared. {message}"
        announcement = {
            "time": time,
            "state": state,
            "id": self.id,
            "source": self.source,
            "kind": self.kind,
            "message": message,
            "effect": self.effect,
            "place": self.place,
            "size_db": self.size_db,
            "evidence": self.evidence,
            "consequences": [consequence._asdict() for consequence in self.consequences],
            "raised_at": self.raised_at,
            "event_id": event_id,
            "format_version": FORMAT_VERSION,
        }
        details = {key: value for key, value in self.details.items() if key not in announcement}
        return json_ready(announcement | details)

    def to_dict(self) -> dict[str, Any]:
        return json_ready(asdict(self))

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        consequences = tuple(Consequence(*values) for values in fields["consequences"])
        return replace(cls(**fields), consequences=consequences)


def new_event_id() -> str:
    return str(uuid.uuid4())


def utc_text(unix_time_s: float) -> str:
    """Return a time as ISO 8601, to the second."""
    return datetime.fromtimestamp(unix_time_s, UTC).isoformat(timespec="seconds")
