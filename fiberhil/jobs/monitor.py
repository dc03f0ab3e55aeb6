"""`fiberhil.monitor`"""

import importlib.util
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.examples import file_or_example
from fiberhil.core.files import PathLike, check_output
from fiberhil.core.protection import protecting_inputs, refuse_an_input
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import Trace
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.models.base import Model
from fiberhil.instruments import safety
from fiberhil.instruments.bench import Bench
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.exchange_log import exchange_log
from fiberhil.instruments.rig import SELF_STARTED_SPEED, opened
from fiberhil.jobs import inputs, monitor_setup
from fiberhil.jobs.inputs import Names, Settings
from fiberhil.monitoring import state as stored
from fiberhil.monitoring.alarms import Announcement
from fiberhil.monitoring.assembly import Plan, assemble
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.monitor import Monitor
from fiberhil.monitoring.network import (
    DEFAULT_AVERAGING_S,
    DEFAULT_INTERVAL_S,
    MAX_INTERVAL_S,
    Network,
    read_bench_or_network,
)
from fiberhil.monitoring.otdr import WantedSetup
from fiberhil.monitoring.places import places_in, refuse_a_second_state
from fiberhil.monitoring.state import State
from fiberhil.monitoring.webhook import Receiver, Webhook
from fiberhil.monitoring.wiring import NetworkWiring, bench_sources
from fiberhil.reports.progress import Progress

_BENCH_TRACES = "alarms"
_LOOPBACK = "127.0.0.1"
_LAST_POSTS_S = 5.0  # how long the waiting posts get to go out, once all polls are made


def monitor(
    bench: PathLike,
    *,
    reference: Trace | Telemetry | PathLike | None = None,
    scenario: Settings | None = None,
    model: Model | PathLike | None = None,
    limits: Limits | dict[str, Any] | PathLike | None = None,
    traces: PathLike | None = None,
    interval_s: float | None = None,
    polls: int | None = None,
    wavelength_nm: int | None = None,
    pulse_width_ns: int | None = None,
    range_km: float | None = None,
    averaging_s: int | None = None,
    state: PathLike | None = None,
    accept: Names = (),
    webhook: str | None = None,
    metrics_port: int | None = None,
    metrics_host: str | None = None,
    log: PathLike | None = None,
    progress: bool = True,
) -> Generator[dict[str, Any], None, None]:
    """Watch amplifiers and fibers, and yield each alarm when it is raised and when it clears.

    Baselines and standing alarms are kept on disk. After a restart, the alarms that stand are yielded first.

    Parameters
    ----------
    bench : path
        A bench file, or a network file. Amplifiers are only read.
    reference : Trace, Telemetry or path, optional
        For a bench file: the healthy trace, whose settings are used, or the amplifier's healthy telemetry. Left out,
        the first healthy polls are the baseline.
    scenario : scenario or path, optional
        For a bench file: the link, to name the branch behind a change. With telemetry as the reference, the amplifier.
    model : model or path, optional
        A `trace-net` in place of the shipped one.
    limits : dict or path, optional
        As for `diagnose`. `change_db` applies to fibers, and the table `amplifier` to amplifiers. The limits in a
        network file come before these.
    traces : path, optional
        The folder in which each alarm's trace is kept. By default it is "alarms" for a bench file, and lies in the
        state folder for a network file.
    interval_s : float, optional
        [s] From one poll to the next; by default 10. It replaces every interval of a network file.
    polls : int, optional
        Stop when each amplifier and fiber has been polled so many times.
    wavelength_nm, pulse_width_ns, range_km, averaging_s : optional
        [nm, ns, km, s] For a bench file: the OTDR's settings.
    state : path, optional
        The folder for baselines, alarms and unsent posts. By default each file has one among the user's own data.
    accept : str or list of str, optional
        Record a repair or a swap of these amplifiers or fibers, or a planned change of channels on these lines. That
        is done by the call itself, whether or not a monitor is running. Nothing is watched unless `polls` is given.
    webhook : str, optional
        A URL to which each alarm is posted as JSON. By default, that in the variable FIBERHIL_WEBHOOK_URL.
    metrics_port : int, optional
        Serve metrics to Prometheus on this port; 0 takes any free one. It needs the extra `prometheus`.
    metrics_host : str, optional
        The address on which they are served; by default loopback.
    log : path, optional
        Append every exchange with an instrument to this file.
    progress : bool
        Whether to say on standard error what is watched, and to give warnings there.

    Yields
    ------
    dict
        With `time`, `state`, `id`, `source`, `kind`, `message`, `place`, `size_db`, `evidence` and `event_id`.

    Examples
    --------
    >>> [alarm["source"] for alarm in fiberhil.monitor("bench", polls=2, progress=False) if alarm["source"] == "otdr"]
    []
    """
    show = Progress(progress)
    log_file = None if log is None else inputs.path_of("log", log)
    given_file = inputs.path_of("bench", bench)
    file = file_or_example(given_file)
    with protecting_inputs():
        layout = read_bench_or_network(file)
        if log_file:
            refuse_an_input(log_file)
    folder = _state_folder(state, layout, file, is_example=file != given_file)
    if polls is not None:
        polls = inputs.whole_number("polls", polls, 0, 2**53)
    names = [str(name) for name in inputs.listed(accept)]
    if names:
        is_running = _record_acceptances(names, layout, folder, show)
        if is_running or polls is None:
            return _nothing()

    if interval_s is not None:
        in_range("interval_s", interval_s, 0, MAX_INTERVAL_S)
    if range_km is not None:
        in_range("range_km", range_km, 0.1, 500)
    of_a_bench: dict[str, object] = {
        "reference": reference,
        "scenario": scenario,
        "wavelength_nm": wavelength_nm,
        "pulse_width_ns": pulse_width_ns,
        "range_km": range_km,
        "averaging_s": averaging_s,
    }
    if isinstance(layout, Network):
        _refuse_with_a_network(of_a_bench)
    trace_folder = None if traces is None else inputs.path_of("traces", traces)
    stated_limits = Limits() if limits is None else inputs.config_of("limits", limits, Limits)
    own_model = monitor_setup.trace_model(model)
    outputs = _Outputs(Receiver.of(webhook), _metrics_address(metrics_host, metrics_port), log_file, show)

    def plan_in(state_folder: Path) -> Plan:
        if isinstance(layout, Network):
            kept = trace_folder or state_folder / "traces"
            check_output(kept / "new.sor", force=True)
            return monitor_setup.NetworkPlanner(layout, kept, interval_s, stated_limits, own_model).plan()
        kept = trace_folder or Path(_BENCH_TRACES)
        if layout.otdr:
            check_output(kept / "new.sor", force=True)
        setup = WantedSetup(wavelength_nm, pulse_width_ns, range_km, averaging_s or DEFAULT_AVERAGING_S)
        every_s = DEFAULT_INTERVAL_S if interval_s is None else interval_s
        return monitor_setup.bench_plan(
            layout, kept, every_s, stated_limits, own_model, reference, scenario, setup
        )

    return _watch(file, layout, folder, plan_in, outputs, polls)


