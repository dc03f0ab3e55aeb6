"""Write docs/reference/api.md from the docstrings: python docs/api.py"""

import inspect
import re
from pathlib import Path

import fiberhil
from fiberhil.jobs.open_bench import OpenBench

INTRODUCTION = """# Python reference

This page lists the functions that `import fiberhil` gives you.

```python
import fiberhil

run = fiberhil.simulate("link")
fiberhil.write(run.record, "link.sor")
print(fiberhil.inspect("link.sor"))
```

- A path may be a string or a `Path`.
- A bad argument raises `InputError`. Any other expected failure raises `FiberhilError`.
- A result prints as its command does, in a terminal or in a notebook.
- A result's `to_frame()` returns its main table, and its `to_dict()` returns what `--json` prints.
- `fiberhil.plot` draws a result, and `fiberhil.write` saves it.

`python docs/api.py` makes this page from the docstrings. Their examples run as tests.
"""

# In a NumPy docstring, a section's heading is underlined with hyphens.
HEADING = re.compile(r"\n\n([\w ]+)\n-+\n")
# An entry is an unindented line, followed by its indented description.
ENTRY = re.compile(r"(?m)^(\S.*)((?:\n +.*)*)")
FIRST_COLUMNS = {"Parameters": "Argument", "Attributes": "Attribute"}


def on_one_line(text):
    return " ".join(text.split())


def table(first_column, body):
    """Return a Markdown table of parameters or attributes."""
    rows = [f"| {first_column} | Type | Meaning |", "|---|---|---|"]
    for first_line, description in ENTRY.findall(body):
        names, _, kind = first_line.partition(" : ")
        rows.append(f"| `{names}` | {kind} | {on_one_line(description)} |")
    return "\n".join(rows)


def section(heading, body):
    """Return one section of a docstring as Markdown."""
    if heading == "Examples":
        return f"```pycon\n{body}\n```"
    if heading in FIRST_COLUMNS:
        return table(FIRST_COLUMNS[heading], body)
    if heading not in ("Returns", "Yields", "Raises"):
        return body
    lines = []
    for kind, description in ENTRY.findall(body):
        lines.append(f"{heading} **{kind}**. {on_one_line(description)}".rstrip())
    return "\n".join(lines)


def plain_signature(function):
    """Return a function's signature without `self` and without type annotations."""
    signature = inspect.signature(function)
    parameters = []
    for parameter in signature.parameters.values():
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty))
    return signature.replace(parameters=parameters, return_annotation=signature.empty)


def entry(name, function, level=2):
    """Return the Markdown for one function, under a heading of this level."""
    summary, *headings_and_bodies = HEADING.split(inspect.getdoc(function))
    headings = headings_and_bodies[::2]
    bodies = headings_and_bodies[1::2]
    parts = [f"{'#' * level} {name}", f"`{name}{plain_signature(function)}`", summary]
    for heading, body in zip(headings, bodies, strict=True):
        parts.append(section(heading, body))
    return "\n\n".join(parts)


def bench_entries():
    entries = []
    for name, method in vars(OpenBench).items():
        if not name.startswith("_"):
            entries.append(entry(f"bench.{name}", method, level=3))
    return entries


def page():
    entries = []
    for name in fiberhil.FUNCTIONS:
        entries.append(entry(name, getattr(fiberhil, name)))
        if name == "open_bench":
            entries += bench_entries()
    entries.append(entry("Plant", fiberhil.Plant))
    entries.append(entry("plant.step", fiberhil.Plant.step, level=3))
    return "\n".join([INTRODUCTION, "\n\n".join(entries), ""])


if __name__ == "__main__":
    (Path(__file__).parent / "reference/api.md").write_text(page(), encoding="utf-8")
