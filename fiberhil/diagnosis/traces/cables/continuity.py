"""Whether the shots of one fiber show that it is whole, from one end of the cable to the other."""

import math
from collections.abc import Iterator, Sequence

from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.extent import Reels
from fiberhil.diagnosis.traces.cables.layout import Layout
from fiberhil.diagnosis.traces.cables.shots import END_NAMES, end_name
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.measure.analysis import LEAD_ERROR


def broken_spans(spans: Sequence[Span]) -> list[Span]:
    """Return those of a fiber's shots, at one wavelength, that show it to be broken."""
    return [span for span in spans if span.ending == "broken" and not _was_unplugged(span, spans)]


def doubts_of_the_ends(spans: Sequence[Span]) -> Iterator[Finding]:
    """Yield a doubt for each of a fiber's shots whose light ends early, but that proves no break."""
    for span in spans:
        position_m = min(max(span.on_cable(span.shot.light_end_m), 0.0), span.cable_m)
        if span.ending == "broken" and _was_unplugged(span, spans):
            why = f"No light enters the cable in {span.shot.name}, although the fiber is whole from its other end"
            yield Finding("unusable-shot", position_m, subject=why)
        elif span.ending == "short":
            shortfall_m = span.cable_m - span.length_m
            yield Finding("maybe-broken", position_m, shortfall_m, subject=end_name(span.shot.end))


def doubts_of_one_direction(span: Span, layout: Layout, limits: Limits) -> Iterator[Finding]:
    """Yield a doubt unless something confirms that the light ends at the cable's end, and not at a cut.

    With no shot from the other end, only the expected length or a receive reel can confirm that.
    """
    if not span.is_whole:
        return
    reels = layout.extent.reels[span.shot.end]
    far_end_m = span.on_cable(span.last_m)
    if reels.receive.length_m and not span.receive_m:
        yield Finding("no-receive-connector", far_end_m, origin=span.shot.name)
    elif limits.expected_length_m:
        yield from _doubts_of_the_launch_reel(span, reels)
    elif not _receive_reel_confirms_the_end(span, reels):
        yield Finding("length-unconfirmed", far_end_m, span.length_m)


def _was_unplugged(span: Span, spans: Sequence[Span]) -> bool:
    """Return whether no light enters the cable, although the other direction reaches its receive reel."""
    is_dark = span.shot.light_end_m <= span.first_m + span.tolerance_m
    return is_dark and any(other.ending == "reel" for other in spans)


def _doubts_of_the_launch_reel(span: Span, reels: Reels) -> Iterator[Finding]:
    """Yield a doubt if a fiber has the expected length only because a likely launch reel is counted as cable."""
    extra_m = reels.ignored_launch_m - span.first_m
    if reels.ignored_launch_m and extra_m > span.tolerance_m:
        job_key = f"reel_{END_NAMES[span.shot.end].lower()}_m"
        yield Finding("launch-reel-guessed", span.on_cable(reels.ignored_launch_m), extra_m, subject=job_key)


def _receive_reel_confirms_the_end(span: Span, reels: Reels) -> bool:
    if not (span.receive_m and reels.is_receive_reel_sure):
        return False
    if span.first_m == 0 and not reels.receive.is_known:
        return False
    # A receive reel that is shorter than the other shots' may be a last stretch of cable, and broken.
    # That does not hold if the launch reel differs too, since the crew has then changed both.
    is_short = span.receive_m < (1 - LEAD_ERROR) * reels.receive.length_m - span.tolerance_m
    has_usual_launch = math.isclose(span.first_m, reels.launch.length_m, abs_tol=span.tolerance_m)
    return not (is_short and has_usual_launch)
