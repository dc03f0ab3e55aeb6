"""What this unit should read when healthy, and what each fault would add, from simulated units like it."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fiberhil.core.faults import AMPLIFIER_PARTS, COMPONENTS
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.diagnosis.amplifiers.points import LAUNCH, METER, PUMPS, SYMPTOMS, Point, in_db
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, ChannelPlan, Operation, controller, loop
from fiberhil.simulator.edfa.design import LAYOUTS, MAX_GAIN_RANGE_DB, FiberDesign, scaled_coils
from fiberhil.simulator.edfa.hardware import WEAR

_UNITS, _STREAM = 40, 77  # of each layout; and a stream of seeds that no recipe uses
_KEPT_FAMILIES = 32  # of about 2 MB each
_FLOOR_DB = 0.012  # about one count of a detector
_OUTSIDE_SPREAD_DB = 5.0  # the losses of a bench's patch cords are unknown, but the same each time
_LOADS = 24  # channel loads drawn to learn how far a change of load moves each reading
_COIL_RATIOS, _OWN_COIL_RATIOS = (0.85, 1.5), (0.95, 1.2)  # users seldom know their coils, even with a design
_STAGE1_SHARES, _PUMP1_SHARES = (0.35, 0.62), (0.3, 1.3)  # from real boosters to a little over our design
_HEADROOM_DB, _HIGHEST_GAIN_DB = 16, 38  # a unit's highest gain lies up to so far over that in use
_SATURATIONS_PER_M_S = (2.5e15, 9e15)  # around the two measured fibers that we know
_GAIN_STEP_DB = 2  # gains so near each other share their units
_LOST_BEFORE_PD1 = WEAR @ np.isin(AMPLIFIER_PARTS, ["pd1", "passive1"])
_UNLIKELY = -12.0  # log odds under which a hypothesis is not worth weighing


class _Likeness(NamedTuple):
    """How far a real unit's readings may lie from any simulated one's: by an offset, and for each dB or °C of change."""

    odds: float
    offset_db: float
    per_db: float
    per_c: float


# A unit may be of the design that is simulated, or only like it, or so unlike that the reference overrules the simulation.
_UNLIKE = _Likeness(0.05, 3.0, 0.08, 0.003)
_OF_ONE_DESIGN = (_Likeness(0.2, 0.1, 0.002, 0.0005), _Likeness(0.01, 0.1, 0.04, 0.003), _UNLIKE)
_OF_ANY_DESIGN = (_Likeness(1.0, 0.1, 0.025, 0.002), _Likeness(0.5, 0.3, 0.1, 0.005), _UNLIKE)
_PUMP_SLACK = 2.0  # times as much for a pump as for a detector, since no real pump has been measured


class Hypothesis(NamedTuple):
    """One account of the baseline, and the healthy symptoms that it expects at the present points."""

    log_odds: float
    unit: Amplifier  # the simulated one most like the baseline
    healthy: Array
    covariance: Array
    other_load: bool  # whether the points differ in which channels are lit


def simulate(
    unit: Amplifier, points: Sequence[Point], severity_db: Array, loads: Array | None = None
) -> Array:
    """Return all symptoms, (rows of severities, points, symptoms), at the input that gives each point's PD1 reading.

    `loads` gives each row its channels' shares of the input; left out, all are lit.
    """
    gain_db, tilt_db, pd1_dbm, case_c, held_dbm = np.repeat(
        np.array([one[:5] for one in points], float), len(severity_db), axis=0
    ).T
    severities_db = np.tile(severity_db, (len(points), 1))
    settings, is_held = np.repeat(_in_constant_gain(), len(gain_db)), np.isfinite(held_dbm)
    settings["gain_db"], settings["tilt_db"], settings["output_dbm"] = gain_db, tilt_db, held_dbm
    settings["mode"][is_held] = controller.POWER
    steps = unit.steps(settings, severities_db, case_c)
    steps["registers"]["los_threshold_dbm"] = -np.inf  # the real unit was pumping
    if "pd4_dbm" in points[0].symptoms:  # which shows where the real unit is at a limit of its own
        steps["registers"]["output_limit_dbm"] = 40
    error_db = unit.hardware["detector_error_db"][0, 0] + unit.design.calibration.input_error_db
    input_dbm = pd1_dbm - error_db + severities_db @ _LOST_BEFORE_PD1
    shares = unit.channels.shares() if loads is None else np.tile(loads, (len(points), 1))
    response = loop.settle(unit.optics, steps, from_db(input_dbm)[:, None] * shares)
    read = dict(zip(FEATURE_NAMES, unit.read(response).T, strict=True))
    read |= {LAUNCH: input_dbm, METER: to_db(response.truth["power_mw"][:, 3].clip(1e-12))}
    table = np.column_stack([in_db(name, read[name]) for name in SYMPTOMS])
    return table.reshape(len(points), len(severity_db), -1).swapaxes(0, 1)


@functools.cache
def _in_constant_gain() -> Array:
    return controller.settings_for(Operation())


def of_names(table: Array, names: Sequence[str]) -> Array:
    """Keep these symptoms of what `simulate` gives, and join its last two axes."""
    return table[..., [SYMPTOMS.index(name) for name in names]].reshape(*table.shape[:-2], -1)


def observed(points: Sequence[Point], names: Sequence[str]) -> tuple[Array, Array]:
    """Return the symptoms in the order of `of_names`, and the variance of each."""
    means, errors = np.array([point.symptoms[name] for point in points for name in names]).T
    return means, errors**2 + _FLOOR_DB**2


def _load_shifts(unit: Amplifier, points: Sequence[Point]) -> Array:
    """Return how the symptoms move, at one total input, with which channels are lit. No reading tells which are."""
    plan, rng = unit.channels.shares(), np.random.default_rng(_STREAM)
    place, ends = (
        np.argsort(np.argsort(unit.channels.frequencies_thz())),
        rng.integers(len(plan), size=(2, _LOADS, 1)),
    )
    ends[:, :2, 0] = 0, len(plan) - 1  # each edge of the band alone, which differs most
    is_lit = (place >= ends.min(axis=0)) & (place <= ends.max(axis=0))  # blocks of neighbors
    is_lit[-_LOADS // 2 :] ^= ~is_lit[-_LOADS // 2 :].all(axis=1, keepdims=True)  # or all but such a block
    loads = plan * is_lit
    loads = np.vstack([plan, loads / loads.sum(axis=1, keepdims=True)])
    table = simulate(unit, points, np.zeros((len(loads), len(COMPONENTS))), loads)
    return table[1:] - table[0]


def _departures(likeness: _Likeness, points: Sequence[Point], names: Sequence[str]) -> Array:
    """Return the covariance of what the simulation gets wrong. Each symptom has errors of its own."""
    settings = np.array([point[:4] for point in points])
    scaled = (settings - settings.mean(axis=0)) * [*[likeness.per_db] * 3, likeness.per_c]
    curved = scaled[:, 2] ** 2 / likeness.per_db / 10  # a slope changes by about itself in 10 dB of input
    slack = np.where(np.isin(names, PUMPS), _PUMP_SLACK, 1.0)
    inside = np.kron(likeness.offset_db**2 + scaled @ scaled.T + np.outer(curved, curved), np.diag(slack**2))
    outside = np.kron(
        np.ones((len(points),) * 2), np.diag(np.isin(names, (LAUNCH, METER)) * _OUTSIDE_SPREAD_DB**2)
    )
    return inside + outside


class _Family:
    """Units of one layout. How they vary together carries a baseline over to other operating points."""

    def __init__(self, units: Sequence[Amplifier], likenesses: Sequence[_Likeness]) -> None:
        self.units, self.likenesses = units, likenesses
        self._solved: dict[tuple[float | None, ...], Array] = {}

    def _healthy(self, points: Sequence[Point]) -> Array:
        """Return (units, points, symptoms). A log comes back to the same points again and again."""
        keys = [
            tuple(
                None if value is None else round(value, digits)
                for value, digits in zip(point[:5], (2, 2, 2, 0, 2), strict=True)
            )
            for point in points
        ]
        if new := {key: point for key, point in zip(keys, points, strict=True) if key not in self._solved}:
            table = np.concatenate(
                [simulate(unit, list(new.values()), np.zeros((1, len(COMPONENTS)))) for unit in self.units]
            )
            self._solved |= dict(zip(new, table.swapaxes(0, 1), strict=True))
        return np.stack([self._solved[key] for key in keys], axis=1)

    def hypotheses(
        self, baseline: Sequence[Point], points: Sequence[Point], names: Sequence[str], load_odds: float
    ) -> Iterator[Hypothesis]:
        both = [*baseline, *points]
        table = of_names(self._healthy(both), names)
        seen, variance = observed(baseline, names)
        mean, spread, n = table.mean(axis=0), np.atleast_2d(np.cov(table.T)), len(seen)
        inside = np.tile(~np.isin(names, (LAUNCH, METER)), len(baseline))
        unit = self.units[
            int((((table[:, :n] - seen) ** 2 / (np.diag(spread)[:n] + variance)) @ inside).argmin())
        ]
        by_load = {False: (1.0, np.zeros_like(spread))}
        if load_odds:
            # The filter's place is not known either, and a load moves the VOA only if it lies before PD3.
            alike = [
                unit,
                *(one for one in self.units if one.design.filter_after_pd3 != unit.design.filter_after_pd3),
            ]
            shifts = of_names(np.concatenate([_load_shifts(one, both) for one in alike[:2]]), names)
            apart = np.kron(np.eye(len(both)), np.ones((len(names),) * 2))
            by_load[True] = load_odds, apart * (shifts.T @ shifts) / len(shifts)
        for likeness in self.likenesses:
            for other_load, (odds, moved) in by_load.items():
                covariance = spread + moved + _departures(likeness, both, names)
                factor = linalg.cho_factor(covariance[:n, :n] + np.diag(variance))
                weights, departure = linalg.cho_solve(factor, covariance[:n, n:]).T, seen - mean[:n]
                evidence = (
                    -departure @ linalg.cho_solve(factor, departure) / 2 - np.log(np.diag(factor[0])).sum()
                )
                yield Hypothesis(
                    math.log(odds * likeness.odds) + evidence,
                    unit,
                    mean[n:] + weights @ departure,
                    covariance[n:, n:] - weights @ covariance[:n, n:],
                    other_load,
                )


class Population:
    """Simulated units of a design or, with none given, of any layout that has the gains in use."""

    def __init__(self, design: AmplifierDesign | None = None, channels: ChannelPlan | None = None) -> None:
        self.design, self.channels = design, channels or ChannelPlan()
        self._family = functools.cache(self._make_family)

    def _make_family(self, make: Callable[..., AmplifierDesign], *arguments: object) -> _Family:
        # A fiber's table is a file, which may be edited, so its units are not kept.
        built = _units.__wrapped__ if self.design and self.design.fiber.table else _units
        units = built(threading.get_ident(), self.channels, make, *arguments)
        return _Family(units, _OF_ANY_DESIGN if make is _any_design else _OF_ONE_DESIGN)

    def hypotheses(
        self, baseline: Sequence[Point], points: Sequence[Point], names: Sequence[str], load_odds: float
    ) -> list[Hypothesis]:
        """`load_odds` are those that the points differ in which channels are lit."""
        families = [self._family(_with_other_coils, self.design)]
        if not self.design:
            families.append(self._family(_with_another_fiber))
            highest_db = max(point.gain_db for point in (*baseline, *points))
            gain_db = min(max(_GAIN_STEP_DB * math.ceil(highest_db / _GAIN_STEP_DB), 10), _HIGHEST_GAIN_DB)
            may_be_single = set(names) <= {LAUNCH, METER, *AmplifierDesign(layout="single-stage").features}
            families += [
                self._family(_any_design, layout, gain_db)
                for layout in LAYOUTS
                if may_be_single or layout != "single-stage"
            ]
        found = [one for family in families for one in family.hypotheses(baseline, points, names, load_odds)]
        best = max(one.log_odds for one in found)
        return [
            one._replace(log_odds=one.log_odds - best) for one in found if one.log_odds - best > _UNLIKELY
        ]


@functools.lru_cache(_KEPT_FAMILIES)
def _units(
    thread: int, channels: ChannelPlan, make: Callable[..., AmplifierDesign], *arguments: object
) -> list[Amplifier]:
    """Building them is most of a first diagnosis, so they are kept. Each serves one thread."""
    rng = np.random.default_rng(_STREAM)
    return [Amplifier(make(rng, *arguments), channels, [_STREAM, number]) for number in range(_UNITS)]


def _with_other_coils(
    rng: np.random.Generator, design: AmplifierDesign | None, ratios: tuple[float, float] = _OWN_COIL_RATIOS
) -> AmplifierDesign:
    own, (first, second) = design or AmplifierDesign(), rng.uniform(*ratios, 2).tolist()
    return own.model_copy(
        update={"coil1_length_m": first * own.coil1_length_m, "coil2_length_m": second * own.coil2_length_m}
    )


def _any_fiber(rng: np.random.Generator) -> FiberDesign:
    return FiberDesign(saturation_per_m_s=rng.uniform(*_SATURATIONS_PER_M_S))


def _with_another_fiber(rng: np.random.Generator) -> AmplifierDesign:
    return _with_other_coils(rng, None, _COIL_RATIOS).model_copy(update={"fiber": _any_fiber(rng)})


def _any_design(rng: np.random.Generator, layout: str, least_gain_db: int) -> AmplifierDesign:
    headroom_db = 2 if layout == "single-stage" else min(_HEADROOM_DB, _HIGHEST_GAIN_DB - least_gain_db)
    gain_max_db, (first, second) = (
        least_gain_db + rng.uniform(0, headroom_db),
        rng.uniform(*_COIL_RATIOS, 2).tolist(),
    )
    usual = AmplifierDesign()
    changes = scaled_coils(
        layout, gain_max_db, usual.voa_margin_db, rng.uniform(*_STAGE1_SHARES), (first, second)
    ) | {
        "layout": layout,
        "fiber": _any_fiber(rng),
        "gain_max_db": gain_max_db,
        "gain_min_db": max(
            gain_max_db - MAX_GAIN_RANGE_DB, min(least_gain_db - 3, gain_max_db - _HEADROOM_DB), 5
        ),
        "pump1_share": rng.uniform(*_PUMP1_SHARES),
        "filter_after_pd3": bool(rng.integers(2)),
    }
    return usual.model_copy(update=changes)
