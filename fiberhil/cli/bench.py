"""`fiberhil bench`"""

from pathlib import Path
from typing import Any

import click

from fiberhil.cli import options

bench_file = click.argument("bench_file", type=options.PATH, metavar="BENCH.toml")
optional_bench_file = click.argument("bench_file", type=options.PATH, required=False, metavar="[BENCH.toml]")
log = click.option(
    "--log", type=options.PATH, metavar="FILE", help="Append every exchange to this file, as JSON lines."
)


@click.group()
def bench() -> None:
    """Drive real or virtual instruments.

    `fiberhil example bench` prints a bench file, and `fiberhil list examples` names the campaigns.
    """


@bench.command()
@optional_bench_file
@click.option(
    "-o", "--output", type=options.PATH, metavar="FILE.toml", help="Write a bench file with the addresses."
)
@click.option("--pty", is_flag=True, help="Serve on pseudo-terminals, not on loopback TCP.")
@click.option(
    "--speed", type=float, help="How many times faster than real time its clock runs.  [default: 1]"
)
@click.option("--otdr", metavar="DRIVER", help="Which OTDR to imitate.  [default: viavi-mts4000]")
@click.option("--edfa", metavar="DRIVER", help="Which amplifier to imitate.  [default: telecom-edfa]")
@click.option("--seed", type=int, help="Seed of the noise.")
@options.as_json
@options.force
def serve(**given: Any) -> None:
    """Serve virtual instruments until stopped, and print their addresses as one line of JSON."""
    from fiberhil.cli import bench_virtual

    del given["as_json"]
    bench_virtual.serve(**given)


@bench.command()
@click.argument("target", metavar="BENCH.toml|PORT")
@click.option("--fault", help="A physical fault of the amplifier or a link; `normal` mends all.")
@click.option("--severity", "severity_db", type=float, metavar="DB")
@click.option("--port", type=int, help="The switch port of a fiber fault.  [default: the selected one]")
@click.option("--position-m", type=float)
@click.option("--branch")
@click.option("--temperature-c", type=float, help="The amplifier's case temperature.")
@click.option("--link", metavar="delay|garbage|disconnect", help="Spoil one reply of an instrument.")
@click.option("--role", help="Whose reply.  [default: edfa]")
@click.option("--seconds", type=float, help="How late the reply is, or how long the link stays down.")
@click.option("--after", type=int, help="Sound replies to let pass first.")
def inject(target: str, **given: Any) -> None:
    """Inject a fault into a running virtual bench, named by the file that `serve -o` wrote or by its control port."""
    from fiberhil.cli import bench_virtual

    bench_virtual.inject(target, {key: value for key, value in given.items() if value is not None})


@bench.command()
@optional_bench_file
@log
@options.as_json
def check(bench_file: Path | None, log: Path | None, as_json: bool) -> int:
    """Identify and read every instrument, changing nothing."""
    from fiberhil.cli import bench_check

    return bench_check.check(bench_file, log, as_json)


@bench.command()
@click.argument("campaign", required=False)
@click.option(
    "--bench",
    "bench_file",
    type=options.PATH,
    metavar="BENCH.toml",
    help="[default: a virtual bench of its own]",
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE.h5",
    help="The dataset.  [default: the campaign's name]",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Check the campaign against the bench and estimate its time, changing nothing.",
)
@click.option("--allow-register-writes", is_flag=True, help="Permit writing the registers of real hardware.")
@click.option(
    "--finish", is_flag=True, help="Make the dataset of a stopped run from the points taken so far."
)
@log
@options.force
def run(**given: Any) -> None:
    """Run a campaign into a dataset. If stopped, the same command resumes.

    CAMPAIGN is a TOML file, or the name of an example; by default the example `campaign`.
    """
    from fiberhil.cli import bench_run

    bench_run.run(**given)


@bench.command()
@bench_file
@log
def restore(bench_file: Path, log: Path | None) -> int:
    """After a power cut: switch the pumps off, and put back registers and settings."""
    from fiberhil.cli import bench_check

    return bench_check.restore(bench_file, log)
