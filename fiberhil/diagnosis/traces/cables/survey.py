"""What is known of a cable before its fibers are measured: which shots count, where they lie, and how they pair up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.diagnosis.findings import Finding, verdict_of
from fiberhil.diagnosis.job import CablePlan
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables import matching, outliers, reshots
from fiberhil.diagnosis.traces.cables.layout import lay_out
from fiberhil.diagnosis.traces.cables.matching import Pair
from fiberhil.diagnosis.traces.cables.places import count_near
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.cables.spans import Span, lay_on_cable

# If this share of the fibers were shot at a wavelength, or from an end, then every fiber needs such a shot.
# Fewer shots are taken for a closer look at some suspect fibers.
_NEEDED_SHARE = 0.5
# A bend may show only at 1550 nm, so a smaller share makes that wavelength needed.
_BEND_WAVELENGTH_NM = 1550
_NEEDED_SHARE_FOR_BENDS = 0.25


class Survey:
    """A cable's shots, laid on the cable and paired by fiber.

    Parameters
    ----------
    shots : sequence of Shot
        Each has its end and its fiber's number.
    limits : Limits
        As the user gave them.
    plan : CablePlan
        What the job says of the reels and closures.
    needs_both_ends : bool
        Whether every fiber needs a shot from each end, even if no fiber has both.
    unread : dict
        The fiber of each file that could not be read.

    Attributes
    ----------
    layout : Layout
        The reels, the length and the closures.
    spans : list of Span
        Each shot that counts, laid on the cable.
    pairs : dict
        Each fiber's pair of shots, by wavelength and then by fiber.
    needed_nm, needed_ends : set of int
        The wavelengths and the ends that every fiber needs.
    files, findings, partial_shots : dict
        By fiber: its files, what is wrong with them, and its further shots that do not reach the end.
    tied_shots : dict
        By the file of a shot that counts, the other shots that may be later than it.
    present : set of int
        The fibers that have a file.
    is_one_cable : bool
        Whether anything shows that the two ends belong to one unbroken cable.
    """

    def __init__(
        self,
        shots: Sequence[Shot],
        limits: Limits,
        plan: CablePlan,
        needs_both_ends: bool,
        unread: Mapping[Path, int],
    ) -> None:
        self.findings: dict[int, list[Finding]] = defaultdict(list)
        self.files: dict[int, list[Path]] = defaultdict(list)
        self.partial_shots: dict[int, list[Shot]] = defaultdict(list)
        for shot in shots:
            self.files[shot.number].append(shot.path)

        chosen = reshots.choose(shots)
        self.tied_shots = chosen.tied
        self.layout, self.spans, of_other_cables = lay_out(self._usable(chosen.latest), limits, plan)
        for shot in of_other_cables:
            why = f"{shot.name} is of another cable: its length and its closures do not fit"
            self._note_unusable(shot.number, why)

        # The spans of each wavelength and end, by fiber.
        self._series: dict[tuple[int, int], dict[int, Span]] = defaultdict(dict)
        for span in self.spans:
            self._series[span.shot.wavelength_nm, span.shot.end][span.shot.number] = span
        for series in self._series.values():
            self._add(outliers.odd_settings(list(series.values())))
            self._add(outliers.weak_starts(list(series.values())))
        for shot in chosen.superseded:
            self._note_superseded(shot)
        for shot in chosen.partial:
            self._keep_partial(shot)
        for path, number in unread.items():
            self.files[number].append(path)
            self._note_unusable(number, f"{path.parent.name}/{path.name} cannot be read")

        self.pairs = self._paired()
        self.needed_nm = _needed_wavelengths_nm(shots) & self.pairs.keys()
        if not self.needed_nm:
            self.needed_nm = set(self.pairs)
        self.needed_ends = {0, 1} if needs_both_ends else _needed_ends(shots)
        self.present = self._present_fibers()
        self.is_one_cable = bool(limits.expected_length_m) or self._traces_show_one_cable()

    def pairs_of(self, number: int) -> dict[int, Pair]:
        """Return one fiber's pairs by wavelength. A needed wavelength that it lacks has an empty pair."""
        pairs = {}
        for nm, by_fiber in self.pairs.items():
            if nm in self.needed_nm or number in by_fiber:
                pairs[nm] = by_fiber.get(number, Pair())
        return pairs

    def lay_alone(self, shot: Shot) -> Span | None:
        """Lay a further shot on the cable. Return None if it shows no fiber, or is of another cable."""
        if shot.analysis.unfit:
            return None
        return lay_on_cable(shot, self.layout.extent, self.layout.closures_m)

    def _add(self, numbered_findings: Iterable[tuple[int, Finding]]) -> None:
        for number, finding in numbered_findings:
            self.findings[number].append(finding)

    def _note_unusable(self, number: int, why: str) -> None:
        self.findings[number].append(Finding("unusable-shot", subject=why))

    def _usable(self, shots: Sequence[Shot]) -> list[Shot]:
        usable = []
        for shot in shots:
            if shot.analysis.unfit:
                self._note_unusable(shot.number, f"{shot.analysis.unfit} ({shot.name})")
            else:
                usable.append(shot)
        if not usable:
            raise InputError("no file shows any fiber")
        return usable

    def _note_superseded(self, shot: Shot) -> None:
        if self._shows_another_fiber(shot):
            why = f"{shot.name} has this fiber's number too, but shows another fiber, and is not judged"
            self._note_unusable(shot.number, why)
        else:
            self.findings[shot.number].append(Finding("superseded", subject=shot.path.name))

    def _shows_another_fiber(self, superseded: Shot) -> bool:
        """Return whether a superseded shot has another ripple than the shot that replaces it."""
        series = self._series.get((superseded.wavelength_nm, superseded.end), {})
        later = series.get(superseded.number)
        # Only a whole shot lies on the cable exactly enough for its ripple to be compared.
        if later is None or not later.is_whole:
            return False
        earlier = self.lay_alone(superseded)
        if earlier is None or not earlier.is_whole:
            return False
        return matching.show_different_fibers(earlier, later)

    def _keep_partial(self, shot: Shot) -> None:
        self.partial_shots[shot.number].append(shot)
        if self.lay_alone(shot) is None:
            self._note_unusable(
                shot.number, f"{shot.name} has this fiber's number too, but is of another cable"
            )

    def _paired(self) -> dict[int, dict[int, Pair]]:
        pairs = {}
        for nm in sorted({nm for nm, _ in self._series}):
            near = self._series.get((nm, 0), {})
            far = self._series.get((nm, 1), {})
            pairs[nm] = matching.pair_up(near, far)
        return pairs

    def _present_fibers(self) -> set[int]:
        """Return the fibers that have a pair or an unusable file. A file that shows another fiber does not count."""
        present: set[int] = set()
        for by_fiber in self.pairs.values():
            present.update(by_fiber)
        for number, findings in self.findings.items():
            if verdict_of(findings) != "pass":
                present.add(number)
        return present

    def _traces_show_one_cable(self) -> bool:
        """Return False if the two folders could be of two cables, or of the two halves of a cut one."""
        for by_fiber in self.pairs.values():
            if any(pair.is_proven and pair.spans[0].is_whole for pair in by_fiber.values()):
                return True
        if self.layout.closures_m:
            return self._both_ends_show_most_closures()
        return any(span.first_m > 0 and span.ending == "reel" and span.has_usual_reels for span in self.spans)

    def _both_ends_show_most_closures(self) -> bool:
        events_by_end_m: dict[int, list[float]] = {0: [], 1: []}
        for span in self.spans:
            events_by_end_m[span.shot.end] += span.events_on_cable_m
        tolerance_m = min(span.tolerance_m for span in self.spans)
        from_both_ends = 0
        for closure_m in self.layout.closures_m:
            if all(count_near([closure_m], events_m, tolerance_m) for events_m in events_by_end_m.values()):
                from_both_ends += 1
        return 2 * from_both_ends > len(self.layout.closures_m)


def _needed_ends(shots: Sequence[Shot]) -> set[int]:
    return _needed(shots, lambda shot: shot.end, special_shares={})


def _needed_wavelengths_nm(shots: Sequence[Shot]) -> set[int]:
    special_shares = {_BEND_WAVELENGTH_NM: _NEEDED_SHARE_FOR_BENDS}
    return _needed(shots, lambda shot: shot.wavelength_nm, special_shares)


def _needed(
    shots: Sequence[Shot], value_of: Callable[[Shot], int], special_shares: dict[int, float]
) -> set[int]:
    """Return the wavelengths, or the ends, that enough fibers have. If none has enough, all are needed."""
    shots_by_value = defaultdict(list)
    for shot in shots:
        shots_by_value[value_of(shot)].append(shot)
    all_fibers = len({shot.number for shot in shots})
    needed = set()
    for value, alike in shots_by_value.items():
        fibers = len({shot.number for shot in alike})
        share = special_shares.get(value, _NEEDED_SHARE)
        # A single file was more likely shot by mistake.
        if len(alike) > 1 and fibers >= share * all_fibers:
            needed.add(value)
    return needed or set(shots_by_value)
