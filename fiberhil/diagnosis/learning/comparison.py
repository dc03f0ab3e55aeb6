"""Train and score several models over several seeds, keeping each result so that a stopped run resumes."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.cores import threads_at_most
from fiberhil.core.errors import InputError
from fiberhil.core.files import write_file
from fiberhil.datasets.partial import claimed
from fiberhil.datasets.splits import SplitShares
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.workers import run_all
from fiberhil.diagnosis.learning import estimators, leaks, training
from fiberhil.diagnosis.learning.code_digest import code_digest
from fiberhil.diagnosis.learning.evaluation import evaluate, samples_to_score
from fiberhil.diagnosis.learning.predictors import Predictor
from fiberhil.diagnosis.learning.results import Result, result_of
from fiberhil.diagnosis.learning.studies import Contender
from fiberhil.diagnosis.learning.training import TrainingData
from fiberhil.diagnosis.models import make_model
from fiberhil.diagnosis.models.base import Classifier, Model, Run
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.tabular import ClassicalModel
from fiberhil.diagnosis.models.trained_on import TrainedOn
from fiberhil.formats import hdf5

# Two trainings in one process, as on a Dask worker with threads, would share torch's random numbers.
_TRAINING = threading.Lock()


@dataclass(frozen=True)
class Comparison:
    """What is compared, and on which data.

    Attributes
    ----------
    settings : changes for each model that has such a key.
    real : measurements. With them, each model is trained in four ways, and always scored on their test split.
    shares, healthy_share : as in a `Study`.
    seen_before : what the models that came trained were trained on.
    """

    data: Sequence[Dataset]
    signature: Signature
    contenders: Sequence[Contender]
    seeds: Sequence[int]
    settings: dict[str, Any]
    real: Sequence[Dataset] = ()
    shares: SplitShares | None = None
    device: str = "auto"
    healthy_share: float | None = None
    seen_before: TrainedOn = field(default_factory=TrainedOn)

    @property
    def our_contenders(self) -> list[Contender]:
        return [contender for contender in self.contenders if contender.estimator is None]

    def settings_for(self, contender: Contender) -> dict[str, Any]:
        keys = type(make_model(contender.model, self.signature).settings).model_fields
        return {key: value for key, value in self.settings.items() if key in keys} | contender.settings

    def untrained(self, contender: Contender) -> Model:
        return make_model(contender.model, self.signature, **self.settings_for(contender))

    def training_data(self, datasets: Sequence[Dataset]) -> TrainingData:
        data = TrainingData.of(datasets, self.signature, self.shares)
        assert isinstance(data.train, Samples)
        return TrainingData(self._with_healthy_share(data.train), self._with_healthy_share(data.validation))

    def trained_on(self) -> TrainedOn:
        """Return the record of all that any of the models is trained on."""
        train = Samples([*self.data, *self.real], self.signature, "train", self.shares)
        return TrainedOn.joined([TrainedOn.of(train), self.seen_before])

    def test(self) -> leaks.Unseen:
        """Return the samples that every model is scored on. Two datasets may share links, so some may be left out."""
        samples = samples_to_score(self.signature, self.real or self.data, "test", self.shares)
        if not len(samples):
            names = ", ".join(str(dataset.path) for dataset in self.real or self.data)
            raise InputError(
                f"the test split is empty in {names}; it needs more links or units, or labels with a split column"
            )
        return leaks.unseen(self._with_healthy_share(samples), [self.trained_on()])

    def _with_healthy_share(self, samples: Samples) -> Samples:
        if self.healthy_share is None or "normal" not in self.signature.classes:
            return samples
        healthy = np.flatnonzero(samples.y == self.signature.classes.index("normal"))
        faulty_count = len(samples) - len(healthy)
        wanted_count = round(faulty_count * self.healthy_share / (1 - self.healthy_share))
        is_kept = np.ones(len(samples), bool)
        is_kept[np.random.default_rng(0).permutation(healthy)[wanted_count:]] = False
        return samples.where(is_kept)

    def uses_a_gpu(self) -> bool:
        if all(isinstance(self.untrained(contender), ClassicalModel) for contender in self.our_contenders):
            return False
        from fiberhil.diagnosis.models.devices import pick_device

        return pick_device(self.device).type != "cpu"

    def check(self) -> None:
        """Refuse now what would otherwise fail hours in."""
        unused_keys = set(self.settings) - {"epochs"}
        for contender in self.our_contenders:
            unused_keys -= set(self.settings_for(contender))
        if unused_keys:
            raise InputError(f"none of these models has the setting {min(unused_keys)}")
        for contender in self.our_contenders:
            if not isinstance(self.untrained(contender), Classifier):
                raise InputError(
                    f"{contender.model} names no class, so it cannot be compared; train and evaluate it"
                )
        if self.real and self.contenders:
            self.training_data(self.real)

    def plan(self, test: Samples) -> str:
        """Return what every result depends on. Models and seeds are not part of it, so more can be added later."""
        train = self.training_data([*self.data, *self.real]).train
        sources = [train.provenance(), test.provenance()]
        return hdf5.to_json([sources, self.signature.model_dump(), self.settings, len(self.real)])


class _Job(NamedTuple):
    """One model with one seed. `slot` stands for those two and the plan, and `code` for the model's version."""

    contender: Contender
    seed: int
    slot: str
    code: str

    def result_file(self, folder: Path) -> Path:
        return folder / f"shard-{self.slot}-{self.code}.json"

    def checkpoint_name(self) -> str:
        return f"checkpoint-{self.slot}-{self.code}"


