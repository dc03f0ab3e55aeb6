"""A simulated cable, and the shots that a crew plans to take of it. Mishaps change either before the files are made."""

from dataclasses import dataclass, field, replace

import numpy as np

import fiberhil
from fiberhil.simulator.glass import glass
from fiberhil.simulator.otdr import LinkScenario
from fiberhil.simulator.otdr.shot import make_shot
from fiberhil.simulator.otdr.synthesis import synthesize

FOLDERS = {"a": "from_a", "b": "from_b"}
_FIRST_SHOT_S = 1_800_000_000
_MINUTE_S = 60


@dataclass
class Glass:
    """One fiber of the cable. Places count along the sheath from end A, and `stretch` scales them to the fiber."""

    seed: int
    splices_db: list
    backscatter_db: list  # of each section, against a typical fiber's
    connectors: dict  # by end: its loss and reflectance, in dB
    stretch: float = 1.0
    faults: list = field(default_factory=list)


@dataclass
class PlannedShot:
    """`fiber` is the one that is really lit, and `name` the file that it is saved as."""

    fiber: int
    end: str
    wavelength_nm: int
    name: str
    fiber_id: str
    launch_m: float
    receive_m: float
    otdr: dict
    time_s: int
    dirt_db: float = 0.0  # on the launch connector, in this shot alone
    declares_launch: bool = False
    set_index: float | None = None
    faults: list = field(default_factory=list)  # in this shot alone


@dataclass
class Crew:
    """A cable, its fibers by number, and the shots that are planned of it."""

    length_m: float
    closures_m: list
    fibers: dict
    shots: list
    patch_panel_m: float | None = None  # a connector on every fiber

    def shots_of(self, fiber):
        return [shot for shot in self.shots if shot.fiber == fiber]

    def write(self, folder, rng):
        for shot in self.shots:
            fiberhil.write(self.trace(shot, rng), folder / shot.name, overwrite=True)

    def trace(self, shot, rng):
        scenario, a_reel_m = self._scenario(shot)
        network, settings, response = scenario.prepared(wavelength_nm=shot.wavelength_nm)
        # The ripple belongs to the glass, so it counts from the cable's end A whatever the reels.
        network = replace(network, far_end_m=network.far_end_m - a_reel_m)
        level_db, labels = synthesize(network, settings, response, scenario.fiber_seed, rng)
        trace = make_shot(network, settings, level_db, labels, 1000).trace
        trace = replace(
            trace,
            start_m=-shot.launch_m if shot.declares_launch else 0.0,
            info={"fiber_id": shot.fiber_id},
            unix_time_s=shot.time_s,
            events=(),
        )
        if shot.set_index:
            spacing_m = trace.spacing_m * trace.group_index / shot.set_index
            trace = replace(trace, group_index=shot.set_index, spacing_m=spacing_m)
        return trace

    def _scenario(self, shot):
        """Return the link from end A, and the length of the reel with which it begins."""
        fiber = self.fibers[shot.fiber]
        far_end = "b" if shot.end == "a" else "a"
        near_loss_db, near_reflectance_db = fiber.connectors[shot.end]
        otdr = shot.otdr | {
            "from_end": "near" if shot.end == "a" else "far",
            "launch_lead_m": shot.launch_m,
            "lead_loss_db": near_loss_db + shot.dirt_db,
            "lead_reflectance_db": near_reflectance_db,
        }
        link = self._cable_parts(fiber)
        a_reel_m = 0.0
        if shot.receive_m:
            loss_db, reflectance_db = fiber.connectors[far_end]
            connector = {"type": "connector", "loss_db": loss_db, "reflectance_db": reflectance_db}
            reel = {"type": "fiber", "length_m": shot.receive_m}
            if shot.end == "a":
                link = [*link, connector, reel]
            else:
                link = [reel, connector, *link]
                a_reel_m = shot.receive_m
        faults = []
        for fault in [*fiber.faults, *shot.faults]:
            faults.append(fault | {"position_m": a_reel_m + fiber.stretch * fault["position_m"]})
        return LinkScenario(fiber_seed=fiber.seed, otdr=otdr, link=link, fault=faults), a_reel_m

    def _cable_parts(self, fiber):
        parts = []
        places_m = [0, *self.closures_m, self.length_m]
        for section, backscatter_db in enumerate(fiber.backscatter_db):
            if section:
                parts.append({"type": "splice", "loss_db": fiber.splices_db[section - 1]})
            start_m, stop_m = places_m[section : section + 2]
            kind = {"type": "fiber", "backscatter_db": glass(1550).backscatter_db + backscatter_db}
            if self.patch_panel_m and start_m < self.patch_panel_m < stop_m:
                parts.append(kind | {"length_m": fiber.stretch * (self.patch_panel_m - start_m)})
                parts.append({"type": "connector", "loss_db": 0.2, "reflectance_db": -52})
                start_m = self.patch_panel_m
            parts.append(kind | {"length_m": fiber.stretch * (stop_m - start_m)})
        return parts


def sound_fibers(rng, count, closures, mismatch_db=0.05, splice_db=0.03):
    """Return fibers whose splices and connectors are well within the limits, by their numbers."""
    fibers = {}
    for number in range(1, count + 1):
        connectors = {end: (rng.uniform(0.1, 0.4), rng.uniform(-58, -48)) for end in FOLDERS}
        fibers[number] = Glass(
            seed=int(rng.integers(2**53)),
            splices_db=np.minimum(splice_db * rng.gamma(2, 0.5, closures), 0.18).tolist(),
            backscatter_db=rng.normal(0, mismatch_db * 2**0.5, closures + 1).tolist(),
            connectors=connectors,
        )
    return fibers


def planned_shots(numbers, ends, wavelengths_nm, launch_m, receive_m, otdr, pattern="F{number:03}_{nm}"):
    shots = []
    for end in ends:
        for number in numbers:
            for nm in wavelengths_nm:
                stem = pattern.format(number=number, nm=nm, end=end.upper())
                shot = PlannedShot(
                    fiber=number,
                    end=end,
                    wavelength_nm=nm,
                    name=f"{FOLDERS[end]}/{stem}.sor",
                    fiber_id=f"F{number:03}",
                    launch_m=launch_m,
                    receive_m=receive_m,
                    otdr=dict(otdr),
                    time_s=_FIRST_SHOT_S + _MINUTE_S * len(shots),
                )
                shots.append(shot)
    return shots
