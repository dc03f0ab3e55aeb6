"""What can go wrong when a crew shoots some links and hands in a folder.

Each mishap is a function of the job and of a link's number. It calls `job.spoil` for each link whose data it damages,
and `job.lose` if an expected shot shows nothing of its link. All other links should still pass, and so should a link
whose files are only unusual.
"""

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import fiberhil
from benchmarks.trial import cable_mishaps, folder_crew
from benchmarks.trial.folder_crew import REFERENCES, TODAY
from benchmarks.trial.tally import ABSENT

BEFORE_SAVING = []
AFTER_SAVING = []


def before_saving(mishap):
    BEFORE_SAVING.append(mishap)
    return mishap


def after_saving(mishap):
    AFTER_SAVING.append(mishap)
    return mishap


def needs_references(mishap):
    mishap.needs_references = True
    return mishap


# The instrument's settings


before_saving(cable_mishaps.another_pulse)


@before_saving
def much_longer_pulse(job, number):
    job.shot_of(number).otdr["pulse_width_ns"] *= 20
    job.spoil(number)


@before_saving
def longer_range(job, number):
    shot = job.shot_of(number)
    shot.otdr["range_m"] = round(2.5 * (shot.link.length_m + shot.otdr["launch_lead_m"]))
    shot.otdr["spacing_m"] *= 2


@before_saving
def range_too_short(job, number):
    shot = job.shot_of(number)
    shot.otdr["range_m"] = round(shot.link.joints_m[-1] * job.rng.uniform(0.3, 0.95))
    job.lose(number)


@before_saving
def wrong_group_index(job, number):
    job.shot_of(number).set_index = job.rng.choice([1.45, 1.4725, 1.5])
    if job.options.keys() & {"expected_length_m", "scenario"}:  # it then seems to have the wrong length
        job.spoil(number)


@before_saving
def another_instrument(job, number):
    shot = job.shot_of(number)
    shot.otdr["profile"] = "pon" if shot.otdr["profile"] == "long-haul" else "long-haul"


before_saving(cable_mishaps.hardly_averaged)


@before_saving
def ids_never_set(job, number):
    fiber_id = job.rng.choice(["Fiber1", "0", "F001"])
    for shot in job.shots:
        shot.fiber_id = str(fiber_id)


@before_saving
def id_not_advanced(job, number):
    job.shot_of(number).fiber_id = job.shot_of(job.neighbor_of(number)).fiber_id


# The leads


@before_saving
def another_launch_lead(job, number):
    job.shot_of(number).otdr["launch_lead_m"] += job.rng.choice([300, 1000])


@before_saving
def launch_lead_not_declared(job, number):
    job.shot_of(number).declares_launch_lead = False
    job.spoil(number)


@before_saving
def dirty_launch_connector(job, number):
    job.shot_of(number).otdr["lead_loss_db"] = job.rng.uniform(0.9, 3)
    job.spoil(number)


@before_saving
def not_plugged_in(job, number):
    shot = job.shot_of(number)
    shot.end = "near"
    shot.faults = [{"kind": "cut", "position_m": 0.5}]
    job.lose(number)


# Which link is lit


@before_saving
@needs_references
def neighbor_shot_again(job, number):
    job.shot_of(number).link = job.links[job.neighbor_of(number)]
    job.lose(number)


@before_saving
@needs_references
def reference_of_another_fiber(job, number):
    job.shot_of(number, REFERENCES).link = job.links[job.neighbor_of(number)]
    job.spoil(number)


@before_saving
@needs_references
def reference_at_another_wavelength(job, number):
    job.shot_of(number, REFERENCES).wavelength_nm = 1625
    job.spoil(number)


@before_saving
def shot_again_later(job, number):
    shot = job.shot_of(number)
    pattern = job.rng.choice(["{} (1)", "{}_reshot", "{} retest 2", "{}_new"])
    path = shot.path.with_stem(pattern.format(shot.path.stem))
    job.shots.append(replace(shot, otdr=dict(shot.otdr), path=path))


# The files' content


@after_saving
def lost_file(job, number):
    shot = job.shot_of(number)
    job.delete(shot)
    others = [(other.end, other.wavelength_nm) for other in job.shots_of(number)]
    if (shot.end, shot.wavelength_nm) in others:  # it was shot twice
        return
    if job.has_references:
        job.lose(number)
    else:
        job.forget(number)


@after_saving
@needs_references
def lost_reference(job, number):
    reference = job.shot_of(number, REFERENCES)
    job.delete(reference)
    job.spoil(number)
    taken_today = [(shot.end, shot.wavelength_nm) for shot in job.shots_of(number)]
    if (reference.end, reference.wavelength_nm) not in taken_today:  # its trace is lost too
        job.forget(number)


