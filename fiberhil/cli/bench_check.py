"""`fiberhil bench check` and `fiberhil bench restore`"""

from pathlib import Path
from typing import Any

from fiberhil.cli.output import alert, print_json, print_line, say
from fiberhil.core.errors import FiberhilError
from fiberhil.instruments import safety
from fiberhil.instruments.guard import signals_to
from fiberhil.instruments.rig import Rig, TelemetryReader, opened


def check(bench_file: Path | None, log: Path | None, as_json: bool) -> int:
    failed = 0
    with opened(bench_file, log, notify=say) as rig:
        for role, instrument in rig.bench.instruments.items():
            facts: dict[str, Any] = {"role": role, "driver": instrument.driver, "address": instrument.address}
            try:
                driver = rig.need(role, "this check")
                facts |= driver.identity._asdict() | {"virtual": driver.identity.virtual}
                facts |= _amplifier_state(rig) if role == "edfa" else {"settings": driver.snapshot()}
                if role == "power_meter":
                    facts["power_dbm"] = round(driver.power_dbm(), 2)
                if safety.record_path(driver).exists():
                    raise FiberhilError("left altered by a campaign; run `fiberhil bench restore`")
            except FiberhilError as error:
                facts["error"], failed = str(error), failed + 1
            print_json(facts) if as_json else _print_instrument(facts)
    return int(failed > 0)


def _amplifier_state(rig: Rig) -> dict[str, Any]:
    edfa, layout = rig.drivers["edfa"], rig.register_map()
    readings = TelemetryReader(edfa, layout).read()
    state = {
        "settings": edfa.snapshot(),
        "pumps_on": edfa.is_on(),
        "alarms": sorted(edfa.alarms()),
        "readings": readings,
    }
    if layout:
        state["registers"] = {
            name: word.decode(edfa.read_register(word.address)) for name, word in layout.registers.items()
        }
        for name, value in state["registers"].items():
            if not layout.registers[name].min <= value <= layout.registers[name].max:
                raise FiberhilError(
                    f"register {name} holds {value:g}, outside its safe range: the map may not fit this unit"
                )
    return state


def _print_instrument(facts: dict[str, Any]) -> None:
    print_line(
        f"{facts['role']}: {'FAILED' if 'error' in facts else 'ok'}, {facts['driver']} at {facts['address']}"
    )
    if "model" in facts:
        print_line(
            "  "
            + ", ".join(
                f"{key} {facts[key]}" for key in ("maker", "model", "serial", "firmware") if facts[key]
            )
        )
    if readings := facts.get("readings"):
        state = (
            f"pumps {'on' if facts['pumps_on'] else 'off'}, alarms: {', '.join(facts['alarms']) or 'none'}"
        )
        print_line(
            f"  {state}; {len(readings)} of the 34 features; {len(facts.get('registers', ()))} writable registers"
        )
    main = ("pd1_dbm", "pd4_dbm", "pump1_current_ma", "pump2_current_ma", "case_temperature_c", "power_dbm")
    values = (readings or {}) | facts
    shown = {name: values[name] for name in main if name in values} | (
        {} if readings else facts.get("settings", {})
    )
    if shown:
        print_line("  " + ", ".join(f"{name} {value}" for name, value in shown.items()))
    if "error" in facts:
        print_line(f"  {facts['error']}")


def restore(bench_file: Path, log: Path | None) -> int:
    with opened(bench_file, log, (), say) as rig, signals_to(lambda: None):
        outcomes = safety.restore(rig)
    for problem in (problems := safety.problems(outcomes)):
        alert(problem)
    for role in rig.bench.instruments:
        if role not in outcomes:
            print_line(f"{role}: nothing to restore")
        elif outcomes[role]:
            print_line(f"{role}: NOT RESTORED")
        else:
            print_line(f"{role}: restored and read back" + ", pumps off" * (role == "edfa"))
    return int(bool(problems))
