"""Measure a fiber at every closure from both ends, even where its own traces list no event."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.layout import Layout
from fiberhil.diagnosis.traces.cables.matching import Pair
from fiberhil.diagnosis.traces.cables.places import Sighting, common_places, count_near
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.evidence import SURE_SIGMAS
from fiberhil.diagnosis.traces.fibers.joints import Joint, Reading
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.traces.measure.measuring import Steps, steps
from fiberhil.diagnosis.traces.measure.reflections import return_loss_db


class Measurement(NamedTuple):
    """One fiber at one wavelength. A figure that could not be measured is None.

    Attributes
    ----------
    wavelength_nm : int
        [nm] The nominal wavelength, or 0 if the files do not state it.
    pair : Pair
        Its shot from each end.
    joints : tuple of Joint
        In order, from the connector at end A to the one at end B.
    length_m : float or None
        [m] Its own length, or the length up to its break.
    total_loss_db, orl_db : float or None
        [dB] Its total loss, and its optical return loss.
    """

    wavelength_nm: int
    pair: Pair
    joints: tuple[Joint, ...]
    length_m: float | None
    total_loss_db: float | None
    orl_db: float | None

    @property
    def spans(self) -> list[Span]:
        return self.pair.spans

    @property
    def worst_splice_db(self) -> float | None:
        losses_db = [joint.loss_db for joint in self.joints if joint.closure and joint.loss_db is not None]
        return max(losses_db, default=None)

    @property
    def attenuation_db_per_km(self) -> float | None:
        """[dB/km] The mean slope of the fiber between its events, weighted by length, from both ends."""
        loss_db = 0.0
        length_km = 0.0
        for span in self.spans:
            for section in span.shot.analysis.sections:
                in_cable_km = (min(section.end_m, span.last_m) - max(section.start_m, span.first_m)) / 1e3
                if in_cable_km > 0:
                    loss_db += section.attenuation_db_per_km * in_cable_km
                    length_km += in_cable_km
        return loss_db / length_km if length_km else None

    @property
    def is_orl_clipped(self) -> bool:
        """Whether a peak of the cable is saturated, so that its true return loss is lower."""
        for span in self.spans:
            for event in span.shot.inner_events:
                if span.includes(event.position_m) and "saturated" in event.flags:
                    return True
        return False


@dataclass
class _Direction:
    """What one shot shows of each joint. The keys are the joints' indexes.

    Attributes
    ----------
    readings : dict
        The losses that it can measure.
    events : dict
        The events that it lists at each joint.
    groups : dict
        For a joint that lies too near others to be measured alone, the indexes of them all. Each reads their sum.
    between_db : float or None
        [dB] The loss from just after the cable's first connector to just before its last.
    """

    readings: dict[int, Reading] = field(default_factory=dict)
    events: dict[int, list[Event]] = field(default_factory=dict)
    groups: dict[int, list[int]] = field(default_factory=dict)
    between_db: float | None = None

    def measures_alone(self, index: int) -> bool:
        return index in self.readings and index not in self.groups


def joints_to_measure(spans: Sequence[Span], layout: Layout) -> list[Joint]:
    """Return the places at which a fiber is measured, in order.

    They are the cable's connectors, its closures, and each other place at which one of the fiber's shots lists an event.
    """
    joints = [Joint("connector", "connector", 0.0), Joint("connector", "connector", layout.length_m)]
    for closure in layout.closures:
        joints.append(Joint("closure", closure.title, closure.position_m, closure=closure.number))
    known_m = [joint.position_m for joint in joints]

    elsewhere = []
    for span in spans:
        for event in span.cable_events:
            position_m = span.on_cable(event.position_m)
            if not count_near([position_m], known_m, span.tolerance_m):
                elsewhere.append(Sighting(position_m, span.tolerance_m, span.shot.number))
    for place in common_places(elsewhere):
        joints.append(Joint("mid-span", "connector", place.position_m))
    return sorted(joints, key=lambda joint: joint.position_m)


def measure(wavelength_nm: int, pair: Pair, joints: Sequence[Joint], limits: Limits) -> Measurement:
    """Measure a fiber from each end that it was shot from.

    Parameters
    ----------
    wavelength_nm : int
        [nm] The wavelength of its shots.
    pair : Pair
        Those shots.
    joints : sequence of Joint
        The places to measure, from `joints_to_measure`.
    limits : Limits
        The splice limit says how much noise makes a direction useless.
    """
    directions = []
    for span in (pair.near, pair.far):
        directions.append(_measure_one_way(span, joints) if span else _Direction())
    measured = [_with_readings(joint, index, directions, limits) for index, joint in enumerate(joints)]
    measured = _with_groups_carried(measured, directions)

    return_losses_db = [loss_db for loss_db in map(_return_loss_db, pair.spans) if loss_db is not None]
    return Measurement(
        wavelength_nm=wavelength_nm,
        pair=pair,
        joints=tuple(measured),
        length_m=_length_m(pair.spans),
        total_loss_db=_total_loss_db(measured, directions),
        orl_db=min(return_losses_db, default=None),
    )


def _length_m(spans: list[Span]) -> float | None:
    """Return the fiber's length on the first shot that shows where its light ends."""
    for span in spans:
        if span.ending == "broken":
            return max(span.shot.light_end_m - span.first_m, 0.0)
        if span.ending != "unseen":
            return span.length_m
    return None


