"""A simulated amplifier: healthy against faulty, its telemetry, and any transient."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import unit_of
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table, number
from fiberhil.simulator.edfa import Amplifier, Operation, SteadyState, TransientResult
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.edfa.transient_figures import figures_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FULLY_GROWN_SHARE = 0.9  # a fault that reaches this share of its severity needs no note
_DECIMALS_BY_UNIT = {"mA": 1, "mW": 3, "V": 3}
_USUAL_DECIMALS = 2
_SPECTRA = ("frequency_thz", "channel_gain_db", "channel_noise_figure_db")
_TRANSIENT_SERIES = ("time_ms", "channel_gain_db", "pump_current_ma", "surviving")
# The rows of the printed table, with their labels: what a module reports, and what only a simulation knows.
_REPORTED = {
    "pd1_dbm": "PD1, input",
    "pd2_dbm": "PD2, after stage 1",
    "pd3_dbm": "PD3, before stage 2",
    "pd4_dbm": "PD4, output",
    "gain_db": "Gain",
    "pump1_current_ma": "Pump 1 current",
    "pump2_current_ma": "Pump 2 current",
    "pump1_backfacet_mw": "Pump 1 back facet",
    "pump2_backfacet_mw": "Pump 2 back facet",
    "pump1_temperature_c": "Pump 1 chip",
    "pump2_temperature_c": "Pump 2 chip",
    "pump1_tec_current_ma": "Pump 1 cooler current",
    "pump2_tec_current_ma": "Pump 2 cooler current",
    "voa_loss_db": "VOA loss",
    "voa_drive_v": "VOA drive",
}
_TRUE = {
    "true_gain_db": "True gain",
    "true_output_dbm": "True output",
    "noise_figure_db": "Noise figure, worst channel",
    "flatness_db": "Gain spread over channels",
}


@dataclass(frozen=True, repr=False)
class AmplifierSimulation(Result):
    """A simulated amplifier. `record` is its telemetry over the scenario's timeline.

    Attributes
    ----------
    scenario : what was simulated.
    seed : that of the noise.
    ideal : whether noise was left out.
    amplifier : the simulated unit.
    healthy, faulty : its steady states without the scenario's faults, and with them fully grown.
    transient : the scenario's transient, or None.
    """

    own_suffixes: ClassVar[tuple[str, ...]] = (".csv", ".h5", ".hdf5")

    scenario: AmplifierScenario
    seed: int
    ideal: bool
    amplifier: Amplifier
    healthy: SteadyState
    faulty: SteadyState
    transient: TransientResult | None

    @functools.cached_property
    def record(self) -> Telemetry:
        """The telemetry over the timeline. It is computed when it is first used."""
        from fiberhil.simulator.timeline import record

        noise_seed = None if self.ideal else self.seed
        return record(self.scenario, noise_seed, self.amplifier)

    @property
    def title(self) -> str:
        faults = []
        for kind, severity_db in self.scenario.severities_db().items():
            faults.append(f"{kind} at {severity_db:g} dB")
        return f"Simulated amplifier, {', '.join(faults) or 'no fault'}: {_describe(self.scenario.operation)}"

    @property
    def note(self) -> str:
        """A warning if the scenario leaves the range in which the amplifier was calibrated. Otherwise empty."""
        operations = [operation for _, operation in self.scenario.operating_points()]
        gains_db = [operation.gain_db for operation in operations]
        tilts_db = [operation.tilt_db for operation in operations]
        inputs_dbm = [operation.input_dbm for operation in operations]
        return self.scenario.amplifier.calibration.outside(gains_db, tilts_db, inputs_dbm)

    def ungrown_faults(self) -> list[str]:
        """Return a note for each fault that has not grown fully by the timeline's end. A lightly driven pump ages slowly."""
        notes = []
        for kind, severity_db in self.scenario.severities_db().items():
            reached_db = self.record.truth[f"{kind}_severity_db"][-1]
            if abs(reached_db) < _FULLY_GROWN_SHARE * abs(severity_db):
                notes.append(
                    f"By the end of the timeline {kind} has grown to {reached_db:.2f} of its {severity_db:g} dB; "
                    "a [[fault]] with a shorter growth_h gets there"
                )
        return notes

    @property
    def _states(self) -> dict[str, SteadyState]:
        if self.scenario.severities_db():
            return {"healthy": self.healthy, "faulty": self.faulty}
        return {"healthy": self.healthy}

    def parts(self) -> list[Part]:
        parts: list[Part] = [self.title, "", _states_table(self._states), ""]
        for name, state in self._states.items():
            flags = list(state.alarms)
            if state.readings["output_limited"]:
                flags.append("output_limited")
            parts.append(f"Status, {name}: {', '.join(flags) or 'no alarm'}")
        if self.note:
            parts.append(self.note)
        if self.transient and self.transient.surviving.any():
            parts.append(_describe_transient(self.transient, self.scenario.specification.settling_band_db))
        return parts

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "faults": self.scenario.severities_db(),
            "note": self.note,
            "healthy": _values(self.healthy),
            "faulty": _values(self.faulty),
        }
        if self.transient:
            figures = figures_of(self.transient, self.scenario.specification.settling_band_db)
            series = {name: getattr(self.transient, name) for name in _TRANSIENT_SERIES}
            facts["transient"] = figures._asdict() | series
        return facts

    def rows(self) -> Rows:
        """Return a row for each reading and each true quantity, with its healthy and its faulty value."""
        healthy = _values(self.healthy)
        faulty = _values(self.faulty)
        rows = [[name, healthy[name], faulty[name]] for name in (*self.healthy.readings, *_TRUE)]
        return ["quantity", "healthy", "faulty"], rows

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_currents

        draw_currents(axes, self.record)

    def _save(self, path: Path, overwrite: bool) -> None:
        from fiberhil.formats.records import write_record

        provenance = {
            "scenario": self.scenario.model_dump(mode="json"),
            "seed": self.seed,
            "ideal": self.ideal,
        }
        write_record(path, self.record, overwrite, provenance)

    def _save_plot(self, path: Path, overwrite: bool) -> None:
        from fiberhil.reports.amplifier import draw_simulation
        from fiberhil.reports.figures import saved_figure

        height_in = 10 if self.transient else 7
        with saved_figure(path, self.title, (13, height_in), overwrite) as figure:
            draw_simulation(figure, self._states, self.record, self.transient)


