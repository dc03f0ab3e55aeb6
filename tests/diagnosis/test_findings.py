"""The one table of codes, and the one way from findings to a verdict."""

import re
import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiberhil.diagnosis.findings import CODES, VERDICTS, Finding, verdict_of
from fiberhil.diagnosis.job import CablePlan, Job
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.measure.edits import Edit

ROOT = Path(__file__).parents[2]
findings = st.lists(st.sampled_from(sorted(CODES)).map(Finding))


def test_every_code_is_listed_with_its_effect(fiberhil):
    effects = {row["code"]: row["effect"] for row in fiberhil("list findings --json").json}
    assert effects.keys() == CODES.keys()
    assert (effects["loss"], effects["fades"], effects["multimode"]) == ("fail", "doubt", "note")


def test_the_manuals_table_is_made_from_the_codes():
    made = runpy.run_path(ROOT / "docs/findings.py")["page"]()
    assert (ROOT / "docs/reference/findings.md").read_text(encoding="utf-8") == made, (
        "run python docs/findings.py"
    )


def test_every_code_that_a_check_names_is_in_the_table():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("fiberhil/**/*.py"))
    named = set(re.findall(r'Finding\(\s*"([\w-]+)"', source))
    assert len(named) > 50
    assert named - CODES.keys() == set()


@pytest.mark.parametrize("code", CODES)
def test_every_code_can_be_worded_in_feet(code):
    finding = Finding(code, position_m=304.8, value=304.8, limit=304.8, subject="x", end_m=304.8)
    assert not re.search(r"\d m\b", finding.in_unit("ft").wording)


@pytest.mark.parametrize(
    ("table", "page", "elsewhere"),
    [
        (Limits, "trace-rules.md", {"format_version", "amplifier"}),
        (Job, "job-files.md", set()),
        (CablePlan, "job-files.md", set()),
        (Edit, "job-files.md", set()),
    ],
)
def test_the_manual_has_every_key_of_the_limits_and_of_a_job(table, page, elsewhere):
    text = (ROOT / "docs/reference" / page).read_text(encoding="utf-8")
    named = set(re.findall(r"`\[*(\w+)", text))
    assert table.model_fields.keys() - named == elsewhere


@given(findings, findings)
def test_further_findings_never_improve_a_verdict(some, more):
    assert VERDICTS.index(verdict_of(some + more)) <= VERDICTS.index(verdict_of(some))


@given(findings)
def test_only_notes_let_a_thing_pass(some):
    assert (verdict_of(some) == "pass") == all(finding.effect == "note" for finding in some)
