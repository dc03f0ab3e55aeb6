"""A twin in the making: what the trace shows of each event and section, and the scenario that would show that."""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.twins.link import parts
from fiberhil.diagnosis.twins.link.parts import Table
from fiberhil.diagnosis.twins.link.receiver import RANGES, Range, Receiver, first_guess
from fiberhil.simulator.glass import MAX_NM, MIN_NM, glass

# Just short of a perfect mirror, which would leave no light for the fiber behind it.
MAX_REFLECTANCE_DB = -0.5
# What a scenario allows.
_ATTENUATION_RANGE_DB_PER_KM = Range(0, 20)
_GROUP_INDEX_RANGE = Range(1.3, 1.8)
_HIGHEST_BACKSCATTER_DB = -60
# An instrument that has not saturated may do so anywhere above its highest peak. The twin does so this far above.
_HEADROOM_DB = 10


class ShapeState(NamedTuple):
    """The parts of a draft that a fit of the receiver's shape changes."""

    receiver: Receiver
    reflectances_db: list[float]
    shift_m: float


class Draft:
    """The values that a fit adjusts. Losses and reflectances are the apparent ones, as the trace shows them.

    Attributes
    ----------
    events : list of Event
        The events that the twin has, from the OTDR's connector to the end.
    losses_db, reflectances_db : list of float
        [dB] Those of each event. One that does not reflect has minus infinity.
    attenuations_db_per_km : list of float
        [dB/km] That of the section after each event but the last.
    receiver : dict
        The scenario's table of the receiver.
    shift_m : float
        [m] How far every edge is moved from where it was found.
    """

    def __init__(self, analysis: Analysis) -> None:
        trace = analysis.trace
        self.trace = trace
        self.wavelength_nm = float(in_range("wavelength_nm", trace.wavelength_nm or 1550, MIN_NM, MAX_NM))
        self.events = _events_of_the_twin(analysis)
        self.losses_db = [event.loss_db or 0.0 for event in self.events]
        self.reflectances_db = [
            min(event.reflectance_db or -math.inf, MAX_REFLECTANCE_DB) for event in self.events
        ]
        self.attenuations_db_per_km = self._measured_attenuations(analysis)
        self.receiver = first_guess(float(trace.pulse_width_ns or 1), launch_level_db=self.events[0].level_db)
        self.shift_m = 0.0

        # A trace that starts before 0 m has a launch lead, and an inner event at 0 m is that lead's connector.
        slack_m = analysis.tolerance_m(0)
        starts_early = trace.start_m < 0
        second_is_at_zero = len(self.events) > 2 and abs(self.events[1].position_m) <= slack_m
        self._has_lead_connector = starts_early and second_is_at_zero
        # If the very first event is at 0 m, the few meters before the front panel are modeled as a lead.
        first_is_at_zero = abs(self.events[0].position_m) <= slack_m
        self._front_is_at_zero = starts_early and first_is_at_zero and not self._has_lead_connector

        splitters = [index for index, event in enumerate(self.events) if event.kind == "splitter"]
        self._splitter_index = min(splitters, default=None)
        self._ceiling_db = float(trace.level_db.max())
        if not any("saturated" in event.flags for event in self.events):
            self._ceiling_db += _HEADROOM_DB

    def _measured_attenuations(self, analysis: Analysis) -> list[float]:
        typical = glass(self.wavelength_nm).attenuation_db_per_km
        by_start = {section.start_m: section.attenuation_db_per_km for section in analysis.sections}
        attenuations = []
        for event in self.events[:-1]:
            measured = by_start.get(event.position_m, typical)
            attenuations.append(_ATTENUATION_RANGE_DB_PER_KM.clip(measured))
        return attenuations

    def state(self) -> ShapeState:
        """Return a copy of what a fit of the receiver's shape changes, for `restore`."""
        return ShapeState(dict(self.receiver), list(self.reflectances_db), self.shift_m)

    def restore(self, state: ShapeState) -> None:
        self.receiver = state.receiver
        self.reflectances_db = state.reflectances_db
        self.shift_m = state.shift_m

    def link_values(self) -> tuple[float, ...]:
        """Return every value that the link depends on. Two drafts of one trace with the same values have the same link."""
        return (self.shift_m, *self.losses_db, *self.reflectances_db, *self.attenuations_db_per_km)

    def raise_after(self, index: int, amount_db: float) -> None:
        """Raise the whole trace behind the event with this index."""
        if index == 0:
            self.receiver["launch_level_db"] += amount_db
        else:
            self.losses_db[index] -= amount_db

    def steepen(self, index: int, amount_db_per_km: float) -> float:
        """Add to the attenuation of the section after an event, and return how much could be added.

        A launch lead and the drops behind a splitter have no attenuation of their own.
        """
        if index == 0 and self._has_lead_connector:
            return 0.0
        if self._splitter_index is not None and index >= self._splitter_index and self._splitter():
            return 0.0
        before = self.attenuations_db_per_km[index]
        after = _ATTENUATION_RANGE_DB_PER_KM.clip(before + amount_db_per_km)
        self.attenuations_db_per_km[index] = after
        return after - before

    def tables(self) -> Table:
        """Return the scenario, as a TOML file holds it."""
        return {
            "format_version": 1,
            "otdr": self._otdr_table(),
            "receiver": self.receiver_table(),
            "link": self._link(),
        }

    def _otdr_table(self) -> Table:
        trace = self.trace
        otdr = {
            "wavelength_nm": self.wavelength_nm,
            "pulse_width_ns": trace.pulse_width_ns,
            "range_m": round(float(trace.distance_m[-1]) + trace.launch_lead_m + trace.spacing_m / 2, 3),
            "spacing_m": round(trace.spacing_m, 7),
            "group_index": _GROUP_INDEX_RANGE.clip(trace.group_index),
        }
        if not trace.launch_lead_m:
            return otdr
        loss_db = 0.0
        reflectance_db = -math.inf
        if self._has_lead_connector:
            loss_db = max(self.losses_db[1], 0)
            reflectance_db = self.reflectances_db[1]
        elif self._front_is_at_zero:
            reflectance_db = self.reflectances_db[0]
        return otdr | {
            "launch_lead_m": round(trace.launch_lead_m, 2),
            "lead_loss_db": round(loss_db, 3),
            "lead_reflectance_db": round(reflectance_db, 2),
        }

    def receiver_table(self) -> Table:
        receiver = dict(self.receiver)
        receiver["saturation_db"] = RANGES["saturation_db"].clip(
            self._ceiling_db - receiver["launch_level_db"]
        )
        receiver["front_reflectance_db"] = -math.inf if self._front_is_at_zero else self.reflectances_db[0]
        for key, value in receiver.items():
            if not isinstance(value, bool):
                receiver[key] = float(f"{value:.5g}")
        return receiver

    def _splitter(self) -> Table | None:
        """Return the first splitter, with each event behind it as a branch's end. Return None if that cannot be."""
        first = self._splitter_index
        if first is None or first == len(self.events) - 1:
            return None
        return parts.splitter(
            positions_m=[event.position_m for event in self.events[first:]],
            losses_db=self.losses_db[first:],
            reflectances_db=self.reflectances_db[first:],
            attenuation_db_per_km=float(np.median(self.attenuations_db_per_km[first:])),
        )

    def _link(self) -> list[Table]:
        """Return the parts of the link: a fiber up to each event, and the event itself."""
        # No joint gains light. A gainer is modeled by letting all the fiber behind it scatter more.
        extra_backscatter_db = 0.0
        first = 1
        if self._has_lead_connector:
            extra_backscatter_db = _extra_backscatter_db(self.losses_db[1])
            first = 2

        link = []
        splitter = self._splitter()
        start_m = -self.shift_m
        for index in range(first, len(self.events)):
            position_m = self.events[index].position_m
            scattering = self._scattering(extra_backscatter_db)
            link.append(
                parts.fiber(position_m - start_m, self.attenuations_db_per_km[index - 1]) | scattering
            )
            if splitter and index == self._splitter_index:
                for drop, _ in splitter["branches"]:
                    drop.update(scattering)
                link.append(splitter)
                break
            # A peak was measured against the backscatter before it.
            reflectance_db = self.reflectances_db[index] + extra_backscatter_db
            if index == len(self.events) - 1:
                link.append(parts.end(reflectance_db))
            else:
                link.append(parts.joint(self.losses_db[index], reflectance_db))
            extra_backscatter_db += _extra_backscatter_db(self.losses_db[index])
            start_m = position_m
        return link

    def _scattering(self, extra_db: float) -> Table:
        """Return the key that lets a fiber scatter this much more than a typical one, or no key if that is nothing."""
        if not extra_db:
            return {}
        backscatter_db = glass(self.wavelength_nm).backscatter_db + extra_db
        return {"backscatter_db": round(min(backscatter_db, _HIGHEST_BACKSCATTER_DB), 3)}


def _events_of_the_twin(analysis: Analysis) -> list[Event]:
    """Leave out ghosts, which the simulator makes by itself, and the events within a launch lead."""
    front, *later = analysis.events
    events = [front]
    for event in later:
        is_in_lead = event.position_m <= -analysis.tolerance_m(0) and event is not later[-1]
        if event.kind != "ghost" and not is_in_lead:
            events.append(event)
    return events


def _extra_backscatter_db(loss_db: float) -> float:
    """Return how much more the fiber behind a gainer scatters. A trace shows half of that as a rise."""
    return -2 * min(loss_db, 0)
