"""The folder in which unfinished work for an output waits, safe from other runs."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import write_file, writing

_WORK = ("shard-", "journal", "checkpoint", "manifest")
PARTIAL, PLAN, _LOCK = ".partial", "plan.json", "lock"


def partial_folder(path: Path) -> Path:
    """Return where unfinished work for `path` is kept."""
    path = path if path.name not in ("", "..") else path.resolve()
    return path.with_name(path.name + PARTIAL)


def work_in(folder: Path) -> list[Path]:
    return [entry for entry in folder.glob("*") if entry.name.startswith(_WORK)]


@contextmanager
def claimed(path: Path, plan: str, force: bool) -> Iterator[Path]:
    """Lock the work folder, and make sure that whatever it holds is of this plan."""
    folder = partial_folder(path)
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        ours = (_LOCK, PLAN, *_WORK, ".")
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
        plan_path = folder / PLAN
        work = work_in(folder)
        if not plan_path.exists() or plan_path.read_bytes() != plan.encode():
            if work and not force:
                raise InputError(
                    f"{folder} holds unfinished work with other settings, data or units; "
                    "repeat that command to finish it, or add --force to discard it"
                )
            for entry in work:
                entry.unlink()
            write_file(plan_path, plan, force=True)
        yield folder
    except BaseException:
        if not work_in(folder):  # a run that failed at once leaves nothing behind
            shutil.rmtree(folder, ignore_errors=True)
        raise
    finally:
        lock.release()


def promote(folder: Path, path: Path, last: str) -> None:
    """Make the work in a folder, no longer claimed, the content of the folder `path`. It is whole once it has `last`."""
    with writing(path):
        for entry in (folder / _LOCK, *folder.glob(".*.tmp")):
            entry.unlink(missing_ok=True)
        if not path.exists():
            folder.rename(path)
            (path / PLAN).unlink()
            return
        # The user's own folder stays, with its permissions and any shell that is in it.
        for entry in sorted(path.iterdir(), key=lambda entry: entry.name != last):
            entry.unlink()
        for entry in sorted(folder.iterdir(), key=lambda entry: entry.name == last):
            if entry.name != PLAN:
                shutil.move(entry, path)
        shutil.rmtree(folder)
