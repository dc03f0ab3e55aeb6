"""What the page's commands do, without a browser."""

import errno
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fiberhil as library
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.reports.progress import Progress
from fiberhil.viewer.envelope import COLUMNS, drawn_samples
from fiberhil.viewer.tab import Tab
from fiberhil.viewer.view import open_workspace

JOB = Path("cable/job.toml")
BEND_M = 3500  # on the trace from end A, after a reel of 500 m


def workspace_of(paths, reference=None, cable=None):
    return open_workspace(paths, None, reference, cable, Overrides(), Progress(False))


def at_the_bend(workspace):
    tab = Tab(workspace)
    tab.do("find", text="4")
    tab.do("select", position_m=BEND_M)
    return tab


def message_of(tab):
    return tab.link.panels["message"].strip()


def stored():
    return tomllib.loads(JOB.read_text())


@given(count=st.integers(2, 700_000), shares=st.tuples(*[st.floats(-0.5, 1.5)] * 2), seed=st.integers(0, 99))
def test_no_peak_or_dip_is_lost_at_any_zoom(count, shares, seed):
    level_db = np.zeros(count)
    peak, dip = np.random.default_rng(seed).choice(count, 2, replace=False)
    level_db[[peak, dip]] = 1, -1
    first, stop = sorted(round(share * count) for share in shares)
    indexes = drawn_samples(level_db, first, stop)
    assert {0, peak, dip, count - 1} <= set(indexes)
    assert len(indexes) <= 3.5 * COLUMNS and (np.diff(indexes) > 0).all()
    if stop - first <= COLUMNS:
        assert set(range(max(first, 0), min(stop, count))) <= set(indexes)


def assert_markers_give_the_table(workspace):
    tab = Tab(workspace)
    compared = 0
    for index in range(len(workspace.subject.keys)):
        tab.do("open", index=index)
        for choice in tab.trace.opened.choices:
            tab.trace.open(choice.key, choice.path)
            for row in tab.trace.shown.rows:
                if row.loss_db is not None:
                    tab.trace.select(row.position_m)
                    readouts = dict(tab.trace.measure().readouts)
                    assert readouts["Loss"].startswith(f"{row.loss_db:z.3f} ±"), (choice.path, row)
                    compared += 1
    assert compared >= 20


@pytest.mark.parametrize("cable", [True, False])
def test_a_marker_s_loss_is_the_table_s(ends, cable):
    assert_markers_give_the_table(workspace_of(ends, cable=cable))


@pytest.mark.parametrize("cable", [True, False])
def test_a_marker_s_loss_is_the_table_s_on_real_files(reference, cable):
    assert_markers_give_the_table(workspace_of(reference / "otdr/bdr", cable=cable))


def test_a_cable_s_table_is_that_of_the_command(ends):
    tab = Tab(workspace_of(ends))
    tab.do("find", text="2")
    tab.do("choose_trace", index=1)
    splices = library.cable(*ends, progress=False).to_dict()["fibers"][1]["splices"]
    rows = [row for row in tab.trace.shown.rows if row.name.startswith("closure")]
    shown = [(row.loss_db, row.other_db, row.mean_db) for row in reversed(rows)]
    listed = [(splice["from_b_db"], splice["from_a_db"], splice["loss_db"]) for splice in splices]
    assert np.array(shown) == pytest.approx(np.array(listed))
    assert [row.fails for row in rows] == [False, True]


def test_the_map_s_keys_open_a_splice_and_the_next_fiber_stays_at_it(ends):
    tab = Tab(workspace_of(ends))
    tab.do("zoom", factor=0.5)
    tab.do("move_cursor", columns=4, rows=3)
    assert tab.map.figure.x_range.start < 4 < tab.map.figure.x_range.end
    tab.do("open_at_cursor")
    assert (tab.trace.opened.entry.label, tab.trace.selected.name) == ("Fiber 5", "closure 2")
    tab.do("choose_trace", index=1)
    tab.do("open_next", step=1)
    assert (tab.trace.shown.path, tab.trace.selected.name) == (
        Path("cable/from_b/F006_1550.sor"),
        "closure 2",
    )