def compare(
    comparison: Comparison,
    test: Samples,
    work: Path,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    force: bool = False,
    on_results: Callable[[list[Result]], None],
    say: Callable[[str], None],
) -> list[Result]:
    """Train each contender with each seed, and score it on `test`.

    But for their times, the results depend on neither `workers` nor a Dask `scheduler`.

    Parameters
    ----------
    work : Path
        Unfinished work is kept in this path with `.partial` added, for the caller to remove.
    force : bool
        Discard unfinished work of other data or settings.
    on_results : function
        It is given the results of each model and seed as they come: one, or one for each regime.
    say : function
        It is told which work is resumed, and which is done again.
    """
    plan = comparison.plan(test)
    jobs = list(_jobs(comparison, plan))
    # The user's estimators may not survive the way to another process, so they stay in this one.
    shared = replace(comparison, contenders=(), seen_before=TrainedOn())
    results: list[Result] = []
    with claimed(work, plan, force) as folder:
        _account_for_earlier_work(jobs, folder, say)
        for contender in comparison.contenders:
            if contender.estimator is not None:
                for seed in comparison.seeds:
                    found = _train_and_score(shared, test, contender, seed, folder / "checkpoint")
                    results += found
                    on_results(found)
        tasks = [(shared, test, job) for job in jobs]
        with closing(run_all(_run_job, tasks, folder, workers, scheduler)) as finished:
            for found in finished:
                results += found
                on_results(found)
    return results


def _jobs(comparison: Comparison, plan: str) -> Iterator[_Job]:
    codes = [code_digest(comparison.untrained(contender)) for contender in comparison.our_contenders]
    for seed in comparison.seeds:
        for contender, code in zip(comparison.our_contenders, codes, strict=True):
            slot = hashlib.sha256(f"{plan} {contender.label} {seed}".encode()).hexdigest()[:16]
            yield _Job(contender, seed, slot, code)


def _account_for_earlier_work(jobs: list[_Job], folder: Path, say: Callable[[str], None]) -> None:
    """Remove the results and checkpoints of models that have changed since, and say what is resumed."""
    changed_labels = []
    resumed = []
    for job in jobs:
        files = list(folder.glob(f"*-{job.slot}*"))
        outdated_files = [file for file in files if job.code not in file.name]
        for file in outdated_files:
            file.unlink()
        if outdated_files:
            changed_labels.append(job.contender.label)
        if len(files) > len(outdated_files):
            resumed.append(job)

    for label in dict.fromkeys(changed_labels):
        say(f"{label} has changed since the earlier run, so it is trained again")
    for job in resumed:
        kept = "its result" if job.result_file(folder).exists() else "a checkpoint"
        say(f"Resuming {job.contender.label}, seed {job.seed}: {kept} is kept from an earlier run")


def _run_job(folder: Path, comparison: Comparison, test: Samples, job: _Job) -> list[Result]:
    result_file = job.result_file(folder)
    with _TRAINING:
        if not result_file.exists():
            results = _train_and_score(
                comparison, test, job.contender, job.seed, folder / job.checkpoint_name()
            )
            write_file(result_file, json.dumps(results), force=True)
    for checkpoint in folder.glob(f"{job.checkpoint_name()}-*"):
        checkpoint.unlink(missing_ok=True)
    return [Result(*stored) for stored in json.loads(result_file.read_text())]


def _train_and_score(
    comparison: Comparison, test: Samples, contender: Contender, seed: int, checkpoint: Path
) -> list[Result]:
    results = []
    with threads_at_most(1):  # threads change the order of sums
        for regime, model in _trained(comparison, contender, seed, checkpoint).items():
            results.append(result_of(evaluate(model, test), contender.label, regime, seed))
    return results


def _trained(
    comparison: Comparison, contender: Contender, seed: int, checkpoint: Path
) -> dict[str, Classifier | Predictor]:
    """Return the model of each training regime. Without real data there is one regime, which has no name."""

    def run(regime: str) -> Run:
        return Run(seed, comparison.device, Path(f"{checkpoint}-{regime}"))

    def from_scratch(regime: str, datasets: Sequence[Dataset]) -> Any:
        data = comparison.training_data(datasets)
        if contender.estimator is not None:
            return estimators.fitted(contender.estimator, contender.model, data.train.at_most(None), seed)
        return training.train(contender.model, data, run(regime), **comparison.settings_for(contender))

    synthetic_only = from_scratch("plain", comparison.data)
    if not comparison.real:
        return {"": synthetic_only}
    models = {
        "synthetic-only": synthetic_only,
        "real-only": from_scratch("real", comparison.real),
        "mixed": from_scratch("mixed", [*comparison.data, *comparison.real]),
    }
    if isinstance(synthetic_only, Model) and not isinstance(synthetic_only, ClassicalModel):
        real_data = comparison.training_data(comparison.real)
        models["fine-tuned"] = training.fine_tune(synthetic_only, real_data, run("tuned"))
    return models
