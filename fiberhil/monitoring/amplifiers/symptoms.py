"""Turn what the judge finds, and what a module says of itself, into alarms that can be read alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.faults import AMPLIFIER_FAULTS, PUMP_FAULTS, WEARING
from fiberhil.diagnosis.amplifiers.checks.population.assessment import Assessment, Cause
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.findings import Finding
from fiberhil.monitoring.alarms import Alarm
from fiberhil.monitoring.amplifiers.polls import is_same_point

OTHER_UNIT = "other-unit"
INTERMITTENT = "intermittent"
# A planned change of channels can raise these.
OF_A_NEW_LOAD = ("low-input", "outside-reference", "unknown", "span-unplaced")
# The module's own alarms, by the drivers' names for them.
_MODULE_ALARMS = {
    "los": "it raises its loss-of-signal alarm",
    "gain": "it raises its gain alarm",
    "pump": "it raises its pump alarm",
    "temperature": "it raises its temperature alarm",
    "disabled": "its pumps are disabled",
    "other": "it raises an alarm of its own",
}
# These findings repeat an alarm of the module, or say only that the module has few readings.
_UNANNOUNCED_CODES = ("gain-alarm", "alarm", "switched-off", "too-few-readings")
# The value of these findings is their size in dB.
_CODES_WITH_A_SIZE = ("span-loss", "span-unplaced", "target-missed", "output-fell", "mid-stage")
# These readings go with every alarm as its evidence.
_EVIDENCE = (
    "pd1_dbm",
    "pd4_dbm",
    "gain_set_db",
    "tilt_set_db",
    "output_set_dbm",
    "pump1_current_ma",
    "pump2_current_ma",
    "voa_drive_v",
    "case_temperature_c",
)
# Which channels are lit changes the loss of the flattening filter, which reads as a fault of one of these parts.
_PARTS_LIKE_A_LOAD = {"pd1", "pd2", "pd3", "voa", "passive2", "passive3"}
# In simulated lines with 16 to 40 of 40 channels lit at random, a load never read as a sure fault of over 0.5 dB.
_BEYOND_ANY_LOAD_DB = 0.7
# Wear shows in these readings. Each has the change [%] that counts alike, to tell which has moved most.
_WEAR_READINGS_PERCENT = {"pump1_current_ma": 8.0, "pump2_current_ma": 8.0, "voa_drive_v": 1.0}


class Symptom(NamedTuple):
    """Something that the newest poll shows. It becomes an alarm once it is confirmed, unless another explains it.

    Attributes
    ----------
    start_s : [s] the first poll in a row that shows it.
    is_caused : whether the judge attributes it to trouble elsewhere.
    """

    alarm: Alarm
    start_s: float
    is_caused: bool = False


class Context(NamedTuple):
    """What a message needs to know of the amplifier.

    Attributes
    ----------
    title : how a message about it begins.
    sender : the name of the amplifier before it in its line, if any.
    values, usual_values : its newest readings, and those of its baseline.
    has_load_moved : whether other channels may be lit than in its baseline.
    names_drift : whether wear is announced as the drift of one reading, as it is for a bench file with no reference.
    """

    name: str
    title: str
    place: dict[str, Any]
    sender: str | None
    values: dict[str, float]
    usual_values: dict[str, float]
    has_load_moved: bool = False
    names_drift: bool = False

    def alarm(self, kind: str, wording: str, *further_readings: str, **fields: Any) -> Alarm:
        names = (*_EVIDENCE, *further_readings)
        evidence = {
            "readings": {name: self.values[name] for name in names if name in self.values},
            "baseline": {name: self.usual_values[name] for name in names if name in self.usual_values},
        }
        message = f"{self.title}: {wording}"
        return Alarm(
            f"{self.name}/{kind}", self.name, kind, message, place=self.place, evidence=evidence, **fields
        )

    def compared(self, reading: str) -> str:
        """Word a reading beside its baseline."""
        wording = f"{reading} is {self.values[reading]:.4g}"
        if reading in self.usual_values:
            wording += f", and was {self.usual_values[reading]:.4g} in the baseline"
            if not is_same_point(self.values, self.usual_values):
                wording += ", at another input or setting"
        return wording


def worn_parts(alarm: Alarm) -> set[str]:
    """Return the parts that an alarm names as worn. Any other alarm has none."""
    return set(alarm.evidence.get("parts", ()))


def may_be_the_load(cause: Cause) -> bool:
    """Return whether a healthy unit with other channels lit could read as this fault does."""
    least_db = max(cause.low_db, -cause.high_db, 0.0)
    return set(cause.fault.split("/")) <= _PARTS_LIKE_A_LOAD and least_db < _BEYOND_ANY_LOAD_DB


def is_from_the_module(alarm: Alarm) -> bool:
    """Return whether an alarm only repeats what the module says. Those of the judge all have a value."""
    return "value" not in alarm.details


def symptoms_of(judgement: Judgement, context: Context, newest_s: float) -> Iterator[Symptom]:
    """Yield each finding that the newest poll shows. A fault that comes and goes counts wherever it lies."""
    for finding in judgement.findings:
        if finding.code in _UNANNOUNCED_CODES or finding.entry.effect == "note" or finding.start_s is None:
            continue
        if finding.code == INTERMITTENT:
            if finding.stands and finding.value != 1:
                yield Symptom(_intermittent_alarm(finding, context), finding.start_s)
        elif finding.end_s == newest_s and (finding.stands or finding.cause):
            for alarm in _alarms_of(finding, judgement, context):
                yield Symptom(alarm, finding.start_s, is_caused=bool(finding.cause))


def module_alarm(name: str, context: Context) -> Alarm:
    return context.alarm(name, _MODULE_ALARMS.get(name, f"it raises its {name} alarm"))


def other_unit_alarm(unit: str, baseline_unit: str, context: Context) -> Alarm:
    wording = (
        f"it is now {unit or 'a virtual unit'}, and its baseline is of {baseline_unit or 'a virtual unit'}. "
        f"To record the swap, give {argument('accept')} with its name"
    )
    return context.alarm(OTHER_UNIT, wording, effect="doubt")


def _intermittent_alarm(finding: Finding, context: Context) -> Alarm:
    wording = (
        f"the fault {finding.subject} comes and goes; the last few polls show it {finding.value:.0f} times"
    )
    return context.alarm(INTERMITTENT, wording, details={"value": finding.value})


def _alarms_of(finding: Finding, judgement: Judgement, context: Context) -> list[Alarm]:
    faults = finding.code.split(" + ")
    if set(faults[0].split("/")) <= set(WEARING):
        return _wear_alarms(faults, finding, judgement.assessment, context)

    wording = finding._replace(cause="").wording
    size_db = finding.value if finding.code in _CODES_WITH_A_SIZE else None
    if finding.code == "span-loss":
        return [_span_alarm(finding, judgement, context)]
    if finding.code == "low-input" and "pd1_dbm" in context.usual_values and "pd1_dbm" in context.values:
        size_db = context.usual_values["pd1_dbm"] - context.values["pd1_dbm"]
        wording += f", {size_db:.1f} dB under its baseline"
    elif finding.code in ("no-output", "target-missed") and "pd4_dbm" in context.values:
        wording += f"; {context.compared('pd4_dbm')}"
    effect = finding.entry.effect
    details = {"value": finding.value}
    return [
        context.alarm(finding.code, wording, finding.subject, effect=effect, size_db=size_db, details=details)
    ]


def _span_alarm(finding: Finding, judgement: Judgement, context: Context) -> Alarm:
    wording = f"the span from {context.sender} loses {finding.value:.1f} dB more"
    if judgement.span_loss_db is not None:
        wording += f" than its usual {judgement.span_loss_db:.1f} dB"
    alarm = context.alarm("span-loss", wording, size_db=finding.value, details={"value": finding.value})
    return replace(
        alarm,
        place=alarm.place | {"span": [context.sender, context.name]},
        evidence=alarm.evidence | {"usual_span_loss_db": judgement.span_loss_db},
    )


def _wear_alarms(
    faults: list[str], finding: Finding, assessment: Assessment | None, context: Context
) -> list[Alarm]:
    """A monitor asks again at every poll, so at another load than the baseline's it needs more than an even chance."""
    if assessment is None or assessment.fault != finding.code:
        return [_wear_alarm(fault, None, finding, context) for fault in faults]
    if context.has_load_moved and not assessment.is_sure:
        return []
    alarms = []
    for cause in assessment.causes:
        if not (context.has_load_moved and may_be_the_load(cause)):
            alarms.append(_wear_alarm(cause.fault, cause, finding, context))
    return alarms


