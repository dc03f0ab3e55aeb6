"""The finding codes of a single trace, and of a trace beside its reference, its scenario or another shot."""

from fiberhil.diagnosis.codes.code import Code

FILE_CODES = {
    "unreadable": Code(
        "doubt", "file", "{subject}", verdict="error", meaning="The file or folder cannot be read or used"
    ),
}

TRACE_CODES = {
    # A limit is broken.
    "loss": Code(
        "fail", "trace", "{subject} at {at:z.0f} m: loss {value:.2f} dB is over the limit of {limit:g} dB"
    ),
    "loss-without-reflection": Code(
        "fail",
        "trace",
        "{subject} at {at:z.0f} m: loss {value:.2f} dB is over the limit of {limit:g} dB for a joint without "
        "a reflection",
    ),
    "reflectance": Code(
        "fail",
        "trace",
        "{subject} at {at:z.0f} m: reflectance {value:.1f} dB is over the limit of {limit:g} dB",
    ),
    "attenuation": Code(
        "fail",
        "trace",
        "{at:z.0f} to {end:.0f} m: attenuation {value:.2f} dB/km is over the limit of {limit:g} dB/km",
    ),
    "total-loss": Code("fail", "trace", "total loss {value:.2f} dB is over the limit of {limit:g} dB"),
    "over-budget": Code("fail", "trace", "total loss {value:.2f} dB is over the budget of {limit:.2f} dB"),
    "mean-splice-loss": Code(
        "fail", "trace", "mean splice loss {value:.3f} dB is over the limit of {limit:g} dB"
    ),
    "low-return-loss": Code("fail", "trace", "return loss {value:.1f} dB is under the limit of {limit:g} dB"),
    # The fiber is broken, or has the wrong length.
    "too-short": Code(
        "fail", "trace", "the fiber is too short: the light ends at {value:.0f} m, not at {limit:.0f} m"
    ),
    "too-long": Code(
        "fail", "trace", "the fiber is too long: the light ends at {value:.0f} m, not at {limit:.0f} m"
    ),
    "only-leads": Code(
        "fail",
        "trace",
        "the fiber is no longer than its leads: it is broken, or the leads' lengths are wrong",
    ),
    "break": Code(
        "fail",
        "trace",
        "a break at {at:z.0f} m: the backscatter ends there, but reflections show as far as {end:.0f} m",
    ),
    # The trace cannot be judged at all.
    "flat-trace": Code("doubt", "trace", "Unfit to judge: the trace is flat, or has too few points"),
    "levels-too-low": Code(
        "doubt",
        "trace",
        "Unfit to judge: the trace's levels go below {limit:g} dB, which no instrument measures",
    ),
    "no-fiber": Code(
        "doubt",
        "trace",
        "Unfit to judge: no fiber shows above the noise and beyond the dead zone. Check that a fiber is "
        "connected, and that the pulse width suits its length",
    ),
    # Something could not be measured.
    "runs-off": Code(
        "doubt",
        "trace",
        "The fiber runs off the trace at {at:z.0f} m, so its end is not seen; use a longer range",
    ),
    "fades": Code(
        "doubt",
        "trace",
        "The fiber fades into the noise at {at:z.0f} m, so its end is not seen; use a longer pulse or more "
        "averaging",
    ),
    "fiber-past-end": Code(
        "doubt",
        "trace",
        "More fiber shows past the apparent end at {at:z.0f} m, and could not be judged; use a shorter pulse",
    ),
    "no-receive-connector": Code(
        "doubt",
        "trace",
        "No connector shows at {at:z.0f} m, where the receive lead should begin. The fiber may be broken "
        "before the lead, or the lead's length may be wrong",
    ),
    "blind-start": Code(
        "doubt",
        "trace",
        "The receiver is blind for the first {value:.0f} m; use a shorter pulse, or a launch lead",
    ),
    "too-noisy": Code(
        "doubt",
        "trace",
        "From {at:z.0f} m on, noise could hide a loss of {limit:g} dB; use a longer pulse or more averaging",
    ),
    "loss-unmeasured": Code(
        "doubt",
        "trace",
        "The loss at {at:z.0f} m cannot be measured, because another event lies too near; use a shorter "
        "pulse, or a lead",
    ),
    "total-unmeasured": Code(
        "doubt",
        "trace",
        "The {subject} has a limit, but could not be measured; that needs one shot which shows the whole fiber",
    ),
    "peak-clipped": Code(
        "doubt",
        "trace",
        "The peak at {at:z.0f} m is clipped, so its reflectance may be over the limit; use a shorter pulse",
    ),
    "return-loss-clipped": Code(
        "doubt",
        "trace",
        "A peak is clipped, so the return loss is less than the measured {value:.1f} dB and may be under the "
        "limit of {limit:g} dB; use a shorter pulse",
    ),
    # The verdict would depend on a guess.
    "wavelength-unknown": Code(
        "doubt",
        "trace",
        "The file states no wavelength, and its attenuation of {value:.2f} dB/km would fail at 1550 nm; give "
        "{give[wavelength_nm]}",
    ),
    "limits-need-wavelength": Code(
        "doubt",
        "trace",
        "The limits depend on the wavelength, and the file states none; give {give[wavelength_nm]}",
    ),
    "splitter-guessed": Code(
        "doubt",
        "trace",
        "The step at {at:z.0f} m looks like a splitter, but a few large faults would look the same. If the "
        "link is a PON, give {give[scenario]}, or set splitters = true in the limits. If it is not, set "
        "splitters = false",
    ),
    # A measurement cannot be right.
    "impossible-reflectance": Code(
        "doubt",
        "trace",
        "The reflectance at {at:z.0f} m reads {value:+.1f} dB, which is more than a perfect mirror's. The "
        "receiver may be overloaded, or a setting may be wrong",
    ),
    "impossible-gain": Code(
        "doubt",
        "trace",
        "The level rises by {value:.1f} dB at {at:z.0f} m, which no joint between fibers can cause. The "
        "receiver may be overloaded, or a setting may be wrong",
    ),
    "impossible-slope": Code(
        "doubt",
        "trace",
        "The level rises along the fiber from {at:z.0f} to {end:.0f} m, which is impossible. The receiver may "
        "be overloaded, or a setting may be wrong",
    ),
    "impossible-attenuation": Code(
        "doubt",
        "trace",
        "From {at:z.0f} to {end:.0f} m the level falls by {value:.2f} dB/km, which is less than any fiber "
        "loses. That stretch may be the receiver's tail or an echo",
    ),
    "impossible-total": Code(
        "doubt",
        "trace",
        "The total loss reads {value:.2f} dB, which is impossible. The receiver may be overloaded, or a "
        "setting may be wrong",
    ),
    "not-followed": Code(
        "doubt",
        "trace",
        "At {at:z.0f} m the samples lie {value:.2f} dB off the fitted line. An event or an effect of the "
        "instrument may have been missed; look at the trace there",
    ),
    # What was not checked.
    "length-unchecked": Code(
        "note",
        "trace",
        "With no expected length or reference, a break at {at:z.0f} m cannot be excluded",
        is_unchecked=True,
    ),
    "front-dead-zone": Code(
        "note",
        "trace",
        "The OTDR's own reflection hides the first {value:.0f} m; use a launch lead to measure them",
        is_unchecked=True,
    ),
    "end-dead-zone": Code(
        "note",
        "trace",
        "The loss at {at:z.0f} m lies too near the end to be measured; use a lead at that end to measure it",
        is_unchecked=True,
    ),
    "declared-span": Code(
        "note",
        "trace",
        "The file declares that the span ends at {at:z.0f} m, so the {value:.0f} m after it are not judged",
        is_unchecked=True,
    ),
    "only-reflections": Code(
        "note",
        "trace",
        "From {at:z.0f} m on, only reflections show, because the backscatter is under the noise",
        is_unchecked=True,
    ),
    "splitter-declared": Code(
        "note",
        "trace",
        "The step at {at:z.0f} m is taken for a splitter, because the limits say splitters = true. To check "
        "its loss, give {give[scenario]}",
        is_unchecked=True,
    ),
    # How the trace was read.
    "splitter-by-ends": Code(
        "note",
        "trace",
        "The step at {at:z.0f} m is taken for a splitter, because the branch ends behind it account for its "
        "loss",
    ),
    "maybe-splitter": Code(
        "note",
        "trace",
        "If the step at {at:z.0f} m is part of a PON, give {give[scenario]}, or set splitters = true in the "
        "limits",
    ),
    "no-launch-connector": Code(
        "note",
        "trace",
        "No connector shows where the launch lead should end, so the lead is judged as part of the link",
    ),
    "pulse-guessed": Code(
        "note",
        "trace",
        "The file gives no pulse width, so {value:.0f} ns is a guess. The reflectances depend on it; give "
        "{give[pulse_width_ns]}",
    ),
    "multimode": Code("note", "trace", "The fiber is judged as multimode, because of the trace's wavelength"),
    "irregular-file": Code(
        "note", "trace", "{subject}", meaning="The file departs from its format, but could still be read"
    ),
}

