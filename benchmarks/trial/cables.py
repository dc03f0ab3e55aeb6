"""Cables, shot from one end or both, with faults in some fibers and one or two mishaps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import fiberhil
from benchmarks.trial import cable_mishaps
from benchmarks.trial.cable_crew import FOLDERS, Crew, planned_shots, sound_fibers
from benchmarks.trial.tally import ABSENT, FAULTY, SOUND, SPOILED, Job

_NAMES = ["F{number:03}_{nm}", "OSL{end}{number:04}_{nm}", "2027-01-02 cable 7 fiber {number} {nm}nm"]
# A bend lies at least this far from any joint, so that even the longest pulse tells them apart.
_CLEAR_M = 500


@dataclass
class JobInTheMaking:
    """A job before it is judged. A mishap may change the crew's plan, the files in `folder`, and each fiber's truth."""

    crew: Crew
    folder: Path
    rng: np.random.Generator
    truths: dict

    @property
    def has_both_ends(self):
        return len({shot.end for shot in self.crew.shots}) == 2

    def shot_of(self, number):
        """Return a random shot of a fiber, preferring those that no earlier mishap has given a fault."""
        shots = [shot for shot in self.crew.shots if shot.fiber_id == f"F{number:03}"]
        without_faults = [shot for shot in shots if not shot.faults]
        candidates = without_faults or shots
        return candidates[self.rng.integers(len(candidates))]

    def file_of(self, number):
        return self.folder / self.shot_of(number).name

    def neighbor_of(self, number):
        return number - 1 if number > 1 else 2

    def spoil(self, *numbers):
        """Record that a mishap has damaged the data of these fibers, so that they need not pass."""
        for number in numbers:
            if self.truths[number] == SOUND:
                self.truths[number] = SPOILED

    def lose(self, number):
        self.truths[number] = ABSENT


def sound_crew(rng):
    """Plan a job as a crew that knows its trade would: with a pulse that reaches the far end."""
    length_m = rng.choice([6_000, 12_000, 25_000, 45_000]) * rng.uniform(0.8, 1.2)
    sections = rng.uniform(1, 1.6, rng.integers(3, 5) + int(length_m // 10_000))
    closures_m = (length_m * np.cumsum(sections) / sections.sum())[:-1].tolist()
    count = int(rng.choice([4, 6, 6, 8, 12]))
    ends = "ab" if rng.random() < 0.75 else "a"
    # From one end, a large mismatch would rightly put sound splices over the limit.
    mismatch_db = rng.uniform(0.02, 0.09 if ends == "ab" else 0.045)
    fibers = sound_fibers(rng, count, len(closures_m), mismatch_db)
    wavelengths_nm = [1310, 1550] if rng.random() < 0.25 and length_m < 30_000 else [1550]
    pulse_ns = rng.choice([30, 100]) if length_m < 16_000 else rng.choice([100, 275])
    otdr = {
        "profile": str(rng.choice(["pon", "long-haul", "compact", "monitor"])),
        "pulse_width_ns": float(pulse_ns if length_m < 32_000 else 2 * pulse_ns),
        "averaging_s": float(rng.choice([15, 30, 60])),
        "spacing_m": 1.0 if length_m < 16_000 else 2.5,
    }
    launch_m = float(rng.choice([0, 500, 1000, 1000, 2000]))
    receive_m = launch_m if rng.random() < 0.75 else 0.0
    shots = planned_shots(fibers, ends, wavelengths_nm, launch_m, receive_m, otdr, rng.choice(_NAMES))
    return Crew(length_m, closures_m, fibers, shots)


def _mid_span_m(crew, rng):
    joints_m = np.array([0, *crew.closures_m, crew.length_m])
    section = rng.integers(len(joints_m) - 1)
    start_m, stop_m = joints_m[section : section + 2]
    clear_m = min(_CLEAR_M, (stop_m - start_m) / 3)
    return rng.uniform(start_m + clear_m, stop_m - clear_m)


def add_fault(crew, number, rng):
    """Give a fiber one fault, which is at least 1.5 times its limit, or 5 dB over the limit on reflectance."""
    fiber = crew.fibers[number]
    first_shot = crew.shots[0]
    kind = rng.choice(["splice", "splice", "bend", "cut", "cut near the end", "reflection", "connector"])
    if kind == "connector" and first_shot.launch_m:
        fiber.connectors["a"] = (rng.uniform(1.15, 3), -50)
    elif kind == "bend":
        bend = {"kind": "bend", "position_m": _mid_span_m(crew, rng), "loss_db": rng.uniform(0.2, 1.5)}
        fiber.faults.append(bend)
    elif kind.startswith("cut"):
        position_m = _mid_span_m(crew, rng) if kind == "cut" else crew.length_m * rng.uniform(0.98, 0.992)
        fiber.faults.append(
            {"kind": "cut", "position_m": position_m, "reflectance_db": rng.uniform(-65, -15)}
        )
    elif kind == "reflection":
        peak = {"kind": "dirty-connector", "loss_db": 0.2, "reflectance_db": rng.uniform(-35, -20)}
        fiber.faults.append(peak | {"position_m": rng.choice(crew.closures_m)})
    else:
        fiber.splices_db[rng.integers(len(crew.closures_m))] = 0.45 + rng.exponential(0.25)


def _add_faults(job):
    crew = job.crew
    rng = job.rng
    numbers = rng.choice(list(crew.fibers), rng.integers(0, 3), replace=False).tolist()
    for number in numbers:
        add_fault(crew, number, rng)
    accident = rng.random()
    if accident < 0.03:
        damage = {"kind": "cut", "position_m": _mid_span_m(crew, rng)}
    elif accident < 0.13 and crew.shots[0].wavelength_nm == 1310:
        damage = {"kind": "bend", "position_m": _mid_span_m(crew, rng), "loss_db": rng.uniform(0.2, 0.5)}
    else:
        damage = None
    if damage:  # to the whole cable, or to all but a few of its fibers
        hit = list(crew.fibers)[rng.integers(0, 3) :]
        for number in hit:
            crew.fibers[number].faults.append(damage)
        numbers += hit
    for number in numbers:
        job.truths[number] = FAULTY


def make(seed, folder):
    rng = np.random.default_rng([seed, 23])
    crew = sound_crew(rng)
    job = JobInTheMaking(crew, folder, rng, dict.fromkeys(crew.fibers, SOUND))
    _add_faults(job)
    every_mishap = cable_mishaps.BEFORE_SAVING + cable_mishaps.AFTER_SAVING
    chosen = rng.choice(len(every_mishap), rng.integers(1, 3), replace=False)
    mishaps = []
    for index in np.sort(chosen):
        number = int(rng.choice(list(crew.fibers)))
        mishaps.append((every_mishap[index], number))
    has_both_ends = job.has_both_ends
    has_receive_reel = crew.shots[0].receive_m > 0

    for mishap, number in mishaps:
        if mishap in cable_mishaps.BEFORE_SAVING:
            mishap(job, number)
    crew.write(folder, rng)
    for mishap, number in mishaps:
        if mishap in cable_mishaps.AFTER_SAVING:
            mishap(job, number)

    options = {}
    # Nothing else could show that the last fiber is absent, or that a cable shot from one end is whole.
    if job.truths[len(crew.fibers)] != SOUND or rng.random() < 0.3:
        options["fibers"] = len(crew.fibers)
    if not (has_both_ends or has_receive_reel) or rng.random() < 0.2:
        stretch = np.median([fiber.stretch for fiber in crew.fibers.values()])
        options["expected_length_m"] = round(crew.length_m * stretch)
    ends = "ab" if has_both_ends else "a"
    folders = [folder / FOLDERS[end] for end in ends]
    names = [f"{mishap.__name__} {number}" for mishap, number in mishaps]
    return Job(job.truths, names, {"folders": folders, "options": options})


def judge(job):
    report = fiberhil.cable(*job.arguments["folders"], **job.arguments["options"], progress=False)
    return {fiber.number: fiber.verdict for fiber in report.fibers}
