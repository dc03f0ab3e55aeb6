"""How often the span or amplifier at fault is named on simulated lines: python -m benchmarks.lines"""

from collections import Counter

import numpy as np

import fiberhil
from fiberhil.core.faults import COMPONENTS

LINES = 60
SEED = 21
# A fault of passive1 is a span's loss in all but name, so it is not drawn apart.
INSIDE = [name for name in COMPONENTS if name != "passive1"]


def _scenario(unit, rng):
    """Return a healthy line of four amplifiers, with 40 polls."""
    gain_db = int(rng.integers(20, 30))
    return {
        "unit": unit,
        "line": {"span_loss_db": rng.uniform(19, 30, 3).round(1).tolist()},
        "operation": {"gain_db": gain_db, "input_dbm": rng.uniform(10, 17) - gain_db},
        "timeline": {"duration_h": 39, "poll_h": 1},
    }


def _true_origins(kind, amplifier):
    if kind == "normal":
        return []
    if kind == "span-loss":
        return [f"the span before amp{amplifier}"]
    return [f"amp{amplifier}"]


def outcomes(lines, seed):
    """Yield each fault, its true places, and the places that are named.

    Each line is diagnosed three times: healthy, with a lossy span, and with a fault inside an amplifier.
    """
    rng = np.random.default_rng(seed)
    for number in range(lines):
        scenario = _scenario(1000 * seed + number, rng)
        reference = fiberhil.simulate(scenario, seed=1).record
        for kind in ("normal", "span-loss", str(rng.choice(INSIDE))):
            first = 2 if kind == "span-loss" else 1  # the first amplifier has no span before it
            amplifier = int(rng.integers(first, 5))
            fault = {
                "kind": kind,
                "amplifier": amplifier,
                "severity_db": rng.uniform(1, 3),
                "onset_h": 0,
                "growth_h": 0,
            }
            now = fiberhil.simulate(scenario | {"fault": [fault]}, seed=2).record
            results = fiberhil.diagnose(now, reference, line="amp1,amp2,amp3,amp4").results
            named = [origin for result in results for origin in result.origins]
            yield kind, _true_origins(kind, amplifier), named


def main():
    right = Counter()
    counts = Counter()
    for kind, true, named in outcomes(LINES, SEED):
        group = "amplifier" if kind in INSIDE else kind
        counts[group] += 1
        if named == true:
            right[group] += 1
        else:
            print(f"  {kind} in {true}: named {named}")
    for group, count in counts.items():
        print(f"{group}: {right[group]} of {count}")


if __name__ == "__main__":
    main()
