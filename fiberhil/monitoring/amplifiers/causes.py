"""Which alarm explains which symptom, so that one cause gives one alarm."""

from fiberhil.monitoring.alarms import Alarm
from fiberhil.monitoring.amplifiers.symptoms import INTERMITTENT, Symptom, worn_parts

_WEAR = "wear"  # stands for any worn part
# In one amplifier, each kind of a chain follows from any kind before it.
_INPUT_CHAIN = ("span-loss", "low-input", "los", "span-unplaced")
_OUTPUT_CHAIN = (
    "disabled",
    "no-output",
    _WEAR,
    "pump-stopped",
    "target-missed",
    "output-fell",
    "low-gain",
    "mid-stage",
    "pump-limit",
    "gain",
    "pump",
    INTERMITTENT,
)
# These say only that the readings are strange, which any failure explains.
_DOUBTS = ("outside-reference", "unknown", "guessed-mode")
_ORDER = ("temperature", *_OUTPUT_CHAIN[:3], *_INPUT_CHAIN, *_OUTPUT_CHAIN[3:])
# An amplifier with one of these sends less light down the line.
_DIMMING = (
    "span-loss",
    "low-input",
    "disabled",
    "no-output",
    "target-missed",
    "output-fell",
    "low-gain",
    INTERMITTENT,
)
_EXPLAINED_SHARE = 0.5  # of a span's added loss, which an OTDR's finding must account for
_WANDER_DB = (
    1.0  # once it has, the span's measured loss may wander by so much without becoming a second fault
)


def _kind_of(alarm: Alarm) -> str:
    return _WEAR if worn_parts(alarm) else alarm.kind


def rank(symptom: Symptom) -> int:
    """Return a number by which causes sort before what follows from them."""
    kind = _kind_of(symptom.alarm)
    return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)


def is_about_the_input(alarm: Alarm) -> bool:
    return alarm.kind in _INPUT_CHAIN


def explains_in_one_unit(cause: Alarm, symptom: Symptom) -> bool:
    cause_kind = _kind_of(cause)
    kind = _kind_of(symptom.alarm)
    for chain in (_INPUT_CHAIN, _OUTPUT_CHAIN):
        if cause_kind in chain and kind in chain and chain.index(cause_kind) < chain.index(kind):
            return True
    if kind in _DOUBTS:
        return cause_kind in (*_INPUT_CHAIN, *_OUTPUT_CHAIN)
    if kind in _INPUT_CHAIN:
        return symptom.is_caused and "pd1" in worn_parts(cause)
    if kind == _WEAR and cause_kind == "temperature":
        # A chip that is too hot needs more current, as a worn one does.
        return any(
            f"{part}_temperature_c" in cause.evidence["readings"] for part in worn_parts(symptom.alarm)
        )
    return False


def explains_downstream(cause: Alarm, symptom: Symptom) -> bool:
    """The judge says whether a symptom comes from upstream. This says which alarms there can be meant."""
    return symptom.is_caused and cause.kind in _DIMMING


def explains_a_wrong_order(cause: Alarm) -> bool:
    """A detector that misreads makes a span seem to gain, and the judge then doubts the order of the line."""
    return bool(worn_parts(cause) & {"pd1", "pd4"})


def explains_a_span(fiber_alarm: Alarm, symptom: Symptom) -> bool:
    """Return whether an OTDR's alarm accounts for what the amplifier at the end of its fiber sees."""
    if symptom.is_caused or not is_about_the_input(symptom.alarm):
        return False
    if fiber_alarm.kind == "cut":
        return True
    if fiber_alarm.effect != "fail" or symptom.alarm.size_db is None:
        return False
    unexplained_db = symptom.alarm.size_db - (fiber_alarm.size_db or 0)
    if fiber_alarm.explains(symptom.alarm.id) and unexplained_db < _WANDER_DB:
        return True
    return unexplained_db <= (1 - _EXPLAINED_SHARE) * symptom.alarm.size_db
