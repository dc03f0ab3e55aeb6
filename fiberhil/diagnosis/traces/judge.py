"""Apply the limits to a fiber. The same code judges a single trace, a pair of traces, and each fiber of a cable."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fiberhil.diagnosis.findings import Finding, verdict_of
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces import evidence
from fiberhil.diagnosis.traces.compare.change import CUT_BADNESS_DB, REFLECTANCE_DB_PER_LOSS_DB, Change
from fiberhil.diagnosis.traces.fibers.alignment import LARGEST_DIFFERENCE_DB
from fiberhil.diagnosis.traces.fibers.joints import Joint, MeasuredFiber, Stretch, joints_of, mean_splice_db
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.slopes import steep_sections
from fiberhil.diagnosis.traces.measure.splitters import with_splitters_excused

# These findings mean that the light ends at a break.
_BREAK_CODES = ("break", "only-leads", "too-short")

# A value is rounded as the tables show it, so that one which is shown as equal to its limit passes.
LOSS_DECIMALS = 3
TOTAL_DECIMALS = 2
REFLECTION_DECIMALS = 1

# A mismatch in backscatter raises a joint's reading in one direction, and lowers it as much in the other. Readings that
# differ by more than a mismatch explains are not of the same joint in the same state, so their mean proves nothing.
# A reading below minus this is a plain gain, which shows a mismatch. Like fibers seldom give so much.
PLAIN_GAIN_DB = 0.15
# With no such gain, a connector's readings may differ by this much. More means that it was dirty in one shot.
CONNECTOR_DIFFERENCE_DB = 0.6
# Those of a splice in an unproven pair may differ by this much. More could be two different fibers' splices.
UNPROVEN_DIFFERENCE_DB = 0.3


class JudgedTrace(NamedTuple):
    """A trace and its findings. Judging may rename events in `analysis`: a step to "splitter", or the end to "cut"."""

    analysis: Analysis
    findings: tuple[Finding, ...]

    @property
    def verdict(self) -> str:
        return verdict_of(self.findings)


def judge_fiber(fiber: MeasuredFiber, limits: Limits) -> list[Finding]:
    """Return the limits that a fiber breaks, and the joints whose two directions cannot be averaged.

    Parameters
    ----------
    fiber : MeasuredFiber
        Its joints, sections and totals at one wavelength.
    limits : Limits
        As the user gave them.
    """
    limits = limits.for_trace(fiber.stretches[0].analysis.trace)
    findings = list(_judge_length(fiber, limits))
    findings += judge_parts(fiber, limits)
    findings += _judge_total_loss(fiber, limits)
    findings += _judge_mean_splice(fiber, limits)
    findings += _judge_return_loss(fiber, limits)
    return findings


def judge_parts(fiber: MeasuredFiber, limits: Limits) -> list[Finding]:
    """Judge a fiber's joints and sections as `judge_fiber` does, but not its length or its totals."""
    limits = limits.for_trace(fiber.stretches[0].analysis.trace)
    findings: list[Finding] = []
    for joint in fiber.joints:
        findings += _judge_loss(joint, limits, fiber.is_pair_proven)
        findings += _judge_reflectance(joint, limits)
    for stretch in fiber.stretches:
        findings += _judge_attenuation(stretch, limits)
    return findings


