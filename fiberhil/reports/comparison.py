"""A comparison's results as a table: mean and spread, with each seed's result in the files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fiberhil.formats.csv_writer import write_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUFFIXES = (".csv", ".md", ".tex")
# Each column's heading, the factor that it is shown with, and its decimals.
_SHOWN = {
    "accuracy": ("Accuracy, %", 100, 1),
    "macro_f1": ("F1, %", 100, 1),
    "cross_entropy": ("Cross-entropy", 1, 3),
    "group_accuracy": ("Look-alike group, %", 100, 1),
    "detection_f1": ("Detection F1, %", 100, 1),
    "false_alarm_rate": ("False alarms, %", 100, 1),
    "parameters": ("Parameters", 1, 0),
    "training_s": ("Training, s", 1, 0),
    "latency_ms": ("Latency, ms", 1, 2),
}
_WITHOUT_SPREAD = ("parameters", "training_s", "latency_ms")
Results = Sequence[dict[str, Any]]
Table = tuple[list[str], list[list[str]]]


def by_model(results: Results) -> dict[str, list[dict[str, Any]]]:
    grouped: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        grouped.setdefault(", ".join(filter(None, (result["model"], result["training"]))), []).append(result)
    return grouped


def _cell(name: str, runs: Results) -> str:
    _, factor, digits = _SHOWN[name]
    values = factor * np.array([run[name] for run in runs], float)
    if np.isnan(values).any():
        return ""
    spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 and name not in _WITHOUT_SPREAD else ""
    return f"{values.mean():,.{digits}f}{spread}"


def summary_table(results: Results) -> Table:
    """The spread is the standard deviation over the seeds."""
    rows = [
        [label, str(len(runs)), *(_cell(name, runs) for name in _SHOWN)]
        for label, runs in by_model(results).items()
    ]
    return ["Model", "Seeds", *(heading for heading, _, _ in _SHOWN.values())], rows


def _seed_table(results: Results) -> Table:
    rows = [
        [label, str(run["seed"]), *(_cell(name, [run]) for name in _SHOWN)]
        for label, runs in by_model(results).items()
        for run in runs
    ]
    return ["Model", "Seed", *summary_table([])[0][2:]], rows


def draw_accuracies(axes: "Axes", results: Results) -> None:
    """Draw each model's mean as a bar, and each seed as a dot."""
    for place, (label, runs) in enumerate(by_model(results).items()):
        accuracies = 100 * np.array([run["accuracy"] for run in runs])
        axes.barh(label, accuracies.mean(), color="#2b6cb0", alpha=0.6)
        axes.plot(accuracies, np.full(len(runs), place), "k.")
    axes.set(xlabel="Accuracy (%)", xlim=(0, 100))
    axes.invert_yaxis()


def _markdown(table: Table) -> str:
    header, rows = table
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |\n" for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"([%&_#$])", r"\\\1", re.sub(r"[\\{}~^]", " ", text)).replace("±", r"$\pm$")


def _latex(table: Table) -> str:
    header, *rows = (" & ".join(map(_escaped, line)) + " \\\\\n" for line in (table[0], *table[1]))
    columns = "l" + "r" * (len(table[0]) - 1)
    return "\\hline\n".join([f"\\begin{{tabular}}{{{columns}}}\n", header, "".join(rows), "\\end{tabular}\n"])


def write_results(path: Path, suffix: str, results: Results, caption: str) -> None:
    if suffix == ".csv":
        rows = (["" if value != value else value for value in result.values()] for result in results)
        return write_table(path, list(results[0]), rows)
    tables = (summary_table(results), _seed_table(results))
    parts = (
        [re.sub(r"([<>*_`\[\]])", r"\\\1", caption) + "\n", *map(_markdown, tables)]
        if suffix == ".md"
        else [_escaped(caption) + "\n", *map(_latex, tables)]
    )
    path.write_text("\n".join(parts), encoding="utf-8")
