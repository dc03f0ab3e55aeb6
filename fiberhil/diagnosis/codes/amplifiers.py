"""The finding codes of an amplifier, and of a line of amplifiers."""

from fiberhil.core.faults import AMPLIFIER_FAULTS, WEARING
from fiberhil.diagnosis.codes.code import Code


def _worn_part_codes() -> dict[str, Code]:
    """Each part that can wear is a code too, such as "pump1"."""
    codes = {}
    for part in WEARING:
        meaning = AMPLIFIER_FAULTS[part].description
        codes[part] = Code("fail", "amplifier", "with probability {value:.2f}", meaning=meaning)
    return codes


AMPLIFIER_CODES = {
    # The amplifier fails.
    "no-output": Code("fail", "amplifier", "no output, although light comes in"),
    "target-missed": Code("fail", "amplifier", "the output is {value:+.2f} dB from its target"),
    "output-fell": Code(
        "fail",
        "amplifier",
        "the output has fallen by {value:.1f} dB during the log, and the input does not explain that",
    ),
    "low-gain": Code("fail", "amplifier", "the gain is {value:.1f} dB, under the limit of {limit:g} dB"),
    "mid-stage": Code(
        "fail", "amplifier", "the VOA's loss differs by {value:+.2f} dB from that in the reference"
    ),
    "pump-limit": Code("fail", "amplifier", "a pump is near its current limit"),
    "pump-stopped": Code("fail", "amplifier", "{subject} no longer draws any current"),
    "temperature": Code(
        "fail",
        "amplifier",
        "{subject} is {value:.1f} °C, which is outside its limits or far from its usual value",
        meaning="A pump chip, the case or the coil is outside its temperature limits, or a cooled chip has moved "
        "away from its usual temperature",
    ),
    "supply": Code("fail", "amplifier", "the supply is {value:.2f} V, which is outside its limits"),
    "return-loss": Code(
        "fail",
        "amplifier",
        "the return loss is {value:.1f} dB, under the limit of {limit:g} dB: something after the output "
        "reflects",
    ),
    "gain-alarm": Code("fail", "amplifier", "the amplifier raises its gain alarm"),
    "alarm": Code("fail", "amplifier", "the amplifier raises an alarm of its own"),
    "intermittent": Code(
        "fail",
        "amplifier",
        "{subject} is intermittent; occurrences in this log: {value:.0f}",
        meaning="A fault comes and goes, or showed earlier in the log",
    ),
    **_worn_part_codes(),
    "other-class": Code("fail", "amplifier", "the model names {subject}, with probability {value:.2f}"),
    # The amplifier cannot pass.
    "missing-unit": Code(
        "doubt",
        "amplifier",
        "{subject} names this amplifier, but there are no readings of it",
        verdict="missing",
        is_unchecked=True,
        meaning="The reference or the line names this amplifier, but the table has no readings of it",
    ),
    "unreadable-unit": Code(
        "doubt",
        "amplifier",
        "{subject}",
        verdict="error",
        is_unchecked=True,
        meaning="The table names this amplifier, but its rows cannot be used",
    ),
    "unpaired-file": Code(
        "doubt",
        "amplifier",
        "no reference in {subject} matches the name of this file, or any amplifier in it",
    ),
    "switched-off": Code("doubt", "amplifier", "it is switched off"),
    "silent": Code("doubt", "amplifier", "it has stopped reporting"),
    "frozen": Code(
        "doubt",
        "amplifier",
        "{subject}: the readings repeat exactly, so they are stale",
        meaning="Its readings repeat exactly, so they are stale",
    ),
    "impossible-reading": Code(
        "doubt",
        "amplifier",
        "{subject} is {value:g}, which is impossible for an amplifier",
        meaning="A reading is impossible for an amplifier",
    ),
    "too-few-readings": Code(
        "doubt", "amplifier", "It lacks pd1_dbm or pd4_dbm, so its output is not checked", is_unchecked=True
    ),
    "unconfirmed": Code(
        "doubt", "amplifier", "only the newest poll shows {subject}; another poll is needed to confirm it"
    ),
    "output-rose": Code(
        "doubt",
        "amplifier",
        "the output was {value:.1f} dB lower than later in the log. Either it was faulty then, or its setting has been "
        "raised since; give gain_set_db or output_set_dbm, or diagnose only the later polls",
        meaning="The log begins with a weak output, and no setting explains its rise",
    ),
    "odd-first-poll": Code(
        "doubt",
        "amplifier",
        "the output was {value:.1f} dB higher at the first poll than ever since. Either that reading is wrong, or the "
        "amplifier has weakened; give gain_set_db, output_set_dbm or {give[reference]}",
        meaning="Only the first poll has the full output, so that reading is wrong or the amplifier has weakened",
    ),
    "guessed-mode": Code(
        "doubt",
        "amplifier",
        "the gain is {value:+.1f} dB from its setting. That is normal in constant-power mode, but a worn-out "
        "pump reads the same. Add a column mode. If the unit is at its output limit, give rated_output_dbm in "
        "{give[limits]}",
    ),
    "outside-reference": Code("doubt", "amplifier", "the reference does not cover this setting or input"),
    "unknown": Code(
        "doubt", "amplifier", "the readings have changed in a way that no fault or pair of faults explains"
    ),
    "uncertain": Code(
        "doubt", "amplifier", "the model is unsure: its likeliest class has a probability of only {value:.2f}"
    ),
    "check-failed": Code("doubt", "amplifier", "a check could not be made: {subject}", is_unchecked=True),
    # What was not checked.
    "gross-faults-only": Code(
        "note",
        "amplifier",
        "Only a gross fault shows without a healthy reference; give {give[reference]}",
        is_unchecked=True,
    ),
    "older-than-the-log": Code(
        "note",
        "amplifier",
        "No fault is growing. To detect a fault that began before this log, give {give[reference]}",
        is_unchecked=True,
    ),
    "no-current": Code(
        "note",
        "amplifier",
        "These readings cannot show a worn pump, a drifting detector or a loss inside the amplifier. That "
        "needs the pump currents, both here and in the reference",
        is_unchecked=True,
    ),
    "not-at-work": Code(
        "note",
        "amplifier",
        "The amplifier was not amplifying at any poll, so nothing inside it is checked",
        is_unchecked=True,
    ),
    "hidden-faults": Code(
        "note", "amplifier", "These readings cannot show {value:g} dB of {subject}", is_unchecked=True
    ),
    "other-load": Code(
        "note",
        "amplifier",
        "The lit channels seem to have changed, which can hide a fault of {subject}. To detect one, give a "
        "reference at this channel load, or use the probe",
        is_unchecked=True,
    ),
    "reshaped-spectrum": Code(
        "note",
        "amplifier",
        "The fault upstream may have reshaped the spectrum, which can hide a fault of {subject}. To detect "
        "one, give a reference at this channel load, or use the probe",
        is_unchecked=True,
    ),
    "far-from-reference": Code(
        "note",
        "amplifier",
        "The reference does not cover this setting or input, so no fault is named; record a reference nearer "
        "to this operating point",
        is_unchecked=True,
    ),
    "beyond-reference": Code(
        "note",
        "amplifier",
        "The reference does not cover this setting or input, so the output is compared only with its own "
        "target",
        is_unchecked=True,
    ),
    "reference-unused": Code(
        "note",
        "amplifier",
        "It is judged without a reference, since {subject}",
        is_unchecked=True,
        meaning="It is judged without a reference, since the reference has no usable readings of it",
    ),
    "model-without-reference": Code(
        "note",
        "amplifier",
        "This model was trained with a healthy reference, and {subject}, so it sees only what changes in a "
        "window",
        is_unchecked=True,
        meaning="The model was trained with a healthy reference and has none here, so it sees only what changes in a "
        "window",
    ),
    "no-target": Code(
        "note",
        "amplifier",
        "No column gives a gain or power target, so an output that was low throughout the log would go "
        "unnoticed",
        is_unchecked=True,
    ),
    "not-reported": Code(
        "note",
        "amplifier",
        "It does not report its {subject}",
        is_unchecked=True,
        meaning="It does not report its temperatures, supply, return loss or alarms",
    ),
    "reading-stopped": Code(
        "note", "amplifier", "{subject} is not given at the newest polls", is_unchecked=True
    ),
    "no-pump-limit": Code(
        "note",
        "amplifier",
        "No current limit is known for its pumps; give pump_limit_ma in {give[limits]}",
        is_unchecked=True,
    ),
    "at-output-limit": Code(
        "note",
        "amplifier",
        "The gain is under its setting because the output is at its rated limit, {value:.1f} dBm",
        is_unchecked=True,
    ),
    # Why something did not count against the amplifier, and what else may explain it.
    "idle-setting": Code(
        "note", "amplifier", "It is {value:+.1f} dB from its gain setting, which it does not use in this mode"
    ),
    "output-voa": Code("note", "amplifier", "The {value:.1f} dB of its output attenuator are allowed for"),
    "other-setting": Code(
        "note",
        "amplifier",
        "Its setting differs by {value:+.1f} dB from that in the reference, which is allowed for",
    ),
    "setting-lowered": Code(
        "note", "amplifier", "Its output has fallen by {value:.1f} dB because its settings were lowered"
    ),
    "suspected": Code(
        "note",
        "amplifier",
        "{subject} is suspected, with probability {value:.2f}, but is too slight or too uncertain to count",
    ),
    "not-cleared": Code(
        "note",
        "amplifier",
        "{subject} showed earlier in the log. It still counts, because such a fault does not heal",
    ),
    "read-alike": Code(
        "note", "amplifier", "{subject}", meaning="These readings cannot tell the named faults apart"
    ),
    "like-another-load": Code(
        "note",
        "amplifier",
        "A healthy unit with other channels lit would read much the same; use the probe to tell them apart",
    ),
    "like-a-weaker-input": Code(
        "note", "amplifier", "A weaker input reads the same; use the probe to tell them apart"
    ),
    "outside-twin": Code(
        "note", "amplifier", "{subject}", meaning="The twin is used outside the range that it was fitted on"
    ),
}

LINE_CODES = {
    "low-input": Code("fail", "line", "the input is low, at {value:.1f} dBm"),
    "span-loss": Code("fail", "line", "the span before it loses {value:.1f} dB more than it did"),
    "span-unplaced": Code(
        "doubt",
        "line",
        "its input is {value:.1f} dB lower than it was, so a span may lose more; give {give[line]}, with the "
        "amplifiers in the order that the light passes them",
    ),
    "span-gain": Code(
        "note",
        "line",
        "the span before it loses {value:.1f} dB less than it did: the span was repaired, or the previous "
        "amplifier's output detector reads low",
    ),
    "line-order": Code(
        "note",
        "line",
        "The readings contradict the order of {give[line]}, so no span is named{subject}",
        is_unchecked=True,
        meaning="The readings contradict the order of the line, so no span is named",
    ),
    "span-unmeasured": Code(
        "note", "line", "The span before it cannot be measured at the newest polls", is_unchecked=True
    ),
    "span-without-reference": Code(
        "note",
        "line",
        "To detect a loss in the span before it that began before this log, give a reference",
        is_unchecked=True,
    ),
}
