"""`fiberhil diagnose` for OTDR traces."""

import dataclasses
import functools
from collections import Counter
from pathlib import Path
from typing import Any

from fiberhil.cli import batch
from fiberhil.cli.diagnose import Request
from fiberhil.cli.output import complain, number, print_line, print_table, say
from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import Record, load
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.traces import combining, pairing, scanning
from fiberhil.diagnosis.traces.analysis import Analysis, Overrides, analyze
from fiberhil.diagnosis.traces.changes import doubts, find_changes
from fiberhil.diagnosis.traces.limits import Limits
from fiberhil.diagnosis.traces.results import SUMMARY, Result, alternatives, suspects
from fiberhil.diagnosis.traces.verdicts import DEAD_ZONE, UNCHECKED_END, Verdict, judge
from fiberhil.formats.toml import read_config

_MAX_SEGMENTS = 30


class Batch:
    """Traces are analyzed as they come, and judged at the end, when those of one fiber have been combined."""

    def __init__(self, request: Request, model: Model | None, reference: Record | None) -> None:
        """`reference` is what --reference holds, unless that is a folder."""
        self.request, self.model, self.overrides = request, model, Overrides(**request.overrides)
        self.results: dict[Path, Result] = {}
        self.limits = read_config(request.limits, Limits) if request.limits else Limits()
        self.limits = self.limits.updated(expected_length_m=request.expected_length_m)
        self.scenario, self._paired = None, set[Path]()
        if request.scenario:
            from fiberhil.simulator.otdr import LinkScenario  # loading it takes longer than a diagnosis

            self.scenario = read_config(request.scenario, LinkScenario)
            network = self.scenario.updated(fault=()).network()
            known = {"expected_length_m": network.length_m, "splitters": len(network.parents) > 1}
            self.limits = self.limits.updated(
                **{key: value for key, value in known.items() if getattr(self.limits, key) is None}
            )
        self.references = (
            pairing.References(_references(request.reference, reference)) if request.reference else None
        )
        self._reference_analysis = functools.cache(self._analyze_reference)

    def _analyze_reference(self, path: Path) -> Analysis:
        assert self.references
        return self._analyze(self.references.traces[path])

    def _analyze(self, trace: Trace) -> Analysis:
        analysis = analyze(trace, self.overrides)
        if self.scenario:
            from fiberhil.diagnosis.traces.plan import hold_to_plan

            hold_to_plan(analysis, self.scenario, self.limits)
        return analysis

    def is_reference(self, path: Path) -> bool:
        """References may lie inside the folder that is being diagnosed."""
        return bool(self.references) and path not in self.request.paths and path in self.references.traces  # type: ignore[union-attr]

    def add(self, path: Path, trace: Trace) -> None:
        result = Result(path, reference=self.request.reference)
        if self.references and result.reference and result.reference.is_dir():
            result.reference = self.references.match(path, trace)
        if result.reference:
            self._paired.add(result.reference)
            old = (reference := self._reference_analysis(result.reference)).trace
            # CSV states neither, and a trace is to be taken like its reference.
            trace = dataclasses.replace(
                trace,
                pulse_width_ns=trace.pulse_width_ns or old.pulse_width_ns,
                wavelength_nm=trace.wavelength_nm or old.wavelength_nm,
            )
        analysis = result.analysis = self._analyze(trace)
        if self.model:
            result.segments = scanning.scan(analysis, self.model)
        if result.reference:
            result.reference_analysis, result.changes = reference, find_changes(analysis, reference)
            analysis.notes += doubts(analysis, reference, result.changes)
            if pairing.ids_differ(trace, reference.trace):
                analysis.notes.append("Its cable or fiber ID is not that of the reference")
            if not (reference.end_seen or self.limits.expected_length_m):
                analysis.doubts.append(
                    "The reference does not show the fiber's end, so it cannot exclude a break; give --expected-length-m"
                )
            if self.scenario:
                from fiberhil.diagnosis.traces.branches import name_branches

                name_branches(result.changes, analysis, self.scenario)
        elif self.references:
            analysis.doubts.append("No reference matches this file by name or IDs, wavelength and direction")
        self.results[path] = result

    def finish(self) -> list[Result]:
        """Return all results, worst first."""
        analyses = {path: result.analysis for path, result in self.results.items() if result.analysis}
        combining.combine(analyses)
        for path, analysis in analyses.items():
            self.results[path].verdict = judge(analysis, self.limits, self.results[path].changes)
        if not self.results and self.references:
            complain("--reference applies to traces, and none was given")
        # Whoever names one file asks about that fiber alone.
        elif self.references and (len(self.request.paths) > 1 or self.request.paths[0].is_dir()):
            reason = "No trace matches this reference by name or IDs, wavelength and direction"
            for path in self.references.traces:
                if path not in self._paired and path not in self.results:
                    self.results[path] = Result(path, verdict=Verdict("missing", [], [reason], reason))
        return sorted(self.results.values(), key=lambda result: result.badness, reverse=True)


