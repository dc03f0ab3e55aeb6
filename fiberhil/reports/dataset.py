"""A dataset at a glance: its classes and splits, how its conditions are spread, and a sample of each class."""

import math
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from fiberhil.core.faults import EVENT_KINDS, FIBER_CLASSES
from fiberhil.core.units import Array
from fiberhil.datasets.class_names import NORMAL
from fiberhil.datasets.contents import SPLITS, TELEMETRY, TRACES
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.summary import DatasetCounts
from fiberhil.reports.figures import FAULTY

_MOST_EXAMPLES = 16
_EXAMPLES_A_ROW = 4
_TITLE_CHARACTERS = 42  # as many as fit over one example
# The first two of these facts that a dataset has are shown for each class.
_CONDITIONS = ("severity_db", "input_dbm", "snr_db", "apparent_loss_db", "length_m", "pulse_width_ns")
_CONDITIONS_SHOWN = 2
_TELLING_FEATURES = (
    "pump1_current_ma",
    "pump2_current_ma",
    "pump1_backfacet_mw",
    "pump2_backfacet_mw",
    "voa_drive_v",
)


class _ExampleStyle(NamedTuple):
    draw: Callable[[Axes, Dataset, int], None]
    x_label: str
    y_label: str


def draw_counts(axes: Axes, classes: tuple[str, ...], counts: DatasetCounts) -> None:
    """Draw a bar for each class, divided among the splits."""
    bottoms = np.zeros(len(classes))
    for name, samples in zip(SPLITS, counts.samples.T, strict=True):
        axes.bar(classes, samples, bottom=bottoms, label=name)
        bottoms = bottoms + samples
    axes.set_title("Samples")
    axes.margins(y=0.2)
    axes.legend(ncols=len(SPLITS), loc="upper center")


def draw_dataset(figure: Figure, dataset: Dataset, counts: DatasetCounts) -> None:
    """Fill a figure with a dataset's counts, its conditions and a sample of each class."""
    top, bottom = figure.subfigures(2, 1, height_ratios=[1, 1.7])  # type: ignore[misc]
    classes = dataset.description.class_names
    y = dataset.read("y")
    conditions = [name for name in _CONDITIONS if name in counts.ranges][:_CONDITIONS_SHOWN]
    top_axes = top.subplots(1, 1 + len(conditions), squeeze=False)[0]
    draw_counts(top_axes[0], classes, counts)
    for axes, name in zip(top_axes[1:], conditions, strict=True):
        values = dataset.read(f"meta/{name}")
        values_by_class = [values[np.isfinite(values) & (y == label)] for label in range(len(classes))]
        axes.boxplot(values_by_class, tick_labels=classes, showfliers=False)
        axes.set_title(name)
    for axes in top_axes:
        axes.set_xticks(
            axes.get_xticks(), classes, rotation=50, ha="right", rotation_mode="anchor", fontsize=9
        )
    _draw_examples(bottom, dataset, y)


def _draw_examples(figure: SubFigure, dataset: Dataset, y: Array) -> None:
    style = _example_style(dataset)
    first_rows = _example_rows(dataset, y)
    plot_rows = math.ceil(len(first_rows) / _EXAMPLES_A_ROW)
    for place, row in enumerate(first_rows, start=1):
        axes = figure.add_subplot(plot_rows, _EXAMPLES_A_ROW, place)
        axes.set_title(f"{_example_name(dataset, y, row)}, sample {row}", fontsize=9)
        axes.tick_params(labelsize=8)
        style.draw(axes, dataset, row)
        axes.set_title(textwrap.fill(axes.get_title("left"), _TITLE_CHARACTERS), fontsize=9)
        if place == 1 and len(axes.lines) > 1:
            figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.supxlabel(style.x_label, fontsize=10)
    figure.supylabel(style.y_label, fontsize=10)


def _example_rows(dataset: Dataset, y: Array) -> list[int]:
    """Return the first row of each class, and of each kind of unknown fault."""
    kinds = np.zeros(len(y), int)
    if "unknown_kind" in dataset.names("meta"):
        kinds = np.unique(dataset.read("meta/unknown_kind"), return_inverse=True)[1]
    first_rows = np.unique(np.column_stack([y, kinds]), axis=0, return_index=True)[1]
    return first_rows[:_MOST_EXAMPLES].tolist()


def _example_name(dataset: Dataset, y: Array, row: int) -> str:
    name = dataset.description.class_names[y[row]]
    for fact, joint in (("unknown_kind", ": "), ("second_class", " + ")):
        text = dataset.read(f"meta/{fact}", row).item() if fact in dataset.names("meta") else None
        if text and isinstance(text, bytes):
            name += joint + text.decode(errors="replace")
    return name


