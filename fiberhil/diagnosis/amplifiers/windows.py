"""Name an amplifier's fault over time."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import look_alike_groups
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array
from fiberhil.datasets.references import nearest_polls
from fiberhil.diagnosis.models.base import Classifier
from fiberhil.diagnosis.models.signature import TELEMETRY

UNCERTAIN = "uncertain"
# Chosen on validation data, for 2 % false alarms. A model with no reference misses too much already, and has even odds.
_HEALTHY_ODDS = 3
_SURE, _PIECE = 0.5, 1024


class Window(NamedTuple):
    """What one window shows. `fault` is a class, a look-alike group such as "pd4/passive4", or "uncertain"."""

    start_s: float
    end_s: float
    fault: str
    probability: float
    probabilities: dict[str, float]
    has_reference: bool = False


def name_fault(classes: tuple[str, ...], probabilities: Array) -> tuple[str, float]:
    """Return the likeliest group. Telemetry cannot tell its members apart, whatever a model may believe."""
    name, members = max(look_alike_groups(classes).items(), key=lambda group: probabilities[group[1]].sum())
    total = float(probabilities[members].sum())
    return name if total >= _SURE else UNCERTAIN, total


def with_prior(model: Classifier, probabilities: Array) -> Array:
    """Weigh healthy windows as the field has them. Training data has each fault as often as none."""
    classes, counts = model.signature.classes, model.provenance.get("class_counts")
    if (
        "normal" not in classes
        or not counts
        or not 0 < counts[normal := classes.index("normal")] < sum(counts)
    ):
        return probabilities
    weighted, odds = probabilities.copy(), _HEALTHY_ODDS if model.signature.takes_reference else 1
    weighted[:, normal] *= odds * (sum(counts) - counts[normal]) / counts[normal]
    return weighted / weighted.sum(axis=1, keepdims=True)


def diagnose_telemetry(
    model: Classifier,
    telemetry: Telemetry,
    source: Path,
    series: Array | None = None,
    healthy: Array | None = None,
) -> list[Window]:
    """Judge windows that overlap by half, the last of which ends at the last poll.

    `series` numbers the stretches that no window may straddle, such as the points of a sweep. `healthy` holds
    polls of the model's features from when the unit was sound.
    """
    signature = model.signature
    if signature.kind != TELEMETRY:
        raise InputError(f"{source} holds telemetry, and the model takes {signature.kind}")
    values, steps = (
        telemetry.values[:, signature.columns(source, telemetry.names, model.name)],
        signature.steps,
    )
    edges = [0, *(np.flatnonzero(np.diff(series)) + 1 if series is not None else []), len(values)]
    ends = [
        np.arange(stop - 1, start + steps - 2, -max(steps // 2, 1))[::-1]
        for start, stop in itertools.pairwise(edges)
    ]
    if not len(last := np.concatenate(ends)):
        raise InputError(
            f"{source} has no {steps} polls in a row, which the model needs; its longest stretch has {np.diff(edges).max()}"
        )
    found = []
    for piece in np.array_split(last, len(last) // _PIECE + 1):
        x = values[piece[:, None] + np.arange(1 - steps, 1)]
        reference = nearest_polls(x, values[:0] if healthy is None else healthy, signature.features)
        probabilities = with_prior(model, model.predict(x, reference=reference))
        found += [
            Window(
                float(telemetry.time_s[end + 1 - steps]),
                float(telemetry.time_s[end]),
                *name_fault(signature.classes, row),
                dict(zip(signature.classes, row.round(4).tolist(), strict=True)),
                bool(np.isfinite(own).all()),
            )
            for end, row, own in zip(piece, probabilities, reference, strict=True)
        ]
    return found
