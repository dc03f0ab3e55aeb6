"""How far from a break we tell the crew to dig, on simulated cables: python -m benchmarks.digging"""

import tempfile
from pathlib import Path

import numpy as np

import fiberhil
from benchmarks.trial.cable_crew import Crew, planned_shots, sound_fibers

CABLES = 12  # for each pulse
FIRST_SEED = 100  # the method was worked out on the seeds from 0
BROKEN = (1, 2, 5)  # of six fibers, of which 5 and 6 are in a longer ribbon
HELIX_PERCENT = 1.5


def cable_with_breaks(rng, pulse_width_ns):
    length_m = rng.uniform(12_000, 25_000)
    closures_m = [length_m * (place + rng.uniform(-0.3, 0.3)) / 5 for place in range(1, 5)]
    fibers = sound_fibers(rng, 6, len(closures_m))
    fibers[5].stretch = fibers[6].stretch = 1 + rng.uniform(0, 0.008)
    for number in BROKEN:
        fibers[number].faults = [{"kind": "cut", "position_m": rng.uniform(0.05, 0.9) * length_m}]
    otdr = {"pulse_width_ns": pulse_width_ns, "averaging_s": 60, "spacing_m": pulse_width_ns / 40}
    return Crew(length_m, closures_m, fibers, planned_shots(fibers, "ab", (1550,), 1000, 1000, otdr))


def errors_and_uncertainties_m(crew, folders):
    """Yield the error and the stated uncertainty of each break. One that is missed or given twice has an infinite error."""
    places_m = {f"MH-{number}": round(place_m) for number, place_m in enumerate(crew.closures_m, 1)}
    closures = [{"name": name, "position_m": place_m} for name, place_m in places_m.items()]
    job = {"helix_percent": HELIX_PERCENT, "cable": {"closure": closures}}
    report = fiberhil.cable(*folders, job=job, progress=False)
    places_m |= {"end A": 0, "end B": crew.length_m}
    for number in BROKEN:
        digs = report.fibers[number - 1].digs
        if len(digs) != 1:
            yield np.inf, 0
            continue
        dig = digs[0]
        direction = np.sign(places_m[dig.toward] - places_m[dig.landmark])
        (cut,) = crew.fibers[number].faults
        along_the_fiber_m = cut["position_m"] - places_m[dig.landmark]
        true_m = along_the_fiber_m / (1 + HELIX_PERCENT / 100)
        yield abs(direction * dig.distance_m - true_m), dig.uncertainty_m


def main():
    print("pulse_ns  ends  breaks  within  median_error_m  largest_error_m  median_uncertainty_m")
    for pulse_width_ns in (100, 500):
        results_by_ends = {1: [], 2: []}
        for seed in range(FIRST_SEED, FIRST_SEED + CABLES):
            rng = np.random.default_rng([seed, pulse_width_ns])
            crew = cable_with_breaks(rng, pulse_width_ns)
            with tempfile.TemporaryDirectory() as job:
                crew.write(Path(job), rng)
                folders = sorted(Path(job).iterdir())
                for ends, results in results_by_ends.items():
                    results += errors_and_uncertainties_m(crew, folders[:ends])
        for ends, results in results_by_ends.items():
            errors_m, uncertainties_m = np.array(results).T
            within = np.sum(errors_m <= uncertainties_m)
            print(
                f"{pulse_width_ns:8} {ends:5} {len(results):7} {within:7} "
                f"{np.median(errors_m):15.1f} {errors_m.max():16.1f} {np.median(uncertainties_m):21.0f}"
            )


if __name__ == "__main__":
    main()
