"""The three OTDR suites. Any change to their rows needs a new version; see docs/reference/suites.md."""

from typing import Any

import numpy as np

from fiberhil.core.faults import EVENT_KINDS, FIBER_CLASSES
from fiberhil.core.units import Array
from fiberhil.datasets.batches import EVENT_SAMPLE
from fiberhil.datasets.contents import Batch
from fiberhil.datasets.suites.definition import TRAIN, Part, SuiteDefinition, SuiteSet

# These are written out, so that a fault that is added to the package changes no suite.
_CLASSES = ["normal", "tap", "bad-splice", "bend", "dirty-connector", "cut", "pc-connector", "reflector"]
_OTHER_EVENTS = ["splice", "connector", "attenuator", "splitter", "branch-end", "end", "ghost"]

# Two instruments are held out, both fitted to real traces. The response of "compact" lies among those of the
# training instruments. That of "long-haul" lies outside them, with strongly correlated noise and by far the largest offset.
_UNSEEN_PROFILES = ["compact", "long-haul"]
_TRACE_PROFILES = ["pon", "monitor", "handheld", "short-pulse", "smoothing"]
# "smoothing" makes an event wider than a whole window, so the papers' instrument takes its place.
_WINDOW_PROFILES = ["pon", "monitor", "handheld", "short-pulse", "paper"]
# These rise within one pulse of 10 ns, so their windows show a fault's shape.
_SHARP_PROFILES = ["pon", "monitor", "short-pulse", "paper"]
_LARGE_RATIOS = [32, 64, 128]

# A crushed cable makes a step with no reflection, as a bend does. At one wavelength nothing tells them apart.
_CRUSH = {"loss_db": [1.0, 5.0]}
# A length of another type of fiber scatters more, so the trace rises there. No known class makes it rise and stay.
_WRONG_FIBER = {"backscatter_change_db": [4.0, 7.0], "length_m": [300.0, 1000.0]}

_TEST_WINDOWS = 4000
_TEST_TRACES = 400
# With its edge no later than this, a window shows more than two pulses of a fault.
_LATEST_CLEAR_EDGE_SAMPLE = 8
# At this spacing, the shortest of the traces' unknown faults covers 20 samples.
_COARSEST_SPACING_M = 15.0


def _has_an_early_edge(batch: Batch) -> Array:
    return batch["meta/edge_sample"] <= _LATEST_CLEAR_EDGE_SAMPLE


