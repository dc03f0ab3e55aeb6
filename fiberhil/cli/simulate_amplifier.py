"""`fiberhil simulate` for an amplifier."""

from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_line, print_table, say
from fiberhil.cli.simulate import Request
from fiberhil.core.units import unit_of
from fiberhil.simulator.edfa import Operation, SteadyState, TransientResult, simulate_transient
from fiberhil.simulator.edfa.aging import Fault
from fiberhil.simulator.edfa.scenario import AmplifierScenario

_SETTLED_DB = 0.1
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
    "voa_loss_db": "VOA loss",
    "voa_drive_v": "VOA drive",
}
_TRUE = {
    "true_gain_db": "True gain",
    "true_output_dbm": "True output",
    "noise_figure_db": "Noise figure, worst channel",
    "flatness_db": "Gain spread over channels",
}


def run(request: Request, data: dict[str, Any]) -> None:
    request.refuse("an amplifier", "position_m", "branch")
    options.check_target(request.output, (".csv", ".h5", ".hdf5"), request.force)
    scenario = _scenario(request, data)
    amplifier, faults = scenario.build(), scenario.severities_db()
    healthy, faulty = (amplifier.steady_state(scenario.operation, given) for given in ({}, faults))
    transient = None
    if scenario.transient:
        transient = simulate_transient(amplifier, scenario.operation, scenario.transient, faults)
    named = ", ".join(f"{kind} at {severity_db:g} dB" for kind, severity_db in faults.items()) or "no fault"
    title = f"Simulated amplifier, {named}: {_describe(scenario.operation)}"
    states = {"healthy": healthy, "faulty": faulty} if faults else {"healthy": healthy}

    if request.as_json:
        result: dict[str, Any] = {"faults": faults, "healthy": _values(healthy), "faulty": _values(faulty)}
        if transient:
            result["transient"] = _transient_figures(transient) | vars(transient)
        print_json(result)
    else:
        print_line(title)
        _print_states(states, transient)
    if not (request.output or request.plot):
        return

    from fiberhil.simulator.timeline import record

    telemetry = record(scenario, None if request.ideal else request.seed, amplifier)
    if request.output:
        from fiberhil.formats.records import write_record

        write_record(
            request.output, telemetry, request.force, request.provenance(scenario.model_dump(mode="json"))
        )
        say(f"Wrote {len(telemetry.time_s)} polls of {len(telemetry.names)} features to {request.output}")
        if transient:
            say("That is the timeline. The transient is too fast for telemetry; --json and --plot give it.")
    if request.plot:
        from fiberhil.reports.amplifier import draw_simulation
        from fiberhil.reports.figures import saved_figure

        with saved_figure(request.plot, title, (13, 10 if transient else 7), request.force) as figure:
            draw_simulation(figure, states, telemetry, transient)
        say(f"Wrote {request.plot}")


def _scenario(request: Request, data: dict[str, Any]) -> AmplifierScenario:
    scenario = AmplifierScenario.from_file_data(data, request.scenario or Path())
    if scenario.operation.mode == "power":
        request.refuse("an amplifier in power mode", "gain_db")
    kept, varied = request.faults_to_vary(scenario.fault, Fault)
    return scenario.updated(
        operation=scenario.operation.updated(gain_db=request.gain_db, input_dbm=request.input_dbm),
        fault=(*kept, *(fault.updated(severity_db=severity_db) for fault, severity_db in varied)),
    )


def _describe(operation: Operation) -> str:
    modes = {
        "gain": f"gain {operation.gain_db:g} dB",
        "power": f"output {operation.output_dbm or 0:g} dBm",
        "manual": "manual currents",
        "off": "pumps off",
    }
    return f"{modes[operation.mode]}, input {operation.input_dbm:g} dBm"


def _values(state: SteadyState) -> dict[str, Any]:
    spectra = ("frequency_thz", "channel_gain_db", "channel_noise_figure_db")
    return state.readings | {name: getattr(state, name) for name in (*_TRUE, "alarms", *spectra)}


def _transient_figures(transient: TransientResult) -> dict[str, float]:
    excursion_db = transient.excursion_db
    if not excursion_db.size:
        return {}
    unsettled = np.abs(excursion_db - excursion_db[-1]).max(axis=1) > _SETTLED_DB
    return {
        "overshoot_db": float(excursion_db.max()),
        "undershoot_db": float(excursion_db.min()),
        "settling_us": 1e3 * float(transient.time_ms[unsettled].max(initial=0)),
    }


def _print_states(states: dict[str, SteadyState], transient: TransientResult | None) -> None:
    columns = [_values(state) for state in states.values()]

    def row(name: str, label: str) -> list[str]:
        digits = {"mA": 1, "mW": 3, "V": 3}.get(unit_of(name), 2)
        values = [column[name] for column in columns]
        changes = [f"{change:+.{digits}f}" if round(change, digits) else "" for change in np.diff(values)]
        return [f"  {label}", *(f"{value:z.{digits}f}" for value in values), *changes, unit_of(name)]

    header = ["Reported by the module", *states, *["change"] * (len(states) - 1), ""]
    rows = [row(name, label) for name, label in _REPORTED.items()]
    rows.append(["Known only to the simulation", *[""] * (len(header) - 1)])
    rows += [row(name, label) for name, label in _TRUE.items()]
    print_line()
    print_table(header, rows, "<" + ">" * (len(header) - 2) + "<")
    print_line()
    for name, state in states.items():
        flags = [*state.alarms, *["output_limited"] * int(state.readings["output_limited"])]
        print_line(f"Status, {name}: {', '.join(flags) or 'no alarm'}")
    if transient and (figures := _transient_figures(transient)):
        print_line(
            f"Transient: surviving channels move by {figures['undershoot_db']:+.2f} to {figures['overshoot_db']:+.2f} dB, "
            f"and settle to {_SETTLED_DB} dB in {figures['settling_us']:.0f} µs"
        )
