import binascii
import dataclasses
import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberhil.core.errors import InputError
from fiberhil.core.trace import StoredEvent, Trace
from fiberhil.formats.sor import encode_sor, parse_sor, read_sor
from fiberhil.simulator.otdr import LinkScenario

TICK_M = 1e-10 * 299_792_458 / 1.5


def handmade(
    version=2, points=1000, samples=1000, pulses=1, events=(), offsets=(0, 0, 0), text=b"F1", short=""
):
    """Pack a SOR file from the format's description, with no help from the writer.

    The file declares `points` and holds `samples`. `offsets` are those of the acquisition, the front panel and the
    user, in ticks. `text` is the fiber's ID. The map declares the block named `short` two bytes too short.
    """

    def in_version_2(code, *values):
        return struct.pack(f"<{code}", *values) if version == 2 else b""

    def title(name):
        return name.encode() + b"\0" if version == 2 else b""

    acquisition, front_panel, user = offsets
    general = b"ENC1\0" + text + b"\0" + in_version_2("H", 652) + struct.pack("<H", 1550) + b"A\0B\0\0BC"
    general += struct.pack("<i", user) + in_version_2("i", 0) + b"\0\0"

    fixed = struct.pack("<I2sHi", 0, b"mt", 1550, acquisition) + in_version_2("i", 0)
    fixed += struct.pack("<H", pulses)
    fixed += struct.pack("<H", 30) * pulses  # the pulse width
    fixed += struct.pack("<I", 500_000) * pulses  # the time for 10,000 points
    fixed += struct.pack("<I", points) * pulses
    fixed += struct.pack("<IHI", 150_000, 815, 100)  # the group index, the backscatter and the averages
    fixed += in_version_2("H", 300) + bytes(4) + in_version_2("i", 0)
    fixed += struct.pack("<i", front_panel) + bytes(12) + in_version_2("18x")

    table = struct.pack("<H", len(events))
    for number, (ticks, loss, reflectance, code) in enumerate(events):
        table += (
            struct.pack("<Hihhi8s", number, ticks, 190, loss, reflectance, code) + in_version_2("20x") + b"\0"
        )

    blocks = {
        "GenParams": general,
        "Maker": b"\1\2\3",
        "FxdParams": fixed,
        "KeyEvents": table + bytes(22),
        "DataPts": struct.pack("<IhIH", points, 1, points, 1470) + np.arange(samples, dtype="<u2").tobytes(),
    }
    entries = b""
    body = b""
    for name, content in blocks.items():
        block = title(name) + content
        declared_size = len(block) - 2 if name == short else len(block)
        entries += name.encode() + b"\0" + struct.pack("<HI", 100 * version, declared_size)
        body += block
    map_size = len(title("Map")) + 8 + len(entries)
    return title("Map") + struct.pack("<HIH", 100 * version, map_size, 1 + len(blocks)) + entries + body


def test_37_instrument_files_agree_with_their_tables(reference):
    expected = json.loads((reference / "otdr/sor/expected.json").read_text())
    assert len(expected) == 37
    for name, known in expected.items():
        trace = read_sor(reference / "otdr/sor" / name)
        settings = (trace.wavelength_nm, trace.pulse_width_ns, len(trace.level_db), trace.origin, trace.notes)
        assert settings == (
            known["wavelength_nm"],
            known["pulse_width_ns"],
            known["points"],
            "measured",
            (),
        ), name
        assert trace.spacing_m == pytest.approx(known["spacing_m"], abs=1e-6), name
        assert trace.start_m == pytest.approx(known["start_m"], abs=0.005), name
        events = [
            {key: getattr(event, key) for key in ("position_m", "loss_db", "reflective")}
            for event in trace.events
        ]
        assert events == [pytest.approx(event, abs=0.005) for event in known["events"]], name


@pytest.mark.parametrize("version", [1, 2])
def test_both_versions_are_read(version):
    trace = parse_sor(handmade(version, events=[(5000, 250, -45_500, b"1F9999LS")], text=b"\xe2\xee\xeb"))
    assert (trace.wavelength_nm, trace.pulse_width_ns, trace.backscatter_db) == (1550, 30, -81.5)
    assert trace.spacing_m == pytest.approx(50 * TICK_M)
    assert trace.level_db[100] == pytest.approx(-0.147)
    assert trace.events == (pytest.approx(StoredEvent(5000 * TICK_M, 0.25, -45.5, "1F9999LS", 0.19)),)
    assert trace.info["cable_id"] == "C1"


@pytest.mark.parametrize(
    ("offsets", "ticks"), [((0, 0, 700), -700), ((0, 40, 0), -40), ((-40, 40, 700), -740)]
)
def test_samples_and_events_share_one_axis(offsets, ticks):
    assert parse_sor(handmade(offsets=offsets)).start_m == pytest.approx(ticks * TICK_M)


@pytest.mark.parametrize("block", ["GenParams", "Maker", "FxdParams", "KeyEvents", "DataPts"])
def test_a_block_declared_two_bytes_short_gives_a_warning(block):
    trace = parse_sor(handmade(short=block))
    assert len(trace.notes) >= 1
    assert trace.level_db[998] == pytest.approx(-998 * 0.00147)


def test_the_axis_follows_the_samples_that_exist():
    trace = parse_sor(handmade(points=1000, samples=999))
    assert len(trace.distance_m) == len(trace.level_db) == 999
    assert "declares 1000 points" in trace.notes[-1]


