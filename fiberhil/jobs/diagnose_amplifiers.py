"""Pair each amplifier of a record with its reference, and have it judged."""

import copy
import functools
from collections.abc import Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import POWERS, Amplifiers, Telemetry, UnreadableUnit
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import Record
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.checks import model as model_check
from fiberhil.diagnosis.amplifiers.checks.population.points import running_pumps
from fiberhil.diagnosis.amplifiers.judge import Judge, unseen
from fiberhil.diagnosis.amplifiers.judgement import Judgement, Log
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.learning.storage import shipped_classifier
from fiberhil.diagnosis.models.base import Classifier
from fiberhil.jobs import amplifier_logs, inputs
from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis

# The simulator takes longer to load than a diagnosis takes, so it is loaded only when it is needed.
if TYPE_CHECKING:
    from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Population
    from fiberhil.simulator.edfa.scenario import AmplifierScenario

BY_BASELINE = "edfa-residual"  # users name it as a model, although it is not trained or saved
_POWER_WORDS = {"pd1_dbm": "input power", "pd4_dbm": "output power"}


class AmplifierDiagnoser:
    """Diagnoses records of amplifiers, with all that the user gave beside them.

    Parameters
    ----------
    reference : record, optional
        The healthy telemetry of one amplifier or of several, or a bench recording.
    reference_file : path, optional
        Where that came from. With no `reference`, it is the folder in which none was found.
    model : Classifier or `BY_BASELINE`, optional
        The user's own model, in place of the shipped one.
    scenario : settings, optional
        The amplifiers' design, or a twin.
    line : list of str
        The amplifiers of a line, in the light's order.
    limits : AmplifierLimits, optional
    """

    def __init__(
        self,
        reference: Record | None,
        reference_file: Path | None,
        model: Classifier | str | None,
        scenario: inputs.Settings | None,
        line: Sequence[str],
        limits: AmplifierLimits | None = None,
    ) -> None:
        if model == BY_BASELINE and reference is None:
            raise InputError(
                f"{BY_BASELINE} needs {argument('reference')}: this unit's telemetry or probe from when it was healthy"
            )
        if len(set(map(fold, line))) < len(line):
            raise InputError(f"{argument('line')} must name each amplifier once")
        self._line = line
        self._needs_a_current = model == BY_BASELINE
        self._own_model = model if isinstance(model, Classifier) else None
        self._take_reference(reference, reference_file)

        design = None
        if scenario is not None:
            design = _scenario_of(scenario)
        limits = _with_pump_limits(limits or AmplifierLimits(), design)
        self._judge = Judge(limits, self._own_model, functools.partial(_population_of, design))

    def _take_reference(self, reference: Record | None, reference_file: Path | None) -> None:
        """Keep the reference as a table of amplifiers, whatever form it came in."""
        self._reference_file = reference_file
        self._reference_name = str(reference_file or "the reference")
        if isinstance(reference, Dataset):
            recording = reference
            reference = amplifier_logs.log_of(recording, Path(self._reference_name)).telemetry
            if self._own_model is None:
                amplifier_logs.require_no_faults(recording, Path(self._reference_name))
            reference = reference.at(amplifier_logs.is_without_faults(recording))
        if isinstance(reference, Telemetry):
            reference = Amplifiers((reference,))
        if not (reference is None or isinstance(reference, Amplifiers)):
            raise InputError(f"{self._reference_name} holds no amplifier telemetry")
        self._references = reference

    def against(self, reference: Record | None, reference_file: Path | None) -> Self:
        """Return a diagnoser like this one, with another reference. With None, its results say that there was none."""
        other = copy.copy(self)
        other._take_reference(reference, reference_file)
        return other

    def missing(self, reference_file: Path | None, unit: Telemetry | UnreadableUnit) -> AmplifierDiagnosis:
        """Return the result of an amplifier that a reference has, and that no record had."""
        finding = Finding("missing-unit", subject=str(reference_file or "the reference"))
        return AmplifierDiagnosis(reference_file, unit.unit, unseen(finding))

    def diagnose(
        self, file: Path | None, record: Record, expects_all: bool = True
    ) -> list[AmplifierDiagnosis]:
        """Return a result for each amplifier of the record, and for each that the line names.

        With `expects_all`, each other amplifier of the reference has one too, with the verdict "missing".
        """
        source = file or Path("the telemetry")
        if isinstance(record, Dataset):
            log = amplifier_logs.log_of(record, source)
            if self._references is not None and self._own_model is None:
                amplifier_logs.require_no_faults(record, source)
            return [self._diagnose_alone(file, self._with_its_reference(log))]
        if isinstance(record, Trace):
            raise InputError("it is a trace, and the reference is not")
        if isinstance(record, Telemetry) and not (record.unit or self._line):
            return [self._diagnose_alone(file, self._with_its_reference(Log(record, source=source)))]
        if isinstance(record, Telemetry):
            record = Amplifiers((record,))
            # A unit that the user has picked from its table is asked about alone.
            expects_all &= file is not None
        if not isinstance(record, Amplifiers):
            raise InputError("it holds neither a trace nor telemetry")
        return self._diagnose_table(file, record, expects_all)

    def _diagnose_alone(self, file: Path | None, log: Log) -> AmplifierDiagnosis:
        """Diagnose the only amplifier of a file. If its readings do not suit what was asked for, that is an error."""
        telemetry = log.telemetry
        if self._needs_a_current and not running_pumps(Polls(telemetry)):
            raise InputError(f"{BY_BASELINE} needs pd1_dbm, a pump's current, and gain_set_db or pd4_dbm")
        judgement = self._judge.judge_unit(log)
        if judgement.verdict == "unfit":
            self._refuse_too_few_readings(log, judgement.standing_codes)
        return AmplifierDiagnosis(file, telemetry.unit, judgement, telemetry)

    def _refuse_too_few_readings(self, log: Log, codes: Set[str]) -> None:
        """Raise an error that says what the log lacks, if that is why it could not be judged."""
        lacking = [name for name in POWERS if name not in log.telemetry.names]
        lacks_powers = "too-few-readings" in codes and bool(lacking)
        if self._own_model is not None and (lacks_powers or "check-failed" in codes):
            # The model's own refusal says what is lacking, and how to train one on what there is.
            model_check.apply(self._own_model, log.telemetry, log.source, log.stretches, log.reference)
        if not lacks_powers:
            return
        what = " and ".join(f"no {_POWER_WORDS[name]} ({name})" for name in lacking)
        message = f"{log.source} has {what}. A diagnosis needs both powers, each as a column of numbers"
        if self._own_model is None and running_pumps(Polls(log.telemetry)):
            # A model could be trained on that current, and the shipped one's refusal says how.
            model = shipped_classifier()
            try:
                model.signature.columns(log.source, log.telemetry.names, model.name)
            except InputError as refusal:
                message += f". Nor does the shipped model fit: {refusal}"
        raise InputError(message)

    def _diagnose_table(
        self, file: Path | None, table: Amplifiers, expects_all: bool
    ) -> list[AmplifierDiagnosis]:
        """Diagnose each amplifier of a table. Those of the line come first, and those with no readings last."""
        source = file or Path("the telemetry")
        logs = {unit.unit: self._with_its_reference(Log(unit, source=source)) for unit in table.units}
        unseen_units = {}  # why each amplifier with no usable readings has none
        for unreadable in table.unreadable:
            unseen_units[unreadable.unit] = Finding("unreadable-unit", subject=unreadable.reason)
        if expects_all:
            for name in self._absent_from(logs, table):
                unseen_units[name] = Finding("missing-unit", subject=self._reference_name)
        line = self._spelled_as_in([*logs, *unseen_units])
        for name in line:
            if name not in logs:
                unseen_units.setdefault(name, Finding("missing-unit", subject=argument("line")))

        judgements: dict[str, Judgement] = {}
        if line:
            judgements = self._judge.judge_line({name: logs.get(name) for name in line})
        results = []
        for name in dict.fromkeys([*line, *logs, *unseen_units]):
            if name in logs:
                judgement = judgements.get(name) or self._judge.judge_unit(logs[name])
                results.append(AmplifierDiagnosis(file, name, judgement, logs[name].telemetry))
            else:
                judgement = unseen(unseen_units[name], origin=name if name in line else None)
                results.append(AmplifierDiagnosis(file, name, judgement))
        return results

    def _absent_from(self, logs: dict[str, Log], table: Amplifiers) -> list[str]:
        """Return the names of the reference's amplifiers that the table lacks."""
        if self._references is None:
            return []
        seen = {log.reference.unit.casefold() for log in logs.values() if log.reference is not None}
        seen |= {name.casefold() for name in logs}
        seen |= {unit.unit.casefold() for unit in table.unreadable}
        expected = [unit.unit for unit in self._references.units]
        expected += [unit.unit for unit in self._references.unreadable]
        return [name for name in expected if name and name.casefold() not in seen]

    def _spelled_as_in(self, names: Sequence[str]) -> list[str]:
        """Return the line's names as the table spells them. A line of which it has none is refused."""
        if not self._line:
            return []
        by_spelling = {fold(name): name for name in names}
        line = []
        for name in self._line:
            if name not in names:
                name = by_spelling.get(fold(name), name)
            line.append(name)
        if not set(line) & set(names):
            one_of("amplifier", line[0], names)  # raises the error, with the names to choose from
        return line

    def _with_its_reference(self, log: Log) -> Log:
        """Return the log with its reference or, if the user expects one and there is none, with a note of that."""
        if self._references is None and self._reference_file is None:
            return log
        reference = None
        if self._references is not None:
            reference = self._reference_of(log, self._references)
        if reference is None:
            note = Finding("reference-unused", subject=f"{self._reference_name} has no readings of it")
            return log._replace(notes=(note,))
        return log._replace(reference=reference)

    def _reference_of(self, log: Log, references: Amplifiers) -> Telemetry | None:
        """Find a unit among the references. A single reference serves it, unless both have names."""
        unit = log.telemetry
        first = references.units[0]
        is_single = len(references.units) == 1 and not references.unreadable
        if is_single and not (first.unit and unit.unit):
            return first
        if unit.unit:
            return references.find(unit)
        named_as_its_file = [known for known in references.units if fold(known.unit) == fold(log.source.stem)]
        if not named_as_its_file:
            raise InputError(f"{self._reference_name} does not say which of its amplifiers is this one")
        return named_as_its_file[0]


def _scenario_of(scenario: inputs.Settings) -> "AmplifierScenario":
    from fiberhil.simulator.edfa.scenario import AmplifierScenario

    return inputs.config_of("scenario", scenario, AmplifierScenario)


def _population_of(scenario: "AmplifierScenario | None") -> "Population":
    from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Population

    if scenario is None:
        return Population()
    return Population(scenario.amplifier, scenario.channels)


def _with_pump_limits(limits: AmplifierLimits, scenario: "AmplifierScenario | None") -> AmplifierLimits:
    """Take the pumps' current limits from a design, if the limits lack them. Those of a twin were never fitted."""
    if scenario is None or limits.pump_limit_ma or scenario.amplifier.calibration.fitted_gain_db:
        return limits
    design = scenario.amplifier
    return limits.updated(
        pump_limit_ma=design.pump1.limit_ma, pump2_limit_ma=limits.pump2_limit_ma or design.pump2.limit_ma
    )
