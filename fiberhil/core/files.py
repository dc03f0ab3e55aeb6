"""Read files of bounded size, and write files whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fiberhil.core.errors import FiberhilError, InputError


def require_file(path: Path) -> None:
    """Refuse a path that is missing, or is a folder, pipe or device."""
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")


def read_bytes(path: Path, limit_mb: float) -> bytes:
    """Return a file's content, refusing at once one larger than `limit_mb`."""
    try:
        require_file(path)
        size_mb = path.stat().st_size / 1e6
        if size_mb > limit_mb:
            raise InputError(f"{path}: {size_mb:.1f} MB is over the limit of {limit_mb:g} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: Path, limit_mb: float) -> str:
    """Return a UTF-8 file's text. Bytes that are not UTF-8 become U+FFFD."""
    text = read_bytes(path, limit_mb).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text (binary, or UTF-16); save it as UTF-8")
    return text


def check_output(path: Path, force: bool) -> None:
    """Refuse, before any work is done, an output that would replace a file or cannot be made."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if path.exists() and not force:
        raise InputError(f"{path} exists; add --force to overwrite it")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")


@contextmanager
def atomic_output(path: Path, force: bool = False, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only if the block succeeds.

    `scratch` is the folder for the temporary file, on the same disk; by default that of `path`.
    """
    check_output(path, force)
    temporary = (scratch or path.parent) / f".{path.name[-100:]}.{os.getpid()}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        check_output(path, force)  # it may have appeared during a long write
        temporary.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise FiberhilError(f"cannot write {path}: {reason}") from error
    finally:
        temporary.unlink(missing_ok=True)
