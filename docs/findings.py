"""Write docs/reference/findings.md from the table of codes: python docs/findings.py"""

from pathlib import Path

from fiberhil.core.arguments import as_options
from fiberhil.diagnosis.findings import VERDICTS
from fiberhil.jobs.catalog import TOPICS

INTRODUCTION = """# Findings

This page lists every code that a finding can have, with its verdict and its meaning. The same list is printed by:

```
fiberhil list findings
```

Every result has a list of `findings`, and its verdict follows from them alone. The verdict is the first of `fail`,
`error`, `missing` and `unfit` that any finding gives. If there is none, the verdict is `pass`.

In JSON and in Python, a finding has a `code`, an `effect`, a `position_m`, a `value` and a `limit`.

| `effect` | Meaning |
|---|---|
| `fail` | A limit is broken. |
| `doubt` | The thing cannot pass, although no limit is broken. Its verdict is `unfit`, `missing` or `error`. |
| `note` | The verdict does not change. Every output lists the notes about what was not checked as `not_checked`. |

A finding of an amplifier becomes a note if it has ended, or if it follows from a fault upstream.

In the tables, X and Y stand for places, N for the measured value, LIMIT for its limit, and NAME for an event, a file
or a reading. `python docs/findings.py` makes this page from the codes in `fiberhil/diagnosis/codes/`.
"""
HEADINGS = {
    "file": "Any file",
    "trace": "A trace",
    "reference": "A trace against its reference",
    "plan": "A trace against its scenario",
    "pair": "Two shots of one fiber",
    "cable": "A cable",
    "job": "A job file",
    "amplifier": "An amplifier",
    "line": "A line of amplifiers",
    "controller": "A controller in the loop",
}


def section(scope, rows):
    """Return the heading and the table of one scope's codes, worst verdict first."""
    heading = HEADINGS.get(scope, scope.capitalize())
    lines = [f"## {heading}", "", "| Code | Verdict | Meaning |", "|---|---|---|"]
    for row in sorted(rows, key=lambda row: VERDICTS.index(row["verdict"])):
        verdict = "a note" if row["verdict"] == "pass" else row["verdict"]
        lines.append(f"| `{row['code']}` | {verdict} | {row['description']} |")
    return "\n".join(lines) + "\n"


def page():
    with as_options():
        rows = TOPICS["findings"]()
    rows_by_scope = {}
    for row in rows:
        rows_by_scope.setdefault(row["scope"], []).append(row)
    sections = [section(scope, scope_rows) for scope, scope_rows in rows_by_scope.items()]
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    path = Path(__file__).parent / "reference/findings.md"
    path.write_text(page(), encoding="utf-8")
