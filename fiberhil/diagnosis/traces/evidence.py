"""A pass needs evidence. These checks withhold it where something was not measured, or cannot be true."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.limits import C_BAND_DB_PER_KM, Limits
from fiberhil.diagnosis.traces.compare.change import CUT_BADNESS_DB
from fiberhil.diagnosis.traces.fibers.joints import Stretch
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.echoes import echo_distance_m
from fiberhil.diagnosis.traces.measure.events import Event, Section
from fiberhil.diagnosis.traces.measure.misfit import Misfit, misfits
from fiberhil.diagnosis.traces.measure.slopes import steep_sections

# No two kinds of fiber differ so much in backscatter that their joint shows a larger gain.
_LARGEST_GAIN_DB = 2.5
# A section cannot rise by more than this. An overlooked gainer would be smaller.
_LARGEST_RISE_DB = 0.1
# Noise alone seldom tilts a section by more than this many standard errors.
_RISE_SIGMAS = 3
# On a short link a gainer can outweigh the loss, but not by more than this.
_LEAST_TOTAL_DB = -0.5
# The attenuation of the best fiber ever made.
_LOWEST_DB_PER_KM = 0.14
# A section may lose this much less than that fiber would, because of overlooked gainers.
_LARGEST_SHORTFALL_DB = 0.3
# Every trace begins with a dead zone. In most real files it is shorter than this many pulses.
DEAD_ZONE_PULSES = 10
# In the other real files it is up to 300 m long, so a dead zone of this length is normal too.
DEAD_ZONE_M = 400.0
# A step is sure to be found if it stands this many standard errors out of the noise.
SURE_SIGMAS = 4.0
# Noise of this many times the allowed level could hide a fault that is well over its limit.
_PLAINLY_NOISY = 1.5
# The network averages the noise over this many pulses on each side of a step.
_AVERAGED_PULSES = 25


def judged_events(analysis: Analysis, with_splitters: bool = False) -> list[Event]:
    """Return the events that limits apply to. `with_splitters` adds the splitters, whose reflectance has a limit."""
    judged = []
    for event in analysis.events[1:-1]:
        if "lead" in event.flags or event.is_dismissed or is_ghost(analysis, event):
            continue
        if not event.excused or (with_splitters and event.kind == "splitter"):
            judged.append(event)
    return judged


def is_ghost(analysis: Analysis, event: Event) -> bool:
    """Return whether the network takes an event for a ghost, and an earlier peak's echo really falls there."""
    if event.kind != "ghost":
        return False
    return echo_distance_m(event, analysis.events) <= analysis.tolerance_m(event.position_m)


def light_past_the_end(analysis: Analysis) -> Iterator[Finding]:
    """Yield a break if reflections show past the last backscatter, unless they are of branches behind a splitter."""
    if analysis.dark_span_m is None or not analysis.end_seen or analysis.is_planned:
        return
    dark_from_m, last_light_m = analysis.dark_span_m
    if not any(event.excused for event in analysis.events if event.position_m <= dark_from_m):
        yield Finding("break", dark_from_m, end_m=last_light_m, excess_db=CUT_BADNESS_DB)


def notes(analysis: Analysis) -> Iterator[Finding]:
    """Yield the notes that any trace may have: on its front dead zone, and on multimode fiber."""
    front = analysis.events[0]
    if front.clear_m > analysis.trace.spacing_m:
        yield Finding("front-dead-zone", front.position_m, front.clear_m)
    if analysis.trace.multimode_nm:
        yield Finding("multimode")


def doubts(analysis: Analysis, limits: Limits) -> list[Finding]:
    """Return what keeps a trace from passing, even if it breaks no limit.

    Parameters
    ----------
    analysis : Analysis
        A trace that is not unfit.
    limits : Limits
        As the user gave them.
    """
    applied_limits = limits.for_trace(analysis.trace)
    return [
        *_impossible_readings(analysis),
        *_sections_not_followed(analysis),
        *_unmeasured_losses(analysis),
        *_clipped_peaks(analysis, applied_limits),
        *blind_start(analysis),
        *_too_noisy(analysis, applied_limits),
        *_unknown_wavelength(analysis, limits),
    ]


