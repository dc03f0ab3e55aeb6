"""`fiberhil bench`"""

import json
import time
from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import alert, print_json, print_result
from fiberhil.cli.stopping import until_stopped
from fiberhil.core.errors import InputError
from fiberhil.core.files import check_target
from fiberhil.reports.progress import say

optional_bench_file = click.argument("bench_file", type=options.PATH, required=False, metavar="[BENCH.toml]")
bench_option = click.option(
    "--bench",
    "bench_file",
    type=options.PATH,
    metavar="BENCH.toml",
    help="The bench file that names the instruments.  [default: a virtual bench]",
)
allow_register_writes = click.option(
    "--allow-register-writes", is_flag=True, help="Permit writing the registers of real hardware."
)


@click.group()
def bench() -> None:
    """Drive real or virtual instruments.

    A bench file says which instruments you have and where they are; `fiberhil example bench` prints one.
    A campaign is a plan of measurements; `fiberhil list examples` names several.
    """


@bench.command()
@optional_bench_file
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE.toml",
    help="Write the instruments' addresses to this file, which the other commands can then use.",
)
@click.option("--pty", is_flag=True, help="Imitate serial ports, with pseudo-terminals. The default is TCP.")
@click.option(
    "--speed", type=float, help="How many times faster than real time the bench runs.  [default: 1]"
)
@click.option("--otdr", metavar="DRIVER", help="Which OTDR to imitate.  [default: viavi-mts4000]")
@click.option("--edfa", metavar="DRIVER", help="Which amplifier to imitate.  [default: telecom-edfa]")
@click.option("--attenuator", metavar="DRIVER", help="Which attenuator to imitate.  [default: hp-8156a]")
@click.option("--switch", metavar="DRIVER", help="Which switch to imitate.  [default: dicon-gp600]")
@click.option("--power-meter", metavar="DRIVER", help="Which meter to imitate.  [default: thorlabs-pm100]")
@click.option(
    "--amplifier",
    type=options.PATH,
    metavar="FILE",
    help="The amplifier to simulate: a scenario file, or the name of an example such as lab-unit.",
)
@click.option("--seed", type=int, help="The seed of the instruments' noise.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)  # the output is always JSON
@options.force
def serve(**given: Any) -> None:
    """Serve virtual instruments on this computer, until stopped.

    To imitate your own instruments, give your bench file, or the network file of `fiberhil monitor`. The default
    is the example bench. `fiberhil list drivers` names each DRIVER.

    The first line of output is JSON, with the address of each instrument.
    """
    from fiberhil.instruments.drivers import name_for_role
    from fiberhil.instruments.drivers.roles import ROLES
    from fiberhil.jobs import serve as job

    for role in ROLES:
        if given.get(role):
            given[role] = name_for_role(role, given[role])
    with until_stopped(), job.serve(**given) as served:
        print_json(served.addresses)
        for role, keys in served.keys.items():
            assignments = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
            say(f"Under [{role}]: {', '.join(assignments)}")
        target = given["output"] or served.control_port
        say(f"Serving until Ctrl-C. To inject faults: fiberhil bench inject {target} --help")
        while True:
            time.sleep(0.5)  # a signal that reaches another thread is seen only when this one wakes


@bench.command()
@click.argument("target", metavar="BENCH.toml|PORT")
@click.option(
    "--fault",
    metavar="NAME",
    help="A fault of the amplifier or of a fiber; see `fiberhil list faults`. `span-loss` weakens an amplifier's "
    "input, and `normal` repairs every fault.",
)
@click.option("--severity", "severity_db", type=float, metavar="DB", help="The size of the fault, in dB.")
@click.option(
    "--port", type=int, help="The switch port of the faulty fiber.  [default: the port that the switch is on]"
)
@click.option("--position-m", type=float, help="The distance of a fiber fault from the OTDR, in meters.")
@click.option("--branch", metavar="NAME", help="The branch of a PON that has the fault.")
@click.option("--temperature-c", type=float, help="Set the amplifier's case temperature.")
@click.option(
    "--analyzer-at",
    metavar="input|output",
    help="Plug the spectrum analyzer into that side of the amplifier, as if by hand.",
)
@click.option(
    "--link",
    metavar="delay|garbage|disconnect",
    help="Disturb the connection to an instrument: delay its next reply, garble that reply, or disconnect.",
)
@click.option(
    "--role",
    "--name",
    "role",
    metavar="NAME",
    help="The instrument that --link disturbs, such as otdr. If a network is being served, give the name of the "
    "amplifier, fiber, OTDR or switch that gets the fault.  [default: edfa]",
)
@click.option(
    "--seconds", type=float, help="With --link: how late the reply is, or how long the connection stays down."
)
@click.option("--after", type=int, metavar="N", help="With --link: let this many good replies pass first.")
def inject(target: str, **given: Any) -> None:
    """Inject a fault into a virtual bench that is being served.

    Give the file that `bench serve -o` wrote, or the port number that `bench serve` printed. For example:

    \b
        fiberhil bench inject served.toml --fault pump2 --severity 1
    """
    from fiberhil.jobs import serve as job

    keys = {key: value for key, value in given.items() if value is not None}
    job.inject(target, keys)
    say("Injected " + ", ".join(f"{key} {value}" for key, value in keys.items()))


@bench.command()
@optional_bench_file
@options.log
@options.as_json
def check(bench_file: Path | None, log: Path | None, as_json: bool) -> int:
    """Identify and read every instrument, changing nothing.

    If an instrument does not answer as expected, this shows what was sent, what came back, and the likeliest
    cause. Without a bench file, it checks a virtual bench.
    """
    with fiberhil.open_bench(bench_file, log=log) as opened:
        states = opened.check()
    for state in states:
        print_result(state, as_json)
    has_failure = any(state.error for state in states)
    return int(has_failure)


@bench.command()
@click.argument("files", nargs=-1, metavar="[CAMPAIGN]")
@bench_option
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE.h5",
    help="The dataset to write.  [default: the campaign's name, with .h5]",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Check the campaign against the bench and estimate its time, changing nothing.",
)
@allow_register_writes
@click.option(
    "--finish",
    is_flag=True,
    help="Do not resume a stopped run. Write the dataset from the points that it has measured.",
)
@options.log
@options.force
def run(
    files: tuple[str, ...],
    bench_file: Path | None,
    output: Path | None,
    dry_run: bool,
    finish: bool,
    overwrite: bool,
    **given: Any,
) -> None:
    """Run a campaign, and write its dataset.

    CAMPAIGN is a TOML file or the name of an example. The default is the example `campaign`.
    If the run is stopped, the same command resumes it. For example:

    \b
        fiberhil bench run campaign.toml --bench bench.toml -o night.h5
    """
    from fiberhil.jobs.open_bench import campaign_of, finished
    from fiberhil.reports.results.bench import Estimate, Recording

    if len(files) > 1:
        raise InputError("`bench run` takes one campaign; give the bench file with --bench")
    file_or_example = files[0] if files else "campaign"
    chosen = campaign_of(file_or_example)
    if output is None:
        output = Path(f"{Path(file_or_example).stem}.h5")
    if dry_run and finish:
        raise InputError("--finish and --dry-run cannot be used together")
    if finish:
        # If no campaign is named, the stopped run's own is used, and not the default example.
        print_result(finished(output, chosen if files else None, overwrite))
        return
    if not dry_run:  # fail before any instrument is connected
        check_target(output, (".h5", ".hdf5"), overwrite)
    with fiberhil.open_bench(bench_file, roles=chosen.roles, **given) as opened:
        result: Estimate | Recording
        if dry_run:
            result = opened.dry_run(chosen)
        else:
            result = opened.run(chosen, output, overwrite=overwrite)
    print_result(result)