class _Outputs(NamedTuple):
    """Who is told, besides the caller. `metrics` is the host and the port."""

    receiver: Receiver | None
    metrics: tuple[str, int] | None
    log: Path | None
    show: Progress


def _nothing() -> Generator[Announcement, None, None]:
    yield from ()


def _refuse_with_a_network(of_a_bench: dict[str, object]) -> None:
    for name, value in of_a_bench.items():
        if value is not None:
            raise InputError(
                f"{argument(name)} is for a bench file; in a network file, give {name} in the table that it is for"
            )


def _state_folder(
    state: PathLike | None, layout: Bench | Network, file: Path, is_example: bool
) -> Path | None:
    """Return None where nothing should outlast the run: for a replay, and for an example that is given by name."""
    if state is not None:
        return inputs.path_of("state", state)
    if is_example or (isinstance(layout, Bench) and layout.replay_file):
        return None
    folder = stored.default_folder(file)
    is_new = not (folder / stored.DATABASE).exists()
    if is_new and isinstance(layout, Network) and not layout.is_virtual:
        refuse_a_second_state(places_in(layout), folder)
    return folder


def _metrics_address(host: str | None, port: int | None) -> tuple[str, int] | None:
    if port is None:
        if host is not None:
            raise InputError(f"{argument('metrics_host')} needs {argument('metrics_port')}")
        return None
    if importlib.util.find_spec("prometheus_client") is None:
        raise InputError('metrics need the extra `prometheus`: pip install ".[prometheus]"')
    return host or _LOOPBACK, inputs.whole_number("metrics_port", port, 0, 65535)


