"""Solve simulated units at nodes of the grid: healthy, with other channels lit, and with each fault."""

import functools
from collections.abc import Sequence

import numpy as np

from fiberhil.core.faults import AMPLIFIER_FAULTS, AMPLIFIER_PARTS, COMPONENTS
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.diagnosis.amplifiers.checks.population.grid import Node
from fiberhil.diagnosis.amplifiers.checks.population.loads import KINDS, LOADED_UNITS, channel_loads
from fiberhil.diagnosis.amplifiers.checks.population.points import LAUNCH, METER, SYMPTOMS, in_db
from fiberhil.simulator.edfa import Amplifier, Operation, controller, loop
from fiberhil.simulator.edfa.hardware import WEAR
from fiberhil.simulator.edfa.sensors import read_sensors

SEED = 77  # of a random stream that no recipe uses
SOLVED_SEVERITIES_DB = np.array([-3, -1.5, -0.5, 0, 0.5, 1, 2, 3, 4.5, 6, 10])
_NO_LIMIT_DBM = 40
_LEAST_POWER_MW = 1e-12  # keeps the logarithm of a dark output finite
# For each fault, by how many dB the input monitor reads lower for each dB of severity.
_LOST_BEFORE_PD1 = WEAR @ np.isin(AMPLIFIER_PARTS, ["pd1", "passive1"])


