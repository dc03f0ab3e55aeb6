"""Pass or fail, by limits that the user can edit."""

from typing import Annotated, NamedTuple

from fiberhil.core.config import Config, FormatVersion, within
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.change import CUT_BADNESS_DB, Change

Loss = Annotated[float, within(0, 100)]
_SHORTEST_JUDGED_M = 200.0
_ENDS = ("end", "cut", "branch-end")
# A large step is excused as a splitter only if the model is this sure, or the user says that there is one.
_SURE_SPLITTER = 0.8


class Limits(Config):
    format_version: FormatVersion = 1
    splice_db: Loss = 0.5
    connector_db: Loss = 1.0
    reflectance_db: Annotated[float, within(-90, 0)] = -40.0
    attenuation_db_per_km: Annotated[float, within(0, 20)] = 0.4
    change_db: Loss = 0.0  # added loss against a reference; 0 fails any that is found
    expected_length_m: Annotated[float, within(1, 1e6)] | None = None
    length_tolerance_percent: Annotated[float, within(0, 50)] = 1.0
    total_loss_db: Loss | None = None
    splitters: bool | None = None  # whether the link has any; left out, the trace decides

    def slack_m(self, analysis: Analysis, distance_m: float) -> float:
        """Return how far from an expected distance something may be found."""
        return analysis.tolerance_m(distance_m) + abs(distance_m) * self.length_tolerance_percent / 100


class Verdict(NamedTuple):
    """`verdict` is pass, fail or unfit. Each failure is its position, how many dB it is over, and its wording."""

    verdict: str
    failures: list[tuple[float, float, str]]
    notes: list[str]

    @property
    def badness(self) -> tuple[int, float]:
        return ("pass", "unfit", "fail").index(self.verdict), max(
            (excess for _, excess, _ in self.failures), default=0
        )


def judge(analysis: Analysis, limits: Limits, changes: list[Change] | None = None) -> Verdict:
    """`changes` is None where there is no reference. An end short of the expected length becomes a cut."""
    notes = list(analysis.notes)
    failures = [
        (change.position_m, change.badness_db, change.wording)
        for change in changes or []
        if change.fails(limits.change_db)
    ]
    if analysis.unfit:
        return Verdict(
            "fail" if failures else "unfit", failures, [f"Unfit to judge: {analysis.unfit}", *notes]
        )
    failures += _events(analysis, limits) + _sections(analysis, limits) + analysis.misfits
    length_m, total_db, end = analysis.length_m or 0, analysis.total_loss_db or 0, analysis.events[-1]
    if limits.total_loss_db is not None and total_db > limits.total_loss_db:
        failures.append(
            (
                length_m,
                total_db - limits.total_loss_db,
                f"total loss {total_db:.2f} dB is over {limits.total_loss_db:g}",
            )
        )
    broken = any(change.kind == "cut" and analysis.near(change.position_m) is end for change in changes or [])
    if length_m <= 0:
        broken = analysis.end_seen
        failures.append(
            (
                end.position_m,
                CUT_BADNESS_DB,
                "the fiber is no longer than its leads: it is broken, or they are given wrongly",
            )
        )
    elif expected_m := limits.expected_length_m:
        slack_m = limits.slack_m(analysis, expected_m)
        broken |= analysis.end_seen and length_m < expected_m - slack_m
        if length_m > expected_m + slack_m or (analysis.end_seen and length_m < expected_m - slack_m):
            failures.append(
                (
                    end.position_m,
                    CUT_BADNESS_DB if broken else 1,
                    f"the light ends at {end.position_m:.0f} m, not at {expected_m + analysis.receive_lead_m:g}",
                )
            )
    elif changes is None:
        notes.append(
            f"With no expected length or reference, a break at {end.position_m:.0f} m cannot be excluded"
        )
    if broken:
        end.kind, end.probabilities = "cut", {"cut": 1.0}
    reached = analysis.end_seen or (expected_m and length_m >= expected_m)
    return Verdict("fail" if failures else "pass" if reached else "unfit", sorted(failures), notes)


def _events(analysis: Analysis, limits: Limits) -> list[tuple[float, float, str]]:
    failures, split = [], False
    for place, event in enumerate(analysis.events):
        if "lead" in event.flags or event.kind == "ghost" or event is analysis.events[-1]:
            continue
        sure = (
            limits.splitters
            if limits.splitters is not None
            else event.probabilities.get("splitter", 0) >= _SURE_SPLITTER
        )
        splitter = event.kind == "splitter" and sure
        split |= splitter
        if split and event.kind in _ENDS:
            continue
        loss_db = (event.loss_db if event.true_loss_db is None else event.true_loss_db) or 0
        limit_db = limits.splice_db if event.reflectance_db is None else limits.connector_db
        if "merged" in event.flags and "merged" in analysis.events[place - 1].flags:
            limit_db += limits.connector_db  # this is the loss of two
        where = f"{event.kind} at {event.position_m:.0f} m"
        sort = ", the limit without a reflection" * (
            event.reflectance_db is None and "connector" in event.kind
        )
        if loss_db > limit_db and not splitter:
            failures.append(
                (
                    event.position_m,
                    loss_db - limit_db,
                    f"{where}: loss {loss_db:.2f} dB is over {limit_db:g}{sort}",
                )
            )
        if event.reflectance_db is not None and event.reflectance_db > limits.reflectance_db:
            wording = f"{where}: reflectance {event.reflectance_db:.1f} dB is over {limits.reflectance_db:g}"
            failures.append((event.position_m, (event.reflectance_db - limits.reflectance_db) / 10, wording))
    return failures


def _sections(analysis: Analysis, limits: Limits) -> list[tuple[float, float, str]]:
    """A section fails only if its slope is over the limit by more than its doubt."""
    limit = limits.attenuation_db_per_km
    return [
        (
            part.start_m,
            (part.attenuation_db_per_km - limit) * (part.end_m - part.start_m) / 1e3,
            f"{part.start_m:.0f} to {part.end_m:.0f} m: {part.attenuation_db_per_km:.2f} dB/km is over {limit:g}",
        )
        for part in analysis.sections
        if part.end_m > 0
        and part.end_m - part.start_m > _SHORTEST_JUDGED_M
        and part.attenuation_db_per_km - 3 * part.sigma_db_per_km > limit
    ]
