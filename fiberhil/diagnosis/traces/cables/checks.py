"""Hand one fiber of a cable to the judge, and add the findings that only a cable has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces import evidence
from fiberhil.diagnosis.traces.cables.continuity import doubts_of_the_ends
from fiberhil.diagnosis.traces.cables.layout import Layout
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.cables.places import count_near
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.fibers.combining import BEND_EXCESS_DB
from fiberhil.diagnosis.traces.fibers.joints import Joint, MeasuredFiber, joints_of
from fiberhil.diagnosis.traces.judge import judge_fiber, judge_parts, loss_limit_db
from fiberhil.diagnosis.traces.measure.events import Event

# These doubts of a single trace are decided for the fiber as a whole, since its other direction may see more.
_SETTLED_BY_BOTH_ENDS = ("loss-unmeasured", "too-noisy", "blind-start", "fades", "runs-off")
# These are about light past a trace's end. They do not count if both directions show the whole fiber.
_OF_LIGHT_PAST_THE_END = ("break", "fiber-past-end")


class _GuessedReel(NamedTuple):
    """A stretch of a trace [m] that is taken for a reel, with its events."""

    start_m: float
    end_m: float
    events: list[Event]


def check_fiber(measurement: Measurement, layout: Layout, limits: Limits) -> list[Finding]:
    """Return the findings of one fiber at one wavelength, except for its breaks.

    Parameters
    ----------
    measurement : Measurement
        The fiber's joints and totals.
    layout : Layout
        The cable's reels and closures.
    limits : Limits
        Those at this wavelength.
    """
    spans = measurement.spans
    if not spans:
        return []
    fiber = MeasuredFiber(
        stretches=tuple(span.stretch for span in spans),
        joints=measurement.joints,
        total_loss_db=measurement.total_loss_db,
        length_m=_length_to_judge_m(measurement, layout, limits),
        is_pair_proven=measurement.pair.is_proven,
        span_m=measurement.length_m or 0.0,
        orl_db=measurement.orl_db,
        is_orl_clipped=measurement.is_orl_clipped,
        is_broken=any(span.ending == "broken" for span in spans),
    )
    is_whole_both_ways = sum(span.is_whole for span in spans) == 2
    trace_findings = {span: _findings_of_the_trace(span, limits, is_whole_both_ways) for span in spans}
    distrusts = [evidence.Distrust.of(span.stretch, trace_findings[span]) for span in spans]

    findings = list(doubts_of_the_ends(spans))
    findings += evidence.without_unsupported_failures(judge_fiber(fiber, limits), distrusts)
    for span in spans:
        findings += [_on_the_cable(finding, span) for finding in trace_findings[span]]
        findings += _faults_in_guessed_reels(span, layout, limits)
    findings += _losses_at_unlisted_closures(measurement.joints, layout, limits)
    if not fiber.is_broken:
        findings += _unmeasured_joints(measurement.joints, limits)
        findings += _unseen_stretches(spans, limits)
    return findings


def is_measured(joint: Joint, limits: Limits) -> bool:
    """Return whether a joint is measured well enough that a loss at its limit would stand out of the noise."""
    limit_db = max(loss_limit_db(joint, limits), limits.splice_db)
    return evidence.SURE_SIGMAS * joint.sigma_db <= limit_db


def bends_by_wavelength(
    measurements: Sequence[Measurement], layout: Layout, limits: Limits
) -> Iterator[Finding]:
    """Yield the bends at a fiber's closures. A splice loses the same at each wavelength, and a bend more at a long one.

    Parameters
    ----------
    measurements : sequence of Measurement
        The fiber at each wavelength, in rising order.
    layout : Layout
        It says where many fibers are bent.
    limits : Limits
        As the user gave them.
    """
    with_shots = [measurement for measurement in measurements if measurement.spans]
    if len(with_shots) < 2:
        return
    shortest = with_shots[0]
    longest = with_shots[-1]
    limit_db = limits.at(longest.wavelength_nm).mid_span_db
    for short, long in zip(shortest.joints, longest.joints, strict=True):
        if not long.closure or short.loss_db is None or long.loss_db is None:
            continue
        is_comparable = short.is_two_way == long.is_two_way and len(short.carried) == len(long.carried)
        growth_db = long.loss_db - short.loss_db
        noise_db = evidence.SURE_SIGMAS * max(short.sigma_db, long.sigma_db)
        if not is_comparable or growth_db <= max(BEND_EXCESS_DB, noise_db):
            continue
        if long.position_m in layout.crushes_m and growth_db > limit_db:
            yield Finding("crushed", long.position_m, growth_db, limit_db, excess_db=growth_db - limit_db)
        else:
            yield Finding("bend-at-closure", long.position_m, growth_db)


def _length_to_judge_m(measurement: Measurement, layout: Layout, limits: Limits) -> float | None:
    """Return the fiber's length, or None if it need not be compared with the expected length."""
    spans = measurement.spans
    expected_m = limits.expected_length_m
    if not expected_m or any(span.ending == "broken" for span in spans):
        return None
    # If the cable has the expected length, a whole fiber passes even though an outer ribbon is longer.
    slack_m = limits.slack_m(spans[0].shot.analysis, expected_m)
    is_cable_as_expected = abs(layout.length_m - expected_m) <= slack_m
    if is_cable_as_expected and any(span.is_whole for span in spans):
        return None
    return measurement.length_m


