"""Run every benchmark, or those named: `python -m benchmarks [amplifier]`. The last three get all cores."""

import importlib
import os
import sys

NAMES = [
    "startup",
    "amplifier",
    "loop",
    "otdr",
    "drivers",
    "emulation",
    "training",
    "diagnosis",
    "cable",
    "viewer",
    "fleet",
    "network",
    "commands",
    "folders",
    "streaming",
    "scale",
]

os.environ["OPENBLAS_NUM_THREADS"] = "1"
cores = sorted(os.sched_getaffinity(0))
for name in sys.argv[1:] or NAMES:
    os.sched_setaffinity(0, cores if name in ("folders", "streaming", "scale") else cores[-1:])
    print(f"\n{name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
