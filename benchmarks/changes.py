"""False alarms, and the smallest tap that a reference shows, on simulated links: `python -m benchmarks.changes`."""

import numpy as np

import fiberhil
from fiberhil.core.errors import InputError
from fiberhil.diagnosis.traces.compare.changes import compare
from fiberhil.diagnosis.traces.measure.reading import analyze
from fiberhil.diagnosis.traces.pipeline import Method
from fiberhil.simulator.otdr import PROFILES, LinkScenario

HEALTHY_PAIRS = 1000
PAPER_TAPS = 100
# A tap counts as detectable if it is found in NEEDED of TRIALS trials.
TRIALS = 10
NEEDED = 9
TAPS_DB = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
# The splitter's ratios, by the kind of branch end.
RATIOS = {"apc": (1, 2, 4, 8, 16, 32, 64, 128), "reflector": (8, 16, 32, 64, 128)}
AVERAGING_S = (10, 60, 600)
FEEDER_M = 5000
TAP_M = 5500
# A change is taken for the tap if it lies this near.
NEAR_M = 100


def random_joint(rng):
    splice = {"type": "splice", "loss_db": rng.uniform(0, 0.3)}
    if rng.random() >= 0.4:
        return splice
    return {"type": "connector", "loss_db": rng.uniform(0, 0.7), "reflectance_db": rng.uniform(-65, -35)}


def random_link(rng):
    link = [{"type": "fiber", "length_m": rng.uniform(300, 6000)}]
    for _ in range(rng.integers(1, 6)):
        link.append(random_joint(rng))
        link.append({"type": "fiber", "length_m": rng.uniform(300, 6000)})
    if rng.random() < 0.4:
        ratio = int(rng.choice([2, 4, 8, 16, 32]))
        link.append({"type": "splitter", "ratio": ratio, "drops_m": rng.uniform(200, 4000, ratio).tolist()})
    otdr = {
        "profile": str(rng.choice(sorted(PROFILES))),
        "wavelength_nm": float(rng.choice([1310, 1550, 1625])),
        "pulse_width_ns": float(rng.choice([30, 100, 300])),
        "averaging_s": float(rng.choice([10, 30, 180])),
    }
    return LinkScenario(link=link, otdr=otdr, fiber_seed=int(rng.integers(2**31)))


def link_with_a_reference(rng, seed):
    """Draw links until one gives a usable shot. Its own backscatter may saturate the receiver."""
    while True:
        scenario = random_link(rng)
        reference = analyze(scenario.shoot(seed).trace)
        if not reference.unfit:
            return scenario, reference


def false_alarms(pairs, seed=7):
    """Return how many healthy pairs show any change, or are refused as another link."""
    rng = np.random.default_rng(seed)
    alarms = 0
    for pair in range(pairs):
        scenario, reference = link_with_a_reference(rng, 2 * pair)
        later = analyze(scenario.shoot(2 * pair + 1).trace)
        try:
            if compare(later, reference).changes:
                alarms += 1
        except InputError:
            alarms += 1
    return alarms


def pon(ratio, averaging_s, end):
    """Return a PON with drops of 1.5 to 4 km. With a ratio of 1, it is a plain link."""
    if ratio > 1:
        drops_m = np.linspace(4000, 1500, ratio).tolist()
        behind_the_feeder = {"type": "splitter", "ratio": ratio, "end": end, "drops_m": drops_m}
    else:
        behind_the_feeder = {"type": "fiber", "length_m": 4000}
    otdr = {"wavelength_nm": 1650, "averaging_s": averaging_s}
    if end == "reflector":
        # A reflector's peak must not be clipped. That takes a shorter pulse, and a receiver with room for it.
        otdr |= {"profile": "paper", "pulse_width_ns": 30}
    return LinkScenario(link=[{"type": "fiber", "length_m": FEEDER_M}, behind_the_feeder], otdr=otdr)


def names_the_drop(method, reference, trace, branch):
    """Return whether exactly one branch end has changed, and this drop alone is blamed for it."""
    changes = method.examine(trace, reference).changes
    at_ends = [change for change in changes if change.kind == "branch-end"]
    if len(at_ends) != 1:
        return False
    suspects = at_ends[0].branches or ()
    return [suspect.branch for suspect in suspects] == [branch]


def finds_the_step(reference, trace):
    changes = compare(analyze(trace), reference).changes
    return any(abs(change.position_m - TAP_M) < NEAR_M and change.loses_more for change in changes)


def smallest_tap_db(ratio, averaging_s, end="apc"):
    """Return the smallest detectable tap, or None. It lies on the first drop, where all drops still return light."""
    healthy = pon(ratio, averaging_s, end)
    method = Method().with_scenario(healthy)
    references = []
    for seed in range(TRIALS):
        references.append(method.analyze(healthy.updated(fiber_seed=seed).shoot(seed).trace))

    branch = 1 if ratio > 1 else 0
    smallest_db = None
    for loss_db in reversed(TAPS_DB):
        tap = {"kind": "tap", "position_m": TAP_M, "loss_db": loss_db, "branch": branch}
        found = 0
        for seed, reference in enumerate(references):
            trace = healthy.updated(fiber_seed=seed, fault=[tap]).shoot(TRIALS + seed).trace
            if end == "reflector":
                found += names_the_drop(method, reference, trace, "1")
            else:
                found += finds_the_step(reference, trace)
        if found < NEEDED:
            break
        smallest_db = loss_db
    return smallest_db


def paper_pon(taps, pairs, seed=3):
    """Return how many 0.2 dB taps on a random drop are named, and how many healthy pairs show a change."""
    rng = np.random.default_rng(seed)
    healthy = fiberhil.simulate("paper-pon").scenario
    feeder, splitter = healthy.link
    method = Method().with_scenario(healthy)
    named = 0
    alarms = 0
    reference = method.analyze(healthy.shoot(seed).trace)
    for trial in range(max(taps, pairs)):
        if trial < taps:
            branch = 1 + int(rng.integers(splitter.ratio))
            position_m = feeder.length_m + splitter.drops_m[branch - 1] * rng.uniform(0.05, 0.95)
            tap = {"kind": "tap", "loss_db": 0.2, "branch": branch, "position_m": position_m}
            tapped = healthy.updated(fault=[tap]).shoot(int(rng.integers(2**31))).trace
            named += names_the_drop(method, reference, tapped, str(branch))
        examined = method.examine(healthy.shoot(int(rng.integers(2**31))).trace, reference)
        if examined.changes and trial < pairs:
            alarms += 1
        reference = examined.analysis  # each healthy shot is the reference of the next
    return named, alarms


def main():
    alarms = sum(false_alarms(HEALTHY_PAIRS, seed) for seed in (7, 21))
    print(f"{alarms} of {2 * HEALTHY_PAIRS:,} healthy pairs of random links show a change", flush=True)
    named, alarms = paper_pon(PAPER_TAPS, HEALTHY_PAIRS)
    print(f"paper-pon: {named} of {PAPER_TAPS} taps are named")
    print(f"paper-pon: {alarms} of {HEALTHY_PAIRS:,} healthy pairs show a change")
    for end, ratios in RATIOS.items():
        for averaging_s in AVERAGING_S:
            smallest_db = {f"1:{ratio}": smallest_tap_db(ratio, averaging_s, end) for ratio in ratios}
            print(end, f"{averaging_s} s:", smallest_db)


if __name__ == "__main__":
    main()
