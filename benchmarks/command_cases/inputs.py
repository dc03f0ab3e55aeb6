"""The simulated inputs that several cases share. They are written to the current folder."""

from pathlib import Path

import fiberhil

FEW_POINTS = 12_000
MANY_POINTS = 600_000
FEW_POLLS = 60
MANY_POLLS = 90_000
FEW_WINDOWS = 900
MANY_WINDOWS = 18_000

_RANGE_M = 24_000


def link_scenario(points):
    """Return a link with a bend. Its pulse shortens as the samples lie closer, down to 5 ns."""
    otdr = {
        "range_m": _RANGE_M,
        "spacing_m": _RANGE_M / (points - 1),
        "pulse_width_ns": max(1.2e6 // points, 5),
        "averaging_s": 600,
    }
    return {"otdr": otdr, "fault": [{"kind": "bend"}]}


def amplifier_scenario(polls, fault="pump2"):
    """Return an amplifier that is polled once an hour, and whose fault grows throughout."""
    timeline = {"duration_h": polls - 1, "poll_h": 1}
    return {"timeline": timeline, "fault": [{"kind": fault, "growth_h": polls}]}


def write_simulation(scenario, path):
    """Simulate a scenario, write its record to `path` and the scenario to scenario.toml, and return the simulation."""
    simulation = fiberhil.simulate(scenario)
    fiberhil.write(simulation, path)
    fiberhil.write(simulation.scenario, "scenario.toml", overwrite=True)
    return simulation


def write_traces(count):
    """Write a trace of each of `count` fibers to traces/, and return the paths. One in ten has a bad splice."""
    for number in range(count):
        fault = "bad-splice" if number % 10 == 0 else "normal"
        shot = fiberhil.simulate({"otdr": {}, "fiber_seed": number}, fault=fault)
        fiberhil.write(shot, f"traces/F{number:04}.sor")
    return sorted(Path("traces").iterdir())


def write_dataset(recipe, count):
    """Generate data.h5, and return the dataset."""
    return fiberhil.generate(recipe, "data.h5", count=count, overwrite=True, progress=False)