def _example_style(dataset: Dataset) -> _ExampleStyle:
    if dataset.description.kind == TRACES:
        x_label = "Distance (km); dotted lines mark faults" if dataset.names("events") else "Distance (km)"
        return _ExampleStyle(_draw_trace, x_label, "Level (dB)")
    if dataset.description.kind != TELEMETRY:
        return _ExampleStyle(
            _draw_window, "Point", "Level (dB)" if "x_db" in dataset.arrays else "Level, scaled"
        )
    if _is_from_a_campaign(dataset):
        return _ExampleStyle(
            _draw_telemetry, "Poll", "Change from a normal window of the same run, if any (%)"
        )
    return _ExampleStyle(_draw_telemetry, "Poll", "Change from the first poll (%)")


def _is_from_a_campaign(dataset: Dataset) -> bool:
    return "point" in dataset.names("meta")


def _by_feature(dataset: Dataset, row: int, array: str = "x") -> Array:
    """Return a sample as (steps, features), also where it has one feature."""
    return dataset.read(array, row).reshape(dataset.shape[1], -1)


def _draw_window(axes: Axes, dataset: Dataset, row: int) -> None:
    # Scaled from 0 to 1, a healthy fiber's ripple would look as large as a fault.
    window = _by_feature(dataset, row, "x_db" if "x_db" in dataset.arrays else "x")
    for name, levels in zip(dataset.description.feature_names, window.T, strict=True):
        axes.plot(levels, ".-", linewidth=0.9, markersize=3, label=name)
    if "snr_db" in dataset.names("meta"):
        snr_db = dataset.read("meta/snr_db", row)
        axes.set_title(f"{axes.get_title('left')}, SNR {snr_db:.0f} dB", fontsize=9)


def _draw_trace(axes: Axes, dataset: Dataset, row: int) -> None:
    distance_m = np.arange(dataset.shape[1]) * float(dataset.read("meta/spacing_m", row))
    if "start_m" in dataset.names("meta"):
        distance_m += float(dataset.read("meta/start_m", row))
    distance_km = distance_m / 1e3
    if "reference" in dataset.arrays:
        axes.plot(distance_km, dataset.read("reference", row), color="0.7", linewidth=0.5, label="reference")
    axes.plot(distance_km, dataset.read("x", row), linewidth=0.5, label="trace")
    positions_km = _fault_positions_m(dataset, row) / 1e3
    if len(positions_km):
        full_height = axes.get_xaxis_transform()
        axes.vlines(positions_km, 0, 1, transform=full_height, color=FAULTY, linestyle=":", linewidth=1)


def _fault_positions_m(dataset: Dataset, row: int) -> Array:
    if not {"sample", "kind", "position_m"} <= set(dataset.names("events")):
        return np.empty(0)
    events = np.flatnonzero(dataset.read("events/sample") == row + (dataset.first_sample or 0))
    fault_codes = [code for code, kind in enumerate(dataset.event_kinds) if _is_a_fault(kind)]
    is_fault = np.isin(dataset.read("events/kind", events), fault_codes)
    return dataset.read("events/position_m", events)[is_fault]


def _is_a_fault(kind: str) -> bool:
    """A recipe's own kinds of event are all faults."""
    return kind in FIBER_CLASSES or kind not in EVENT_KINDS


def _draw_telemetry(axes: Axes, dataset: Dataset, row: int) -> None:
    window = _by_feature(dataset, row)
    baseline = _baseline(dataset, row)
    features = dataset.description.feature_names
    shown = [name for name in _TELLING_FEATURES if name in features] or features[: len(_TELLING_FEATURES)]
    for name in shown:
        column = features.index(name)
        change_percent = 100 * (window[:, column] - baseline[column]) / (abs(baseline[column]) or 1)
        axes.plot(change_percent, linewidth=0.9, label=name)


def _baseline(dataset: Dataset, row: int) -> Array:
    """Return the readings to compare a window with. A campaign can hold a fault still, so its own first poll won't do."""
    if _is_from_a_campaign(dataset):
        group = dataset.read("group")
        is_normal = np.array(dataset.description.class_names)[dataset.read("y")] == NORMAL
        normal_rows = np.flatnonzero(is_normal & (group == group[row]))
        if len(normal_rows):
            return _by_feature(dataset, normal_rows[0]).mean(axis=0)
    return _by_feature(dataset, row)[0]
