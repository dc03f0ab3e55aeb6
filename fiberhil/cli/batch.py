"""Work through files so that each is accounted for, and one bad file stops nothing."""

from collections.abc import Callable, Iterable
from pathlib import Path

from fiberhil.cli.output import complain, print_json, say
from fiberhil.core.errors import InputError
from fiberhil.datasets.loading import expand
from fiberhil.formats.records import SUFFIXES


def gather(paths: Iterable[Path]) -> dict[Path, Path]:
    """Return the files to read, and say which others the folders hold."""
    files, others = expand(paths)
    for path in others:
        say(f"Skipped {path}: hidden, or its name does not end in {', '.join(SUFFIXES)}")
    if not files:
        raise InputError("no files to read")
    return files


def complain_of(path: Path, error: InputError) -> None:
    """Report a file's error, naming the file once."""
    complain(str(error) if str(path) in str(error) else f"{path}: {error}")


def for_each(files: Iterable[Path], work: Callable[[Path], None], as_json: bool = False) -> int:
    """Run `work` on each file, and return the exit status: 1 if some failed, 2 if all did."""
    done = failed = 0
    for path in files:
        try:
            work(path)
            done += 1
        except InputError as error:
            failed += 1
            complain_of(path, error)
            if as_json:
                print_json({"file": str(path), "error": str(error)})
    if done + failed > 1:
        say(f"{done + failed} files: {done} done, {failed} failed")
    return 2 if not done else int(failed > 0)
