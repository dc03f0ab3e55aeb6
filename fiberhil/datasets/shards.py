"""A sharded dataset: a folder of dataset files, with a manifest of their plain names and checksums."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from fiberhil.core import files
from fiberhil.core.config import Config, FormatVersion, within
from fiberhil.core.errors import InputError
from fiberhil.formats import hdf5

MANIFEST = "manifest.json"
MAX_SHARDS = 10_000
MAX_MANIFEST_MB = 50
_NAME = r"^shard-[0-9]{5}\.h5$"

Count = Annotated[int, within(0, 2**48)]


class Shard(Config):
    """What the manifest says of one file."""

    name: Annotated[str, Field(pattern=_NAME)]
    size_bytes: Count
    sha256: str
    rows: dict[str, Count]  # of each array

    @classmethod
    def of(cls, path: Path) -> Self:
        with hdf5.open_checked(path, "dataset") as file:
            rows = hdf5.row_counts(hdf5.layouts(file))
        return cls(name=path.name, size_bytes=path.stat().st_size, sha256=file_sha256(path), rows=rows)

    def verify(self, folder: Path) -> None:
        if file_sha256(folder / self.name) != self.sha256:
            raise InputError(f"{folder / self.name}: damaged; it does not match its checksum in {MANIFEST}")


class _Manifest(Config):
    format_version: FormatVersion
    shards: Annotated[tuple[Shard, ...], Field(min_length=1, max_length=MAX_SHARDS)]


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:05d}.h5"


def is_sharded(path: Path) -> bool:
    """Tell a sharded dataset by its shards. Other programs write a manifest too, and a copy may lack ours."""
    return any(re.match(_NAME, shard.name) for shard in path.glob("shard-*.h5"))


def check_folder(folder: Path, force: bool) -> None:
    """Refuse a folder that a new sharded dataset may not replace."""
    files.check_folder(
        folder, force, "a sharded dataset", lambda name: name == MANIFEST or re.match(_NAME, name)
    )


def write_manifest(folder: Path, shards: Sequence[Shard]) -> None:
    manifest = _Manifest(format_version=1, shards=tuple(shards))
    files.write_file(folder / MANIFEST, manifest.model_dump_json(indent=1) + "\n", force=True)


def read_manifest(folder: Path) -> tuple[Shard, ...]:
    """Return the shards, having checked that each is there at its full size."""
    path = folder / MANIFEST
    if not path.exists():
        raise InputError(
            f"{folder} has no {MANIFEST}: it is unfinished, copied in part, or no sharded dataset"
        )
    files.refuse_link(path)
    shards = _Manifest.from_file_data(files.read_json(path, MAX_MANIFEST_MB), path).shards
    for number, shard in enumerate(shards):
        if folder / shard.name != shard_path(folder, number):
            raise InputError(f"{path}: {shard.name} is out of order")
        _check_size(folder / shard.name, shard)
    return shards


def _check_size(path: Path, shard: Shard) -> None:
    files.refuse_link(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file; copy the folder again, or generate it again")
    # Every row takes at least a byte, so a larger count cannot be true.
    has_too_many_rows = max(shard.rows.values(), default=0) > shard.size_bytes
    if path.stat().st_size != shard.size_bytes or has_too_many_rows:
        raise InputError(f"{path}: its size is not that in {MANIFEST}; it may have been copied in part")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