def test_the_other_direction_and_wavelength_lie_on_the_same_event(fiberhil):
    cable = {"fibers": 1, "length_m": 9000, "closures_m": [2000], "wavelengths_nm": [1310, 1550]}
    fault = {"fiber": 1, "kind": "dirty-connector", "position_m": 3000}
    library.write(library.simulate({"cable": cable, "fault": [fault]}), "cable")
    Path("one").mkdir()
    for end, direction in (("a", "ab"), ("b", "ba")):
        for nm in (1310, 1550):
            shutil.copy(f"cable/from_{end}/F001_{nm}.sor", f"one/F1_{direction}_{nm}.sor")
    for workspace in (workspace_of("one"), workspace_of(["cable/from_a", "cable/from_b"])):
        shown = workspace.subject.open(workspace.subject.keys[0]).shown
        assert sorted(overlay.role for overlay in shown.overlays) == ["direction", "wavelength"]
        for overlay in shown.overlays:
            distances_m = overlay.origin_m + overlay.scale * overlay.trace.distance_m
            near = np.abs(distances_m - 4000) < 500
            assert distances_m[near][overlay.trace.level_db[near].argmax()] == pytest.approx(4000, abs=20)


@pytest.mark.parametrize("cable", [True, False])
def test_an_edit_counts_from_the_file_s_own_zero(ends, cable):
    path = Path("cable/from_a/F004_1550.sor")
    trace = library.read(path)
    library.write(
        library.Trace(**vars(trace) | {"start_m": trace.start_m - 500, "events": ()}), path, overwrite=True
    )
    tab = Tab(workspace_of(ends, cable=cable))
    tab.do("find", text="4" if cable else "from_a/F004")
    tab.do("select", position_m=BEND_M if cable else BEND_M - 500)
    tab.do("edit", action="rename", kind="ghost", why="an echo")
    assert stored()["edit"][0]["position_m"] == pytest.approx(3000, abs=5)
    assert tab.trace.selected.event.kind == "ghost"
    assert library.diagnose(path, job=JOB).edits[0].is_applied


def test_an_edit_that_cannot_be_applied_is_not_saved(ends):
    tab = at_the_bend(workspace_of(ends))
    tab.do("edit", action="add", why="twice")
    assert "another event lies within a pulse" in message_of(tab)
    tab.do("edit", action="remove", why=" ")
    assert "Give the reason" in message_of(tab)
    assert not JOB.exists() and tab.trace.opened.entry.verdict == "fail"


def test_no_verdict_is_shown_that_could_not_be_saved(ends, monkeypatch):
    JOB.write_text('customer = "Kept"\n')
    workspace = workspace_of(ends)
    tab = at_the_bend(workspace)

    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    tab.do("edit", action="remove", why="a coil", everywhere=True)
    assert "No space left" in message_of(tab)
    assert workspace.subject.entry("4").verdict == "fail"
    assert JOB.read_text() == 'customer = "Kept"\n'
    assert sorted(path.name for path in JOB.parent.iterdir()) == ["from_a", "from_b", "job.toml"]


def test_an_empty_job_file_takes_the_first_edit(ends):
    JOB.touch()
    tab = at_the_bend(workspace_of(ends))
    tab.do("edit", action="remove", why="a coil")
    assert [edit["why"] for edit in stored()["edit"]] == ["a coil"]


def test_what_is_typed_into_the_job_file_meanwhile_is_kept(ends):
    workspace = workspace_of(ends)
    tab = at_the_bend(workspace)
    tab.do("edit", action="rename", kind="splice", why="first")
    JOB.write_text('# Ask Kim\ncustomer = "By hand"\n' + JOB.read_text())
    tab.do("undo")
    tab.do("edit", action="remove", why="second")
    assert [edit["why"] for edit in stored()["edit"]] == ["first", "second"]
    assert JOB.read_text().startswith('# Ask Kim\ncustomer = "By hand"')

    half_typed = JOB.read_text() + "\n[limits"
    JOB.write_text(half_typed)
    tab.do("undo")
    tab.do("save_job", revision=workspace.revision, title="New")
    assert "Nothing is saved until it is mended" in message_of(tab)
    assert JOB.read_text() == half_typed


