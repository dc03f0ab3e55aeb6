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


class TimedTab:
    def __init__(self, paths):
        self.tab = Tab(open_workspace(paths, None, None, None, Overrides(), Progress(False)))
        self._document = Document()
        self.tab.fill(self._document, "token")
        self._document.to_json()
        self._changes = []
        self._document.on_change(self._changes.append)

    def seconds(self, command, **arguments):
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


def large_cable(folder):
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
    medians_s = {what: statistics.median(own) for what, own in times_s.items()}
    one_s = medians_s.pop("one diagnosis")
    for what, own_s in medians_s.items():
        detail = f"{1e3 * own_s:.0f} ms against {1e3 * one_s:.0f} ms"
        report(
            f"{what} in {FIBERS} fibers / diagnosing one trace", f"{own_s / one_s:.1f}", "at most 10", detail
        )
    report("drawing the map again after edits", f"{1e3 * timed.seconds('go', page='overview'):.0f} ms")


def long_trace(path):
    trace = fiberhil.simulate({"otdr": {"spacing_m": 0.04, "range_m": 0.04 * POINTS}}).record
    peaks = np.arange(5_003, 370_000, 7_919)  # each is one sample wide
    level_db = trace.level_db[:POINTS].copy()
    level_db[peaks] += 1
    fiberhil.write(dataclasses.replace(trace, level_db=level_db), path)
    trace = fiberhil.read(path)
    timed = TimedTab(path)
    timed.seconds("move_marker", name="E", distance=trace.distance_m[peaks[20]])
    samples = timed.tab.trace.plot.figure.select_one({"name": "samples"})
    times_s = []
    lost = 0
    for _ in range(17):
        times_s.append(timed.seconds("zoom", factor=0.5))
        left_m, right_m = timed.tab.trace.plot.view_m
        in_view = peaks[(trace.distance_m[peaks] >= left_m) & (trace.distance_m[peaks] <= right_m)]
        for peak in in_view:
            # One lies on the flank of a connector's higher peak, which stands for it while they share a pixel.
            in_its_pixel = np.abs(samples.data["x"] - trace.distance_m[peak]) <= timed.tab.trace.plot.pixel_m
            lost += samples.data["y"][in_its_pixel].max(initial=-np.inf) < trace.level_db[peak]
    report(f"peaks lost in 17 zooms, from {POINTS:,} points down to 4", str(lost), "none")
    report("one of those zooms", f"{1e3 * statistics.median(times_s):.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder:
        large_cable(Path(folder, "cable"))
        long_trace(Path(folder, "long.sor"))
