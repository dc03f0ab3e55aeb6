"""`NAME.partial/`, the folder in which unfinished work for an output waits, safe from other runs."""

import itertools
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from fiberhil.core.arguments import argument
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import NO_LOCKS, read_text, write_file, writing

PARTIAL = ".partial"
PLAN = "plan.json"  # the settings that the folder's work belongs to
MAX_PLAN_MB = 20
_LOCK = "lock"
_JOURNAL = "journal"
# How the names of finished pieces of work begin.
_WORK_PREFIXES = ("shard-", _JOURNAL, "checkpoint", "manifest")
_TEMPORARY_FILES = ".*.tmp"


class Difference(NamedTuple):
    """A setting in which two plans differ. `key` is its path, such as "recipe.seed"."""

    key: str
    old: Any
    new: Any


def partial_folder(path: Path) -> Path:
    """Return where unfinished work for `path` is kept."""
    if path.name in ("", ".."):
        path = path.resolve()
    return path.with_name(path.name + PARTIAL)


def unfinished_work(path: Path) -> Path | None:
    """Return the folder of unfinished work that `path` is, or that stands for it while it does not exist."""
    if path.suffix != PARTIAL:
        if path.exists():
            return None
        path = partial_folder(path)
    return path if path.is_dir() else None


def work_in(folder: Path) -> list[Path]:
    """Return the finished pieces of work in a folder: shards, a journal or a checkpoint."""
    return [entry for entry in folder.glob("*") if entry.name.startswith(_WORK_PREFIXES)]


def differences(old: Any, new: Any, key: str = "") -> Iterator[Difference]:
    """Yield each setting in which two plans differ. `key` is the path at which both lie in larger plans."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and any(isinstance(item, dict) for item in old):
        for old_item, new_item in itertools.zip_longest(old, new):
            yield from differences(old_item, new_item, key)
    elif old != new:
        yield Difference(key, old, new)


def worded(difference: tuple[str, Any, Any]) -> str:
    """Say a difference to the user, as in "seed was 0, and is now 1"."""
    key, old, new = difference
    name = key.removeprefix("recipe.").removeprefix("campaign.") or "a setting"
    return f"{name} was {json.dumps(old):.80}, and is now {json.dumps(new):.80}"


@contextmanager
def locked(path: Path) -> Iterator[Path]:
    """Lock the work folder for the output `path`, making it if need be, and yield it."""
    folder = partial_folder(path)
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _refuse_foreign_files(folder)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing into {folder}") from None
    except OSError as error:
        if error.errno not in NO_LOCKS:  # on a disk without locks, only the plan keeps two runs apart
            raise FiberhilError(f"cannot write {folder}: {error.strerror}") from None
    try:
        _remove_temporary_files(folder)
        yield folder
    except BaseException:
        if not work_in(folder):  # a run that failed at once leaves nothing behind
            shutil.rmtree(folder, ignore_errors=True)
        raise
    finally:
        lock.release()


@contextmanager
def claimed(path: Path, plan: str, force: bool) -> Iterator[Path]:
    """Lock the work folder for the output `path`, make sure that all its work is of this plan, and yield it.

    Parameters
    ----------
    plan : JSON of every setting on which the work depends.
    force : discard work of another plan. A campaign's measurements are never discarded.
    """
    with locked(path) as folder:
        work = work_in(folder)
        if any(entry.name.startswith(_JOURNAL) for entry in work):
            raise InputError(
                f"{folder} holds the measurements of an unfinished campaign; choose another name"
            )
        plan_path = folder / PLAN
        is_same_plan = plan_path.exists() and plan_path.read_bytes() == plan.encode()
        if not is_same_plan:
            if work and not force:
                raise InputError(
                    f"{folder} holds unfinished work with other settings or data{_first_change(plan_path, plan)}; "
                    "repeat that command to finish it, choose another name, "
                    f"or add {argument('overwrite')} to discard it"
                )
            for entry in work:
                entry.unlink()
            write_file(plan_path, plan, force=True)
        yield folder


def promote(folder: Path, path: Path, last_name: str) -> None:
    """Make the work in a folder that is no longer claimed the content of the folder `path`.

    The file `last_name` marks the result as whole. So an old one is removed first, and the new one comes last.
    """
    with writing(path):
        (folder / _LOCK).unlink(missing_ok=True)
        _remove_temporary_files(folder)
        if not path.exists():
            folder.rename(path)
            (path / PLAN).unlink()
            return
        # The user's own folder stays, with its permissions and any shell that is in it.
        (path / last_name).unlink(missing_ok=True)
        for entry in list(path.iterdir()):
            entry.unlink()
        for entry in list(folder.iterdir()):
            if entry.name not in (PLAN, last_name):
                shutil.move(entry, path)
        shutil.move(folder / last_name, path)
        shutil.rmtree(folder)


def _refuse_foreign_files(folder: Path) -> None:
    for entry in folder.iterdir():
        if not entry.name.startswith((_LOCK, PLAN, *_WORK_PREFIXES, ".")):
            raise InputError(f"{folder} is in the way: it holds {entry.name}, which fiberhil did not write")


def _remove_temporary_files(folder: Path) -> None:
    for leftover in folder.glob(_TEMPORARY_FILES):
        leftover.unlink(missing_ok=True)


def _first_change(plan_path: Path, plan: str) -> str:
    """Return the first difference from the stored plan in brackets, or nothing if that cannot be read."""
    try:
        stored_plan = json.loads(read_text(plan_path, MAX_PLAN_MB))
    except ValueError:
        return ""
    for difference in differences(stored_plan, json.loads(plan)):
        return f" ({worded(difference)})"
    return ""
