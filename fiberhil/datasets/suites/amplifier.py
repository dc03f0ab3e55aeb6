"""The amplifier suite. Any change to its rows needs a new version; see docs/reference/suites.md."""

from typing import Any

from fiberhil.datasets.suites.definition import TRAIN, Part, SuiteDefinition, SuiteSet

# These are written out, so that a fault that is added to the package does not change the suite.
_CLASSES = [
    "normal", "pump1", "pump2", "pd1", "pd2", "pd3", "pd4", "voa", "passive1", "passive2", "passive3", "passive4",
]  # fmt: skip

# All designs are assumed. Their coils are the default design's, scaled to each one's gain.
_LOW_GAIN: dict[str, Any] = {
    "gain_min_db": 15,
    "gain_max_db": 25,
    "input_min_dbm": -22,
    "input_max_dbm": 3,
    "stage1_gain_db": 16,
    "coil1_length_m": 9.5,
    "coil2_length_m": 11.4,
}
_TRAINING_DESIGNS = {
    "in-line": {},
    "in-line-1480": {"pump2": {"wavelength_nm": 1480, "direction": "backward"}},
    "booster": _LOW_GAIN,
    "one-loop-preamplifier": {
        "layout": "one-loop",
        "pump1_share": [0.3, 0.7],
        "gain_min_db": 21,
        "gain_max_db": 34,
        "stage1_gain_db": 16,
        "coil1_length_m": 12,
        "coil2_length_m": 16,
    },
}
# Two designs are held out. The first lies among the training designs, which have its control and its gains, but
# never together. The second lies outside them, in another band and with another fiber.
_UNSEEN_DESIGNS = {
    "one-loop-booster": _LOW_GAIN | {"layout": "one-loop"},
    "l-band": {
        "band": "L",
        "channels": {"count": 9, "first_thz": 186.9, "last_thz": 190.9},
        "gain_min_db": 17,
        "gain_max_db": 27,
        "input_min_dbm": -30,
        "los_threshold_dbm": -33,
        "output_limit_dbm": 20,
        "stage1_gain_db": 16,
        "coil1_length_m": 18,
        "coil2_length_m": 26,
        "fiber": {
            "spectrum": "wideband",
            "peak_absorption_db_per_m": 19.5,
            "pump_absorption_db_per_m": 12.9,
            "saturation_per_m_s": 2.19e16,
        },
        "pump2": {"wavelength_nm": 1480},
    },
}

_UNKNOWN_FAULTS = {
    # No known class changes a cooler's current for the same heat.
    "cooler1": {"severity_db": [3.0, 6.0]},
    # The attenuator's drive rises alone. The known faults of the middle stage make it fall, or move a pump too.
    "voa-loses-less": {"wears": {"voa": -1}},
    # Pump 2 gives less for the same readings. Every known fault of the output makes it give more.
    "pd4-reads-high": {"wears": {"pd4": -1}},
    # A loss before the output detector and a detector that reads low give the same readings, and so does their mix.
    "dirty-output-tap": {"wears": {"pd4": 0.5, "passive4": 0.5}},
}
_IS_DISTINGUISHABLE = {
    "cooler1": True,
    "voa-loses-less": True,
    "pd4-reads-high": True,
    "dirty-output-tap": False,
}
# Both halves of that set have faults that are large enough to show.
_CLEAR_FAULTS: dict[str, Any] = {"severity_db": [1.0, 3.0]}
_UNKNOWN_KEYS = {"classes": ["normal", *_UNKNOWN_FAULTS], "healthy_share": 0, "faults": _UNKNOWN_FAULTS}

_TEST_WINDOWS = 1536  # 128 units, which the designs share evenly

EDFA = SuiteDefinition(
    name="edfa-v1",
    description="Amplifier telemetry in 12 classes, of four designs, each window with a healthy reference",
    seed=71_004_000,
    recipe={"recipe": "edfa-itst", "classes": _CLASSES, "designs": _TRAINING_DESIGNS, "vary_design": True},
    sets={
        TRAIN: SuiteSet("Training and validation", (Part(6048),)),
        "same": SuiteSet("New units, under the conditions of training", (Part(_TEST_WINDOWS),)),
        "unseen-design": SuiteSet(
            "Two designs that training never met",
            (Part(_TEST_WINDOWS, {"designs": _UNSEEN_DESIGNS, "vary_design": False}),),
        ),
        "changed-load": SuiteSet(
            "Channels have been added or dropped since the reference",
            (
                Part(
                    _TEST_WINDOWS,
                    {"load_change_share": 1},
                    is_usable=lambda batch: batch["meta/load_changed"],
                ),
            ),
        ),
        "two-faults": SuiteSet(
            "Two faults in each window; either is a right answer",
            (Part(_TEST_WINDOWS, {"second_fault": True, "healthy_share": 0}),),
        ),
        "unknown-fault": SuiteSet(
            "Half of the windows show a fault of no known class",
            (
                Part(_TEST_WINDOWS // 2, _CLEAR_FAULTS),
                Part(_TEST_WINDOWS // 2, _CLEAR_FAULTS | _UNKNOWN_KEYS, _IS_DISTINGUISHABLE),
            ),
        ),
    },
)