def _with_readings(joint: Joint, index: int, directions: list[_Direction], limits: Limits) -> Joint:
    """Return a joint with its loss from each end, its reflectance, and any name that an engineer has given it."""
    readings = []
    clean_readings = []
    events = []
    for direction in directions:
        reading = direction.readings.get(index)
        is_quiet = reading is not None and SURE_SIGMAS * reading.sigma_db <= limits.splice_db
        is_clean = is_quiet and index not in direction.groups
        readings.append(reading)
        clean_readings.append(reading if is_clean else None)
        events += [event for event in direction.events.get(index, []) if not event.is_dismissed]
    # A reading that is merged with a neighbor's, or lost in noise, would only spoil a clean one.
    from_a, from_b = clean_readings if any(clean_readings) else readings

    stated_kind = next((event.stated_kind for event in events if event.stated_kind), None)
    if stated_kind and joint.kind == "mid-span":
        joint = replace(joint, name=stated_kind)
    reflectances_db = [event.reflectance_db for event in events if event.reflectance_db is not None]
    return replace(
        joint,
        readings=(from_a, from_b),
        reflectance_db=max(reflectances_db, default=None),
        is_listed=bool(events),
        stated_kind=stated_kind,
    )


def _with_groups_carried(joints: list[Joint], directions: list[_Direction]) -> list[Joint]:
    """Where no direction can measure some joints apart, let the first of them carry the loss of all."""
    joints = list(joints)
    for index, joint in enumerate(joints):
        if joint.is_carried or not joint.measured:
            continue
        groups = []
        for direction, reading in zip(directions, joint.readings, strict=True):
            if reading:
                groups.append(direction.groups.get(index, []))
        others = [member for member in max(groups, key=len) if member != index]
        for member in others:
            if member > index and not any(direction.measures_alone(member) for direction in directions):
                joints[member] = replace(joints[member], readings=(None, None), is_carried=True)
        joints[index] = replace(joint, carried=tuple(joints[member] for member in others))
    return joints


def _total_loss_db(joints: list[Joint], directions: list[_Direction]) -> float | None:
    between_db = [direction.between_db for direction in directions if direction.between_db is not None]
    if not between_db:
        return None
    connectors_db = (joints[0].loss_db or 0.0) + (joints[-1].loss_db or 0.0)
    return float(np.mean(between_db)) + connectors_db


