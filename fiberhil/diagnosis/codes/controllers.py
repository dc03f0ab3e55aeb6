"""The finding codes of a gain controller in the loop."""

from fiberhil.diagnosis.codes.code import Code

CONTROLLER_CODES = {
    "oscillates": Code("fail", "controller", "The loop oscillates, and the oscillation does not die away"),
    "overshoot": Code(
        "fail", "controller", "The gain overshoots by {value:.2f} dB, and the limit is {limit:g} dB"
    ),
    "undershoot": Code(
        "fail", "controller", "The gain undershoots by {value:.2f} dB, and the limit is {limit:g} dB"
    ),
    "slow": Code("fail", "controller", "The gain takes over {limit:g} µs to settle"),
    "offset": Code(
        "fail",
        "controller",
        "The gain ends {value:.2f} dB from where it began, and the limit is {limit:g} dB",
    ),
    "gain-error": Code(
        "fail", "controller", "The gain ends {value:.2f} dB from its setting, and the limit is {limit:g} dB"
    ),
    "unsettled": Code(
        "doubt",
        "controller",
        "The gain has not settled by the end of the run; give a longer duration_ms to see whether it does",
    ),
    "not-at-rest": Code(
        "doubt",
        "controller",
        "The gain was still moving before the event; give a later at_us, so that it has time to settle",
    ),
    "no-survivor": Code(
        "doubt", "controller", "No channel is lit throughout the run, so there is no gain to follow"
    ),
    "cut-short": Code("doubt", "controller", "The run was cut short"),
}
