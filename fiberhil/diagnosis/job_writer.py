"""Write a job file, or update one without losing its comments."""

import os
from pathlib import Path
from typing import Any

from fiberhil.core.checks import fold
from fiberhil.core.files import read_bytes, write_file
from fiberhil.core.text import decoded
from fiberhil.diagnosis.job import Job
from fiberhil.formats.toml import MAX_MB, read_config


def write_job(job: Job, path: Path, overwrite: bool = False, comment: str = "") -> None:
    """Write a new job file. It is written whole or not at all.

    Parameters
    ----------
    job : Job
        Only the keys that were given are written.
    path : Path
        The file.
    overwrite : bool
        Whether an existing file may be replaced.
    comment : str
        Text for the top of the file.
    """
    import tomlkit

    document = tomlkit.document()
    for line in comment.splitlines():
        document.add(tomlkit.comment(line))
    if comment:
        document.add(tomlkit.nl())
    document.update(_tables(job, path))
    write_file(path, tomlkit.dumps(document), overwrite)


def update_job_file(job: Job, path: Path) -> None:
    """Make a job file hold this job, and keep the comments on everything that stays.

    Call this outside `protecting_inputs`, which would refuse to replace a file that has been read.

    Parameters
    ----------
    job : Job
        The new job.
    path : Path
        The file. It is made if it does not exist.
    """
    import tomlkit

    if not path.exists():
        write_job(job, path)
        return
    text = decoded(read_bytes(path, MAX_MB)).replace("\r\n", "\n")
    document = tomlkit.parse(text)
    _update(document, _tables(read_config(path, Job), path), _tables(job, path))
    write_file(path.resolve(), tomlkit.dumps(document), force=True)


def _tables(job: Job, path: Path) -> dict[str, Any]:
    """Return a job as TOML tables for this file. `folder` is written only if a name needs it, and it is not the file's."""
    tables = {key: value for key, value in job.to_tables().items() if value not in ({}, [])}
    folder = Path(tables.pop("folder")).resolve()
    if folder != path.parent.resolve() and (tables.get("edit") or tables.get("logo")):
        is_on_one_drive = folder.anchor == path.resolve().anchor
        relative = os.path.relpath(folder, path.parent.resolve()) if is_on_one_drive else folder
        tables["folder"] = Path(relative).as_posix()
    # TOML needs the plain keys before the first table.
    return dict(sorted(tables.items(), key=lambda item: isinstance(item[1], dict | list)))


def _update(table: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    """Change only those keys of a file's table whose values differ, however the file spells them."""
    from tomlkit.items import AoT

    spellings = {fold(key).replace("_", ""): key for key in table}
    for name in {**old, **new}:
        key = spellings.get(name.replace("_", ""), name)
        if old.get(name) == new.get(name):
            continue
        if name not in new:
            table.pop(key, None)
        elif isinstance(new[name], dict) and name in old:
            _update(table[key], old[name], new[name])
        elif isinstance(table.get(key), AoT):
            _update_entries(table[key], old[name], new[name])
        else:
            table[key] = new[name]


def _update_entries(entries: Any, old: list[dict[str, Any]], new: list[dict[str, Any]]) -> None:
    """Update a list of tables, such as [[edit]]. Those that stay in order keep their comments, and the rest are appended."""
    kept = 0
    for entry in old:
        if kept < len(new) and entry == new[kept]:
            kept += 1
        else:
            del entries[kept]
    for entry in new[kept:]:
        entries.append(entry)
