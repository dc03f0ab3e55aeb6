"""How often a faulty link passes and a sound one does not, by the default limits: python -m benchmarks.verdicts"""

from collections import Counter

import numpy as np

from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.judge import judge
from fiberhil.diagnosis.traces.measure.reading import analyze
from fiberhil.simulator.otdr import PROFILES, LinkScenario

LINKS = 500
# Each fault is at least 1.5 times its limit, or 5 dB over the limit on reflectance.
FAULTS = {
    "bad splice": lambda rng: [{"kind": "bad-splice", "loss_db": rng.uniform(0.45, 2)}],
    "large loss": lambda rng: [{"kind": "bad-splice", "loss_db": rng.uniform(2, 12)}],
    "two large losses": lambda rng: [{"kind": "bend", "loss_db": rng.uniform(1.5, 5)} for _ in range(2)],
    "lossy connector": lambda rng: [
        {"kind": "dirty-connector", "loss_db": rng.uniform(1.15, 3), "reflectance_db": -50}
    ],
    "reflection": lambda rng: [
        {"kind": "dirty-connector", "loss_db": 0.2, "reflectance_db": rng.uniform(-35, -20)}
    ],
    "cut": lambda rng: [{"kind": "cut", "reflectance_db": rng.uniform(-65, -15)}],
}


def sound_link(rng):
    """Return a link well within the limits, shot with any instrument and any settings, and its length."""
    lengths_m = rng.uniform(300, 8000, rng.integers(2, 7))
    link = [{"type": "fiber", "length_m": lengths_m[0]}]
    for length_m in lengths_m[1:]:
        joint = {"type": "splice", "loss_db": rng.uniform(0, 0.2)}
        if rng.random() < 0.3:
            joint = {
                "type": "connector",
                "loss_db": rng.uniform(0, 0.5),
                "reflectance_db": rng.uniform(-65, -45),
            }
        link += [joint, {"type": "fiber", "length_m": length_m}]
    link.append({"type": "end", "reflectance_db": rng.uniform(-60, -14.7)})
    otdr = {
        "profile": str(rng.choice(sorted(PROFILES))),
        "wavelength_nm": float(rng.choice([1310, 1550, 1625])),
        "pulse_width_ns": float(rng.choice([30, 100, 300, 1000])),
        "averaging_s": float(rng.choice([10, 30, 180])),
    }
    return LinkScenario(link=link, otdr=otdr, fiber_seed=int(rng.integers(2**31))), float(lengths_m.sum())


def verdicts(fault_name, count, seed=0):
    """Count the verdicts on links with this fault, or with "none". Each link is judged given its true length."""
    rng = np.random.default_rng(seed)
    counts = Counter()
    for shot_seed in range(count):
        scenario, length_m = sound_link(rng)
        faults = FAULTS[fault_name](rng) if fault_name in FAULTS else []
        for fault in faults:
            fault["position_m"] = length_m * rng.uniform(0.02, 0.98)
        trace = scenario.updated(fault=faults).shoot(shot_seed).trace
        counts[judge(analyze(trace), Limits(expected_length_m=length_m)).verdict] += 1
    return dict(counts)


if __name__ == "__main__":
    for name in ("none", *FAULTS):
        print(f"{name}: {verdicts(name, LINKS, seed=1)}", flush=True)
