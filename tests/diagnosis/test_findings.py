"""The one table of codes, and the one way from findings to a verdict."""

import re
import runpy
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from fiberhil.diagnosis.findings import CODES, VERDICTS, Finding, verdict_of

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


@given(findings, findings)
def test_further_findings_never_improve_a_verdict(some, more):
    assert VERDICTS.index(verdict_of(some + more)) <= VERDICTS.index(verdict_of(some))


@given(findings)
def test_only_notes_let_a_thing_pass(some):
    assert (verdict_of(some) == "pass") == all(finding.effect == "note" for finding in some)
