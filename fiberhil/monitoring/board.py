"""The alarms that stand. Every change to them goes through the board, which stores, posts and announces it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from fiberhil.core.errors import FiberhilError
from fiberhil.monitoring.alarms import (
    CLEARED,
    RAISED,
    UPDATED,
    Alarm,
    Announcement,
    Consequence,
    new_event_id,
    utc_text,
)
from fiberhil.monitoring.state import State
from fiberhil.monitoring.webhook import Webhook


class Board:
    """Only the monitor's own thread may change it.

    Parameters
    ----------
    state : State
    webhook : Webhook
    unix_time_s : function
        Gives the time [s] that announcements carry.
    say : function
        Takes a message for the user.
    announces_updates : bool
        Whether an alarm is announced again when it has grown or has new consequences.

    Attributes
    ----------
    is_saved : False while the state cannot be written.
    """

    def __init__(
        self,
        state: State,
        webhook: Webhook,
        unix_time_s: Callable[[], float],
        say: Callable[[str], object],
        announces_updates: bool = True,
    ) -> None:
        self.state = state
        self.webhook = webhook
        self.say = say
        self.is_saved = True
        self._unix_time_s = unix_time_s
        self._announces_updates = announces_updates
        self._by_source: dict[str, dict[str, Alarm]] = {}
        # What has happened since the last commit. An alarm has one entry, however often it was changed.
        self._unannounced: list[tuple[str, Alarm]] = []
        self._restored: list[Announcement] = []
        for alarm in state.alarms():
            self._restore(alarm)

    def _restore(self, alarm: Alarm) -> None:
        """Announce an alarm from before the restart as it was raised, so that it is recognized as a repeat."""
        self._by_source.setdefault(alarm.source, {})[alarm.id] = alarm
        announcement = alarm.announcement(RAISED, alarm.raised_at, alarm.event_id)
        self._restored.append(announcement | {"restored": True})
        if self.webhook.is_new:
            self.webhook.stage(announcement)

    def of(self, source: str) -> dict[str, Alarm]:
        """Return a copy of the standing alarms of one source, by ID."""
        return dict(self._by_source.get(source, {}))

    def standing(self) -> list[Alarm]:
        """Return every standing alarm. Another thread may call this, since it only takes copies."""
        alarms: list[Alarm] = []
        for of_a_source in list(self._by_source.values()):
            alarms += list(of_a_source.values())
        return alarms

    def report(self, alarm: Alarm) -> None:
        """Raise an alarm that does not stand yet. One that stands is updated if it has grown."""
        standing = self.of(alarm.source).get(alarm.id)
        if standing is None:
            raised = replace(alarm, raised_at=utc_text(self._unix_time_s()), event_id=new_event_id())
            self._put(raised, RAISED)
        elif alarm.has_grown_since(standing):
            grown = replace(
                alarm,
                consequences=standing.consequences,
                raised_at=standing.raised_at,
                event_id=standing.event_id,
            )
            self._put(grown, UPDATED)

    def attach(self, cause: Alarm, consequences: Iterable[Consequence]) -> None:
        """Add to a standing alarm those consequences that it does not list yet."""
        cause = self._by_source[cause.source][cause.id]
        added = [consequence for consequence in consequences if not cause.explains(consequence.id)]
        if added:
            self._put(replace(cause, consequences=(*cause.consequences, *added)), UPDATED)

    def _put(self, alarm: Alarm, state: str) -> None:
        self._by_source.setdefault(alarm.source, {})[alarm.id] = alarm
        self.state.put_alarm(alarm)
        for place, (earlier_state, earlier) in enumerate(self._unannounced):
            if earlier.event_id == alarm.event_id:
                self._unannounced[place] = (earlier_state, alarm)
                return
        if state == RAISED or self._announces_updates:
            self._unannounced.append((state, alarm))

    def clear(self, alarm: Alarm, **details: Any) -> None:
        """Clear an alarm, if it stands. `details` are further keys of the announcement."""
        standing = self._by_source.get(alarm.source, {}).pop(alarm.id, None)
        if standing is not None:
            self.state.drop_alarm(alarm.id)
            self._unannounced.append((CLEARED, replace(standing, details=standing.details | details)))

    def commit(self) -> list[Announcement]:
        """Save all changes with their posts, let the posts go out, and return the announcements."""
        now = utc_text(self._unix_time_s())
        announcements = []
        for state, alarm in self._unannounced:
            if state == RAISED:
                announcement = alarm.announcement(state, alarm.raised_at, alarm.event_id)
            else:
                announcement = alarm.announcement(state, now, new_event_id())
            self.webhook.stage(announcement)
            announcements.append(announcement)
        self._unannounced.clear()
        self.save()
        self.webhook.release()

        announcements = self._restored + announcements
        self._restored = []
        return announcements

    def save(self) -> None:
        """Write the state. A full disk must not silence the alarms, so a failure only gives a warning."""
        try:
            self.state.save()
        except FiberhilError as error:
            if self.is_saved:
                self.say(
                    f"Warning: {error}. The watching goes on, and changes are kept in memory until they fit"
                )
            self.is_saved = False
        else:
            if not self.is_saved:
                self.say(f"{self.state.path} is up to date again")
            self.is_saved = True
