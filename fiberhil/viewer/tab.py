"""One tab of the browser: its state, and the commands that its page sends."""

import json
import math
from collections.abc import Callable
from typing import Any, Literal

from bokeh.core.properties import Dict, Int, String
from bokeh.document import Document
from bokeh.events import RangesUpdate, Tap
from bokeh.model import DataModel
from pydantic import FiniteFloat, ValidationError, validate_call

from fiberhil.core.arguments import as_options
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.viewer.cable import ViewedCable
from fiberhil.viewer.heat_map import HeatMap, MapLocation
from fiberhil.viewer.job_form import JobForm
from fiberhil.viewer.markers import NAMES
from fiberhil.viewer.panels import PAGE, Panels
from fiberhil.viewer.trace_view import Action, TraceView
from fiberhil.viewer.workspace import Workspace

_WATCH_MS = 1000  # how often a tab checks whether the job was changed by another tab, or by hand
# Advice in a message usually names a command-line option. In the viewer it names these parts of the form instead.
_IN_THE_FORM = {
    "expected_length_m": "the length on the Job page",
    "fibers": "their count on the Job page",
    "job": "the job",
    "limits": "the job's limits",
}

Page = Literal["overview", "trace", "job"]
_commands: dict[str, Callable[..., None]] = {}


def command(method: Callable[..., None]) -> Callable[..., None]:
    """Let the page call a method. Its arguments arrive as text, and are converted according to their annotations."""
    _commands[method.__name__] = validate_call(method)
    return method


class Link(DataModel):  # type: ignore[misc]
    """Everything that passes between the page's script and Python, apart from the plots.

    The page sets `request` to a numbered command in JSON. Python sets `panels` to the HTML of each panel in view, by its
    id. It then sets `answered` to the request's number.
    """

    request = String()
    panels = Dict(String, String)
    answered = Int(default=0)


