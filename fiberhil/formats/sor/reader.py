"""Turn a SOR file into a trace whose samples and events share one distance axis."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.files import read_bytes
from fiberhil.core.text import decoded
from fiberhil.core.trace import MAX_POINTS, StoredEvent, Trace
from fiberhil.core.units import Array
from fiberhil.formats.sor import layout
from fiberhil.formats.sor.blocks import Block, Contents, find_blocks

MAX_MB = 32
_MAX_SCALES = 1000  # the samples come in runs, each with its own scale
_MIN_SAMPLE_SHARE = 0.99  # of the declared samples; some writers lose a few at the end
_SAMPLE_BYTES = 2
_NO_REFLECTANCE_COUNTS = 100_000  # that is 100 dB
_TEXT_SEPARATOR = "\n\n\n"  # no field holds this
_INFO_FIELDS = {field.name for field in layout.GENERAL + layout.SUPPLIER if field.code == layout.TEXT}


class _EventTable(NamedTuple):
    """The events in order of position, and the fields of the summary that follows them."""

    events: list[StoredEvent]
    summary: dict[str, Any]


def read_sor(path: str | PathLike[str]) -> Trace:
    """Read a SOR file of version 1 or 2. Its checksum is ignored, because about half of real files fail it."""
    data = read_bytes(Path(path), MAX_MB)
    with about(path):
        return parse_sor(data)


def parse_sor(data: bytes) -> Trace:
    """Read a SOR file's bytes. Damage that cannot be worked around raises `InputError`."""
    contents = find_blocks(data)
    notes = contents.notes
    fields = _settings(contents)
    group_index = fields["group_index"] / layout.COUNTS_PER_GROUP_INDEX
    in_range("the group index", group_index, 1, 2)
    tick_m = layout.tick_m(group_index)
    spacing_m = fields["time_per_10000_points"] / layout.POINTS_PER_STATED_TIME * tick_m
    in_range("spacing_m", spacing_m, 1e-4, 1000)

    level_db = _levels_db(contents.blocks["DataPts"], notes)
    if fields["points"] != len(level_db):
        notes.append(f"the header declares {fields['points']} points, and the data holds {len(level_db)}")
    table = _EventTable([], {})
    if "KeyEvents" in contents.blocks:
        table = _event_table(contents.blocks["KeyEvents"], tick_m, notes)

    raw_info = {name: text for name, text in fields.items() if name in _INFO_FIELDS and text}
    decodings = _decodings([*raw_info.values(), *(event.comment for event in table.events)])
    info = {name: decodings[text] for name, text in raw_info.items()}
    events = tuple(event._replace(comment=decodings[event.comment]) for event in table.events)
    return Trace(
        level_db=level_db,
        spacing_m=spacing_m,
        start_m=_first_sample_ticks(fields) * tick_m,
        wavelength_nm=_wavelength_nm(fields),
        pulse_width_ns=fields["pulse_width_ns"] or None,
        group_index=group_index,
        backscatter_db=_backscatter_db(fields["backscatter"]),
        averages=fields["averages"],
        unix_time_s=fields["unix_time_s"],
        origin=_origin(info),
        info=info,
        events=events,
        notes=tuple(notes),
        stored=_stored(fields | table.summary, tick_m, contents.maker_blocks),
    )


def _settings(contents: Contents) -> dict[str, Any]:
    """Return the fields of the general, supplier and fixed blocks. No two of them share a name."""
    blocks = contents.blocks
    for name in ("FxdParams", "DataPts"):
        if name not in blocks:
            raise InputError(f"the file has no {name} block, so it holds no trace")
    fields: dict[str, Any] = {}
    if "GenParams" in blocks:
        fields |= blocks["GenParams"].fields(layout.GENERAL, last_required="user_offset")
    if "SupParams" in blocks:
        fields |= blocks["SupParams"].fields(layout.SUPPLIER, last_required=None)
    fields |= blocks["FxdParams"].fields(layout.FIXED, last_required="front_panel_offset")
    if fields["pulse_count"] != 1:
        raise InputError(
            f"the file declares {fields['pulse_count']} pulse widths; only files with one are read"
        )
    return fields


def _first_sample_ticks(fields: dict[str, Any]) -> int:
    """Return where the first sample lies, counted from the start of the link."""
    # Some makers store the same shift in both of these offsets, so they are not added.
    from_port_ticks = fields["acquisition_offset"] or -fields["front_panel_offset"]
    launch_lead_ticks = fields.get("user_offset", 0)
    return from_port_ticks - launch_lead_ticks


def _wavelength_nm(fields: dict[str, Any]) -> float | None:
    """Makers mix up nm and tenths of a nm. Only one of the two can be a fiber's wavelength."""
    for stored in (fields.get("wavelength_nm", 0), fields["wavelength"]):
        for wavelength_nm in (stored, stored / 10):
            if 600 <= wavelength_nm <= 2000:
                return wavelength_nm
    return None