REFERENCE_CODES = {
    "change": Code(
        "fail", "reference", "{change}", meaning="A new loss, reflection or cut since the reference"
    ),
    "reference-without-end": Code(
        "doubt",
        "reference",
        "The reference does not show the fiber's end, so it cannot exclude a break; give "
        "{give[expected_length_m]}",
    ),
    "no-reference": Code(
        "doubt",
        "reference",
        "No reference matches this file. A reference needs the same name or IDs, the same wavelength and the "
        "same direction",
    ),
    "no-trace": Code(
        "doubt",
        "reference",
        "No trace matches this reference. A trace needs the same name or IDs, the same wavelength and the "
        "same direction",
        verdict="missing",
    ),
    "maybe-drift": Code(
        "note",
        "reference",
        "The step of {value:.3f} dB at {at:z.0f} m is not counted, because the instrument may drift by "
        "{limit:.3f} dB. To measure its real drift, give several shots as {give[reference]}",
        is_unchecked=True,
    ),
    "reflectors-clipped": Code(
        "note",
        "reference",
        "The peaks of some branch ends are clipped, so they cannot show a loss on their branches; use a "
        "shorter pulse",
        is_unchecked=True,
    ),
    "too-short-to-compare": Code(
        "note",
        "reference",
        "No stretch of fiber is long enough to show a small change; use a shorter pulse",
        is_unchecked=True,
    ),
    "maybe-new-loss": Code(
        "note",
        "reference",
        "The trace shows a loss of {value:.2f} dB at {at:z.0f} m and the reference does not, but it may be "
        "noise; average longer to be sure",
    ),
    "coarser-pulse": Code(
        "note",
        "reference",
        "The trace and its reference have different pulse widths, so they are compared at the longer one, "
        "{value:g} ns",
    ),
    "other-id": Code(
        "note", "reference", "The trace and its reference have different cable IDs or fiber IDs"
    ),
}

