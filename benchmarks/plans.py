"""Verdicts on simulated PONs, healthy and with one drop cut, given their scenario: python -m benchmarks.plans"""

import numpy as np

from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.compare.plan import checked_against_plan
from fiberhil.diagnosis.traces.judge import judge
from fiberhil.diagnosis.traces.measure.reading import analyze
from fiberhil.simulator.otdr import LinkScenario

PONS = 60  # for each ratio
RATIOS = (2, 4, 8, 16, 32)


def random_pon(rng, ratio, seed):
    """Return a PON's scenario, its limits, and a cut of its first drop."""
    feeder_m = rng.uniform(1000, 12_000)
    drops_m = rng.uniform(200, 5000, ratio).tolist()
    plan = LinkScenario(
        fiber_seed=seed,
        otdr={"averaging_s": 60, "profile": rng.choice(["pon", "compact", "monitor"])},
        link=[
            {"type": "fiber", "length_m": feeder_m},
            {"type": "splitter", "ratio": ratio, "drops_m": drops_m},
        ],
    )
    limits = Limits(splitters=True, expected_length_m=feeder_m + max(drops_m))
    cut = {"kind": "cut", "branch": 1, "position_m": feeder_m + drops_m[0] * rng.uniform(0.1, 0.8)}
    return plan, limits, cut


def fails(plan, limits, faults, seed):
    trace = plan.updated(fault=faults).shoot(seed).trace
    analysis = checked_against_plan(analyze(trace), plan, limits)
    return judge(analysis, limits).verdict == "fail"


def main():
    rng = np.random.default_rng(2)
    for ratio in RATIOS:
        healthy_failed = 0
        cut_failed = 0
        for seed in range(PONS):
            plan, limits, cut = random_pon(rng, ratio, seed)
            healthy_failed += fails(plan, limits, [], seed)
            cut_failed += fails(plan, limits, [cut], seed)
        print(f"1:{ratio}: of {PONS} each, {healthy_failed} healthy and {cut_failed} cut PONs fail")


if __name__ == "__main__":
    main()
