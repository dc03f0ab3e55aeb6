"""Train one model on datasets, and search its settings."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import ConvergenceError, InputError
from fiberhil.datasets.splits import SplitShares
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.streaming import Mixture
from fiberhil.diagnosis.learning.leaks import KEEPS_RECORD
from fiberhil.diagnosis.models import make_model, settings_of
from fiberhil.diagnosis.models.base import Classifier, Model, Run
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import ANY_LENGTH, Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tabular import ClassicalModel
from fiberhil.diagnosis.models.trained_on import TrainedOn

_CHECKED_SAMPLES = 1000
_LEAST_GAIN = 0.1  # of the way from chance to no errors


@dataclass(frozen=True)
class TrainingData:
    """The two splits that training may see. The test split is not among them."""

    train: Samples | StreamedSamples
    validation: Samples

    @classmethod
    def of(
        cls,
        datasets: Sequence[Dataset],
        signature: Signature | None = None,
        shares: SplitShares | None = None,
        model: str = "MODEL",
    ) -> "TrainingData":
        signature = signature or Signature.of(datasets)
        train, validation = (
            Samples(datasets, signature, split, shares, model) for split in ("train", "validation")
        )
        if len(np.unique(train.y)) < (1 if signature.steps == ANY_LENGTH else 2):
            raise InputError(
                f"the training split of {', '.join(str(one.path) for one in datasets)} holds fewer than two classes"
            )
        return cls(train, validation)

    @classmethod
    def streamed(cls, mixture: Mixture, signature: Signature, model: str, workers: int) -> "TrainingData":
        """Return the samples of recipes. Those to train on are simulated when they are needed."""
        train = StreamedSamples(mixture, signature, model, workers)
        if signature.steps != ANY_LENGTH and np.count_nonzero(train.class_counts()) < 2:
            raise InputError(f"the {len(train):,} samples of this stream hold fewer than two classes")
        return cls(train, train.validation())


def train(name: str, data: TrainingData, run: Run | None = None, **settings: Any) -> Model:
    """Return a new model, trained. Keywords change its settings."""
    return _fit(make_model(name, data.train.signature, **settings), data, run or Run())


def fine_tune(start: Model, data: TrainingData, run: Run | None = None, **settings: Any) -> Model:
    """Return a copy of a trained network, trained further. It keeps its preprocessing."""
    if isinstance(start, ClassicalModel):
        raise InputError(
            f"{start.name} cannot be trained further; train it anew on all the datasets together"
        )
    if settings.get("inputs", inputs := getattr(start.settings, "inputs", None)) != inputs:
        raise InputError(f"{start.name} was trained with inputs = {inputs}, and cannot go on with others")
    model = make_model(start.name, start.signature, **start.settings.model_dump() | settings)
    try:
        model.load(copy.deepcopy(start.weights()))
    except RuntimeError:
        raise InputError(
            "these settings change the network's shape, so it cannot start from the saved weights"
        ) from None
    _fit(model, data, run or Run())
    model.provenance["started_from"] = start.provenance
    model.trained_on = TrainedOn.joined([start.trained_on, model.trained_on])
    return model


def _fit(model: Model, data: TrainingData, run: Run) -> Model:
    started_s = time.perf_counter()
    model.fit(data.train, data.validation, run)
    # The epochs' own times add up across a resumption.
    seconds = sum(epoch.get("seconds", 0) for epoch in model.history) or time.perf_counter() - started_s
    model.provenance = {"data": data.train.provenance(), "seed": run.seed, "training_s": round(seconds, 3)}
    model.provenance["class_counts"] = data.train.class_counts()
    model.provenance[KEEPS_RECORD] = True
    if isinstance(data.train, Samples):  # a stream's links and units are in no dataset
        model.trained_on = TrainedOn.of(data.train)
    return model


def near_chance(model: Model, data: TrainingData) -> tuple[float, float] | None:
    """Return the validation accuracy and that of always naming the commonest class, if the first is hardly better."""
    samples = data.validation.at_most(_CHECKED_SAMPLES)
    if not (isinstance(model, Classifier) and len(samples)):
        return None
    accuracy = float(np.mean(model.score(samples).argmax(axis=1) == samples.y))
    chance = np.bincount(samples.y).max() / len(samples)
    margin = max(_LEAST_GAIN * (1 - chance), 2 * np.sqrt(chance * (1 - chance) / len(samples)))
    return (accuracy, chance) if accuracy < chance + margin else None


def tune(
    name: str,
    data: TrainingData,
    trials: int,
    run: Run,
    on_trial: Callable[[dict[str, Any], float], None],
    **settings: Any,
) -> Model:
    """Return the model with the lowest validation loss of `trials`, chosen by Bayesian optimization.

    The first trial has the default settings, and those given as keywords stay fixed.
    """
    try:
        import optuna
    except ImportError:
        raise InputError(
            'tuning needs Optuna; in the project\'s folder, run: pip install -e ".[tune]"'
        ) from None
    if not len(data.validation):
        raise InputError(f"{argument('tune')} needs a validation split, and this data has none")
    space = {key: span for key, span in settings_of(name, **settings).search.items() if key not in settings}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=run.seed % 2**32))
    best, record = None, list[dict[str, Any]]()
    for number in range(trials):
        trial, tried = study.ask(), {}
        for key, span in space.items() if number else ():
            tried[key] = (
                trial.suggest_categorical(key, span)
                if isinstance(span, list)
                else trial.suggest_float(key, *span, log=True)
            )
        checkpoint = run.checkpoint and run.checkpoint.with_name(f"{run.checkpoint.name}-{number}")
        try:
            model = train(name, data, replace(run, checkpoint=checkpoint), **settings | tried)
        except ConvergenceError:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            continue
        loss = model.validation_loss(data.validation)
        study.tell(trial, loss)
        if all(loss < earlier["validation_loss"] for earlier in record):
            best = model
        record.append({"settings": tried, "validation_loss": loss})
        on_trial(tried, loss)
    if best is None:
        raise ConvergenceError("every trial diverged")
    best.provenance["tuning"] = record
    return best
