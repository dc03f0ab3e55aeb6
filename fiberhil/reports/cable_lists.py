"""The lists of work that is left on a cable: where to dig, which splices to redo, and which shots to repeat."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fiberhil.core.text import runs_of
from fiberhil.core.units import METERS_PER_UNIT
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.diagnosis.traces.cables.breaks import DigSite
from fiberhil.reports.cover import table_of_edits
from fiberhil.reports.text import Table, number

JOINT_CODES = ("loss", "one-way-loss", "reflectance")  # the failures of one splice or connector
# If one fiber has one of these, most do. So the cable's remarks state them once, and no list repeats them.
_CABLE_WIDE_CODES = ("end-dead-zone", "pair-unproven", "passes-two-way")
_EDIT_CODES = ("edit", "edit-unmatched")  # the list of edits covers these


class _FiberFinding(NamedTuple):
    fiber_number: int
    finding: Finding


class _FiberDig(NamedTuple):
    fiber_number: int
    dig: DigSite


class _DigSite(NamedTuple):
    """A place where fibers are broken. `dig` is the most precise of their measurements."""

    dig: DigSite
    fiber_numbers: list[int]


def work_lists(fibers: Sequence[Fiber], distance_unit: str) -> dict[str, Table]:
    """Return each list under its title. The lists of breaks and of edits are left out if they are empty."""
    lists = {}
    digs = _where_to_dig(fibers, distance_unit)
    if digs.rows:
        lists["Where to dig"] = digs
    edits = table_of_edits(edit for fiber in fibers for edit in fiber.edits)
    if edits.rows:
        lists["Edits by the engineer"] = edits
    lists["Findings"] = _other_findings(fibers)
    lists["Splices to redo"] = _splices_to_redo(fibers, distance_unit)
    lists["Shots to repeat"] = _shots_to_repeat(fibers)
    return lists


def as_ranges(numbers: Iterable[int]) -> str:
    """Format ascending numbers compactly.

    >>> as_ranges([1, 4, 5, 13, 14, 15])
    '1, 4, 5, 13 to 15'
    """
    texts = []
    for run in runs_of(numbers):
        if len(run) > 2:
            texts.append(f"{run[0]} to {run[-1]}")
        else:
            texts += map(str, run)
    return ", ".join(texts)


def _all_findings(fibers: Sequence[Fiber]) -> Iterator[_FiberFinding]:
    for fiber in fibers:
        for finding in fiber.findings:
            yield _FiberFinding(fiber.number, finding)


def _where_to_dig(fibers: Sequence[Fiber], distance_unit: str) -> Table:
    rows = []
    for site in _dig_sites(fibers):
        broken_fibers = as_ranges(sorted(set(site.fiber_numbers)))
        position = number(site.dig.position_m / METERS_PER_UNIT[distance_unit], 0)
        rows.append([broken_fibers, site.dig.worded(distance_unit), position, site.dig.seen_from])
    return Table(["fibers", "where", f"position_{distance_unit}", "seen_from"], rows, "<<><")


def _dig_sites(fibers: Sequence[Fiber]) -> list[_DigSite]:
    """Group the breaks whose positions agree within their uncertainties, in order along the cable."""
    breaks = []
    for fiber in fibers:
        breaks += [_FiberDig(fiber.number, dig) for dig in fiber.digs]
    breaks.sort(key=lambda broken: broken.dig.uncertainty_m)  # so the most precise of each group starts it

    sites: list[_DigSite] = []
    for broken in breaks:
        matching = [site for site in sites if _are_at_one_place(site.dig, broken.dig)]
        if matching:
            matching[0].fiber_numbers.append(broken.fiber_number)
        else:
            sites.append(_DigSite(broken.dig, [broken.fiber_number]))
    return sorted(sites, key=lambda site: site.dig.position_m)


def _are_at_one_place(first: DigSite, second: DigSite) -> bool:
    gap_m = abs(first.position_m - second.position_m)
    return gap_m <= first.position_uncertainty_m + second.position_uncertainty_m


def _splices_to_redo(fibers: Sequence[Fiber], distance_unit: str) -> Table:
    """List the failed joints in order along the cable, so that each closure is opened once."""
    failures = [found for found in _all_findings(fibers) if found.finding.code in JOINT_CODES]
    failures.sort(key=lambda found: found.finding.position_m or 0)
    rows = []
    for fiber_number, finding in failures:
        position = number((finding.position_m or 0) / METERS_PER_UNIT[distance_unit], 0)
        rows.append([finding.subject, position, fiber_number, str(finding)])
    return Table(["where", f"position_{distance_unit}", "fiber", "why"], rows, "<>><")


def _shots_to_repeat(fibers: Sequence[Fiber]) -> Table:
    rows = []
    for fiber_number, finding in _all_findings(fibers):
        if finding.effect == "doubt" and finding.code not in _EDIT_CODES:
            rows.append([fiber_number, str(finding)])
    return Table(["fiber", "why"], rows, "><")


def _other_findings(fibers: Sequence[Fiber]) -> Table:
    stated_elsewhere = JOINT_CODES + _CABLE_WIDE_CODES + _EDIT_CODES
    rows = []
    for fiber_number, finding in _all_findings(fibers):
        if finding.effect != "doubt" and finding.code not in stated_elsewhere:
            rows.append([fiber_number, finding.effect, str(finding)])
    return Table(["fiber", "effect", "finding"], rows, "><<")
