"""List the files that some files and folders stand for. Nothing that may hold a measurement is dropped in silence."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fiberhil.core.members import CONTAINER_SUFFIXES
from fiberhil.core.trace import NOMINAL_WAVELENGTHS_NM
from fiberhil.datasets.partial import PARTIAL
from fiberhil.datasets.shards import is_sharded
from fiberhil.formats.exfo import members_of
from fiberhil.formats.records import MAKERS_FORMATS, OTHER_FORMATS, SUFFIXES
from fiberhil.formats.sniffing import holds_only_notes, holds_our_results, starts_as_sor

# What operating systems and office programs leave on a memory stick, in lower case.
_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information", "lost+found"}
_LITTER_PREFIXES = (".", "~$")
# One maker's file may hold several wavelengths, or both directions.
_ADDED_BY_AN_EXPORT = re.compile(rf"[-_ ]+(ab|ba|({'|'.join(map(str, NOMINAL_WAVELENGTHS_NM))}) ?(nm)?)$")
_OUR_RESULTS = "holds results of fiberhil's own"


@dataclass
class Listing:
    """What some paths stand for.

    Attributes
    ----------
    files : each file to read, with its name within its folder. A folder that shows no files is listed too, so
        that it gets a row: reading it fails with the reason. A file of several traces is listed as each of them.
    skipped : each other file, with the reason.
    """

    files: dict[Path, Path] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)

    def add(self, file: Path, name: Path) -> None:
        for path in members_of(file) or [file]:
            self.files[path] = name.parent / path.name


def list_files(paths: Iterable[Path]) -> Listing:
    """Open the folders among these paths, and those within them."""
    listing = Listing()
    for path in paths:
        if is_batch(path) and not _why_it_shows_nothing(path):
            _add_folder(listing, path, path)
        elif holds_our_results(path):  # as the shell's job/* names them
            listing.skipped[path] = _OUR_RESULTS
        else:
            listing.add(path, Path(path.name))
    return listing


def is_batch(path: Path) -> bool:
    """Tell a folder of files from one that is a single dataset."""
    try:
        return path.is_dir() and path.suffix != PARTIAL and not is_sharded(path)
    except OSError:
        return False


def holds_several(path: Path) -> bool:
    """Tell a folder of files, or a file of several traces, from a single record."""
    return is_batch(path) or bool(members_of(path))


def why_it_is_not_listed(folder: Path) -> str | None:
    """Return why a folder within a folder gives no files, or None if it does."""
    if folder.is_symlink():
        # A link may lead in a circle, or out of a stranger's folder to the user's other files.
        return "it is a link to a folder, which is followed only if it is given by name"
    return _why_it_shows_nothing(folder)


def _why_it_shows_nothing(folder: Path) -> str | None:
    try:
        if all(map(_is_litter, folder.iterdir())):
            return "the folder is empty"
    except OSError as error:
        return f"the folder cannot be read: {error.strerror}"
    return None


def _is_litter(entry: Path) -> bool:
    return entry.name.startswith(_LITTER_PREFIXES) or entry.name.lower() in _LITTER


def _add_folder(listing: Listing, folder: Path, top: Path) -> None:
    entries = sorted(folder.iterdir())
    exported = _exported_names(entries)
    for entry in entries:
        if _is_litter(entry):
            listing.skipped[entry] = "is hidden, or the system's own"
        elif is_batch(entry) and not why_it_is_not_listed(entry):
            _add_folder(listing, entry, top)
        else:
            reason = _why_it_is_skipped(entry, exported)
            if reason:
                listing.skipped[entry] = reason
            else:
                listing.add(entry, entry.relative_to(top))


def _exported_names(entries: list[Path]) -> Counter[str]:
    """Count the names that a folder's .sor files may have been exported from: F1_1550.sor from F1_1550 or F1."""
    names: Counter[str] = Counter()
    for entry in entries:
        if entry.suffix.lower() == ".sor":
            stem = entry.stem.casefold()
            names[stem] += 1
            while _ADDED_BY_AN_EXPORT.search(stem):
                stem = _ADDED_BY_AN_EXPORT.sub("", stem)
                names[stem] += 1
    return names


def _why_it_is_skipped(entry: Path, exported: Counter[str]) -> str | None:
    suffix = entry.suffix.lower()
    if suffix == PARTIAL:
        return "is unfinished work"
    try:
        if not entry.is_file():
            return None  # a sharded dataset, a folder that shows nothing, or a broken link
    except OSError:
        return None
    if holds_our_results(entry):
        return _OUR_RESULTS
    if suffix in MAKERS_FORMATS or suffix in CONTAINER_SUFFIXES:
        export_count = exported[entry.stem.casefold()]
        if export_count and export_count >= len(members_of(entry)):
            return "is in a maker's own format, and has been exported as .sor"
        return None
    if suffix in SUFFIXES:
        return "holds no table" if holds_only_notes(entry) else None
    if starts_as_sor(entry):
        return None
    return OTHER_FORMATS.get(suffix, f"does not end in {', '.join(SUFFIXES)}")