def _backscatter_db(counts: int) -> float | None:
    """The field is unsigned, and counts -0.1 dB. Some files store a negative number in it."""
    magnitude = min(counts, 2**16 - counts)
    if magnitude == 0:
        return None
    return -magnitude / 10


def _origin(info: dict[str, str]) -> str:
    if any(layout.SYNTHETIC in info.get(name, "") for name in ("other", "comment")):
        return "simulated"
    if info.get("supplier") == "fiberhil":  # converted from a format that states no origin
        return "unknown"
    return "measured"


def _stored(fields: dict[str, Any], tick_m: float, maker_blocks: list[str]) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    for kept in layout.kept_fields(tick_m):
        counts = fields.get(kept.field_name)
        if counts:
            stored[kept.key] = round(counts * kept.value_per_count, 3)
    if maker_blocks:
        stored["maker_blocks"] = ", ".join(maker_blocks)[:200]
    return stored


def _decodings(raw_texts: list[str]) -> dict[str, str]:
    """Map each text, which was read as Latin-1, to its form in the file's true encoding.

    A file does not state its encoding, and one field is too short to show it. So all are decoded together.
    """
    decodings = {text: text for text in raw_texts}
    non_ascii = [text for text in raw_texts if not text.isascii()]
    if non_ascii:
        together = decoded(_TEXT_SEPARATOR.join(non_ascii).encode("latin-1"))
        decodings.update(zip(non_ascii, together.split(_TEXT_SEPARATOR), strict=False))
    return decodings


def _levels_db(block: Block, notes: list[str]) -> Array:
    in_range("the number of points", block.take("I", "point count"), 2, MAX_POINTS)
    scale_count = block.take("h", "scale count")
    in_range("the number of scales", scale_count, 1, _MAX_SCALES)
    runs_db = [_run_of_levels_db(block, notes) for _ in range(scale_count)]
    level_db = np.concatenate(runs_db)
    in_range("the number of points", len(level_db), 2, MAX_POINTS)
    return level_db


def _run_of_levels_db(block: Block, notes: list[str]) -> Array:
    """Read samples that share one scale. Each counts downwards from 0 dB, in steps of `scale` millionths of a dB."""
    declared_count = block.take("I", "point count")
    scale = block.take("H", "scale")
    count = min(declared_count, (len(block.data) - block.offset) // _SAMPLE_BYTES)
    if count < _MIN_SAMPLE_SHARE * declared_count - 1:
        raise InputError(f"the DataPts block declares {declared_count} samples, and holds only {count}")
    if count < declared_count:
        notes.append(f"the DataPts block is {declared_count - count} samples short")
    in_range("the scale", scale, 1, 65_535)
    samples = np.frombuffer(block.data, "<u2", count, block.offset)
    block.offset += _SAMPLE_BYTES * count
    return samples * (-1e-6 * scale)


def _event_table(block: Block, tick_m: float, notes: list[str]) -> _EventTable:
    summary = {}
    rows: list[dict[str, Any]] = []
    try:
        for _ in range(block.take("H", "event count")):
            rows.append(block.fields(layout.EVENT, last_required="code"))
        summary = block.fields(layout.EVENT_SUMMARY, last_required=None)
    except InputError:
        notes.append(f"the event table is cut short after {len(rows)} events")

    events = []
    for row, reflectance_db in zip(rows, _reflectances_db(rows), strict=True):
        event = StoredEvent(
            position_m=row["time"] * tick_m,
            loss_db=row["loss"] / layout.COUNTS_PER_DB,
            reflectance_db=reflectance_db,
            code=row["code"],
            slope_db_per_km=row["slope"] / layout.COUNTS_PER_DB,
            comment=row.get("comment", ""),
        )
        events.append(event)
    events.sort(key=lambda event: event.position_m)
    return _EventTable(events, summary)


def _reflectances_db(rows: list[dict[str, Any]]) -> list[float | None]:
    """Return each event's reflectance. Makers store "none" as 0, as -100 dB, or as the lowest integer."""
    stored_counts = [row["reflectance"] for row in rows]
    real_counts = {counts for counts in stored_counts if 0 < abs(counts) < _NO_REFLECTANCE_COUNTS}
    sign = 1
    if all(counts > 0 for counts in real_counts):  # some makers leave out the minus sign
        sign = -1
    reflectances_db: list[float | None] = []
    for counts in stored_counts:
        if counts in real_counts:
            reflectances_db.append(sign * counts / layout.COUNTS_PER_DB)
        else:
            reflectances_db.append(None)
    return reflectances_db
