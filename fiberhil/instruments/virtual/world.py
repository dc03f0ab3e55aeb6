"""The light on a virtual bench, which all its instruments share.

    source ─ attenuator ─ amplifier ─ power meter          OTDR ─ switch ─ links

The switch has a second pole for the spectrum analyzer. On port 2 it leads to the amplifier's input, and on any other
port to its output.

A virtual network has one `World` for each instrument. Spans join their amplifiers into lines, and a port of one
world's switch may lead to the switch of another.
"""

import dataclasses
import math
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.faults import AMPLIFIER_FAULTS, FIBER_CLASSES
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array, from_db
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import VIRTUAL_PREFIX, Identity
from fiberhil.simulator.edfa import Operation, controller, loop
from fiberhil.simulator.edfa.hardware import severity_row
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.otdr import FiberFault, LinkScenario

SOURCE_DBM = 5.0
SOURCE_NM = 1550.0
SPAN_LOSS = "span-loss"  # the fault that dims an amplifier's input
FAULTS = (*AMPLIFIER_FAULTS, *FIBER_CLASSES, SPAN_LOSS)
MAX_ATTENUATION_DB = 60.0
_DEFAULT_SEVERITY_DB = 1.0
_MAX_SPAN_FAULT_DB = 100.0
# Our choice: set to another wavelength, the attenuator is off by this share of its loss for each nm.
_FILTER_ERROR_PER_NM = 1e-4
_FRAMES = 48  # sets of noisy readings that are drawn at once, which costs little more than drawing one
_ANALYZER_INPUT_PORT = 2
_METER_NOISE = 0.001  # relative to the power; assumed
_METER_DARK_W = 1e-11  # assumed
_OUTPUT_DETECTOR = 3  # the place of PD4 among the four detectors
_FEATURE_COLUMNS = {name: column for column, name in enumerate(FEATURE_NAMES)}
# What an OTDR sees when the switch is parked, or on a port with no fiber.
OPEN_PORT = LinkScenario(link=[{"type": "fiber", "length_m": 2}, {"type": "end", "end": "apc"}])  # type: ignore[arg-type]


class Light(NamedTuple):
    """The channels and the ASE at one point. `ase_thz` is in ascending order."""

    channel_thz: Array
    channel_mw: Array
    ase_thz: Array
    ase_mw_per_thz: Array


