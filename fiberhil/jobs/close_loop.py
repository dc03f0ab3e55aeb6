"""`fiberhil.close_loop`"""

import inspect
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range
from fiberhil.core.errors import ControllerError, InputError
from fiberhil.core.user_code import code_name, load, one_line, refuse_while_loading
from fiberhil.diagnosis.controllers.judge import Outcome, judged
from fiberhil.instruments.controllers import remote
from fiberhil.instruments.controllers.timing import Lateness, Paced, stall_alarm
from fiberhil.jobs.plant import ScenarioLike, loop_scenario
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.loop import LoopResult
from fiberhil.simulator.edfa.battery import Case, battery_cases, own_case
from fiberhil.simulator.edfa.firmware import OwnController
from fiberhil.simulator.edfa.plant import AmplifierPlant
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.edfa.transient import Controller, course_of, drive
from fiberhil.simulator.edfa.transient_settings import Electronics

_OUR_NAME = "our controller"


class _Candidate(NamedTuple):
    """A controller under test.

    `for_case` gives the callable for one run. `stall_s` is the timeout for a user's Python code. A socket and a serial
    line have timeouts of their own.
    """

    name: str
    for_case: Callable[[Case], Controller]
    stall_s: float | None = None


def close_loop(
    controller: Callable[..., Any] | str | None = None,
    scenario: ScenarioLike = None,
    *,
    listen: int | str | None = None,
    serial: str | os.PathLike[str] | None = None,
    baud: int = 115_200,
    settings: dict[str, Any] | None = None,
    battery: bool = False,
    real_time: bool = False,
    timeout_s: float = 5.0,
    ideal: bool = False,
    seed: int = 0,
    progress: bool = True,
    **electronics: float | None,
) -> LoopResult:
    """Run a controller against the simulated amplifier, and measure its gain transients beside those of ours.

    Parameters
    ----------
    controller : function, class or "FILE.py:NAME", optional
        It is called with each period's readings, and returns a dict with any of `pump1_current_ma`,
        `pump2_current_ma` and `voa_db`. If it is a class, each run gets a new instance.
        Left out, our own controller.
    scenario : str, Path, dict or scenario, optional
        As for `Plant`. Its `[transient]` is played. If it has none, a battery of drops and adds is played.
    listen : int or str, optional
        In place of `controller`, wait for a program to connect to this port on loopback, or to "HOST:PORT".
    serial : str or Path, optional
        In place of `controller`, the serial port of a microcontroller.
    baud : int
        The serial port's baud rate.
    settings : dict, optional
        Arguments for the controller's class, or keys of `[controller]` for our own.
    battery : bool
        Run the battery even though the scenario has a `[transient]`.
    real_time : bool
        Pace the periods by the clock, and count the late ones. Otherwise the plant waits for each answer.
    timeout_s : float
        [s] The longest wait for an answer.
    ideal : bool
        Leave out the noise and the converters' steps.
    seed : int
        The seed of the noise.
    progress : bool
        Say on standard error where a controller is awaited.
    **electronics
        Keys of the scenario's `[plant]` to change, such as `period_us` and `delay_us`.

    Returns
    -------
    LoopResult
        `overshoot_db`, `undershoot_db`, `settling_us` and `offset_db` are the worst of all runs, and `verdict` checks
        them against the scenario's `[specification]`. `record` is a Telemetry with a row for each period.
        `ours` is the same result for our own controller.

    Raises
    ------
    ControllerError
        If the controller fails, stalls, disconnects or sends an invalid command. Its `result` is the run so far.

    Examples
    --------
    >>> def held(now):
    ...     return {}
    >>> result = fiberhil.close_loop(held, "transient", period_us=10)
    >>> result.verdict, round(result.overshoot_db), result.ours.verdict
    ('fail', 7, 'pass')
    """
    refuse_while_loading("runs a loop")
    sources = {"controller": controller, "listen": listen, "serial": serial}
    given = [argument(name) for name, value in sources.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"give only one of {' and '.join(given)}")
    if settings and (listen is not None or serial is not None):
        raise InputError(f"{argument('settings')} cannot reach a controller on a socket or a serial line")
    timeout_s = float(in_range("timeout_s", timeout_s, 0.2, 86_400))
    baud = int(in_range("baud", baud, 50, 100_000_000))
    resolved = loop_scenario(scenario, ideal, electronics)
    if not given:
        resolved = resolved.updated(controller=resolved.controller.updated(**settings or {}))
    bench = _TestBench(resolved, battery, int(in_range("seed", seed, 0, 2**53)))

    def announce(address: str) -> None:
        Progress(progress).say(f"Waiting for a controller at {address}")

    if not given:
        return bench.run(bench.our_candidate(), real_time)
    # Ours runs first, so that a board never has to wait for the simulator to be compiled.
    ours = bench.run(bench.our_candidate(), real_time=False)
    if controller is not None:
        return bench.run(_in_python(controller, settings or {}, timeout_s), real_time, ours)
    if listen is not None:
        link = remote.on_socket(listen, timeout_s, announce)
        name = "the controller on the socket"
    else:
        link = remote.on_serial_line(str(serial), baud, timeout_s)
        name = f"the controller on {serial}"
    with link as far_end:
        return bench.run(_Candidate(name, lambda _: far_end), real_time, ours)


