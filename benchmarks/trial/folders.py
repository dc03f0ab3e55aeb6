"""Folders of a few links' traces, with or without references, with faults in some links and one or two mishaps."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import fiberhil
from benchmarks.trial import folder_crew, folder_mishaps
from benchmarks.trial.folder_crew import REFERENCES, TODAY, Shot
from benchmarks.trial.tally import ABSENT, FAULTY, SOUND, SPOILED, Job

_LINK_NAMES = ["F{number:03}", "Oslo-Bergen fiber {number}", "K7_{number:02}"]
_WORST_FIRST = ["fail", "error", "missing", "unfit", "pass"]
_CLEAR_M = 300  # between a fault and any joint


@dataclass
class JobInTheMaking:
    """A job before it is judged, which mishaps may change. Links are keyed by number, and paths count from `folder`."""

    folder: Path
    rng: np.random.Generator
    links: dict
    names: dict
    has_references: bool
    options: dict
    shots: list = field(default_factory=list)
    truths: dict = field(default_factory=dict)
    owners: dict = field(default_factory=dict)  # of the paths that are no shots
    reference_folder: Path = Path(REFERENCES)

    @property
    def days(self):
        return [TODAY, REFERENCES] if self.has_references else [TODAY]

    def shots_of(self, number, day=TODAY):
        return [shot for shot in self.shots if shot.number == number and shot.day == day]

    def shot_of(self, number, day=TODAY):
        shots = self.shots_of(number, day)
        if not shots:
            raise NoSuchShotError
        return shots[self.rng.integers(len(shots))]

    def like(self, shot, number):
        """Return another link's shot from the same end, at the same wavelength and in the same format."""
        for other in self.shots_of(number):
            is_alike = (other.end, other.wavelength_nm) == (shot.end, shot.wavelength_nm)
            if is_alike and other.path.suffix == shot.path.suffix:
                return other
        raise NoSuchShotError

    def neighbor_of(self, number):
        return number - 1 if number > 1 else 2

    def move(self, shot, path):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / shot.path).rename(self.folder / path)
        shot.path = path

    def delete(self, shot):
        (self.folder / shot.path).unlink()
        self.shots = [other for other in self.shots if other.path != shot.path]

    def spoil(self, number):
        """Record that a mishap has damaged a link's data, so that it need not pass."""
        if self.truths.get(number) == SOUND:
            self.truths[number] = SPOILED

    def lose(self, number):
        """Record that an expected shot of a link is absent or shows nothing, so that the link must not pass."""
        if self.truths.get(number) in (SOUND, SPOILED):
            self.truths[number] = ABSENT

    def forget(self, number):
        """Stop scoring a link. No file shows that one of its shots is missing, so any verdict is right."""
        self.truths.pop(number, None)

    def expect(self, path, truth):
        self.owners[path] = path.name
        self.truths[path.name] = truth


class NoSuchShotError(Exception):
    """An earlier mishap has taken the file that this one would have struck."""


def _sound_job(folder, rng):
    numbers = range(1, int(rng.choice([2, 3, 3, 4])) + 1)
    has_references = rng.random() < 0.6
    layout = rng.choice(["routes", "routes", "one cable", "pons"])
    options = {}
    if layout == "pons":
        plan = folder_crew.pon_plan(rng)
        links = {number: folder_crew.pon(rng, plan) for number in numbers}
        if rng.random() < 0.7:
            options["scenario"] = {"link": plan}
        else:
            options["limits"] = {"splitters": True}
    elif layout == "one cable":
        joints_m = folder_crew.route_m(rng, rng.uniform(4000, 20_000))
        links = {number: folder_crew.point_to_point(rng, joints_m) for number in numbers}
        if rng.random() < 0.6:
            options["expected_length_m"] = round(joints_m[-1])
    else:
        routes_m = {number: folder_crew.route_m(rng, rng.uniform(3000, 20_000)) for number in numbers}
        links = {number: folder_crew.point_to_point(rng, routes_m[number]) for number in numbers}
    pattern = rng.choice(_LINK_NAMES)
    names = {number: pattern.format(number=number) for number in numbers}
    job = JobInTheMaking(folder, rng, links, names, has_references, options)
    job.truths = dict.fromkeys(numbers, SOUND)
    _plan_shots(job, is_pon=layout == "pons")
    return job


