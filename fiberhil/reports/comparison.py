"""The results of a comparison: as a data frame, as tables for a terminal or a paper, and as plots."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fiberhil.core.files import atomic_output
from fiberhil.core.units import Array
from fiberhil.diagnosis.learning.results import CLASS_F1, PRETRAINED, ROC_RATES, Result
from fiberhil.formats.csv_writer import write_table
from fiberhil.reports.text import Part, Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

SUFFIXES = (".csv", ".md", ".tex")
# The figures of one model with one seed.
Row = dict[str, Any]
_LINE_STYLES = ("-", "--", ":")


class _Column(NamedTuple):
    """How a figure is shown. With `has_spread`, its standard deviation over the seeds follows its mean."""

    heading: str
    factor: float = 100
    decimals: int = 1
    has_spread: bool = True

    def cell(self, values: Sequence[float]) -> str:
        scaled = self.factor * np.array(values, float)
        if np.isnan(scaled).any():
            return ""
        text = f"{scaled.mean():,.{self.decimals}f}"
        if self.has_spread and len(scaled) > 1:
            text += f" ± {scaled.std(ddof=1):.{self.decimals}f}"
        return text


_CLASSIFIER_COLUMNS = {
    "accuracy": _Column("Accuracy, %"),
    "macro_f1": _Column("F1, %"),
    "cross_entropy": _Column("Cross-entropy", factor=1, decimals=3),
    "calibration_error": _Column("Calibration error", factor=1, decimals=3),
    "unknown_auroc": _Column("Unknown AUROC", factor=1, decimals=3),
    "group_accuracy": _Column("Look-alike group, %"),
    "detection_f1": _Column("Detection F1, %"),
    "false_alarm_rate": _Column("False alarms, %"),
    "parameters": _Column("Parameters", factor=1, decimals=0, has_spread=False),
    "training_s": _Column("Training, s", factor=1, decimals=0, has_spread=False),
    "latency_ms": _Column("Latency, ms", factor=1, decimals=2, has_spread=False),
}
_FINDER_COLUMNS = {
    "f1": _Column("F1, %"),
    "recall": _Column("Recall, %"),
    "precision": _Column("Precision, %"),
    "fiber_ends": _Column("Fiber ends, %"),
    "median_position_error_m": _Column("Position error, m", factor=1, decimals=2),
    "median_loss_error_db": _Column("Loss error, dB", factor=1, decimals=3),
}
_PERCENT = _Column("", has_spread=False)


def label_of(row: Row) -> str:
    """Return a model's name, with its training regime if it has one."""
    if row["training"]:
        return f"{row['model']}, {row['training']}"
    return str(row["model"])


def _by_model(rows: Sequence[Row]) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        grouped.setdefault(label_of(row), []).append(row)
    return grouped


def _columns_for(row: Row) -> dict[str, _Column]:
    """The first column is the figure by which a model's best run is chosen."""
    return _CLASSIFIER_COLUMNS if "accuracy" in row else _FINDER_COLUMNS


def frame_of(results: Sequence[Result], caption: str) -> "pd.DataFrame":
    """Return a row for each result. The frame's `attrs` hold the rest, so that all else here can be made from it."""
    import pandas as pd

    rows = [dict(result.row) for result in results]
    main_figure = next(iter(_columns_for(rows[0])))
    for runs in _by_model(rows).values():
        best = max(runs, key=lambda run: run[main_figure])
        for run in runs:
            run["is_best_run"] = run is best

    curves: dict[str, list[list[float]]] = {}
    for result in results:
        if result.roc:
            curves.setdefault(label_of(result.row), []).append(result.roc)

    frame = pd.DataFrame(rows)
    frame.attrs["caption"] = caption
    frame.attrs["trivial"] = {
        name: value for name, value in results[0].trivial.items() if not math.isnan(value)
    }
    frame.attrs["roc"] = {label: np.mean(own, axis=0).tolist() for label, own in curves.items()}
    return frame


def parts_of(frame: "pd.DataFrame", with_each_seed: bool = False) -> list[Part]:
    """Return the tables of a comparison, each after its caption."""
    rows = frame.to_dict("records")
    parts: list[Part] = [frame.attrs["caption"], _summary_table(rows, frame.attrs["trivial"])]
    if "accuracy" in frame:
        parts += ["F1 of each class, %, as the mean over seeds", _class_table(rows)]
    if with_each_seed:
        parts += ["Each run, with the 95 % interval from resampling links or units", _seed_table(rows)]
    return parts


def _table(header: list[str], rows: list[list[str]]) -> Table:
    return Table(header, rows, "<" + ">" * (len(header) - 1)).without_empty_columns()


def _cells(runs: Sequence[Row], columns: dict[str, _Column]) -> list[str]:
    cells = []
    for name, column in columns.items():
        cells.append(column.cell([run.get(name, math.nan) for run in runs]))
    return cells


def _summary_table(rows: Sequence[Row], trivial: Row) -> Table:
    columns = _columns_for(rows[0])
    main_figure = next(iter(columns))
    main_heading, *other_headings = [column.heading for column in columns.values()]
    lines = []
    for label, runs in _by_model(rows).items():
        main_cell, *other_cells = _cells(runs, columns)
        seeds = "" if runs[0]["training"] == PRETRAINED else str(len(runs))
        best_cell = ""
        if len(runs) > 1:
            best_cell = _PERCENT.cell([max(run[main_figure] for run in runs)])
        lines.append([label, seeds, main_cell, best_cell, *other_cells])
    main_cell, *other_cells = _cells([trivial], columns)
    lines.append(["trivial guess", "", main_cell, "", *other_cells])
    return _table(["Model", "Seeds", main_heading, "Best run, %", *other_headings], lines)


