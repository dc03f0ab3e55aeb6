"""What a cable of 864 fibers costs, against diagnosing its files one by one.

Run by itself, as `python -m benchmarks.cable`, it measures how often the ripple tells simulated fibers apart.
"""

import tempfile
from collections import Counter
from pathlib import Path

import fiberhil
from benchmarks.measure import command, report
from fiberhil.diagnosis.traces.fibers.sameness import from_both_ends
from fiberhil.diagnosis.traces.measure.reading import analyze
from fiberhil.simulator.otdr.cable import CableScenario

FIBERS = 864


def ripple_answers(length_m, pulse_ns, averaging_s, fibers=20):
    """Count the ripple's answers for each fiber's two ends, and for all pairs of different fibers."""
    cable = {"fibers": fibers, "length_m": length_m, "closures_m": [0.3 * length_m, 0.55 * length_m]}
    scenario = CableScenario(cable=cable, otdr={"pulse_width_ns": pulse_ns, "averaging_s": averaging_s})
    shots = [analyze(trace) for _, trace in scenario.shots()]  # they alternate between the two ends
    same_fiber = Counter()
    different_fibers = Counter()
    for near_fiber, near in enumerate(shots[::2]):
        for far_fiber, far in enumerate(shots[1::2]):
            match = from_both_ends(near, far)
            answer = match.answer if match.by == "ripple" else "unknown"
            if near_fiber == far_fiber:
                same_fiber[answer] += 1
            else:
                different_fibers[answer] += 1
    return same_fiber, different_fibers


def main():
    with tempfile.TemporaryDirectory() as folder:
        cable = {"fibers": FIBERS, "length_m": 67_000, "closures_m": list(range(5000, 65_000, 5000))}
        scenario = {"cable": cable, "otdr": {"pulse_width_ns": 500, "spacing_m": 2.5, "range_m": 100_000}}
        job = Path(folder, "job")
        fiberhil.write(fiberhil.simulate(scenario), job)
        alone_s, _ = command("diagnose", job / "from_a", job / "from_b", "--json")
        cable_s, peak_mb = command("cable", job / "from_a", job / "from_b", "--json")
    times = f"{cable_s:.0f} s against {alone_s:.0f} s"
    report(
        f"a cable of {FIBERS} fibers / its files one by one", f"{cable_s / alone_s:.2f}", "at most 1.5", times
    )
    report("its peak memory", f"{peak_mb:.0f} MB", "under 1000")


def print_ripple_table():
    others = Counter()
    for pulse_ns, averaging_s in ((30, 1), (30, 30), (100, 1), (100, 30), (500, 30)):
        cells = []
        for length_m in (2000, 5000, 10_000, 20_000, 40_000):
            same, other = ripple_answers(length_m, pulse_ns, averaging_s)
            cells.append(f"{length_m / 1000:g} km {dict(same)}")
            others += other
        print(f"{pulse_ns} ns, {averaging_s} s: {'; '.join(cells)}", flush=True)
    print(f"Pairs of different fibers: {dict(others)}")


if __name__ == "__main__":
    print_ripple_table()