def judge(analysis: Analysis, limits: Limits, changes: Sequence[Change] | None = None) -> JudgedTrace:
    """Judge one trace.

    Parameters
    ----------
    analysis : Analysis
        What the trace shows, with any two-way losses that its other direction has added.
    limits : Limits
        As the user gave them.
    changes : sequence of Change, optional
        What has changed since the reference. It is None if there is no reference.
    """
    findings = list(_judge_changes(changes or [], limits))
    if analysis.unfit:
        return JudgedTrace(analysis, (*findings, *analysis.findings))

    analysis = with_splitters_excused(analysis, limits.splitters)
    *earlier_events, end = analysis.events
    if analysis.has_only_leads:
        findings.append(Finding("only-leads", end.position_m, excess_db=CUT_BADNESS_DB))
    findings += evidence.light_past_the_end(analysis)
    findings += judge_fiber(_fiber_of(analysis, limits), limits)
    findings += analysis.findings
    findings += evidence.doubts(analysis, limits)
    distrust = evidence.Distrust.of(Stretch(analysis), findings)
    findings = evidence.without_unsupported_failures(findings, [distrust])

    if _ends_in_a_cut(analysis, findings):
        analysis = analysis.with_events([*earlier_events, end.known_as("cut")])
    elif changes is None and not limits.expected_length_m:
        findings.append(Finding("length-unchecked", end.position_m))
    findings += evidence.notes(analysis)
    return JudgedTrace(analysis, tuple(findings))


def loss_limit_db(joint: Joint, limits: Limits) -> float:
    """Return the most [dB] that a joint may lose.

    Parameters
    ----------
    joint : Joint
        If it carries the losses of other joints, their limits are added to its own.
    limits : Limits
        Those at the fiber's wavelength.
    """
    if joint.is_connector:
        own_db = limits.connector_db
    elif joint.is_bend:
        own_db = limits.mid_span_db
    else:
        own_db = limits.splice_db
    return own_db + sum(loss_limit_db(other, limits) for other in joint.carried)


def budget_db(joints: Sequence[Joint], span_m: float, limits: Limits) -> float | None:
    """Return the most [dB] that a fiber may lose in all, or None if the limits give no budget.

    Parameters
    ----------
    joints : sequence of Joint
        Each splice and connector adds to the budget. A bend does not.
    span_m : float
        [m] The fiber's length.
    limits : Limits
        Those for its trace, from `Limits.for_trace`.
    """
    budget = limits.budget
    if budget is None:
        return None
    total_db = budget.db_per_km * span_m / 1e3
    for joint in joints:
        # If a connector at a cable's end could not be measured, the total lacks its loss, and so must the budget.
        is_unmeasured_end = joint.kind == "connector" and not (joint.measured or joint.is_carried)
        if joint.is_splice:
            total_db += budget.splice_db
        elif joint.is_connector and not is_unmeasured_end:
            total_db += budget.connector_db
    return round(total_db, TOTAL_DECIMALS)


def _fiber_of(analysis: Analysis, limits: Limits) -> MeasuredFiber:
    """Bring a single trace into the form in which fibers are judged."""
    # The return loss takes a pass over all the samples, so it is measured only if it has a limit.
    needs_orl = limits.at(analysis.trace.wavelength_nm).return_loss_db
    return MeasuredFiber(
        stretches=(Stretch(analysis),),
        joints=joints_of(evidence.judged_events(analysis, with_splitters=True)),
        total_loss_db=analysis.total_loss_db,
        length_m=None if analysis.has_only_leads else analysis.link_end_m,
        is_end_seen=analysis.end_seen,
        receive_lead_m=analysis.receive_lead_m,
        is_pair_proven=not any(finding.code == "pair-unproven" for finding in analysis.findings),
        span_m=analysis.link_end_m,
        orl_db=analysis.orl_db if needs_orl else None,
        is_orl_clipped=analysis.is_orl_clipped,
    )


def _is_over(value: float, limit: float, decimals: int) -> bool:
    return value > limit and round(value, decimals) > limit


