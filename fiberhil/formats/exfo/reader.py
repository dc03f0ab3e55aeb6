"""Turn the tree of an EXFO file into its traces."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.files import read_bytes
from fiberhil.core.members import CONTAINER_SUFFIXES, file_of, member_of, member_path
from fiberhil.core.trace import MAX_POINTS, StoredEvent, Trace, Traces, TwoWayEvent, pulse_length_m
from fiberhil.core.units import Array
from fiberhil.formats.exfo.tree import Branch, parse_tree

MAX_MB = 32
MAX_TRACES = 16  # a fiber is shot from two ends, at up to four wavelengths
MAX_EVENTS = 10_000  # in one table
_END_STATUS = 132  # the bits of an event's status that mark the fiber's end
_USUAL_SCALE = 1024.0  # counts for each dB
_EXPORT_ADVICE = "export its traces as .sor from FastReporter"
# These map our names, which are those of the SOR fields, to EXFO's.
_FIBER_TEXTS = {
    "cable_id": "Cable",
    "fiber_id": "Identifier",
    "location_a": "LocationA",
    "location_b": "LocationB",
}
_MODULE_TEXTS = {"module": "ModelName", "module_serial": "SerialNumber"}
_JOB_TEXTS = {"operator": "UserNameA", "comment": "Comment"}
_KEPT_NUMBERS = {
    "averaging_s": "Duration",
    "loss_threshold_db": "SpliceLossThreshold",
    "reflectance_threshold_db": "ReflectanceThreshold",
    "end_threshold_db": "EndOfFiberThreshold",
    "total_loss_db": "SpansLoss",
    "return_loss_db": "TotalOrl",
}


class _Acquisition(NamedTuple):
    """The branches of one trace and of its fiber. `direction` is ab, ba, or empty in a file of one direction."""

    trace: Branch
    fiber: Branch
    direction: str = ""


def read_exfo(path: Path) -> Trace | Traces:
    """Read all traces of a file, or the one that the path names. A file of one trace gives that trace."""
    file = file_of(path)
    data = read_bytes(file, MAX_MB)
    with about(path):
        member = member_of(path)
        if not member:
            return parse_exfo(data)
        acquisitions = _acquisitions(parse_tree(data))
        if member not in acquisitions:
            raise InputError(f"the file holds no such trace; it has {', '.join(acquisitions)}")
        return _trace(acquisitions[member])


def parse_exfo(data: bytes) -> Trace | Traces:
    """Read the bytes of a .bdr or .trc file. Any damage raises `InputError`."""
    tree = parse_tree(data)
    traces = {member: _trace(acquisition) for member, acquisition in _acquisitions(tree).items()}
    if len(traces) == 1:
        return next(iter(traces.values()))
    return Traces(traces, _two_way_events(tree))


def members_of(path: Path) -> list[Path]:
    """Return a path for each trace of a file that holds several. Any other path gives none."""
    if path.suffix.lower() not in CONTAINER_SUFFIXES:
        return []
    try:
        acquisitions = _acquisitions(parse_tree(read_bytes(path, MAX_MB)))
    except InputError:
        return []  # the error is reported later, when the file itself is read
    if len(acquisitions) == 1:
        return []
    return [member_path(path, member) for member in acquisitions]


def _fibers(tree: Branch, name: str) -> list[Branch]:
    return tree.branch("OtdrFile", "OtdrData", f"{name}s").series(name)


def _pairs(two_way_fiber: Branch) -> list[Branch]:
    """Return a branch for each wavelength. It holds the traces from both ends, and their two-way table."""
    pairs = two_way_fiber.branch("BidirectionalTraces").series("BidirectionalTrace")
    in_range("the number of its wavelengths", len(pairs), 0, MAX_TRACES // 2)
    return pairs


def _acquisitions(tree: Branch) -> dict[str, _Acquisition]:
    """Return a file's traces by their names, such as ab_1550."""
    two_way_fibers = _fibers(tree, "BidirectionalFiber")
    one_way_fibers = _fibers(tree, "Fiber")
    fiber_count = len(two_way_fibers) + len(one_way_fibers)
    if fiber_count > 1:
        raise InputError(
            f"the file holds {fiber_count} fibers, and only files of one are read; {_EXPORT_ADVICE}"
        )

    acquisitions = []
    for fiber in two_way_fibers:
        for pair in _pairs(fiber):
            acquisitions.append(_Acquisition(pair.branch("TraceAB"), fiber.branch("FiberAB"), "ab"))
            acquisitions.append(_Acquisition(pair.branch("TraceBA"), fiber.branch("FiberBA"), "ba"))
    for fiber in one_way_fibers:
        for trace in fiber.branch("Traces").series("Trace"):
            acquisitions.append(_Acquisition(trace, fiber))
    if not acquisitions:
        raise InputError(f"the file holds no trace where we look for one; {_EXPORT_ADVICE}")
    in_range("the number of its traces", len(acquisitions), 1, MAX_TRACES)
    return _by_name(acquisitions)


def _by_name(acquisitions: list[_Acquisition]) -> dict[str, _Acquisition]:
    """Name each trace by its direction and wavelength. A second trace of the same name gets the ending _2."""
    named = {}
    counts: Counter[str] = Counter()
    for acquisition in acquisitions:
        wavelength_nm = _wavelength_nm(acquisition.trace) or 0
        name = f"{acquisition.direction}_{wavelength_nm:.0f}".lstrip("_")
        counts[name] += 1
        if counts[name] > 1:
            name = f"{name}_{counts[name]}"
        named[name] = acquisition
    return named


