"""The stages that a trace goes through before it is judged: alone, against a scenario, and against a reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

from fiberhil.core.errors import InputError
from fiberhil.core.trace import DEFAULT_GROUP_INDEX, Trace
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.models.base import Classifier, Detector, Model
from fiberhil.diagnosis.traces.compare.change import Change
from fiberhil.diagnosis.traces.compare.changes import compare
from fiberhil.diagnosis.traces.compare.comparable import check_comparable
from fiberhil.diagnosis.traces.fibers import pairing
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.edits import Edit, EditScale, Outcome, analyze_edited
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.diagnosis.traces.measure.reading import analyze
from fiberhil.diagnosis.traces.measure.scanning import Segment, scan

if TYPE_CHECKING:  # the simulator takes longer to load than a diagnosis, so only a scenario loads it
    from fiberhil.simulator.otdr import LinkScenario


class Examined(NamedTuple):
    """A trace that is ready to be judged.

    Attributes
    ----------
    analysis : Analysis
        What it shows.
    reference : Analysis or None
        The earlier trace that it was compared with.
    changes : tuple of Change, or None
        What has changed since then. It is None without a reference.
    segments : tuple of Segment, or None
        The stretches that a model of windows marks. It is None without such a model.
    edits : tuple of Outcome
        The outcome of each of the engineer's edits.
    unedited : Examined or None
        If there are edits, the same trace without them.
    """

    analysis: Analysis
    reference: Analysis | None
    changes: tuple[Change, ...] | None
    segments: tuple[Segment, ...] | None
    edits: tuple[Outcome, ...] = ()
    unedited: "Examined | None" = None

    def noting(self, *findings: Finding) -> "Examined":
        """Return a copy with these findings added, both with and without the edits."""
        unedited = self.unedited.noting(*findings) if self.unedited else None
        return self._replace(analysis=self.analysis.noting(*findings), unedited=unedited)


@dataclass(frozen=True)
class Method:
    """How traces are to be examined: everything that the user gives beside the traces themselves.

    Attributes
    ----------
    limits : Limits
        What a link must meet.
    overrides : Overrides
        Settings to use in place of the files' own.
    scenario : LinkScenario or None
        The plan of the link. Set it through `with_scenario`.
    model : Model or None
        A `trace-net` to use in place of the shipped one, or a model of windows to slide along each trace.
    job_index : float or None
        The job's group index, by which its edits give their positions.
    """

    limits: Limits = field(default_factory=Limits)
    overrides: Overrides = field(default_factory=Overrides)
    scenario: "LinkScenario | None" = None
    model: Model | None = None
    job_index: float | None = None

    def with_scenario(self, scenario: "LinkScenario") -> Self:
        """Return the method with this scenario. It gives the expected length and `splitters`, where the limits do not."""
        network = scenario.updated(fault=()).network()
        limits = self.limits
        if limits.expected_length_m is None:
            limits = limits.updated(expected_length_m=network.length_m)
        if limits.splitters is None:
            limits = limits.updated(splitters=len(network.parents) > 1)
        return replace(self, scenario=scenario, limits=limits)

    def analyze(self, trace: Trace) -> Analysis:
        """Find and measure a trace's events, and check a PON against its scenario."""
        return self._checked_against_the_scenario(analyze(trace, self.overrides, self._detector))

    @property
    def _detector(self) -> Detector | None:
        return self.model if isinstance(self.model, Detector) else None

    def _checked_against_the_scenario(self, analysis: Analysis) -> Analysis:
        if self.scenario is None:
            return analysis
        from fiberhil.diagnosis.traces.compare.plan import checked_against_plan

        return checked_against_plan(analysis, self.scenario, self.limits)

    def analyze_reference(self, shots: Sequence[Trace], strict: bool = True) -> Analysis:
        """Analyze the reference that traces are to be compared with.

        Parameters
        ----------
        shots : sequence of Trace
            One or more healthy shots of a fiber. Traces are compared with the first, and the rest show the drift.
        strict : bool
            Whether a further shot of another link raises an InputError. Otherwise it is left out.
        """
        reference = self.analyze(shots[0])
        other_shots = []
        for trace in shots[1:]:
            if pairing.same_samples(trace, shots[0]):
                continue  # a copy would show that there is no drift
            shot = self.analyze(_with_settings_like(trace, reference.trace))
            try:
                check_comparable(shot, reference)
            except InputError as error:
                if strict:
                    raise InputError(
                        f"the reference shots are not all of one fiber. A later one differs from the first: {error}"
                    ) from None
                continue
            if not shot.unfit:
                other_shots.append(shot)
        return replace(reference, other_shots=tuple(other_shots))

    def examine(
        self, trace: Trace, reference: Analysis | None = None, edits: Sequence[Edit] = ()
    ) -> Examined:
        """Analyze a trace, apply an engineer's edits, and compare it with its reference.

        Parameters
        ----------
        trace : Trace
            As it was read from its file.
        reference : Analysis, optional
            From `analyze_reference`.
        edits : sequence of Edit, optional
            Those of this trace, in order.

        Raises
        ------
        InputError
            If the reference is unfit, or shows another wavelength or another link.
        """
        taken = _with_settings_like(trace, reference.trace) if reference else trace
        analysis = analyze(taken, self.overrides, self._detector)
        unedited = self._examined(analysis, reference)
        if not edits:
            return unedited
        scale = EditScale.of(trace, self.job_index, analysis)
        analysis, outcomes = analyze_edited(taken, analysis, edits, scale, self.overrides, self._detector)
        return self._examined(analysis, reference)._replace(edits=outcomes, unedited=unedited)

    def _examined(self, analysis: Analysis, reference: Analysis | None) -> Examined:
        analysis = self._checked_against_the_scenario(analysis)
        segments = None
        if isinstance(self.model, Classifier):
            segments = tuple(scan(analysis, self.model))
        if reference is None:
            return Examined(analysis, None, None, segments)

        comparison = compare(analysis, reference)
        changes = comparison.changes
        findings = list(comparison.findings)
        if pairing.ids_differ(analysis.trace, reference.trace):
            findings.append(Finding("other-id"))
        if not (reference.end_seen or self.limits.expected_length_m):
            findings.append(Finding("reference-without-end"))
        if self.scenario:
            from fiberhil.diagnosis.traces.compare.branches import with_branches

            changes = with_branches(comparison, reference, self.scenario, self.limits)
        return Examined(analysis.noting(*findings), reference, tuple(changes), segments)


def _with_settings_like(trace: Trace, reference: Trace) -> Trace:
    """Return a trace with the reference's group index, and with its pulse width and wavelength if it states none."""
    # Two exported tables come from one instrument, so either both state its index or neither does.
    are_both_tables = trace.backscatter_db is None and reference.backscatter_db is None
    are_indexes_comparable = are_both_tables or (_states_its_index(trace) and _states_its_index(reference))
    if are_indexes_comparable and trace.group_index != reference.group_index:
        trace = Overrides(group_index=reference.group_index).applied(trace)
    return replace(
        trace,
        pulse_width_ns=trace.pulse_width_ns or reference.pulse_width_ns,
        wavelength_nm=trace.wavelength_nm or reference.wavelength_nm,
    )


def _states_its_index(trace: Trace) -> bool:
    """Return False for a table without settings. It gets the default index, which says nothing about its distances."""
    return trace.backscatter_db is not None or trace.group_index != DEFAULT_GROUP_INDEX