def _damage(job, shot):
    path = job.folder / shot.path
    content = path.read_bytes()
    # Even the longest of these ends before the link does.
    path.write_bytes(content[: job.rng.choice([0, 100, 3000, len(content) // 5])])


@after_saving
def truncated_file(job, number):
    _damage(job, job.shot_of(number))
    job.lose(number)


@after_saving
@needs_references
def truncated_reference(job, number):
    _damage(job, job.shot_of(number, REFERENCES))
    job.spoil(number)


@after_saving
def zeroed_by_the_memory_stick(job, number):
    path = job.folder / job.shot_of(number).path
    path.write_bytes(bytes(path.stat().st_size))
    job.lose(number)


@after_saving
def saved_in_the_makers_format(job, number):
    shot = job.shot_of(number)
    job.move(shot, shot.path.with_suffix(job.rng.choice([".trc", ".msor"])))
    (job.folder / shot.path).write_bytes(job.rng.bytes(5000))
    job.lose(number)


@after_saving
def copied_over(job, number):
    shot = job.shot_of(number)
    source = job.like(shot, job.neighbor_of(number))
    shutil.copy(job.folder / source.path, job.folder / shot.path)
    if job.has_references or source.fiber_id == f"F{source.number:03}":
        job.lose(number)
    else:  # nothing tells which of the two is the copy
        job.forget(number)
        job.spoil(source.number)


@after_saving
@needs_references
def swapped_files(job, number):
    shot = job.shot_of(number)
    other = job.like(shot, job.neighbor_of(number))
    first = job.folder / shot.path
    second = job.folder / other.path
    content = first.read_bytes()
    shutil.copy(second, first)
    second.write_bytes(content)
    job.spoil(number)
    job.spoil(other.number)


@after_saving
def exported_as_csv(job, number):
    shot = job.shot_of(number)
    with suppress(fiberhil.InputError):  # another mishap may have damaged it
        trace = fiberhil.read(job.folder / shot.path)
        if job.rng.random() < 0.5:
            job.delete(shot)
        export = replace(shot, path=shot.path.with_suffix(".csv"))
        folder_crew.save_as_a_makers_csv(trace, job.folder / export.path, job.rng.choice([",", ";", "\t"]))
        if export.path not in [other.path for other in job.shots]:  # it may have been a table already
            job.shots.append(export)


# The files' names


@after_saving
def second_copy(job, number):
    shot = job.shot_of(number, job.rng.choice(job.days))
    pattern = job.rng.choice(["{} - Copy", "Copy of {}", "{} (2)"])
    copy = replace(shot, path=shot.path.with_stem(pattern.format(shot.path.stem)))
    shutil.copy(job.folder / shot.path, job.folder / copy.path)
    job.shots.append(copy)


@after_saving
def renamed(job, number):
    shot = job.shot_of(number, job.rng.choice(job.days))
    stem = shot.path.stem
    spellings = [
        stem.lower().replace("_", " "),
        re.sub(r"(?<!\d)0+(?=\d)", "", stem),
        f"{stem} final",
        f"{stem}_20270102",
        f"02.01.2027 {stem}",
        f"{stem} 2027-01-02 14-05",
    ]
    job.move(shot, shot.path.with_stem(job.rng.choice(spellings)))


@after_saving
def another_ending(job, number):
    shot = job.shot_of(number)
    if shot.path.suffix == ".sor":
        job.move(shot, shot.path.with_suffix(job.rng.choice([".SOR", ".001", ".trc"])))


# The folders


@after_saving
def sorted_into_subfolders(job, number):
    days = job.days[: job.rng.integers(1, 3)]
    for shot in job.shots:
        if shot.day in days:
            job.move(shot, shot.path.parent / f"site {shot.number % 2}" / shot.path.name)


@after_saving
def a_folder_for_each_link(job, number):
    """The folder then names the link, and the files within are all named alike."""
    for shot in job.shots:
        name = shot.path.name.replace(job.names[shot.number], "trace")
        job.move(shot, shot.path.parent / job.names[shot.number] / name)


@after_saving
def empty_subfolder(job, number):
    path = Path(TODAY, "link 9")
    (job.folder / path).mkdir()
    job.expect(path, ABSENT)


@after_saving
def linked_subfolder(job, number):
    path = Path(TODAY, "second crew")
    (job.folder / "elsewhere").mkdir()
    shutil.copy(job.folder / job.shot_of(number).path, job.folder / "elsewhere/F009.sor")
    (job.folder / path).symlink_to(job.folder / "elsewhere")
    job.expect(path, ABSENT)


@after_saving
@needs_references
def references_inside_the_folder(job, number):
    job.reference_folder = Path(TODAY, "baseline")
    for shot in job.shots:
        if shot.day == REFERENCES:
            job.move(shot, job.reference_folder / shot.path.relative_to(REFERENCES))


# Other files among them


@after_saving
def stray_notes(job, number):
    path = job.folder / job.shot_of(number, job.rng.choice(job.days)).path
    path.with_name("notes.txt").write_text("Rain. Closure 2 was under water.\n")
    path.with_name("job sheet.csv").write_text("Crew;Date;Remarks\nNorth;02.01.2027;gate locked\n")
    path.with_name("closure.jpg").write_bytes(job.rng.bytes(500))
    path.with_name("Thumbs.db").write_bytes(bytes(64))
    path.with_name(f"._{path.name}").write_bytes(bytes(64))


@after_saving
def stray_telemetry(job, number):
    path = job.folder / job.shot_of(number, job.rng.choice(job.days)).path
    path.with_name("booster.csv").write_text("time_s,pd1_dbm,pd4_dbm\n0,-15,3\n60,-15,3\n")


@after_saving
def our_earlier_outputs(job, number):
    path = job.folder / job.shot_of(number).path
    results = list(fiberhil.diagnose_files(path, progress=False))
    for name in ("summary.csv", "summary.json"):
        fiberhil.write(results * 2, path.with_name(name))
    fiberhil.write(results, path.with_name(f"{path.stem} events.csv"))
