"""`fiberhil bench run`"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fiberhil.cli import options
from fiberhil.cli.example import example_path
from fiberhil.cli.output import duration, print_line, progress_bar, resumable, say
from fiberhil.core.errors import FiberhilError
from fiberhil.datasets import hdf5
from fiberhil.datasets.store import SPLITS, Dataset
from fiberhil.instruments.campaigns import load_campaign, runner
from fiberhil.instruments.rig import Rig, opened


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
        with (
            _pumps_reported(rig),
            resumable(output, ", and --finish ends here"),
            progress_bar(chosen.campaign, len(station.points)) as advance,
        ):
            outcome = runner.run(chosen, rig, station, output, force=force, finish=finish, progress=advance)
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


@contextmanager
def _pumps_reported(rig: Rig) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if edfa := rig.drivers.get("edfa"):
            with suppress(FiberhilError):
                say(f"The pumps read back {'ON' if edfa.is_on() else 'off'}.")
        raise
