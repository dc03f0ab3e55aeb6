"""Score a model of any kind that is ready to predict. `evaluate` and `compare` share this."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.cores import FEW_THREADS, threads_at_most
from fiberhil.core.errors import InputError
from fiberhil.core.parallel import default_workers
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets.contents import SPLITS, TRACES
from fiberhil.datasets.loading import load
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning import evaluation, event_finders, event_scores, leaks, user_models
from fiberhil.diagnosis.learning.functions import UserModelError
from fiberhil.diagnosis.learning.predictors import OurModel, Predictor
from fiberhil.diagnosis.models.base import Classifier, Detector, Model
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import ANY_LENGTH, UNKNOWN, Signature
from fiberhil.diagnosis.models.tracenet.sources import StoredTraces
from fiberhil.diagnosis.models.trained_on import TrainedOn
from fiberhil.diagnosis.traces.measure import scoring
from fiberhil.diagnosis.traces.measure.outcomes import Truth
from fiberhil.jobs import inputs
from fiberhil.jobs.class_lists import classes_of
from fiberhil.jobs.given_models import GivenModel
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.scores import DetectionScore, Score

_TRACES_A_WORKER = 100  # fewer are read in less time than a worker takes to start


@dataclass(frozen=True)
class Scorer:
    """How a model is scored.

    Attributes
    ----------
    columns : the classes of a user's model, in the order of its columns. If none are named, they are the dataset's.
    trained_on : links and units to leave out, besides those that the model itself records.
    only_classes : if any are named, the samples of the other known classes are left out.
    """

    split: str
    show: Progress
    columns: Sequence[str] = ()
    trained_on: TrainedOn = field(default_factory=TrainedOn)
    only_classes: Sequence[str] = ()
    workers: int | None = None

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
        except UserModelError as error:
            cause = error.__cause__
            wants_a_batch = isinstance(cause, TypeError | AttributeError) and "'Trace'" in str(cause)
            if not wants_a_batch:
                raise
            failure_on_a_trace = error
        try:
            return self._classes_on_datasets(given, datasets)
        except UserModelError as error:
            raise InputError(f"given a Trace, {failure_on_a_trace}; given a batch, {error}") from error

    def _classes_on_datasets(self, given: GivenModel, datasets: list[Dataset]) -> Score:
        predictor: Predictor
        if isinstance(given.model, Classifier):
            predictor = OurModel(given.model)
        else:
            predictor = user_models.predictor_of(given.model, given.name, datasets, self.split, self.columns)
        samples = evaluation.samples_to_score(predictor.signature, datasets, self.split, model=given.name)
        samples, left_out = self._chosen(samples, given)
        result = evaluation.evaluate(predictor, samples)

        all_classes = set(classes_of(datasets)) - {UNKNOWN}
        classes_left_out = all_classes - set(predictor.signature.classes)
        if classes_left_out:
            names = ", ".join(sorted(classes_left_out))
            self.show.say(f"The samples of {names} are left out, since the model does not know those classes")
        if self.only_classes:
            classes_left_out |= all_classes - set(self.only_classes)
        missing_input = samples.missing_input() if isinstance(predictor, OurModel) else None
        if missing_input:
            self.show.say(f"The model was trained with /{missing_input}, and is scored here without it")

        figures = result.figures | {
            "split": self.split,
            "trained_on_left_out": left_out,
            "classes_left_out": sorted(classes_left_out),
            "missing_input": missing_input,
        }
        self._say_what_was_left_out(left_out)
        return Score(self._title(given, datasets), figures, result)

    def _events_on_datasets(self, given: GivenModel, datasets: list[Dataset]) -> DetectionScore:
        # A finder of events is scored on every trace, whichever class its label has.
        signature = Signature.of(datasets).updated(kind=TRACES, steps=ANY_LENGTH)
        samples = evaluation.samples_to_score(signature, datasets, self.split, model=given.name)
        samples, left_out = self._chosen(samples, given)
        truths = (scoring.truth_of_simulation(truth, "") for truth in StoredTraces(samples))
        figures = self._event_figures(given, truths, samples.groups())
        del figures["errors"]  # they are of use only with a file's name
        figures |= {"origin": "simulated", "split": self.split, "trained_on_left_out": left_out}
        self._say_what_was_left_out(left_out)
        return DetectionScore(self._title(given, datasets), figures)

    def _chosen(self, samples: Samples, given: GivenModel) -> leaks.Unseen:
        """Return the samples to score. Only a user who asks for the training split is given what was trained on."""
        if self.only_classes:
            is_class_wanted = np.isin(samples.signature.classes, [*self.only_classes, UNKNOWN])
            samples = samples.where(is_class_wanted[samples.y])
        if not len(samples):
            raise InputError(self._why_there_are_no_samples([part.dataset for part in samples.parts]))
        if self.split == "train":
            return leaks.Unseen(samples, 0)

        records = [self.trained_on]
        if isinstance(given.model, Model):
            datasets = [part.dataset for part in samples.parts]
            records += leaks.records_of(given.model, datasets)
            if leaks.cannot_be_checked(given.model, datasets):
                self.show.say(
                    f"{given.name} was saved by an earlier release, with no record of its training samples. "
                    "If this data was converted from those, train the model again to have them left out"
                )
        return leaks.unseen(samples, records)

    def _why_there_are_no_samples(self, datasets: list[Dataset]) -> str:
        files = ", ".join(dataset.path.name for dataset in datasets)
        filled_splits = []
        for split in SPLITS:
            if any(len(dataset.indices(split)) for dataset in datasets):
                filled_splits.append(split)
        if self.split in (*filled_splits, "all"):
            return f"there are no samples to score: none in this split of {files} is of the model's classes"
        return (
            f"there are no samples to score in the {self.split} split of {files}. "
            f"Only {' and '.join(filled_splits)} can be given as {argument('split')}"
        )

    def _say_what_was_left_out(self, count: int) -> None:
        if count:
            self.show.say(
                f"{count:,} samples are left out, since the model was trained on their links or units"
            )

    def against_event_tables(self, given: GivenModel, paths: list[Path]) -> DetectionScore:
        truths = list(self._tabled(inputs.files_in(paths, self.show)))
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
            workers = min(int(self.workers or default_workers()), most_workers)
            with threads_at_most(FEW_THREADS):
                return {"model": given.name} | event_scores.score(read, truths, links, workers)
        # The user's code may use a GPU, which does not survive a fork, so it gets workers only on request.
        read = functools.partial(event_finders.read_with_function, given.model, given.name)
        workers = min(int(self.workers or 1), most_workers)
        return {"model": given.name} | event_scores.score(read, truths, links, workers)

    def _tabled(self, paths: Iterable[Path]) -> Iterator[Truth]:
        for path in paths:
            try:
                record = load(path)
            except InputError as error:
                self.show.say(f"Skipped: {error}")
                continue
            truth = scoring.truth_of_event_table(record, str(path)) if isinstance(record, Trace) else None
            if truth:
                yield truth
            else:
                self.show.say(f"Skipped {path}: it has no event table with the fiber's end")

    def _title(self, given: GivenModel, datasets: list[Dataset]) -> str:
        files = ", ".join(dataset.path.name for dataset in datasets)
        return f"{given.name} on {files}, {self.split} split"
