"""What `convert` does with each kind of source."""

import dataclasses
from pathlib import Path
from typing import Any

from fiberhil.cli import batch, options
from fiberhil.cli.convert import Request
from fiberhil.cli.output import complain, print_line, say
from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import Trace
from fiberhil.datasets import paper_layout
from fiberhil.datasets.labelled import build_labelled
from fiberhil.datasets.loading import Record, is_batch, load
from fiberhil.datasets.store import Dataset, write_dataset
from fiberhil.formats import hdf5
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.records import SUFFIXES, write_record


def run(request: Request) -> int:
    for name, low, high in (("wavelength_nm", 600, 2000), ("pulse_width_ns", 1, 65535)):
        if (value := getattr(request, name)) is not None:
            in_range(name, value, low, high)
    files = batch.gather(request.sources)
    if request.labels:
        return _dataset(request, request.labels, files)
    output = request.output
    one_file = len(request.sources) == 1 and not is_batch(request.sources[0])
    if one_file and not (output.is_dir() or (request.to and not output.suffix)):
        if request.to and output.suffix.lower() != f".{request.to}":
            raise InputError(f"--to {request.to} does not fit the name {output}")
        targets = {request.sources[0]: output}
    elif output.suffix.lower() in SUFFIXES or output.is_file():
        raise InputError(f"several files need a folder to go to; to make one dataset, {output}, add --labels")
    else:
        targets = {path: output / name.with_suffix(f".{request.to or 'csv'}") for path, name in files.items()}
    # Even --force does not let a batch overwrite its own sources or results.
    taken = {path.resolve() for path in files}

    def convert(path: Path) -> None:
        if taken & {target := targets[path].resolve(), target.parent}:  # a source may be a folder of shards
            raise InputError(f"{targets[path]} is a source or a result of this same command")
        _convert(request, path, targets[path])
        taken.add(targets[path].resolve())
        print_line(f"{path} -> {targets[path]}")

    return batch.for_each(files, convert)


def _read(request: Request, path: Path) -> Record:
    """Load a file, and fill in from the options what it does not state itself."""
    record = load(path)
    if not isinstance(record, Trace | Telemetry):
        return record
    given: dict[str, Any] = (
        {"origin": request.origin} if request.origin and record.origin == "unknown" else {}
    )
    if isinstance(record, Trace):
        given |= {
            name: getattr(record, name) or getattr(request, name)
            for name in ("wavelength_nm", "pulse_width_ns")
        }
        for note in record.notes:
            say(f"Warning: {path}: {note}")
    return dataclasses.replace(record, **given)


def _convert(request: Request, path: Path, target: Path) -> None:
    record = _read(request, path)
    if isinstance(record, Dataset):
        with record:
            options.check_target(target, [".csv", *hdf5.SUFFIXES], request.force)
            if target.suffix.lower() == ".csv":
                paper_layout.export_rows(record, target, request.force)
            else:
                write_dataset(
                    target,
                    record.description,
                    record.batches(),
                    request.force,
                    first_sample=record.first_sample,
                )
    elif isinstance(record, PaperRows):
        options.check_target(target, hdf5.SUFFIXES, request.force)
        description, arrays = paper_layout.import_rows(
            record, path.name, request.origin or "unknown", request.seed
        )
        write_dataset(target, description, [arrays], request.force)
    else:
        write_record(target, record, request.force, {"source": path.name})


def _dataset(request: Request, labels: Path, files: dict[Path, Path]) -> int:
    options.check_target(request.output, hdf5.SUFFIXES, request.force)
    sources = {
        path: name
        for path, name in files.items()
        if path.resolve() not in (labels.resolve(), request.output.resolve())
    }
    built = build_labelled(sources, labels, lambda path: _read(request, path), request.window, request.seed)
    for error in built.errors:
        complain(error)
    for note in built.notes:
        say(f"Note: {note}")
    if built.description is None:
        raise InputError("no label could be used, so nothing was written")
    write_dataset(request.output, built.description, [built.batch], request.force)
    print_line(
        f"Wrote {len(built.batch['y']):,} {built.description.kind} to {request.output}; errors: {len(built.errors)}"
    )
    return int(bool(built.errors))
