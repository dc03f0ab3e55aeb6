"""Log an untouched amplifier, and label only what it shows while it amplifies."""

from collections.abc import Iterable, Sequence

from fiberhil.core.errors import InstrumentError
from fiberhil.instruments import safety
from fiberhil.instruments.campaigns.amplifier_base import AmplifierCampaign
from fiberhil.instruments.campaigns.base import Entry
from fiberhil.instruments.campaigns.passive_station import PassiveStation
from fiberhil.instruments.campaigns.points import Point
from fiberhil.instruments.rig import Rig


class LogStation(PassiveStation):
    """A unit is dark while its pumps are off or its input is lost. It then reads the same whatever its label."""

    def __init__(self, campaign: AmplifierCampaign, rig: Rig, points: Sequence[Point]) -> None:
        super().__init__(campaign, rig, points)
        if cause := self._why_dark(self.edfa.alarms()):
            raise InstrumentError(f"a log needs the amplifier at work and switches nothing on, but {cause}")
        self._check_wavelength(self.meter)
        if safety.is_poked(rig, self.edfa):
            self.notes.append("Registers were written by `bench poke`, so see that `label` names that fault")
        self._was_dark = False

    def _why_dark(self, alarms: Iterable[str]) -> str | None:
        if "los" in alarms:
            return "it reports a loss of input"
        if "disabled" in alarms:
            return "its pumps are off: an alarm or its disable input holds it disabled"
        if not self.edfa.is_on():
            return "its pumps are off"
        return None

    def take(self, point: Point) -> Entry:
        entry = super().take(point)
        entry["setting"] |= self._set_point()
        if powers := self.edfa.channel_powers():
            entry["channels"] = {name: values.tolist() for name, values in powers._asdict().items()}
        is_dark = self._why_dark(self._last_poll(entry).alarms) is not None
        # The poll after a dark one counts as dark too, since the light may have come back partway through it.
        entry["dark"] = is_dark or self._was_dark
        self._was_dark = is_dark
        return entry

    def _set_point(self) -> dict[str, str | float]:
        """Ask what the unit is told to hold, which a diagnosis needs, unless its readings include that."""
        if "gain_set_db" not in self.reader.features:
            gain_db = self.edfa.gain_set_db()
            if gain_db is not None:
                return {"mode": "gain", "set_point": gain_db}
        output_dbm = self.edfa.output_set_dbm()
        if output_dbm is not None:
            return {"mode": "power", "set_point": output_dbm}
        return {}
