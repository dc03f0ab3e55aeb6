"""`fiberhil.simulate`"""

import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold, in_range, one_of
from fiberhil.core.config import Config
from fiberhil.core.errors import InputError
from fiberhil.core.examples import file_or_example
from fiberhil.core.faults import AMPLIFIER_FAULTS, FIBER_CLASSES
from fiberhil.core.files import PathLike
from fiberhil.formats.toml import read_toml

if TYPE_CHECKING:  # each simulator is loaded only when it is needed
    from fiberhil.reports.results.amplifier_simulation import AmplifierSimulation
    from fiberhil.reports.results.cable_simulation import CableSimulation
    from fiberhil.reports.results.line_simulation import LineSimulation
    from fiberhil.reports.results.link_simulation import LinkSimulation

Fault = TypeVar("Fault")
Scenario = TypeVar("Scenario", bound=Config)

# The tables that show which kind of scenario a file holds.
_LINK_KEYS = {"otdr", "link", "receiver", "fiber_seed"}
_AMPLIFIER_KEYS = {
    "amplifier", "channels", "operation", "timeline", "change", "transient", "unit",
    "plant", "controller", "battery", "specification",
}  # fmt: skip
_SHARED_KEYS = {"format_version", "fault"}


class ScenarioTables(NamedTuple):
    """A scenario that has been read but not checked, and the file that it comes from, if any."""

    path: Path | None
    tables: dict[str, Any]

    def has(self, table: str) -> bool:
        return any(fold(key) == table for key in self.tables)

    def checked(self, kind: type[Scenario]) -> Scenario:
        """Return the tables as a scenario of this kind. An error names the file."""
        if self.path:
            return kind.from_file_data(self.tables, self.path)
        return kind(**self.tables)


class _Options(NamedTuple):
    """The arguments of `simulate` that change a scenario. What was not given is None, or empty."""

    kinds: list[str]
    severities_db: list[float]
    gain_db: float | None
    input_dbm: float | None
    position_m: float | None
    branch: int | str | None
    amplifier: int | None
    ideal: bool
    seed: int


class _Faults(NamedTuple, Generic[Fault]):
    """The faults that stay as the scenario states them, and those that the arguments change, with their severities."""

    kept: Sequence[Fault]
    changed: list[tuple[Fault, float | None]]


def simulate(
    scenario: Config | dict[str, Any] | PathLike | None = None,
    *,
    fault: str | Sequence[str] = (),
    severity_db: float | Sequence[float] = (),
    gain_db: float | None = None,
    input_dbm: float | None = None,
    position_m: float | None = None,
    branch: int | str | None = None,
    amplifier: int | None = None,
    ideal: bool = False,
    seed: int = 0,
) -> "LinkSimulation | AmplifierSimulation | CableSimulation | LineSimulation":
    """Simulate an OTDR trace, a cable, an amplifier or a line of them, with faults.

    Parameters
    ----------
    scenario : str, Path, dict or scenario, optional
        The name of an example, a TOML file, its tables, or a twin's scenario. Left out, the fault's name chooses
        between an amplifier and a 15 km link.
    fault : str or list of str
        Faults to add, such as "tap" or "pump1". With none, the severity and the place apply to the scenario's own.
    severity_db : float or list of float
        [dB] One value for all faults, or one for each. A fiber fault's severity is its loss.
    gain_db, input_dbm : float, optional
        An amplifier's set point [dB], and its input, all channels together [dBm].
    position_m : float, optional
        [m] Where a fiber fault lies, from the start of the link.
    branch : int or str, optional
        The PON branch of a fiber fault, such as 2 or "2.3".
    amplifier : int, optional
        In a line, the amplifier of a fault, or the one after the span of a "span-loss". By default the second.
    ideal : bool
        Leave out noise, and on a trace also ripple, ghosts and the receiver.
    seed : int
        The seed of the noise.

    Returns
    -------
    LinkSimulation or AmplifierSimulation
        Its `record` is the Trace or the Telemetry, and its `scenario` has the faults added. A scenario with a
        `[cable]` gives a CableSimulation, which `fiberhil.write` turns into a folder of traces from each end.
        One with a `[line]` gives a LineSimulation.

    Examples
    --------
    >>> run = fiberhil.simulate(fault="tap", severity_db=0.2, position_m=7000)
    >>> [(event.position_m, event.true_loss_db) for event in run.events if event.kind == "tap"]
    [(7000.0, 0.2)]
    """
    options = _Options(
        kinds=[fault] if isinstance(fault, str) else list(fault),
        severities_db=list(severity_db) if hasattr(severity_db, "__iter__") else [severity_db],
        gain_db=gain_db,
        input_dbm=input_dbm,
        position_m=position_m,
        branch=branch,
        amplifier=amplifier,
        ideal=ideal,
        seed=int(in_range("seed", seed, 0, 2**53)),
    )
    given = scenario_tables(scenario)
    if given.has("cable"):
        return _cable(given, options)
    if given.has("line"):
        return _line(given, options)
    _refuse("anything but a line", amplifier=amplifier)
    if _is_link(given, options.kinds):
        return _link(given, options)
    return _amplifier(given, options)


