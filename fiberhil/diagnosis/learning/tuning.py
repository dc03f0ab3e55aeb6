"""Search a model's settings by Bayesian optimization, on validation data."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fiberhil.core.arguments import argument
from fiberhil.core.errors import ConvergenceError, InputError
from fiberhil.diagnosis.learning.training import TrainingData, train
from fiberhil.diagnosis.models import settings_of
from fiberhil.diagnosis.models.base import Model, Run

_RANDOM_TRIALS = 5  # come first, before the search builds on their results


def tune(
    name: str,
    data: TrainingData,
    trials: int,
    run: Run,
    on_trial: Callable[[dict[str, Any], float], None],
    **settings: Any,
) -> Model:
    """Train so many models, and return the one with the lowest validation loss. The first has the default settings.

    Parameters
    ----------
    on_trial : function
        It is called with the settings of each trial and its validation loss.
    **settings
        These stay fixed.
    """
    try:
        import optuna
    except ImportError:
        raise InputError(
            'tuning needs Optuna; in the project\'s folder, run: pip install -e ".[tune]"'
        ) from None
    if not len(data.validation):
        raise InputError(f"{argument('tune')} needs a validation split, and this data has none")
    searchable = settings_of(name, **settings).search
    space = {key: choices for key, choices in searchable.items() if key not in settings}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=run.seed % 2**32)
    study = optuna.create_study(sampler=sampler)

    best_model = None
    best_loss = math.inf
    record = []
    for number in range(trials):
        trial = study.ask()
        tried = _suggested(trial, space) if number else {}
        try:
            model = train(name, data, _run_of_trial(run, number), **settings | tried)
        except ConvergenceError:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            continue
        loss = model.validation_loss(data.validation)
        study.tell(trial, loss)
        if loss < best_loss:
            best_model = model
            best_loss = loss
        record.append({"settings": tried, "validation_loss": loss})
        on_trial(tried, loss)
    if best_model is None:
        raise ConvergenceError("every trial diverged")
    best_model.provenance["tuning"] = record
    return best_model


def _suggested(trial: Any, space: dict[str, Any]) -> dict[str, Any]:
    """In a search space, a list holds choices, and a tuple is a range that is drawn evenly in its logarithm."""
    settings = {}
    for key, choices in space.items():
        if isinstance(choices, list):
            settings[key] = trial.suggest_categorical(key, choices)
        else:
            settings[key] = trial.suggest_float(key, *choices, log=True)
    return settings


def _run_of_trial(run: Run, number: int) -> Run:
    if run.checkpoint is None:
        return run
    return replace(run, checkpoint=run.checkpoint.with_name(f"{run.checkpoint.name}-{number}"))