def _judge_loss(joint: Joint, limits: Limits, is_pair_proven: bool) -> Iterator[Finding]:
    loss_db = joint.loss_db
    if loss_db is None or joint.stated_kind == "splitter":
        return
    limit_db = loss_limit_db(joint, limits)
    worst = max(joint.measured)
    best = min(joint.measured)
    directions_disagree = worst.loss_db > limit_db and _directions_disagree(joint, limits, is_pair_proven)
    # A connector is mated anew for each shot. One clean reading shows that it is sound, however dirty the other was.
    was_dirty_once = directions_disagree and joint.is_connector and best.loss_db <= limit_db

    if _is_over(loss_db, limit_db, LOSS_DECIMALS) and _is_significant(joint, limits) and not was_dirty_once:
        code = _loss_code(joint)
        yield Finding(code, joint.position_m, loss_db, limit_db, joint.name, excess_db=loss_db - limit_db)
        return
    if limits.one_way_db is not None and _is_over(worst.loss_db, limits.one_way_db, LOSS_DECIMALS):
        excess_db = worst.loss_db - limits.one_way_db
        yield Finding(
            "one-way-loss",
            joint.position_m,
            worst.loss_db,
            limits.one_way_db,
            joint.name,
            excess_db=excess_db,
        )
    if directions_disagree:
        yield Finding("directions-disagree", joint.position_m, worst.loss_db, best.loss_db, worst.origin)
    elif _is_over(worst.loss_db, limit_db, LOSS_DECIMALS) and loss_db <= limit_db and not joint.is_bend:
        yield Finding("passes-two-way", joint.position_m, worst.loss_db, limit_db, worst.origin)


def _is_significant(joint: Joint, limits: Limits) -> bool:
    """Return whether a loss can be told from noise. Only a cable's unlisted or small losses need this test."""
    assert joint.loss_db is not None
    if joint.is_listed and joint.loss_db > limits.splice_db:
        return True
    return joint.kind == "event" or joint.loss_db > evidence.SURE_SIGMAS * joint.sigma_db


def _loss_code(joint: Joint) -> str:
    if joint.is_connector:
        return "loss"
    if joint.is_bend:
        return "bend"
    if joint.name.endswith("connector") and not (joint.stated_kind or joint.closure):
        return "loss-without-reflection"
    return "loss"


def _directions_disagree(joint: Joint, limits: Limits, is_pair_proven: bool) -> bool:
    """Return whether a joint's two readings differ by more than a mismatch between its fibers can explain."""
    highest_db = max(joint.measured).loss_db
    lowest_db = min(joint.measured).loss_db
    if limits.one_way_db is not None and highest_db <= limits.one_way_db:
        return False  # the user allows it
    difference_db = highest_db - lowest_db
    if difference_db > LARGEST_DIFFERENCE_DB:
        return True
    if lowest_db < -PLAIN_GAIN_DB:
        return False
    if joint.is_connector:
        return difference_db > CONNECTOR_DIFFERENCE_DB
    return not is_pair_proven and difference_db > UNPROVEN_DIFFERENCE_DB


def _judge_reflectance(joint: Joint, limits: Limits) -> Iterator[Finding]:
    limit_db = limits.reflectance_db
    assert limit_db is not None
    # A reading over 0 dB is impossible. `evidence` reports that as a doubt, so it is no failure here.
    if joint.reflectance_db is None or joint.reflectance_db > 0:
        return
    if _is_over(joint.reflectance_db, limit_db, REFLECTION_DECIMALS):
        excess_db = (joint.reflectance_db - limit_db) / REFLECTANCE_DB_PER_LOSS_DB
        yield Finding(
            "reflectance", joint.position_m, joint.reflectance_db, limit_db, joint.name, excess_db=excess_db
        )


def _judge_attenuation(stretch: Stretch, limits: Limits) -> Iterator[Finding]:
    limit_db_per_km = limits.attenuation_db_per_km
    assert limit_db_per_km is not None
    for section, excess_db in steep_sections(stretch.analysis, limit_db_per_km, limits.splice_db):
        if not stretch.overlaps(section.start_m, section.end_m):
            continue
        start_m, end_m = sorted([stretch.on_fiber(section.start_m), stretch.on_fiber(section.end_m)])
        yield Finding(
            "attenuation",
            start_m,
            section.attenuation_db_per_km,
            limit_db_per_km,
            end_m=end_m,
            excess_db=excess_db,
            origin=stretch.file_name,
        )


