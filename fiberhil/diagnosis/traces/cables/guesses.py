"""Our guesses about a cable, as a job file that is ready to correct."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fiberhil.core.text import runs_of
from fiberhil.diagnosis.job import Closure, Job
from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.diagnosis.traces.cables.layout import Layout
from fiberhil.diagnosis.traces.measure.analysis import LEAD_ERROR

# The findings that stated reels would lift.
_DOUBTS_OF_REELS = ("fault-in-reel", "length-unconfirmed", "launch-reel-guessed")
_TO_FILL_IN = ("title", "customer", "contractor", "technician", "end_a", "end_b")
_INTRODUCTION = """This job file holds what fiberhil worked out from the traces. Correct it, and give it back with --job.
Everything in it is then taken as known. `fiberhil example job` shows the other keys.
A closure's position counts along the fiber from end A, after the reel there. So if you change that
reel, delete the closures and other_closures, and save the job again."""


class GuessedJob(NamedTuple):
    """A job with our guesses, and the comment that heads its file. The comment holds the guesses that need checking."""

    job: Job
    comment: str


def guessed_job(job: Job, layout: Layout, fibers: Sequence[Fiber]) -> GuessedJob:
    """Return the job, with our guess for each thing that it does not give.

    Saving a job and giving it back must not turn a doubt into a pass. So the length is only offered in the comment, and
    so are the reels if a verdict depends on them.

    Parameters
    ----------
    job : Job
        What the user gave.
    layout : Layout
        The reels, length and closures that were found.
    fibers : sequence of Fiber
        The results that were reached with them.
    """
    plan = job.cable
    comment_lines = [_INTRODUCTION]
    guesses: dict[str, Any] = {}
    if plan.length_m is None:
        length = f"length_m = {layout.length_m:.0f}"
        comment_lines.append(f"If the cable's records confirm its length, add under [cable]: {length}")
    if plan.fibers is None:
        guesses["fibers"] = ",".join(_ranges(fiber.number for fiber in fibers))

    reels_m = {key: length_m for key, length_m in _reels_m(layout).items() if getattr(plan, key) is None}
    if any(_depends_on_the_reels(fiber) for fiber in fibers):
        comment_lines.append("A verdict depends on the reels. If these are right, add them under [cable]:")
        comment_lines += [f"  {key} = {length_m:g}" for key, length_m in reels_m.items()]
    else:
        guesses |= reels_m

    if plan.other_closures is not False:
        guesses["closure"] = _all_closures(plan.closure, layout)
        guesses["other_closures"] = False
    # Setting a key makes it appear in the file, even if it is empty.
    to_fill_in = {key: getattr(job, key) for key in _TO_FILL_IN}
    return GuessedJob(job.updated(cable=plan.updated(**guesses), **to_fill_in), "\n".join(comment_lines))


def _depends_on_the_reels(fiber: Fiber) -> bool:
    return any(finding.code in _DOUBTS_OF_REELS for finding in fiber.findings)


def _all_closures(stated: Sequence[Closure], layout: Layout) -> list[Closure]:
    closures = list(stated)
    for closure in layout.closures:
        if closure.is_found_only:
            position_m = max(round(closure.position_m, 1), 1)  # a job takes no position under 1 m
            closures.append(Closure(name="", position_m=position_m))
    return sorted(closures, key=lambda closure: closure.position_m)


def _reels_m(layout: Layout) -> dict[str, float]:
    """Return the reels by their keys in a job. A receive reel gets a key only if it differs from its end's launch reel."""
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
    """Write numbers as ranges. A single number is written as a range too, or it would be read as a count."""
    return [f"{run[0]}-{run[-1]}" for run in runs_of(numbers)]