def scenario_tables(scenario: Config | dict[str, Any] | PathLike | None) -> ScenarioTables:
    """Read a scenario that is given as for `simulate`. Return the file that it comes from, if any, and its tables."""
    if scenario is None:
        return ScenarioTables(None, {})
    if isinstance(scenario, dict | Config):
        return ScenarioTables(None, dict(scenario))
    if not isinstance(scenario, str | os.PathLike):
        raise InputError(
            f"scenario must be a name, a path, a dict or a scenario, and is a {type(scenario).__name__}"
        )
    path = file_or_example(scenario)
    if path.suffix.lower() in (".sor", ".h5", ".csv"):
        raise InputError(f"{path} is no scenario; to look at it, use `fiberhil inspect`")
    tables = read_toml(path)
    if not tables:
        raise InputError(f"{path} is empty; `fiberhil list examples` names some to start from")
    return ScenarioTables(path, tables)


def _cable(given: ScenarioTables, options: _Options) -> "CableSimulation":
    from fiberhil.reports.results.cable_simulation import CableSimulation
    from fiberhil.simulator.otdr.cable import CableScenario

    _refuse(
        "a cable",
        gain_db=options.gain_db,
        input_dbm=options.input_dbm,
        branch=options.branch,
        ideal=options.ideal or None,
        amplifier=options.amplifier,
        fault=options.kinds or None,
        severity_db=options.severities_db or None,
        position_m=options.position_m,
    )
    return CableSimulation(given.checked(CableScenario), options.seed)


def _line(given: ScenarioTables, options: _Options) -> "LineSimulation":
    from fiberhil.reports.results.line_simulation import LineSimulation
    from fiberhil.simulator import line

    _refuse("a line", position_m=options.position_m, branch=options.branch)
    scenario = given.checked(line.LineScenario)
    faults = _faults(scenario.fault, line.LineFault, options, has_place=options.amplifier is not None)
    changed = [
        fault.updated(severity_db=severity_db, amplifier=options.amplifier)
        for fault, severity_db in faults.changed
    ]
    operation = scenario.operation.updated(gain_db=options.gain_db, input_dbm=options.input_dbm)
    scenario = scenario.updated(operation=operation, fault=(*faults.kept, *changed))
    noise_seed = None if options.ideal else options.seed
    return LineSimulation(scenario, line.record(scenario, noise_seed))


def _link(given: ScenarioTables, options: _Options) -> "LinkSimulation":
    from fiberhil.reports.results.link_simulation import LinkSimulation
    from fiberhil.simulator.otdr import FiberFault, LinkScenario

    _refuse("a link", gain_db=options.gain_db, input_dbm=options.input_dbm)
    scenario = given.checked(LinkScenario)
    has_place = options.position_m is not None or bool(options.branch)
    faults = _faults(scenario.fault, FiberFault, options, has_place)
    changed = [
        fault.updated(loss_db=severity_db, position_m=options.position_m, branch=options.branch)
        for fault, severity_db in faults.changed
    ]
    scenario = scenario.updated(fault=(*faults.kept, *changed))
    shot = scenario.shoot(options.seed, options.ideal)
    return LinkSimulation(scenario, options.seed, options.ideal, shot.trace, shot.events)