@bench.command()
@click.argument("campaign", default="twin-campaign")
@bench_option
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    required=True,
    metavar="FILE.csv",
    help='The spectrum to write. Then add input_spectrum = "FILE.csv" to the campaign.',
)
@options.log
@options.force
def spectrum(campaign: str, bench_file: Path | None, output: Path, log: Path | None, overwrite: bool) -> None:
    """Record the spectrum at the amplifier's input.

    A twin campaign needs this if the bench has no optical switch. First plug the amplifier's input cord into the
    spectrum analyzer.

    CAMPAIGN is a TOML file or the name of an example. The default is the example `twin-campaign`.
    """
    roles = ("edfa", "attenuator", "spectrum_analyzer")
    with fiberhil.open_bench(bench_file, roles=roles, log=log) as opened:
        opened.input_spectrum(output, campaign, overwrite=overwrite)
    say(f"Wrote {output}. Now plug the cord into the amplifier, and the analyzer into its output")


@bench.command()
@options.bench_file
@click.argument("register", required=False)
@options.log
@options.as_json
def peek(bench: Path, register: str | None, log: Path | None, as_json: bool) -> None:
    """Show the amplifier's registers by name, in their units.

    REGISTER is the name or address of any register in the register map. By default, every writable register
    is shown.
    """
    with fiberhil.open_bench(bench, roles=["edfa"], log=log) as opened:
        states = opened.peek(register)
    for state in states:
        print_result(state, as_json)


# Otherwise a negative VALUE would be taken for an option.
@bench.command(context_settings={"ignore_unknown_options": True})
@options.bench_file
@click.argument("register")
@click.argument("value", type=float)
@allow_register_writes
@options.log
@options.as_json
def poke(bench: Path, register: str, value: float, as_json: bool, **given: Any) -> None:
    """Write one of the amplifier's registers, within its safe range.

    VALUE is in the register's unit, as `bench peek` shows it. `bench restore` puts the original back.
    For example:

    \b
        fiberhil bench poke bench.toml pump1_drive_db -1
    """
    with fiberhil.open_bench(bench, roles=["edfa", "power_meter"], **given) as opened:
        state = opened.poke(register, value)
    print_result(state, as_json)


@bench.command()
@options.bench_file
@click.option(
    "--trust",
    metavar="LOGIN",
    help="Also restore what this other user's run has changed, from the settings that it saved.",
)
@click.option(
    "--discard",
    is_flag=True,
    help="Give up on any settings that cannot be restored, so that campaigns can start again.",
)
@options.log
def restore(bench: Path, trust: str | None, discard: bool, log: Path | None) -> int:
    """Switch the pumps off, and put back the original settings.

    Use this after a power cut, or after `bench poke`. Only instruments that fiberhil has changed, and has not
    yet restored, are touched.
    """
    # No role is connected yet. Each is connected in its turn, so that a dead one cannot delay the amplifier.
    with fiberhil.open_bench(bench, roles=(), log=log) as opened:
        restoration = opened.restore(trust=trust, discard=discard)
    for problem in restoration.problems:
        alert(problem)
    print_result(restoration)
    return int(not restoration.ready)
