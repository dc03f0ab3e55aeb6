"""`fiberhil.evaluate`"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import one_of
from fiberhil.core.cores import FEW_THREADS, threads_at_most
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike, check_target
from fiberhil.core.members import CONTAINER_SUFFIXES, file_of
from fiberhil.core.parallel import default_workers
from fiberhil.core.protection import protecting_inputs
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets.listing import is_batch
from fiberhil.datasets.loading import load
from fiberhil.datasets.store import SPLITS, Dataset
from fiberhil.diagnosis.learning import evaluation, event_finders, event_scores, user_models
from fiberhil.diagnosis.learning.predictors import UNKNOWN, OurModel, Predictor
from fiberhil.diagnosis.models.base import Classifier, Detector
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import ANY_LENGTH, TRACES, Signature
from fiberhil.diagnosis.models.tracenet.sources import StoredTraces
from fiberhil.diagnosis.traces.measure import scoring
from fiberhil.diagnosis.traces.measure.outcomes import Truth
from fiberhil.jobs import inputs
from fiberhil.jobs.given_models import GivenModel, given_model
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.scores import DetectionScore, Score

_TRACES_A_WORKER = 100  # fewer are read in less time than a worker takes to start


@protecting_inputs()
def evaluate(
    model: Any,
    data: inputs.Data,
    *,
    split: str = "test",
    classes: inputs.Names = (),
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
        An array has a row of probabilities for each sample of the split.
        A path is a saved model's folder, "FILE.py:NAME", or a .npy file. "trace-net" is the shipped network.
    data : Dataset, path, or a list of them
        A finder of events also takes .sor files and folders of them, and is scored against their own event tables.
    split : str
        "test", "validation", "train" or "all".
    classes : list of str, optional
        The classes of your own model's columns, in order. By default they are the dataset's.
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
    scorer = Scorer(split, inputs.names(classes), workers, Progress(progress))
    given = given_model(model)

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
        score = scorer.on_datasets(given, datasets)
        if page:
            score.save(page, overwrite)
    return score


def _paths_of(data: list[Any]) -> list[Path]:
    paths = []
    for source in data:
        paths.append(source.path if isinstance(source, Dataset) else inputs.path_of("data", source))
    return paths


def _holds_instrument_files(path: Path) -> bool:
    return is_batch(path) or file_of(path).suffix.lower() in (".sor", *CONTAINER_SUFFIXES)


class Scorer:
    """Scores any model that is ready to predict. The parameters are those of `evaluate`, checked."""

    def __init__(self, split: str, classes: Sequence[str], workers: int | None, show: Progress) -> None:
        self._split = split
        self._classes = classes
        self._workers = workers
        self._show = show

    def on_datasets(self, given: GivenModel, datasets: list[Dataset]) -> Score | DetectionScore:
        if isinstance(given.model, Detector):
            return self._events_on_datasets(given, datasets)
        if user_models.is_function(given.model) and datasets[0].description.kind == TRACES:
            return self._events_or_classes(given, datasets)
        return self._classes_on_datasets(given, datasets)

    def _events_or_classes(self, given: GivenModel, datasets: list[Dataset]) -> Score | DetectionScore:
        """A function for whole traces may take a `Trace` or a batch. One that wants a batch fails on a `Trace`."""
        if not datasets[0].names("events"):
            return self._classes_on_datasets(given, datasets)
        try:
            return self._events_on_datasets(given, datasets)
        except user_models.UserModelError as error:
            cause = error.__cause__
            wants_a_batch = isinstance(cause, TypeError | AttributeError) and "'Trace'" in str(cause)
            if not wants_a_batch:
                raise
            failure_on_a_trace = error
        try:
            return self._classes_on_datasets(given, datasets)
        except user_models.UserModelError as error:
            raise InputError(f"given a Trace, {failure_on_a_trace}; given a batch, {error}") from error

    def _classes_on_datasets(self, given: GivenModel, datasets: list[Dataset]) -> Score:
        predictor: Predictor
        if isinstance(given.model, Classifier):
            predictor = OurModel(given.model)
        else:
            predictor = user_models.predictor_of(
                given.model, given.name, datasets, self._split, self._classes
            )
        samples = evaluation.samples_to_score(predictor, datasets, self._split)
        result = evaluation.evaluate(predictor, samples)

        classes_left_out = set[str]()
        for dataset in datasets:
            classes_left_out |= set(dataset.description.class_names) - {*predictor.signature.classes, UNKNOWN}
        if classes_left_out:
            names = ", ".join(sorted(classes_left_out))
            self._show.say(
                f"The samples of {names} are left out, since the model does not know those classes"
            )
        missing_input = samples.lack() if isinstance(predictor, OurModel) else None
        if missing_input:
            self._show.say(f"The model was trained with /{missing_input}, and is scored here without it")

        figures = result.figures | {
            "split": self._split,
            "classes_left_out": sorted(classes_left_out),
            "missing_input": missing_input,
        }
        return Score(self._title(given, datasets), figures, result)

    def _events_on_datasets(self, given: GivenModel, datasets: list[Dataset]) -> DetectionScore:
        # A finder of events is scored on every trace, whichever class its label has.
        signature = Signature.of(datasets).updated(kind=TRACES, steps=ANY_LENGTH)
        samples = Samples(datasets, signature, self._split, model=given.name)
        if not len(samples):
            raise InputError(f"there are no samples to score in this split; see {argument('split')}")
        truths = (scoring.simulated(truth, "") for truth in StoredTraces(samples))
        figures = self._event_figures(given, truths, samples.groups())
        del figures["errors"]  # they are of use only with a file's name
        figures |= {"origin": "simulated", "split": self._split}
        return DetectionScore(self._title(given, datasets), figures)

    def against_event_tables(self, given: GivenModel, paths: list[Path]) -> DetectionScore:
        truths = list(self._tabled(inputs.files_in(paths, self._show)))
        if not truths:
            raise InputError(
                "no file has an event table with the fiber's end, so there is nothing to score against"
            )
        figures = self._event_figures(given, truths, links=np.arange(len(truths)))
        figures["origin"] = " and ".join(sorted({truth.trace.origin for truth in truths}))
        return DetectionScore(f"{given.name} against the files' own event tables", figures)

    def _event_figures(self, given: GivenModel, truths: Iterable[Truth], links: Array) -> dict[str, Any]:
        most_workers = len(links) // _TRACES_A_WORKER
        if isinstance(given.model, Detector):
            read = functools.partial(event_finders.read_with_detector, given.model)
            workers = min(int(self._workers or default_workers()), most_workers)
            with threads_at_most(FEW_THREADS):
                return {"model": given.name} | event_scores.score(read, truths, links, workers)
        # The user's code may use a GPU, which does not survive a fork, so it gets workers only on request.
        read = functools.partial(event_finders.read_with_function, given.model, given.name)
        workers = min(int(self._workers or 1), most_workers)
        return {"model": given.name} | event_scores.score(read, truths, links, workers)

    def _tabled(self, paths: Iterable[Path]) -> Iterator[Truth]:
        for path in paths:
            try:
                record = load(path)
            except InputError as error:
                self._show.say(f"Skipped: {error}")
                continue
            truth = scoring.tabled(record, str(path)) if isinstance(record, Trace) else None
            if truth:
                yield truth
            else:
                self._show.say(f"Skipped {path}: it has no event table with the fiber's end")

    def _title(self, given: GivenModel, datasets: list[Dataset]) -> str:
        files = ", ".join(dataset.path.name for dataset in datasets)
        return f"{given.name} on {files}, {self._split} split"
