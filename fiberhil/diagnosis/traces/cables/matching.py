"""Which shots of a cable show the same fiber. Numbers propose the pairs, and the ripple proves or corrects them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.fibers.ripple import Correlation, Ripple, correlate, needed_sigmas
from fiberhil.diagnosis.traces.fibers.sameness import ONE_END_SHARE, answer_of

# All pairs are first compared on this many steps of their ripples. Only the likeliest are then compared in full.
_EXCERPT_STEPS = 4096
# Once their ends are aligned, two ripples may still lie this many steps apart.
_SHIFT_STEPS = 3
# Of two shots of the same glass, one has the right number if it correlates with its far end by this much more.
_LIKELIER_SIGMAS = 2.5
# Pulse widths that differ by a smaller share need no new ripple.
_SAME_PULSE = 0.01
# This keeps an empty excerpt from dividing by zero.
_TINY = 1e-9

# The spans of one end and wavelength, by the number of their fiber.
SpansByFiber = Mapping[int, Span]


class Pair(NamedTuple):
    """One fiber at one wavelength.

    Attributes
    ----------
    near, far : Span or None
        Its shots from end A and from end B.
    findings : tuple of Finding
        What is wrong with the pairing, or what could not be proven.
    is_proven : bool
        Whether the ripple shows that both are of the same fiber.
    """

    near: Span | None = None
    far: Span | None = None
    findings: tuple[Finding, ...] = ()
    is_proven: bool = False

    @property
    def spans(self) -> list[Span]:
        return [span for span in (self.near, self.far) if span]


def pair_up(near: SpansByFiber, far: SpansByFiber) -> dict[int, Pair]:
    """Pair the shots of one wavelength.

    Parameters
    ----------
    near, far : dict
        The shots from end A and from end B, by the numbers that they are saved under.

    Returns
    -------
    dict
        Each fiber's pair, by its number at end A.
    """
    matcher = _Matcher(near, far)
    pairs = {}
    for number in sorted({*near, *far}):
        if number in matcher.partners:
            pair = matcher.proven_pair(number)
        else:
            pair = matcher.numbered_pair(number)
        # If a pair has two numbers, and neither number has another file, the larger one is probably a typing error.
        partner = matcher.partners.get(number, number)
        is_mistyped = partner < number and partner not in near and number not in far
        if is_mistyped:
            wrong_number = Finding("wrong-number", subject=near[number].shot.path.name)
            pairs[partner] = pair._replace(findings=(wrong_number,))
        elif pair.spans or pair.findings:
            pairs[number] = pair
    return pairs


def show_different_fibers(first: Span, second: Span) -> bool:
    """Return whether the ripple proves that two shots, from one end and at one wavelength, are of different fibers."""
    correlation = _Ripples([first, second]).correlation(first, second)
    return answer_of(correlation, facing=False) == "other"


class _Ripples:
    """The ripples of some shots, laid on the cable."""

    def __init__(self, spans: list[Span]) -> None:
        self._usual_pulse_m = float(np.median([span.shot.analysis.pulse_m for span in spans]))
        self._at_the_usual_pulse = {span: _ripple_on_cable(span, self._usual_pulse_m) for span in spans}

    def correlation(self, first: Span, second: Span, mirrored: bool = False) -> Correlation | None:
        """Correlate two ripples at the longer of their pulses. `mirrored` takes the second from the opposite end."""
        pulse_m = max(first.shot.analysis.pulse_m, second.shot.analysis.pulse_m)
        if np.isclose(pulse_m, self._usual_pulse_m, rtol=_SAME_PULSE):
            first_ripple = self._at_the_usual_pulse[first]
            second_ripple = self._at_the_usual_pulse[second]
        else:
            first_ripple = _ripple_on_cable(first, pulse_m)
            second_ripple = _ripple_on_cable(second, pulse_m)
        if mirrored:
            second_ripple = second_ripple.mapped(second.cable_m, -1)
        reach_m = _SHIFT_STEPS * pulse_m / 2
        return correlate(first_ripple, second_ripple, -reach_m, reach_m)

    def likeliest(
        self, spans: list[Span], candidates: list[Span], shifts: range
    ) -> Iterator[tuple[Span, Span]]:
        """Yield each span with the other candidate whose ripple is most like its own, in the middle of the cable."""
        if not (spans and candidates):
            return
        step_m = self._usual_pulse_m / 2
        cable_m = spans[0].cable_m
        count = min(int(cable_m / step_m) + 1, _EXCERPT_STEPS)
        places_m = cable_m / 2 + step_m * (np.arange(count) - count / 2)
        excerpts = self._excerpts(spans, places_m)
        candidate_excerpts = self._excerpts(candidates, places_m)
        candidate_excerpts /= np.linalg.norm(candidate_excerpts, axis=1, keepdims=True) + _TINY

        scores_by_shift = [excerpts @ np.roll(candidate_excerpts, shift, axis=1).T for shift in shifts]
        scores = np.max(scores_by_shift, axis=0)  # (spans, candidates)
        if spans is candidates:
            np.fill_diagonal(scores, -np.inf)
        for span, best in zip(spans, scores.argmax(axis=1), strict=True):
            yield span, candidates[best]

    def _excerpts(self, spans: list[Span], places_m: Array) -> Array:
        return np.array([self._at_the_usual_pulse[span].at(places_m) for span in spans], np.float32)


def _ripple_on_cable(span: Span, pulse_m: float) -> Ripple:
    return Ripple.of(span.shot.analysis, pulse_m).mapped(span.origin_m, span.scale)


class _Matcher:
    """Pairs the shots of one wavelength.

    Attributes
    ----------
    partners : dict
        For each pair that the ripple proves, its number at end B by its number at end A.
    """

    def __init__(self, near: SpansByFiber, far: SpansByFiber) -> None:
        self._near = near
        self._far = far
        self._ripples = _Ripples([*near.values(), *far.values()])
        # The correlation between the two files of each number.
        self._correlations = {}
        for number in near:
            if number in far:
                self._correlations[number] = self._ripples.correlation(near[number], far[number])
        self.partners = self._find_partners()
        self._proven_far_numbers = set(self.partners.values())
        self._duplicates = self._find_duplicates()

    def proven_pair(self, number: int) -> Pair:
        """Return the pair of a fiber that is among the `partners`."""
        near = self._near[number]
        partner = self.partners[number]
        far = self._far[partner]
        findings = []
        if partner != number and partner in self._near and number in self._far:
            findings.append(Finding("crossed", subject=str(partner), excess_db=1))
        elif partner != number:
            findings.append(Finding("wrong-number", subject=far.shot.path.name))
        if self._may_be_a_duplicate(near):
            findings.append(self._same_shot(near))
        return Pair(near, far, tuple(findings), is_proven=True)

    def numbered_pair(self, number: int) -> Pair:
        """Pair a fiber's files by their number, unless something shows that one of them is of another fiber."""
        near = self._near.get(number)
        far = None if number in self._proven_far_numbers else self._far.get(number)
        findings = []
        # A duplicate is not averaged with the fiber's other shot. It is kept only if there is nothing else to judge.
        if far and self._may_be_a_duplicate(far):
            findings.append(self._same_shot(far))
            if near:
                far = None
        if near and self._may_be_a_duplicate(near):
            findings.append(self._same_shot(near))
            if far:
                near = None
        if near and far and self._are_not_two_ends(near, far):
            findings.append(Finding("other-fiber", subject=far.shot.path.name))
            far = None

        pair = Pair(near, far)
        for span in pair.spans:
            if span.shot.id_number not in (None, number) and span not in self._duplicates:
                findings.append(Finding("other-fiber-id", value=span.shot.id_number, subject=span.shot.name))
        if near and far and near.ending != "broken":
            findings.append(Finding("pair-unproven", subject=far.shot.path.name))
        return pair._replace(findings=tuple(findings))

    def _find_partners(self) -> dict[int, int]:
        """Try the two files of each number, and then the files that are left over against each other."""
        partners = {}
        for number, correlation in self._correlations.items():
            if answer_of(correlation, facing=True) == "same":
                partners[number] = number

        near_left = [span for number, span in self._near.items() if number not in partners]
        far_left = [span for number, span in self._far.items() if number not in partners]
        shifts = range(-_SHIFT_STEPS, _SHIFT_STEPS + 1)
        # Raise the threshold for multiple comparisons.
        least_sigmas = needed_sigmas(len(near_left) * len(far_left) * len(shifts))
        for near, far in self._ripples.likeliest(near_left, far_left, shifts):
            correlation = self._ripples.correlation(near, far)
            is_proven = correlation is not None and correlation.sigmas >= least_sigmas
            if is_proven and far.shot.number not in partners.values():
                partners[near.shot.number] = far.shot.number
        return partners

    def _find_duplicates(self) -> dict[Span, Span]:
        """Return, for a shot, another that is a copy of it or that shows the same fiber from the same end."""
        duplicates = {}
        by_digest = defaultdict(list)
        for spans in (list(self._near.values()), list(self._far.values())):
            for span in spans:
                by_digest[span.shot.digest].append(span)
            if len(spans) < 2:
                continue
            for span, other in self._ripples.likeliest(spans, spans, shifts=range(1)):
                if _is_plainly_one_fiber(self._ripples.correlation(span, other)):
                    duplicates[span] = other
        for copies in by_digest.values():
            duplicates.update(itertools.permutations(copies, 2))
        return duplicates

    def _are_not_two_ends(self, near: Span, far: Span) -> bool:
        """Return whether two shots are of different fibers, or both from the same end."""
        if answer_of(self._correlations[near.shot.number], facing=True) == "other":
            return True
        from_one_end = self._ripples.correlation(near, far, mirrored=True)
        return answer_of(from_one_end, facing=False) == "same"

    def _may_be_a_duplicate(self, span: Span) -> bool:
        """Return whether a shot may repeat another fiber. If nothing tells which of two is the original, both may."""
        other = self._duplicates.get(span)
        if other is None:
            return False
        if self._is_proven(span) != self._is_proven(other):
            return self._is_proven(other)
        number = span.shot.number
        both_have_this_id = span.shot.id_number == number and other.shot.id_number == number
        if both_have_this_id and other.shot.number != number:
            return False
        if self._is_proven(span):
            return True
        return self._sigmas_with_its_far_end(span) < self._sigmas_with_its_far_end(other) + _LIKELIER_SIGMAS

    def _is_proven(self, span: Span) -> bool:
        if span.shot.end:
            return span.shot.number in self._proven_far_numbers
        return span.shot.number in self.partners

    def _sigmas_with_its_far_end(self, span: Span) -> float:
        correlation = self._correlations.get(span.shot.number)
        if correlation is None:
            return 0.0
        return max(correlation.sigmas, 0.0)

    def _same_shot(self, span: Span) -> Finding:
        other = self._duplicates[span].shot
        relation = "a copy of" if other.digest == span.shot.digest else "of the same fiber as"
        return Finding("same-shot", subject=f"{span.shot.name} is {relation} {other.name}")


def _is_plainly_one_fiber(correlation: Correlation | None) -> bool:
    """Judge two shots from one end. The threshold is doubled, since each was the best of all the cable's shots."""
    if correlation is None:
        return False
    return correlation.sigmas > max(
        ONE_END_SHARE * correlation.same_fiber_sigmas, 2 * correlation.needed_sigmas
    )
