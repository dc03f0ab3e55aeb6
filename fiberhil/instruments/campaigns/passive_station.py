"""Poll an amplifier point by point, changing nothing."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from fiberhil.core.errors import InstrumentError
from fiberhil.core.faults import AMPLIFIER_CLASSES
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.datasets.contents import Description
from fiberhil.instruments.campaigns.amplifier_base import AmplifierCampaign
from fiberhil.instruments.campaigns.base import Durations, Entry, Station
from fiberhil.instruments.campaigns.points import Point
from fiberhil.instruments.drivers.roles import Attenuator, Edfa, PowerMeter
from fiberhil.instruments.rig import Rig, TelemetryReader

_WAVELENGTH_TOLERANCE_NM = 1.0  # an instrument may round its wavelength to whole nanometers


class Poll(NamedTuple):
    """One reading of the amplifier and the power meter."""

    values: dict[str, float]  # by feature
    alarms: set[str]
    meter_dbm: float  # the amplifier's output according to the meter; NaN without one

    def ignoring(self, alarms: set[str]) -> "Poll":
        return self._replace(alarms=self.alarms - alarms)


class PassiveStation(Station):
    """The reading half of every amplifier campaign."""

    changes_instruments = False
    emulation_method = "none"

    def __init__(self, campaign: AmplifierCampaign, rig: Rig, points: Sequence[Point]) -> None:
        self.campaign = campaign
        self.rig = rig
        self.points = points
        self.edfa = rig.need(Edfa, "an amplifier campaign")
        self.meter = rig.get(PowerMeter)
        self.register_map = rig.register_map()
        self.reader = TelemetryReader(self.edfa, self.register_map)
        self.notes = [
            f"{self.edfa.identity} reports {len(self.reader.features)} of the {len(FEATURE_NAMES)} features"
        ]
        for driver in rig.drivers.values():
            self.notes += driver.notes
        self._next_poll_s = 0.0

    def durations_s(self) -> Durations:
        """Time one poll, and scale that to the whole campaign."""
        connection = self.edfa.connection
        started_s = time.monotonic()
        serial_before_s = connection.serial_time_s
        self._poll()
        talking_s = time.monotonic() - started_s
        serial_s = 0.0
        # A virtual amplifier stands for one on a serial line. For a real one on a network, no baud rate applies.
        if connection.is_serial or self.edfa.identity.virtual:
            serial_s = connection.serial_time_s - serial_before_s
        polls = sum(point.polls + point.reference_polls for point in self.points)
        return Durations(
            waiting_s=polls * self.campaign.poll_s, talking_s=polls * talking_s, serial_s=polls * serial_s
        )

    def _poll(self) -> Poll:
        meter_dbm = math.nan
        if self.meter:
            meter_dbm = self.meter.power_dbm() + self.rig.bench.light.meter_loss_db
            if math.isnan(meter_dbm):  # it would pass every limit
                raise InstrumentError(f"the driver of {self.meter.identity} gives no number for the power")
        values = self.reader.read()
        return Poll(values, self.edfa.alarms_beside(values), meter_dbm)

    def _check(self, point: Point, poll: Poll) -> None:
        """Raise if a poll must end the run. Here none does: whatever an untouched unit reports is data."""

    def _check_wavelength(self, instrument: Attenuator | PowerMeter | None) -> None:
        """Raise if the instrument is set for another wavelength than the light's."""
        if instrument is None:
            return
        set_nm = instrument.wavelength_nm()
        light_nm = self.rig.bench.light.wavelength_nm
        if set_nm and abs(set_nm - light_nm) > _WAVELENGTH_TOLERANCE_NM:
            raise InstrumentError(
                f"{instrument.identity} is set to a wavelength of {set_nm:g} nm, and light.wavelength_nm is {light_nm:g}"
            )

    def take(self, point: Point) -> Entry:
        """Return the point's own fields, and four lists with an item for each poll."""
        clock = self.rig.clock
        entry = point._asdict()
        entry["setting"] = point.setting._asdict()
        entry |= {"unix_time_s": [], "values": [], "meter_dbm": [], "alarms": []}
        for _ in range(point.polls):
            clock.sleep_until(self._next_poll_s)
            self._next_poll_s = clock.now_s() + self.campaign.poll_s
            unix_time_s = self.rig.noted("the_time", round(time.time(), 4))
            poll = self._poll()
            self._check(point, poll)
            entry["unix_time_s"].append(unix_time_s)
            entry["values"].append(list(poll.values.values()))
            entry["meter_dbm"].append(round(poll.meter_dbm, 4))
            entry["alarms"].append(sorted(poll.alarms))
        self._check_wavelength(self.meter)
        return entry

    def _last_poll(self, entry: Entry) -> Poll:
        values = dict(zip(self.reader.features, entry["values"][-1], strict=True))
        return Poll(values, set(entry["alarms"][-1]), entry["meter_dbm"][-1])

    def describe(self, origin: str, recipe: dict[str, Any]) -> Description:
        recipe = recipe | {"emulation": self.emulation_method}
        if driver_recipe := self.edfa.recipe():
            recipe["amplifier_description"] = driver_recipe
        return Description(
            "telemetry-windows", AMPLIFIER_CLASSES, self.reader.features, origin, recipe, self.campaign.seed
        )
