"""Send each record to the diagnosis of its kind, with all that the user gave beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import Record
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.learning.storage import load_model
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.models.base import Classifier, Model
from fiberhil.diagnosis.traces.judge import JudgedTrace, judge
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.diagnosis.traces.pipeline import Examined, Method
from fiberhil.diagnosis.traces.review import ReviewedEdit, reviewed
from fiberhil.jobs import inputs
from fiberhil.jobs.diagnose_amplifiers import BY_BASELINE, AmplifierDiagnoser
from fiberhil.jobs.inputs import Settings
from fiberhil.jobs.job_file import GivenJob, job_of, limits_of
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis


class Diagnoser:
    """Holds the options of `diagnose`, checked and loaded, for any number of records.

    Parameters
    ----------
    reference : record or None
        The one record that all are compared with, if there is such a one.
    reference_file : path or None
        Where that came from.
    model, scenario, limits, expected_length_m, line, job, **overrides
        As for `diagnose`. The overrides are the leads, the group index, the pulse width and the wavelength.

    Attributes
    ----------
    job : Job
    amplifiers : diagnoses telemetry.
    method : examines traces. It is None if the reference is an amplifier's, since no trace can then be diagnosed.
    """

    def __init__(
        self,
        reference: Record | None,
        reference_file: Path | None,
        model: Model | PathLike | None = None,
        scenario: Settings | None = None,
        limits: Limits | dict[str, Any] | PathLike | None = None,
        expected_length_m: float | None = None,
        line: inputs.Names = (),
        job: GivenJob | None = None,
        **overrides: float | None,
    ) -> None:
        self.job = job_of(job)
        # Each result carries the job, also between processes, and has no use for the edits of other files.
        self._job_without_edits = self.job.updated(edit=())
        self.method: Method | None = None
        stated_limits = limits_of(self.job, limits, None)
        line_names = [name.strip() for given in inputs.listed(line) for name in given.split(",")]

        own_model = None
        amplifier_model: Classifier | str | None = None  # a trace-net leaves telemetry to the shipped model
        if str(model) == BY_BASELINE:
            amplifier_model = BY_BASELINE
        else:
            own_model = _loaded(model)
        if isinstance(own_model, Classifier):
            amplifier_model = own_model

        has_amplifier_reference = not (reference is None or isinstance(reference, Trace))
        if has_amplifier_reference or amplifier_model == BY_BASELINE:
            self.amplifiers = AmplifierDiagnoser(
                reference, reference_file, amplifier_model, scenario, line_names, stated_limits.amplifier
            )
            return
        self.amplifiers = AmplifierDiagnoser(
            None, None, amplifier_model, None, line_names, stated_limits.amplifier
        )
        known = Overrides(group_index=self.job.group_index).updated(**overrides)
        stated_limits = stated_limits.updated(expected_length_m=expected_length_m)
        self.method = Method(stated_limits, known, model=own_model, job_index=self.job.group_index)
        if scenario is not None:
            from fiberhil.simulator.otdr import LinkScenario  # the simulator is slow to load

            self.method = self.method.with_scenario(inputs.config_of("scenario", scenario, LinkScenario))

    def diagnose_trace(
        self, file: Path | None, trace: Trace, reference_shots: Sequence[Trace], reference_file: Path | None
    ) -> TraceDiagnosis:
        """Diagnose one trace by itself, against the shots of its reference if there are any."""
        assert self.method
        reference = None
        if reference_shots:
            reference = self.method.analyze_reference(list(reference_shots))
        if file is None and self.job.edit:
            raise InputError("the job has edits, each of which names its file; give the trace as a path")
        edits = self.job.edits_of([file] if file else [])
        own_edits = edits.by_file.get(file, ()) if file else ()
        examined = self.method.examine(trace, reference, own_edits)

        notes = [Finding("edit-unmatched", subject=str(edit), stands=False) for edit in edits.lost]
        if edits.elsewhere:
            notes.append(Finding("edit-unused", subject=edits.about_elsewhere))
        return self.judged(file, examined.noting(*notes), reference_file)

    def judged(self, file: Path | None, examined: Examined, reference_file: Path | None) -> TraceDiagnosis:
        """Hold a trace that has been examined to the limits, and return its result."""
        assert self.method
        verdict = judge(examined.analysis, self.method.limits, examined.changes)
        edits = self._reviewed(examined, verdict)
        findings = [finding.in_unit(self.job.distance_unit) for finding in verdict.findings]
        findings += [edit.finding for edit in edits]
        plan = self.job.cable
        if plan.length_m or plan.reel_a_m or plan.reel_b_m:
            findings.append(Finding("cable-table-unused"))
        return TraceDiagnosis(
            file,
            verdict._replace(findings=tuple(findings)),
            self.method.limits,
            reference_file,
            examined.reference,
            examined.changes,
            examined.segments,
            job=self._job_without_edits,
            edits=edits,
        )

    def _reviewed(self, examined: Examined, verdict: JudgedTrace) -> tuple[ReviewedEdit, ...]:
        """Judge the trace without its edits too, to tell what each edit has removed."""
        assert self.method
        if examined.unedited is None:
            return ()
        before = judge(examined.unedited.analysis, self.method.limits, examined.unedited.changes)
        tolerance_m = examined.analysis.tolerance_m(examined.analysis.length_m or 0)
        return reviewed(
            examined.edits, before.findings, verdict.findings, tolerance_m, self.job.distance_unit
        )


def _loaded(model: Model | PathLike | None) -> Model | None:
    if model is None or isinstance(model, Model):
        return model
    return load_model(inputs.path_of("model", model))
