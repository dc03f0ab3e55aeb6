"""Turn a trace into a SOR file of version 2."""

import binascii
import math
import struct
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.core.version import __version__
from fiberhil.formats.sor import layout

_MAP_HEAD = struct.Struct("<HIH")  # the version, the map's size, and the number of blocks
_MAP_ENTRY = struct.Struct("<HI")  # a block's version and size, which follow its title
_CHECKSUM = struct.Struct("<H")
_MAX_LENGTH_M = 1e7
_MAX_SPAN_DB = 4000  # from the highest level to the lowest; the coarsest scale reaches little further
_MAX_SAMPLE = 65_535
_USUAL_SCALE = 1000  # millionths of a dB for each count
_SINGLE_MODE_FIBER = 652  # ITU-T G.652; assumed unless the trace has kept a type


def encode_sor(trace: Trace) -> bytes:
    """Return a trace as the bytes of a SOR file. The trace must state its wavelength and its pulse width.

    A simulated trace is marked as synthetic in its comment and its supplier block. SOR levels are negative, so a
    trace that rises above 0 dB is shifted down to it.
    """
    if not (trace.wavelength_nm and trace.pulse_width_ns):
        raise InputError(
            "a SOR file needs the wavelength and the pulse width; "
            f"add {argument('wavelength_nm')} and {argument('pulse_width_ns')}"
        )
    length_m = abs(trace.start_m) + len(trace.level_db) * trace.spacing_m
    in_range("the trace's length_m", length_m, 0, _MAX_LENGTH_M)
    tick_m = layout.tick_m(round(trace.group_index, 5))  # the reader will see the rounded index
    info = _info(trace)
    kept = _kept_counts(trace, tick_m)

    blocks = {
        "GenParams": _pack(layout.GENERAL, info | _general_fields(trace, tick_m) | kept),
        "SupParams": _pack(layout.SUPPLIER, info),
        "FxdParams": _pack(layout.FIXED, _fixed_fields(trace, tick_m) | kept),
    }
    if trace.events:  # some readers refuse an empty table, because its summary belongs to the last event
        blocks["KeyEvents"] = _event_table(trace, tick_m, kept)
    blocks["DataPts"] = _samples(trace)
    blocks["Cksum"] = bytes(_CHECKSUM.size)
    return _assembled(blocks)


def _assembled(blocks: dict[str, bytes]) -> bytes:
    """Put a map before the blocks, and the checksum into the last of them."""
    entries = b""
    body = b""
    for name, content in blocks.items():
        title = name.encode() + b"\0"
        entries += title + _MAP_ENTRY.pack(layout.VERSION_2, len(title) + len(content))
        body += title + content
    map_size = len(layout.MAP_TITLE) + _MAP_HEAD.size + len(entries)
    map_head = _MAP_HEAD.pack(layout.VERSION_2, map_size, 1 + len(blocks))
    data = layout.MAP_TITLE + map_head + entries + body[: -_CHECKSUM.size]
    return data + _CHECKSUM.pack(binascii.crc_hqx(data, 0xFFFF))


def _info(trace: Trace) -> dict[str, Any]:
    """Return the text fields. Only a measured trace may pass for an instrument's own."""
    info = {}
    if trace.origin != "measured":
        info = {"supplier": "fiberhil", "software": __version__}
    info |= trace.info
    if trace.origin == "simulated":
        mark = f"{layout.SYNTHETIC} trace simulated by fiberhil, not a measurement"
        info["other"] = mark
        info["comment"] = info.get("comment") or mark
        info.setdefault("mainframe", "simulator")
    return info


def _kept_counts(trace: Trace, tick_m: float) -> dict[str, float]:
    counts = {}
    for kept in layout.kept_fields(tick_m):
        if kept.key in trace.stored:
            counts[kept.field_name] = trace.stored[kept.key] / kept.value_per_count
    return counts


def _general_fields(trace: Trace, tick_m: float) -> dict[str, Any]:
    return {
        "language": "EN",
        "fiber_type": _SINGLE_MODE_FIBER,
        "wavelength_nm": trace.wavelength_nm,
        "condition": "OT",  # "other": neither as built nor as repaired
        "user_offset": trace.launch_lead_m / tick_m,
        "user_offset_distance": 10 * trace.launch_lead_m,  # distances are in tenths of a meter
    }


