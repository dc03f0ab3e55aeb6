"""The job that is being corrected. Each change is judged and saved at once, or not made at all."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import FiberhilError
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.job_writer import update_job_file
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.formats.toml import is_blank
from fiberhil.jobs.job_file import job_of
from fiberhil.viewer.content import Subject


class _FileStamp(NamedTuple):
    """These change whenever a file is rewritten or replaced."""

    inode: int
    modified_ns: int
    size_bytes: int


def stored_job(path: Path) -> Job:
    """Return the job in a file, or an empty job if the file does not exist yet or has nothing in it."""
    if not path.exists() or is_blank(path):
        return Job(folder=path.parent)
    return job_of(path)


class Workspace:
    """What all the tabs of one viewer share.

    Parameters
    ----------
    job_file : Path
        It need not exist yet.
    overrides : Overrides
        The options that were given besides the job. The command that writes the report must repeat them.
    opener : function
        Reads and judges the traces, given the job.

    Attributes
    ----------
    job : the current job, which is also what the file holds.
    subject : the traces, judged with that job.
    revision : counts the changes, so that a tab can tell that it is out of date.
    problem : why the job file cannot be used, after it has been changed outside the viewer. Otherwise empty.
    earlier_jobs, undone_jobs : the stacks for undo and for redo.
    """

    def __init__(self, job_file: Path, overrides: Overrides, opener: Callable[[Job], Subject]) -> None:
        self.overrides = overrides
        self.job_file = job_file
        self._stamp = self._stamp_now()
        self.job = stored_job(job_file)
        self.subject = opener(self.job)
        self.revision = 0
        self.problem = ""
        self.earlier_jobs: list[Job] = []
        self.undone_jobs: list[Job] = []

    @property
    def is_saved(self) -> bool:
        return self._stamp is not None

    def follow_the_file(self) -> None:
        """Load the job file if it was changed outside the viewer. This clears undo, which would lose that change."""
        stamp = self._stamp_now()
        if stamp == self._stamp:
            return
        self._stamp = stamp
        self.revision += 1
        self.earlier_jobs = []
        self.undone_jobs = []
        try:
            job = stored_job(self.job_file)
            self.subject.judge(job)
        except FiberhilError as error:
            self.problem = (
                f"The job file was changed, and cannot be used. Nothing is saved until it is mended. {error}"
            )
            return
        self.job = job
        self.problem = ""

    def change(self, job: Job, check: Callable[[], None] = lambda: None) -> None:
        """Judge with a new job, and save it. `check` runs in between, and may refuse the outcome with an `InputError`."""
        earlier = self.job
        self._judge_and_save(job, check)
        self.earlier_jobs.append(earlier)
        self.undone_jobs = []

    def undo(self) -> None:
        self._step(self.earlier_jobs, self.undone_jobs)

    def redo(self) -> None:
        self._step(self.undone_jobs, self.earlier_jobs)

    def _step(self, source: list[Job], target: list[Job]) -> None:
        """Switch to the job on top of one stack, and push the current job onto the other."""
        if not source:
            return
        current = self.job
        self._judge_and_save(source[-1])
        source.pop()  # only now, because the switch may have failed
        target.append(current)

    def _judge_and_save(self, job: Job, check: Callable[[], None] = lambda: None) -> None:
        if self.problem:
            raise FiberhilError(self.problem)
        self.subject.judge(job)
        try:
            check()
            if self._stamp_now() != self._stamp:
                raise FiberhilError("The job file has just been changed outside the viewer. Try again.")
            update_job_file(job, self.job_file)
        except Exception:
            self.subject.judge(self.job)  # never show a verdict that the saved file would not give
            raise
        self._stamp = self._stamp_now()
        self.job = job
        self.revision += 1

    def _stamp_now(self) -> _FileStamp | None:
        try:
            status = self.job_file.stat()
        except OSError:
            return None
        return _FileStamp(status.st_ino, status.st_mtime_ns, status.st_size)