def _plan_shots(job, is_pon):
    """Plan the shots as a competent crew would, with a pulse that reaches the far end."""
    rng = job.rng
    otdr = {
        "profile": "pon" if is_pon else str(rng.choice(["pon", "long-haul", "compact", "monitor"])),
        "pulse_width_ns": 100.0 if is_pon else float(rng.choice([100, 100, 275])),
        "averaging_s": 60.0 if is_pon else float(rng.choice([15, 30, 60])),
        "spacing_m": 1.0 if is_pon else 2.5,
        "launch_lead_m": float(rng.choice([0, 500, 1000])),
    }
    extent = rng.random()
    wavelengths_nm = [1310, 1550] if extent < 0.2 else [1550]
    ends = {"near": "_ab", "far": "_ba"} if 0.15 < extent < 0.35 and not is_pon else {"near": ""}
    suffix = ".csv" if rng.random() < 0.1 else ".sor"
    has_ids = rng.random() < 0.6 and suffix == ".sor"
    for day in job.days:
        for number, link in job.links.items():
            fiber_id = f"F{number:03}" if has_ids else ""
            for wavelength_nm in wavelengths_nm:
                for end, direction in ends.items():
                    path = Path(day, f"{job.names[number]}_{wavelength_nm}{direction}{suffix}")
                    job.shots.append(Shot(number, link, day, wavelength_nm, end, dict(otdr), path, fiber_id))


def _fault(job, link):
    """Return a fault that is at least 1.5 times its limit, or 5 dB over it in reflectance, or new since the reference."""
    rng = job.rng
    section = rng.integers(len(link.joints_m) - 1)
    start_m, stop_m = link.joints_m[section : section + 2]
    clear_m = min(_CLEAR_M, (stop_m - start_m) / 3)
    position_m = rng.uniform(start_m + clear_m, stop_m - clear_m)
    faults = [
        {"kind": "bad-splice", "loss_db": 0.45 + rng.exponential(0.4)},
        {"kind": "bend", "loss_db": rng.uniform(0.5, 2.5)},
        {"kind": "dirty-connector", "loss_db": rng.uniform(1.15, 3), "reflectance_db": rng.uniform(-50, -30)},
        {"kind": "dirty-connector", "loss_db": 0.2, "reflectance_db": rng.uniform(-35, -20)},
    ]
    # With nothing that tells a link's length, a cut looks like its end.
    if job.has_references or job.options.keys() & {"expected_length_m", "scenario"}:
        faults.append({"kind": "cut", "reflectance_db": rng.uniform(-65, -15)})
    if job.has_references:
        faults.append({"kind": "tap", "loss_db": rng.uniform(0.15, 0.3)})
    return faults[rng.integers(len(faults))] | {"position_m": position_m}


def _chosen_mishaps(job):
    every_mishap = folder_mishaps.BEFORE_SAVING + folder_mishaps.AFTER_SAVING
    possible = [
        mishap for mishap in every_mishap if job.has_references or not hasattr(mishap, "needs_references")
    ]
    places = np.sort(job.rng.choice(len(possible), job.rng.integers(1, 3), replace=False))
    return [(possible[place], int(job.rng.choice(list(job.links)))) for place in places]


def make(seed, folder, with_mishaps=True):
    rng = np.random.default_rng([seed, 7])
    job = _sound_job(folder, rng)
    for number, link in job.links.items():
        if rng.random() < 0.3:
            link.faults.append(_fault(job, link))
            job.truths[number] = FAULTY
    mishaps = _chosen_mishaps(job) if with_mishaps else []

    for mishap, number in mishaps:
        if mishap in folder_mishaps.BEFORE_SAVING:
            mishap(job, number)
    for shot in job.shots:
        folder_crew.save(shot, folder, rng)
    for mishap, number in mishaps:
        if mishap in folder_mishaps.AFTER_SAVING:
            with suppress(NoSuchShotError):
                mishap(job, number)

    owners = job.owners | {shot.path: shot.number for shot in job.shots}
    arguments = {
        "paths": folder / TODAY,
        "reference": folder / job.reference_folder if job.has_references else None,
        "options": job.options,
        "owners": {folder / path: owner for path, owner in owners.items()},
        "summary": folder / "summary.csv",
    }
    return Job(job.truths, [f"{mishap.__name__} {number}" for mishap, number in mishaps], arguments)


def diagnose(job):
    given = job.arguments
    results = fiberhil.diagnose_files(
        given["paths"], given["reference"], workers=1, samples=False, progress=False, **given["options"]
    )
    return list(results)


def judge(job):
    """A link has the worst verdict among the rows of its files."""
    results = diagnose(job)
    fiberhil.write(results, job.arguments["summary"])
    verdicts = {}
    for result in results:
        owner = job.arguments["owners"].get(result.file)
        verdicts[owner] = min(result.verdict, verdicts.get(owner, "pass"), key=_WORST_FIRST.index)
    return verdicts