def test_events_keep_their_order_precision_and_codes():
    codes = [b"0F9999OT", b"2E99992P", b"0M      ", b"0S      "] * 3
    no_reflectance = [0, -100_000, -2_147_483_647]  # three ways in which a file says that there is none
    rows = []
    for number, code in enumerate(codes):
        travel_time = 72_079 * (12 - number)  # so the farthest event comes first
        reflectance = no_reflectance[number % 3] if number else -20_001
        rows.append((travel_time, number, reflectance, code))
    events = parse_sor(handmade(events=rows)).events
    assert [event.position_m for event in events] == pytest.approx(1440.58 * np.arange(1, 13), rel=1e-5)
    assert [event.reflectance_db for event in events] == [None] * 11 + [-20.001]
    assert [(event.code, event.reflective, event.saturated, event.source) for event in events[:4]] == [
        ("0S", False, False, "other"),
        ("0M", False, False, "moved"),
        ("2E99992P", True, True, "end"),
        ("0F9999OT", False, False, "found"),
    ]


def test_a_reflectance_stored_without_its_sign_gets_it():
    assert parse_sor(handmade(events=[(0, 0, 45_000, b"1F9999LS")])).events[0].reflectance_db == -45


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a SOR file"),
        (b"distance_m,level_db\n0,1\n", "not a SOR file"),
        (handmade()[:1200], "cut short"),
        (handmade(pulses=2), "2 pulse widths"),
        (handmade(points=2**32 - 1), "allowed: 2 to 2000000"),
        (handmade(points=5000), "holds only 1000"),
        (bytes(33_000_000), "limit of 32 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_names_the_cause(tmp_path, data, message):
    path = tmp_path / "a.sor"
    path.write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_sor(path)


SEEDS = [handmade(version, 50, 50, events=[(10, 1, -40_000, b"1F9999LS")] * 2) for version in (1, 2)]


@settings(max_examples=1500)
@given(
    st.sampled_from(SEEDS),
    st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 4), st.binary(max_size=4)), min_size=1, max_size=4
    ),
)
def test_fuzzed_bytes_give_a_sound_trace_or_a_named_error(data, edits):
    for at, removed, inserted in edits:
        data = data[:at] + inserted + data[at + (removed or len(inserted)) :]
    try:
        trace = parse_sor(data)
    except InputError:
        return
    assert 2 <= len(trace.level_db) <= len(data) / 2
    assert np.isfinite(trace.level_db).all()
    assert (np.diff(trace.distance_m) > 0).all()


@pytest.fixture(scope="module")
def simulated():
    return LinkScenario(otdr={"launch_lead_m": 200}, fault=[{"kind": "bend"}]).shoot().trace


def test_what_is_written_is_read_back_and_says_it_is_synthetic(simulated):
    data = encode_sor(simulated)
    trace = parse_sor(data)
    np.testing.assert_allclose(trace.level_db, simulated.level_db, atol=0.00051)
    np.testing.assert_allclose(trace.distance_m, simulated.distance_m, atol=0.05)
    assert trace.events == tuple(pytest.approx(event, abs=0.011) for event in simulated.events)
    assert trace.origin == parse_sor(encode_sor(trace)).origin == "simulated"
    assert b"SYNTHETIC" in data
    assert binascii.crc_hqx(data[:-2], 0xFFFF) == int.from_bytes(data[-2:], "little")


def test_levels_outside_the_usual_range_keep_their_shape():
    trace = Trace(np.linspace(30, -90, 100), 2.0, wavelength_nm=1310, pulse_width_ns=10)
    np.testing.assert_allclose(parse_sor(encode_sor(trace)).level_db, trace.level_db - 30, atol=0.001)
    with pytest.raises(InputError, match="`wavelength_nm`"):
        encode_sor(dataclasses.replace(trace, wavelength_nm=None))


def test_otdrs_reads_what_is_written(simulated, tmp_path):
    otdrs = pytest.importorskip("otdrs")
    path = tmp_path / "a.sor"
    path.write_bytes(encode_sor(simulated))
    theirs = otdrs.parse_file(str(path))
    np.testing.assert_allclose(
        np.array(theirs.data_points.scale_factors[0].data) / -1e3, simulated.level_db, atol=0.00051
    )
    assert theirs.key_events.number_of_key_events == len(simulated.events)
    assert theirs.key_events.last_key_event.event_code == "1E9999"
    assert theirs.fixed_parameters.pulse_widths_used == [100]


def test_pyotdr_reads_what_is_written(simulated, tmp_path):
    read = pytest.importorskip("pyotdr.read")
    path = tmp_path / "a.sor"
    path.write_bytes(encode_sor(simulated))
    status, theirs, lines = read.sorparse(str(path))
    assert (status, theirs["Cksum"]["match"], len(lines)) == ("ok", True, len(simulated.level_db))
    assert theirs["FxdParams"]["resolution"] == pytest.approx(1, abs=1e-4)
    assert float(theirs["KeyEvents"]["event 3"]["distance"]) == pytest.approx(4.0)


def test_a_moved_end_a_signed_coefficient_and_an_empty_table():
    plain = Trace(np.linspace(-10, -20, 100), 1.0, wavelength_nm=1550, pulse_width_ns=100, backscatter_db=-80)
    data = encode_sor(plain)
    assert b"KeyEvents" not in data
    stated = struct.pack("<IH", 146_820, 800)
    assert parse_sor(data.replace(stated, struct.pack("<Ih", 146_820, -800))).backscatter_db == -80
    assert (stated in data, StoredEvent(50, 0, None, "0D9999LS").source) == (True, "end")
