"""`fiberhil.convert`"""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike, check_target, write_file
from fiberhil.core.members import as_a_file_name, file_of
from fiberhil.core.protection import protect, protecting_inputs
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import Trace, Traces
from fiberhil.datasets import paper_layout
from fiberhil.datasets.labelled.building import build_labelled
from fiberhil.datasets.listing import holds_several, is_batch
from fiberhil.datasets.loading import Record, load
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.writing import write_dataset
from fiberhil.formats import hdf5
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.record_hdf5 import read_provenance
from fiberhil.formats.records import SUFFIXES, left_out, write_record
from fiberhil.formats.table import Columns
from fiberhil.jobs import inputs
from fiberhil.jobs.write import write
from fiberhil.reports.progress import Progress

_FORMATS = ("csv", "sor", "h5")
_MAX_WINDOW_POLLS = 100_000


class Conversion(NamedTuple):
    """What `convert` has done.

    Attributes
    ----------
    written : the new file of each source.
    errors : why other sources or labels could not be used.
    dataset : with labels, the dataset that they went into.
    """

    written: dict[Path, Path]
    errors: list[str]
    dataset: Dataset | None = None


@dataclasses.dataclass(frozen=True)
class _Converter:
    """The settings of one call, and the steps that use them."""

    columns: Columns | None
    origin: str
    wavelength_nm: float | None
    pulse_width_ns: float | None
    seed: int
    overwrite: bool
    show: Progress

    def read(self, path: Path) -> Record:
        """Load a file, with the settings that were given in place of its own."""
        record = load(path, self.columns)
        if not isinstance(record, Trace | Telemetry):
            return record
        for note in record.notes:
            self.show.say(f"Warning: {path}: {note}")
        if record.origin == "unknown":
            record = dataclasses.replace(record, origin=self.origin)
        if isinstance(record, Trace):
            record = dataclasses.replace(
                record,
                wavelength_nm=self.wavelength_nm or record.wavelength_nm,
                pulse_width_ns=self.pulse_width_ns or record.pulse_width_ns,
            )
        return record

    def convert_each(self, targets: dict[Path, Path]) -> Conversion:
        """Convert each source into its target. Not even `overwrite` lets that replace a source or an earlier result."""
        done = Conversion({}, [])
        taken = {file_of(source).resolve() for source in targets}
        for source, target in targets.items():
            try:
                if target.resolve() in taken or target.resolve().parent in taken:  # as in a folder of shards
                    raise InputError(f"{target} is a source or a result of this same command")
                self._convert(source, target)
            except InputError as error:
                message = str(error) if str(source) in str(error) else f"{source}: {error}"
                done.errors.append(message)
                self.show.say(f"Error: {message}")
                continue
            done.written[source] = target
            taken.add(target.resolve())
        return done

    def _convert(self, source: Path, target: Path) -> None:
        record = self.read(source)
        if isinstance(record, Dataset):
            check_target(target, [".csv", *hdf5.SUFFIXES], self.overwrite)
            write(record, target, overwrite=self.overwrite)
            return
        if isinstance(record, PaperRows):
            check_target(target, hdf5.SUFFIXES, self.overwrite)
            description, arrays = paper_layout.import_rows(record, source.name, self.origin, self.seed)
            write_dataset(target, description, [arrays], self.overwrite)
            return

        assert not isinstance(record, Traces)  # such a file is listed as each of its traces
        is_hdf5 = source.suffix.lower() in hdf5.SUFFIXES
        provenance, true_events = read_provenance(source) if is_hdf5 else (None, [])
        write_record(target, record, self.overwrite, provenance or {"source": source.name}, true_events)
        has_truth = bool(true_events or getattr(record, "truth", None))
        lost = left_out(record, target, has_truth)
        if lost:
            self.show.say(f"Note: {target} cannot hold {'; '.join(lost)}")

    def build_dataset(self, files: dict[Path, Path], labels: Path, output: Path, window: int) -> Conversion:
        check_target(output, hdf5.SUFFIXES, self.overwrite)
        sources = {}
        for path, name in files.items():
            is_earlier_output = path.resolve() == output.resolve() and hdf5.content_of(path) == "dataset"
            if not is_earlier_output and path.resolve() != labels.resolve():
                sources[path] = name
                protect(path)
        built = build_labelled(sources, labels, self.read, window, self.seed)
        for error in built.errors:
            self.show.say(f"Error: {error}")
        for note in built.notes:
            self.show.say(f"Note: {note}")
        if built.description is None:
            raise InputError("no label could be used, so nothing was written")
        write_dataset(output, built.description, [built.batch], self.overwrite)
        with Dataset(output) as dataset:
            return Conversion({}, built.errors, dataset)