def _references(source: Path, loaded: Record | None) -> dict[Path, Trace]:
    def trace(path: Path, record: Record) -> Trace:
        if not isinstance(record, Trace):
            raise InputError(f"{path} is no trace, so it cannot be a reference")
        return record

    if loaded is not None:
        return {source: trace(source, loaded)}
    traces = {}
    for path in batch.gather([source]):
        try:
            traces[path] = trace(path, load(path))
        except InputError as error:
            say(f"Skipped a reference: {error}")
    return traces


def table(results: list[Result]) -> tuple[list[str], list[list[Any]]]:
    """Return a row for each file or, of a single file, for each event. Every row has all that limits the verdict."""
    if len(results) > 1:
        return [*SUMMARY, "notes"], [[*result.summary(), _notes(result)] for result in results]
    (result,) = results
    header, rows = _event_table(result)
    whole = [result.verdict.verdict, result.verdict.reason, _notes(result)]
    return [*header, "file_verdict", "reason", "notes"], [
        row + whole for row in rows or [[None] * len(header)]
    ]


def _notes(result: Result) -> str:
    lines = (*(text for _, _, text in result.verdict.failures), *result.verdict.notes)
    return ". ".join(line for line in lines if line != result.verdict.reason)


def _event_table(result: Result) -> tuple[list[str], list[list[Any]]]:
    header = ["position_m", "kind", "loss_db", "reflectance_db", "true_loss_db", "verdict", "remarks"]
    rows = [
        [
            round(event.position_m, 1) + 0.0,
            event.kind,
            *(
                value and round(value, digits)
                for value, digits in ((event.loss_db, 3), (event.reflectance_db, 1), (event.true_loss_db, 3))
            ),
            "fail" if result.fails_at(event) else "",
            "; ".join(filter(None, (", ".join(event.flags), alternatives(event)))),
        ]
        for event in result.events
    ]
    rows += [
        [
            round(change.position_m, 1),
            f"change: {change.kind}",
            change.loss_change_db and round(change.loss_change_db, 3),
            None,
            None,
            "",
            change.wording,
        ]
        for change in result.changes or []
    ]
    return header, rows


def show(results: list[Result]) -> None:
    if len(results) > 1:
        rows = [["" if cell is None else cell for cell in result.summary()] for result in results]
        print_table(SUMMARY, rows, "<<>>>>><")
        counts = Counter(result.summary()[1] for result in results)
        print_line(
            f"{len(results)} files: " + ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        )
        for result in results:
            for note in result.verdict.notes:
                if note != result.verdict.reason and not note.startswith((UNCHECKED_END, DEAD_ZONE)):
                    print_line(f"{result.path}: {note}")
            for event in (event for event in result.events if combining.BENT in event.flags):
                print_line(
                    f"{result.path}: the loss at {event.position_m:.0f} m {combining.BENT}: a bend or a tap"
                )
        if any(note.startswith(DEAD_ZONE) for result in results for note in result.verdict.notes):
            print_line(f"{DEAD_ZONE} the start of a link that was shot without a launch lead")
        if any(result.may_be_broken for result in results):
            print_line(f"{UNCHECKED_END}, a break cannot be excluded")
    elif results and (analysis := (result := results[0]).analysis):
        extent = f", {analysis.length_m:,.0f} m, {analysis.total_loss_db:.2f} dB" if analysis.events else ""
        print_line(f"{result.path}: {result.verdict.verdict.upper()}{extent}")
        header, rows = _event_table(result)
        shown = [
            [number(row[0], 1), row[1], *map(number, row[2:5], (3, 1, 3)), *row[5:]]
            for row in rows[: len(result.events)]
        ]
        columns = [place for place in range(len(header)) if any(row[place] for row in shown)]
        if shown:
            print_line()
            print_table(
                [header[n] for n in columns],
                [[row[n] for n in columns] for row in shown],
                "".join("><>>><<"[n] for n in columns),
            )
        print_line()
        for line in _remarks(result):
            print_line(line)


def _remarks(result: Result) -> list[str]:
    lines = [f"Fail: {text}" for _, _, text in result.verdict.failures if not text.startswith("change at")]
    if result.changes is not None:
        lines += [
            "; ".join(filter(None, (change.wording.capitalize().replace(" db", " dB"), suspects(change))))
            for change in result.changes
        ]
        lines += [f"No change from {result.reference}"] * (not result.changes)
    if result.segments is not None:
        likeliest = sorted(sorted(result.segments, key=lambda segment: -segment.probability)[:_MAX_SEGMENTS])
        lines.append(f"The window model marks {len(result.segments)} stretches; the likeliest:")
        lines += [
            f"  {one.start_m:.0f} to {one.end_m:.0f} m: {one.kind} {one.probability:.2f}" for one in likeliest
        ]
    return lines + result.verdict.notes
