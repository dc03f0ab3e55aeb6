"""EXFO's .bdr and .trc files. The tests pack their own, by the layout in docs/reference/trace-files.md."""

import math
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fiberhil as library
from fiberhil.core.errors import InputError
from fiberhil.formats.exfo import parse_exfo
from fiberhil.formats.exfo.tree import MAX_DEPTH, parse_tree

LIGHT_M_PER_S = 299_792_458


def laid_out(tree):
    """Return the unpacked record of a dictionary with one key, whose node is at byte 12."""
    record = bytearray(12)

    def add(name, value):
        offset = len(record)
        record.extend(bytes(16) + name.encode() + b"\0")
        if isinstance(value, dict):
            children = [add(*child) for child in value.items()]
            type_code = 0
            data = struct.pack(f"<{len(children) + 1}I", *children, 0)
        elif isinstance(value, int):
            type_code = 1
            data = struct.pack("<i", value)
        elif isinstance(value, bytes):
            type_code = 2
            data = value
        elif isinstance(value, float):
            type_code = 3
            data = struct.pack("<d", value)
        else:
            type_code = 4
            data = f"{value}\0".encode("utf-16-le")
        struct.pack_into("<4I", record, offset, offset + 16, type_code, len(data), len(record))
        record.extend(data)
        return offset

    add(*next(iter(tree.items())))
    return record


def as_record(unpacked, declared_size=None):
    data = b"AppReg Format Ex  \0\0" + struct.pack("<4I", 2, declared_size or len(unpacked), 1, 0)
    for start in range(0, len(unpacked), 32_768):
        chunk = zlib.compress(unpacked[start : start + 32_768])
        data += struct.pack("<I", len(chunk)) + chunk
    return data


def packed(unpacked, declared_size=None):
    return as_record(bytes(16)) + as_record(unpacked, declared_size)


def trace_node(trace, **changes):
    counts = np.round((trace.level_db - trace.level_db.max() + 60).clip(0) * 1024)
    return {
        "RawSamples": counts.astype("<u2").tobytes(),
        "ScaleFactor": 1024.0,
        "SamplingPeriod": 2 * trace.spacing_m * trace.group_index / LIGHT_M_PER_S,
        "Wavelength": trace.wavelength_nm * 1e-9,
        "Pulse": trace.pulse_width_ns * 1e-9,
        "Date": "2026-06-15T17:19:21",
        "FiberSectionCharacteristics": {"Section0": {"Ior": trace.group_index, "Rbs": -82.0}},
    } | changes


def bdr_tree(from_a, from_b, fiber_id="f1", table=None):
    fiber = {"Identifier": fiber_id, "LocationA": "Köln", "LocationB": "北京"}
    pair = {"TraceAB": from_a, "TraceBA": from_b, "EventTable": table or {}}
    fibers = {
        "BidirectionalFiber0": {
            "BidirectionalTraces": {"BidirectionalTrace0": pair},
            "FiberAB": fiber,
            "FiberBA": fiber,
        }
    }
    return {"OtdrFile": {"OtdrData": {"BidirectionalFibers": fibers}}}


def trc_tree(*fibers):
    nodes = {}
    for number, traces in enumerate(fibers):
        nodes[f"Fiber{number}"] = {"Traces": {f"Trace{place}": node for place, node in enumerate(traces)}}
    return {"OtdrFile": {"OtdrData": {"Fibers": nodes}}}


SMALL = {
    "RawSamples": struct.pack("<4H", 40960, 40448, 512, 65535),
    "ScaleFactor": 1024.0,
    "SamplingPeriod": 5e-8,
    "Wavelength": 1.55e-6,
    "Pulse": 2.4999999999999998e-6,
    "Duration": 60,
    "Date": "1970-01-02T00:00:01",
    "FiberSectionCharacteristics": {"Section0": {"Ior": 1.5, "Rbs": -83.0}},
    "ModuleInformation": {"ModelName": "M-1", "SerialNumber": "77"},
    "EventTable": {
        "Event0": {"Type": 3, "Status": 72, "Position": 0.0, "Loss": math.nan, "Reflectance": -59.0},
        "Event1": {"Position": 0.0, "Length": 2000.0, "Loss": 0.4},
        "Event2": {"Type": 2, "Status": 132, "Position": 2000.0, "Loss": 0.1, "Reflectance": math.nan},
    },
}
TWO_WAY = {
    "Event0": {"MeanPosition": 0.0, "MeanLoss": 0.4},
    "Event1": {
        "Type": 2,
        "MeanPosition": 9.0,
        "MeanLoss": 0.2,
        "EventAB": {"Loss": 0.5},
        "EventBA": {"Loss": -0.1},
    },
}
SMALL_RECORD = bytes(laid_out(bdr_tree(SMALL, SMALL, table=TWO_WAY)))


