"""The HTML of the page's panels. Every value is escaped, so text from a file stays text."""

import shlex
from typing import Any, NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.units import METERS_PER_UNIT
from fiberhil.diagnosis.findings import VERDICTS
from fiberhil.diagnosis.traces.measure.edits import KINDS
from fiberhil.reports.pages import templates_of
from fiberhil.reports.results.cable import CableReport
from fiberhil.viewer.cable import ViewedCable
from fiberhil.viewer.content import Entry
from fiberhil.viewer.heat_map import SHADES, HeatMap
from fiberhil.viewer.job_form import JobForm
from fiberhil.viewer.markers import NAMES
from fiberhil.viewer.trace_plot import OVERLAY_COLORS
from fiberhil.viewer.trace_view import TraceView
from fiberhil.viewer.workspace import Workspace

_MAX_ENTRIES = 500  # in the overview's list; the user reaches the others by name
_TEMPLATES = templates_of("fiberhil.viewer")
PAGE = _TEMPLATES.get_template("page.html")


class _Listed(NamedTuple):
    """An entry of the overview, with its index among all entries. The page opens it by that index."""

    entry_index: int
    entry: Entry


class Panels:
    """Renders a tab's panels. Each block of a template is a panel, and is named after the id of the element it fills."""

    def __init__(self, workspace: Workspace, trace: TraceView, heat_map: HeatMap) -> None:
        self._workspace = workspace
        self._trace = trace
        self._map = heat_map

    @property
    def _report(self) -> CableReport | None:
        subject = self._workspace.subject
        return subject.report if isinstance(subject, ViewedCable) else None

    def render(self, page: str, message: str) -> dict[str, str]:
        """Return the HTML of the header's panels and of one page's, by their ids."""
        workspace = self._workspace
        common_values = {
            "page": page,
            "message": message or workspace.problem,
            "workspace": workspace,
            "subject": workspace.subject,
            "job": workspace.job,
            "unit": workspace.job.distance_unit,
            "meters_per_unit": METERS_PER_UNIT[workspace.job.distance_unit],
            "report": self._report,
        }
        if page == "overview":
            page_values = self._overview_values()
        elif page == "trace":
            page_values = self._trace_values()
        else:
            page_values = self._job_values()
        return _blocks("header.html", common_values) | _blocks(f"{page}.html", common_values | page_values)

    def _overview_values(self) -> dict[str, Any]:
        subject = self._workspace.subject
        entries = [_Listed(index, subject.entry(key)) for index, key in enumerate(subject.keys)]
        if self._report:  # the map shows the fibers that pass, so the list need not
            entries = [listed for listed in entries if listed.entry.verdict != "pass"]
        entries.sort(key=lambda listed: VERDICTS.index(listed.entry.verdict))
        return {
            "entries": entries[:_MAX_ENTRIES],
            "more_entries": len(entries[_MAX_ENTRIES:]),
            "shades": SHADES,
            "map": self._map,
        }

    def _trace_values(self) -> dict[str, Any]:
        trace = self._trace
        assert trace.opened
        return {
            "opened": trace.opened,
            "edits": self._workspace.subject.edits_of(trace.opened.entry.key),
            "shown": trace.opened.shown,
            "selected": trace.selected,
            "switched_on": trace.switched_on,
            "overlay_colors": OVERLAY_COLORS,
            "markers": trace.markers,
            "marker_names": NAMES[trace.markers.mode],
            "readouts": trace.measure().readouts,
            "kinds": KINDS,
        }

    def _job_values(self) -> dict[str, Any]:
        workspace = self._workspace
        subject = workspace.subject
        arguments = ["fiberhil", *subject.report_arguments()]
        for name, value in workspace.overrides.model_dump(exclude_none=True).items():
            arguments += [argument(name), f"{value:g}"]
        if workspace.is_saved:
            arguments += ["--job", str(workspace.job_file)]
        return {
            "form": JobForm(workspace.job, self._report),
            "report_command": shlex.join([*arguments, "--report", "report.html"]),
        }


def _blocks(template_name: str, values: dict[str, Any]) -> dict[str, str]:
    template = _TEMPLATES.get_template(template_name)
    context = template.new_context(values)
    return {name: "".join(block(context)) for name, block in template.blocks.items()}
