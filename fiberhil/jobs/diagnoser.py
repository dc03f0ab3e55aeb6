"""Send each record to the diagnosis of its kind, with all that the user gave beside it."""

from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.config import Config
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets.loading import Record
from fiberhil.datasets.recordings import recorded_series
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.standing import standing
from fiberhil.diagnosis.amplifiers.windows import diagnose_telemetry
from fiberhil.diagnosis.learning.storage import load_model, shipped_classifier
from fiberhil.diagnosis.models.base import Classifier, Model
from fiberhil.diagnosis.traces.limits import Limits
from fiberhil.diagnosis.traces.overrides import Overrides
from fiberhil.diagnosis.traces.pipeline import Examined, Method
from fiberhil.diagnosis.traces.verdicts import judge
from fiberhil.jobs import inputs
from fiberhil.reports.results.amplifier_diagnosis import (
    AmplifierDiagnosis,
    BaselineDiagnosis,
    WindowDiagnosis,
)
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis

Settings = Config | dict[str, Any] | PathLike
_BY_BASELINE = "edfa-residual"  # named as a model, though nothing of it is saved


class Diagnoser:
    """`reference` is the one record that all are compared with, if there is such a one.

    A reference that is no trace makes this a diagnoser of amplifiers alone. With no model, `method` is then None.
    """

    def __init__(
        self,
        reference: Record | None,
        reference_file: Path | None,
        model: Model | PathLike | None = None,
        scenario: Settings | None = None,
        limits: Limits | dict[str, Any] | PathLike | None = None,
        expected_length_m: float | None = None,
        **overrides: float | None,
    ) -> None:
        self.method: Method | None = None
        self.takes_traces = (reference is None or isinstance(reference, Trace)) and str(model) != _BY_BASELINE
        if str(model) == _BY_BASELINE or not (model or reference is None or isinstance(reference, Trace)):
            self._baseline = _Baseline(reference, reference_file, scenario)
            return
        self._own = (
            model if model is None or isinstance(model, Model) else load_model(inputs.path_of("model", model))
        )
        stated = Limits() if limits is None else inputs.config_of("limits", limits, Limits)
        known = Overrides().updated(**overrides)
        self.method = Method(stated.updated(expected_length_m=expected_length_m), known, model=self._own)
        if scenario is not None:
            from fiberhil.simulator.otdr import LinkScenario

            self.method = self.method.with_scenario(inputs.config_of("scenario", scenario, LinkScenario))
        self._healthy = None
        if not (reference is None or isinstance(reference, Trace)):
            self._healthy = self._healthy_polls(reference, reference_file or Path("the reference"))

    def _healthy_polls(self, reference: Record, file: Path) -> Array:
        model = self._window_model
        if not model.signature.takes_reference:
            raise InputError(
                f"{file} is no trace, and this model takes no reference; train one on data that has /reference, "
                f"or leave {argument('model')} out"
            )
        if isinstance(reference, Dataset):
            with reference:
                telemetry, _ = recorded_series(reference)
                is_healthy = (reference.read("series/severity_db") == 0).all(axis=1)
        elif isinstance(reference, Telemetry):
            telemetry, is_healthy = reference, np.ones(len(reference.time_s), bool)
        else:
            raise InputError(f"{file} holds no amplifier telemetry")
        return telemetry.values[is_healthy][:, model.signature.columns(file, telemetry.names, model.name)]

    @property
    def _window_model(self) -> Classifier:
        """A model of traces leaves telemetry to the shipped one."""
        return self._own if isinstance(self._own, Classifier) else shipped_classifier()

    def judged(self, file: Path | None, examined: Examined, reference_file: Path | None) -> TraceDiagnosis:
        assert self.method
        verdict = judge(examined.analysis, self.method.limits, examined.changes)
        return TraceDiagnosis(
            file,
            verdict,
            self.method.limits,
            reference_file,
            examined.reference,
            examined.changes,
            examined.segments,
        )

    def amplifier(self, file: Path | None, record: Record) -> AmplifierDiagnosis:
        if self.method is None:
            return self._baseline.diagnose(file, record)
        series = None
        if isinstance(record, Dataset):
            with record:
                record, series = recorded_series(record)
        if isinstance(record, Trace):
            raise InputError("it is a trace, and the reference is not")
        if not isinstance(record, Telemetry):
            raise InputError("it holds neither a trace nor telemetry")
        model = self._window_model
        windows = diagnose_telemetry(model, record, file or Path("the telemetry"), series, self._healthy)
        last_began_s = record.time_s[0 if series is None else np.argmax(series == series[-1])]
        last = [window for window in windows if window.start_s >= last_began_s] or windows[-1:]
        stands = standing(record, last)
        if model.signature.takes_reference and not last[-1].has_reference:
            cause = (
                "none was given"
                if self._healthy is None
                else "none of its polls is at this gain and near this input"
            )
            note = f"This model was trained with a healthy reference, and {cause}, so it sees only what changes in a window"
            stands = stands._replace(note=". ".join(filter(None, [note, stands.note])))
        return WindowDiagnosis(file, tuple(windows), stands)


class _Baseline:
    """The simulator takes longer to load than any other diagnosis, so only this loads it."""

    def __init__(self, reference: Record | None, file: Path | None, scenario: Settings | None) -> None:
        from fiberhil.diagnosis.amplifiers.course import readings_of
        from fiberhil.diagnosis.amplifiers.expectation import Population
        from fiberhil.simulator.edfa.scenario import AmplifierScenario

        if reference is None:
            raise InputError(
                f"{_BY_BASELINE} needs {argument('reference')}: this unit's telemetry or probe from when it was healthy"
            )
        design = (
            AmplifierScenario()
            if scenario is None
            else inputs.config_of("scenario", scenario, AmplifierScenario)
        )
        self.readings = readings_of(reference, file or Path("the reference"))
        self.population = Population(design.amplifier, design.channels)

    def diagnose(self, file: Path | None, record: Record) -> BaselineDiagnosis:
        from fiberhil.diagnosis.amplifiers.course import course, hours_to_limit, readings_of

        now = readings_of(record, file or Path("the record"))
        stages = course(self.population, self.readings, now)
        return BaselineDiagnosis(file, tuple(stages), hours_to_limit(self.population, now, stages))
