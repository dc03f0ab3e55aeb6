"""Where to dig: each break of a fiber, as a distance along the sheath from the nearest closure."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fiberhil.core.units import METERS_PER_UNIT, worded_distance
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.traces.cables.layout import Layout
from fiberhil.diagnosis.traces.cables.shots import end_name
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.compare.change import CUT_BADNESS_DB
from fiberhil.diagnosis.traces.fibers.alignment import INDEX_ERROR

# It is assumed that a data sheet's helix factor may be wrong for one fiber by this share of a distance.
HELIX_ERROR = 0.002
# With no helix factor, the sheath may be this much shorter than the fiber, as in a stranded loose-tube cable.
LARGEST_HELIX = 0.03


class DigSite(NamedTuple):
    """One break, and where to dig for it.

    Attributes
    ----------
    position_m, position_uncertainty_m : float
        [m] Its place along the fiber from end A, and how far off that may be.
    seen_from : str
        "end A", "end B" or "both ends".
    landmark, toward : str
        The closure or end to measure from, and the next one in the direction of the break.
    distance_m, uncertainty_m : float
        [m] Its distance along the sheath from the landmark, and how far off that may be. Coiled slack counts as sheath.
    has_helix : bool
        False if the job gives no helix factor. The distance is then along the fiber, and its uncertainty is wider.
    """

    position_m: float
    position_uncertainty_m: float
    seen_from: str
    landmark: str
    toward: str
    distance_m: float
    uncertainty_m: float
    has_helix: bool

    def worded(self, unit: str) -> str:
        distance = worded_distance(self.distance_m, unit)
        margin = math.ceil(self.uncertainty_m / METERS_PER_UNIT[unit])
        return f"{distance} (± {margin:,} {unit}) along the sheath from {self.landmark}, toward {self.toward}"

    def finding(self, unit: str) -> Finding:
        subject = f"{self.seen_from}. Dig {self.worded(unit)}"
        return Finding("broken", self.position_m, subject=subject, excess_db=CUT_BADNESS_DB)

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class _Break(NamedTuple):
    """A place along the cable [m], how far off it may be [m], and which ends show it."""

    position_m: float
    uncertainty_m: float
    seen_from: str


class _Landmark(NamedTuple):
    position_m: float
    name: str


def digs_of(broken_spans: Sequence[Span], layout: Layout, job: Job) -> tuple[DigSite, ...]:
    """Return where to dig for one fiber's breaks. A break that both ends show is given once.

    Parameters
    ----------
    broken_spans : sequence of Span
        The fiber's shots whose light ends early, from either end and at any wavelength.
    layout : Layout
        The cable's closures.
    job : Job
        It gives the helix factor, and the names of the ends.
    """
    breaks = []
    for end in (0, 1):
        from_this_end = [_break_on(span, layout) for span in broken_spans if span.shot.end == end]
        if from_this_end:
            breaks.append(_furthest(from_this_end, end))
    if len(breaks) == 2:
        breaks = _combined(*breaks)
    landmark_error_m = min((_reading_error_m(span) for span in broken_spans), default=0.0)
    return tuple(_dig(found, layout, job, landmark_error_m) for found in breaks)


def _furthest(breaks: list[_Break], end: int) -> _Break:
    """Return the most exact of the breaks that lie furthest from an end.

    A sharp bend before the real break may end the light at the longer wavelengths alone.
    """
    positions_m = [found.position_m for found in breaks]
    furthest_m = max(positions_m) if end == 0 else min(positions_m)
    furthest = [found for found in breaks if abs(found.position_m - furthest_m) <= found.uncertainty_m]
    return min(furthest, key=lambda found: found.uncertainty_m)


def _reading_error_m(span: Span) -> float:
    """Return how far from its true place an event may be read: half a pulse, two samples, and 1 m for the instrument."""
    return span.shot.analysis.pulse_m / 2 + 2 * span.shot.trace.spacing_m + 1


def _break_on(span: Span, layout: Layout) -> _Break:
    """Place a shot's break on the cable. It is counted from the shot's last closure, since fibers differ in length."""
    anchor_m = span.cable_m if span.shot.end else 0.0
    correction_m = 0.0
    for event, closure_m in itertools.product(span.cable_events, layout.listed_m):
        offset_m = closure_m - span.on_cable(event.position_m)
        if abs(offset_m) <= span.tolerance_m:
            anchor_m = closure_m
            correction_m = offset_m
    position_m = min(max(span.on_cable(span.shot.light_end_m) + correction_m, 0.0), span.cable_m)
    uncertainty_m = _reading_error_m(span) + layout.length_spread * abs(position_m - anchor_m)
    return _Break(position_m, uncertainty_m, end_name(span.shot.end))


def _combined(from_a: _Break, from_b: _Break) -> list[_Break]:
    """Return one break if the two ends agree on its place, and two if a dark stretch lies between what they see."""
    gap_m = from_b.position_m - from_a.position_m
    both_m = from_a.uncertainty_m + from_b.uncertainty_m
    if gap_m > both_m:
        return [from_a, from_b]
    # Share the gap between the two readings, in proportion to their uncertainties.
    position_m = from_a.position_m + gap_m * from_a.uncertainty_m / both_m
    uncertainty_m = max(min(from_a.uncertainty_m, from_b.uncertainty_m), abs(gap_m) / 2)
    return [_Break(position_m, uncertainty_m, "both ends")]


def _landmarks(layout: Layout, job: Job) -> list[_Landmark]:
    """Return the ends and the closures, in order. If the job names some closures, only those can be found on the ground."""
    closures = [closure for closure in layout.closures if closure.name] or layout.closures
    landmarks = [_Landmark(0.0, job.end_a or "end A")]
    for closure in closures:
        position_m = closure.position_m if closure.seen_m is None else closure.seen_m
        landmarks.append(_Landmark(position_m, closure.title))
    landmarks.append(_Landmark(layout.length_m, job.end_b or "end B"))
    return landmarks


def _dig(found: _Break, layout: Layout, job: Job, landmark_error_m: float) -> DigSite:
    landmarks = _landmarks(layout, job)
    distances_m = [abs(landmark.position_m - found.position_m) for landmark in landmarks]
    nearest = distances_m.index(min(distances_m))
    is_first = nearest == 0
    is_last = nearest == len(landmarks) - 1
    lies_after_it = found.position_m >= landmarks[nearest].position_m
    if is_first or (lies_after_it and not is_last):
        toward = landmarks[nearest + 1]
    else:
        toward = landmarks[nearest - 1]

    has_helix = job.helix_percent is not None
    sheath_m = distances_m[nearest] / (1 + (job.helix_percent or 0) / 100)
    helix_error = HELIX_ERROR if has_helix else LARGEST_HELIX
    scale_error_m = (INDEX_ERROR + helix_error) * sheath_m
    return DigSite(
        position_m=found.position_m,
        position_uncertainty_m=found.uncertainty_m,
        seen_from=found.seen_from,
        landmark=landmarks[nearest].name,
        toward=toward.name,
        distance_m=sheath_m,
        uncertainty_m=math.hypot(found.uncertainty_m, landmark_error_m) + scale_error_m,
        has_helix=has_helix,
    )
