"""Name one trace, or *member*, of a file that holds several, as in `F007.bdr#ab_1550`.

Such a path has the same folder and stem as its file. So code that goes by a file's name can treat the trace as a
file of its own.
"""

from pathlib import Path

CONTAINER_SUFFIXES = (".bdr", ".trc")
_MARK = "#"


def member_path(file: Path, member: str) -> Path:
    """Return the path of one trace of a file."""
    return file.with_name(f"{file.name}{_MARK}{member}")


def member_of(path: Path) -> str:
    """Return which trace of its file a path names, or an empty string if it names a whole file."""
    suffix, _, member = path.suffix.lower().partition(_MARK)
    return member if suffix in CONTAINER_SUFFIXES else ""


def file_of(path: Path) -> Path:
    """Return the file on disk that a path refers to, without any member."""
    if not member_of(path):
        return path
    suffix, _, _ = path.suffix.partition(_MARK)
    return path.with_suffix(suffix)


def as_a_file_name(path: Path, suffix: str) -> Path:
    """Return the path for a file with this `suffix` that holds the trace alone, such as `F007_ab_1550.sor`."""
    member = member_of(path)
    if member:
        return path.with_name(f"{path.stem}_{member}{suffix}")
    return path.with_suffix(suffix)