class _TestBench:
    """The cases of one scenario, on one unit and with the same noise for every controller."""

    def __init__(self, scenario: AmplifierScenario, battery: bool, seed: int) -> None:
        self.scenario = scenario
        self.electronics = scenario.plant or Electronics()
        self.seed = seed
        if scenario.transient and not battery:
            if scenario.operation.mode == "power":
                raise InputError(
                    'the figures are those of constant gain, and this scenario has mode = "power"'
                )
            self.cases = [own_case(scenario, scenario.transient)]
        else:
            self.cases = battery_cases(scenario)
        for case in self.cases:
            if case.event.edge_us > 1e3 * case.event.duration_ms:
                raise InputError(
                    f"the run would end before its event does: edge_us = {case.event.edge_us:g} is longer than "
                    f"duration_ms = {case.event.duration_ms:g}"
                )
        scenario.check_run_length(sum(case.event.end_us for case in self.cases), self.electronics.period_us)
        self.amplifier = scenario.build()

    def our_candidate(self) -> _Candidate:
        def for_case(case: Case) -> Controller:
            return OwnController(self.amplifier, case.operation, self.electronics, self.scenario.controller)

        return _Candidate(_OUR_NAME, for_case)

    def run(self, candidate: _Candidate, real_time: bool, ours: LoopResult | None = None) -> LoopResult:
        """Run every case. If the controller fails, the error carries the result so far."""
        outcomes: list[Outcome] = []
        lateness = Lateness() if real_time else None
        faults = self.scenario.severities_db()

        def result(error: str = "") -> LoopResult:
            return LoopResult(
                self.scenario,
                self.seed,
                candidate.name,
                tuple(self.cases),
                tuple(outcomes),
                ours,
                lateness,
                error,
            )

        for case in self.cases:
            plant = AmplifierPlant(
                self.amplifier,
                case.operation,
                case.event,
                self.electronics,
                faults,
                self.seed,
                keep_rows=True,
            )
            try:
                _play(plant, case, candidate, lateness)
            except (ControllerError, KeyboardInterrupt) as error:
                outcomes.append(judged(self.scenario, case, course_of(plant, case.event), is_complete=False))
                error.result = result(str(error) or "interrupted")  # type: ignore[union-attr]
                raise
            outcomes.append(judged(self.scenario, case, course_of(plant, case.event), is_complete=True))
        return result()


def _play(plant: AmplifierPlant, case: Case, candidate: _Candidate, lateness: Lateness | None) -> None:
    controller = candidate.for_case(case)
    with ExitStack() as stack:
        if candidate.stall_s:
            stack.enter_context(stall_alarm(plant, candidate.stall_s))
        if lateness is None:
            drive(plant, controller, case.event.end_us)
        else:
            paced = Paced(controller, lateness)
            drive(plant, paced, case.event.end_us)
            paced.wait_for(plant.readings)


def _named_callable(controller: Callable[..., Any] | str) -> tuple[str, Callable[..., Any]]:
    """Return a Python controller's name, and its function or class. FILE.py:NAME is loaded."""
    if callable(controller):
        return getattr(controller, "__name__", type(controller).__name__), controller
    if not isinstance(controller, str):
        raise InputError(
            f"controller must be a function, a class or FILE.py:NAME, and is a {type(controller).__name__}"
        )
    code = code_name(controller)
    if code is None:
        raise InputError(f"{argument('controller')} takes FILE.py:NAME, and got {controller!r:.60}")
    loaded = load(code)
    if not callable(loaded):
        raise InputError(
            f"{controller} is a {type(loaded).__name__}, and a controller is a function or a class"
        )
    return controller, loaded


def _in_python(
    controller: Callable[..., Any] | str, settings: dict[str, Any], timeout_s: float
) -> _Candidate:
    name, function = _named_callable(controller)
    if not inspect.isclass(function):
        if settings:
            raise InputError(f"{argument('settings')} needs a controller that is a class, and {name} is not")
        return _Candidate(name, lambda _: function, timeout_s)

    its_class: Callable[..., Any] = function
    has_run = False

    def new_instance(_: Case) -> Controller:
        nonlocal has_run
        try:
            instance = its_class(**settings)
        except Exception as error:
            if has_run:  # the earlier runs are worth keeping
                raise ControllerError(f"{name} could not be made again: {one_line(error)}") from error
            raise InputError(f"{name} could not be made: {one_line(error)}") from error
        if not callable(instance):
            raise InputError(
                f"{name} needs a method __call__(self, now), which answers each period's readings"
            )
        has_run = True
        return instance

    return _Candidate(name, new_instance, timeout_s)
