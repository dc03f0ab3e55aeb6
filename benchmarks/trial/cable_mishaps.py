"""What can go wrong when a crew shoots a cable.

Each mishap is a function of the job and of a fiber's number. It calls `job.spoil` for each fiber whose data it damages.
All other fibers should still pass, and so should a fiber whose shots are only unusual.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

import fiberhil
from benchmarks.trial.cable_crew import Crew, sound_fibers

BEFORE_SAVING = []
AFTER_SAVING = []
_DAY_S = 86_400


def before_saving(mishap):
    BEFORE_SAVING.append(mishap)
    return mishap


def after_saving(mishap):
    AFTER_SAVING.append(mishap)
    return mishap


def _with_stem(name, pattern):
    path = Path(name)
    return str(path.with_stem(pattern.format(path.stem)))


# The cable itself


@before_saving
def longer_ribbon(job, number):
    stretch = 1 + job.rng.uniform(0.002, 0.014)
    for other in range(number, min(number + int(job.rng.integers(1, 5)), len(job.crew.fibers) + 1)):
        job.crew.fibers[other].stretch = stretch


@before_saving
def every_fiber_has_its_own_length(job, number):
    for fiber in job.crew.fibers.values():
        fiber.stretch = 1 + job.rng.uniform(0, 0.004)


@before_saving
def patch_panel_near_the_end(job, number):
    job.crew.patch_panel_m = job.crew.length_m - job.rng.uniform(400, 1100)


# The instrument's settings


@before_saving
def another_pulse(job, number):
    shot = job.shot_of(number)
    shot.otdr["pulse_width_ns"] *= job.rng.choice([0.5, 2, 3])


@before_saving
def much_longer_pulse(job, number):
    job.shot_of(number).otdr["pulse_width_ns"] *= 10
    job.spoil(number)


@before_saving
def another_instrument(job, number):
    shot = job.shot_of(number)
    shot.otdr["profile"] = "compact" if shot.otdr["profile"] == "long-haul" else "long-haul"


@before_saving
def wrong_group_index(job, number):
    job.shot_of(number).set_index = job.rng.choice([1.45, 1.4725, 1.5])


@before_saving
def another_index_at_one_end(job, number):
    end = job.shot_of(number).end
    for shot in job.crew.shots:
        if shot.end == end:
            shot.set_index = 1.4725


@before_saving
def launch_lead_declared(job, number):
    job.shot_of(number).declares_launch = True


@before_saving
def launch_lead_declared_at_one_end(job, number):
    end = job.shot_of(number).end
    for shot in job.crew.shots:
        shot.declares_launch |= shot.end == end


@before_saving
def range_too_short(job, number):
    job.shot_of(number).otdr["range_m"] = round(job.crew.length_m * job.rng.uniform(0.3, 0.95))
    job.spoil(number)


@before_saving
def hardly_averaged(job, number):
    job.shot_of(number).otdr["averaging_s"] = 0.05
    job.spoil(number)


@before_saving
def one_fiber_at_a_further_wavelength(job, number):
    for shot in job.crew.shots_of(number):
        if shot.wavelength_nm == 1550 and len(job.crew.fibers) > 4:
            job.crew.shots.append(replace(shot, wavelength_nm=1625, name=shot.name.replace("1550", "1625")))


# The reels


@before_saving
def other_reels_on_the_second_day(job, number):
    reel_m = job.rng.choice([700, 1500, 2200])
    for shot in job.crew.shots:
        if shot.fiber >= number:
            shot.launch_m = reel_m if shot.launch_m else 0
            shot.receive_m = reel_m if shot.receive_m else 0


@before_saving
def receive_reel_left_off(job, number):
    job.shot_of(number).receive_m = 0
    job.spoil(number)


@before_saving
def launch_reel_left_off(job, number):
    job.shot_of(number).launch_m = 0
    job.spoil(number)


@before_saving
def dirty_launch_connector(job, number):
    job.shot_of(number).dirt_db = job.rng.uniform(0.8, 3)
    job.spoil(number)


@before_saving
def not_plugged_in(job, number):
    shot = job.shot_of(number)
    shot.faults = [{"kind": "cut", "position_m": 0.5 if shot.end == "a" else job.crew.length_m - 0.5}]
    job.spoil(number)


# Which fiber is lit


@before_saving
def neighbor_shot_again(job, number):
    neighbor = job.neighbor_of(number)
    job.shot_of(number).fiber = neighbor
    job.spoil(number)
    if not job.has_both_ends:  # nothing then tells which of the two shots is the right one
        job.spoil(neighbor)


@before_saving
def shot_again_later(job, number):
    shot = job.shot_of(number)
    name = _with_stem(shot.name, job.rng.choice(["{}_2", "{} (1)", "{}_reshot", "{} retest 2"]))
    job.crew.shots.append(replace(shot, name=name, time_s=shot.time_s + _DAY_S))


@before_saving
def bad_splice_mended_and_shot_again(job, number):
    for shot in job.crew.shots_of(number):
        bad_splice = {"kind": "bad-splice", "position_m": job.crew.closures_m[0], "loss_db": 0.7}
        name = _with_stem(shot.name, "{}_before")
        job.crew.shots.append(replace(shot, name=name, time_s=shot.time_s - _DAY_S, faults=[bad_splice]))


# The files


@after_saving
def lost_file(job, number):
    job.file_of(number).unlink(missing_ok=True)
    job.spoil(number)


@after_saving
def lost_fiber(job, number):
    for shot in job.crew.shots_of(number):
        (job.folder / shot.name).unlink(missing_ok=True)
    job.lose(number)


@after_saving
def damaged_file(job, number):
    path = job.file_of(number)
    if path.exists():
        path.write_bytes(path.read_bytes()[: job.rng.choice([0, 100, 3000])])
    job.spoil(number)


@after_saving
def copied_over(job, number):
    shot = job.shot_of(number)
    for other in job.crew.shots_of(job.neighbor_of(number)):
        source = job.folder / other.name
        is_alike = (other.end, other.wavelength_nm) == (shot.end, shot.wavelength_nm)
        if is_alike and source.exists() and other.name != shot.name:
            shutil.copy(source, job.folder / shot.name)
    job.spoil(number)


@after_saving
def second_copy(job, number):
    path = job.file_of(number)
    if path.exists():
        shutil.copy(path, _with_stem(path, job.rng.choice(["{} - Copy", "Copy of {}", "{} (2)"])))


@after_saving
def swapped_files(job, number):
    shot = job.shot_of(number)
    neighbor = job.neighbor_of(number)
    for other in job.crew.shots_of(neighbor):
        paths = [job.folder / shot.name, job.folder / other.name]
        is_alike = (other.end, other.wavelength_nm) == (shot.end, shot.wavelength_nm)
        if is_alike and all(path.exists() for path in paths):
            contents = [path.read_bytes() for path in paths]
            paths[0].write_bytes(contents[1])
            paths[1].write_bytes(contents[0])
            break
    job.spoil(number, neighbor)


@after_saving
def saved_in_the_other_folder(job, number):
    path = job.file_of(number)
    other_folder = job.folder / ("from_b" if path.parent.name == "from_a" else "from_a")
    if path.exists() and other_folder.exists():
        path.replace(other_folder / path.name)
    job.spoil(number)


@after_saving
def file_of_another_cable(job, number):
    shot = job.shot_of(number)
    length_m = job.crew.length_m * job.rng.choice([0.5, 0.8, 1.2, 1.6])
    closures_m = np.sort(job.rng.uniform(0.1, 0.9, 3) * length_m).tolist()
    other = Crew(length_m, closures_m, sound_fibers(job.rng, 1, len(closures_m)), [])
    trace = other.trace(replace(shot, fiber=1, faults=[]), job.rng)
    fiberhil.write(trace, job.folder / shot.name, overwrite=True)
    job.spoil(number)


@after_saving
def named_by_hand(job, number):
    shot = job.shot_of(number)
    path = job.folder / shot.name
    pattern = job.rng.choice(["fiber {} redo {}nm.SOR", "f{}-{}.sor", "new fibre {} {}.sor"])
    if path.exists():
        path.rename(path.with_name(pattern.format(number, shot.wavelength_nm)))


@after_saving
def stray_files(job, number):
    path = job.file_of(number)
    path.with_name("notes.txt").write_text("Rain. Closure 2 was under water.\n")
    path.with_name("Thumbs.db").write_bytes(bytes(64))
    reel = Crew(800, [], sound_fibers(job.rng, 1, 0), [])
    shot = replace(job.shot_of(number), fiber=1, fiber_id="", receive_m=0, faults=[])
    fiberhil.write(reel.trace(shot, job.rng), path.with_name("reel check.sor"), overwrite=True)
