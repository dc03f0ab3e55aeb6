"""How often boosting can tell stretches of real traces from the same stretches of their simulated twins.

    python -m benchmarks.realism FOLDER...

50 % means that it cannot. Each file is scored by a model that was trained on other files.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from scipy import signal, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

import fiberhil
from fiberhil.diagnosis.traces.measure.reading import analyze

STRETCH_SAMPLES = 256
# A file gives no more stretches of one kind, so that a long trace does not outweigh the others.
MOST_STRETCHES = 40
# The bins of a stretch's spectrum at which the bands begin and end. Most bands are an octave wide.
BAND_EDGES = [1, 2, 3, 5, 9, 17, 33, 65, 97, 129]
FOLDS = 5


def features(stretches_db):
    """Return a row for each stretch: its power in each band and three moments, after its slope is removed."""
    flat_db = signal.detrend(stretches_db, axis=1)
    spectrum = np.abs(np.fft.rfft(flat_db * np.hanning(STRETCH_SAMPLES))) ** 2
    band_power = np.add.reduceat(spectrum, BAND_EDGES[:-1], axis=1) / np.diff(BAND_EDGES)
    log_sigma = np.log(flat_db.std(axis=1) + 1e-6)
    skew = stats.skew(flat_db, axis=1)
    kurtosis = stats.kurtosis(flat_db, axis=1)
    return np.column_stack([np.log(band_power + 1e-12), log_sigma, skew, kurtosis])


def spans_by_kind(analysis):
    """Return the start and end [m] of each span of plain fiber, and of the far half of the noise past the end."""
    trace = analysis.trace
    fiber_spans_m = []
    for event, next_event in itertools.pairwise(analysis.events):
        fiber_spans_m.append((event.clear_m, next_event.position_m - trace.pulse_m))
    noise_spans_m = []
    if analysis.end_seen:
        last_m = trace.distance_m[-1]
        halfway_m = (analysis.events[-1].position_m + last_m) / 2
        noise_spans_m.append((halfway_m, last_m))
    return {"fiber": fiber_spans_m, "noise": noise_spans_m}


def stretch_indices(trace, spans_m):
    """Cut the spans into stretches. Return the indices of their samples, with a row for each stretch."""
    starts = []
    for span_m in spans_m:
        first, last = np.searchsorted(trace.distance_m, span_m)
        starts.extend(range(first, last - STRETCH_SAMPLES, STRETCH_SAMPLES))
    stride = len(starts) // MOST_STRETCHES + 1
    return np.array(starts[::stride], int)[:, None] + np.arange(STRETCH_SAMPLES)


def feature_tables(path):
    """Return a table for each kind of stretch in a file. Its first half is of the trace, and its second of the twin."""
    trace = fiberhil.read(path)
    analysis = analyze(trace)
    if analysis.unfit:
        return {}
    twin_db = fiberhil.fit(trace, progress=False).level_db.round(3)  # as a .sor file rounds its levels
    tables = {}
    for kind, spans_m in spans_by_kind(analysis).items():
        indices = stretch_indices(trace, spans_m)
        real_stretches_db = trace.level_db[indices]
        twin_stretches_db = twin_db[indices]
        # A stretch that lies on the floor throughout has no spectrum.
        both_vary = (np.ptp(real_stretches_db, axis=1) > 0) & (np.ptp(twin_stretches_db, axis=1) > 0)
        if both_vary.any():
            tables[kind] = features(
                np.concatenate([real_stretches_db[both_vary], twin_stretches_db[both_vary]])
            )
    return tables


def print_accuracy(kind, tables):
    is_twin = []
    file_numbers = []
    for number, table in enumerate(tables):
        pairs = len(table) // 2
        is_twin += [False] * pairs + [True] * pairs
        file_numbers += [number] * len(table)
    model = HistGradientBoostingClassifier(random_state=0)
    guesses = cross_val_predict(
        model, np.concatenate(tables), is_twin, groups=file_numbers, cv=GroupKFold(FOLDS)
    )
    print(f"{kind}: {np.mean(guesses == is_twin):.1%} of {len(is_twin):,} stretches of {len(tables)} files")


def main(*folders):
    paths = []
    for folder in folders:
        paths += Path(folder).glob("*.sor")
    tables_by_kind = {"fiber": [], "noise": []}
    for path in sorted(paths):
        for kind, table in feature_tables(path).items():
            tables_by_kind[kind].append(table)
    for kind, tables in tables_by_kind.items():
        print_accuracy(kind, tables)


if __name__ == "__main__":
    main(*sys.argv[1:])
