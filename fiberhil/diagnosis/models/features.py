"""Features for trees, which cannot form a difference or a ratio by themselves.

Each function returns a table with a row for each sample. Saved models rely on the order of the columns.
"""

from collections.abc import Sequence

import numpy as np

from fiberhil.core.units import Array, to_db
from fiberhil.diagnosis.models.departures import Parts

_HALF_PULSE_SAMPLES = 5  # a window has ten samples to a pulse

# What moves the other readings of a healthy amplifier.
_CAUSES = ("pd1_dbm", "case_temperature_c")
# A ridge for time and then for each cause. It keeps a cause that shows only its own noise from explaining anything.
_RIDGES = (1e-9, 1e-3, 1e-1)
# In dB, the difference of each pair is an efficiency: of a pump, of a stage, or of the gain control.
_RATIOS = (
    ("pump1_current_ma", "pump1_backfacet_mw"),
    ("pump2_current_ma", "pump2_backfacet_mw"),
    ("pump1_current_ma", "pd2_dbm"),
    ("pump1_backfacet_mw", "pd2_dbm"),
    ("pump2_current_ma", "pd4_dbm"),
    ("pump2_backfacet_mw", "pd4_dbm"),
    ("pump1_backfacet_mw", "pump2_backfacet_mw"),
    ("gain_db", "gain_set_db"),
)
_VOA_EXPONENT = 4  # a VOA's loss grows as about this power of its drive
_END_SHARE = 20  # each end of a window is a twentieth of its polls

# A whole trace is cut into cells of each of these numbers of samples, as long as it has enough cells.
_CELL_SAMPLES = (4, 16, 64, 256)
_FEWEST_CELLS = 8
_TOP_QUANTILE = 0.98
_OUTLINE_QUANTILES = np.linspace(0, 1, 17)
_QUIET_DB = 0.5  # a cell whose samples span less shows fiber, and neither noise nor a peak
_PEAK_DB = 0.2  # a step with a lower peak does not reflect
_STEP_CELLS = 4
_PEAK_CELLS = 2
_LARGEST_KEPT = 3


def window_features(x: Array) -> Array:
    """Return the differences between near and far samples of each window, their extremes, and the window's outline."""
    near_steps = np.diff(x, axis=1)
    far_steps = x[:, _HALF_PULSE_SAMPLES:] - x[:, :-_HALF_PULSE_SAMPLES]
    columns = [near_steps.reshape(len(x), -1), far_steps.reshape(len(x), -1)]
    for steps in (near_steps, far_steps):
        if steps.size:
            columns += [steps.min(axis=1), steps.max(axis=1), steps.std(axis=1)]
    columns += [x.mean(axis=1), x.std(axis=1), x.argmax(axis=1)]
    return np.column_stack(columns)


def telemetry_features(x: Array, names: Sequence[str]) -> Array:
    """Return each series' mean, spread and trend, and the part of its trend that input and temperature do not explain."""
    readings = x.astype(float)
    series = np.dstack([readings, *_ratios_db(readings, names)])
    mean = series.mean(axis=1)
    centered = series - mean[:, None]
    time = np.linspace(-1, 1, series.shape[1])
    trend = time @ centered / max(time @ time, 1e-9)
    return np.column_stack([mean, centered.std(axis=1), trend, _unexplained_trend(centered, time, names)])


def _ratios_db(x: Array, names: Sequence[str]) -> list[Array]:
    """Return the efficiencies of the pumps, the stages and the VOA, as far as the features allow."""
    readings = {}
    for place, name in enumerate(names):
        readings[name] = x[:, :, place]
        if name.endswith(("current_ma", "_mw")) and "tec" not in name:
            readings[name] = to_db(readings[name].clip(1e-3))

    ratios_db = []
    for numerator, denominator in _RATIOS:
        if numerator in readings and denominator in readings:
            ratios_db.append(readings[numerator] - readings[denominator])
    if "voa_drive_v" in readings and "voa_set_db" in readings:
        drive_db = to_db(readings["voa_drive_v"].clip(0.01))
        ratios_db.append(_VOA_EXPONENT * drive_db - to_db(readings["voa_set_db"].clip(0.01)))
    return ratios_db


def _unexplained_trend(centered: Array, time: Array, names: Sequence[str]) -> Array:
    """Regress each series of each window on time and on the causes together, and return its slope with time."""
    terms = [np.tile(time, (len(centered), 1))]
    for name in _CAUSES:
        if name in names:
            terms.append(centered[:, :, list(names).index(name)])
    design = np.dstack(terms)
    transposed = design.transpose(0, 2, 1)
    gram = transposed @ design + len(time) * np.diag(_RIDGES[: len(terms)])
    return np.linalg.solve(gram, transposed @ centered)[:, 0]


def departure_features(parts: Parts) -> Array:
    """Return each departure's level, its trend, and how far the window's last polls lie from its first."""
    polls = parts.course.shape[1]
    time = np.linspace(-1, 1, polls)
    end_polls = max(polls // _END_SHARE, 1)
    first = parts.course[:, :end_polls].mean(axis=1)
    last = parts.course[:, -end_polls:].mean(axis=1)
    return np.column_stack([parts.level[:, 0], time @ parts.course / polls, last - first])


def trace_features(level_db: Array) -> Array:
    """Return the outline of each whole trace, and its largest steps and peaks at several scales."""
    top_db = np.quantile(level_db, _TOP_QUANTILE, axis=1, keepdims=True)
    columns = [np.quantile(level_db, _OUTLINE_QUANTILES, axis=1).T - top_db]
    for cell_samples in _CELL_SAMPLES:
        cell_count = level_db.shape[1] // cell_samples
        if cell_count >= _FEWEST_CELLS:
            cells_db = level_db[:, : cell_count * cell_samples].reshape(
                len(level_db), cell_count, cell_samples
            )
            columns += _steps_and_peaks(cells_db)
    return np.column_stack(columns)


def _steps_and_peaks(cells_db: Array) -> list[Array]:
    """Take (traces, cells, samples). Return the sizes and places of the largest events, and the share of quiet cells."""
    mean_db = cells_db.mean(axis=2)
    highest_db = cells_db.max(axis=2)
    is_quiet = highest_db - cells_db.min(axis=2) < _QUIET_DB

    # A step counts where the trace is quiet on both sides, and a peak where it is quiet before.
    is_quiet_around = is_quiet[:, :-_STEP_CELLS] & is_quiet[:, _STEP_CELLS:]
    steps_db = np.where(is_quiet_around, mean_db[:, :-_STEP_CELLS] - mean_db[:, _STEP_CELLS:], 0)
    heights_db = highest_db[:, _PEAK_CELLS:] - mean_db[:, :-_PEAK_CELLS]
    peaks_db = np.where(is_quiet[:, :-_PEAK_CELLS], heights_db, 0)
    smooth_steps_db = np.where(peaks_db[:, : steps_db.shape[1]] < _PEAK_DB, steps_db, 0)

    columns = []
    for sizes_db in (steps_db, peaks_db, smooth_steps_db):
        largest = np.argsort(-sizes_db, axis=1)[:, :_LARGEST_KEPT]
        columns.append(np.take_along_axis(sizes_db, largest, axis=1))
        columns.append(largest / cells_db.shape[1])
    columns.append(is_quiet.mean(axis=1, keepdims=True))
    return columns