@protecting_inputs()
def convert(
    sources: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    to: str | None = None,
    labels: PathLike | None = None,
    window: int = 40,
    wavelength_nm: float | None = None,
    pulse_width_ns: float | None = None,
    origin: str | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Conversion:
    """Convert files, or build a dataset from your own measurements. A bad file does not stop the others.

    Parameters
    ----------
    sources : path, or a list of them
        Files, and folders of them.
    output : str or Path
        A file, or a folder for several.
    to : str, optional
        The format in that folder: "csv", which is the default, "sor" or "h5". "gnpy" exports an amplifier's twin.
    labels : path, optional
        A table of labels, with classes of any name. With it, all sources go into one dataset.
    window : int
        The polls in each of that dataset's windows of telemetry.
    wavelength_nm, pulse_width_ns : float, optional
        [nm, ns] In place of the traces' own.
    origin : str, optional
        "measured" or "simulated", for files that do not state it.
    seed : int
        The seed of a dataset's splits.
    columns : dict, optional
        A table's own header for each of our names, such as `{"pd1_dbm": "InputPower", "unit": "ID", "time": "Date"}`.
    overwrite, progress : bool
        Replace files that are there; show errors and warnings as they come.

    Returns
    -------
    Conversion
        `written`, `errors` and, with labels, `dataset`.

    Examples
    --------
    >>> fiberhil.write(fiberhil.simulate("link"), "traces/one.sor")
    >>> [path.name for path in fiberhil.convert("traces", "tables").written.values()]
    ['one.csv']
    """
    target = inputs.path_of("output", output)
    paths = [inputs.path_of("sources", source) for source in inputs.listed(sources)]
    seed = inputs.whole_number("seed", seed, 0, 2**53)
    window = inputs.whole_number("window", window, 1, _MAX_WINDOW_POLLS)
    origin = one_of("origin", origin, ("measured", "simulated")) if origin else "unknown"
    if wavelength_nm is not None:
        in_range("wavelength_nm", wavelength_nm, 600, 2000)
    if pulse_width_ns is not None:
        in_range("pulse_width_ns", pulse_width_ns, 1, 65535)  # a SOR file holds it in 16 bits
    show = Progress(progress)
    if to and to.lower() == "gnpy":
        return _to_gnpy(paths, target, overwrite, show)

    converter = _Converter(columns, origin, wavelength_nm, pulse_width_ns, seed, overwrite, show)
    files = inputs.files_in(paths, show)
    if labels is not None:
        return converter.build_dataset(files, inputs.path_of("labels", labels), target, window)
    if to:
        to = one_of("format", to, _FORMATS)
    return converter.convert_each(_targets(paths, files, target, to))


def _to_gnpy(sources: list[Path], target: Path, overwrite: bool, show: Progress) -> Conversion:
    from fiberhil.simulator.edfa.gnpy import gnpy_amplifier
    from fiberhil.simulator.edfa.scenario import AmplifierScenario

    if len(sources) != 1:
        raise InputError(
            f"{argument('to')} gnpy takes one twin or amplifier scenario, and {len(sources)} are given"
        )
    spectra_path = target.with_name(f"{target.stem}_config.json")
    for path in (target, spectra_path):
        check_target(path, [".json"], overwrite)
    scenario = inputs.config_of("sources", sources[0], AmplifierScenario)
    exported = gnpy_amplifier(scenario, target.stem, spectra_path.name)
    write_file(spectra_path, json.dumps(exported.config, indent=1), overwrite)
    write_file(target, json.dumps(exported.equipment, indent=1), overwrite)
    show.say(f"Give GNPy both files: --extra-equipment {target} --extra-config {spectra_path}")
    for note in exported.notes:
        show.say(f"Note: {note}")
    return Conversion({sources[0]: target}, [])


def _targets(sources: list[Path], files: dict[Path, Path], output: Path, to: str | None) -> dict[Path, Path]:
    """Return the file that each source goes to: the output itself for a single one, and else one in that folder."""
    is_one_file = len(sources) == 1 and not holds_several(sources[0])
    output_is_folder = output.is_dir() or (to and not output.suffix)
    if is_one_file and not output_is_folder:
        if to and output.suffix.lower() != f".{to}":
            raise InputError(f"{argument('to')} {to} does not fit the name {output}")
        return {sources[0]: output}
    if output.suffix.lower() in SUFFIXES or output.is_file():
        if len(sources) == 1 and not is_batch(sources[0]):
            raise InputError(
                f"{sources[0]} holds {len(files)} traces, which need a folder to go to; "
                f"to convert one of them, name it as {next(iter(files))}"
            )
        raise InputError(
            f"several files need a folder to go to; to make one dataset, {output}, add {argument('labels')}"
        )
    return {path: output / as_a_file_name(name, f".{to or 'csv'}") for path, name in files.items()}
