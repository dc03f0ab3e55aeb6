"""How much of the machine this process may use."""

import os


def usable_cores() -> int:
    """Count the cores that this process may run on, which a job scheduler can restrict."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
