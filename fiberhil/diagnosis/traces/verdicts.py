"""Pass, fail, or unfit to judge."""

from collections.abc import Iterator
from typing import NamedTuple

from fiberhil.diagnosis.traces import evidence
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.change import CUT_BADNESS_DB, Change
from fiberhil.diagnosis.traces.limits import C_BAND_DB_PER_KM, Limits
from fiberhil.diagnosis.traces.measuring import Event
from fiberhil.diagnosis.traces.slopes import steep_sections
from fiberhil.diagnosis.traces.splitters import excuse_splitters

# Its position, how many dB it is over, and its wording.
Failure = tuple[float, float, str]
UNCHECKED_END = "With no expected length or reference"
DEAD_ZONE = "The OTDR's own reflection hides"


class Verdict(NamedTuple):
    """`verdict` is pass, fail or unfit. `reason` is the worst failure, or what keeps the trace from passing."""

    verdict: str
    failures: list[Failure]
    notes: list[str]
    reason: str = ""

    @property
    def worst_db(self) -> float:
        return max((excess_db for _, excess_db, _ in self.failures), default=0)


def judge(analysis: Analysis, limits: Limits, changes: list[Change] | None = None) -> Verdict:
    """`changes` is None where there is no reference. An end that is shown to be a break becomes a cut."""
    failures = [
        (change.position_m, change.badness_db, change.wording)
        for change in changes or []
        if change.fails(limits.change_db)
    ]
    if analysis.unfit:
        return _verdict(failures, [f"Unfit to judge: {analysis.unfit}", *analysis.doubts], analysis.notes)
    applied, end = limits.for_trace(analysis.trace), analysis.events[-1]
    excuse_splitters(analysis, limits.splitters)
    breaks = [*_light_past_the_end(analysis), *_length(analysis, applied)]
    failures += [*breaks, *_events(analysis, applied), *_sections(analysis, applied), *analysis.misfits]
    total_db = analysis.total_loss_db or 0
    if limits.total_loss_db is not None and total_db > limits.total_loss_db:
        wording = f"total loss {total_db:.2f} dB is over {limits.total_loss_db:g}"
        failures.append((end.position_m, total_db - limits.total_loss_db, wording))

    cut_at_m = [at_m for at_m, badness_db, _ in breaks if badness_db == CUT_BADNESS_DB]
    cut_at_m += [change.position_m for change in changes or [] if change.kind == "cut"]
    notes = list(analysis.notes)
    if analysis.end_seen and any(analysis.near(at_m) is end for at_m in cut_at_m):
        end.kind, end.probabilities = "cut", {"cut": 1.0}
    elif changes is None and not limits.expected_length_m:
        notes.append(f"{UNCHECKED_END}, a break at {end.position_m:.0f} m cannot be excluded")
    if analysis.events[0].clear_m > analysis.trace.spacing_m:
        notes.append(
            f"{DEAD_ZONE} the first {analysis.events[0].clear_m:.0f} m, which only a launch lead would show"
        )
    if analysis.trace.multimode_nm:
        notes.append("By its wavelength, the fiber is judged as multimode")
    doubts = [*analysis.doubts, *evidence.doubts(analysis, applied), *_unknown_wavelength(analysis, limits)]
    return _verdict(failures, doubts, notes)


def _verdict(failures: list[Failure], doubts: list[str], notes: list[str]) -> Verdict:
    if failures:
        return Verdict("fail", sorted(failures), doubts + notes, max(failures, key=lambda one: one[1])[2])
    return Verdict("unfit", [], doubts + notes, doubts[0]) if doubts else Verdict("pass", [], list(notes))


def _light_past_the_end(analysis: Analysis) -> Iterator[Failure]:
    """Behind a splitter, the reflections of branches may outlast their backscatter."""
    if analysis.dark_span_m is None or not analysis.end_seen or analysis.is_planned:
        return
    dark_m, last_m = analysis.dark_span_m
    if not any(event.excused for event in analysis.events if event.position_m <= dark_m):
        yield (
            dark_m,
            CUT_BADNESS_DB,
            f"a break at {dark_m:.0f} m: the backscatter ends, but light reaches {last_m:.0f} m",
        )


def _length(analysis: Analysis, limits: Limits) -> Iterator[Failure]:
    length_m, end_m = analysis.length_m or 0, analysis.events[-1].position_m
    leads_m = analysis.trace.launch_lead_m + analysis.receive_lead_m
    if length_m <= analysis.lead_slack_m(0, leads_m):
        yield (
            end_m,
            CUT_BADNESS_DB,
            "the fiber is no longer than its leads: it is broken, or they are given wrongly",
        )
    elif expected_m := limits.expected_length_m:
        slack_m = limits.slack_m(analysis, expected_m)
        wording = f"the light ends at {end_m:.0f} m, not at {expected_m + analysis.receive_lead_m:g}"
        if length_m > expected_m + slack_m:
            yield end_m, 1, wording
        elif analysis.end_seen and length_m < expected_m - slack_m:
            yield end_m, CUT_BADNESS_DB, wording


def _loss_limit_db(event: Event, limits: Limits) -> float:
    return limits.splice_db if event.reflectance_db is None else limits.connector_db


def _events(analysis: Analysis, limits: Limits) -> Iterator[Failure]:
    assert limits.reflectance_db is not None
    limit_db = 0.0
    for event in evidence.judged_events(analysis):
        where = f"{event.kind} at {event.position_m:.0f} m"
        # Of merged events, the last carries the loss of all, and so has the sum of their limits.
        limit_db = _loss_limit_db(event, limits) + (limit_db if "merged" in event.flags else 0)
        loss_db = event.loss_db if event.true_loss_db is None else event.true_loss_db
        if loss_db is not None:
            if loss_db > limit_db:
                wording = f"{where}: loss {loss_db:.2f} dB is over {limit_db:g}"
                if event.reflectance_db is None and "connector" in event.kind:
                    wording += ", the limit without a reflection"
                yield event.position_m, loss_db - limit_db, wording
            limit_db = 0.0
        if event.reflectance_db is not None and event.reflectance_db > limits.reflectance_db:
            wording = f"{where}: reflectance {event.reflectance_db:.1f} dB is over {limits.reflectance_db:g}"
            yield event.position_m, (event.reflectance_db - limits.reflectance_db) / 10, wording


def _sections(analysis: Analysis, limits: Limits) -> Iterator[Failure]:
    limit = limits.attenuation_db_per_km
    assert limit is not None
    for part, excess_db in steep_sections(analysis, limit, limits.splice_db):
        wording = f"{part.attenuation_db_per_km:.2f} dB/km is over {limit:g}"
        yield part.start_m, excess_db, f"{part.start_m:.0f} to {part.end_m:.0f} m: {wording}"


def _unknown_wavelength(analysis: Analysis, limits: Limits) -> Iterator[str]:
    if not analysis.trace.wavelength_nm and limits.attenuation_db_per_km is None:
        for part, _ in steep_sections(analysis, C_BAND_DB_PER_KM, limits.splice_db):
            yield f"{part.attenuation_db_per_km:.2f} dB/km would fail at 1550 nm; give --wavelength-nm"
            return
