"""Read a trace: the network finds its events, and least squares measures them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fiberhil.core.trace import Trace, pulse_length_m
from fiberhil.core.units import to_trace_db
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.learning.storage import shipped_detector
from fiberhil.diagnosis.models.base import Detector
from fiberhil.diagnosis.models.tracenet.detections import Detection
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.edges import without_trace_margins
from fiberhil.diagnosis.traces.measure.leads import with_declared_span, with_leads
from fiberhil.diagnosis.traces.measure.measuring import measure
from fiberhil.diagnosis.traces.measure.naming import named
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.diagnosis.traces.measure.past_the_end import with_end_findings
from fiberhil.diagnosis.traces.measure.splitters import with_splitters_named

# Fewer samples cannot show a front, some fiber and an end.
_MIN_POINTS = 32
# No instrument's scale reaches this low, and such a level is no longer a power that can be computed with.
_DARKEST_DB = -300
# Real instruments take about this many samples during one pulse.
_USUAL_PULSE_SAMPLES = 8
# A top that is wider than either of these is a stretch of fiber, and not a peak.
_WIDEST_PEAK_SAMPLES = 100
_WIDEST_PEAK_SHARE = 1 / 50


def analyze(
    trace: Trace,
    overrides: Overrides | None = None,
    detector: Detector | None = None,
    amend: Callable[[Detection], Detection] | None = None,
) -> Analysis:
    """Find, measure and name every event. Of the file's own event table, only a declared end of the span is used.

    Parameters
    ----------
    trace : Trace
        If it states no pulse width, that is guessed from its highest peak.
    overrides : Overrides, optional
        What the user gives in place of the file's settings.
    detector : Detector, optional
        The network that finds the events. By default it is the shipped `trace-net`.
    amend : function, optional
        It makes an engineer's edits to what the network has found, before that is measured.
    """
    overrides = overrides or Overrides()
    trace = overrides.applied(trace)
    irregular = tuple(Finding("irregular-file", subject=note) for note in trace.notes)
    analysis = Analysis(trace, findings=irregular, receive_lead_m=overrides.receive_lead_m or 0.0)
    if len(trace.level_db) < _MIN_POINTS or not np.ptp(trace.level_db):
        return analysis.noting(Finding("flat-trace"))
    if trace.level_db.min() < _DARKEST_DB:
        return analysis.noting(Finding("levels-too-low", None, float(trace.level_db.min()), _DARKEST_DB))
    if not trace.pulse_width_ns:
        trace = replace(trace, pulse_width_ns=_guessed_pulse_ns(trace))
        analysis = replace(analysis, trace=trace)
        analysis = analysis.noting(Finding("pulse-guessed", value=trace.pulse_width_ns))

    detector = detector or shipped_detector()
    detection = without_trace_margins(detector.detect(trace))
    if amend:
        detection = amend(detection)
    measured = measure(detection, trace)
    if measured is None:
        return analysis.noting(Finding("no-fiber"))

    analysis = replace(
        analysis,
        backscatter=measured.backscatter,
        end_seen=detection.end is not None,
        events=tuple(named(measured.events, measured.edges)),
        sections=tuple(measured.sections),
    )
    analysis = with_end_findings(analysis, detection, measured)
    if overrides.receive_lead_m is None:
        analysis = with_declared_span(analysis)
    analysis = with_leads(analysis)
    return with_splitters_named(analysis)


def _guessed_pulse_ns(trace: Trace) -> float:
    """Take the width of the highest peak at half its power, if there is a clear one."""
    level_db = trace.level_db
    top = int(level_db.argmax())
    under_half = np.flatnonzero(level_db < level_db[top] + to_trace_db(0.5))
    before = under_half[under_half < top]
    after = under_half[under_half > top]

    samples = _USUAL_PULSE_SAMPLES
    if len(before) and len(after):
        width = after[0] - before[-1] - 1
        if width < min(_WIDEST_PEAK_SHARE * len(level_db), _WIDEST_PEAK_SAMPLES):
            samples = width
    return float(samples * trace.spacing_m / pulse_length_m(1, trace.group_index))