class Solver:
    """Solves some units of one channel plan together, which is several times as fast as one by one.

    Every result has `SYMPTOMS` as its last axis, in dB.
    """

    def __init__(self, amplifiers: Sequence[Amplifier]) -> None:
        self._amplifiers = amplifiers
        self._channels = amplifiers[0].channels
        self._shares = self._channels.shares()
        self._traits = np.array([amplifier.traits for amplifier in amplifiers])
        input_errors_db = []
        for amplifier in amplifiers:
            detector_error_db = amplifier.hardware["detector_error_db"][0, 0]
            input_errors_db.append(detector_error_db + amplifier.design.calibration.input_error_db)
        self._input_errors_db = np.array(input_errors_db)
        self._healthy_steps_by_case_c: dict[float, Array] = {}

    def healthy(self, nodes: Sequence[Node]) -> Array:
        """Return what each healthy unit reads with all channels lit, as (nodes, units, symptoms)."""
        steps = np.hstack([self._healthy_steps(node.conditions.case_c) for node in nodes])
        steps["restart"] = True  # so that no node depends on the one that was solved before it
        return self._symptoms(steps, nodes, self._shares).swapaxes(0, 1)

    def load_shifts(self, node: Node) -> Array:
        """Return how far other loads of the same total power move the readings, as (kinds, loads, symptoms)."""
        loads = channel_loads(self._channels)
        steps = np.repeat(self._healthy_steps(node.conditions.case_c), loads.shape[1], axis=1)
        symptoms_db = self._symptoms(steps, [node], loads)
        with_all_lit_db = symptoms_db[:, :1]
        shifts_db = (symptoms_db[:, 1:] - with_all_lit_db).reshape(
            LOADED_UNITS, len(KINDS), -1, len(SYMPTOMS)
        )
        return np.concatenate(shifts_db, axis=1)

    def signatures(self, node: Node) -> Array:
        """Return what each of `COMPONENTS` adds to the first unit's readings, as (faults, severities, symptoms)."""
        amplifier = self._amplifiers[0]
        severities_db = _single_faults_db(amplifier.design.components)
        steps = amplifier.steps(_in_constant_gain(), severities_db, node.conditions.case_c)
        symptoms_db = self._symptoms(steps[None], [node], self._shares, severities_db @ _LOST_BEFORE_PD1)
        symptoms_db = symptoms_db.reshape(len(COMPONENTS), len(SOLVED_SEVERITIES_DB), -1)
        return symptoms_db - symptoms_db[:, SOLVED_SEVERITIES_DB == 0]

    def _healthy_steps(self, case_c: float) -> Array:
        """Return one step of each healthy unit at this temperature, as (units, 1)."""
        if case_c not in self._healthy_steps_by_case_c:
            no_fault = np.zeros((1, len(COMPONENTS)))
            steps = [amplifier.steps(_in_constant_gain(), no_fault, case_c) for amplifier in self._amplifiers]
            self._healthy_steps_by_case_c[case_c] = np.array(steps)
        return self._healthy_steps_by_case_c[case_c]

    def _symptoms(
        self, steps: Array, nodes: Sequence[Node], shares: Array, lost_db: Array | float = 0
    ) -> Array:
        """Set the units to the nodes' conditions, and return what they read, as (units, steps, symptoms).

        Parameters
        ----------
        steps : array, (units, steps)
        nodes : list of Node
            One for each step, or one for all.
        shares : array, (channels,) or (units, steps, channels)
            Each channel's share of the input.
        lost_db : array, (steps,)
            [dB] How much lower the input monitor reads, for a fault. The input is raised to make up for it.
        """
        gain_db, tilt_db, read_dbm, _, held_dbm = np.array([node.conditions for node in nodes], float).T
        settings = steps["settings"]
        settings["gain_db"] = gain_db
        settings["tilt_db"] = tilt_db
        settings["output_dbm"] = held_dbm
        settings["mode"] = np.where(np.isfinite(held_dbm), controller.POWER, controller.GAIN)
        registers = steps["registers"]
        registers["los_threshold_dbm"] = -np.inf  # the real unit was pumping
        knows_output = [node.knows_output for node in nodes]
        registers["output_limit_dbm"] = np.where(knows_output, _NO_LIMIT_DBM, registers["output_limit_dbm"])

        input_dbm = np.broadcast_to(read_dbm - self._input_errors_db[:, None] + lost_db, steps.shape)
        response = self._settle(steps, from_db(input_dbm)[..., None] * shares)
        features = read_sensors(response, np.repeat(self._traits, steps.shape[1]), None)

        readings = dict(zip(FEATURE_NAMES, features.T, strict=True))
        readings[LAUNCH] = input_dbm.ravel()
        readings[METER] = to_db(response.truth["power_mw"][:, 3].clip(_LEAST_POWER_MW))
        symptoms_db = np.column_stack([in_db(name, readings[name]) for name in SYMPTOMS])
        return symptoms_db.reshape(*steps.shape, -1)

    def _settle(self, steps: Array, input_mw: Array) -> loop.Response:
        """Settle each unit at its own row of steps, and return all of them as one response."""
        responses = []
        for amplifier, own_steps, own_input_mw in zip(self._amplifiers, steps, input_mw, strict=True):
            responses.append(loop.settle(amplifier.optics, own_steps, own_input_mw))
        return loop.Response(
            steps=steps.ravel(),
            report=_joined([response.report for response in responses]),
            truth=_joined([response.truth for response in responses]),
            gain=_joined([response.gain for response in responses]),
            ase_photons=_joined([response.ase_photons for response in responses]),
        )


def _joined(arrays: Sequence[Array]) -> Array:
    """Concatenate arrays of one type. `np.concatenate` compares their fields first, which takes longer than solving."""
    first = arrays[0]
    joined = np.frombuffer(b"".join(array.tobytes() for array in arrays), first.dtype)
    return joined.reshape(-1, *first.shape[1:])


@functools.cache
def _in_constant_gain() -> Array:
    return controller.settings_for(Operation())


@functools.cache
def _single_faults_db(components: tuple[str, ...]) -> Array:
    """Return a row of severities for each fault at each solved severity. A part that the unit lacks stays at 0."""
    severities_db = np.zeros((len(COMPONENTS), len(SOLVED_SEVERITIES_DB), len(COMPONENTS)))
    for place, fault in enumerate(COMPONENTS):
        if fault in components:
            lowest_db = AMPLIFIER_FAULTS[fault].lowest_severity_db
            severities_db[place, :, place] = SOLVED_SEVERITIES_DB.clip(lowest_db)
    return severities_db.reshape(-1, len(COMPONENTS))