def _describe(operation: Operation) -> str:
    if operation.mode == "gain":
        mode = f"gain {operation.gain_db:g} dB"
    elif operation.mode == "power":
        mode = f"output {operation.output_dbm:g} dBm"
    else:
        mode = {"manual": "manual currents", "off": "pumps off"}[operation.mode]
    return f"{mode}, input {operation.input_dbm:g} dBm"


def _describe_transient(transient: TransientResult, band_db: float) -> str:
    figures = figures_of(transient, band_db)
    if math.isfinite(figures.settling_us):
        settling = f"settle to {band_db:g} dB in {figures.settling_us:.0f} µs"
    else:
        settling = f"have not settled to {band_db:g} dB by the end"
    return (
        f"Transient: surviving channels move by {figures.undershoot_db:+.2f} to "
        f"{figures.overshoot_db:+.2f} dB, and {settling}"
    )


def _values(state: SteadyState) -> dict[str, Any]:
    """Return a state's readings, true quantities, alarms and spectra by name."""
    values: dict[str, Any] = dict(state.readings)
    for name in (*_TRUE, "alarms", *_SPECTRA):
        values[name] = getattr(state, name)
    return values


def _states_table(states: dict[str, SteadyState]) -> Table:
    """Return a table with a column for each state, and one for the change if there are two."""
    value_columns = list(states)
    if len(states) > 1:
        value_columns.append("change")
    values_by_state = [_values(state) for state in states.values()]

    rows = []
    for name, label in _REPORTED.items():
        if name in values_by_state[0]:
            rows.append(_state_row(name, label, values_by_state))
    empty_cells = [""] * (len(value_columns) + 1)
    rows.append(["Known only to the simulation", *empty_cells])
    for name, label in _TRUE.items():
        rows.append(_state_row(name, label, values_by_state))
    align = "<" + ">" * len(value_columns) + "<"
    return Table(["Reported by the module", *value_columns, ""], rows, align)


def _state_row(name: str, label: str, values_by_state: list[dict[str, Any]]) -> list[str]:
    unit = unit_of(name)
    decimals = _DECIMALS_BY_UNIT.get(unit, _USUAL_DECIMALS)
    values = [state_values[name] for state_values in values_by_state]
    row = [f"  {label}"]
    row += [number(value, decimals) for value in values]
    for change in np.diff(values):
        if round(change, decimals) == 0:
            row.append("")
        else:
            row.append(f"{change:+.{decimals}f}")
    row.append(unit)
    return row
