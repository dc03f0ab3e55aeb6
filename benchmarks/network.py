"""The monitor watches a virtual network for a simulated month: `python -m benchmarks.network --help`.

The days bring temperature cycles, changes of load, faults and repairs, and the monitor is restarted twice. Every
alarm that is not the first of an injected fault counts as false, and so does a second alarm for one fault.
"""

import argparse
import math
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.measure import report
from benchmarks.simulated_network import SimulatedNetwork
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.monitoring.network import Network
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.otdr import LinkScenario

HOUR_S = 3600
DAY_S = 24 * HOUR_S
LINE_LENGTH = 5
FIBERS_AN_OTDR = 20
CHANNELS = 40
CASE_SWING_C = 8  # either way, each day
WEATHER_C = 5  # either way, over nine days
SPAN_SWING_DB = 0.15  # either way, each day
ATTENUATION_SWING_DB_PER_KM = 0.001
QUIET_DAYS = 2.5  # before the first fault, in which the baselines are taken
# Two lines in five have units that report only these, as those in service do.
FIELD_FEATURES = tuple(
    name
    for name in FEATURE_NAMES
    if name.startswith(("pd", "gain_", "tilt", "pump1_cur", "pump2_cur", "case"))
)
SLOW_WEAR_DB_A_DAY = 0.25
PLAIN_WEAR_DB = 0.5  # slow wear counts as injected from this size on; the monitor's limit is 0.3 dB

# Each kind of fault, with the range of its size [dB] and the kinds of alarm that name it rightly.
AMPLIFIER_FAULTS = {
    "pump1": ("pump1", (0.6, 3), "pump1"),
    "pump2": ("pump2", (0.6, 3), "pump2"),
    "slow pump wear": ("pump2", (0, 0), "pump2"),
    "dead pump": ("pump2", (30, 30), "no-output"),
    "VOA": ("voa", (1, 3), "voa mid-stage"),
    "output detector": ("pd4", (1, 2), "pd4"),
    "span loss": ("span-loss", (1, 6), "span-loss"),
    "span cut": ("span-loss", (60, 60), "span-loss"),
}
FIBER_FAULTS = {
    "tap": ("tap", (0.15, 0.6), ""),
    "bend": ("bend", (0.8, 3), ""),
    "dirty connector": ("dirty-connector", (0.5, 1.5), ""),
    "fiber cut": ("cut", None, "cut"),
}


@dataclass
class Fault:
    """One injected fault. `shows_s` is when it is large enough to count, and `polls` is its source's count then."""

    label: str
    name: str
    start_s: float
    end_s: float
    size_db: float | None
    position_m: float | None = None
    is_active: bool = False
    is_over: bool = False
    polls: int | None = None
    alarm: dict | None = None
    delay_polls: int | None = None
    is_cleared: bool = False


@dataclass
class Tally:
    false_alarms: list = field(default_factory=list)
    wrongly_cleared: list = field(default_factory=list)
    lost_at_a_restart: int = 0
    memory_mb: list = field(default_factory=list)
    load_changes: int = 0
    planned_changes: int = 0


def network_of(lines, fibers, interval_s, seed):
    """Every second line carries a load that changes freely, and so has a wider limit on its input."""
    tables = {"amplifier": [], "line": [], "otdr": [], "switch": [], "fiber": []}
    for line in range(lines):
        names = [f"L{line}-A{place}" for place in range(LINE_LENGTH)]
        tables["amplifier"] += [
            {"name": name, "driver": "telecom-edfa", "address": "virtual"} for name in names
        ]
        limits = {"amplifier": {"input_drop_db": 3.5}} if line % 2 else {}
        tables["line"].append({"name": f"L{line}", "amplifiers": names, "limits": limits})
    for number in range(fibers):
        otdr, port = divmod(number, FIBERS_AN_OTDR)
        if port == 0:
            tables["otdr"].append({"name": f"O{otdr}", "driver": "viavi-mts4000", "address": "virtual"})
            switch = {"name": f"S{otdr}", "driver": "dicon-gp600", "address": "virtual", "otdr": f"O{otdr}"}
            tables["switch"].append(switch)
        fiber = {"name": f"F{number}", "switch": f"S{otdr}", "port": port + 1}
        if number % 2 and number // 2 < lines:
            fiber["feeds"] = f"L{number // 2}-A2"
        tables["fiber"].append(fiber)
    return Network(interval_s=interval_s, virtual={"seed": seed}, **tables)