def _class_table(rows: Sequence[Row]) -> Table:
    """The classes are the rows, unless there are more models than classes."""
    keys = [key for key in rows[0] if key.startswith(CLASS_F1)]
    classes = [key.removeprefix(CLASS_F1) for key in keys]
    by_model = _by_model(rows)
    cells_by_model = [_cells(runs, dict.fromkeys(keys, _PERCENT)) for runs in by_model.values()]
    if len(by_model) > len(classes):
        lines = [[label, *cells] for label, cells in zip(by_model, cells_by_model, strict=True)]
        return _table(["Model", *classes], lines)
    lines = [list(line) for line in zip(classes, *cells_by_model, strict=True)]
    return _table(["Class", *by_model], lines)


def _seed_table(rows: Sequence[Row]) -> Table:
    columns = _columns_for(rows[0])
    figure = "accuracy" if "accuracy" in columns else "recall"
    lines = []
    for label, runs in _by_model(rows).items():
        for run in runs:
            low = _PERCENT.cell([run[f"{figure}_low"]])
            high = _PERCENT.cell([run[f"{figure}_high"]])
            seed = "" if run["training"] == PRETRAINED else str(run["seed"])
            lines.append([label, seed, *_cells([run], columns), f"{low} to {high}" if low else ""])
    headings = [column.heading for column in columns.values()]
    return _table(["Model", "Seed", *headings, f"Interval of {figure}, %"], lines)


def write_tables(path: Path, frame: "pd.DataFrame", overwrite: bool) -> None:
    """Write the frame itself as .csv, or its tables as .md or .tex."""
    suffix = path.suffix.lower()
    with atomic_output(path, overwrite) as temporary:
        if suffix == ".csv":
            cells = frame.astype(object).where(frame.notna(), "")
            write_table(temporary, list(frame.columns), cells.to_numpy().tolist())
            return
        typeset = _markdown if suffix == ".md" else _latex
        pieces = [typeset(part) for part in parts_of(frame, with_each_seed=True)]
        temporary.write_text("\n".join(pieces), encoding="utf-8")


def _markdown_text(text: str) -> str:
    return re.sub(r"([<>*_`\[\]])", r"\\\1", text).replace("|", "&#124;")


def _markdown(part: Part) -> str:
    if not isinstance(part, Table):
        return _markdown_text(part) + "\n"
    header, *rows = part.cells()
    rule = ["---"] + ["---:"] * (len(header) - 1)
    lines = []
    for cells in (header, rule, *rows):
        lines.append(f"| {' | '.join(map(_markdown_text, cells))} |\n")
    return "".join(lines)


def _latex_text(text: str) -> str:
    without_commands = re.sub(r"[\\{}~^]", " ", text)
    escaped = re.sub(r"([%&_#$])", r"\\\1", without_commands)
    return escaped.replace("±", r"$\pm$")


def _latex(part: Part) -> str:
    if not isinstance(part, Table):
        return _latex_text(part) + "\n"
    header, *rows = [" & ".join(map(_latex_text, cells)) + r" \\" for cells in part.cells()]
    alignments = "l" + "r" * (len(part.header) - 1)
    rule = r"\hline"
    lines = [rf"\begin{{tabular}}{{{alignments}}}", rule, header, rule, *rows, rule, r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def draw_accuracies(axes: "Axes", rows: Sequence[Row]) -> None:
    """Draw each model's mean accuracy as a bar, each seed as a dot, and the trivial guess as a line."""
    from fiberhil.reports.figures import HEALTHY

    for place, (label, runs) in enumerate(_by_model(rows).items()):
        percents: Array = 100 * np.array([run["accuracy"] for run in runs])
        axes.barh(label, percents.mean(), color=HEALTHY, alpha=0.6)
        axes.plot(percents, np.full(len(runs), place), "k.")
    if "trivial_accuracy" in rows[0]:
        axes.axvline(100 * rows[0]["trivial_accuracy"], color="black", linestyle=":", label="trivial guess")
        axes.legend(loc="lower right")
    axes.set(xlabel="Accuracy (%)", xlim=(0, 100))
    axes.invert_yaxis()


def save_roc_plot(path: Path, frame: "pd.DataFrame", overwrite: bool) -> None:
    """Plot each model's ROC curve over all classes together (the micro-average), as the mean over its seeds."""
    from fiberhil.reports.evaluation import COLORS
    from fiberhil.reports.figures import saved_figure

    by_model = _by_model(frame.to_dict("records"))
    with saved_figure(
        path, "ROC curves over all classes, as the mean over seeds", (9, 6), overwrite
    ) as figure:
        axes = figure.subplots()
        lines = axes.plot([0, 1], [0, 1], ":", color="0.6")
        labels = ["chance: AUC 0.500"]
        for number, (label, true_rates) in enumerate(frame.attrs["roc"].items()):
            style_number, color_number = divmod(number, len(COLORS))
            style = _LINE_STYLES[style_number % len(_LINE_STYLES)]
            lines += axes.plot(ROC_RATES, true_rates, style, color=COLORS[color_number])
            auc = np.mean([run["micro_auc"] for run in by_model[label]])
            labels.append(f"{label}: AUC {auc:.3f}")
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
