"""The OTDR campaign: every setting on every port of the switch."""

import base64
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import named, within
from fiberhil.core.errors import InputError, InstrumentError
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch, Description, labels, meta
from fiberhil.datasets.splits import split_groups
from fiberhil.formats.sor import parse_sor
from fiberhil.instruments.campaigns.base import (
    MAX_POINTS,
    NOT_EMPTY,
    STEPS,
    Campaign,
    Durations,
    Entry,
    Seconds,
    Station,
)
from fiberhil.instruments.drivers.roles import Otdr, OtdrSetup, Switch
from fiberhil.instruments.rig import Rig

_OVERHEAD_S = 10.0  # assumed, for the time estimate: setting up, processing and transferring each trace
_NO_SWITCH = 0  # the port of a campaign that moves no switch

Port = Annotated[int, within(1, 1024)]
ClassName = Annotated[str, named("fault", FIBER_CLASSES)]
Wavelength = Annotated[int, within(800, 1700)]
PulseWidth = Annotated[int, within(1, 50_000)]
Range = Annotated[float, within(0.1, 500)]
AveragingTime = Annotated[int, within(1, 9999)]


class OtdrPoint(NamedTuple):
    """One trace. The journal stores these fields under their names."""

    port: int
    setup: OtdrSetup
    reference: bool = False  # a repeat of the first point, taken only to show drift


class OtdrCampaign(Campaign):
    """Every combination of settings on every port. Each port is one link, so its traces go to one split."""

    roles: ClassVar[tuple[str, ...]] = ("otdr", "switch")
    free_keys: ClassVar[tuple[str, ...]] = ("splits", "labels")

    campaign: str = "otdr"
    ports: Annotated[tuple[Port, ...], STEPS] = ()  # by default, no switch is moved
    labels: Annotated[tuple[ClassName, ...], NOT_EMPTY, STEPS] = ("normal",)
    wavelength_nm: Annotated[tuple[Wavelength, ...], NOT_EMPTY, STEPS] = (1550,)
    pulse_width_ns: Annotated[tuple[PulseWidth, ...], NOT_EMPTY, STEPS] = (100,)
    range_km: Annotated[tuple[Range, ...], NOT_EMPTY, STEPS] = (20.0,)
    averaging_s: Annotated[tuple[AveragingTime, ...], NOT_EMPTY, STEPS] = (10,)
    group_index: Annotated[float, within(1.3, 1.8)] = 1.4682  # assumed: standard single-mode fiber at 1550 nm
    repeats: Annotated[int, within(1, 100_000)] = 1
    settle_s: Seconds = 0.5  # after the switch has moved
    reference_every: Annotated[int, within(0, MAX_POINTS)] = 50  # points between repeats of the first

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        has_repeated_port = len(set(self.ports)) < len(self.ports)
        if has_repeated_port or len(self.labels) not in (1, len(self.ports)):
            raise InputError("give each port once, and one label for all ports or one for each")
        choices = (self.link_ports, self.wavelength_nm, self.pulse_width_ns, self.range_km, self.averaging_s)
        point_count = self.repeats * math.prod(len(values) for values in choices)
        in_range("the number of points", point_count, 1, MAX_POINTS)
        return self

    @property
    def link_ports(self) -> tuple[int, ...]:
        """The port of each link. Without a switch there is still one link."""
        return self.ports or (_NO_SWITCH,)

    def station(self, rig: Rig, allow_register_writes: bool) -> Station:
        return OtdrStation(self, rig)

    def batches(self, entries: Callable[[], Iterable[Entry]]) -> Iterator[Batch]:
        ports = self.link_ports
        # A single label is repeated for every link.
        class_of_link = np.resize([FIBER_CLASSES.index(name) for name in self.labels], len(ports))
        split_of_link = split_groups(class_of_link, np.arange(len(ports)), self.seed, self.splits)
        longest = max(len(trace_of(entry).level_db) for entry in entries())
        sor_start = 0
        for entry in entries():
            if entry["reference"]:
                yield _drift_batch(entry, longest)
                continue
            link = ports.index(entry["port"])
            batch = _trace_batch(entry, longest, sor_start)
            yield batch | labels([class_of_link[link]], entry["port"], split_of_link[link])
            sor_start += len(batch["sor"])

    def findings(self, entries: Iterable[Entry], features: Sequence[str]) -> list[str]:
        levels_db = []
        for entry in entries:
            if entry["point"] == 0 or entry["reference"]:
                levels_db.append(_launch_level_db(trace_of(entry)))
        if len(levels_db) < 2:
            return []
        return [
            f"Spread of the launch level over {len(levels_db)} reference traces: {np.ptp(levels_db):.2f} dB"
        ]


