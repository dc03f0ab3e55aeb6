"""Read the job and the limits that a user gives."""

from typing import Any

from fiberhil.core.files import PathLike
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.limits import Limits
from fiberhil.jobs import inputs

GivenJob = Job | dict[str, Any] | PathLike
GivenLimits = Limits | dict[str, Any] | PathLike


def job_of(given: GivenJob | None) -> Job:
    """Return a job.

    Parameters
    ----------
    given : Job, dict, path or None
        The job itself, its tables, or its file. None gives an empty job.
    """
    return Job() if given is None else inputs.config_of("job", given, Job)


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