def quiet_until_m(analysis: Analysis, step_db: float) -> float:
    """Return the position [m] up to which noise could not hide a step of this size [dB]."""
    backscatter = analysis.fiber
    averaged_cells = _AVERAGED_PULSES * backscatter.cells.pulse_cells
    hidden_db = SURE_SIGMAS * backscatter.step_sigma_db(averaged_cells)  # for each cell of plain fiber
    last_quiet = int(np.flatnonzero(hidden_db <= step_db).max(initial=0))
    # The estimate of the noise fluctuates. One quiet cell must not vouch for plainly noisy cells before it.
    plainly_noisy = int(np.count_nonzero(hidden_db > _PLAINLY_NOISY * step_db))
    last_quiet = min(last_quiet, len(hidden_db) - 1 - plainly_noisy)
    return backscatter.cells.position_m(backscatter.plain_cells[max(last_quiet, 0)])


def noisy_allowance_m(analysis: Analysis) -> float:
    """Return the length [m] up to which a noisy stretch does not matter, because it is averaged with quiet fiber."""
    cells = analysis.fiber.cells
    return 2 * _AVERAGED_PULSES * cells.pulse_cells * cells.size_m


def _impossible_readings(analysis: Analysis) -> Iterator[Finding]:
    for event in analysis.events:
        if event.reflectance_db is not None and event.reflectance_db > 0:
            yield Finding("impossible-reflectance", event.position_m, event.reflectance_db, 0.0)
        if event.loss_db is not None and event.loss_db < -_LARGEST_GAIN_DB:
            yield Finding("impossible-gain", event.position_m, -event.loss_db, _LARGEST_GAIN_DB)
    for section in analysis.sections:
        yield from _impossible_slope(section)
    total_db = analysis.total_loss_db
    if total_db is not None and total_db < _LEAST_TOTAL_DB:
        yield Finding("impossible-total", None, total_db, _LEAST_TOTAL_DB)


def _impossible_slope(section: Section) -> Iterator[Finding]:
    """Yield a doubt if a section surely rises, or surely loses less than any fiber does."""
    db_per_km = section.attenuation_db_per_km
    at_most_db_per_km = db_per_km + _RISE_SIGMAS * section.sigma_db_per_km
    rise_db = -at_most_db_per_km * section.length_m / 1e3
    shortfall_db = (_LOWEST_DB_PER_KM - at_most_db_per_km) * section.length_m / 1e3
    if rise_db > _LARGEST_RISE_DB:
        yield Finding("impossible-slope", section.start_m, rise_db, _LARGEST_RISE_DB, end_m=section.end_m)
    elif shortfall_db > _LARGEST_SHORTFALL_DB:
        yield Finding(
            "impossible-attenuation", section.start_m, db_per_km, _LOWEST_DB_PER_KM, end_m=section.end_m
        )


def _first_splitter_or_end_m(analysis: Analysis) -> float:
    splitters_m = [event.position_m for event in analysis.events if event.excused]
    return min([analysis.link_end_m, *splitters_m])


def _sections_not_followed(analysis: Analysis) -> Iterator[Finding]:
    """Yield a doubt for each section whose samples leave their fitted line.

    Sections behind a splitter are skipped. There, many branch ends that are too small to be listed bend the line.
    """
    last_m = _first_splitter_or_end_m(analysis)
    for misfit in misfits(analysis):
        if 0 <= misfit.position_m <= last_m:
            yield Finding("not-followed", misfit.position_m, misfit.size_db)


class Distrust(NamedTuple):
    """Where the measurements of one trace are known to be wrong.

    Attributes
    ----------
    stretch : Stretch
        The trace, and how it lies on the fiber.
    from_m : float
        [m] The first impossible reading on the trace. Nothing is trusted from there on.
    misfits : list of Misfit
        The sections whose samples do not follow their fitted lines.
    """

    stretch: Stretch
    from_m: float
    misfits: list[Misfit]

    @classmethod
    def of(cls, stretch: Stretch, findings: Sequence[Finding]) -> "Distrust":
        """Return where a trace is wrong, given its findings. Their positions must be in that trace's own distances."""
        from_m = math.inf
        has_misfits = False
        for finding in findings:
            if finding.code.startswith("impossible-") and finding.position_m is not None:
                from_m = min(from_m, finding.position_m)
            if finding.code == "not-followed":
                has_misfits = True
        return cls(stretch, from_m, misfits(stretch.analysis) if has_misfits else [])

    def undermines(self, failure: Finding) -> bool:
        """Return whether this trace's wrong measurements could have caused a failure that has a place."""
        places_m = [place_m for place_m in (failure.position_m, failure.end_m) if place_m is not None]
        start_m = min(self.stretch.on_trace(place_m) for place_m in places_m)
        if start_m >= self.from_m:
            return True
        if failure.code == "reflectance":
            return False  # a peak's height hardly depends on the lines
        for misfit in self.misfits:
            if misfit.start_m <= start_m <= misfit.end_m and failure.excess_db < misfit.size_db:
                return True
        return False


