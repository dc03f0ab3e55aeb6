"""Everything that one trace shows by itself."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fiberhil.core.trace import Trace, tolerance_m
from fiberhil.core.units import Array
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.measure.backscatter import Backscatter
from fiberhil.diagnosis.traces.measure.events import Event, Section
from fiberhil.diagnosis.traces.measure.measuring import steps
from fiberhil.diagnosis.traces.measure.reflections import return_loss_db

# With any of these findings, a trace has no events.
_UNFIT = ("flat-trace", "levels-too-low", "no-fiber")
# A slope with a larger standard error says nothing about its fiber.
_MEASURED_DB_PER_KM = 0.05
# A reel is assumed to be up to this share longer or shorter than its label says.
LEAD_ERROR = 0.03


class Step(NamedTuple):
    """A loss at one place, with its standard error."""

    loss_db: float
    sigma_db: float


@dataclass(frozen=True)
class Analysis:
    """What one trace shows, before any limit is applied.

    Attributes
    ----------
    trace : Trace
        With the user's overrides applied.
    backscatter : Backscatter or None
        Its plain fiber: the parts that show only backscatter. It is None if the trace is unfit.
    end_seen : bool
        Whether the trace shows where the light ends.
    events : tuple of Event
        From the OTDR's connector to the end. There are none if the trace is unfit.
    beyond : tuple of Event
        The ghosts past the end.
    sections : tuple of Section
        The fiber between each event and the next.
    findings : tuple of Finding
        What was noticed while the trace was measured.
    is_planned : bool
        Whether a PON's scenario has named its splitters and branch ends.
    dark_span_m : tuple of float, or None
        [m] The stretch from the last backscatter to the last reflection past it.
    receive_lead_m : float
        [m] The fiber before the end that is not part of the link.
    other_shots : tuple of Analysis
        For a reference, further healthy shots of its fiber. They show how the instrument drifts.
    has_both_lead_connectors : bool
        Whether the launch lead and the receive lead each show a connector of their own.
    kept_orl_db : float or None
        [dB] The return loss, if it was worked out before the samples were dropped.
    """

    trace: Trace
    backscatter: Backscatter | None = None
    end_seen: bool = False
    events: tuple[Event, ...] = ()
    beyond: tuple[Event, ...] = ()
    sections: tuple[Section, ...] = ()
    findings: tuple[Finding, ...] = ()
    is_planned: bool = False
    dark_span_m: tuple[float, float] | None = None
    receive_lead_m: float = 0.0
    other_shots: tuple["Analysis", ...] = ()
    has_both_lead_connectors: bool = False
    kept_orl_db: float | None = None

    def without_samples(self) -> Self:
        """Return a small copy, which keeps the results and drops the samples."""
        trace = dataclasses.replace(self.trace, level_db=np.empty(0), events=())
        return dataclasses.replace(
            self, trace=trace, backscatter=None, other_shots=(), kept_orl_db=self.orl_db
        )

    def noting(self, *findings: Finding) -> Self:
        """Return a copy with these findings added."""
        return dataclasses.replace(self, findings=(*self.findings, *findings))

    def with_events(self, events: Iterable[Event]) -> Self:
        return dataclasses.replace(self, events=tuple(events))

    @property
    def unfit(self) -> Finding | None:
        """The finding that says why the trace cannot be judged at all, or None if it can be."""
        return next((finding for finding in self.findings if finding.code in _UNFIT), None)

    @property
    def pulse_m(self) -> float:
        """[m] The pulse's length on the trace, or one sample if the pulse width is unknown."""
        return self.trace.pulse_m if self.trace.pulse_width_ns else self.trace.spacing_m

    @property
    def fiber(self) -> Backscatter:
        """The same as `backscatter`, for code that has already checked that the trace is not unfit."""
        assert self.backscatter
        return self.backscatter

    @property
    def length_m(self) -> float | None:
        """[m] The link's length, or None if the trace is unfit."""
        return self.link_end_m if self.events else None

    @property
    def link_end_m(self) -> float:
        """Where the link ends, before any receive lead. The trace must not be unfit."""
        return self.events[-1].position_m - self.receive_lead_m

    @property
    def has_only_leads(self) -> bool:
        """Whether the light ends where the leads alone would end. The trace must not be unfit."""
        if self.has_both_lead_connectors:
            return False
        leads_m = self.trace.launch_lead_m + self.receive_lead_m
        return self.link_end_m <= self.lead_slack_m(0, leads_m)

    def tolerance_m(self, position_m: float) -> float:
        """Return how far apart [m] two readings of one event may lie, at this position [m]."""
        return tolerance_m(self.pulse_m, self.trace.spacing_m, position_m)

    def lead_slack_m(self, position_m: float, lead_m: float) -> float:
        """Return how far [m] from its stated position [m] the joint of a lead of this length [m] may be found."""
        return self.tolerance_m(position_m) + LEAD_ERROR * lead_m

    def as_cells(self, positions_m: ArrayLike) -> Array:
        """Return positions [m] as fractional indexes of the trace's cells. The trace must not be unfit."""
        cells = self.fiber.cells
        return (np.asarray(positions_m) - cells.start_m) / cells.size_m

    def near(self, position_m: float) -> Event | None:
        """Return the event within the tolerance of a position [m], or None."""
        if not self.events:
            return None
        nearest = min(self.events, key=lambda event: abs(event.position_m - position_m))
        if abs(nearest.position_m - position_m) > self.tolerance_m(position_m):
            return None
        return nearest

    def attenuation_before(self, event: Event) -> float | None:
        """Return the attenuation [dB/km] of the section that ends at an event, if it is measured."""
        for section in self.sections:
            if section.end_m == event.position_m and section.sigma_db_per_km < _MEASURED_DB_PER_KM:
                return section.attenuation_db_per_km
        return None

    def loss_at(self, position_m: float) -> float | None:
        """Return the loss [dB] at a position [m], whether or not an event is listed there. None if it cannot be measured."""
        step = self.step_at(position_m)
        return None if step is None else step.loss_db

    def step_at(self, position_m: float, unlisted_m: Iterable[float] = ()) -> Step | None:
        """Return the loss at a position, with its standard error, or None if it cannot be measured.

        Parameters
        ----------
        position_m : float
            [m] If an event lies there, its loss is returned.
        unlisted_m : iterable of float, optional
            [m] Splices that the trace does not list. The fitted lines stop at them, as they do at events.
        """
        event = self.near(position_m)
        if event:
            if event.loss_db is None:
                return None
            return Step(event.loss_db, event.loss_sigma_db or 0.0)
        if not self.events or not self.events[0].position_m < position_m < self.events[-1].position_m:
            return None
        return self.step_between(position_m, unlisted_m, is_listed=False)

    def step_between(self, position_m: float, unlisted_m: Iterable[float], is_listed: bool) -> Step | None:
        """Measure the step at a position between two fitted lines, even if an event there already has a loss.

        Parameters
        ----------
        position_m : float
            [m] It must lie between the first and the last event.
        unlisted_m : iterable of float
            [m] As for `step_at`.
        is_listed : bool
            Whether the position is the edge of a listed event, and so is to be used exactly as it is.
        """
        stops_m = [event.position_m for event in self.events]
        stops_m += unlisted_m
        previous_m = max(stop_m for stop_m in stops_m if stop_m < position_m)
        next_m = min(stop_m for stop_m in stops_m if stop_m > position_m)
        edges = self.as_cells([previous_m, position_m, next_m])
        if not is_listed:
            # A step is spread over one pulse, so the two lines meet at its middle.
            edges[1] += self.fiber.cells.pulse_cells / 2
        measured = steps(self.fiber, edges)
        middle = 1  # of the three edges
        if measured.is_merged[middle]:
            return None
        return Step(float(measured.loss_db[middle]), float(measured.sigma_db[middle]))

    @property
    def total_loss_db(self) -> float | None:
        """The loss that the trace shows from the start of the link to its end."""
        length_m = self.length_m
        if length_m is None:
            return None
        fiber_db = 0.0
        for section in self.sections:
            in_link_m = min(section.end_m, length_m) - max(section.start_m, 0)
            fiber_db += max(in_link_m, 0) * section.attenuation_db_per_km
        events_db = sum(event.loss_db or 0.0 for event in self.events if "lead" not in event.flags)
        return fiber_db / 1e3 + events_db

    @property
    def return_loss_events(self) -> list[Event]:
        """The events over which the return loss is summed. They start at the link's connector, or else at the OTDR's."""
        link_events = [event for event in self.events if "lead" not in event.flags]
        if not link_events:
            return []
        if abs(link_events[0].position_m) <= self.lead_slack_m(0, self.trace.launch_lead_m):
            return link_events
        return [self.events[0], *link_events]

    @property
    def is_orl_clipped(self) -> bool:
        """Whether a peak that counts towards the return loss is saturated."""
        return any("saturated" in event.flags for event in self.return_loss_events[1:])

    @property
    def orl_db(self) -> float | None:
        """The link's optical return loss. Where a peak is saturated, the true one is lower."""
        if self.backscatter is None:
            return self.kept_orl_db
        events = self.return_loss_events
        if len(events) < 2 or not self.end_seen:
            return None
        return return_loss_db(self.trace, self.fiber.cells, events)