def _trace(acquisition: _Acquisition) -> Trace:
    trace = acquisition.trace
    level_db = _levels_db(trace)
    sections = trace.branch("FiberSectionCharacteristics").series("Section") or [Branch()]
    group_index = _required(sections[0], "Ior", "the group index", 1, 2)
    period_s = _required(trace, "SamplingPeriod", "the sampling period in s", 1e-12, 1e-5)
    pulse_s = _required(trace, "Pulse", "the pulse width in s", 1e-10, 1e-4)
    notes = []
    if any(section.number("Ior") != group_index for section in sections):
        notes.append(
            f"its sections have several group indices, and all distances use the first, {group_index:g}"
        )
    return Trace(
        level_db=level_db,
        spacing_m=pulse_length_m(period_s * 1e9, group_index),
        wavelength_nm=_wavelength_nm(trace),
        pulse_width_ns=round(pulse_s * 1e9, 3),
        group_index=group_index,
        backscatter_db=_backscatter_db(sections[0]),
        unix_time_s=_unix_time_s(trace.text("Date")),
        origin="measured",
        info=_info(acquisition),
        events=_events(trace),
        notes=tuple(notes),
        stored=_stored(trace),
    )


def _info(acquisition: _Acquisition) -> dict[str, str]:
    """Return the texts that describe the fiber, the instrument and the job."""
    sources = (
        (acquisition.fiber, _FIBER_TEXTS),
        (acquisition.trace.branch("ModuleInformation"), _MODULE_TEXTS),
        (acquisition.trace.branch("JobInformation"), _JOB_TEXTS),
    )
    info = {"supplier": "EXFO"}
    for branch, exfo_names in sources:
        for our_name, exfo_name in exfo_names.items():
            text = branch.text(exfo_name)
            if text:
                info[our_name] = text
    return info


def _stored(trace: Branch) -> dict[str, float]:
    stored = {}
    for our_name, exfo_name in _KEPT_NUMBERS.items():
        value = trace.number(exfo_name)
        if value:
            stored[our_name] = round(value, 3)
    return stored


def _required(branch: Branch, name: str, meaning: str, low: float, high: float) -> float:
    value = branch.number(name)
    if value is None:
        raise InputError(f"the file does not state {meaning}; {_EXPORT_ADVICE}")
    return float(in_range(meaning, value, low, high))


def _levels_db(trace: Branch) -> Array:
    samples = trace.binary("RawSamples")
    point_count = len(samples) // 2
    in_range("the number of points", point_count, 2, MAX_POINTS)
    counts_per_db = in_range("the scale", trace.number("ScaleFactor") or _USUAL_SCALE, 100, 65_535)
    return np.frombuffer(samples, "<u2", point_count) / counts_per_db


def _wavelength_nm(trace: Branch) -> float | None:
    wavelength_nm = (trace.number("Wavelength") or 0) * 1e9
    return round(wavelength_nm, 3) if 600 <= wavelength_nm <= 2000 else None


def _backscatter_db(section: Branch) -> float | None:
    """Return the backscatter coefficient [dB], or None if it is one that no fiber has."""
    backscatter_db = section.number("Rbs") or 0
    return backscatter_db if -100 <= backscatter_db <= -40 else None


def _unix_time_s(date: str) -> int:
    """Return the time of a trace, or 0. The date has no zone, and is read as UTC, as in EXFO's own .sor exports."""
    with suppress(ValueError):
        time = datetime.fromisoformat(date)
        unix_time_s = int(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
        if 0 < unix_time_s < 2**32:
            return unix_time_s
    return 0


def _rows(owner: Branch) -> list[Branch]:
    """Return the rows of an event table. Events and fiber sections alternate in it, and only events have a `Type`."""
    rows = owner.branch("EventTable").series("Event")
    in_range("the number of rows in an event table", len(rows), 0, MAX_EVENTS)
    return rows


def _events(trace: Branch) -> tuple[StoredEvent, ...]:
    events = []
    slope_db_per_km = 0.0  # of the section before the event
    for row in _rows(trace):
        loss_db = row.number("Loss") or 0.0
        if "Type" not in row:
            length_m = row.number("Length") or 0.0
            slope_db_per_km = 1e3 * loss_db / length_m if length_m >= 1 else 0.0
            continue
        position_m = row.number("Position")
        if position_m is None:
            continue
        reflectance_db = row.number("Reflectance")
        status = int(row.number("Status") or 0)
        is_end = (status & _END_STATUS) == _END_STATUS
        code = _sor_code(reflects=reflectance_db is not None, is_end=is_end)
        events.append(
            StoredEvent(position_m, loss_db, reflectance_db, code, slope_db_per_km, row.text("Comment"))
        )
    return tuple(sorted(events, key=lambda event: event.position_m))


def _sor_code(reflects: bool, is_end: bool) -> str:
    """Return the code that a SOR file gives such an event. `StoredEvent` reads it."""
    reflection = "1" if reflects else "0"
    source = "E" if is_end else "F"
    return f"{reflection}{source}9999LS"


def _two_way_events(tree: Branch) -> tuple[TwoWayEvent, ...]:
    events = []
    for fiber in _fibers(tree, "BidirectionalFiber"):
        for pair in _pairs(fiber):
            for row in _rows(pair):
                position_m = row.number("MeanPosition")
                if "Type" not in row or position_m is None:
                    continue
                event = TwoWayEvent(
                    wavelength_nm=_wavelength_nm(pair.branch("TraceAB")),
                    position_m=position_m,
                    loss_db=row.number("MeanLoss"),
                    from_a_db=row.branch("EventAB").number("Loss"),
                    from_b_db=row.branch("EventBA").number("Loss"),
                )
                events.append(event)
    return tuple(events)