def without_unsupported_failures(findings: Sequence[Finding], distrusts: Sequence[Distrust]) -> list[Finding]:
    """Drop the failures that rest only on measurements which are known to be wrong.

    The doubts about those measurements remain, so the fiber is unfit and does not pass.

    Parameters
    ----------
    findings : sequence of Finding
        Those of one fiber, with their places along it.
    distrusts : sequence of Distrust
        One for each trace of the fiber. A failure stays if any trace that it comes from can be trusted there.
    """
    supported = []
    for finding in findings:
        if finding.effect == "fail" and finding.position_m is not None and finding.code != "change":
            sources = [
                distrust for distrust in distrusts if finding.origin in ("", distrust.stretch.file_name)
            ]
            if sources and all(source.undermines(finding) for source in sources):
                continue
        supported.append(finding)
    return supported


def _unmeasured_losses(analysis: Analysis) -> Iterator[Finding]:
    """Yield a finding for each event that lacks plain fiber before it or after it, so that its loss is unknown."""
    backscatter = analysis.fiber
    first_fiber_m = backscatter.cells.position_m(backscatter.plain_cells[0])
    last_fiber_m = backscatter.cells.position_m(backscatter.plain_cells[-1])
    dead_zone_m = DEAD_ZONE_PULSES * analysis.pulse_m
    for event in judged_events(analysis):
        is_near_the_front = event.position_m - analysis.events[0].position_m <= dead_zone_m
        is_near_the_end = analysis.events[-1].position_m - event.position_m < dead_zone_m
        if event.position_m > last_fiber_m:
            # Like the first connector, the last can only be measured with a lead.
            yield Finding("end-dead-zone" if is_near_the_end else "loss-unmeasured", event.position_m)
        elif event.position_m < first_fiber_m and not is_near_the_front:
            yield Finding("loss-unmeasured", event.position_m)


def _clipped_peaks(analysis: Analysis, limits: Limits) -> Iterator[Finding]:
    """Yield a doubt for each clipped peak that reads within the limit, since it is really stronger."""
    assert limits.reflectance_db is not None
    for event in judged_events(analysis, with_splitters=True):
        if "saturated" not in event.flags or event.reflectance_db is None:
            continue
        if event.reflectance_db <= limits.reflectance_db:
            yield Finding("peak-clipped", event.position_m, event.reflectance_db, limits.reflectance_db)


def blind_start(analysis: Analysis) -> Iterator[Finding]:
    """Yield a doubt if the OTDR's own dead zone hides more of the link than is usual."""
    front = analysis.events[0]
    hidden_m = front.clear_m - max(front.position_m, 0)
    if hidden_m > max(DEAD_ZONE_PULSES * analysis.pulse_m, DEAD_ZONE_M):
        yield Finding("blind-start", front.position_m, front.clear_m)


def _too_noisy(analysis: Analysis, limits: Limits) -> Iterator[Finding]:
    """Yield a doubt if noise could hide a bad splice. Behind a splitter the limits say little, so that part is skipped."""
    last_m = _first_splitter_or_end_m(analysis)
    quiet_m = quiet_until_m(analysis, limits.splice_db)
    if last_m - quiet_m > noisy_allowance_m(analysis):
        yield Finding("too-noisy", quiet_m, limit=limits.splice_db)


def _unknown_wavelength(analysis: Analysis, limits: Limits) -> Iterator[Finding]:
    """Yield a doubt if the trace states no wavelength, and its verdict depends on it."""
    if analysis.trace.wavelength_nm:
        return
    if limits.wavelength:
        yield Finding("limits-need-wavelength")
    if limits.attenuation_db_per_km is not None:
        return
    # Without a wavelength, the looser limit on attenuation has been applied. Try the tighter one too.
    steep = next(steep_sections(analysis, C_BAND_DB_PER_KM, limits.splice_db), None)
    if steep:
        section = steep.section
        yield Finding("wavelength-unknown", section.start_m, section.attenuation_db_per_km, C_BAND_DB_PER_KM)