def _window_sets(training_windows: int) -> dict[str, SuiteSet]:
    # Both halves of the last set are taken where a window can show a fault's shape, and so differ in nothing else.
    clear_view: dict[str, Any] = {
        "profile": _SHARP_PROFILES,
        "vary_instruments": False,
        "place": "trunk",
        "snr_db": [15, 30],
    }
    # A spread loss is not among these. Within three pulses, it looks like a step through a slower instrument.
    unknown_kinds = {"wrong-fiber": True, "low-scatter-insert": True, "crush": False}
    unknown_faults = {
        "classes": ["normal", *unknown_kinds],
        "healthy_share": 0,
        "faults": {
            # A short piece of fiber that hardly scatters. No known class makes the trace dip and come back.
            "low-scatter-insert": {"backscatter_change_db": [-15.0, -10.0], "length_m": [0.3, 0.6]},
            "wrong-fiber": _WRONG_FIBER,
            "crush": _CRUSH,
        },
    }
    unseen = {"profile": _UNSEEN_PROFILES, "vary_instruments": False}
    return {
        TRAIN: SuiteSet("Training and validation", (Part(training_windows),)),
        "same": SuiteSet("New links, under the conditions of training", (Part(_TEST_WINDOWS),)),
        "unseen-instrument": SuiteSet(
            "Two instruments that training never met", (Part(_TEST_WINDOWS, unseen),)
        ),
        "behind-splitter": SuiteSet(
            "Every window lies behind a splitter of 1:32 to 1:128",
            (Part(_TEST_WINDOWS, {"place": "behind-splitter"}),),
        ),
        "two-faults": SuiteSet(
            "Two faults in each window; either is a right answer",
            (Part(_TEST_WINDOWS, {"second_fault": True, "healthy_share": 0}),),
        ),
        "unknown-fault": SuiteSet(
            "Half of the windows show a fault of no known class",
            (
                Part(_TEST_WINDOWS // 2, clear_view, is_usable=_has_an_early_edge),
                Part(_TEST_WINDOWS // 2, clear_view | unknown_faults, unknown_kinds, _has_an_early_edge),
            ),
        ),
    }


_WINDOW_KEYS = {"profile": _WINDOW_PROFILES, "vary_instruments": True, "split_ratio": _LARGE_RATIOS}

OTDR_WINDOWS = SuiteDefinition(
    name="otdr-windows-v1",
    description="Windows of 30 samples on PONs, in 8 classes, through many instruments",
    seed=71_001_000,
    recipe={"recipe": "otdr-windows", "classes": _CLASSES, **_WINDOW_KEYS},
    sets=_window_sets(48_000),
)

PON_ATTACKS = SuiteDefinition(
    name="pon-attacks-v1",
    description="The same windows in 5 classes: four attacks, and 21 % normal as in the two-stage paper",
    seed=71_002_000,
    recipe={"recipe": "pon-attacks", "healthy_share": 0.21, **_WINDOW_KEYS},
    sets=_window_sets(24_000),
)


def _shows_its_fault(batch: Batch) -> Array:
    """Return which traces are sampled finely enough, and are either healthy or have their fault visible."""
    kinds = batch["events/kind"]
    is_fault = (kinds < len(FIBER_CLASSES)) | (kinds >= len(EVENT_KINDS))
    traces_with_hidden_fault = batch[EVENT_SAMPLE][is_fault & ~batch["events/visible"]]
    is_shown = ~np.isin(np.arange(len(batch["y"])), traces_with_hidden_fault)
    return is_shown & (batch["meta/spacing_m"] <= _COARSEST_SPACING_M)


def _trace_sets() -> dict[str, SuiteSet]:
    one_fault: dict[str, Any] = {"fault_count": [1, 1], "no_fiber_share": 0}
    behind_splitter = one_fault | {
        "healthy_share": 0.25,  # as in training
        "place": "behind-splitter",
        "pon_share": 1,
        "split_ratios": _LARGE_RATIOS,
        "length_m": [3000, 30_000],
    }
    # Both halves of the last set are plain links with short pulses, on which a length of fiber can be seen.
    clear_view = one_fault | {"pon_share": 0, "length_m": [5000, 20_000], "pulse_widths_ns": [30, 50, 100]}
    unknown_kinds = {"spread-loss": True, "wrong-fiber": True, "crush": False}
    unknown_faults = {
        "classes": ["normal", *unknown_kinds],
        "faults": {
            # It goes on for 30 pulses or more, and every known step is over within a few.
            "spread-loss": {"loss_db": [1.0, 4.0], "length_m": [300.0, 1000.0]},
            "wrong-fiber": _WRONG_FIBER,
            "crush": _CRUSH,
        },
    }
    unseen = {"profiles": _UNSEEN_PROFILES, "vary_instruments": False}
    return {
        TRAIN: SuiteSet("Training and validation", (Part(3000),)),
        "same": SuiteSet("New links, under the conditions of training", (Part(_TEST_TRACES),)),
        "unseen-instrument": SuiteSet(
            "Two instruments that training never met", (Part(_TEST_TRACES, unseen),)
        ),
        "behind-splitter": SuiteSet(
            "Every fault lies behind a splitter of 1:32 to 1:128", (Part(_TEST_TRACES, behind_splitter),)
        ),
        "two-faults": SuiteSet(
            "Two faults, 2 to 10 pulses apart; either is a right answer",
            (Part(_TEST_TRACES, one_fault | {"second_fault": True}),),
        ),
        "unknown-fault": SuiteSet(
            "Half of the traces show a fault of no known class",
            (
                Part(_TEST_TRACES // 2, clear_view | {"healthy_share": 0.125}, is_usable=_shows_its_fault),
                Part(_TEST_TRACES // 2, clear_view | unknown_faults, unknown_kinds, _shows_its_fault),
            ),
        ),
    }


OTDR_TRACES = SuiteDefinition(
    name="otdr-traces-v1",
    description="Whole traces of 4,096 points, of random links and instruments, with every event labelled",
    seed=71_003_000,
    recipe={"recipe": "otdr-traces", "classes": _CLASSES, "points": 4096, "profiles": _TRACE_PROFILES},
    sets=_trace_sets(),
    event_kinds=(*_CLASSES, *_OTHER_EVENTS, "crush", "spread-loss", "wrong-fiber"),
)
