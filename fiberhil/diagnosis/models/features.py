"""Features for trees, which cannot form a difference or a ratio by themselves."""

from collections.abc import Sequence

import numpy as np

from fiberhil.core.units import Array, to_db
from fiberhil.diagnosis.models.departures import Parts

# What moves the other readings of a healthy amplifier.
_DRIVERS = ("pd1_dbm", "case_temperature_c")
_TRACE_SCALES = (4, 16, 64, 256)
_LARGEST = 3


def window_features(x: Array) -> Array:
    """Return the steps between samples near and far, and how rough each window is."""
    steps = [np.diff(x, axis=1), x[:, 5:] - x[:, :-5]]
    extremes = [reduce(step, axis=1) for step in steps if step.size for reduce in (np.min, np.max, np.std)]
    return np.column_stack(
        [
            *(step.reshape(len(x), -1) for step in steps),
            *extremes,
            x.mean(axis=1),
            x.std(axis=1),
            x.argmax(axis=1),
        ]
    )


def _ratios_db(x: Array, names: Sequence[str]) -> list[Array]:
    """Return the efficiencies of pumps, stages and VOA, as far as the features allow."""
    known = {name: x[:, :, place] for place, name in enumerate(names)}
    known |= {
        name: to_db(known[name].clip(1e-3))
        for name in names
        if name.endswith(("current_ma", "_mw")) and "tec" not in name
    }
    pairs = [
        *((f"pump{n}_current_ma", f"pump{n}_backfacet_mw") for n in (1, 2)),
        *(
            (f"pump{n}_{quantity}", f"pd{2 * n}_dbm")
            for n in (1, 2)
            for quantity in ("current_ma", "backfacet_mw")
        ),
        ("pump1_backfacet_mw", "pump2_backfacet_mw"),
        ("gain_db", "gain_set_db"),
    ]
    ratios = [known[one] - known[other] for one, other in pairs if one in known and other in known]
    if "voa_drive_v" in known and "voa_set_db" in known:
        ratios.append(4 * to_db(known["voa_drive_v"].clip(0.01)) - to_db(known["voa_set_db"].clip(0.01)))
    return ratios


def telemetry_features(x: Array, names: Sequence[str]) -> Array:
    """Return each series' mean, spread and trend, and the trend that input and temperature do not explain."""
    x = np.dstack([x.astype(float), *_ratios_db(x.astype(float), names)])
    mean = x.mean(axis=1)
    centered, time = x - mean[:, None], np.linspace(-1, 1, x.shape[1])
    causes = np.dstack(
        [
            np.tile(time, (len(x), 1)),
            *(centered[:, :, list(names).index(name)] for name in _DRIVERS if name in names),
        ]
    )
    # The ridge keeps a driver that only shows its noise from explaining anything.
    gram = causes.transpose(0, 2, 1) @ causes + x.shape[1] * np.diag([1e-9, 1e-3, 1e-1][: causes.shape[2]])
    own_trend = np.linalg.solve(gram, causes.transpose(0, 2, 1) @ centered)[:, 0]
    return np.column_stack([mean, centered.std(axis=1), time @ centered / max(time @ time, 1e-9), own_trend])


def departure_features(parts: Parts) -> Array:
    """Return each departure's level, its trend, and how far the window's last polls lie from its first."""
    course, level = parts
    time, few = np.linspace(-1, 1, course.shape[1]), max(course.shape[1] // 20, 1)
    ends = course[:, -few:].mean(axis=1) - course[:, :few].mean(axis=1)
    return np.column_stack([level[:, 0], time @ course / len(time), ends])


def trace_features(level_db: Array) -> Array:
    """Return the largest steps and peaks before the noise at several scales, and the trace's outline."""
    top_db = np.quantile(level_db, 0.98, axis=1, keepdims=True)
    columns = [np.quantile(level_db, np.linspace(0, 1, 17), axis=1).T - top_db]
    for scale in _TRACE_SCALES:
        if (count := level_db.shape[1] // scale) < 8:
            break
        cells = level_db[:, : count * scale].reshape(len(level_db), count, scale)
        low, high = cells.min(axis=2), cells.max(axis=2)
        middle, rough = cells.mean(axis=2), high - low
        # A step counts where the trace is quiet on both sides; a peak where it is so before.
        quiet = (rough[:, :-4] < 0.5) & (rough[:, 4:] < 0.5)
        steps = np.where(quiet, middle[:, :-4] - middle[:, 4:], 0)
        peaks = np.where(rough[:, :-2] < 0.5, high[:, 2:] - middle[:, :-2], 0)
        for values in (steps, peaks, np.where(peaks[:, : steps.shape[1]] < 0.2, steps, 0)):
            places = np.argsort(-values, axis=1)[:, :_LARGEST]
            columns += [np.take_along_axis(values, places, axis=1), places / count]
        columns.append((rough < 0.5).mean(axis=1, keepdims=True))
    return np.column_stack(columns)