def _fixed_fields(trace: Trace, tick_m: float) -> dict[str, Any]:
    assert trace.wavelength_nm and trace.pulse_width_ns
    point_count = len(trace.level_db)
    skipped_m = max(trace.start_m, 0)  # a negative start is a launch lead, which is the user offset
    return {
        "unix_time_s": trace.unix_time_s,
        "distance_unit": "mt",
        "wavelength": 10 * trace.wavelength_nm,
        "acquisition_offset": skipped_m / tick_m,
        "acquisition_offset_distance": 10 * skipped_m,
        "pulse_count": 1,
        "pulse_width_ns": max(trace.pulse_width_ns, 1),
        "time_per_10000_points": layout.POINTS_PER_STATED_TIME * trace.spacing_m / tick_m,
        "points": point_count,
        "group_index": layout.COUNTS_PER_GROUP_INDEX * trace.group_index,
        "backscatter": -10 * (trace.backscatter_db or 0),
        "averages": trace.averages,
        "range": point_count * trace.spacing_m / tick_m,
        "range_distance": 10 * point_count * trace.spacing_m,
        "noise_floor_scale": _USUAL_SCALE,
        "trace_type": "ST",  # a standard trace
    }


def _pack(fields: layout.Layout, values: dict[str, Any]) -> bytes:
    """Encode the fields of a block. A field that has no value is zero, or empty."""
    parts = []
    for field in fields:
        if field.is_text:
            parts.append(_packed_text(field, values.get(field.name, "")))
        else:
            limits = np.iinfo(field.code)
            number = in_range(f"for SOR, the {field.name}", values.get(field.name, 0), limits.min, limits.max)
            parts.append(struct.pack(f"<{field.code}", round(float(number))))
    return b"".join(parts)


def _packed_text(field: layout.Field, text: str) -> bytes:
    encoded = text.replace("\0", " ").encode(errors="replace")
    if field.code == layout.TEXT:
        return encoded + b"\0"
    return struct.pack(field.code, encoded)


def _samples(trace: Trace) -> bytes:
    """Encode the levels as depths below 0 dB, in steps of 0.001 dB or as much coarser as their span needs."""
    top_db = max(float(trace.level_db.max()), 0)
    depth_db = top_db - trace.level_db.astype(float)
    in_range("the trace's span_db", depth_db.max(), 0, _MAX_SPAN_DB)
    finest_scale = math.ceil(1e6 * depth_db.max() / (_MAX_SAMPLE + 0.4))  # the 0.4 is lost in rounding
    scale = max(finest_scale, _USUAL_SCALE)
    scale_count = 1
    head = struct.pack("<IhIH", len(depth_db), scale_count, len(depth_db), scale)
    return head + np.rint(1e6 * depth_db / scale).astype("<u2").tobytes()


def _event_table(trace: Trace, tick_m: float, kept: dict[str, float]) -> bytes:
    """Encode the events and their summary. Each event is taken to be one pulse long."""
    starts = [event.position_m / tick_m for event in trace.events]
    ends = [start + trace.pulse_m / tick_m for start in starts]
    previous_ends = [0, *ends[:-1]]
    next_starts = [*starts[1:], ends[-1]]
    parts = [struct.pack("<H", len(trace.events))]
    for index, event in enumerate(trace.events):
        row = {
            "number": index + 1,
            "time": starts[index],
            "slope": layout.COUNTS_PER_DB * event.slope_db_per_km,
            "loss": np.clip(layout.COUNTS_PER_DB * event.loss_db, -32_768, 32_767),  # the field has 16 bits
            "reflectance": layout.COUNTS_PER_DB * (event.reflectance_db or 0),
            "code": event.code.ljust(8),
            "previous_end": previous_ends[index],
            "start": starts[index],
            "end": ends[index],
            "next_start": next_starts[index],
            "peak": starts[index],
            "comment": event.comment,
        }
        parts.append(_pack(layout.EVENT, row))
    parts.append(_pack(layout.EVENT_SUMMARY, _summary(trace, tick_m) | kept))
    return b"".join(parts)


def _summary(trace: Trace, tick_m: float) -> dict[str, float]:
    """Return the total loss up to the fiber's end. A table without an end has no summary."""
    sources = [event.source for event in trace.events]
    if "end" not in sources:
        return {}
    events = trace.events[: sources.index("end") + 1]
    positions_m = [event.position_m for event in events]
    section_lengths_km = np.diff([0, *positions_m]) / 1e3
    fiber_loss_db = section_lengths_km @ [event.slope_db_per_km for event in events]
    event_loss_db = sum(event.loss_db for event in events[:-1])
    return {
        "total_loss": layout.COUNTS_PER_DB * (fiber_loss_db + event_loss_db),
        "loss_end": positions_m[-1] / tick_m,
    }