def _findings_of_the_trace(span: Span, limits: Limits, is_whole_both_ways: bool) -> list[Finding]:
    """Return the failures and doubts that one trace has by itself, within the cable. Places are on the trace."""
    analysis = span.shot.analysis
    all_findings = [
        *evidence.light_past_the_end(analysis),
        *analysis.findings,
        *evidence.doubts(analysis, limits),
    ]
    findings = []
    for finding in all_findings:
        if finding.effect == "note" or finding.code in _SETTLED_BY_BOTH_ENDS:
            continue
        if is_whole_both_ways and finding.code in _OF_LIGHT_PAST_THE_END:
            continue
        if _lies_in_the_cable(finding, span):
            findings.append(finding)
    return findings


def _lies_in_the_cable(finding: Finding, span: Span) -> bool:
    if finding.position_m is None:
        return True
    # The `end_m` of a break is where the last light shows, which is no stretch of fiber.
    if finding.end_m is None or finding.code == "break":
        return span.includes(finding.position_m)
    return span.stretch.overlaps(finding.position_m, finding.end_m)


def _on_the_cable(finding: Finding, span: Span) -> Finding:
    """Return a trace's finding with its places along the cable, and with the name of its file."""
    finding = finding._replace(origin=span.shot.name)
    if finding.position_m is None:
        return finding
    position_m = span.on_cable(finding.position_m)
    if finding.end_m is None:
        return finding._replace(position_m=position_m)
    end_m = span.on_cable(finding.end_m)
    if finding.code != "break":
        position_m, end_m = sorted([position_m, end_m])
    return finding._replace(position_m=position_m, end_m=end_m)


def _guessed_reels(span: Span, layout: Layout) -> Iterator[_GuessedReel]:
    reels = layout.extent.reels[span.shot.end]
    is_launch_known = reels.launch.is_known or span.shot.declared_launch_m
    if span.first_m > 0 and not is_launch_known:
        yield _GuessedReel(0.0, span.first_m, span.launch_events)
    is_receive_known = reels.receive.is_known or span.shot.declared_receive_m
    if span.receive_m and not is_receive_known:
        yield _GuessedReel(span.last_m, span.shot.light_end_m, span.receive_events)


