"""Turn a trace into a SOR file of version 2."""

import binascii
import math
import struct
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace, pulse_length_m
from fiberhil.core.version import __version__
from fiberhil.formats.sor import layout

_VERSION = 200
_TOP_CODE = 65535


def encode_sor(trace: Trace) -> bytes:
    """Return the file's bytes. A simulated trace is marked as synthetic in its comment and its supplier block.

    SOR levels are negative, so a trace that rises above 0 dB is shifted down to it.
    """
    if not (trace.wavelength_nm and trace.pulse_width_ns):
        raise InputError(
            "a SOR file needs the wavelength and the pulse width; "
            f"add {argument('wavelength_nm')} and {argument('pulse_width_ns')}"
        )
    tick_m = layout.tick_m(round(trace.group_index, 5))
    points = len(trace.level_db)
    in_range("the trace's length_m", abs(trace.start_m) + points * trace.spacing_m, 0, 1e7)
    info: dict[str, Any] = (
        {} if trace.origin == "measured" else {"supplier": "fiberhil", "software": __version__}
    ) | trace.info
    if trace.origin == "simulated":
        mark = f"{layout.SYNTHETIC} trace simulated by fiberhil, not a measurement"
        info |= {
            "other": mark,
            "comment": info.get("comment") or mark,
            "mainframe": info.get("mainframe", "simulator"),
        }
    general = {"language": "EN", "fiber_type": 652, "wavelength_nm": trace.wavelength_nm, "condition": "OT"}
    fixed = {
        "unix_time_s": trace.unix_time_s,
        "distance_unit": "mt",
        "wavelength": 10 * trace.wavelength_nm,
        "pulse_count": 1,
        "pulse_width_ns": max(trace.pulse_width_ns, 1),
        "time_per_10000_points": 1e4 * trace.spacing_m / tick_m,
        "points": points,
        "group_index": 1e5 * trace.group_index,
        "backscatter": -10 * (trace.backscatter_db or 0),
        "averages": trace.averages,
        "range": points * trace.spacing_m / tick_m,
        "range_distance": 10 * points * trace.spacing_m,
        "noise_floor_scale": 1000,
        "trace_type": "ST",
    }
    # Samples before the link are a launch lead, which is what the user offset means.
    offset, name = (general, "user_offset") if trace.start_m < 0 else (fixed, "acquisition_offset")
    offset |= {name: abs(trace.start_m) / tick_m, f"{name}_distance": 10 * abs(trace.start_m)}
    kept = {
        field: trace.stored[name] / worth
        for name, (field, worth) in layout.KEPT.items()
        if name in trace.stored
    }
    kept |= {
        field: trace.stored[name] / tick_m
        for name, field in layout.KEPT_PLACES.items()
        if name in trace.stored
    }
    blocks = {
        "GenParams": _pack(layout.GENERAL, info | general | kept),
        "SupParams": _pack(layout.SUPPLIER, info),
        "FxdParams": _pack(layout.FIXED, fixed | kept),
        "KeyEvents": _events(trace, tick_m, pulse_length_m(trace.pulse_width_ns, trace.group_index), kept),
        "DataPts": _samples(trace),
        "Cksum": bytes(2),
    }
    if not trace.events:  # the summary belongs to the last event, so some readers refuse an empty table
        del blocks["KeyEvents"]
    titled = {name.encode() + b"\0": content for name, content in blocks.items()}
    entries = b"".join(
        title + struct.pack("<HI", _VERSION, len(title + content)) for title, content in titled.items()
    )
    head = b"Map\0" + struct.pack("<HIH", _VERSION, 12 + len(entries), 1 + len(blocks)) + entries
    data = (head + b"".join(title + content for title, content in titled.items()))[:-2]
    return data + struct.pack("<H", binascii.crc_hqx(data, 0xFFFF))


def _pack(fields: layout.Layout, values: dict[str, Any]) -> bytes:
    """Fields that have no value are zero, or empty."""
    parts = []
    for name, code, _ in fields:
        if code[-1] in "zs":
            text = values.get(name, "").replace("\0", " ").encode(errors="replace")
            parts.append(text + b"\0" if code == "z" else struct.pack(code, text))
        else:
            span = np.iinfo(code)
            number = in_range(f"for SOR, the {name}", values.get(name, 0), span.min, span.max)
            parts.append(struct.pack(f"<{code}", round(float(number))))
    return b"".join(parts)


def _samples(trace: Trace) -> bytes:
    depth_db = max(float(trace.level_db.max()), 0) - trace.level_db.astype(float)
    in_range("the trace's span_db", depth_db.max(), 0, 4000)
    scale = max(math.ceil(1e6 * depth_db.max() / (_TOP_CODE + 0.4)), 1000)
    head = struct.pack("<IhIH", len(depth_db), 1, len(depth_db), scale)
    return head + np.rint(1e6 * depth_db / scale).astype("<u2").tobytes()


def _events(trace: Trace, tick_m: float, pulse_m: float, kept: dict[str, Any]) -> bytes:
    starts = [event.position_m / tick_m for event in trace.events]
    ends = [start + pulse_m / tick_m for start in starts]
    rows = [
        {
            "number": place + 1,
            "time": starts[place],
            "slope": 1e3 * event.slope_db_per_km,
            "loss": min(max(1e3 * event.loss_db, -32768), 32767),
            "reflectance": 1e3 * (event.reflectance_db or 0),
            "code": event.code.ljust(8),
            "previous_end": [0, *ends][place],
            "start": starts[place],
            "end": ends[place],
            "next_start": [*starts, ends[-1]][place + 1],
            "peak": starts[place],
            "comment": event.comment,
        }
        for place, event in enumerate(trace.events)
    ]
    end = next((place for place, event in enumerate(trace.events) if event.source == "end"), None)
    summary = {}
    if end is not None:
        lengths_km = np.diff([0, *(event.position_m for event in trace.events[: end + 1])]) / 1e3
        fiber_db = lengths_km @ [event.slope_db_per_km for event in trace.events[: end + 1]]
        total_db = fiber_db + sum(event.loss_db for event in trace.events[:end])
        summary = {"total_loss": 1e3 * total_db, "loss_end": starts[end]}
    table = b"".join(_pack(layout.EVENT, row) for row in rows)
    return struct.pack("<H", len(rows)) + table + _pack(layout.EVENT_SUMMARY, summary | kept)