def test_each_value_is_read_in_our_units():
    traces = parse_exfo(packed(SMALL_RECORD))
    assert list(traces) == ["ab_1550", "ba_1550"]
    assert traces.two_way == ((1550, 9.0, 0.2, 0.5, -0.1),)
    trace = traces["ba_1550"]
    assert list(trace.level_db) == [40, 39.5, 0.5, 65535 / 1024]
    assert trace.spacing_m == pytest.approx(5e-8 * LIGHT_M_PER_S / 2 / 1.5)
    assert (trace.pulse_width_ns, trace.backscatter_db, trace.unix_time_s) == (2500, -83, 86_401)
    assert trace.info["location_a"] == "Köln"
    assert trace.info["location_b"] == "北京"
    assert trace.info["module"] == "M-1"
    start, end = trace.events
    assert (start.source, start.reflectance_db, start.loss_db) == ("found", -59, 0)
    assert (end.source, end.reflective, end.slope_db_per_km) == ("end", False, 0.2)


def test_a_trc_file_names_its_traces_by_wavelength():
    at_1310 = SMALL | {"Wavelength": 1.31e-6}
    traces = parse_exfo(packed(laid_out(trc_tree([at_1310, SMALL, SMALL]))))
    assert list(traces) == ["1310", "1550", "1550_2"]
    assert parse_exfo(packed(laid_out(trc_tree([at_1310])))).wavelength_nm == 1310


def nested(depth):
    return {"a": nested(depth - 1) if depth else 1}


def with_the_root_as_its_own_child():
    record = laid_out({"a": {"b": 1}})
    struct.pack_into("<I", record, len(record) - 8, 12)
    return packed(record)


