"""Judge the amplifiers of a line together, and raise one alarm for each cause."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence

from fiberhil.diagnosis.amplifiers.checks.line import GROSS_LOSS_DB
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.monitoring.alarms import Alarm
from fiberhil.monitoring.amplifiers import causes
from fiberhil.monitoring.amplifiers.settings import Judging
from fiberhil.monitoring.amplifiers.spans import Spans
from fiberhil.monitoring.amplifiers.symptoms import OF_A_NEW_LOAD, Symptom, worn_parts
from fiberhil.monitoring.amplifiers.watcher import AmplifierWatcher
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.watched import Watched

# A symptom waits for a likely cause to be confirmed, until it has itself been found at so many polls.
_PATIENCE_POLLS = 4
# A span's alarm waits so long, in real time, for the OTDR to look at its fiber. That is two shots of 10 s, and the end
# of the shot that is running.
_OTDR_PATIENCE_S = 30.0


class LineWatcher:
    """A line of amplifiers, or one that stands alone.

    Parameters
    ----------
    name : str or None
        None for an amplifier that is in no line.
    members : list of AmplifierWatcher
        In the light's order.
    board : Board
    fibers : dict, optional
        By an amplifier's name, the watched fiber that feeds it.
    """

    def __init__(
        self,
        name: str | None,
        members: Sequence[AmplifierWatcher],
        board: Board,
        fibers: Mapping[str, Watched] | None = None,
    ) -> None:
        self.name = name
        self.members = members
        self._board = board
        self._fibers = fibers or {}
        self._spans = Spans(members)
        # By the receiver's name: the poll at which its input was first in question, and the real time then.
        self._otdr_asked: dict[str, tuple[float, float]] = {}
        self._has_warned_of_its_order = False

    def accept(self) -> None:
        """Take the load as planned. Only the alarms that another load can raise are cleared."""
        for member in self.members:
            member.accept_load()
            for alarm in member.alarms():
                if alarm.kind in OF_A_NEW_LOAD:
                    self._board.clear(alarm, accepted=True)

    def judge(self) -> None:
        """Judge the newest polls of all members, and bring the board and the baselines up to date."""
        answering = [member for member in self.members if member.has_readings]
        judgements = self._judgements(answering)
        senders = [None, *self.members]
        for sender, member in zip(senders, self.members, strict=False):
            if member.has_readings:
                judgement = judgements[member.name]
                neighbors = [other.window for other in answering if other is not member]
                member.review(judgement, self._added_span_loss_db(sender, member, judgement), neighbors)

        self._warn_of_a_wrong_order(judgements)

        # For each symptom so far, the alarm that it is or follows from. None while that is not confirmed.
        roots: dict[str, Alarm | None] = {}
        for place, member in enumerate(self.members):
            self._hurry_related_polls(place)
            for symptom in sorted(member.symptoms.values(), key=causes.rank):
                roots[symptom.alarm.id] = self._settle(place, symptom, roots)

        receivers = [*self.members[1:], None]
        for member, receiver in zip(self.members, receivers, strict=True):
            member.conclude(may_renew=receiver is None or not _has_span_trouble(receiver))
        self._spans.measure_new_spans()

    def _judgements(self, answering: Sequence[AmplifierWatcher]) -> dict[str, Judgement]:
        """Each amplifier's result comes from judging the whole line by that amplifier's design and limits."""
        logs = [member.window.log() for member in answering]
        references = self._spans.references()
        order = [member.name for member in self.members] if self.name else []
        by_settings: dict[tuple[Judging, AmplifierLimits], Mapping[str, Judgement]] = {}
        judgements = {}
        for member in answering:
            key = (member.settings.judging, member.limits)
            if key not in by_settings:
                by_settings[key] = member.settings.judging(logs, references, order, member.limits)
            judgements[member.name] = by_settings[key][member.name]
        return judgements

    def _warn_of_a_wrong_order(self, judgements: Mapping[str, Judgement]) -> None:
        codes = {finding.code for judgement in judgements.values() for finding in judgement.findings}
        if "line-order" in codes and not (self._has_warned_of_its_order or self._misreading_detectors()):
            self._has_warned_of_its_order = True
            self._board.say(
                f"Warning: the readings contradict the order of the line {self.name}, so no span is named; "
                "list its amplifiers in the light's order"
            )

    def _settle(self, place: int, symptom: Symptom, roots: dict[str, Alarm | None]) -> Alarm | None:
        """Raise a symptom, attach it to its cause, or let it wait. Returns the alarm that now covers it, if any."""
        member = self.members[place]
        alarm = symptom.alarm
        is_confirmed = member.is_confirmed(symptom)
        standing = self._board.of(member.name).get(alarm.id)
        if standing is not None:
            if is_confirmed and not symptom.is_caused:
                self._board.report(alarm)
            return standing

        should_wait = symptom.is_caused
        if not member.settings.is_on_a_bench:
            for cause in self._likely_causes(place, symptom):
                root = self._board.of(cause.source).get(cause.id) or roots.get(cause.id)
                if root is not None:
                    self._board.attach(root, [alarm.as_consequence()])
                    return root
                should_wait = True
        if should_wait and member.polls_seen(symptom) < _PATIENCE_POLLS:
            return None
        if self._is_only_drift(place, alarm):
            del member.symptoms[alarm.id]
            return None
        if not is_confirmed or member.is_planned(symptom) or self._awaits_the_otdr(member, symptom):
            return None
        self._board.report(alarm)
        return alarm

    def _is_only_drift(self, place: int, alarm: Alarm) -> bool:
        """The spans' daily swings add up along a line. A slightly low input is no fault if each span is sound."""
        if alarm.kind != "low-input" or place == 0 or alarm.size_db is None or alarm.size_db > GROSS_LOSS_DB:
            return False
        if "input_drop_db" in self.members[place].limits.model_fields_set:
            return False
        spans = itertools.pairwise(self.members[: place + 1])
        return all(sender.has_readings and self._spans.is_measured(receiver) for sender, receiver in spans)

    def _likely_causes(self, place: int, symptom: Symptom) -> Iterator[Alarm]:
        """Yield the alarms and symptoms that would explain this one, the nearest first."""
        member = self.members[place]
        own = _alarms_and_symptoms(member)
        for cause in own:
            if causes.explains_in_one_unit(cause, symptom) or _is_renamed_wear(cause, symptom, member):
                yield cause
        if symptom.alarm.kind == "span-unplaced":
            yield from self._misreading_detectors()
        fiber = self._fibers.get(member.name)
        if fiber is not None:
            for cause in self._board.of(fiber.name).values():
                if causes.explains_a_span(cause, symptom):
                    yield cause
        for upstream in reversed(self.members[:place]):
            for cause in _alarms_and_symptoms(upstream):
                if causes.explains_downstream(cause, symptom):
                    yield cause
        # The judge traces nothing to an amplifier that has no poll of this moment. What was traced before holds.
        for upstream in self.members[:place]:
            if not upstream.has_readings or upstream.interval_s > member.interval_s:
                yield from self._earlier_causes(place, symptom)
                return

    def _misreading_detectors(self) -> list[Alarm]:
        alarms = [alarm for member in self.members for alarm in _alarms_and_symptoms(member)]
        return [alarm for alarm in alarms if causes.explains_a_wrong_order(alarm)]

    def _earlier_causes(self, place: int, symptom: Symptom) -> Iterator[Alarm]:
        sources = [upstream.name for upstream in self.members[: place + 1]]
        sources += [self._fibers[name].name for name in sources if name in self._fibers]
        for source in sources:
            for cause in self._board.of(source).values():
                if cause.explains(symptom.alarm.id):
                    yield cause

    def _hurry_related_polls(self, place: int) -> None:
        """When an input first looks wrong, hurry the polls that can say why: of slower units upstream, and its fiber."""
        member = self.members[place]
        symptoms = [
            symptom for symptom in member.symptoms.values() if causes.is_about_the_input(symptom.alarm)
        ]
        is_new = any(member.polls_seen(symptom) <= _PATIENCE_POLLS for symptom in symptoms)
        if is_new and member.is_awaiting_judgement:
            for upstream in self.members[:place]:
                if upstream.interval_s > member.interval_s and upstream.has_readings:
                    upstream.hurry()

        fiber = self._fibers.get(member.name)
        if fiber is None or all(symptom.is_caused for symptom in symptoms):
            self._otdr_asked.pop(member.name, None)
        elif member.name not in self._otdr_asked:
            self._otdr_asked[member.name] = (member.window.newest.time_s, time.monotonic())
            fiber.hurry()

    def _awaits_the_otdr(self, member: AmplifierWatcher, symptom: Symptom) -> bool:
        if member.name not in self._otdr_asked or not causes.is_about_the_input(symptom.alarm):
            return False
        fiber = self._fibers[member.name]
        first_seen_s, asked_s = self._otdr_asked[member.name]
        if fiber.polled_s >= first_seen_s or fiber.is_unreachable:
            return False
        return time.monotonic() - asked_s < _OTDR_PATIENCE_S

    def _added_span_loss_db(
        self, sender: AmplifierWatcher | None, receiver: AmplifierWatcher, judgement: Judgement
    ) -> float:
        """A standing alarm knows the usual loss that it was raised against, which outlasts any new baseline."""
        if sender is None or any(note.code == "span-unmeasured" for note in judgement.notes):
            return math.nan
        for alarm in receiver.alarms():
            usual_db = alarm.evidence.get("usual_span_loss_db")
            if usual_db is not None and sender.window.is_in_service():
                return float(sender.newest("pd4_dbm") - receiver.newest("pd1_dbm") - usual_db)
        return math.nan


def _alarms_and_symptoms(member: AmplifierWatcher) -> list[Alarm]:
    return [*member.alarms(), *(symptom.alarm for symptom in member.symptoms.values())]


def _has_span_trouble(receiver: AmplifierWatcher) -> bool:
    return any(alarm.kind == "span-loss" for alarm in receiver.troubles())


def _is_renamed_wear(cause: Alarm, symptom: Symptom, member: AmplifierWatcher) -> bool:
    """At another load, the same wear may read more like that of another part. It is no second fault."""
    if not (worn_parts(cause) and worn_parts(symptom.alarm)) or cause.id in member.symptoms:
        return False
    return not symptom.alarm.has_grown_since(cause)
