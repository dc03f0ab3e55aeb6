"""Put a monitor together from the settings of each thing, and from what reads it."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.monitoring.amplifiers.line import LineWatcher
from fiberhil.monitoring.amplifiers.polls import Reading
from fiberhil.monitoring.amplifiers.settings import AmplifierSettings
from fiberhil.monitoring.amplifiers.watcher import AmplifierWatcher
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.fiber import FiberSettings, FiberWatcher
from fiberhil.monitoring.monitor import Monitor, MonitorClock
from fiberhil.monitoring.otdr import TraceSource
from fiberhil.monitoring.places import follow_renames


class Plan(NamedTuple):
    """All that is watched.

    Attributes
    ----------
    lines : by name, the amplifiers of each in the light's order.
    fed_amplifiers : by fiber, the amplifier that it feeds.
    places : by name, where each amplifier and fiber is plugged in. A bench has none, since its names are fixed.
    """

    amplifiers: list[AmplifierSettings]
    fibers: list[FiberSettings]
    lines: dict[str, list[str]]
    fed_amplifiers: dict[str, str]
    places: dict[str, str]


class Sources(NamedTuple):
    """What reads each amplifier and each fiber, by name."""

    amplifiers: Mapping[str, Callable[[], Reading]]
    fibers: Mapping[str, TraceSource]


def assemble(
    plan: Plan,
    sources: Sources,
    board: Board,
    clock: MonitorClock,
    has_threads: bool = True,
    is_strict: bool = False,
) -> Monitor:
    """Return a monitor that has the stored baselines and alarms. The last two arguments are those of `Monitor`."""
    follow_renames(plan.places, board)
    amplifiers = {}
    for amplifier in plan.amplifiers:
        amplifiers[amplifier.name] = AmplifierWatcher(amplifier, sources.amplifiers[amplifier.name], board)
    fibers = {fiber.name: FiberWatcher(fiber, sources.fibers[fiber.name], board) for fiber in plan.fibers}
    feeding = {amplifier: fibers[fiber] for fiber, amplifier in plan.fed_amplifiers.items()}

    lines = []
    for name, members in plan.lines.items():
        lines.append(LineWatcher(name, [amplifiers[member] for member in members], board, feeding))
    for watcher in amplifiers.values():
        if watcher.settings.line is None:
            lines.append(LineWatcher(None, [watcher], board, feeding))

    # A computer's clock may have been set back, and a virtual one runs ahead.
    newest_s = max((watcher.baseline.newest_s for watcher in amplifiers.values()), default=0.0)
    start_s = max(time.time(), newest_s + 1)
    watched = [*fibers.values(), *amplifiers.values()]
    monitor = Monitor(watched, lines, board, clock, start_s, has_threads, is_strict)
    _warn_of_forgotten_alarms(monitor)
    return monitor


def _warn_of_forgotten_alarms(monitor: Monitor) -> None:
    """Nothing shows that such an alarm has ended, and the wrong file may have been given. So it stands."""
    known = set(monitor.watched)
    for thing in monitor.watched.values():
        known.update(thing.instruments)
    for source in sorted({alarm.source for alarm in monitor.board.standing()} - known):
        monitor.board.say(
            f"Warning: {source} is no longer in the file, and its alarms still stand. "
            f"To clear them, give {argument('accept')} with its name"
        )
