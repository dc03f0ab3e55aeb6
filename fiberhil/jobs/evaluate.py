"""`fiberhil.evaluate`"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from fiberhil.core.arguments import argument, either
from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike, check_target
from fiberhil.core.members import CONTAINER_SUFFIXES, file_of
from fiberhil.core.protection import protecting_inputs
from fiberhil.datasets.contents import SPLITS
from fiberhil.datasets.listing import is_batch
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.suites import MANIFEST
from fiberhil.diagnosis.learning import leaks, user_models
from fiberhil.diagnosis.models.base import Detector, Model
from fiberhil.jobs import inputs
from fiberhil.jobs.class_lists import class_list, classes_of
from fiberhil.jobs.given_models import given_model
from fiberhil.jobs.scorer import Scorer
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.scores import DetectionScore, Score


@protecting_inputs()
def evaluate(
    model: Any,
    data: inputs.Data,
    *,
    split: str = "test",
    classes: inputs.Names = (),
    trained_on: inputs.Data = (),
    report: PathLike | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Score | DetectionScore:
    """Score a model, ours or your own, on samples that it has not seen.

    Parameters
    ----------
    model : model, function, torch module, scikit-learn estimator, array or path
        A function takes a batch, as `stream` yields it but without the answers, and returns class probabilities.
        For whole traces, it may instead take a `Trace` and return a list of (position_m, loss_db).
        An array has a row of probabilities, or a predicted class, for each sample of the split.
        A path is a saved model's folder, "FILE.py:NAME", or a .npy file. "trace-net" is the shipped network.
    data : Dataset, path, or a list of them
        A finder of events also takes .sor files and folders of them, and is scored against their own event tables.
    split : str
        "test", "validation", "train" or "all".
    classes : list of str, optional
        Score only the samples of these classes. For your own model, they also name its columns, in order.
        By default the columns are the classes of `trained_on`, or else those of `data`.
    trained_on : Dataset, path, or a list of them, optional
        What your own model was trained on. The links or units of their training splits are left out of the score.
        Our models keep that record themselves.
    report : str or Path, optional
        An .html file to write, with plots.
    workers : int, optional
        Processes that read traces. By default `trace-net` has one a core on Linux, and all else has one.
    overwrite : bool
        Replace a report that is there.
    progress : bool
        Say which samples were left out.

    Returns
    -------
    Score or DetectionScore
        `headline` holds the main figures, and `figures` all of them. A classifier has `accuracy`, `macro_f1` and
        `group_accuracy`. A finder of events has `recall`, `precision` and `fiber_ends`. These run from 0 to 1.

    Examples
    --------
    >>> data = fiberhil.generate("otdr-windows", "windows.h5", count=400, split_ratio=1, progress=False)
    >>> fiberhil.evaluate(fiberhil.train("boosting", data, progress=False), data).accuracy > 0.3
    True
    >>> def always_normal(batch):
    ...     return [[1, 0, 0, 0, 0, 0, 0, 0]] * len(batch["x"])
    >>> fiberhil.evaluate(always_normal, data).accuracy
    0.125
    """
    split = one_of("split", split, (*SPLITS, "all"))
    page = None if report is None else inputs.path_of("report", report)
    check_target(page, (".html", ".htm"), overwrite)
    inputs.check_placement(workers, None)
    given = given_model(model)
    with inputs.opened(trained_on) as training_sets:
        record = leaks.record_of_training_splits(training_sets)
        # A model numbers its classes as its training data does, and the test data may number them differently.
        columns = classes_of(training_sets)
    scorer = Scorer(split, Progress(progress), columns, record, workers=workers)

    data = inputs.listed(data)
    if not data:
        raise InputError(f"{argument('data')} is empty; give a dataset to score on")
    paths = _paths_of(data)
    may_find_events = isinstance(given.model, Detector) or user_models.is_function(given.model)
    if may_find_events and any(_holds_instrument_files(path) for path in paths):
        score: Score | DetectionScore = scorer.against_event_tables(given, paths)
        if page:
            score.save(page, overwrite)
        return score
    with inputs.opened(data) as datasets:
        score = _with_classes(scorer, classes, given.model, datasets).on_datasets(given, datasets)
        if page:
            score.save(page, overwrite)
    return score


def _with_classes(scorer: Scorer, classes: inputs.Names, model: object, datasets: list[Dataset]) -> Scorer:
    """For one of our models, `classes` chooses the samples. For a user's, it names the columns."""
    if not isinstance(model, Model):
        return replace(scorer, columns=class_list(classes, classes_of(datasets)) or scorer.columns)
    known = model.signature.classes
    names = [one_of("class", name, known) for name in class_list(classes, known)]
    return replace(scorer, only_classes=names)


def _paths_of(data: list[Any]) -> list[Path]:
    paths = []
    for source in data:
        if hasattr(source, "tests"):  # a `Suite`, whose module imports this one
            raise InputError("to score a model on a whole suite, call `suite.evaluate(model)`")
        path = source.path if isinstance(source, Dataset) else inputs.path_of("data", source)
        if os.access(path / MANIFEST, os.F_OK):
            raise InputError(
                f"{path} is a suite. Give one of its test sets, such as {path / 'same.h5'}, or score all of them "
                f"with {either('`suite.evaluate(model)`', '`fiberhil suite NAME --model MODEL`')}"
            )
        paths.append(path)
    return paths


def _holds_instrument_files(path: Path) -> bool:
    return is_batch(path) or file_of(path).suffix.lower() in (".sor", *CONTAINER_SUFFIXES)
