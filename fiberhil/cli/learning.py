"""What `train`, `evaluate` and `compare` share: opening data, and reading settings from the command line."""

import contextlib
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.datasets import paper_layout
from fiberhil.datasets.loading import load
from fiberhil.datasets.store import Dataset, write_dataset
from fiberhil.formats.paper_csv import PaperRows


@contextlib.contextmanager
def opened(paths: Iterable[Path], scratch: Path | None = None) -> Iterator[list[Dataset]]:
    """Open datasets. A CSV in the papers' layout is converted on the way, as `convert` would, under `scratch`."""
    with contextlib.ExitStack() as stack:
        datasets = []
        for path in paths:
            record = load(path)
            if isinstance(record, PaperRows):
                if scratch:
                    scratch.mkdir(parents=True, exist_ok=True)
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch, prefix=".fiberhil-"))
                converted = Path(folder, path.name)
                description, arrays = paper_layout.import_rows(record, path.name, "unknown", 0)
                write_dataset(converted, description, [arrays])
                record = Dataset(converted)
            if not isinstance(record, Dataset):
                raise InputError(
                    f"{path} is one record without labels; `fiberhil convert --labels` makes a dataset of such"
                )
            datasets.append(stack.enter_context(record))
        yield datasets


def names(values: Iterable[str]) -> list[str]:
    """Split options that may be repeated, or hold several names with commas."""
    return [name for value in values for name in value.replace(",", " ").split()]


def settings(assignments: Iterable[str], epochs: int | None) -> dict[str, Any]:
    parsed: dict[str, Any] = {} if epochs is None else {"epochs": epochs}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as key=value, such as learning_rate=0.003")
        parsed[fold(key)] = text.strip()
        with contextlib.suppress(tomllib.TOMLDecodeError):
            parsed[fold(key)] = tomllib.loads(f"value = {text.lower()}")["value"]
    return parsed