def _launch_level_db(trace: Trace) -> float:
    """Return the median level from 1 % to 5 % of a trace, which is past the front connector's reflection."""
    count = len(trace.level_db)
    return float(np.median(trace.level_db[count // 100 : count // 20 + 1]))


def _padded_row(trace: Trace, length: int) -> Array:
    row = np.full((1, length), np.nan, np.float32)
    row[0, : len(trace.level_db)] = trace.level_db
    return row


def _drift_batch(entry: Entry, length: int) -> Batch:
    return {
        "references/point": np.array([entry["point"]]),
        "references/unix_time_s": np.array([entry["unix_time_s"]]),
        "references/x": _padded_row(trace_of(entry), length),
    }


def _trace_batch(entry: Entry, length: int, sor_start: int) -> Batch:
    """Return the arrays of one trace, without its labels. `sor_start` is where its file will begin in `/sor`."""
    trace = trace_of(entry)
    sor = np.frombuffer(base64.b64decode(entry["sor"]), np.uint8)
    batch: Batch = {
        "x": _padded_row(trace, length),
        "sor": sor,
        "meta/unix_time_s": np.array([entry["unix_time_s"]]),
        "meta/spacing_m": np.array([trace.spacing_m]),
    }
    settings = {name: [float(value)] for name, value in entry["setup"].items()}
    batch |= meta(point=[entry["point"]], points=[len(trace.level_db)], start_m=[trace.start_m], **settings)
    batch |= meta(sor_start=[sor_start], sor_bytes=[len(sor)])
    return batch


class OtdrStation(Station):
    """Moves the switch, and takes one trace at each point."""

    def __init__(self, campaign: OtdrCampaign, rig: Rig) -> None:
        self.campaign = campaign
        self.rig = rig
        self.notes = []
        self.otdr = rig.need(Otdr, "an OTDR campaign")
        self.switch: Switch | None = None
        if campaign.ports:
            self.switch = rig.need(Switch, "a list of ports")
            in_range("ports", campaign.ports, 1, self.switch.ports)
        self.setups = self._checked_setups()
        self.points: list[OtdrPoint] = self._plan()
        self._present_setup: OtdrSetup | None = None

    def _checked_setups(self) -> list[OtdrSetup]:
        campaign = self.campaign
        ranges_km = [self._available_range_km(wanted_km) for wanted_km in campaign.range_km]
        combinations = itertools.product(
            campaign.wavelength_nm, campaign.pulse_width_ns, ranges_km, campaign.averaging_s
        )
        setups = []
        for wavelength_nm, pulse_width_ns, range_km, averaging_s in combinations:
            setup = OtdrSetup(wavelength_nm, pulse_width_ns, range_km, averaging_s, campaign.group_index)
            self.otdr.check(setup)
            setups.append(setup)
        return setups

    def _available_range_km(self, wanted_km: float) -> float:
        range_km = self.otdr.range_for(wanted_km)
        if range_km != wanted_km:
            self.notes.append(f"{self.otdr.identity} has no range of {wanted_km:g} km; {range_km:g} is used")
        return range_km

    def _plan(self) -> list[OtdrPoint]:
        campaign = self.campaign
        pairs = itertools.product(self.setups, campaign.link_ports)
        points = [OtdrPoint(port, setup) for setup, port in pairs] * campaign.repeats
        if not campaign.reference_every:
            return points
        drift_point = points[0]._replace(reference=True)
        combined = []
        for start in range(0, len(points), campaign.reference_every):
            combined += points[start : start + campaign.reference_every]
            combined.append(drift_point)
        return combined

    def durations_s(self) -> Durations:
        waits_s = (point.setup.averaging_s + self.campaign.settle_s + _OVERHEAD_S for point in self.points)
        return Durations(waiting_s=sum(waits_s), talking_s=0.0)

    def check_present_readings(self) -> None:
        self.notes.append(
            "The OTDR cannot be asked which pulses a range allows, so the run tries every setting first"
        )

    def begin(self) -> None:
        """Try every setting first, so that one which the OTDR lacks does not end the run at night."""
        for setup in reversed(self.setups):  # so that it ends on the first, which is needed next
            self.otdr.configure(setup)
        self._present_setup = self.setups[0]

    def take(self, point: OtdrPoint) -> Entry:
        if self.switch:
            self.switch.select(point.port)
            self.rig.clock.sleep(self.campaign.settle_s)
        if point.setup != self._present_setup:
            self.otdr.configure(point.setup)
            self._present_setup = point.setup
        unix_time_s = self.rig.noted("the_time", time.time())
        sor = self.otdr.acquire().sor
        if self.switch and self.switch.port() != point.port:
            raise InstrumentError(f"the switch left port {point.port} during the measurement")
        return point._asdict() | {
            "setup": point.setup._asdict(),
            "unix_time_s": unix_time_s,
            "sor": base64.b64encode(sor).decode(),
        }

    def describe(self, origin: str, recipe: dict[str, Any]) -> Description:
        return Description("otdr-traces", FIBER_CLASSES, ("level_db",), origin, recipe, self.campaign.seed)


def trace_of(entry: Entry) -> Trace:
    """Return the trace that an entry of an OTDR campaign's journal holds."""
    return parse_sor(base64.b64decode(entry["sor"]))