def _place_of_a_total(fiber: MeasuredFiber) -> float | None:
    """Return where to report a total: at the end of a single trace, and nowhere for a cable's fiber."""
    stretch = fiber.stretches[0]
    return None if stretch.file_name else stretch.on_fiber(stretch.analysis.events[-1].position_m)


def _judge_total_loss(fiber: MeasuredFiber, limits: Limits) -> Iterator[Finding]:
    total_db = fiber.total_loss_db
    limits_db = {
        "total-loss": limits.total_loss_db,
        "over-budget": budget_db(fiber.joints, fiber.span_m, limits),
    }
    for code, limit_db in limits_db.items():
        if limit_db is None:
            continue
        if total_db is None and not fiber.is_broken:
            yield Finding("total-unmeasured", subject="total loss")
        elif total_db is not None and _is_over(total_db, limit_db, TOTAL_DECIMALS):
            yield Finding(code, _place_of_a_total(fiber), total_db, limit_db, excess_db=total_db - limit_db)


def _judge_mean_splice(fiber: MeasuredFiber, limits: Limits) -> Iterator[Finding]:
    limit_db = limits.mean_splice_db
    if limit_db is None:
        return
    mean_db = mean_splice_db(fiber.joints)
    if mean_db is not None and _is_over(mean_db, limit_db, LOSS_DECIMALS):
        position_m = _place_of_a_total(fiber)
        yield Finding("mean-splice-loss", position_m, mean_db, limit_db, excess_db=mean_db - limit_db)


def _judge_return_loss(fiber: MeasuredFiber, limits: Limits) -> Iterator[Finding]:
    least_db = limits.return_loss_db
    if not least_db or fiber.is_broken:
        return
    if fiber.orl_db is None:
        yield Finding("total-unmeasured", subject="return loss")
    elif _is_over(-fiber.orl_db, -least_db, REFLECTION_DECIMALS):
        excess_db = (least_db - fiber.orl_db) / REFLECTANCE_DB_PER_LOSS_DB
        yield Finding(
            "low-return-loss", _place_of_a_total(fiber), fiber.orl_db, least_db, excess_db=excess_db
        )
    elif fiber.is_orl_clipped:
        yield Finding("return-loss-clipped", None, fiber.orl_db, least_db)


def _judge_length(fiber: MeasuredFiber, limits: Limits) -> Iterator[Finding]:
    expected_m = limits.expected_length_m
    if fiber.length_m is None or not expected_m:
        return
    slack_m = limits.slack_m(fiber.stretches[0].analysis, expected_m)
    end_m = fiber.length_m + fiber.receive_lead_m
    expected_end_m = expected_m + fiber.receive_lead_m
    if fiber.length_m > expected_m + slack_m:
        yield Finding("too-long", end_m, end_m, expected_end_m, excess_db=1)
    elif fiber.is_end_seen and fiber.length_m < expected_m - slack_m:
        yield Finding("too-short", end_m, end_m, expected_end_m, excess_db=CUT_BADNESS_DB)


def _judge_changes(changes: Sequence[Change], limits: Limits) -> Iterator[Finding]:
    for change in changes:
        if change.fails(limits.change_db):
            yield Finding(
                "change",
                change.position_m,
                change.loss_change_db,
                limits.change_db,
                excess_db=change.badness_db,
                change=change,
            )


def _ends_in_a_cut(analysis: Analysis, findings: Sequence[Finding]) -> bool:
    """Return whether a finding shows that the trace's end is a break."""
    if not analysis.end_seen:
        return False
    for finding in findings:
        is_new_cut = finding.change is not None and finding.change.kind == "cut"
        if finding.position_m is None or not (is_new_cut or finding.code in _BREAK_CODES):
            continue
        if analysis.near(finding.position_m) is analysis.events[-1]:
            return True
    return False
