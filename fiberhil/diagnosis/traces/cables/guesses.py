"""Our guesses about a cable, as a job file that is ready to correct."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fiberhil.core.text import runs_of
from fiberhil.diagnosis.job import Closure, Job
from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.diagnosis.traces.cables.layout import Layout
from fiberhil.diagnosis.traces.measure.analysis import LEAD_ERROR

_DOUBTS_OF_REELS = ("fault-in-reel", "length-unconfirmed", "launch-reel-guessed")
_TO_FILL_IN = ("title", "customer", "contractor", "technician", "end_a", "end_b")
_INTRODUCTION = """A job file, with what fiberhil made of the traces. Correct it, and give it back with --job.
Whatever stands here is taken as known. `fiberhil example job` shows the other keys.
Closures count along the fiber from end A, after its reel. So if you change that reel, delete the
closures and other_closures, and save the job again."""


class GuessedJob(NamedTuple):
    """`comment` heads its file, and holds the guesses that must not be taken as known without a look."""

    job: Job
    comment: str


def guessed_job(job: Job, layout: Layout, fibers: Sequence[Fiber]) -> GuessedJob:
    """Return the job with our guess for each thing that it does not give.

    Saving a job and giving it back must not turn a doubt into a pass. So the length is only offered in the comment,
    and so are reels on which a verdict hangs.
    """
    plan = job.cable
    comment = _INTRODUCTION
    if plan.length_m is None:
        comment += f"\nIf the cable's records bear its length out, add under [cable]: length_m = {layout.length_m:.0f}"
    guesses: dict[str, Any] = {}
    if plan.fibers is None:
        guesses["fibers"] = ",".join(_ranges(fiber.number for fiber in fibers))

    reels = {key: length_m for key, length_m in _reels(layout).items() if getattr(plan, key) is None}
    if any(finding.code in _DOUBTS_OF_REELS for fiber in fibers for finding in fiber.findings):
        comment += "\nA verdict hangs on the reels. If these are right, add them under [cable]:"
        comment += "".join(f"\n  {key} = {length_m:g}" for key, length_m in reels.items())
    else:
        guesses |= reels

    if plan.other_closures is not False:
        closures = list(plan.closure)
        for closure in layout.closures:
            if closure.is_found_only:
                closures.append(Closure(name="", position_m=max(round(closure.position_m, 1), 1)))
        guesses["closure"] = sorted(closures, key=lambda closure: closure.position_m)
        guesses["other_closures"] = False
    blanks = {key: getattr(job, key) for key in _TO_FILL_IN}
    return GuessedJob(job.updated(cable=plan.updated(**guesses), **blanks), comment)


def _reels(layout: Layout) -> dict[str, float]:
    """A receive reel has a key of its own only where it is not the launch reel of its end."""
    reels = layout.extent.reels
    keys = {}
    for end, letter in enumerate("ab"):
        launch_m = reels[end].launch.length_m if end in reels else None
        receive_m = reels[1 - end].receive.length_m if 1 - end in reels else None
        if launch_m is None:
            launch_m = receive_m
        assert launch_m is not None  # one end or the other has shots
        keys[f"reel_{letter}_m"] = round(launch_m, 1)
        if receive_m is not None and not math.isclose(receive_m, launch_m, rel_tol=LEAD_ERROR / 2):
            keys[f"receive_{letter}_m"] = round(receive_m, 1)
    return keys


def _ranges(numbers: Iterable[int]) -> list[str]:
    """A lone number is written as a range, since by itself it would be read as a count."""
    return [f"{run[0]}-{run[-1]}" for run in runs_of(numbers)]