def _measure_one_way(span: Span, joints: Sequence[Joint]) -> _Direction:
    """Measure one shot at every joint, between lines that stop at the other joints and at the trace's own events."""
    analysis = span.shot.analysis
    wanted_m = np.array([span.on_trace(joint.position_m) for joint in joints])
    direction = _Direction(events=_events_by_joint(span, wanted_m))

    # A joint lies at its events. A step that the trace does not list is taken at the middle of its pulse.
    edges_by_joint_m = {}
    for index, position_m in enumerate(wanted_m):
        listed_m = [event.position_m for event in direction.events.get(index, [])]
        edges_by_joint_m[index] = listed_m or [position_m + analysis.fiber.cells.pulse_m / 2]
    lit = _lit_joints(span, edges_by_joint_m)

    all_edges_m = {event.position_m for event in analysis.events}
    for index in lit:
        all_edges_m.update(edges_by_joint_m[index])
    edges_m = np.array(sorted(all_edges_m))
    measured = steps(analysis.fiber, analysis.as_cells(edges_m))
    rows_by_joint = {index: np.searchsorted(edges_m, edges_by_joint_m[index]) for index in lit}
    _add_readings(direction, rows_by_joint, measured, span.shot.name)

    if span.is_whole:
        first_joint = 0
        last_joint = len(joints) - 1
        if span.shot.end:  # from end B, the light meets the cable's last joint first
            first_joint, last_joint = last_joint, first_joint
        first_row = int(np.abs(edges_m - edges_by_joint_m[first_joint][0]).argmin())
        last_row = int(np.abs(edges_m - edges_by_joint_m[last_joint][0]).argmin())
        direction.between_db = float(measured.level_db[first_row] - measured.level_db[last_row])
        if first_joint in direction.readings:
            direction.between_db -= direction.readings[first_joint].loss_db
    return direction


def _events_by_joint(span: Span, joints_m: Array) -> dict[int, list[Event]]:
    """Give each event of a trace to the nearest joint, if that is near enough. `joints_m` are on the trace."""
    events: dict[int, list[Event]] = {}
    for event in span.shot.analysis.events[1:-1]:
        nearest = int(np.abs(joints_m - event.position_m).argmin())
        if abs(joints_m[nearest] - event.position_m) <= span.tolerance_m and event.kind != "ghost":
            events.setdefault(nearest, []).append(event)
    return events


def _lit_joints(span: Span, edges_by_joint_m: dict[int, list[float]]) -> list[int]:
    """Return the joints between the OTDR's dead zone and the end of the light, in the order that the light meets them."""
    first_m = span.shot.analysis.events[0].clear_m
    last_m = span.shot.light_end_m - span.tolerance_m
    lit = []
    for index, edges_m in edges_by_joint_m.items():
        if first_m < edges_m[-1] and edges_m[0] < last_m:
            lit.append(index)
    return sorted(lit, key=lambda index: edges_by_joint_m[index][0])


def _add_readings(
    direction: _Direction, rows_by_joint: dict[int, Array], measured: Steps, file_name: str
) -> None:
    """Turn the steps at the joints' edges into readings. `rows_by_joint` gives each joint's rows of `measured`.

    Where no fiber shows between some edges, the first has the loss of all, and the others have NaN. Their joints form a
    group, and each of them reads the sum.
    """
    group: list[int] = []
    previous_row = -1
    for index, rows in rows_by_joint.items():
        first_row = rows[0]
        if not math.isnan(measured.loss_db[first_row]):
            group = [index]
            direction.readings[index] = Reading(0.0, 0.0, file_name)
        elif group and np.isnan(measured.loss_db[previous_row + 1 : first_row]).all():
            group.append(index)
            direction.groups.update(dict.fromkeys(group, group))
        else:
            group = []  # its loss has gone to an event that is no joint of the cable
            continue
        previous_row = int(rows[-1])
        so_far = direction.readings[group[0]]
        loss_db = so_far.loss_db + float(np.nansum(measured.loss_db[rows]))
        sigma_db = max(so_far.sigma_db, float(np.nan_to_num(measured.sigma_db[first_row])))
        direction.readings.update(dict.fromkeys(group, Reading(loss_db, sigma_db, file_name)))


def _return_loss_db(span: Span) -> float | None:
    """Return the cable's return loss on one shot. It leaves out the reels, and the reflection of an open end."""
    analysis = span.shot.analysis
    if not (analysis.end_seen and span.is_whole):
        return None
    first = analysis.near(span.first_m)
    last = analysis.near(span.last_m)
    if first is None or last is None:
        return None
    if last is analysis.events[-1]:
        last = Event(last.position_m, clear_m=last.position_m - analysis.pulse_m / 2)
    return return_loss_db(analysis.trace, analysis.fiber.cells, [first, last])
