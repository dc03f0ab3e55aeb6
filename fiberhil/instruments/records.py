"""Records: the files that hold the original settings of an instrument that has been altered.

Every user of a computer sees them, so nobody starts on a unit that somebody else has left altered. A restore
writes a record's contents into an instrument, so it matters who owns the file.
"""

import getpass
import json
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from fiberhil.core.errors import FiberhilError, SafetyError
from fiberhil.core.files import atomic_output, read_json, write_file
from fiberhil.instruments import locks
from fiberhil.instruments.drivers.base import Driver

RECORD_VERSION = 1
BY_HAND = "by_hand"  # a key that is true in a record which `bench poke` has made
Record = dict[str, Any]  # `record_of` shows its keys
_MAX_MB = 1  # a record takes under a kilobyte
ANYBODY = "an unknown user"  # the owner of a file that others may write too


def unit_name(driver: Driver) -> str:
    """Return a name for a unit that stays the same at another address, provided that it has a serial number."""
    identity = driver.identity
    return json.dumps([identity.maker, identity.model, identity.serial or driver.connection.address])


def this_user() -> str:
    """Return the login that owns the files which this process makes."""
    if sys.platform == "win32":
        return getpass.getuser()
    return _login(os.geteuid())


def _login(user_id: int) -> str:
    import pwd  # not on Windows

    try:
        return pwd.getpwuid(user_id).pw_name
    except KeyError:
        return str(user_id)


def _owner(path: Path) -> str:
    """Return who can have written a file, according to the operating system."""
    if sys.platform == "win32":  # Python reports no owner there, so the file's name must do
        _, _, user_in_name = path.stem.partition(".")
        return user_in_name or this_user()
    status = path.lstat()
    others_may_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    is_in_shared_folder = path.name.startswith(
        locks.PREFIX
    )  # release 0.1.0 used a private one, and no prefix
    if stat.S_ISLNK(status.st_mode) or (others_may_write and is_in_shared_folder):
        return ANYBODY
    return _login(status.st_uid)


def _stem(driver: Driver) -> str:
    return f"{driver.role}-{locks.digest(unit_name(driver))}"


def record_path(driver: Driver) -> Path:
    """Return where this user's record of an instrument goes."""
    return locks.state_folder() / f"{locks.PREFIX}{_stem(driver)}.{this_user()}.json"


def record_of(driver: Driver) -> Record:
    """Read the settings that are to be put back. The caller adds any registers, as pairs of address and word."""
    settings = driver.snapshot()
    # A noisy line can change a digit, and a wrong original would be restored for good.
    if settings != driver.snapshot():
        raise SafetyError(f"the settings of {driver.identity} do not read the same twice")
    return {
        "format_version": RECORD_VERSION,
        "identity": driver.identity._asdict(),
        "unix_time_s": round(time.time()),
        "settings": settings,
        "registers": [],
    }


def store(driver: Driver, record: Record) -> None:
    """Write this user's record of an instrument, for everyone to read."""
    with atomic_output(record_path(driver), force=True) as temporary:
        temporary.touch(locks.READ_BY_EVERYONE, exist_ok=False)
        temporary.chmod(locks.READ_BY_EVERYONE)  # whatever the umask
        temporary.write_text(json.dumps(record, indent=1), encoding="utf-8")


@dataclass(frozen=True)
class RecordFile:
    """A record on disk, and the login of its owner."""

    path: Path
    owner: str

    @property
    def is_ours(self) -> bool:
        return self.owner == this_user()

    def read(self) -> Record:
        try:
            record = read_json(self.path, _MAX_MB)
            if record["format_version"] > RECORD_VERSION:
                raise ValueError("it is of a newer release")
            if missing := {"identity", "settings", "registers"} - set(record):
                raise ValueError(f"it lacks {min(missing)}")
        except (FiberhilError, ValueError, KeyError, TypeError) as error:
            raise SafetyError(f"the record {self.path} cannot be read: {error}") from None
        return record

    def remove(self) -> None:
        """Delete the record. If it is another user's, only note that we have dealt with it."""
        try:
            self.path.unlink(missing_ok=True)
        except PermissionError:
            self._mark_as_dealt_with()

    def set_aside(self) -> Path:
        """Rename the record, so that it stops no campaign but can still be read. Return its new path."""
        try:
            return self.path.rename(self.path.with_suffix(f".discarded-{time.time_ns()}"))
        except PermissionError:
            self._mark_as_dealt_with()
            return self.path

    def _mark_as_dealt_with(self) -> None:
        """Only its owner can remove a record. This mark is private, so it hides the record from nobody else."""
        write_file(self._mark(), "", force=True)

    def _mark(self) -> Path:
        """Return the path of the mark. It changes if the record is written again."""
        status = self.path.lstat()
        version = f"{self.path} {status.st_ino} {status.st_mtime_ns}"
        return _private_folder() / f"{locks.digest(version)}.dealt-with"

    def is_dealt_with(self) -> bool:
        return not self.is_ours and self._mark().exists()


def _private_folder() -> Path:
    return Path(platformdirs.user_state_dir("fiberhil"))


def _matching(stem: str) -> Iterator[RecordFile]:
    # Release 0.1.0 kept its records without a prefix, and by default in each user's own folder.
    earlier_folder = Path(os.environ.get("FIBERHIL_STATE_DIR") or _private_folder())
    paths = list(locks.state_folder().glob(f"{locks.PREFIX}{stem}.*.json"))
    paths += earlier_folder.glob(f"{stem}.json")
    for path in paths:
        with suppress(FileNotFoundError):  # a watchdog may just have removed it
            file = RecordFile(path, _owner(path))
            if not file.is_dealt_with():
                yield file


def files_for(driver: Driver) -> list[RecordFile]:
    """Return every user's records of an instrument, with our own last."""
    return sorted(_matching(_stem(driver)), key=lambda file: file.is_ours)


def left_altered(identities: Iterable[Mapping[str, str]]) -> bool:
    """Return whether any of these units has a record, without asking the units."""
    wanted = list(identities)
    for file in _matching("*"):
        with suppress(SafetyError):
            if file.read()["identity"] in wanted:
                return True
    return False
