"""`fiberhil bench run`"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from fiberhil.cli import options
from fiberhil.cli.example import example_path
from fiberhil.cli.output import duration, print_line, progress_bar, resumable, say
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.outbox import Outbox
from fiberhil.datasets.store import SPLITS, Dataset
from fiberhil.formats import hdf5
from fiberhil.instruments.campaigns import load_campaign, runner
from fiberhil.instruments.campaigns.base import Campaign, Station
from fiberhil.instruments.rig import Rig, opened


def run(
    campaign: str | None,
    bench_file: Path | None,
    output: Path | None,
    dry_run: bool,
    allow_register_writes: bool,
    finish: bool,
    log: Path | None,
    force: bool,
) -> None:
    path = Path(campaign or "campaign")
    chosen = load_campaign(path if path.suffix or path.is_file() else example_path(str(path)))
    output = output or Path(f"{path.stem}.h5")
    if dry_run:
        if finish:
            raise InputError("--finish takes no --dry-run")
        with opened(bench_file, log, chosen.roles, say) as rig:
            station = runner.prepare(chosen, rig, allow_register_writes=True)
            station.foresee()
            _announce(station, rig, print_line)
        return
    options.check_target(output, hdf5.SUFFIXES, force)
    if finish:
        _summarize(output, runner.finish(chosen if campaign else None, output, force), [])
        return
    with opened(bench_file, log, chosen.roles, say) as rig:
        station = runner.prepare(chosen, rig, allow_register_writes)
        _announce(station, rig, say)
        outcome = _measure(chosen, rig, station, output, force)
    _summarize(output, outcome, station.notes)
    if station.touches:
        print_line(
            "The instruments' settings are restored" + ", and the pumps are off" * ("edfa" in chosen.roles)
        )


def _announce(station: Station, rig: Rig, show: Callable[[str], None]) -> None:
    waiting_s, talking_s = station.durations_s()
    estimate = f"{len(station.points):,} points: about {duration(max(waiting_s, talking_s))} in real time"
    if rig.virtual:
        estimate += (
            f", and about {duration(max(waiting_s / rig.clock.speed, talking_s))} on this virtual bench"
        )
    for line in (*station.notes, estimate):
        show(line)


def _measure(chosen: Campaign, rig: Rig, station: Station, output: Path, force: bool) -> runner.Outcome:
    with (
        _pumps_reported(rig),
        resumable(output, ", and --finish ends here"),
        progress_bar(chosen.campaign, len(station.points)) as advance,
        # While the pumps are on, nothing may wait for a terminal or a pipe.
        Outbox[Callable[[], None]](lambda show: show()) as terminal,
    ):
        return runner.run(
            chosen,
            rig,
            station,
            output,
            force=force,
            progress=lambda points: terminal.write(partial(advance, points)),
            notify=lambda message: terminal.write(partial(say, message)),
        )


def _summarize(output: Path, outcome: runner.Outcome, notes: list[str]) -> None:
    with Dataset(output) as dataset:
        sizes = ", ".join(f"{len(dataset.indices(split)):,} {split}" for split in SPLITS)
        print_line(
            f"Wrote {len(dataset):,} {dataset.description.origin} {dataset.description.kind} to {output}: {sizes}"
        )
        if not len(dataset.indices("test")):
            print_line("Nothing fell to the test split: that takes three runs, or three links of one label")
    points = f"Points: {outcome.taken:,}"
    if outcome.planned:
        points += f" of {outcome.planned:,}"
    if outcome.resumed:
        points += f", {outcome.resumed:,} from an earlier run"
    stops = (f"Stopped before point {stop['before_point']}: {stop['stopped']}" for stop in outcome.stops)
    for line in (points, *notes, *outcome.findings, *stops):
        print_line(line)


@contextmanager
def _pumps_reported(rig: Rig) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, FiberhilError) as error:
        edfa = rig.drivers.get("edfa")
        if edfa and edfa.answered and not isinstance(error, InputError):
            rig.clock.cancelled = False
            with suppress(FiberhilError):
                say(f"The pumps read back {'ON' if edfa.is_on() else 'off'}.")
        raise