def test_a_tab_that_is_behind_cannot_withdraw_another_s_edit(ends):
    workspace = workspace_of(ends)
    first = at_the_bend(workspace)
    second = at_the_bend(workspace)
    first.do("edit", action="remove", why="a coil", everywhere=True)
    second.do("withdraw", index=0, revision=0)
    assert len(stored()["edit"]) == 2 and second.trace.opened.entry.verdict == "pass"
    second.do("withdraw", index=0, revision=workspace.revision)
    assert [edit["file"] for edit in stored()["edit"]] == ["from_b/F004_1550.sor"]


def test_the_form_keeps_meters_in_the_file_and_judges_again(ends):
    JOB.write_text('distance_unit = "ft"\n[cable]\nreel_a_m = 500.123\nfibers = [1, 2, 3, 4, 5, 6]\n')
    workspace = workspace_of(ends)
    tab = Tab(workspace)

    def save(texts):
        tab.do("save_job", revision=workspace.revision, **texts)

    save({"cable.reel_a_m": "1640.8", "cable.reel_b_m": "1640", "limits.splice_db": "0.8"})
    assert stored()["cable"] == {"reel_a_m": 500.123, "reel_b_m": 499.87, "fibers": [1, 2, 3, 4, 5, 6]}
    assert workspace.subject.headline.endswith("5 pass, 1 fail")
    save({"closure.3.name": "HH-3", "closure.3.position_m": "9843", "cable.fibers": "7"})
    assert stored()["cable"]["closure"] == [{"name": "HH-3", "position_m": 3000.15}]
    assert [column.name for column in workspace.subject.report.columns] == ["A", "1", "HH-3", "3", "B"]
    assert workspace.subject.headline.endswith("6 pass, 1 missing")
    tab.do("find", text="7")
    assert "no trace to show" in tab.link.panels["trace_tools"]
    save({"limits.splice_db": "", "cable.fibers": ""})
    assert workspace.subject.headline.endswith("5 pass, 1 fail")
    save({"closure.1.position_m": ""})
    assert [column.name for column in workspace.subject.report.columns] == ["A", "HH-3", "2", "B"]
    save({"group_index": "14.7"})
    assert "1.3" in message_of(tab) and "group_index" not in stored()


def test_a_link_s_length_in_the_form_shows_a_break(ends):
    path = "cable/from_a/F001_1550.sor"
    workspace = workspace_of(path)
    assert workspace.subject.verdict == "pass"
    Tab(workspace).do(
        "save_job", revision=0, **{"limits.expected_length_m": "9000", "limits.splitters": "False"}
    )
    assert tomllib.loads(workspace.job_file.read_text())["limits"] == {
        "expected_length_m": 9000,
        "splitters": False,
    }
    assert workspace.subject.verdict == library.diagnose(path, job=workspace.job_file).verdict == "fail"


@pytest.mark.parametrize("cable", [True, False])
def test_every_file_opens_however_bad_it_is(ends, cable):
    Path("cable/from_a/F001_1550.sor").write_bytes(b"Map\0")
    for end in "ab":
        path = f"cable/from_{end}/F003_1550.sor"
        trace = library.read(path)
        library.write(
            library.Trace(**vars(trace) | {"level_db": 0 * trace.level_db - 40}), path, overwrite=True
        )
    workspace = workspace_of(ends, cable=cable)
    Path("cable/from_a/F005_1550.sor").unlink()
    shutil.copy("cable/from_b/F002_1550.sor", "cable/from_b/F006_1550.sor")
    tab = Tab(workspace)
    without_a_trace = []
    for index, key in enumerate(workspace.subject.keys):
        tab.do("open", index=index)
        if not tab.trace.has_a_trace:
            without_a_trace.append(key)
            continue
        for mode in ("slope", "loss"):
            tab.do("set_marker_mode", mode=mode)
            tab.do("nudge_marker", pixels=10**6)
        tab.do("select_next", step=-1)
        tab.do("zoom", factor=0.5)
        assert message_of(tab) == ""
    if cable:
        assert without_a_trace == ["5", "6"]
    else:
        assert without_a_trace == ["cable/from_a/F001_1550.sor", "cable/from_a/F005_1550.sor"]
