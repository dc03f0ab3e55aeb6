"""`fiberhil simulate`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from fiberhil.cli import options
from fiberhil.core.errors import InputError


@dataclass(frozen=True)
class Request:
    """The options of one call."""

    scenario: Path | None
    faults: tuple[str, ...]
    severities: tuple[float, ...]
    gain_db: float | None
    input_dbm: float | None
    ideal: bool
    seed: int
    output: Path | None
    plot: Path | None
    as_json: bool
    force: bool

    def severity_of_each(self, count: int) -> list[float | None]:
        """Spread the severities that were given over `count` faults."""
        if len(self.severities) > 1 and len(self.severities) != count:
            raise InputError(f"--severity is given {len(self.severities)} times for {count} faults")
        if self.severities and not count:
            raise InputError("--severity needs a fault; add --fault")
        given: list[float | None] = list(self.severities) or [None]
        return given if len(given) == count else given * count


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
@click.option("--ideal", is_flag=True, help="Leave out noise and rounding.")
@click.option("--seed", type=click.IntRange(0, 2**53), default=0, help="Seed of the noise.  [default: 0]")
@click.option(
    "-o", "--output", type=options.PATH, metavar="FILE", help="Write the telemetry series: .csv or .h5."
)
@options.plot
@options.as_json
@options.force
def simulate(**given: Any) -> None:
    """Simulate an amplifier, healthy and with faults.

    SCENARIO is a TOML file that sets everything else; `fiberhil example amplifier` prints one.
    """
    from fiberhil.cli import simulate_amplifier
    from fiberhil.formats.toml import read_toml

    request = Request(**given)
    options.check_target(request.plot, options.PLOT_SUFFIXES, request.force)
    data = read_toml(request.scenario) if request.scenario else {}
    if "recipe" in data:
        raise InputError(f"{request.scenario} is a recipe; run it with `fiberhil generate`")
    simulate_amplifier.run(request, data)
