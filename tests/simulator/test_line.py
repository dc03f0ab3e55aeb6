from pathlib import Path

import numpy as np
import pytest

import fiberhil as library

STILL = {"line": {"span_loss_db": [22, 25], "daily_swing_db": 0}, "timeline": {"duration_h": 99, "poll_h": 1}}


def line(**fault):
    return library.simulate(
        STILL | {"fault": [fault | {"onset_h": 57, "growth_h": 0}] if fault else []}
    ).record


def test_a_spans_loss_lowers_all_that_follows_by_as_much():
    first, second, third = line(kind="span-loss", amplifier=2, severity_db=2).units
    falls_db = [
        unit[name][0] - unit[name][-1] for unit in (first, second, third) for name in ("pd1_dbm", "pd4_dbm")
    ]
    assert falls_db == pytest.approx([0, 0, 2, 2, 2, 2], abs=0.15)
    assert second["pd4_dbm"][0] - third["pd1_dbm"][0] == pytest.approx(
        25, abs=0.5
    )  # the detectors' own errors


@pytest.mark.parametrize(
    ("kind", "origin", "code"),
    [("span-loss", "the span before amp2", "span-loss"), ("pump2", "amp2", "pump2")],
)
def test_trouble_is_found_where_it_begins_and_to_the_poll(kind, origin, code):
    results = library.diagnose(line(kind=kind, amplifier=2, severity_db=2), line(), line="amp1,amp2,amp3")
    assert f"Trouble begins in {origin}" == str(results).splitlines()[-1]
    (found,) = [finding for finding in results.results[1].findings if finding.code == code]
    assert (found.start_s, found.end_s) == (57 * 3600, 99 * 3600)


def test_a_line_goes_through_its_file(fiberhil):
    assert (
        fiberhil("simulate line --fault span-loss --amplifier 3 --severity 2 -o now.csv --plot a.png").status
        == 0
    )
    printed = fiberhil("diagnose now.csv --line amp1,amp2,amp3,amp4").out
    assert printed.splitlines()[-1] == "Trouble begins in the span before amp3"
    assert "allowed: 1 to 4" in fiberhil("simulate line --fault pump1 --amplifier 5").err


def test_a_recipe_of_lines_trains_a_model_that_finds_the_spans(tmp_path):
    data = library.generate(
        "edfa-line", Path(tmp_path, "a.h5"), count=400, amplifiers=2, window=4, progress=False
    )
    assert data.description.class_names == ("normal", "amp1", "amp2", "span2")
    column = data.description.feature_names.index("amp2_pd1_dbm")
    fall_db = data.read("reference")[:, 0, column] - data.read("x")[:, -1, column]
    is_span = data.labels() == 3
    assert fall_db[is_span] == pytest.approx(data.read("meta/severity_db")[is_span], abs=0.15)
    assert np.abs(fall_db[data.labels() == 0]).max() < 0.15
    assert library.evaluate(library.train("boosting", data, progress=False), data).accuracy > 0.7
