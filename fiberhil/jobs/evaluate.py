"""`fiberhil.evaluate`"""

from fiberhil.core.checks import one_of
from fiberhil.core.files import PathLike, check_target
from fiberhil.datasets.store import SPLITS
from fiberhil.diagnosis.learning import evaluation
from fiberhil.diagnosis.learning.storage import load_model
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.jobs import inputs
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.scores import Score


def evaluate(
    model: Model | PathLike,
    data: inputs.Data,
    *,
    split: str = "test",
    report: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Score:
    """Score a model on samples that it has not seen.

    Parameters
    ----------
    model : model, or the folder that it was saved in
    data : Dataset, path, or a list of them
    split : str
        "test", "validation", "train" or "all".
    report : str or Path, optional
        An .html file to write, with plots.
    overwrite, progress : bool
        Replace a report that is there; say which classes were left out.

    Returns
    -------
    Score
        `accuracy`, `macro_f1` and `group_accuracy` run from 0 to 1. `to_frame()` has a row for each class.

    Examples
    --------
    >>> data = fiberhil.generate("otdr-windows", "windows.h5", count=400, split_ratio=1, progress=False)
    >>> fiberhil.evaluate(fiberhil.train("boosting", data, progress=False), data).accuracy > 0.3
    True
    """
    split, page = (
        one_of("split", split, (*SPLITS, "all")),
        None if report is None else inputs.path_of("report", report),
    )
    check_target(page, (".html", ".htm"), overwrite)
    if not isinstance(model, Model):
        model = load_model(inputs.path_of("model", model))
    with inputs.opened(data) as datasets:
        samples = Samples(datasets, model.signature, split, model=model.name)
        title = f"{model.name} on {', '.join(dataset.path.name for dataset in datasets)}, {split} split"
        result = evaluation.evaluate(model, samples)
        named = {name for dataset in datasets for name in dataset.description.class_names}
        if unknown := sorted(named - set(model.signature.classes)):
            Progress(progress).say(
                f"Left out, since the model does not know them: the samples of {', '.join(unknown)}"
            )
        if page:
            from fiberhil.reports.evaluation import write_report

            write_report(page, model, samples, result, title, overwrite)
    return Score(title, result.figures | {"split": split, "classes_left_out": unknown})
