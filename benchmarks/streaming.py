"""The speed of a stream against `generate`, its memory, and the speed of `TorchDataset` against arrays in memory."""

import itertools
import multiprocessing
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, StackDataset, TensorDataset

import fiberhil
from benchmarks.measure import best_of, peak_memory_mb, report
from fiberhil.diagnosis.views import TorchDataset

BATCH_SIZE = 32
# Each count is about two seconds of work. It is a multiple of the samples that a stream makes at a time, so none is wasted.
COUNTS = {"otdr-traces": 2048, "otdr-windows": 12_288, "edfa-itst": 2304}
# The array that is asked for beside x and y.
EXTRAS = {"otdr-traces": "length_m", "otdr-windows": "span_db", "edfa-itst": "reference"}
# Memory is measured after this many batches, and again after ten times as many.
FIRST_BATCHES = 32


def consume(batches, count=None):
    for _ in itertools.islice(batches, count):
        pass


def report_against_generate(recipe, path, workers, rounds):
    count = COUNTS[recipe]

    def stream():
        consume(fiberhil.stream(recipe, batch_size=BATCH_SIZE, workers=workers), count // BATCH_SIZE)

    def generate():
        fiberhil.generate(recipe, path, count=count, workers=workers, overwrite=True, progress=False)

    stream_s, generate_s = best_of(rounds, stream, generate)
    report(
        f"{recipe}, {workers} workers: a stream's speed over generate's",
        f"{generate_s / stream_s:.2f}",
        "at least 1",
        f"{count / stream_s:,.0f} samples a second",
    )


def peak_memories_mb():
    """Return the peak memory [MB] of this process, and that of its workers together."""
    workers_mb = sum(peak_memory_mb(worker) for worker in multiprocessing.active_children())
    return {"the reader": peak_memory_mb(multiprocessing.current_process()), "two workers": workers_mb}


def report_memory():
    Path("/proc/self/clear_refs").write_text("5")  # this resets Linux's record of the peak
    batches = iter(fiberhil.stream("otdr-traces", batch_size=BATCH_SIZE, workers=2))
    for _ in itertools.islice(batches, FIRST_BATCHES):
        time.sleep(0.1)  # a slow reader lets the workers get as far ahead as they may
    before_mb = peak_memories_mb()
    consume(batches, 9 * FIRST_BATCHES)
    after_mb = peak_memories_mb()
    batches.close()
    for name, peak_mb in after_mb.items():
        what = f"ten times as many traces: peak memory of {name}"
        report(what, f"{peak_mb / before_mb[name]:.2f}", "about 1", f"{peak_mb:.0f} MB")


def report_against_arrays(recipe, path, rounds):
    """Time one shuffled epoch. The best time is reported, so the first epoch, which also checks the file, is not."""

    def epoch_of(dataset):
        return lambda: consume(DataLoader(dataset, batch_size=64, shuffle=True))

    in_memory = TorchDataset(path)
    with_extra = TorchDataset(path, extras=EXTRAS[recipe])
    arrays = TensorDataset(*in_memory[:])
    cases = {
        "TorchDataset": (in_memory, arrays),
        f"with {EXTRAS[recipe]}": (with_extra, StackDataset(**with_extra[:])),
        "from disk": (TorchDataset(path, memory_mb=0), arrays),
    }
    for name, (ours, floor) in cases.items():
        ours_s, floor_s = best_of(rounds, epoch_of(ours), epoch_of(floor))
        rate = f"{len(ours) / ours_s:,.0f} samples a second"
        report(f"{recipe}, {name}: time over arrays in memory", f"{ours_s / floor_s:.2f}", "at most 3", rate)


def main(rounds=3):
    torch.set_num_threads(1)
    report_memory()
    with tempfile.TemporaryDirectory() as folder:
        for recipe in COUNTS:
            path = Path(folder, f"{recipe}.h5")
            for workers in (1, 2):
                report_against_generate(recipe, path, workers, rounds)
            report_against_arrays(recipe, path, rounds)
