"""The folder in which unfinished work for an output waits, safe from other runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import atomic_output

_WORK = ("shard-", "journal", "checkpoint")
_PLAN = "plan.json"


def partial_folder(path: Path) -> Path:
    """Return where unfinished work for `path` is kept."""
    return path.with_name(f"{path.name}.partial")


@contextmanager
def claimed(path: Path, plan: str, force: bool) -> Iterator[Path]:
    """Lock the work folder, and make sure that whatever it holds is of this plan."""
    folder = partial_folder(path)
    lock = filelock.FileLock(folder / "lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        ours = ("lock", _PLAN, *_WORK, ".")
        if foreign := [entry.name for entry in folder.iterdir() if not entry.name.startswith(ours)]:
            raise InputError(f"{folder} is in the way: it holds {foreign[0]}, which fiberhil did not write")
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing into {folder}") from None
    except OSError as error:
        raise FiberhilError(f"cannot write {folder}: {error.strerror}") from None
    try:
        for leftover in folder.glob(".*.tmp"):
            leftover.unlink(missing_ok=True)
        plan_path = folder / _PLAN
        work = [entry for entry in folder.iterdir() if entry.name.startswith(_WORK)]
        if not plan_path.exists() or plan_path.read_bytes() != plan.encode():
            if work and not force:
                raise InputError(
                    f"{folder} holds unfinished work with other settings, data or units; "
                    "repeat that command to finish it, or add --force to discard it"
                )
            for entry in work:
                entry.unlink()
            with atomic_output(plan_path, force=True) as temporary:
                temporary.write_bytes(plan.encode())
        yield folder
    finally:
        lock.release()
