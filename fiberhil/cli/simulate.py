"""`fiberhil simulate`"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from fiberhil.cli import options
from fiberhil.core.errors import InputError
from fiberhil.core.faults import AMPLIFIER_CLASSES, FIBER_CLASSES

Fault = TypeVar("Fault")
_LINK_KEYS = {"otdr", "link", "receiver", "fiber_seed"}
_AMPLIFIER_KEYS = {"amplifier", "channels", "operation", "timeline", "change", "transient", "unit"}


@dataclass(frozen=True)
class Request:
    """The options of one call."""

    scenario: Path | None
    faults: tuple[str, ...]
    severities: tuple[float, ...]
    gain_db: float | None
    input_dbm: float | None
    position_m: float | None
    branch: str | None
    ideal: bool
    seed: int
    output: Path | None
    plot: Path | None
    as_json: bool
    force: bool

    def faults_to_vary(
        self, stated: Sequence[Fault], make: Callable[..., Fault]
    ) -> tuple[Sequence[Fault], list[tuple[Fault, float | None]]]:
        """Return the faults that stay as stated, and those that the options apply to, with their severities.

        The latter are the faults of --fault, or else the file's.
        """
        added = [make(kind=kind) for kind in self.faults]
        kept, varied = (stated, added) if added else ((), list(stated))
        if len(self.severities) > 1 and len(self.severities) != len(varied):
            raise InputError(f"--severity is given {len(self.severities)} times for {len(varied)} faults")
        if not varied and (self.severities or self.position_m is not None or self.branch):
            raise InputError("a severity or a place needs a fault; add --fault")
        return kept, list(zip(varied, itertools.cycle(self.severities or [None]), strict=False))

    def refuse(self, subject: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"--{name.replace('_', '-')} does not apply to {subject}")

    def provenance(self, scenario: dict[str, Any]) -> dict[str, Any]:
        return {"scenario": scenario, "seed": self.seed, "ideal": self.ideal}


@click.command()
@click.argument("scenario", type=options.PATH, required=False)
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="NAME",
    help="A fault to add; repeat to combine. See `list faults`.",
)
@click.option(
    "--severity",
    "severities",
    type=float,
    multiple=True,
    metavar="DB",
    help="Once for all faults, or once for each.",
)
@click.option("--gain-db", type=float, help="Amplifier gain set point.  [default: 25]")
@click.option("--input-dbm", type=float, help="Amplifier input, all channels together.  [default: -10]")
@click.option("--position-m", type=float, help="Where a fiber fault lies, from the start of the link.")
@click.option("--branch", help="The PON branch of a fiber fault, such as 2 or 2.3.")
@click.option(
    "--ideal", is_flag=True, help="Leave out noise, and on a trace ripple, ghosts and the receiver."
)
@click.option("--seed", type=click.IntRange(0, 2**53), default=0, help="Seed of the noise.  [default: 0]")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE",
    help="Write the telemetry or trace: .csv, .h5 or .sor.",
)
@options.plot
@options.as_json
@options.force
def simulate(**given: Any) -> None:
    """Simulate an amplifier or an OTDR trace, with faults.

    SCENARIO is a TOML file that sets everything else; `fiberhil list examples` names some to start from.
    Without one, the fault's name chooses between an amplifier and a 15 km link.
    """
    from fiberhil.formats.toml import read_toml

    request = Request(**given)
    options.check_target(request.plot, options.PLOT_SUFFIXES, request.force)
    if request.scenario and request.scenario.suffix.lower() in (".sor", ".h5", ".csv"):
        raise InputError(f"{request.scenario} is no scenario; to look at it, use `fiberhil inspect`")
    data = read_toml(request.scenario) if request.scenario else {}
    if request.scenario and not data:
        raise InputError(f"{request.scenario} is empty; `fiberhil list examples` names some to start from")
    if _is_link(request, data):
        from fiberhil.cli import simulate_link

        simulate_link.run(request, data)
    else:
        from fiberhil.cli import simulate_amplifier

        simulate_amplifier.run(request, data)


def _is_link(request: Request, data: dict[str, Any]) -> bool:
    """The scenario's tables decide, else the faults' names."""
    from fiberhil.core.checks import fold, one_of

    tables = {fold(key): value for key, value in data.items()}
    if "recipe" in tables:
        raise InputError(f"{request.scenario} is a recipe; run it with `fiberhil generate`")
    for key in tables:
        one_of("key", key, sorted({"format_version", "fault", *_LINK_KEYS, *_AMPLIFIER_KEYS}))
    stated = tables["fault"] if isinstance(tables.get("fault"), list) else []
    names = [
        str(value)
        for fault in stated
        if isinstance(fault, dict)
        for key, value in fault.items()
        if fold(key) == "kind"
    ]
    kinds = {
        one_of("fault", name, AMPLIFIER_CLASSES + FIBER_CLASSES) for name in (*request.faults, *names)
    } - {"normal"}
    link = bool(
        _LINK_KEYS & set(tables) or (not _AMPLIFIER_KEYS & set(tables) and kinds & set(FIBER_CLASSES))
    )
    if misfits := sorted(kinds - set(FIBER_CLASSES if link else AMPLIFIER_CLASSES)):
        subjects = ("an amplifier", "a link")
        raise InputError(f"{misfits[0]} is a fault of {subjects[not link]}, and this is {subjects[link]}")
    return link
