"""Score a model on samples that it has not seen."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.faults import COURSES, look_alike_groups
from fiberhil.core.text import bin_name
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Classifier, cross_entropy
from fiberhil.diagnosis.models.samples import Samples

# The edges of the bins for each condition. Split ratios each get their own.
_BINS: dict[str, list[float] | None] = {
    "snr_db": [-np.inf, 5, 10, 15, 20, 25, np.inf],
    "split_ratio": None,
    "severity_db": [1e-9, 0.25, 0.5, 1, 2, np.inf],
}
_CALIBRATION_BINS = 10
_LATENCY_REPEATS = 15


@dataclass(frozen=True)
class Evaluation:
    """`figures` is fit for JSON. A figure that the samples cannot give is NaN."""

    figures: dict[str, Any]
    y: Array
    probabilities: Array


def evaluate(model: Classifier, samples: Samples) -> Evaluation:
    if not len(samples):
        raise InputError(f"there are no samples to score in this split; see {argument('split')}")
    classes, y = model.signature.classes, samples.y
    started_s = time.perf_counter()
    probabilities = model.score(samples)
    if not np.isfinite(probabilities).all():
        raise InputError(f"{model.name} gives no probabilities for these samples; its weights may be damaged")
    throughput = len(y) / (time.perf_counter() - started_s)
    predicted, labels = probabilities.argmax(axis=1), np.arange(len(classes))
    confusion = np.bincount(y * len(labels) + predicted, minlength=len(labels) ** 2).reshape(len(labels), -1)
    hits, named, support = np.diag(confusion), confusion.sum(axis=0), confusion.sum(axis=1)
    precision, recall, f1 = hits / named.clip(1), hits / support.clip(1), 2 * hits / (named + support).clip(1)
    auc = np.array([_auc(y == label, probabilities[:, label]) for label in labels])
    present, right = support > 0, predicted == y
    bins = _calibration(probabilities.max(axis=1), right)
    rows = zip(classes, precision, recall, f1, auc, support, strict=True)
    figures = {
        "model": model.name,
        "samples": len(y),
        "origin": " and ".join(sorted({str(source["origin"]) for source in samples.provenance()})),
        "accuracy": right.mean(),
        "macro_precision": precision[present].mean(),
        "macro_recall": recall[present].mean(),
        "macro_f1": f1[present].mean(),
        "cross_entropy": cross_entropy(probabilities, y),
        "macro_auc": auc[present].mean(),
        "micro_auc": _auc((y[:, None] == labels).ravel(), probabilities.ravel()),
        "calibration_error": sum(row["samples"] * abs(row["accuracy"] - row["confidence"]) for row in bins)
        / len(y),
        **_alarms(classes, y, probabilities),
        **_by_group(classes, y, probabilities),
        "parameters": model.parameters,
        "training_s": model.provenance.get("training_s"),
        "latency_ms": _latency_ms(model, samples),
        "samples_per_s": throughput,
        "per_class": {
            name: dict(zip(("precision", "recall", "f1", "auc", "samples"), row, strict=True))
            for name, *row in rows
        },
        "confusion": confusion,
        "calibration": bins,
        "by": {name: table for name, masks in _conditions(samples) if (table := _accuracies(masks, right))},
    }
    return Evaluation(figures, y, probabilities)


def _auc(positive: Array, score: Array) -> float:
    """Return the chance that a positive outscores a negative. Importing scikit-learn takes longer than an evaluation."""
    negatives = np.sort(score[~positive])
    beaten = sum(negatives.searchsorted(score[positive], side) for side in ("left", "right")) / 2
    return _mean(np.asarray(beaten)) / len(negatives) if len(negatives) else np.nan


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else np.nan


def _calibration(confidence: Array, right: Array) -> list[dict[str, float]]:
    place = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    masks = (place == number for number in np.unique(place))
    return [
        {"confidence": _mean(confidence[mask]), "accuracy": _mean(right[mask]), "samples": int(mask.sum())}
        for mask in masks
    ]


def _alarms(classes: tuple[str, ...], y: Array, probabilities: Array) -> dict[str, Any]:
    """Detection is normal against all else, at a probability of one half: a two-stage model's first stage."""
    if "normal" not in classes:
        return {"false_alarm_rate": np.nan}
    normal = classes.index("normal")
    faulty, raised = y != normal, probabilities[:, normal] < 0.5
    return {
        "false_alarm_rate": _mean(probabilities.argmax(axis=1)[~faulty] != normal),
        "detection": {
            "accuracy": _mean(raised == faulty),
            "precision": _mean(faulty[raised]),
            "recall": _mean(raised[faulty]),
            "f1": 2 * np.sum(faulty & raised) / max(faulty.sum() + raised.sum(), 1),
            "false_alarm_rate": _mean(raised[~faulty]),
            "auc": _auc(faulty, -probabilities[:, normal]),
        },
    }


def _by_group(classes: tuple[str, ...], y: Array, probabilities: Array) -> dict[str, Any]:
    groups = look_alike_groups(classes)
    group_of = np.empty(len(classes), int)
    for number, members in enumerate(groups.values()):
        group_of[members] = number
    right = (
        np.column_stack([probabilities[:, members].sum(axis=1) for members in groups.values()]).argmax(axis=1)
        == group_of[y]
    )
    masks = {name: group_of[y] == number for number, name in enumerate(groups)}
    per_group = {
        name: {"recall": _mean(right[mask]), "samples": int(mask.sum())} for name, mask in masks.items()
    }
    # What a model would reach that knew each sample's group, and of its members only how common they are.
    counts = np.bincount(y, minlength=len(classes))
    shares = counts[y] / np.bincount(group_of[y])[group_of[y]]
    return {
        "group_accuracy": _mean(right),
        "accuracy_ceiling": sum(counts[members].max() for members in groups.values()) / len(y),
        "cross_entropy_floor": _mean(np.log(1 / shares)),
        "per_group": per_group,
    }


def _conditions(samples: Samples) -> Iterator[tuple[str, dict[str, Array]]]:
    """Yield each condition's name, and which samples lie in each of its bins."""
    for name, edges in _BINS.items():
        values = samples.meta(name)
        if edges is None:
            yield name, {f"1:{ratio:g}": values == ratio for ratio in np.unique(values[np.isfinite(values)])}
        else:
            spans = itertools.pairwise(edges)
            yield name, {bin_name(low, high): (values >= low) & (values < high) for low, high in spans}
    courses = samples.texts("course")
    yield "course", {course: courses == course for course in COURSES}


def _accuracies(masks: dict[str, Array], right: Array) -> dict[str, dict[str, float]]:
    return {
        label: {"accuracy": _mean(right[mask]), "samples": int(mask.sum())}
        for label, mask in masks.items()
        if mask.any()
    }


def _latency_ms(model: Classifier, samples: Samples) -> float:
    """Return the median time for one sample by itself, preprocessing included."""
    block, times_s = next(samples.at_most(1).blocks()), []
    for _ in range(_LATENCY_REPEATS):
        started_s = time.perf_counter()
        model.probabilities(block)
        times_s.append(time.perf_counter() - started_s)
    return 1e3 * float(np.median(times_s))