class Month:
    """What happens to the network, and the count of what the monitor makes of it."""

    def __init__(self, folder, lines, fibers, days, interval_s, seed):
        self.rng = np.random.default_rng(seed)
        self.days = days
        self.network = network_of(lines, fibers, interval_s, seed)
        self.rig = SimulatedNetwork(self.network, folder, self._amplifier_scenarios())
        self.rig.clock.on_time = self.advance
        self.tally = Tally()
        world = self.rig.world
        self.phases = {name: self.rng.random() for name in [*world.amplifiers, *world.fibers]}
        self.mean_case_c = {name: self.rng.uniform(20, 35) for name in world.amplifiers}
        self.span_loss_db = {name: span.loss_db for name, span in world.spans.items()}
        self.sections = {name: self._sections() for name in world.fibers}
        for number, members in enumerate(self.network.members.values()):
            if number % 5 < 2:
                self.rig.features |= dict.fromkeys(members, FIELD_FEATURES)
        self.lit = {line: self._lit_channels(36) for line in self.network.members}
        self.next_load_s = {line: self.rng.exponential(DAY_S) for line in self.network.members}
        self.planned_s = {line: self.rng.uniform(QUIET_DAYS, days) * DAY_S for line in list(self.lit)[::2]}
        self.usual_count = dict.fromkeys(self.lit, 36)
        self.faults = self._draw_faults()
        self.poll_counts = Counter()
        self.advance(0.0)

    def _amplifier_scenarios(self):
        """The monitor is told neither the design nor the plan of channels."""
        scenarios = {}
        for table in self.network.amplifier:
            gain_db = 25 if table.name.endswith("A0") else round(self.rng.uniform(20, 26), 1)
            unit = int(self.rng.integers(2**40))
            operation = {"gain_db": gain_db}
            scenarios[table.name] = AmplifierScenario(
                unit=unit, channels={"count": CHANNELS}, operation=operation
            )
        return scenarios

    def _sections(self):
        """Return a fiber's lengths [m] and the losses [dB] of the splices between them."""
        count = int(self.rng.integers(3, 6))
        return self.rng.uniform(1500, 3500, count).round(), self.rng.uniform(0.02, 0.12, count).round(3)

    def _lit_channels(self, count):
        return set(self.rng.choice(CHANNELS, count, replace=False) + 1)

    def _draw_faults(self):
        """Each line gets one fault of an amplifier or a span, and each fiber one of its own, at other times."""
        faults = []
        lasting_days = min(4, self.days / 4)
        middle_day = (QUIET_DAYS + self.days) / 2
        labels = list(AMPLIFIER_FAULTS)
        for number, members in enumerate(self.network.members.values()):
            for turn, first_day in enumerate((QUIET_DAYS, middle_day)):
                label = labels[(number + turn * 3) % len(labels)]
                if label == "VOA" and members[0] in self.rig.features:
                    label = (
                        "pump2"  # the controller corrects a VOA, so only its drive voltage shows its fault
                    )
                name = members[self.rng.integers(1 if "span" in label else 0, LINE_LENGTH)]
                start_s = (
                    first_day + self.rng.uniform(0, middle_day - QUIET_DAYS - lasting_days - 1)
                ) * DAY_S
                size_db = self.rng.uniform(*AMPLIFIER_FAULTS[label][1])
                faults.append(Fault(label, name, start_s, start_s + lasting_days * DAY_S, size_db))

        labels = list(FIBER_FAULTS)
        for number, fiber in enumerate(self.network.fiber):
            label = labels[number // 2 % len(labels)]
            sizes_db = FIBER_FAULTS[label][1]
            size_db = sizes_db and self.rng.uniform(*sizes_db)
            position_m = self.rng.uniform(0.1, 0.9) * self.sections[fiber.name][0].sum()
            start_s = self._quiet_moment_s(faults, fiber.feeds)
            faults.append(Fault(label, fiber.name, start_s, start_s + 1.5 * DAY_S, size_db, position_m))
        return faults

    def _quiet_moment_s(self, faults, fed_amplifier):
        """A fault in a dark line cannot show, so a fiber that is a span fails while its line has no other fault."""
        line = fed_amplifier and fed_amplifier.split("-")[0] + "-"
        of_the_line = [fault for fault in faults if line and fault.name.startswith(line)]
        for _ in range(1000):
            start_s = self.rng.uniform(QUIET_DAYS, self.days - 2.5) * DAY_S
            if all(not other.start_s - 2.5 * DAY_S < start_s < other.end_s + DAY_S for other in of_the_line):
                return start_s
        raise SystemExit("the month is too short for all its faults")

    def advance(self, time_s):
        self._weather(time_s)
        self._loads(time_s)
        for fault in self.faults:
            if not fault.is_over and time_s >= fault.start_s:
                self._course(fault, time_s)

    def _weather(self, time_s):
        world = self.rig.world
        weather_c = WEATHER_C * math.sin(2 * math.pi * time_s / (9 * DAY_S))
        for name, phase in self.phases.items():
            daily = math.sin(2 * math.pi * (time_s / DAY_S + phase / 4))
            if name in world.amplifiers:
                world.amplifiers[name].case_c = self.mean_case_c[name] + weather_c + CASE_SWING_C * daily
            if name in world.spans:
                world.spans[name].loss_db = self.span_loss_db[name] + SPAN_SWING_DB * daily
            if name in world.fibers:
                self._lay_fiber(name, 0.195 + ATTENUATION_SWING_DB_PER_KM * daily)

    def _lay_fiber(self, name, attenuation_db_per_km):
        parts = []
        for length_m, splice_db in zip(*self.sections[name], strict=True):
            parts.append(
                {"type": "fiber", "length_m": length_m, "attenuation_db_per_km": attenuation_db_per_km}
            )
            parts.append({"type": "splice", "loss_db": splice_db})
        socket = self.rig.world.fibers[name]
        socket.plug_in(
            LinkScenario(fiber_seed=socket.link.fiber_seed, link=parts[:-1], fault=socket.link.fault)
        )

    def _loads(self, time_s):
        """About once a day, each line's channels change without notice. Half the lines have one planned change too."""
        for number, (line, members) in enumerate(self.network.members.items()):
            count = None
            if time_s >= self.planned_s.get(line, math.inf):
                del self.planned_s[line]
                count = self.usual_count[line] = int(self.rng.integers(16, 25))
                self.rig.accept(line)
                self.tally.planned_changes += 1
                self.next_load_s[line] = time_s + DAY_S
            elif time_s >= self.next_load_s[line]:
                usual = self.usual_count[line]
                least, most = (20, 40) if number % 2 else (math.ceil(0.9 * usual), math.floor(1.1 * usual))
                count = int(self.rng.integers(least, most + 1))
                self.next_load_s[line] = time_s + self.rng.exponential(DAY_S)
                self.tally.load_changes += 1
            lit = self.lit[line]
            dark = sorted(set(range(1, CHANNELS + 1)) - lit)
            if count is not None and count > len(lit):
                lit |= set(self.rng.choice(dark, count - len(lit), replace=False))
            elif count is not None:
                lit -= set(self.rng.choice(sorted(lit), len(lit) - count, replace=False))
            self.rig.inject(members[0], dark_channels=sorted(map(int, set(range(1, CHANNELS + 1)) - lit)))

    def polls_of(self, name):
        return self.poll_counts[name] + self.rig.monitor.watched[name].polls

    def _course(self, fault, time_s):
        if time_s >= fault.end_s:
            self.rig.inject(fault.name, "normal")
            if fault.label in AMPLIFIER_FAULTS and "span" not in fault.label:
                self.rig.accept(fault.name)  # a repair is recorded; a mended fiber must clear by itself
            fault.is_active = False
            fault.is_over = True
            return
        kind = (AMPLIFIER_FAULTS | FIBER_FAULTS)[fault.label][0]
        is_slow = fault.label == "slow pump wear"
        if is_slow:
            fault.size_db = SLOW_WEAR_DB_A_DAY * (time_s - fault.start_s) / DAY_S
        if is_slow or not fault.is_active:
            self.rig.inject(fault.name, kind, fault.size_db, position_m=fault.position_m)
        fault.is_active = True
        if fault.polls is None and not (is_slow and fault.size_db < PLAIN_WEAR_DB):
            fault.polls = self.polls_of(fault.name)

    def count(self, announcement):
        announcement = announcement | {"day": round(self.rig.clock.time_s / DAY_S, 2)}
        known = [fault for fault in self.faults if fault.alarm and not fault.is_cleared]
        known = [fault for fault in known if fault.alarm["id"] == announcement["id"]]
        if announcement["state"] == "cleared":
            for fault in known:
                fault.is_cleared = True
                if fault.is_active:
                    self.tally.wrongly_cleared.append(announcement)
        if announcement["state"] != "raised" or announcement.get("restored"):
            return
        for fault in self.faults:
            if fault.is_active and fault.alarm is None and fault.name == announcement["source"]:
                fault.alarm = announcement
                fault.delay_polls = 0 if fault.polls is None else self.polls_of(fault.name) - fault.polls
                return
        self.tally.false_alarms.append(announcement)

    def run(self):
        for day in range(self.days):
            if day in (self.days // 3, 2 * self.days // 3):
                self._restart()
            for announcement in self.rig.announcements(DAY_S):
                self.count(announcement)
            self.tally.memory_mb.append(resident_mb())

    def _restart(self):
        before = {alarm.id for alarm in self.rig.monitor.board.standing()}
        self.poll_counts.update({name: thing.polls for name, thing in self.rig.monitor.watched.items()})
        self.rig.restart()
        self.tally.lost_at_a_restart += len(
            before - {alarm.id for alarm in self.rig.monitor.board.standing()}
        )


def resident_mb():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1e3 for line in lines if line.startswith("VmRSS"))


def is_named_rightly(fault):
    if fault.position_m is not None:
        is_at_its_place = abs(fault.alarm["place"].get("position_m", -1e9) - fault.position_m) < 100
        return is_at_its_place and (fault.alarm["kind"] == "cut") == (fault.label == "fiber cut")
    return bool(set(fault.alarm["kind"].split("/")) & set(AMPLIFIER_FAULTS[fault.label][2].split()))


def print_results(month, folder, processor_s):
    tally = month.tally
    polls = sum(month.polls_of(name) for name in month.rig.monitor.watched)
    changes = f"{tally.load_changes} changes of load without notice, and {tally.planned_changes} planned ones"
    report("polls", f"{polls:,}", "", changes)
    report("false alarms", len(tally.false_alarms), "at most 1")
    report("alarms cleared while their fault stood", len(tally.wrongly_cleared), "0")
    report("alarms lost at a restart", tally.lost_at_a_restart, "0")
    report("alarms that stand at the end", len(month.rig.monitor.board.standing()), "0")
    for label in AMPLIFIER_FAULTS | FIBER_FAULTS:
        faults = [fault for fault in month.faults if fault.label == label]
        raised = [fault for fault in faults if fault.alarm]
        prompt = [fault for fault in raised if fault.delay_polls <= 5]
        slowest = max((fault.delay_polls for fault in raised), default=0)
        detail = f"slowest at poll {slowest}; {sum(map(is_named_rightly, raised))} named and placed rightly"
        report(f"{label}: raised within five polls", f"{len(prompt)} of {len(faults)}", "all", detail)
    by_day = ", ".join(f"{memory_mb:.0f}" for memory_mb in tally.memory_mb)
    report("resident memory at the end [MB]", f"{tally.memory_mb[-1]:.0f}", "flat", f"by day: {by_day}")
    state_mb = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
    report("state folder at the end [MB]", f"{state_mb:.1f}")
    report("processor time a poll, with the simulator's [ms]", f"{1e3 * processor_s / polls:.1f}")

    for announcement in (*tally.false_alarms, *tally.wrongly_cleared):
        print(f"  day {announcement['day']}: {announcement['state']}: {announcement['message']}")
    for fault in month.faults:
        if not (fault.alarm and fault.delay_polls <= 5 and is_named_rightly(fault) and fault.is_cleared):
            seen = f"after {fault.delay_polls} polls: {fault.alarm['message']}" if fault.alarm else "missed"
            size = f" of {fault.size_db:.2f} dB" if fault.size_db else ""
            print(f"  day {fault.start_s / DAY_S:.2f}: {fault.label}{size} in {fault.name}, {seen}")


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--amplifiers", type=int, default=200)
    parser.add_argument("--fibers", type=int, default=40)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--interval-h", type=float, default=6)
    parser.add_argument("--seed", type=int, default=4)
    given = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        lines = given.amplifiers // LINE_LENGTH
        month = Month(Path(folder), lines, given.fibers, given.days, given.interval_h * HOUR_S, given.seed)
        started_s = time.process_time()
        month.run()
        print_results(month, Path(folder), time.process_time() - started_s)
        month.rig.close()


if __name__ == "__main__":
    main(None)
