"""`fiberhil.cable`"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.core.trace import Trace
from fiberhil.datasets.listing import is_batch
from fiberhil.datasets.loading import load
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.acceptance import Acceptance, Fiber
from fiberhil.diagnosis.traces.cables.ends import with_ends
from fiberhil.diagnosis.traces.cables.numbering import numbered, stated_fibers
from fiberhil.diagnosis.traces.cables.shots import EditedShot, Shot, edit_shot, read_shot
from fiberhil.diagnosis.traces.fibers.references import with_the_named_wavelength
from fiberhil.diagnosis.traces.fibers.sameness import SAME_LASER_NM
from fiberhil.diagnosis.traces.measure.edits import Edit
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.formats.records import TABLE_SUFFIXES
from fiberhil.jobs import inputs
from fiberhil.jobs.job_file import GivenJob, GivenLimits, job_of, limits_of
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.cable import CableReport
from fiberhil.reports.results.diagnosis import FailedFile

# Fewer files take only a few seconds, so a log needs no lines of progress for them.
_QUICK_FILES = 500
# The largest cables have 6,912 fibers. This allows two wavelengths from both ends.
MAX_FILES = 30_000
# A file's setting is the one that the user gave, if they differ by less than this.
_SAME_SETTING = {"wavelength_nm": SAME_LASER_NM, "pulse_width_ns": 1}
# Light that goes so many times as far as expected suggests a length in km. It is half of 1000, to allow a rough length.
_LENGTH_RATIO_OF_KM = 500

# A file, and its edits in order.
_EditedFile = tuple[Path, tuple[Edit, ...]]


def cable(
    first: PathLike,
    second: PathLike | None = None,
    *,
    job: GivenJob | None = None,
    limits: GivenLimits | None = None,
    expected_length_m: float | None = None,
    fibers: int | str | Iterable[int] | None = None,
    pulse_width_ns: float | None = None,
    wavelength_nm: float | None = None,
    all_traces: bool = False,
    progress: bool = True,
) -> CableReport:
    """Accept a whole cable: measure every fiber at every closure, from both ends, and judge it.

    Parameters
    ----------
    first, second : str or Path
        The folders of traces from end A and from end B. A single folder may hold both ends, or only one.
    job : Job, dict or path, optional
        A job file: the customer's details, the fibers, reels and closures, limits, and edits to events.
        See `fiberhil example job`. Any other argument overrules it.
    limits : dict or path, optional
        Such as `{"splice_db": 0.15}`. `fiberhil example limits` has them all.
    expected_length_m : float, optional
        [m] The cable's length, without the reels. It reveals a cut through the whole cable, and tells which
        stretches are reels.
    fibers : int, str or list of int, optional
        The fibers that the cable should have: a count such as 24, text such as "1-12,25-36", or their numbers.
        By default, they run up to the highest number of any file. A fiber with no file gets the verdict "missing".
    pulse_width_ns, wavelength_nm : float, optional
        [ns, nm] They are used for the files that do not state them, such as CSV files.
    all_traces : bool
        Draw every fiber in the report and the workbook, and not only those that fail.
    progress : bool
        Show progress and warnings, and say which files are passed over.

    Returns
    -------
    CableReport
        Each of its `fibers` has a `verdict` and `findings`. `to_frame()` is the table of fibers by closures, and
        `fiberhil.write` makes an .xlsx, .csv or .html of it. With .toml it saves our guesses as a job file.

    Examples
    --------
    >>> fiberhil.write(fiberhil.simulate({"cable": {"fibers": 4, "closures_m": [4000], "length_m": 9000}}), "job")
    >>> [fiber.verdict for fiber in fiberhil.cable("job/from_a", "job/from_b", progress=False).fibers]
    ['pass', 'pass', 'pass', 'pass']
    """
    opened = OpenedCable(
        first,
        second,
        job=job,
        limits=limits,
        expected_length_m=expected_length_m,
        fibers=fibers,
        pulse_width_ns=pulse_width_ns,
        wavelength_nm=wavelength_nm,
        progress=progress,
    )
    return replace(opened.report, has_all_traces=all_traces)


class _Files(NamedTuple):
    """A cable's files, after they have been read.

    Attributes
    ----------
    group_index : float or None
        The job's group index, with which they were read.
    shots : list of Shot
        Each has its end and its number.
    unread : dict
        The fiber of each file that could not be read, if its name gives one.
    errors : dict
        Why each file or folder could not be used.
    """

    group_index: float | None
    shots: list[Shot]
    unread: dict[Path, int]
    errors: dict[Path, str]


class OpenedCable:
    """A cable whose shots are kept in memory, so that it can be judged again quickly when its job changes.

    It takes the arguments of `cable`. Its `report` is the result for the latest job.
    """

    def __init__(
        self,
        first: PathLike,
        second: PathLike | None = None,
        *,
        job: GivenJob | None = None,
        limits: GivenLimits | None = None,
        expected_length_m: float | None = None,
        fibers: int | str | Iterable[int] | None = None,
        pulse_width_ns: float | None = None,
        wavelength_nm: float | None = None,
        progress: bool = True,
    ) -> None:
        self._folders = _checked_folders(first, second)
        own_job = job_of(job)
        self._limits = None if limits is None else inputs.config_of("limits", limits, Limits)
        self._expected_length_m = expected_length_m
        limits_of(own_job, self._limits, expected_length_m)  # they are checked before the long work
        self._fibers = None if fibers is None else stated_fibers(fibers)
        self._unstated = Overrides().updated(pulse_width_ns=pulse_width_ns, wavelength_nm=wavelength_nm)
        self._show = Progress(progress)
        self._ends, self._folder_errors = _list_files(self._folders, self._show)
        if len(self._ends) > MAX_FILES:
            raise InputError(f"there are {len(self._ends):,} files, over the limit of {MAX_FILES:,}")

        self._files = self._read(own_job.group_index)
        self._warn_of_unused_settings()
        self._acceptance = self._accept(self._files, own_job)
        # What the latest job's edits gave, so that the next job need not work it out again.
        self._edited_shots: dict[_EditedFile, EditedShot] = {}
        self._edited_fibers: dict[tuple[_EditedFile, ...], Fiber] = {}
        self.report = self._report(own_job)
        self._warn_of_kilometers()

    def _warn_of_unused_settings(self) -> None:
        """Say so if files keep their own wavelength or pulse width, though the user has given another."""
        traces = [shot.analysis.trace for shot in self._files.shots]
        for setting, tolerance in _SAME_SETTING.items():
            given = getattr(self._unstated, setting)
            if given is None:
                continue
            stated = [getattr(trace, setting) for trace in traces]
            others = [value for value in stated if abs(value - given) >= tolerance]
            if others:
                values = ", ".join(f"{value:g}" for value in sorted(set(others)))
                self._show.say(
                    f"Warning: {argument(setting)} {given:g} is not used for {len(others)} of {len(traces)} files, "
                    f"which state {values}. It applies only to files that state none"
                )

    def _warn_of_kilometers(self) -> None:
        """Say so if the expected length seems to be in kilometers."""
        expected_m = self.report.limits.expected_length_m
        if not expected_m:
            return
        longest_m = max(shot.analysis.events[-1].position_m for shot in self._files.shots)
        if longest_m > _LENGTH_RATIO_OF_KM * expected_m:
            self._show.say(
                f"Warning: the expected length is only {expected_m:g} m. "
                f"If you mean {expected_m:g} km, give {1000 * expected_m:.0f}"
            )

    def with_job(self, job: Job) -> CableReport:
        """Judge the cable by another job, and return the report that `cable` would give.

        If only the edits have changed, only their fibers are judged again.
        """
        if _of_the_whole_cable(job) != _of_the_whole_cable(self._acceptance.job):
            files = self._files
            if job.group_index != files.group_index:
                files = self._read(job.group_index)
            self._acceptance = self._accept(files, job)
            if files is not self._files:
                self._edited_shots = {}
            self._files = files
            self._edited_fibers = {}
        self.report = self._report(job)
        return self.report

    def guessed_job(self) -> Job:
        """Return the job, with our guess for each thing that it does not give."""
        return self.report.guessed_job().job

    def _accept(self, files: _Files, job: Job) -> Acceptance:
        fibers = self._fibers
        if fibers is None and job.cable.fibers is not None:
            fibers = stated_fibers(job.cable.fibers)
        limits = limits_of(job, self._limits, self._expected_length_m)
        if limits.expected_length_m is None:
            limits = limits.updated(expected_length_m=job.cable.length_m)
        return Acceptance(files.shots, limits, job, len(self._folders) == 2, fibers, files.unread)

    def _report(self, job: Job) -> CableReport:
        acceptance = self._acceptance
        filed = job.edits_of(self._ends)
        unused = list(filed.elsewhere)
        by_fiber = defaultdict(list)
        for path, edits in filed.by_file.items():
            if path in acceptance.judged_shots:
                by_fiber[acceptance.judged_shots[path].fiber].append((path, edits))
            else:
                unused += edits
        fibers = acceptance.fibers | self._judge_edited(by_fiber)

        findings = list(acceptance.findings_of_the_cable)
        for edit in unused:
            what = f'The edit of {edit.file} ("{edit.why}") is not applied'
            findings.append(Finding("edit-unused", subject=f"{what}: that file is not among those judged"))
        return CableReport(
            folders=tuple(self._folders),
            limits=acceptance.limits,
            layout=acceptance.layout,
            fibers=tuple(fibers.values()),
            shots=tuple(span.shot for span in acceptance.spans),
            findings=tuple(findings),
            errors=tuple(str(FailedFile(path, error)) for path, error in self._files.errors.items()),
            job=job,
            lost_edits=filed.lost,
        )

    def _judge_edited(self, by_fiber: Mapping[int, list[_EditedFile]]) -> dict[int, Fiber]:
        """Judge the fibers that have edits. A shot or a fiber whose edits have not changed is not worked out again."""
        shots = {}
        fibers = {}
        for number, files in by_fiber.items():
            for path, edits in files:
                shot = self._edited_shots.get((path, edits))
                if shot is None:
                    shot = edit_shot(self._acceptance.judged_shots[path].shot, self._load_trace(path), edits)
                shots[path, edits] = shot
            fiber = self._edited_fibers.get(tuple(files))
            if fiber is None:
                fiber = self._acceptance.edited_fiber(number, [shots[file] for file in files])
            fibers[tuple(files)] = fiber
        self._edited_shots = shots
        self._edited_fibers = fibers
        return {fiber.number: fiber for fiber in fibers.values()}

    def _read(self, group_index: float | None) -> _Files:
        given = Overrides(group_index=group_index)
        shots = []
        unread = {}
        with self._show.bar("traces", len(self._ends), lines=len(self._ends) > _QUICK_FILES) as advance:
            for path, end in self._ends.items():
                try:
                    shots.append(read_shot(path, self._load_trace(path), end, given))
                except InputError as error:
                    unread[path] = str(error)
                advance(1)
        errors = self._folder_errors | unread
        if not shots:
            path, message = next(iter(errors.items()))
            raise InputError(f"no file holds a trace: {FailedFile(path, message)}")
        if group_index is None:
            shots = self._with_the_usual_index(shots)
        if len(self._folders) == 1:
            shots = with_ends(shots)

        unread_ends = {path: self._ends[path] for path in unread}
        numbered_shots, without_a_number, unread_fibers = numbered(shots, unread_ends)
        for shot in without_a_number:
            errors[shot.path] = "neither its name nor its ID gives a fiber's number, so it is not judged"
        return _Files(group_index, numbered_shots, unread_fibers, errors)

    def _load_trace(self, path: Path) -> Trace:
        trace = load(path)
        if not isinstance(trace, Trace):
            raise InputError("it holds no trace")
        trace = with_the_named_wavelength(path, trace)
        return replace(
            trace,
            pulse_width_ns=trace.pulse_width_ns or self._unstated.pulse_width_ns,
            wavelength_nm=trace.wavelength_nm or self._unstated.wavelength_nm,
        )

    def _with_the_usual_index(self, shots: list[Shot]) -> list[Shot]:
        """Read again each file whose group index differs from that of most files, so that all distances are comparable."""
        usual_index: dict[int, float] = {}
        counts = Counter((shot.wavelength_nm, shot.set_index) for shot in shots)
        for (wavelength_nm, index), _ in counts.most_common():
            usual_index.setdefault(wavelength_nm, index)
        result = []
        for shot in shots:
            index = usual_index[shot.wavelength_nm]
            if shot.set_index != index:
                shot = read_shot(shot.path, self._load_trace(shot.path), shot.end, Overrides(), index)
            result.append(shot)
        return result


def _of_the_whole_cable(job: Job) -> tuple[object, ...]:
    """Return the parts of a job that can change any fiber's findings. That is everything relevant except the edits."""
    return job.cable, job.limits, job.group_index, job.helix_percent, job.distance_unit, job.end_a, job.end_b


