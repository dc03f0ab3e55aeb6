"""Score a classifier, ours or the user's, on samples that it has not seen."""

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.faults import COURSES
from fiberhil.core.text import bin_name
from fiberhil.core.units import Array
from fiberhil.datasets.splits import SplitShares
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning import class_scores
from fiberhil.diagnosis.learning.class_scores import Answers
from fiberhil.diagnosis.learning.metrics import area_under_roc, mean
from fiberhil.diagnosis.learning.predictors import OurModel, Predictor
from fiberhil.diagnosis.models.base import Classifier
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import UNKNOWN, Signature

# The edges of the bins by which accuracy is broken down. Healthy samples have a severity of 0, and fall in no bin.
_BIN_EDGES = {
    "snr_db": (-np.inf, 5, 10, 15, 20, 25, np.inf),
    "severity_db": (1e-9, 0.25, 0.5, 1, 2, np.inf),
}
# What a guess scores that finds every sample equally unfamiliar.
_CHANCE_AUROC = 0.5

# Which samples lie in each bin of one condition, by the bin's name.
Bins = dict[str, Array]


@dataclass(frozen=True)
class Evaluation:
    """The outcome of scoring a classifier.

    Attributes
    ----------
    figures : by the names that docs/reference/scores.md defines. One that the samples cannot give is NaN.
    samples : those of known classes that were scored, in the order of `answers`.
    unfamiliarity : of the known samples.
    unknown_unfamiliarity : of the samples of no known class that count towards `unknown_auroc`.
    """

    figures: dict[str, Any]
    predictor: Predictor
    samples: Samples
    answers: Answers
    unfamiliarity: Array
    unknown_unfamiliarity: Array

    @property
    def y(self) -> Array:
        return self.answers.y

    @property
    def probabilities(self) -> Array:
        return self.answers.probabilities


def samples_to_score(
    signature: Signature,
    datasets: Sequence[Dataset],
    split: str,
    shares: SplitShares | None = None,
    model: str = "MODEL",
) -> Samples:
    """Return a split's samples of the signature's classes, and those of the class "unknown", which is numbered last."""
    if UNKNOWN not in signature.classes:
        signature = signature.updated(classes=(*signature.classes, UNKNOWN))
    return Samples(datasets, signature, split, shares, model)


def evaluate(model: Classifier | Predictor, samples: Samples) -> Evaluation:
    """Score a model on all of these samples, which `samples_to_score` gives."""
    if not len(samples):
        raise InputError(f"there are no samples to score in this split; see {argument('split')}")
    predictor = OurModel(model) if isinstance(model, Classifier) else model
    classes = predictor.signature.classes
    is_known = samples.y < len(classes)
    if not is_known.any():
        raise InputError(
            f'all these samples are of the class "{UNKNOWN}"; to be scored, they need samples of known classes beside them'
        )

    started_s = time.perf_counter()
    predictions = predictor.predict(samples)
    samples_per_s = len(samples) / (time.perf_counter() - started_s)

    known = samples.where(is_known)
    answers = Answers(classes, predictions.probabilities[is_known], known.y, _second_classes(known, classes))
    unknown = _UnknownSamples.of(samples.where(~is_known), predictions.unfamiliarity[~is_known])
    unfamiliarity = predictions.unfamiliarity[is_known]

    origins = {part.dataset.description.origin for part in samples.parts}
    figures: dict[str, Any] = {
        "model": predictor.name,
        "samples": len(known),
        "origin": " and ".join(sorted(origins)),
        **class_scores.main_figures(answers),
        **unknown.figures(unfamiliarity, predictor.unknown_above),
        # No ceiling is known that a model cannot pass: even look-alike faults differ in how large they tend to be.
        "accuracy_ceiling": None,
        "cross_entropy_floor": None,
        "parameters": predictor.parameters,
        "training_s": predictor.training_s,
        "latency_ms": predictor.latency_ms(samples),
        "samples_per_s": samples_per_s,
        "intervals": class_scores.intervals(answers, known.groups()),
        "trivial": class_scores.main_figures(answers.trivial_guess()),
        "per_class": class_scores.per_class(answers),
        "per_group": class_scores.per_group(answers),
        "per_unknown_kind": unknown.per_kind(unfamiliarity, predictor.unknown_above),
        "confusion": answers.confusion,
        "calibration": class_scores.calibration(answers),
        "by": _accuracy_by_condition(known, answers.is_right),
    }
    if unknown.counts.any():
        figures["trivial"]["unknown_auroc"] = _CHANCE_AUROC
    if "normal" in classes:
        figures["detection"] = class_scores.detection(answers)
        figures["trivial"]["detection"] = class_scores.detection(answers.trivial_guess())
    return Evaluation(
        figures, predictor, known, answers, unfamiliarity, unknown.unfamiliarity[unknown.counts]
    )


