"""Write docs/reference/api.md from the docstrings: python docs/api.py"""

import inspect
import re
from pathlib import Path

import fiberhil
from fiberhil.jobs.open_bench import OpenBench

INTRODUCTION = """# Python reference

`import fiberhil` gives these. Paths are text or `Path`. A bad argument raises `InputError`, and any other failure a
`FiberhilError`. Every result prints as its command does, in a terminal or a notebook, and has `to_frame()` for its main
table and `to_dict()` for what `--json` prints. `fiberhil.plot` draws it, and `fiberhil.write` saves it.

`python docs/api.py` makes this page from the docstrings, whose examples run as tests.
"""


def section(heading, body):
    if heading == "Examples":
        return f"```pycon\n{body}\n```"
    entries = re.findall(r"(?m)^(\S.*)((?:\n +.*)*)", body)
    if heading != "Parameters":
        return "\n".join(f"{heading} **{kind}**. {' '.join(text.split())}".rstrip() for kind, text in entries)
    rows = ["| Argument | Type | Meaning |", "|---|---|---|"]
    for line, text in entries:
        names, _, kind = line.partition(" : ")
        rows.append(f"| `{names}` | {kind} | {' '.join(text.split())} |")
    return "\n".join(rows)


def entry(title, function):
    signature = inspect.signature(function)
    plain = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    call = signature.replace(parameters=plain, return_annotation=signature.empty)
    summary, *parts = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(function))
    sections = map(section, parts[::2], parts[1::2])
    return "\n\n".join([title, f"`{title.split()[-1]}{call}`", summary, *sections])


def page():
    entries = []
    for name in fiberhil.FUNCTIONS:
        entries.append(entry(f"## {name}", getattr(fiberhil, name)))
        if name == "open_bench":
            methods = (item for item in vars(OpenBench).items() if not item[0].startswith("_"))
            entries += [entry(f"### bench.{method}", function) for method, function in methods]
    entries.append(entry("## Plant", fiberhil.Plant))
    entries.append(entry("### plant.step", fiberhil.Plant.step))
    return "\n".join([INTRODUCTION, "\n\n".join(entries), ""])


if __name__ == "__main__":
    (Path(__file__).parent / "reference/api.md").write_text(page(), encoding="utf-8")