class World:
    """One amplifier and one switch with its links. Changes take effect at once: nothing needs time to settle.

    Hold `lock` while using it.

    Parameters
    ----------
    scenario : AmplifierScenario
        The amplifier, how it is run, and its faults.
    links : list of LinkScenario
        What the switch's ports lead to, from port 1.
    seed : int
        Of the noise.
    speed : float
        How many times faster than real time its clock runs.

    Attributes
    ----------
    feed : in a line, a function that gives the channel powers [mW] which arrive from the amplifier before this one.
    added_loss_db : [dB] what an injected `span-loss` takes from the amplifier's input.
    switches_behind : by port, the world of a further switch that is plugged in there.
    """

    def __init__(
        self, scenario: AmplifierScenario, links: Sequence[LinkScenario], seed: int, speed: float
    ) -> None:
        self.lock = threading.RLock()
        self.clock = Clock(speed)
        self.rng = np.random.default_rng(seed)
        # Each start is a new unit, so a record of one that is gone cannot hold up the next.
        self.serial = f"{VIRTUAL_PREFIX}{secrets.token_hex(4).upper()}"
        self.started_unix_s = time.time()

        scenario.amplifier.require_two_stages("the virtual bench")
        operation = scenario.operation
        self.amplifier = scenario.build()
        self.settings = controller.settings_for(operation)[0]
        self.registers = self.amplifier.registers[0]
        self.faults = scenario.severities_db()
        self.case_c = operation.temperature_c
        self.pumps_enabled = True
        self.held_off = False  # by the amplifier's hardware disable input

        self.shares = self.amplifier.channels.shares(operation.dark_channels)
        self.channel_width_ghz = 0.0  # that modulation gives the source's channels
        self.attenuation_db = min(max(SOURCE_DBM - operation.input_dbm, 0), MAX_ATTENUATION_DB)
        self.attenuator_nm = SOURCE_NM
        self.shutter_open = True
        self.feed: Callable[[], Array] | None = None
        self.added_loss_db = 0.0
        self.analyzer_at: str | None = None  # where it is plugged in by hand

        self.links = list(links)
        self.switches_behind: dict[int, World] = {}
        self.port = 1

        self.input_mw = 0 * self.shares
        self._solved_for: tuple[Any, ...] = ()
        at_rest = Operation(mode="off", gain_db=operation.gain_db, input_dbm=-math.inf)
        steps, dark_mw = self.amplifier.conditions(at_rest, severity_row({})[None])
        self._response = loop.settle(self.amplifier.optics, steps, dark_mw)
        self._frames: list[list[float]] = []
        self._read_from_this_frame: set[str] = set()

    def _arriving_mw(self) -> Array:
        """Return the channel powers at the amplifier's input."""
        if self.feed is not None:
            return self.feed() * from_db(-self.added_loss_db)
        filter_error = _FILTER_ERROR_PER_NM * (self.attenuator_nm - SOURCE_NM)
        loss_db = self.attenuation_db * (1 + filter_error) + self.added_loss_db
        return self.shutter_open * from_db(SOURCE_DBM - loss_db) * self.shares

    def settled(self) -> loop.Response:
        """Return the amplifier at rest. It is solved again only if something has changed."""
        input_mw = self._arriving_mw()
        is_pumping = self.pumps_enabled and not self.held_off
        conditions = (
            self.settings.tobytes(),
            self.registers.tobytes(),
            input_mw.tobytes(),
            is_pumping,
            self.case_c,
            tuple(self.faults.items()),
        )
        if conditions == self._solved_for:
            return self._response

        steps = self.amplifier.steps(self.settings, severity_row(self.faults)[None], self.case_c)
        if not is_pumping:
            steps["settings"]["mode"] = controller.OFF
        input_was_lost = bool(self._solved_for) and self._response.report["los_alarm"][0]
        self._response = loop.settle(self.amplifier.optics, steps, input_mw[None], input_was_lost)
        self.input_mw = input_mw
        self._solved_for = conditions
        self._frames.clear()
        return self._response

    def _total_output_mw(self) -> float:
        return float(self.settled().truth["power_mw"][0, _OUTPUT_DETECTOR])

    def output_mw(self) -> Array:
        """Return the channel powers that leave the amplifier. The ASE is counted in with them, since it travels on."""
        total_mw = self._total_output_mw()
        # With no channel lit, what is left is spread over all of them.
        shape = self.input_mw * self._response.gain[0] + 1e-12 * self.amplifier.channels.shares()
        return total_mw * shape / shape.sum()

    def reading(self, feature: str) -> float:
        return self.readings([feature])[0]

    def readings(self, features: Sequence[str]) -> list[float]:
        """Return noisy readings. Features come from one conversion, until one of them is asked for again."""
        response = self.settled()
        if self._frames and not self._read_from_this_frame.isdisjoint(features):
            self._frames.pop()
            self._read_from_this_frame.clear()
        if not self._frames:
            repeated = {name: np.repeat(array, _FRAMES, axis=0) for name, array in vars(response).items()}
            self._frames = self.amplifier.read(loop.Response(**repeated), self.rng).tolist()
            self._read_from_this_frame.clear()
        self._read_from_this_frame.update(features)
        frame = self._frames[-1]
        return [frame[_FEATURE_COLUMNS[feature]] for feature in features]

    def flag(self, name: str) -> bool:
        """Return one of the controller's alarms, or `output_limited`."""
        return bool(self.settled().report[name][0])

    def meter_w(self) -> float:
        """Return the amplifier's true output, as a meter reads it."""
        power_w = self._total_output_mw() / 1e3
        noise_w = math.hypot(_METER_NOISE * power_w, _METER_DARK_W)
        return float(self.rng.normal(power_w, noise_w))

    def _analyzer_side(self) -> str:
        if self.analyzer_at:
            return self.analyzer_at
        if self.port == _ANALYZER_INPUT_PORT:
            return "input"
        return "output"

    def light(self, side: str | None = None) -> Light:
        """Return the true light at the amplifier's "input" or "output". By default, where the analyzer is."""
        response = self.settled()
        channel_thz = self.amplifier.channels.frequencies_thz()
        if (side or self._analyzer_side()) == "input":
            return Light(channel_thz, self.input_mw, np.sort(channel_thz), 0 * channel_thz)
        ase_thz, ase_mw_per_thz = self.amplifier.output_ase(response)
        return Light(channel_thz, self.input_mw * response.gain[0], ase_thz, ase_mw_per_thz)

    def unix_time_s(self) -> float:
        return self.started_unix_s + self.clock.now_s()

    def shoot(self, otdr: Identity, **settings: Any) -> Trace:
        """Return a trace of the link that the switch selects. `settings` are keys of a scenario's `[otdr]`."""
        if self.port in self.switches_behind:
            return self.switches_behind[self.port].shoot(otdr, **settings)
        link = self.links[self.port - 1] if self.port else OPEN_PORT
        trace = link.shoot(int(self.rng.integers(2**53)), **settings).trace
        info = {
            "supplier": otdr.maker,
            "mainframe": otdr.model,
            "serial": otdr.serial,
            "fiber_id": f"port {self.port}",
        }
        return dataclasses.replace(trace, info=info, unix_time_s=int(self.unix_time_s()) % 2**32)

    def degrade(
        self, fault: str, severity_db: float | None = None, port: int | None = None, **place: Any
    ) -> None:
        """Add a physical fault to the amplifier, to its input, or to the link on a port. "normal" mends everything.

        `place` holds the `position_m` and `branch` of a fiber fault.
        """
        kind = one_of("fault", fault, FAULTS)
        size_db = _DEFAULT_SEVERITY_DB if severity_db is None else severity_db
        if kind == "normal":
            self.faults = {}
            self.added_loss_db = 0.0
            self.links = [link.updated(fault=()) for link in self.links]
        elif kind == SPAN_LOSS:
            self.added_loss_db = float(in_range("severity_db", size_db, 0, _MAX_SPAN_FAULT_DB))
        elif kind in AMPLIFIER_FAULTS:
            faults = self.faults | {kind: size_db}
            severity_row(faults)  # refuses a severity that is out of range
            self.faults = faults
        else:
            index = int(in_range("port", port or self.port, 1, len(self.links))) - 1
            link = self.links[index]
            added = FiberFault(kind=kind).updated(loss_db=severity_db, **place)
            self.links[index] = link.updated(fault=(*link.fault, added))
