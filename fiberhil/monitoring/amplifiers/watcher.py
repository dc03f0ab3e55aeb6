"""One watched amplifier: its newest polls, its baseline, and what those polls show."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from fiberhil.diagnosis.amplifiers.checks.population.assessment import Cause
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.monitoring.alarms import CHECK_FAILED, LINK_LOST, Alarm
from fiberhil.monitoring.amplifiers import clearing, symptoms
from fiberhil.monitoring.amplifiers.baseline import Baseline
from fiberhil.monitoring.amplifiers.polls import Poll, Reading, is_same_point, telemetry_of
from fiberhil.monitoring.amplifiers.settings import AmplifierSettings
from fiberhil.monitoring.amplifiers.symptoms import INTERMITTENT, OTHER_UNIT, Context, Symptom, worn_parts
from fiberhil.monitoring.amplifiers.window import CONFIRMING_POLLS, Window
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.watched import Status, Watched

_CLEARING_POLLS = 2  # in a row must show that an alarm has ended
# Nobody vouches for a baseline that the monitor took itself, and it has seen one temperature and one load. Against it,
# wear counts from this size, which is 7 % more pump current.
_LEAST_WEAR_DB = 0.3
_MOVED_LOAD_DB = 0.1  # one channel in forty
_NEIGHBORS_SHARE = 0.4  # of a step; if the line's other amplifiers make more of it, it may be the load
# These are about its surroundings, so a unit that has them still shows how it runs when it is healthy.
_SURROUNDINGS = ("temperature", "supply", "return-loss", "too-few-readings", "other")


class AmplifierWatcher(Watched):
    """Its line calls `review` with each judgement, and decides which of its `symptoms` become alarms.

    Attributes
    ----------
    window : its newest polls.
    symptoms : what the newest poll shows, by the ID that each would have as an alarm.
    """

    kind = "amplifier"

    def __init__(self, settings: AmplifierSettings, read: Callable[[], Reading], board: Board) -> None:
        super().__init__(settings.name, settings.interval_s, [settings.name], settings.lane, board)
        self.settings = settings
        self._read = read
        self.window = Window(self.name)
        self.symptoms: dict[str, Symptom] = {}
        self._reading: Reading | None = None  # None while it does not answer
        self._unit_of_window = ""
        self._is_fresh = False
        self._judgement = Judgement(())
        self._polls_seen: dict[str, int] = {}  # in a row, by a symptom's ID or by a worn part
        self._polls_ended: dict[str, int] = {}  # in a row, by an alarm's ID
        self._polls_since_accepted = 0

        self._limits_without_reference = settings.limits
        if "wear_db" not in settings.limits.model_fields_set:
            self._limits_without_reference = settings.limits.updated(wear_db=_LEAST_WEAR_DB)
        stored = board.state.baseline(self.name)
        with board.state.reading():
            self.baseline = Baseline.from_dict(stored) if stored else Baseline()
        self.put_baseline(self.baseline.against(settings.reference))

    @property
    def place(self) -> dict[str, Any]:
        if self.settings.line is None:
            return super().place
        return super().place | {"line": self.settings.line}

    @property
    def title(self) -> str:
        if self.settings.is_on_a_bench:
            return "The amplifier"
        if self.settings.line is None:
            return super().title
        return f"{super().title} of line {self.settings.line}"

    @property
    def limits(self) -> AmplifierLimits:
        return self.settings.limits if self.baseline.is_given else self._limits_without_reference

    def measure(self) -> Reading:
        return self._read()

    def record(self, measured: Reading, time_s: float) -> None:
        if self.baseline.unit is None:
            self.put_baseline(replace(self.baseline, unit=measured.unit))
        if measured.unit != self._unit_of_window:
            self.window = Window(self.name)
        self._unit_of_window = measured.unit
        self.window.polls.append(Poll.of(measured, time_s))
        self._reading = measured
        self._is_fresh = True
        moved_db = abs(self.newest("pd1_dbm") - self.baseline.usual_values.get("pd1_dbm", math.nan))
        if moved_db > _MOVED_LOAD_DB and not self.baseline.has_load_moved:
            self.put_baseline(replace(self.baseline, has_load_moved=True))

    def record_failure(self) -> None:
        super().record_failure()
        self._reading = None
        self._is_fresh = False
        self.symptoms = {}
        self._polls_ended = {}

    def accept(self) -> None:
        self.put_baseline(self.baseline.emptied())
        self.window = Window(self.name)
        self._reading = None
        self._is_fresh = False
        self.symptoms = {}
        self._polls_seen = {}

    def accept_load(self) -> None:
        """Take the input of the next polls as planned. Wear and the loss of spans are judged as before."""
        self.put_baseline(replace(self.baseline, is_load_accepted=bool(self.baseline.polls)))
        self._polls_since_accepted = 0

    @property
    def is_awaiting_judgement(self) -> bool:
        return self._is_fresh

    @property
    def has_readings(self) -> bool:
        return self._reading is not None

    @property
    def _is_another_unit(self) -> bool:
        return self._reading is not None and self._reading.unit != self.baseline.unit

    @property
    def has_baseline(self) -> bool:
        return bool(self.baseline.polls) and not self._is_another_unit

    def put_baseline(self, baseline: Baseline) -> None:
        if baseline is not self.baseline:
            self.baseline = baseline
            self.board.state.put_baseline(self.name, baseline.to_dict())

    def alarms(self) -> list[Alarm]:
        """Return the standing alarms that its readings have raised."""
        standing = self.board.of(self.name).values()
        return [alarm for alarm in standing if alarm.kind not in (LINK_LOST, CHECK_FAILED)]

    def review(self, judgement: Judgement, added_span_loss_db: float, neighbors: Sequence[Window]) -> None:
        """Take the judgement of its window: note the symptoms, and clear the alarms that have ended.

        `added_span_loss_db` [dB] is what the span before it loses more than in the baseline, or NaN. `neighbors`
        are the windows of the line's other amplifiers that answer.
        """
        assert self._reading is not None
        self._judgement = judgement
        self.symptoms = self._symptoms_now(self._reading, neighbors)
        if not self._is_fresh:
            return  # a neighbor's poll has brought this judgement, so it confirms nothing here
        self._polls_since_accepted += 1
        seen = {key for symptom in self.symptoms.values() for key in _counting_keys(symptom.alarm)}
        self._polls_seen = {key: self._polls_seen.get(key, 0) + 1 for key in seen}
        self._clear_ended_alarms(added_span_loss_db)

    def _symptoms_now(self, reading: Reading, neighbors: Sequence[Window]) -> dict[str, Symptom]:
        newest_s = self.window.newest.time_s
        is_on_a_bench = self.settings.is_on_a_bench
        context = Context(
            self.name,
            self.title,
            self.place,
            self.settings.sender,
            self.window.newest.values,
            self.baseline.usual_values if self.has_baseline else {},
            has_load_moved=self.baseline.has_load_moved and not (is_on_a_bench and self.baseline.is_given),
            names_drift=is_on_a_bench and not self.baseline.is_given,
        )
        found = [
            Symptom(symptoms.module_alarm(name, context), newest_s) for name in sorted(reading.module_alarms)
        ]
        if self._is_another_unit:
            alarm = symptoms.other_unit_alarm(reading.unit, self.baseline.unit or "", context)
            found.append(Symptom(alarm, newest_s))
        if "disabled" not in reading.module_alarms:
            found += symptoms.symptoms_of(self._judgement, context, newest_s)
        known = [*self.alarms(), *(symptom.alarm for symptom in found)]
        if not any(worn_parts(alarm) for alarm in known):
            found += self._wear_at_a_step(context, neighbors)
        found = [self._under_its_standing_id(symptom) for symptom in found]
        return {symptom.alarm.id: symptom for symptom in found}

    def _wear_at_a_step(self, context: Context, neighbors: Sequence[Window]) -> list[Symptom]:
        """Against the baseline, a small fault may pass for other channels being lit.

        But those would move every amplifier of the line. A step in this one alone is a fault.
        """
        step = self.window.step()
        if step is None:
            return []
        moves_db = [window.move_beside_db(step) for window in neighbors]
        moves_db = [move_db for move_db in moves_db if not math.isnan(move_db)]
        if not moves_db or statistics.median(moves_db) > _NEIGHBORS_SHARE * step.size_db:
            return []
        logs = [self.window.as_a_probe(step.newest)]
        references = [self.window.as_a_probe(step.before)]
        judgement = self.settings.judging(logs, references, (), self.limits)[self.name]
        found = symptoms.symptoms_of(judgement, context._replace(has_load_moved=True), step.newest.time_s)
        return [symptom for symptom in found if worn_parts(symptom.alarm)]

    def _under_its_standing_id(self, symptom: Symptom) -> Symptom:
        """The parts that read alike change with the load. Wear that names one of an alarm's parts is that alarm."""
        for alarm in self.alarms():
            if worn_parts(alarm) & worn_parts(symptom.alarm):
                return symptom._replace(alarm=replace(symptom.alarm, id=alarm.id))
        return symptom

    def polls_seen(self, symptom: Symptom) -> int:
        """Return at how many polls in a row the symptom has been found."""
        return max(self._polls_seen.get(key, 0) for key in _counting_keys(symptom.alarm))

    def is_confirmed(self, symptom: Symptom) -> bool:
        assert self._reading is not None
        kind = symptom.alarm.kind
        if kind in (INTERMITTENT, OTHER_UNIT):
            return True
        # In a network, these three wait for the finding that says what lies behind them.
        waits = kind in ("los", "gain", "pump") and not self.settings.is_on_a_bench
        if kind in self._reading.module_alarms and not waits:
            return True
        # The judge itself needs two polls for most findings, and then dates them back to the first.
        polls_shown = sum(poll.time_s >= symptom.start_s for poll in self.window.polls)
        polls_seen = self.polls_seen(symptom)
        return polls_seen >= CONFIRMING_POLLS or (polls_seen >= 2 and polls_shown >= CONFIRMING_POLLS)

    def _clear_ended_alarms(self, added_span_loss_db: float) -> None:
        alarms = self.alarms()
        if self._is_another_unit:
            alarms = []  # its readings say nothing of the unit that raised them
        polls_ended = {}
        present = self._present(added_span_loss_db) if alarms else None
        for alarm in alarms:
            assert present is not None
            if clearing.has_ended(alarm, alarm.id in self.symptoms, present):
                polls_ended[alarm.id] = self._polls_ended.get(alarm.id, 0) + 1
                if polls_ended[alarm.id] >= _CLEARING_POLLS or symptoms.is_from_the_module(alarm):
                    self._clear(alarm)
        self._polls_ended = polls_ended

    def _clear(self, alarm: Alarm) -> None:
        self.board.clear(alarm)
        if worn_parts(alarm):  # the older polls would raise it again
            self.symptoms.pop(alarm.id, None)
            self.window.keep_newest(CONFIRMING_POLLS)

    def _present(self, added_span_loss_db: float) -> clearing.Present:
        @cache
        def judge_newest() -> Judgement | None:
            if len(self.window.polls) < CONFIRMING_POLLS or not self.has_baseline:
                return None
            logs = [self.window.log(CONFIRMING_POLLS)]
            polls = sorted([*self.baseline.polls, *self.baseline.light_polls], key=lambda poll: poll.time_s)
            references = [telemetry_of(polls, self.name, self.baseline.mode)]
            return self.settings.judging(logs, references, (), self.limits)[self.name]

        doubts = [symptom for symptom in self.symptoms.values() if symptom.alarm.effect == "doubt"]
        return clearing.Present(
            values=self.window.newest.values,
            usual_values=self.baseline.usual_values,
            is_in_service=self.window.is_in_service(),
            is_unfit=bool(doubts),
            is_window_full=self.window.is_full,
            added_span_loss_db=added_span_loss_db,
            judge_newest=judge_newest,
        )

    def troubles(self) -> list[Alarm]:
        """Return its alarms and symptoms, without those of its surroundings."""
        everything = [*self.alarms(), *(symptom.alarm for symptom in self.symptoms.values())]
        return [alarm for alarm in everything if alarm.kind not in _SURROUNDINGS]

    def conclude(self, may_renew: bool) -> None:
        """End the work on a new poll, by adding it to the baseline where that is due, and giving the verdict.

        `may_renew` is False while the span after it has trouble, which is measured against the present baseline.
        """
        if not self._is_fresh:
            return
        self._is_fresh = False
        if not self._is_another_unit:
            self._extend_baseline(may_renew)
        assert self._reading is not None
        self.status = Status("pass" if self._is_known_sound() else "unfit", self._reading.values)

    def _is_known_sound(self) -> bool:
        """Only an alarm makes it fail. It cannot pass while it is dark, or has a symptom that is no alarm yet."""
        if not self.has_baseline or "too-few-readings" in self._judgement.standing_codes:
            return False
        if not self.symptoms:
            return True
        return all(symptom.is_caused for symptom in self.symptoms.values()) and self.window.is_in_service()

    def _extend_baseline(self, may_renew: bool) -> None:
        if not self.baseline.polls:
            self._begin_baseline()
        elif self.baseline.is_load_accepted:
            self._record_load(may_renew)
        elif self.baseline.learning_polls:
            self._learn()

    def _begin_baseline(self) -> None:
        if not self.troubles() and self.window.is_in_service():
            self.put_baseline(self.baseline.begun_with([self.window.newest]))

    def _learn(self) -> None:
        """A poll joins the baseline two polls late, since a fault that began with it would have shown by then."""
        polls = self.baseline.polls
        if self.window.is_in_service(CONFIRMING_POLLS) and not self._slight_wear() and not self.troubles():
            candidate = self.window.polls[-CONFIRMING_POLLS]
            if candidate.time_s > polls[-1].time_s and is_same_point(candidate.values, polls[0].values):
                polls = (*polls, candidate)
        self.put_baseline(
            replace(self.baseline, polls=polls, learning_polls=self.baseline.learning_polls - 1)
        )

    def _slight_wear(self) -> list[Cause]:
        """Return all that the window shows against the baseline, even what is too small to count."""
        return [cause for stage in self._judgement.stages for cause in stage.assessment.causes]

    def _record_load(self, may_renew: bool) -> None:
        """A healthy unit gets a new baseline at the planned load. Any other keeps its own, and adds the light."""
        if self._polls_since_accepted < CONFIRMING_POLLS:
            return
        if self.settings.sender is None and not self.window.has_input():
            # The request lapses. Otherwise whatever light came back, however late and weak, would count as planned.
            # Further down the line, the usual loss of each span would still show that.
            self.put_baseline(replace(self.baseline, is_load_accepted=False))
            self.board.say(f"Warning: {self.name} has no light, so its load is not accepted")
            return
        if not self.window.is_in_service(CONFIRMING_POLLS):
            return
        troubles = [alarm for alarm in self.troubles() if alarm.kind not in symptoms.OF_A_NEW_LOAD]
        if not all(worn_parts(alarm) for alarm in troubles):
            return  # its powers are not as they should be, so they must wait
        polls = self.window.last(CONFIRMING_POLLS)
        is_unworn = not troubles and all(symptoms.may_be_the_load(cause) for cause in self._slight_wear())
        if may_renew and is_unworn and not self.baseline.is_given:
            self.put_baseline(self.baseline.begun_with(polls))
        else:
            self.put_baseline(replace(self.baseline.with_light_of(polls), is_load_accepted=False))
        # The polls from before the change would be judged against the new load.
        self.window.keep_newest(CONFIRMING_POLLS)
        for symptom in list(self.symptoms.values()):
            if symptom.alarm.kind in symptoms.OF_A_NEW_LOAD:
                del self.symptoms[symptom.alarm.id]
                self._polls_seen.pop(symptom.alarm.id, None)

    def is_planned(self, symptom: Symptom) -> bool:
        """Return whether a symptom is only the accepted load, which the baseline does not have yet."""
        is_of_a_load = symptom.alarm.kind in symptoms.OF_A_NEW_LOAD
        return is_of_a_load and self.baseline.is_load_accepted and self.window.has_input()

    def newest(self, reading: str) -> float:
        """Return a reading of the newest poll, or NaN if there is none."""
        if not self.has_readings:
            return math.nan
        return self.window.newest.values.get(reading, math.nan)


def _counting_keys(alarm: Alarm) -> set[str]:
    """Wear is counted by part, so that a change in the group that reads alike does not start the count again."""
    return worn_parts(alarm) or {alarm.id}
