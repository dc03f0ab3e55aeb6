"""Diagnose the amplifiers of a batch, each against its own reference among several."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.telemetry import Amplifiers, Telemetry, UnreadableUnit
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import Record
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.episodes import over_the_log
from fiberhil.diagnosis.traces.fibers import pairing
from fiberhil.diagnosis.traces.fibers.references import References
from fiberhil.jobs.diagnose_amplifiers import AmplifierDiagnoser
from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis

_NO_TRACE = Trace(np.empty(0), 1.0)  # files of amplifiers are paired as traces are, by their names alone
Unit = Telemetry | UnreadableUnit


class _Reference(NamedTuple):
    """One amplifier of a reference. A bench recording is an `UnreadableUnit` here, since it is used as a whole."""

    file: Path
    unit: Unit


def _units(record: Record) -> list[Unit]:
    if isinstance(record, Amplifiers):
        return [*record.units, *record.unreadable]
    if isinstance(record, Telemetry):
        return [record]
    return [UnreadableUnit("", "it is no table")]


def _keys(file: Path, unit: Unit) -> list[pairing.Key]:
    """Return the names by which an amplifier is found, the fullest first. One with no name has that of its file."""
    if not unit.unit:
        return [tuple(pairing.words_of(file.stem)), pairing.bare_name(file, _NO_TRACE)]
    full_name = unit.full_name if isinstance(unit, Telemetry) else ""
    names = [name for name in (full_name, unit.unit) if name]
    return [(name.casefold(),) for name in names] + [tuple(pairing.words_of(name)) for name in names]


class _Index:
    """Some references' amplifiers by name. A name that several of them have finds none of them."""

    def __init__(self, references: list[_Reference]) -> None:
        self._by_key: dict[pairing.Key, list[_Reference]] = {}
        for reference in references:
            for key in dict.fromkeys(_keys(*reference)):
                self._by_key.setdefault(key, []).append(reference)

    def find(self, file: Path, unit: Unit) -> _Reference | None:
        for key in _keys(file, unit):
            found = self._by_key.get(key, [])
            if len(found) == 1:
                return found[0]
        return None


class AmplifierBatch:
    """Pairs files with references by their names, and then amplifiers by theirs.

    Parameters
    ----------
    diagnoser : holds all else that the user gave.
    files : those of the batch.
    records : each reference, by its file.
    source : the folder of references, or the one reference that serves every file.
    """

    def __init__(
        self,
        diagnoser: AmplifierDiagnoser,
        files: list[Path],
        records: Mapping[Path, Telemetry | Amplifiers | Dataset],
        source: Path,
    ) -> None:
        self._diagnoser = diagnoser
        self._records = records
        self._source = source
        # For each file, the file of references that it is paired with.
        self._partners: dict[Path, Path | None] = dict.fromkeys(files, source)
        if source not in records:
            by_name = References(dict.fromkeys(records, _NO_TRACE))
            self._partners = {file: by_name.match(file, _NO_TRACE) for file in files}
        self._references = {}
        for file, record in records.items():
            self._references[file] = [_Reference(file, unit) for unit in _units(record)]
        self._indexes = {file: _Index(references) for file, references in self._references.items()}
        # Every site may call its booster BA. So a reference that is paired with a file by name serves no other file.
        claimed = set(self._partners.values())
        unclaimed = []
        for file, references in self._references.items():
            if file not in claimed:
                unclaimed += references
        self._unclaimed = _Index(unclaimed)
        self._seen: set[tuple[Path, str]] = set()

    def _reference_of(self, file: Path, unit: Unit) -> _Reference | None:
        """Find a unit in its file's partner, or else in the references that have no partner."""
        partner = self._partners[file]
        if partner is not None:
            first, *others = self._references[partner]
            if not others and not (unit.unit and first.unit.unit):
                return first
            reference = self._indexes[partner].find(file, unit)
            if reference:
                return reference
        return self._unclaimed.find(file, unit)

    def diagnose(self, file: Path, record: Record) -> list[AmplifierDiagnosis]:
        """Return a result for each amplifier of a file."""
        healthy = []
        sources = set()
        for unit in _units(record):
            reference = self._reference_of(file, unit)
            if reference is None:
                continue
            whole = self._records[reference.file]
            if isinstance(whole, Dataset):
                diagnoser = self._diagnoser.against(whole, reference.file)
                return diagnoser.diagnose(file, record, expects_all=False)
            if isinstance(reference.unit, Telemetry):
                healthy.append(replace(reference.unit, unit=unit.unit, full_name=""))
                sources.add(reference.file)
        if healthy:
            source = sources.pop() if len(sources) == 1 else self._source
            diagnoser = self._diagnoser.against(Amplifiers(tuple(healthy)), source)
            return diagnoser.diagnose(file, record, expects_all=False)
        results = self._diagnoser.against(None, self._source).diagnose(file, record)
        if self._partners[file] is not None:  # its amplifiers are new, and each says so
            return results
        return [self._unpaired(result) for result in results]

    def _unpaired(self, result: AmplifierDiagnosis) -> AmplifierDiagnosis:
        """The user expects a comparison, so a file that has no reference does not pass."""
        if result.record is None:
            return result
        unpaired = over_the_log("unpaired-file", result.record.time_s, str(self._source))
        findings = (unpaired, *result.findings)
        return replace(result, judgement=replace(result.judgement, findings=findings))

    def see(self, result: AmplifierDiagnosis) -> None:
        """Note that an amplifier has its row. Results come from other processes, so `diagnose` cannot do that."""
        assert result.file
        reference = self._reference_of(result.file, result.record or UnreadableUnit(result.unit, ""))
        if reference:
            self._seen.add((reference.file, reference.unit.unit))

    def missing(self, only_file: Path | None = None) -> list[AmplifierDiagnosis]:
        """Return a row for each amplifier of the references that has none.

        A user who names `only_file` asks about its own reference alone. But a table that has drawn on several
        references, such as one for each amplifier, is taken to cover them all.
        """
        files = list(self._references)
        if only_file is not None:
            used = {file for file, _ in self._seen}
            partner = self._partners.get(only_file)
            if partner:
                files = [partner]
            elif len(used) <= 1:
                files = list(used)
        rows = []
        for file in files:
            for _, unit in self._references[file]:
                is_nameless_rows = not unit.unit and len(self._references[file]) > 1
                if (file, unit.unit) not in self._seen and not is_nameless_rows:
                    rows.append(self._diagnoser.missing(file, unit))
        return rows
