"""What the viewer's steps cost in a cable of 864 fibers, and on a trace of 600,000 points.

Each time is the server's processor time for a command, with the HTML and the message that it sends to the browser.
"""

import dataclasses
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from bokeh.document import Document
from bokeh.protocol import Protocol

import fiberhil
from benchmarks.measure import report
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.reports.progress import Progress
from fiberhil.viewer.tab import Tab
from fiberhil.viewer.view import open_workspace

FIBERS = 864
POINTS = 600_000
ROUNDS = 15
# Halving the view this often leaves 4 of the points.
ZOOMS = 17


class TimedTab:
    """A tab of the viewer with no browser, whose commands are timed."""

    def __init__(self, paths):
        workspace = open_workspace(
            paths, job=None, reference=None, cable=None, overrides=Overrides(), progress=Progress(False)
        )
        self.tab = Tab(workspace)
        self._document = Document()
        self.tab.fill(self._document, "token")
        self._document.to_json()
        self._changes = []
        self._document.on_change(self._changes.append)

    def seconds(self, command, **arguments):
        """Do a command, build the messages that it would send to the browser, and return the processor time [s]."""
        start_s = time.process_time()
        self.tab.do(command, **arguments)
        for change in self._changes:
            assert Protocol().create("PATCH-DOC", [change]).content_json
        self._changes.clear()
        assert not self.tab.link.panels["message"].strip()
        return time.process_time() - start_s


def diagnosis_s(path):
    start_s = time.process_time()
    fiberhil.diagnose(path)
    return time.process_time() - start_s


def report_large_cable(folder):
    """The cable is short, so one diagnosis is cheap, and whatever grows with the count of fibers weighs more."""
    cable = {"fibers": FIBERS, "length_m": 8000, "closures_m": [1500, 3000, 4500, 6000], "reel_m": 500}
    fiberhil.write(fiberhil.simulate({"cable": cable, "otdr": {"pulse_width_ns": 100}}), folder)
    timed = TimedTab([folder / "from_a", folder / "from_b"])
    times_s = {"one diagnosis": [], "opening a splice": [], "making an edit": [], "undoing it": []}
    for index in range(0, FIBERS, FIBERS // ROUNDS):
        times_s["one diagnosis"].append(diagnosis_s(folder / f"from_a/F{index + 1:03}_1550.sor"))
        times_s["opening a splice"].append(timed.seconds("open", index=index, position_m=3000))
        timed.seconds("move_marker", name="E", distance=2700)
        times_s["making an edit"].append(timed.seconds("edit", action="add", why="a repair"))
        times_s["undoing it"].append(timed.seconds("undo"))
        timed.seconds("redo")
    floor_s = statistics.median(times_s.pop("one diagnosis"))
    for step, step_times_s in times_s.items():
        step_s = statistics.median(step_times_s)
        detail = f"{1e3 * step_s:.0f} ms against {1e3 * floor_s:.0f} ms"
        report(
            f"{step} in {FIBERS} fibers / diagnosing one trace",
            f"{step_s / floor_s:.1f}",
            "at most 10",
            detail,
        )
    map_s = timed.seconds("go", page="overview")
    report("drawing the map again after edits", f"{1e3 * map_s:.0f} ms")


def write_trace_with_narrow_peaks(path):
    """Write a long trace with peaks that are one sample wide. Return the indices of their samples."""
    spacing_m = 0.04
    trace = fiberhil.simulate({"otdr": {"spacing_m": spacing_m, "range_m": spacing_m * POINTS}}).record
    peaks = np.arange(
        5_003, 370_000, 7_919
    )  # a prime stride, so that they fall at many places within a pixel
    level_db = trace.level_db[:POINTS].copy()
    level_db[peaks] += 1
    fiberhil.write(dataclasses.replace(trace, level_db=level_db), path)
    return peaks


def lost_peaks(plot, trace, peaks):
    """Count the peaks in view whose pixel shows nothing as high as they are.

    A higher sample may stand for a peak while they share a pixel, as it does on the flank of a connector's peak.
    """
    drawn = plot.figure.select_one({"name": "samples"}).data
    left_m, right_m = plot.view_m
    lost = 0
    for position_m, level_db in zip(trace.distance_m[peaks], trace.level_db[peaks], strict=True):
        if not left_m <= position_m <= right_m:
            continue
        is_in_its_pixel = np.abs(drawn["x"] - position_m) <= plot.pixel_m
        if drawn["y"][is_in_its_pixel].max(initial=-np.inf) < level_db:
            lost += 1
    return lost


def report_long_trace(path):
    peaks = write_trace_with_narrow_peaks(path)
    trace = fiberhil.read(path)
    timed = TimedTab(path)
    timed.seconds("move_marker", name="E", distance=trace.distance_m[peaks[20]])  # zooming centers on it
    times_s = []
    lost = 0
    for _ in range(ZOOMS):
        times_s.append(timed.seconds("zoom", factor=0.5))
        lost += lost_peaks(timed.tab.trace.plot, trace, peaks)
    report(f"peaks lost in {ZOOMS} zooms, from {POINTS:,} points down to 4", str(lost), "none")
    report("one of those zooms", f"{1e3 * statistics.median(times_s):.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder:
        report_large_cable(Path(folder, "cable"))
        report_long_trace(Path(folder, "long.sor"))
