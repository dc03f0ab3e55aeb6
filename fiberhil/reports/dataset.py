"""A dataset at a glance: its classes and splits, how its conditions are spread, and a sample a class."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from fiberhil.core.units import Array
from fiberhil.datasets.store import SPLITS, Dataset
from fiberhil.datasets.summary import Summary

_MAX_CLASSES_SHOWN = 12
_CONDITIONS = ("severity_db", "input_dbm", "snr_db", "apparent_loss_db", "length_m", "pulse_width_ns")
_WINDOW_FEATURES = (
    "pump1_current_ma",
    "pump2_current_ma",
    "pump1_backfacet_mw",
    "pump2_backfacet_mw",
    "voa_drive_v",
)


def draw_counts(axes: Axes, classes: tuple[str, ...], summary: Summary) -> None:
    for split, name in enumerate(SPLITS):
        axes.bar(classes, summary.counts[:, split], bottom=summary.counts[:, :split].sum(axis=1), label=name)
    axes.set_title("Samples")
    axes.margins(y=0.2)
    axes.legend(ncols=3, loc="upper center")


def draw_dataset(figure: Figure, dataset: Dataset, summary: Summary) -> None:
    top, bottom = figure.subfigures(2, 1, height_ratios=[1, 1.7])  # type: ignore[misc]
    names, y = dataset.description.class_names, dataset.read("y")
    conditions = [name for name in _CONDITIONS if name in summary.ranges][:2]
    counts, *boxes = top.subplots(1, 1 + len(conditions), squeeze=False)[0]
    draw_counts(counts, names, summary)
    for axes, name in zip(boxes, conditions, strict=True):
        values = dataset.read(f"meta/{name}")
        known = np.isfinite(values)
        axes.boxplot(
            [values[known & (y == label)] for label in range(len(names))], tick_labels=names, showfliers=False
        )
        axes.set_title(name)
    for axes in (counts, *boxes):
        axes.set_xticks(axes.get_xticks(), names, rotation=50, ha="right", rotation_mode="anchor", fontsize=9)
    _examples(bottom, dataset, y)


def _examples(figure: SubFigure, dataset: Dataset, y: Array) -> None:
    present, firsts = np.unique(y, return_index=True)
    draw, along, level = _KINDS.get(dataset.description.kind, _KINDS["otdr-windows"])
    if dataset.description.kind == "telemetry-windows" and "point" in dataset.names("meta"):
        level = "Change from a normal window of the same run, if any (%)"
    shown = list(zip(present, firsts, strict=True))[:_MAX_CLASSES_SHOWN]
    for place, (label, index) in enumerate(shown, 1):
        axes = figure.add_subplot(math.ceil(len(shown) / 4), 4, place)
        axes.set_title(f"{dataset.description.class_names[label]}, sample {index}", fontsize=9)
        axes.tick_params(labelsize=8)
        draw(axes, dataset, int(index))
        if place == 1 and len(axes.lines) > 1:
            figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.supxlabel(along, fontsize=10)
    figure.supylabel(level, fontsize=10)


def _otdr_window(axes: Axes, dataset: Dataset, index: int) -> None:
    window = dataset[index][0]
    for name, series in zip(
        dataset.description.feature_names, window.reshape(len(window), -1).T, strict=False
    ):
        axes.plot(series, ".-", linewidth=0.9, markersize=3, label=name)
    if "snr_db" in dataset.names("meta"):
        axes.set_title(
            f"{axes.get_title('left')}, SNR {dataset.read('meta/snr_db', index):.0f} dB", fontsize=9
        )


def _otdr_trace(axes: Axes, dataset: Dataset, index: int) -> None:
    distance_km = np.arange(dataset.shape[1]) * float(dataset.read("meta/spacing_m", index)) / 1e3
    if "start_m" in dataset.names("meta"):
        distance_km += float(dataset.read("meta/start_m", index)) / 1e3
    if "reference" in dataset.arrays:
        axes.plot(
            distance_km, dataset.read("reference", index), color="0.7", linewidth=0.5, label="reference"
        )
    axes.plot(distance_km, dataset[index][0], linewidth=0.5, label="trace")


def _telemetry_window(axes: Axes, dataset: Dataset, index: int) -> None:
    window, names = dataset[index][0].reshape(dataset.shape[1], -1), dataset.description.feature_names
    start = window[0]
    if "point" in dataset.names("meta"):  # a campaign can hold a fault still, so a window alone shows nothing
        group = dataset.read("group")
        for normal in np.flatnonzero((dataset.read("y") == 0) & (group == group[index]))[:1]:
            start = dataset[normal][0].reshape(window.shape).mean(axis=0)
    for name in [name for name in _WINDOW_FEATURES if name in names] or names[:5]:
        series, first = window[:, names.index(name)], start[names.index(name)]
        axes.plot(100 * (series - first) / (abs(first) or 1), linewidth=0.9, label=name)


_KINDS = {
    "telemetry-windows": (_telemetry_window, "Poll", "Change from the first poll (%)"),
    "otdr-windows": (_otdr_window, "Sample", "Level, scaled"),
    "otdr-traces": (_otdr_trace, "Distance (km)", "Level (dB)"),
}
