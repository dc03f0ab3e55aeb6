"""What the fibers of a cable have in common: the reels, the length and the closures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from fiberhil.diagnosis.job import CablePlan
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.closures import find_closures, listed_closures_m
from fiberhil.diagnosis.traces.cables.extent import LENGTH_SPREAD, Extent, find_extent
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.cables.spans import (
    Span,
    confirmed_by_the_other_end,
    lay_on_cable,
    scaled_by_closures,
)
from fiberhil.diagnosis.traces.cables.stated import CableClosure, closures_of


@dataclass(frozen=True)
class Layout:
    """A cable's reels, length and closures. Places count from end A, after its launch reel.

    Attributes
    ----------
    extent : Extent
        The length and the reels.
    closures : tuple of CableClosure
        In order from end A.
    listed_m : tuple of float
        [m] The closures at which many shots list an event. An unusual shot is aligned by them.
    length_spread : float
        The largest share by which a whole fiber's length differs from the cable's.
    crushes_m : tuple of float
        [m] Where many fibers are bent.
    reel_splices_m : tuple of float
        [m] Where many shots have an event in a reel, which is before the cable's start or past its end.
    """

    extent: Extent
    closures: tuple[CableClosure, ...]
    listed_m: tuple[float, ...] = ()
    length_spread: float = 0.0
    crushes_m: tuple[float, ...] = ()
    reel_splices_m: tuple[float, ...] = ()

    @property
    def closures_m(self) -> tuple[float, ...]:
        return tuple(closure.position_m for closure in self.closures)

    @property
    def length_m(self) -> float:
        return self.extent.length_m

    @property
    def reels_m(self) -> tuple[float | None, ...]:
        """[m] The launch reels at end A and end B. An end without shots has None."""
        lengths_m: list[float | None] = [None, None]
        for end, reels in self.extent.reels.items():
            lengths_m[end] = reels.launch.length_m
        return tuple(lengths_m)

    @property
    def has_a_guessed_reel(self) -> bool:
        for reels in self.extent.reels.values():
            if any(reel.length_m and not reel.is_known for reel in (reels.launch, reels.receive)):
                return True
        return False


class LaidOut(NamedTuple):
    """A cable's layout, the shots that fit it, and those that do not."""

    layout: Layout
    spans: list[Span]
    of_other_cables: list[Shot]


def lay_out(shots: Sequence[Shot], limits: Limits, plan: CablePlan) -> LaidOut:
    """Find a cable's layout, and lay each shot on it.

    Parameters
    ----------
    shots : sequence of Shot
        The latest usable shot of each fiber, end and wavelength.
    limits : Limits
        As the user gave them.
    plan : CablePlan
        What the job says of the reels and closures.
    """
    by_end = defaultdict(list)
    for shot in shots:
        by_end[shot.end].append(shot)
    extent = find_extent(by_end, limits, plan)

    # First lay each shot by its reels alone. The whole ones then show where the plainest closures are.
    first_tries = [lay_on_cable(shot, extent) for shot in shots]
    spans = confirmed_by_the_other_end([span for span in first_tries if span])
    whole_spans = [span for span in spans if span.is_whole]
    listed_m = _in_the_cable(listed_closures_m(whole_spans or spans), extent)

    # Then align each unusual shot by those closures.
    spans = []
    of_other_cables = []
    for shot, first_try in zip(shots, first_tries, strict=True):
        span = _aligned(shot, first_try, extent, listed_m)
        if span:
            spans.append(span)
        else:
            of_other_cables.append(shot)
    spans = scaled_by_closures(confirmed_by_the_other_end(spans), listed_m)

    found = find_closures(spans, limits)
    closures_m = _in_the_cable(found.closures_m, extent)
    median_pulse_shot = sorted(shots, key=lambda shot: shot.analysis.pulse_m)[len(shots) // 2]
    layout = Layout(
        extent=extent,
        closures=closures_of(closures_m, plan, extent.length_m, median_pulse_shot.analysis, limits),
        listed_m=listed_m,
        length_spread=_length_spread(spans),
        crushes_m=found.crushes_m,
        reel_splices_m=tuple(place_m for place_m in found.closures_m if place_m not in closures_m),
    )
    return LaidOut(layout, spans, of_other_cables)


def laid_again(spans: Sequence[Span], replacements: Mapping[Path, Shot], layout: Layout) -> dict[Span, Span]:
    """Lay one fiber on the cable again, after some of its shots were edited or replaced.

    Parameters
    ----------
    spans : sequence of Span
        The fiber's shots, as they were laid.
    replacements : dict
        The new shots, each by the file of the shot that it replaces.
    layout : Layout
        It does not change.

    Returns
    -------
    dict
        The new span for each old one.
    """
    new_spans = {}
    moved = set()
    for span in spans:
        shot = replacements.get(span.shot.path, span.shot)
        new_spans[span] = replace(span, shot=shot)
        if _landmarks(shot, span) == _landmarks(span.shot, span):
            continue
        first_try = lay_on_cable(shot, layout.extent)
        new_span = _aligned(shot, first_try, layout.extent, layout.listed_m)
        if new_span:
            new_spans[span] = new_span
            moved.add(span)

    confirmed = confirmed_by_the_other_end(list(new_spans.values()))
    for span, scaled_span in zip(spans, scaled_by_closures(confirmed, layout.listed_m), strict=True):
        if span in moved:
            new_spans[span] = scaled_span
    return new_spans


def _landmarks(shot: Shot, span: Span) -> list[object]:
    """Return what decides where a shot shows the cable: the end of its light, and its joints at the cable's ends."""
    landmarks: list[object] = [shot.light_end_m, shot.analysis.end_seen]
    for bound_m in (span.first_m, span.last_m):
        joint = shot.analysis.near(bound_m)
        if joint is None:
            landmarks.append("no joint")
        elif joint.is_dismissed:
            landmarks.append("dismissed")
        else:
            landmarks.append(joint.position_m)
    return landmarks


def _aligned(shot: Shot, first_try: Span | None, extent: Extent, listed_m: Sequence[float]) -> Span | None:
    """Keep the first try if it has the usual reels. Otherwise lay the shot again, with the help of the closures."""
    if first_try and first_try.has_usual_reels:
        return first_try
    return lay_on_cable(shot, extent, listed_m)


def _length_spread(spans: Sequence[Span]) -> float:
    """Return how much the whole fibers differ in length. With none, assume as much as ribbons can differ."""
    shares = [abs(span.length_m / span.cable_m - 1) for span in spans if span.is_whole]
    return max(shares, default=LENGTH_SPREAD)


def _in_the_cable(places_m: Sequence[float], extent: Extent) -> tuple[float, ...]:
    return tuple(place_m for place_m in places_m if 0 < place_m < extent.length_m)
