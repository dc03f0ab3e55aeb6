"""Build a suite into its folder, or find it there already."""

import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path

from pydantic import Field

from fiberhil.core import files
from fiberhil.core.config import Config, FormatVersion
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.datasets.partial import locked
from fiberhil.datasets.recipes.base import generator_name
from fiberhil.datasets.shards import file_sha256
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.suites import MANIFEST, statistics
from fiberhil.datasets.suites.definition import LICENSE, SuiteDefinition
from fiberhil.datasets.writing import write_dataset

_MAX_MANIFEST_MB = 1


class _CheckedFile(Config):
    """A set's file, as it was when it passed its check, and a digest of the statistics that it was checked against."""

    sha256: str
    checked_against: str
    generator: str


class _Manifest(Config):
    format_version: FormatVersion = 1
    suite: str
    license: str
    citation: str
    sets: dict[str, _CheckedFile] = Field(default_factory=dict)


def set_path(folder: Path, set_name: str) -> Path:
    return folder / f"{set_name}.h5"


def sets_to_build(suite: SuiteDefinition, folder: Path) -> list[str]:
    """Name the sets that are missing from the suite's folder, or are no longer as they were built."""
    checked = _read_manifest(suite, folder).sets
    lacking = []
    for set_name in suite.sets:
        path = set_path(folder, set_name)
        is_intact = (
            set_name in checked
            and path.is_file()
            and checked[set_name].checked_against == _statistics_digest(suite, set_name)
            and checked[set_name].sha256 == file_sha256(path)
        )
        if not is_intact:
            lacking.append(set_name)
    return lacking


def build(
    suite: SuiteDefinition, folder: Path, set_names: list[str], progress: Callable[[int], None]
) -> None:
    """Make, check and write some sets of a suite. Each is kept once it is whole, so a stopped build goes on later."""
    for set_name in set_names:
        _refuse_another_file(suite, set_path(folder, set_name))
    with locked(folder) as work_folder:
        manifest = _read_manifest(suite, folder)
        for set_name in set_names:
            checked_file = _build_set(suite, set_name, set_path(folder, set_name), progress)
            manifest = manifest.updated(sets=manifest.sets | {set_name: checked_file})
            files.write_file(folder / MANIFEST, manifest.model_dump_json(indent=1) + "\n", force=True)
    shutil.rmtree(work_folder, ignore_errors=True)


def _build_set(
    suite: SuiteDefinition, set_name: str, path: Path, progress: Callable[[int], None]
) -> _CheckedFile:
    rows = suite.make(set_name, progress=progress)
    stored = statistics.stored_statistics(suite.name, set_name)
    problem = statistics.difference(statistics.statistics_of(rows), stored)
    if problem:
        raise FiberhilError(
            f"the set {set_name} of {suite.name} does not come out as published: {problem}. Scores on it could not "
            "be compared, so it was not written. Use an unchanged fiberhil, with the versions in its constraints.txt"
        )
    write_dataset(path, suite.describe(set_name), [rows], force=True)
    return _CheckedFile(
        sha256=file_sha256(path),
        checked_against=_statistics_digest(suite, set_name),
        generator=generator_name(),
    )


def _read_manifest(suite: SuiteDefinition, folder: Path) -> _Manifest:
    """A manifest that is missing or damaged vouches for no file, so all are built again."""
    empty = _Manifest(suite=suite.name, license=LICENSE, citation=suite.citation)
    try:
        stored = _Manifest(**files.read_json(folder / MANIFEST, _MAX_MANIFEST_MB))
    except InputError:
        return empty
    return empty.updated(sets=stored.sets)


def _refuse_another_file(suite: SuiteDefinition, path: Path) -> None:
    """A damaged file of the suite may be replaced, but a dataset of the user's own may not."""
    try:
        with Dataset(path) as dataset:
            its_suite = dataset.description.recipe.get("suite")
    except InputError:
        return
    if its_suite != suite.name:
        raise InputError(f"{path} is in the way: it is a dataset, and no part of {suite.name}")


def _statistics_digest(suite: SuiteDefinition, set_name: str) -> str:
    stored = statistics.stored_statistics(suite.name, set_name)
    return hashlib.sha256(json.dumps(stored).encode()).hexdigest()[:16]
