"""Read files of bounded size, and write files whole or not at all."""

import errno
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fiberhil.core.arguments import argument
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.protection import protect, refuse_an_input
from fiberhil.core.text import decoded

PathLike = str | os.PathLike[str]
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # the errors of a file system that has no locks
_NAME_CHARS = 100  # of a file's name, go into that of its temporary file; file systems allow 255 bytes


def require_file(path: Path) -> None:
    """Refuse a path that is missing, or that is a folder, a pipe or a device."""
    if path.is_file():
        return
    if path.exists():
        raise InputError(f"{path}: not a regular file")
    raise InputError(f"{path}: no such file")


def read_bytes(path: Path, limit_mb: float) -> bytes:
    """Return a file's content. A file of more than `limit_mb` [MB] is refused before it is read."""
    try:
        require_file(path)
        size_mb = path.stat().st_size / 1e6
        if size_mb > limit_mb:
            raise InputError(f"{path}: {size_mb:.1f} MB is over the limit of {limit_mb:g} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: Path, limit_mb: float, may_have_holes: bool = False) -> str:
    """Return a file's text, in whatever common encoding it is, with Unix line ends.

    Parameters
    ----------
    path : Path
        The running job will not write over this file.
    limit_mb : float
        [MB] A larger file is refused.
    may_have_holes : bool
        Accept runs of zero bytes after the first line, which a power failure leaves in a log. Each run becomes a
        line end. Otherwise a file with a zero byte is refused.
    """
    # `read_bytes` does not protect its file, because it also reads the plans and checkpoints that a job rewrites.
    protect(path)
    text = decoded(read_bytes(path, limit_mb))
    if may_have_holes and 0 <= text.find("\n") < text.find("\0"):
        text = re.sub("\0{2,}", "\n", text).replace("\0", "")
    if "\0" in text:
        raise InputError(f"{path}: not a text file")
    text = text.replace(
        "\ufeff", ""
    )  # files that were joined end to end have a byte order mark at each joint
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, limit_mb: float) -> dict[str, Any]:
    """Return the object in a JSON file of at most `limit_mb` [MB]."""
    data = read_bytes(path, limit_mb)
    try:
        return {**json.loads(data)}
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path} is damaged: it is no JSON object, or is nested too deeply") from None


def refuse_link(path: Path) -> None:
    """Refuse a symbolic link. A folder from a stranger must not lead to the user's other files."""
    if path.is_symlink():
        raise InputError(f"{path} is a link to another file, and links are not followed")


def check_output(path: Path, force: bool) -> None:
    """Refuse an output file that cannot be written, or that is an input of the running job.

    An existing file is refused too, unless `force` is set. Call this before the work starts.
    """
    refuse_an_input(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if path.exists() and not force:
        raise InputError(f"{path} exists; add {argument('overwrite')} to overwrite it")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    _check_writable(path)


def check_target(path: Path | None, suffixes: Sequence[str], force: bool) -> None:
    """Do as `check_output` does, and also refuse an ending that is not among `suffixes`. None is no output.

    A job checks all of its outputs first, so that it writes all of them or none.
    """
    if path is None:
        return
    check_output(path, force)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}")


def check_folder(folder: Path, force: bool, what: str, belongs: Callable[[str], object]) -> None:
    """Refuse an output folder that must not be replaced, or cannot be written.

    Parameters
    ----------
    folder : Path
    force : bool
        Allow replacing a folder that is not empty. Even then, it may hold only files that `belongs` accepts.
    what : str
        What will be written there, such as "a model", for the message.
    belongs : function
        Given a file's name, says whether it is a part of `what`.
    """
    refuse_an_input(folder)
    if folder.exists():
        if not folder.is_dir() or not all(belongs(entry.name) for entry in folder.iterdir()):
            raise InputError(f"{folder} exists and holds other things than {what}; choose another name")
        entries = list(folder.iterdir())
        for entry in entries:
            refuse_an_input(entry)
        if entries and not force:
            raise InputError(f"{folder} exists; add {argument('overwrite')} to overwrite it")
    _check_writable(folder)


def _check_writable(path: Path) -> None:
    """Missing folders are created when the file is written, so this checks the nearest one that exists."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")


@contextmanager
def atomic_output(path: Path, force: bool = False, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` only if the block succeeds.

    Parameters
    ----------
    path : Path
        The output. Missing folders above it are created.
    force : bool
        Replace an existing file.
    scratch : Path, optional
        The folder for the temporary file. It must be on the same disk as `path`. By default it is that of `path`.
    """
    check_output(path, force)
    unique = os.urandom(
        6
    ).hex()  # a process ID would not do, because two machines on one disk can have the same
    temporary = (scratch or path.parent) / f".{path.name[-_NAME_CHARS:]}.{unique}.tmp"
    with writing(path), ExitStack() as cleanup:
        path.parent.mkdir(parents=True, exist_ok=True)
        cleanup.callback(temporary.unlink, missing_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        check_output(path, force)  # it may have appeared during a long write
        temporary.replace(path)


def write_file(path: Path, content: str | bytes, force: bool = False) -> None:
    """Write a file whole or not at all. Text is written as UTF-8, and `force` replaces an existing file."""
    if isinstance(content, str):
        content = content.encode(errors="replace")
    with atomic_output(path, force) as temporary:
        temporary.write_bytes(content)


def replace_folder(finished: Path, folder: Path) -> None:
    """Rename `finished` to `folder`. What was there is deleted only once the new one is in place."""
    with writing(folder):
        old = Path(tempfile.mkdtemp(dir=folder.parent, prefix=f".{folder.name[-_NAME_CHARS:]}."))
        if folder.exists():
            folder.rename(old / folder.name)
        finished.rename(folder)
        shutil.rmtree(old)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` from the block, such as a full disk, into a `FiberhilError` that names `path`."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise FiberhilError(f"cannot write {path}: {reason}") from error