def _wear_alarm(fault: str, cause: Cause | None, finding: Finding, context: Context) -> Alarm:
    parts = fault.split("/")
    wording = ", or ".join(f"{AMPLIFIER_FAULTS[part].description} ({part})" for part in parts)
    evidence: dict[str, Any] = {"parts": parts, "probability": finding.value}
    size_db = None
    if cause is not None:
        size_db = cause.severity_db
        wording += f"; the fault is {size_db:.1f} dB"
        evidence["size_interval_db"] = [cause.low_db, cause.high_db]
    if finding.value is not None:
        wording += f", with probability {finding.value:.2f}"
    reading = _telling_reading(parts, context)
    if reading is not None:
        wording += f"; {context.compared(reading)}"

    alarm = context.alarm(fault, wording, size_db=size_db, details={"value": finding.value})
    alarm = replace(alarm, evidence=alarm.evidence | evidence)
    if not context.names_drift or reading is None:
        return alarm
    details = {
        "feature": reading,
        "value": context.values[reading],
        "baseline": context.usual_values[reading],
        "likely_fault": fault,
    }
    return replace(alarm, id=f"{context.name}/drift/{reading}", kind="drift", details=details)


def _telling_reading(parts: list[str], context: Context) -> str | None:
    """Return the current of the pump that is named, or else the reading that has moved most."""
    moves = {}
    for name, alike_percent in _WEAR_READINGS_PERCENT.items():
        if name in context.values and context.usual_values.get(name):
            moves[name] = abs(context.values[name] / context.usual_values[name] - 1) / alike_percent
    for part in parts:
        if part in PUMP_FAULTS and f"{part}_current_ma" in moves:
            return f"{part}_current_ma"
    return max(moves, key=lambda name: moves[name], default=None)