class Tab:
    """One browser tab. It holds what that tab shows, and carries out the commands that its page sends."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        subject = workspace.subject
        self._cable = subject if isinstance(subject, ViewedCable) else None
        self.trace = TraceView(workspace)
        self.map = HeatMap()
        self.link = Link(name="link")
        self._panels = Panels(workspace, self.trace, self.map)
        self._revision = workspace.revision
        self._map_revision: int | None = None
        self._message = ""  # why the last command failed
        self._page: Page = "overview"
        workspace.follow_the_file()
        if self._cable is None:
            self.trace.open(subject.keys[0])
            assert self.trace.opened
            are_all_of_one_fiber = len(self.trace.opened.choices) == len(subject.keys)
            if are_all_of_one_fiber:
                self._page = "trace"
        self._listen()
        self._show()

    def fill(self, document: Document, token: str) -> None:
        """Put the page and its plots into a new Bokeh document."""
        document.template = PAGE
        document.template_variables.update(token=token, is_cable=self._cable is not None)
        for root in (self.trace.plot.figure, self.map.figure, self.link):
            document.add_root(root)
        document.add_periodic_callback(self._catch_up, _WATCH_MS)

    def _listen(self) -> None:
        """Connect the page's requests, and the mouse events of both plots."""
        self.link.on_change("request", self._on_request)

        plot = self.trace.plot
        plot.figure.on_change("inner_width", lambda attr, old, new: plot.resize(new))
        plot.figure.on_event(RangesUpdate, lambda event: plot.draw_samples())
        plot.figure.on_event(Tap, self._on_trace_click)
        for name, span in plot.spans.items():
            span.on_change("location", self._drag_handler(name))

        self.map.figure.on_change("inner_width", lambda attr, old, new: self.map.resize(new))
        self.map.figure.on_event(RangesUpdate, lambda event: self._run(self.map.follow_the_view))
        self.map.figure.on_event(Tap, self._on_map_click)

    def _on_trace_click(self, tap: Tap) -> None:
        self._run(lambda: self.trace.click(self.trace.plot.as_meters(tap.x)))

    def _on_map_click(self, tap: Tap) -> None:
        self._run(lambda: self._open_location(self.map.click(tap.x, tap.y)))

    def _drag_handler(self, marker_name: str) -> Callable[[str, float, float], None]:
        def on_drag(attr: str, old: float, new: float) -> None:
            position_m = self.trace.plot.as_meters(new)
            # Bokeh also calls this when we draw the marker ourselves. It is then where we already have it.
            known_m = self.trace.markers.positions_m.get(marker_name, position_m)
            if not math.isclose(position_m, known_m):
                self._run(lambda: self.trace.move_marker(marker_name, position_m))

        return on_drag

    def _on_request(self, attr: str, old: str, new: str) -> None:
        request = json.loads(new)
        try:
            self.do(request["command"], **request["arguments"])
        finally:
            self.link.answered = request["number"]

    def do(self, name: str, /, **arguments: Any) -> None:
        """Carry out the command `name`, and show the result."""
        self._run(lambda: _commands[name](self, **arguments))

    @as_options(_IN_THE_FORM)
    def _run(self, action: Callable[[], None]) -> None:
        self._message = ""
        try:
            self._workspace.follow_the_file()
            self._refresh()
            action()
        except FiberhilError as error:
            self._message = str(error)
        except ValidationError as error:
            self._message = f"That cannot be used: {error.errors()[0]['msg']}."
        self._show()

    def _catch_up(self) -> None:
        self._workspace.follow_the_file()
        if self._revision != self._workspace.revision:
            self._show()

    def _refresh(self) -> None:
        if self._revision != self._workspace.revision:
            self._revision = self._workspace.revision
            self.trace.refresh()

    @as_options(_IN_THE_FORM)
    def _show(self) -> None:
        """Update the page that is in view. The others wait, so that an edit is not slowed by a large cable's map."""
        self._refresh()
        if self._page == "overview" and self._cable and self._map_revision != self._revision:
            self._map_revision = self._revision
            self.map.show(self._cable.report, self._workspace.job.distance_unit)
        panels = self._panels.render(self._page, self._message)
        self.link.panels = panels

    def _open_location(self, location: MapLocation, end: int = 0) -> None:
        """Open a position on a cable's fiber, preferably from this end, with the other direction laid over it."""
        assert self._cable
        key = str(location.fiber)
        on_trace = self._cable.best_trace(key, location.cable_m, self.map.wavelength_nm, end)
        self.trace.switched_on.add("direction")
        self.trace.open(key, on_trace.path, on_trace.position_m)
        self._page = "trace"

    @command
    def go(self, page: Page) -> None:
        if page == "trace" and self.trace.opened is None:
            self._open_location(MapLocation(self.map.at_cursor.fiber, None))
        self._page = page

    @command
    def open(self, index: int, position_m: FiniteFloat | None = None) -> None:
        """Open an entry, either whole or at a position [m] on its trace or on the cable.

        The page gives the entry's index, and never a path. So it cannot ask for any other file.
        """
        keys = self._workspace.subject.keys
        key = keys[index % len(keys)]
        if self._cable:
            self._open_location(MapLocation(int(key), position_m))
        else:
            self.trace.open(key, None, position_m)
            self._page = "trace"

    @command
    def find(self, text: str) -> None:
        """Open a fiber by its number, or a file by a part of its name."""
        subject = self._workspace.subject
        wanted = text.strip().casefold()
        for index, key in enumerate(subject.keys):
            if self._cable:
                is_wanted = key == wanted.lstrip("0")
            else:
                is_wanted = wanted in subject.entry(key).label.casefold()
            if is_wanted:
                self.open(index)
                return
        what = "fiber" if self._cable else "file named like"
        raise InputError(f"There is no {what} {text.strip()}.")

    @command
    def open_next(self, step: int) -> None:
        """Open the entry `step` further on. In a cable, keep to the same end, wavelength and closure."""
        keys = self._workspace.subject.keys
        assert self.trace.opened
        index = (keys.index(self.trace.opened.entry.key) + step) % len(keys)
        span = self.trace.shown.span if self.trace.has_a_trace else None
        if span is None:
            self.open(index)
            return
        self.choose_wavelength(span.shot.wavelength_nm)
        selected = self.trace.selected
        cable_m = selected.cable_m if selected else None
        self._open_location(MapLocation(int(keys[index]), cable_m), span.shot.end)

    @command
    def choose_trace(self, index: int) -> None:
        assert self.trace.opened
        choices = self.trace.opened.choices
        choice = choices[index % len(choices)]
        self.trace.switch_to(choice.key, choice.path)

    @command
    def select(self, position_m: FiniteFloat) -> None:
        self.trace.select(position_m)

    @command
    def select_next(self, step: int) -> None:
        self.trace.select_next(step)

    @command
    def toggle_overlay(self, index: int) -> None:
        self.trace.toggle_overlay(index)

    @command
    def zoom(self, factor: FiniteFloat) -> None:
        if self._page == "trace":
            self.trace.plot.zoom(factor, self.trace.active_m)
        else:
            self.map.zoom(factor)

    @command
    def show_whole(self) -> None:
        if self._page == "trace":
            self.trace.plot.show_whole()
        else:
            self.map.show_whole()

    @command
    def pan(self, share: FiniteFloat) -> None:
        self.trace.plot.pan(share)

    @command
    def scale_levels(self, factor: FiniteFloat) -> None:
        self.trace.plot.scale_levels(factor, self.trace.active_m)

    @command
    def fit_levels(self) -> None:
        self.trace.plot.fit_levels()

    @command
    def set_marker_mode(self, mode: Literal["loss", "slope"]) -> None:
        self.trace.set_marker_mode(mode)

    @command
    def activate_next_marker(self) -> None:
        self.trace.markers.activate_next()

    @command
    def nudge_marker(self, pixels: int) -> None:
        self.trace.nudge_marker(pixels)

    @command
    def move_marker(self, name: str, distance: FiniteFloat) -> None:
        if name in NAMES[self.trace.markers.mode]:
            self.trace.move_marker(name, self.trace.plot.as_meters(distance))

    @command
    def edit(self, action: Action, why: str, kind: str = "", everywhere: bool = False) -> None:
        self.trace.edit(action, why, kind, everywhere)

    @command
    def withdraw(self, index: int, revision: int) -> None:
        """Take an edit out of the job."""
        self._check_revision(revision)
        job = self._workspace.job
        other_edits = job.edit[:index] + job.edit[index + 1 :]
        self._workspace.change(job.updated(edit=other_edits))

    @command
    def save_job(self, revision: int, **texts: str) -> None:
        self._check_revision(revision)
        report = self._cable.report if self._cable else None
        job = JobForm(self._workspace.job, report).submitted(texts)
        if job != self._workspace.job:
            self._workspace.change(job)

    def _check_revision(self, revision: int) -> None:
        """Refuse a command from a page that shows an older job. It would undo what has been changed since."""
        if revision != self._workspace.revision:
            raise InputError("The job has just been changed elsewhere, and is now shown as it is. Try again.")

    @command
    def undo(self) -> None:
        self._workspace.undo()

    @command
    def redo(self) -> None:
        self._workspace.redo()

    @command
    def move_cursor(self, columns: int = 0, rows: int = 0) -> None:
        self.map.move_cursor(columns, rows)

    @command
    def open_at_cursor(self) -> None:
        self._open_location(self.map.at_cursor)

    @command
    def choose_wavelength(self, wavelength_nm: int) -> None:
        if wavelength_nm != self.map.wavelength_nm:
            self.map.wavelength_nm = wavelength_nm
            self._map_revision = None
