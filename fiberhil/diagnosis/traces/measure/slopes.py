"""Where a fiber loses more along its length than a limit allows."""

from collections.abc import Iterator
from typing import NamedTuple

from fiberhil.core.units import TRACE_DB_PER_NEPER
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.backscatter import noise_to_signal
from fiberhil.diagnosis.traces.measure.events import Event, Section

# A slope must exceed its limit by this many standard errors, which noise alone seldom gives.
_SLOPE_SIGMAS = 3
# Ripple and tails tilt a shorter section, so it fails only if its excess loss would fail a splice.
_SHORT_SECTION_M = 200.0

# The network reads a very steep fiber as a staircase. Its steps are smaller than this.
_SMALL_STEP_DB = 0.15
# They also lie closer than this. Real links have splices every 100 m at the closest.
_CLOSE_STEPS_M = 80.0
# Fewer short sections in a row may lie between real splices.
_FEWEST_STAIRS = 3
# The standard error that the ripple gives to the difference between the levels at a staircase's two ends.
_LEVEL_SIGMA_DB = 0.02
# However noisy the trace, a section that loses so much more than its limit allows is too steep.
_LARGEST_SAG_DB = 0.3
# At pulses of 5 to 10 ns, a connector's tail made simulated sections of under a kilometer lose up to 0.14 dB too much.
_TAIL_M = 1000.0
_TAIL_DB = 0.15


class SteepSection(NamedTuple):
    """A section that is too steep. `excess_db` is its loss, less the loss that the limit allows over its length."""

    section: Section
    excess_db: float


class _Stair(NamedTuple):
    """A section, and the small step that leads into it."""

    section: Section
    step_db: float

    @property
    def loss_db(self) -> float:
        return self.step_db + self.section.attenuation_db_per_km * self.section.length_m / 1e3


def steep_sections(analysis: Analysis, limit_db_per_km: float, splice_db: float) -> Iterator[SteepSection]:
    """Yield each section of the link whose attenuation is surely over the limit. Sections of leads are skipped.

    Parameters
    ----------
    analysis : Analysis
        A trace that is not unfit.
    limit_db_per_km : float
        [dB/km] The highest attenuation that passes.
    splice_db : float
        [dB] The limit of a splice, which applies to the excess loss of a short section.
    """
    slack_m = analysis.tolerance_m(0)
    for section in _sections_with_staircases_joined(analysis):
        is_on_link = section.end_m > slack_m and section.start_m < analysis.link_end_m - slack_m
        at_least_db_per_km = section.attenuation_db_per_km - _SLOPE_SIGMAS * section.sigma_db_per_km
        excess_db = (section.attenuation_db_per_km - limit_db_per_km) * section.length_m / 1e3
        is_large_enough = section.length_m > _SHORT_SECTION_M or excess_db > splice_db
        is_steep = is_on_link and is_large_enough and at_least_db_per_km > limit_db_per_km
        if is_steep and excess_db > max(_sag_by_an_offset_db(analysis, section), _tail_db(analysis, section)):
            yield SteepSection(section, excess_db)


def _tail_db(analysis: Analysis, section: Section) -> float:
    """Return how much the tail of a peak may add to the loss of a short section of single-mode fiber behind it."""
    event = analysis.near(section.start_m)
    follows_a_peak = event is not None and event.reflectance_db is not None
    if follows_a_peak and section.length_m < _TAIL_M and not analysis.trace.multimode_nm:
        return _TAIL_DB
    return 0.0


def _sag_by_an_offset_db(analysis: Analysis, section: Section) -> float:
    """Return how much a receiver's offset, which can be as large as its noise, may add to a section's loss."""
    cells = analysis.fiber.cells
    plain = analysis.fiber.plain_cells
    plain = plain[(plain >= cells.cell(section.start_m)) & (plain <= cells.cell(section.end_m))]
    if not len(plain):
        return 0.0
    ratios = noise_to_signal(cells, cells.level_db[plain])
    return min(TRACE_DB_PER_NEPER * float(ratios[-1] - ratios[0]), _LARGEST_SAG_DB)


def _sections_with_staircases_joined(analysis: Analysis) -> Iterator[Section]:
    """Yield the sections. Many small steps close together count as the slope of one section."""
    for run in _runs_of_stairs(analysis):
        if len(run) >= _FEWEST_STAIRS:
            yield _joined(run)
        else:
            for stair in run:
                yield stair.section


def _runs_of_stairs(analysis: Analysis) -> list[list[_Stair]]:
    """Group the sections into runs. Within a run, all are short and only small steps divide them."""
    runs: list[list[_Stair]] = []
    for index, section in enumerate(analysis.sections):
        step_db = _small_step_db(analysis.events[index])
        if index > 0 and step_db is not None:
            previous = analysis.sections[index - 1]
            if max(previous.length_m, section.length_m) < _CLOSE_STEPS_M:
                runs[-1].append(_Stair(section, step_db))
                continue
        runs.append([_Stair(section, 0.0)])
    return runs


def _small_step_db(event: Event) -> float | None:
    """Return the loss of an event that is a small step and no peak, and otherwise None."""
    if event.reflectance_db is None and event.loss_db is not None and abs(event.loss_db) < _SMALL_STEP_DB:
        return event.loss_db
    return None


def _joined(run: list[_Stair]) -> Section:
    start_m = run[0].section.start_m
    end_m = run[-1].section.end_m
    length_m = end_m - start_m
    loss_db = sum(stair.loss_db for stair in run)
    return Section(
        start_m=start_m,
        end_m=end_m,
        attenuation_db_per_km=1e3 * loss_db / length_m,
        sigma_db_per_km=1e3 * _LEVEL_SIGMA_DB / length_m,
    )
