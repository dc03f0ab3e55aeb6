"""What a diagnosis has to say of a trace: a code, a place, a value and a limit, worded only when shown."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.diagnosis.traces.change import Change

# A link fails, or cannot pass although no limit is broken, or the reader should just know.
Effect = Literal["fail", "doubt", "note"]
_MOST_DECIMALS = 6
_IMPOSSIBLE = ", which no fiber gives: the receiver is overloaded, or a setting is wrong"

_FAILURES = {
    "loss": "{subject} at {at:z.0f} m: loss {value:.2f} dB is over {limit:g}",
    "loss-without-reflection": (
        "{subject} at {at:z.0f} m: loss {value:.2f} dB is over {limit:g}, the limit without a reflection"
    ),
    "reflectance": "{subject} at {at:z.0f} m: reflectance {value:.1f} dB is over {limit:g}",
    "attenuation": "{at:z.0f} to {end:.0f} m: {value:.2f} dB/km is over {limit:g}",
    "total-loss": "total loss {value:.2f} dB is over {limit:g}",
    "too-short": "the light ends at {value:.0f} m, not at {limit:g}",
    "too-long": "the light ends at {value:.0f} m, not at {limit:g}",
    "only-leads": "the fiber is no longer than its leads: it is broken, or they are given wrongly",
    "break": "a break at {at:z.0f} m: the backscatter ends, but light reaches {end:.0f} m",
    "change": "{change.wording}",
    "planned-part-missing": "the scenario's {subject} at {at:z.0f} m is missing",
    "planned-loss": "{subject} at {at:z.0f} m: loss {value:.2f} dB, where the scenario gives {limit:.2f}",
    "one-way-loss": "{subject} at {at:z.0f} m: loss {value:.2f} dB one way is over {limit:g}",
    "bend": "a bend at {at:z.0f} m: loss {value:.2f} dB, away from every closure, is over {limit:g}",
    "broken": "a break at {at:z.0f} m: seen from {subject}, it is shorter than the other fibers",
    "crossed": "crossed with fiber {subject}: its light comes out there, or their files are swapped",
    "unplanned-end": "a branch seems to end at {at:z.0f} m, where the scenario has no end",
}
_DOUBTS = {
    "flat-trace": "Unfit to judge: the trace is flat, or has too few points",
    "levels-too-low": "Unfit to judge: its levels go below {limit:g} dB, which no instrument measures",
    "no-fiber": (
        "Unfit to judge: no fiber shows above the noise and beyond the dead zone: "
        "none is connected, or the pulse does not suit it"
    ),
    "runs-off": "The fiber runs off the trace at {at:z.0f} m, so its end is not seen; use a longer range",
    "fades": (
        "The fiber fades into the noise at {at:z.0f} m, so its end is not seen; use a longer pulse or more averaging"
    ),
    "no-receive-connector": (
        "No connector shows at {at:z.0f} m, where the receive lead should begin: "
        "the fiber may be broken before it, or the lead is given wrongly"
    ),
    "impossible-reflectance": "The reflectance at {at:z.0f} m reads {value:+.1f} dB" + _IMPOSSIBLE,
    "impossible-gain": "The level rises by {value:.1f} dB at {at:z.0f} m" + _IMPOSSIBLE,
    "impossible-slope": "The level rises along the fiber from {at:z.0f} to {end:.0f} m" + _IMPOSSIBLE,
    "impossible-total": "The total loss reads {value:.2f} dB" + _IMPOSSIBLE,
    "loss-unmeasured": (
        "The loss at {at:z.0f} m cannot be measured so near another event; use a shorter pulse, or a lead"
    ),
    "peak-clipped": (
        "The peak at {at:z.0f} m is clipped, so its reflectance may be over the limit; use a shorter pulse"
    ),
    "blind-start": "The receiver is blind for the first {value:.0f} m; use a shorter pulse, or a launch lead",
    "too-noisy": (
        "From {at:z.0f} m on, noise could hide a loss of {limit:g} dB; use a longer pulse or more averaging"
    ),
    "fiber-past-end": "More fiber shows past {at:z.0f} m, and could not be judged; use a shorter pulse",
    "wavelength-unknown": "{value:.2f} dB/km would fail at 1550 nm; give {give[wavelength_nm]}",
    "reference-without-end": (
        "The reference does not show the fiber's end, so it cannot exclude a break; give {give[expected_length_m]}"
    ),
    "closure-unmeasured": "The loss at {at:z.0f} m cannot be measured well enough from either end",
    "wrong-number": "Its far end is in {subject}, which has another number; that file is used",
    "other-fiber": "By its ripple, {subject} is not this fiber from the other end",
    "ends-disagree": (
        "Neither ripple nor closures show that the two ends are of one unbroken cable; check the folders, or give "
        "{give[expected_length_m]}"
    ),
    "weak-start": "Its backscatter starts {value:.1f} dB under the other fibers': a loss near that end",
    "same-shot": "{subject}",
    "missing-shot": "It has no shot from {subject}",
    "unusable-shot": "{subject}",
    "no-reference": "No reference matches this file by name or IDs, wavelength and direction",
    "no-trace": "No trace matches this reference by name or IDs, wavelength and direction",
}
_NOTES = {
    "irregular-file": "{subject}",
    "pulse-guessed": (
        "The file gives no pulse width. {value:.0f} ns is a guess, on which the reflectances depend; "
        "see {give[pulse_width_ns]}"
    ),
    "no-launch-connector": "No connector shows where the launch lead should end, so the lead is judged too",
    "declared-span": "The file declares that the span ends at {at:z.0f} m, so the {value:.0f} m after it are not judged",
    "only-reflections": "From {at:z.0f} m on, only reflections show; the backscatter is under the noise",
    "splitter-by-ends": (
        "The step at {at:z.0f} m is taken for a splitter, as the branch ends behind it account for its loss"
    ),
    "splitter-declared": (
        "The step at {at:z.0f} m is taken for a splitter, as the limits say splitters = true; "
        "only {give[scenario]} can check its loss"
    ),
    "maybe-splitter": (
        "If the step at {at:z.0f} m is part of a PON, give {give[scenario]}, or splitters = true in the limits"
    ),
    "length-unchecked": "With no expected length or reference, a break at {at:z.0f} m cannot be excluded",
    "front-dead-zone": (
        "The OTDR's own reflection hides the first {value:.0f} m, which only a launch lead would show"
    ),
    "end-dead-zone": "The loss at {at:z.0f} m lies too near the end to be measured; only a receive lead would show it",
    "multimode": "By its wavelength, the fiber is judged as multimode",
    "maybe-new-loss": (
        "The reference has no event at {at:z.0f} m, but {value:.2f} dB there may be noise; average longer to be sure"
    ),
    "coarser-pulse": "The two pulses differ, so the traces are compared at the longer one, of {value:g} ns",
    "reflectors-clipped": "Clipped peaks of branch ends cannot show a loss on their branch; use a shorter pulse",
    "too-short-to-compare": "No stretch of fiber is long enough to show a small change; use a shorter pulse",
    "odd-setting": "{subject}",
    "superseded": "{subject} is left out, since a later shot has its number",
    "missing-fibers": "No file has the number {subject}",
    "bend-at-closure": "At {at:z.0f} m the loss grows by {value:.2f} dB with wavelength: a bend in the closure",
    "other-id": "Its cable or fiber ID is not that of the reference",
    "two-way": "True losses are the means with {subject}, from the other end; other events are judged one way",
    "two-wavelengths": "Bends and splices are told apart with {subject}",
    "pair-unproven": "The ripple cannot tell whether {subject} is this fiber; its name and its events agree",
    "pair-other-fiber": "Not combined with {subject}: by its ripple, it is not this fiber from the other end",
    "pair-ambiguous": "Not combined with {subject}: more than one file could be the other direction",
    "pair-misaligned": "Not combined with {subject}: their events do not line up",
    "pair-ids-differ": "Not combined with {subject}: their IDs differ",
    "pair-names-differ": "Not combined with {subject}: they share an ID, but are named as two fibers",
    "pair-unknown": (
        "Not combined with the other files of its cable: no fiber ID or name shows which is of this fiber"
    ),
}
WORDING = _FAILURES | _DOUBTS | _NOTES


class _Arguments:
    def __getitem__(self, name: str) -> str:
        return argument(name)


class _Beside(NamedTuple):
    """A value that is shown with as many decimals as it takes not to read as its limit."""

    value: float
    limit: float

    def __format__(self, spec: str) -> str:
        if not spec.endswith("f"):
            return format(self.value, spec)
        start, least = spec[:-2], int(spec[-2])
        is_over = self.value > self.limit
        shown = (format(self.value, f"{start}{decimals}f") for decimals in range(least, _MOST_DECIMALS + 1))
        true = (text for text in shown if float(text) != self.limit and (float(text) > self.limit) == is_over)
        return next(true, format(self.value, spec))


class Finding(NamedTuple):
    """One thing that a trace shows.

    Attributes
    ----------
    code : a key of `WORDING`, such as "loss" or "too-short".
    position_m, end_m : where it lies, and where it ends if it is a stretch.
    value, limit : what was measured and what is allowed, in the unit of the code's quantity.
    subject : the kind of event, or the other file, that it is about.
    excess_db : how bad a failure is. It only ranks them.
    origin : in a cable, the file or the wavelength that shows it.
    """

    code: str
    position_m: float | None = None
    value: float | None = None
    limit: float | None = None
    subject: str = ""
    end_m: float | None = None
    excess_db: float = 0.0
    change: Change | None = None
    origin: str = ""

    @property
    def effect(self) -> Effect:
        if self.code in _FAILURES:
            return "fail"
        return "doubt" if self.code in _DOUBTS else "note"

    def __str__(self) -> str:
        fields = self._asdict()
        if self.value is not None and self.limit is not None:
            fields["value"] = _Beside(self.value, self.limit)
        text = WORDING[self.code].format(at=self.position_m, end=self.end_m, give=_Arguments(), **fields)
        return f"{text} ({self.origin})" if self.origin else text

    def to_dict(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("code", "position_m", "value", "limit", "effect")}
        return facts | {"message": str(self)}


def verdict_of(findings: Iterable[Finding]) -> str:
    effects = {finding.effect for finding in findings}
    if "fail" in effects:
        return "fail"
    return "unfit" if "doubt" in effects else "pass"
