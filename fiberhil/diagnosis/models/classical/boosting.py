"""Gradient-boosted trees: the baseline that a deep model has to beat to earn its cost."""

from typing import Annotated, Any, ClassVar

import numpy as np

from fiberhil.core.config import Config, within
from fiberhil.core.cores import FEW_THREADS, threads_at_most
from fiberhil.core.units import Array
from fiberhil.datasets.contents import TELEMETRY, TRACES, WINDOWS
from fiberhil.diagnosis.models import features, heads, register
from fiberhil.diagnosis.models.base import Model, Run, Weights, in_pieces
from fiberhil.diagnosis.models.departures import Departures
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.scaling import Inputs
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tabular import ClassicalModel

# Threads meet at every node of every tree, so each needs this much of the table to be worth its waiting.
_VALUES_A_THREAD = 2_000_000
_PIECE_SAMPLES = 2048  # features take many times a sample's size, so they are made for so many at a time
_CHECKED_ROWS = 32  # on which the exported trees must agree with scikit-learn's own
_FEWEST_LEAVES = (
    20  # on a small dataset, leaves may be smaller than `min_leaf`, so that a tree can have this many
)


@register(
    "boosting",
    "gradient-boosted trees on features made for each kind of data",
    (WINDOWS, TELEMETRY, TRACES),
)
class Boosting(Config):
    search: ClassVar[dict[str, Any]] = {
        "learning_rate": (0.02, 0.3),
        "leaves": [8, 16, 31, 63],
        "min_leaf": [5, 20, 80],
    }

    inputs: Inputs = "physical"  # "plain" leaves out the span, the reference and the departures
    rounds: Annotated[int, within(1, 100_000)] = 300
    learning_rate: Annotated[float, within(1e-4, 1)] = 0.1
    leaves: Annotated[int, within(2, 4096)] = 16
    min_leaf: Annotated[int, within(1, 100_000)] = 20
    patience: Annotated[int, within(1, 100_000)] = 10
    # These two are off by default, so that it has the same inputs as the networks.
    snr: bool = False  # add a window's SNR
    steps_db: bool = False  # add the steps between a window's samples, in dB
    max_samples: Annotated[int, within(10, 10**9)] = 1_000_000

    def build(self, name: str, signature: Signature) -> Model:
        return BoostingModel(name, signature, self)


class BoostingModel(ClassicalModel):
    settings: Boosting

    def __init__(self, name: str, signature: Signature, settings: Boosting) -> None:
        super().__init__(name, signature, settings)
        self._departures = Departures(signature.features, signature.takes_reference)
        self._uses_departures = signature.kind == TELEMETRY and settings.inputs == "physical"

    def load(self, weights: Weights) -> None:
        super().load(weights)
        self._departures.weights = weights

    def embedding(self, block: Block) -> Array:
        if self.signature.kind == TELEMETRY:
            all_rows = np.arange(len(block.y))
            return in_pieces(lambda rows: self._of_telemetry(block.rows(rows)), all_rows, _PIECE_SAMPLES)
        if self.signature.kind == TRACES:
            return in_pieces(features.trace_features, block.x[..., 0], _PIECE_SAMPLES).astype(float)
        return self._of_windows(block)

    def _of_telemetry(self, block: Block) -> Array:
        table = features.telemetry_features(block.x, self.signature.features)
        if not self._uses_departures:
            return table
        return np.column_stack([table, features.departure_features(self._departures.parts(block))])

    def _of_windows(self, block: Block) -> Array:
        columns = [self.flattened(block, self.settings.snr), features.window_features(block.x)]
        if self.signature.takes_span:
            span_db = np.nan_to_num(block.span_db)
            columns.append(span_db)
            if self.settings.steps_db:
                columns.append(features.window_features(block.x * span_db[:, None]))
        return np.column_stack(columns)

    def fit(self, train: Samples | StreamedSamples, validation: Samples, run: Run) -> None:
        train = train.at_most(self.settings.max_samples, run.seed)
        validation = validation.at_most(self.settings.max_samples, run.seed)
        if self._uses_departures:
            self._departures.fit(train)
        rng = np.random.default_rng(run.seed)
        table = np.concatenate([self.embedding(block.partly_hidden(rng)) for block in train.blocks()])

        # scikit-learn refuses validation samples of a class that it was not trained on.
        is_usable = np.isin(validation.y, train.y)
        validates = bool(is_usable.any())
        validation_arguments = {}
        if validates:
            validation_arguments = {
                "X_val": self.table(validation)[is_usable],
                "y_val": validation.y[is_usable],
            }
        estimator = self._estimator(len(train), validates, run.seed)
        with threads_at_most(max(table.size // _VALUES_A_THREAD, FEW_THREADS)):
            estimator.fit(table, train.y, **validation_arguments)

        # scikit-learn's scores are minus the losses, and the first is from before any round.
        train_losses = -estimator.train_score_[1:]
        validation_losses = -estimator.validation_score_[1:]
        self.history = []
        for number, (loss, validation_loss) in enumerate(
            zip(train_losses, validation_losses, strict=True), 1
        ):
            self.history.append({"epoch": number, "loss": loss, "validation_loss": validation_loss})
        best_rounds = 1 + int(np.argmin(validation_losses)) if validates else self.settings.rounds
        trees = heads.export_boosting(estimator, best_rounds, table[:_CHECKED_ROWS])
        self.load(self._departures.weights | trees | {"classes": estimator.classes_})

    def _estimator(self, sample_count: int, validates: bool, seed: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(
            learning_rate=self.settings.learning_rate,
            max_iter=self.settings.rounds,
            max_leaf_nodes=self.settings.leaves,
            max_depth=10,
            min_samples_leaf=min(self.settings.min_leaf, sample_count // _FEWEST_LEAVES + 1),
            l2_regularization=1.0,
            max_features=0.3,
            max_bins=127,
            early_stopping=validates,
            n_iter_no_change=self.settings.patience,
            random_state=seed % 2**32,
        )

    def probabilities(self, block: Block) -> Array:
        """A class that had no training samples gets a probability of 0."""
        weights = self.weights()
        probabilities = np.zeros((len(block.x), len(self.signature.classes)))
        probabilities[:, weights["classes"]] = heads.APPLY["boosting"](weights, self.embedding(block))
        return probabilities
