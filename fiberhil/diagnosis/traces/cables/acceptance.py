"""From a cable's shots to one result for each fiber."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.diagnosis.traces.cables import judging, layout, losses, matching
from fiberhil.diagnosis.traces.cables.layout import Layout, Span
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.cables.shots import ENDS, Shot, numbered, series_of
from fiberhil.diagnosis.traces.findings import Finding, verdict_of
from fiberhil.diagnosis.traces.limits import Limits
from fiberhil.diagnosis.traces.sameness import from_both_ends

_RIBBON = 12  # fibers
_USUAL_NM = 1550  # a fiber's headline figures are at the wavelength nearest to this
_TRIED_PAIRS = 5  # to tell which way a series of files faces
_SETTINGS: dict[str, Callable[[Shot], float | None]] = {
    "pulse_width_ns": lambda shot: shot.trace.pulse_width_ns,
    "group_index": lambda shot: round(shot.set_index, 4),
    "backscatter_db": lambda shot: shot.trace.backscatter_db,
    "spacing_m": lambda shot: float(f"{shot.trace.spacing_m:.2g}"),
}
Series = tuple[int, int]  # a wavelength and an end


@dataclass(frozen=True)
class Fiber:
    """One fiber's result. `measurements` has one for each wavelength, in rising order."""

    number: int
    files: tuple[Path, ...]
    measurements: tuple[Measurement, ...]
    findings: tuple[Finding, ...]

    @property
    def verdict(self) -> str:
        return verdict_of(self.findings)

    @property
    def ribbon(self) -> int:
        return (self.number - 1) // _RIBBON + 1

    @property
    def main(self) -> Measurement:
        return min(self.measurements, key=lambda one: (not one.spans, abs(one.wavelength_nm - _USUAL_NM)))


class Accepted(NamedTuple):
    layout: Layout
    fibers: tuple[Fiber, ...]
    shots: tuple[Shot, ...]


