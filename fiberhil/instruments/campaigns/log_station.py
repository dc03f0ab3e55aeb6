"""Log an untouched amplifier, and label only what it shows while it amplifies."""

from collections.abc import Iterable

from fiberhil.core.errors import InstrumentError
from fiberhil.instruments.campaigns.base import Entry
from fiberhil.instruments.campaigns.passive_station import PassiveStation, Point


class LogStation(PassiveStation):
    """With its pumps off or its input lost, a unit is dark, and reads the same whatever its label."""

    def _darkness(self, alarms: Iterable[str]) -> str:
        if not self.edfa.is_on():
            return "its pumps are off"
        return "it reports a loss of input" if "los" in alarms else ""

    def begin(self) -> None:
        if cause := self._darkness(self.edfa.alarms()):
            raise InstrumentError(f"a log needs the amplifier at work and switches nothing on, but {cause}")
        self._was_dark = False

    def take(self, point: Point) -> Entry:
        entry = super().take(point)
        is_dark = bool(self._darkness(entry["alarms"][-1]))
        # The light may have come back only during this poll.
        entry["dark"], self._was_dark = is_dark or self._was_dark, is_dark
        return entry
