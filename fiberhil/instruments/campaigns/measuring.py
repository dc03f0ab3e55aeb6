"""Take a campaign's points under guard. If a link is lost, wait for it with the pumps off."""

import time
from collections import Counter
from collections.abc import Callable

from fiberhil.core.errors import LinkError
from fiberhil.instruments.campaigns.base import Station
from fiberhil.instruments.campaigns.journal import Journal
from fiberhil.instruments.guard import Guard, guarded, stop_reason
from fiberhil.instruments.rig import Rig

# If one point fails this often although the instruments answer in between, the link is not what is wrong.
_TRIES_PER_POINT = 3
_RETRY_S = 1.0  # in real time, between attempts to reach a lost instrument


def measure(
    rig: Rig,
    station: Station,
    journal: Journal,
    progress: Callable[[int], object],
    notify: Callable[[str], object],
) -> None:
    """Take every point that the journal lacks, and note each stop there.

    Parameters
    ----------
    rig, station, journal
    progress : callable
        It is called with 1 after each point. It must neither block nor fail, since the pumps are on.
    notify : callable
        It is given messages for the user, under the same conditions.
    """
    try:
        with guarded(rig, station.changes_instruments, station.read_registers) as guard:
            _take_points_through_outages(guard, station, journal, progress, notify)
    except BaseException as error:
        journal.note_stop(stop_reason(error))
        raise


def _take_points_through_outages(
    guard: Guard,
    station: Station,
    journal: Journal,
    progress: Callable[[int], object],
    notify: Callable[[str], object],
) -> None:
    outages: Counter[int] = Counter()  # by the number of points that had been taken
    while journal.taken < len(station.points):
        try:
            if outages:
                guard.start_afresh()
            _take_points(guard, station, journal, progress)
        except LinkError as error:
            outages[journal.taken] += 1
            if outages[journal.taken] == _TRIES_PER_POINT:
                raise
            guard.darken()
            journal.note_stop(f"link lost: {error}")
            notify(f"Link lost: {error}. Waiting up to {guard.rig.bench.limits.max_outage_s:g} s for it")
            _wait_for_instruments(guard, error)
            notify("The instruments answer again; resuming")


def _take_points(guard: Guard, station: Station, journal: Journal, progress: Callable[[int], object]) -> None:
    missing = [index for index in range(len(station.points)) if index not in journal]
    station.begin()
    for index in missing:
        guard.check()
        measured = station.take(station.points[index])
        # `since` is the first point after the last interruption, so it shows where a series was broken.
        journal.append({"point": index, "since": missing[0]} | measured)
        progress(1)


def _wait_for_instruments(guard: Guard, cause: LinkError) -> None:
    """Wait until every instrument answers. This takes real time, however fast the bench's clock runs."""
    rig = guard.rig
    limit_s = rig.bench.limits.max_outage_s
    deadline_s = time.monotonic() + limit_s
    while True:
        try:
            for driver in rig.drivers.values():
                driver.greet()
            return
        except LinkError:
            if rig.noted("outage_is_too_long", time.monotonic() > deadline_s):
                raise LinkError(f"{cause}, and it stayed away for max_outage_s = {limit_s:g}") from None
        rig.clock.sleep(_RETRY_S * rig.clock.speed)
        guard.darken()  # one instrument may be back before the others