def with_ends(shots: Sequence[Shot]) -> list[Shot]:
    """Tell the two ends apart within one folder: by words such as ab and ba, or else by the ripple."""
    series = defaultdict(list)
    for shot in shots:
        series[series_of(shot)].append(shot)
    keys = sorted(series, key=lambda key: (-key[1], -len(series[key]) // max(len(shots) // 8, 1), key))
    result = list(first := series[keys[0]])
    for key in keys[1:]:
        faces = key[1] < keys[0][1] if key[1] and keys[0][1] else _face(first, series[key])
        result += [replace(shot, end=int(faces)) for shot in series[key]]
    return result


def _face(ours: Sequence[Shot], theirs: Sequence[Shot]) -> bool:
    """Two series of the same fibers at one wavelength are its two ends, unless their events run the same way."""
    wavelength_nm = theirs[0].wavelength_nm
    usable = [
        [shot for shot in shots if shot.wavelength_nm == wavelength_nm and shot.analysis.events]
        for shots in (ours, theirs)
    ]
    if not all(usable):
        return False
    first, second = ({shot.number: shot.analysis for shot in numbered(shots)} for shots in usable)
    common = sorted(first.keys() & second.keys())[:_TRIED_PAIRS]
    return 2 * sum(from_both_ends(first[one], second[one]).answer == "same" for one in common) > len(common)


def accept(shots: Sequence[Shot], limits: Limits) -> Accepted:
    notes: dict[int, list[Finding]] = defaultdict(list)
    files: dict[int, list[Path]] = defaultdict(list)
    series = _chosen(shots, notes, files)
    if not series:
        raise InputError("no file shows any fiber")
    spans, cable = _laid_out(series, limits)
    ends = sorted({shot.end for shot in shots})
    wavelengths_nm = sorted({wavelength_nm for wavelength_nm, _ in series})
    pairs = {nm: matching.matched(spans.get((nm, 0), {}), spans.get((nm, 1), {})) for nm in wavelengths_nm}
    numbers = sorted(set(notes).union(*pairs.values()))
    # A wavelength is expected of every fiber if most have it.
    expected = [nm for nm in wavelengths_nm if 2 * len(pairs[nm]) >= max(map(len, pairs.values()))]
    fibers = []
    for earlier, number in zip([numbers[0] - 1, *numbers], numbers, strict=False):
        findings, measurements = list(notes[number]), []
        for nm in (nm for nm in wavelengths_nm if nm in expected or number in pairs[nm]):
            pair = pairs[nm].get(number, matching.Pair(None, None))
            measurements.append(losses.measured(nm, pair, cable))
            own = [*pair.findings, *judging.findings_of(measurements[-1], cable, limits)]
            if nm in expected and not any(finding.code in ("same-shot", "other-fiber") for finding in own):
                own += [Finding("missing-shot", subject=f"end {ENDS[end]}") for end in ends if not pair[end]]
            findings += (
                [one._replace(origin=one.origin or f"{nm} nm") for one in own] if wavelengths_nm[1:] else own
            )
        findings += judging.bends_in_closures(measurements)
        if number > earlier + 1:
            findings.append(
                Finding("missing-fibers", subject=" to ".join(map(str, sorted({earlier + 1, number - 1}))))
            )
        used = [span.shot.path for one in measurements for span in one.spans]
        findings.sort(
            key=lambda finding: (finding.effect != "fail", finding.effect != "doubt", -finding.excess_db)
        )
        fibers.append(Fiber(number, tuple(used or files[number]), tuple(measurements), tuple(findings)))
    return Accepted(cable, tuple(fibers), tuple(shot for own in series.values() for shot in own))


def _chosen(
    shots: Sequence[Shot], notes: dict[int, list[Finding]], files: dict[int, list[Path]]
) -> dict[Series, list[Shot]]:
    """Return the latest usable shot of each fiber, and note the others."""
    series, chosen = defaultdict(list), {}
    for shot in shots:
        series[shot.wavelength_nm, shot.end].append(shot)
    for key, own in series.items():
        latest: dict[int, Shot] = {}
        for shot in sorted(
            numbered(own), key=lambda shot: (shot.trace.unix_time_s, len(shot.path.name), shot.path)
        ):
            if shot.number in latest:
                notes[shot.number].append(Finding("superseded", subject=latest[shot.number].path.name))
            latest[shot.number] = shot
            files[shot.number].append(shot.path)
        for shot in latest.values():
            if unfit := shot.analysis.unfit:
                notes[shot.number].append(Finding("unusable-shot", subject=str(unfit), origin=shot.path.name))
        if usable := [shot for shot in latest.values() if not shot.analysis.unfit]:
            chosen[key] = usable
            for number, finding in _odd_settings(usable):
                notes[number].append(finding)
    return chosen


def _odd_settings(shots: Sequence[Shot]) -> Iterator[tuple[int, Finding]]:
    for name, setting in _SETTINGS.items():
        usual, _ = Counter(setting(shot) for shot in shots).most_common(1)[0]
        for shot in shots:
            if (own := setting(shot)) and usual and own != usual:
                text = f"{name} is {own:g}, and {usual:g} in the other files"
                yield shot.number, Finding("odd-setting", None, own, usual, text, origin=shot.path.name)


def _laid_out(
    series: dict[Series, list[Shot]], limits: Limits
) -> tuple[dict[Series, dict[int, Span]], Layout]:
    reels = {key: layout.reels_of(shots) for key, shots in series.items()}
    own_m = {key: one.last_m - one.first_m for key, one in reels.items()}
    # If all the fibers are cut, or fade, one end sees less of the cable than the other.
    longest_m = {nm: max(length_m for key, length_m in own_m.items() if key[0] == nm) for nm, _ in series}
    cable_m = longest_m[min(longest_m, key=lambda nm: abs(nm - _USUAL_NM))]
    spans = {
        key: {
            shot.number: layout.span_of(shot, reels[key], longest_m[key[0]], cable_m, limits)
            for shot in shots
        }
        for key, shots in series.items()
    }
    every = [span for own in spans.values() for span in own.values()]
    slack_m = float(np.median([span.shot.analysis.tolerance_m(cable_m) for span in every]))
    near_m, far_m = (
        next((one.first_m for key, one in reels.items() if key[1] == end), None) for end in (0, 1)
    )
    return spans, Layout(cable_m, layout.closures_m(every, slack_m), slack_m, (near_m, far_m))
