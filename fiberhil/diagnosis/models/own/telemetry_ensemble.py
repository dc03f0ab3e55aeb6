"""`telemetry-ensemble`, our own model for windows of an amplifier's telemetry."""

from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from fiberhil.core.config import within
from fiberhil.core.errors import InputError
from fiberhil.datasets.contents import TELEMETRY
from fiberhil.diagnosis.models import register
from fiberhil.diagnosis.models.base import Model, Weights
from fiberhil.diagnosis.models.checkpoints import set_learning_rate
from fiberhil.diagnosis.models.classical.boosting import Boosting, BoostingModel
from fiberhil.diagnosis.models.departures import Departures
from fiberhil.diagnosis.models.optimizing import Labelled
from fiberhil.diagnosis.models.own.changes import (
    MEASURES,
    Changes,
    cause_columns,
    changes_of,
    condition_count,
)
from fiberhil.diagnosis.models.own.ensemble import PIECE_SAMPLES, Ensemble, EnsembleSettings
from fiberhil.diagnosis.models.own.fault_patterns import FaultPatterns, Fit
from fiberhil.diagnosis.models.samples import Block
from fiberhil.diagnosis.models.signature import Signature

_FEWEST_POLLS = 2  # for a trend and a step
_HIDDEN_UNITS = 96
_INPUT_DROPOUT = 0.1
_DROPOUT = 0.2
_LINEAR_SIGMAS = 3.0  # changes are shown as they are up to this size, and as logarithms beyond it
_PATTERNS_WEIGHT_DECAY = 0.05
_LARGEST_GRADIENT = 5.0  # gradients are clipped, so that one outlier cannot undo the training


@register("telemetry-ensemble", "ours, for telemetry: trees and networks that can say unknown", (TELEMETRY,))
class TelemetryEnsembleSettings(EnsembleSettings):
    epochs: Annotated[int, within(1, 100_000)] = 30
    weight_decay: Annotated[float, within(0, 10)] = 1.0
    # The classifiers also train on sums of two faulty windows. This is the number of sums for each faulty window.
    paired_share: Annotated[float, within(0, 1)] = 0.25

    def build(self, name: str, signature: Signature) -> Model:
        if signature.steps < _FEWEST_POLLS:
            raise InputError(f"{name} takes windows of at least {_FEWEST_POLLS} polls, not {signature.steps}")
        return TelemetryEnsemble(name, signature, self)