PLAN_CODES = {
    "planned-part-missing": Code("fail", "plan", "the scenario's {subject} at {at:z.0f} m is missing"),
    "planned-loss": Code(
        "fail",
        "plan",
        "{subject} at {at:z.0f} m: loss {value:.2f} dB, where the scenario gives {limit:.2f} dB",
    ),
    "unplanned-end": Code(
        "fail", "plan", "a branch seems to end at {at:z.0f} m, where the scenario has no end"
    ),
}

PAIR_CODES = {
    "copy-of-another": Code(
        "doubt", "pair", "This file is a copy of {subject}, and has that fiber's ID; shoot this fiber again"
    ),
    "directions-disagree": Code(
        "doubt",
        "pair",
        "The loss at {at:z.0f} m reads {value:.2f} dB from {subject}, and {limit:.2f} dB from the opposite "
        "end. A mismatch between fibers cannot explain that difference; clean the connectors, and repeat the "
        "shot",
    ),
    "two-way": Code(
        "note",
        "pair",
        "The true losses are averaged with {subject}, from the other end. An event that only one direction "
        "can measure is judged by that direction",
    ),
    "passes-two-way": Code(
        "note",
        "pair",
        "The loss at {at:z.0f} m reads {value:.2f} dB from {subject}, which is over the limit of "
        "{limit:g} dB, but the mean of both directions is within the limit",
    ),
    "two-wavelengths": Code(
        "note", "pair", "Bends and splices are told apart with {subject}, which has another wavelength"
    ),
    "pair-unproven": Code(
        "note",
        "pair",
        "The backscatter ripple cannot tell whether {subject} shows this fiber. It is paired because its name "
        "and its events agree",
    ),
    "pair-other-fiber": Code(
        "note",
        "pair",
        "Not combined with {subject}: its backscatter ripple shows that it is not this fiber from the other "
        "end",
    ),
    "pair-ambiguous": Code(
        "note", "pair", "Not combined with {subject}: more than one file could be the other direction"
    ),
    "pair-misaligned": Code(
        "note", "pair", "Not combined with {subject}: the events of the two traces do not line up"
    ),
    "pair-ids-differ": Code("note", "pair", "Not combined with {subject}: their IDs differ"),
    "pair-names-differ": Code(
        "note", "pair", "Not combined with {subject}: the files share an ID, but are named as two fibers"
    ),
    "pair-unknown": Code(
        "note",
        "pair",
        "Not combined with the other files of its cable: no fiber ID or name says which of them show this "
        "fiber",
    ),
}
