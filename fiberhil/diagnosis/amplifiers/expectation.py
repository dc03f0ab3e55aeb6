"""What this unit should read when healthy, and what each fault would add, from simulated units like it."""

from collections.abc import Sequence

import numpy as np

from fiberhil.core.faults import AMPLIFIER_PARTS, COMPONENTS
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.diagnosis.amplifiers.points import LAUNCH, METER, Point, in_db
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, ChannelPlan, Operation, controller, loop
from fiberhil.simulator.edfa.hardware import WEAR

_UNITS, _STREAM = 120, 77  # a stream of seeds that no recipe uses
_FLOOR_DB, _OUTSIDE_SPREAD_DB = 0.012, 5.0  # the floor is about one count of a detector
_LOADS = 40  # channel loads drawn to learn how far a change of load moves each reading
_COIL_RATIOS = (0.95, 1.2)  # users seldom know their coils
_LOST_BEFORE_PD1 = WEAR @ np.isin(AMPLIFIER_PARTS, ["pd1", "passive1"])


def simulate(
    unit: Amplifier,
    points: Sequence[Point],
    names: Sequence[str],
    severity_db: Array,
    loads: Array | None = None,
) -> Array:
    """Return the symptoms, (rows of severities, points × names), at the input that gives each point's PD1 reading.

    `loads` gives each row its channels' shares of the input; left out, all are lit.
    """
    gain_db, tilt_db, pd1_dbm, case_c = np.repeat([point[:4] for point in points], len(severity_db), axis=0).T
    severities_db = np.tile(severity_db, (len(points), 1))
    settings = np.repeat(controller.settings_for(Operation()), len(gain_db))
    settings["gain_db"], settings["tilt_db"] = gain_db, tilt_db
    steps = unit.steps(settings, severities_db, case_c)
    steps["registers"]["los_threshold_dbm"] = -np.inf  # the real unit was pumping
    error_db = unit.hardware["detector_error_db"][0, 0] + unit.design.calibration.input_error_db
    input_dbm = pd1_dbm - error_db + severities_db @ _LOST_BEFORE_PD1
    shares = unit.channels.shares() if loads is None else np.tile(loads, (len(points), 1))
    response = loop.settle(unit.optics, steps, from_db(input_dbm)[:, None] * shares)
    read = dict(zip(FEATURE_NAMES, unit.read(response).T, strict=True))
    read |= {LAUNCH: input_dbm, METER: to_db(response.truth["power_mw"][:, 3].clip(1e-12))}
    table = np.column_stack([in_db(name, read[name]) for name in names])
    return table.reshape(len(points), len(severity_db), -1).swapaxes(0, 1).reshape(len(severity_db), -1)


def load_covariance(unit: Amplifier, points: Sequence[Point], names: Sequence[str]) -> Array:
    """Return how the symptoms vary, at one total input, with which channels are lit. No reading tells which are."""
    plan, rng = unit.channels.shares(), np.random.default_rng(_STREAM)
    place, ends = (
        np.argsort(np.argsort(unit.channels.frequencies_thz())),
        rng.integers(len(plan), size=(2, _LOADS, 1)),
    )
    ends[:, :2, 0] = 0, len(plan) - 1  # each edge of the band alone, which differs most
    loads = plan * ((place >= ends.min(axis=0)) & (place <= ends.max(axis=0)))  # blocks of neighbors
    loads = np.vstack([plan, loads / loads.sum(axis=1, keepdims=True)])
    table = simulate(unit, points, names, np.zeros((len(loads), len(COMPONENTS))), loads)
    shifts = table[1:] - table[0]
    return 2 * shifts.T @ shifts / _LOADS  # the baseline's load is as unknown as the present one


def observed(points: Sequence[Point], names: Sequence[str]) -> tuple[Array, Array]:
    """Return the symptoms in the order of `simulate`, and the variance of each."""
    means, errors = np.array([point.symptoms[name] for point in points for name in names]).T
    return means, errors**2 + _FLOOR_DB**2


class Population:
    """Units of one design. How they vary together carries a baseline over to other operating points."""

    def __init__(self, design: AmplifierDesign | None = None, channels: ChannelPlan | None = None) -> None:
        design, rng = design or AmplifierDesign(), np.random.default_rng(_STREAM)
        lengths_m = rng.uniform(*_COIL_RATIOS, (_UNITS, 2)) * [design.coil1_length_m, design.coil2_length_m]
        self.units = [
            Amplifier(
                design.model_copy(update={"coil1_length_m": first, "coil2_length_m": second}),
                channels,
                [_STREAM, number],
            )
            for number, (first, second) in enumerate(lengths_m)
        ]
        self._outside_db = rng.normal(0, _OUTSIDE_SPREAD_DB, (_UNITS, 2))

    def expect(
        self, baseline: Sequence[Point], points: Sequence[Point], names: Sequence[str]
    ) -> tuple[Array, Array, Amplifier]:
        """Return the healthy symptoms at `points`, their covariance, and the unit most like the baseline."""
        both, healthy = [*baseline, *points], np.zeros((1, len(COMPONENTS)))
        table = np.concatenate([simulate(unit, both, names, healthy) for unit in self.units])
        # The losses of the bench's patch cords are unknown, but the same both times.
        table += self._outside_db @ np.array(
            [np.tile(np.equal(names, name), len(both)) for name in (LAUNCH, METER)]
        )
        seen, variance = observed(baseline, names)
        mean, covariance, n = table.mean(axis=0), np.cov(table.T), len(seen)
        weights = np.linalg.solve(covariance[:n, :n] + np.diag(variance), covariance[:n, n:]).T
        inside = np.tile(~np.isin(names, (LAUNCH, METER)), len(baseline))
        distance = ((table[:, :n] - seen) ** 2 / (np.diag(covariance)[:n] + variance)) @ inside
        return (
            mean[n:] + weights @ (seen - mean[:n]),
            covariance[n:, n:] - weights @ covariance[:n, n:],
            self.units[int(distance.argmin())],
        )