def with_branches_that_share_their_children():
    """Thirty levels, each of which lists the next twice, stand for a billion values."""
    record = bytearray(12)
    for _ in range(30):
        following = len(record) + 24
        record += struct.pack("<6I", 0, 0, 8, len(record) + 16, following, following)
    return packed(record + struct.pack("<4I", 0, 1, 4, 0))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not an EXFO file"),
        (packed(SMALL_RECORD)[:-9], "cut short"),
        (packed(SMALL_RECORD, 2**32 - 1), "over the limit of 64 MB"),
        (packed(bytes(30_000), 100), "more than it declares"),
        (packed(laid_out(nested(MAX_DEPTH + 1))), "deeper than the limit of 32"),
        (with_the_root_as_its_own_child(), "holds itself"),
        (with_branches_that_share_their_children(), "limit of 200,000 values"),
        (packed(laid_out(nested(MAX_DEPTH))), "no trace"),
        (packed(laid_out(trc_tree([SMALL], [SMALL]))), "2 fibers"),
        (packed(laid_out(trc_tree([SMALL] * 17))), "traces = 17"),
        (packed(laid_out(bdr_tree(SMALL, SMALL | {"SamplingPeriod": math.nan}))), "sampling period"),
        (packed(laid_out(bdr_tree(SMALL, SMALL | {"RawSamples": "text"}))), "number of points"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        parse_exfo(data)


NAMES = st.text("abcXYZ09", min_size=1, max_size=6)
LEAVES = (
    st.integers(-(2**31), 2**31 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.binary(max_size=20)
    | st.text(st.characters(categories=["L", "N"]), max_size=10)
)
TREES = st.recursive(LEAVES, lambda values: st.dictionaries(NAMES, values, max_size=4), max_leaves=20)


def holds(branch, name, value):
    if isinstance(value, dict):
        child = branch.branch(name)
        return child.keys() == value.keys() and all(holds(child, *item) for item in value.items())
    readers = {bytes: branch.binary, str: branch.text}
    return readers.get(type(value), branch.number)(name) == value


@given(TREES)
def test_any_tree_is_read_back(tree):
    assert holds(parse_tree(packed(laid_out({"root": tree}))), "root", tree)


@pytest.mark.parametrize("is_packed", [True, False], ids=["the file", "its tree"])
def test_any_damage_gives_usable_traces_or_an_input_error(is_packed):
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(1500):
        data = bytearray(packed(SMALL_RECORD) if is_packed else SMALL_RECORD)
        for place in rng.integers(len(data), size=rng.integers(1, 4)):
            data[place] = rng.choice([0, 255, rng.integers(256)])
        if rng.random() < 0.1:
            del data[rng.integers(len(data)) :]
        try:
            traces = parse_exfo(bytes(data) if is_packed else packed(data))
        except InputError:
            refused += 1
            continue
        for trace in traces.values():
            assert np.isfinite(trace.distance_m).all() and np.isfinite(trace.level_db).all()
            assert trace.pulse_m > 0
    assert 100 < refused < 1500


@pytest.fixture(scope="module")
def shots(tmp_path_factory):
    """A simulated cable of three fibers, as .sor files and as .bdr files. Fiber 2 has a bad splice."""
    folder = tmp_path_factory.mktemp("exfo")
    cable = {"fibers": 3, "closures_m": [3000], "length_m": 6000}
    fault = {"fiber": 2, "kind": "bad-splice", "position_m": 3000, "loss_db": 0.6}
    library.write(library.simulate({"cable": cable, "fault": [fault]}), folder / "sor")
    (folder / "bdr").mkdir()
    for number in (1, 2, 3):
        ends = [library.read(folder / f"sor/from_{end}/F00{number}_1550.sor") for end in "ab"]
        tree = bdr_tree(*map(trace_node, ends), fiber_id=f"f{number}")
        (folder / f"bdr/F{number}.bdr").write_bytes(packed(laid_out(tree)))
    return folder


@pytest.fixture
def job(fiberhil, shots):
    shutil.copytree(shots / "bdr", "job")


def test_a_cable_of_bdr_files_gives_what_its_sor_files_give(shots):
    from_bdr = library.cable(shots / "bdr", progress=False).to_dict()["fibers"]
    from_sor = library.cable(shots / "sor/from_a", shots / "sor/from_b", progress=False).to_dict()["fibers"]
    assert [fiber["verdict"] for fiber in from_bdr] == ["pass", "fail", "pass"]
    for ours, theirs in zip(from_bdr, from_sor, strict=True):
        for key in ("from_a_db", "from_b_db"):
            assert ours["splices"][0][key] == pytest.approx(theirs["splices"][0][key], abs=0.003)


def test_diagnose_takes_the_two_directions_together(fiberhil, job):
    Path("job/F2.bdr").rename("job/F2_AB.BDR")  # the trace's own direction counts, and not the file's name
    results = fiberhil("diagnose job/F2_AB.BDR --json").json
    assert [result["file"] for result in results] == ["job/F2_AB.BDR#ab_1550", "job/F2_AB.BDR#ba_1550"]
    for result in results:
        assert max(event["true_loss_db"] or 0 for event in result["events"]) == pytest.approx(0.6, abs=0.1)
    assert [result.to_dict() for result in library.diagnose("job/F2_AB.BDR").results] == results


def test_each_direction_finds_its_own_reference(fiberhil, job):
    shutil.copytree("job", "before")
    for reference in ("before", "before/F1.bdr"):
        for result in fiberhil("diagnose job/F1.bdr --json --reference", reference).json:
            assert result["reference"] == result["file"].replace("job", "before")
            assert result["changes"] == []


def test_inspect_and_convert_take_every_trace(fiberhil, job):
    (summary,) = fiberhil("inspect job/F1.bdr --json").json
    assert [trace["file"] for trace in summary["traces"]] == ["job/F1.bdr#ab_1550", "job/F1.bdr#ba_1550"]
    assert fiberhil("convert job/F1.bdr -o out --to sor").status == 0
    original = library.read("job/F1.bdr")["ba_1550"]
    assert np.ptp(library.read("out/F1_ba_1550.sor").level_db - original.level_db) <= 0.001
    assert "name it as job/F1.bdr#ab_1550" in fiberhil("convert job/F1.bdr -o one.sor").err
    assert fiberhil("convert job/F1.bdr#ab_1550 -o one.sor").status == 0
    assert "it has ab_1550, ba_1550" in fiberhil("inspect job/F1.bdr#ab_1310").err


def test_a_file_is_skipped_only_if_all_its_traces_lie_beside_it(fiberhil, job):
    fiberhil("convert job/F1.bdr job/F2.bdr#ab_1550 -o job --to sor")
    files = {Path(result["file"]).name for result in fiberhil("diagnose job --json").json}
    assert "F2.bdr#ba_1550" in files and "F1.bdr#ba_1550" not in files


def test_a_damaged_file_spoils_only_its_own_fiber(fiberhil, job):
    Path("job/F3.bdr").write_bytes(Path("job/F3.bdr").read_bytes()[:5000])
    outcome = fiberhil("cable job --json")
    assert [fiber["verdict"] for fiber in outcome.json] == ["pass", "fail", "unfit"]
    assert "cut short" in outcome.err


@pytest.mark.parametrize("name", ["fiber_109.bdr", "fiber_110.bdr"])
def test_real_files_agree_with_their_own_two_way_tables(reference, name):
    path = reference / "otdr/bdr" / name
    from_a, _ = library.diagnose(path).results
    errors_db = []
    for stored in library.read(path).two_way:
        event = from_a.analysis.near(stored.position_m)
        if event and event.true_loss_db is not None and stored.loss_db is not None:
            errors_db.append(abs(event.true_loss_db - stored.loss_db))
    assert len(errors_db) >= 12
    assert np.median(errors_db) <= 0.005


def test_a_real_file_holds_the_samples_of_its_exports(reference):
    traces = library.read(reference / "otdr/bdr/fiber_109.bdr")
    for direction in ("ab", "ba"):
        exported = library.read(reference / f"otdr/hard/long_haul_{direction}.sor")
        trace = traces[f"{direction}_1550"]
        assert np.ptp(trace.level_db - exported.level_db) <= 0.004
        assert trace.spacing_m == pytest.approx(exported.spacing_m, rel=1e-5)
        assert trace.unix_time_s == exported.unix_time_s
        assert [event.code for event in trace.events] == [event.code for event in exported.events]