def _faults_in_guessed_reels(span: Span, layout: Layout, limits: Limits) -> Iterator[Finding]:
    """Yield a doubt for each fault in a guessed reel, since that stretch may really be part of the cable."""
    for reel in _guessed_reels(span, layout):
        stretch = span.stretch._replace(first_m=reel.start_m, last_m=reel.end_m, file_name="")
        joints = [_joint_in_a_reel(joint, span, layout, reel.start_m) for joint in joints_of(reel.events)]
        for finding in judge_parts(MeasuredFiber((stretch,), tuple(joints)), limits):
            # A reel is wound tightly, and a short one is also tilted by its connector's tail.
            is_slight = finding.code == "attenuation" and finding.excess_db < limits.splice_db
            if finding.effect == "fail" and not is_slight:
                yield Finding("fault-in-reel", finding.position_m, origin=span.shot.name, inner=finding)


def _joint_in_a_reel(joint: Joint, span: Span, layout: Layout, reel_start_m: float) -> Joint:
    """Place a reel's joint on the cable. A step that other shots lack gets the limit of a bend, outside a peak's tail."""
    position_m = span.on_cable(joint.position_m)
    dead_zone_m = evidence.DEAD_ZONE_PULSES * span.shot.analysis.pulse_m
    is_in_a_tail = joint.position_m - reel_start_m < dead_zone_m
    is_shared = count_near([position_m], layout.reel_splices_m, span.tolerance_m)
    kind = joint.kind if is_in_a_tail or is_shared else "mid-span"
    return replace(joint, kind=kind, position_m=position_m)


def _losses_at_unlisted_closures(
    joints: Sequence[Joint], layout: Layout, limits: Limits
) -> Iterator[Finding]:
    """Yield a doubt for each loss that passes only by the guess that the job has left out a closure."""
    for joint in joints:
        if not joint.closure or not layout.closures[joint.closure - 1].is_in_doubt:
            continue
        would_fail_as_a_bend = limits.mid_span_db < (joint.loss_db or 0.0) <= limits.splice_db
        if would_fail_as_a_bend and joint.is_splice and not joint.stated_kind:
            yield Finding("closure-unlisted", joint.position_m, joint.loss_db, limits.mid_span_db)


def _unmeasured_joints(joints: Sequence[Joint], limits: Limits) -> Iterator[Finding]:
    for joint in joints:
        if joint.carried:
            yield Finding("joints-merged", joint.position_m, subject=joint.name)
        if joint.is_carried or is_measured(joint, limits):
            continue
        is_only_at_another_wavelength = joint.kind == "mid-span" and not joint.is_listed
        if joint.kind == "connector":
            yield Finding("end-dead-zone", joint.position_m)
        elif not is_only_at_another_wavelength:
            yield Finding("closure-unmeasured", joint.position_m)


def _unseen_stretches(spans: Sequence[Span], limits: Limits) -> Iterator[Finding]:
    """Yield a doubt if no shot reaches the far end, or if noise or a dead zone hides a stretch from every shot."""
    if all(span.ending == "unseen" for span in spans):
        for span in spans:
            findings = span.shot.analysis.findings
            why = next(finding for finding in findings if finding.code in ("fades", "runs-off"))
            yield _on_the_cable(why, span)
        return

    first = spans[0]
    quiet_m = {span: _quiet_length_m(span, limits) for span in spans}
    allowance_m = min(evidence.noisy_allowance_m(span.shot.analysis) for span in spans)
    if sum(quiet_m.values()) < first.cable_m - allowance_m:
        position_m = first.on_cable(first.first_m + quiet_m[first])
        yield Finding("too-noisy", position_m, limit=limits.splice_db, origin=first.shot.name)

    for span in spans:
        others_quiet_m = [quiet_m[other] for other in spans if other is not span]
        if any(length_m > span.cable_m - allowance_m for length_m in others_quiet_m):
            continue  # the other direction sees this shot's dead zone
        for finding in evidence.blind_start(span.shot.analysis):
            blind_until_m = finding.value
            assert blind_until_m is not None
            if blind_until_m > span.first_m:
                yield _on_the_cable(finding, span)


def _quiet_length_m(span: Span, limits: Limits) -> float:
    """Return how much of the cable a shot shows clearly enough to find a bad splice."""
    quiet_until_m = evidence.quiet_until_m(span.shot.analysis, limits.splice_db)
    return max(quiet_until_m - span.first_m, 0.0) * abs(span.scale)
