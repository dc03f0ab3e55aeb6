"""`fiberhil.compare`"""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import platformdirs

from fiberhil.core.arguments import argument
from fiberhil.core.checks import one_of
from fiberhil.core.cores import usable_cores
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike, check_target
from fiberhil.core.protection import protecting_inputs
from fiberhil.datasets.partial import partial_folder
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning import comparison, leaks, studies
from fiberhil.diagnosis.learning.comparison import Comparison
from fiberhil.diagnosis.learning.results import PRETRAINED, Result, result_of
from fiberhil.diagnosis.learning.studies import Contender, Study
from fiberhil.diagnosis.models.base import Classifier, Model
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.trained_on import TrainedOn
from fiberhil.jobs import inputs
from fiberhil.jobs.class_lists import class_list, classes_of
from fiberhil.jobs.given_models import GivenModel, models_to_compare
from fiberhil.jobs.scorer import Scorer
from fiberhil.reports import comparison as reports
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.base import PLOT_SUFFIXES
from fiberhil.reports.results.scores import DetectionScore

_NO_STUDY = Study("", [])
_MOST_REPEATS = 1000


class _Placement(NamedTuple):
    """Where the trainings run, and where their unfinished work is kept."""

    workers: int | str | None
    scheduler: str | None
    table: Path | None

    @property
    def shared_folder(self) -> Path | None:
        """A cluster's workers must see the work, and this machine's own folders may be hidden from them."""
        if not self.scheduler:
            return None
        return self.table.parent if self.table else Path()

    def work_path(self, plan: str) -> Path:
        if self.table:
            return self.table
        digest = hashlib.sha256(plan.encode()).hexdigest()[:16]
        return Path(self.shared_folder or platformdirs.user_cache_dir("fiberhil"), f"compare-{digest}")

    def processes(self, plan: Comparison) -> int:
        if self.workers != "auto":
            return int(self.workers or 1)
        return 1 if self.scheduler or plan.uses_a_gpu() else usable_cores()


@protecting_inputs()
def compare(
    data: inputs.Data,
    models: Any = (),
    *,
    study: str | None = None,
    repeats: int | None = None,
    seed: int = 0,
    real: inputs.Data = (),
    epochs: int | None = None,
    classes: inputs.Names = (),
    settings: dict[str, Any] | None = None,
    device: str = "auto",
    workers: int | str | None = None,
    scheduler: str | None = None,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **more_settings: Any,
) -> pd.DataFrame:
    """Train and score several models over several seeds. If it is interrupted, the same call resumes.

    Parameters
    ----------
    data : Dataset, path, or a list of them
    models : list, or dict by name
        The name of one of our models, or an unfitted scikit-learn estimator, is trained with each seed.
        Anything else that `evaluate` takes is scored once, as it is.
        Left out, the models are one of the paper's, a CNN and boosting.
    study : str, optional
        One of the papers' comparisons, from `fiberhil list studies`.
    repeats : int, optional
        How many seeds each model gets. By default it is 3, or the study's number.
    seed : int
        The first of the seeds.
    real : Dataset or path, optional
        Measurements. Each model is then trained in four ways, and scored on their test split.
    epochs : int, optional
        The most epochs that a network trains for.
    classes : list of str
        Use only the samples of these classes.
    settings : dict, optional
        Changes for each model that has such a key, such as `batch_size`. They can also be given as keywords.
    device, scheduler : str
        As for `train` and `generate`.
    workers : int or "auto", optional
        Processes; by default one. With more, a script needs the usual `if __name__ == "__main__":`.
    output : str or Path, optional
        A .csv, .md or .tex file for the tables.
    plot : str or Path, optional
        A .png, .svg or .pdf file for the ROC curves of all the models.
    overwrite, progress : bool
        Replace files that are there; show progress.

    Returns
    -------
    pandas DataFrame
        A row for each model and seed. Shares run from 0 to 1. `is_best_run` marks each model's best seed, and a column
        such as `f1_bend` has the F1 of one class. `attrs` holds the "caption", which says what was scored, the
        figures of a "trivial" guess, and each model's "roc" curve.

    Examples
    --------
    >>> data = fiberhil.generate("otdr-windows", "windows.h5", count=160, progress=False)
    >>> fiberhil.compare(data, ["boosting"], repeats=2, rounds=5, progress=False).seed.tolist()
    [0, 1]
    """
    processes = None if workers in (None, "auto") else inputs.whole_number("workers", workers, 1, 1024)
    inputs.check_placement(processes, scheduler)
    table = _checked_target("output", output, reports.SUFFIXES, overwrite)
    picture = _checked_target("plot", plot, PLOT_SUFFIXES, overwrite)
    placement = _Placement(workers, scheduler, table)
    protocol = studies.STUDIES[one_of("study", study, studies.STUDIES)] if study else _NO_STUDY
    seeds = _seeds(seed, protocol.repeats if repeats is None else repeats)
    changes = (settings or {}) | more_settings
    if epochs is not None:
        changes = {"epochs": epochs} | changes
    entries = models_to_compare(models)
    show = Progress(progress)

    shared = placement.shared_folder
    with inputs.opened(data, shared) as datasets, inputs.opened(real, shared) as measured:
        _refuse_overlap(datasets, measured)
        chosen_classes = class_list(classes, classes_of([*datasets, *measured])) or protocol.classes
        signature = Signature.of([*datasets, *measured], classes=chosen_classes)
        entries = entries or [*(protocol.contenders or _default_contenders(signature))]
        contenders = [entry for entry in entries if isinstance(entry, Contender)]
        pretrained = [entry for entry in entries if isinstance(entry, GivenModel)]
        _refuse_fewer_classes(pretrained, signature)
        plan = Comparison(
            data=datasets,
            signature=signature,
            contenders=contenders,
            seeds=seeds,
            settings=changes,
            real=measured,
            shares=protocol.shares,
            device=device,
            healthy_share=protocol.healthy_share,
            seen_before=_trained_on(pretrained, measured or datasets),
        )
        plan.check()
        test, left_out = plan.test()
        if left_out:
            show.say(f"{left_out:,} test samples are left out, since a model trains on their links or units")

        results = _score_pretrained(pretrained, plan, show)
        _refuse_unlike_scores(results, contenders, picture)
        work = None
        if contenders:
            work = placement.work_path(plan.plan(test))
            results += _train_and_score(plan, test, work, placement, overwrite, show)
        caption = _caption(test, changes, is_over_seeds=bool(contenders))

    labels = [entry.label for entry in entries]
    results.sort(key=lambda result: (labels.index(result.row["model"]), result.row["seed"]))
    frame = reports.frame_of(results, caption)
    if table:
        reports.write_tables(table, frame, overwrite)
    if picture:
        reports.save_roc_plot(picture, frame, overwrite)
    if work:
        shutil.rmtree(partial_folder(work))
    return frame