def _record_acceptances(
    names: list[str], layout: Bench | Network, folder: Path | None, show: Progress
) -> bool:
    """Leave the names in the state, where the monitor finds them. Returns whether one is running."""
    if folder is None or not (folder / stored.DATABASE).is_file():
        where = "" if folder is None else f" in {folder}"
        raise InputError(
            f"there is nothing to accept, since no monitor has kept a state{where}; "
            f"if the monitor runs with {argument('state')}, give the same here"
        )
    if isinstance(layout, Network):
        known = layout.watched_names
        instruments = layout.instrument_names
    else:
        known = [role for role in ("otdr", "edfa") if role in layout.instruments]
        instruments = []
    with State(folder) as state:
        remembered = {*state.sources_with_baselines(), *(alarm.source for alarm in state.alarms())}
        known += sorted(remembered - {*known, *instruments})
        names = [one_of("amplifier, line or fiber", name, known) for name in names]
        for name in names:
            state.put_acceptance(name)
        state.save()
    is_running = stored.is_claimed(folder)
    when = "The running monitor takes it now" if is_running else "The monitor takes it when it next starts"
    show.say(f"Accepted {', '.join(names)}. {when}")
    return is_running


def _watch(
    file: Path,
    layout: Bench | Network,
    folder: Path | None,
    plan_in: Callable[[Path], Plan],
    outputs: _Outputs,
    polls: int | None,
) -> Generator[Announcement, None, None]:
    with ExitStack() as stack:
        is_kept = folder is not None
        if folder is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fiberhil-")))
        plan = plan_in(folder)
        stack.enter_context(stored.claimed(folder))
        is_new = not (folder / stored.DATABASE).exists()
        state = stack.enter_context(State(folder))
        webhook = Webhook(outputs.receiver, state, outputs.show.say)
        board = Board(
            state, webhook, time.time, outputs.show.say, announces_updates=isinstance(layout, Network)
        )
        stack.callback(webhook.close, 0)

        if isinstance(layout, Network):
            watching = _network_monitor(layout, plan, board, outputs, stack)
        else:
            watching = _bench_monitor(file, plan, board, outputs, stack)
        if is_kept:
            outputs.show.say(f"Baselines and alarms are kept in {folder}")
            if is_new:
                outputs.show.say("That state is new, so whatever has no reference is taken to be healthy now")
        if outputs.metrics is not None:
            from fiberhil.monitoring import metrics

            url = stack.enter_context(metrics.served(watching, *outputs.metrics))
            outputs.show.say(f"Metrics are served at {url}")
        yield from watching.run(polls)
        # An interruption saves nothing, just as a kill does. It could leave an alarm on disk without its post.
        webhook.close(_LAST_POSTS_S)
        board.save()


def _bench_monitor(file: Path, plan: Plan, board: Board, outputs: _Outputs, stack: ExitStack) -> Monitor:
    """A bench's instruments must all answer at the start. They are polled in turn, so that a log can be replayed."""
    rig = stack.enter_context(opened(file, outputs.log, ("otdr", "edfa"), outputs.show.say))
    for error in rig.failures.values():
        raise error
    safety.require_restored(rig)
    identities = " and ".join(str(driver.identity) for driver in rig.drivers.values())
    outputs.show.say(f"Watching {identities}; Ctrl-C stops")
    return assemble(plan, bench_sources(rig), board, rig.clock, has_threads=False, is_strict=True)


def _network_monitor(
    network: Network, plan: Plan, board: Board, outputs: _Outputs, stack: ExitStack
) -> Monitor:
    is_temporary = network.starts_itself
    if is_temporary:
        from fiberhil.monitoring.virtual import serve_network

        speed = network.virtual.speed or SELF_STARTED_SPEED
        served = stack.enter_context(serve_network(network, speed))
        network = network.at(served.addresses, served.keys, speed=speed, control_port=served.control_port)
    log = stack.enter_context(exchange_log(outputs.log, outputs.show.say))
    wiring = NetworkWiring(network, plan, is_temporary, log)
    stack.callback(wiring.close)

    # Only a file that `bench serve` wrote has a control port. A speed that is left in any other must not hurry hardware.
    speed = (network.virtual.speed or 1.0) if network.virtual.control_port else 1.0
    watching = assemble(plan, wiring.sources, board, Clock(speed))
    stack.callback(watching.stop, wiring.cancel_waits)
    outputs.show.say(f"Watching amplifiers: {len(plan.amplifiers)}, fibers: {len(plan.fibers)}; Ctrl-C stops")
    return watching
