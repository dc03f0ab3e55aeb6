"""Text from a user's file stays text in a page, a spreadsheet and a terminal."""

import csv
import dataclasses
from html.parser import HTMLParser
from pathlib import Path

from fiberhil.core.trace import StoredEvent
from fiberhil.formats.records import write_record
from fiberhil.simulator.otdr import LinkScenario

TEXT = '=1+1;@A1 "><script>x</script>\x1b]0;x\x07\x9b2J\u202e{{7*7}}$^$'
NAME = "=1+1;-2 <img src=x onerror=x>\x1b[2J$^$.sor"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.words, self.markup = "", set()
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.markup |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.words += data


def test_a_sor_files_text_and_name_stay_text(fiberhil):
    info = dict.fromkeys(("cable_id", "fiber_id", "location_a", "operator", "comment", "supplier"), TEXT)
    events = (StoredEvent(0, 0, None, "\x1b[2J=1+1", comment=TEXT),)
    for name in (NAME, "plain.sor"):
        write_record(Path(name), dataclasses.replace(LinkScenario().shoot().trace, info=info, events=events))
    runs = [
        fiberhil("inspect . --plot both.svg"),
        fiberhil("inspect --json ."),
        fiberhil("inspect --plot one.svg", Path(NAME)),
        fiberhil("diagnose . --report a.html -o a.csv"),
    ]
    assert [run.status for run in runs] == [0] * 4
    assert all(line.isprintable() for run in runs for line in (run.out + run.err).split("\n"))
    assert runs[1].json[0]["info"]["comment"] == TEXT

    page = Page("a.html")
    assert not page.markup & {"script", "onerror"}
    assert "<script>x</script>" in page.words
    assert "{{7*7}}" in page.words
    for name in ("a.html", "a.csv", "one.svg", "both.svg"):
        assert "\x1b" not in Path(name).read_text(encoding="utf-8"), name
    for separator in ",;":
        cells = [
            cell
            for row in csv.reader(Path("a.csv").read_text().splitlines(), delimiter=separator)
            for cell in row
        ]
        assert any("1+1" in cell for cell in cells)
        assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
