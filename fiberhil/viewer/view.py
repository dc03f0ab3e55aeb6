"""`fiberhil.view`"""

import importlib.util
import os
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fiberhil.core.arguments import argument
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import PathLike
from fiberhil.core.members import file_of
from fiberhil.core.parallel import default_workers
from fiberhil.datasets.listing import is_batch
from fiberhil.diagnosis.job import CablePlan, Job
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.jobs import inputs
from fiberhil.reports.progress import Progress
from fiberhil.viewer.cable import ViewedCable
from fiberhil.viewer.content import Subject
from fiberhil.viewer.files import ViewedFiles
from fiberhil.viewer.workspace import Workspace

if TYPE_CHECKING:
    from fiberhil.viewer.server import Server

JOB_FILE_NAME = "job.toml"


class Viewer:
    """A running viewer. Anyone who has its `address` can read the traces, and change `job_file`."""

    def __init__(self, server: "Server", job_file: Path) -> None:
        self._server = server
        self.address = server.address
        self.job_file = job_file

    def open_browser(self) -> None:
        webbrowser.open(self._server.address_for_one_use())

    def close(self) -> None:
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def view(
    paths: PathLike | Sequence[PathLike],
    *,
    job: PathLike | None = None,
    reference: PathLike | Sequence[PathLike] | None = None,
    cable: bool | None = None,
    launch_lead_m: float | None = None,
    receive_lead_m: float | None = None,
    pulse_width_ns: float | None = None,
    wavelength_nm: float | None = None,
    port: int = 0,
    progress: bool = True,
) -> Viewer:
    """Show traces or a cable in this computer's browser, where they can be measured and corrected.

    This needs the extra `view`.

    Parameters
    ----------
    paths : path, or a list of them
        Traces, and folders of them.
    job : path, optional
        The job file. It is applied, and every correction is saved to it. The first correction creates it if need be.
        By default it is `job.toml` in the folder that holds the traces.
    reference : path, or a list of them, optional
        As for `diagnose_files`.
    cable : bool, optional
        Whether the folders are one cable. By default, two folders are a cable, and so is one folder whose job
        describes a cable.
    launch_lead_m, receive_lead_m, pulse_width_ns, wavelength_nm : float, optional
        As for `diagnose`. A cable takes no leads, because its job gives its reels.
    port : int
        The port to listen on, at 127.0.0.1. By default any free port is used.
    progress : bool
        Show progress, and say which files are skipped.

    Returns
    -------
    Viewer
        Open its `address` in a browser, or call `open_browser()`.
        It serves in the background until `close()`, or the end of a `with` block.

    Examples
    --------
    >>> fiberhil.write(fiberhil.simulate("link"), "link.sor")
    >>> with fiberhil.view("link.sor") as viewer:
    ...     viewer.address.startswith("http://127.0.0.1:")
    True
    """
    if importlib.util.find_spec("bokeh") is None:
        raise FiberhilError('the viewer needs Bokeh; install it with: pip install "fiberhil[view]"')
    from fiberhil.viewer.server import Server
    from fiberhil.viewer.tab import Tab

    port = inputs.whole_number("port", port, 0, 65_535)
    overrides = Overrides(
        launch_lead_m=launch_lead_m,
        receive_lead_m=receive_lead_m,
        pulse_width_ns=pulse_width_ns,
        wavelength_nm=wavelength_nm,
    )
    workspace = open_workspace(paths, job, reference, cable, overrides, Progress(progress))
    server = Server(lambda document, token: Tab(workspace).fill(document, token), port)
    return Viewer(server, workspace.job_file)


def open_workspace(
    paths: PathLike | Sequence[PathLike],
    job: PathLike | None,
    reference: PathLike | Sequence[PathLike] | None,
    cable: bool | None,
    overrides: Overrides,
    progress: Progress,
) -> Workspace:
    """Read and judge what is to be viewed. The arguments are those of `view`."""
    given = [inputs.path_of("paths", path) for path in inputs.listed(paths)]
    if not given:
        raise InputError(f"{argument('paths')} is empty")
    references = [inputs.path_of("reference", path) for path in inputs.listed(reference or [])]
    for path in given:
        if not file_of(path).exists():
            raise InputError(f"{path}: no such file or folder")
    job_file = _default_job_file(given) if job is None else inputs.path_of("job", job)
    if job_file.suffix.lower() != ".toml":
        raise InputError(f"{job_file}: the name of a job file must end in .toml")

    def open_subject(stored: Job) -> Subject:
        is_cable = cable
        if is_cable is None:
            is_cable = not references and _looks_like_a_cable(given, stored)
        if not is_cable:
            return ViewedFiles(given, references, stored, overrides, default_workers(), progress)
        if references:
            raise InputError(f"a cable takes no {argument('reference')}; view its folders as files")
        if len(given) > 2:
            raise InputError("a cable is one folder, or one from each end")
        if overrides.launch_lead_m is not None or overrides.receive_lead_m is not None:
            raise InputError("a cable takes no leads; give its reels on the viewer's Job page")
        return ViewedCable(given, stored, overrides, progress)

    return Workspace(job_file, overrides, open_subject)


def _looks_like_a_cable(paths: list[Path], job: Job) -> bool:
    if not all(map(is_batch, paths)):
        return False
    describes_a_cable = job.cable != CablePlan()
    return len(paths) == 2 or (len(paths) == 1 and describes_a_cable)


def _default_job_file(paths: list[Path]) -> Path:
    """Return the path of job.toml in the nearest folder that holds all the paths."""
    folders = [path if path.is_dir() else path.parent for path in paths]
    try:
        common = Path(os.path.commonpath([folder.resolve() for folder in folders]))
    except ValueError:  # they are on two drives
        return folders[0] / JOB_FILE_NAME
    if common.is_relative_to(Path.cwd()):
        common = common.relative_to(Path.cwd())
    return common / JOB_FILE_NAME