def _checked_folders(first: PathLike, second: PathLike | None) -> list[Path]:
    folders = [inputs.path_of("first", first)]
    if second is not None:
        folders.append(inputs.path_of("second", second))
    for folder in folders:
        if not is_batch(folder):
            if not folder.exists():
                raise InputError(f"{folder}: no such folder")
            raise InputError(f"{folder} is not a folder; a cable is a folder of traces from each end")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError(f"{folders[0]} is given twice; if it holds both ends, give it once")
    return folders


def _list_files(folders: list[Path], show: Progress) -> tuple[dict[Path, int], dict[Path, str]]:
    """Return the end of each file in the folders, and the error of each folder that has no files."""
    ends: dict[Path, int] = {}
    errors = {}
    for end, folder in enumerate(folders):
        try:
            ends |= dict.fromkeys(inputs.files_in([folder], show), end)
        except InputError as error:
            errors[folder] = str(error)
    # A table that was exported from a SOR file holds the same shot, without its settings.
    sor_stems = {path.with_suffix("") for path in ends if path.suffix.lower() == ".sor"}
    for path in list(ends):
        if path.suffix.lower() in TABLE_SUFFIXES and path.with_suffix("") in sor_stems:
            show.say(f"Skipped {path}: it is an export of the SOR file beside it")
            del ends[path]
    return ends, errors
