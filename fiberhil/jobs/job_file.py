"""Read the job and the limits that a user gives."""

from pathlib import Path
from typing import Any

from fiberhil.core.errors import InputError
from fiberhil.core.examples import file_or_example
from fiberhil.core.files import PathLike
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.limits import Limits
from fiberhil.formats.toml import read_toml
from fiberhil.jobs import inputs

GivenJob = Job | dict[str, Any] | PathLike
GivenLimits = Limits | dict[str, Any] | PathLike

_KEYS_OF_A_SCENARIO = ("fiber_seed", "otdr", "receiver", "fault")  # no job file has these


def job_of(given: GivenJob | None) -> Job:
    """Return a job.

    Parameters
    ----------
    given : Job, dict, path or None
        The job itself, its tables, or its file. None gives an empty job.
    """
    if given is None:
        return Job()
    try:
        return inputs.config_of("job", given, Job)
    except InputError as error:
        if isinstance(given, str | Path) and _is_a_scenario(Path(given)):
            raise InputError(
                f"{given} is a scenario to simulate, not a job file; `fiberhil example job` prints one"
            ) from error
        raise


def _is_a_scenario(path: Path) -> bool:
    """A cable's scenario is easily taken for its job file, since both have a table `[cable]`."""
    tables = read_toml(file_or_example(path))
    return any(key in tables for key in _KEYS_OF_A_SCENARIO)


def limits_of(job: Job, limits: GivenLimits | None, expected_length_m: float | None) -> Limits:
    """Return the limits to apply. The arguments beside a job overrule the job's own limits.

    Parameters
    ----------
    job : Job
        Its limits are the starting point.
    limits : Limits, dict, path or None
        Only the limits that it names replace the job's.
    expected_length_m : float or None
        [m] It overrules both.
    """
    result = job.limits
    if limits is not None:
        given = inputs.config_of("limits", limits, Limits)
        result = result.updated(**{name: getattr(given, name) for name in given.model_fields_set})
    return result.updated(expected_length_m=expected_length_m)
