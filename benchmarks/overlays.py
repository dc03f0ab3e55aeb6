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


class Overlay(NamedTuple):
    distance_m: np.ndarray
    real_db: np.ndarray
    simulated_db: np.ndarray
    compared: np.ndarray
    events_m: list
    rms_db: float
    noise_error_db: float


def overlay(folder, name, seed=0):
    """Compare where the real level is 10 dB or more above its noise, leaving out 50 m after each event."""
    real = read_sor(Path(folder, f"{name}.sor"))
    shot = LinkScenario(**read_toml(DOCS / "overlays" / f"{name}.toml")).shoot(seed)
    distance_m = real.distance_m
    nearest = np.rint((distance_m - shot.trace.start_m) / shot.trace.spacing_m).astype(int)
    simulated_db = shot.trace.level_db[nearest.clip(0, len(shot.trace.level_db) - 1)]
    events_m = [event.position_m for event in shot.events if event.kind != "ghost"]
    dark = distance_m > (events_m[-1] + distance_m[-1]) / 2
    noise_db = noise_level_db(real.level_db[dark])
    compared = (real.level_db >= noise_db + 10) & (distance_m >= 0)
    for position_m in events_m:
        compared &= (distance_m < position_m) | (distance_m > position_m + 50)
    rms_db = np.sqrt(np.mean((simulated_db - real.level_db)[compared] ** 2))
    noise_error_db = noise_level_db(simulated_db[dark]) - noise_db
    return Overlay(distance_m, real.level_db, simulated_db, compared, events_m, rms_db, noise_error_db)


def draw(name, result):
    title = f"{name}.sor, measured, against its scenario: {result.rms_db:.3f} dB rms"
    with saved_figure(DOCS / "images" / f"{name}.png", title, (10, 7), force=True) as figure:
        axes = figure.subplot_mosaic("AAA;BBB;CDE", height_ratios=[2.2, 0.8, 1.3])
        places_m = [result.events_m[place] for place in (1, len(result.events_m) // 2, -1)]
        if places_m[0] == places_m[1]:
            places_m[0] = 0
        spans = {"A": (-1e9, 1e9)} | {
            key: (at - 40, at + 160) for key, at in zip("CDE", places_m, strict=True)
        }
        for key, (low_m, high_m) in spans.items():
            shown = (result.distance_m > low_m) & (result.distance_m < high_m)
            for level_db, color, label in (
                (result.real_db, HEALTHY, "measured"),
                (result.simulated_db, FAULTY, "simulated"),
            ):
                axes[key].plot(
                    result.distance_m[shown],
                    level_db[shown],
                    color=color,
                    linewidth=0.7,
                    alpha=0.7,
                    label=label,
                )
        difference_db = np.where(result.compared, result.simulated_db - result.real_db, np.nan)
        axes["B"].plot(result.distance_m, difference_db, color="0.3", linewidth=0.4)
        axes["B"].set(xlim=axes["A"].get_xlim(), ylabel="Difference (dB)")
        axes["A"].set_ylabel("Level (dB)")
        axes["C"].set_ylabel("Level (dB)")
        axes["A"].legend(loc="upper right")
        figure.supxlabel("Distance (m)", fontsize=10)


if __name__ == "__main__":
    for name in NAMES:
        results = [overlay(sys.argv[1], name, seed) for seed in range(20)]
        rms_db, noise_db = np.array([(result.rms_db, result.noise_error_db) for result in results]).T
        print(
            f"{name}, 20 seeds: {rms_db.min():.4f} to {rms_db.max():.4f} dB rms over {results[0].compared.sum()} "
            f"samples; noise level {noise_db.min():+.2f} to {noise_db.max():+.2f} dB"
        )
        draw(name, results[0])
