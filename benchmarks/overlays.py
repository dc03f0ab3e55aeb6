"""Lay the scenarios of docs/overlays over the real traces that they were written for.

    python -m benchmarks.overlays FOLDER

FOLDER holds the .sor files that docs/results/validation.md credits. The plots go to docs/images.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.noise import noise_level_db
from fiberhil.formats.sor import read_sor
from fiberhil.formats.toml import read_toml
from fiberhil.reports.figures import FAULTY, HEALTHY, saved_figure
from fiberhil.simulator.otdr import LinkScenario

DOCS = Path(__file__).parents[1] / "docs"
NAMES = ("exfo_pon_shot1", "iit_12km_ok")
SEEDS = 20

# Levels are compared only where the real one lies this far above its noise.
LEAST_SNR_DB = 10
# This much after each event is left out, since the shape of a peak is not being compared.
DEAD_ZONE_M = 50
# A close-up shows this much before an event, and this much after it.
CLOSE_UP_BEFORE_M = 40
CLOSE_UP_AFTER_M = 160


class Overlay(NamedTuple):
    """A real trace and its simulation, at the real trace's samples.

    Attributes
    ----------
    compared : array
        Whether each sample counts towards `rms_db`.
    events_m : list of float
        [m] The scenario's events, without its ghosts.
    rms_db : float
        [dB] The root mean square of the difference between the two.
    noise_error_db : float
        [dB] The simulated noise level minus the real one.
    """

    distance_m: np.ndarray
    real_db: np.ndarray
    simulated_db: np.ndarray
    compared: np.ndarray
    events_m: list
    rms_db: float
    noise_error_db: float


def overlay(folder, name, seed=0):
    """Simulate the scenario of this name, and compare it with the real trace of the same name in `folder`."""
    real = read_sor(Path(folder, f"{name}.sor"))
    distance_m = real.distance_m
    scenario = LinkScenario(**read_toml(DOCS / "overlays" / f"{name}.toml"))
    shot = scenario.shoot(seed)
    nearest_samples = np.rint((distance_m - shot.trace.start_m) / shot.trace.spacing_m).astype(int)
    simulated_db = shot.trace.level_db.take(nearest_samples, mode="clip")
    events_m = [event.position_m for event in shot.events if event.kind != "ghost"]

    # The noise is measured on the far half of what lies past the end, where the end's tail has died away.
    is_noise = distance_m > (events_m[-1] + distance_m[-1]) / 2
    noise_db = noise_level_db(real.level_db[is_noise])
    noise_error_db = noise_level_db(simulated_db[is_noise]) - noise_db

    compared = (real.level_db >= noise_db + LEAST_SNR_DB) & (distance_m >= 0)
    for position_m in events_m:
        compared &= (distance_m < position_m) | (distance_m > position_m + DEAD_ZONE_M)
    errors_db = (simulated_db - real.level_db)[compared]
    rms_db = np.sqrt(np.mean(errors_db**2))
    return Overlay(distance_m, real.level_db, simulated_db, compared, events_m, rms_db, noise_error_db)


def close_up_positions_m(events_m):
    """Return an early event, the middle one and the end. A link with few events shows its start as the early one."""
    early_m = events_m[1]
    middle_m = events_m[len(events_m) // 2]
    if early_m == middle_m:
        early_m = 0
    return [early_m, middle_m, events_m[-1]]


def draw_both_traces(axes, result, start_m=-np.inf, end_m=np.inf):
    is_shown = (result.distance_m > start_m) & (result.distance_m < end_m)
    distance_m = result.distance_m[is_shown]
    style = {"linewidth": 0.7, "alpha": 0.7}
    axes.plot(distance_m, result.real_db[is_shown], color=HEALTHY, label="measured", **style)
    axes.plot(distance_m, result.simulated_db[is_shown], color=FAULTY, label="simulated", **style)


def draw(name, result):
    title = f"{name}.sor, measured, against its scenario: {result.rms_db:.3f} dB rms"
    close_ups = ["early", "middle", "end"]
    with saved_figure(DOCS / "images" / f"{name}.png", title, (10, 7), force=True) as figure:
        panels = figure.subplot_mosaic(
            [["whole"] * 3, ["difference"] * 3, close_ups], height_ratios=[2.2, 0.8, 1.3]
        )
        draw_both_traces(panels["whole"], result)
        panels["whole"].set_ylabel("Level (dB)")
        panels["whole"].legend(loc="upper right")

        difference_db = np.where(result.compared, result.simulated_db - result.real_db, np.nan)
        panels["difference"].plot(result.distance_m, difference_db, color="0.3", linewidth=0.4)
        panels["difference"].set(xlim=panels["whole"].get_xlim(), ylabel="Difference (dB)")

        for panel, position_m in zip(close_ups, close_up_positions_m(result.events_m), strict=True):
            draw_both_traces(
                panels[panel], result, position_m - CLOSE_UP_BEFORE_M, position_m + CLOSE_UP_AFTER_M
            )
        panels["early"].set_ylabel("Level (dB)")
        figure.supxlabel("Distance (m)", fontsize=10)


def main(folder):
    for name in NAMES:
        results = [overlay(folder, name, seed) for seed in range(SEEDS)]
        rms_db = [result.rms_db for result in results]
        noise_errors_db = [result.noise_error_db for result in results]
        print(
            f"{name}, {SEEDS} seeds: {min(rms_db):.4f} to {max(rms_db):.4f} dB rms "
            f"over {results[0].compared.sum()} samples; "
            f"noise level {min(noise_errors_db):+.2f} to {max(noise_errors_db):+.2f} dB"
        )
        draw(name, results[0])


if __name__ == "__main__":
    main(sys.argv[1])
