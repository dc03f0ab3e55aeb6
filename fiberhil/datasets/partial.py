"""The folder in which unfinished work for an output waits, safe from other runs."""

import itertools
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from fiberhil.core.arguments import argument
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import NO_LOCKS, read_text, write_file, writing

_WORK = ("shard-", "journal", "checkpoint", "manifest")
PARTIAL, PLAN, _LOCK = ".partial", "plan.json", "lock"
MAX_PLAN_MB = 20


def partial_folder(path: Path) -> Path:
    """Return where unfinished work for `path` is kept."""
    path = path if path.name not in ("", "..") else path.resolve()
    return path.with_name(path.name + PARTIAL)


def unfinished_work(path: Path) -> Path | None:
    """Return the folder of unfinished work that `path` is, or that stands for it while it does not exist."""
    folder = path if path.suffix == PARTIAL or path.exists() else partial_folder(path)
    return folder if folder.suffix == PARTIAL and folder.is_dir() else None


def work_in(folder: Path) -> list[Path]:
    return [entry for entry in folder.glob("*") if entry.name.startswith(_WORK)]


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield each key in which two plans differ, with its old and its new value."""
    if isinstance(old, list) and isinstance(new, list) and any(isinstance(one, dict) for one in old):
        for old_item, new_item in itertools.zip_longest(old, new):
            yield from differences(old_item, new_item, key)
    elif isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key, old, new


def worded(difference: tuple[str, Any, Any]) -> str:
    key, old, new = difference
    name = key.removeprefix("recipe.").removeprefix("campaign.") or "a setting"
    return f"{name} was {json.dumps(old):.80}, and is now {json.dumps(new):.80}"


@contextmanager
def locked(path: Path) -> Iterator[Path]:
    """Lock the work folder for `path`, making it if need be."""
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
        if error.errno not in NO_LOCKS:  # without locks, only the plan keeps two runs apart
            raise FiberhilError(f"cannot write {folder}: {error.strerror}") from None
    try:
        for leftover in folder.glob(".*.tmp"):
            leftover.unlink(missing_ok=True)
        yield folder
    except BaseException:
        if not work_in(folder):  # a run that failed at once leaves nothing behind
            shutil.rmtree(folder, ignore_errors=True)
        raise
    finally:
        lock.release()


@contextmanager
def claimed(path: Path, plan: str, force: bool) -> Iterator[Path]:
    """Lock the work folder, and make sure that whatever it holds is of this plan."""
    with locked(path) as folder:
        plan_path, work = folder / PLAN, work_in(folder)
        if any(entry.name.startswith("journal") for entry in work):
            raise InputError(
                f"{folder} holds the measurements of an unfinished campaign; choose another name"
            )
        if not plan_path.exists() or plan_path.read_bytes() != plan.encode():
            if work and not force:
                raise InputError(
                    f"{folder} holds unfinished work with other settings or data{_first_change(plan_path, plan)}; "
                    f"repeat that command to finish it, choose another name, or add {argument('overwrite')} to discard it"
                )
            for entry in work:
                entry.unlink()
            write_file(plan_path, plan, force=True)
        yield folder


def _first_change(plan_path: Path, plan: str) -> str:
    with suppress(InputError, ValueError):
        for difference in differences(json.loads(read_text(plan_path, MAX_PLAN_MB)), json.loads(plan)):
            return f" ({worded(difference)})"
    return ""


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