def _second_classes(samples: Samples, classes: tuple[str, ...]) -> Array:
    """Return the number of each sample's second fault, or that of its only class if it has none."""
    names = samples.texts("second_class")
    second_y = samples.y
    for number, name in enumerate(classes):
        second_y[names == name] = number
    return second_y


@dataclass(frozen=True)
class _UnknownSamples:
    """The samples of no known class. One `counts` unless its dataset says that physics cannot tell it apart."""

    unfamiliarity: Array
    counts: Array
    kinds: Array

    @classmethod
    def of(cls, samples: Samples, unfamiliarity: Array) -> "_UnknownSamples":
        distinguishable = samples.meta("distinguishable")
        counts = (distinguishable == 1) | np.isnan(distinguishable)
        return cls(unfamiliarity, counts, samples.texts("unknown_kind"))

    def figures(self, known_unfamiliarity: Array, unknown_above: float | None) -> dict[str, float]:
        counted = self.unfamiliarity[self.counts]
        return {
            "unknown_samples": len(counted),
            "unknown_auroc": _auroc(counted, known_unfamiliarity),
            "known_flagged": _share_flagged(known_unfamiliarity, unknown_above),
            "unknown_flagged": _share_flagged(counted, unknown_above),
        }

    def per_kind(
        self, known_unfamiliarity: Array, unknown_above: float | None
    ) -> dict[str, dict[str, float]]:
        table = {}
        for kind in np.unique(self.kinds).tolist():
            is_of_kind = self.kinds == kind
            counted = self.unfamiliarity[is_of_kind & self.counts]
            table[kind or UNKNOWN] = {
                "auroc": _auroc(counted, known_unfamiliarity),
                "flagged": _share_flagged(counted, unknown_above),
                "samples": len(counted),
                "indistinguishable": int(is_of_kind.sum()) - len(counted),
            }
        return table


def _auroc(of_unknown: Array, of_known: Array) -> float:
    is_unknown = np.repeat([True, False], [len(of_unknown), len(of_known)])
    return area_under_roc(is_unknown, np.concatenate([of_unknown, of_known]))


def _share_flagged(unfamiliarity: Array, unknown_above: float | None) -> float:
    if unknown_above is None:
        return math.nan
    return mean(unfamiliarity > unknown_above)


def _accuracy_by_condition(samples: Samples, is_right: Array) -> dict[str, dict[str, dict[str, float]]]:
    """Return a table of accuracies for each condition that the datasets record."""
    courses = samples.texts("course")
    conditions = {
        "snr_db": _binned(samples, "snr_db"),
        "split_ratio": _by_split_ratio(samples),
        "severity_db": _binned(samples, "severity_db"),
        "course": {course: courses == course for course in COURSES},
    }
    tables = {}
    for condition, bins in conditions.items():
        table = {}
        for name, in_bin in bins.items():
            if in_bin.any():
                table[name] = {"accuracy": mean(is_right[in_bin]), "samples": int(in_bin.sum())}
        if table:
            tables[condition] = table
    return tables


def _binned(samples: Samples, condition: str) -> Bins:
    values = samples.meta(condition)
    bins = {}
    for low, high in itertools.pairwise(_BIN_EDGES[condition]):
        bins[bin_name(low, high)] = (values >= low) & (values < high)
    return bins


def _by_split_ratio(samples: Samples) -> Bins:
    ratios = samples.meta("split_ratio")
    return {f"1:{ratio:g}": ratios == ratio for ratio in np.unique(ratios[np.isfinite(ratios)])}
