"""`fiberhil bench check`, `run` and `restore`"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from fiberhil.cli import options
from fiberhil.cli.example import example_path
from fiberhil.cli.output import complain, duration, print_json, print_line, progress_bar, say
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.datasets import hdf5
from fiberhil.datasets.partial import partial_folder
from fiberhil.datasets.store import SPLITS, Dataset
from fiberhil.instruments import safety
from fiberhil.instruments.bench import DEFAULT_BENCH, Bench
from fiberhil.instruments.campaigns import load_campaign, runner
from fiberhil.instruments.rig import Rig, TelemetryReader, connected


@contextmanager
def opened(bench_file: Path | None, log: Path | None, roles: Iterable[str] | None = None) -> Iterator[Rig]:
    bench = Bench.read(bench_file or DEFAULT_BENCH)
    with (
        log.open("a", buffering=1, encoding="utf-8") if log else nullcontext() as stream,
        connected(bench, roles, stream) as rig,
    ):
        yield rig


def check(bench_file: Path | None, log: Path | None, as_json: bool) -> int:
    failed = 0
    with opened(bench_file, log) as rig:
        for role, instrument in rig.bench.instruments.items():
            facts: dict[str, Any] = {"role": role, "driver": instrument.driver, "address": instrument.address}
            try:
                driver = rig.need(role, "this check")
                facts |= driver.identity._asdict() | {"virtual": driver.identity.virtual}
                facts |= _amplifier_state(rig) if role == "edfa" else {"settings": driver.snapshot()}
                if role == "power_meter":
                    facts["power_dbm"] = round(driver.power_dbm(), 2)
                if safety.record_path(driver).exists():
                    raise FiberhilError(
                        "in a campaign, or left altered by one; if none is running, run `fiberhil bench restore`"
                    )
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


def run(
    campaign: str,
    bench_file: Path | None,
    output: Path | None,
    dry_run: bool,
    allow_register_writes: bool,
    finish: bool,
    log: Path | None,
    force: bool,
) -> None:
    path = Path(campaign)
    chosen = load_campaign(path if path.suffix or path.is_file() else example_path(campaign))
    output = output or Path(f"{path.stem}.h5")
    if not dry_run:
        options.check_target(output, hdf5.SUFFIXES, force)
    with opened(bench_file, log, chosen.roles) as rig:
        station = runner.prepare(chosen, rig, allow_register_writes or dry_run or finish)
        waiting_s, talking_s = station.durations_s()
        here = (
            f", and about {duration(max(waiting_s / rig.clock.speed, talking_s))} on this virtual bench"
            * rig.virtual
        )
        for line in (
            *station.notes,
            f"{len(station.points):,} points: about {duration(max(waiting_s, talking_s))} in real time{here}",
        ):
            (print_line if dry_run else say)(line)
        if dry_run:
            return
        try:
            with progress_bar(chosen.campaign, len(station.points)) as advance:
                outcome = runner.run(
                    chosen, rig, station, output, force=force, finish=finish, progress=advance
                )
        except (KeyboardInterrupt, FiberhilError) as error:
            if not isinstance(error, InputError) and partial_folder(output).exists():
                say(
                    f"The points taken are kept in {partial_folder(output)}. The same command resumes; --finish ends here."
                )
            raise
    with Dataset(output) as dataset:
        sizes = ", ".join(f"{len(dataset.indices(split)):,} {split}" for split in SPLITS)
        print_line(
            f"Wrote {len(dataset):,} {dataset.description.origin} {dataset.description.kind} to {output}: {sizes}"
        )
        if not len(dataset.indices("test")):
            print_line("Nothing fell to the test split: that takes three runs, or three links of one label")
    print_line(
        f"Points: {outcome.taken:,} of {len(station.points):,}"
        + f", {outcome.resumed:,} from an earlier run" * bool(outcome.resumed)
    )
    for line in (
        *station.notes,
        *outcome.findings,
        *(f"Stopped before point {stop['before_point']}: {stop['stopped']}" for stop in outcome.stops),
    ):
        print_line(line)
    if station.touches:
        print_line(
            "The instruments' settings are restored" + ", and the pumps are off" * ("edfa" in chosen.roles)
        )


def restore(bench_file: Path, log: Path | None) -> int:
    with opened(bench_file, log) as rig:
        roles, problems = safety.restore(rig)
        for role, driver in rig.drivers.items():
            done = (
                "restored and read back" + ", pumps off" * (role == "edfa")
                if role in roles
                else "nothing to restore"
            )
            print_line(f"{role}: {'NOT RESTORED' if safety.record_path(driver).exists() else done}")
    for problem in problems:
        complain(problem)
    return int(bool(problems))