def _amplifier(given: ScenarioTables, options: _Options) -> "AmplifierSimulation":
    from fiberhil.reports.results.amplifier_simulation import AmplifierSimulation
    from fiberhil.simulator.edfa import aging, simulate_transient
    from fiberhil.simulator.edfa.scenario import AmplifierScenario
    from fiberhil.simulator.edfa.transient_settings import Electronics

    _refuse("an amplifier", position_m=options.position_m, branch=options.branch)
    scenario = given.checked(AmplifierScenario)
    if scenario.operation.mode == "power":
        _refuse("an amplifier in power mode", gain_db=options.gain_db)
    faults = _faults(scenario.fault, aging.Fault, options, has_place=False)
    changed = [fault.updated(severity_db=severity_db) for fault, severity_db in faults.changed]
    operation = scenario.operation.updated(gain_db=options.gain_db, input_dbm=options.input_dbm)
    scenario = scenario.updated(operation=operation, fault=(*faults.kept, *changed))
    if scenario.transient:
        electronics = scenario.plant or Electronics.ideal()
        scenario.check_run_length(scenario.transient.end_us, electronics.period_us)

    unit = scenario.build()
    severities_db = scenario.severities_db()
    healthy = unit.steady_state(operation)
    faulty = unit.steady_state(operation, severities_db)
    transient = None
    if scenario.transient:
        transient = simulate_transient(
            unit, operation, scenario.transient, severities_db, scenario.plant, scenario.controller
        )
    return AmplifierSimulation(scenario, options.seed, options.ideal, unit, healthy, faulty, transient)


def _refuse(subject: str, **arguments: object) -> None:
    """Raise an InputError if any of these arguments was given."""
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{argument(name)} does not apply to {subject}")


def _faults(
    stated: Sequence[Fault], make_fault: Callable[..., Fault], options: _Options, has_place: bool
) -> _Faults[Fault]:
    """A severity and a place apply to the faults that the arguments add. If they add none, to the scenario's own."""
    kept: Sequence[Fault] = ()
    changed = list(stated)
    if options.kinds:
        kept = stated
        changed = [make_fault(kind=kind) for kind in options.kinds]

    count = len(options.severities_db)
    if count > 1 and count != len(changed):
        raise InputError(f"{argument('severity_db')} is given {count} times for {len(changed)} faults")
    if not changed and (count or has_place):
        raise InputError(f"a severity or a place needs a fault; add {argument('fault')}")
    severities_db: Sequence[float | None] = options.severities_db or [None]
    return _Faults(kept, list(zip(changed, itertools.cycle(severities_db), strict=False)))


def _is_link(given: ScenarioTables, added_kinds: list[str]) -> bool:
    """Tell a link from an amplifier: by the scenario's tables if they show it, and else by the faults' names."""
    if given.has("recipe"):
        raise InputError(f"{given.path or 'this'} is a recipe; run it with `fiberhil generate`")
    tables = {fold(key): value for key, value in given.tables.items()}
    for key in tables:
        one_of("key", key, sorted(_SHARED_KEYS | _LINK_KEYS | _AMPLIFIER_KEYS))
    kinds = set()
    for name in [*added_kinds, *_stated_kinds(tables.get("fault"))]:
        kinds.add(one_of("fault", name, (*AMPLIFIER_FAULTS, *FIBER_CLASSES)))
    of_links = sorted(kinds - set(AMPLIFIER_FAULTS))
    of_amplifiers = sorted(kinds - set(FIBER_CLASSES))

    if tables.keys() & _LINK_KEYS:
        is_link = True
    elif tables.keys() & _AMPLIFIER_KEYS:
        is_link = False
    else:
        is_link = bool(of_links)
    if is_link and of_amplifiers:
        raise InputError(f"{of_amplifiers[0]} is a fault of an amplifier, and this is a link")
    if not is_link and of_links:
        raise InputError(f"{of_links[0]} is a fault of a link, and this is an amplifier")
    return is_link


def _stated_kinds(fault_tables: object) -> list[str]:
    """Return the kinds that unchecked `[[fault]]` tables name. What is malformed is left for the scenario to refuse."""
    if not isinstance(fault_tables, list):
        return []
    kinds = []
    for table in fault_tables:
        if isinstance(table, dict):
            kinds += [str(value) for key, value in table.items() if fold(key) == "kind"]
    return kinds
