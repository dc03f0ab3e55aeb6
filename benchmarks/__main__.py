"""Run every benchmark, or those named, on one core: `python -m benchmarks [amplifier]`."""

import importlib
import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

for name in sys.argv[1:] or ["amplifier", "otdr", "drivers", "emulation", "training", "diagnosis"]:
    print(f"\n{name}")
    importlib.import_module(f"benchmarks.{name}").main()
