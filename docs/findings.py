"""Write docs/reference/findings.md from the table of codes: python docs/findings.py"""

from pathlib import Path

from fiberhil.core.arguments import as_options
from fiberhil.jobs.catalog import TOPICS

INTRODUCTION = """# Findings

Every result has a list of `findings`, and its verdict follows from them alone. It is the first of `fail`, `error`,
`missing` and `unfit` that any finding gives, and otherwise `pass`. A finding of an amplifier that has ended, or that
follows from a cause upstream, is only a note.

In JSON and in Python, a finding has a `code`, an `effect` (`fail`, `doubt` or `note`), a place, a `value` and a
`limit`. In the tables below, X and Y stand for places, and N for the value. Every output also lists, as `not_checked`,
the notes about what could not be checked.

`fiberhil list findings` prints the same codes. `python docs/findings.py` makes this page from them.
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
VERDICT_ORDER = ["fail", "error", "missing", "unfit", "pass"]


def page():
    with as_options():
        rows = TOPICS["findings"]()
    parts = [INTRODUCTION]
    for scope in dict.fromkeys(row["scope"] for row in rows):
        lines = [
            f"## {HEADINGS.get(scope, scope.capitalize())}",
            "",
            "| Code | Verdict | Meaning |",
            "|---|---|---|",
        ]
        own_rows = [row for row in rows if row["scope"] == scope]
        for row in sorted(own_rows, key=lambda row: VERDICT_ORDER.index(row["verdict"])):
            verdict = "a note" if row["verdict"] == "pass" else row["verdict"]
            lines.append(f"| `{row['code']}` | {verdict} | {row['description']} |")
        parts.append("\n".join(lines) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    (Path(__file__).parent / "reference/findings.md").write_text(page(), encoding="utf-8")
