"""`fiberhil monitor`"""

import contextlib
import signal
from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.bench import bench_file, log
from fiberhil.cli.output import print_json, say
from fiberhil.core.errors import InputError


@click.command()
@bench_file
@click.option(
    "--reference",
    type=options.PATH,
    metavar="FILE.sor",
    help="The healthy trace, whose settings are used.  [default: the first]",
)
@click.option(
    "--traces",
    type=options.PATH,
    default="alarms",
    metavar="FOLDER",
    help="Where each alarm's trace is kept.  [default: alarms]",
)
@click.option("--interval-s", type=float, default=10, help="From one poll to the next.  [default: 10]")
@click.option("--polls", type=click.IntRange(1), help="Stop after so many.  [default: never]")
@click.option("--wavelength-nm", type=click.IntRange(800, 1700), help="[default: 1550]")
@click.option("--pulse-width-ns", type=click.IntRange(1, 50_000), help="[default: 100]")
@click.option("--range-km", type=float, help="The OTDR takes its next longer one.  [default: 20]")
@click.option("--averaging-s", type=click.IntRange(1, 9999), default=10, help="[default: 10]")
@log
def monitor(
    bench_file: Path,
    reference: Path | None,
    traces: Path,
    interval_s: float,
    polls: int | None,
    wavelength_nm: int | None,
    pulse_width_ns: int | None,
    range_km: float | None,
    averaging_s: int,
    log: Path | None,
) -> None:
    """Watch a bench's OTDR and amplifier, and print each alarm as a JSON line when raised and when cleared."""
    from fiberhil.core.checks import in_range
    from fiberhil.core.files import check_output
    from fiberhil.diagnosis.learning.storage import SHIPPED, load_model
    from fiberhil.formats.sor import read_sor
    from fiberhil.instruments import safety
    from fiberhil.instruments.rig import TelemetryReader, opened
    from fiberhil.monitoring import monitor, watchers

    in_range("interval_s", interval_s, 0, 86_400)
    if range_km is not None:
        in_range("range_km", range_km, 0.1, 500)
    check_output(traces / "new.sor", force=True)
    healthy = read_sor(reference) if reference else None
    with opened(bench_file, log, ("otdr", "edfa"), say) as rig:
        for error in rig.failures.values():
            raise error
        safety.require_restored(rig)
        watching: list[watchers.OtdrWatcher | watchers.AmplifierWatcher] = []
        if "otdr" in rig.drivers:
            otdr = rig.drivers["otdr"]
            setup = watchers.setup_like(otdr, healthy, wavelength_nm, pulse_width_ns, range_km, averaging_s)
            watching.append(watchers.OtdrWatcher(otdr, setup, traces, healthy))
        if "edfa" in rig.drivers:
            reader = TelemetryReader(rig.drivers["edfa"], rig.register_map())
            watching.append(watchers.AmplifierWatcher(reader, load_model(SHIPPED / "edfa")))
        if not watching:
            raise InputError(f"{bench_file} has neither an [otdr] nor an [edfa] to watch")
        say(f"Watching {' and '.join(str(driver.identity) for driver in rig.drivers.values())}; Ctrl-C stops")
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with contextlib.suppress(KeyboardInterrupt):
                for line in monitor.monitor(watching, rig.clock, interval_s, polls):
                    print_json(line)
        finally:
            signal.signal(signal.SIGTERM, before)