class TelemetryEnsemble(Ensemble):
    """The classifiers are shown each window's changes, and how well each fault's pattern fits them."""

    settings: TelemetryEnsembleSettings

    def __init__(self, name: str, signature: Signature, settings: TelemetryEnsembleSettings) -> None:
        self._departures = Departures(signature.features, signature.takes_reference)
        if not self._departures.symptoms.any():
            raise InputError(
                f"{name} needs a reading that a fault can move, such as pd4_dbm or a pump current"
            )
        super().__init__(name, signature, settings, BoostingModel(name, signature, Boosting()))

    def new_networks(self) -> nn.ModuleDict:
        features = self.signature.features
        is_fault = [name != "normal" for name in self.signature.classes]
        symptoms = int(self._departures.symptoms.sum())
        causes = len(cause_columns(features))
        patterns = []
        classifiers = []
        for _ in range(self.settings.networks):
            patterns.append(FaultPatterns(condition_count(features), causes, symptoms, is_fault))
        inputs = _evidence_count(len(is_fault), symptoms, condition_count(features))
        for _ in range(self.settings.networks):
            classifiers.append(_classifier(inputs, len(is_fault)))
        return nn.ModuleDict({"patterns": nn.ModuleList(patterns), "classifiers": nn.ModuleList(classifiers)})

    def load(self, weights: Weights) -> None:
        super().load(weights)
        self._departures.weights = self.trees.weights()

    def fit_networks(self, train: Block, rng: np.random.Generator) -> None:
        self._departures.weights = self.trees.weights()
        pieces = np.array_split(np.arange(len(train.y)), len(train.y) // PIECE_SAMPLES + 1)
        changes_by_piece = [changes_of(train.rows(rows), self._departures) for rows in pieces]
        changes = Changes.joined(changes_by_piece)
        y = torch.from_numpy(train.y).long()
        for patterns in self.networks["patterns"].children():
            assert isinstance(patterns, FaultPatterns)
            self._train_patterns(patterns, changes, y, rng)

        targets = nn.functional.one_hot(y, len(self.signature.classes)).float()
        paired_changes, paired_targets = self._pairs(changes, targets, rng)
        with torch.no_grad():
            evidence = [self._evidence(piece) for piece in [*changes.pieces(), *paired_changes.pieces()]]
        labelled = Labelled(torch.cat(evidence), torch.cat([targets, paired_targets]))
        for classifier in self.classifiers:
            self.train_network(classifier, lambda: labelled, rng)

    def _pairs(self, changes: Changes, targets: Tensor, rng: np.random.Generator) -> tuple[Changes, Tensor]:
        """Return windows with two faults, made by adding two windows' changes in dB, and their targets.

        A target gives half of the probability to each of the two faults.
        """
        is_fault = torch.tensor([name != "normal" for name in self.signature.classes])
        faulty_rows = torch.nonzero(is_fault[targets.argmax(dim=1)])[:, 0]
        count = round(self.settings.paired_share * len(faulty_rows))
        first = faulty_rows[rng.permutation(len(faulty_rows))[:count]]
        second = faulty_rows[rng.permutation(len(faulty_rows))[:count]]
        paired = changes.rows(first)
        symptoms = (paired.symptoms + changes.symptoms[second]) * paired.is_measured[..., None]
        return paired._replace(symptoms=symptoms), (targets[first] + targets[second]) / 2

    def _train_patterns(
        self, patterns: FaultPatterns, changes: Changes, y: Tensor, rng: np.random.Generator
    ) -> None:
        """Maximize the likelihood of each window's changes, given its class."""
        patterns.guess_patterns(changes, y)
        optimizer = torch.optim.AdamW(patterns.parameters(), weight_decay=_PATTERNS_WEIGHT_DECAY, fused=True)
        for epoch in range(self.settings.epochs):
            batches = torch.split(torch.from_numpy(rng.permutation(len(y))), self.settings.batch_size)
            for rows, rate in zip(batches, self.learning_rates(epoch, len(batches)), strict=True):
                batch = changes.rows(rows)
                log_likelihood = patterns(batch, y[rows]).log_likelihood[..., 0]
                loss = -(log_likelihood * batch.is_measured).mean()
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(patterns.parameters(), _LARGEST_GRADIENT)
                set_learning_rate(optimizer, float(rate))
                optimizer.step()

    def _fit(self, changes: Changes) -> Fit:
        """Return the mean fit of all the `FaultPatterns` networks. A missing measure favors no class."""
        fits = [patterns(changes) for patterns in self.networks["patterns"].children()]
        is_measured = changes.is_measured[..., None]

        def mean(values: list[Tensor]) -> Tensor:
            return torch.stack(values).mean(dim=0) * is_measured

        return Fit(
            log_likelihood=mean([fit.log_likelihood for fit in fits]),
            severity=mean([fit.severity for fit in fits]),
            chi_square=mean([fit.chi_square for fit in fits]),
        )

    def _evidence(self, changes: Changes) -> Tensor:
        """Return the changes and how each class fits them, with every figure compressed to a size near 1."""
        fit = self._fit(changes)
        overall = fit.log_likelihood.sum(dim=1, keepdim=True)
        log_likelihood = torch.cat([fit.log_likelihood, overall], dim=1)
        relative_to_best = log_likelihood - log_likelihood.amax(dim=2, keepdim=True)
        # A fault is a direction among the readings. Compressing a change as a whole keeps its direction,
        # and compressing each reading keeps the small ones in view.
        size = changes.symptoms.square().mean(dim=2, keepdim=True).sqrt().clamp(min=1e-6)
        columns = [
            changes.symptoms / size * torch.asinh(size / _LINEAR_SIGMAS),
            torch.asinh(changes.symptoms / _LINEAR_SIGMAS) / 1.5,
            torch.asinh(relative_to_best) / 2,
            torch.asinh(3 * fit.severity) / 2,
            torch.log1p(fit.chi_square.amin(dim=2)) / 3,
            changes.conditions,
            changes.is_measured,
        ]
        return torch.cat([column.flatten(1) for column in columns], dim=1)

    def classifier_inputs(self, block: Block) -> Tensor:
        return self._evidence(changes_of(block, self._departures))

    def unfamiliarity_of_piece(self, block: Block) -> Tensor:
        """Return log(1 + the reduced chi-square) of the class that fits each window best."""
        changes = changes_of(block, self._departures)
        chi_square = self._fit(changes).chi_square.sum(dim=1).amin(dim=1)
        degrees_of_freedom = changes.is_measured.sum(dim=1) * changes.symptoms.shape[2]
        return torch.log1p(chi_square / degrees_of_freedom)


def _evidence_count(classes: int, symptoms: int, conditions: int) -> int:
    """Return how many columns `TelemetryEnsemble._evidence` gives."""
    for_each_measure = 2 * symptoms + 2 * classes + conditions + 2
    return MEASURES * for_each_measure + classes


def _classifier(inputs: int, classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Dropout(_INPUT_DROPOUT),
        nn.Linear(inputs, _HIDDEN_UNITS),
        nn.GELU(),
        nn.Dropout(_DROPOUT),
        nn.Linear(_HIDDEN_UNITS, _HIDDEN_UNITS),
        nn.GELU(),
        nn.Dropout(_DROPOUT),
        nn.Linear(_HIDDEN_UNITS, classes),
    )