def _checked_target(
    name: str, given: PathLike | None, suffixes: tuple[str, ...], overwrite: bool
) -> Path | None:
    path = None if given is None else inputs.path_of(name, given)
    check_target(path, suffixes, overwrite)
    return path


def _seeds(seed: int, repeats: int) -> range:
    first = inputs.whole_number("seed", seed, 0, 2**52)
    return range(first, first + inputs.whole_number("repeats", repeats, 1, _MOST_REPEATS))


def _refuse_overlap(datasets: Sequence[Dataset], measured: Sequence[Dataset]) -> None:
    paths = {dataset.path.resolve() for dataset in datasets}
    if not paths or any(dataset.path.resolve() in paths for dataset in measured):
        raise InputError(f"give a dataset, and another one for {argument('real')}")


def _default_contenders(signature: Signature) -> list[Contender]:
    return studies.DEFAULTS.get(signature.kind, [Contender("boosting")])


def _refuse_fewer_classes(pretrained: list[GivenModel], signature: Signature) -> None:
    """A model that lacks a class would be scored on fewer and easier samples than the others."""
    for name, model in pretrained:
        if isinstance(model, Classifier):
            lacking = [known for known in signature.classes if known not in model.signature.classes]
            if lacking:
                raise InputError(
                    f"{name} does not know {', '.join(lacking)}; "
                    f"give the classes that all the models know in {argument('classes')}"
                )


def _trained_on(pretrained: list[GivenModel], datasets: list[Dataset]) -> TrainedOn:
    """Return what the models that came trained have seen. It is left out for all, so that they share one test."""
    records = [TrainedOn()]
    for _, model in pretrained:
        if isinstance(model, Model):
            records += leaks.records_of(model, datasets)
    return TrainedOn.joined(records)


def _score_pretrained(models: list[GivenModel], plan: Comparison, show: Progress) -> list[Result]:
    """Score the models that came trained, on the samples that the others will be scored on."""
    if not models:
        return []
    if plan.shares:
        raise InputError(
            f"this study splits the data afresh, so {models[0].name} may have been trained on its test samples; "
            f"leave out {argument('study')}, or give an estimator that is not fitted yet"
        )
    scorer = Scorer("test", show, trained_on=plan.trained_on(), only_classes=plan.signature.classes)
    results = []
    for model in models:
        score = scorer.on_datasets(model, list(plan.real or plan.data))
        if isinstance(score, DetectionScore):
            row = {"model": model.name, "training": PRETRAINED, "seed": plan.seeds[0]} | score.headline
            results.append(Result(row, score.figures["trivial"], roc=[]))
        else:
            results.append(result_of(score.evaluation, model.name, PRETRAINED, plan.seeds[0]))
    return results


def _refuse_unlike_scores(results: list[Result], contenders: list[Contender], picture: Path | None) -> None:
    finders = [result.row["model"] for result in results if not result.roc]
    if not finders:
        return
    if contenders or len(finders) < len(results):
        raise InputError(
            f"{finders[0]} finds events, and other models here name classes; compare each kind by itself"
        )
    if picture:
        raise InputError(
            f"{finders[0]} gives no probabilities, so it has no ROC curve; leave out {argument('plot')}"
        )


def _train_and_score(
    plan: Comparison, test: Samples, work: Path, placement: _Placement, overwrite: bool, show: Progress
) -> list[Result]:
    trainings = len(plan.seeds) * len(plan.contenders)
    with show.resumable(work), show.bar("trainings", trainings, lines=False) as advance:

        def on_results(results: list[Result]) -> None:
            advance(1)
            for result in results:
                row = result.row
                show.say(
                    f"{reports.label_of(row)}, seed {row['seed']}: "
                    f"accuracy {row['accuracy']:.3f} after {row['training_s']:.0f} s"
                )

        return comparison.compare(
            plan,
            test,
            work,
            workers=placement.processes(plan),
            scheduler=placement.scheduler,
            force=overwrite,
            on_results=on_results,
            say=show.say,
        )


def _caption(test: Samples, changes: Mapping[str, Any], is_over_seeds: bool) -> str:
    sources = []
    for source in test.provenance():
        if source["samples"]:
            sources.append(
                f"{source['samples']:,} test samples of {source['file']} (origin {source['origin']})"
            )
    opening = "Mean ± standard deviation over seeds, on" if is_over_seeds else "Scored on"
    settings = "".join(f"; {key} {value}" for key, value in changes.items())
    return f"{opening} {', '.join(sources)}{settings}"
