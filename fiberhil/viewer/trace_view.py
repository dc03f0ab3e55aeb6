"""One tab's view of a trace: which trace is open, which event is selected, and where the markers are."""

from pathlib import Path
from typing import Any, Literal

from fiberhil.core.errors import InputError
from fiberhil.diagnosis.traces.measure.edits import Edit
from fiberhil.viewer.content import EventLocation, EventRow, OpenEntry, OpenTrace
from fiberhil.viewer.markers import EVENT, NAMES, Markers, Measured
from fiberhil.viewer.trace_plot import TracePlot
from fiberhil.viewer.workspace import Workspace

Action = Literal["add", "move", "remove", "rename"]

_CLICK_PIXELS = 7  # a click this close to an event selects it
_DEFAULT_OVERLAYS = ("reference", "direction")


class TraceView:
    """The state of the Trace page. Most methods raise `InputError` unless a trace is open.

    Attributes
    ----------
    opened : the entry that is open, or None before the first is.
    switched_on : the `Overlay.switch` of each overlay that is shown.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.plot = TracePlot()
        self.markers = Markers()
        self.switched_on = set(_DEFAULT_OVERLAYS)
        self.opened: OpenEntry | None = None
        self._selected_m: float | None = None

    @property
    def shown(self) -> OpenTrace:
        if self.opened is None or self.opened.shown is None:
            raise InputError("no trace is open")
        return self.opened.shown

    @property
    def has_a_trace(self) -> bool:
        return self.opened is not None and self.opened.shown is not None

    @property
    def selected(self) -> EventRow | None:
        """The selected row. The selection is kept as a position, so that it survives edits that renumber the rows."""
        if self._selected_m is None or not self.has_a_trace:
            return None
        return self._row_near(self._selected_m, self.shown.analysis.tolerance_m(self._selected_m))

    def _row_near(self, position_m: float, reach_m: float) -> EventRow | None:
        within_reach = [row for row in self.shown.rows if abs(row.position_m - position_m) <= reach_m]
        return min(within_reach, key=lambda row: abs(row.position_m - position_m), default=None)

    def open(self, key: str, path: Path | None = None, position_m: float | None = None) -> None:
        """Open an entry at one of its traces. Show the whole trace, or a close-up of a position [m] on it."""
        self._load(key, path)
        self._selected_m = None
        self.markers.clear()
        if not self.has_a_trace:
            return
        if position_m is None:
            self.plot.show_whole()
        else:
            self.select(position_m)

    def _load(self, key: str, path: Path | None) -> None:
        self.opened = self._workspace.subject.open(key, path)
        if self.has_a_trace:
            self.plot.show(self.shown, self.switched_on, self._workspace.job.distance_unit)

    def refresh(self) -> None:
        """Show the same trace again after the job has changed."""
        if self.opened is None:
            return
        key = self.opened.entry.key
        if key not in self._workspace.subject.keys:
            self.open(self._workspace.subject.keys[0])
            return
        path = self.opened.shown.path if self.opened.shown else None
        self._load(key, path)
        if self.has_a_trace:
            self.plot.draw_samples()
            if EVENT in self.markers.positions_m:
                self.markers.place(self.shown, EVENT, self.markers.positions_m[EVENT])

    def switch_to(self, key: str, path: Path) -> None:
        """Open another trace of the fiber, at the same event if one is selected."""
        position_m = None
        if self.has_a_trace and self.selected:
            for overlay in self.shown.overlays:
                if overlay.path == path:
                    position_m = overlay.position_on_it_m(self.selected.position_m)
        self.open(key, path, position_m)

    def select(self, position_m: float, zoom_in: bool = True) -> None:
        """Select the event at a position [m], if there is one, and set the markers to measure the loss there."""
        self._selected_m = position_m
        if self.selected:
            position_m = self.selected.position_m
        self.markers.set_mode("loss")
        self.markers.place(self.shown, EVENT, position_m)
        if zoom_in:
            self.plot.close_up(position_m)

    def select_next(self, step: int) -> None:
        """Select the next event to the right if `step` is 1, or to the left if it is -1."""
        positions_m = [row.position_m for row in self.shown.rows]
        if step < 0:
            positions_m.reverse()
        from_m = self.selected.position_m if self.selected else self._selected_m
        for position_m in positions_m:
            if from_m is None or (position_m - from_m) * step > 0:
                self.select(position_m)
                return

    def toggle_overlay(self, index: int) -> None:
        switch = self.shown.overlays[index].switch
        if switch in self.switched_on:
            self.switched_on.remove(switch)
        else:
            self.switched_on.add(switch)
        self.plot.show(self.shown, self.switched_on, self._workspace.job.distance_unit)
        self.plot.fit_levels()

    def set_marker_mode(self, mode: str) -> None:
        """Switch between loss and slope. Markers that are unset or out of view are spread evenly across the view."""
        self.markers.set_mode(mode)
        left_m, right_m = self.plot.view_m
        names = [EVENT] if mode == "loss" else NAMES[mode]  # the event's marker places the other four
        for number, name in enumerate(names, 1):
            position_m = self.markers.positions_m.get(name)
            if position_m is None or not left_m <= position_m <= right_m:
                position_m = left_m + (right_m - left_m) * number / (len(names) + 1)
                self.markers.place(self.shown, name, position_m)

    def move_marker(self, name: str, position_m: float) -> None:
        trace = self.shown.trace
        last_m = trace.start_m + trace.spacing_m * (len(trace.level_db) - 1)
        self.markers.active = name
        self.markers.place(self.shown, name, min(max(position_m, trace.start_m), last_m))

    def nudge_marker(self, pixels: int) -> None:
        """Move the active marker right by this many pixels, or by this many samples if a sample is wider than a pixel."""
        if self.active_m is None:
            self.set_marker_mode(self.markers.mode)
            return
        step_m = max(self.plot.pixel_m, self.shown.trace.spacing_m)
        self.move_marker(self.markers.active, self.active_m + pixels * step_m)

    @property
    def active_m(self) -> float | None:
        return self.markers.positions_m.get(self.markers.active)

    def click(self, position_m: float) -> None:
        """Select the event that was clicked, or else put the active marker there."""
        row = self._row_near(position_m, _CLICK_PIXELS * self.plot.pixel_m)
        if self.markers.mode == "slope":
            self.move_marker(self.markers.active, position_m)
            self.markers.activate_next()
        elif row:
            self.select(row.position_m, zoom_in=False)
        else:
            self.move_marker(EVENT, position_m)

    def measure(self) -> Measured:
        """Measure at the markers, and draw them."""
        if not self.has_a_trace:
            return Measured([], [])
        measured = self.markers.measure(self.shown, self._workspace.job.distance_unit)
        self.plot.draw_markers(self.markers, measured.lines)
        return measured

    def edit(self, action: Action, why: str, kind: str, everywhere: bool) -> None:
        """Add an event at marker E, or move, remove or rename the selected event. The edit is judged and saved at once.

        Parameters
        ----------
        action : "add", "move", "remove" or "rename".
        why : the reason, which reports show.
        kind : the event's kind, for "add" and "rename". It may be empty for "add".
        everywhere : whether to remove or rename the event in the fiber's other traces too.
        """
        if not why.strip():
            raise InputError("Give the reason first. Every report shows it beside the edit.")
        if action == "rename" and not kind:
            raise InputError("First choose what kind of event it is.")
        edits = [self._edit_at(target, action, why, kind) for target in self._targets(action, everywhere)]
        job = self._workspace.job
        edited_job = job.updated(edit=(*job.edit, *edits))
        edit_of_open_trace = edits[0]
        self._workspace.change(edited_job, check=lambda: self._check_applied(edit_of_open_trace))
        if action in ("add", "move"):
            self._selected_m = self._event_marker_m

    def _edit_at(self, target: EventLocation, action: Action, why: str, kind: str) -> Edit:
        assert self.opened
        scale = self._workspace.subject.edit_scale(self.opened.entry.key, target.path)
        details: dict[str, Any] = {"position_m": round(scale.in_edit(target.position_m), 2)}
        if action == "move":
            details["to_m"] = round(scale.in_edit(self._event_marker_m), 2)
        if kind and action in ("add", "rename"):
            details["kind"] = kind
        return Edit(file=self._workspace.job.name_of(target.path), action=action, why=why, **details)

    @property
    def _event_marker_m(self) -> float:
        if EVENT not in self.markers.shown_m:
            raise InputError(
                f"First put marker {EVENT} where the event belongs: click on the plot, or press L."
            )
        return self.markers.shown_m[EVENT]

    def _targets(self, action: Action, everywhere: bool) -> list[EventLocation]:
        if action == "add":
            return [EventLocation(self.shown.path, self._event_marker_m)]
        selected = self.selected
        if selected is None or selected.event is None:
            raise InputError("First select one of this trace's own events.")
        targets = [EventLocation(self.shown.path, selected.position_m)]
        if everywhere and action != "move":
            targets += selected.elsewhere
        return targets

    def _check_applied(self, edit: Edit) -> None:
        assert self.opened
        for reviewed in self._workspace.subject.edits_of(self.opened.entry.key):
            if reviewed.edit == edit and not reviewed.is_applied:
                raise InputError(f"Cannot {reviewed.change}: {reviewed.outcome.problem}.")
